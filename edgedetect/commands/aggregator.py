from pathlib import Path

import click


@click.command()
@click.option("--config", "path", required=True, type=click.Path(dir_okay=False, path_type=Path))
@click.option("--check", is_flag=True, help="Check the config and its bundle, and exit.")
def command(path: Path, check: bool) -> None:
    """Run the fleet's training rounds, and keep its incidents. It holds no decryption key."""
    from edgedetect_aggregator import daemon
    from edgedetect_aggregator.config import AggregatorConfig
    from edgedetect_shared.config import load_config

    config = load_config(path, AggregatorConfig)
    if check:
        daemon.check(config)
        click.echo(f"{path} is valid.")
    else:
        daemon.run(config)
