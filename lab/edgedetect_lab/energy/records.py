"""Logs whose every line names its own values: JSON lines, and what a print statement writes."""

import itertools
import json
import re
from collections.abc import Iterator

from edgedetect_lab.energy.headings import ELECTRICAL, parse_heading

# As in "12:00:01 Voltage: 5.1 V, current=480mA".
_PAIR = re.compile(
    r"(?<!\w)([^\W\d][^\d:=,;|\t]{0,40}?|\w{1,40}[^\W\d]) ?[:=] {0,9}"
    r"([-+]?\d[^\s,;|]*(?:,\d+(?![\d:]))?(?: \d+:[\d:.]+| ?[mu\u00b5]?[WVAs]\b(?! ?[:=]))?)"
)


def _record(line: str) -> dict[str, object]:
    if line.lstrip().startswith("{"):
        try:
            return dict(json.loads(line.rstrip().rstrip(",")))
        except (ValueError, TypeError, RecursionError):
            return {}
    if not (pairs := list(_PAIR.finditer(line))):
        return {}
    before = line[: pairs[0].start()].strip(" \t,;|:->[]")
    return {**({"time": before} if before else {}), **{pair[1]: pair[2] for pair in pairs}}


def _names_a_reading(record: dict[str, object]) -> bool:
    return any(each and each.quantity in ELECTRICAL for each in map(parse_heading, record))


def as_table(head: list[str], rest: Iterator[str]) -> tuple[list[str], Iterator[list[str]]] | None:
    """The header and the rows, if most of the first lines are of this kind."""
    readings = list(filter(_names_a_reading, map(_record, head)))
    if len(readings) <= len(head) / 2:
        return None
    header = list(dict.fromkeys(key for record in readings for key in record))
    records = filter(None, map(_record, itertools.chain(head, rest)))
    return header, ([str(record.get(key, "?")) for key in header] for record in records)
