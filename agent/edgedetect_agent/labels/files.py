"""Labels from a table of times, addresses and classes, or from Suricata's EVE log."""

import gzip
import logging
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from ipaddress import ip_network
from itertools import islice
from pathlib import Path

import msgspec

from edgedetect_agent.labels.label import MAX_LABELS, Label
from edgedetect_agent.labels.names import ANY, parse_class, parse_network
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classes import BENIGN, CLASSES
from edgedetect_shared.text.tables import Table, open_table
from edgedetect_shared.text.times import day_comes_first, from_number, parse_time

# Suricata's lines reach tens of kilobytes when they carry payloads.
MAX_EVE_LINE_BYTES = 1 << 20
_HEADINGS = {
    "start": ["start time", "from", "begin", "first seen", "since"],
    "end": ["end time", "to", "stop", "last seen", "until"],
    "src_ip": ["src", "source", "source ip", "source address", "attacker", "attacker ip"],
    "dest_ip": ["dest", "dst", "dst ip", "destination", "destination ip", "victim", "target"],
    "dest_port": ["dst port", "destination port", "port"],
    "class": ["label", "category", "attack"],
}
# Tried in order on a Suricata alert's signature and category.
_SURICATA_CLASSES = {
    "BruteForce": r"brute.?force|password guess|login attempts|ssh scan|frequent .* connections",
    "DDoS": r"\bddos\b",
    "DoS": r"\bdos\b|denial of service|flood",
    "WebAttack": "web application attack|web_server|sql injection|nikto|sqlmap|dirbuster",
    "PortScan": r"\bscan\b|\bnmap\b|portscan",
    "Bot": r"trojan|botnet|command and control|\bcnc\b",
}

log = logging.getLogger(__name__)


def read_labels(path: Path) -> list[Label]:
    with path.open("rb") as file:
        if not file.seekable():
            raise UserError(f"{path} is a pipe. Save the labels to a file, and name that.")
        opener = gzip.open if file.read(2) == b"\x1f\x8b" else open
    try:
        with opener(path, "rb") as file:
            lines = iter(lambda: file.readline(MAX_EVE_LINE_BYTES), b"")
            is_eve = b'"event_type"' in file.read(MAX_EVE_LINE_BYTES)
            file.seek(0)
            found = _suricata_labels(lines, path) if is_eve else _table_labels(path)
            labels = list(islice(found, MAX_LABELS + 1))
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path} is damaged or cut short ({error}). Copy it again.") from error
    if len(labels) > MAX_LABELS:
        raise UserError(
            f"{path} has more than {MAX_LABELS:,} labels, which is the most that a node holds. "
            "Remove some."
        )
    return labels


def _table_labels(path: Path) -> Iterator[Label]:
    with open_table(path, _HEADINGS, required=["class", "start", "end"]) as table:
        _refuse_unknown_address_column(table)
        rows = list(islice(table.rows(), MAX_LABELS + 1))
        day_first = day_comes_first(row[side] for _, row in rows for side in ("start", "end"))
        for line, row in rows:
            try:
                yield _table_label(table, line, row, day_first)
            except ValueError as error:
                raise table.error(line, str(error)) from error


def _refuse_unknown_address_column(table: Table) -> None:
    """Ignoring such a column would make each label cover other hosts' traffic too."""
    if not {"src_ip", "dest_ip"} <= table.columns.keys():
        for index, heading in enumerate(table.header):
            is_address = re.search(r"(?<![a-z])ip|ip(?![a-z])|addr|host|device", heading.lower())
            if is_address and index not in table.columns.values():
                raise UserError(
                    f"{table.name}: it is not clear whether the column {heading[:40]!r} is the "
                    "source or the destination. Rename it src_ip or dest_ip."
                )


def _table_label(table: Table, line: int, row: dict[str, str], day_first: bool | None) -> Label:
    def time(side: str) -> int | None:
        if row[side].lower() in ANY:
            return None
        if re.fullmatch(r"\d+([,.'\s]\d{3})+([.,]\d+)?|\d+,\d+", row[side]):
            return from_number(table.number(row[side], line))
        if re.fullmatch(r"\d([.,]\d{1,8})?[eE]\+?\d+", row[side]):
            raise ValueError(
                f"{row[side]} has lost its last digits, probably in a spreadsheet. Save that "
                "column as text"
            )
        return parse_time(row[side], as_end=side == "end", day_first=day_first)

    port = row.get("dest_port", "")
    dest_port = None if port.lower() in ANY else table.number(port, line)
    if dest_port is not None and dest_port not in range(2**16):
        raise ValueError(f"{port} is not a port. Give a number up to 65535, or leave it empty")
    label = Label(
        parse_class(row["class"]),
        parse_network(row.get("src_ip", "")),
        parse_network(row.get("dest_ip", "")),
        None if dest_port is None else int(dest_port),
        time("start"),
        time("end"),
    )
    if label.start is not None and label.end is not None and label.end < label.start:
        raise ValueError("the label ends before it starts. Check the order of the two times")
    if label.category != CLASSES[BENIGN] and label.src is None and label.dest is None:
        raise ValueError(
            "an attack label needs a src_ip or a dest_ip, or it would cover all traffic"
        )
    return label


class _Alert(msgspec.Struct):
    signature: str = ""
    category: str = ""


class _Flow(msgspec.Struct):
    start: str | None = None
    src_ip: str | None = None
    dest_ip: str | None = None


class _Event(msgspec.Struct):
    event_type: str
    timestamp: str = ""
    src_ip: str = ""
    dest_ip: str = ""
    direction: str = ""
    alert: _Alert = msgspec.field(default_factory=_Alert)
    flow: _Flow = msgspec.field(default_factory=_Flow)


def _suricata_labels(lines: Iterator[bytes], path: Path) -> Iterator[Label]:
    skipped: Counter[str] = Counter()
    for line in lines:
        if b'"alert"' not in line:
            continue
        try:
            event = msgspec.json.decode(line[line.find(b"{") :], type=_Event)
            text = f"{event.alert.signature} {event.alert.category}".lower()
            category = next((n for n, p in _SURICATA_CLASSES.items() if re.search(p, text)), None)
            if event.event_type != "alert":
                continue
            if text.startswith("edgedetect"):
                skipped["EdgeDetect itself raised"] += 1
            elif category is None:
                skipped["match none of EdgeDetect's classes"] += 1
            else:
                yield _alert_label(event, category)
        except (msgspec.DecodeError, ValueError):
            skipped["are malformed"] += 1
    for reason, count in skipped.items():
        log.warning(f"{path}: left out {count:,} alerts that {reason}.")


def _alert_label(event: _Event, category: str) -> Label:
    # An alert's own addresses follow the packet that set it off, which may be the server's.
    ends = event.src_ip, event.dest_ip
    client, server = reversed(ends) if event.direction == "to_client" else ends
    return Label(
        category,
        ip_network(event.flow.src_ip or client),
        ip_network(event.flow.dest_ip or server),
        start=parse_time(event.flow.start or event.timestamp),
        end=parse_time(event.timestamp),
    )
