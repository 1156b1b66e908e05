"""The bounded, class-balanced store of samples."""

import sqlite3
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from edgedetect_agent.batches import addresses
from edgedetect_agent.batches.arrays import Array, Records
from edgedetect_agent.batches.keyed import Runs, changes, hashed
from edgedetect_agent.features.columns import COLUMNS, FEATURE_SET
from edgedetect_agent.labels.label import SIGHTING, UNLABELLED, Label, assign, classes_of
from edgedetect_agent.labels.lessons import MAX_ATTACKS, Attacks
from edgedetect_shared.model.classes import BENIGN
from edgedetect_shared.system.repair import Row

# About two days of a fifty-device site, in 20 MB. The oldest go first, and only these ever do.
MAX_UNLABELLED = 50_000
# Past it, the labels with the most samples give some up, which then count as unlabelled.
MAX_A_CLASS = 4000
# Read this many at a time, so that a full store does not swell the worker.
BATCH_SAMPLES = 1000

SCHEMA = """
CREATE TABLE samples (
    id INTEGER PRIMARY KEY, start INTEGER, end INTEGER, src BLOB, dest BLOB, dest_port INTEGER,
    kind INTEGER, label INTEGER, class INTEGER, feature_set TEXT, features BLOB
);
CREATE INDEX labelled ON samples (class) WHERE label IS NOT NULL
"""
_SIGHTING_COLUMNS = "start, end, src, dest, dest_port, kind"
_STORED_SIGHTING = np.dtype(
    [(name, "V16" if name in ("src", "dest") else "i8") for name in SIGHTING.names or ()]
)


class SampleBatch(NamedTuple):
    seen: Records
    rows: Array
    classes: Array


