"""A column of times, however they are written, as seconds."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from dateutil import parser

from edgedetect_agent.labels.times import day_comes_first
from edgedetect_agent.power.curve import Series
from edgedetect_shared.errors import UserError

DAY = 86_400
# Thirty years of dates. More distinct ones are garbage, and each takes long to parse.
MAX_DATES = 11_000
# The chip converts for this long by default, so a shorter step is not in milliseconds.
CONVERSION_MILLISECONDS = 0.532

_CLOCK = re.compile(
    r"(?<![\d:])(\d{1,6}):(\d\d?)(?::(\d\d?))?(?:[.,](\d+)|:(\d{1,6}))?(?:\s*([ap])\.?m\b\.?)?"
    r"\s*(?:(z\b|utc|gmt)?\s*(?:([-+])(\d\d?):?(\d\d)?(?!\d))?)",
    re.IGNORECASE,
)
# Times without colons, as in 2026-03-31_14-05-00, 20260331T140500 and 14.05.00.
_OTHER_CLOCK = re.compile(
    r"^(\d+[-/._]\d+[-/._]\d+[ T_-]|(?:19|20)\d\d[01]\d[0-3]\d[ T_-]?|(?=\d\d\.\d\d\.\d\d[.,]\d))"
    r"([0-2]\d)[-._h]?([0-5]\d)[-._m]?([0-5]\d)(?![\d:])"
)
_DAYS_ELAPSED = re.compile(r"(\d{1,5}) ?d(?:ays?)?")
_ZONE_NAME = re.compile(r"\b[A-Z]{1,3}[SDE]?T\b(?<!OCT)(?<!SAT)(?<!SEPT)|\bMES?Z\b")
# Unix time in these years' range is told from elapsed time by its size: 2001 to 2096.
_EPOCH_SECONDS = 1e9, 4e9
_SPREADSHEET_DAYS, _SPREADSHEET_EPOCH = (29_221, 73_051), 25_569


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


def _with_colons(cell: str) -> str:
    return _OTHER_CLOCK.sub(r"\1 \2:\3:\4", cell.strip())


def looks_like_stamp(cell: str) -> bool:
    found = _CLOCK.search(text := _with_colons(cell))
    return bool(found) and len(text) < 50 and not re.search(r"[;|\t=]|: |,.*,.*,|[a-z]{10}", text)


class StampColumn:
    """Takes cells a chunk at a time. `scale` is the unit of the last part of one such as 12:30."""

    def __init__(self, name: str, scale: float | None) -> None:
        self.name, self._scale = name, scale
        self._dates: dict[str, int] = {}
        self._chunks: list[Series] = []
        self._zoned, self._period = False, DAY

    def add(self, cells: Sequence[str]) -> None:
        self._chunks.append(np.array([self._parse(cell) for cell in cells], dtype=np.float64))

    def _parse(self, cell: str) -> tuple[int, float]:
        """The date's place in `_dates`, and the seconds since its midnight."""
        found = _CLOCK.search(cell) or _CLOCK.search(cell := _with_colons(cell))
        if not found:
            # Spreadsheets write midnight as the date alone.
            dated = re.fullmatch(r"\d+([-/.])\d+\1\d+", cell)
            return (self._place(cell), 0) if dated else (0, np.nan)
        first, second, third, fraction, ticks, half, utc, sign, hours, minutes = found.groups()
        date = cell[: found.start()] + " " + cell[found.end() :]
        if third is None and not (half or date.strip()) and self._lacks_hours(cell, fraction):
            first, second, third, self._period = "0", first, second, 3600
        hour = int(first) % 12 + 12 * (half in "pP") if half else int(first)
        seconds = hour * 3600 + int(second) * 60 + float(f"{third or 0}.{fraction or 0}")
        if ticks:
            seconds += int(ticks) / (1e3 if len(ticks) <= 3 else 1e6)
        if utc or sign:
            self._zoned = True
            seconds -= int(f"{sign}1") * (int(hours) * 3600 + int(minutes or 0) * 60) if sign else 0
        return self._place(date), seconds

    def _lacks_hours(self, cell: str, fraction: str | None) -> bool:
        if not fraction and self._scale not in (1, 60):
            raise UserError(
                f"in {self.name!r}, {cell.strip()!r} may be hours and minutes, or minutes and "
                "seconds. Name the last part with --time-unit min or --time-unit s"
            )
        return bool(fraction) or self._scale == 1

    def _place(self, date: str) -> int:
        if len(self._dates) > MAX_DATES:
            raise UserError(
                f"{self.name!r} holds over {MAX_DATES:,} dates. Name another with --time"
            )
        return self._dates.setdefault(date, len(self._dates))

    def times(self) -> Times:
        places, seconds = np.concatenate(self._chunks).T
        dates = [
            _ZONE_NAME.sub("", date).rstrip(" T").strip(" _,-[]@'") for date in self._dates
        ] or [""]
        places = places.astype(np.intp)
        usual = dates[np.bincount(places).argmax()]
        if not usual or _DAYS_ELAPSED.fullmatch(usual):
            days = [_DAYS_ELAPSED.fullmatch(date or "0d") for date in dates]
            seconds += np.array([int(each[1]) * DAY if each else np.nan for each in days])[places]
            read = ~np.isnan(seconds)
            seconds[read] = np.unwrap(seconds[read], period=self._period)
            daily = self._period == DAY and not (usual or self._zoned)
            return Times(seconds, Clock.TIME_OF_DAY if daily else Clock.ELAPSED)
        # Whether 01/02 is in January matters only where the date changes, and then it shows.
        shown = day_comes_first(dates)
        readings = [
            seconds + np.array([_midnight(date, day_first) for date in dates])[places]
            for day_first in ([False, True] if shown is None else [shown])
        ]
        shortest = min(readings, key=lambda each: np.nansum(np.abs(np.diff(each))))
        return Times(shortest, Clock.UTC if self._zoned else Clock.LOCAL)


def _midnight(date: str, day_first: bool) -> float:
    if not re.search(r"\d", date):
        return np.nan
    day_first &= not re.match(r"\d{4}", date)
    try:
        day = parser.parse(date.replace("_", "-"), dayfirst=day_first, ignoretz=True)
    except (ValueError, OverflowError):
        return np.nan
    return datetime(day.year, day.month, day.day, tzinfo=UTC).timestamp()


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
                    f"{name!r} holds Unix time in a finer unit than its heading says. "
                    "Settle it with --time-unit"
                )
    on_a_day = _SPREADSHEET_DAYS[0] <= size <= _SPREADSHEET_DAYS[1]
    if on_a_day and (scale == DAY or (scale is None and step < 0.0009)):
        return Times((values - _SPREADSHEET_EPOCH) * DAY, Clock.LOCAL)
    if scale:
        return Times(values * scale, Clock.ELAPSED)
    if 0.05 * on_a_day + 0.0009 < step < CONVERSION_MILLISECONDS:
        note = f"{name!r} has no unit. It is read as seconds: the chip is too slow for less."
        return Times(values, Clock.ELAPSED, note)
    raise UserError(
        f"{name!r} has no unit, and its steps of {step:g} may be seconds or milliseconds. "
        "Give --time-unit s, ms or us"
    )
