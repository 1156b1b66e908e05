"""Traffic that must raise no incident: allow-list entries and dismissals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edgedetect_agent.addresses import Network, within
from edgedetect_agent.arrays import Mask, Records
from edgedetect_agent.incidents.evidence import FLOOD
from edgedetect_agent.incidents.incident import ANOMALY
from edgedetect_shared.classes import CLASSES

# The `kind` of evidence behind each category.
KINDS = {name: index for index, name in enumerate((*CLASSES, ANOMALY))} | {"DDoS": FLOOD}


@dataclass(frozen=True)
class Rule:
    """Covers traffic that meets every condition given. `until` is in microseconds since 1970."""

    src: Network | None = None
    dest: Network | None = None
    src_port: int | None = None
    dest_port: int | None = None
    category: str | None = None
    until: int | None = None

    def covers(self, evidence: Records) -> Mask:
        mask = np.ones(len(evidence), dtype=bool)
        for field, network in (("src", self.src), ("dest", self.dest)):
            if network is not None:
                mask &= within(evidence[field], network)
        kind = KINDS[self.category] if self.category else None
        for field, value in (
            ("src_port", self.src_port),
            ("dest_port", self.dest_port),
            ("kind", kind),
        ):
            if value is not None:
                mask &= evidence[field] == value
        if self.until is not None:
            mask &= evidence["end_time"] < self.until
        return mask


def covered(rules: Sequence[Rule], evidence: Records) -> Mask:
    mask = np.zeros(len(evidence), dtype=bool)
    for rule in rules if len(evidence) else ():
        mask |= rule.covers(evidence)
    return mask
