import json
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edgedetect.commands._site import state_options
from edgedetect_shared.errors import UserError

if TYPE_CHECKING:
    from edgedetect_agent.devices.inventory import Inventory
    from edgedetect_agent.storage.devices import DeviceStore

_PATH = click.Path(path_type=Path)
Command = Callable[..., None]


class ListingByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The command may also follow its options, as in `devices --state-dir DIR show cam`."""
        at = 0
        while at < len(args) and args[at].startswith("--") and args[at] != "--help":
            at += 1 + (args[at] in ("--config", "--state-dir"))
        if at < len(args) and args[at] in (*self.commands, *ctx.help_option_names):
            return super().parse_args(ctx, [args[at], *args[:at], *args[at + 1 :]])
        return super().parse_args(ctx, ["list", *args])


def source_options(function: Command) -> Command:
    for option in (
        state_options,
        click.option("--json", "as_json", is_flag=True, help="Print a JSON line for each device."),
        click.option("--join", is_flag=True, help="Read the captures as one rotated recording."),
        click.argument("captures", nargs=-1, type=_PATH),
    ):
        function = option(function)
    return function


@click.group(cls=ListingByDefault, subcommand_metavar="[CAPTURES]... | COMMAND [ARGS]...")
def command() -> None:
    """List the devices on this node's network or in captures.

    Without a command this is `list`, with all its options, such as --json. A DEVICE is given by
    its name, its MAC or one of its addresses.
    """


@command.command("list")
@source_options
def list_devices(
    captures: tuple[Path, ...],
    join: bool,
    as_json: bool,
    config: Path | None,
    state_dir: Path | None,
) -> None:
    """List this node's devices, or those in captures and folders of them."""
    from edgedetect_agent.pipeline import device_report

    if len(captures) == 1 and str(captures[0]) != "-" and not captures[0].exists():
        raise UserError(
            f"There is no file or folder {captures[0]}. To see one device, use "
            "`edgedetect devices show DEVICE`."
        )
    inventory = _inventory(captures, join, config, state_dir)
    if not len(inventory):
        click.echo("No devices.", err=True)
    elif as_json:
        for device in device_report.in_order(inventory):
            click.echo(json.dumps(device_report.to_json(device)))
    else:
        click.echo("\n".join(device_report.list_lines(inventory)))


@command.command()
@click.argument("device")
@source_options
def show(
    device: str,
    captures: tuple[Path, ...],
    join: bool,
    as_json: bool,
    config: Path | None,
    state_dir: Path | None,
) -> None:
    """Show one device's names, addresses, traffic and destinations."""
    from edgedetect_agent.pipeline import device_report

    inventory = _inventory(captures, join, config, state_dir)
    found = inventory.one(device)
    if as_json:
        click.echo(json.dumps(device_report.summary_json(found, inventory)))
    else:
        click.echo("\n".join(device_report.summary_lines(found, inventory)))


@command.command()
@click.argument("device")
@click.argument("new_name", metavar="NAME")
@state_options
def name(device: str, new_name: str, config: Path | None, state_dir: Path | None) -> None:
    """Give a device your own name. An empty NAME removes it."""
    with _store(config, state_dir) as store:
        inventory = store.inventory()
        found = inventory.one(device)
        store.give(order := inventory.naming(found, new_name))
    outcome = (
        f"is now called {order.name}" if order.name else "no longer has the name that you gave it"
    )
    click.echo(f"{found.describe()} {outcome}.")


@command.command()
@click.argument("device")
@click.argument("other", metavar="DEVICE")
@state_options
def merge(device: str, other: str, config: Path | None, state_dir: Path | None) -> None:
    """Merge two devices into one.

    Use this for a laptop that has both a cable and Wi-Fi, for example.
    """
    from edgedetect_agent.devices.orders import Merge

    with _store(config, state_dir) as store:
        inventory = store.inventory()
        first, second = inventory.one(device), inventory.one(other)
        if first is second:
            raise UserError(f"Both names refer to the same device, {first.describe()}.")
        store.give(Merge(first.id, second.id))
    click.echo(f"{first.describe()} and {second.describe()} are now one device.")


@command.command()
@click.argument("device")
@state_options
def forget(device: str, config: Path | None, state_dir: Path | None) -> None:
    """Delete a device's names, addresses, destinations and habits."""
    from edgedetect_agent.devices.orders import Forget

    with _store(config, state_dir) as store:
        found = store.inventory().one(device)
        store.give(Forget(found.id))
    click.echo(f"Forgot {found.describe()}. If it is seen again, it will be a new device.")


def _store(config: Path | None, state_dir: Path | None) -> AbstractContextManager["DeviceStore"]:
    from edgedetect_agent.config import installed_config
    from edgedetect_agent.storage.devices import open_devices

    return open_devices(installed_config(config, state_dir).state_dir)


def _inventory(
    captures: tuple[Path, ...], join: bool, config: Path | None, state_dir: Path | None
) -> "Inventory":
    if not captures:
        with _store(config, state_dir) as store:
            return store.inventory()
    if state_dir:
        raise click.UsageError("Give captures or --state-dir, not both.")
    from edgedetect_agent.pipeline.offline import devices_in

    if not config:
        return devices_in(captures, joined=join)
    from edgedetect_agent.config import agent_config

    settings = agent_config(config)
    return devices_in(captures, settings.networks, settings.capture.names, joined=join)
