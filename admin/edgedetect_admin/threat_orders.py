"""The fleet's threat list. The operator's folder holds it, and every change sends all of it."""

import time
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address, summarize_address_range

from edgedetect_admin.display import table
from edgedetect_admin.folder import FleetThreat, Folder
from edgedetect_admin.verdicts import FleetIncident
from edgedetect_agent.batches.addresses import PRIVATE_NETWORKS, from_number
from edgedetect_agent.domains.ownership import domain_of
from edgedetect_agent.domains.suffixes import registered_domains
from edgedetect_agent.incidents.eve import local_time
from edgedetect_agent.threat_lists.entries import can_be_threat, parse_entry
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.messages import MAX_THREATS

_DNS_PORT = 53


def add(folder: Folder, texts: Sequence[str], note: str) -> list[FleetThreat]:
    entries, book = [*dict.fromkeys(map(_outside_entry, texts))], folder.book
    added = [FleetThreat(entry, time.time_ns() // 1000, note) for entry in entries]
    book.threats = [each for each in book.threats if each.entry not in entries] + added
    if len(book.threats) > MAX_THREATS:
        raise UserError(
            f"The fleet's threat list holds at most {MAX_THREATS:,} entries. For a longer list, "
            "set `threat_lists` in the nodes' config."
        )
    return added


def remove(folder: Folder, texts: Sequence[str]) -> list[FleetThreat]:
    listed, entries = {each.entry: each for each in folder.book.threats}, [*map(_spelled, texts)]
    if unknown := [entry for entry in entries if entry not in listed]:
        raise UserError(
            f"{unknown[0]} is not on the threat list. `fleet threats list` shows the entries."
        )
    removed = [listed.pop(entry) for entry in dict.fromkeys(entries)]
    folder.book.threats = list(listed.values())
    return removed


def describe(threats: Sequence[FleetThreat]) -> str:
    rows = ([each.entry, local_time(each.made), each.note] for each in threats)
    return table(("ENTRY", "ADDED", "NOTE"), rows)


def outside_party(incident: FleetIncident) -> str:
    """The outside address of a confirmed incident, if the node shares it."""
    event, name = incident.event, f"Incident {incident.uid} of {incident.node}"
    if event["incident"].get("verdict") in (None, "dismissed"):
        raise UserError(f"{name} is not confirmed. Confirm it first with `fleet label`.")
    if event.get("dest_port") == _DNS_PORT:
        raise UserError(
            f"{name} went to a DNS server, which is probably not the threat. Read the incident on "
            "the node, and add the domain that it names."
        )
    for end in ("dest_ip", "src_ip"):
        with suppress(ValueError):
            address = ip_address(str(event.get(end)))
            if not any(address in network for network in PRIVATE_NETWORKS):
                return str(address)
    raise UserError(
        f"{name} has no outside address that the fleet can see. Run `edgedetect incidents "
        f"{incident.number}` on the node, and add the address or the domain that it shows."
    )


def _spelled(text: str) -> str:
    """The standard spelling of an entry, so that it matches however it is typed."""
    entry = parse_entry(text.strip().lower().replace("[.]", "."))
    if entry is None:
        raise UserError(f"'{text}' is not an address, a network or a domain.")
    if isinstance(entry, str):
        return entry
    first, last = map(from_number, entry)
    network, *more = summarize_address_range(first, last)
    return str(first) if first == last else f"{first}-{last}" if more else str(network)


def _outside_entry(text: str) -> str:
    """Refuses entries that would raise false positives at every site."""
    entry = parse_entry(spelled := _spelled(text))
    assert entry is not None
    if isinstance(entry, str):
        owner = domain_of(entry)
        if owner.popular and owner.registered == entry:
            raise UserError(
                f"{entry} is a popular domain, so listing it would cause false positives. Give "
                "the full name of the host that is a threat."
            )
        if registered_domains(f"host.{entry}")[1] == f"host.{entry}" and not owner.local:
            raise UserError(
                f"{entry} is a public suffix, so it would cover many unrelated sites. Give the "
                "full name of the host that is a threat."
            )
        is_inside = owner.local
    else:
        is_inside = any(from_number(end) in each for end in entry for each in PRIVATE_NETWORKS)
    if is_inside or not can_be_threat(entry):
        raise UserError(
            f"{spelled} is private or reserved, so it means a different host at each site. The "
            "fleet's threat list takes only public addresses and domains."
        )
    return spelled
