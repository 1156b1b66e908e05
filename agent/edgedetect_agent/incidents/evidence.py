"""Which scored flows count against whom, and how much it takes to raise an incident."""

from typing import NamedTuple

import numpy as np

from edgedetect_agent.addresses import ADDRESS
from edgedetect_agent.arrays import SECOND, Array, Records
from edgedetect_agent.flows.record import is_refused, is_unanswered
from edgedetect_agent.keyed import hashed
from edgedetect_shared.classes import BENIGN, BOT, BRUTE_FORCE, DDOS, DOS, PORT_SCAN, WEB_ATTACK


class Threshold(NamedTuple):
    """An incident takes this much evidence against one subject within this window."""

    evidence: int
    window: int


# A flood is one kind, filed under its victim: the number of sources decides its class later.
FLOOD = DOS
THRESHOLDS = {
    FLOOD: Threshold(50, 60 * SECOND),
    PORT_SCAN: Threshold(10, 600 * SECOND),
    BRUTE_FORCE: Threshold(8, 600 * SECOND),
    WEB_ATTACK: Threshold(20, 600 * SECOND),
    BOT: Threshold(20, 3600 * SECOND),
}
MIN_CONFIDENCE = 0.8
# A flood may be a single flow, so its packets count as well.
_FLOOD_PACKETS_A_UNIT = 20

_COPIED = "id", "clock", "start_time", "end_time", "src", "dest", "vlan"
_COPIED_SMALL = "src_port", "dest_port", "proto", "icmp"
EVIDENCE = np.dtype(
    [
        *((name, "i8") for name in _COPIED[:4]),
        ("src", ADDRESS),
        ("dest", ADDRESS),
        ("subject", "u8"),
        ("weight", "i8"),
        ("packets", "i8"),
        ("bytes", "i8"),
        ("confidence", "f4"),
        ("vlan", "u4"),
        *((name, "u2") for name in _COPIED_SMALL),
        ("kind", "u1"),
        ("first_look", "?"),
        ("refused", "?"),
        ("unanswered", "?"),
    ]
)


def find_evidence(flows: Records, probabilities: Array) -> Records:
    """A record for each snapshot that the model takes for an attack."""
    confidence = 1 - probabilities[:, BENIGN]
    rows = np.flatnonzero(confidence >= MIN_CONFIDENCE)
    flows, scores = flows.take(rows), probabilities[rows]
    scores[:, FLOOD] += scores[:, DDOS]
    scores[:, [BENIGN, DDOS]] = 0
    evidence = np.zeros(len(rows), dtype=EVIDENCE)
    for name in _COPIED + _COPIED_SMALL:
        evidence[name] = flows[name]
    evidence["kind"] = kind = scores.argmax(axis=1)
    flood = kind == FLOOD
    evidence["subject"] = hashed(np.where(flood[:, None], flows["dest"], flows["src"]), kind)
    evidence["weight"] = 1 + flood * (flows["recent_packets"] // _FLOOD_PACKETS_A_UNIT)
    evidence["packets"], evidence["bytes"] = flows["recent_packets"], flows["recent_bytes"]
    evidence["confidence"], evidence["first_look"] = confidence[rows], flows["look"] == 0
    evidence["refused"], evidence["unanswered"] = is_refused(flows), is_unanswered(flows)
    return evidence
