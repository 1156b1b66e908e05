from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgedetect.commands import _learning, _power
from edgedetect.commands._numbers import FiniteRange
from edgedetect_shared.system import outputs

if TYPE_CHECKING:
    from edgedetect_agent.power.config import PowerConfig
    from edgedetect_lab.measure.results import Power
    from edgedetect_lab.measure.session import MeasuringSession

_FILE = click.Path(dir_okay=False, path_type=Path)
_SENSORS = "auto", "none", "hwmon", "i2c", "pmic", "log"


@click.command()
@click.option("--model", type=_FILE, help="The model to measure.  [default: the starter model]")
@click.option(
    "--capture",
    type=_FILE,
    help="The traffic on which to measure detection.  [default: generated traffic]",
)
@click.option(
    "--seconds",
    type=FiniteRange(0.1, 200),
    help="How long to run each workload.  [default: 10 if power is measured, else 2]",
)
@click.option(
    "--sensor",
    type=click.Choice(_SENSORS),
    default="auto",
    show_default=True,
    help="The power sensor.",
)
@click.option("--bus", type=int, default=1, show_default=True, help="The INA219's I2C bus.")
@click.option(
    "--address",
    type=lambda text: int(text, 16),
    metavar="HEX",
    help="The INA219's I2C address, such as 0x40.",
)
@click.option(
    "--log",
    type=_FILE,
    help="Read the power from this log, which another program writes meanwhile.",
)
@click.option(
    "--saved", type=_FILE, help="Do not measure. Combine --log with this earlier result of -o."
)
@click.option("-o", "--output", type=_FILE, help="Also save the result to this JSON file.")
@_learning.json_option
@_power.log_options
def command(
    log: Path | None, saved: Path | None, output: Path | None, as_json: bool, **options: Any
) -> None:
    """Measure latency, memory and energy on this computer.

    It measures inference and a training round.
    The options after --json are those of `edgedetect energy`, for reading --log.
    """
    import time

    import msgspec

    from edgedetect_lab.energy.log import read_log
    from edgedetect_lab.measure.alongside import logged_power
    from edgedetect_lab.measure.results import as_text, results
    from edgedetect_lab.measure.session import Saved
    from edgedetect_lab.runs.record import load
    from edgedetect_shared.system.durable import write_durably

    def encoded(power: "Power | None") -> bytes:
        content = msgspec.json.encode(results(session, power))
        if output:
            write_durably(output, content)
        return content

    if output:
        inputs = log, options["model"], options["capture"]
        _learning.check_output(output, outputs.MEASUREMENT, [each for each in inputs if each])
    if saved:
        session, power = load(saved, Saved, "a saved measurement").session, None
        if not log:
            raise click.UsageError(
                "--saved needs --log, the power log that was written during that measurement."
            )
    else:
        if log:
            # A log that cannot be read should say so before the long wait.
            read_log(log, _power.chosen(options)).in_unix_time(time.time())
        session, power = _measure(options | ({"sensor": "log"} if log else {}))
        encoded(power)
    if log:
        power = logged_power(log, _power.chosen(options), session)
    content = encoded(power)
    click.echo(content if as_json else as_text(results(session, power)))


def _measure(options: dict[str, Any]) -> "tuple[MeasuringSession, Power | None]":
    from edgedetect_lab.measure import session
    from edgedetect_lab.measure.results import Power

    sensor = session.find_sensor(_power_config(options))
    powered = bool(sensor) or options["sensor"] == "log"
    seconds = options["seconds"] or (
        session.SECONDS_WITH_POWER if powered else session.SECONDS_WITHOUT
    )
    with _learning.progress("Measuring", len(session.WORKLOADS)) as advance:
        found, curve = session.run_session(
            options["model"], options["capture"], seconds, sensor, powered, advance
        )
    return found, Power(curve, sensor.name, sensor.estimated) if curve and sensor else None


def _power_config(options: dict[str, Any]) -> "PowerConfig":
    import msgspec

    from edgedetect_agent.power.config import PowerConfig

    if options["sensor"] == "i2c" and not options["shunt_ohms"]:
        raise click.UsageError("--sensor i2c needs --shunt-ohms, which is 0.1 on most boards.")
    try:
        return msgspec.convert(options, PowerConfig)
    except msgspec.ValidationError as error:
        raise click.UsageError(
            f"A sensor option is not valid: {error}.".replace("`$.", "`--")
        ) from error
