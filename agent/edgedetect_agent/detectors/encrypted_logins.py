"""Password guessing in SSH and remote desktop, where only a connection's size shows the verdict.

The model finds quick guessing. This also finds guessing that takes hours, or moves between hosts.
"""

import numpy as np

from edgedetect_agent.batches.arrays import SECOND, Mask, Records, among, select
from edgedetect_agent.capture.packets import FIN, RST, TCP
from edgedetect_agent.detectors.findings import Findings
from edgedetect_agent.detectors.from_events import flows_as_events
from edgedetect_agent.detectors.guessing import GUESSING_KINDS, GuessedService, GuessingLedger
from edgedetect_agent.detectors.interface import Detector, FlowBatch, Surroundings
from edgedetect_agent.protocols.recent import Recent

SSH_PORT, RDP_PORT = 22, 3389
_SERVICES = {
    SSH_PORT: GuessedService("SSH", "SSH connections that ended at the login"),
    RDP_PORT: GuessedService(
        "remote desktop", "remote desktop connections that ended at the login"
    ),
}
# An SSH server sends its banner, two or three packets of key exchange, its acceptance of the
# service and a refusal for each try. Opening a channel and running a command takes more than this.
_SSH_LOGIN_PACKETS = range(5, 10)
# Servers wait about two seconds before they refuse a password.
_SSH_REFUSAL_SECONDS = 1
# The certificate and the exchange of credentials take a few kilobytes, and a desktop far more.
_LOGIN_BYTES, _SESSION_BYTES = 8_000, 50_000


class EncryptedLogins(Detector):
    name = "encrypted logins"
    kinds = GUESSING_KINDS

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._ledger = GuessingLedger()
        self._judged = Recent[bool](4096, 86_400 * SECOND)

    def on_flows(self, batch: FlowBatch) -> Findings:
        flows = batch.snapshots
        flows = select(flows, among(flows["dest_port"], _SERVICES) & (flows["proto"] == TCP))
        if not len(flows):
            return
        succeeded = flows["fwd_bytes"] + flows["bwd_bytes"] >= _SESSION_BYTES
        judged = succeeded | _ended_at_login(flows)
        flows, succeeded = select(flows, judged), succeeded[judged]
        verdicts = zip(
            flows_as_events(flows), flows["id"].tolist(), succeeded.tolist(), strict=True
        )
        for attempt, flow, is_session in verdicts:
            if not self._judged.get(flow, attempt.clock):
                self._judged.put(flow, attempt.clock, True)
                judge = self._ledger.succeeded if is_session else self._ledger.failed
                if finding := judge(attempt, _SERVICES[attempt.dest_port]):
                    yield finding


def _ended_at_login(flows: Records) -> Mask:
    closed = (flows["fwd_flags"] | flows["bwd_flags"]) & (FIN | RST) != 0
    answers = flows["bwd_data_packets"]
    ssh = among(answers, _SSH_LOGIN_PACKETS) & (flows["gap_max"] >= _SSH_REFUSAL_SECONDS)
    # A monitor stops after the negotiation or the certificate, and sends no credentials.
    desktop = (answers >= 4) & (flows["fwd_data_packets"] >= 4)
    is_login = np.where(flows["dest_port"] == SSH_PORT, ssh, desktop)
    mask: Mask = closed & is_login & (flows["bwd_bytes"] < _LOGIN_BYTES)
    return mask
