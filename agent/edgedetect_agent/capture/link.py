"""Finds the network header behind each frame's link-layer headers."""

import numpy as np

from edgedetect_agent.batches.arrays import Array, Indices, among
from edgedetect_agent.batches.keyed import distinct
from edgedetect_agent.capture.frames import Frames, gather, layout
from edgedetect_agent.capture.link_types import (
    ARP_TYPE,
    BY_VERSION,
    COOKED,
    ETHERNET,
    IPV4_TYPE,
    IPV6_TYPE,
    NOT_IP,
    RAW_IP,
    UNKNOWN_LINK,
    Links,
)

_COOKED_2 = 276
# By link type: where the EtherType lies, if anywhere, and the header's size.
_FIXED_HEADERS: dict[int, tuple[int | None, int]] = {
    ETHERNET: (12, 14),
    COOKED: (14, 16),
    _COOKED_2: (0, 20),
    **dict.fromkeys((0, 108), (None, 4)),  # BSD loopback
    **dict.fromkeys((12, 14, RAW_IP, 228, 229), (None, 0)),
}
# By link type: where the length of the sender's address lies, and where the address does.
_COOKED_SENDERS = {COOKED: (5, 6), _COOKED_2: (11, 12)}
_MACS, _MAC_BITS = layout(12, dest=(">u8", 0), src=(">u8", 4)), 2**48 - 1
_NFLOG, _NFLOG_PAYLOAD = 239, 9
_VLAN_TYPES, _MPLS_TYPES, _PPPOE_TYPE = (0x8100, 0x88A8, 0x9100), (0x8847, 0x8848), 0x8864
_MAX_LLC_LENGTH, _SNAP = 1500, 0xAAAA0300
# Real frames nest four or five tags and labels, and NFLOG gives a dozen attributes.
_MAX_DEPTH = 32


def strip_links(frames: Frames) -> Links:
    vlan = np.zeros(len(frames), np.uint32) if frames.vlan is None else frames.vlan.astype("u4")
    links = Links(np.full(len(frames), UNKNOWN_LINK), frames.start.copy(), vlan)
    link_types = _link_types(frames)
    for link_type in link_types:
        own = frames.link_type == link_type
        if link_type in _FIXED_HEADERS:
            # A slice is several times faster to index with.
            at = own if len(link_types) > 1 else slice(None)
            type_at, size = _FIXED_HEADERS[link_type]
            links.kind[at] = (
                BY_VERSION
                if type_at is None
                else gather(frames.data, ">u2", links.offset[at] + type_at)
            )
            links.offset[at] += size
        elif link_type == _NFLOG:
            _strip_nflog(frames, links, np.flatnonzero(own))
        else:
            # Imported late: scapy's layers take a second and 40 MB.
            from edgedetect_agent.capture.rare_links import strip_with_scapy

            strip_with_scapy(frames, links, np.flatnonzero(own), link_type)
    rows = np.flatnonzero(links.kind != IPV4_TYPE)
    for _ in range(_MAX_DEPTH):
        rows = rows[~among(links.kind[rows], (IPV4_TYPE, IPV6_TYPE, ARP_TYPE))]
        rows = rows[links.offset[rows] < frames.start[rows] + frames.captured[rows]]
        if not len(rows):
            break
        rows = _strip_one_header(frames.data, links, rows)
    return links


def read_macs(frames: Frames) -> tuple[Array, Array]:
    """Each frame's source and destination MAC, or 0. A cooked capture keeps only the source."""
    is_ethernet = frames.link_type == ETHERNET
    header = gather(frames.data, _MACS, frames.start)
    src, dest = (header["src"] & _MAC_BITS) * is_ethernet, (header["dest"] >> 16) * is_ethernet
    for link_type, (length_at, address_at) in _COOKED_SENDERS.items():
        if len(rows := np.flatnonzero(frames.link_type == link_type)):
            is_mac = gather(frames.data, "u1", frames.start[rows] + length_at) == 6
            src[rows] = (gather(frames.data, ">u8", frames.start[rows] + address_at) >> 16) * is_mac
    return src, dest


def _link_types(frames: Frames) -> list[int]:
    types = frames.link_type
    found: list[int] = (types[:1] if (types == types[:1]).all() else distinct(types)).tolist()
    return found


def _strip_one_header(data: bytes | bytearray, links: Links, rows: Indices) -> Indices:
    """Returns the rows that had one."""
    kind, offset = links.kind[rows], links.offset[rows]
    first = gather(data, ">u4", offset).astype(np.int64)
    fourth_pair = gather(data, ">u2", offset + 6).astype(np.int64)
    tagged, labelled = among(kind, _VLAN_TYPES), among(kind, _MPLS_TYPES)
    pppoe, bare = kind == _PPPOE_TYPE, kind == BY_VERSION
    snap = (kind >= 0) & (kind <= _MAX_LLC_LENGTH) & (first == _SNAP)
    version = first >> 28
    cases = [
        (tagged, first & 0xFFFF, 4),
        (labelled, np.where(first & 0x100, BY_VERSION, kind), 4),
        (pppoe, np.where(among(fourth_pair, (0x21, 0x57)), BY_VERSION, NOT_IP), 8),
        (snap, fourth_pair, 8),
        (bare, np.select([version == 4, version == 6], [IPV4_TYPE, IPV6_TYPE], NOT_IP), 0),
    ]
    for mask, inner, size in cases:
        links.kind[rows[mask]] = inner[mask]
        links.offset[rows[mask]] += size
    # Id 0 only carries a priority.
    tag = (first >> 16 & 0xFFF).astype(np.uint32)
    named = tagged & (tag != 0)
    links.vlan[rows[named]] = links.vlan[rows[named]] << 16 | tag[named]
    return rows.compress(tagged | labelled | pppoe | snap | bare)


def _strip_nflog(frames: Frames, links: Links, rows: Indices) -> None:
    links.kind[rows] = NOT_IP
    links.offset[rows] += 4
    for _ in range(_MAX_DEPTH):
        rows = rows[links.offset[rows] + 4 <= frames.start[rows] + frames.captured[rows]]
        length = gather(frames.data, "<u2", links.offset[rows])
        kind = gather(frames.data, "<u2", links.offset[rows] + 2)
        # Attributes are in the writer's byte order, and their types are all below 256.
        swapped = kind > 0xFF
        length = np.where(swapped, length.byteswap(), length).astype(np.int64)
        found = np.where(swapped, kind.byteswap(), kind) == _NFLOG_PAYLOAD
        links.offset[rows] += np.where(found, 4, (length + 3) // 4 * 4)
        links.kind[rows[found]] = BY_VERSION
        rows = rows[~found]
