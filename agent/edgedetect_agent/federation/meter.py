"""What each round costs this node."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager


class Meter:
    """`totals` reads counters that only rise, and `levels` reads gauges."""

    def __init__(
        self,
        totals: Callable[[], Mapping[str, float]] = dict,
        levels: Callable[[], Mapping[str, float]] = dict,
    ) -> None:
        self._totals, self._levels = totals, levels
        self._before = dict(totals())
        self._costs: defaultdict[str, float] = defaultdict(float)

    def add(self, name: str, amount: float) -> None:
        self._costs[name] += amount

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        wall, processor = time.monotonic(), time.process_time()
        try:
            yield
        finally:
            self.add(f"{name}_seconds", time.monotonic() - wall)
            self.add(f"{name}_cpu_seconds", time.process_time() - processor)

    def take(self) -> dict[str, float]:
        """All since the last call."""
        before, self._before = self._before, dict(self._totals())
        costs, self._costs = self._costs, defaultdict(float)
        rises = {name: total - before.get(name, 0) for name, total in self._before.items()}
        return {**costs, **rises, **self._levels()}
