"""Takes captures and generated traffic through the agent's own packet path."""

from dataclasses import dataclass

import numpy as np

from edgedetect_agent.batches.arrays import Array, Records, join
from edgedetect_agent.detectors.interface import Surroundings
from edgedetect_agent.features.columns import COLUMNS
from edgedetect_agent.flows.record import FLOW
from edgedetect_agent.incidents.incident import Incident
from edgedetect_agent.pipeline.pipeline import Pipeline, feature_rows
from edgedetect_agent.protocols.reader import EventReader
from edgedetect_lab.starter.recording import DecodedTraffic
from edgedetect_lab.traffic import Traffic
from edgedetect_shared.model.classifier import Model


@dataclass(frozen=True, eq=False)
class Observed:
    """Each snapshot of a capture's flows, and its row of features."""

    snapshots: Records
    rows: Array


def observe(source: DecodedTraffic | Traffic) -> Observed:
    recording, reader = (
        DecodedTraffic.of(source) if isinstance(source, Traffic) else source,
        EventReader(),
    )
    nothing = np.empty(0, dtype=FLOW), np.empty((0, len(COLUMNS)), dtype=np.float32)
    snapshots, rows = zip(nothing, *feature_rows(recording.play(reader), reader), strict=True)
    return Observed(join(snapshots), np.concatenate(rows))


def scan(model: Model, recording: DecodedTraffic) -> list[Incident]:
    """What all detectors together raise."""
    pipeline = Pipeline(Surroundings(model))
    return pipeline.scan(recording.play(pipeline.reader))
