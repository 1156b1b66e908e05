"""The geometry of a line chart, in percent of its box, so that it fits any screen."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from edgedetect_lab.runs.clients import known
from edgedetect_lab.runs.record import Figures

# More points than a screen has room for are averaged in runs.
MAX_POINTS = 300

Tick = tuple[float, str]


class Line(NamedTuple):
    name: str
    points: str
    last: str


class Chart(NamedTuple):
    lines: list[Line]
    across: list[Tick]
    up: list[Tick]


def _ticks(low: float, high: float, least_step: float = 0) -> list[float]:
    """Round numbers that reach from below `low` to above `high`."""
    span = high - low or high or 1
    size = 10 ** math.floor(math.log10(span / 5))
    step = max(next(each * size for each in (1, 2, 5, 10) if span / (each * size) <= 5), least_step)
    first = math.floor(low / step)
    return [step * each for each in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _averaged(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    size = math.ceil(len(points) / MAX_POINTS)
    runs = (points[start : start + size] for start in range(0, len(points), size))
    return [(run[-1][0], sum(y for _, y in run) / len(run)) for run in runs]


def line_chart(
    rows: Sequence[Figures], names: Mapping[str, str], label: Callable[[float], str]
) -> Chart | None:
    """Each of `names` against the step, under its title. None if there is nothing to draw."""
    series = {}
    for name, title in names.items():
        pairs = (known([row], "step") + known([row], name) for row in rows)
        if points := [(pair[0], pair[1]) for pair in pairs if len(pair) == 2]:
            series[title] = _averaged(points)
    if not series:
        return None
    steps, values = zip(*(point for points in series.values() for point in points), strict=True)
    across, up = _ticks(min(steps), max(steps), least_step=1), _ticks(0, max(values))

    def place(value: float, ticks: list[float]) -> float:
        return round(100 * (value - ticks[0]) / (ticks[-1] - ticks[0]), 2)

    lines = [
        Line(
            title,
            # The first point twice, so that a single one shows as a dot.
            " ".join(
                f"{place(x, across)},{100 - place(y, up):.2f}" for x, y in points[:1] + points
            ),
            label(points[-1][1]),
        )
        for title, points in series.items()
    ]
    return Chart(
        lines,
        [(place(tick, across), f"{tick:,.0f}") for tick in across],
        [(place(tick, up), label(tick) if tick else "0") for tick in up],
    )
