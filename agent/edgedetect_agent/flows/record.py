"""What the table keeps of a flow, and the statistics that follow from it.

Here `src` and forward mean whoever sent the first packet that was seen. If that packet was an
answer, `reply` is set and the initiator is `dest`.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from edgedetect_agent.batches.addresses import ADDRESS
from edgedetect_agent.batches.arrays import SECOND, Array, Mask, Records
from edgedetect_agent.capture.packets import RST, SYN

# The least payload of each size class but the first, which is for empty packets.
SIZE_CLASS_EDGES = (1, 32, 64, 128, 256, 512, 1024)
SIZE_CLASSES = tuple(f"size_class_{index}" for index in range(len(SIZE_CLASS_EDGES) + 1))
COUNTS = (
    "fwd_packets",
    "bwd_packets",
    "fwd_data_packets",
    "bwd_data_packets",
    "turns",  # how often payload changed direction
    "syn_packets",
    "fin_packets",
    "rst_packets",
    "psh_packets",
    "fragments",
    "dns_failures",
    *SIZE_CLASSES,
)
# Copied from the first packet.
OPENING: tuple[str, ...] = (
    "src",
    "dest",
    "vlan",
    "src_port",
    "dest_port",
    "proto",
    "icmp",
    "reply",
)
OPENING += ("src_mac", "dest_mac", "ttl", "tunnel", "tunnel_src")

FLOW = np.dtype(
    [
        ("id", "i8"),  # the ordinal of its first packet
        ("start_time", "i8"),  # as stamped
        ("end_time", "i8"),
        ("start", "i8"),  # on the steady clock, like all that follow
        ("end", "i8"),
        ("clock", "i8"),  # when it is due to be scored; in a snapshot, when it was
        ("deadline", "i8"),  # when it expires unless another packet comes
        ("handshake", "i8"),  # see boundaries.py
        ("src", ADDRESS),
        ("dest", ADDRESS),
        ("tunnel_src", ADDRESS),
        ("src_mac", "u8"),
        ("dest_mac", "u8"),
        ("fwd_bytes", "i8"),
        ("bwd_bytes", "i8"),
        ("size_squares", "f8"),
        ("gap_squares", "f8"),  # in seconds
        ("recent_bytes", "i8"),  # since the snapshot before
        ("recent_packets", "u4"),
        ("look", "u4"),  # 0 in the first snapshot, and higher with age; see scoring_times.py
        ("gap_max", "f4"),
        ("fwd_size_max", "u4"),
        ("bwd_size_max", "u4"),
        *((name, "u4") for name in COUNTS),
        ("vlan", "u4"),
        ("src_port", "u2"),
        ("dest_port", "u2"),
        ("proto", "u2"),
        ("icmp", "u2"),
        ("ttl", "u1"),
        ("tunnel", "u1"),
        ("first_flags", "u1"),
        ("fwd_flags", "u1"),  # every TCP flag seen in that direction
        ("bwd_flags", "u1"),
        ("reply", "?"),
        ("src_side", "?"),  # which end of the symmetric key `src` is
        ("speaker", "i1"),  # who last sent payload: 1 forward, -1 backward, 0 nobody
    ],
    align=True,
)


def counts_of(flows: Records) -> Array:
    """A view with a column for each of COUNTS, which lie side by side in a record."""
    first = flows[COUNTS[0]]
    return as_strided(first, (len(flows), len(COUNTS)), (*first.strides, first.itemsize))


def packet_count(flows: Records) -> Array:
    count: Array = flows["fwd_packets"].astype(np.int64) + flows["bwd_packets"]
    return count


def is_unanswered(flows: Records) -> Mask:
    mask: Mask = flows["bwd_packets"] == 0
    return mask


def is_refused(flows: Records) -> Mask:
    """Answered with a reset, and with nothing to suggest that a connection ever stood."""
    mask: Mask = (flows["bwd_flags"] & (SYN | RST) == RST) & (flows["bwd_bytes"] == 0)
    return mask


def statistics(flows: Records) -> dict[str, Array]:
    """Durations in seconds, sizes in payload bytes, entropy in bits over the size classes."""
    packets = packet_count(flows)
    gaps = np.maximum(packets - 1, 1)
    duration = (flows["end"] - flows["start"]) / SECOND
    size_mean, gap_mean = (flows["fwd_bytes"] + flows["bwd_bytes"]) / packets, duration / gaps
    shares = np.array([flows[name] for name in SIZE_CLASSES]) / packets
    return {
        "duration": duration,
        "size_mean": size_mean,
        "size_std": _deviation(flows["size_squares"] / packets, size_mean),
        "size_entropy": abs((shares * np.log2(shares + (shares == 0))).sum(axis=0)),
        "gap_mean": gap_mean,
        "gap_std": _deviation(flows["gap_squares"] / gaps, gap_mean),
        "gap_max": flows["gap_max"],
    }


def _deviation(mean_square: Array, mean: Array) -> Array:
    variance = mean_square - mean**2
    # Below this, all that is left is rounding, which varies with batch size.
    deviation: Array = np.sqrt(variance * (variance > mean_square * 1e-10))
    return abs(deviation)
