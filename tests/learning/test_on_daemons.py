"""The learning options that the fleet's own round code must carry."""

import json
from types import SimpleNamespace

import psutil
import pytest

from edgedetect_admin import changes
from edgedetect_agent.federation.allowance import DAY_SECONDS, Allowance
from edgedetect_agent.federation.config import FleetConfig
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_shared.learning import ClientState, GlobalState, TrainingSettings, apply_counts
from edgedetect_shared.learning.compression import COMPRESSIONS
from edgedetect_shared.model.classifier import load_model
from edgedetect_shared.protocol.fleet_state import Checkpoint
from edgedetect_shared.protocol.roster import AGGREGATOR, BROKER
from edgedetect_shared.system.config import load_config
from tests.federation.keys import toy_model
from tests.federation.live import LiveFleet
from tests.federation.world import World


@pytest.mark.parametrize(
    "compression", [name for name, rule in COMPRESSIONS.items() if getattr(rule, "bits", 32) < 32]
)
def test_each_compression_runs_under_threshold_encryption(tmp_path, compression):
    world, model, settings = (
        World(tmp_path),
        toy_model(),
        Scenario(compression=compression).settings(),
    )
    changes.configure(world.folder, settings, None)
    world.publish()
    world.train(3)
    state, clients = GlobalState.start(model), dict.fromkeys(world.names, ClientState.start(model))
    for _ in range(3):
        counts, head = 0, Checkpoint(1, model, state, None)
        for name in world.names:
            votes, clients[name] = world.sites[name].train(head, clients[name], settings)
            counts += votes.astype(int)
        state = apply_counts(state, counts, 5, 5, settings)
    assert {party.fleet_state.head.state.digest for party in world.parties.values()} == {
        state.digest
    }


def test_the_byte_budget_outlasts_a_restart_and_is_new_each_day(tmp_path):
    config = FleetConfig(bundle=tmp_path, daily_bytes=10_000)
    allowance = Allowance(config, None)
    assert allowance.count(50, now=5) is None
    allowance = Allowance(config, allowance.count(9_000, now=6))
    assert not allowance.excuse()
    allowance.count(1_000, now=7)
    assert "10,000 bytes" in allowance.excuse()
    allowance.count(1_500, now=DAY_SECONDS)
    assert not allowance.excuse()


@pytest.mark.parametrize(
    ("battery", "sits_out"),
    [(None, False), ((10, True), False), ((50, False), False), ((10, False), True)],
)
def test_a_low_battery(tmp_path, monkeypatch, battery, sits_out):
    reading = battery and SimpleNamespace(percent=battery[0], power_plugged=battery[1])
    monkeypatch.setattr(psutil, "sensors_battery", lambda: reading)
    assert bool(Allowance(FleetConfig(bundle=tmp_path), None).excuse()) == sits_out


@pytest.mark.slow
def test_an_agent_over_its_budget_sits_out_and_still_gets_the_model(tmp_path):
    with LiveFleet(tmp_path, ["a", "b", "c", "d", "e"]) as fleet:
        for name in (BROKER, AGGREGATOR, *"abcd"):
            fleet.start(name)
        fleet.start("e", daily_bytes=1)
        fleet.wait_until_level()
        nodes = {node.name: node for node in fleet.train(2).nodes}
    assert nodes["e"].step == 2
    assert [name for name, node in nodes.items() if "skips training" in str(node.problems)] == ["e"]


@pytest.mark.extended
@pytest.mark.parametrize(
    ("options", "baseline", "upload"),
    [
        ("--compression top-k --encoder paper --rounds 40", None, (500, 2_000)),
        ("--compression signed-median:40 --rounds 10", None, (1_000, 3_000)),
        ("--compression float32 --weighted --rounds 5", "ckks", (100_000, 400_000)),
        ("--recipe paper --rounds 4", "paillier-per-coordinate", (1_400_000, 1_500_000)),
    ],
)
def test_an_experiment_learns_with_each_method(cli, files, tmp_path, options, baseline, upload):
    names, encryption = ["a", "b", "c"], f"--encryption={baseline or 'paillier'}"
    nodes = [f"--node={name}" for name in names]
    prepare = "experiment", "prepare", files[0], "--test", files[1], *nodes, encryption
    cli(*prepare, *options.split(), "-o", tmp_path)
    start = json.loads(cli("evaluate", tmp_path / "start.model", files[1], "--json").stdout)
    with LiveFleet(
        tmp_path,
        names,
        model=load_model(tmp_path / "start.model"),
        training=load_config(tmp_path / "training.yaml", TrainingSettings),
        baseline=baseline,
        weighted="--weighted" in options,
    ) as fleet:
        fleet.schedule["retry_seconds"] = 60
        fleet.start(BROKER)
        fleet.start(AGGREGATOR)
        for name in names:
            fleet.start(name, shard=str(tmp_path / f"shards/{name}.npz"))
        scores = json.loads(cli("experiment", "run", tmp_path, "--json").stdout)
    print(options, baseline, start["accuracy"], scores)
    assert scores["accuracy"] > start["accuracy"] + 0.3
    assert upload[0] < scores["upload_bytes_per_round"] < upload[1]
