"""Labelled rows in memory."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from edgedetect_lab.data.labels import BINARY, UNKNOWN_ATTACK, is_benign
from edgedetect_shared.model.arrays import Floats, Integers
from edgedetect_shared.model.classes import CLASSES

# Above the 16.2 million of CSE-CIC-IDS2018, the largest of the CIC sets; they take 6 GB.
MAX_ROWS = 20_000_000
# The feature set of a user's own table is this, followed by the heading of its label column.
TABLE = "table:"
# Lines that are skipped for these reasons never were rows of data.
EMPTY, REPEATED_HEADER, TOTAL = "empty", "repeating the header", "of totals"


class RowGroups(NamedTuple):
    """For each row, an index into `names`."""

    codes: Integers
    names: tuple[str, ...]

    def members(self) -> dict[str, Integers]:
        """The rows of each group that has any."""
        ends = np.bincount(self.codes, minlength=len(self.names)).cumsum()
        parts = np.split(np.argsort(self.codes, kind="stable"), ends[:-1])
        return {name: rows for name, rows in zip(self.names, parts, strict=True) if len(rows)}


@dataclass(frozen=True, eq=False)
class Dataset:
    """Raw `rows` of `columns`, each with a label that indexes `classes`.

    The label `len(classes)` marks an attack of another kind, which `unknown_labels` names.
    `left_out` counts, by reason, the rows of the files that are not here, and `columns_left_out`
    gives the reason for each such column. `groups` holds what the rows may be split by.
    """

    feature_set: str
    columns: tuple[str, ...]
    rows: Floats
    labels: Integers
    left_out: Counter[str] = field(default_factory=Counter)
    classes: tuple[str, ...] = CLASSES
    unknown_labels: tuple[str, ...] = ()
    columns_left_out: Mapping[str, str] = field(default_factory=dict)
    groups: Mapping[str, RowGroups] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_table(self) -> bool:
        return self.feature_set.startswith(TABLE)

    @property
    def has_benign(self) -> bool:
        return is_benign(self.classes[0])

    @property
    def is_binary(self) -> bool:
        return len(self.classes) == len(BINARY) and self.has_benign

    @property
    def rows_left_out(self) -> int:
        return sum(
            n for why, n in self.left_out.items() if why not in (EMPTY, REPEATED_HEADER, TOTAL)
        )

    @property
    def known(self) -> NDArray[np.bool_]:
        return self.labels < len(self.classes)

    def class_counts(self, chosen: Integers | slice = slice(None)) -> list[int]:
        counts = np.bincount(self.labels[chosen], minlength=len(self.classes))
        return list(map(int, counts[: len(self.classes)]))

    def take(self, chosen: Integers | NDArray[np.bool_]) -> Self:
        return self._with_rows(self.rows[chosen], chosen, Counter())

    def drop_in_place(self, dropped: NDArray[np.bool_], reason: str) -> Self:
        """Overwrites this data set's rows, since a copy of the largest would take gigabytes."""
        if not dropped.any():
            return self
        kept = np.flatnonzero(~dropped)
        for start in range(0, len(kept), 4096):
            block = kept[start : start + 4096]
            self.rows[start : start + len(block)] = self.rows[block]
        left_out = self.left_out + Counter({reason: len(self) - len(kept)})
        return self._with_rows(self.rows[: len(kept)], kept, left_out)

    def drop_unknown_in_place(self) -> Self:
        names = " or ".join(repr(label[:40]) for label in self.unknown_labels[:5])
        more = " or otherwise" if self.unknown_labels[5:] else ""
        return self.drop_in_place(~self.known, f"labelled {names}{more}")

    def without(self, columns: Collection[str]) -> Self:
        kept = [index for index, name in enumerate(self.columns) if name not in columns]
        names = tuple(self.columns[index] for index in kept)
        return replace(self, columns=names, rows=self.rows.take(kept, axis=1))

    def as_binary(self) -> Self:
        """Every class but the first, which must be the benign one, becomes one class of attack."""
        return replace(self, labels=self.labels.clip(max=1), classes=BINARY, unknown_labels=())

    def describe(self) -> str:
        counts = zip((*self.classes, UNKNOWN_ATTACK), np.bincount(self.labels), strict=False)
        kept = ", ".join(
            f"{n:,} {name if name[0].isalpha() else f'of class {name}'}" for name, n in counts if n
        )
        reasons = ", ".join(f"{n:,} {reason}" for reason, n in self.left_out.most_common())
        return f"{len(self):,} rows ({kept})" + (f"; left out: {reasons}" if reasons else "")

    def _with_rows(
        self, rows: Floats, chosen: Integers | NDArray[np.bool_], left_out: Counter[str]
    ) -> Self:
        groups = {by: RowGroups(each.codes[chosen], each.names) for by, each in self.groups.items()}
        return replace(
            self, rows=rows, labels=self.labels[chosen], left_out=left_out, groups=groups
        )
