"""Benign traffic of people and their devices, above all the kinds that look like attacks."""

import numpy as np

from edgedetect_lab.traffic.exchanges import (
    Closing,
    Ends,
    Retries,
    Turn,
    converse,
    ends,
    in_turn,
    maybe_tls,
    probe,
    stream,
    tls,
)
from edgedetect_lab.traffic.packets import (
    ARP,
    ESP,
    ICMP,
    NO_SUCH_NAME,
    TCP,
    UDP,
    Array,
)
from edgedetect_lab.traffic.scene import Scene


def look_up(scene: Scene, client: Array, resolver: Array, time: Array) -> None:
    """DNS questions, often one for each IP version."""
    time = np.repeat(time, scene.pick([1, 2, 2, 3]))
    flows = ends(scene, len(time), client, resolver, 53, UDP)
    ask_names(scene, flows, time)


def ask_names(scene: Scene, flows: Ends, time: Array) -> None:
    """Some names are blocked or mistyped, or tried first under a search domain."""
    missing = scene.some(len(time), scene.between(0.005, 0.5))
    for code, chosen in ((0, ~missing), (NO_SUCH_NAME, missing)):
        answered = scene.some(int(chosen.sum()), 0.97)
        probe(
            scene,
            flows[chosen],
            time[chosen],
            answered=answered,
            size=(26, 85),
            answer=(45, scene.between(150, 1_200)),
            answer_flags=code,
        )


