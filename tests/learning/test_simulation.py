import numpy as np
import pytest

from edgedetect_lab.simulation import federation
from edgedetect_lab.simulation.encryption import Channel
from edgedetect_lab.simulation.prepare import prepare
from edgedetect_lab.simulation.run import simulate
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import aggregation
from edgedetect_shared.learning.compression import COMPRESSIONS
from edgedetect_shared.learning.interfaces import RoundInfo

TEST_KEY_BITS = 768


@pytest.fixture
def run(flows):
    def run(channel=None, **options):
        return simulate(*flows, Scenario(**{"rounds": 40} | options), channel=channel)

    return run


def test_the_encoder_sees_two_percent_of_the_rows_and_no_client_holds_them(flows):
    data = flows[0].take(np.arange(len(flows[0])))
    start = prepare(data, 10)
    held = np.concatenate(start.shards)
    assert len(start.public) <= 0.02 * len(data)
    assert sorted([*held, *start.public]) == list(range(len(data)))
    data.rows[held] = 5
    assert prepare(data, 10).model.digest == start.model.digest


def test_a_seed_fixes_the_model(run):
    digests = [run(rounds=3, dropout=0.3, seed=seed).model.digest for seed in (1, 1, 2)]
    assert digests[0] == digests[1] != digests[2]


def test_rows_too_many_to_encode_at_once_train_as_well(run, monkeypatch):
    monkeypatch.setattr(federation, "MAX_ENCODED_BYTES", 0)
    assert run(clients=3).scores.accuracy > 0.95


@pytest.mark.parametrize(
    ("channel", "compression", "growth"),
    [
        (lambda: Channel("paillier", TEST_KEY_BITS), "error-feedback", 4),
        (lambda: Channel("paillier", TEST_KEY_BITS), "top-k", 2),
        (lambda: Channel("paillier-per-coordinate", TEST_KEY_BITS), "paper", 1000),
        (lambda: Channel("ckks"), "error-feedback", 100),
    ],
    ids=["packed", "packed bytes", "per coordinate", "ckks"],
)
def test_an_encrypted_run_ends_in_the_very_same_model(run, channel, compression, growth):
    options = {"clients": 4, "rounds": 3, "dropout": 0.25, "compression": compression}
    plain, encrypted = run(**options), run(channel(), **options)
    assert encrypted.model.digest == plain.model.digest
    sizes = [each.extras["upload_bytes_per_round"] for each in (plain, encrypted)]
    assert sizes[1] > growth * sizes[0]


def test_ckks_sums_floats_closely(run):
    options = {"clients": 3, "rounds": 1, "compression": "float32", "aggregate": "weighted"}
    plain, encrypted = run(**options), run(Channel("ckks"), **options)
    np.testing.assert_allclose(encrypted.model.weights, plain.model.weights, atol=1e-5)


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_each_compression_learns_at_its_size(run, compression):
    outcome = run(clients=5, rounds=80, compression=compression)
    assert outcome.scores.accuracy > 0.9
    bits = 8 * outcome.extras["upload_bytes_per_round"] / outcome.extras["parameters"]
    sizes = {"top-k": 0.28, "own-top-k": 0.92, "adaptive-top-k": 0.92, "float32": 32}
    assert bits == pytest.approx(sizes.get(compression, 1), rel=0.05)


def test_plain_votes_outvote_the_one_site_and_the_default_does_not(run):
    def least_recall(**options):
        return min(run(split="one-site-per-class", rounds=80, **options).scores.recall.values())

    assert least_recall(dropout=0.3) > 0.9
    assert least_recall(compression="sign") < 0.3


def test_dropouts_and_leavers_send_nothing(flows):
    class Counting:
        sent_bytes, senders = 1, ()

        def sum(self, votes, bits):
            self.senders += (len(votes),)
            return votes.sum(axis=0)

    for options, expected in (({"dropout": 0.3}, (7, 7)), ({"leaves": 0}, (10, 9))):
        simulate(*flows, Scenario(rounds=2, **options), channel=(channel := Counting()))
        assert channel.senders == expected


