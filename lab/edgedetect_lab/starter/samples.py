"""Labelled rows for training, and how a few are chosen from a capture's many."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from edgedetect_agent.arrays import SECOND, Array, Records
from edgedetect_lab.starter.observe import Observed
from edgedetect_shared.classes import BENIGN, DDOS, DOS

ROWS_PER_ATTACK = 120
BENIGN_ROWS_PER_CAPTURE = 300


@dataclass(frozen=True, eq=False)
class Samples:
    """`origin` names each row's scenario or source. A row is drawn by its weight."""

    rows: Array
    labels: Array
    weights: Array
    origin: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Array) -> Self:
        return type(self)(*(column[index] for column in vars(self).values()))

    def drawn(self, count: int) -> Self:
        """At most so many rows, each by its weight."""
        random = np.random.default_rng(0)
        return self[_some(np.arange(len(self)), count, self.weights, random)]

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


def choose(
    seen: Observed, labels: Array, warm_up: int, origin: str, random: np.random.Generator
) -> Samples:
    """Some benign rows, and some of the attack's, above all from its early part.

    An attack's first `warm_up` flows are left out. Nothing yet tells them from benign ones, so
    they could teach only accidents.
    """
    flows, attack = seen.snapshots, np.flatnonzero(labels != BENIGN)
    attack = attack[_progress(flows.take(attack), labels[attack]) > warm_up]
    earliness = 1 / np.sqrt(np.arange(len(attack)) + 5)
    attack = _some(attack, ROWS_PER_ATTACK, earliness, random)
    benign = np.flatnonzero(labels == BENIGN)
    benign = _some(benign, BENIGN_ROWS_PER_CAPTURE, np.ones(len(benign)), random)
    # A capture of few flows still matters: a flood may be a single one.
    weights = [np.full(len(part), (100 / max(len(part), 1)) ** 0.7) for part in (attack, benign)]
    chosen = np.concatenate([attack, benign])
    origins = np.full(len(chosen), origin, dtype=object)
    return Samples(seen.rows[chosen], labels[chosen], np.concatenate(weights), origins)


def _progress(flows: Records, labels: Array) -> Array:
    """How many flows the attack has made by each of its snapshots; a flood, in the last minute."""
    if not np.isin(labels, (DOS, DDOS)).any():
        return np.cumsum(flows["look"] == 0)
    total = np.append(0, np.cumsum(1 + flows["recent_packets"] // 100 * 30))
    return np.asarray(total[1:] - total[flows["clock"].searchsorted(flows["clock"] - 60 * SECOND)])


def _some(rows: Array, most: int, odds: Array, random: np.random.Generator) -> Array:
    if len(rows) <= most:
        return rows
    return random.choice(rows, most, replace=False, p=odds / odds.sum())
