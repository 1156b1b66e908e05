"""The model that ships in the package."""

from pathlib import Path

import numpy as np

from edgedetect_agent.batches.arrays import Array
from edgedetect_agent.features.cic import names as cic
from edgedetect_agent.features.columns import COLUMNS, FEATURE_SETS
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classes import CLASSES
from edgedetect_shared.model.classifier import Model, load_model

FOLDER = Path(__file__).with_name("shipped")
MODEL_PATH = FOLDER / "starter.model"
REHEARSAL_PATH = FOLDER / "rehearsal.npz"
CHECK_PATH = FOLDER / "check.npz"
# The feature sets that can be measured from packets.
_COLUMNS = {**FEATURE_SETS, cic.CIC2017: cic.COLUMNS}


def can_score(model: Model) -> bool:
    """Whether it reads this release's rows: it is of the present feature set, or an earlier one."""
    if model.needs_own_code:
        return False
    return model.columns == FEATURE_SETS.get(model.feature_set) and model.classes == CLASSES


def load_detector_model(path: Path | None = None) -> Model:
    """The given model, which must be one for captures, or else the starter model."""
    model = load_model(path or MODEL_PATH, *_COLUMNS)
    if model.needs_own_code:
        raise UserError(
            f"{path} needs its author's own code, and detection never runs such code. "
            "Use a model that was trained without it."
        )
    if model.columns != _COLUMNS[model.feature_set] or model.classes != CLASSES:
        raise UserError(
            f"The columns or classes of {path or MODEL_PATH} do not match the feature set "
            f"{model.feature_set!r}. Train the model again with this release."
        )
    return model


def rehearsal(model: Model | None = None) -> tuple[Array, Array]:
    """Generated rows and their labels, on which every site trains so as not to forget attacks."""
    return _samples(REHEARSAL_PATH, model)


def check_rows(model: Model | None = None) -> tuple[Array, Array]:
    """Generated rows and labels that no model trains on, to compare models' recall by class."""
    return _samples(CHECK_PATH, model)


def _samples(path: Path, model: Model | None) -> tuple[Array, Array]:
    """A model of an earlier feature set gets no row whose label rests on a column that it lacks."""
    with np.load(path) as stored:
        rows, labels = stored["columns"].T, stored["labels"].astype(np.intp)
    fitting = np.isnan(rows[:, len(model.columns if model else COLUMNS) :]).all(axis=1)
    return (rows, labels) if fitting.all() else (rows[fitting], labels[fitting])
