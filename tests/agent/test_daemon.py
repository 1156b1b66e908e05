import json
from contextlib import closing, suppress

import psutil
import pytest

import edgedetect
from edgedetect_agent.capture import live
from edgedetect_agent.config import agent_config
from edgedetect_agent.daemon.own_host import OwnHost
from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_lab.traffic import generate, one_packet_flood, write_pcap
from edgedetect_shared.errors import UserError
from tests.agent.harness import wait_for
from tests.incidents.verdicts import flagged, track


@pytest.fixture(scope="module")
def scan_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("captures") / "scan.pcap"
    write_pcap(path, traffic := generate("syn-scan", 1))
    return {"files": [str(path)]}, traffic.attacks[0].attacker


@pytest.mark.slow
def test_incident_numbers_go_on_after_a_kill(start_agent, scan_file, cli, tmp_path):
    capture, attacker = scan_file
    listing = "incidents", "--json", "--state-dir", tmp_path / "state"
    for run in (1, 2):
        agent = start_agent(capture=capture)
        assert agent.alert()["incident"]["id"] == run
        wait_for(lambda run=run: cli(*listing).stdout.count("\n") == run)
        agent.kill()
    assert {json.loads(line)["src_ip"] for line in cli(*listing).stdout.splitlines()} == {attacker}


@pytest.mark.slow
def test_a_second_agent_on_one_state_folder_is_refused(start_agent, scan_file, cli, tmp_path):
    start_agent(capture=scan_file[0])
    assert "Another agent" in cli("agent", "--config", tmp_path / "agent-0.yaml", status=2).stderr


@pytest.mark.slow
def test_a_hook_that_hangs_is_ended_and_holds_nothing_up(start_agent, scan_file, tmp_path):
    (script := tmp_path / "notify").write_text('#!/bin/sh\nsleep 99 & echo $! > "$0.pid"\nwait\n')
    script.chmod(0o755)
    agent = start_agent(capture=scan_file[0], hook={"command": ["./notify"], "timeout_seconds": 2})
    agent.wait_to_say("The hook failed")
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(int((tmp_path / "notify.pid").read_text()))
        wait_for(lambda: child.status() == psutil.STATUS_ZOMBIE, seconds=10)
    agent.stop()
    assert (tmp_path / "state/eve.json").read_text().count("\n") == 2


def test_scan_takes_the_allow_list_of_a_config(cli, scan_file, tmp_path):
    capture, attacker = scan_file
    (tmp_path / "agent.yaml").write_text(f"allow: [{{src: '{attacker}', until: 2200-01-01}}]")
    assert attacker in cli("scan", *capture["files"]).stdout
    assert not cli("scan", *capture["files"], "--config", tmp_path / "agent.yaml").stdout


def test_only_this_nodes_own_broker_traffic_is_exempt():
    rules = OwnHost().broker_entries([("10.0.0.7", 80)])
    assert not track(flagged("BruteForce", range(99), src="127.0.0.1", vary=None), rules=rules)
    assert track(flagged("BruteForce", range(99), src="203.0.113.5", vary=None), rules=rules)
    assert track(flagged("PortScan", range(99), src="127.0.0.1"), rules=rules)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("capture: {interfce: eth0}", "Did you mean 'capture.interface'"),
        ("allow: [{src: 10.0.0.300}]", r"allow\[0\].*not an address"),
        ("allow: [{class: Scanner}]", "not a class"),
        ("allow: [{until: 2030-01-01}]", "allow everything"),
        ("allow: [{src: 10.0.0.1, until: soon}]", "not a date"),
        ("allow: [{src: 10.0.0.1, until: 2030}]", "not a date"),
        ("allow: [{class: ''}]", "is empty"),
        ("local_networks: [any]", "takes networks"),
        ("local_networks: [lan]", "not an address"),
        ("hook: {command: notify me}", "hook.command"),
    ],
)
def test_a_mistake_in_the_config_is_named(tmp_path, text, cause):
    (tmp_path / "agent.yaml").write_text(text)
    with pytest.raises(UserError, match=f"agent.yaml.*{cause}"):
        agent_config(tmp_path / "agent.yaml")


@pytest.mark.parametrize("step", [-400 * 86_400, -5, 3600, 11 * 365 * 86_400])
def test_a_scan_is_found_across_a_clock_step(tmp_path, step):
    traffic = generate("syn-scan", 1)
    traffic.packets["time"][len(traffic) // 2 :] += step
    write_pcap(tmp_path / "stepped.pcap", traffic)
    events = edgedetect.scan(tmp_path / "stepped.pcap")
    assert {event["src_ip"] for event in events} == {traffic.attacks[0].attacker}
    assert all(event["incident"]["start"] <= event["incident"]["end"] for event in events)


@pytest.mark.slow
def test_a_damaged_store_is_set_aside_and_detection_goes_on(start_agent, scan_file, tmp_path):
    (tmp_path / "state").mkdir()
    (store := tmp_path / "state/site.db").write_bytes(b"damaged" * 999)
    agent = start_agent(capture=scan_file[0])
    assert agent.alert()["src_ip"] == scan_file[1]
    agent.stop()
    assert "site.db was damaged" in agent.said
    assert (store.parent / "damaged/site.db").read_bytes() == b"damaged" * 999
    assert events(tmp_path) == [("alert", 1), ("incident_end", 1)]


@pytest.mark.slow
def test_an_incident_that_a_crash_left_open_gets_its_end(start_agent, scan_file, tmp_path):
    (incident,) = track(flagged("PortScan", range(30)))
    incident.closed = False
    with closing(NodeStore(tmp_path / "state")) as site, site.writing():
        site.incidents.save(incident)
    start_agent(capture=scan_file[0]).stop()
    assert events(tmp_path) == [("incident_end", 1), ("alert", 2), ("incident_end", 2)]


@pytest.mark.slow
def test_a_flow_file_that_cannot_grow_does_not_end_detection(start_agent, scan_file, tmp_path):
    write_pcap(capture := tmp_path / "many.pcap", one_packet_flood(9000))
    files = {"files": [*scan_file[0]["files"], str(capture)]}
    limit = ["prlimit", "--fsize=500000"]
    agent = start_agent("--flows", tmp_path / "flows.csv", capture=files, prefix=limit)
    agent.stop()
    assert agent.said.count("no more flows can be written to") == 1
    assert ("incident_end", 1) in events(tmp_path)


def test_check_finds_a_missing_hook(cli, tmp_path):
    (config := tmp_path / "agent.yaml").write_text("hook: {command: [./absent]}")
    assert f"{tmp_path}/absent is" in cli("agent", "--config", config, "--check", status=2).stderr


def test_the_default_interface_is_not_that_of_a_vpns_half_routes(monkeypatch, tmp_path):
    (routes := tmp_path / "route").write_text(
        "Iface Destination Gateway Flags RefCnt Use Metric Mask MTU Window IRTT\n"
        "tun0 00000000 0100080A 0003 0 0 0 00000080 0 0 0\n"
        "eth0 00000000 0101A8C0 0003 0 0 100 00000000 0 0 0\n"
    )
    monkeypatch.setattr(live, "Path", lambda _: routes)
    assert live.default_interface() == "eth0"


def events(folder):
    lines = map(json.loads, (folder / "state/eve.json").read_text().splitlines())
    return [(event["event_type"], event["incident"]["id"]) for event in lines]
