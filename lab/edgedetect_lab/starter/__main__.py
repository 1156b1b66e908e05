"""`python -m edgedetect_lab.starter`: for those who maintain the starter model."""

from pathlib import Path

import click

from edgedetect_agent.starter import FOLDER
from edgedetect_lab.starter.captures import read_manifest
from edgedetect_lab.starter.ship import ship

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


if __name__ == "__main__":
    main()
