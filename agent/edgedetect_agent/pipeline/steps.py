"""Pairs the snapshots of flows with the events of the same stretch of time."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from edgedetect_agent.batches import decay
from edgedetect_agent.batches.arrays import Gatherer, Records
from edgedetect_agent.flows.record import FLOW
from edgedetect_agent.flows.table import FlowTable
from edgedetect_agent.protocols.events import Event
from edgedetect_agent.protocols.reader import MAX_WAITING_EVENTS, EventReader

_NO_SNAPSHOTS = np.empty(0, dtype=FLOW)


class Step(NamedTuple):
    """Each is in the order of its clock, and nothing in a later step is earlier than either.

    Where steps are cut depends on how packets were batched. Whoever combines the two must
    therefore compare clocks: a snapshot comes after exactly the events with a lower clock.
    """

    events: list[Event]
    snapshots: Records


def prompt_steps(
    pieces: Iterable[Records], table: FlowTable, reader: EventReader
) -> Iterator[Step]:
    """A step for each piece that the table yields, and one for the events up to its clock."""
    for snapshots in pieces:
        yield Step(reader.take(int(snapshots["clock"][-1])), snapshots)
    # More snapshots may yet come with the table's own clock, unless that clock stands still.
    events = reader.take(table.clock)
    if reader.waiting_at(table.clock) > MAX_WAITING_EVENTS:
        events += reader.take(table.clock + 1)
    if events:
        yield Step(events, _NO_SNAPSHOTS)


def capture_steps(
    batches: Iterable[Records], table: FlowTable, reader: EventReader
) -> Iterator[Step]:
    """A whole capture to its end, in large steps, which spread the fixed cost of each."""
    snapshots = Gatherer(decay.STRIDE)
    for packets in batches:
        if reader.is_backed_up():
            yield from prompt_steps(snapshots.with_rest(table.add(packets)), table, reader)
        else:
            for stride in snapshots.whole(table.add(packets)):
                yield Step(reader.take(int(stride["clock"][-1])), stride)
    reader.flush()
    yield from prompt_steps(snapshots.with_rest(table.flush()), table, reader)
