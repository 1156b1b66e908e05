"""Turns batches of packets into events, the same however the packets are batched."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

import numpy as np

from edgedetect_agent.batches.addresses import numbers
from edgedetect_agent.batches.arrays import Array, Indices, Mask, Records
from edgedetect_agent.capture.decoder import Payloads
from edgedetect_agent.capture.frames import gather
from edgedetect_agent.capture.tunnel_types import tunnels_of
from edgedetect_agent.protocols import dhcp, dns, http, logins, neighbours, tls, verdicts
from edgedetect_agent.protocols.budget import Budget
from edgedetect_agent.protocols.candidates import Opening, classify
from edgedetect_agent.protocols.echo import read_echo
from edgedetect_agent.protocols.events import (
    DhcpMessage,
    Event,
    HttpRequest,
    Origin,
    RequestJudge,
    TlsHello,
)
from edgedetect_agent.protocols.mining import read_mining
from edgedetect_agent.protocols.pieces import Pieces
from edgedetect_agent.protocols.quic import QuicHellos, read_early_quic
from edgedetect_agent.protocols.segments import Finisher, Reassembly, Segments

# A segment that is sent again, or mirrored twice, is recognised among at least this many.
REMEMBERED_SEGMENTS = 2048
# Events wait for the snapshots of their time, but no longer once there are this many.
MAX_WAITING_EVENTS = 5120
# The fields of this many packets are Python objects at a time.
_PIECE = 1024
_END_OF_TIME = 2**63 - 1
_DNS_PORT = 53


def _among(*messages: Opening) -> Mask:
    return np.isin(np.arange(len(Opening) + 1), messages)


_NAMES = _among(*(each for each in Opening if each <= Opening.TLS))
_ANSWERS = _among(
    Opening.RESPONSE, Opening.REPLY_CODE, Opening.TELNET, Opening.MQTT, Opening.VERDICT
)
_SEGMENTS = _among(
    Opening.DNS_SEGMENT, *(m for m in Opening if Opening.TLS <= m <= Opening.VERDICT)
)
# How much of what precedes the payload a parser needs.
_HEADER_BYTES = 8 * _among(Opening.DISCOVERY, Opening.ECHO)
_HEADER_BYTES[Opening.ARP] = neighbours.ARP_BYTES
_TLS, _REQUEST, _RESPONSE = int(Opening.TLS), int(Opening.REQUEST), int(Opening.RESPONSE)


class EventReader:
    """Give `read` to a `Decoder` as its `on_payloads`, and collect the events with `take`.

    Without `names`, it reads no look-ups and hellos, and leaves the names in other events empty.
    """

    def __init__(self, judge: RequestJudge | None = None, names: bool = True) -> None:
        self.events = 0
        self.judge = judge
        # These hear each event as soon as it is read, which is ahead of `take`.
        self.listeners: list[Callable[[list[Event]], None]] = []
        self._names = names
        self._ready: list[Event] = []
        self._budget, self._segments, self._reassembly = Budget(), Segments(), Reassembly()
        self._seen: set[int] = set()
        self._seen_before: set[int] = set()
        sessions = logins.Logins()
        parsers: dict[int, Callable[[Origin, bytes], Sequence[Event]]] = {
            Opening.DNS: dns.read_dns,
            Opening.DNS_SEGMENT: dns.read_dns_segment,
            Opening.MDNS: dns.read_mdns,
            Opening.LLMNR: dns.read_llmnr,
            Opening.NETBIOS: dns.read_netbios,
            Opening.QUIC: QuicHellos().read,
            Opening.EARLY_QUIC: read_early_quic,
            Opening.VERDICT: verdicts.read_verdict,
            Opening.JSON: read_mining,
            Opening.REPLY_CODE: sessions.read_reply,
            Opening.POP3: sessions.read_pop3,
            Opening.IMAP: sessions.read_imap,
            Opening.TELNET: sessions.read_telnet,
            Opening.MQTT: logins.read_mqtt,
            Opening.DHCP: dhcp.read_dhcp,
            Opening.DHCP6: dhcp.read_dhcp6,
            Opening.ARP: neighbours.read_arp,
            Opening.DISCOVERY: neighbours.read_discovery,
        }
        self._parsers = [parsers.get(kind) for kind in range(len(Opening) + 1)]

    @property
    def dropped(self) -> int:
        """How many packets went unread because the parsing budget was used up."""
        return self._budget.dropped

    def losses(self) -> str:
        """A clause for the end of a summary, or nothing if every message was read."""
        return f"; {self.dropped:,} messages not parsed in a flood" if self.dropped else ""

    def is_backed_up(self) -> bool:
        return len(self._ready) > MAX_WAITING_EVENTS

    def waiting_at(self, clock: int) -> int:
        """How many events with that clock, or an earlier one, have not been taken."""
        return bisect_right(self._ready, clock, key=attrgetter("clock"))

    def read(self, payloads: Payloads) -> None:
        messages = self._within_budget(payloads.packets, classify(payloads))
        self._segments.begin(payloads)
        goes_on = _may_go_on(payloads, messages)
        starts = self._segments.places[goes_on]
        follows = self._segments.above(np.concatenate([starts, self._reassembly.places()]))
        rows = np.flatnonzero(follows | (messages > 0))
        for first in range(0, len(rows), _PIECE):
            self.keep(self._parse(payloads, rows[first : first + _PIECE], messages, goes_on))
        self._segments.end()
        self.advance(int(payloads.packets["clock"][-1]))

    def advance(self, clock: int) -> None:
        """Let time pass, which ends the wait for the rest of a message."""
        self.keep(self._reassembly.expire(clock))

    def flush(self) -> None:
        self.advance(_END_OF_TIME)

    def take(self, before: int = _END_OF_TIME) -> list[Event]:
        """The events with an earlier clock than that, in order. Each is handed out once."""
        count = bisect_left(self._ready, before, key=attrgetter("clock"))
        taken, self._ready = self._ready[:count], self._ready[count:]
        return taken

    def keep(self, events: list[Event]) -> None:
        """Hold these for `take`, as if they had just been read."""
        if not self._names:
            for event in events:
                if isinstance(event, HttpRequest):
                    event.host = event.path = ""
                elif isinstance(event, DhcpMessage):
                    event.host_name = ""
        self.events += len(events)
        self._ready += events
        for listener in self.listeners if events else ():
            listener(events)

    def _within_budget(self, packets: Records, messages: Array) -> Array:
        if not self._names:
            messages[_NAMES[messages]] = 0
        if len(rows := np.flatnonzero(messages)):
            chosen, kinds = packets.take(rows), messages[rows]
            is_answer = _ANSWERS[kinds] | (chosen["src_port"] == _DNS_PORT)
            messages[rows] *= self._budget.admit(chosen, kinds, is_answer)
        return messages

    def _parse(
        self, payloads: Payloads, rows: Indices, messages: Array, goes_on: Mask
    ) -> list[Event]:
        chosen, kinds, data = payloads.packets.take(rows), messages[rows], payloads.data
        columns = (
            rows,
            kinds,
            payloads.start[rows] - _HEADER_BYTES[kinds],
            payloads.end[rows],
            chosen["payload"],
            self._segments.places[rows] * (_SEGMENTS[kinds] | (kinds == 0)),
        )
        parsers, reassembly, waiting = self._parsers, self._reassembly, self._reassembly.waiting
        events: list[Event] = []
        facts = zip(*(each.tolist() for each in columns), strict=True)
        for origin, (row, kind, start, end, size, place) in zip(
            _origins(chosen), facts, strict=True
        ):
            payload = data[start:end]
            if waiting and origin[1] >= reassembly.next_deadline:
                events += reassembly.expire(origin[1])
            if place:
                if waiting and (completed := reassembly.add(origin, place, payload)) is not None:
                    events += completed
                    continue
                if not kind or self._is_repeat(hash((place, origin[2], payload[:64]))):
                    continue
            if parser := parsers[kind]:
                events += parser(origin, payload)
            elif kind == _TLS:
                if (name := tls.name_in_records(payload)) is not None:
                    events.append(TlsHello(*origin, name))
                elif goes_on[row]:
                    events += self._wait(origin, row, place, payload, _finish_hello)
            elif kind == _REQUEST:
                # More segments would not help a request that the capture itself cut short.
                if (found := self._request(origin, payload, len(payload) < size)) is None:
                    found = self._wait(origin, row, place, payload, self._finish_request)
                events += found
            elif kind == _RESPONSE:
                if waiting:
                    ends = origin[3], origin[2], origin[5], origin[4]
                    events += reassembly.give_up(ends, origin[1])
                events += http.read_response(origin, payload)
            else:
                events += read_echo(origin, payload, size)
        return events

    def _is_repeat(self, segment: int) -> bool:
        if segment in self._seen or segment in self._seen_before:
            return True
        self._seen.add(segment)
        if len(self._seen) == REMEMBERED_SEGMENTS:
            self._seen, self._seen_before = set(), self._seen
        return False

    def _wait(
        self, origin: Origin, row: int, place: int, payload: bytes, finish: Finisher
    ) -> list[Event]:
        pieces = Pieces()
        pieces.add(0, payload)
        for offset, data in self._segments.overtakers(row, origin[2]):
            if offset:
                pieces.add(offset, data)
        return self._reassembly.wait(origin, place, pieces, finish)

    def _finish_request(self, origin: Origin, pieces: Pieces, is_all: bool) -> list[Event] | None:
        return self._request(origin, pieces.opening(), is_all)

    def _request(self, origin: Origin, data: bytes, is_all: bool) -> list[Event] | None:
        if not (request := http.read_request(origin, data, self.judge, is_all)):
            return [] if is_all else None
        return [request, *read_mining(origin, data)] if request.body_bytes else [request]


def _finish_hello(origin: Origin, pieces: Pieces, is_all: bool) -> list[Event] | None:
    if (name := tls.name_in_records(pieces)) is None:
        return [] if is_all else None
    return [TlsHello(*origin, name)]


def _may_go_on(payloads: Payloads, messages: Array) -> Mask:
    """The packets that begin a message which they may not hold whole."""
    hellos = np.flatnonzero(messages == Opening.TLS)
    start = payloads.start[hellos]
    # The record's header and the hello's own come to nine bytes, and the last two give its length.
    length = gather(payloads.data, ">u2", start + 7).astype(np.int64)
    record_length = gather(payloads.data, ">u2", start + 3)
    is_whole = (payloads.end[hellos] - start >= 9 + length) & (record_length >= 4 + length)
    goes_on: Mask = messages == Opening.REQUEST
    goes_on[hellos] = ~is_whole
    return goes_on


def _origins(packets: Records) -> Iterator[Origin]:
    plain = "src_port", "dest_port", "proto", "vlan", "src_mac", "dest_mac"
    return zip(
        packets["time"].tolist(),
        packets["clock"].tolist(),
        numbers(packets["src"]),
        numbers(packets["dest"]),
        *(packets[name].tolist() for name in plain),
        tunnels_of(packets),
        strict=True,
    )
