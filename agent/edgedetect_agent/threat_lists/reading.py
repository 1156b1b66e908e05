"""A threat list from a file or a download."""

import codecs
import gzip
import io
import logging
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from edgedetect_agent.threat_lists.entries import COMMENT_MARKS, Entry, entries_in
from edgedetect_agent.threat_lists.threat_list import ThreatList
from edgedetect_shared.errors import UserError
from edgedetect_shared.text.words import counted

log = logging.getLogger(__name__)

# Twice the largest public lists. These bound what a broken or hostile server can cost.
MAX_ENTRIES, MAX_CHARACTERS, MAX_LINE = 2_000_000, 200_000_000, 10_000
_GZIP = b"\x1f\x8b"
# A title and a header are not held against a short list.
_HEADING_LINES = 3


def read_file(title: str, path: Path) -> ThreatList:
    try:
        with path.open("rb") as file:
            return read_list(title, file)
    except OSError as error:
        raise UserError(f"Cannot read the threat list {path}: {error.strerror}.") from error


def read_list(title: str, stream: io.BufferedReader) -> ThreatList:
    counts: Counter[str] = Counter()
    try:
        threats = ThreatList.of(title, _entries(title, _as_text(stream), counts))
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"The threat list {title} is damaged or cut short ({error}).") from error
    unreadable = counts["unreadable"]
    if unreadable > (max(counts["read"], _HEADING_LINES) if counts["read"] else 0):
        raise UserError(
            f"{title} does not look like a threat list: {counted(unreadable, 'line')} of "
            f"{unreadable + counts['read']:,} had no address, network or domain."
        )
    if unreadable or counts["left out"]:
        log.info(
            f"Some of the threat list {title} was left out: {counted(unreadable, 'line')} had no "
            f"entry, and {counts['left out']:,} had only private networks, reserved addresses or "
            "popular sites."
        )
    return threats


def _as_text(stream: io.BufferedReader) -> io.TextIOWrapper:
    data = gzip.GzipFile(fileobj=stream) if stream.peek(2).startswith(_GZIP) else stream
    is_utf16 = data.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return io.TextIOWrapper(data, "utf-16" if is_utf16 else "utf-8-sig", errors="replace")


def _entries(title: str, text: io.TextIOWrapper, counts: Counter[str]) -> Iterator[Entry]:
    characters = found = 0
    is_cut = False
    while line := text.readline(MAX_LINE):
        characters += len(line)
        is_rest, is_cut = is_cut, len(line) == MAX_LINE and not line.endswith("\n")
        # The rest of a long URL or comment is not needed. Any other line would lose entries.
        if is_rest:
            line = ""
        elif is_cut and "://" not in line and not line.startswith(COMMENT_MARKS):
            raise UserError(
                f"The threat list {title} has a line of over {MAX_LINE:,} characters. "
                "Save it with one entry on each line."
            )
        if (line := line.strip()) and not line.startswith(COMMENT_MARKS):
            # A web page, such as an error or a login, names hosts in its links.
            entries = None if line.startswith("<") else entries_in(line)
            counts["unreadable" if entries is None else "read"] += 1
            counts["left out"] += entries == []
            found += len(entries or ())
            yield from entries or ()
        if found > MAX_ENTRIES or characters > MAX_CHARACTERS:
            raise UserError(
                f"The threat list {title} has more than {MAX_ENTRIES:,} entries or "
                f"{MAX_CHARACTERS // 10**6} MB. Choose a shorter one."
            )
