"""A column of times, however they are written, as seconds."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgedetect_agent.power.curve import Series
from edgedetect_shared.errors import UserError
from edgedetect_shared.text.times import (
    DAY_SECONDS,
    SPREADSHEET_DAYS,
    SPREADSHEET_START,
    day_comes_first,
    parse_date,
    split_clock,
)

# Thirty years of dates. More distinct ones are garbage, and each takes long to parse.
MAX_DATES = 11_000
# The chip converts for this long by default, so a shorter step is not in milliseconds.
CONVERSION_MILLISECONDS = 0.532

DATE_ALONE = re.compile(r"\d+([-/.])\w+\1\d+")
# What is left of a stamp without a date, such as "1 day, 0:03:20", with its clock at midnight.
_UNDATED = re.compile(
    r"\W*(?:(\d{1,5}) ?d(?:ays?)?\W*)?00:00(?::00|\.0)?\s*(Z|UTC|GMT|[-+][\d:]+)?\D*"
)
# Unix time in these years' range is told from elapsed time by its size: 2001 to 2096.
_EPOCH_SECONDS = 1e9, 4e9


class Clock(StrEnum):
    """What the seconds count from."""

    UTC = "Unix time"
    LOCAL = "dates without a zone"
    TIME_OF_DAY = "time of day"
    ELAPSED = "elapsed time"


class Times(NamedTuple):
    seconds: Series
    clock: Clock
    note: str = ""


def looks_like_stamp(cell: str) -> bool:
    is_prose = len(cell) >= 50 or re.search(r"[;|\t=]|: |,.*,.*,|[a-z]{10}", cell)
    return not is_prose and split_clock(cell)[1] is not None


class StampColumn:
    """Takes cells a chunk at a time. `scale` is the unit of the last part of one such as 12:30."""

    def __init__(self, name: str, scale: float | None) -> None:
        self.name, self._scale = name, scale
        self._dates: dict[str, int] = {}
        self._chunks: list[Series] = []

    def add(self, cells: Sequence[str]) -> None:
        """Keeps the place of each stamp's date in `_dates`, and the seconds since its midnight."""
        places, clocks = [], []
        for date, seconds in map(split_clock, cells):
            # Spreadsheets write midnight as the date alone, and any other cell is no stamp.
            if seconds is None and not DATE_ALONE.fullmatch(date):
                date = ""
            places.append(self._dates.setdefault(date, len(self._dates)))
            clocks.append(seconds or 0)
        if len(self._dates) > MAX_DATES:
            raise UserError(
                f"{self.name!r} holds over {MAX_DATES:,} dates. Name another with --time"
            )
        self._chunks.append(np.array([places, clocks], dtype=np.float64))

    def times(self) -> Times:
        places, seconds = np.concatenate(self._chunks, axis=1)
        places, dates = places.astype(np.intp), list(self._dates)
        usual = dates[np.bincount(places).argmax()]
        if undated := _UNDATED.fullmatch(usual):
            lacks_hours = "00:00:00" not in usual and self._lacks_hours(usual)
            found = map(_UNDATED.fullmatch, dates)
            days = np.array([int(each[1] or 0) if each else np.nan for each in found])
            seconds = days[places] * DAY_SECONDS + (seconds / 60 if lacks_hours else seconds)
            read = ~np.isnan(seconds)
            seconds[read] = np.unwrap(seconds[read], period=3600 if lacks_hours else DAY_SECONDS)
            elapsed = lacks_hours or any(undated.groups())
            return Times(seconds, Clock.ELAPSED if elapsed else Clock.TIME_OF_DAY)
        # Whether 01/02 is in January matters only where the date changes, and then it shows.
        shown = day_comes_first(dates)
        readings = [
            _on_dates(dates, places, seconds, day_first)
            for day_first in ([False, True] if shown is None else [shown])
        ]
        return min(readings, key=lambda each: np.nansum(np.abs(np.diff(each.seconds))))

    def _lacks_hours(self, stamp: str) -> bool:
        """Whether stamps of two parts are minutes and seconds, as any with a fraction are."""
        if "00.0" in stamp or self._scale == 1:
            return True
        if self._scale != 60:
            raise UserError(
                f"the timestamps in {self.name!r} may be hours and minutes, or minutes and "
                "seconds. Give the unit of their last part with --time-unit min or --time-unit s"
            )
        return False


def _on_dates(
    dates: list[str], places: NDArray[np.intp], seconds: Series, day_first: bool
) -> Times:
    midnights, clock = np.full(len(dates), np.nan), Clock.LOCAL
    this_year = datetime(datetime.now().year, 1, 1)
    for place, date in enumerate(dates):
        with suppress(ValueError):
            if not _UNDATED.fullmatch(date):
                day = parse_date(date, day_first, this_year, any_zone=True)
                midnights[place] = day.replace(tzinfo=day.tzinfo or UTC).timestamp()
                clock = Clock.UTC if day.tzinfo else clock
    return Times(midnights[places] + seconds, clock)


def from_numbers(name: str, values: Series, scale: float | None, certain: bool) -> Times:
    """`certain` says that the user gave the scale, so that it is not questioned."""
    read = values[~np.isnan(values)]
    steps = np.abs(np.diff(read))
    if not steps.any():
        return Times(values, Clock.ELAPSED)
    size, step = float(np.median(read)), float(np.median(steps[steps > 0]))
    for unit in (1, 1e-3, 1e-6, 1e-9):
        # A board's microseconds since boot reach that size too, but in far longer steps.
        if _EPOCH_SECONDS[0] <= size * unit <= _EPOCH_SECONDS[1] and step * unit <= 3600:
            if scale in (None, unit):
                return Times(values * unit, Clock.UTC)
            if scale and scale > unit and not certain:
                raise UserError(
                    f"{name!r} holds Unix time in a finer unit than its heading says. Give the "
                    "true unit with --time-unit"
                )
    on_a_day = SPREADSHEET_DAYS[0] <= size <= SPREADSHEET_DAYS[1]
    if on_a_day and (scale == DAY_SECONDS or (scale is None and step < 0.0009)):
        start = SPREADSHEET_START.replace(tzinfo=UTC).timestamp()
        return Times(start + values * DAY_SECONDS, Clock.LOCAL)
    if scale:
        return Times(values * scale, Clock.ELAPSED)
    if 0.05 * on_a_day + 0.0009 < step < CONVERSION_MILLISECONDS:
        note = (
            f"{name!r} has no unit. It is read as seconds, because an INA219 is too slow for any "
            "smaller unit to fit."
        )
        return Times(values, Clock.ELAPSED, note)
    raise UserError(
        f"{name!r} has no unit, and its steps of {step:g} may be seconds or milliseconds. "
        "Give --time-unit s, ms or us"
    )
