from typing import TYPE_CHECKING

import click

from edgedetect.commands._allow_entry import entry_options
from edgedetect.commands._site import author, with_site

if TYPE_CHECKING:
    from edgedetect_agent.config import AgentConfig
    from edgedetect_agent.incidents.allow_list import AllowEntry
    from edgedetect_agent.storage.node_store import NodeStore


@click.group()
def command() -> None:
    """Keep your own scanners and tests from raising incidents.

    Changes take effect while the agent runs.
    """


@command.command()
@entry_options
@with_site
def add(site: "NodeStore", entry: "AllowEntry", note: str) -> None:
    """Silence the traffic that meets all the given conditions."""
    from edgedetect_agent.labels.text import describe_allowed

    entry = _with_macs(entry)
    click.echo(describe_allowed("Entry", site.allow(entry, note, author())))


def _with_macs(entry: "AllowEntry") -> "AllowEntry":
    """Any device can claim a name, so the entry keeps the MAC of the one that has it now."""
    from msgspec.structs import replace

    from edgedetect_agent.devices.macs import mac_text, parse_mac
    from edgedetect_agent.storage.devices import open_devices

    for field in ("src_device", "dest_device"):
        if (name := getattr(entry, field)) and not parse_mac(name):
            with open_devices(_config().state_dir) as store:
                device = store.inventory().one(name)
            click.echo(f"The entry is for the device {device.describe()}.")
            entry = replace(entry, **{field: mac_text(device.mac) if device.mac else name})
    return entry


def _config() -> "AgentConfig":
    from edgedetect_agent.config import installed_config

    given = click.get_current_context().params
    return installed_config(given["config"], given["state_dir"])


@command.command()
@click.argument("numbers", metavar="NUMBER...", nargs=-1, required=True, type=click.IntRange(1))
@with_site
def remove(site: "NodeStore", numbers: tuple[int, ...]) -> None:
    """Remove entries, by their numbers in `allow list`."""
    from edgedetect_agent.labels.text import describe_allowed

    for removed in site.disallow(numbers):
        click.echo(describe_allowed("Removed entry", removed))


@command.command("list")
@with_site
def list_(site: "NodeStore") -> None:
    """List everything that is silenced on this node.

    This includes the config's allow-list, the fleet's entries and dismissed incidents.
    """
    from edgedetect_agent.incidents.scope import describe_entry
    from edgedetect_agent.labels.text import describe, describe_allowed

    lines = [f"Config: {describe_entry(entry)}" for entry in _config().allow_list]
    lines += [describe_allowed("Entry", each) for each in site.allowed.own()]
    lines += [describe_allowed("Fleet entry", each) for each in site.allowed.fleets()]
    labels = site.labels.entries({})
    lines += [describe(each) for each in labels if each.action == "dismiss" and not each.undone]
    click.echo("\n".join(lines) or "Nothing is silenced.", err=not lines)
