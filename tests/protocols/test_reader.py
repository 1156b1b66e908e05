import csv
import random
import shutil
import subprocess

import msgspec
import pytest
from scapy.layers.dns import DNSRR
from scapy.layers.inet import TCP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether

from edgedetect_agent.capture.decoder import Decoder
from edgedetect_agent.detectors.interface import Detector, Surroundings
from edgedetect_agent.models.starter import load_detector_model
from edgedetect_agent.pipeline import pipeline
from edgedetect_agent.protocols import budget, events
from edgedetect_agent.protocols.reader import EventReader
from tests.conftest import unavailable
from tests.packets import CLIENT, SERVER, at, ether, write
from tests.protocols.messages import (
    answer,
    events_in,
    every_kind,
    framed,
    hello,
    look_up,
    question,
    sent,
    udp,
)


def test_the_examples_give_every_type_of_event():
    found = events_in(every_kind())
    assert {type(event) for event in found} == set(events.Event.__subclasses__())
    services = {event.service for event in found if hasattr(event, "service")}
    assert services == {*events.NameService, *events.LoginService} - {"SMTP"}


def damaged(chance, count):
    for _ in range(count):
        frame = bytearray(chance.choice(every_kind()))
        for _ in range(chance.choice((0, 1, 1, 2, 8))):
            place = chance.randrange(34, min(len(frame), chance.choice((80, 400, 2000))))
            frame[place] = chance.choice((0, 1, 0xC0, 0xFF, chance.randrange(256)))
        yield bytes(frame[: chance.choice((9999, 9999, chance.randrange(14, len(frame))))])


@pytest.mark.parametrize("seed", range(3))
def test_damaged_messages_give_the_same_harmless_events_in_any_batches(seed):
    frames = list(damaged(random.Random(seed), 8000))
    found = events_in(frames, batch=8000, gap=20_000)
    assert len(found) > 2000
    assert events_in(frames, batch=37, gap=20_000) == found
    assert [event.clock for event in found] == sorted(event.clock for event in found)
    for event in found:
        for value in msgspec.structs.astuple(event):
            assert not isinstance(value, str) or (value.isprintable() and len(value) <= 255)


def test_no_cut_gives_a_wrong_name():
    def names(frames):
        kept = "name", "server_name", "host", "host_name"
        return {getattr(event, name, "") for event in events_in(frames) for name in kept}

    right = names(every_kind())
    for length in range(40, 340, 3):
        assert names([frame[:length] for frame in every_kind()]) <= right


def test_names_can_be_turned_off():
    text = repr(events_in(every_kind(), reader=EventReader(names=False)))
    assert "DhcpMessage" in text and "HttpRequest" in text and "LoginResult" in text
    assert not any(word in text for word in ("example", "'cam'", "Laptop", "'h'", "/slow", "nas"))


@pytest.mark.parametrize("forged", [False, True])
def test_a_flood_of_look_ups_is_counted_and_hides_no_other_host(forged):
    (noise,) = framed([udp(question("noise.example"), 53)])
    other = Ether(src="02:00:00:00:00:09", dst="02:00:00:00:00:02")
    quiet = bytes(other / udp(question("quiet.example"), 53, src="10.0.0.9"))
    frames = [
        quiet if index % 200 == 0 else noise[:27] + (index * forged).to_bytes(3) + noise[30:]
        for index in range(60_000)
    ]
    reader = EventReader()
    found = events_in(frames, batch=8192, gap=100, reader=reader)
    assert sum(event.name == "quiet.example" for event in found) == 300
    reserve = budget.RESERVE_FOR_A_MAC if forged else budget.RESERVE_FOR_A_CLIENT
    assert len(found) == budget.OPEN_SHARE + reserve + 150 == len(frames) - reader.dropped
    assert events_in(frames, batch=999, gap=100) == found


def test_a_flood_from_forged_macs_and_addresses_hides_no_host_that_keeps_sending():
    quiet, noise = framed(udp(question(name), 53) for name in ("quiet.example", "noise.example"))

    def forged(index):
        sender = (1000 + index).to_bytes(3)
        return noise[:9] + sender + noise[12:27] + sender + noise[30:]

    frames = [forged(index) if index % 200 else quiet for index in range(60_000)]
    names = [event.name for event in events_in(frames, batch=8192, gap=100)]
    assert names.count("quiet.example") == 300
    assert len(names) == budget.OPEN_SHARE + budget.RESERVE + 150


