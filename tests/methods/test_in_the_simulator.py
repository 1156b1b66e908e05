"""A user's rules and models in the simulator, and what is said when they are faulty."""

import json

import numpy as np
import pytest

import edgedetect
from edgedetect import UserError
from edgedetect_agent.models.starter import load_detector_model
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_shared.learning import ClientState, GlobalState
from edgedetect_shared.learning.client import local_step
from edgedetect_shared.model.architecture import ArchitectureNetwork, Perceptron
from edgedetect_shared.model.network import Network, softmax
from tests.methods import rules


@pytest.fixture
def simulate(table):
    return lambda **options: edgedetect.simulate(table, **{"clients": 4, "rounds": 2} | options)


def test_a_payload_rule_that_sends_all_equals_the_built_in_floats(simulate):
    settings = {"momentum": 0.5, "drift_rate": 0}
    own = simulate(compression=rules.Floats, settings=settings)
    built_in = simulate(compression="float32", settings=settings)
    np.testing.assert_allclose(own.model.weights, built_in.model.weights, atol=1e-6)
    assert own.upload_bytes_per_round == 4 * own.parameters


def test_a_rule_knows_its_round_its_memory_and_its_device(simulate):
    result = simulate(compression=rules.Telling(), rounds=3, battery=[20, 60], bandwidth=7000)
    assert result.upload_bytes_per_round == 4 * result.parameters + 2 + 40 + 7


def test_clients_share_no_state_with_each_other_or_with_a_later_run(simulate):
    class Counting(rules.Floats):
        calls = 0

        def encode(self, update, client, this_round):
            self.calls += 1
            assert self.calls == this_round.number
            return update.tobytes()

    rule = Counting()
    assert simulate(compression=rule).model.digest == simulate(compression=rule).model.digest


def test_an_aggregation_rule_is_told_whose_updates_it_has(simulate):
    seen = []

    class Watching(edgedetect.Aggregation):
        def combine(self, updates, rows, this_round):
            seen.append((updates.shape, rows.sum(), this_round.senders))
            return updates.mean(axis=0)

    result = simulate(aggregate=Watching, group_size=2, rounds=1)
    ((shape, rows, senders),) = seen
    assert shape == (2, result.parameters)
    assert rows == sum(client["training_rows"] for client in result.clients)
    assert sorted(sum(senders, ())) == [client["client"] for client in result.clients]
    np.testing.assert_allclose(result.model.weights, simulate(rounds=1).model.weights, atol=1e-7)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"compression": rules.Faulty("raise")},
            r"encode \(rules.py, line \d+\): KeyError: 'oops'",
        ),
        ({"compression": rules.Faulty("array")}, "where bytes are needed"),
        ({"compression": rules.Faulty("short")}, "from decode an array of shape"),
        ({"compression": rules.Faulty("nan")}, "NaN or infinity"),
        ({"compression": rules.Faulty("none")}, "from decode NoneType"),
        ({"compression": rules.Faulty("residual")}, "kept as its residual"),
        ({"compression": rules.Faulty("memory")}, r"memory\['seen'\] dict"),
        ({"compression": rules.BadVotes(2)}, "whole numbers from 0 to 1"),
        ({"compression": rules.BadVotes(-1)}, "whole numbers from 0 to 1"),
        ({"compression": rules.BadVotes(0.5)}, "whole numbers from 0 to 1"),
        ({"compression": rules.BadVotes(bits=20)}, "has 20 bits"),
        ({"aggregate": rules.Forgetful}, "from combine an array of shape"),
        ({"compression": rules.Unfinished}, "abstract methods"),
        ({"compression": rules.Forgetful}, "not a subclass of edgedetect.Compression"),
        ({"aggregate": np.mean}, "is not a method"),
        ({"aggregate": "medain"}, "Unknown aggregation"),
        ({"compression": "nowhere.py:Rule"}, "There is no file"),
        ({"compression": "tests.methods.rules:Absent"}, "defines no Absent"),
        ({"compression": "tests.methods.rules:Faulty(open('x'))"}, "Cannot read the arguments"),
        ({"compression": rules.Floats, "encryption": "paillier"}, "one client at a time"),
        ({"aggregate": rules.CLIPPED, "encryption": "paillier"}, "each client's update singly"),
        ({"aggregate": rules.CLIPPED, "clients": 2}, "needs 3 clients"),
        ({"architecture": "mlp:1000,1000"}, "a model may have 1 to 550,000"),
        ({"architecture": "deep"}, "Unknown architecture"),
        ({"battery": [120]}, "from 0 to 100"),
    ],
)
def test_a_mistake_is_named(simulate, options, message):
    with pytest.raises(UserError, match=message):
        simulate(**options)


