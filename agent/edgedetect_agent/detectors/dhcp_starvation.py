"""DHCP starvation: requests from made-up clients use up a server's addresses.

After a power cut many real clients ask at once too. They have their maker's MAC and give a name
or a vendor, or else they soon use the address that they were given.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from edgedetect_agent.batches.addresses import IPV4_PREFIX, numbers
from edgedetect_agent.batches.arrays import SECOND, Mask, Records, among
from edgedetect_agent.capture.packets import ARP, ICMP, UDP
from edgedetect_agent.detectors.categories import DENIAL_OF_SERVICE
from edgedetect_agent.detectors.evidence import EvidenceTable, remember
from edgedetect_agent.detectors.findings import Finding, FindingKind, Findings
from edgedetect_agent.detectors.from_events import finding_from, is_ipv4
from edgedetect_agent.detectors.interface import Detector, Surroundings
from edgedetect_agent.detectors.model import KIND_OF_PREDICTION
from edgedetect_agent.devices.macs import mac_text
from edgedetect_agent.protocols.events import (
    ArpMessage,
    DhcpMessage,
    DhcpType,
    Event,
    NeighbourMessage,
)
from edgedetect_shared.model.classes import PORT_SCAN
from edgedetect_shared.text.formats import span

STARVATION = FindingKind(DENIAL_OF_SERVICE, "{detail}", filed_under_target=True)

# Doubtful clients within the window. A home router's pool holds 50 to 250 addresses.
CLIENTS, WINDOW = 30, 300 * SECOND
# Fewer are enough if their MACs are multicast addresses, as half of all random ones are.
IMPOSSIBLE_CLIENTS = 8
_MULTICAST_BIT, _SELF_ASSIGNED_BIT = 1 << 40, 2 << 40
_REQUESTS = (DhcpType.DISCOVER, DhcpType.REQUEST)
_ANSWERS = (DhcpType.OFFER, DhcpType.ACK, DhcpType.NAK)
_TO_A_CLIENT = (68, 546)
_BUSY_CLIENTS, _BUSY_TIME = 4, 60 * SECOND
# A client that asks again is counted once, unless this many others came in between.
_COUNTED_CLIENTS = 256
_MEMORY = 86_400 * SECOND


@dataclass(slots=True)
class _Pool:
    server: int = 0
    doubtful: dict[int, int] = field(default_factory=dict)
    # Of the attack that is going on, if one is.
    clients: int = 0
    start: int = 0
    counted: dict[int, int] = field(default_factory=dict)


class DhcpStarvation(Detector):
    name = "DHCP starvation"
    kinds = (STARVATION,)
    event_types = ArpMessage, NeighbourMessage, DhcpMessage

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._pools = EvidenceTable(_Pool, _MEMORY, limit=512)
        # The first and the last time at which each server answered amid many doubtful clients.
        self._busy_servers = EvidenceTable[list[int]](list, WINDOW, limit=512)
        self._real_macs = EvidenceTable(bool, _MEMORY)

    def on_events(self, events: Sequence[Event]) -> Findings:
        for event in events:
            if isinstance(event, ArpMessage | NeighbourMessage):
                self._real_macs.visit(event.src_mac, event.clock)
                if pool := self._pools.get(_pool_key(event), event.clock):
                    pool.doubtful.pop(event.src_mac, None)
            elif isinstance(event, DhcpMessage):
                pool = self._pools.visit(_pool_key(event), event.clock)
                if event.kind in _ANSWERS and event.dest_port in _TO_A_CLIENT:
                    self._on_answer(event, pool)
                elif event.kind in _REQUESTS and (finding := self._on_request(event, pool)):
                    yield finding

    def excuses(self, findings: Records) -> Mask | None:
        """A busy server pings each address and then offers it, which looks like a sweep."""
        if not self._busy_servers:
            return None
        excused = findings["kind"] == KIND_OF_PREDICTION[PORT_SCAN].code
        to_clients = (findings["proto"] == UDP) & among(findings["dest_port"], _TO_A_CLIENT)
        excused &= to_clients | among(findings["proto"], (ARP, ICMP))
        rows = np.flatnonzero(excused)
        servers, clocks = numbers(findings["src"][rows]), findings["clock"][rows].tolist()
        for row, server, clock in zip(rows, servers, clocks, strict=True):
            busy = self._busy_servers.get(server, clock)
            excused[row] = bool(busy and busy[0] < clock <= busy[1] + _BUSY_TIME)
        mask: Mask = excused
        return mask

    def _on_answer(self, event: DhcpMessage, pool: _Pool) -> None:
        pool.server = event.src
        if len(pool.doubtful) >= _BUSY_CLIENTS:
            busy = self._busy_servers.visit(event.src, event.clock)
            busy[:] = busy[0] if busy else event.clock, event.clock

    def _on_request(self, event: DhcpMessage, pool: _Pool) -> Finding | None:
        clock = event.clock
        client = event.client_mac if event.version == 4 else event.src_mac
        if client in pool.doubtful or not self._is_doubtful(event, client):
            return None
        pool.doubtful = {mac: last for mac, last in pool.doubtful.items() if clock - last <= WINDOW}
        if not pool.doubtful:
            pool.clients, pool.counted = 0, {}
        remember(pool.doubtful, client, clock, CLIENTS)
        if is_going_on := pool.clients > 0:
            pool.clients += client not in pool.counted
            remember(pool.counted, client, clock, _COUNTED_CLIENTS)
        elif len(pool.doubtful) >= CLIENTS or (
            sum(bool(mac & _MULTICAST_BIT) for mac in pool.doubtful) >= IMPOSSIBLE_CLIENTS
        ):
            pool.clients, pool.start = len(pool.doubtful), min(pool.doubtful.values())
            pool.counted = dict(pool.doubtful)
        else:
            return None
        culprit = "Limit the MACs on each port of the switch"
        if event.src_mac not in (0, client):
            culprit = f"The requests come from {mac_text(event.src_mac)}"
        detail = (
            f"DHCP starvation: {pool.clients:,} made-up clients asked for an address in "
            f"{span(clock - pool.start)}, so real ones may get none. {culprit}"
        )
        return finding_from(
            event,
            STARVATION,
            detail,
            packets=1 if is_going_on else pool.clients,
            dest=pool.server or event.dest,
            src_mac=event.src_mac if event.src_mac != client else 0,
            start_time=event.time - (clock - pool.start),
            fleet_wording="DHCP starvation: {clients:,} made-up clients in {span}",
            figures={"clients": pool.clients},
        )

    def _is_doubtful(self, event: DhcpMessage, client: int) -> bool:
        if client & _MULTICAST_BIT:
            return True
        # What a relayed client does next cannot be seen, and a renewing one has its address.
        renews = event.src == event.address != IPV4_PREFIX
        if event.relay or renews or self._real_macs.get(client, event.clock) is not None:
            return False
        is_anonymous = not (event.host_name or event.vendor_class)
        return is_anonymous or event.src_mac != client or bool(client & _SELF_ASSIGNED_BIT)


def _pool_key(event: Event) -> tuple[int, bool]:
    return event.vlan, is_ipv4(event.src)
