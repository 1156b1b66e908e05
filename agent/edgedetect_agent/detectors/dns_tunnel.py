"""Data carried in DNS names or answers.

No cache may answer for a tunnel, so it asks for a stream of new names under one domain. Each new
name earns points for the data that it seems to carry, and the points fade.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from edgedetect_agent.batches.arrays import SECOND
from edgedetect_agent.detectors.categories import TUNNEL
from edgedetect_agent.detectors.evidence import EvidenceTable
from edgedetect_agent.detectors.findings import Finding, FindingKind, Findings
from edgedetect_agent.detectors.from_events import finding_from, reversed_event
from edgedetect_agent.detectors.interface import Detector, Surroundings
from edgedetect_agent.domains.ownership import domain_of
from edgedetect_agent.protocols.events import (
    Event,
    HttpRequest,
    NameAnswer,
    NameQuery,
    NameService,
    RecordType,
    TlsHello,
)
from edgedetect_shared.text.formats import span

DNS_TUNNEL = FindingKind(TUNNEL, "{detail}")

# A point is about a character of encoded data. No name earns more than a quarter of these.
POINTS, HALF_LIFE = 1000, 600 * SECOND
MOST_POINTS_FOR_A_NAME = POINTS // 4
# For an encoded name of a type that brings data back, and for a large answer of such a type.
CARRIER_POINTS, LARGE_ANSWER = 100, 150
# Host names are seldom this long, even those that content delivery networks generate.
LONG_NAME = 60
# Under a popular domain only long names and carrier types count, and for this much less. The
# same discount holds for local domains, which search lists append to any name.
POPULAR_DISCOUNT = 4

_KEY, _FIRST_PRIVATE_TYPE = 25, 65_280
_CARRIERS = frozenset(
    (RecordType.TXT, RecordType.CNAME, RecordType.MX, RecordType.SRV, RecordType.ANY, _KEY)
)
# Security products that look up a file's hash or a site's reputation through DNS.
_REPUTATION_SERVICES = frozenset(
    """
    abuseat.org abusix.zone barracudabrts.com barracudacentral.org cymru.com dnswl.org e5.sk
    eset.rs mailshell.net mcafee.com msbl.org rspamd.com senderbase.org senderscore.com
    sophosxl.com sophosxl.net spameatingmonkey.net spamhaus.net spamhaus.org surbl.org
    trendmicro.com uribl.com webcfs00.com webcfs03.com zvelo.com
    """.split()  # noqa: SIM905
)
# A blocklist is asked about an address, with its parts reversed.
_ADDRESS_LOOKUP = re.compile(r"(?:\d{1,3}\.){4}[a-z]|(?:[0-9a-f]\.){32}")
# Service discovery and mail policies, whose records are large or of the carrier types.
_SERVICE_RECORD = re.compile(r"(?:^|\.)(?:_[a-z0-9-]{2,20}|[a-z0-9_-]*spf[a-z0-9_-]{0,8})(?:\.|$)")
_FOREIGN_CHARACTER = re.compile(r"[^a-z0-9_.-]")
_HEXADECIMAL = re.compile(r"[0-9a-f]+")
# Between a letter and a digit, or a run of consonants that words do not have.
_UNWORDLIKE = re.compile(r"[a-z](?=\d)|\d(?=[a-z])|[b-df-hj-np-tv-xz]{4}")
_SHORTEST_DATA, _LONGEST_ENDING, _LONGEST_DOMAIN = 8, 24, 40
# These are popular only as placeholders, and so in tools' default settings.
_PLACEHOLDERS = ("example.com", "example.net", "example.org")
_REMEMBERED_NAMES = 8192
_NO_DOMAIN = "no domain"


@dataclass(slots=True)
class _Channel:
    """One client's look-ups under one domain."""

    points: float = 0
    first: int = 0
    last: int = 0
    names: int = 0
    sent: int = 0
    received: int = 0
    # The queries and answers that no finding has counted yet.
    messages: int = 0
    # The names and bytes that earlier findings have counted.
    reported: tuple[int, int] | None = None


@dataclass(slots=True)
class _Lookup:
    client: int
    domain: str
    channel: _Channel
    points: float
    is_carrier: bool
    discount: int
    answered: bool = False


