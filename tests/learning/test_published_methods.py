"""The parts of the paper and its companion that are not in our default method."""

import json
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from edgedetect_lab.simulation.run import simulate, starting_point
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import ClientState, GlobalState, TrainingSettings, local_step
from edgedetect_shared.learning.batches import batches, steps_in_round
from edgedetect_shared.learning.coding import decode
from edgedetect_shared.learning.compression import COMPRESSIONS
from edgedetect_shared.learning.interfaces import Client, RoundInfo
from edgedetect_shared.system.method import MethodError
from tests.federation.keys import toy_model
from tests.learning.rows import made_up

OWN, ADAPTIVE = COMPRESSIONS["own-top-k"], COMPRESSIONS["adaptive-top-k"]


def a_round(parameters, step=0):
    weights = np.zeros(parameters, np.float32)
    state = replace(GlobalState.start(toy_model()), weights=weights, step=step)
    return RoundInfo(state, TrainingSettings())


def a_client(parameters, **conditions):
    return Client(np.zeros(parameters, np.float32), None, 1, **conditions)


def test_a_client_sends_its_largest_values_in_a_byte_and_keeps_the_rest():
    update, client, this_round = np.full(60, 0.5, np.float32), a_client(60), a_round(60)
    update[[3, 20, 41]] = -51, 204, 7.3
    payload = OWN.encode(update, client, this_round)
    assert len(payload) == 8 + 3 * 3
    sent = OWN.decode(payload, this_round)
    assert {int(at): float(sent[at]) for at in sent.nonzero()[0]} == {3: -51, 20: 204, 41: 7}
    np.testing.assert_allclose(sent + client.residual, update)
    assert OWN.decode(OWN.encode(0 * update, client, this_round), this_round).max() == 0.5


@pytest.mark.parametrize(("step", "values"), [(0, 500), (60, 300), (120, 100), (5_000, 100)])
def test_the_fraction_falls_from_five_percent_to_one(step, values):
    payload = OWN.encode(np.zeros(9_999, np.float32), a_client(9_999), a_round(9_999, step))
    assert len(payload) == 8 + 3 * values


def test_the_last_parameter_of_a_large_model_can_be_sent():
    update, this_round = np.zeros(70_000, np.float32), a_round(70_000)
    update[-1] = 2
    assert OWN.decode(OWN.encode(update, a_client(70_000), this_round), this_round)[-1] == 2


@pytest.mark.parametrize(
    "payload", [b"", bytes(9), bytes(8) + b"\xff\xff\0", b"\xff" * 8 + bytes(3)]
)
def test_a_damaged_payload_is_refused(payload):
    with pytest.raises(MethodError):
        decode(OWN, np.frombuffer(payload, np.uint8), a_round(60))


@pytest.mark.parametrize(
    ("conditions", "values"),
    [
        ({}, 500),
        ({"battery": 0.9, "bandwidth": 5e6}, 500),
        ({"battery": 0.25}, 250),
        ({"battery": 0.4, "bandwidth": 3e5}, 150),
        ({"battery": 0}, 100),
    ],
)
def test_the_scarcer_of_battery_and_bandwidth_decides_how_much_is_sent(conditions, values):
    client = a_client(9_999, **conditions)
    assert (
        len(ADAPTIVE.encode(np.ones(9_999, np.float32), client, a_round(9_999))) == 8 + 3 * values
    )


def test_simulated_clients_on_low_batteries_upload_less_and_still_learn(flows):
    scenario = Scenario(clients=4, rounds=40, compression="adaptive-top-k")
    full, low = (simulate(*flows, replace(scenario, battery=each)) for each in ((), (10, 100)))
    saved = low.extras["upload_bytes_per_round"] / full.extras["upload_bytes_per_round"]
    assert saved == pytest.approx(0.6, abs=0.03)
    assert low.scores.accuracy > 0.9


@pytest.mark.slow
def test_daemons_send_their_own_top_k_after_local_epochs(cli, files, tmp_path):
    options = "--clients=3 --rounds=12 --encryption=none --battery=10,25,100 --set=local_epochs=1"
    rules = "--compression=own-top-k", "--compression=adaptive-top-k"
    printed = cli(
        "experiment", "local", files[0], *options.split(), *rules, "-o", tmp_path, "--json"
    )
    own, adaptive = json.loads(printed.stdout)["runs"]
    assert min(own["accuracy"], adaptive["accuracy"]) > 0.85
    full, (low, half, charged) = (
        [client["submission_bytes"] for client in run["clients"]] for run in (own, adaptive)
    )
    assert full == pytest.approx([charged] * 3, abs=2)
    assert low + 80 < half < charged - 140


def test_an_epoch_visits_every_row_once():
    settings = TrainingSettings(local_epochs=3, batch_rows=8)
    drawn = list(batches(33, settings, np.random.default_rng(0)))
    assert len(drawn) == steps_in_round(33, settings) == 15
    assert {len(batch) for batch in drawn} == {6, 7}
    epochs = np.concatenate(drawn).reshape(3, 33)
    assert (np.sort(epochs) == np.arange(33)).all()
    assert (epochs[0] != epochs[1]).any()


def test_an_agent_and_the_simulator_take_the_same_epochs():
    data, changes = made_up(1_000), ("local_epochs=3", "batch_rows=4096", "averaging=1")
    scenario = Scenario(
        clients=1, rounds=1, compression="float32", changes=(*changes, "momentum=0")
    )
    start = starting_point(data, scenario)
    own, model = data.take(start.shards[0]), start.model
    states = GlobalState.start(model), ClientState.start(model)
    update, _ = local_step(model, *states, own.rows, own.labels, scenario.settings(), seed=5)
    trained = simulate(data, data, scenario).model
    np.testing.assert_allclose(trained.weights - model.weights, update, atol=1e-5)
    assert np.linalg.norm(update) > 0.5


def test_clients_of_unequal_size_learn_by_epochs(flows):
    scenario = Scenario(clients=4, split="dirichlet:0.3", rounds=15, changes=("local_epochs=1",))
    assert simulate(made_up(3_000), flows[1], scenario).scores.accuracy > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"changes": ("local_epochs=1", "local_steps=3")}, "local_steps has no effect"),
        ({"changes": ("local_epochs=1",), "epsilon": 8}, "samples its own batches"),
        ({"compression": "own-top-k", "encryption": "paillier"}, "one client at a time"),
        ({"compression": "own-top-k", "battery": (10,)}, "ignores a client's battery"),
        ({"recipe": "paper", "epsilon": 8}, "has 20 rows and needs 35"),
    ],
)
def test_what_cannot_work_together_is_refused(options, message):
    with pytest.raises(UserError, match=message):
        simulate(made_up(1_000), made_up(50), Scenario(**options))


def test_settings_without_epochs_are_stored_as_before():
    assert "local_epochs" not in msgspec.to_builtins(TrainingSettings())


def test_under_privacy_the_papers_recipe_prepares_nothing_from_private_rows(flows):
    data = flows[0].take(np.arange(len(flows[0])))
    scenario = Scenario(recipe="paper", epsilon=8, clients=3, rounds=40)
    assert simulate(data, flows[1], scenario).scores.accuracy > 0.85
    start = starting_point(data, scenario)
    assert start.data is data
    held = np.concatenate(start.shards)
    data.rows[held], data.labels[held] = 5, 1
    assert starting_point(data, scenario).model.digest == start.model.digest


def test_the_papers_recipe_undersamples_the_binary_task():
    data = made_up(1_000).as_binary()
    counts = starting_point(data, Scenario(recipe="paper")).data.class_counts()
    assert counts == [min(data.class_counts())] * 2
