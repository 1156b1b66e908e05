"""The headers of the latest packets, from which each new incident gets a small capture."""

from collections import deque
from collections.abc import Callable, Iterable
from ipaddress import ip_network
from typing import NamedTuple

import numpy as np

from edgedetect_agent.batches.addresses import ADDRESS, from_number, numbers, to_number, within
from edgedetect_agent.batches.arrays import SECOND, Mask, Records, opaque, untouched
from edgedetect_agent.capture.decoder import Payloads
from edgedetect_agent.capture.frames import gather
from edgedetect_agent.capture.packets import ACK, ARP
from edgedetect_agent.capture.pcapng_writer import CommentedFrame, to_pcapng
from edgedetect_agent.incidents.incident import Incident
from edgedetect_agent.protocols.events import Event, HttpRequest, NameAnswer, NameQuery, TlsHello

# 3 MB, and 1 MB for the names.
MAX_PACKETS, MAX_NAMED = 16_384, 2048
# A batch is at most a quarter of a second. These keep a download's long packets and bare
# acknowledgements from pushing out everything else, and a flood from slowing the capture.
MAX_BULK_OF_A_BATCH, MAX_OF_A_BATCH, _LEAST_BULK_BYTES = 256, 2048, 1000
# A capture holds this many packets from before the alert, and as many from the seconds after it.
PACKETS_EACH_SIDE, SECONDS_BEFORE, SECONDS_AFTER = 500, 60, 10
# When more incidents than this are raised within those seconds, the rest get no capture.
MAX_WAITING = 16
# Ethernet with two tags, IPv6, and TCP with all its options. Frames are read in halves of this.
_HEADER_BYTES = 128
# By the size of the headers, what blanks all that follows them.
_MASKS = np.tri(_HEADER_BYTES + 1, _HEADER_BYTES, -1, dtype="u1") * np.uint8(255)
_KEPT = np.dtype(
    [
        ("number", "i8"),  # counts from 1, and is 0 in an unused place
        ("time", "i8"),
        ("src", ADDRESS),
        ("dest", ADDRESS),
        ("src_mac", "u8"),
        ("wire_length", "u4"),
        ("src_port", "u2"),
        ("link_type", "u2"),
        ("size", "u1"),
        ("headers", "u1", _HEADER_BYTES),
    ]
)
_NAMED = frozenset((NameQuery, NameAnswer, TlsHello, HttpRequest))


class _Waiting(NamedTuple):
    due: int
    incident: Incident
    last_number: int
    before: list[CommentedFrame]


