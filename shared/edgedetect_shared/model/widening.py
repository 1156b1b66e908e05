"""Lets a model learn from the columns of a later feature set, and keeps all that it knows."""

from dataclasses import replace

import numpy as np

from edgedetect_shared.model.arrays import Rows, frozen
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.model.encoder import Encoder, principal_axes

# Each costs a parameter for each hidden unit.
ADDED_INPUTS = 16


def widened_model(model: Model, later: Model, public_rows: Rows) -> Model:
    """A model with the columns of `later` that scores every row exactly as `model` does.

    Its new inputs are principal axes of the new columns in those rows that have them. They are
    zero where the columns are unknown, and their weights start at zero.
    """
    old, new = model.encoder, later.encoder
    if old.medians is not None or model.columns != later.columns[: len(model.columns)]:
        raise ValueError("the model does not read the first of those columns as ramps")
    if model.architecture:
        raise ValueError("only a model with one hidden layer can take new columns")
    added = new.source >= len(model.columns)
    known = ~np.isnan(public_rows[:, len(model.columns) :]).any(axis=1)
    axes = principal_axes(new.ramps(public_rows[known])[:, added], ADDED_INPUTS)
    kept = np.eye(old.size) if old.projection is None else old.projection
    projection = np.zeros((len(kept) + len(axes), old.size + axes.shape[1]))
    projection[: len(kept), : old.size], projection[len(kept) :, old.size :] = kept, axes
    encoder = Encoder(
        np.append(old.source, new.source[added]),
        frozen(np.append(old.low, new.low[added])),
        frozen(np.append(old.high, new.high[added])),
        frozen(np.append(old.centre, np.zeros(len(axes)))),
        frozen(projection),
    )
    # The hidden weights come first, with a row for each input.
    weights = np.insert(
        model.weights, old.size * model.hidden, np.zeros(axes.shape[1] * model.hidden)
    )
    return replace(
        model,
        feature_set=later.feature_set,
        columns=later.columns,
        encoder=encoder,
        weights=weights,
    )
