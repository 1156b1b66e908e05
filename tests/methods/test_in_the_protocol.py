"""A user's rules between the daemons' own state machines, without a broker."""

import json

import msgspec
import numpy as np
import pytest

from edgedetect_admin.folder import Folder
from edgedetect_agent.federation.config import FleetConfig
from edgedetect_agent.federation.hosts import write_shard
from edgedetect_aggregator.survey import fleet_status
from edgedetect_aggregator.trusted_client import TrustedClient
from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import ClientState, GlobalState, TrainingSettings
from edgedetect_shared.learning.aggregation import aggregation_named
from edgedetect_shared.learning.coding import decode
from edgedetect_shared.learning.compression import compression_of
from edgedetect_shared.learning.interfaces import AdditiveCompression, RoundInfo
from edgedetect_shared.learning.server import apply_update
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.protocol import messages
from edgedetect_shared.protocol.fleet_state import Checkpoint
from edgedetect_shared.protocol.roster import BaselineExperiment
from edgedetect_shared.system import own_code
from tests.federation.keys import toy_model, toy_rows
from tests.federation.world import World
from tests.methods import rules


def fleet(path, compression, aggregation="mean", baseline="none", model=None, **options):
    options |= {
        "training": TrainingSettings(compression=own_code.name_of(compression)),
        "aggregation": own_code.name_of(aggregation),
        "baseline": baseline,
    }
    return World(path, model=model, options=options)


def expected_weights(world, aggregation, rounds):
    model, settings = toy_model(), world.folder.roster.training
    rule, combiner = compression_of(settings), aggregation_named(own_code.name_of(aggregation))
    state, clients = GlobalState.start(model), dict.fromkeys(world.names, ClientState.start(model))
    for _ in range(rounds):
        updates, head, info = [], Checkpoint(1, model, state, None), RoundInfo(state, settings)
        for name in world.names:
            sent, clients[name] = world.sites[name].train(head, clients[name], settings)
            sent = sent.astype(float) if isinstance(rule, AdditiveCompression) else sent
            updates.append(decode(rule, sent, info))
        updates = np.mean(updates, 0, keepdims=True) if combiner.sums_only else np.array(updates)
        state = apply_update(state, combiner.combine(updates, None, info), 5, 5, settings)
    return state.weights


@pytest.mark.parametrize(
    ("compression", "aggregation", "baseline"),
    [
        (rules.LARGEST, "mean", "none"),
        (rules.LARGEST, rules.CLIPPED, "none"),
        (rules.LEVELS, "mean", None),
        (rules.LEVELS, "median", "none"),
        ("error-feedback", "trimmed-mean", "none"),
        ("float32", "multi-krum", "none"),
    ],
    ids=lambda each: str(each).rpartition(":")[2],
)
def test_every_party_reaches_the_model_that_the_rules_give(
    tmp_path, compression, aggregation, baseline
):
    world = fleet(tmp_path, compression, aggregation, baseline)
    world.train(3)
    assert (len(world.heads()), world.step) == (1, 3)
    weights = world.aggregator.fleet_state.head.state.weights
    np.testing.assert_allclose(weights, expected_weights(world, aggregation, 3), atol=1e-5)


def test_a_payload_goes_at_its_own_size_and_memory_outlasts_a_restart(tmp_path):
    world = fleet(tmp_path, rules.Telling)
    world.train(2)
    world.start("pi-0")
    world.train(1)
    sizes = [len(b"".join(each.parts)) for each in world.sent(messages.BaselineSubmission)]
    assert [size - 4 * toy_model().parameters for size in sizes] == [1] * 5 + [2] * 5 + [3] * 5


def test_a_robust_rule_sees_the_means_of_encrypted_groups(tmp_path):
    seen = []

    class Watching(rules.Forgetful):
        def combine(self, updates, rows, this_round):
            seen.append((updates / this_round.scale, this_round.senders))
            return updates.mean(axis=0)

    world = fleet(tmp_path, "sign", Watching, "paillier-per-coordinate", group_size=2)
    world.train(1)
    ((means, senders),) = seen
    assert world.step == 1 and list(map(len, senders)) == [3, 2]
    assert set(np.abs(3 * means[0]).round(6)) == {1, 3} and set(np.abs(means[1]).round(6)) == {0, 1}


def test_fltrust_needs_the_aggregators_own_rows(tmp_path):
    world = fleet(tmp_path, "float32", "fltrust")
    world.train(1)
    assert world.step == 0 and "`public_shard`" in fleet_status(world.aggregator).explanation
    write_shard(tmp_path / "public.npz", "toy", *toy_rows(9))
    world.start("aggregator")
    world.aggregator.trusted_client = TrustedClient(tmp_path / "public.npz")
    world.run(15)
    assert world.step == 1 and "method" not in fleet_status(world.aggregator).explanation


