"""Turns frames into packets, and accounts for each frame that makes no flow."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from edgedetect_agent.batches.arrays import Array, Gatherer, Mask, Records, among, opaque, select
from edgedetect_agent.capture.clock import FileClock, LiveClock
from edgedetect_agent.capture.files import read_frames
from edgedetect_agent.capture.fragments import Fragments
from edgedetect_agent.capture.frames import MAX_FRAME_BYTES, Frames, gather, layout
from edgedetect_agent.capture.link import read_macs, strip_links
from edgedetect_agent.capture.link_types import UNKNOWN_LINK, Links
from edgedetect_agent.capture.network import Datagrams
from edgedetect_agent.capture.packets import (
    ACK,
    ARP,
    ICMP,
    ICMP6,
    ICMP_REPLIES,
    PACKET,
    SCTP,
    SYN,
    TCP,
    UDP,
)
from edgedetect_agent.capture.tunnels import MAX_TUNNEL_DEPTH, Tunnels

BATCH_PACKETS = 8192
# A chunk of a file is decoded whole, unless its frames are so small that it holds more than this.
_MAX_DECODED = 12_288
_DNS_PORT, _DNS_ANSWER, _NO_SUCH_NAME = 53, 0x8000, 3
_TRANSPORT = layout(
    14,
    src_port=(">u2", 0),
    dest_port=(">u2", 2),
    sequence=(">u4", 4),
    acknowledged=(">u4", 8),
    dns_flags=(">u2", 10),
    words=("u1", 12),
    flags=("u1", 13),
)
_HEADER_BYTES = np.zeros(ARP + 1, dtype=np.int64)
_HEADER_BYTES[[TCP, UDP, SCTP, ICMP, ICMP6]] = 20, 8, 12, 8, 8
# The least of a transport header that tells which flow a packet belongs to.
_KEY_BYTES = np.zeros(ARP + 1, dtype=np.int64)
_KEY_BYTES[[TCP, UDP, SCTP, ICMP, ICMP6]] = 4, 4, 4, 2, 2


class Payloads(NamedTuple):
    """What was captured above the transport header of packet `i` is `data[start[i]:end[i]]`."""

    packets: Records
    data: bytes
    start: Array
    end: Array
    frames: Frames  # the innermost frame of each


class Decoder:
    packet_type = PACKET

    def __init__(
        self,
        clock: FileClock | LiveClock | None = None,
        on_payloads: Callable[[Payloads], None] | None = None,
        is_backed_up: Callable[[], bool] = lambda: False,
    ) -> None:
        """`is_backed_up` tells whether too many events from the payloads are waiting to be read."""
        self._is_backed_up = is_backed_up
        self.frames = 0
        self.skipped: Counter[str] = Counter()
        self._clock = clock or FileClock()
        self.listeners = [on_payloads] if on_payloads else []
        self._fragments = Fragments()
        self._tunnels = Tunnels()

    def read(self, path: Path, batch_packets: int = BATCH_PACKETS) -> Iterator[Records]:
        """A capture's packets, in batches of one size whatever the size of its frames.

        A batch ends early if the listener is backed up.
        """
        batches = Gatherer(batch_packets)
        for frames in read_frames(path):
            for part in frames.split(_MAX_DECODED):
                yield from batches.whole([self.decode(part)])
                if self._is_backed_up():
                    yield from batches.with_rest(())
        yield from batches.with_rest(())

    def decode(self, frames: Frames) -> Records:
        last_byte = frames.start + MAX_FRAME_BYTES
        frames, links, datagrams, packets, is_rest = self._innermost(frames)
        packets["time"], packets["clock"] = frames.time, self._clock.steady(frames.time)
        packets["vlan"] = links.vlan
        packets["src_mac"], packets["dest_mac"] = read_macs(frames)
        key_bytes = _KEY_BYTES[packets["proto"]] * (datagrams.fragment_offset == 0)
        header_bytes = _read_transport(frames, datagrams, packets, key_bytes)
        self._read_more(frames, datagrams, packets, header_bytes)
        usable = np.ones(len(frames), dtype=bool)
        for reason, mask in (
            ("unknown link type", links.kind == UNKNOWN_LINK),
            ("later fragments of tunnels", is_rest),
            ("cut short", datagrams.offset + key_bytes > datagrams.captured_end),
            ("not IP", ~datagrams.found),
            ("malformed", datagrams.malformed | (datagrams.offset + key_bytes > datagrams.end)),
        ):
            self._count(reason, usable & mask)
            usable &= ~mask
        self._count("ARP", usable & (packets["proto"] == ARP))
        self.frames += len(frames)
        if len(rows := np.flatnonzero(usable & packets["fragment"])):
            parts = packets.take(rows)
            self._fragments.complete(
                parts, datagrams.identity[rows], datagrams.fragment_offset[rows], header_bytes[rows]
            )
            opaque(packets)[rows] = opaque(parts)
        if not usable.all():
            packets = select(packets, usable)
        if self.listeners and len(packets):
            start = datagrams.offset + header_bytes
            end = np.minimum(np.minimum(datagrams.end, datagrams.captured_end), last_byte)
            # A later fragment begins in the middle of a message.
            end[datagrams.fragment_offset > 0] = 0
            if len(packets) < len(frames):
                frames, start, end = frames.select(usable), start[usable], end[usable]
            for listener in self.listeners:
                listener(Payloads(packets, frames.data, start, end, frames))
        return packets

    def _innermost(self, frames: Frames) -> tuple[Frames, Links, Datagrams, Records, Mask]:
        """Reads up to the innermost network header. The mask marks later fragments of tunnels."""
        packets = np.zeros(len(frames), dtype=self.packet_type)
        is_rest = np.zeros(len(frames), dtype=bool)
        links = strip_links(frames)
        datagrams = Datagrams(frames, links, packets)
        for depth in range(MAX_TUNNEL_DEPTH):
            opened = self._tunnels.open(frames, datagrams, packets, is_rest, depth)
            if opened is None:
                break
            frames, packets = opened
            links = strip_links(frames)
            datagrams = Datagrams(frames, links, packets)
        return frames, links, datagrams, packets, is_rest

    def summary(self) -> str:
        in_flows = self.frames - self.skipped.total()
        reasons = "".join(f", {count:,} {reason}" for reason, count in self.skipped.most_common())
        return f"{self.frames:,} packets: {in_flows:,} in flows{reasons}"

    def _read_more(
        self, frames: Frames, datagrams: Datagrams, packets: Records, header_bytes: Array
    ) -> None:
        """A subclass fills in here the fields that its `packet_type` adds."""

    def _count(self, reason: str, mask: Array) -> None:
        if count := int(np.count_nonzero(mask)):
            self.skipped[reason] += count


def _read_transport(
    frames: Frames, datagrams: Datagrams, packets: Records, key_bytes: Array
) -> Array:
    """Fills in the packets, and returns the size of each transport header."""
    header, proto = gather(frames.data, _TRANSPORT, datagrams.offset), packets["proto"].copy()
    visible = np.minimum(datagrams.end, datagrams.captured_end) - datagrams.offset
    has_ports, is_icmp = key_bytes == 4, key_bytes == 2
    first_pair = header["src_port"].astype(np.uint16)
    packets["src_port"] = first_pair * has_ports
    packets["dest_port"] = header["dest_port"] * has_ports
    packets["icmp"] = first_pair * is_icmp

    whole_tcp = has_ports & (proto == TCP) & (visible >= _TRANSPORT.itemsize)
    packets["flags"] = flags = header["flags"] * whole_tcp
    reply = flags & (SYN | ACK) == SYN | ACK
    packets["sequence"] = (
        np.where(reply, header["acknowledged"] - 1, header["sequence"]) * whole_tcp
    )

    dns = has_ports & (proto == UDP) & (first_pair == _DNS_PORT) & (visible >= 12)
    dns &= header["dns_flags"] & _DNS_ANSWER != 0
    packets["dns_failure"] = dns & (header["dns_flags"] & 0xF == _NO_SUCH_NAME)
    if is_icmp.any():
        for version, replies in ICMP_REPLIES.items():
            rows = np.flatnonzero(is_icmp & (proto == version))
            reply[rows] = among(first_pair[rows] >> 8, replies.values())
    packets["reply"] |= reply | dns

    size: Array = np.maximum(
        _HEADER_BYTES[proto] * (key_bytes > 0), (header["words"] >> 4) * 4 * whole_tcp
    )
    packets["payload"] = (datagrams.end - datagrams.offset - size).clip(min=0)
    return size