def browse(scene: Scene, client: Array, pages: int, seconds: float) -> None:
    """Page loads: bursts of look-ups and parallel connections, some never used."""
    page = np.repeat(
        scene.random.uniform(0, seconds, pages), scene.draw((2, 70), pages).astype(int)
    )
    count = len(page)
    time = np.sort(page + scene.random.exponential(scene.between(0.05, 2), count))
    sites = scene.pick([scene.remote, scene.anywhere])(scene.count(1 + count // 40, count))
    servers = scene.among(sites, count)
    look_up(scene, client, scene.subnet(1), time[scene.some(count, 0.5)] - 0.03)
    flows = ends(scene, count, client, servers, scene.pick([443, 443, 80, 8080]))
    kind = scene.random.choice(4, count, p=[0.75, 0.1, 0.13, 0.02])
    fetch = Turn((80, 1_500), (150, 25_000), (0.001, 2), (0.002, 0.3), (1, scene.count(1, 6)))
    opening, linger = maybe_tls(scene, 0.7), scene.around(0.001, 60, 5)
    converse(scene, flows[kind == 0], time[kind == 0], [*opening, fetch], linger=linger)
    converse(scene, flows[kind == 1], time[kind == 1], opening, linger=(5, 40))
    quic = ends(scene, int((kind == 2).sum()), client, servers[kind == 2], 443, UDP)
    converse(scene, quic, time[kind == 2], [Turn(1_250, (1_300, 5_000)), fetch])
    probe(scene, flows[kind == 3], time[kind == 3], retries=Retries(3))


def browsing(scene: Scene) -> None:
    pages = scene.count(1, 12)
    browse(scene, scene.local(), pages, pages * scene.between(2, 60))


def asset_burst(scene: Scene) -> None:
    """A page or an app fetches many files from one server, a connection for each."""
    count = scene.count(8, 200)
    flows = ends(scene, count, scene.local(), scene.host(), scene.port(80, 443, 49152))
    ask = scene.around(100, 900, 1.6)
    fetch = Turn(ask, (200, scene.between(3_000, 60_000)), wait=(0.001, 0.2))
    schedule = in_turn(scene, scene.pick([1, 2, 6, 6, 12, 30]), (0.0005, scene.between(0.01, 1)))
    converse(scene, flows, schedule, [*maybe_tls(scene), fetch])


def polling(scene: Scene) -> None:
    """An app asks a hub or a cloud service the same few things again and again."""
    kinds, count = scene.pick([1, 1, 2, 3, 6]), scene.count(15, 700)
    flows = ends(
        scene, count, scene.local(), scene.host(), scene.port(80, 80, 443, 443, 8080, 1883)
    )
    kind = np.arange(count) % kinds if scene.chance(0.5) else scene.among(range(kinds), count)
    ask = scene.draw(scene.around(scene.pick([4, 80, 80]), 700, scene.pick([1.05, 2])), kinds)[kind]
    ask = ask + scene.random.integers(0, scene.pick([1, 1, 1, 2, 4]), count)
    answer = scene.draw((scene.pick([2, 100, 100]), 12_000), kinds)[kind] * scene.draw(
        scene.around(1, 1.1, 1.1), count
    )
    script = [*maybe_tls(scene, 0.4), Turn(ask, answer, wait=scene.around(0.001, 0.6, 3))]
    if scene.chance(0.4):
        script.append(Turn(0, scene.around(5, 1_400), repeat=scene.count(1, 5)))
    if scene.chance(0.25):
        script.append(Turn(scene.around(20, 900), scene.around(20, 900), repeat=scene.count(1, 6)))
    time = scene.times(count, scene.between(scene.pick([1 / 300, 0.3]), 4))
    converse(scene, flows, time, script, linger=scene.around(0.0005, 10))


def keep_alives(scene: Scene) -> None:
    """Long, quiet connections of one or many devices."""
    devices, services = scene.local(scene.count(1, 80)), scene.count(1, 6)
    count, proto = len(devices) * scene.count(1, 4), scene.pick([TCP, TCP, UDP])
    servers = scene.among(np.append(scene.host(), scene.remote(services - 1)), count)
    flows = ends(scene, count, devices, servers, scene.port(1883, 8883, 443, 5223), proto)
    size = scene.around(2, 200)
    beats = scene.count(4, max(5, 1_500 / count))
    beat = Turn(size, scene.pick([size, size, 0]), scene.around(1, 120, 1.05), repeat=beats)
    script = [*maybe_tls(scene), Turn((20, 300), (4, 100)), beat]
    converse(scene, flows, scene.times(count, scene.between(0.05, 100)), script, Closing.NEVER)


def discovery(scene: Scene) -> None:
    """Questions to a group, answered from many hosts and ports, then a visit to each."""
    asker, group = scene.local(), scene.group()
    rounds, devices = scene.count(2, 60), scene.local(scene.count(1, 40))
    port = scene.port(1900, 5353, 5355, 137, 3702, 67)
    time = scene.times(rounds, scene.between(0.02, 10))
    questions = ends(scene, rounds, asker, group, port, UDP, scene.pick([None, port, scene.port()]))
    stream(scene, questions, time, scene.count(1, 4), (0.001, 0.3), scene.around(30, 400))
    asked = np.repeat(np.arange(rounds), len(devices))[: scene.count(20, 800)]
    target, sport = scene.pick([asker, asker, group]), scene.pick([port, None])
    answers = ends(scene, len(asked), devices, target, questions.sport[asked], UDP, sport)
    when = time[asked] + scene.draw((0.002, 2), len(asked))
    stream(scene, answers, when, scene.count(1, 6), (0.0002, 0.1), (100, 500))
    visits = ends(scene, len(devices), asker, devices, scene.among([80, 49152, 8008, 1400], 4))
    when = time[0] + scene.draw((0.1, 3), len(devices))
    converse(scene, visits, when, [Turn((100, 300), (500, 6_000))])


def announcements(scene: Scene) -> None:
    """Beacons and logs that nobody answers."""
    count, target = scene.count(10, 600), scene.pick([scene.group(), scene.host()])
    senders, port = scene.local(scene.pick([1, scene.count(1, 60)])), scene.port(514, 1900, 8125)
    flows = ends(scene, count, senders, target, port, UDP, scene.pick([None, port]))
    time = scene.times(count, scene.between(0.02, 8))
    probe(scene, flows, time, refused=scene.chance(0.1), size=scene.around(20, 500, 2))


def neighbours(scene: Scene) -> None:
    """ARP: a router keeps track of its hosts, and hosts ask for a few that are switched off."""
    scene.ipv6 = False
    hosts, count = scene.local(scene.count(2, 100)), scene.count(20, 600)
    chosen = np.arange(count) % len(hosts)
    absent = (np.arange(len(hosts)) < scene.count(1, 10)) | scene.some(len(hosts), 0.1)
    flows = ends(scene, count, scene.subnet(1), hosts[chosen], 0, ARP, 0)
    time = scene.times(count, len(hosts) / scene.between(5, 300))
    probe(scene, flows, time, answered=~absent[chosen], retries=Retries(2, 1, 1))
    probe(scene, flows.reversed(), time + scene.between(0.01, 5), answered=True)


def peer_to_peer(scene: Scene) -> None:
    """Many peers on ports of their own choosing, a good part of them gone."""
    peer, own_port, count = scene.local(), scene.port(6881, 51413, 8333), scene.count(30, 1_500)
    usual = scene.some(count, scene.pick([0, 0.1, 0.3, 0.6, 0.9]))
    ports = np.where(usual, own_port, scene.high_ports(count))
    others, alive = scene.anywhere(count), scene.some(count, scene.random.uniform(0.15, 0.8))
    time = scene.times(count, scene.between(0.5, 150))
    kind = scene.random.choice(4, count, p=scene.random.dirichlet([1.5, 1, 0.4, 0.2]))
    table = ends(scene, count, peer, others, ports, UDP, own_port)
    calls = ends(scene, count, peer, others, ports)
    for flows, chosen, answered in (
        (table, kind == 0, alive),
        (calls, (kind == 1) & ~alive, alive),
        (table.reversed(), kind == 2, scene.some(count, 0.9)),
    ):
        probe(
            scene,
            flows[chosen],
            time[chosen],
            answered=answered[chosen],
            refused=scene.some(int(chosen.sum()), 0.15),
            size=scene.around(20, 150, 3) if flows.proto == UDP else 0,
            answer=(40, 600),
            retries=Retries(scene.pick([0, 1, 2]), scene.between(1, 4)),
        )
    trade = [Turn((68, 500), (68, 500)), Turn((5, 200), (5, 6_000), (0.01, 5), repeat=(1, 8))]
    incoming = ends(scene, count, others, peer, own_port)
    for flows, chosen in ((calls, (kind == 1) & alive), (incoming, kind == 3)):
        converse(scene, flows[chosen], time[chosen], trade)


def calls_and_games(scene: Scene) -> None:
    """Steady datagrams both ways, after a search for a path or for the nearest server."""
    player, count = scene.local(), scene.count(2, 120)
    relays = scene.remote(max(scene.count(1, count), count // 8))
    ports = scene.pick([scene.high_ports(count), scene.port(3478, 27015, 19302)])
    sport = scene.pick([None, scene.port()])
    search = ends(scene, count, player, relays, ports, scene.pick([UDP, UDP, UDP, ICMP]), sport)
    reached = scene.some(count, scene.random.uniform(0.3 if count < 30 else 0.75, 1))
    time = scene.times(count, scene.between(3, 500))
    retries = Retries(scene.count(1, 8), scene.between(0.05, 1), 1)
    size = scene.around(20, 150)
    probe(scene, search, time, answered=reached, size=size, answer=size, retries=retries)
    media = ends(scene, scene.count(1, 4), player, relays, scene.port(3478), UDP)
    seconds = scene.between(3, 40)
    for flows in (media, media.reversed()):
        gap = scene.around(0.005, 0.06)
        stream(scene, flows, time[-1], seconds / gap[1], gap, scene.around(30, 500, 2.5))


def video(scene: Scene) -> None:
    """A camera's or a tunnel's fast stream, with little or nothing coming back."""
    proto, target = scene.pick([UDP, UDP, UDP, ESP]), scene.pick([scene.host(), scene.group()])
    flows = ends(scene, scene.count(1, 3), scene.host(), target, scene.port(5004, 443), proto)
    packets, gap = scene.count(500, 8_000), 1 / scene.between(30, 1_500)
    size = scene.pick([(scene.between(100, 900), 1_400), (200, 1_400), (1_316, 1_316)])
    stream(scene, flows, 0.01, packets, (gap / 8, gap * 3), size)
    if size[0] == size[1] or scene.chance(0.7):
        fewer = scene.count(2, 100)
        stream(scene, flows.reversed(), 0, packets // fewer, gap * fewer, (30, 120))


def downloads(scene: Scene) -> None:
    """Updates, films and speed tests: a few connections that carry a great deal."""
    count, proto = scene.count(1, 24), scene.pick([TCP, TCP, UDP])
    servers = scene.remote(scene.count(1, 4))
    flows = ends(scene, count, scene.local(), servers, scene.port(443, 80, 8080, 5201), proto)
    pieces = scene.count(1, 60 if proto == TCP else 200)
    sizes = scene.around(80, 900), scene.around(1e6 / count / pieces, 6e6 / count / pieces)
    ask, answer = sizes if scene.chance(0.7) else sizes[::-1]
    script = [*tls(scene), Turn(ask, answer, scene.around(0.0005, 4), repeat=pieces)]
    converse(scene, flows, scene.times(count, scene.between(1, 500)), script)


def device_start(scene: Scene) -> None:
    """A device joins: time sources, look-ups, and a few tries at each of its cloud's ports."""
    device, count = scene.local(), scene.count(2, 30)
    clocks = ends(scene, count, device, scene.anywhere(count), 123, UDP, scene.pick([None, 123]))
    time = scene.times(count, scene.between(0.5, 200))
    probe(scene, clocks, time, answered=scene.some(count, 0.85), size=48, answer=48)
    look_up(scene, device, scene.subnet(1), scene.times(scene.count(3, 60), scene.between(0.3, 50)))
    for proto in (TCP, UDP):
        ports = np.array([scene.port(80, 443, 8883, 53) for _ in range(scene.count(1, 7))])
        hosts = scene.pick([scene.subnet(1), scene.remote(scene.count(1, 6))])
        count = len(ports) * len(hosts) * scene.count(1, 3)
        flows = ends(scene, count, device, np.repeat(hosts, len(ports)), ports, proto)
        time = scene.times(count, scene.between(0.2, 100), 1)
        served = scene.some(count, scene.random.random())
        size = scene.around(4, 200) if proto == UDP else 0
        probe(scene, flows[~served], time[~served], refused=scene.chance(0.5), size=size)
        converse(scene, flows[served], time[served], [Turn((20, 500), (20, 3_000), repeat=(1, 5))])


SCENARIOS = (
    *(browsing, asset_burst, polling, keep_alives, discovery, announcements, neighbours),
    *(peer_to_peer, calls_and_games, video, downloads, device_start),
)
