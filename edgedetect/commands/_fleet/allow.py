"""The `fleet allow` commands."""

from typing import TYPE_CHECKING

import click

from edgedetect.commands._allow_entry import entry_options
from edgedetect.commands._fleet.options import with_operator

if TYPE_CHECKING:
    from edgedetect_admin.orders import Operator
    from edgedetect_agent.incidents.allow_list import AllowEntry


@click.group()
def allow() -> None:
    """Silence your own traffic on every node, or on some."""


@allow.command("add")
@with_operator
@click.option(
    "--node",
    "nodes",
    multiple=True,
    help="Apply the entry only to this node; may be repeated.  [default: all nodes]",
)
@entry_options
def add_entry(operator: "Operator", nodes: tuple[str, ...], entry: "AllowEntry", note: str) -> None:
    """Silence the traffic that meets all the given conditions."""
    from edgedetect_admin.allow_orders import add, describe

    click.echo(
        operator.change_allow_list(lambda folder: describe([add(folder, entry, note, nodes)]))
    )


@allow.command("remove")
@with_operator
@click.argument("numbers", metavar="NUMBER...", nargs=-1, required=True, type=click.IntRange(1))
def remove_entries(operator: "Operator", numbers: tuple[int, ...]) -> None:
    """Remove entries, by their numbers in `fleet allow list`."""
    from edgedetect_admin.allow_orders import describe, remove

    click.echo(
        operator.change_allow_list(lambda folder: f"Removed:\n{describe(remove(folder, numbers))}")
    )


@allow.command("list")
@with_operator
def list_entries(operator: "Operator") -> None:
    """List the fleet's allow entries."""
    from edgedetect_admin.allow_orders import describe
    from edgedetect_admin.folder import Folder

    click.echo(describe(Folder.open(operator.path).book.allowed))
