"""The columns of whole flows, with the quirks of the 2017 files, on which a model depends."""

from typing import NamedTuple

import numpy as np

from edgedetect_agent.batches.addresses import IPV4_PREFIX
from edgedetect_agent.batches.arrays import SECOND, Array, Mask, Records, select
from edgedetect_agent.batches.keyed import Runs, changes
from edgedetect_agent.capture.packets import ACK, FIN, PSH, RST, SYN, URG
from edgedetect_agent.features.cic.cutting import MAX_AGE
from edgedetect_agent.features.cic.names import COLUMNS
from edgedetect_agent.flows.record import FLOW

IDLE_GAP = 5 * SECOND
_ECE, _CWR = 0x40, 0x80
# Each column tells whether the first packet has a flag, and mostly another one than it names.
_FLAG_COLUMNS = {
    "Fwd PSH Flags": PSH,
    "Fwd URG Flags": URG,
    "FIN Flag Count": RST,
    "SYN Flag Count": PSH,
    "RST Flag Count": _ECE,
    "PSH Flag Count": SYN,
    "ACK Flag Count": ACK,
    "URG Flag Count": FIN,
    "CWE Flag Count": URG,
    "ECE Flag Count": _CWR,
}
_COPIES = {
    "Avg Fwd Segment Size": "Fwd Packet Length Mean",
    "Avg Bwd Segment Size": "Bwd Packet Length Mean",
    "Subflow Fwd Packets": "Total Fwd Packets",
    "Subflow Fwd Bytes": "Total Length of Fwd Packets",
    "Subflow Bwd Packets": "Total Backward Packets",
    "Subflow Bwd Bytes": "Total Length of Bwd Packets",
}
_ALWAYS_ZERO = ["Bwd PSH Flags", "Bwd URG Flags", *(name for name in COLUMNS if "Bulk" in name)]


class _Summary(NamedTuple):
    """For each flow; all 0 where it has no value. `std` is the sample's."""

    size: Array
    total: Array
    mean: Array
    std: Array
    most: Array
    least: Array

    def named(self, prefix: str) -> dict[str, Array]:
        parts = {"Mean": self.mean, "Std": self.std, "Max": self.most, "Min": self.least}
        return {f"{prefix} {name}": values for name, values in parts.items()}


def cic_columns(packets: Records) -> tuple[Records, Array]:
    """Each flow's FLOW record and its row of COLUMNS. A flow of one packet has no row."""
    runs = Runs(changes(packets["flow"]))
    flow, count = runs.spread(np.arange(len(runs.first))), len(runs.first)
    first, time, size = packets.take(runs.first), packets["time"], packets["size"]
    forward = packets["forward"] | runs.begins

    def summary(values: Array, chosen: Mask | slice = slice(None)) -> _Summary:
        return _summarise(values[chosen], flow[chosen], count)

    def gaps(chosen: Mask | slice = slice(None)) -> _Summary:
        same = np.diff(flow[chosen]) == 0
        return _summarise(np.diff(time[chosen])[same], flow[chosen][1:][same], count)

    duration = time[runs.last] - time[runs.first]
    seconds = duration / SECOND
    # The first packet counts twice in these.
    sizes = _summarise(np.append(size, first["size"]), np.append(flow, np.arange(count)), count)
    with np.errstate(divide="ignore", invalid="ignore"):
        rates = (sizes.total - first["size"]) / seconds, runs.sizes / seconds
    columns = {
        "Destination Port": first["target"] & 0xFFFF,
        "Flow Duration": duration,
        "Flow Bytes/s": rates[0],
        "Flow Packets/s": rates[1],
        **gaps().named("Flow IAT"),
        "Min Packet Length": sizes.least,
        "Max Packet Length": sizes.most,
        "Packet Length Mean": sizes.mean,
        "Packet Length Std": sizes.std,
        "Packet Length Variance": sizes.std**2,
        "Average Packet Size": sizes.total / runs.sizes,
        "Init_Win_bytes_forward": first["window"],
        "Init_Win_bytes_backward": np.full(count, -1),
        "act_data_pkt_fwd": summary(size, forward & ~runs.begins & (size > 0)).size,
        "min_seg_size_forward": summary(packets["header"], forward).least,
        **{name: first["flags"] & flag > 0 for name, flag in _FLAG_COLUMNS.items()},
        **dict.fromkeys(_ALWAYS_ZERO, np.zeros(count)),
        **_active_and_idle(packets, runs, flow),
    }
    # Despite its name, it is the last backward packet's.
    backward = np.flatnonzero(~forward)
    last = backward[Runs(changes(flow[backward])).last]
    columns["Init_Win_bytes_backward"][flow[last]] = packets["window"][last]
    for side, total, chosen in (("Fwd", "Fwd", forward), ("Bwd", "Backward", ~forward)):
        own_sizes, own_gaps = summary(size, chosen), gaps(chosen)
        columns |= own_sizes.named(f"{side} Packet Length") | own_gaps.named(f"{side} IAT")
        columns[f"Total {total} Packets"] = own_sizes.size
        columns[f"Total Length of {side} Packets"] = own_sizes.total
        columns[f"{side} IAT Total"] = own_gaps.total
        columns[f"{side} Header Length"] = summary(packets["header"], chosen).total
        columns[f"{side} Packets/s"] = own_sizes.size / np.where(seconds > 0, seconds, np.inf)
    columns["Down/Up Ratio"] = columns["Total Backward Packets"] // columns["Total Fwd Packets"]
    columns |= {name: columns[original] for name, original in _COPIES.items()}
    kept = runs.sizes > 1
    rows = np.array([columns[name][kept] for name in COLUMNS], dtype=float).T
    return select(_records(packets, runs, forward), kept), rows


