"""The daemon and `scan` with a model of the CIC-IDS2017 columns."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

import edgedetect
from edgedetect_lab.bench.wire import SENDER
from edgedetect_lab.central import train_centrally
from edgedetect_shared.model.classes import BENIGN, PORT_SCAN, WEB_ATTACK
from tests.agent.harness import Hosts, RunningAgent
from tests.learning.rows import made_up
from tests.packets import CLIENT, at, write
from tests.protocols.messages import sent


def save_model(path, label):
    """It gives that label to any flow to port 8080."""
    data = made_up(2_000)
    data.rows[:, 1:] = 0
    data.rows[:, 0] = [8080, 80, 443, 30000] * 500
    data = replace(data, labels=np.array([label, BENIGN, BENIGN, BENIGN] * 500))
    train_centrally(data, epochs=3).save(path)


@pytest.fixture
def config(tmp_path):
    save_model(tmp_path / "cic.model", PORT_SCAN)
    (tmp_path / "agent.yaml").write_text(
        "state_dir: state\nmodel: cic.model\nmetrics: {enabled: false}\n"
    )
    return tmp_path / "agent.yaml"


@pytest.mark.slow
def test_it_alerts_on_a_live_link(config):
    with closing(Hosts()) as wire:
        wire.connect()
        wire.serve()
        agent = RunningAgent("--config", config, "-i", "wire", prefix=wire.inside(wire.sensor))
        try:
            agent.wait_to_say("Watching")
            for _ in range(3):
                wire.send("variety")
            alert = agent.alert()
            assert agent.stop() == [wire.crossed(), 0]
        finally:
            agent.kill()
    found = alert["alert"]["category"], alert["src_ip"], alert["dest_port"]
    assert found == ("PortScan", SENDER, 8080)


@pytest.mark.parametrize("flows, expected", [(1, []), (200, [("WebAttack", CLIENT)])])
def test_flows_without_an_answer_count_like_any_others(tmp_path, flows, expected):
    save_model(tmp_path / "cic.model", WEB_ATTACK)
    packets = [sent(b"x", 8080, sport=40_000 + index // 2) for index in range(2 * flows)]
    capture = write(tmp_path, [at(index / 100, each) for index, each in enumerate(packets)])
    events = edgedetect.scan(capture, tmp_path / "cic.model")
    assert [(event["alert"]["category"], event["src_ip"]) for event in events] == expected


def test_it_cannot_join_a_fleet(cli, config):
    cli("agent", "--config", config, "--check")
    config.write_text(config.read_text() + "fleet: {bundle: bundle}\n")
    for check in (["--check"], []):
        assert (
            "Remove `model` or `fleet`" in cli("agent", "--config", config, *check, status=2).stderr
        )


@pytest.mark.slow
def test_doctor_and_the_agent_both_refuse_it_in_a_fleet(cli, config):
    config.write_text(config.read_text() + "fleet: {bundle: bundle}\ncapture: {files: [a.pcap]}\n")
    assert "cannot learn" in cli("doctor", "--config", config, status=1).stdout
    assert "cannot learn" in cli("agent", "--config", config, "--check", status=2).stderr
