"""A flood of ICMP errors, as in BlackNurse, which keeps a firewall's processor busy.

The model takes errors for a victim's answers. A real host limits their rate, Linux to 1,000 a
second, so far more than that are no answers.
"""

from edgedetect_agent.batches.arrays import SECOND, among, select
from edgedetect_agent.capture.packets import ICMP, ICMP6
from edgedetect_agent.detectors.categories import DENIAL_OF_SERVICE
from edgedetect_agent.detectors.findings import FindingKind, Findings, findings_from_flows
from edgedetect_agent.detectors.interface import Detector, FlowBatch
from edgedetect_agent.flows.roles import Outcomes

PACKETS, PACKETS_A_SECOND = 3000, 3000
ERROR_FLOOD = FindingKind(
    DENIAL_OF_SERVICE,
    "A flood of ICMP errors: {packets} from {source} to {target} in {span}",
    filed_under_target=True,
)


class ErrorFlood(Detector):
    name = "error flood"
    kinds = (ERROR_FLOOD,)

    def on_flows(self, batch: FlowBatch) -> Findings:
        flows = batch.snapshots
        flows = select(flows, flows["fwd_packets"] >= PACKETS)
        if len(flows := select(flows, among(flows["proto"], (ICMP, ICMP6)))):
            seconds = (flows["end"] - flows["start"]) / SECOND
            quick = flows["fwd_packets"] >= PACKETS_A_SECOND * seconds
            yield findings_from_flows(
                select(flows, quick & Outcomes(flows).icmp_error), ERROR_FLOOD
            )
