"""The aggregator's database. Writes here are committed by the store, with the machine's saves."""

import sqlite3
import time
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import msgspec

from edgedetect_aggregator import incidents
from edgedetect_aggregator.config import Retention
from edgedetect_aggregator.coordinator import Finished
from edgedetect_aggregator.incidents import json_text
from edgedetect_aggregator.presence import Remembered
from edgedetect_aggregator.status import StoredModel
from edgedetect_shared.protocol import messages
from edgedetect_shared.protocol.costs import named, peak_bytes

# Beside each model that training rests on, so that a long run can be undone in part.
MODEL_EVERY_STEPS = 25
INCIDENTS_LISTED = 100
INSTANCES_KEPT = 8


class Records:
    """`arrived` counts new incidents by category."""

    def __init__(self, database: sqlite3.Connection, keep: Retention) -> None:
        self._database, self._keep = database, keep
        self._search = incidents.IncidentSearch(database)
        self.arrived: Counter[str] = Counter()

    def _trim(self, table: str, rows: int) -> None:
        self._database.execute(
            f"DELETE FROM {table} WHERE serial <= (SELECT max(serial) FROM {table}) - ?", (rows,)
        )

    def cursor(self, node: str, instance: str) -> int:
        query = "SELECT upto FROM cursors WHERE node = ? AND instance = ?"
        row = self._database.execute(query, (node, instance)).fetchone()
        return int(row[0]) if row else 0

    def add_incidents(self, node: str, batch: messages.Incidents) -> int:
        """Stores a batch that leaves no gap. Returns how many of its incidents were unreadable."""
        if not batch.after <= self.cursor(node, batch.instance) < batch.upto:
            return 0
        rows, now, last = [], time.time(), self._search.last_serial()
        for incident, content in batch.incidents:
            with suppress(ValueError, OverflowError):
                whose = {"node": node, "instance": batch.instance, "id": incident}
                rows.append(whose | incidents.columns(content, now))
        self._database.executemany(incidents.UPSERT, rows)
        new = self._database.execute("SELECT category FROM incidents WHERE serial > ?", (last,))
        self.arrived.update(category for (category,) in new)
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

    def add_heartbeat(self, node: str, beat: messages.Heartbeat) -> None:
        now = time.time()
        if beat.status is not None:
            self._database.execute(
                "REPLACE INTO nodes VALUES (?, ?, ?, ?, ?)",
                (
                    node,
                    now,
                    json_text(beat.status),
                    beat.instance,
                    beat.last_page_label is not None,
                ),
            )
        if beat.costs is not None:
            self.add_costs(node, (beat.rank[0], beat.rank[2]), beat.costs)

    def add_costs(self, node: str, key: messages.RoundKey, numbered: messages.Numbers) -> None:
        costs = named(numbered)
        inserted = self._database.execute(
            "INSERT OR IGNORE INTO costs VALUES (NULL, ?, ?, ?, ?, ?)",
            (node, *key, time.time(), json_text(costs)),
        )
        if inserted.rowcount:
            self._add_to_round(*key, costs)
        self._trim("costs", self._keep.costs)

    def _add_to_round(self, lineage: int, step: int, costs: messages.Numbers) -> None:
        """Running sums, so that listing rounds need not read a thousand reports for each."""
        summed = "mqtt_bytes_sent", "mqtt_bytes_received", "cpu_seconds", "joules"
        self._database.execute(
            "UPDATE rounds SET reports = reports + 1, bytes_sent = bytes_sent + ?, "
            "bytes_received = bytes_received + ?, cpu_seconds = cpu_seconds + ?, "
            "joules = joules + ?, metered = metered + ?, estimated = estimated + ?, "
            "sent_reports = sent_reports + ?, received_reports = received_reports + ?, "
            "peak_bytes = nullif(max(coalesce(peak_bytes, 0), ?), 0) WHERE serial = "
            "(SELECT max(serial) FROM rounds WHERE lineage = ? AND step = ?)",
            (
                *(costs.get(name, 0) for name in summed),
                *("joules" in costs, costs.get("power_estimated", 0)),
                *(name in costs for name in summed[:2]),
                *(peak_bytes(costs) or 0, lineage, step),
            ),
        )

    def forget_all_but(self, members: Iterable[str]) -> None:
        """A revoked node's cursors stay while its incidents do, in case it is enrolled again."""
        others, names = "NOT IN (SELECT value FROM json_each(?))", (json_text([*members]),)
        self._database.execute(f"DELETE FROM nodes WHERE name {others}", names)
        self._database.execute(
            f"DELETE FROM cursors WHERE node {others} AND NOT EXISTS "
            "(SELECT 1 FROM incidents WHERE incidents.node = cursors.node)",
            names,
        )

    def last_reports(self) -> dict[str, tuple[messages.Facts, Remembered]]:
        """What each node's last status said, and when it came, in Unix time."""
        query = "SELECT name, facts, heard, instance, takes_page_labels FROM nodes"
        return {
            name: (msgspec.json.decode(facts), Remembered(heard, instance, bool(takes_labels)))
            for name, facts, heard, instance, takes_labels in self._database.execute(query)
        }

    def add_checkpoint(self, finished: Finished) -> None:
        head, now = finished.checkpoint, time.time()
        step, model = head.state.step, head.model.digest.hex()
        if head.certificate and finished.seconds is not None:
            senders = len(head.certificate.tally.senders)
            self._database.execute(
                "INSERT INTO rounds (lineage, step, time, seconds, senders, model) "
                "VALUES (?, ?, ?, ?, ?, ?)",
                (head.lineage, step, now, finished.seconds, senders, model),
            )
            self._trim("rounds", self._keep.rounds)
        if finished.final or step % MODEL_EVERY_STEPS == 0:
            self._database.execute(
                "INSERT OR IGNORE INTO models VALUES (NULL, ?, ?, ?, ?, ?)",
                (model, head.lineage, step, now, msgspec.msgpack.encode(head.to_message())),
            )
            self._trim("models", self._keep.models)

    def history(self) -> list[StoredModel]:
        query = "SELECT digest, lineage, step, time FROM models ORDER BY serial DESC"
        return [StoredModel(*row) for row in self._database.execute(query)]

    def checkpoint(self, digest_start: str) -> messages.CheckpointMessage | None:
        row = self._database.execute(
            "SELECT snapshot FROM models WHERE instr(digest, ?) = 1 ORDER BY serial DESC",
            (digest_start,),
        ).fetchone()
        return msgspec.msgpack.decode(row[0], type=messages.CheckpointMessage) if row else None

    def latest_incidents(self, node: str = "", number: int | None = None) -> list[dict[str, Any]]:
        if number is None:
            found = self._search.newest(incidents.Filter(node), INCIDENTS_LISTED)
        else:
            found = self._search.numbered(node, number, INCIDENTS_LISTED)
        found.sort(key=lambda each: (int(each.raised), each.serial), reverse=True)
        return [
            msgspec.json.decode(each.eve) | {"host": each.node, "instance": each.instance}
            for each in found
        ]
