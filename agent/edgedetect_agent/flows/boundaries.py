"""Which packets share a key, and where under one key a new flow begins.

A flow ends when it falls silent, or when a SYN opens another connection on its ports. FIN and RST
end nothing by themselves, so closing packets and their repeats stay with their connection.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from edgedetect_agent.batches.arrays import SECOND, Array, Mask, Records
from edgedetect_agent.batches.keyed import Keys, Runs, hashed
from edgedetect_agent.capture.packets import ACK, FIN, ICMP_REPLIES, RST, SYN, TCP

IDLE_TIMEOUT = 120 * SECOND
# An open connection may rest until its keep-alive, which by default comes after two hours.
OPEN_TCP_TIMEOUT = 7500 * SECOND

# A key's handshake state is one of these, or the latest SYN: its sequence number and its side.
_CLOSED, _UNDER_WAY = -1, -2


def flow_keys(packets: Records) -> tuple[Keys, Mask]:
    """A key that is the same in both directions, and the side of it that sent each packet."""
    sender = hashed(packets["src"], packets["src_port"])
    receiver = hashed(packets["dest"], packets["dest_port"])
    kind = packets["icmp"].astype(np.uint64)
    for version, replies in ICMP_REPLIES.items():
        if len(rows := np.flatnonzero(packets["proto"] == version)):
            types = packets["icmp"][rows] >> 8
            for request, reply in replies.items():
                kind[rows[(types == request) | (types == reply)]] = request << 8
    kind |= packets["proto"].astype(np.uint64) << 16 | packets["vlan"].astype(np.uint64) << 32
    # Packets that a tunnel made up must not join a flow that was seen on the wire itself.
    kind |= packets["tunnel"].astype(np.uint64) << 28
    return hashed(sender + receiver, kind), sender > receiver


class Boundaries(NamedTuple):
    """For each packet: whether it begins a flow, and the state that it leaves behind."""

    begins: Mask
    gap: Array
    handshake: Array
    deadline: Array


def find_boundaries(
    packets: Records, side: Mask, keys: Runs, stored: Mapping[str, Array], known: Mask
) -> Boundaries:
    """`packets` are in runs of one key; `stored` has fields of each key's flow, if `known`."""
    clock, flags = packets["clock"].copy(), packets["flags"].copy()
    gap = clock - keys.previous(clock, stored["end"])
    fresh = gap >= IDLE_TIMEOUT
    fresh[keys.first[~known]] = True

    syn, closing = flags & (SYN | ACK) == SYN, flags & (FIN | RST) != 0
    # A SYN-ACK seen first speaks for the other side's SYN, which may yet come out of order.
    opening = syn | (fresh & (flags & SYN != 0))
    token = packets["sequence"].astype(np.int64) << 1 | (side == syn)
    state = np.where(closing, _CLOSED, np.where(opening, token, _UNDER_WAY))
    decisive = closing | opening | fresh
    carried = ~decisive[keys.first]
    state[keys.first[carried]] = stored["handshake"][carried]
    handshake = state[np.maximum.accumulate(np.arange(len(state)) * (decisive | keys.begins))]

    before = keys.previous(handshake, stored["handshake"])
    # The same SYN again is a retry, and one from the other side a simultaneous open.
    reopened = syn & ((before < 0) | ((before != token) & ((before ^ token) & 1 == 0)))
    is_open = (packets["proto"] == TCP) & (handshake != _CLOSED) & (flags & SYN == 0)
    deadline = clock + np.where(is_open, OPEN_TCP_TIMEOUT, IDLE_TIMEOUT)
    expired = clock >= keys.previous(deadline, np.where(known, stored["deadline"], 0))
    begins = expired | reopened
    return Boundaries(begins, gap * ~begins, handshake, deadline)
