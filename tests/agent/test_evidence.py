import os
import re
import shutil
import subprocess
import time

import pytest
from scapy.layers.dns import DNSRR
from scapy.layers.inet import IP, TCP
from scapy.utils import rdpcap

from edgedetect_agent.capture.decoder import Decoder
from edgedetect_agent.daemon.recent_packets import (
    MAX_BULK_OF_A_BATCH,
    PACKETS_EACH_SIDE,
    RecentPackets,
)
from edgedetect_agent.protocols.reader import EventReader
from edgedetect_agent.storage.packet_files import PacketFiles
from edgedetect_shared.errors import UserError
from tests.agent.harness import wait_for
from tests.conftest import unavailable
from tests.devices.home import CAMERA, LAPTOP, morning
from tests.packets import CLIENT, SERVER, START, at, write
from tests.protocols.messages import (
    answer,
    as_frames,
    crypto_frame,
    framed,
    hello,
    initial,
    segments,
    sent,
    udp,
)


class Raised:
    """As much of an incident as its packets need."""

    id, closed, src_mac, proto = 1, False, "", 6
    start = raised = START * 10**6
    src_ip, src_net, dest_net = CLIENT, f"{CLIENT}/32", f"{SERVER}/32"


@pytest.fixture
def scan_with_secrets(tmp_path):
    found = answer("target.example", DNSRR(rrname="target.example", rdata=SERVER))
    packets = [
        udp(found, 40000, 53, "10.0.0.53", CLIENT),
        sent(hello("target.example"), 443),
        sent(b"GET /a?key=SECRET HTTP/1.1\r\nHost: h.example\r\nCookie: SECRET\r\n\r\n", 80),
        sent(b"PASS SECRET\r\n", 21),
        udp(b"SECRET", 9),
        udp(b"bystander", 9, src="10.0.0.77"),
    ]
    for port in range(1000, 1200):
        packets.append(sent(b"", port, flags="S"))
        packets.append(IP(src=SERVER, dst=CLIENT) / TCP(sport=port, dport=40000, flags="RA"))
    return write(tmp_path, [at(index / 200, packet) for index, packet in enumerate(packets)])


