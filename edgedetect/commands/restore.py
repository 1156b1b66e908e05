from pathlib import Path

import click

from edgedetect.commands._site import state_options


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@state_options
def command(file: Path, config: Path | None, state_dir: Path | None) -> None:
    """Restore this node's incidents, labels and devices.

    The backup in FILE replaces the current ones. A running agent restarts itself to load them.
    """
    from edgedetect_agent.config import installed_config
    from edgedetect_agent.daemon.backup import REPLACED_FOLDER, restore

    folder = installed_config(config, state_dir).state_dir
    if restore(file, folder):
        click.echo(
            f"Restored {file} to {folder}. The files that it replaced are in its subfolder "
            f"{REPLACED_FOLDER}."
        )
    else:
        click.echo(
            "The backup is ready to be restored, but the agent has not restarted. Restart it to "
            "finish."
        )
