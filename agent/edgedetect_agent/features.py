"""The model's inputs: a flow's own numbers beside its hosts' context.

No address and no fingerprint of a system or a tool is among them.
"""

from collections.abc import Iterator

import numpy as np

from edgedetect_agent import decay
from edgedetect_agent.arrays import Array, Records, Strides
from edgedetect_agent.capture.packets import ACK, ARP, FIN, ICMP, ICMP6, SYN, TCP, UDP
from edgedetect_agent.context import HostContext
from edgedetect_agent.flows.record import FLOW, is_refused, statistics

# Raise the number with any change to what a column means: models and samples are bound to it.
FEATURE_SET = "flows-1"


def _own_columns(flows: Records) -> dict[str, Array]:
    proto, measured = flows["proto"], statistics(flows)
    counts = "fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes", "turns", "fragments", "look"
    return {
        "tcp": proto == TCP,
        "udp": proto == UDP,
        "icmp": (proto == ICMP) | (proto == ICMP6),
        "arp": proto == ARP,
        "reply": flows["reply"],
        "opened": flows["first_flags"] & (SYN | ACK) == SYN,
        "accepted": flows["bwd_flags"] & SYN != 0,
        "refused": is_refused(flows),
        "closed": (flows["fwd_flags"] | flows["bwd_flags"]) & FIN != 0,
        **{name: flows[name] for name in counts},
        **{name: measured[name] for name in ("size_mean", "size_std", "size_entropy")},
        **{f"{name}_ms": measured[name] * 1000 for name in ("duration", "gap_mean", "gap_std")},
    }


class Featurizer:
    def __init__(self) -> None:
        self._context = HostContext()
        self._strides = Strides(decay.STRIDE)

    def rows(self, snapshots: Records) -> Iterator[tuple[Records, Array]]:
        """The snapshots in pieces, each with its float32 rows of COLUMNS."""
        for piece, stride_ends in self._strides.cut(snapshots):
            columns = _own_columns(piece) | self._context.observe(piece)
            if stride_ends:
                self._context.evict()
            yield piece, np.array(list(columns.values()), dtype=np.float32).T


def _column_names() -> tuple[str, ...]:
    example = np.ones(1, dtype=FLOW)
    return tuple(_own_columns(example) | HostContext().observe(example))


COLUMNS = _column_names()