@pytest.mark.parametrize("batch", [1, 7, 8192])
@pytest.mark.parametrize("live", [False, True])
def test_detectors_get_every_event_before_the_snapshots_that_follow_it(
    tmp_path, monkeypatch, batch, live
):
    heard, scored = [], []

    class Listener(Detector):
        name, kinds = "listener", ()

        def on_events(self, events):
            assert events[0].clock >= max(scored, default=0)
            heard.extend(events)
            return ()

        def on_flows(self, batch):
            scored.extend(batch.snapshots["clock"].tolist())
            return ()

    monkeypatch.setattr(pipeline, "DETECTORS", [*pipeline.DETECTORS, Listener])
    path = write(tmp_path, [at(i / 2, Ether(frame)) for i, frame in enumerate(every_kind())])
    line = pipeline.Pipeline(Surroundings(load_detector_model()))
    batches = line.new_decoder().read(path, batch)
    if live:
        for packets in batches:
            line.add(packets)
        line.flush()
    else:
        line.scan(batches)
    assert scored and heard == events_in(every_kind(), gap=500_000)


def test_flows_are_named_by_hello_then_host_then_look_up(tmp_path, cli):
    request = b"GET / HTTP/1.1\r\nHost: %b\r\n\r\n"
    packets = [
        sent(b"before", 1),
        *look_up("first.example", SERVER),
        sent(b"plain", 2),
        sent(request % b"host.example", 3),
        sent(request % b"proxy.example", 4),
        sent(hello("hello.example"), 4, seq=100),
        *look_up('=cmd|"a,b";', SERVER),
        sent(b"plain", 5),
    ]
    path = write(tmp_path, [at(index, packet) for index, packet in enumerate(packets)])
    rows = csv.DictReader(cli("flows", path, "-o", "-").stdout.splitlines())
    assert {row["dest_port"]: row["dest_name"] for row in rows if row["src_ip"] == CLIENT} == {
        "1": "",
        "53": "",
        "2": "first.example",
        "3": "host.example",
        "4": "hello.example",
        "5": "%3Dcmd%7C%22a%2Cb%22%3B",
    }


def test_a_look_up_over_ipv4_names_a_flow_over_ipv6(tmp_path, cli):
    found = answer("six.example", DNSRR(rrname="six.example", type="AAAA", rdata="2001:db8::1"))
    back = Ether(src=ether().dst, dst=ether().src) / udp(found, 40000, 53, SERVER, CLIENT)
    visit = IPv6(src="2001:db8:1::5", dst="2001:db8::1") / TCP()
    path = write(tmp_path, [at(0, back), at(1, visit)])
    rows = csv.DictReader(cli("flows", path, "-o", "-").stdout.splitlines())
    assert [row["dest_name"] for row in rows] == ["", "six.example"]


def names_by_tshark(path):
    fields = "tcp.srcport udp.srcport tls.handshake.extensions_server_name gquic.tag.sni"
    columns = [f"-e{field}" for field in (*fields.split(), "dhcp.option.hostname")]
    command = ["tshark", "-n", "-r", path, "-Tfields", "-Eoccurrence=f", *columns]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for tcp, udp_port, *names, host in (line.split("\t") for line in lines.split("\n")[:-1]):
        if name := "".join(names):
            yield "server", int(tcp or udp_port), name.lower()
        if host:
            yield "host", int(udp_port), host


@pytest.mark.extended
@pytest.mark.timeout(3600)
def test_names_equal_those_that_tshark_reads(data):
    if not shutil.which("tshark"):
        unavailable("needs tshark")
    ours, theirs = set(), set()
    folders = data / "captures", data / "wider"
    paths = [p for folder in folders for p in folder.rglob("*.pcap*") if p.suffix != ".csv"]
    for path in paths:
        reader = EventReader()
        list(Decoder(on_payloads=reader.read).read(path))
        theirs |= {(path, *each) for each in names_by_tshark(path)}
        for event in reader.take():
            if isinstance(event, events.TlsHello) and event.server_name:
                ours.add((path, "server", event.src_port, event.server_name))
            elif isinstance(event, events.DhcpMessage) and event.host_name:
                ours.add((path, "host", event.src_port, event.host_name))
    for kind, share in (("server", 0.98), ("host", 0.95)):
        wanted = {each for each in theirs if each[1] == kind}
        print(f"{kind} names: {len(wanted & ours)} of {len(wanted)}")
        assert len(wanted & ours) >= share * len(wanted) > 0
    # tshark gives up on a hello that was cut short. A name of ours must still stand in the file.
    for path, _, _, name in ours - theirs:
        content = subprocess.check_output(["gzip", "-cdf", path]).lower()
        assert len(name).to_bytes(1).lower() + name.lower().encode() in content, (path, name)
