"""A client's part of a round."""

import numpy as np
from numpy.typing import NDArray

from edgedetect_shared.arrays import Integers, Rows, frozen
from edgedetect_shared.learning.settings import TrainingSettings
from edgedetect_shared.learning.state import ClientState, GlobalState
from edgedetect_shared.model import Model

Votes = NDArray[np.uint8]


def local_step(
    model: Model,
    state: GlobalState,
    client: ClientState,
    rows: Rows,
    labels: Integers,
    settings: TrainingSettings,
    seed: int,
    *,
    row_weights: Rows | None = None,
) -> tuple[Votes, ClientState]:
    """Train, and return a 0 or 1 for each parameter and the state to adopt if they are counted."""
    random = np.random.default_rng(seed)
    chances = None if row_weights is None else row_weights / row_weights.sum(dtype=np.float64)
    own_drift = client.drift * (1 - settings.drift_decay) ** max(state.step - client.step, 0)
    weights = state.position.copy()
    for batch in random.choice(len(rows), (settings.local_steps, settings.batch_rows), p=chances):
        gradient = model.network.gradient(weights, model.encoder.encode(rows[batch]), labels[batch])
        weights -= settings.local_rate * (gradient / len(batch) + state.drift - own_drift)
    update = weights - state.position
    if settings.rule == "paper":
        return (update >= np.median(np.abs(update))).astype(np.uint8), client
    wanted = update + client.residual
    sent = np.where(wanted >= 0, settings.scale, -settings.scale)
    limit = settings.residual_limit * settings.scale
    change = -state.drift - sent / (settings.local_rate * settings.local_steps)
    drift = (own_drift + settings.drift_rate * change) * (1 - settings.drift_decay)
    residual = (wanted - sent).clip(-limit, limit)
    pending = ClientState(frozen(residual), frozen(drift), state.step + 1)
    return (wanted >= 0).astype(np.uint8), pending