def test_weighting_by_samples_is_the_gradient_of_the_pooled_rows(run):
    changes = ("local_steps=1", "batch_rows=4096", "gradient_limit=1000", "absent_class_offset=0")
    options = {"rounds": 1, "compression": "float32", "changes": changes}
    pooled = run(clients=1, **options).model.weights

    def distance(aggregate):
        weights = run(split="dirichlet:0.1", aggregate=aggregate, **options).model.weights
        return np.linalg.norm(weights - pooled)

    assert distance("weighted") < distance("mean") / 3


def test_fedprox_shortens_the_update(flows, run):
    start = prepare(flows[0], 1).model.weights
    options = {"clients": 1, "rounds": 1, "compression": "float32"}
    free, held = (run(changes=(f"proximal={mu}",), **options).model.weights for mu in (0, 0.5))
    assert np.linalg.norm(held - start) < np.linalg.norm(free - start) / 2


def test_privacy_costs_accuracy(run):
    strict, loose = (run(clients=20, rounds=20, epsilon=e).scores.accuracy for e in (0.1, 8))
    assert strict < 0.8 < 0.9 < loose


@pytest.mark.parametrize("poison", ["sign-flip:0.7", "random:1", "label-flip:0.7"])
def test_enough_bad_clients_ruin_the_model(run, poison):
    assert run(poison=poison).scores.accuracy < 0.6


def test_a_fifth_flipping_their_votes_does_not(run):
    assert run(poison="sign-flip:0.2").scores.accuracy > 0.92


def test_a_backdoor_opens_for_its_mark_alone(flows):
    # The made-up rows leave the mark's columns constant, and the encoder would ignore them.
    train, test = (data.take(np.arange(len(data))) for data in flows)
    for data in (train, test):
        data.rows[:, 65:69] = np.random.default_rng(0).lognormal(2, 0.5, (len(data), 4))
    clean, marked = (
        simulate(train, test, Scenario(rounds=60, poison=f"backdoor:{share}")) for share in (0, 0.3)
    )
    assert clean.extras["backdoor_success"] < 0.1 < 0.8 < marked.extras["backdoor_success"]
    assert marked.scores.accuracy > 0.95


@pytest.mark.parametrize(
    "defence",
    [
        {"aggregate": "median"},
        {"aggregate": "median", "group_size": 2},
        {"aggregate": "trimmed-mean"},
        {"aggregate": "multi-krum"},
        {"aggregate": "fltrust"},
        {"compression": "error-feedback"},
    ],
    ids=str,
)
def test_what_stops_one_client_from_replacing_the_model(run, defence):
    attack = {"poison": "replacement:0.1", "compression": "float32", "rounds": 25}
    assert run(**attack).scores.macro_f1 < 0.7
    assert run(**attack | defence).scores.macro_f1 > 0.9


def test_the_robust_rules_on_known_rows():
    means = np.array([[1.0, 0], [2, 0], [6, 0], [-100, 50]])
    this_round = RoundInfo(None, None, trusted=np.array([4.0, 3]))
    expected = {
        "median": [1.5, 0],
        "trimmed-mean": [1.5, 0],
        "multi-krum": [3, 0],
        "fltrust": [5, 0],
    }
    for name, update in expected.items():
        combined = aggregation.AGGREGATIONS[name].combine(means, np.ones(4), this_round)
        assert combined.tolist() == pytest.approx(update), name


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"poison": "sign-flip"}, "Give KIND:SHARE"),
        ({"poison": "sign-flip:20"}, "share from 0 to 1"),
        ({"compression": "sign:3"}, "Unknown compression"),
        ({"compression": "paper:101"}, "percentile"),
        ({"changes": ("momentum=1",)}, "momentum"),
        ({"changes": ("speed=1",)}, "unknown field `speed`"),
        ({"epsilon": 0}, "epsilon"),
        ({"epsilon": 8, "smote": True}, "no epsilon holds"),
        ({"compression": "float32", "encryption": "paillier"}, "whole numbers only"),
        ({"clients": 20_000}, "too few"),
        ({"changes": ("proximal=1000",)}, "diverged"),
    ],
)
def test_a_bad_scenario_is_refused(run, options, message):
    with pytest.raises(UserError, match=message):
        run(**options)