class DnsTunnel(Detector):
    name = "DNS tunnel"
    kinds = (DNS_TUNNEL,)
    event_types = NameQuery, NameAnswer, TlsHello, HttpRequest

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self.watches = _may_hold_data
        self._channels = EvidenceTable(_Channel, 3 * HALF_LIFE)
        # By the hash of the name, in two generations. A name counts for the first client that
        # asks, so a resolver that passes the question on is not blamed.
        self._lookups: dict[int, _Lookup] = {}
        self._older_lookups: dict[int, _Lookup] = {}

    def on_events(self, events: Sequence[Event]) -> Findings:
        for event in events:
            if type(event) is NameQuery or type(event) is NameAnswer:
                if event.service is NameService.DNS and (finding := self._on_message(event)):
                    yield finding
            elif type(event) is TlsHello:
                self._on_connection(event.server_name)
            elif type(event) is HttpRequest:
                self._on_connection(event.host)

    def _earlier(self, name: str) -> _Lookup | None:
        return self._lookups.get(hash(name)) or self._older_lookups.get(hash(name))

    def _on_connection(self, name: str) -> None:
        """A name that somebody connects to is a host's name, however random it looks."""
        if (lookup := self._earlier(name)) and not lookup.is_carrier:
            lookup.channel.points = max(lookup.channel.points - lookup.points, 0)
            lookup.points = 0

    def _on_message(self, event: NameQuery | NameAnswer) -> Finding | None:
        client = event.dest if isinstance(event, NameAnswer) else event.src
        lookup, points = self._earlier(event.name), 0.0
        if lookup is None:
            if (lookup := self._start_lookup(event, client)) is None:
                return None
            points = lookup.points
        channel, is_own = lookup.channel, client == lookup.client
        channel.messages += is_own
        if isinstance(event, NameAnswer) and is_own and not lookup.answered:
            lookup.answered = True
            channel.received += event.data_bytes
            if lookup.is_carrier and event.data_bytes >= LARGE_ANSWER:
                points += CARRIER_POINTS / lookup.discount
        elif not (points or (is_own and channel.reported)):
            return None
        channel.points = channel.points * 0.5 ** ((event.clock - channel.last) / HALF_LIFE) + points
        channel.last = event.clock
        # The slack is for what fades while a quick burst of names comes in.
        is_enough = channel.points >= (POINTS / 2 if channel.reported else POINTS * 0.98)
        if not (is_enough or channel.reported):
            return None
        # A finding without weight raises nothing, and only adds to an open incident's counts.
        query = reversed_event(event) if client == event.dest else event
        return _finding(query, lookup, weight=int(is_enough))

    def _start_lookup(self, event: NameQuery | NameAnswer, client: int) -> _Lookup | None:
        name, kind = event.name, event.record_type
        is_raw = kind == RecordType.NULL or kind >= _FIRST_PRIVATE_TYPE
        is_carrier = (is_raw or kind in _CARRIERS) and not _SERVICE_RECORD.search(name)
        if name.endswith(".arpa") or _ADDRESS_LOOKUP.match(name):
            return None
        if not (is_carrier or _may_hold_data(name)):
            return None
        owner = domain_of(name)
        domain, data = owner.registered, name[: -len(owner.registered) - 1]
        _, second, ending = _split(name)
        if second and _lacks_domain(second, ending):
            domain, data = _NO_DOMAIN, name
        if not data or domain in _REPUTATION_SERVICES:
            return None
        points = encoded = _encoded_length(data)
        if encoded >= LONG_NAME:
            points *= 2
        if is_carrier and (is_raw or _FOREIGN_CHARACTER.search(data)):
            points = MOST_POINTS_FOR_A_NAME
        elif is_carrier and encoded:
            points += CARRIER_POINTS
        is_popular = owner.popular and domain not in _PLACEHOLDERS
        discount = POPULAR_DISCOUNT if is_popular or owner.local else 1
        if not is_carrier and encoded < (LONG_NAME if is_popular else 1):
            return None
        channel = self._channels.visit((event.vlan, client, domain), event.clock)
        if not channel.names:
            channel.first = channel.last = event.clock
        channel.names += 1
        channel.sent += len(data)
        if len(self._lookups) >= _REMEMBERED_NAMES:
            self._lookups, self._older_lookups = {}, self._lookups
        worth = min(points, MOST_POINTS_FOR_A_NAME) / discount
        lookup = _Lookup(client, domain, channel, worth, is_carrier, discount)
        self._lookups[hash(name)] = lookup
        return lookup


def _may_hold_data(name: str) -> bool:
    below, second, ending = _split(name)
    is_encoded = len(below) >= _SHORTEST_DATA and _encoded_length(below) > 0
    return is_encoded or _lacks_domain(second, ending)


def _split(name: str) -> tuple[str, str, str]:
    """What is below the last two labels, and each of those."""
    rest, _, ending = name.rpartition(".")
    below, _, second = rest.rpartition(".")
    return below, second, ending


def _lacks_domain(second: str, ending: str) -> bool:
    """A tool that talks straight to its server may fill the last two labels with data too."""
    is_hexadecimal = not ending.isalpha() and bool(_HEXADECIMAL.fullmatch(ending))
    return is_hexadecimal or len(ending) > _LONGEST_ENDING or len(second) > _LONGEST_DOMAIN


def _encoded_length(name: str) -> int:
    """The characters in those labels that look like encoded data rather than like words."""
    return sum(
        len(label)
        for label in name.split(".")
        if len(label) >= _SHORTEST_DATA
        and not label.startswith("xn--")
        and (
            len(_UNWORDLIKE.findall(label)) * 12 >= len(label) + 12
            or _HEXADECIMAL.fullmatch(label)
            or _FOREIGN_CHARACTER.search(label)
            or (len(label) >= 32 and "-" not in label)
        )
    )


def _finding(query: Event, lookup: _Lookup, weight: int) -> Finding:
    channel, duration = lookup.channel, query.clock - lookup.channel.first
    names, carried = channel.reported or (0, 0)
    channel.reported = channel.names, channel.sent + channel.received
    messages, channel.messages = channel.messages, 0
    has_domain = lookup.domain != _NO_DOMAIN
    detail = (
        f"DNS tunnel under {lookup.domain}: {channel.names:,} new names carried {channel.sent:,} "
        f"bytes out and {channel.received:,} bytes back in {span(duration)}. Block "
        f"{'the domain' if has_domain else 'that DNS server'}, and look for the program that asks"
    )
    return finding_from(
        query,
        DNS_TUNNEL,
        detail,
        dest_name=lookup.domain if has_domain else "",
        key=lookup.domain,
        flows=channel.names - names,
        packets=messages,
        weight=weight,
        bytes=channel.sent + channel.received - carried,
        fleet_wording="DNS tunnel: {names:,} new names carried {carried:,} bytes in {span}",
        figures={"names": channel.names, "carried": channel.sent + channel.received},
        start_time=query.time - duration,
    )
