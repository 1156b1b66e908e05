"""How well the federation's model serves each of its clients."""

from collections.abc import Mapping

import numpy as np

from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.data.scores import Scores, column_name, confusion_matrix
from edgedetect_lab.data.splits import grouping_of
from edgedetect_lab.simulation.prepare import Start
from edgedetect_shared.model.arrays import Integers
from edgedetect_shared.model.classifier import Model

ClientScores = dict[str, str | int | float]


def score_clients(model: Model, start: Start, test: Dataset, split: str) -> list[ClientScores]:
    shards = zip(start.names, map(start.data.class_counts, start.shards), strict=False)
    return score_shards(model, dict(shards), test, rows_by_group(test, split))


def score_shards(
    model: Model,
    class_counts: Mapping[str, list[int]],
    test: Dataset,
    own_rows: Mapping[str, Integers],
) -> list[ClientScores]:
    """On a client's own test rows, or else on all of them, weighted to its mix of classes."""
    predicted, classes = model.predict(test.rows), test.classes
    whole = confusion_matrix(test.labels, predicted, len(classes))[:-1]
    shares = whole / np.maximum(whole.sum(axis=1, keepdims=True), 1)
    results = []
    for name, counts in class_counts.items():
        own = own_rows.get(name, np.empty(0, np.intp))
        result: ClientScores = {"client": name, "training_rows": sum(counts), "test_rows": len(own)}
        confusion = (
            confusion_matrix(test.labels[own], predicted[own], len(classes))
            if len(own)
            else shares * np.array(counts)[:, None]
        )
        if confusion.any():
            figures = Scores.of_confusion(confusion, classes).overall()
            result |= {column_name(key): value for key, value in figures.items()}
        results.append(result)
    return results


def rows_by_group(test: Dataset, split: str) -> dict[str, Integers]:
    grouping = grouping_of(split)
    return test.groups[grouping].members() if grouping and grouping in test.groups else {}
