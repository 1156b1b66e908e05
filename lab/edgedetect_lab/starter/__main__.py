"""`python -m edgedetect_lab.starter`: for those who maintain the starter model."""

from pathlib import Path

import click

from edgedetect_agent.starter import FOLDER, load_detector_model
from edgedetect_lab.starter import tables
from edgedetect_lab.starter.captures import read_manifest
from edgedetect_lab.starter.ship import ship
from edgedetect_lab.starter.study import Study, on_generated

_MANIFEST = click.argument("manifest", type=click.Path(exists=True, dir_okay=False, path_type=Path))


@click.group()
def main() -> None:
    """Build and measure the starter model. MANIFEST lists the real captures."""


@main.command()
@_MANIFEST
@click.option("-o", "--output", type=click.Path(file_okay=False, path_type=Path), default=FOLDER)
def build(manifest: Path, output: Path) -> None:
    """Train the model, and write it and its samples into the agent's package."""
    ship(read_manifest(manifest), output)


@main.command()
@_MANIFEST
def study(manifest: Path) -> None:
    """Retrain without each source in turn, and print the model card's tables."""
    trials = Study(read_manifest(manifest))
    results = trials.each_left_out(lambda source: click.echo(f"Without {source}", err=True))
    click.echo(f"The site's week has {trials.site_packets:,} packets.\n")
    click.echo(tables.summary(each_source_left_out=results, all_left_out=trials.all_left_out()))
    for table in (tables.by_class, tables.by_source, tables.faults):
        click.echo(table(results))
    click.echo(tables.generated(on_generated(load_detector_model())))


if __name__ == "__main__":
    main()
