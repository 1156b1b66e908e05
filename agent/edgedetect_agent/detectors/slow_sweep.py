"""An outside host that tries a remote-access port on one local host after another, for hours.

The model's sums fade within minutes. Nothing outside has a reason to try these ports on hosts
that do not answer, so a few such tries are enough.
"""

from edgedetect_agent.batches.arrays import SECOND, among, select
from edgedetect_agent.capture.packets import ACK, SYN, TCP
from edgedetect_agent.detectors.categories import SCAN
from edgedetect_agent.detectors.evidence import EvidenceTable, remember
from edgedetect_agent.detectors.findings import FindingKind, Findings
from edgedetect_agent.detectors.from_events import finding_from, flows_as_events
from edgedetect_agent.detectors.interface import Detector, FlowBatch, Surroundings
from edgedetect_shared.model.classes import BENIGN

HOSTS, WINDOW = 8, 6 * 3600 * SECOND
# Tries that come closer together than this are the model's to find.
SLOW_PAUSE = 10 * SECOND
# SSH, telnet, Windows networking, SQL Server, remote desktop, Android debugging and VNC.
PORTS = (22, 23, 135, 139, 445, 1433, 2323, 3389, 5555, 5900)
SLOW_SWEEP = FindingKind(
    SCAN, "A slow sweep: {service} on {target} in {span}", HOSTS, WINDOW, quiet=WINDOW
)


class SlowSweep(Detector):
    name = "slow sweep"
    kinds = (SLOW_SWEEP,)

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._targets = EvidenceTable[dict[int, int]](dict, WINDOW)

    def on_flows(self, batch: FlowBatch) -> Findings:
        flows = batch.snapshots
        tries = (flows["proto"] == TCP) & (flows["first_flags"] & (SYN | ACK) == SYN)
        tries &= (flows["look"] == 0) & (flows["bwd_flags"] & SYN == 0)
        tries &= among(flows["dest_port"], PORTS) & (batch.predicted == BENIGN)
        tries &= batch.hosts["dest_local"] & ~batch.hosts["src_local"]
        if not tries.any():
            return
        for attempt in flows_as_events(select(flows, tries)):
            targets = self._targets.visit(attempt.src, attempt.clock)
            if attempt.dest not in targets:
                # By their stamps, since a file that was joined from parts may be out of order.
                is_slow = all(abs(attempt.time - each) >= SLOW_PAUSE for each in targets.values())
                remember(targets, attempt.dest, attempt.time, 2 * HOSTS)
                yield finding_from(attempt, SLOW_SWEEP, "", flows=1, weight=int(is_slow))