class SampleStore:
    """Which label a sample bears follows from the labels in force alone, so undoing is exact."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def add(self, seen: Records, rows: Array, labels: Mapping[int, Label]) -> bool:
        """Returns whether any of the labels, which must hold all that might, covers one."""
        chosen = assign(list(labels.values()), seen)
        label_ids = np.array([*labels, 0]).take(chosen).tolist()
        classes = classes_of(list(labels.values()), chosen).tolist()
        columns = [
            addresses.packed(seen[name]) if name in ("src", "dest") else seen[name].tolist()
            for name in SIGHTING.names or ()
        ]
        features = [row.tobytes() for row in rows.astype("<f4")]
        self._database.executemany(
            f"INSERT INTO samples ({_SIGHTING_COLUMNS}, features, feature_set, label, class) "
            f"VALUES (?, ?, ?, ?, ?, ?, ?, ?, nullif(?, 0), nullif(?, {UNLABELLED}))",
            zip(*columns, features, [FEATURE_SET] * len(rows), label_ids, classes, strict=True),
        )
        if covers_any := any(label_ids):
            self._release_surplus()
        return covers_any

    def trim(self) -> None:
        self._database.execute(
            "DELETE FROM samples WHERE label IS NULL AND id <= (SELECT max(id) FROM samples) - ?",
            (MAX_UNLABELLED,),
        )

    def relabel(self, labels: Mapping[int, Label]) -> None:
        query = f"SELECT id, coalesce(label, 0), {_SIGHTING_COLUMNS} FROM samples ORDER BY id"
        stored = np.fromiter(
            self._database.execute(query), [("id", "i8"), ("label", "i8"), *_STORED_SIGHTING.descr]
        )
        chosen = assign(list(labels.values()), _sightings(stored))
        classes = classes_of(list(labels.values()), chosen)
        chosen[_surplus(chosen, classes, stored["id"])] = UNLABELLED
        label_ids = np.array([*labels, 0]).take(chosen)
        changed = label_ids != stored["label"]
        self._database.executemany(
            "UPDATE samples SET label = nullif(?1, 0), class = iif(?1, ?2, NULL) WHERE id = ?3",
            np.column_stack([label_ids, classes, stored["id"]])[changed].tolist(),
        )

    def counts(self) -> dict[int, int]:
        """How many samples each label holds."""
        query = "SELECT label, count(*) FROM samples WHERE label IS NOT NULL GROUP BY label"
        return dict(self._database.execute(query))

    def labelled(self) -> Iterator[SampleBatch]:
        return self._read("label IS NOT NULL", MAX_A_CLASS * 8)

    def attacks(self) -> Iterator[Attacks]:
        batches = self._read(f"label IS NOT NULL AND class != {BENIGN}", MAX_ATTACKS)
        return (
            Attacks(rows, classes, hashed(seen["src"], classes)) for seen, rows, classes in batches
        )

    def benign_by_entry(self) -> Iterator[tuple[Array, SampleBatch]]:
        """The samples that are labelled benign, each with its label's number in the log."""
        entry = "(SELECT batch FROM labels WHERE labels.id = samples.label)"
        return self._read_with(entry, f"label IS NOT NULL AND class = {BENIGN}", MAX_A_CLASS)

    def not_known_as_attacks(self) -> Iterator[tuple[Array, SampleBatch]]:
        """Every sample that bears no attack's label, with its id."""
        return self._read_with("id", f"coalesce(class, {BENIGN}) = {BENIGN}", -1)

    def mark_flagged(self, ids: Array, kinds: Array) -> None:
        """Record what a later model takes these for, so that a verdict on that covers them."""
        self._database.executemany(
            "UPDATE samples SET kind = ?1 WHERE id = ?2 AND kind != ?1",
            zip(kinds.tolist(), ids.tolist(), strict=True),
        )

    def unlabelled(self, limit: int) -> Iterator[SampleBatch]:
        """An even draw from all of them."""
        return self._read("label IS NULL", limit)

    def _release_surplus(self) -> None:
        query = "SELECT label, class, id FROM samples WHERE label IS NOT NULL"
        label_ids, classes, ids = np.fromiter(self._database.execute(query), np.dtype("3i8")).T
        self._database.executemany(
            "UPDATE samples SET label = NULL, class = NULL WHERE id = ?",
            ids[_surplus(label_ids, classes, ids), None].tolist(),
        )

    def _read(self, condition: str, limit: int) -> Iterator[SampleBatch]:
        return (batch for _, batch in self._read_with("id", condition, limit))

    def _read_with(
        self, key: str, condition: str, limit: int
    ) -> Iterator[tuple[Array, SampleBatch]]:
        """Each batch comes with the value of the expression `key` for each of its samples."""
        cursor = self._database.execute(
            f"SELECT {_SIGHTING_COLUMNS}, {key}, coalesce(class, {UNLABELLED}), features "
            f"FROM samples WHERE id IN (SELECT id FROM samples WHERE {condition} "
            "ORDER BY id * 40503 % 65537 LIMIT ?)",
            (limit,),
        )
        fields = [*_STORED_SIGHTING.descr, ("key", "i8"), ("class", "i8"), ("features", "O")]
        while len(stored := np.fromiter(islice(cursor, BATCH_SAMPLES), fields)):
            # Columns are only ever appended, and those that a sample is too old for are unknown.
            rows = np.full((len(stored), len(COLUMNS)), np.nan, dtype=np.float32)
            for row, features in zip(rows, stored["features"], strict=True):
                known = np.frombuffer(features, "<f4")[: len(row)]
                row[: len(known)] = known
            yield (
                stored["key"].copy(),
                SampleBatch(_sightings(stored), rows, stored["class"].copy()),
            )


def check_row(row: Row) -> None:
    numbers = row["start"], row["end"], row["dest_port"], row["kind"]
    has_addresses = len(row["src"]) == len(row["dest"]) == 16
    if not has_addresses or len(row["features"]) % 4 or {*map(type, numbers)} != {int}:
        raise ValueError("the row is incomplete")


def _sightings(stored: Records) -> Records:
    seen = np.empty(len(stored), dtype=SIGHTING)
    for name in SIGHTING.names or ():
        column = stored[name]
        seen[name] = column.copy().view(">u8").reshape(-1, 2) if name in ("src", "dest") else column
    return seen


def _surplus(chosen: Array, classes: Array, ids: Array) -> Array:
    """The rows past each class's limit, when its labels take turns to name one more."""
    order = np.lexsort((ids * 40503 % 65537, chosen))
    turn = np.empty(len(chosen), dtype=np.intp)
    turn[order] = Runs(changes(chosen[order])).rank
    order = np.lexsort((-chosen, turn, classes))
    surplus: Array = order[Runs(changes(classes[order])).rank >= MAX_A_CLASS]
    return surplus
