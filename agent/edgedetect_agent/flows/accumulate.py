"""Adds a batch of packets to flows, giving each flow's record as it stands at each look."""

from collections.abc import Iterator

import numpy as np

from edgedetect_agent.batches.arrays import SECOND, Array, Indices, Mask, Records, opaque
from edgedetect_agent.batches.keyed import Runs, changes
from edgedetect_agent.capture.packets import FIN, PSH, RST, SYN
from edgedetect_agent.flows.boundaries import Boundaries
from edgedetect_agent.flows.record import (
    COUNTS,
    FLOW,
    OPENING,
    SIZE_CLASS_EDGES,
    SIZE_CLASSES,
    counts_of,
)
from edgedetect_agent.flows.scoring_times import next_look

_SIZE_CLASS = np.searchsorted(SIZE_CLASS_EDGES, np.arange(SIZE_CLASS_EDGES[-1] + 1), side="right")


def accumulate(
    packets: Records, ids: Array, side: Mask, bounds: Boundaries, flows: Runs, earlier: Records
) -> tuple[Records, Runs]:
    """One record for each stretch of a flow's packets between two looks, and those stretches.

    `earlier` holds, in order, the stored record of each flow that this batch does not begin. The
    batch must have fewer than 65,536 packets, so that each count fits in a quarter of a word.
    """
    openings = _openings(packets, ids, side, flows.first)
    opaque(openings)[~bounds.begins[flows.first]] = opaque(earlier)
    start = flows.spread(openings["start"])
    look, due_age = next_look(packets["clock"] - start)
    stretches = Runs(flows.begins | changes(look))
    last = stretches.last

    of_flow = Runs(flows.begins[stretches.first])
    records = openings if of_flow.are_single else of_flow.spread(opaque(openings)).view(FLOW)
    same_look = of_flow.begins & (records["look"] == look[last])
    records["recent_packets"] = records["recent_packets"] * same_look + stretches.sizes
    recent_bytes = np.add.reduceat(packets["payload"], stretches.first, dtype=np.int64)
    records["recent_bytes"] = records["recent_bytes"] * same_look + recent_bytes
    records["look"], records["clock"] = look[last], start[last] + due_age[last]
    records["end"], records["end_time"] = packets["clock"][last], packets["time"][last]
    records["handshake"], records["deadline"] = bounds.handshake[last], bounds.deadline[last]

    forward = side == flows.spread(openings["src_side"])
    speaker, turns = _turns(packets, forward, flows, openings["speaker"])
    records["speaker"] = speaker[last]
    size, flags = packets["payload"].copy(), packets["flags"].copy()
    counts = _tallies(packets, size, flags, forward, turns).cumsum(axis=1)
    before = counts.take(flows.first - 1, axis=1) * (flows.first > 0)
    counts = counts.take(last, axis=1) - before.repeat(of_flow.sizes, axis=1)
    counts_of(records)[:] += counts.T.copy().view(np.uint16)[:, : len(COUNTS)]
    passes = list(_doubling_passes(of_flow))
    for name, combine, values in _contributions(size, flags, forward, bounds.gap):
        totals = combine.reduceat(values, stretches.first, dtype=FLOW[name])
        for later, reach in passes:
            totals[later] = combine(totals[later], totals[later - reach])
        records[name] = combine(totals, records[name])
    return records, stretches


def _openings(packets: Records, ids: Array, side: Mask, rows: Indices) -> Records:
    first, records = packets.take(rows), np.zeros(len(rows), dtype=FLOW)
    for name in OPENING:
        records[name] = first[name]
    records["id"], records["src_side"], records["first_flags"] = (
        ids[rows],
        side[rows],
        first["flags"],
    )
    records["start"], records["start_time"] = first["clock"], first["time"]
    return records


def _turns(packets: Records, forward: Mask, flows: Runs, before: Array) -> tuple[Array, Mask]:
    """Who last sent payload as of each packet, and whether that packet changed it."""
    speaker = np.where(forward, 1, -1).astype(np.int8) * (packets["payload"] > 0)
    heads = speaker[flows.first]
    speaker[flows.first] = np.where(heads == 0, before, heads)
    speaker = speaker[
        np.maximum.accumulate(np.arange(len(speaker)) * (flows.begins | (speaker != 0)))
    ]
    return speaker, speaker * flows.previous(speaker, before) < 0


def _doubling_passes(runs: Runs) -> Iterator[tuple[Indices, int]]:
    """Combining each of these rows with the one `reach` before gives running totals in a run."""
    reach = 1
    while len(later := np.flatnonzero(runs.rank >= reach)):
        yield later, reach
        reach *= 2


def _tallies(packets: Records, size: Array, flags: Array, forward: Mask, turns: Mask) -> Array:
    """What each packet adds to COUNTS, as a column of words that hold four counts each."""
    # A packet's kind has 3 bits of traits, 4 of TCP flags, 3 of size class and 1 of direction.
    traits = (packets["dns_failure"].view("u1") << 2 | packets["fragment"].view("u1") << 1) | turns
    kinds = (traits << 4 | flags & 0xF).astype(np.intp) << 4
    kinds |= _SIZE_CLASS.take(size, mode="clip") << 1 | forward
    words: Array = _TALLIES.take(kinds, axis=1)
    return words


def _all_tallies() -> Array:
    """The table that `_tallies` reads, with a column of words for each kind of packet."""
    traits, flags, size_class, forward = np.indices((8, 16, 8, 2)).reshape(4, -1)
    counted = {
        "fwd_packets": forward == 1,
        "bwd_packets": forward == 0,
        "fwd_data_packets": (forward == 1) & (size_class > 0),
        "bwd_data_packets": (forward == 0) & (size_class > 0),
        "turns": traits & 1,
        "fragments": traits & 2,
        "dns_failures": traits & 4,
        "syn_packets": flags & SYN,
        "fin_packets": flags & FIN,
        "rst_packets": flags & RST,
        "psh_packets": flags & PSH,
        **{name: size_class == index for index, name in enumerate(SIZE_CLASSES)},
    }
    table = np.zeros((len(forward), -(-len(COUNTS) // 4) * 4), dtype=np.uint16)
    for place, name in enumerate(COUNTS):
        table[:, place] = counted[name] != 0
    words: Array = table.view(np.uint64).T.copy()
    return words


_TALLIES = _all_tallies()


def _contributions(
    size: Array, flags: Array, forward: Mask, gap: Array
) -> Iterator[tuple[str, np.ufunc, Array]]:
    """Each field that is no count, how it combines, and what each packet brings to it."""
    for way, own in (("fwd", forward), ("bwd", ~forward)):
        own_size = size * own
        yield f"{way}_bytes", np.add, own_size
        yield f"{way}_size_max", np.maximum, own_size
        yield f"{way}_flags", np.bitwise_or, flags * own
    seconds = gap / SECOND
    yield "size_squares", np.add, np.square(size, dtype=np.float64)
    yield "gap_squares", np.add, seconds * seconds
    yield "gap_max", np.maximum, seconds
