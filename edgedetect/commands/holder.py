from pathlib import Path

import click


@click.command()
@click.option(
    "--config",
    "path",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The config file.",
)
@click.option("--check", is_flag=True, help="Check the config and its bundle, and exit.")
def command(path: Path, check: bool) -> None:
    """Hold a key share on a server that watches no traffic."""
    from edgedetect_agent.federation.config import HolderConfig
    from edgedetect_agent.federation.node_runner import run_holder
    from edgedetect_shared.protocol.bundle import Bundle
    from edgedetect_shared.system.config import load_config

    config = load_config(path, HolderConfig)
    if check:
        Bundle.load(config.fleet.bundle, config.fleet.broker).signed_roster()
        click.echo(f"{path} is valid.")
    else:
        run_holder(config)
