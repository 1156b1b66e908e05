import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from edgedetect_lab.bench.wire import SENDER, SENSOR
from tests.agent.harness import wait_for
from tests.conftest import unavailable
from tests.packets import flows_in, read_flows

pytestmark = pytest.mark.slow
backends = pytest.mark.parametrize("backend", ["ring", "scapy"])


def without_times(flows):
    timed = "start", "duration", "gap_mean", "gap_std", "gap_max"
    return sorted(str({k: v for k, v in flow.items() if k not in timed}) for flow in flows)


@backends
def test_live_flows_equal_those_of_a_recording(wire, start_agent, tmp_path, backend):
    if not shutil.which("dumpcap"):
        unavailable("needs dumpcap, which comes with tshark")
    recording, live = tmp_path / "recording.pcapng", tmp_path / "live.csv"
    agent = start_agent("--flows", live, wire=wire, capture={"backend": backend})
    command = [*wire.inside(wire.sensor), "dumpcap", "-i", "wire", "-a", "duration:100", "-w", "-"]
    with recording.open("wb") as file, subprocess.Popen(command, stdout=file) as recorder:
        wait_for(lambda: recording.stat().st_size)
        time.sleep(0.5)
        wire.send("variety")
        time.sleep(1)
        recorder.terminate()
    assert agent.stop() == [wire.crossed(), 0]
    recorded, watched = flows_in(recording), read_flows(live.read_text())
    assert {(flow["vlan"], flow["inner_vlan"]) for flow in recorded} == {
        (0, 0),
        (5, 0),
        (6, 0),
        (5, 9),
    }
    assert {200_000, 12_000} <= {flow["fwd_bytes"] for flow in recorded}
    assert without_times(watched) == without_times(recorded)
    durations = [[float(flow["duration"]) for flow in flows] for flows in (watched, recorded)]
    assert sorted(durations[0]) == pytest.approx(sorted(durations[1]), abs=0.05)


@backends
def test_processed_plus_dropped_equals_sent(wire, start_agent, backend):
    agent = start_agent(wire=wire, capture={"backend": backend, "buffer_mb": 1})
    agent.process.send_signal(signal.SIGSTOP)
    wire.send("burst", 20_000)
    agent.process.send_signal(signal.SIGCONT)
    wire.send("burst", 20_000)
    processed, dropped = agent.stop()
    assert dropped > 10_000
    assert processed + dropped == wire.crossed() == 40_000


@backends
def test_it_outlives_a_link_flap_and_a_vanished_interface(wire, start_agent, backend):
    agent = start_agent(wire=wire, capture={"backend": backend})
    wire.ip(wire.sensor, "link set wire down")
    time.sleep(0.6)
    wire.ip(wire.sensor, "link set wire up")
    wire.introduce()
    wait_for(lambda: "LOWER_UP" in wire.ip(wire.sender, "link show wire"))
    wire.send("burst", 5)
    before = wire.crossed()
    wire.ip(wire.sensor, "link delete wire")
    wire.connect()
    agent.wait_to_say("wire is back")
    wire.send("burst", 7)
    assert agent.stop() == [before + 7, 0]
    assert before > 0


@pytest.mark.extended
@backends
def test_reopening_an_interface_leaks_nothing(wire, start_agent, backend):
    agent = start_agent(wire=wire, capture={"backend": backend, "filter": "udp"})
    process, held = psutil.Process(agent.process.pid), []
    for times in range(1, 41):
        wire.ip(wire.sensor, "link delete wire")
        wire.connect()
        agent.wait_to_say("wire is back", times)
        held.append((process.memory_info().rss / 2**20, process.num_fds()))
    (early_mb, early_files), (late_mb, late_files) = held[9], held[-1]
    assert late_mb < early_mb + 2 and late_files <= early_files + 1


