"""Writes the starter model, and the generated samples that go with it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edgedetect_agent.batches.arrays import Array
from edgedetect_agent.features.columns import GRID, HEADER_COLUMNS
from edgedetect_agent.models import starter
from edgedetect_lab.starter import header_recipe, recipe, sign_rows
from edgedetect_lab.starter.captures import Capture
from edgedetect_lab.starter.patterns import PATTERNS
from edgedetect_lab.starter.samples import TrainingSamples
from edgedetect_lab.starter.scorecards import SignRows
from edgedetect_shared.model.classes import BENIGN
from edgedetect_shared.model.classifier import load_model

Rows = tuple[Array, Array]

# Rows of each attack class, and benign rows: first of headers alone, then with signs.
REHEARSAL_ROWS, REHEARSAL_SIGN_ROWS = (600, 4_400), (300, 900)
# With this many, two points of a class's recall are ten rows.
CHECK_ROWS, CHECK_SIGN_ROWS = (500, 2_000), (200, 400)
CHECK_SEEDS = range(100_000, 100_015)
# Sign, exponent and five bits: within 3% of each value, and a third of the size once compressed.
_KEPT_BITS = 0xFFFC0000


def ship_headers(captures: Sequence[Capture]) -> None:
    """Trains the model of headers anew. `ship` must follow, to grow the starter model from it."""
    generated = header_recipe.generated_samples()
    start, real = header_recipe.pretrained(generated), header_recipe.real_samples(captures)
    header_recipe.fit(start, generated, real).save(recipe.HEADER_MODEL_PATH)
    fresh = header_recipe.generated_samples(len(CHECK_SEEDS), CHECK_SEEDS.start)
    for path, samples, counts in (
        (starter.REHEARSAL_PATH, generated, REHEARSAL_ROWS),
        (starter.CHECK_PATH, fresh, CHECK_ROWS),
    ):
        rows, labels = _of_each_class(samples, *counts)
        without_signs = np.full((len(rows), len(GRID)), np.nan, dtype=np.float32)
        without_signs[:, : len(HEADER_COLUMNS)] = rows[:, : len(HEADER_COLUMNS)]
        _save(path, (without_signs, labels))


def ship(captures: Sequence[Capture]) -> None:
    """The rows of headers alone stay as they are, and get new rows with signs beside them."""
    headers, generated = load_model(recipe.HEADER_MODEL_PATH), sign_rows.generated(recipe.SEEDS)
    rehearsal = _beside(starter.rehearsal(headers), generated, REHEARSAL_SIGN_ROWS)
    check = _beside(starter.check_rows(headers), sign_rows.generated(CHECK_SEEDS), CHECK_SIGN_ROWS)
    recipe.fit(generated, captures, rehearsal[0]).save(starter.MODEL_PATH)
    _save(starter.REHEARSAL_PATH, rehearsal)
    _save(starter.CHECK_PATH, check)


def _beside(of_headers: Rows, signs: SignRows, counts: tuple[int, int]) -> Rows:
    labels = np.array([*(pattern.label for pattern in PATTERNS), BENIGN])[signs.patterns]
    samples = TrainingSamples(signs.rows, labels, signs.weights, signs.patterns)
    rows, labels = map(
        np.concatenate, zip(of_headers, _of_each_class(samples, *counts), strict=True)
    )
    return rows, labels


def _of_each_class(samples: TrainingSamples, attack_rows: int, benign_rows: int) -> Rows:
    chosen = TrainingSamples.joined(
        [
            samples[samples.labels == label].drawn(benign_rows if label == BENIGN else attack_rows)
            for label in np.unique(samples.labels)
        ]
    )
    return chosen.rows, chosen.labels


def _save(path: Path, samples: Rows) -> None:
    rows, labels = samples
    limits = [(edges[0], edges[-1]) if edges else (0, 0) for edges in GRID.values()]
    columns = np.ascontiguousarray(rows.clip(*np.array(limits, np.float32).T).T)
    columns.view(np.uint32)[:] &= _KEPT_BITS
    np.savez_compressed(path, columns=columns, labels=labels.astype(np.uint8))
