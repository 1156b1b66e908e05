"""From the vote counts to the next global state."""

import numpy as np

from edgedetect_shared.arrays import Integers, frozen
from edgedetect_shared.learning.settings import TrainingSettings
from edgedetect_shared.learning.state import GlobalState


def apply_counts(
    state: GlobalState, counts: Integers, senders: int, roster_size: int, settings: TrainingSettings
) -> GlobalState:
    """`counts` says, for each parameter, how many of the `senders` voted 1."""
    if not 1 <= senders <= roster_size:
        raise ValueError(f"{senders} senders in a roster of {roster_size}")
    if counts.shape != state.weights.shape or counts.min() < 0 or counts.max() > senders:
        raise ValueError("these are not the senders' vote counts")
    mean = (2 * counts.astype(np.float64) - senders) / senders * settings.scale
    momentum = settings.momentum * state.momentum + mean
    position = state.position + momentum
    change = -state.drift - mean / (settings.local_rate * settings.local_steps)
    drift = state.drift + settings.drift_rate * senders / roster_size * change
    drift *= 1 - settings.drift_decay
    weights = state.weights + settings.averaging * (position - state.weights)
    return GlobalState(
        frozen(weights), frozen(position), frozen(momentum), frozen(drift), state.step + 1
    )
