import json
import socket
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from edgedetect_agent.incidents.incident import Incident


@click.command()
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    help="The config file. Without one, the agent detects with the default settings.",
)
@click.option(
    "-i",
    "--interface",
    help=(
        "The interface to watch.  [default: the one in the config, or else that of the default "
        "route]"
    ),
)
@click.option(
    "--state-dir",
    type=click.Path(path_type=Path),
    help="The state folder.  [default: the one in the config]",
)
@click.option(
    "--flows", type=click.Path(path_type=Path), help="Write finished flows to this CSV file."
)
@click.option("--json", "as_json", is_flag=True, help="Print one EVE line for each incident.")
@click.option(
    "--page", metavar="ADDRESS", help="Serve the page at this address, such as 0.0.0.0:8780."
)
@click.option(
    "--test-notify", is_flag=True, help="Send a test notification to each receiver, and exit."
)
@click.option("--check", is_flag=True, help="Check the config, and exit.")
def command(
    config: Path | None,
    interface: str | None,
    state_dir: Path | None,
    flows: Path | None,
    as_json: bool,
    page: str | None,
    test_notify: bool,
    check: bool,
) -> None:
    """Watch an interface and report incidents until stopped."""
    from edgedetect_agent.config import agent_config, with_page_at
    from edgedetect_agent.daemon.agent import Agent
    from edgedetect_agent.daemon.backup import finish_restore
    from edgedetect_agent.daemon.capture_right import give_up_capture_right
    from edgedetect_agent.daemon.restarts import run_with_restarts
    from edgedetect_agent.incidents.eve import to_line
    from edgedetect_console.checks import check_console
    from edgedetect_console.node.link import console_process
    from edgedetect_console.notifications.delivery import send_test

    def show(incident: "Incident", event: dict[str, Any]) -> None:
        click.echo(json.dumps(event) if as_json else f"#{incident.id} {to_line(incident)}")

    settings = agent_config(config, state_dir, interface)
    if page:
        settings = with_page_at(settings, page)
    if test_notify:
        check_console(settings.console)
        send_test(settings.notify.urls, socket.gethostname())
        click.echo("The test message was delivered to every receiver.")
    elif check:
        # Imported only here, since it would cost a running agent 15 MB.
        from edgedetect_agent.daemon.doctor import check_config

        check_config(settings)
        check_console(settings.console)
        click.echo("The config is valid.")
    else:
        finish_restore(settings.state_dir)
        kept = give_up_capture_right(settings.capture)
        agent = Agent(settings, show, flows, console_process(settings), kept)
        run_with_restarts(agent, settings.state_dir, kept)
