"""From the vote counts to the next global state.

Every node does this for itself, so it uses only element-wise IEEE arithmetic, which gives the
same bits on every processor.
"""

from dataclasses import replace

import numpy as np

from edgedetect_shared.learning.client import drift_change
from edgedetect_shared.learning.coding import decode, vote_length
from edgedetect_shared.learning.compression import compression_of, sends_floats
from edgedetect_shared.learning.interfaces import AdditiveCompression, RoundInfo, Votes
from edgedetect_shared.learning.pace import TRAIL_ROUNDS
from edgedetect_shared.learning.settings import TrainingSettings
from edgedetect_shared.learning.state import GlobalState
from edgedetect_shared.model.arrays import Rows, frozen


def apply_counts(
    state: GlobalState, counts: Votes, senders: int, roster_size: int, settings: TrainingSettings
) -> GlobalState:
    """`counts` is the sum of what the `senders` sent: for each parameter, how many voted 1."""
    if not 1 <= senders <= roster_size:
        raise ValueError(f"{senders} senders in a roster of {roster_size}")
    rule, this_round = compression_of(settings), RoundInfo(state, settings)
    if not isinstance(rule, AdditiveCompression):
        raise ValueError("the senders' rule has no vote counts")
    largest = 2**rule.bits - 1
    fit = sends_floats(settings) or 0 <= counts.min() <= counts.max() <= senders * largest
    if counts.shape != (vote_length(rule, this_round),) or not fit:
        raise ValueError("these are not the senders' vote counts")
    mean = decode(rule, counts.astype(np.float64) / senders, this_round)
    return apply_update(state, mean, senders, roster_size, settings)


def apply_update(
    state: GlobalState, update: Rows, senders: int, roster_size: int, settings: TrainingSettings
) -> GlobalState:
    """`update` is the mean of the senders' updates, or what an aggregation rule made of them."""
    mean = update.astype(np.float64, copy=False)
    momentum = settings.momentum * state.momentum.astype(np.float64) + mean
    # Nesterov's form: clients train where the momentum is about to take the model, which damps
    # the swings that uneven data would otherwise build up.
    position = state.position + (settings.momentum * momentum + mean)
    change = drift_change(mean, compression_of(settings), RoundInfo(state, settings))
    drift = state.drift + senders / roster_size * change
    return replace(
        state,
        weights=frozen(state.weights + settings.averaging * (position - state.weights)),
        trail=frozen(state.trail + (state.weights - state.trail) / TRAIL_ROUNDS),
        position=frozen(position),
        momentum=frozen(momentum),
        drift=frozen(drift * (1 - settings.drift_decay)),
        step=state.step + 1,
    )
