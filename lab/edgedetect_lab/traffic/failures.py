"""Benign traffic that goes unanswered, and so looks most like a scan or a flood."""

import numpy as np

from edgedetect_lab.traffic.exchanges import (
    Retries,
    ends,
    probe,
    send,
)
from edgedetect_lab.traffic.household import browse
from edgedetect_lab.traffic.packets import (
    ACK,
    FIN,
    ICMP,
    PSH,
    RST,
    SYN,
    TCP,
    TIME_EXCEEDED,
    UDP,
    Array,
)
from edgedetect_lab.traffic.scene import Scene


def _cloud_pool(scene: Scene) -> Array:
    """The many addresses of one cloud service, scattered over a few large networks."""
    count = scene.count(8, 150)
    networks = scene.among(scene.anywhere(scene.count(3, 20)), count)
    return np.asarray(networks ^ scene.random.integers(2 ** scene.count(13, 19), size=count))


def uplink_down(scene: Scene) -> None:
    """Devices retry their few servers, resolvers and time sources, and nothing comes back."""
    resolvers = scene.pick([scene.subnet(1), scene.remote(2)])
    seconds, refused = scene.between(30, 1_800), scene.chance(0.3)
    shared = scene.remote(4)
    for device in scene.local(scene.pick([1, 1, scene.count(2, 40)]))[:, None]:
        servers = scene.pick([shared, scene.remote(scene.count(1, 10)), *[_cloud_pool(scene)] * 2])
        ports = np.array([scene.port(443, 443, 80, 8883) for _ in range(scene.count(1, 4))])
        for targets, port, proto, size, fastest in (
            (servers, ports, TCP, 0, 2 if len(servers) <= 10 else 0.7),
            (resolvers, 53, UDP, scene.around(28, 50, 1.6), 4),
            (scene.anywhere(scene.count(1, 60)), 123, UDP, 48, 0.5),
            (servers[:2], 0, ICMP, 56, 1),
        ):
            rate = scene.between(0.02, fastest)
            count = int(np.clip(rate * seconds, 2, 250))
            if proto == TCP or scene.chance(0.6):
                flows = ends(scene, count, device, targets, port, proto)
                retries = Retries(scene.count(1, 6) - 1, scene.pick([1, 3]))
                time = scene.times(count, rate, scene.between(0.01, 10))
                probe(scene, flows, time, refused=refused, size=size, retries=retries)


def internet_noise(scene: Scene) -> None:
    """What reaches any public address: stray probes from all over, and answers to forgeries."""
    host, rate = scene.host(), scene.between(0.02, 0.5)
    for proto, flags in ((TCP, None), (UDP, None), (ICMP, None), (TCP, SYN | ACK)):
        count = scene.count(10, 300)
        ports = scene.pick([scene.among([23, 22, 80, 445, 5060], count), scene.high_ports(count)])
        flows = ends(scene, count, scene.anywhere(count), host, ports, proto)
        size = 0 if proto == TCP else (8, 400)
        time = scene.times(count, rate)
        probe(scene, flows, time, refused=scene.chance(0.4), size=size, flags=flags)


def diagnostics(scene: Scene) -> None:
    """Ping, and traceroute, whose UDP probes each take the next port."""
    client, target, hops = scene.local(), scene.remote(), scene.count(4, 30)
    pings = ends(scene, 1, client, target, 0, ICMP)[np.zeros(scene.count(4, 300), dtype=int)]
    time = np.arange(len(pings)) * scene.pick([1, 1, 0.2, 0.1])
    probe(scene, pings, time, answered=scene.chance(0.8), size=scene.pick([32, 56, 1_400]))
    count, sport = hops * 3, scene.pick([None, scene.port()])
    flows = ends(scene, count, client, target, 33_434 + np.arange(count), UDP, sport)
    time, hop = scene.times(count, scene.between(0.5, 500)), np.arange(count) // 3
    send(scene, flows, time, scene.pick([12, 24, 32]))
    heard = scene.some(hops, 0.8)[hop] & (hop < scene.count(4, 40))
    routers = scene.remote(hops)[hop]
    flows.reversed().emit(
        scene,
        time + scene.rtt,
        heard,
        src=routers,
        proto=TIME_EXCEEDED,
        flags=UDP,
        ack=flows.server,
    )


