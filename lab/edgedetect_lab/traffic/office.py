"""Benign traffic of servers, gateways and their administrators."""

import numpy as np

from edgedetect_lab.traffic.exchanges import (
    Closing,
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
from edgedetect_lab.traffic.household import ask_names, browse
from edgedetect_lab.traffic.intrusions import ssh_opening
from edgedetect_lab.traffic.packets import ICMP, TCP, UDP, Array
from edgedetect_lab.traffic.scans import SERVICE_PORTS
from edgedetect_lab.traffic.scene import Scene


def busy_server(scene: Scene) -> None:
    """Many visitors, or a proxy in front of them, each with questions of their own."""
    count, proxied = scene.count(150, 1_200), scene.chance(0.2)
    visitors = scene.local(scene.count(1, 3)) if proxied else scene.remote(scene.count(20, count))
    flows = ends(scene, count, scene.among(visitors, count), scene.local(), scene.port(80, 443))
    time = scene.times(count, scene.between(1, 30 if proxied else 300))
    fetch = Turn((100, 1_500), (150, 20_000), (0.001, 1), (0.001, 0.3), (1, scene.count(1, 4)))
    lost = scene.some(count, scene.between(0.001, 0.06))
    script = [*maybe_tls(scene, 0.6), fetch]
    converse(scene, flows[~lost], time[~lost], script, linger=scene.around(0.001, 15, 4))
    probe(scene, flows[lost], time[lost], answered=True)


def resolve(scene: Scene, resolver: Array, clients: Array, time: Array) -> None:
    """A resolver answers its clients, and asks a forwarder or the name servers what it lacks."""
    count = len(time)
    asked = ends(scene, count, scene.among(clients, count), resolver, 53, UDP)
    ask_names(scene, asked, time)
    time = time[scene.some(count, scene.random.uniform(0.2, 0.9))] + 0.0002
    count = len(time)
    upstream = scene.anywhere(scene.pick([1, 2, 4, scene.count(50, 2_000), 1_000]))
    asking = ends(scene, count, resolver, scene.among(upstream, count), 53, UDP)
    ask_names(scene, asking, time)


def resolver(scene: Scene) -> None:
    time = scene.times(scene.count(200, 3_000), scene.between(0.5, 300))
    resolve(scene, scene.local(), scene.local(scene.count(3, 200)), time)


def nat_gateway(scene: Scene) -> None:
    """A whole site's browsing behind one address."""
    gateway, seconds = scene.host(), scene.between(10, 300)
    for _ in range(scene.count(3, 8)):
        browse(scene, gateway, scene.count(2, 8), seconds)


def monitor(scene: Scene, server: Array, hosts: Array, rounds: int, period: float) -> None:
    """Ping, SNMP and service checks of the same hosts, round after round. A few are down."""
    up = scene.some(len(hosts), scene.random.uniform(0.8, 1))
    spread = scene.pick([period, period, scene.between(0.02, period)])
    offset = np.arange(len(hosts)) / len(hosts) * spread
    ports = scene.random.choice(SERVICE_PORTS, scene.count(1, 6 if len(hosts) > 15 else 15), False)
    # Now and then a switch fails, and takes every host with it for some rounds.
    begin = scene.random.uniform(1, 2 * rounds) * period
    outage = begin + period, begin + period * scene.between(2, 10)
    checks = [(ICMP, 0), (UDP, 161), *((TCP, int(port)) for port in ports)]
    for proto, port in checks[scene.pick([0, 0, 1, 2]) :]:
        share = scene.pick([1, 1, 0.4])
        watched = np.sort(scene.random.permutation(len(hosts))[: 1 + int(share * len(hosts))])
        host = np.tile(watched, rounds)
        time = np.repeat(np.arange(rounds) * period, len(watched)) + offset[host]
        time += scene.between(0.001, 1) + scene.draw((0.0001, 0.02), len(host))
        flows = ends(scene, len(host), server, hosts[host], port, proto)
        reached = up[host] & ((time < outage[0]) | (time > outage[1]))
        if proto != TCP:
            size = scene.around(40, 90)
            probe(scene, flows, time, answered=reached, size=size, answer=(50, 900))
            continue
        serving = reached & scene.some(len(hosts), 0.93)[host]
        down = ~serving
        probe(scene, flows[down], time[down], refused=reached[down], retries=Retries(2))
        ask = Turn(scene.around(10, 200), (20, 3_000))
        script = scene.pick([[], [Turn(0, scene.count(20, 90))], [ask], [ask]])
        converse(scene, flows[serving], time[serving], script)


def monitoring(scene: Scene) -> None:
    hosts = scene.local(scene.count(3, 150))
    rounds = scene.count(2, max(3, 500 / len(hosts)))
    monitor(scene, scene.local(), hosts, rounds, scene.pick([10, 15, 30, 60, 60, 120, 300]))


def backup(scene: Scene) -> None:
    """Large transfers, or many files over FTP with a new data port for each."""
    client, server, files = scene.local(), scene.host(), scene.count(1, 150)
    time = scene.times(files, scene.between(0.2, 30), 1)
    commands = Turn((6, 60), (20, 80), float(time[-1]) / files / 2, repeat=2 * files)
    control = ends(scene, 1, client, server, scene.port(21, 22, 445, 873))
    converse(scene, control, np.zeros(1), [Turn(0, (20, 200)), commands])
    ports = scene.pick([scene.high_ports(files), scene.port() % 60_000 + np.arange(files)])
    data = ends(scene, files, client, server, scene.pick([ports, ports, int(control.dport[0])]))
    size = (200, 8e6 / files)
    converse(scene, data, time, [scene.pick([Turn(size), Turn(0, size)])])


def administration(scene: Scene) -> None:
    """SSH that succeeds: sessions at a keyboard, or a script that runs commands on many hosts."""
    scripted = scene.chance(0.6)
    hosts = scene.local(scene.count(1, 40))
    count = len(hosts) * scene.count(1, 12 if len(hosts) > 3 else 40) if scripted else len(hosts)
    flows = ends(scene, count, scene.host(), hosts, scene.port(22))
    login = [Turn((300, 1_200), (28, 600), (0.001, 3)), Turn((100, 500), (500, 1_500), repeat=2)]
    if scripted:
        work = Turn((100, 20_000), (60, 10_000), wait=(0.01, 3), repeat=(1, 6))
    else:
        work = Turn(36, (36, 600), (0.05, 5), repeat=(10, 150))
    schedule = in_turn(scene, scene.pick([1, 5]), scene.around(0.02 if scripted else 5, 60, 3))
    converse(scene, flows, schedule, [*ssh_opening(scene), *login, work])


def remote_commands(scene: Scene) -> None:
    """A script logs in by key for each short command, as deployments and checks do."""
    count = scene.count(8, 150)
    flows = ends(scene, count, scene.host(), scene.local(scene.pick([1, 1, 3])), scene.port(22))
    key = scene.count(100, 700)
    offer, proof = Turn(key, key - 40), Turn(key + scene.count(90, 600), 28)
    channel = Turn(scene.count(60, 120), scene.count(400, 1_300), wait=scene.around(0.002, 0.8))
    output = scene.pick([scene.around(150, 600), (150, scene.between(600, 8_000))])
    command = Turn(scene.around(60, 900), output, wait=scene.around(0.002, 1.5, 3))
    script = [*ssh_opening(scene), offer, proof, channel, Turn(0, 44), command, Turn(96)]
    schedule = in_turn(scene, scene.pick([1, 1, 5]), scene.around(0.005, 30, 2))
    converse(scene, flows, schedule, script)


def mistyped_passwords(scene: Scene) -> None:
    """A person gets it wrong a few times, and each time the server makes them wait."""
    count = scene.count(1, 3)
    flows = ends(scene, count, scene.host(), scene.host(), scene.port(22, 22, 21, 23))
    opening = scene.pick([ssh_opening(scene), [Turn(0, (20, 200)), Turn((8, 20), (10, 40))]])
    attempt = Turn(scene.around(12, 150), scene.around(20, 90), (1.5, 8), (1, 4), (1, 4))
    converse(scene, flows, in_turn(scene, 1, (2, 30)), [*opening, attempt])


def scheduled_logins(scene: Scene) -> None:
    """Mail checks and uploads that log in every so often, and a person's few wrong passwords."""
    client, server = scene.local(), scene.host()
    count = scene.pick([scene.count(2, 4), scene.count(5, 80)])
    flows = ends(scene, count, client, server, scene.port(110, 143, 21, 25, 993, 22))
    talk = Turn(scene.around(6, 30, 2), scene.around(10, 80, 2), repeat=scene.count(3, 9))
    work = Turn((6, 40), scene.pick([(10, 60), (20, 20_000)]), wait=(0.001, 0.5))
    opening = scene.pick([[Turn(0, scene.count(20, 200))], tls(scene), ssh_opening(scene)])
    period = scene.around(45, 600) if count > 4 else (1, 20)
    converse(scene, flows, np.cumsum(scene.draw(period, count)), [*opening, talk, work])


def deliveries(scene: Scene) -> None:
    """A mail relay, or a camera that uploads by FTP: a login for each message or picture."""
    client, server, count = scene.local(), scene.host(), scene.count(10, 200)
    time = scene.times(count, scene.between(0.03, 2))
    greeting = Turn(0, scene.count(20, 200))
    commands = Turn(scene.around(6, 40, 2), scene.around(10, 60, 2), repeat=scene.count(4, 9))
    body = Turn(scene.around(1_500, 20_000, 5), wait=(0.01, 0.3))
    if scene.chance(0.5):
        flows = ends(scene, count, client, server, scene.port(25, 587))
        converse(scene, flows, time, [greeting, commands, body._replace(answer=40), Turn(6, 20)])
        return
    converse(scene, ends(scene, count, client, server, 21), time, [greeting, commands, Turn(6, 14)])
    data = ends(scene, count, client, server, scene.high_ports(count))
    converse(scene, data, time + 4 * scene.rtt, [body])


def telephony(scene: Scene) -> None:
    """A phone system's calls: a stream for each, to the next even port of one trunk."""
    count, gap = scene.count(3, 40), scene.pick([0.02, 0.03])
    ports = scene.count(4_000, 40_000) // 2 * 2 + 2 * np.arange(count)
    flows = ends(scene, count, scene.local(), scene.host(), ports, UDP)
    start, packets = scene.times(count, scene.between(0.05, 50)), 6_000 / count
    size = scene.pick([32, 45, 172])
    stream(scene, flows, start, packets, gap, size)
    stream(scene, flows.reversed(), start + scene.rtt, packets, gap, size)


def database(scene: Scene) -> None:
    """An application's pool of connections, or a short connection for each of its requests."""
    pooled, port = scene.chance(0.5), scene.port(3306, 5432, 6379, 1433, 27017, 389, 445, 88)
    count = scene.count(4, 100) if pooled else scene.count(30, 600)
    flows = ends(scene, count, scene.local(scene.count(1, 4)), scene.local(), port)
    greeting = scene.pick([Turn(0, scene.count(70, 110)), Turn(8, 1), Turn()])
    login = Turn(scene.count(40, 300), scene.count(10, 400))
    think = scene.around(0.05, 10, 5) if pooled else (0.0002, 0.01)
    queries = Turn((20, 900), (11, 8_000), think, repeat=(5, 40) if pooled else (1, 8))
    time = scene.times(count, scene.between(0.5, 300 if pooled else 25))
    converse(scene, flows, time, [greeting, login, queries], Closing.NEVER if pooled else None)


def api_client(scene: Scene) -> None:
    """A program that works through a web service, request after request on a few connections."""
    count, requests = scene.count(1, 30), scene.count(50, 1_500)
    flows = ends(scene, count, scene.local(), scene.host(), scene.port(80, 443, 8080, 9200))
    sizes = scene.around(80, 900, 2), scene.around(60, 3_000, 6)
    call = Turn(*sizes, wait=scene.around(0.02, 1, 3), repeat=max(2, requests // count))
    schedule = in_turn(scene, scene.count(1, 4), scene.around(0.01, 5))
    converse(scene, flows, schedule, [*maybe_tls(scene), call])


def control_loop(scene: Scene) -> None:
    """Machines that read the same registers many times a second."""
    count, proto = scene.count(1, 12), scene.pick([TCP, TCP, UDP])
    devices = scene.local(scene.count(1, count))
    flows = ends(scene, count, scene.local(), devices, scene.port(502, 102, 20000, 161), proto)
    sizes = scene.around(8, 90), scene.around(9, 260)
    read = Turn(*sizes, scene.around(0.0005, 1), repeat=scene.count(50, 3_000 / count))
    converse(scene, flows, scene.times(count, scene.between(0.5, 100)), [read], Closing.NEVER)


SCENARIOS = (
    *(busy_server, resolver, nat_gateway, monitoring, backup, administration),
    *(scheduled_logins, deliveries, telephony, database, api_client, control_loop),
    *(remote_commands, mistyped_passwords),
)
