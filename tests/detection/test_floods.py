"""No flood fills the memory of `scan`, or hides a port scan and a DNS tunnel that run amid it."""

import base64
import heapq
import json
import random
import struct
from ipaddress import IPv4Address

import pytest

from edgedetect_lab.bench.processes import EDGEDETECT, run
from edgedetect_lab.traffic.named.messages import dns_answer, dns_query, tls_hello

MESSAGES, SECONDS, START = 200_000, 40, 1_700_000_000
SCANNER, TUNNELLER, FLOODER, SERVER, RESOLVER = (0x0A000000 + n for n in (66, 67, 68, 10, 1))
SYN, RESET, DATA = 0x02, 0x14, 0x18


def mac(host):
    return b"\x02\x00" + host.to_bytes(4)


def ip(src, dest, proto, content):
    header = struct.pack(">BxH4xBB2xII", 0x45, 20 + len(content), 64, proto, src, dest)
    return mac(dest) + mac(src) + b"\x08\x00" + header + content


def tcp(src, dest, src_port, dest_port, flags, payload=b""):
    header = struct.pack(">HHIIBBH4x", src_port, dest_port, 1, 1, 0x50, flags, 1024)
    return ip(src, dest, 6, header + payload)


def udp(src, dest, src_port, dest_port, payload):
    return ip(src, dest, 17, struct.pack(">HHH2x", src_port, dest_port, 8 + len(payload)) + payload)


def long_name(chance):
    return (
        f"{chance.randbytes(30).hex()}.{chance.randbytes(30).hex()}.{chance.getrandbits(60):x}.com"
    )


def outside(chance):
    return 0xC6120000 + chance.getrandbits(17)


def flows(chance, src, port):
    return [tcp(src, outside(chance), port, 443, SYN)]


def names(chance, src, port):
    name = long_name(chance)
    answer = dns_answer(name, 0xFFFF << 32 | outside(chance), False)
    return [
        udp(src, RESOLVER, port, 53, dns_query(name, False)),
        udp(RESOLVER, src, 53, port, answer),
    ]


def hellos(chance, src, port):
    return [tcp(src, outside(chance), port, 443, DATA, tls_hello(long_name(chance)))]


def requests(chance, src, port):
    path, agent = chance.randbytes(120).hex(), chance.randbytes(120).hex()
    head = f"GET /{path} HTTP/1.1\r\nHost: {long_name(chance)}\r\nUser-Agent: {agent}\r\n\r\n"
    return [tcp(src, outside(chance), port, 80, DATA, head.encode())]


def macs(chance, src, _):
    sender = b"\x06" + chance.randbytes(5)
    arp = struct.pack(">HHBBH6sI6xI", 1, 0x800, 6, 4, 1, sender, src, RESOLVER)
    return [b"\xff" * 6 + sender + b"\x08\x06" + arp]


def flood(make, forged):
    chance = random.Random(1)
    for number in range(MESSAGES):
        src = 0x0A800000 + chance.getrandbits(22) if forged else FLOODER
        for frame in make(chance, src, chance.randrange(1024, 65_536)):
            yield number * SECONDS / MESSAGES, frame


def attacks():
    chance = random.Random(2)
    for number in range(200):
        time, port = 15 + number / 10, 40_000 + number
        yield time, tcp(SCANNER, SERVER, 40_000, 1 + number, SYN)
        yield time, tcp(SERVER, SCANNER, 1 + number, 40_000, RESET)
        name = f"{base64.b32encode(chance.randbytes(35)).decode().lower()}.t.channel.example"
        yield time, udp(TUNNELLER, RESOLVER, port, 53, dns_query(name, False))


def write(capture, packets):
    with capture.open("wb") as file:
        file.write(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65_535, 1))
        for time, frame in packets:
            stamp = divmod(round((START + time) * 1e6), 10**6)
            file.write(struct.pack("<4I", *stamp, len(frame), len(frame)) + frame)


@pytest.fixture(scope="module")
def quiet_mb(tmp_path_factory):
    """The peak without a flood. It differs by kernel, as the resident part of libraries does."""
    write(capture := tmp_path_factory.mktemp("floods") / "quiet.pcap", attacks())
    return run([*EDGEDETECT, "scan", "--json", capture]).peak_mb


@pytest.mark.extended
@pytest.mark.parametrize("forged", [False, True])
@pytest.mark.parametrize("make", [flows, names, hellos, requests, macs])
def test_a_scan_and_a_tunnel_are_found_amid_a_flood_in_bounded_memory(
    tmp_path, quiet_mb, make, forged
):
    capture = tmp_path / "flood.pcap"
    write(capture, heapq.merge(flood(make, forged), attacks(), key=lambda each: each[0]))
    cost = run([*EDGEDETECT, "scan", "--json", capture])
    capture.unlink()
    events = map(json.loads, cost.output.splitlines())
    found = {(event["alert"]["category"], event.get("src_ip")) for event in events}
    print(f"{cost.peak_mb:.0f} MB, {quiet_mb:.0f} without the flood, {cost.cpu_seconds:.1f} CPU s")
    assert ("PortScan", str(IPv4Address(SCANNER))) in found
    assert ("Tunnel", str(IPv4Address(TUNNELLER))) in found
    # Long names from forged hosts fill the tables of names, of hosts and of flows all at once.
    assert cost.peak_mb - quiet_mb <= (85 if make is names and forged else 75)
