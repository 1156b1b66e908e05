"""Every label ever given on this node, with who gave it and whether it was undone."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from functools import lru_cache
from ipaddress import ip_network

import msgspec

from edgedetect_agent.incidents.allow_list import AllowEntry
from edgedetect_agent.labels.label import MAX_LABELS, Label, LabelEntry
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classes import CLASSES
from edgedetect_shared.system.damage import decoding
from edgedetect_shared.system.repair import Row

SCHEMA = """
CREATE TABLE labels (
    id INTEGER PRIMARY KEY AUTOINCREMENT, batch INTEGER, made INTEGER, action TEXT, author TEXT,
    incident INTEGER, undone INTEGER, category TEXT, src TEXT, dest TEXT, dest_port INTEGER,
    start INTEGER, end INTEGER, flagged_as TEXT
)
"""
_LABEL_COLUMNS = "category, src, dest, dest_port, start, end, flagged_as, scope"
# An imported log names the same few hosts over and over.
_network = lru_cache(4096)(ip_network)


class LabelLog:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, labels: Sequence[Label], action: str, author: str, incident: int | None) -> int:
        """Returns the entry's number."""
        total, undone, number = self._database.execute(
            "SELECT count(*), count(undone), coalesce(max(batch), 0) + 1 FROM labels"
        ).fetchone()
        if total - undone + len(labels) > MAX_LABELS:
            raise UserError(
                f"A node holds at most {MAX_LABELS:,} labels, and this one has {total - undone:,}. "
                "Import fewer, or undo an earlier import."
            )
        self._database.execute(
            "DELETE FROM labels WHERE id IN "
            "(SELECT id FROM labels WHERE undone ORDER BY id LIMIT ?)",
            (max(total + len(labels) - MAX_LABELS, 0),),
        )
        entry = number, _now(), action, author, incident
        self._database.executemany(
            f"INSERT INTO labels (batch, made, action, author, incident, {_LABEL_COLUMNS}) "
            f"VALUES ({', '.join('?' * 13)})",
            (entry + _to_row(label) for label in labels),
        )
        return int(number)

    def undo(self, number: int) -> int | None:
        """Returns the incident that the entry was about, if any."""
        query = "SELECT incident, undone FROM labels WHERE batch = ?"
        row = self._database.execute(query, (min(number, 2**62),)).fetchone()
        if row is None or row[1]:
            problem = "has already been undone" if row else "does not exist"
            raise UserError(f"Label {number} {problem}. `edgedetect label log` lists them.")
        self._database.execute("UPDATE labels SET undone = ? WHERE batch = ?", (_now(), number))
        incident: int | None = row[0]
        return incident

    def undo_verdicts(self, incident: int) -> None:
        query = "UPDATE labels SET undone = ? WHERE incident = ? AND undone IS NULL"
        self._database.execute(query, (_now(), incident))

    def rescope(self, incident: int, before: AllowEntry, after: AllowEntry) -> bool:
        """Returns whether the incident had a dismissal with the scope `before`."""
        query = "UPDATE labels SET scope = ? WHERE incident = ? AND scope = ? AND undone IS NULL"
        old, new = (msgspec.json.encode(each).decode() for each in (before, after))
        return self._database.execute(query, (new, incident, old)).rowcount > 0

    def in_force(self, since: int = 0) -> dict[int, Label]:
        """By id, oldest first; without those that ended before `since`.

        A confirmation of a class that the model does not have labels no sample, and is left out.
        """
        labels = self._select("coalesce(end >= ?, 1)", since)
        return {number: label for number, label in labels.items() if label.category in CLASSES}

    def attack_entries(self, since: int, until: int) -> list[int]:
        """The numbers of the entries in force that were made in a period and label an attack."""
        query = (
            "SELECT DISTINCT batch FROM labels "
            "WHERE undone IS NULL AND category != 'Benign' AND made BETWEEN ? AND ?"
        )
        return [number for (number,) in self._database.execute(query, (since, until))]

    def dismissals(self) -> list[Label]:
        return list(self._select("action = ?", "dismiss").values())

    def entries(self, samples: dict[int, int]) -> Iterator[LabelEntry]:
        rows = self._database.execute(
            "SELECT batch, made, action, author, incident, undone, count(*), group_concat(id), "
            f"min(id), {_LABEL_COLUMNS} FROM labels GROUP BY batch ORDER BY batch"
        )
        for number, made, action, author, incident, undone, count, ids, _, *label in rows:
            held = sum(samples.get(int(each), 0) for each in ids.split(","))
            yield LabelEntry(
                number, made, action, author, incident, undone, count, held, _to_label(*label)
            )

    def _select(self, condition: str, value: object) -> dict[int, Label]:
        query = f"SELECT id, {_LABEL_COLUMNS} FROM labels WHERE undone IS NULL AND {condition}"
        return {row[0]: _to_label(*row[1:]) for row in self._database.execute(query, (value,))}


def _now() -> int:
    return time.time_ns() // 1000


def _to_row(label: Label) -> tuple[object, ...]:
    src, dest = (None if network is None else str(network) for network in (label.src, label.dest))
    scope = msgspec.json.encode(label.scope).decode() if label.scope else None
    period = label.start, label.end
    return label.category, src, dest, label.dest_port, *period, label.flagged_as, scope


def _to_label(
    category: str,
    src: str | None,
    dest: str | None,
    dest_port: int | None,
    start: int | None,
    end: int | None,
    flagged_as: str | None,
    scope: str | None,
) -> Label:
    with decoding("a label"):
        source, target = (_network(text) if text else None for text in (src, dest))
        entry = msgspec.json.decode(scope, type=AllowEntry) if scope else None
    return Label(category, source, target, dest_port, start, end, flagged_as, entry)


def check_row(row: Row) -> None:
    texts = row["category"], row["action"], row["author"], row["flagged_as"] or ""
    if not (row["batch"] and row["made"]) or "\0" in "".join(texts):
        raise ValueError("the row is incomplete")
    _to_label(*(row.get(name) for name in _LABEL_COLUMNS.split(", ")))  # type: ignore[arg-type]
