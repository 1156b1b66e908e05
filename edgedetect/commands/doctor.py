import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edgedetect.commands._numbers import FiniteRange

if TYPE_CHECKING:
    from edgedetect_shared.protocol.doctor import CheckResult

INSTALLED = Path("/etc/edgedetect")
KINDS = ("agent", "aggregator", "holder")
_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}
_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.option("--config", "agent", type=_FILE, help="An agent's config.")
@click.option("--aggregator", type=_FILE, help="An aggregator's config.")
@click.option("--holder", type=_FILE, help="A key holder's config.")
@click.option(
    "-i",
    "--interface",
    help=(
        "The interface to check.  [default: the one in the config, or else that of the default "
        "route]"
    ),
)
@click.option(
    "--seconds",
    type=FiniteRange(0.1, 3600),
    default=5.0,
    show_default=True,
    help="How long to listen for other hosts' traffic.",
)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(interface: str | None, seconds: float, as_json: bool, **given: Path | None) -> None:
    """Check this node, and say how to fix what is wrong.

    With no config, it checks the installed services, or else an agent with the defaults. The exit
    status is 1 if a check failed, and 0 if there are only warnings.
    """
    import msgspec

    findings = list(_examine(given, interface, seconds))
    if as_json:
        click.echo(msgspec.json.encode(findings))
    else:
        for each in findings:
            level = click.style(f"{each.level:8}", fg=_COLOURS[each.level])
            click.echo(f"{level} {each.check:12} {each.text}")
            if each.remedy:
                click.echo(f"{'':22}{each.remedy}")
    sys.exit(any(each.level == "failed" for each in findings))


def _examine(
    given: dict[str, Path | None], interface: str | None, seconds: float
) -> Iterator["CheckResult"]:
    from edgedetect_shared.errors import UserError
    from edgedetect_shared.protocol import doctor as health
    from edgedetect_shared.protocol.bundle import BROKER_FOLDER

    configs: dict[str, Path | None] = {kind: path for kind, path in given.items() if path}
    installed, broker = not configs, []
    if installed:
        configs = {kind: file for kind in KINDS if (file := INSTALLED / f"{kind}.yaml").exists()}
        if broker := list(health.check_service("broker")):
            yield from (*broker, health.check_certificate(Path(BROKER_FOLDER)))
    if not configs and not broker:
        configs = {"agent": None}
    for kind, path in configs.items():
        if installed:
            yield from health.check_service(kind)
        try:
            yield from _examine_daemon(kind, path, interface, seconds, installed and bool(path))
        except PermissionError as error:
            text = f"{error.filename} cannot be read."
            yield health.CheckResult("config", "failed", text, "Run this with sudo.")
        except UserError as error:
            yield health.CheckResult("config", "failed", str(error))
    yield health.check_clock()


def _examine_daemon(
    kind: str, path: Path | None, interface: str | None, seconds: float, installed: bool
) -> Iterator["CheckResult"]:
    from edgedetect_agent.config import agent_config
    from edgedetect_agent.daemon.doctor import check_agent
    from edgedetect_agent.federation.config import HolderConfig
    from edgedetect_agent.federation.share_store import FLEET_FILE
    from edgedetect_agent.storage.layouts import LAYOUTS
    from edgedetect_aggregator.config import AggregatorConfig
    from edgedetect_aggregator.schema import DATABASE_FILE, LAYOUT
    from edgedetect_shared.protocol import doctor as health
    from edgedetect_shared.protocol.bundle import Bundle
    from edgedetect_shared.protocol.store import SAVES
    from edgedetect_shared.system.config import load_config

    layouts = {**LAYOUTS, FLEET_FILE: SAVES, DATABASE_FILE: LAYOUT}
    if path and kind == "aggregator":
        aggregator = load_config(path, AggregatorConfig)
        state_dir, bundle = aggregator.state_dir, Bundle.load(aggregator.bundle, aggregator.broker)
    elif path and kind == "holder":
        holder = load_config(path, HolderConfig)
        state_dir, bundle = holder.state_dir, Bundle.load(holder.fleet.bundle, holder.fleet.broker)
    else:
        agent = agent_config(path, interface=interface)
        yield from check_agent(agent, seconds, installed)
        if not agent.fleet:
            yield health.check_disk(agent.state_dir)
            yield from health.check_state(agent.state_dir, layouts)
            return
        state_dir, bundle = agent.state_dir, Bundle.load(agent.fleet.bundle, agent.fleet.broker)
    yield health.check_disk(state_dir)
    yield from health.check_state(state_dir, layouts)
    yield from health.check_bundle(bundle)
