"""What a site trains the fleet's model on. Its labels can add to that model, and never take away.

Only samples that are labelled as attacks teach. Every other row is trained towards what the adopted
model already says of it, so a fleet with nothing new to learn stays where it is.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from edgedetect_agent.batches.arrays import Array, untouched
from edgedetect_agent.batches.keyed import Keys
from edgedetect_agent.features.columns import COLUMNS
from edgedetect_agent.labels.mixture import class_weights, rehearsal_weights
from edgedetect_agent.labels.strays import strays
from edgedetect_agent.models.starter import rehearsal
from edgedetect_shared.model.classes import BENIGN
from edgedetect_shared.model.classifier import Model, probabilities_of_each

# More than a node stores.
MAX_ATTACKS = 32_000
# Shares of every batch: attacks that the adopted model has yet to learn, and those that it knows.
NEWS_SHARE, KNOWN_SHARE = 0.25, 0.05
# The model knows an attack once it is this sure. Pushing further would only widen what it flags.
KNOWN_PROBABILITY = 0.99
# A lesson may make a benign rehearsal row this suspicious. Past that, every site pushes back.
MAX_SUSPICION = 0.5


class TrainingSet(NamedTuple):
    """`targets` holds the class probabilities to train each row towards."""

    rows: Array
    targets: Array
    weights: Array


class Attacks(NamedTuple):
    """Samples that are labelled as attacks. `hosts` has a key for each one's source."""

    rows: Array
    classes: Array
    hosts: Keys


def training_set(attacks: Iterable[Attacks], adopted: Model, origin: Model) -> TrainingSet:
    """The rehearsal, then the site's attacks. `origin` is the model that the fleet started from."""
    held = _held_targets(adopted.to_bytes(), origin.to_bytes())
    all_rows, all_classes, hosts = _after_rehearsal(origin, attacks)
    shipped_classes, classes = np.split(all_classes, [len(held)])
    rows = all_rows[len(held) :]
    targets = adopted.probabilities(rows)
    is_news = targets[np.arange(len(rows)), classes] < KNOWN_PROBABILITY
    targets[is_news] = np.eye(len(adopted.classes))[classes[is_news]]
    # Strays lose their weight but keep their place: differential privacy draws all rows alike, and
    # would not hold if one row decided whether another is there.
    weights, typical = np.zeros(len(rows)), ~strays(rows, hosts, origin.encoder)
    for group, share in ((typical & is_news, NEWS_SHARE), (typical & ~is_news, KNOWN_SHARE)):
        weights[group] = class_weights(classes[group], share)
    return TrainingSet(
        all_rows,
        np.concatenate([held, targets]),
        np.concatenate([rehearsal_weights(shipped_classes) * (1 - weights.sum()), weights]),
    )


def _after_rehearsal(origin: Model, batches: Iterable[Attacks]) -> tuple[Array, Array, Keys]:
    """The rows and classes of both, and the attacks' hosts. No row is in memory twice."""
    shipped, shipped_classes = rehearsal(origin)
    rows = untouched((len(shipped) + MAX_ATTACKS) * len(COLUMNS), np.float32)
    rows, end = rows.reshape(-1, len(COLUMNS)), len(shipped)
    rows[:end], classes, hosts = shipped, [shipped_classes], [np.empty(0, np.uint64)]
    del shipped
    for batch in batches:
        rows[end : end + len(batch.rows)] = batch.rows
        end += len(batch.rows)
        classes.append(batch.classes)
        hosts.append(batch.hosts)
    return rows[:end], np.concatenate(classes), np.concatenate(hosts)


@lru_cache(maxsize=1)
def _held_targets(adopted_file: bytes, origin_file: bytes) -> Array:
    """For each rehearsal row. They would take as long as a round's training, and seldom change."""
    adopted, origin = Model.from_bytes(adopted_file), Model.from_bytes(origin_file)
    rows, classes = rehearsal(origin)
    targets, at_first = probabilities_of_each([adopted, origin], rows)
    suspicion = 1 - targets[:, BENIGN]
    limit = np.maximum(1 - at_first[:, BENIGN], MAX_SUSPICION)
    over = (classes == BENIGN) & (suspicion > limit)
    targets[over] *= (limit[over] / suspicion[over])[:, None]
    targets[over, BENIGN] = 1 - limit[over]
    return targets
