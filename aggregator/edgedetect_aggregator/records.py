"""The aggregator's database. Writes here are committed by the store, with the machine's saves."""

import sqlite3
import time
from datetime import datetime
from typing import Any

import msgspec

from edgedetect_aggregator.config import Retention
from edgedetect_aggregator.coordinator import Finished
from edgedetect_aggregator.status import StoredModel
from edgedetect_shared.protocol.messages import Heartbeat, Incidents, Key, Snapshot
from edgedetect_shared.protocol.store import SAVES_TABLE

DATABASE_FILE = "aggregator.db"
# Beside each model that training rests on, so that a long run can be undone in part.
MODEL_EVERY_STEPS = 25
INCIDENTS_LISTED = 100
INSTANCES_KEPT = 8

MIGRATIONS = [
    f"""{SAVES_TABLE};
    CREATE TABLE incidents (
        serial INTEGER PRIMARY KEY, node TEXT NOT NULL, instance TEXT NOT NULL, id INTEGER NOT NULL,
        time REAL NOT NULL, received REAL NOT NULL, category TEXT NOT NULL, eve TEXT NOT NULL,
        UNIQUE (node, id, time));
    CREATE INDEX incidents_by_time ON incidents (time);
    CREATE INDEX incidents_by_node ON incidents (node, time);
    CREATE INDEX incidents_by_category ON incidents (category, time);
    CREATE TABLE cursors (
        serial INTEGER PRIMARY KEY, node TEXT NOT NULL, instance TEXT NOT NULL,
        upto INTEGER NOT NULL, UNIQUE (node, instance));
    CREATE TABLE nodes (name TEXT PRIMARY KEY, heard REAL NOT NULL, facts TEXT NOT NULL);
    CREATE TABLE rounds (
        serial INTEGER PRIMARY KEY, lineage INTEGER NOT NULL, step INTEGER NOT NULL,
        time REAL NOT NULL, seconds REAL NOT NULL, senders INTEGER NOT NULL, model TEXT NOT NULL);
    CREATE TABLE costs (
        serial INTEGER PRIMARY KEY, node TEXT NOT NULL, lineage INTEGER NOT NULL,
        step INTEGER NOT NULL, time REAL NOT NULL, costs TEXT NOT NULL,
        UNIQUE (lineage, step, node));
    CREATE TABLE models (
        serial INTEGER PRIMARY KEY, digest TEXT NOT NULL, lineage INTEGER NOT NULL,
        step INTEGER NOT NULL, time REAL NOT NULL, snapshot BLOB NOT NULL,
        UNIQUE (lineage, digest))"""
]


class _Alert(msgspec.Struct):
    category: Key


class _Eve(msgspec.Struct):
    timestamp: Key
    alert: _Alert


class Records:
    def __init__(self, database: sqlite3.Connection, keep: Retention) -> None:
        self._database, self._keep = database, keep

    def _trim(self, table: str, rows: int) -> None:
        self._database.execute(
            f"DELETE FROM {table} WHERE serial <= (SELECT max(serial) FROM {table}) - ?", (rows,)
        )

    def cursor(self, node: str, instance: str) -> int:
        query = "SELECT upto FROM cursors WHERE node = ? AND instance = ?"
        row = self._database.execute(query, (node, instance)).fetchone()
        return int(row[0]) if row else 0

    def add_incidents(self, node: str, batch: Incidents) -> int:
        """Stores a batch that leaves no gap. Returns how many of its incidents were unreadable."""
        if not batch.after <= self.cursor(node, batch.instance) < batch.upto:
            return 0
        rows, now = [], time.time()
        for incident, content in batch.incidents:
            try:
                text = content.decode()
                eve = msgspec.json.decode(text, type=_Eve)
                moment = datetime.fromisoformat(eve.timestamp).timestamp()
            except (ValueError, OverflowError, RecursionError, msgspec.DecodeError):
                continue
            rows.append((node, batch.instance, incident, moment, now, eve.alert.category, text))
        self._database.executemany(
            "INSERT INTO incidents VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE "
            "SET category = excluded.category, eve = excluded.eve",
            rows,
        )
        self._database.execute(
            "REPLACE INTO cursors VALUES (NULL, ?, ?, ?)", (node, batch.instance, batch.upto)
        )
        self._database.execute(
            "DELETE FROM cursors WHERE serial IN (SELECT serial FROM cursors WHERE node = ? "
            "ORDER BY serial DESC LIMIT -1 OFFSET ?)",
            (node, INSTANCES_KEPT),
        )
        self._trim("incidents", self._keep.incidents)
        return len(batch.incidents) - len(rows)

    def add_heartbeat(self, node: str, beat: Heartbeat) -> None:
        now = time.time()
        if beat.status is not None:
            self._database.execute(
                "REPLACE INTO nodes VALUES (?, ?, ?)", (node, now, _json(beat.status))
            )
        if beat.costs is not None:
            lineage, _, step = beat.rank
            self._database.execute(
                "INSERT OR IGNORE INTO costs VALUES (NULL, ?, ?, ?, ?, ?)",
                (node, lineage, step, now, _json(beat.costs)),
            )
            self._trim("costs", self._keep.costs)

    def add_checkpoint(self, finished: Finished) -> None:
        head, now = finished.checkpoint, time.time()
        step, model = head.state.step, head.model.digest.hex()
        if head.certificate and finished.seconds is not None:
            senders = len(head.certificate.tally.senders)
            self._database.execute(
                "INSERT INTO rounds VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                (head.lineage, step, now, finished.seconds, senders, model),
            )
            self._trim("rounds", self._keep.rounds)
        if finished.final or step % MODEL_EVERY_STEPS == 0:
            self._database.execute(
                "INSERT OR IGNORE INTO models VALUES (NULL, ?, ?, ?, ?, ?)",
                (model, head.lineage, step, now, msgspec.msgpack.encode(head.snapshot())),
            )
            self._trim("models", self._keep.models)

    def history(self) -> list[StoredModel]:
        query = "SELECT digest, lineage, step, time FROM models ORDER BY serial DESC"
        return [StoredModel(*row) for row in self._database.execute(query)]

    def snapshot(self, digest_start: str) -> Snapshot | None:
        row = self._database.execute(
            "SELECT snapshot FROM models WHERE instr(digest, ?) = 1 ORDER BY serial DESC",
            (digest_start,),
        ).fetchone()
        return msgspec.msgpack.decode(row[0], type=Snapshot) if row else None

    def latest_incidents(self, node: str = "") -> list[dict[str, Any]]:
        where = "WHERE node = :node" if node else ""
        rows = self._database.execute(
            f"SELECT node, eve FROM incidents {where} ORDER BY time DESC LIMIT :limit",
            {"node": node, "limit": INCIDENTS_LISTED},
        )
        return [msgspec.json.decode(eve) | {"host": name} for name, eve in rows]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
