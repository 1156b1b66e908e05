"""Finds the ordinary flows that an attack's label has swept up along with the attack.

A label names a host, so it also covers whatever else that host did. Training on such a flow would
give it away to the whole fleet, and teach false alarms.
"""

import numpy as np

from edgedetect_agent.batches.arrays import Array, Indices, Mask
from edgedetect_agent.batches.keyed import Groups, Keys
from edgedetect_agent.labels.mixture import FULL_SAMPLES
from edgedetect_shared.model.encoder import CHUNK_ROWS, Encoder

# Between encoded rows. Two unrelated flows lie about 5 apart, and most flows of an attack within 1.
ALIKE_DISTANCE = 2.0
# A flow is typical of its host if this many others are alike.
ALIKE_FLOWS = 4
# Each flow is compared with at most this many, which bounds the work.
MAX_COMPARED = 512


def strays(rows: Array, hosts: Keys, encoder: Encoder) -> Mask:
    """The rows that are unlike the rest of their host's. A small or varied attack has none."""
    found = np.zeros(len(rows), dtype=bool)
    groups = Groups(hosts)
    for first, size in zip(groups.first, groups.sizes, strict=True):
        if size >= FULL_SAMPLES:
            own = groups.order[first : first + size]
            untypical = _alike_counts(rows, own, encoder) <= ALIKE_FLOWS
            found[own] = untypical & (untypical.mean() < 0.5)
    return found


def _alike_counts(rows: Array, own: Indices, encoder: Encoder) -> Array:
    """For each of the `own` rows, how many of those compared are near it, itself included."""
    compared = encoder.encode(rows[own[:: -(-len(own) // MAX_COMPARED)]])
    lengths, counts = np.vecdot(compared, compared), []
    for start in range(0, len(own), CHUNK_ROWS):
        inputs = encoder.encode(rows[own[start : start + CHUNK_ROWS]])
        squared = inputs @ (-2 * compared.T) + np.vecdot(inputs, inputs)[:, None] + lengths
        counts.append((squared < ALIKE_DISTANCE**2).sum(axis=1))
    return np.concatenate(counts)
