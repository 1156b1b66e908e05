"""Packets in, incidents out: the one path that files and live interfaces share."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain

import numpy as np

from edgedetect_agent.batches.arrays import Array, Records, select
from edgedetect_agent.capture.clock import LiveClock
from edgedetect_agent.capture.decoder import Decoder
from edgedetect_agent.detectors.findings import Findings, ScoredFlows
from edgedetect_agent.detectors.interface import Detector, FlowBatch, Surroundings
from edgedetect_agent.detectors.model import ModelDetector
from edgedetect_agent.detectors.registry import DETECTORS
from edgedetect_agent.devices.inventory import Inventory
from edgedetect_agent.features.columns import Featurizer
from edgedetect_agent.features.signs.injection import judge_request
from edgedetect_agent.flows.roles import from_clients
from edgedetect_agent.flows.table import FlowTable
from edgedetect_agent.incidents.directory import Directory
from edgedetect_agent.incidents.incident import Incident
from edgedetect_agent.incidents.tracker import IncidentTracker
from edgedetect_agent.pipeline.audience import Audience
from edgedetect_agent.pipeline.steps import Step, capture_steps, prompt_steps
from edgedetect_agent.protocols.reader import EventReader


class Pipeline:
    """Each call returns the incidents that it raised or closed."""

    def __init__(
        self,
        surroundings: Surroundings,
        tracker: IncidentTracker | None = None,
        table: FlowTable | None = None,
        observer: Callable[[FlowBatch], None] | None = None,
    ) -> None:
        self.surroundings = surroundings
        self.tracker = tracker or IncidentTracker()
        self.tracker.directory = Directory(surroundings.devices)
        self.table = FlowTable() if table is None else table
        self.reader = EventReader(judge_request, surroundings.reads_names)
        self._detectors = [detector(surroundings) for detector in DETECTORS]
        (self.model_detector,) = (d for d in self._detectors if isinstance(d, ModelDetector))
        self._audience = Audience(self._detectors)
        self._observer = observer
        self._featurizer = Featurizer()

    def new_decoder(self, clock: LiveClock | None = None) -> Decoder:
        """Only packets from this decoder come with events."""
        return Decoder(clock, self.reader.read, self.reader.is_backed_up)

    def add(self, packets: Records) -> list[Incident]:
        return self._examine(prompt_steps(self.table.add(packets), self.table, self.reader))

    def advance(self, clock: int) -> list[Incident]:
        self.reader.advance(clock)
        news = self._examine(prompt_steps(self.table.advance(clock), self.table, self.reader))
        self.surroundings.devices.advance(clock)
        news += self.tracker.add(self._ask(lambda detector: detector.on_clock(clock)))
        return news + self.tracker.advance(clock)

    def flush(self) -> list[Incident]:
        news = self._examine(capture_steps((), self.table, self.reader))
        news += self.tracker.add(self._ask(lambda detector: detector.on_end()))
        return news + self.tracker.flush()

    def scan(self, batches: Iterable[Records]) -> list[Incident]:
        """Every incident in a whole capture, as it ended, in the order of their starts."""
        news = self._examine(capture_steps(batches, self.table, self.reader))
        return closed_in_order(news + self.flush())

    def memories(self) -> dict[str, bytes]:
        kept = {detector.name: detector.memory() for detector in self._detectors}
        return {name: memory for name, memory in kept.items() if memory is not None}

    def restore(self, memories: Mapping[str, bytes]) -> None:
        for detector in self._detectors:
            if detector.name in memories:
                detector.restore(memories[detector.name])

    def _examine(self, steps: Iterable[Step]) -> list[Incident]:
        """All findings of a step go to the tracker together, which puts them in order of time."""
        # A loop's variable would keep each step in memory while the next one is being read.
        return list(chain.from_iterable(map(self.tracker.add, map(self._findings, steps))))

    def _findings(self, step: Step) -> Findings:
        flows = from_clients(step.snapshots)
        hosts = self.surroundings.devices.observe(flows, step.events)
        if step.events:
            yield from self._audience.hear(step.events)
        if len(rows := self._featurizer.rows(flows, step.events, hosts)):
            batch = FlowBatch(flows, rows, np.zeros(len(rows), dtype=np.uint8), hosts=hosts)
            yield from self._detect(batch)
            if self._observer:
                self._observer(batch)

    def _detect(self, batch: FlowBatch) -> Findings:
        """Every detector reads the batch before any is asked to excuse another's findings."""
        for findings in list(self._ask(lambda detector: detector.on_flows(batch))):
            yield self._unexcused(findings) if isinstance(findings, np.ndarray) else findings
        yield ScoredFlows(batch.snapshots)

    def _unexcused(self, findings: Records) -> Records:
        for detector in self._detectors:
            if len(findings) and (excused := detector.excuses(findings)) is not None:
                findings = select(findings, ~excused)
        return findings

    def _ask(self, question: Callable[[Detector], Findings]) -> Findings:
        return chain.from_iterable(map(question, self._detectors))


def closed_in_order(news: Iterable[Incident]) -> list[Incident]:
    return sorted((each for each in news if each.closed), key=lambda each: (each.start, each.id))


def feature_rows(
    batches: Iterable[Records], reader: EventReader
) -> Iterator[tuple[Records, Array]]:
    """The snapshots of a whole capture's packets, each with the row that a model would score.

    The reader is the one that gets the events of those packets.
    """
    featurizer, devices = Featurizer(), Inventory()
    for step in capture_steps(batches, FlowTable(), reader):
        flows = from_clients(step.snapshots)
        rows = featurizer.rows(flows, step.events, devices.observe(flows, step.events))
        if len(rows):
            yield flows, rows