def blocked_browsing(scene: Scene) -> None:
    """Pages whose servers a firewall, an ad blocker or broken IPv6 keeps out of reach."""
    client, pages = scene.local(), scene.count(2, 12)
    seconds, each = pages * scene.between(8, 90), scene.draw((2, 30), pages).astype(int)
    time = np.repeat(scene.random.uniform(0, seconds, pages), each)
    time += scene.random.exponential(scene.between(0.1, 2), len(time))
    servers = scene.among(scene.pick([scene.local(), _cloud_pool(scene)]), len(time))
    flows = ends(
        scene, len(time), client, servers, scene.pick([443, 80]), scene.pick([TCP, TCP, UDP])
    )
    size, retries = 1_250 * (flows.proto == UDP), Retries(scene.count(1, 6) - 1)
    probe(scene, flows, time, refused=scene.chance(0.4), size=size, retries=retries)
    if scene.chance(0.6):
        browse(scene, client, pages, seconds)


def stale_connections(scene: Scene) -> None:
    """A host slept or roamed, and one side still tries to use or close its old connections."""
    count = scene.count(8, 120)
    servers = scene.among(scene.pick([scene.remote(scene.count(1, 4)), _cloud_pool(scene)]), count)
    sport = scene.random.integers(32_768, 61_000) + scene.random.permutation(count * 3)[:count]
    flows = ends(
        scene, count, scene.local(), servers, scene.pick([443, 443, 80, 8080]), sport=sport
    )
    flags = scene.pick([FIN | ACK, FIN | ACK, PSH | ACK, ACK, RST, RST | ACK])
    probe(
        scene,
        flows.reversed() if scene.chance(0.5) else flows,
        scene.times(count, scene.between(0.3, 500 if count < 50 else 5)),
        refused=scene.chance(0.3) and not flags & RST,
        size=(24, 600) if flags & PSH else 0,
        flags=flags,
        retries=Retries(0 if flags & RST else scene.count(1, 7) - 1, scene.between(0.2, 1)),
    )


def departed_peer(scene: Scene) -> None:
    """Peers keep calling a file-sharing program that has been closed."""
    host, port, rate = scene.host(), scene.port(6881, 51413), scene.between(0.3, 8)
    for proto, share in ((UDP, 1), (TCP, 0.3)):
        count = scene.count(50, 800)
        flows = ends(
            scene, count, scene.anywhere(count), host, port, proto, scene.high_ports(count)
        )
        time = np.cumsum(scene.random.exponential(1 / rate / share, count))
        size = (20, 150) if proto == UDP else 0
        probe(scene, flows, time, refused=scene.chance(0.4), size=size, retries=Retries(1, 3))


def hole_punching(scene: Scene) -> None:
    """A camera or a call guesses at the port that a peer's NAT has chosen."""
    count, peers = scene.count(4, 30), scene.anywhere(scene.count(1, 3))
    first = scene.random.integers(10_001, 65_000)
    ports = scene.pick([first + np.arange(count), scene.random.integers(10_001, 65_536, count)])
    targets = np.repeat(peers, count)
    flows = ends(
        scene, len(targets), scene.local(), targets, ports, UDP, scene.pick([None, scene.port()])
    )
    probe(
        scene,
        flows,
        scene.times(len(flows), scene.between(2, 2_000)),
        answered=scene.some(len(flows), 0.05),
        size=scene.around(4, 130),
        answer=(4, 130),
        retries=Retries(scene.count(1, 10) - 1, scene.between(0.05, 1), 1),
    )


SCENARIOS = (
    *(uplink_down, blocked_browsing, stale_connections, departed_peer, hole_punching),
    *(internet_noise, diagnostics),
)
