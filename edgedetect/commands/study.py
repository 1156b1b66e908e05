import os
from pathlib import Path

import click

from edgedetect.commands import _learning


@click.command()
@_learning.data_argument
@click.option(
    "--test",
    required=True,
    type=click.Path(path_type=Path),
    help="The test data on which to score the models.",
)
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the results. Name it again to resume.",
)
@click.option(
    "--only", metavar="TABLE", multiple=True, help="Make only this table; may be repeated."
)
@click.option(
    "--seeds",
    type=click.IntRange(1, 100),
    help="The number of seeds.  [default: 3, or the table's own]",
)
@click.option(
    "--jobs",
    type=click.IntRange(1, 1024),
    help="The number of processes.  [default: one for each core]",
)
@click.option("--dask", metavar="ADDRESS", help="Run on this Dask cluster, which you must trust.")
def command(
    data: tuple[Path, ...],
    test: Path,
    output: Path,
    only: tuple[str, ...],
    seeds: int | None,
    jobs: int | None,
    dask: str | None,
) -> None:
    """Compare every method on one data set, and write a report.

    DATA is CIC flow files. The whole study needs the lab and ckks extras.
    """
    from edgedetect_lab.study.plan import TABLES
    from edgedetect_lab.study.runner import Study, load_seven_classes

    # Each process has one core to itself.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    names = [click.Choice(list(TABLES))(name) for name in only] or list(TABLES)
    training, testing = load_seven_classes(data, test)
    study = Study(training, testing, [TABLES[name] for name in names], output, seeds)
    with _learning.progress("Trials", len(study.pending())) as advance:
        study.run(jobs or os.cpu_count() or 1, dask, advance)
    click.echo(study.write_report())
