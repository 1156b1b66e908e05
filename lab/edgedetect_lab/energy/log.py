"""A power log, read whole."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from edgedetect_agent.power.curve import PowerCurve
from edgedetect_lab.energy.columns import Columns
from edgedetect_lab.energy.layout import find_header
from edgedetect_lab.energy.options import UNIT_EXAMPLES, LogOptions
from edgedetect_lab.energy.records import tabulated
from edgedetect_lab.energy.stamps import Clock, StampColumn, Times, from_numbers
from edgedetect_lab.energy.timeline import make_curve
from edgedetect_lab.energy.watts import Reading, find_watts
from edgedetect_shared.errors import UserError
from edgedetect_shared.text.tables import SEPARATORS, find_table, open_lines
from edgedetect_shared.text.times import DAY_SECONDS


@dataclass(frozen=True)
class PowerLog:
    """`source` names the columns that gave the watts, and `notes` all that was inferred."""

    path: Path
    curve: PowerCurve
    clock: Clock
    source: str
    skipped_rows: int
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        joules, seconds = self.curve.between()
        gaps = np.diff(self.curve.times)[~self.curve.bridged]
        return {
            "joules": joules,
            "seconds": seconds,
            "mean_watts": joules / seconds,
            "watt_hours": joules / 3600,
            "peak_watts": float(self.curve.watts.max()),
            "samples": len(self.curve.times),
            "skipped_rows": self.skipped_rows,
            "gaps": int((gaps > 0).sum()),
            "gap_seconds": float(gaps.sum()),
            "source": self.source,
            "clock": self.clock.value,
            "notes": self.notes,
        }

    def in_unix_time(self, near: float) -> PowerCurve:
        """Stamps without a zone are this computer's local time, on the day of `near`."""
        if self.clock is Clock.ELAPSED:
            raise UserError(
                f"{self.path} records elapsed time, so it cannot be matched to the time of the "
                "measurement. Log the date and time, or Unix time."
            )
        times = self.curve.times
        if self.clock is not Clock.UTC:
            times = times - time.localtime(near).tm_gmtoff
        if self.clock is Clock.TIME_OF_DAY:
            times = times + round((near - (times[0] + times[-1]) / 2) / DAY_SECONDS) * DAY_SECONDS
        return PowerCurve(times, self.curve.watts, self.curve.bridged)


def read_log(path: Path, options: LogOptions | None = None) -> PowerLog:
    options = options or LogOptions()
    for quantity in UNIT_EXAMPLES:
        options.scale(quantity)
    # Absurd cells overflow, and the checks on units then refuse them.
    with open_lines(path) as lines, np.errstate(all="ignore"):
        filled = (line for line in lines if not line[1].isspace())
        table = find_table(str(path), tabulated(filled), find_header, SEPARATORS + " ")
        try:
            return _read(path, Columns(table, options), options)
        except UserError as error:
            if str(error).startswith(str(path)):
                raise
            raise UserError(f"{path}: {error}.") from error


def _read(path: Path, columns: Columns, options: LogOptions) -> PowerLog:
    notes: list[str] = []
    problems, stamped = [], np.ones(columns.rows, dtype=bool)
    try:
        times = _times(columns, options)
        stamped = ~np.isnan(times.seconds)
    except UserError as error:
        problems.append(str(error))
    readings = {
        quantity: [
            Reading(each.name, each.values()[stamped], each.scale) for each in found.values()
        ]
        for quantity, found in columns.numbers.items()
    }
    try:
        watts = find_watts(readings, options, notes)
    except UserError as error:
        problems.insert(0, str(error))
    if problems:
        raise UserError(". Also, ".join(problems))
    good = int((~np.isnan(watts.values)).sum())
    if good < 2:
        raise UserError("it has fewer than two readings with a time, so no energy can be computed")
    dated = times.clock is not Clock.ELAPSED
    curve, resets = make_curve(times.seconds[stamped], watts.values, options.max_gap, dated)
    if not curve.between().seconds:
        raise UserError(
            "every gap between its readings is longer than --max-gap"
            if options.max_gap and np.ptp(curve.times)
            else "all its timestamps are the same. Give the seconds between rows with --interval"
        )
    notes += filter(None, [times.note])
    if resets:
        notes.append(
            f"The clock went back {resets:,} time(s). The energy of each stretch between those "
            "jumps is added up."
        )
    skipped = columns.rows + columns.misshapen - good
    return PowerLog(path, curve, times.clock, watts.source, skipped, notes)


def _times(columns: Columns, options: LogOptions) -> Times:
    """The likeliest column that can be read, and that runs one way as a clock does."""
    if options.interval:
        return Times(np.arange(columns.rows, dtype=np.float64) * options.interval, Clock.ELAPSED)
    found, problems = [], []
    for column in columns.times.values():
        try:
            if isinstance(column, StampColumn):
                times = column.times()
            else:
                values = column.values()
                times = from_numbers(column.name, values, column.scale, bool(options.time_unit))
            if np.isnan(times.seconds).mean() > 0.5:
                raise UserError(
                    f"most cells of {column.name!r} are not times. Name another column with "
                    "--time, or give the seconds between rows with --interval"
                )
            found.append(times)
        except UserError as error:
            problems.append(error)
    if found:
        return max(found, key=lambda each: _rises(each) > 0.7)
    if problems:
        raise problems[0]
    raise UserError(
        "it has no time column. Name one with --time, or give the seconds between rows with "
        "--interval"
    )


def _rises(times: Times) -> float:
    steps = np.diff(times.seconds)
    rises, falls = int((steps > 0).sum()), int((steps < 0).sum())
    return abs(rises - falls) / max(rises + falls, 1)
