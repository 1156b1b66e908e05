"""What a real sensor makes of traffic: it misses packets, sees one side, or starts late."""

import numpy as np

from edgedetect_lab.traffic.packets import Array, Traffic


def degrade(traffic: Traffic, seed: int) -> Traffic:
    """The traffic through a sensor with some of the usual faults, chosen by the seed."""
    random = np.random.default_rng(seed)
    packets, count = traffic.packets, len(traffic)
    kept = np.ones(count, dtype=bool)
    if random.random() < 0.2:
        # Answers alone cannot show who attacks, so only benign traffic is seen from that side.
        kept &= _from_initiator(packets) ^ (not traffic.attacks and random.random() < 0.25)
    if random.random() < 0.25:
        kept &= random.random(count) > 10 ** random.uniform(-3, -0.8)
    if random.random() < 0.2:
        kept[: int(count * random.uniform(0, 0.4))] = False
    if random.random() < 0.25:
        kept[int(count * random.uniform(0.6, 1)) :] = False
    if random.random() < 0.04 and (packets["payload"] > 0).mean() > 0.15:
        kept &= packets["payload"] > 0
    # A mirror port that copies both what enters and what leaves shows each packet twice.
    copies = 2 if random.random() < 0.06 else 1
    return traffic.keeping(np.repeat(np.flatnonzero(kept), copies)) if kept.any() else traffic


def _from_initiator(packets: Array) -> Array:
    """Which packets go the same way as the first between their two hosts."""
    src, dst = packets["src"], packets["dst"]
    pair = (np.minimum(src, dst) << 32) ^ np.maximum(src, dst)
    _, first, inverse = np.unique(pair, return_index=True, return_inverse=True)
    return np.asarray(src == src[first][inverse])
