"""How a site's own labelled samples are weighed against the rehearsal in training."""

import numpy as np

from edgedetect_agent.arrays import Array
from edgedetect_agent.starter import rehearsal

# Of every batch. The rest is rehearsal, which keeps a quiet fleet from forgetting attacks.
OWN_SHARE = 0.5
# A class with fewer samples gets a share in proportion, so that one stray sample teaches little.
FULL_SAMPLES = 16


def mix_for_training(rows: Array, classes: Array) -> tuple[Array, Array, Array]:
    """Rows, classes and weights. The site's classes count alike, however many samples each has."""
    old_rows, old_classes = rehearsal()
    counts = np.bincount(classes)
    shares = OWN_SHARE * np.minimum(counts / FULL_SAMPLES, 1) / max(len(set(classes)), 1)
    own = (shares / np.maximum(counts, 1))[classes]
    old = np.full(len(old_rows), (1 - own.sum()) / len(old_rows))
    return (
        np.concatenate([rows, old_rows], dtype=np.float32),
        np.concatenate([classes, old_classes]),
        np.concatenate([own, old]),
    )
