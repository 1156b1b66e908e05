"""Training on one machine."""

from collections.abc import Callable

import numpy as np

from edgedetect_agent.features.columns import FEATURE_SET
from edgedetect_agent.labels.mixture import mix_for_training
from edgedetect_agent.models.starter import load_detector_model
from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.simulation.prepare import MAX_ENCODER_ROWS, ONE_CLASS, fresh_model, model_for
from edgedetect_lab.simulation.scenario import PAPER_HIDDEN
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.model.training import DEFAULT_EPOCHS, DEFAULT_WEIGHT_DECAY, train

FINE_TUNING_RATE = 0.001
# The network would learn a small table by heart, so the weight decay rises as the rows get fewer,
# and is 1 from this many down. It was chosen on held-out training rows of three public tables.
ROWS_AT_FULL_DECAY = 500


def train_centrally(
    data: Dataset,
    recipe: str = "default",
    seed: int = 0,
    epochs: int = DEFAULT_EPOCHS,
    on_epoch: Callable[[], None] = lambda: None,
    architecture: str = "",
    encoder_name: str | None = None,
) -> Model:
    if data.feature_set == FEATURE_SET and recipe != "paper":
        if architecture or encoder_name:
            raise UserError(
                "Training on captures adds to the starter model, whose shape is fixed. "
                "Leave out --architecture and --encoder."
            )
        # A few captures show few kinds of traffic, so they add to what the starter model knows.
        rows, labels, weights = mix_for_training(data.rows, data.labels)
        return train(
            load_detector_model(),
            rows,
            labels,
            row_weights=weights,
            seed=seed,
            epochs=epochs,
            peak_rate=FINE_TUNING_RATE,
            on_epoch=on_epoch,
        )
    if data.labels.min() == data.labels.max():
        raise UserError(ONE_CLASS)
    by_paper = recipe == "paper"
    encoder_name = encoder_name or ("paper" if by_paper else "ramps")
    if by_paper or encoder_name != "ramps":
        from edgedetect_lab import paper  # Needs the lab extra.
    if encoder_name == "ramps":
        sample = np.random.default_rng(seed).permutation(len(data))[:MAX_ENCODER_ROWS]
        model = fresh_model(data, sample, seed, architecture=architecture)
    else:
        encoder = paper.fit_encoder(
            data, seed, paper.COMPONENTS if encoder_name == "paper" else None
        )
        model = model_for(data, encoder, PAPER_HIDDEN, seed, architecture)
    if by_paper:
        data, decay = paper.balance(data, model.encoder, seed), DEFAULT_WEIGHT_DECAY
    else:
        decay = float(np.clip(ROWS_AT_FULL_DECAY / len(data), DEFAULT_WEIGHT_DECAY, 1))
    return train(
        model,
        data.rows,
        data.labels,
        seed=seed,
        epochs=epochs,
        weight_decay=decay,
        on_epoch=on_epoch,
    )
