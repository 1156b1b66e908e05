"""Look-up and grouping by key for whole arrays at once."""

import secrets
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike, NDArray

from edgedetect_agent.batches.arrays import Array, Indices, Mask, Records, opaque, untouched

Keys = NDArray[np.uint64]

# Secret, so that nobody on the network can craft two keys that collide. No result depends on it.
_SEED = np.uint64(secrets.randbits(64))
_MULTIPLIER = np.uint64(secrets.randbits(64) | 1 << 63 | 1)
_SCRAMBLER = np.uint64(0x9E3779B97F4A7C15)
# With fewer, the plain way to sort is the faster one.
_MANY_KEYS = 512


def hashed(*columns: Array) -> Keys:
    """One 64-bit key for each row of the integer columns. An address counts as a column."""
    keys = np.full(len(columns[0]), _SEED)
    for column in columns:
        for part in column.T if column.ndim == 2 else (column,):
            keys ^= part.astype(np.uint64, copy=False)
            keys *= _MULTIPLIER
            keys ^= keys >> 32
            keys *= _SCRAMBLER
            keys ^= keys >> 29
    return keys


def spread_evenly(addresses: Array) -> Keys:
    """A hash that is the same in every run, for estimates that reach a report."""
    keys: Keys = addresses[:, 0] * _SCRAMBLER + addresses[:, 1]
    for _ in range(2):
        keys = (keys ^ keys >> 32) * _SCRAMBLER
    return keys


class Runs:
    """Consecutive runs of rows, given a mask of the rows that begin one."""

    def __init__(self, begins: Mask) -> None:
        self.begins = begins
        self.first: Indices = begins.nonzero()[0]
        self.last: Indices = np.empty_like(self.first)
        self.last[:-1], self.last[-1:] = self.first[1:], len(begins)
        self.last -= 1

    @property
    def are_single(self) -> bool:
        """Whether each run is one row, as in a flood, so that callers can spare a copy."""
        return len(self.first) == len(self.begins)

    @cached_property
    def sizes(self) -> Indices:
        return self.last - self.first + 1

    @cached_property
    def rank(self) -> Indices:
        """How many rows of its run come before each row."""
        rank: Indices = np.arange(len(self.begins)) - self.spread(self.first)
        return rank

    def spread(self, values: Array) -> Array:
        """From a value for each run to a value for each row."""
        return values.repeat(self.sizes, axis=0)

    def previous(self, values: Array, before_first: Array | int) -> Array:
        """The value of the row before, or `before_first` at the start of a run."""
        shifted = np.empty_like(values)
        shifted[1:] = values[:-1]
        shifted[self.first] = before_first
        return shifted


class Groups(Runs):
    """The runs of equal keys once rows are put in `order`, which keeps ties as they came."""

    def __init__(self, keys: Keys) -> None:
        self.order, ordered = _sorted_stably(keys)
        super().__init__(changes(ordered))
        self.keys: Keys = ordered.take(self.first)

    def restore(self, values: Array) -> Array:
        """Undo `order`."""
        positions = np.empty_like(self.order)
        positions[self.order] = np.arange(len(self.order))
        return values.take(positions, axis=0)


def _sorted_stably(keys: Keys) -> tuple[Indices, Keys]:
    """The order and the keys in it. NumPy sorts numbers several times faster than it ranks them.

    So each key's low bits give way to its row. Keys that differ only there are then set right.
    """
    order = np.arange(len(keys))
    if len(keys) >= _MANY_KEYS:
        low_bits = (1 << len(keys).bit_length()) - 1
        marked = keys.astype(np.uint64, copy=False) & ~np.uint64(low_bits)
        marked |= order.view(np.uint64)
        marked.sort()
        marked &= low_bits
        order = marked.view(np.int64)
        keys = keys.take(order)
        if (keys[1:] >= keys[:-1]).all():
            return order, keys
    correction = keys.argsort(kind="stable")
    return order.take(correction), keys.take(correction)


def changes(values: Array) -> Mask:
    """True for the first value, and for each that differs from the one before."""
    mask = np.empty(len(values), dtype=bool)
    mask[:1], mask[1:] = True, values[1:] != values[:-1]
    return mask


def distinct(values: Array) -> Array:
    """As `np.unique`, which is several times slower and loads `numpy.ma` on its first call."""
    ordered = np.sort(values)
    result: Array = ordered[changes(ordered)]
    return result


class KeyedTable:
    """At most `capacity` records in one array. Memory is touched only as slots come into use."""

    def __init__(self, dtype: DTypeLike, capacity: int) -> None:
        self.rows: Records = untouched(capacity, dtype)
        self._keys: Keys = np.empty(0, dtype=np.uint64)
        self.slots: Indices = np.empty(0, dtype=np.intp)
        # Slots to reuse. Those that were never used are all above these and the ones in use.
        self._freed: Indices = np.empty(0, dtype=np.intp)

    def __len__(self) -> int:
        return len(self._keys)

    def holds(self, keys: Keys) -> Mask:
        if not len(self):
            return np.zeros(len(keys), dtype=bool)
        known: Mask = self._keys.take(self._keys.searchsorted(keys), mode="clip") == keys
        return known

    def claim(self, keys: Keys) -> tuple[Indices, Mask]:
        """The slot of each of the sorted, distinct keys, and whether it was there already.

        The caller must fill new slots, and evict often enough to leave room for them.
        """
        places = self._keys.searchsorted(keys)
        slots = np.empty(len(keys), dtype=np.intp)
        known = np.zeros(len(keys), dtype=bool)
        if len(self):
            known = self._keys.take(places, mode="clip") == keys
            slots = self.slots.take(places, mode="clip")
        new = (~known).nonzero()[0]
        if len(new):
            slots[new] = self._take_free(len(new))
            places, old = places[new] + np.arange(len(new)), np.ones(len(self) + len(new), bool)
            old[places] = False
            self._keys = _merged(self._keys, old, keys[new], places)
            self.slots = _merged(self.slots, old, slots[new], places)
        return slots, known

    def store(self, slots: Indices, records: Records) -> None:
        opaque(self.rows)[slots] = opaque(records)

    def column(self, name: str) -> Array:
        """One field of every record, in the order of `slots`."""
        values: Array = self.rows[name][self.slots]
        return values

    def remove(self, mask: Mask) -> Indices:
        """Drop the records chosen in the order of `slots`. They stay readable until a `claim`."""
        removed = self.slots[mask]
        if len(removed):
            self._freed = np.concatenate([self._freed, removed])
            self._keys, self.slots = self._keys[~mask], self.slots[~mask]
        return removed

    def _take_free(self, count: int) -> Indices:
        if len(self) + count > len(self.rows):
            raise OverflowError("the table's owner did not evict in time")
        never_used = np.arange(len(self) + len(self._freed), len(self) + count)
        reused, self._freed = self._freed[:count], self._freed[count:]
        return np.concatenate([reused, never_used])


def _merged(values: Array, kept: Mask, added: Array, places: Indices) -> Array:
    """`np.insert`, less its sorting of places that are in order already."""
    merged = np.empty(len(kept), dtype=values.dtype)
    merged[kept], merged[places] = values, added
    return merged
