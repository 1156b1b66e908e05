"""Trains the starter model on generated traffic and real captures."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from edgedetect_agent.features import COLUMNS, FEATURE_SET, GRID
from edgedetect_lab.starter.captures import Capture
from edgedetect_lab.starter.plays import play_samples
from edgedetect_lab.starter.samples import Samples
from edgedetect_lab.traffic import ATTACK_SCENARIOS, BENIGN_SCENARIOS
from edgedetect_shared.classes import BENIGN, BOT
from edgedetect_shared.encoder import Encoder
from edgedetect_shared.model import Model
from edgedetect_shared.training import train

# By its headers a check-in is an app that polls. Only a site's own labels can tell them apart.
WITHHELD = ("bot-check-in", "bot-heartbeat")
TAUGHT = tuple(name for name in ATTACK_SCENARIOS if name not in WITHHELD)
PLAYS = 120
INPUTS, HIDDEN = 96, 40
EPOCHS = 20
WEIGHT_DECAY = 0.05
# Real benign captures weigh this much beside the generated ones, however few they are.
REAL_BENIGN_SHARE = 0.25
PROVENANCE = (
    "Trained on generated traffic and on public captures by IoT Sentinel (Miettinen et al.), "
    "Campos and O'Connor, Mon(IoT)r, Chris Sanders, StopDDoS, CIC-DDoS2019, Stratosphere "
    "Laboratory and others; see docs/model-card.md."
)


def generated_samples(plays: int = PLAYS, first_seed: int = 0) -> Samples:
    """Benign scenarios play twice as often: they must fence in every attack."""
    counts = dict.fromkeys(TAUGHT, plays) | dict.fromkeys(BENIGN_SCENARIOS, 2 * plays)
    return Samples.joined(
        [play_samples(name, range(first_seed, first_seed + n)) for name, n in counts.items()]
    )


def real_samples(captures: Sequence[Capture]) -> Samples:
    """An infected host's label covers its ordinary traffic too, so bots' captures stay out."""
    return Samples.joined([each.samples() for each in captures if each.label != BOT])


def fit(generated: Samples, real: Samples | None, seed: int = 0) -> Model:
    samples = generated
    if real is not None:
        benign = generated.weights[generated.labels == BENIGN].sum()
        samples = Samples.joined([generated, _balanced(real, REAL_BENIGN_SHARE * benign)])
    # The encoder is public: a fixed grid, on the main axes of generated rows alone.
    grid = Encoder.from_edges(list(GRID.values()))
    encoder = grid.projected(generated.drawn(40_000).rows, INPUTS)
    model = Model.fresh(
        FEATURE_SET, COLUMNS, encoder, hidden=HIDDEN, seed=seed, provenance=PROVENANCE
    )
    return train(
        model,
        samples.rows,
        samples.labels,
        row_weights=samples.weights,
        seed=seed,
        epochs=EPOCHS,
        weight_decay=WEIGHT_DECAY,
    )


def _balanced(real: Samples, benign_weight: float) -> Samples:
    """Evens out the sources, some of which hold hundreds of near-copies of one capture."""
    benign, weights = real.labels == BENIGN, real.weights.copy()
    source = np.unique(real.origin[benign], return_inverse=True)[1]
    weights[benign] /= np.sqrt(np.bincount(source, weights[benign]))[source]
    weights[benign] *= benign_weight / weights[benign].sum()
    return replace(real, weights=weights)
