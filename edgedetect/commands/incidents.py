import json
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

import click

from edgedetect.commands._site import with_site

if TYPE_CHECKING:
    from edgedetect_agent.incidents.incident import Incident
    from edgedetect_agent.storage.incidents import StoredIncident
    from edgedetect_agent.storage.node_store import NodeStore


@click.command()
@click.argument("numbers", metavar="[NUMBER]...", nargs=-1, type=click.IntRange(1, 2**53))
@click.option(
    "-n",
    "--limit",
    default=50,
    show_default=True,
    type=click.IntRange(1, 10**9),
    help="The most incidents to list.",
)
@click.option("--class", "category", help="Show only incidents of this class.")
@click.option("--address", help="Show only incidents with this address or network at either end.")
@click.option(
    "--last",
    metavar="SPAN",
    help="Show only incidents that were active in the last 30min, 12h, 7d...",
)
@click.option("--unlabelled", is_flag=True, help="Show only incidents that have no verdict yet.")
@click.option("--json", "as_json", is_flag=True, help="Print one EVE line for each incident.")
@click.option(
    "--pcap",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the headers of one incident's packets to this file, for Wireshark.",
)
@with_site
def command(
    site: "NodeStore",
    numbers: tuple[int, ...],
    limit: int,
    category: str | None,
    address: str | None,
    last: str | None,
    unlabelled: bool,
    as_json: bool,
    pcap: Path | None,
) -> None:
    """List this node's incidents, or show their evidence.

    Without a NUMBER, it lists the latest incidents, oldest first.
    """
    from edgedetect_agent.incidents.eve import to_line
    from edgedetect_agent.incidents.evidence_text import evidence_lines
    from edgedetect_agent.storage.incident_search import matcher

    if pcap:
        _write_packets(site, numbers, pcap)
    matches = matcher(category, address, last, unlabelled)
    named = [site.incidents.get(number) for number in reversed(numbers)]
    found = list(
        islice(filter(matches, named or site.incidents.newest_first()), len(named) or limit)
    )
    if not as_json:
        _use_present_names(site.state_dir, [stored.incident for stored in found])
    for stored in reversed(found):
        notes = [_verdict_note(stored), None if stored.incident.closed else "open"]
        line = f"#{stored.incident.id} {to_line(stored.incident)}"
        line += "".join(f" [{note}]" for note in notes if note)
        if as_json:
            click.echo(json.dumps(stored.to_eve(with_evidence=bool(numbers))))
        else:
            click.echo("\n".join([line, *(evidence_lines(stored.incident) if numbers else ())]))
    if not found:
        click.echo("No incidents.", err=True)


def _use_present_names(state_dir: Path, incidents: "list[Incident]") -> None:
    from edgedetect_agent.storage.devices import open_devices
    from edgedetect_shared.errors import UserError

    # Without a readable list of devices, the names that were stored with the incidents will do.
    with suppress(UserError), open_devices(state_dir) as store:
        devices = store.inventory()
        for incident in incidents:
            incident.src_device = devices.named_now(incident.src_device)
            incident.dest_device = devices.named_now(incident.dest_device)


def _verdict_note(stored: "StoredIncident") -> str | None:
    if stored.verdict in (None, "dismissed"):
        return stored.verdict
    is_confirmed = stored.verdict == stored.incident.category
    return "confirmed" if is_confirmed else f"reclassified as {stored.verdict}"


def _write_packets(site: "NodeStore", numbers: tuple[int, ...], output: Path) -> None:
    from edgedetect_agent.storage.packet_files import EXPORT, PacketFiles
    from edgedetect_shared.errors import UserError

    if len(numbers) != 1:
        raise UserError("--pcap needs the number of one incident, as in `incidents 7 --pcap FILE`.")
    EXPORT.check(output)
    output.write_bytes(PacketFiles(site.state_dir).read(site.incidents.get(numbers[0]).incident))
    click.echo(f"Wrote the incident's packets to {output}.", err=True)
