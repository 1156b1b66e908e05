"""Chooses the few snapshots worth keeping for a label that may come later."""

import random

import numpy as np

from edgedetect_agent.batches import decay
from edgedetect_agent.batches.arrays import SECOND, Array, Records, Strides, select
from edgedetect_agent.batches.keyed import hashed
from edgedetect_agent.labels.label import sightings
from edgedetect_shared.model.classes import BENIGN

# A steady host gives this many samples an hour, whatever its rate. A burst from a quiet one gives
# a few times as many at once, which is enough to learn an attack from.
SOURCE_SAMPLES, TARGET_SAMPLES, HOUR = 24, 96, 3600
# Spares the SD card on a large network: about 2 MB. Flagged flows have an allowance of their own.
MAX_SAMPLES_AN_HOUR = 4000
# Flows to where a device has been going for this long are most of what an idle network would write.
USUAL_SECONDS, USUAL_SHARE = 12 * HOUR, 1 / 3


class FlowSampler:
    def __init__(self) -> None:
        self._sources, self._targets = (decay.FadingSums([HOUR], 4096) for _ in range(2))
        self._strides = Strides(decay.STRIDE)
        # NumPy's own generators would add 3 MB to the capture process.
        self._random = random.Random(0)
        self._hour, self._taken = 0, [0, 0]

    def choose(
        self, snapshots: Records, rows: Array, kinds: Array, destination_ages: Array | None = None
    ) -> tuple[Records, Array]:
        """The sightings and feature rows to keep. `kinds` is what the model took each for."""
        seen = sightings(snapshots)
        seen["kind"] = kinds
        chances, clock = np.empty(len(seen)), snapshots["clock"]
        done = 0
        for piece, stride_ends in self._strides.cut(seen):
            part, ones = slice(done, done := done + len(piece)), np.ones((len(piece), 1))
            from_source = self._sources.add(hashed(piece["src"], piece["kind"]), clock[part], ones)
            to_target = self._targets.add(hashed(piece["dest"], piece["kind"]), clock[part], ones)
            chances[part] = np.minimum(SOURCE_SAMPLES / from_source, TARGET_SAMPLES / to_target)[
                :, 0
            ]
            if stride_ends:
                self._sources.evict()
                self._targets.evict()
        if destination_ages is not None:
            is_usual = (destination_ages >= USUAL_SECONDS) & (kinds == BENIGN)
            chances[is_usual] = chances[is_usual].clip(max=1) * USUAL_SHARE
        draws = np.frombuffer(self._random.randbytes(4 * len(seen)), np.uint32)
        kept = draws < chances * 2**32
        if (hour := int(clock[-1]) // (HOUR * SECOND)) != self._hour:
            self._hour, self._taken = hour, [0, 0]
        for flagged in (False, True):
            own = np.flatnonzero(kept & ((kinds != BENIGN) == flagged))
            kept[own[max(MAX_SAMPLES_AN_HOUR - self._taken[flagged], 0) :]] = False
            self._taken[flagged] += len(own)
        return select(seen, kept), rows[kept]
