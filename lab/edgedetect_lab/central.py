"""Training on one machine, from random weights."""

from collections.abc import Callable

import numpy as np

from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.simulation.prepare import MAX_ENCODER_ROWS, fresh_model
from edgedetect_lab.simulation.scenario import PAPER_HIDDEN
from edgedetect_shared.errors import UserError
from edgedetect_shared.model import Model
from edgedetect_shared.training import DEFAULT_EPOCHS, train


def train_centrally(
    data: Dataset,
    recipe: str = "default",
    seed: int = 0,
    epochs: int = DEFAULT_EPOCHS,
    on_epoch: Callable[[], None] = lambda: None,
) -> Model:
    if data.labels.min() == data.labels.max():
        raise UserError("All the rows are of one class. Add benign rows and attack rows.")
    if recipe == "paper":
        from edgedetect_lab import paper  # Needs the lab extra.

        encoder = paper.fit_encoder(data, seed)
        model = Model.fresh(data.feature_set, data.columns, encoder, hidden=PAPER_HIDDEN, seed=seed)
        data = paper.smote(data, encoder, seed)
    else:
        sample = np.random.default_rng(seed).permutation(len(data))[:MAX_ENCODER_ROWS]
        model = fresh_model(data, sample, seed)
    return train(model, data.rows, data.labels, seed=seed, epochs=epochs, on_epoch=on_epoch)
