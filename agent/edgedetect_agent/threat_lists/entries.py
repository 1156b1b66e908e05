"""One line of a threat list, in the forms in which such lists are published."""

import re
import socket
from contextlib import suppress
from ipaddress import ip_address, ip_network
from typing import NamedTuple
from urllib.parse import urlsplit

from edgedetect_agent.batches.addresses import IPV4_PREFIX, PRIVATE_NETWORKS, to_number
from edgedetect_agent.domains.ownership import domain_of


class AddressRange(NamedTuple):
    """Addresses from `first` to `last`, as the numbers of `batches.addresses`."""

    first: int
    last: int


Entry = AddressRange | str

COMMENT_MARKS = ("#", ";", "!", "//", "[Adblock", "@@")
_TRAILING_COMMENT = re.compile(r"\s(?:#|//)")
_SEPARATORS = re.compile(r"""[\s,;"']+""")
_DASH = re.compile(r"(?<=\d)\s+-\s+(?=\d)")
_DOMAIN = re.compile(r"(?:[a-z0-9_-]{1,63}\.){1,126}(?:[a-z]{2,63}|xn--[a-z0-9-]{2,59})")
_WITH_PORT = re.compile(r"([^:]+|\[.+\]):\d{1,5}")
# The addresses to which a hosts file sends the names that it blocks.
_SINKS = ("0.0.0.0", "127.0.0.1", "::", "::1", "0")
_NOT_HOSTS = ("0.0.0.0/8", "127.0.0.0/8", "169.254.0.0/16", "224.0.0.0/3", "::/127", "fe00::/7")
_INSIDE = (*map(str, PRIVATE_NETWORKS), "100.64.0.0/10")
# A network this large is no single threat: lists for a router's outer side hold all private ones.
_WHOLE_NETWORK = 2**16


def _span_of(text: str) -> AddressRange:
    network = ip_network(text, strict=False)
    return AddressRange(to_number(network.network_address), to_number(network.broadcast_address))


_NOT_HOST_SPANS, _INSIDE_SPANS = [*map(_span_of, _NOT_HOSTS)], [*map(_span_of, _INSIDE)]


def entries_in(line: str) -> list[Entry] | None:
    """Returns None if the line makes no sense, and nothing if its entries must be left out."""
    if "#" in line or "//" in line:
        line = _TRAILING_COMMENT.split(line, maxsplit=1)[0]
    line = _DASH.sub("-", line.lower().replace("[.]", "."))
    fields = [field for field in _SEPARATORS.split(line) if field]
    if len(fields) > 1 and fields[0] in _SINKS:
        names = map(parse_entry, fields[1:])
        return [name for name in names if isinstance(name, str) and can_be_threat(name)]
    if len(fields) > 1 and (row := _row_of_entries(fields)):
        return [entry for entry in row if can_be_threat(entry)]
    for field in fields:
        if "://" in field:
            return _host_of(field)
        if (entry := parse_entry(field)) is not None:
            return [entry] if can_be_threat(entry) else []
    return None


def _row_of_entries(fields: list[str]) -> list[Entry] | None:
    """A line that holds only addresses, or only domains, lists them all.

    Any other line is a row of a table, whose later cells describe the first entry.
    """
    row: list[Entry] = []
    for field in fields:
        if field not in ("[", "]"):
            entry = parse_entry(field)
            if entry is None or (row and not _can_follow(row[0], entry)):
                return None
            row.append(entry)
    return row


def _can_follow(first: Entry, later: Entry) -> bool:
    """A table may give a threat's shared host, the brand that it imitates, or its victim."""
    if isinstance(later, str):
        return isinstance(first, str) and not domain_of(later).popular
    is_inside = any(span.first <= later.first <= span.last for span in _INSIDE_SPANS)
    return not (isinstance(first, str) or is_inside)


def parse_entry(text: str) -> Entry | None:
    """An address, a network, a range or a domain, in lower case."""
    with suppress(OSError, ValueError):
        number = IPV4_PREFIX | int.from_bytes(socket.inet_pton(socket.AF_INET, text))
        return AddressRange(number, number)
    if ":" in text and (with_port := _WITH_PORT.fullmatch(text)):
        return parse_entry(with_port[1].strip("[]"))
    name = text.removeprefix("||").removesuffix("^").removeprefix("*").strip(".")
    with suppress(ValueError):
        name = name if name.isascii() else name.encode("idna").decode()
        if _DOMAIN.fullmatch(name):
            return name
        if "-" not in text:
            return _span_of(text)
        first, last = (ip_address(end) for end in text.split("-"))
        if first.version == last.version and int(first) <= int(last):
            return AddressRange(to_number(first), to_number(last))
    return None


def can_be_threat(entry: Entry) -> bool:
    if isinstance(entry, str):
        return not entry.endswith((".localdomain", ".localhost", ".arpa"))
    first, last = entry
    is_whole_network = last - first + 1 >= _WHOLE_NETWORK
    spans = _NOT_HOST_SPANS + _INSIDE_SPANS if is_whole_network else _NOT_HOST_SPANS
    return not any(first <= span.last and span.first <= last for span in spans)


def _host_of(url: str) -> list[Entry] | None:
    """One bad file on a popular site does not make the site a threat."""
    try:
        entry = parse_entry(urlsplit(url).hostname or "")
    except ValueError:
        return None
    if entry is None:
        return None
    is_popular = isinstance(entry, str) and domain_of(entry).popular
    return [entry] if can_be_threat(entry) and not is_popular else []