def test_what_a_daemon_could_not_rebuild_is_refused_for_daemons_only():
    class Inner(rules.Floats):
        pass

    in_a_notebook = type("Cell", (rules.Floats,), {"__module__": "a_kernel"})
    changed = rules.Faulty("raise")
    changed.fault = "never"
    for rule, message in [
        (Inner, "at the top level"),
        (in_a_notebook, "%%writefile"),
        (rules.Faulty(np.ones(3)), "only Python's numbers"),
        (changed, "another `fault`"),
    ]:
        scenario = Scenario(compression=rule)
        scenario.check_cipher("none")
        with pytest.raises(UserError, match=message):
            scenario.check_on_daemons("none")
    swept = Scenario(compression=rules.BadVotes(vote=np.int64(1)))
    assert swept.code() == [f"{rules.__file__}:BadVotes(vote=1)"]
    assert Scenario(compression=swept.code()[0]) == swept


def test_an_edited_file_is_read_again(tmp_path):
    source = (
        "from tests.methods.rules import Floats\nclass Mine(Floats):\n    tuned_settings = {}\n"
    )
    for momentum in (0.1, 0.2):
        (tmp_path / "mine.py").write_text(source.format({"momentum": momentum}))
        assert Scenario(compression=f"{tmp_path}/mine.py:Mine").settings().momentum == momentum


@pytest.mark.parametrize("row_limit", [None, 0.5])
def test_a_perceptron_of_one_layer_has_the_usual_networks_gradient(row_limit):
    random, usual = np.random.default_rng(0), Network(5, 4, 3)
    weights, inputs = (random.normal(size=shape).astype("f4") for shape in ((2, 39), (2, 6, 5)))
    batch = weights, inputs, random.integers(3, size=(2, 6))
    options = {"row_limit": row_limit, "logit_offsets": random.normal(size=(2, 3)).astype("f4")}
    general = ArchitectureNetwork(5, 0, 3, Perceptron(4)).gradient(*batch, **options)
    np.testing.assert_allclose(general, usual.gradient(*batch, **options), atol=1e-5)


def test_a_deep_perceptrons_gradient_is_the_slope_of_its_loss():
    random, network = np.random.default_rng(0), ArchitectureNetwork(5, 0, 3, Perceptron(8, 6, 4))
    weights, inputs = network.fresh_weights(1), random.normal(size=(9, 5)).astype("f4")
    weights += random.normal(0, 0.1, len(weights))
    labels, step = random.integers(3, size=9), random.normal(0, 1e-4, len(weights))

    def loss(at):
        return -np.log(softmax(network.logits(at, inputs))[range(9), labels], dtype=float).sum()

    slope = (loss(weights + step) - loss(weights - step)) / 2
    assert network.gradient(weights, inputs, labels) @ step == pytest.approx(slope, rel=0.01)


@pytest.mark.slow
def test_a_saved_model_names_its_class_and_never_loads_it(cli, table, tmp_path):
    model, own = tmp_path / "own.model", ("--architecture", rules.LOGISTIC)
    trained = edgedetect.train(table, architecture=rules.LOGISTIC, epochs=2)
    trained.save(model)
    assert str(rules.EXAMPLES).encode() not in model.read_bytes()
    assert "FILE.py:LogisticRegression" in cli("evaluate", model, table, status=2).stderr
    scores = json.loads(cli("evaluate", model, table, *own, "--json").stdout)
    assert scores == edgedetect.evaluate(trained, table).as_dict()
    assert scores["accuracy"] > 0.9
    with pytest.raises(UserError, match="detection never runs such code"):
        load_detector_model(model)


def test_a_deep_model_is_saved_whole(table, tmp_path):
    trained = edgedetect.train(table, architecture="mlp:32,16", epochs=2)
    trained.save(tmp_path / "deep.model")
    scores = edgedetect.evaluate(tmp_path / "deep.model", table).scores
    assert scores == edgedetect.evaluate(trained, table).scores
    assert scores.accuracy > 0.9


@pytest.mark.parametrize("rule", ["error-feedback", "sign"])
def test_a_daemons_client_says_that_its_training_diverged(rule):
    model = load_detector_model(None)
    settings = Scenario(compression=rule, changes=("proximal=1000", "local_steps=100")).settings()
    rows, labels = np.ones((8, len(model.columns)), np.float32), np.arange(8) % 2
    states = GlobalState.start(model), ClientState.start(model)
    with np.errstate(all="ignore"), pytest.raises(UserError, match="training diverged"):
        local_step(model, *states, rows, labels, settings, seed=0)
