"""The starting point of a federation on a labelled data set."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.data.splits import grouping_of, split_rows
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.arrays import Floats, Integers, frozen
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.model.encoder import Encoder

PUBLIC_FRACTION = 0.02
# More rows than this move the encoder's edges and axes no further.
MAX_ENCODER_ROWS = 8_192
# Fewer public rows cannot place edges, so the encoder is then a fixed grid.
MIN_ENCODER_ROWS = 20
COMPONENTS, HIDDEN = 96, 24
# A small table gives up to a tenth of its rows to reach this many.
SMALL_TABLE_PUBLIC_ROWS = 200
# Finding the principal axes takes time with the cube of the ramps.
MAX_TABLE_RAMPS = 3_000
ONE_CLASS = "All the rows are of one class. Add benign rows and attack rows."


@dataclass(frozen=True, eq=False)
class Start:
    """A fresh model, and indices into `data`: each client's rows, and the public ones."""

    model: Model
    data: Dataset
    shards: list[Integers]
    public: Integers
    names: tuple[str, ...] = ()


def prepare(
    data: Dataset, clients: int, split: str = "iid", seed: int = 0, architecture: str = ""
) -> Start:
    """Set a public sample aside, fit the encoder on it without its labels, and deal the rest."""
    order = np.random.default_rng(seed).permutation(len(data))
    size = min(int(PUBLIC_FRACTION * len(data)), MAX_ENCODER_ROWS)
    if data.is_table:
        size = max(size, min(SMALL_TABLE_PUBLIC_ROWS, len(data) // 10))
    public, private = order[:size], order[size:]
    if grouping := grouping_of(split):
        members = data.groups[grouping].members()
        # Every client keeps its first row, however few it has.
        public = np.setdiff1d(public, [rows[0] for rows in members.values()])
        is_public = np.isin(np.arange(len(data)), public)
        names, shards = tuple(members), [rows[~is_public[rows]] for rows in members.values()]
    else:
        names = tuple(f"client-{number}" for number in range(1, clients + 1))
        shards = [private[each] for each in split_rows(data.labels[private], clients, split, seed)]
    model = fresh_model(data, public, seed, architecture=architecture)
    return Start(model, data, list(shards), public, names)


def fresh_model(
    data: Dataset, sample: Integers, seed: int, hidden: int = HIDDEN, architecture: str = ""
) -> Model:
    """Random weights behind an encoder that has seen only the sampled rows."""
    rows, encoder = data.rows[sample], None
    if len(rows) >= MIN_ENCODER_ROWS:
        with suppress(ValueError):  # No column varies among them.
            encoder = _table_encoder(rows) if data.is_table else Encoder.fit(rows, 16, COMPONENTS)
    return model_for(data, encoder or _fixed_grid(len(data.columns)), hidden, seed, architecture)


def model_for(
    data: Dataset, encoder: Encoder, hidden: int, seed: int, architecture: str = ""
) -> Model:
    if len(data.classes) < 2:
        raise UserError(ONE_CLASS)
    return Model.fresh(
        data.feature_set,
        data.columns,
        encoder,
        hidden=hidden,
        classes=data.classes,
        seed=seed,
        architecture=architecture,
    )


def _table_encoder(rows: Floats) -> Encoder:
    """A table's units are unknown, so no difference between two values is taken for noise."""
    bins = int(np.clip(MAX_TABLE_RAMPS // rows.shape[1], 1, 16))
    return Encoder.fit(rows, bins, COMPONENTS, min_width=1e-12)


def _fixed_grid(columns: int) -> Encoder:
    """Centred and scaled to about the length of a fitted encoder's inputs."""
    grid = Encoder.from_edges([(0, 1, 1e3, 1e8)] * columns)
    centre, scaling = np.full(grid.size, 0.2), np.eye(grid.size) * 10 / np.sqrt(grid.size)
    return replace(grid, centre=frozen(centre), projection=frozen(scaling))
