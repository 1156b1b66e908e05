"""The options of the commands that read a power log."""

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

if TYPE_CHECKING:
    from edgedetect_lab.energy.options import LogOptions

Function = TypeVar("Function", bound=Callable[..., Any])


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise click.BadParameter(f"{text} is not a number above 0.")
    return float(text)


_QUANTITIES = {
    "time": "s, ms, us",
    "power": "W, mW, uW",
    "voltage": "V, mV",
    "current": "A, mA, uA",
}
_NUMBERS = {
    "interval": "The seconds between rows, for a log without timestamps.",
    "volts": "The supply voltage, for a log that has only the current.",
    "shunt-ohms": "The resistance of the shunt, which is often 0.1.",
    "max-gap": (
        "Leave out gaps longer than this many seconds.  [default: ten times the usual interval, "
        "and at least 2]"
    ),
}
_OPTIONS = [
    *(
        click.option(
            f"--{name}", metavar="COLUMN", help=f"The heading or number of the {name} column."
        )
        for name in _QUANTITIES
    ),
    *(
        click.option(
            f"--{name}-unit", metavar="UNIT", help=f"The unit of the {name} column: {units}."
        )
        for name, units in _QUANTITIES.items()
    ),
    click.option(
        "--use",
        type=click.Choice(["power", "volts-amps"]),
        help="Which to use if the power column disagrees with the voltage and current.",
    ),
    *(
        click.option(f"--{name}", type=positive, metavar="NUMBER", help=text)
        for name, text in _NUMBERS.items()
    ),
    click.option("--decimal", type=click.Choice(["point", "comma"]), help="The decimal mark."),
    click.option(
        "--where",
        metavar="COLUMN=VALUE",
        help="Read only the rows with this value, such as those of one sensor.",
    ),
]


def log_options(function: Function) -> Function:
    for option in reversed(_OPTIONS):
        function = option(function)
    return function


def chosen(options: dict[str, Any]) -> "LogOptions":
    from edgedetect_lab.energy.options import LogOptions

    return LogOptions(**{each.name: options[each.name] for each in dataclasses.fields(LogOptions)})
