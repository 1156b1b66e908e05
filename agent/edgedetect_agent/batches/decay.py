"""Memories of a stream of events that fade with time, in bounded space.

Feed each at most `STRIDE` events between two calls of its `evict`.
"""

from collections.abc import Sequence

import numpy as np

from edgedetect_agent.batches.arrays import SECOND, Array, Indices, Mask
from edgedetect_agent.batches.keyed import Groups, KeyedTable, Keys, distinct

STRIDE = 4096
# The gap before a key's first event. Everything fades to exactly nothing over it.
NEVER = 1e12


class LastSeen:
    """When each key last came by, and with what values. Forgets the longest unseen first."""

    def __init__(self, capacity: int, values: int = 0) -> None:
        self._capacity = capacity
        self._table = KeyedTable([("clock", "i8"), ("values", "f4", (values,))], capacity + STRIDE)

    def gaps(self, keys: Keys, clock: Array) -> Array:
        """Seconds since each event's key was last seen, or NEVER."""
        return self._visit(Groups(keys), clock)[0]

    def exchange(self, keys: Keys, clock: Array, values: Array) -> tuple[Array, Array]:
        """The gaps, and the row of values that each key came with the last time, or zeros."""
        groups, stored = Groups(keys), self._table.rows["values"]
        gaps, slots, known = self._visit(groups, clock)
        values = values.take(groups.order, axis=0)
        earlier = groups.previous(values, stored[slots] * known[:, None])
        stored[slots] = values[groups.last]
        return gaps, groups.restore(earlier)

    def _visit(self, groups: Groups, clock: Array) -> tuple[Array, Indices, Mask]:
        slots, known = self._table.claim(groups.keys)
        clock, stored = clock.take(groups.order), self._table.rows["clock"]
        gaps = (clock - groups.previous(clock, stored[slots])) / SECOND
        gaps[groups.first[~known]] = NEVER
        stored[slots] = clock[groups.last]
        return groups.restore(gaps), slots, known

    def evict(self) -> None:
        if len(self._table) > self._capacity:
            _remove_lowest(self._table, self._table.column("clock"), self._capacity)


class FadingSums:
    """For each key, sums that shrink by a factor of e every `seconds`, one period a column.

    When full it forgets the keys with the least in the column `keep_by`, so that a busy host
    outlasts any number of spoofed ones.
    """

    def __init__(self, seconds: Sequence[float], capacity: int, keep_by: int = 0) -> None:
        self._keep_by = keep_by
        self._periods = distinct(np.array(seconds, float))
        self._period_of = self._periods.searchsorted(seconds)
        self._rates = -1 / SECOND / self._periods
        self._capacity = capacity
        dtype = [("clock", "i8"), ("sums", "f8", (len(seconds),))]
        self._table = KeyedTable(dtype, capacity + STRIDE)

    def add(self, keys: Keys, clock: Array, amounts: Array) -> Array:
        """Add a row of amounts for each event, and return its key's sums just after it."""
        groups, rows = Groups(keys), self._table.rows
        slots, known = self._table.claim(groups.keys)
        clock = clock.take(groups.order)
        sums = amounts.take(groups.order, axis=0).astype(np.float64, copy=False)
        old, heads = slots[known], groups.first[known]
        sums[heads] += rows["sums"][old] * self._fading(clock[heads] - rows["clock"][old])
        self._carry(sums, clock, groups.rank)
        rows["clock"][slots], rows["sums"][slots] = clock[groups.last], sums[groups.last]
        return groups.restore(sums)

    def evict(self) -> None:
        if len(self._table) > self._capacity:
            clock = self._table.column("clock")
            period = self._periods[self._period_of[self._keep_by]] * SECOND
            weight = self._table.rows["sums"][self._table.slots, self._keep_by]
            weight *= np.exp((clock - clock.max()) / period)
            # Rounded, so that the last bits, which vary with batch size, decide nothing.
            _remove_lowest(self._table, weight.astype(np.float32), self._capacity)

    def _carry(self, sums: Array, clock: Array, rank: Indices) -> None:
        """A prefix sum by doubling: after each pass a row holds twice as many forerunners."""
        reach, later = 1, rank.nonzero()[0]
        whole_rows = sums.view(f"V{sums.strides[0]}").ravel()
        while len(later):
            earlier = later - reach
            carried = sums.take(earlier, axis=0)
            carried *= self._fading(clock.take(later) - clock.take(earlier))
            carried += sums.take(later, axis=0)
            whole_rows[later] = carried.view(whole_rows.dtype).ravel()
            reach *= 2
            later = later.compress(rank.take(later) >= reach)

    def _fading(self, elapsed: Array) -> Array:
        factors: Array = np.exp(np.multiply.outer(self._rates, elapsed.astype(np.float64)))
        return factors.take(self._period_of, axis=0).T


class NamedSums:
    """Fading sums by name. When full, it keeps the keys with the most in the sum `keep_by`."""

    def __init__(self, capacity: int, keep_by: str) -> None:
        self._capacity, self._keep_by = capacity, keep_by
        self._sums: FadingSums | None = None

    def add(self, keys: Keys, clock: Array, **amounts: tuple[Array, float]) -> dict[str, Array]:
        """Each amount comes with the seconds over which it fades, the same in every call."""
        values, seconds = zip(*amounts.values(), strict=True)
        if self._sums is None:
            self._sums = FadingSums(seconds, self._capacity, list(amounts).index(self._keep_by))
        sums = self._sums.add(keys, clock, np.array(values, dtype=np.float64).T)
        return dict(zip(amounts, sums.T, strict=True))

    def evict(self) -> None:
        if self._sums:
            self._sums.evict()


def novelty(gaps: Array, seconds: float) -> Array:
    """The amounts whose fading sum counts distinct items: each tops its own share up to 1."""
    amounts: Array = -np.expm1(-gaps / seconds)
    return amounts


def _remove_lowest(table: KeyedTable, priority: Array, capacity: int) -> None:
    """Free a quarter more than needed, so that a flood does not pay for this at every stride."""
    excess = len(table) - capacity * 3 // 4
    table.remove(priority <= np.partition(priority, excess - 1)[excess - 1])
