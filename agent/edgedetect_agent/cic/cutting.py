"""Cuts packets into flows as CICFlowMeter did in 2017."""

from collections.abc import Iterable, Iterator

import numpy as np

from edgedetect_agent.addresses import is_ipv4
from edgedetect_agent.arrays import SECOND, Array, Records, join, select
from edgedetect_agent.capture.decoder import Decoder
from edgedetect_agent.capture.frames import Frames, gather
from edgedetect_agent.capture.network import Datagrams
from edgedetect_agent.capture.packets import ARP, FIN, PACKET, TCP, UDP

MAX_AGE = 120 * SECOND
# Past either limit all open flows end early. Together they take about 1 GB.
MAX_HELD_PACKETS, MAX_CONVERSATIONS = 4_000_000, 2_000_000
_LEAST_PACKETS_A_PASS = 65_536
_WINDOW_OFFSET = 14

HELD = np.dtype(
    [
        ("flow", "i8"),
        ("time", "i8"),
        ("source", "i8"),  # the flow's, as address times 65536 plus port
        ("target", "i8"),
        ("size", "i4"),
        ("window", "i4"),
        ("header", "u1"),
        ("flags", "u1"),
        ("proto", "u1"),
        ("forward", "?"),
    ]
)


class CicDecoder(Decoder):
    packet_type = np.dtype([*PACKET.descr, ("window", "i4"), ("header", "u4")])

    def _read_more(
        self, frames: Frames, datagrams: Datagrams, packets: Records, header_bytes: Array
    ) -> None:
        window = gather(frames.data, ">u2", datagrams.offset + _WINDOW_OFFSET).astype(np.int32)
        visible = datagrams.offset + _WINDOW_OFFSET + 2 <= datagrams.captured_end
        packets["window"] = np.where(
            (packets["proto"] == TCP) & (header_bytes > 0) & visible, window, -1
        )
        packets["header"] = header_bytes


class Cutter:
    """A flow ends at the first FIN after its opening packet, or at the age of two minutes."""

    def __init__(self) -> None:
        self.flows = self.not_ipv4 = self.ended_early = 0
        # For each conversation its latest flow's number, start, source and target.
        self._open: dict[tuple[int, int, int], tuple[int, int, int, int]] = {}

    def cut(self, batches: Iterable[Records]) -> Iterator[Records]:
        """HELD records of whole flows, in order of flow and then of arrival."""
        held, waiting, left_over = [np.empty(0, dtype=HELD)], 0, 0
        for packets in batches:
            held.append(self._assign(packets))
            waiting += len(held[-1])
            if waiting >= min(2 * left_over + _LEAST_PACKETS_A_PASS, MAX_HELD_PACKETS):
                everything = join(held)
                unfinished = np.isin(everything["flow"], self._unfinished(everything))
                yield _by_flow(select(everything, ~unfinished))
                held = [select(everything, unfinished)]
                waiting = left_over = len(held[0])
        yield _by_flow(join(held))

    def _unfinished(self, held: Records) -> list[int]:
        """Closes those that are too old to take another packet."""
        oldest = int(held["time"][-1]) - MAX_AGE
        flows = [number for number, start, _, _ in self._open.values() if start >= oldest]
        if len(held) >= MAX_HELD_PACKETS or len(self._open) >= MAX_CONVERSATIONS:
            self.ended_early += len(flows)
            self._open.clear()
            return []
        return flows

    def _assign(self, packets: Records) -> Records:
        usable = is_ipv4(packets["src"])
        self.not_ipv4 += int(np.count_nonzero(~usable))
        packets = select(packets, usable & (packets["proto"] != ARP))
        held = np.zeros(len(packets), dtype=HELD)
        known = (packets["proto"] == TCP) | (packets["proto"] == UDP)
        for name in ("proto", "header", "flags"):
            held[name] = packets[name] * known
        held["time"], held["window"] = packets["time"], packets["window"]
        held["size"] = packets["payload"] * known
        senders, receivers = (
            (packets[side][:, 1] & 0xFFFFFFFF).astype(np.int64) << 16
            | packets[f"{side}_port"] * known
            for side in ("src", "dest")
        )
        columns = senders, receivers, held["proto"], held["time"], held["flags"] & FIN
        places = [self._place(*each) for each in zip(*(c.tolist() for c in columns), strict=True)]
        held["flow"], _, held["source"], held["target"] = (
            np.array(places, np.int64).reshape(-1, 4).T
        )
        held["forward"] = senders == held["source"]
        return held

    def _place(
        self, sender: int, receiver: int, proto: int, time: int, fin: int
    ) -> tuple[int, int, int, int]:
        key = (sender, receiver, proto) if sender < receiver else (receiver, sender, proto)
        flow = self._open.get(key)
        if flow is None or time - flow[1] > MAX_AGE:
            # After a time-out the new flow keeps the old one's ends.
            source, target = (sender, receiver) if flow is None else flow[2:]
            self.flows += 1
            flow = self._open[key] = self.flows, time, source, target
        elif fin:
            del self._open[key]
        return flow


def _by_flow(held: Records) -> Records:
    return held.take(held["flow"].argsort(kind="stable"))
