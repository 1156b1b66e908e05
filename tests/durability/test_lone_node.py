"""A real agent whose state is damaged, deleted, or on a full or read-only card."""

import json
import re
from pathlib import Path

import pytest

from edgedetect_lab.traffic import generate, write_pcap
from tests.agent.harness import wait_for
from tests.durability import harm

pytestmark = pytest.mark.slow


@pytest.fixture
def start(start_agent, tmp_path):
    write_pcap(tmp_path / "scan.pcap", generate("syn-scan", 1))
    settings = {"capture": {"files": ["scan.pcap"]}, "metrics": {"enabled": False}}
    return lambda: start_agent(env={"RUNTIME_DIRECTORY": str(tmp_path)}, **settings)


def status(folder):
    return json.loads((folder / "status.json").read_text())


def state_checks(cli, tmp_path, status):
    result = cli("doctor", "--json", "--config", tmp_path / "agent-0.yaml", status=status)
    return [each for each in json.loads(result.stdout) if each["check"] == "state"]


def test_a_zeroed_incident_is_left_out_and_then_repaired(start, cli, tmp_path):
    state = tmp_path / "state"
    start().stop()
    agent = start()
    wait_for(lambda: cli("incidents", "--state-dir", state).stdout.count("\n") == 2)
    harm.zero_at(state / "site.db", b'{"id":1,"category"')
    listed = cli("incidents", "--state-dir", state)
    assert listed.stdout.startswith("#2 ") and "Incident 1 is damaged" in listed.stderr
    agent.wait_to_say("Read ", times=2)
    assert status(tmp_path)["damage"].startswith("site.db was damaged, and was repaired")
    (check,) = state_checks(cli, tmp_path, status=0)
    assert check["level"] == "warning" and "site.db was damaged" in check["text"]


@pytest.mark.extended
@pytest.mark.parametrize("name", ["site.db", "devices.db"])
def test_doctor_fails_on_a_damaged_file_until_the_agent_has_started(start, cli, tmp_path, name):
    start().stop()
    assert [each["level"] for each in state_checks(cli, tmp_path, status=0)] == ["ok"]
    devices = cli("devices", "--json", "--state-dir", tmp_path / "state").stdout.count("\n")
    harm.zero_first_page(tmp_path / "state" / name)
    assert f"{name} is damaged" in state_checks(cli, tmp_path, status=1)[0]["text"]
    command = "incidents" if name == "site.db" else "devices"
    assert "keeps what" in cli(command, "--state-dir", tmp_path / "state", status=2).stderr
    agent = start()
    assert agent.alert()["incident"]["id"] == 2
    assert status(tmp_path)["devices"] == devices and status(tmp_path)["storing"]
    assert name in status(tmp_path)["damage"]


@pytest.mark.extended
@pytest.mark.parametrize("name", ["site.db", "devices.db"])
def test_a_file_that_is_deleted_under_a_running_agent_is_made_again(start, tmp_path, name):
    agent = start()
    harm.delete(tmp_path / "state" / name)
    agent.wait_to_say("Read ", times=2)
    assert status(tmp_path)["damage"].startswith(f"{name} was deleted")
    assert (tmp_path / "state" / name).stat().st_size and agent.said.count("Restarting") == 1


@pytest.mark.extended
@pytest.mark.parametrize("ending", ["stop", "kill"])
@pytest.mark.parametrize("trouble", ["fill", "protect"])
def test_dismissals_hold_on_a_full_or_read_only_card(
    card_at, start, cli, tmp_path, trouble, ending
):
    card, agent = card_at(tmp_path / "state"), start()
    wait_for(lambda: cli("incidents", "--state-dir", card.folder).stdout)
    cli("label", "dismiss", 1, "--state-dir", card.folder)
    getattr(agent, ending)()
    getattr(card, trouble)()
    agent = start()
    facts = status(tmp_path)
    assert facts["flows_allowed"] and not facts["incidents"] and not facts["damage"]
    assert "[dismissed]" in cli("incidents", "--state-dir", card.folder).stdout
    cli("doctor", "--config", tmp_path / "agent-0.yaml", status=1)
    wait_for(lambda: not status(tmp_path)["storing"])
    card.mend()
    wait_for(lambda: status(tmp_path)["storing"])


@pytest.mark.extended
def test_a_damaged_file_on_a_full_card_waits_and_no_incident_is_lost(card_at, start, cli, tmp_path):
    card = card_at(tmp_path / "state")
    start().stop()
    harm.zero_first_page(card.folder / "site.db")
    card.fill()
    agent = start()
    assert status(tmp_path)["damage"] == "site.db is damaged and has not been repaired yet"
    card.mend()
    agent.stop()
    start().stop()
    assert re.findall(r"^#\d", cli("incidents", "--state-dir", card.folder).stdout, re.M) == [
        "#1",
        "#2",
        "#3",
    ]


def may_open_raw_sockets(pid):
    """For each thread and each set of capabilities from which the right could come back."""
    texts = [path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/status")]
    sets = re.findall(r"Cap(?:Inh|Prm|Eff|Amb):\s+(\w+)", "".join(texts))
    return {bool(int(each, 16) >> 13 & 1) for each in sets}


def test_without_the_right_to_capture_it_survives_a_restart_and_a_new_interface(
    wire, start_agent, tmp_path
):
    # As under systemd, it has that one capability, and running a program gives it no other.
    as_a_service = "setpriv", "--securebits=+noroot,+noroot_locked", "--no-new-privs"
    rights = "+net_raw,+dac_override"
    as_a_service += f"--inh-caps={rights}", f"--ambient-caps={rights}"
    agent = start_agent(wire=wire, prefix=as_a_service, capture={"filter": "udp"})
    assert may_open_raw_sockets(agent.process.pid) == {False}
    harm.delete(tmp_path / "state/site.db")
    agent.wait_to_say("Watching", times=2)
    agent.log.clear()
    wire.ip(wire.sensor, "link delete wire")
    wire.connect()
    agent.wait_to_say("wire is back")
    assert "promiscuity 1" in wire.ip(wire.sensor, "-d link show wire")
    wire.send("burst", 7)
    assert may_open_raw_sockets(agent.process.pid) == {False}
    assert agent.stop() == [7, 0]
