"""The latest flows, flagged or not, so that an incident can count an attack from its start."""

from bisect import bisect_right
from collections.abc import Sequence

import numpy as np

from edgedetect_agent.batches.arrays import Records, join, opaque, select, untouched
from edgedetect_agent.batches.keyed import hashed
from edgedetect_agent.detectors.findings import FINDING, KINDS, Activity, copy_flows

# 3 MB, and about an hour of a busy home. The oldest go, a quarter as many at a time.
LOOK_BACK = 32_768
_SURPLUS = LOOK_BACK // 4

_SHARED = (
    *("clock", "start_time", "end_time", "start", "end", "src", "dest", "bytes"),
    *("flows", "src_port", "dest_port", "proto", "refused", "unanswered", "accepted", "proven"),
)
# `counted` has a bit for each kind of finding whose incident has counted the flow already.
RECENT_FLOW = np.dtype(
    [*((name, FINDING[name]) for name in _SHARED), ("packets", "u4"), ("counted", "u4")]
)


def kind_bit(code: int) -> int:
    return 1 << code % 32


class RecentFlows:
    """Rows are numbered from 1 in the order in which they came, which is that of their clock."""

    def __init__(self) -> None:
        self._buffer: Records = untouched(LOOK_BACK + 2 * _SURPLUS, RECENT_FLOW)
        self._length, self._first_row = 0, 1
        self._is_flood = np.array([kind.activity is Activity.FLOOD for kind in KINDS])

    def add(self, parts: Sequence[Records], findings: Records | None) -> None:
        """Also tells each of the findings which row its flow is."""
        snapshots = parts[0] if len(parts) == 1 else join(parts)
        if not len(snapshots):
            return
        if findings is not None:
            keys = hashed(snapshots["id"], snapshots["clock"])
            order, wanted = keys.argsort(), hashed(findings["id"], findings["clock"])
            places = order.take(keys[order].searchsorted(wanted), mode="clip")
            found, flood = keys[places] == wanted, self._is_flood[findings["kind"]]
            # A flood is counted through its findings, and would push all other flows out.
            kept = np.ones(len(snapshots), dtype=bool)
            kept[places[found & flood]] = False
            rows = self._first_row + self._length + kept.cumsum() - 1
            findings["row"] = rows[places] * (found & kept[places])
            snapshots = select(snapshots, kept)
        start, self._length = self._length, self._length + len(snapshots)
        if self._length > len(self._buffer):
            self._buffer = join([self._buffer[:start], np.zeros(len(snapshots), RECENT_FLOW)])
        self._buffer["counted"][start : self._length] = 0
        copy_flows(snapshots, self._buffer[start : self._length])

    def mark_counted(self, findings: Records) -> None:
        places = findings["row"][findings["row"] >= self._first_row] - self._first_row
        self._buffer["counted"][places] |= kind_bit(int(findings["kind"][0]))

    def reach(self, clock: int) -> int:
        """The first row that an incident which is raised at `clock` may count."""
        return self._first_row + self._place_after(clock) - LOOK_BACK

    def between(self, first_row: int, clock: int) -> Records:
        """A view, through which the caller marks what it counts."""
        return self._buffer[max(first_row - self._first_row, 0) : self._place_after(clock)]

    @property
    def expiring(self) -> int | None:
        """The clock of the last flow that `forget_oldest` would drop, if it is time for that."""
        if self._length < LOOK_BACK + _SURPLUS:
            return None
        return int(self._buffer["clock"][_SURPLUS - 1])

    def forget_oldest(self) -> None:
        # As bytes, which NumPy moves in place. Of records it would first make a copy.
        moved = opaque(self._buffer)[: self._length].view(np.uint8)
        moved[: -_SURPLUS * RECENT_FLOW.itemsize] = moved[_SURPLUS * RECENT_FLOW.itemsize :]
        self._length, self._first_row = self._length - _SURPLUS, self._first_row + _SURPLUS

    def _place_after(self, clock: int) -> int:
        # NumPy would first copy the whole column.
        return bisect_right(self._buffer["clock"], clock, hi=self._length)
