"""An office that does nothing but visit sites: the most names that so many packets can carry."""

import numpy as np

from edgedetect_lab.traffic.catalogue import DEFAULT_START, new_scene
from edgedetect_lab.traffic.exchanges import Closing, Turn, converse, ends
from edgedetect_lab.traffic.named import visits, vocabulary
from edgedetect_lab.traffic.named.messages import tls_hello
from edgedetect_lab.traffic.packets import Traffic

_CLIENTS, _SITES, _VISITS_A_SECOND = 50, 20_000, 50
# Every visit has at least this many packets.
_SHORTEST_VISIT = 16
# Browsers send about sixteen extensions in a random order, so half of them precede the name.
_EXTENSIONS_BEFORE_NAME = 8


def named_traffic(packets: int, seed: int = 0, *, start: float = DEFAULT_START) -> Traffic:
    """Exactly so many packets, with a look-up and a TLS hello for each short connection.

    The sites' popularity follows Zipf's law, and about a third of the visits go to well-known ones.
    """
    scene, count = new_scene("named-traffic", seed, ipv6=False), packets // _SHORTEST_VISIT + 1
    scene.rtt, scene.segment = 0.02, 1448
    weights = 1 / np.arange(1, _SITES + 1)
    drawn = scene.random.choice(_SITES, count, p=weights / weights.sum())
    ranks, sites = np.unique(drawn, return_inverse=True)
    known = [
        (vocabulary.popular_name if scene.chance(1 / 3) else vocabulary.small_site_name)(scene)
        for _ in ranks
    ]
    names, servers = [known[site] for site in sites], scene.remote(len(ranks))[sites]
    clients = scene.random.choice(scene.local(_CLIENTS), count)
    time = start + scene.random.exponential(1 / _VISITS_A_SECOND, count).cumsum()
    visits.look_up(scene, clients, names, servers.tolist(), time)
    hellos = [tls_hello(name, _EXTENSIONS_BEFORE_NAME) for name in names]
    script = [
        Turn(0, (1_500, 5_000), requests=hellos),
        Turn(90, 51),
        Turn((100, 900), (200, 4_000)),
    ]
    converse(scene, ends(scene, count, clients, servers, 443), time + 0.05, script, Closing.CLIENT)
    return scene.traffic().keeping(slice(packets))
