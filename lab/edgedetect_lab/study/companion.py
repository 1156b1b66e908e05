"""The companion article's top-k as it is written, which no sum under encryption could carry."""

import math

import numpy as np

from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.simulation.federation import Federation
from edgedetect_lab.simulation.run import starting_point
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_shared.learning.compression import TopK, Votes
from edgedetect_shared.model.arrays import Integers
from edgedetect_shared.model.classifier import Model

# A value takes one byte and its index two. The least and the greatest value go as floats.
_ENTRY_BYTES, _RANGE_BYTES = 3, 8


def train_with_own_indices(train: Dataset, scenario: Scenario) -> tuple[Model, int]:
    """The model, and a client's mean upload in bytes. The scenario must send float32 updates."""
    federation = Federation(starting_point(train, scenario), scenario.settings(), scenario.seed)
    parameters = federation.model.parameters
    residuals = np.zeros((scenario.clients, parameters), dtype=np.float32)
    fractions = np.linspace(TopK.FIRST_FRACTION, TopK.LAST_FRACTION, scenario.rounds)
    counts = [math.ceil(fraction * parameters) for fraction in fractions]

    def aggregate(_senders: Integers, updates: Votes, _round: object) -> Votes:
        residuals[:] += updates
        sent = largest_in_a_byte(residuals, counts[federation.state.step])
        residuals[:] -= sent
        return np.asarray(sent.sum(axis=0, dtype=float) / len(sent))

    for _ in counts:
        federation.run_round(np.arange(scenario.clients), aggregate)
    return federation.model, round(_ENTRY_BYTES * float(np.mean(counts)) + _RANGE_BYTES)


def largest_in_a_byte(updates: Votes, count: int) -> Votes:
    """Each row's largest values, rounded to 256 levels between their extremes, and zeros."""
    indices = np.argpartition(-np.abs(updates), count - 1, axis=1)[:, :count]
    values = np.take_along_axis(updates, indices, axis=1)
    least = values.min(axis=1, keepdims=True)
    level = np.maximum(np.ptp(values, axis=1, keepdims=True), 1e-30) / 255
    sent = np.zeros_like(updates)
    np.put_along_axis(sent, indices, least + level * ((values - least) / level).round(), axis=1)
    return sent