@pytest.mark.parametrize(
    ("compression", "aggregation", "message"),
    [
        (rules.Faulty("raise"), "mean", "The method Faulty failed in encode"),
        (rules.Faulty("nan"), "mean", "The method Faulty returned from decode an array that holds"),
        (rules.Dwindling(1), "mean", "The method Dwindling returned 0 from length"),
        ("sign", rules.Forgetful, "The method Forgetful returned from combine"),
    ],
)
def test_a_faulty_rule_shows_in_the_status(tmp_path, compression, aggregation, message):
    world = fleet(tmp_path, compression, aggregation)
    world.train(2)
    assert world.step < 2
    assert message in msgspec.json.encode(fleet_status(world.aggregator)).decode()


@pytest.mark.parametrize(
    ("compression", "aggregation", "baseline", "message"),
    [
        (rules.LARGEST, "mean", None, "one client at a time"),
        (rules.LARGEST, "mean", "ckks", "one client at a time"),
        ("sign", "median", "paillier-per-coordinate", "singly"),
        ("sign", "median", None, "only in an experiment"),
    ],
)
def test_a_fleet_that_could_not_train_is_not_made(
    tmp_path, compression, aggregation, baseline, message
):
    with pytest.raises(UserError, match=message):
        fleet(tmp_path, compression, aggregation, baseline)


@pytest.mark.parametrize("form", ["own:{}/named.py:Rule", "own:named:Rule"])
@pytest.mark.parametrize("place", ["rule", "model"])
def test_no_roster_or_model_makes_a_party_load_code(tmp_path, monkeypatch, form, place):
    (tmp_path / "named.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w').close()\n")
    monkeypatch.syspath_prepend(tmp_path)
    label, model = form.format(tmp_path), toy_model()
    if place == "model":
        shape = model.feature_set, model.columns, model.classes, model.encoder
        world = World(tmp_path, model=Model(*shape, 0, model.weights, architecture=label))
    else:
        world = fleet(tmp_path, label, baseline=None)
    world.train(1)
    assert world.step == 0 and not (tmp_path / "ran").exists()
    assert all("is not loaded" in str(one.problems) for one in fleet_status(world.aggregator).nodes)


@pytest.mark.slow
def test_the_fleet_of_a_prepared_experiment_gets_its_rules(cli, table, tmp_path):
    methods = "--compression", rules.LARGEST, "--aggregate", rules.CLIPPED, "--encryption", "none"
    nodes = "--node", "a", "--node", "b", "--node", "c"
    prepared = cli("experiment", "prepare", table, *nodes, *methods, "-o", tmp_path, "--json")
    options = json.loads(prepared.stdout)["init_options"]
    cli("fleet", "init", *"abc", "--dir", tmp_path / "fleet", "--broker", "localhost", *options)
    roster = Folder.open(tmp_path / "fleet").roster
    assert roster.training.compression == own_code.load(rules.LARGEST)
    assert roster.baseline.aggregation == own_code.load(rules.CLIPPED)


def test_only_an_experiments_config_may_name_code():
    with pytest.raises(msgspec.ValidationError, match="need shard too"):
        msgspec.convert(
            {"bundle": "b", "methods": ["a.py:B"]}, FleetConfig, dec_hook=lambda t, v: t(v)
        )


def test_the_new_fields_leave_a_released_rosters_bytes_alone():
    encoded = msgspec.msgpack.encode(BaselineExperiment("none", b"", False))
    assert msgspec.msgpack.decode(encoded) == {"name": "none", "key": b"", "weighted": False}


@pytest.mark.parametrize("cipher", ["ckks", "paillier-per-coordinate"])
def test_a_model_too_large_for_its_cipher_is_refused_at_once(tmp_path, cipher):
    small = toy_model()
    model = Model.fresh("toy", small.columns, small.encoder, architecture="mlp:520,520")
    with pytest.raises(UserError, match="a message holds at most"):
        fleet(tmp_path, "sign", baseline=cipher, model=model)


@pytest.mark.slow
def test_half_a_million_parameters_fit_the_messages(tmp_path):
    small = toy_model()
    model = Model.fresh("toy", small.columns, small.encoder, architecture="mlp:730,730")
    world = fleet(tmp_path, "float32", model=model)
    world.stop("pi-4")
    world.train(1, seconds=25)
    world.start("aggregator")  # It forgets its results, so the latecomer needs a whole checkpoint.
    world.start("pi-4")
    world.run(5)
    assert model.parameters > 540_000
    assert (len(world.heads()), world.step) == (1, 1)
