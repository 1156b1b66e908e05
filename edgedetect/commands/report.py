from pathlib import Path
from typing import Any

import click

from edgedetect.commands import _power


@click.command()
@click.argument("source", required=False, type=click.Path(path_type=Path))
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default="report",
    show_default=True,
    help="A folder for report.html and the tables, or the name of the page.",
)
@click.option(
    "--test",
    type=click.Path(path_type=Path),
    help="The test data on which to score a fleet's models.",
)
@click.option(
    "--broker",
    metavar="HOST[:PORT]",
    help="The address of the fleet's broker, if it differs from the usual one.",
)
@click.option(
    "--power-log",
    "logs",
    metavar="NODE=LOG",
    multiple=True,
    help="Take that node's energy from this log, read with the options below.",
)
@_power.log_options
def command(
    source: Path | None,
    output: Path,
    test: Path | None,
    broker: str | None,
    logs: tuple[str, ...],
    **options: Any,
) -> None:
    """Turn a run into one HTML page, with its tables as CSV.

    Without SOURCE, it is the last demo, simulation or experiment. SOURCE is the folder of `demo -o`
    or of an experiment, the file of `simulate --record` or `fleet costs`, an operator's fleet
    folder, or an aggregator's state folder.
    """
    from edgedetect_lab.energy.log import read_log
    from edgedetect_lab.report.energy import add_log
    from edgedetect_lab.report.page import write_report
    from edgedetect_lab.report.sources import default_source, read_run
    from edgedetect_lab.runs.clients import by_client

    run = read_run(source or default_source(), test, broker)
    clients = by_client(run.costs)
    for node, _, path in (each.partition("=") for each in logs):
        if node not in clients or not path:
            known = ", ".join(list(clients)[:20]) or "none"
            raise click.UsageError(f"--power-log takes NODE=LOG. This run's nodes are: {known}.")
        add_log(clients[node], read_log(Path(path), _power.chosen(options)))
    if not source:
        click.echo(f"The {run.kind} of {run.when}:", err=True)
    click.echo(write_report(run, output))
