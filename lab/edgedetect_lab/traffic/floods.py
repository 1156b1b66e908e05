"""Floods and slow exhaustion. From one source they are DoS, and from many DDoS."""

import numpy as np

from edgedetect_lab.traffic.exchanges import (
    Closing,
    Ends,
    Turn,
    converse,
    ends,
    in_turn,
    maybe_tls,
    probe,
    send,
)
from edgedetect_lab.traffic.packets import (
    ACK,
    ECHO_REPLY,
    ESP,
    FIN,
    GRE,
    ICMP,
    PSH,
    RST,
    SYN,
    TCP,
    UDP,
    URG,
    Array,
)
from edgedetect_lab.traffic.scene import Scene
from edgedetect_shared.model.classes import DDOS, DOS

WEB_PORTS = (80, 80, 443, 443, 8080, 8000)
AMPLIFIER_PORTS = (53, 53, 123, 161, 1900, 389, 11211, 19, 111, 137, 500, 3702, 5353, 47808)


def _label(sources: Array) -> int:
    return DOS if len(sources) == 1 else DDOS


def _one_or_many(scene: Scene, share_many: float) -> Array:
    return scene.remote(scene.count(8, 500)) if scene.chance(share_many) else scene.host()


def _flood_times(scene: Scene, slowest: float = 20) -> Array:
    return scene.times(scene.count(300, 8_000), scene.between(slowest, 400_000))


def _tcp_flood(scene: Scene, sources: Array, time: Array, flags: int) -> None:
    count, victim = len(time), scene.host()
    port = scene.port(*WEB_PORTS, 22, 53)
    sport = scene.pick([None, None, scene.high_ports(count), scene.port()])
    if len(sources) == 1 and flags != SYN:
        sport = None  # A single flow of these would be one side of any download.
    # One source that sprays ports is a scan by any measure.
    sprays = len(sources) > 1 and scene.chance(0.15)
    ports = scene.high_ports(count) if sprays else port
    flows = ends(scene, count, scene.random.permutation(sources), victim, ports, TCP, sport)
    served = scene.some(count, scene.pick([0, 1, 1, scene.random.random()]))
    listening = flags == SYN and not sprays and scene.chance(0.7)
    with scene.attack(_label(sources), sources, victim):
        probe(
            scene,
            flows,
            time,
            answered=served & listening,
            refused=served & (flags & RST == 0),
            size=scene.pick([0, 0, 0, scene.around(1, 1_100)]),
            flags=flags,
            resets=len(sources) == 1 and scene.chance(0.6),
        )


def syn_flood(scene: Scene) -> None:
    _tcp_flood(scene, scene.host(), _flood_times(scene, 10), SYN)


def repeated_syn_flood(scene: Scene) -> None:
    """The very same SYN over and over, from a few ports at most."""
    time, source, victim = _flood_times(scene, 60), scene.host(), scene.host()
    sport = scene.pick([20, scene.high_ports(1), scene.high_ports(scene.count(1, 10))])
    flows = ends(scene, len(time), source, victim, scene.port(*WEB_PORTS, 22), TCP, sport)
    answered = scene.some(len(flows), scene.pick([0, 0, 1, 0.1]))
    with scene.attack(DOS, source, victim):
        flows.emit(scene, time, flags=SYN, payload=scene.pick([0, 0, scene.count(1, 1_100)]))
        flows.reversed().emit(scene, time + scene.rtt, answered, flags=SYN | ACK, ack=1)


def spoofed_syn_flood(scene: Scene) -> None:
    time = _flood_times(scene)
    sources = scene.anywhere(scene.pick([len(time), scene.count(10, len(time))]))
    _tcp_flood(scene, sources, time, SYN)


def tcp_flag_flood(scene: Scene) -> None:
    time = _flood_times(scene, 200)
    sources = scene.pick([scene.host(), scene.anywhere(scene.count(20, len(time)))])
    flags = [ACK, ACK, RST, FIN, PSH | ACK, RST | ACK, FIN | ACK, SYN | FIN, FIN | PSH | URG, 0]
    _tcp_flood(scene, sources, time, scene.pick(flags))


def _datagram_flood(scene: Scene, flows: Ends, time: Array, size: tuple[float, float]) -> None:
    sources = np.unique(flows.client)
    noticed = scene.some(len(flows), scene.pick([0, 0.002, 0.02, 1]))
    with scene.attack(_label(sources), sources, flows.server):
        if size[1] > 1_472:
            send(scene, flows, time, size)
            if flows.proto == ICMP and noticed.all():
                send(scene, flows.reversed(), time + scene.rtt, size, ECHO_REPLY)
        else:
            answered = noticed & (flows.proto == ICMP)
            probe(scene, flows, time, answered=answered, refused=noticed, size=size)


