from dataclasses import replace

import numpy as np
import pytest

from edgedetect_lab import paper
from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.study.classifiers import CLASSIFIERS, best_value, classify
from edgedetect_shared.model.classifier import Model
from tests.learning.rows import made_up

DATA = made_up(1_000)


@pytest.fixture(scope="module")
def encoder():
    return paper.fit_encoder(DATA, seed=0)


def test_elimination_keeps_the_telling_columns_and_standardises_them(monkeypatch):
    monkeypatch.setattr(paper, "KEPT_COLUMNS", 18)
    encoder = paper.fit_encoder(DATA, seed=0, components=None)
    assert encoder.source.tolist() == [column for column in range(1, 22) if column % 7 != 1]
    inputs = encoder.encode(DATA.rows)
    np.testing.assert_allclose([inputs.mean(axis=0), inputs.std(axis=0) - 1], 0, atol=1e-4)


def test_the_components_are_uncorrelated_and_in_order(encoder):
    covariance = np.cov(encoder.encode(DATA.rows).T)
    assert covariance.shape == (35, 35)
    np.testing.assert_allclose(covariance, np.diag(np.sort(covariance.diagonal())[::-1]), atol=1e-3)


def test_a_saved_model_imputes_medians(encoder):
    model = Model.from_bytes(Model.fresh("cic2017", DATA.columns, encoder).to_bytes())
    rows = np.array([np.full(77, np.nan), np.full(77, np.inf), np.median(DATA.rows, axis=0)])
    chances = model.probabilities(rows)
    np.testing.assert_allclose(chances[:2], [chances[2]] * 2, atol=1e-6)


def test_smote_balances_the_classes_with_new_rows_inside_each(encoder):
    balanced = paper.smote(DATA, encoder, seed=0, rows_a_class=300)
    assert np.bincount(balanced.labels).tolist() == [300] * 7
    real, filled = (data.rows[data.labels == 6] for data in (DATA, balanced))
    assert len(np.unique(filled, axis=0)) == 300
    assert (filled >= real.min(axis=0)).all()
    assert (filled <= real.max(axis=0)).all()


def test_smote_stays_near_a_lonely_row():
    rows = np.append(np.linspace(0, 1, 30), 100)[:, None].astype(np.float32)
    blends = paper._blends(rows, rows, 20_000, np.random.default_rng(0))
    assert blends[blends > 1].mean() > 85  # Plain SMOTE would give 50.


def test_undersampling_evens_the_sides_and_the_check_notices():
    few = np.flatnonzero((DATA.labels == 0) | (np.arange(len(DATA)) % 5 == 0))
    rows = DATA.rows[few].copy()
    rows[:, 0] = DATA.labels[few] > 0
    whole = Dataset(DATA.feature_set, DATA.columns, rows, DATA.labels[few])
    sample = paper.undersample(whole, seed=0)
    assert np.mean(sample.labels == 0) == 0.5
    assert paper.columns_that_differ(sample, whole) == ["Destination Port"]
    assert paper.columns_that_differ(whole.take(np.arange(0, len(whole), 3)), whole) == []


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_each_classifier_learns(name):
    scores, value = classify(name, DATA.as_binary(), made_up(300, seed=9).as_binary(), seed=0)
    assert scores.accuracy > 0.85
    assert value in CLASSIFIERS[name].values


def test_the_grid_is_judged_on_rows_that_the_classifier_did_not_see(encoder):
    data = made_up(4_000).as_binary()
    noisy = replace(data, labels=data.labels ^ (np.random.default_rng(5).random(len(data)) < 0.2))
    # A tree with one row in each leaf is perfect on the rows that it has seen, noise included.
    tree = CLASSIFIERS["decision tree"]._replace(values=(1, 50))
    assert best_value(tree, noisy, encoder, seed=0) == 50


def test_the_binary_task_is_undersampled_and_any_other_is_filled_up(encoder):
    binary = DATA.as_binary()
    assert paper.balance(binary, encoder, 0).class_counts() == [min(binary.class_counts())] * 2
    assert paper.balance(DATA, encoder, 0).class_counts() == [paper.ROWS_A_CLASS] * 7
