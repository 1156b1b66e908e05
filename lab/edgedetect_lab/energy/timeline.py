"""Puts readings in order, spreads those that share a stamp, and finds the gaps."""

import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from edgedetect_agent.power.curve import PowerCurve, Series

# A step is a gap if it is this many times those around it, and over so many seconds.
GAP_STEPS, GAP_SECONDS = 10, 2.0
_NEIGHBOURS = 5
# With this share of steps going backwards, the rows were sorted by something else.
_SHUFFLED_SHARE = 0.2


def make_curve(
    times: Series, watts: Series, max_gap: float | None, dated: bool
) -> tuple[PowerCurve, int]:
    """Also returns how often the clock went back. `watts` is NaN where the sensor failed."""
    steps = np.diff(times)
    if (steps < 0).sum() > 2 * (steps > 0).sum():
        times, watts = times[::-1], watts[::-1]
    runs = _runs(times, watts, dated)
    parts, end = [], -np.inf
    for run_times, run_watts in runs:
        run_times, run_watts = _spread_ties(run_times, run_watts)
        read = ~np.isnan(run_watts)
        if read.any():
            # Each run follows the last, with a step between them that is never bridged.
            placed = run_times[read] + max(end - run_times[read][0], 0)
            bridged = np.append(_bridged(run_times, placed, max_gap), False)
            parts.append((placed, run_watts[read], bridged))
            end = placed[-1]
    times, watts, bridged = (np.concatenate(each) for each in zip(*parts, strict=True))
    return PowerCurve(times, watts, bridged[:-1]), len(runs) - 1


def _runs(times: Series, watts: Series, dated: bool) -> list[tuple[Series, Series]]:
    """Split where the clock was set back or restarted. Rows a little out of order are sorted."""
    steps = np.diff(times)
    forward = steps[steps > 0]
    cuts: list[int] = []
    if len(forward) and (steps < 0).mean() < _SHUFFLED_SHARE:
        restarts = (steps < 0) & (times[1:] <= times[0]) & (np.arange(len(steps)) > 1)
        cuts = list(np.flatnonzero((steps < -GAP_STEPS * np.median(forward)) | restarts) + 1)
    runs: list[tuple[Series, Series]] = []
    for start, stop in itertools.pairwise([0, *cuts, len(times)]):
        order = start + np.argsort(times[start:stop], kind="stable")
        run = times[order], watts[order]
        if runs and dated and (repeated := _overlap(runs[-1], run)):
            before = runs.pop()
            run = np.append(before[0], run[0][repeated:]), np.append(before[1], run[1][repeated:])
        runs.append(run)
    return runs


def _overlap(before: tuple[Series, Series], run: tuple[Series, Series]) -> int:
    """How many of a run's first rows repeat earlier ones, as in files pasted together."""
    count = int(np.searchsorted(run[0], before[0][-1], "right"))
    first = int(np.searchsorted(before[0], run[0][0]))
    same = all(
        np.array_equal(old[first : first + count], new[:count], equal_nan=True)
        for old, new in zip(before, run, strict=True)
    )
    summer_time_ended = abs(before[0][-1] - run[0][0] - 3600) <= 60
    return count if same and not summer_time_ended else 0


def _spread_ties(times: Series, watts: Series) -> tuple[Series, Series]:
    """A logger faster than its clock writes several readings a tick: they share it evenly."""
    stamps, first, counts = np.unique(times, return_index=True, return_counts=True)
    if len(stamps) < 2 or len(times) < 1.1 * len(stamps):
        return times, watts
    tick = float(np.median(np.diff(stamps)))
    if (counts == 2).all() and (watts[::2] == watts[1::2]).all() and np.ptp(watts):
        return stamps, watts[first]  # Every line was written twice.
    if tick > 1.001 and abs(tick - 60) > 0.01:
        return times, watts
    # The logger started and stopped inside a tick, so the ticks beside a pause are only part full.
    pauses = np.diff(stamps) > 1.5 * tick
    opens, closes = np.append(True, pauses), np.append(pauses, True)
    inner = ~(opens | closes)
    usual = counts[inner].mean() if inner.any() else counts.max()
    spacing = np.minimum(np.append(np.diff(stamps), tick), tick) / np.where(
        inner, counts, np.maximum(counts, usual)
    )
    starts = stamps + np.where(opens & ~closes, tick - counts * spacing, 0)
    places = np.arange(len(times)) - np.repeat(first, counts)
    spread = np.repeat(starts, counts) + places * np.repeat(spacing, counts)
    return np.maximum.accumulate(spread), watts


def _bridged(attempts: Series, times: Series, max_gap: float | None) -> NDArray[np.bool_]:
    """`attempts` has the times of the failed readings too, and so shows the logger's own pace."""
    steps = np.diff(times)
    if max_gap is not None:
        return steps <= max_gap * (1 + 1e-6)
    paces = np.diff(attempts)
    paces = paces[paces > 0]
    if not len(paces):
        return steps > 0
    # A logger that reads in bursts pauses often, and those pauses are its pace.
    usual = np.quantile(paces, [0.5, 0.95], method="lower")
    bridged: NDArray[np.bool_] = steps <= max(GAP_SECONDS, GAP_STEPS * usual[0], 2 * usual[1])
    # Nor is it a gap where the pace has changed.
    padded = np.pad(steps, _NEIGHBOURS)
    around, long = sliding_window_view(padded, _NEIGHBOURS), np.flatnonzero(~bridged)
    before, after = (np.median(around[long + shift], axis=1) for shift in (0, _NEIGHBOURS + 1))
    bridged[long] = steps[long] <= 3 * np.maximum(before, after)
    return bridged
