"""What a host does with names: it looks them up, and visits servers over TLS or HTTP."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from edgedetect_lab.traffic.exchanges import Closing, Retries, Turn, converse, ends, probe
from edgedetect_lab.traffic.named import vocabulary
from edgedetect_lab.traffic.named.messages import (
    dhcp_request,
    dns_answer,
    dns_query,
    http_response,
    tls_hello,
)
from edgedetect_lab.traffic.packets import DNS_PORT, UDP, Array, address
from edgedetect_lab.traffic.scene import Scene, Value

# Scenarios leave this many seconds before their first visit, for the host's ordinary look-ups.
LEAD = 5
WEB_PORTS = (80, 80, 80, 80, 8080, 8000)


class Server(NamedTuple):
    """A server without a name is reached by its address."""

    host: Array
    port: int
    name: str = ""

    @property
    def http_host(self) -> str:
        bare = address(int(self.host[0]))
        return self.name or (f"[{bare}]" if ":" in bare else bare)


def look_up(
    scene: Scene, client: Array, names: Sequence[str], hosts: Sequence[int | None], time: Array
) -> None:
    """A question for each name. Where the host is None, the name does not exist."""
    questions = [dns_query(name, scene.ipv6) for name in names]
    answers = [dns_answer(*each, scene.ipv6) for each in zip(names, hosts, strict=True)]
    flows = ends(scene, len(names), client, scene.subnet(1), DNS_PORT, UDP)
    converse(scene, flows, time, [Turn(requests=questions, responses=answers)])


def find(scene: Scene, client: Array, server: Server, time: float = LEAD - 1) -> None:
    if server.name:
        look_up(scene, client, [server.name], server.host.tolist(), np.array([time]))


def introduce(scene: Scene, client: Array, host_name: str) -> None:
    """The host tells the DHCP server its name."""
    request = dhcp_request(int(client[0]), host_name)
    flows = ends(scene, 1, client, scene.subnet(1), 67, UDP, 68)
    converse(scene, flows, np.zeros(1), [Turn(requests=[request])])


def handshake(*names: str) -> list[Turn]:
    return [Turn(0, (1_500, 5_000), requests=[tls_hello(name) for name in names]), Turn(90, 51)]


def exchange(
    requests: Sequence[bytes], statuses: Sequence[int], body_bytes: int, think: Value = 0.0002
) -> Turn:
    responses = [http_response(status, body_bytes) for status in statuses]
    return Turn(0, body_bytes, think, (0.001, 0.05), 1, requests, responses)


def visit_sites(scene: Scene, client: Array, names: Sequence[str], time: Array) -> None:
    """A look-up and a short TLS connection for each name."""
    hosts = scene.remote(len(names))
    look_up(scene, client, names, hosts.tolist(), time)
    fetch = Turn((100, 900), (200, 4_000))
    flows = ends(scene, len(names), client, hosts, 443)
    converse(scene, flows, time + 0.5, [*handshake(*names), fetch])


def go_about(scene: Scene, client: Array, seconds: float, computer: bool | None = None) -> None:
    """The host's ordinary traffic. A computer visits many names, and a gadget few."""
    computer = scene.chance(0.5) if computer is None else computer
    count = scene.count(4, 80) if computer else scene.count(1, 4)
    small = scene.some(count, scene.between(0.01, 0.3) if computer else 0.3)
    names = [(vocabulary.small_site_name if s else vocabulary.popular_name)(scene) for s in small]
    time = np.sort(scene.random.random(count) ** 3 * seconds)
    visit_sites(scene, client, names, time - time[0])


def periodic(scene: Scene, count: int, period: float, jitter: float) -> Array:
    """Times at which each gap differs from the period by up to the share `jitter`."""
    gaps = period * (1 + jitter * scene.random.uniform(-1, 1, count))
    return np.asarray(LEAD + np.cumsum(gaps) - gaps[0])


def call(scene: Scene, client: Array, server: Server, time: Array, script: Sequence[Turn]) -> None:
    """A connection at each time."""
    converse(scene, ends(scene, len(time), client, server.host, server.port), time, script)


def poll(scene: Scene, client: Array, server: Server, time: Array, turn: Turn) -> None:
    """A request at each time, each in a connection of its own or all in one."""
    if len(time) < 2 or time[1] - time[0] > 60 or scene.chance(0.65):
        call(scene, client, server, time, [turn])
        return
    gaps = np.diff(time)
    think = float(gaps.min()), float(gaps.max())
    call(scene, client, server, time[:1], [turn._replace(think=think, repeat=len(time))])


def hold(scene: Scene, client: Array, server: Server, seconds: float, opening: list[Turn]) -> None:
    """One long connection, in which little passes but a heartbeat."""
    period = scene.between(2, min(120, seconds / 3))
    size = scene.around(2, 200, scene.pick([1, 1, 2]))
    think = period, period * scene.pick([1.01, 1.01, 1.5, 3])
    beat = Turn(size, scene.pick([size, size, 0]), think, repeat=min(seconds / period, 150))
    script = [*opening, Turn((10, 600), scene.pick([0, (4, 300)])), beat]
    flows = ends(scene, 1, client, server.host, server.port)
    converse(scene, flows, np.array([LEAD]), script, Closing.NEVER)


def retry(scene: Scene, client: Array, server: Server, time: Array) -> None:
    """Calls to a server that is gone."""
    flows = ends(scene, len(time), client, server.host, server.port)
    probe(scene, flows, time, refused=scene.chance(0.5), retries=Retries(scene.pick([0, 2, 2, 4])))