def _flood_sources(scene: Scene, packets: int) -> Array:
    return scene.anywhere(scene.count(3, packets)) if scene.chance(0.5) else scene.host()


def udp_flood(scene: Scene) -> None:
    time = _flood_times(scene, 200)
    count, sources = len(time), _flood_sources(scene, len(time))
    sprays = scene.chance(0.4)
    ports = scene.high_ports(count) if sprays else scene.port(53, 80, 123, 443, 5060)
    sockets = scene.high_ports(len(sources) * scene.count(4 if len(sources) == 1 else 1, 50))
    # Behind a NAT, reflectors become one source with low ports.
    sockets = sockets % 1_023 + 1 if scene.chance(0.2) else sockets
    flows = ends(scene, count, sources, scene.host(), ports, UDP, scene.pick([None, sockets]))
    least = 200 if sprays and len(sources) == 1 else 1
    sizes = [scene.around(least, 1_100), (1_472, 1_472), *([] if sprays else [(0.1, 0.1)])]
    _datagram_flood(scene, flows, time, scene.pick([sizes[0], *sizes]))


def single_flow_flood(scene: Scene) -> None:
    """From one socket. With large packets it differs from a camera's stream only by its speed."""
    proto = scene.pick([UDP, UDP, ICMP])
    size = scene.pick([(0.1, 0.1), scene.around(1, 1_400, 1), scene.around(30, 1_400, 1)])
    port = scene.port(53, 80, 123, 443, 5060)
    streamlike = size[0] > 130 and port not in (53, 80, 123)
    slowest = 100 if proto == ICMP else 2_000 if streamlike else 400
    time = scene.times(scene.count(3 * slowest, 20_000), scene.between(slowest, 100_000))
    flows = ends(scene, len(time), scene.host(), scene.host(), port, proto, scene.port())
    _datagram_flood(scene, flows, time, size)


def few_socket_flood(scene: Scene) -> None:
    """A handful of bots or amplifiers, each with one socket, together outrun any cameras."""
    sources = scene.anywhere(scene.pick([1, scene.count(2, 30), scene.count(2, 30)]))
    slowest = 2_000 if len(sources) == 1 else 6_000
    time = scene.times(scene.count(2_000, 20_000), scene.between(slowest, 200_000))
    sport = scene.pick([scene.pick(AMPLIFIER_PORTS), scene.high_ports(len(sources))])
    flows = ends(scene, len(time), sources, scene.host(), scene.port(80, 443, 4444), UDP, sport)
    _datagram_flood(scene, flows, time, scene.around(100, 1_400, 1.05))


def icmp_flood(scene: Scene) -> None:
    time = _flood_times(scene, 60)
    sources = _flood_sources(scene, len(time))
    identifiers = scene.pick([None, scene.port()]) if len(sources) > 1 else None
    flows = ends(scene, len(time), sources, scene.host(), 0, ICMP, identifiers)
    _datagram_flood(scene, flows, time, scene.pick([(0.1, 0.1), (56, 56), scene.around(8, 1_300)]))


def fragment_flood(scene: Scene) -> None:
    time = scene.times(scene.count(300, 2_000), scene.between(200, 50_000))
    sources, proto = _flood_sources(scene, len(time)), scene.pick([UDP, ICMP])
    sport = scene.pick([None, scene.port()])
    flows = ends(scene, len(time), sources, scene.host(), scene.port(80, 53), proto, sport)
    _datagram_flood(scene, flows, time, scene.around(1_500, 12_000))


def query_flood(scene: Scene) -> None:
    """Questions to a name or time server that answers them, far faster than any client asks."""
    time = scene.times(scene.count(2_500, 6_000), scene.between(1_500, 100_000))
    source, victim, size = scene.host(), scene.host(), scene.around(25, 90)
    flows = ends(scene, len(time), source, victim, scene.port(53, 53, 123, 5060), UDP)
    answered = scene.some(len(flows), scene.pick([1, scene.between(0.2, 1)]))
    with scene.attack(DOS, source, victim):
        probe(scene, flows, time, answered=answered, size=size, answer=scene.around(40, 500))


def protocol_flood(scene: Scene) -> None:
    """Packets of a tunnel's protocol, or of none that the victim speaks, from many sources."""
    time = _flood_times(scene, 200)
    proto = scene.pick([GRE, ESP, scene.count(140, 250)])
    sources = scene.anywhere(scene.count(40, len(time)))
    flows = ends(scene, len(time), sources, scene.host(), 0, proto, 0)
    _datagram_flood(scene, flows, time, scene.around(20, 1_000))


