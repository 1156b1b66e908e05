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
@click.option(
    "--test-notify", is_flag=True, help="Send a test notification to each receiver, and exit."
)
def command(path: Path, check: bool, test_notify: bool) -> None:
    """Run a fleet's training rounds and collect its incidents.

    The aggregator holds no decryption key.
    """
    from functools import partial

    from edgedetect_aggregator import daemon
    from edgedetect_aggregator.config import AggregatorConfig
    from edgedetect_console.checks import check_console
    from edgedetect_console.fleet import start_fleet_console
    from edgedetect_shared.system.config import load_config

    config = load_config(path, AggregatorConfig)
    bundle = daemon.check(config)
    check_console(config, bundle.broker)
    if test_notify:
        from edgedetect_console.notifications.delivery import send_test

        send_test(config.notify.urls, bundle.membership.fleet)
        click.echo("The test message was delivered to every receiver.")
    elif check:
        click.echo(f"{path} is valid.")
    else:
        daemon.run(config, partial(start_fleet_console, config))
