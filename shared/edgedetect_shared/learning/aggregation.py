"""How the updates of a round become one. The robust rules resist a few bad clients or groups."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from edgedetect_shared.learning.interfaces import Aggregation, RoundInfo
from edgedetect_shared.model import checked
from edgedetect_shared.model.arrays import Integers, Rows
from edgedetect_shared.system import own_code
from edgedetect_shared.system.method import MethodError

# The fraction of bad groups that the trimmed mean and Multi-Krum are set to withstand.
BAD_FRACTION = 0.25


class Mean(Aggregation):
    sums_only = True

    def combine(self, updates: Rows, rows: Integers, this_round: RoundInfo) -> Rows:
        return np.asarray(updates[0])


class WeightedMean(Mean):
    weighted = True


class Median(Aggregation):
    least_updates = 3

    def combine(self, updates: Rows, rows: Integers, this_round: RoundInfo) -> Rows:
        return np.asarray(np.median(updates, axis=0))


class TrimmedMean(Aggregation):
    least_updates = math.ceil(1 / BAD_FRACTION)

    def combine(self, updates: Rows, rows: Integers, this_round: RoundInfo) -> Rows:
        trim = int(BAD_FRACTION * len(updates))
        return np.asarray(np.sort(updates, axis=0)[trim : len(updates) - trim].mean(axis=0))


class MultiKrum(Aggregation):
    """The mean of the updates that lie closest to their nearest neighbours."""

    least_updates = math.ceil(1 / BAD_FRACTION)

    def combine(self, updates: Rows, rows: Integers, this_round: RoundInfo) -> Rows:
        kept = len(updates) - int(BAD_FRACTION * len(updates))
        lengths = np.vecdot(updates, updates)
        distances = lengths[:, None] + lengths - 2 * updates @ updates.T
        # Column 0 is each row's distance from itself.
        remoteness = np.sort(distances, axis=1)[:, : kept - 1].sum(axis=1)
        return np.asarray(updates[np.argsort(remoteness)[:kept]].mean(axis=0))


class FLTrust(Aggregation):
    """The updates at the trusted one's length, weighted by how far they point its way."""

    needs_trusted = True

    def combine(self, updates: Rows, rows: Integers, this_round: RoundInfo) -> Rows:
        trusted = this_round.trusted
        assert trusted is not None
        directions = updates / np.maximum(np.linalg.norm(updates, axis=1, keepdims=True), 1e-12)
        trust = np.maximum(directions @ trusted, 0)
        return np.asarray(trust @ directions * np.linalg.norm(trusted) / max(trust.sum(), 1e-12))


AGGREGATIONS: dict[str, Aggregation] = {
    "mean": Mean(),
    "weighted": WeightedMean(),
    "median": Median(),
    "trimmed-mean": TrimmedMean(),
    "multi-krum": MultiKrum(),
    "fltrust": FLTrust(),
}


def aggregation_named(name: str) -> Aggregation:
    """A built-in rule, or a user's that is already loaded. It never loads code."""
    if name not in AGGREGATIONS and not own_code.is_own(name):
        raise MethodError(
            f"Unknown aggregation {name!r}. Use one of {', '.join(AGGREGATIONS)}, or your own "
            "rule as FILE.py:Name."
        )
    return AGGREGATIONS.get(name) or own_code.loaded(name, Aggregation)  # type: ignore[type-abstract]


def draw_groups(
    rule: Aggregation, senders: int, group_size: int, random: np.random.Generator
) -> list[Integers]:
    """The server sees only each group's mean. The groups are drawn anew in each round."""
    if rule.sums_only:
        return [np.arange(senders)]
    return list(np.array_split(random.permutation(senders), max(senders // group_size, 1)))


def aggregate(
    rule: Aggregation,
    this_round: RoundInfo,
    names: Sequence[str],
    rows: Integers,
    groups: Sequence[Integers],
    mean_update: Callable[[Integers], Rows],
) -> Rows:
    """`names` and `rows` have an entry for each sender, and a group holds indices into them."""
    updates = np.array([mean_update(group) for group in groups], dtype=np.float64)
    senders = tuple(tuple(names[member] for member in group) for group in groups)
    sizes = np.array([rows[group].sum() for group in groups])
    update = checked.call(rule, "combine", updates, sizes, replace(this_round, senders=senders))
    return checked.numbers(rule, "returned from combine", update, (this_round.parameters,))
