"""A client's part of a round.

`local_step` is all that an agent needs. `batch_gradient` and `local_update` also take a leading
axis of clients, which is how the simulator runs them.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import numpy as np
from numpy.typing import NDArray

from edgedetect_shared.learning.batches import batches, steps_in_round
from edgedetect_shared.learning.coding import decode, encode
from edgedetect_shared.learning.compression import compression_of
from edgedetect_shared.learning.interfaces import (
    AdditiveCompression,
    Client,
    Compression,
    DeviceConditions,
    RoundInfo,
    Votes,
)
from edgedetect_shared.learning.pace import pace
from edgedetect_shared.learning.privacy import private_gradient
from edgedetect_shared.learning.settings import TrainingSettings
from edgedetect_shared.learning.state import ClientState, GlobalState
from edgedetect_shared.model.arrays import Floats, Integers, Rows, frozen
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.model.network import Network


def local_step(
    model: Model,
    state: GlobalState,
    client: ClientState,
    rows: Rows,
    labels: Integers | Floats,
    settings: TrainingSettings,
    seed: int,
    *,
    row_weights: Rows | None = None,
    compressing: Callable[[], AbstractContextManager[object]] = nullcontext,
    device: DeviceConditions | None = None,
) -> tuple[Votes, ClientState]:
    """Train, and return the values to send and the state to adopt if they are counted.

    A row's label is its class, or a probability for each class.
    With `settings.privacy`, charge the budget before each call. The seed and the row weights are
    then unused: the randomness must be secret, and a row's weight may depend on other rows.
    """
    if len(rows) != len(labels) or not len(rows):
        raise ValueError("training needs rows, and a label for each")
    chances = None if row_weights is None else row_weights / row_weights.sum(dtype=np.float64)
    drawn = batches(len(rows), settings, np.random.default_rng(seed), chances)
    if labels.ndim == 2:
        present = np.ones(len(model.classes), dtype=bool)
    else:
        present = np.bincount(labels.astype(np.intp), chances, minlength=len(model.classes)) > 0

    def examples(chosen: Integers) -> tuple[Floats, Integers | Floats]:
        return model.encoder.encode(rows[chosen]), labels[chosen]

    def gradient(weights: Floats) -> Floats:
        if settings.privacy:
            return private_gradient(model.network, weights, examples, len(rows), settings)
        return batch_gradient(model.network, weights, *examples(next(drawn)), present, settings)

    missed = max(state.step - client.step, 0)
    own_drift = client.drift * (1 - settings.drift_decay) ** missed
    update = local_update(gradient, state, own_drift, settings, steps_in_round(len(rows), settings))
    rule, this_round = compression_of(settings), RoundInfo(state, settings)
    own = Client(client.residual.copy(), np.random.default_rng([seed, 1]), len(rows), *device or ())
    own.memory = {name: value.copy() for name, value in client.memory.items()}
    with compressing():
        votes = encode(rule, update, own, this_round)
    drift = next_own_drift(own_drift, votes, rule, this_round)
    return votes, ClientState(frozen(own.residual), frozen(drift), state.step + 1, own.memory)


def batch_gradient(
    network: Network,
    weights: Floats,
    inputs: Floats,
    labels: Integers | Floats,
    present: NDArray[np.bool_],
    settings: TrainingSettings,
) -> Floats:
    """The mean gradient at a client that has rows of the `present` classes.

    The logits of the classes that it lacks are lowered, so that it objects to one only where the
    model is sure and wrong. Otherwise many such clients wear down what the one with examples adds.
    """
    offsets = np.where(present, 0, -settings.absent_class_offset).astype(np.float32)
    gradient = network.gradient(weights, inputs, labels, logit_offsets=offsets)
    gradient /= inputs.shape[-2]
    return gradient


def local_update(
    gradient: Callable[[Floats], Floats],
    state: GlobalState,
    own_drift: Floats,
    settings: TrainingSettings,
    steps: int,
) -> Floats:
    """How far gradient descent moves the weights, with the client's known bias taken out."""
    rate = settings.local_rate * pace(state, settings)
    # The drift terms are per `local_steps`, which everybody knows, however many steps are taken.
    correction = rate * (settings.local_steps / steps) * (state.drift - own_drift)
    weights = np.broadcast_to(state.position, own_drift.shape).copy()
    for _ in range(steps):
        step = gradient(weights)
        length = np.sqrt(np.vecdot(step, step))[..., None]
        step *= rate * settings.gradient_limit / np.maximum(length, settings.gradient_limit)
        if settings.proximal:
            step += rate * settings.proximal * (weights - state.position)
        weights -= step
        weights -= correction
    weights -= state.position
    return weights


def next_own_drift(
    own_drift: Floats, votes: Votes, rule: Compression, this_round: RoundInfo
) -> Floats:
    drift: Rows = own_drift
    if rule.corrects_drift:
        sent = votes.astype(np.float32) if isinstance(rule, AdditiveCompression) else votes
        drift = drift + drift_change(decode(rule, sent, this_round), rule, this_round)
    return (drift * (1 - this_round.settings.drift_decay)).astype(np.float32, copy=False)


def drift_change(sent: Rows, rule: Compression, this_round: RoundInfo) -> Rows:
    """Linear in what was sent, so the global term follows from the sum with no second upload."""
    state, settings = this_round.state, this_round.settings
    rate = settings.drift_rate if rule.corrects_drift else 0.0
    distance = settings.local_rate * pace(state, settings) * settings.local_steps
    return sent * (-rate / distance) - rate * state.drift
