"""Experiments under the published methods' ciphers, and that they stay away from real traffic."""

import numpy as np
import pytest
import yaml

from edgedetect_agent.federation.hosts import write_shard
from edgedetect_agent.models.starter import load_detector_model, rehearsal
from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import ClientState, GlobalState, TrainingSettings, apply_counts
from edgedetect_shared.protocol import messages as m
from edgedetect_shared.protocol.fleet_state import Checkpoint
from edgedetect_shared.protocol.roster import AGGREGATOR, BROKER
from tests.federation.keys import toy_model, toy_rows
from tests.federation.world import World


def experiment(path, baseline, rule="error-feedback", weighted=False):
    options = {
        "baseline": baseline,
        "weighted": weighted,
        "training": TrainingSettings(compression=rule),
    }
    world = World(path, options=options)
    for index, name in enumerate(world.names):
        world.sites[name].rows, world.sites[name].labels = toy_rows(index, 20 * 3**index)
    return world


@pytest.mark.parametrize(
    ("baseline", "rule", "weighted", "bits_each"),
    [
        ("none", "error-feedback", False, 1),
        ("none", "top-k", False, 0.3),
        ("none", "float32", False, 32),
        ("none", "float32", True, 32),
        ("none", "sign", True, 1),
        ("paillier-per-coordinate", "paper", False, 512),
        ("ckks", "error-feedback", False, 1000),
        ("ckks", "float32", True, 1000),
    ],
)
def test_each_cipher_ends_in_the_model_of_plain_sums(tmp_path, baseline, rule, weighted, bits_each):
    world, model = experiment(tmp_path, baseline, rule, weighted), toy_model()
    world.train(2)
    state, clients = GlobalState.start(model), dict.fromkeys(world.names, ClientState.start(model))
    settings, sizes = world.folder.roster.training, [len(world.sites[n].rows) for n in world.names]
    for _ in range(2):
        sent, head = [], Checkpoint(1, model, state, None)
        for name in world.names:
            votes, clients[name] = world.sites[name].train(head, clients[name], settings)
            sent.append(votes.astype(float))
        total = 5 * np.average(sent, axis=0, weights=sizes) if weighted else np.sum(sent, axis=0)
        state = apply_counts(state, total, 5, 5, settings)
    assert len(world.heads()) == 1 and world.step == 2
    np.testing.assert_allclose(
        world.aggregator.fleet_state.head.state.weights, state.weights, atol=1e-4
    )
    uploaded = sum(map(len, world.sent(m.BaselineSubmission)[0].parts))
    assert 8 * uploaded >= bits_each * model.parameters


def test_a_restarted_aggregator_finishes_the_round(tmp_path):
    world = experiment(tmp_path, "none", "float32")
    world.settle()
    world.wake(3)
    while len(world.sent(m.Receipt)) < 8:
        world.deliver(*world.wire.pop(0))
    world.start(AGGREGATOR)
    world.run(15)
    assert len(world.heads()) == 1 and world.step == 3
    assert {world.sites[name].trainings for name in world.names} == {3}


@pytest.mark.parametrize("baseline", ["none", "paillier-per-coordinate", "ckks"])
def test_a_malformed_update_is_left_out(tmp_path, baseline):
    world = experiment(tmp_path, baseline)
    world.tamper("pi-4", m.BaselineSubmission, lambda sent: {"parts": (sent.parts[0][:-99],)})
    world.train(1)
    assert world.sent(m.Result)[0].certificate.tally.senders == tuple(world.names[:4])


def test_a_real_fleet_takes_no_such_update_and_no_model_on_the_aggregators_word(world):
    world.stop("pi-4")
    world.train(1)
    aggregator, context = world.aggregator, world.aggregator.fleet_state.context
    world.tell(AGGREGATOR, m.BaselineSubmission(context, (b"",), 1), author="pi-4")
    assert aggregator.dropped == {"a submission under another cipher": 1}
    tally, counts = aggregator.fleet_state.tally_of(
        np.ones(toy_model().parameters), tuple(world.names)
    )
    signatures = {AGGREGATOR: world.identity(AGGREGATOR).signer.sign(tally.digest)}
    world.tell("pi-0", m.Result(m.Certificate(tally, signatures), counts))
    assert world.parties["pi-0"].dropped == {"too few holders vouch for the model": 1}


@pytest.mark.parametrize(
    ("baseline", "rule", "weighted", "cause"),
    [
        (None, "float32", False, "whole numbers only"),
        ("paillier-per-coordinate", "float32", False, "whole numbers only"),
        ("ckks", "sign", True, "only with the compression rule float32"),
        (None, "sign", True, "only in an experiment"),
    ],
)
def test_what_cannot_be_summed_is_refused(tmp_path, baseline, rule, weighted, cause):
    with pytest.raises(UserError, match=cause):
        experiment(tmp_path, baseline, rule, weighted)


def test_the_command_says_who_can_read_the_updates(cli, tmp_path):
    (training := tmp_path / "training.yaml").write_text(yaml.safe_dump({"rule": "float32"}))
    options = "--dir", tmp_path / "fleet", "--broker", "localhost", "--training", training
    said = cli("fleet", "init", *"abc", *options, "--baseline", "none", "--weighted").stdout
    assert "The aggregator can read each update" in said
    assert not list(tmp_path.glob("fleet/bundles/*/share"))


@pytest.mark.slow
def test_a_site_without_a_shard_neither_sends_nor_adopts(live, tmp_path):
    fleet, model = live(*"abcd", baseline="ckks"), load_detector_model()
    write_shard(shard := tmp_path / "shard.npz", model.feature_set, *rehearsal())
    for name in (BROKER, AGGREGATOR, "d"):
        fleet.start(name)
    for name in "abc":
        fleet.start(name, shard=str(shard))
    fleet.wait_until_level()
    site = fleet.train(2).nodes[3]
    assert fleet.query("SELECT senders FROM rounds") == [(3,), (3,)]
    assert "never used in an experiment" in str(site.problems)
    assert (site.step, site.facts["model"]) == (2, model.digest.hex()[:12])
