"""IPv4, IPv6 and ARP headers."""

import numpy as np

from edgedetect_agent.batches.addresses import IPV4_PREFIX
from edgedetect_agent.batches.arrays import Array, Indices, Mask, Records, among
from edgedetect_agent.capture.frames import Frames, gather, layout
from edgedetect_agent.capture.link_types import ARP_TYPE, IPV4_TYPE, IPV6_TYPE, Links
from edgedetect_agent.capture.packets import ARP

_IPV4 = layout(
    20,
    first=("u1", 0),
    length=(">u2", 2),
    id=(">u2", 4),
    fragment=(">u2", 6),
    ttl=("u1", 8),
    proto=("u1", 9),
    src=(">u4", 12),
    dest=(">u4", 16),
)
_IPV6 = layout(
    40,
    first=("u1", 0),
    length=(">u2", 4),
    next=("u1", 6),
    ttl=("u1", 7),
    src=("2>u8", 8),
    dest=("2>u8", 24),
)
_EXTENSION = layout(8, next=("u1", 0), length=("u1", 1), fragment=(">u2", 2), id=(">u4", 4))
_ARP = layout(28, kinds=(">u4", 2), operation=(">u2", 6), src=(">u4", 14), dest=(">u4", 24))
_IPV4_OVER_ETHERNET, _ARP_REPLY = 0x0800_06_04, 2
_FRAGMENT_HEADER, _AUTHENTICATION_HEADER = 44, 51
_EXTENSION_HEADERS = (0, 43, _FRAGMENT_HEADER, _AUTHENTICATION_HEADER, 60)
# RFC 8200 allows each kind once, and destination options twice.
_MAX_EXTENSIONS = 12
_ALL = slice(None)


class Datagrams:
    """Reads addresses and protocol into `packets`, and notes where each transport header lies."""

    def __init__(self, frames: Frames, links: Links, packets: Records) -> None:
        self._data, self._packets = frames.data, packets
        self._on_wire = frames.start + frames.wire_length
        self.captured_end: Array = frames.start + frames.captured
        self._ipv4(links)
        # Nearly all frames are IPv4, so it is faster to read all as such and then undo the others.
        if len(others := (links.kind != IPV4_TYPE).nonzero()[0]):
            self._undo(others, links)
            for kind, read in ((IPV6_TYPE, self._ipv6), (ARP_TYPE, self._arp)):
                if len(rows := others[links.kind[others] == kind]):
                    self.found[rows] = True
                    read(rows)

    def _ipv4(self, links: Links) -> None:
        header, packets = gather(self._data, _IPV4, links.offset), self._packets
        first, fragment = header["first"].copy(), header["fragment"].astype(np.int64)
        size = (first & 0xF) << 2
        self.offset: Array = links.offset + size
        self.end: Array = self._stated_end(_ALL, links.offset, header["length"].astype(np.int64))
        self.found: Mask = np.ones(len(packets), dtype=bool)
        self.malformed: Mask = (first >> 4 != 4) | (size < 20)
        self._set_ipv4_addresses(_ALL, header)
        packets["proto"], packets["ttl"] = header["proto"], header["ttl"]
        packets["fragment"] = fragment & 0x3FFF != 0
        self.fragment_offset: Array = (fragment & 0x1FFF) << 3
        self.identity: Array = header["proto"].astype(np.int64) << 16 | header["id"]

    def _undo(self, rows: Indices, links: Links) -> None:
        self.offset[rows], self.end[rows] = links.offset[rows], self._on_wire[rows]
        for column in (self.found, self.malformed, self.fragment_offset, self.identity):
            column[rows] = 0
        for name in ("src", "dest", "proto", "ttl", "fragment"):
            self._packets[name][rows] = 0

    def _ipv6(self, rows: Indices) -> None:
        packets = self._packets
        header = gather(self._data, _IPV6, self.offset[rows])
        self.offset[rows] += _IPV6.itemsize
        self.end[rows] = self._stated_end(rows, self.offset[rows], header["length"])
        self.malformed[rows] = header["first"] >> 4 != 6
        packets["src"][rows], packets["dest"][rows] = header["src"], header["dest"]
        packets["proto"][rows], packets["ttl"][rows] = header["next"], header["ttl"]
        for _ in range(_MAX_EXTENSIONS):
            chained = among(packets["proto"][rows], _EXTENSION_HEADERS)
            rows = rows[chained & (self.fragment_offset[rows] == 0)]
            if not len(rows):
                break
            self._skip_extension(rows)

    def _skip_extension(self, rows: Indices) -> None:
        header, kind = (
            gather(self._data, _EXTENSION, self.offset[rows]),
            self._packets["proto"][rows],
        )
        length, split = header["length"].astype(np.int64), kind == _FRAGMENT_HEADER
        self.offset[rows] += np.select(
            [split, kind == _AUTHENTICATION_HEADER], [8, (length + 2) * 4], (length + 1) * 8
        )
        self._packets["proto"][rows] = header["next"]
        self._packets["fragment"][rows[split]] = header["fragment"][split] & 0xFFF9 != 0
        self.fragment_offset[rows[split]] = header["fragment"][split] & 0xFFF8
        self.identity[rows[split]] = header["id"][split]

    def _arp(self, rows: Indices) -> None:
        header = gather(self._data, _ARP, self.offset[rows])
        self.offset[rows] += _ARP.itemsize
        self.end[rows] = self.offset[rows]
        self.malformed[rows] = header["kinds"] != _IPV4_OVER_ETHERNET
        self._set_ipv4_addresses(rows, header)
        self._packets["proto"][rows] = ARP
        self._packets["reply"][rows] = header["operation"] == _ARP_REPLY

    def _stated_end(self, rows: Indices | slice, start: Array, length: Array) -> Array:
        # The stated length leaves out padding. It is 0 where the card was to split the segment.
        return np.where(length == 0, self._on_wire[rows], start + length)

    def _set_ipv4_addresses(self, rows: Indices | slice, header: Records) -> None:
        for side in ("src", "dest"):
            self._packets[side][:, 1][rows] = header[side].astype(np.uint64) | IPV4_PREFIX
