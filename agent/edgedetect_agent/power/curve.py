"""Power over time, integrated by trapezoids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Series = NDArray[np.float64]
# Joules for a span are given only if readings cover this share of it.
LEAST_COVERAGE = 0.9


class Energy(NamedTuple):
    """`seconds` is the time that readings cover, without the gaps."""

    joules: float
    seconds: float


class PowerCurve:
    """`times` never fall. `bridged` says, for each step between two readings, whether it counts."""

    def __init__(self, times: Series, watts: Series, bridged: NDArray[np.bool_]) -> None:
        self.times, self.watts, self.bridged = times, watts, bridged

    def between(self, start: float = -np.inf, end: float = np.inf) -> Energy:
        first = max(int(np.searchsorted(self.times, start, "right")) - 1, 0)
        last = int(np.searchsorted(self.times, end, "left")) + 1
        times, watts = self.times[first:last], self.watts[first:last]
        cut, steps = times.clip(start, end), np.diff(times)
        counted = self.bridged[first : first + len(steps)] & (steps > 0)
        seconds = np.diff(cut)[counted]
        middles = (cut[:-1] - times[:-1])[counted] + seconds / 2
        means = watts[:-1][counted] + np.diff(watts)[counted] * middles / steps[counted]
        return Energy(float(means @ seconds), float(seconds.sum()))

    def joules(self, start: float, end: float) -> float | None:
        return self.joules_in([(start, end)])

    def joules_in(self, spans: Sequence[tuple[float, float]]) -> float | None:
        """For the whole spans, at the mean power of their covered part. None if that is small."""
        parts, whole = [self.between(*span) for span in spans], sum(b - a for a, b in spans)
        seconds = sum(part.seconds for part in parts)
        if not seconds or seconds < LEAST_COVERAGE * whole:
            return None
        return sum(part.joules for part in parts) * whole / seconds