class RecentPackets:
    """Hands `keep` a capture when an incident is raised, and a longer one some seconds later."""

    def __init__(self, keep: Callable[[Incident, bytes], None]) -> None:
        self._keep = keep
        self._ring: Records = untouched(MAX_PACKETS, _KEPT)
        self._count = 0
        self._named: deque[Event] = deque(maxlen=MAX_NAMED)
        self._times_of_new_names: list[int] = []
        self._waiting: deque[_Waiting] = deque()

    def add(self, payloads: Payloads) -> None:
        packets, frames = payloads.packets, payloads.frames
        is_bulk = (packets["payload"] > _LEAST_BULK_BYTES) & ~packets["reply"]
        is_bulk |= (packets["flags"] == ACK) & (packets["payload"] == 0)
        is_bulk[-MAX_BULK_OF_A_BATCH:] = False
        # A hello with a post-quantum key, or a request with cookies, is as long as a download's.
        if is_bulk.any():
            is_bulk &= ~np.isin(packets["time"], self._times_of_new_names)
        self._times_of_new_names.clear()
        rows = np.flatnonzero(~is_bulk)[-MAX_OF_A_BATCH:]
        kept, chosen = np.empty(len(rows), dtype=_KEPT), packets.take(rows)
        for name in ("time", "src", "dest", "src_mac", "src_port"):
            kept[name] = chosen[name]
        start = frames.start[rows]
        size = np.minimum(payloads.start[rows] - start, frames.captured[rows]).clip(
            0, _HEADER_BYTES
        )
        kept["size"], half = size, _HEADER_BYTES // 2
        for at in (0, half):
            read = gather(frames.data, f"V{half}", start + at).view("u1").reshape(-1, half)
            kept["headers"][:, at : at + half] = read & _MASKS[size, at : at + half]
        kept["wire_length"], kept["link_type"] = frames.wire_length[rows], frames.link_type[rows]
        kept["number"] = self._count + 1 + np.arange(len(rows))
        opaque(self._ring)[kept["number"] % MAX_PACKETS] = opaque(kept)
        self._count += len(rows)

    def add_names(self, events: Iterable[Event]) -> None:
        """Call it before `add` is given the packets that the events were read from."""
        named = [event for event in events if type(event) in _NAMED]
        self._named.extend(named)
        self._times_of_new_names += [event.time for event in named]

    def follow(self, news: Iterable[Incident], clock: int) -> None:
        """Take the incidents that were just raised or closed, and let time pass up to `clock`."""
        while self._waiting and self._waiting[0].due <= clock:
            self._complete(self._waiting.popleft())
        for incident in news:
            if not incident.closed and len(self._waiting) < MAX_WAITING:
                before = self._frames(self._packets_of(incident, 0)[-PACKETS_EACH_SIDE:])
                due = clock + SECONDS_AFTER * SECOND
                self._waiting.append(_Waiting(due, incident, self._count, before))
                if before:
                    self._keep(incident, to_pcapng(before))

    def flush(self) -> None:
        while self._waiting:
            self._complete(self._waiting.popleft())

    def _complete(self, waiting: _Waiting) -> None:
        after = self._packets_of(waiting.incident, waiting.last_number)[:PACKETS_EACH_SIDE]
        if len(after):
            frames = waiting.before + self._frames(after)
            self._keep(waiting.incident, to_pcapng(frames))

    def _packets_of(self, incident: Incident, after_number: int) -> Records:
        ring = self._ring
        one, other = ip_network(incident.src_net), ip_network(incident.dest_net)
        own: Mask = within(ring["src"], one) & within(ring["dest"], other)
        own |= within(ring["src"], other) & within(ring["dest"], one)
        if incident.src_mac and (incident.proto == ARP or not incident.src_ip):
            own |= ring["src_mac"] == int(incident.src_mac.replace(":", ""), 16)
        if one.num_addresses == other.num_addresses == 1:
            source, target = to_number(one.network_address), to_number(other.network_address)
            answers = [
                event.time
                for event in self._named
                if type(event) is NameAnswer and event.dest == source and target in event.addresses
            ]
            own |= np.isin(ring["time"], answers) & within(ring["dest"], one)
        own &= ring["number"] > after_number
        own &= ring["time"] >= incident.start - SECONDS_BEFORE * SECOND
        rows = np.flatnonzero(own)
        return ring.take(rows[ring["number"][rows].argsort()])

    def _frames(self, packets: Records) -> list[CommentedFrame]:
        named = {(event.time, event.src, event.src_port): event for event in self._named}
        keys = zip(
            packets["time"].tolist(),
            numbers(packets["src"]),
            packets["src_port"].tolist(),
            strict=True,
        )
        return [
            CommentedFrame(
                key[0],
                int(packet["link_type"]),
                int(packet["wire_length"]),
                packet["headers"][: packet["size"]].tobytes(),
                _comment(named.get(key)),
            )
            for key, packet in zip(keys, packets, strict=True)
        ]


def _comment(event: Event | None) -> str:
    match event:
        case NameQuery():
            return f"{event.service} question: {event.name}"
        case NameAnswer():
            found = ", ".join(str(from_number(each)) for each in event.addresses[:8])
            return f"{event.service} answer: {event.name} has {found or 'no address'}"
        case TlsHello() if event.server_name:
            return f"Server name: {event.server_name}"
        case HttpRequest():
            return f"HTTP request: {event.method} {event.host}{event.path}"
    return ""
