"""The options that say how labelled tables are read, and which of their rows are scored."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from edgedetect.commands._numbers import FiniteRange

_Command = Callable[..., None]

label_option = click.option(
    "--label",
    metavar="COLUMN",
    help="The heading or number of the label column, if it is not found automatically.",
)
_READING_OPTIONS = (
    label_option,
    click.option(
        "--classes",
        type=click.Choice(["auto", "own", "binary", "seven"], case_sensitive=False),
        default="auto",
        help=(
            "Which classes to learn: the table's own, only benign and attack (binary), or the "
            "seven of CIC-IDS2017."
        ),
    ),
    click.option(
        "--keep",
        metavar="COLUMN",
        multiple=True,
        help="Use a column that would otherwise be left out.",
    ),
    click.option("--drop", metavar="COLUMN", multiple=True, help="Leave a column out."),
)
_HOLD_OUT_OPTIONS = (
    click.option(
        "--test", type=click.Path(path_type=Path), help="The test data on which to score the model."
    ),
    click.option(
        "--test-split",
        metavar="HOW",
        help=(
            "Without --test, how to split the test rows from DATA: random, time, time:COLUMN, "
            "file or column:NAME."
        ),
    ),
    click.option(
        "--test-share",
        type=FiniteRange(0, 1, min_open=True, max_open=True),
        help="The fraction of the rows to hold out for testing.  [default: 0.2]",
    ),
)


def reading_options(command: _Command) -> _Command:
    """The command gets them as its argument `reading`."""

    @functools.wraps(command)
    def with_reading(**options: Any) -> None:
        from edgedetect_lab.data.reading import ReadingOptions

        chosen = {name: options.pop(name) for name in ("label", "classes", "keep", "drop")}
        command(reading=ReadingOptions(**chosen), **options)

    return _with_options(with_reading, _READING_OPTIONS)


def hold_out_options(command: _Command) -> _Command:
    """The command gets them as its argument `hold_out`."""

    @functools.wraps(command)
    def with_hold_out(**options: Any) -> None:
        from edgedetect_lab.data.hold_out import HoldOut

        chosen = [options.pop(name) for name in ("test", "test_split", "test_share")]
        command(hold_out=HoldOut(*chosen), **options)

    return _with_options(with_hold_out, _HOLD_OUT_OPTIONS)


def _with_options(command: _Command, options: tuple[Callable[..., _Command], ...]) -> _Command:
    for option in reversed(options):
        command = option(command)
    return command
