"""Dates, times and lengths of time as people write them. Whole numbers are microseconds."""

import functools
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta, timezone, tzinfo

DAY_SECONDS = 86_400
_UNIT_NAMES = {
    1: "s sec secs second seconds",
    60: "min mins minute minutes",
    3600: "h hr hrs hour hours",
    DAY_SECONDS: "d day days",
}
UNIT_SECONDS = {name: size for size, names in _UNIT_NAMES.items() for name in names.split()}
# A spreadsheet counts days from here; these bounds are the years 1980 and 2100.
SPREADSHEET_START, SPREADSHEET_DAYS = datetime(1899, 12, 30), (29_221, 73_051)

_SECOND = 1_000_000
_EXAMPLE = "Write it as 2026-03-31 14:05:00, with a zone such as +01:00 unless it is local time"
_LEAST_UNIX_SECONDS, _MOST_UNIX_SECONDS = 1e8, 2**33
_COMPACT_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?")
_NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d{2})(?!\d)")
_CLOCK = re.compile(
    r"(?<![\d:+])(?<! -)(\d{1,6}):([0-5]?\d)(?::([0-5]?\d|60)(?::(\d{1,6}))?)?(?:[.,](\d+))?"
    r"(?!:?\d)(?:\s*([aApP])\.?[mM]\b\.?)?"
)
# As in 2026-03-31_14-05-00, 20260331T140500 and 14.05.00.123.
_CLOCK_WITHOUT_COLONS = re.compile(
    r"(\d+[-/._]\d+[-/._]\d+[ T_-]|(?:19|20)\d\d[01]\d[0-3]\d[ T_-]?|(?=\d\d\.\d\d\.\d\d[.,]\d))"
    r"([0-2]\d)[-._h]?([0-5]\d)[-._m]?([0-5]\d)(?![\d:])"
)


def split_clock(text: str) -> tuple[str, float | None]:
    """The text with its clock set to midnight, and the seconds that the clock showed, if any.

    Dates are slow to parse. All the stamps of one day give the same text, which is parsed once.
    """
    if text.count(":") < 2 and (found := _CLOCK_WITHOUT_COLONS.match(text)):
        text = f"{found[1].rstrip(' T_-')} {found[2]}:{found[3]}:{found[4]}{text[found.end() :]}"
    if not (found := _CLOCK.search(text)):
        return text, None
    hours, minutes, seconds, ticks, fraction, half = found.groups()
    hour = int(hours)
    if half and hour > 12:
        return text, None
    if half:
        hour = hour % 12 + 12 * (half in "pP")
    if ticks:  # As in 14:05:00:250, where the last part counts milliseconds or microseconds.
        fraction = ticks.zfill(3 if len(ticks) <= 3 else 6)
    last_part = float(f"{seconds or minutes}.{fraction or 0}")
    total = hour * 3600 + (int(minutes) * 60 + last_part if seconds else last_part * 60)
    midnight = "00:00:00" if seconds else "00:00.0" if fraction else "00:00"
    return text[: found.start()] + midnight + text[found.end() :], total


@functools.lru_cache(maxsize=256)
def parse_date(text: str, day_first: bool, default: datetime, any_zone: bool = False) -> datetime:
    """`default` gives the parts that the text leaves out. Raises ValueError.

    An abbreviation such as IST may stand for several zones, so only this computer's own is
    accepted. With `any_zone`, the others are taken for local time too.
    """

    # Imported here, to keep it out of the capture process.
    from dateutil import parser

    def zone(name: str | None, offset: int | None) -> tzinfo | None:
        if offset is not None:
            return timezone(timedelta(seconds=offset))
        if any_zone or name is None or name == datetime.now().astimezone().tzname():
            return None
        raise ValueError(f"{name} may stand for several zones")

    # dateutil reads UTC+2 as POSIX does, with the sign turned round.
    text = re.sub(r"(?:UTC|GMT)\s*(?=[-+]\d)", "", text).replace("_", "-").strip(" ,[]@'")
    day_first = day_first and bool(_NUMERIC_DATE.search(text))
    try:
        return parser.parse(text, default=default, dayfirst=day_first, tzinfos=zone)
    except ArithmeticError as error:
        raise ValueError(text) from error


