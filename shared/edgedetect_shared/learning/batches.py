"""Which of its rows a client trains on in each gradient step of a round."""

from collections.abc import Iterator

import numpy as np

from edgedetect_shared.learning.settings import TrainingSettings
from edgedetect_shared.model.arrays import Integers, Rows


def steps_in_round(rows: int, settings: TrainingSettings) -> int:
    if not settings.epochs:
        return settings.local_steps
    return settings.epochs * -(-rows // settings.batch_rows)


def batches(
    rows: int, settings: TrainingSettings, random: np.random.Generator, chances: Rows | None = None
) -> Iterator[Integers]:
    """An epoch visits every row once. If the rows have `chances`, it draws that many by those."""
    if not settings.epochs:
        yield from random.choice(rows, (settings.local_steps, settings.batch_rows), p=chances)
        return
    for _ in range(settings.epochs):
        order = random.choice(rows, rows, replace=chances is not None, p=chances)
        # Batches of nearly equal size, so that a last few rows do not get a whole step.
        yield from np.array_split(order, -(-rows // settings.batch_rows))
