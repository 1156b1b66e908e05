"""How a site's own labelled samples are weighed against the rehearsal in training."""

import numpy as np

from edgedetect_agent.arrays import Array
from edgedetect_agent.incidents.evidence import attack_kinds
from edgedetect_agent.starter import load_detector_model, rehearsal
from edgedetect_shared.classes import BENIGN, CLASSES

# Shares of every batch. The rest is rehearsal, which keeps a quiet fleet from forgetting attacks.
OWN_ATTACK_SHARE, OWN_BENIGN_SHARE = 0.25, 0.2
# Samples labelled benign that the starter model flags. They take detection away, so they count
# for little: it takes several sites to dismiss something for the whole fleet.
DISMISSED_SHARE = 0.025
# Of the rehearsal. The attack classes share the rest equally.
REHEARSAL_BENIGN_SHARE = 0.5
# A group with fewer samples gets a share in proportion, so that one stray sample teaches little.
FULL_SAMPLES = 16

_DISMISSED = len(CLASSES)


def mix_for_training(
    rows: Array, classes: Array, *, trusted: bool = False
) -> tuple[Array, Array, Array]:
    """Rows, classes and weights. A site's attack classes count alike, whatever their sizes.

    `trusted` is for a model that serves the labels' author alone, whose dismissals count in full.
    """
    old_rows, old_classes = rehearsal()
    flagged = attack_kinds(load_detector_model().probabilities(rows)) != BENIGN
    groups = np.where(flagged & (classes == BENIGN) & (not trusted), _DISMISSED, classes)
    shares = np.append(_class_shares(classes, OWN_BENIGN_SHARE, OWN_ATTACK_SHARE), DISMISSED_SHARE)
    own = shares[groups] / np.maximum(np.bincount(groups), FULL_SAMPLES)[groups]
    shares = _class_shares(old_classes, REHEARSAL_BENIGN_SHARE, 1 - REHEARSAL_BENIGN_SHARE)
    old = (1 - own.sum()) * shares[old_classes] / np.bincount(old_classes)[old_classes]
    return (
        np.concatenate([rows, old_rows], dtype=np.float32),
        np.concatenate([classes, old_classes]),
        np.concatenate([own, old]),
    )


def _class_shares(classes: Array, benign: float, attacks: float) -> Array:
    shares = np.full(len(CLASSES), attacks / max(len(np.setdiff1d(classes, BENIGN)), 1))
    shares[BENIGN] = benign
    return shares
