"""What a detector is. To add one, write a subclass in its own file and list it in registry.py."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from edgedetect_agent.batches.arrays import Array, Mask, Records
from edgedetect_agent.detectors.findings import FindingKind, Findings
from edgedetect_agent.devices.inventory import HOSTS, Inventory
from edgedetect_agent.protocols.events import Event
from edgedetect_agent.threat_lists.threat_list import ThreatList
from edgedetect_shared.model.classifier import Model


@dataclass
class Surroundings:
    """What detectors may read of their node.

    `model` is the base model, which never changes. The daemon replaces `fleet_model` as they run.
    """

    model: Model
    devices: Inventory = field(default_factory=Inventory)
    fleet_model: Model | None = None
    reads_names: bool = True
    threat_lists: Sequence[ThreatList] = ()


@dataclass
class FlowBatch:
    """Snapshots of flows in the order of their clock, with the client as `src`."""

    snapshots: Records
    rows: Array
    # The class that the base model took each for. Its detector runs first, and fills this in.
    predicted: Array
    # The same with what the fleet's model adds. Detectors leave it alone, so that no lesson can
    # change what they find.
    with_lessons: Array | None = None
    # What the device inventory knew of the two ends of each.
    hosts: Records = field(default_factory=lambda: np.empty(0, dtype=HOSTS))


class Detector:
    """Overrides the methods for what it listens to. It does no I/O, and bounds what it keeps."""

    name: ClassVar[str]
    kinds: ClassVar[Sequence[FindingKind]]
    # Naming the events that it reads spares it a loop over all the others.
    event_types: ClassVar[Sequence[type[Event]] | None] = None
    # With this, it may miss the hellos and DNS look-ups of addresses for the names that fail the
    # test, which are nearly all events. The answer for a name must never change.
    watches: Callable[[str], bool] | None = None

    def __init__(self, surroundings: Surroundings) -> None:
        self.surroundings = surroundings

    def on_events(self, events: Sequence[Event]) -> Findings:
        """The events of its `event_types`, or else all, in the order of their clock.

        They come ahead of the snapshots of the same stretch of time, so compare clocks to relate
        the two: see `pipeline.steps.Step`.
        """
        return ()

    def on_flows(self, batch: FlowBatch) -> Findings:
        return ()

    def excuses(self, findings: Records) -> Mask | None:
        """Which of another detector's bulk findings are only the victim's part in what it saw."""
        return None

    def on_clock(self, clock: int) -> Findings:
        """All traffic up to `clock` has been handed over."""
        return ()

    def on_end(self) -> Findings:
        return ()

    def memory(self) -> bytes | None:
        """What should outlive a restart. The node stores it under the detector's name."""
        return None

    def restore(self, memory: bytes) -> None:
        """Take up what `memory` returned in an earlier run."""
