"""Scans: across the ports of a few hosts, or across the hosts of a network."""

from dataclasses import replace

import numpy as np

from edgedetect_lab.traffic.exchanges import Closing, Ends, Retries, Turn, converse, ends, probe
from edgedetect_lab.traffic.packets import (
    ACK,
    ARP,
    FIN,
    ICMP,
    PSH,
    SCTP,
    SYN,
    TCP,
    TIMESTAMP_REQUEST,
    UDP,
    URG,
    Array,
)
from edgedetect_lab.traffic.scene import Scene
from edgedetect_shared.model.classes import PORT_SCAN

SERVICE_PORTS = (
    *(80, 23, 443, 21, 22, 25, 3389, 110, 445, 139, 143, 53, 135, 3306, 8080, 1723, 111, 995),
    *(993, 5900, 1025, 587, 8888, 199, 1720, 465, 548, 113, 81, 6001, 10000, 514, 5060, 179),
    *(8443, 8000, 554, 1433, 515, 5432, 631, 2049, 6379, 9100, 161, 123, 137, 1883, 502, 389),
)


def _ports(scene: Scene, count: int) -> Array:
    """The best-known ports, a range, or any at all; in order or shuffled."""
    style = scene.pick(["known", "known", "range", "range", "any"])
    if style == "range":
        ports = scene.pick([1, 1, 20, scene.count(1, 50_000)]) + np.arange(count)
    elif style == "any":
        ports = 1 + scene.random.choice(65_535, count, replace=False)
    else:
        others = np.setdiff1d(scene.draw((1, 65_535), 4 * count).astype(int), SERVICE_PORTS)
        ports = np.resize(np.append(SERVICE_PORTS, scene.random.permutation(others)), count)
    ordered: Array = scene.random.permutation(ports) if scene.chance(0.6) else ports
    return ordered


def _rate(scene: Scene) -> float:
    """Probes a second: mostly brisk, sometimes one in many seconds."""
    return scene.between(0.06, 5) if scene.chance(0.25) else scene.between(5, 50_000)


def _source_port(scene: Scene) -> int | None:
    """Tools that forge their packets keep one source port; those that use sockets cannot."""
    return scene.port(53, 20, *scene.high_ports(8)) if scene.chance(0.5) else None


def _port_targets(scene: Scene, proto: int, sport: int | None) -> Ends:
    hosts = scene.local(scene.count(2, 30)) if scene.chance(0.25) else scene.host()
    ports = _ports(scene, scene.count(12, 3_000 / len(hosts)))
    if scene.chance(0.5):
        hosts = np.repeat(hosts, len(ports))
    else:
        ports = np.repeat(ports, len(hosts))
    return ends(scene, max(len(hosts), len(ports)), scene.host(), hosts, ports, proto, sport)


def _outcomes(scene: Scene, count: int) -> tuple[Array, Array]:
    """Which ports are open, and which closed rather than filtered."""
    closed = scene.pick([0, 0, 1, 1, 1, 0.02, scene.random.random()])
    return scene.some(count, min(0.4, scene.between(0.3, 25) / count)), scene.some(count, closed)


