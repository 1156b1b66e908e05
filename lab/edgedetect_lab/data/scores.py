"""How well predictions match labels."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.data.labels import STRAY_SHARE, UNKNOWN_ATTACK, is_benign
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.arrays import Floats, Integers, Rows
from edgedetect_shared.model.classes import BENIGN, CLASSES
from edgedetect_shared.model.classifier import Model


@dataclass(frozen=True)
class Scores:
    """Fractions of 1. The figures by class, and their means, cover the classes that have rows.

    `false_positive_rate` is the share of benign rows called an attack: 0 if there are no such rows,
    and None if no class is benign. An attack outside the classes is right if it is called any
    attack. Such rows count as a class of their own, unless they are mere strays.
    """

    rows: int
    accuracy: float
    balanced_accuracy: float
    macro_f1: float
    false_positive_rate: float | None
    recall: dict[str, float]
    precision: dict[str, float]
    unknown_attacks: int = 0
    unknown_attacks_found: int = 0
    auc: float | None = None

    @classmethod
    def of(cls, labels: Integers, predicted: Integers, classes: tuple[str, ...] = CLASSES) -> Self:
        return cls.of_confusion(confusion_matrix(labels, predicted, len(classes)), classes)

    @classmethod
    def of_confusion(cls, confusion: Rows | Integers, classes: tuple[str, ...]) -> Self:
        """A further row below those of the classes counts the unknown attacks."""
        known, unknown = confusion[: len(classes)], confusion[len(classes) :].sum(axis=0)
        right, actual, called = known.diagonal(), known.sum(axis=1), known.sum(axis=0)
        benign, false_alarms = is_benign(classes[BENIGN]), actual[BENIGN] - right[BENIGN]
        found = unknown[1:].sum() if benign else 0
        called[BENIGN] += unknown[BENIGN]
        accuracy = (right.sum() + found) / confusion.sum()
        if unknown.sum() > STRAY_SHARE * confusion[1:].sum():
            right, actual = np.append(right, found), np.append(actual, unknown.sum())
            called = np.append(called, found + false_alarms)
        names, present = (*classes, UNKNOWN_ATTACK), np.flatnonzero(actual)
        return cls(
            rows=round(float(confusion.sum())),
            accuracy=float(accuracy),
            balanced_accuracy=float(np.mean(right[present] / actual[present])),
            macro_f1=float(np.mean(2 * right[present] / (actual + called)[present])),
            false_positive_rate=float(false_alarms / (actual[BENIGN] or 1)) if benign else None,
            recall={names[each]: float(right[each] / actual[each]) for each in present},
            precision={names[each]: float(right[each] / (called[each] or 1)) for each in present},
            unknown_attacks=int(unknown.sum()),
            unknown_attacks_found=int(found),
        )

    def overall(self) -> dict[str, float]:
        """The figures that stand for all classes, under the names that people read."""
        figures = {
            "accuracy": self.accuracy,
            "balanced accuracy": self.balanced_accuracy,
            "macro F1": self.macro_f1,
            "AUC": self.auc,
            "false positive rate": self.false_positive_rate,
        }
        return {name: value for name, value in figures.items() if value is not None}

    def as_dict(self) -> dict[str, Any]:
        return dict(vars(self))


def column_name(title: str) -> str:
    """The key in JSON and CSV of a figure that `Scores.overall` names for people."""
    return title.lower().replace(" ", "_")


def confusion_matrix(labels: Integers, predicted: Integers, classes: int) -> Integers:
    """A row for each true class and one for unknown attacks, and a column for each verdict."""
    pairs = labels.astype(np.intp) * classes + predicted
    return np.bincount(pairs, minlength=(classes + 1) * classes).reshape(-1, classes)


def score(model: Model, data: Dataset, with_auc: bool = True) -> Scores:
    if (model.columns, model.classes) != (data.columns, data.classes):
        raise UserError(
            f"The model's columns or classes do not match the feature set {model.feature_set!r} "
            "of this release. Train the model again."
        )
    probabilities = model.probabilities(data.rows)
    scores = Scores.of(data.labels, probabilities.argmax(axis=1), data.classes)
    return replace(scores, auc=_mean_auc(data.labels, probabilities)) if with_auc else scores


def _mean_auc(labels: Integers, probabilities: Floats) -> float | None:
    """The area under the ROC curve of each class against all other rows, averaged."""
    areas = []
    for label, chances in enumerate(probabilities.T):
        members, others = chances[labels == label], np.sort(chances[labels != label])
        if len(members) and len(others):
            below = others.searchsorted(members, "left") + others.searchsorted(members, "right")
            areas.append(below.mean() / 2 / len(others))
    return float(np.mean(areas)) if areas else None
