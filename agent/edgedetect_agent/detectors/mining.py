"""Cryptocurrency mining: a mining protocol in the clear, or a session with a well-known pool."""

from collections.abc import Sequence

from edgedetect_agent.batches.addresses import from_number
from edgedetect_agent.batches.arrays import SECOND, among, select
from edgedetect_agent.capture.packets import TCP
from edgedetect_agent.detectors.categories import MINING
from edgedetect_agent.detectors.evidence import EvidenceTable
from edgedetect_agent.detectors.findings import Finding, FindingKind, Findings
from edgedetect_agent.detectors.from_events import (
    finding_from,
    flows_as_events,
    reversed_event,
)
from edgedetect_agent.detectors.interface import Detector, FlowBatch, Surroundings
from edgedetect_agent.protocols.events import Event, MiningMessage, NameAnswer, TlsHello

# A miner keeps one connection for days, of which only the opening is read.
MINER = FindingKind(MINING, "{detail}", quiet=6 * 3600 * SECOND)

# For miners that encrypt. Only a session on another port than the web's counts, so reading a
# pool's site is no finding.
POOLS = frozenset(
    """
    2miners.com antpool.com braiins.com c3pool.com c3pool.org ethermine.org f2pool.com
    hashvault.pro herominers.com kryptex.network miningpoolhub.com minexmr.com monerohash.com
    moneroocean.stream nanopool.org nicehash.com slushpool.com supportxmr.com suprnova.cc
    unmineable.com viabtc.com xmrpool.eu zergpool.com zpool.ca
    """.split()  # noqa: SIM905
)
_WEB_PORTS = (80, 443)
_NAME_LIFETIME = 3600 * SECOND


class Mining(Detector):
    name = "mining"
    kinds = (MINER,)
    event_types = MiningMessage, NameAnswer, TlsHello

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self.watches = _is_pool
        # The first answer that gave each pool's address to each client.
        self._pools = EvidenceTable[list[NameAnswer]](list, _NAME_LIFETIME, limit=1024)
        self._last_answer: int | None = None

    def on_events(self, events: Sequence[Event]) -> Findings:
        for event in events:
            if type(event) is MiningMessage:
                call = event if event.from_miner else reversed_event(event)
                if not self._is_probe(call):
                    yield self._finding(call, f"speaks {event.protocol} ({event.method}) with")
            elif type(event) is NameAnswer:
                if event.addresses and _is_pool(event.name):
                    self._note_pool(event)
            elif (
                type(event) is TlsHello
                and event.dest_port not in _WEB_PORTS
                and _is_pool(event.server_name)
            ):
                yield self._finding(event, "has a session with", event.server_name)

    def on_flows(self, batch: FlowBatch) -> Findings:
        flows = batch.snapshots
        if self._last_answer is None or flows["clock"][0] > self._last_answer + _NAME_LIFETIME:
            return
        talks = (flows["proto"] == TCP) & (flows["fwd_bytes"] > 0) & (flows["bwd_bytes"] > 0)
        for flow in flows_as_events(select(flows, talks & ~among(flows["dest_port"], _WEB_PORTS))):
            answers = self._pools.get((flow.src, flow.dest), flow.clock)
            if answers and answers[0].clock < flow.clock:
                yield self._finding(flow, "has a session with", answers[0].name)

    def _note_pool(self, answer: NameAnswer) -> None:
        self._last_answer = answer.clock
        for address in answer.addresses:
            if not (answers := self._pools.visit((answer.dest, address), answer.clock)):
                answers.append(answer)

    def _is_probe(self, call: Event) -> bool:
        """Scanners on the internet try mining logins on any open port."""
        is_local = self.surroundings.devices.is_local_address
        return is_local(call.dest, call.clock) and not is_local(call.src, call.clock)

    def _finding(self, call: Event, act: str, name: str = "") -> Finding:
        if not name and (answers := self._pools.get((call.src, call.dest), call.clock)):
            name = answers[0].name
        detail = (
            f"{from_number(call.src)} {act} the mining pool {name or from_number(call.dest)} on "
            f"port {call.dest_port}. Unless you mine on purpose, look for the program that keeps "
            "its processor busy"
        )
        wording = "A session with a mining pool on {service}"
        session = ((call.src, call.dest),)
        return finding_from(
            call, MINER, detail, dest_name=name, fleet_wording=wording, conversations=session
        )


def _is_pool(name: str) -> bool:
    return name[name.rfind(".", 0, name.rfind(".")) + 1 :] in POOLS
