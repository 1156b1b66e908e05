"""A flow meter written the obvious way, one scapy packet at a time, to check the fast one."""

import math
import statistics
from bisect import bisect_right
from collections import Counter
from itertools import pairwise

from scapy.all import IP, TCP, UDP, Dot1Q, IPv6, PcapReader


def plain_flows(path):
    """The TCP and UDP flows of a capture without tunnels or fragments."""
    current, flows, clock = {}, [], 0
    with PcapReader(str(path)) as reader:
        for frame in reader:
            clock = max(clock, int(frame.time * 10**6))
            if not (packet := _read(frame)):
                continue
            key = packet["vlans"], packet["proto"], frozenset((packet["from"], packet["to"]))
            packet["time"] = clock
            if key not in current or _is_new(current[key], packet):
                current[key] = []
                flows.append(current[key])
            current[key].append(packet)
    return [_summary(flow) for flow in flows]


def _read(frame):
    layers = list(frame.iterpayloads())
    ip = next((layer for layer in layers if type(layer) in (IP, IPv6)), None)
    transport = next((layer for layer in layers if type(layer) in (TCP, UDP)), None)
    if ip is None or transport is None:
        return None
    length = ip.len if type(ip) is IP else ip.plen + 40
    is_tcp = type(transport) is TCP
    headers = len(ip.original) - len(transport.original) if type(ip) is IPv6 else ip.ihl * 4
    return {
        "vlans": tuple(each.vlan for each in layers if isinstance(each, Dot1Q) and each.vlan),
        "proto": 6 if is_tcp else 17,
        "from": (ip.src, transport.sport),
        "to": (ip.dst, transport.dport),
        "flags": str(transport.flags) if is_tcp else "",
        "seq": transport.seq if is_tcp else None,
        "size": length - headers - (transport.dataofs * 4 if is_tcp else 8),
    }


def _is_syn(packet):
    return "S" in packet["flags"] and "A" not in packet["flags"]


def _is_new(flow, packet):
    closed = any(set(each["flags"]) & set("FR") for each in flow)
    is_open = packet["proto"] == 6 and not closed and "S" not in flow[-1]["flags"]
    if packet["time"] - flow[-1]["time"] >= (7500 if is_open else 120) * 10**6:
        return True
    if not _is_syn(packet):
        return False
    syns = [each for each in flow if _is_syn(each)]
    return (
        closed
        or not syns
        or (syns[-1]["from"] == packet["from"] and syns[-1]["seq"] != packet["seq"])
    )


def _summary(flow):
    first = flow[0]
    answer_first = {"S", "A"} <= set(first["flags"])
    client, server = (first["to"], first["from"]) if answer_first else (first["from"], first["to"])
    sizes = [packet["size"] for packet in flow]
    gaps = [(later["time"] - earlier["time"]) / 1e6 for earlier, later in pairwise(flow)] or [0]
    classes = Counter(bisect_right((1, 32, 64, 128, 256, 512, 1024), size) for size in sizes)
    speakers = [packet["from"] for packet in flow if packet["size"]]
    summary = {
        "src_ip": client[0],
        "src_port": client[1],
        "dest_ip": server[0],
        "dest_port": server[1],
        "proto": first["proto"],
        "duration": sum(gaps),
        "size_mean": statistics.fmean(sizes),
        "size_std": statistics.pstdev(sizes),
        "size_entropy": -sum(n / len(flow) * math.log2(n / len(flow)) for n in classes.values()),
        "gap_mean": statistics.fmean(gaps),
        "gap_std": statistics.pstdev(gaps),
        "gap_max": max(gaps),
        "turns": sum(a != b for a, b in pairwise(speakers)),
    }
    for way, sender in (("fwd", client), ("bwd", server)):
        own = [packet["size"] for packet in flow if packet["from"] == sender]
        summary[f"{way}_packets"], summary[f"{way}_bytes"] = len(own), sum(own)
        summary[f"{way}_data_packets"] = sum(size > 0 for size in own)
        summary[f"{way}_size_max"] = max(own, default=0)
    for name in ("syn", "fin", "rst", "psh"):
        summary[f"{name}_packets"] = sum(name[0].upper() in packet["flags"] for packet in flow)
    return summary
