"""Benign load that goes on and on, until its counts are as high as a short attack's."""

import numpy as np

from edgedetect_lab.traffic.exchanges import (
    Closing,
    Retries,
    Turn,
    converse,
    ends,
    maybe_tls,
    probe,
    stream,
)
from edgedetect_lab.traffic.packets import ICMP, UDP
from edgedetect_lab.traffic.scene import Scene


def long_streams(scene: Scene) -> None:
    """Cameras, phones or instruments send to one recorder, which says nothing back."""
    rate, size = scene.pick(
        [
            (scene.between(60, 1_300), (scene.between(200, 1_000), 1_400)),
            (scene.between(60, 1_300), scene.pick([1_316, 1_328, scene.count(900, 1_472)])),
            (scene.pick([33, 50, 100]), scene.pick([32, 45, 172, scene.count(60, 700)])),
            (scene.between(10, 250), scene.around(20, 300)),
        ]
    )
    count = scene.pick([1, scene.count(2, min(30, 4_000 / rate))])
    packets = min(rate * scene.between(65, 400), 90_000 / count)
    ports = scene.pick([scene.port(5004), scene.port() // 2 + 2 * np.arange(count)])
    flows = ends(scene, count, scene.local(count), scene.host(), ports, UDP)
    # A sensor that has just started meets all of them at once.
    start = scene.pick([(0.001, 0.02), (0.1, 30)])
    gap = scene.pick([1 / rate, (0.2 / rate, 3 / rate)])
    stream(scene, flows, start, packets, gap, size)


def busy_backend(scene: Scene) -> None:
    """File shares, caches, databases and web APIs: thousands of requests on a few connections."""
    web, count = scene.chance(0.35), scene.count(1, 40)
    port = scene.pick([80, 443, 443, 8080]) if web else scene.port(445, 2049, 22, 3306, 6379, 389)
    clients = scene.local(scene.pick([1, 1, scene.count(1, count)]))
    flows = ends(scene, count, clients, scene.host(), port)
    ask = scene.around(30, 900, 4)
    answer = scene.around(60, 1_000, 1)[0] * np.array([1, scene.between(4, 20)])
    rate, requests = scene.between(40, 600 if web else 15_000), scene.count(2_000, 14_000)
    scene.rtt = min(scene.rtt, count / rate)
    sizes = (answer[0], answer[1]) if web else scene.around(5, 1_500, 10)
    call = Turn(ask, sizes, count / rate, 0.0001, requests // count)
    start = scene.times(count, scene.between(1, 1_000))
    converse(scene, flows, start, [*maybe_tls(scene, 0.7 * web), call], Closing.NEVER)


def sensor_reports(scene: Scene) -> None:
    """Many like devices each post a reading to one server, on a new connection every time."""
    devices = scene.local(scene.count(5, 250))
    rate = min(scene.between(2, 50), len(devices))
    count = int(min(rate * scene.between(60, 900), 3_000))
    flows = ends(scene, count, devices, scene.host(), scene.port(80, 443, 8080, 1883))
    if rate < 15 and scene.chance(0.3):
        # The server is down.
        retries = Retries(scene.pick([0, 2]))
        probe(scene, flows, scene.times(count, rate), refused=scene.chance(0.6), retries=retries)
        return
    size = scene.count(30, 600)
    report = Turn((size, size + scene.count(1, 20)), scene.around(4, 600, 1.02), wait=(0.001, 0.1))
    converse(scene, flows, scene.times(count, rate), [*maybe_tls(scene, 0.3), report])


def steady_datagrams(scene: Scene) -> None:
    """Metrics and logs, look-ups with or without an uplink, or pings of a gateway."""
    few, many = scene.local(scene.pick([1, 1, 3])), scene.local(scene.count(20, 250))
    senders, proto, port, answered, fastest = scene.pick(
        [
            (scene.pick([few, many]), UDP, scene.port(514, 8125, 53, 53), False, 40),
            (scene.pick([few, few, many]), UDP, scene.pick([53, 53, 123, 161]), True, 300),
            (many, ICMP, 0, True, 40),
        ]
    )
    rate = scene.between(fastest / 12, fastest)
    count = int(min(rate * scene.between(60, 900), 6_000))
    probe(
        scene,
        ends(scene, count, senders, scene.host(), port, proto),
        scene.times(count, rate),
        answered=scene.some(count, 0.99 * answered),
        size=56 if proto == ICMP else scene.around(28, 120, 4),
        answer=scene.around(48, 200, 5),
    )


def service_checks(scene: Scene) -> None:
    """A load balancer or a watchdog has the very same brief exchange, like clockwork."""
    count, port = scene.count(30, 500), scene.port(22, 22, 21, 25, 3306, 5432, 6379)
    flows = ends(scene, count, scene.host(), scene.host(), port)
    greeting = Turn(0, scene.pick([0, scene.count(20, 100)]))
    exchange = Turn(scene.count(6, 60), scene.pick([0, scene.count(5, 100)]))
    time = np.cumsum(scene.draw(scene.around(6, 60, 1.05), count))
    converse(scene, flows, time, [greeting, exchange])


SCENARIOS = (long_streams, busy_backend, sensor_reports, steady_datagrams, service_checks)
