"""The options and the output that several `fleet` commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from edgedetect.commands._numbers import FiniteRange

if TYPE_CHECKING:
    from edgedetect_admin.orders import Report
    from edgedetect_shared.learning import TrainingSettings

FILE = click.Path(dir_okay=False, path_type=Path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
offline_option = click.option(
    "--offline", is_flag=True, help="Write the bundles, but do not contact the broker."
)
holders_option = click.option(
    "--holder",
    "holders",
    metavar="NAME",
    multiple=True,
    help="Give this agent a key share; may be repeated.",
)
aggregator_host_option = click.option(
    "--aggregator-host",
    metavar="NAME",
    help="The agent that runs on the aggregator's host. It gets no key share.",
)
key_bits_option = click.option(
    "--key-bits", type=click.Choice([2048, 3072]), help="The size of the key.  [default: 2048]"
)
training_option = click.option("--training", type=FILE, help="A YAML file of training settings.")
min_senders_option = click.option(
    "--min-senders",
    type=click.IntRange(0),
    help="The fewest updates that a round needs. 0 means the default.",
)
tolerate_option = click.option(
    "--tolerate",
    "tolerance",
    type=click.IntRange(0, 2),
    help="How many compromised nodes the key must tolerate.  [default: as many as now]",
)
broker_names_option = click.option(
    "--broker-name",
    "broker_names",
    multiple=True,
    help="Another name or address for the broker's certificate; may be repeated. "
    "The names that you give replace any earlier ones.",
)
directory_option = click.option(
    "--dir",
    "path",
    type=click.Path(file_okay=False, path_type=Path),
    default="fleet",
    envvar="EDGEDETECT_FLEET",
    show_default=True,
    show_envvar=True,
    help="The operator's folder.",
)


def with_operator(function: Callable[..., None]) -> Callable[..., None]:
    """Adds the options, and passes an Operator made of them as the first argument."""

    @directory_option
    @click.option(
        "--broker",
        metavar="HOST[:PORT]",
        help="The broker's address, if it differs from the usual one.",
    )
    @click.option(
        "--timeout",
        type=FiniteRange(0.1, 86_400),
        default=15.0,
        help="Seconds to wait for an answer.",
    )
    @functools.wraps(function)
    def run(path: Path, broker: str | None, timeout: float, **options: Any) -> None:
        from edgedetect_admin.orders import Operator

        function(Operator(path, broker, timeout), **options)

    return run


def print_result(value: object, text: str, as_json: bool) -> None:
    import msgspec

    click.echo(msgspec.json.encode(value) if as_json else text)


def print_report(report: "Report", as_json: bool) -> None:
    print_result(report, report.text, as_json)


def training_settings(path: Path | None) -> "TrainingSettings | None":
    from edgedetect_lab.simulation.training_file import read_training

    return read_training(path) if path else None
