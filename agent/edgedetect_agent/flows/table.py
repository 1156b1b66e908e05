"""The flow table: packets in; snapshots to score, and finished flows, out."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from edgedetect_agent.batches.arrays import (
    SECOND,
    Array,
    Indices,
    Records,
    Strides,
    join,
    opaque,
    select,
    untouched,
)
from edgedetect_agent.batches.keyed import Groups, KeyedTable, Runs
from edgedetect_agent.flows.accumulate import accumulate
from edgedetect_agent.flows.boundaries import IDLE_TIMEOUT, find_boundaries, flow_keys
from edgedetect_agent.flows.record import FLOW

# 20 MB when full, and enough for 500 new flows a second, each of which lingers for two minutes.
MAX_FLOWS = 65_536
STRIDE = 8192
# In a full table, an answered and open connection counts as this much more recent than it is.
_OPEN_ADVANTAGE = 600 * SECOND
# Snapshots and finished flows leave in pieces of this many, so that a flush needs little memory.
_PIECE = 2048
_NOT_DUE = np.iinfo(np.int64).max


class FlowTable:
    """Yields snapshots in the order of their `clock`, the same however packets are batched."""

    def __init__(
        self, on_finished: Callable[[Records], None] | None = None, max_flows: int = MAX_FLOWS
    ) -> None:
        self.flows = 0
        self.evicted = 0
        self.clock = 0
        self._on_finished = on_finished
        self._max_flows = max_flows
        self._table = KeyedTable(FLOW, max_flows + STRIDE)
        self._strides = Strides(STRIDE)
        self._packets = 0
        # By slot, and apart, so that timers and eviction scan them without reading whole records.
        self._due, self._deadline, self._worth = (
            untouched(max_flows + STRIDE, np.int64) for _ in range(3)
        )

    def __len__(self) -> int:
        return len(self._table)

    def add(self, packets: Records) -> Iterator[Records]:
        for piece, stride_ends in self._strides.cut(packets):
            early, causes = self._meter(piece)
            yield from self._fire_timers(int(piece["clock"][-1]), early, causes)
            if stride_ends and len(self) > self._max_flows:
                yield from self._evict()

    def meter(self, batches: Iterable[Records]) -> Iterator[Records]:
        """A whole capture, to its end."""
        for packets in batches:
            yield from self.add(packets)
        yield from self.flush()

    def advance(self, clock: int) -> Iterator[Records]:
        """Let time pass on a silent link."""
        return self._fire_timers(clock, np.empty(0, dtype=FLOW), np.empty(0, dtype=np.int64))

    def flush(self) -> Iterator[Records]:
        """Score and finish every flow. No packet may follow."""
        return self.advance(_NOT_DUE - 1)

    def _meter(self, packets: Records) -> tuple[Records, Array]:
        """Returns the snapshots that these packets overtook, and the packet that forced each."""
        flow_key, side = flow_keys(packets)
        keys = Groups(flow_key)
        packets, side, ids = (
            packets.take(keys.order),
            side[keys.order],
            keys.order + self._packets + 1,
        )
        self._packets += len(packets)
        slots, known = self._table.claim(keys.keys)
        rows = self._table.rows
        stored = {name: rows[name][slots] for name in ("end", "handshake", "deadline", "look")}
        bounds = find_boundaries(packets, side, keys, stored, known)
        self.flows += int(np.count_nonzero(bounds.begins))
        continued = ~bounds.begins[keys.first]
        flows = Runs(bounds.begins | keys.begins)
        records, stretches = accumulate(
            packets, ids, side, bounds, flows, rows.take(slots[continued])
        )
        of_key = Runs(keys.begins[stretches.first])

        # A record is superseded when a later packet of its key starts another stretch. That can
        # happen to the one that was stored before this batch, and to those made within it.
        stretch_went_on = continued & (stored["look"] == records["look"][of_key.first])
        stored_superseded = known & ~stretch_went_on
        replaced = rows.take(slots[stored_superseded])
        replaced["clock"] = self._due[slots[stored_superseded]]
        self._store(slots, records if of_key.are_single else records.take(of_key.last))
        later_stretches = np.flatnonzero(~of_key.begins)
        superseded = join([replaced, records.take(later_stretches - 1)])
        next_packet = np.append(keys.first[stored_superseded], stretches.first[later_stretches])
        if self._on_finished:
            self._on_finished(select(superseded, bounds.begins[next_packet]))
        return _unscored(superseded, packets["clock"][next_packet], ids[next_packet])

    def _store(self, slots: Indices, latest: Records) -> None:
        self._table.store(slots, latest)
        self._due[slots], self._deadline[slots] = latest["clock"], latest["deadline"]
        in_use = (latest["bwd_packets"] > 0) & (latest["deadline"] - latest["end"] > IDLE_TIMEOUT)
        self._worth[slots] = latest["end"] + in_use * _OPEN_ADVANTAGE

    def _fire_timers(self, clock: int, early: Records, causes: Array) -> Iterator[Records]:
        self.clock = clock
        slots, rows = self._table.slots, self._table.rows
        due = slots[self._due[slots] <= clock]
        order = np.lexsort(
            (
                np.concatenate([early["id"], rows["id"][due]]),
                np.concatenate([causes, np.zeros_like(due)]),
                np.concatenate([early["clock"], self._due[due]]),
            )
        )
        self._due[due] = _NOT_DUE
        # Early snapshots are not in the table. Slot 0 stands in until `_with_early` replaces it.
        sources = np.concatenate([np.zeros(len(early), dtype=np.intp), due])
        for piece in _pieces(order):
            yield _with_early(rows.take(sources[piece]), piece, early)
        self._finish(self._table.remove(self._deadline[slots] <= clock))

    def _evict(self) -> Iterator[Records]:
        """Make room, oldest first, sparing the connections in use for as long as possible."""
        table, excess = self._table, len(self) - self._max_flows
        worth = self._worth[table.slots]
        limit = np.partition(worth, excess - 1)[excess - 1]
        chosen, tied = worth < limit, np.flatnonzero(worth == limit)
        by_age = table.rows["id"][table.slots[tied]].argsort()
        chosen[tied[by_age[: excess - np.count_nonzero(chosen)]]] = True
        slots = table.remove(chosen)
        self.evicted += len(slots)
        unscored = slots[self._due[slots] != _NOT_DUE]
        for piece in _pieces(unscored[table.rows["id"][unscored].argsort()]):
            snapshots = table.rows.take(piece)
            snapshots["clock"] = self.clock
            yield snapshots
        self._finish(slots)

    def _finish(self, slots: Indices) -> None:
        if self._on_finished:
            for piece in _pieces(slots[self._table.rows["id"][slots].argsort()]):
                self._on_finished(self._table.rows.take(piece))


def _unscored(superseded: Records, next_clock: Array, next_id: Array) -> tuple[Records, Array]:
    """Those records that still await their score, and the packet that cut each one short, or 0.

    A record is scored when it is due, or sooner if a new connection takes its ports before then.
    """
    waiting = superseded["clock"] != _NOT_DUE
    cut_short = next_clock < superseded["clock"]
    superseded["clock"] = np.where(cut_short, next_clock, superseded["clock"])
    return select(superseded, waiting), np.where(cut_short, next_id, 0)[waiting]


def _with_early(snapshots: Records, order: Indices, early: Records) -> Records:
    places = np.flatnonzero(order < len(early))
    opaque(snapshots)[places] = opaque(early)[order[places]]
    return snapshots


def _pieces(indices: Indices) -> Iterator[Indices]:
    return (indices[start : start + _PIECE] for start in range(0, len(indices), _PIECE))
