"""A bounded dictionary that costs little for each use."""

from collections.abc import Hashable
from typing import TypeVar

Value = TypeVar("Value")


class Memory(dict[Hashable, Value | None]):
    """Keeps the last `capacity` keys that were put or found, and never more than twice as many.

    Read it with square brackets, which give None for an unknown key, and write it with `put`. It
    is a dictionary of the young keys, so that finding one of those runs no Python.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._old: dict[Hashable, Value | None] = {}

    def __missing__(self, key: Hashable) -> Value | None:
        if (value := self._old.pop(key, None)) is not None:
            self.put(key, value)
        return value

    def put(self, key: Hashable, value: Value) -> None:
        self[key] = value
        if len(self) == self._capacity:
            self._old = self.copy()
            self.clear()

    def is_blank(self) -> bool:
        return not (self or self._old)
