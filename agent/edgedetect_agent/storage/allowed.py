"""The allow entries that were added at run time, on this node or for its fleet."""

import sqlite3
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

import msgspec

from edgedetect_agent.incidents.allow_list import AllowEntry
from edgedetect_agent.labels.allow_rule import Allowed
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.constants import MAX_ALLOW_ENTRIES

if TYPE_CHECKING:
    from edgedetect_shared.protocol.messages import FleetAllowEntry

SCHEMA = """
CREATE TABLE allowed (
    id INTEGER PRIMARY KEY AUTOINCREMENT, made INTEGER, author TEXT, note TEXT, entry TEXT NOT NULL
);
CREATE TABLE allowed_by_fleet (
    id INTEGER PRIMARY KEY, made INTEGER, author TEXT, note TEXT, entry TEXT NOT NULL
)
"""


class AllowedStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, entry: AllowEntry, note: str, author: str) -> Allowed:
        if len(own := self.own()) >= MAX_ALLOW_ENTRIES:
            raise UserError(f"A node holds at most {len(own):,} allow entries. Remove some first.")
        values = time.time_ns() // 1000, author, note, msgspec.json.encode(entry).decode()
        self._database.execute("INSERT INTO allowed VALUES (NULL, ?, ?, ?, ?)", values)
        return self.own()[-1]

    def remove(self, number: int) -> Allowed:
        for each in self.own():
            if each.number == number:
                self._database.execute("DELETE FROM allowed WHERE id = ?", (number,))
                return each
        raise UserError(f"There is no allow entry {number}. `edgedetect allow list` lists them.")

    def replace_fleets(self, entries: Iterable["FleetAllowEntry"]) -> None:
        self._database.execute("DELETE FROM allowed_by_fleet")
        self._database.executemany(
            "REPLACE INTO allowed_by_fleet VALUES (?, ?, 'operator', ?, ?)",
            ((each.number, each.made, each.note, each.entry) for each in entries),
        )

    def own(self) -> list[Allowed]:
        return self._read("allowed")

    def fleets(self) -> list[Allowed]:
        return self._read("allowed_by_fleet")

    def _read(self, table: str) -> list[Allowed]:
        found = []
        for number, made, author, note, content in self._database.execute(
            f"SELECT id, made, author, note, entry FROM {table} ORDER BY id"
        ):
            # One with a condition of a later release waits, unused, until this node is upgraded.
            with suppress(msgspec.DecodeError):
                entry = msgspec.json.decode(content, type=AllowEntry)
                found.append(Allowed(number, made, author, note, entry))
        return found