def day_comes_first(texts: Iterable[str]) -> bool | None:
    """Whether dates such as 01/02/2026 begin with the day, if any among them shows it."""
    shown = set()
    for match in filter(None, map(_NUMERIC_DATE.search, texts)):
        if int(match[1]) > 12 or match[2] == ".":
            shown.add(True)
        elif int(match[3]) > 12:
            shown.add(False)
    return shown.pop() if len(shown) == 1 else None


def parse_time(text: str, *, as_end: bool = False, day_first: bool | None = None) -> int:
    """An end that names only a day or a minute lasts through it. Raises ValueError."""
    if not _COMPACT_DATE.fullmatch(text):
        with suppress(ValueError):
            return from_number(float(text))
    if match := _NUMERIC_DATE.search(text):
        day_first = day_comes_first([text]) if day_first is None else day_first
        if day_first is None and int(match[1]) != int(match[3]):
            raise ValueError(f"in {text!r} either the day or the month may come first. {_EXAMPLE}")
    date, seconds = split_clock(text)
    with suppress(ValueError, OverflowError):
        # Two different defaults show which parts the text leaves out.
        first = parse_date(date, bool(day_first), datetime(2000, 1, 1))
        last = parse_date(date, bool(day_first), datetime(2004, 3, 2, 23, 59, 59))
        if first.date() == last.date() and (seconds or 0) < DAY_SECONDS:
            return _microseconds((last if as_end else first) + timedelta(seconds=seconds or 0))
    raise ValueError(f"{text[:40]!r} is not a date and time. {_EXAMPLE}")


def parse_typed_time(text: str, *, as_end: bool = False) -> int:
    """Typed by hand, 0900 or 2027 is an hour or a year, never a second of 1970."""
    if re.fullmatch(r"\d{1,7}(\.\d*)?", text.strip()):
        raise ValueError(f"{text!r} is not a date and time. {_EXAMPLE}")
    return parse_time(text, as_end=as_end)


def from_number(value: float) -> int:
    """Unix time in seconds or a finer unit, or a spreadsheet's day number."""
    if SPREADSHEET_DAYS[0] <= value <= SPREADSHEET_DAYS[1]:
        return round((SPREADSHEET_START + timedelta(days=value)).timestamp()) * _SECOND
    for unit in (1e3, 1e6, 1e9):
        if _LEAST_UNIX_SECONDS <= value / unit <= _MOST_UNIX_SECONDS:
            return round(value / unit * _SECOND)
    if not 0 <= value <= _MOST_UNIX_SECONDS:
        raise ValueError(f"{value} is not a time. {_EXAMPLE}")
    return round(value * _SECOND)


def parse_span(text: str) -> int:
    """Such as 90s, 30min, 12h or 7d. Raises ValueError."""
    units = UNIT_SECONDS | {"m": 60}
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([a-z]+)", text.strip().lower())
    if not match or match[2] not in units:
        raise ValueError(f"{text!r} is not a length of time. Write it as 30min, 12h or 7d")
    return round(float(match[1]) * units[match[2]] * _SECOND)


def parse_period(start: str | None, end: str | None, last: str | None) -> tuple[int, int]:
    """From a start or a length, up to an end or now, and never into the future."""
    now = time.time_ns() // 1000
    until = min(parse_typed_time(end, as_end=True), now) if end else now
    if bool(start) == bool(last):
        raise ValueError("Give either --from or --last")
    since = parse_typed_time(start) if start else until - parse_span(last or "")
    if since > until:
        raise ValueError("The period must start in the past, and before it ends")
    return max(since, 0), until


def _microseconds(moment: datetime) -> int:
    """Dates such as 9999-12-31 stand for "no limit", and would overflow in another zone."""
    if not 1900 <= moment.year <= 2241:
        return 0 if moment.year < 1900 else _MOST_UNIX_SECONDS * _SECOND
    return round(moment.timestamp() * _SECOND)