def reflection_flood(scene: Scene) -> None:
    """Answers from many servers to questions that the victim never asked."""
    time = scene.times(scene.count(400, 5_000), scene.between(15, 300_000))
    count, victim = len(time), scene.host()
    reflectors = scene.anywhere(scene.count(10, count))
    proto = scene.pick([UDP] * 5 + [TCP, TCP, ICMP])
    services = [scene.port(*(AMPLIFIER_PORTS if proto == UDP else WEB_PORTS)) for _ in range(3)]
    chosen = scene.among(np.arange(len(reflectors)), count)
    sport = np.resize(services[: scene.pick([1, 1, 3])], len(reflectors))[chosen]
    per_reflector = scene.high_ports(len(reflectors))[chosen]
    ports = scene.pick([scene.port(80, 443, 22), scene.high_ports(count), per_reflector])
    flows = ends(scene, count, reflectors[chosen], victim, ports, proto, sport)
    size = 0 if proto == TCP else scene.around(60, 3_000 if proto == UDP else 600, 2)
    with scene.attack(DDOS, reflectors, victim):
        send(scene, flows, time, size, {TCP: SYN | ACK, ICMP: ECHO_REPLY, UDP: 0}[proto])


def http_flood(scene: Scene) -> None:
    sources, victim = _one_or_many(scene, 0.35), scene.host()
    keeps_alive = scene.chance(0.25)
    count = scene.count(50, 1_000) if keeps_alive else scene.count(500, 2_500)
    answer = scene.pick([0, *[scene.around(150, 12_000, 1.02)] * 5])
    requests = scene.count(3_000 / count, 8_000 / count) if keeps_alive else 1
    request = Turn(
        scene.around(18, 700, scene.pick([1, 1, 1.6])), answer, wait=scene.around(0.0003, 1, 5)
    )
    flows = ends(scene, count, sources, victim, scene.port(*WEB_PORTS))
    time = scene.times(count, scene.between(30, 8_000) * min(len(sources), 15))
    script = [*maybe_tls(scene, 0.25), request._replace(repeat=requests)]
    with scene.attack(_label(sources), sources, victim):
        converse(scene, flows, time, script, linger=scene.around(0.0002, 5, 2))


def connection_flood(scene: Scene) -> None:
    """Handshakes with nothing to say, dropped at once or held."""
    sources, victim, count = _one_or_many(scene, 0.25), scene.host(), scene.count(300, 3_000)
    flows = ends(scene, count, sources, victim, scene.port(*WEB_PORTS, 22, 1883))
    time = scene.times(count, scene.between(30, 10_000))
    close = scene.pick([Closing.NEVER, Closing.CLIENT, Closing.CLIENT_RESET])
    with scene.attack(_label(sources), sources, victim):
        converse(scene, flows, time, [], close, scene.around(0.0002, 30, 2))


def _hold_open(scene: Scene, opening: list[Turn], drip: Turn) -> None:
    """Many connections to one server, kept alive by a trickle and replaced when it drops them."""
    victim, sockets = scene.host(), scene.count(45, 800)
    sources = scene.remote(scene.count(3, 8)) if scene.chance(0.1) else scene.host()
    waves, gap = scene.pick([1, 1, 2, 3]), scene.around(1, 20, 1.1)
    flows = ends(scene, sockets * waves, sources, victim, scene.port(*WEB_PORTS))
    drips = scene.count(2, max(3, min(20, 6_000 / len(flows))))
    script = [*maybe_tls(scene, 0.2), *opening, drip._replace(think=gap, repeat=drips)]
    if waves > 1:
        script.append(Turn(0, scene.pick([0, scene.around(150, 600, 1.01)])))
    start = scene.times(len(flows), scene.between(8, 3_000))
    with scene.attack(_label(sources), sources, victim):
        converse(
            scene,
            flows,
            in_turn(scene, sockets, (0.001, 1)) if waves > 1 else start,
            script,
            None if waves > 1 else scene.pick([Closing.NEVER, Closing.CLIENT, Closing.SERVER]),
        )


def slow_headers(scene: Scene) -> None:
    opening = [Turn(scene.around(16, 300)) for _ in range(scene.pick([1, 1, 2, 3]))]
    _hold_open(scene, opening, Turn(scene.around(5, 40, 2)))


def slow_body(scene: Scene) -> None:
    _hold_open(scene, [Turn(scene.around(150, 600))], Turn(scene.around(1, 30, 2)))


def slow_read(scene: Scene) -> None:
    request = Turn(scene.around(60, 900), scene.around(20, 1_200, 2))
    _hold_open(scene, [request], Turn(0, scene.around(1, 500, 2)))


SCENARIOS = (
    *(syn_flood, spoofed_syn_flood, tcp_flag_flood, udp_flood, icmp_flood, fragment_flood),
    *(single_flow_flood, protocol_flood, reflection_flood, http_flood, connection_flood),
    *(few_socket_flood, repeated_syn_flood, query_flood, slow_headers, slow_body, slow_read),
)