def _scan(
    scene: Scene, flows: Ends, opened: Array, closed: Array, flags: int | None = None
) -> None:
    """Probe each flow, and try the silent ones again from the same port or from another."""
    time = scene.times(len(flows), _rate(scene))
    if (
        100 < len(flows) < 1_000
        and time[-1] < 20
        and len(np.unique(flows.dport)) > 60
        and scene.chance(0.3)
    ):
        # A scan is often run again with other options.
        twice = np.tile(np.arange(len(flows)), 2)
        time = np.append(time, time + time[-1] + scene.between(1, 600))
        flows, opened, closed = flows[twice], opened[twice], closed[twice]
        flows = replace(flows, sport=(flows.sport + (time > time[len(time) // 2 - 1]) * 7) % 65_536)
    size = scene.pick([0, 0, scene.around(1, 120, 5)]) if flows.proto in (UDP, ICMP) else 0
    retries = Retries(scene.pick([0, 0, 1, 2]), scene.between(0.1, 3), 1)
    same_port = scene.chance(0.5) or flows.proto in (ARP, ICMP)
    silent = ~opened & ~closed
    if retries.times and not same_port:
        again = replace(flows, sport=flows.sport % 65_535 + 1)[silent]
        probe(scene, again, time[silent] + retries.after, size=size, flags=flags)
    probe(
        scene,
        flows,
        time,
        answered=opened,
        refused=closed,
        size=size,
        answer=(20, 500),
        flags=flags,
        retries=retries if same_port else Retries(),
    )


def syn_scan(scene: Scene) -> None:
    flows = _port_targets(scene, TCP, _source_port(scene))
    with scene.attack(PORT_SCAN, flows.client, flows.server):
        _scan(scene, flows, *_outcomes(scene, len(flows)))


def _connect(scene: Scene, flows: Ends, opened: Array, closed: Array) -> None:
    """Whole handshakes; what is open may be asked for its banner."""
    time = scene.times(len(flows), _rate(scene))
    retries = Retries(scene.pick([0, 0, 1, 2]), scene.pick([1, 3]))
    # Some systems try a refused port twice more.
    for attempt in range(scene.pick([1, 1, 1, 3])):
        chosen = ~opened & (closed | (attempt == 0))
        when = time[chosen] + attempt / 2
        probe(scene, flows[chosen], when, refused=closed[chosen], retries=retries)
    script = scene.pick([[], [], [Turn(0, (10, 90))], [Turn((4, 200), (10, 2_000), (0.001, 6))]])
    close = scene.pick([Closing.CLIENT, Closing.CLIENT_RESET])
    converse(scene, flows[opened], time[opened], script, close)


def connect_scan(scene: Scene) -> None:
    flows = _port_targets(scene, TCP, None)
    with scene.attack(PORT_SCAN, flows.client, flows.server):
        _connect(scene, flows, *_outcomes(scene, len(flows)))


def stealth_scan(scene: Scene) -> None:
    """Flags that open nothing: FIN, none, Christmas tree, ACK and their kin."""
    flags = scene.pick([FIN, 0, FIN | PSH | URG, ACK, ACK, FIN | ACK, SYN | FIN, FIN | PSH])
    flows = _port_targets(scene, TCP, _source_port(scene))
    opened, closed = _outcomes(scene, len(flows))
    with scene.attack(PORT_SCAN, flows.client, flows.server):
        _scan(scene, flows, np.zeros_like(opened), closed & ~opened, flags)


def udp_scan(scene: Scene) -> None:
    flows = _port_targets(scene, UDP, _source_port(scene))
    opened, closed = _outcomes(scene, len(flows))
    # Most systems limit how many ICMP errors they send.
    closed &= scene.some(len(flows), scene.pick([1, scene.between(0.005, 1)]))
    with scene.attack(PORT_SCAN, flows.client, flows.server):
        _scan(scene, flows, opened, closed)


def _swept(scene: Scene, fewest: int) -> Array:
    hosts = scene.subnet(scene.pick([254, scene.count(fewest, 254), scene.count(fewest, 2_000)]))
    return scene.random.permutation(hosts) if scene.chance(0.4) else hosts


def host_sweep(scene: Scene) -> None:
    """One port, or a few, on every host of a network."""
    hosts, proto = _swept(scene, 20), scene.pick([TCP, TCP, TCP, UDP])
    ports = np.array([scene.port(*SERVICE_PORTS) for _ in range(scene.pick([1, 1, 1, 2, 4]))])
    sport, alive = _source_port(scene), scene.some(len(hosts), scene.between(0.01, 0.7))
    targets, alive = np.repeat(hosts, len(ports)), np.repeat(alive, len(ports))
    flows = ends(scene, len(targets), scene.host(), targets, ports, proto, sport)
    opened = alive & scene.some(len(flows), scene.between(0.02, 0.6))
    with scene.attack(PORT_SCAN, flows.client, flows.server):
        if proto == TCP and sport is None:
            _connect(scene, flows, opened, alive)
        else:
            _scan(scene, flows, opened, alive)


def ping_sweep(scene: Scene) -> None:
    hosts = _swept(scene, 14)
    alive = scene.some(len(hosts), scene.between(0.02, 0.7))
    # On its own link a host can ping only those that answer ARP, so only they show.
    if scene.chance(0.35):
        hosts = np.sort(scene.local(scene.count(14, 60)))
        alive = scene.some(len(hosts), scene.random.uniform(0.2, 0.65))
    flows = ends(scene, len(hosts), scene.host(), hosts, 0, ICMP, _source_port(scene))
    flags = TIMESTAMP_REQUEST if scene.chance(0.1) else None
    with scene.attack(PORT_SCAN, flows.client, flows.server):
        _scan(scene, flows, alive, np.zeros_like(alive), flags)


def arp_sweep(scene: Scene) -> None:
    scene.ipv6 = False
    hosts = _swept(scene, 60)
    alive = scene.some(len(hosts), scene.between(0.004, 0.3))
    flows = ends(scene, len(hosts), scene.local(), hosts, 0, ARP, 0)
    with scene.attack(PORT_SCAN, flows.client, flows.server):
        _scan(scene, flows, alive, np.zeros_like(alive))


def protocol_scan(scene: Scene) -> None:
    """An empty packet of each IP protocol, to see which the host refuses."""
    numbers = np.setdiff1d(np.arange(61, 253), SCTP)
    protocols = np.tile(
        scene.random.permutation(numbers)[: scene.count(40, 400)], scene.count(1, 2)
    )
    flows = ends(scene, len(protocols), scene.host(), scene.host(), 0, int(numbers[0]), 0)
    with scene.attack(PORT_SCAN, flows.client, flows.server):
        flows.emit(scene, scene.times(len(flows), _rate(scene)), proto=protocols)


SCENARIOS = (
    *(syn_scan, connect_scan, stealth_scan, udp_scan, protocol_scan),
    *(host_sweep, ping_sweep, arp_sweep),
)