@pytest.mark.slow
def test_wireshark_reads_an_incidents_headers_and_names_but_no_content(
    start_agent, scan_with_secrets, cli, tmp_path
):
    if not shutil.which("tshark"):
        unavailable("needs tshark")
    agent = start_agent(capture={"files": [str(scan_with_secrets)]})
    agent.stop()
    output, state = tmp_path / "incident.pcapng", ("--state-dir", tmp_path / "state")
    assert "one incident" in cli("incidents", "--pcap", output, *state, status=2).stderr
    assert (
        "left as it is" in cli("incidents", 1, "--pcap", scan_with_secrets, *state, status=2).stderr
    )
    for _ in range(2):
        cli("incidents", 1, "--pcap", output, *state)
    assert b"SECRET" not in output.read_bytes()
    command = ["tshark", "-r", output, "-Tfields", "-eip.src", "-etcp.dstport", "-eframe.comment"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert lines[:4] == [
        f"10.0.0.53\t\tDNS answer: target.example has {SERVER}",
        f"{CLIENT}\t443\tServer name: target.example",
        f"{CLIENT}\t80\tHTTP request: GET h.example/a?key=",
        f"{CLIENT}\t21\t",
    ]
    assert len(lines) == 405


@pytest.mark.slow
def test_no_packets_are_kept_when_that_is_turned_off(start_agent, scan_with_secrets, cli, tmp_path):
    start_agent(capture={"files": [str(scan_with_secrets)], "evidence_mb": 0}).stop()
    arguments = "incidents", 1, "--pcap", tmp_path / "out", "--state-dir", tmp_path / "state"
    assert "No packets are stored" in cli(*arguments, status=2).stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_an_incident_is_shown_with_its_devices_present_names(start_agent, cli, tmp_path):
    home, state = morning(), ("--state-dir", tmp_path / "state")
    home.port_scan(5000, CAMERA, LAPTOP)
    start_agent(capture={"files": [str(home.write(tmp_path / "home.pcap"))]}).stop()
    as_raised = cli("incidents", *state).stdout
    cli("devices", "name", CAMERA.mac, "porch", *state)
    cli("devices", "name", LAPTOP.mac, "study", *state)
    shown = cli("incidents", 1, *state).stdout
    assert "PortScan from porch (" in shown and re.search(r"To +study \(", shown)
    assert "porch" not in cli("incidents", "--json", *state).stdout
    (tmp_path / "state/devices.db").write_bytes(b"damaged" * 999)
    assert cli("incidents", *state).stdout == as_raised


@pytest.mark.slow
def test_a_live_incident_has_its_packets_at_once(wire, start_agent, cli, tmp_path):
    agent = start_agent(wire=wire)
    wire.send("scan")
    agent.alert()
    wait_for(lambda: list((tmp_path / "state/packets").glob("*.pcapng")))
    cli("incidents", 1, "--pcap", tmp_path / "out", "--state-dir", tmp_path / "state")
    assert {str(packet[TCP].flags) for packet in rdpcap(str(tmp_path / "out"))} == {"S", "RA"}


def test_a_capture_grows_by_the_packets_after_the_alert_up_to_its_limit(tmp_path):
    captures = []
    recent = RecentPackets(lambda _, capture: captures.append(capture))
    decoder = Decoder(on_payloads=EventReader().read)
    decoder.listeners.append(recent.add)
    frames = framed([sent(b"", 80, flags="S")]) * 2000
    for second in range(30):
        decoder.decode(as_frames(frames, [(START + second) * 10**6] * len(frames)))
        recent.follow([Raised] * (second == 12), second * 10**6)
    counts = []
    for capture in captures:
        (tmp_path / "out").write_bytes(capture)
        counts.append(sum(map(len, Decoder().read(tmp_path / "out"))))
    assert counts == [PACKETS_EACH_SIDE, 2 * PACKETS_EACH_SIDE]


LONG_HELLO = hello("long.example", 1200)
LONG_MESSAGES = {
    "a hello": [sent(LONG_HELLO, 443)],
    "a hello in two segments": segments(hello("long.example", 2200), 443, 1460),
    "a QUIC hello": [initial(crypto_frame(LONG_HELLO[5:], 0, len(LONG_HELLO) - 5))],
    "a request": [sent(b"GET / HTTP/1.1\r\nHost: long.example\r\nCookie: %1200d\r\n\r\n" % 1, 80)],
}


@pytest.mark.parametrize("message", LONG_MESSAGES.values(), ids=LONG_MESSAGES)
def test_a_long_packet_with_a_name_is_kept_while_a_download_is_thinned_out(message, tmp_path):
    captures, reader = [], EventReader()
    recent = RecentPackets(lambda _, capture: captures.append(capture))
    decoder = Decoder(on_payloads=reader.read)
    decoder.listeners.append(recent.add)
    reader.listeners.append(recent.add_names)
    frames = framed(message) + framed([sent(bytes(1400), 9)]) * 1000
    decoder.decode(as_frames(frames, range(Raised.start, Raised.start + len(frames))))
    recent.follow([Raised], Raised.start)
    assert b"long.example" in captures[0]
    (tmp_path / "out").write_bytes(captures[0])
    assert sum(map(len, Decoder().read(tmp_path / "out"))) == 1 + MAX_BULK_OF_A_BATCH


def test_the_oldest_captures_make_room_and_expire(tmp_path):
    files = PacketFiles(tmp_path)
    incidents = [type("Incident", (Raised,), {"id": number}) for number in range(4)]
    for incident, days in zip(incidents, (31, 3, 2, 1), strict=True):
        files.save(incident, bytes(2**16))
        (path,) = tmp_path.glob(f"packets/{incident.id}-*")
        os.utime(path, (then := time.time() - days * 86_400, then))
    files.trim(2**20, keep_days=30)
    assert len(list(tmp_path.glob("packets/*"))) == 3
    files.trim(2**17, keep_days=30)
    assert files.read(incidents[2]) == bytes(2**16)
    with pytest.raises(UserError, match="No packets are stored for incident 1"):
        files.read(incidents[1])
