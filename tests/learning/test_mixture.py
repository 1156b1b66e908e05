import numpy as np
import pytest

from edgedetect_agent.labels import lessons
from edgedetect_agent.labels.mixture import mix_for_training
from edgedetect_agent.models.starter import check_rows, load_detector_model, rehearsal
from edgedetect_shared.model.classes import BENIGN, BOT, PORT_SCAN

STARTER = load_detector_model()
ROWS, CLASSES = check_rows()
ORDINARY = ROWS[CLASSES == BENIGN]
KNOWN_SCANS = ROWS[STARTER.probabilities(ROWS)[:, PORT_SCAN] > 0.999]


def training_set(rows, label, adopted=STARTER):
    attacks = lessons.Attacks(rows, np.full(len(rows), label), np.arange(len(rows), dtype="u8"))
    return lessons.training_set([attacks], adopted, STARTER)


def test_without_labels_every_row_holds_the_model_where_it_is():
    rows, targets, weights = training_set(ROWS[:0], BOT)
    assert np.bincount(rehearsal()[1], weights) == pytest.approx([0.5, *[0.5 / 6] * 6])
    assert targets == pytest.approx(STARTER.probabilities(rows), abs=1e-6)


@pytest.mark.parametrize(
    ("rows", "label", "share"),
    [(ORDINARY[:200], BOT, 0.25), (ORDINARY[:1], BOT, 0.25 / 16), (KNOWN_SCANS, PORT_SCAN, 0.05)],
)
def test_news_counts_most_and_a_stray_sample_little(rows, label, share):
    _, targets, weights = training_set(rows, label)
    assert (weights.sum(), weights[-len(rows) :].sum()) == pytest.approx((1, share))
    assert (targets[-len(rows) :, label] > 0.99).all()


def test_every_site_pushes_back_once_ordinary_traffic_is_suspected():
    weights = STARTER.weights.copy()
    STARTER.network.layers(weights).output_bias[BOT] += 100
    targets = training_set(ROWS[:0], BOT, STARTER.with_weights(weights)).targets
    assert np.median(targets[rehearsal()[1] == BENIGN, BENIGN]) == pytest.approx(0.5)
    assert targets.sum(axis=1) == pytest.approx(1, abs=1e-5)


def test_a_model_for_ones_own_use_also_learns_from_benign_rows():
    _, _, weights = mix_for_training(ORDINARY, np.full(len(ORDINARY), BENIGN))
    assert (weights.sum(), weights[-len(ORDINARY) :].sum()) == pytest.approx((1, 0.2))


def test_probabilities_as_labels_give_the_gradient_that_their_classes_give():
    inputs, classes = STARTER.encoder.encode(ROWS[::97]), CLASSES[::97]
    certain = np.eye(len(STARTER.classes), dtype=np.float32)[classes]
    hard, soft = (STARTER.network.gradient(STARTER.weights, inputs, y) for y in (classes, certain))
    assert np.array_equal(hard, soft)