def _records(packets: Records, runs: Runs, forward: Mask) -> Records:
    """As much of each as labels and incidents need. Its `clock` is when the flow ended."""
    first, last = packets.take(runs.first), packets.take(runs.last)
    flows = np.zeros(len(first), dtype=FLOW)
    flows["id"], flows["proto"] = first["flow"], first["proto"]
    flows["start_time"], flows["end_time"] = first["time"], last["time"]
    flows["start"], flows["end"] = first["clock"], last["clock"]
    flows["clock"] = np.where(last["flags"] & FIN, last["clock"], first["clock"] + MAX_AGE)
    for side, end in (("src", first["source"]), ("dest", first["target"])):
        flows[side][:, 1], flows[f"{side}_port"] = end >> 16 | IPV4_PREFIX, end & 0xFFFF
    flows["recent_packets"] = runs.sizes
    for name, values in (
        ("recent_bytes", packets["size"]),
        ("bwd_bytes", packets["size"] * ~forward),
        ("fwd_packets", forward),
        ("bwd_packets", ~forward),
    ):
        flows[name] = np.add.reduceat(values, runs.first, dtype=np.int64)
    flows["bwd_flags"] = np.bitwise_or.reduceat(packets["flags"] * ~forward, runs.first)
    return flows


def _active_and_idle(packets: Records, runs: Runs, flow: Array) -> dict[str, Array]:
    """A burst counts once a long gap follows it. A gap that the closing FIN ends does not."""
    time = packets["time"]
    before = runs.previous(time, time[runs.first])
    wakes = (time - before > IDLE_GAP) & (packets["flags"] & FIN == 0)
    bursts = Runs(wakes | runs.begins)
    lengths = before - runs.previous(bursts.spread(time[bursts.first]), 0)
    active = wakes & (lengths > 0)
    return {
        **_summarise(lengths[active], flow[active], len(runs.first)).named("Active"),
        **_summarise((time - before)[wakes], flow[wakes], len(runs.first)).named("Idle"),
    }


def _summarise(values: Array, flow: Array, flows: int) -> _Summary:
    values = values.astype(float)
    size, total = np.bincount(flow, minlength=flows), np.bincount(flow, values, flows)
    mean = total / np.maximum(size, 1)
    squares = np.bincount(flow, (values - mean[flow]) ** 2, flows)
    most, least = mean.copy(), mean.copy()
    np.maximum.at(most, flow, values)
    np.minimum.at(least, flow, values)
    return _Summary(size, total, mean, np.sqrt(squares / np.maximum(size - 1, 1)), most, least)
