"""docs/one-pi.md, on an agent in a namespace. The booted Pi test runs what needs systemd."""

import re
import shutil
from contextlib import closing

import pytest

from edgedetect_lab.bench.wire import SENDER, SENSOR
from tests.agent.harness import Hosts, RunningAgent, wait_for
from tests.conftest import unavailable
from tests.manual.pages import Terminal, blocks, commands
from tests.monitoring.test_lone_live import introduce_the_sender

PAGE = "one-pi.md"
NEEDS_SYSTEMD = "Install", "Get notifications", "Upgrade or remove"


@pytest.fixture
def wire():
    if not shutil.which("nmap"):
        unavailable("needs nmap")
    with closing(Hosts()) as made:
        made.connect()
        yield made


@pytest.fixture
def start_agent(wire, tmp_path):
    (config := tmp_path / "agent.yaml").write_text("state_dir: state\ncapture: {interface: wire}")
    started = []

    def start():
        started.append(RunningAgent("--config", config, prefix=wire.inside(wire.sensor)))
        started[-1].wait_to_say("Watching")
        return started[-1]

    yield start
    for agent in started:
        agent.kill()


@pytest.fixture
def terminal(wire, tmp_path):
    replacements = {
        "sudo edgedetect": 'installed() { edgedetect "$@" --config agent.yaml; }; installed',
        "nmap": " ".join([*wire.inside(wire.sender), "nmap"]),
        "192.168.1.2": SENSOR,
        "192.168.1.31": SENDER,
    }
    return Terminal(tmp_path, replacements)


def without_numbers(line):
    return re.sub(r"\d[\d.,:-]*( [A-Z]{3,4}\b| m?s\b)?", "N", line.strip())


@pytest.mark.slow
def test_from_a_test_alert_to_an_allow_entry(wire, start_agent, terminal):
    agent = start_agent()
    introduce_the_sender(wire, "DESKTOP-4F2K")
    terminal.follow(PAGE, "Raise a test alert")
    assert agent.alert()["alert"]["category"] == "PortScan"
    wait_for(lambda: "#1" in terminal.run("sudo edgedetect incidents"))
    line, *evidence = terminal.follow(PAGE, "Look at the incident").splitlines()
    (shown,) = blocks(PAGE, "Look at the incident", language="text")
    assert without_numbers(line) == without_numbers(shown)
    assert "02:00:00:00:00:02" in str(evidence)

    wait_for(lambda: SENDER in terminal.run("sudo edgedetect devices"))
    assert "laptop" in terminal.follow(PAGE, "Find the device")
    terminal.follow(PAGE, "Give a verdict")
    assert "#1" not in terminal.run("sudo edgedetect incidents --unlabelled")
    assert "my own scans" in terminal.follow(PAGE, "Allow your own scanner")

    # The open incident would mute another scan with or without the entry, so a restart ends it.
    agent.stop()
    agent = start_agent()
    terminal.follow(PAGE, "Raise a test alert")
    assert agent.stop()[0] >= 2000 and agent.alerts.empty()

    terminal.follow(PAGE, "Remove the allow entry")
    agent = start_agent()
    terminal.follow(PAGE, "Raise a test alert")
    agent.stop()
    assert agent.alerts.get_nowait()["incident"]["src_name"] == "laptop"
    assert terminal.not_run(PAGE) == commands(PAGE, *NEEDS_SYSTEMD)
