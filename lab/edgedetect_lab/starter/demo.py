"""Traffic for the demo's sites, and the attack that the starter model was never taught."""

import numpy as np

from edgedetect_agent.batches.arrays import Array
from edgedetect_lab import traffic
from edgedetect_lab.traffic import Traffic
from edgedetect_lab.traffic.catalogue import DEFAULT_START, new_scene
from edgedetect_lab.traffic.exchanges import Turn
from edgedetect_lab.traffic.named import visits, vocabulary
from edgedetect_lab.traffic.named.messages import http_request
from edgedetect_lab.traffic.named.visits import LEAD, Server
from edgedetect_lab.traffic.scene import Scene

WITHHELD_SCENARIO = "bot-heartbeat"
WITHHELD_CLASS = "Bot"
WITHHELD_NOTE = (
    "a bot whose beacons show none of the signs that the starter model knows. It looks like an "
    "app that polls a server."
)
_KNOWN_ATTACKS = (
    "syn-scan",
    "spoofed-syn-flood",
    "text-login-guessing",
    "slow-headers",
    "udp-scan",
)
_BACKGROUND_PACKETS = 20_000


def site_traffic(site: int) -> Traffic:
    """A site's own benign traffic, with one attack that the starter model knows."""
    attack = _KNOWN_ATTACKS[site % len(_KNOWN_ATTACKS)]
    return traffic.compose([attack], site, _BACKGROUND_PACKETS)


def _checks_in(scene: Scene, device: Array) -> None:
    controller = Server(scene.remote(), 7_443, vocabulary.dynamic_name(scene))
    visits.find(scene, device, controller)
    visits.call(scene, device, controller, visits.periodic(scene, 20, 30, 0.1), [Turn(90, 20)])


def _tunnels(scene: Scene, device: Array) -> None:
    domain = vocabulary.small_site_name(scene)
    names = [f"{vocabulary.token(scene, 60)}.{domain}" for _ in range(300)]
    hosts = scene.remote(len(names)).tolist()
    visits.look_up(scene, device, names, hosts, visits.periodic(scene, len(names), 0.5, 0.5))


def _injects(scene: Scene, device: Array) -> None:
    server, headers = Server(scene.local(), 80), vocabulary.program_headers(scene)
    targets = (f"/item?id={n}%27+or+{n}%3D{n}--" for n in range(12))
    requests = [http_request("GET", target, server.http_host, headers) for target in targets]
    time = visits.periodic(scene, len(requests), 2, 0.5)
    visits.call(scene, device, server, time, [visits.exchange(requests, [500], 200)])


def _mines(scene: Scene, device: Array) -> None:
    pool = Server(scene.remote(), 3_333, vocabulary.small_site_name(scene))
    methods = "mining.subscribe", "mining.authorize", "mining.submit"
    calls = [f'{{"id": 1, "method": "{method}", "params": []}}\n'.encode() for method in methods]
    visits.find(scene, device, pool)
    visits.call(scene, device, pool, np.array([LEAD]), [Turn(0, 60, 2, repeat=3, requests=calls)])


def _seeks_controller(scene: Scene, device: Array) -> None:
    names = vocabulary.generated_names(scene, 80, pronounceable=False)
    time = visits.periodic(scene, len(names), 2, 0.5)
    visits.look_up(scene, device, names, [None] * len(names), time)


_COMPROMISED = (
    ("kitchen-cam", _checks_in),
    ("office-printer", _tunnels),
    ("guest-laptop", _injects),
    ("media-box", _mines),
    ("front-desk", _seeks_controller),
)


def compromised_device(site: int) -> Traffic:
    """A device that gives its name, and then does one thing that it should not."""
    name, misbehave = _COMPROMISED[site % len(_COMPROMISED)]
    scene = new_scene("compromised-device", site, ipv6=False)
    device = scene.local()
    visits.introduce(scene, device, name)
    visits.go_about(scene, device, 60, computer=False)
    misbehave(scene, device)
    return scene.traffic().starting_at(DEFAULT_START)


def withheld_attack(site: int) -> Traffic:
    """The withheld attack, between hosts of that site's own."""
    return traffic.generate(WITHHELD_SCENARIO, site, ipv6=False)
