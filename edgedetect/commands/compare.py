import json
from pathlib import Path

import click

from edgedetect.commands import _learning


@click.command()
@click.argument("sources", metavar="[NAME=]RUNS...", nargs=-1, required=True)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default="comparison",
    show_default=True,
    help="A folder for report.html, the tables and the figures, or the name of the page.",
)
@_learning.json_option
def command(sources: tuple[str, ...], output: Path, as_json: bool) -> None:
    """Compare the methods of several runs in one HTML page.

    The tables are also written as CSV files, and the figures as files of their own.
    RUNS is the folder of an experiment, or the file of `simulate --record`. Runs that differ only
    in their seed count as one method. Each method is tested against the first.
    """
    from edgedetect_lab.report.comparison import write_comparison
    from edgedetect_lab.report.terminal import describe_comparison

    named = [_name_and_path(source) for source in sources]
    comparison = write_comparison(named, output)
    if as_json:
        click.echo(json.dumps(vars(comparison), default=str))
    else:
        click.echo(f"{describe_comparison(comparison)}\n\nThe report is {comparison.report}")


def _name_and_path(source: str) -> tuple[str, Path]:
    name, equals, path = source.partition("=")
    return (name, Path(path)) if equals and not Path(source).exists() else ("", Path(source))
