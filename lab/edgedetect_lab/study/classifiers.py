"""The paper's seven central classifiers, on its preparation of the data."""

import warnings
from typing import Any, NamedTuple

import numpy as np

from edgedetect_lab import paper
from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.data.hold_out import DEFAULT_TEST_SHARE, held_out
from edgedetect_lab.data.scores import Scores
from edgedetect_shared.model.arrays import Floats, Integers
from edgedetect_shared.model.encoder import Encoder
from edgedetect_shared.system.extras import needing_extra

with needing_extra("lab"):
    from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
    from sklearn.base import clone
    from sklearn.exceptions import ConvergenceWarning

# The candidates are compared on so many balanced rows, since a full fit of each would take minutes.
TUNING_ROWS = 7_000


class Classifier(NamedTuple):
    """A scikit-learn estimator, and the values of one of its parameters that are tried."""

    estimator: Any
    parameter: str
    values: tuple[float, ...]

    def untuned(self, seed: int) -> Any:
        estimator = clone(self.estimator)
        seeded = "random_state" in estimator.get_params()
        return estimator.set_params(random_state=seed) if seeded else estimator

    def fitted(self, value: float, inputs: Floats, labels: Integers, seed: int) -> Any:
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            return self.untuned(seed).set_params(**{self.parameter: value}).fit(inputs, labels)


CLASSIFIERS = {
    "logistic regression": Classifier(
        linear_model.LogisticRegression(max_iter=300), "C", (1, 100, 10_000)
    ),
    "SVM": Classifier(svm.SVC(C=100), "gamma", (0.03, 0.3, 3)),
    "random forest": Classifier(ensemble.RandomForestClassifier(50), "max_features", (2, 5, 10)),
    "decision tree": Classifier(tree.DecisionTreeClassifier(), "min_samples_leaf", (1, 3, 10)),
    "k-nearest neighbours": Classifier(neighbors.KNeighborsClassifier(), "n_neighbors", (1, 3, 9)),
    "gradient boosting": Classifier(
        ensemble.HistGradientBoostingClassifier(), "learning_rate", (0.05, 0.1, 0.2)
    ),
    "MLP": Classifier(
        neural_network.MLPClassifier((128, 64), max_iter=40),
        "learning_rate_init",
        (0.001, 0.003, 0.01),
    ),
}


def classify(name: str, train: Dataset, test: Dataset, seed: int) -> tuple[Scores, float]:
    """The scores, and the value of the classifier's parameter that was chosen."""
    classifier, encoder = CLASSIFIERS[name], paper.fit_encoder(train, seed)
    value = best_value(classifier, train, encoder, seed)
    balanced = paper.balance(train, encoder, seed)
    fitted = classifier.fitted(value, encoder.encode(balanced.rows), balanced.labels, seed)
    return Scores.of(test.labels, fitted.predict(encoder.encode(test.rows)), test.classes), value


def best_value(classifier: Classifier, train: Dataset, encoder: Encoder, seed: int) -> float:
    """By macro F1 on training rows that are held out before any are blended or dropped."""
    held = held_out(train, None, DEFAULT_TEST_SHARE, seed)
    balanced, checked = paper.balance(train.take(~held), encoder, seed), train.take(held)
    taught = balanced.take(np.random.default_rng(seed).permutation(len(balanced))[:TUNING_ROWS])
    inputs, asked = encoder.encode(taught.rows), encoder.encode(checked.rows)

    def macro_f1(value: float) -> float:
        predicted = classifier.fitted(value, inputs, taught.labels, seed).predict(asked)
        return Scores.of(checked.labels, predicted, train.classes).macro_f1

    return max(classifier.values, key=macro_f1)


def classify_raw(name: str, train: Dataset, test: Dataset, seed: int) -> Scores:
    """For the trees, which need no scaling and take missing values as they are."""
    taught, asked = (np.where(np.isinf(data.rows), np.nan, data.rows) for data in (train, test))
    predicted = CLASSIFIERS[name].untuned(seed).fit(taught, train.labels).predict(asked)
    return Scores.of(test.labels, predicted, test.classes)


def sample_check(train: Dataset, seed: int) -> dict[str, float]:
    """How many columns the Kolmogorov-Smirnov test tells apart from the whole, for two samples."""
    uniform = train.take(np.random.default_rng(seed).permutation(len(train))[: len(train) // 5])
    return {
        "uniform": len(paper.columns_that_differ(uniform, train)),
        "undersampled": len(paper.columns_that_differ(paper.undersample(train, seed), train)),
    }
