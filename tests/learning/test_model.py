import hashlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classifier import Model, load_model
from edgedetect_shared.model.encoder import Encoder
from edgedetect_shared.model.network import Network, softmax
from edgedetect_shared.model.training import train
from edgedetect_shared.system.versioned import FormatError
from tests.learning.rows import made_up

DATA = made_up(600)
MODEL = Model.fresh("made-up", DATA.columns, Encoder.fit(DATA.rows, 4, components=20), hidden=8)


def test_ramps_rise_between_their_edges_and_bound_wild_values():
    encoder = Encoder.from_edges([[0, 9, 99], []])
    rows = np.array([[0, 1], [9, 1], [np.sqrt(1000) - 1, 1], [np.inf, 1], [-1e30, 1], [np.nan, 1]])
    expected = [[0, 0], [1, 0], [1, 0.5], [1, 1], [0, 0], [0, 0]]
    np.testing.assert_allclose(encoder.ramps(rows), expected, atol=1e-6)


def test_rows_with_a_column_too_many_or_too_few_are_refused():
    numbered = np.column_stack([np.arange(len(DATA.rows)), DATA.rows])
    for rows in (numbered, DATA.rows[:, 1:], DATA.rows[0]):
        with pytest.raises(UserError, match=f"rows of {len(DATA.columns)} columns"):
            MODEL.probabilities(rows)
    assert MODEL.predict(DATA.rows.tolist()).tolist() == MODEL.predict(DATA.rows).tolist()


def test_the_gradient_matches_finite_differences():
    network, random = Network(5, 4, 3), np.random.default_rng(0)
    weights = random.normal(size=network.parameters)
    inputs, labels = random.normal(size=(9, 5)), random.integers(3, size=9)

    def loss(weights):
        first, bias, second, last = network.layers(weights)
        chances = softmax(np.maximum(inputs @ first + bias, 0) @ second + last)
        return -np.log(chances[np.arange(9), labels]).sum()

    steps = np.eye(network.parameters) * 1e-6
    expected = [(loss(weights + step) - loss(weights - step)) / 2e-6 for step in steps]
    np.testing.assert_allclose(network.gradient(weights, inputs, labels), expected, atol=1e-5)


def test_scoring_agrees_with_the_network_that_is_trained():
    first, bias, second, last = MODEL.network.layers(MODEL.weights)
    hidden = np.maximum(MODEL.encoder.encode(DATA.rows) @ first + bias, 0)
    expected = softmax(hidden @ second + last)
    np.testing.assert_allclose(MODEL.probabilities(DATA.rows), expected, atol=1e-5)


def test_training_learns_and_heeds_row_weights():
    assert (
        np.mean(train(MODEL, DATA.rows, DATA.labels, epochs=10).predict(DATA.rows) == DATA.labels)
        > 0.9
    )
    blind = train(MODEL, DATA.rows, DATA.labels, row_weights=1.0 * (DATA.labels != 6), epochs=10)
    assert 6 not in blind.predict(DATA.rows)


def test_a_saved_model_comes_back_whole(tmp_path):
    MODEL.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model", "made-up")
    assert loaded.digest == MODEL.digest
    assert not loaded.trained
    np.testing.assert_array_equal(loaded.probabilities(DATA.rows), MODEL.probabilities(DATA.rows))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is not an EdgeDetect model"),
        (MODEL.to_bytes()[:-1], "damaged or cut short"),
        (MODEL.to_bytes().replace(b"model\0\1", b"model\0\2"), "Upgrade EdgeDetect"),
        (replace(MODEL, feature_set="other").to_bytes(), "feature set 'other'"),
    ],
    ids=["empty", "cut", "newer", "other"],
)
def test_a_wrong_file_is_refused(tmp_path, content, message):
    (tmp_path / "model").write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_model(tmp_path / "model", "made-up")


@given(st.integers(18, 2500), st.binary(min_size=1, max_size=4))
def test_an_edited_model_with_a_good_checksum_is_refused_or_usable(at, edit):
    framed = bytearray(MODEL.to_bytes()[:-32])
    framed[at : at + len(edit)] = edit
    try:
        model = Model.from_bytes(bytes(framed) + hashlib.sha256(framed).digest())
    except FormatError:
        return
    with np.errstate(all="ignore"):
        assert model.predict(np.ones((2, len(model.columns)))).shape == (2,)