def test_a_scan_is_reported_dismissed_and_reported_again_once_undone(
    wire, start_agent, cli, tmp_path
):
    heard, state = tmp_path / "heard", ("--state-dir", tmp_path / "state")
    agent = start_agent(wire=wire, hook={"command": ["tee", "-a", str(heard)]})
    wire.send("scan")
    alert = agent.alert()
    assert (alert["src_ip"], alert["dest_ip"], alert["in_iface"]) == (SENDER, SENSOR, "wire")
    assert alert["alert"]["category"] == "PortScan"
    wait_for(lambda: heard.exists() and heard.read_text())
    assert json.loads(heard.read_text())["incident"] == alert["incident"]

    wait_for(lambda: cli("incidents", *state).stdout)
    assert "dismisses incident 1" in cli("label", "dismiss", 1, *state).stdout
    wait_for(lambda: "[open]" not in cli("incidents", *state).stdout)
    wire.send("scan")
    time.sleep(2.5)
    assert agent.alerts.empty()
    cli("label", "undo", 1, *state)
    time.sleep(1)
    wire.send("scan")
    assert agent.alert()["incident"]["id"] == 2

    agent.stop()
    events = [json.loads(line) for line in (tmp_path / "state/eve.json").read_text().splitlines()]
    assert [event["event_type"] for event in events] == ["alert", "incident_end"] * 2
    assert events[-1]["incident"]["ports"] > 550


@pytest.mark.parametrize("full_from_the_start", [False, True])
def test_it_detects_on_a_full_disk_and_stores_once_there_is_room(
    wire, start_agent, cli, tmp_path, full_from_the_start
):
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", disk], check=True)
    try:
        fill = ["dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k"]
        if full_from_the_start:
            subprocess.run(fill, capture_output=True, check=False)
        agent = start_agent(wire=wire, state_dir=str(disk))
        subprocess.run(fill, capture_output=True, check=False)
        wire.send("scan")
        assert agent.alert()["src_ip"] == SENDER
        agent.wait_to_say("results are not being stored")
        (disk / "filler").unlink()
        agent.wait_to_say("Storing again")
        assert "#1 " in cli("incidents", "--state-dir", disk).stdout
        agent.stop()
        assert json.loads((disk / "eve.json").read_text().splitlines()[0])["src_ip"] == SENDER
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_it_tells_systemd_that_it_is_ready_and_alive(wire, start_agent, tmp_path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address := str(tmp_path / "notify"))
        systemd.settimeout(30)
        env = {"NOTIFY_SOCKET": address, "WATCHDOG_USEC": "1000000"}
        agent = start_agent(wire=wire, env=env | {"RUNTIME_DIRECTORY": str(tmp_path)})
        assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]
        wire.send("burst", 9)
        agent.stop()
    assert json.loads((tmp_path / "status.json").read_text())["packets"] == 9


@backends
def test_a_filter_keeps_other_packets_out(wire, start_agent, backend):
    agent = start_agent(wire=wire, capture={"backend": backend, "filter": "udp"})
    wire.send("scan", 5)
    wire.send("burst", 4)
    assert agent.stop() == [4, 0]


def test_no_permission_and_a_wrong_interface_each_get_one_message(cli, tmp_path):
    arguments = "agent", "--state-dir", str(tmp_path), "--interface"
    powerless = ["setpriv", "--bounding-set=-net_raw"] if os.geteuid() == 0 else []
    command = [*powerless, sys.executable, "-m", "edgedetect", *arguments, "lo"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "CAP_NET_RAW" in result.stderr
    assert "no interface absent0. Choose from lo" in cli(*arguments, "absent0", status=2).stderr


@pytest.mark.extended
@pytest.mark.parametrize(("attack", "category"), [("scan", "PortScan"), ("flood", "DoS")])
def test_measure_the_delay_from_first_packet_to_alert(wire, start_agent, attack, category):
    agent = start_agent(wire=wire)
    first_packet = wire.send(attack, 5000)
    alert = agent.alert()
    assert alert["alert"]["category"] == category
    print(f"{attack}: reported {alert['heard'] - first_packet:.2f} s after its first packet")
