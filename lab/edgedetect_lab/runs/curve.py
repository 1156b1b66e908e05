"""A run's learning curve and confusion matrix."""

from collections.abc import Mapping

import numpy as np

from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.data.scores import Scores, confusion_matrix
from edgedetect_lab.runs.record import Evaluation, Point
from edgedetect_shared.model.arrays import Floats, Integers
from edgedetect_shared.model.classifier import Model

# So that a curve adds a tenth of a second to a run, whatever its length and its test set.
POINTS, MAX_ROWS = 40, 20_000


class Curve:
    """Keeps the weights after some rounds, and scores them later, so as not to slow the rounds."""

    def __init__(self, origin: Model, rounds: int) -> None:
        self._origin = origin
        early, even = np.geomspace(1, rounds, POINTS // 2), np.linspace(1, rounds, POINTS)
        self._wanted = set(np.append(early, even).round().astype(int))
        self.weights: dict[int, Floats] = {0: origin.weights}

    def offer(self, step: int, weights: Floats) -> None:
        if step in self._wanted:
            self.weights[step] = weights

    def evaluate(
        self, test: Dataset, scored_on: str, others: Mapping[str, Dataset] | None = None
    ) -> Evaluation:
        """Each of `others` adds a line of that name: the fraction of its rows classed right."""
        sample = test.take(np.random.default_rng(0).permutation(len(test))[:MAX_ROWS])
        points = {step: Point(step, {}) for step in sorted(self.weights)}
        final, classes = self._origin.with_weights(self.weights[max(points)]), test.classes
        confusion = confusion_matrix(test.labels, final.predict(test.rows), len(classes))
        scores = {
            step: Scores.of(sample.labels, predicted, classes)
            for step, predicted in self._predictions(sample).items()
        }
        scores[max(points)] = Scores.of_confusion(confusion, classes)
        for step, each in scores.items():
            recalls = {f"recall, {name}": recall for name, recall in each.recall.items()}
            points[step].scores |= each.overall() | recalls
        for name, data in (others or {}).items():
            for step, predicted in self._predictions(data).items():
                points[step].scores[name] = float(np.mean(predicted == data.labels))
        counts = confusion if confusion[-1].any() else confusion[:-1]
        return Evaluation(scored_on, counts.tolist(), list(points.values()), len(sample))

    def _predictions(self, data: Dataset) -> dict[int, Integers]:
        # Training leaves the encoder as it is, and encoding is most of the work.
        inputs, logits = self._origin.encoder.encode(data.rows), self._origin.network.logits
        return {step: logits(each, inputs).argmax(1) for step, each in self.weights.items()}
