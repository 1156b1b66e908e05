"""Small captures built packet by packet with scapy."""

import csv
import io
from decimal import Decimal

from scapy.layers.inet import IP, TCP, UDP
from scapy.layers.l2 import Ether
from scapy.utils import wrpcap

from edgedetect_agent.capture.decoder import BATCH_PACKETS, Decoder
from edgedetect_agent.flows.export import FlowWriter
from edgedetect_agent.flows.table import FlowTable
from edgedetect_lab.starter.recording import DecodedTraffic

CLIENT, SERVER = "10.0.0.1", "10.0.0.2"
START = 1_700_000_000


def ether():
    return Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")


def at(seconds, packet):
    frame = packet if Ether in packet else ether() / packet
    frame.time = START + Decimal(f"{seconds:.6f}")
    return frame


def to_server(flags, payload=b"", seq=0, port=40000):
    return IP(src=CLIENT, dst=SERVER) / TCP(sport=port, dport=80, flags=flags, seq=seq) / payload


def to_client(flags, payload=b"", ack=0, port=40000):
    return IP(src=SERVER, dst=CLIENT) / TCP(sport=80, dport=port, flags=flags, ack=ack) / payload


def datagram(payload=b"", port=40000):
    return IP(src=CLIENT, dst=SERVER) / UDP(sport=port, dport=9) / payload


def connection(start, seq=100):
    """A whole exchange: 5 packets and 3 bytes out, 3 packets and 5 bytes back."""
    packets = [
        to_server("S", seq=seq),
        to_client("SA", ack=seq + 1),
        to_server("A"),
        to_server("PA", b"get"),
        to_client("PA", b"hello"),
        to_server("FA"),
        to_client("FA"),
        to_server("A"),
    ]
    return [at(start + index / 100, packet) for index, packet in enumerate(packets)]


def write(folder, frames, **options):
    path = folder / "capture.pcap"
    wrpcap(str(path), frames, **options)
    return path


def flows_in(path, batch=BATCH_PACKETS, **options):
    """The CSV rows of a capture's flows, by start, with whole numbers as such."""
    text = io.StringIO()
    table = FlowTable(FlowWriter(text).write, **options)
    list(table.meter(Decoder().read(path, batch)))
    return read_flows(text.getvalue())


def read_flows(text):
    rows = [
        {name: int(cell) if cell.isdigit() else cell for name, cell in row.items()}
        for row in csv.DictReader(io.StringIO(text))
    ]
    return sorted(rows, key=lambda row: (float(row["start"]), str(row)))


def sizes(flows):
    names = "fwd_packets", "bwd_packets", "fwd_bytes", "bwd_bytes"
    return [tuple(flow[name] for name in names) for flow in flows]


def decoded(traffic):
    return DecodedTraffic.of(traffic).packets
