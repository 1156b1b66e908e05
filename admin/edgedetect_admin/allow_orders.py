"""The fleet's allow-list. The operator's folder holds it, and every change sends all of it."""

import time
from collections.abc import Sequence

import msgspec

from edgedetect_admin.display import table
from edgedetect_admin.folder import Folder
from edgedetect_agent.incidents.allow_list import AllowEntry
from edgedetect_agent.incidents.eve import local_time
from edgedetect_agent.incidents.scope import describe_entry
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.messages import MAX_ALLOW_ENTRIES, FleetAllowEntry


def add(folder: Folder, entry: AllowEntry, note: str, nodes: Sequence[str]) -> FleetAllowEntry:
    book = folder.book
    if unknown := [name for name in nodes if name not in folder.roster.agents]:
        raise UserError(
            f"The fleet has no agent called '{unknown[0]}'. `fleet status` lists its agents."
        )
    if len(book.allowed) >= MAX_ALLOW_ENTRIES:
        raise UserError(
            f"A fleet can have at most {MAX_ALLOW_ENTRIES:,} allow entries. Remove some first."
        )
    book.last_allow_entry += 1
    content, now = msgspec.json.encode(entry).decode(), time.time_ns() // 1000
    nodes = tuple(dict.fromkeys(nodes))
    book.allowed.append(FleetAllowEntry(book.last_allow_entry, now, note, nodes, content))
    return book.allowed[-1]


def remove(folder: Folder, numbers: Sequence[int]) -> list[FleetAllowEntry]:
    entries = {each.number: each for each in folder.book.allowed}
    if unknown := [number for number in numbers if number not in entries]:
        raise UserError(f"There is no allow entry {unknown[0]}. `fleet allow list` lists them.")
    removed = [entries.pop(number) for number in dict.fromkeys(numbers)]
    folder.book.allowed = list(entries.values())
    return removed


def describe(entries: Sequence[FleetAllowEntry]) -> str:
    def row(each: FleetAllowEntry) -> list[object]:
        allows = describe_entry(msgspec.json.decode(each.entry, type=AllowEntry))
        return [
            each.number,
            local_time(each.made),
            ", ".join(each.nodes) or "all",
            allows,
            each.note,
        ]

    return table(("ENTRY", "ADDED", "NODES", "ALLOWS", "NOTE"), map(row, entries))
