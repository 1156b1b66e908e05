"""A node's incidents in the aggregator's tables, so that one search and one notifier serve both.

The index holds nothing of its own: it is made again from the node's store if it is lost or stale.
"""

import logging
import sqlite3
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from edgedetect_agent.devices.device import DeviceIdentity
from edgedetect_agent.storage.incidents import MAX_INCIDENTS, IncidentStore, StoredIncident
from edgedetect_aggregator.incidents import ListedIncident, columns, json_text
from edgedetect_aggregator.schema import MIGRATIONS
from edgedetect_shared.errors import UserError
from edgedetect_shared.system.database import open_database

log = logging.getLogger(__name__)

FILE_NAME = "page-index.db"
_BATCH = 200
_ENDS = "source", "target"


class IncidentDevices(msgspec.Struct):
    """The devices at an incident's two ends, as they were known at the time."""

    source: DeviceIdentity | None = None
    target: DeviceIdentity | None = None
    source_mac: str = ""


def parties(incident: ListedIncident) -> IncidentDevices:
    return msgspec.json.decode(incident.eve, type=IncidentDevices)


def serials_of(database: sqlite3.Connection, device_ids: Sequence[int], limit: int) -> list[int]:
    """The latest incidents that have one of these devices at either end."""
    latest = " UNION ".join(
        f"SELECT * FROM (SELECT serial, moment FROM incidents WHERE {_device(end)} IN "
        "(SELECT value FROM json_each(?1)) ORDER BY moment DESC LIMIT ?2)"
        for end in _ENDS
    )
    query = f"{latest} ORDER BY moment DESC LIMIT ?2"
    return [serial for serial, _ in database.execute(query, (json_text(device_ids), limit))]


def _device(end: str) -> str:
    return f"json_extract(eve, '$.{end}.id')"


class IncidentIndex:
    """An incident's serial here is its number on the node."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        try:
            self._create()
        except (UserError, sqlite3.DatabaseError):
            self._start_again()

    def add(self, incidents: Sequence[StoredIncident]) -> None:
        with closing(self._open()) as database, database:
            for each in incidents:
                _insert(database, each)

    def drop_if_stale(self, store: IncidentStore) -> None:
        """The store may have been restored from a backup, or deleted, since the last run."""
        with closing(self._open()) as database:
            cursor, last = _progress(database)
        with suppress(UserError):
            if not last or store.get(last).cursor >= cursor:
                return
        self._start_again()

    def follow(self, store: IncidentStore) -> None:
        """In one transaction, so that readers never see a higher number before a lower one."""
        with closing(self._open()) as database, database:
            cursor, _ = _progress(database)
            while changed := store.after(cursor, _BATCH):
                for each in changed:
                    _insert(database, each)
                cursor, last = changed[-1].cursor, changed[-1].incident.id
                database.execute("REPLACE INTO progress VALUES (0, ?, ?)", (cursor, last))
                database.execute("DELETE FROM incidents WHERE serial <= ?", (last - MAX_INCIDENTS,))

    def _open(self) -> sqlite3.Connection:
        database = sqlite3.connect(self.path, timeout=30)
        # A power cut may then lose the last changes, which are simply read again.
        database.execute("PRAGMA synchronous = NORMAL")
        # Names that have expired in the store must not linger here.
        database.execute("PRAGMA secure_delete = ON")
        return database

    def _create(self) -> None:
        self.path.touch(mode=0o600)
        # While one connection stays open, the others do not make and delete the journal each time.
        self._holder = open_database(self.path, MIGRATIONS)
        self._holder.execute("CREATE TABLE IF NOT EXISTS progress (id PRIMARY KEY, cursor, last)")
        for end in _ENDS:
            self._holder.execute(
                f"CREATE INDEX IF NOT EXISTS latest_by_{end} ON incidents ({_device(end)}, moment)"
            )

    def close(self) -> None:
        with suppress(AttributeError):
            self._holder.close()

    def _start_again(self) -> None:
        self.close()
        for path in self.path.parent.glob(f"{FILE_NAME}*"):
            path.unlink()
        self._create()


def _progress(database: sqlite3.Connection) -> tuple[int, int]:
    """The store's cursor up to which the index is complete, and the incident that had it."""
    cursor, last = database.execute("SELECT cursor, last FROM progress").fetchone() or (0, 0)
    return cursor, last


def _insert(database: sqlite3.Connection, stored: StoredIncident) -> None:
    incident, event = stored.incident, stored.to_eve()
    # Without the parts that no list shows, which may be nested more deeply than the tables allow.
    shown = {name: value for name, value in event.items() if not isinstance(value, dict)}
    details = {k: v for k, v in event["incident"].items() if not isinstance(v, dict | list)}
    shown |= {"alert": {"category": incident.category}, "incident": details}
    shown |= {"source": incident.src_device, "target": incident.dest_device}
    shown |= {"source_mac": incident.src_mac}
    try:
        row = columns(msgspec.json.encode(shown), time.time())
    except (ValueError, OverflowError) as error:
        log.warning("Incident %d cannot be listed on the page: %s.", incident.id, error)
        return
    row |= {"serial": incident.id, "id": incident.id, "node": "", "instance": ""}
    names = ", ".join(row)
    database.execute(
        f"REPLACE INTO incidents ({names}) VALUES ({', '.join('?' * len(row))})", [*row.values()]
    )
