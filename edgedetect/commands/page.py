from pathlib import Path

import click

from edgedetect.commands._numbers import FiniteRange


@click.command()
@click.option(
    "--config",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The agent's or the aggregator's config.  [default: the installed ones]",
)
@click.option(
    "--state-dir",
    type=click.Path(path_type=Path),
    help="The state folder of that agent or aggregator.",
)
@click.option(
    "--wait",
    type=FiniteRange(0, 3600),
    default=10,
    show_default=True,
    help="Seconds to wait for a page that is still starting.",
)
def command(config: Path | None, state_dir: Path | None, wait: float) -> None:
    """Print where the page is, and a link that logs you in once."""
    from edgedetect_console.page.invitation import invitations, state_folders

    click.echo("\n\n".join(invitations(state_folders(config, state_dir), wait)))
