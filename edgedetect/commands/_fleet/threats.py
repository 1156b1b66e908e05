"""The `fleet threats` commands."""

from typing import TYPE_CHECKING

import click

from edgedetect.commands._fleet.options import with_operator

if TYPE_CHECKING:
    from edgedetect_admin.orders import Operator


@click.group()
def threats() -> None:
    """Manage the threat list that every node watches for."""


@threats.command("add")
@with_operator
@click.argument("entries", metavar="[ENTRY]...", nargs=-1)
@click.option(
    "--incident", nargs=2, metavar="NODE ID", help="Add this confirmed incident's outside address."
)
@click.option(
    "--note", default="", help="The reason for the entry. It stays in the operator's folder."
)
def add_entries(
    operator: "Operator", entries: tuple[str, ...], incident: tuple[str, str] | None, note: str
) -> None:
    """Add addresses, networks or domains. A domain covers the names under it."""
    from edgedetect_admin.threat_orders import add, describe, outside_party

    if incident:
        found = operator.incident(*incident)
        entries, note = (*entries, outside_party(found)), note or f"{found.node} {found.uid}"
    if not entries:
        raise click.UsageError("Give an address, a network or a domain, or --incident.")
    click.echo(operator.change_threat_list(lambda folder: describe(add(folder, entries, note))))


@threats.command("remove")
@with_operator
@click.argument("entries", metavar="ENTRY...", nargs=-1, required=True)
def remove_entries(operator: "Operator", entries: tuple[str, ...]) -> None:
    """Remove entries from the threat list."""
    from edgedetect_admin.threat_orders import describe, remove

    click.echo(
        operator.change_threat_list(lambda folder: f"Removed:\n{describe(remove(folder, entries))}")
    )


@threats.command("list")
@with_operator
def list_entries(operator: "Operator") -> None:
    """Show the fleet's threat list."""
    from edgedetect_admin.folder import Folder
    from edgedetect_admin.threat_orders import describe

    click.echo(describe(Folder.open(operator.path).book.threats))
