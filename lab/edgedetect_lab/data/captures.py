"""Captures with labels, as the rows that the agent's model sees."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from edgedetect_agent.features import COLUMNS, FEATURE_SET
from edgedetect_agent.labels.captures import labelled_rows
from edgedetect_agent.labels.label import UNLABELLED, Label
from edgedetect_lab.data.dataset import Dataset
from edgedetect_shared.classes import BENIGN

log = logging.getLogger(__name__)


def read_capture(path: Path, labels: Sequence[Label]) -> Iterator[Dataset]:
    """A label file lists the attacks, so a flow that no label covers counts as benign."""
    total = covered = 0
    for rows, classes in labelled_rows(path, labels):
        total += len(classes)
        covered += int(np.count_nonzero(classes != UNLABELLED))
        yield Dataset(FEATURE_SET, COLUMNS, rows, np.where(classes == UNLABELLED, BENIGN, classes))
    log.info(f"{path}: labels cover {covered:,} of {total:,} rows; the others count as benign")
