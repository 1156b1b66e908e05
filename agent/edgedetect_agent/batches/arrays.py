"""Array types, and the few array idioms that the packet path shares."""

import mmap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]
# One-dimensional structured arrays. The module that fills one defines its fields.
Records = NDArray[np.void]

# Every time and duration in the packet path is a whole number of microseconds.
SECOND = 1_000_000


def untouched(count: int, dtype: DTypeLike) -> Array:
    """Zeros that take no memory until they are written.

    They come from the kernel, since malloc may hand out a block that it has to clear.
    """
    memory = mmap.mmap(-1, max(count, 1) * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE)
    return np.frombuffer(memory, dtype, count)


def opaque(records: Records) -> Records:
    """A view without fields: NumPy then copies whole records, several times faster."""
    return records.view(f"V{records.itemsize}")


def select(records: Records, mask: Mask) -> Records:
    return records.take(mask.nonzero()[0])


def join(parts: Sequence[Records]) -> Records:
    return np.concatenate([opaque(part) for part in parts]).view(parts[0].dtype)


def among(values: Array, choices: Iterable[int]) -> Mask:
    """`np.isin` for a few choices, without its fixed cost."""
    # A column of records is slow to read, and this one is read for each choice.
    mask, values = np.zeros(len(values), dtype=bool), np.ascontiguousarray(values)
    for choice in choices:
        mask |= values == choice
    return mask


class Strides:
    """Cuts a stream at every multiple of `size` items, however it arrives in batches.

    Tables evict only at these cuts, which is why results do not depend on batch size.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._position = 0

    def cut(self, records: Records) -> Iterator[tuple[Records, bool]]:
        """Yield each piece, and whether it completes a stride."""
        while len(records):
            room = self._size - self._position
            piece, records = records[:room], records[room:]
            self._position = (self._position + len(piece)) % self._size
            yield piece, self._position == 0


class Gatherer:
    """Joins a stream into batches of `size`, which spreads the fixed cost of each NumPy call."""

    def __init__(self, size: int) -> None:
        self._strides = Strides(size)
        self._held: list[Records] = []

    def whole(self, parts: Iterable[Records]) -> Iterator[Records]:
        """The batches that these parts complete. What is left over waits for the next call."""
        for part in parts:
            for piece, is_full in self._strides.cut(part):
                self._held.append(piece)
                if is_full:
                    yield self._release()

    def with_rest(self, parts: Iterable[Records]) -> Iterator[Records]:
        yield from self.whole(parts)
        if self._held:
            yield self._release()

    def _release(self) -> Records:
        held, self._held = self._held, []
        return held[0] if len(held) == 1 else join(held)
