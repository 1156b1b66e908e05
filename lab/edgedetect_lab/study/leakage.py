"""What an observer learns of a client's rows from its float update, its votes, or a sum of votes.

The observer knows the model, the method and the public sample. The attacks are simple, so their
results are lower bounds on what leaks.
"""

from dataclasses import replace

import numpy as np
from msgspec.structs import replace as with_changes

from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.simulation.federation import Federation
from edgedetect_lab.simulation.prepare import Start, prepare
from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import PrivacySettings, TrainingSettings
from edgedetect_shared.learning.compression import sends_floats
from edgedetect_shared.model.arrays import Floats, Integers, Rows
from edgedetect_shared.system.extras import needing_extra

with needing_extra("lab"):
    from sklearn.linear_model import RidgeCV
    from sklearn.metrics import roc_auc_score

SENDERS = 10
# Early on, updates are large and say the most.
ROUNDS_BEFORE = 5
TRIALS = 300
SMALL_SITE_ROWS, SMALL_SITES = 32, 100
MIN_ROWS = 5_000


def leakage(data: Dataset, view: str, epsilon: float | None, seed: int) -> dict[str, float]:
    """`view` is `float`, `votes` or `sum`."""
    if len(data) < MIN_ROWS:
        raise UserError(f"Measuring leakage takes at least {MIN_ROWS:,} rows.")
    start = prepare(data, SENDERS, "iid", seed)
    federation = Federation(start, TrainingSettings(), seed)
    for _ in range(ROUNDS_BEFORE):
        federation.run_round(np.arange(SENDERS))
    settings = TrainingSettings(privacy=PrivacySettings(epsilon=epsilon) if epsilon else None)
    if view == "float":
        settings = with_changes(settings, compression="float32")
    observer = _Observer(replace(start, model=federation.model), settings, view == "sum", seed)
    return observer.rebuild() | {"membership": observer.guess_membership()}


def psnr(guess: Rows, truth: Rows) -> float:
    """The peak signal-to-noise ratio in decibels. A column's range stands for its peak."""
    peaks = np.ptp(truth, axis=0)
    errors = (guess - truth)[:, peaks > 0] / peaks[peaks > 0]
    return float(-10 * np.log10(np.square(errors).mean()))


class _Observer:
    def __init__(self, start: Start, settings: TrainingSettings, summed: bool, seed: int) -> None:
        self._start, self._settings, self._summed = start, settings, summed
        self._random = np.random.default_rng(seed)
        self._private = self._random.permutation(np.concatenate(start.shards))

    def rebuild(self) -> dict[str, float]:
        """How well the columns of a flow that is a site's only one are recovered.

        Such an update to the first layer is nearly an outer product with the flow's inputs. The
        observer learns to read that factor by playing the site on public rows.
        """
        public, targets = self._start.public, self._private[:TRIALS]
        seen = self._observe([np.array([row]) for row in (*public, *targets)])
        layers = self._start.model.network.layers(seen)
        matrices = np.concatenate([layers.hidden_weights, layers.hidden_bias[:, None]], axis=1)
        factors = np.linalg.svd(matrices, full_matrices=False).U[..., 0]
        factors *= np.sign(factors[:, -1:])
        rows = np.nan_to_num(self._start.data.rows[[*public, *targets]], posinf=0, neginf=0)
        columns = np.arcsinh(rows)
        known, truth = columns[: len(public)], columns[len(public) :]
        reader = RidgeCV(np.logspace(-3, 3, 7)).fit(factors[: len(public)], known)
        guess, blind_guess = reader.predict(factors[len(public) :]), known.mean(axis=0)
        error, blind_error = (np.square(each - truth).sum() for each in (guess, blind_guess))
        return {
            "rebuilt": float(1 - error / blind_error),
            "psnr": psnr(guess, truth),
            "blind_psnr": psnr(blind_guess, truth),
        }

    def guess_membership(self) -> float:
        """The area under the ROC curve of telling a small site's rows from others; 0.5 is chance.

        A member's own gradient points along the update, once the usual update is taken out.
        """
        model, data = self._start.model, self._start.data
        sites = self._private[: SMALL_SITES * SMALL_SITE_ROWS].reshape(SMALL_SITES, -1)
        seen = self._observe(list(sites))
        seen -= np.median(seen, axis=0) if sends_floats(self._settings) else seen.mean(axis=0)
        seen = np.sign(seen) * np.sqrt(np.abs(seen))
        seen /= np.linalg.norm(seen, axis=1, keepdims=True)
        weights = np.tile(model.weights, (SMALL_SITE_ROWS, 1))
        members, strangers = [], []
        for number, site in enumerate(sites):
            inputs = model.encoder.encode(data.rows[site])[:, None]
            pull = -model.network.gradient(weights, inputs, data.labels[site, None])
            agreement = pull @ seen.T
            agreement /= agreement.std(axis=1, keepdims=True) + 1e-30
            members.append(agreement[:, number])
            strangers.append(agreement[:, number - 1])
        scores = np.concatenate(members + strangers)
        return float(roc_auc_score(np.arange(len(scores)) < len(scores) // 2, scores))

    def _observe(self, sites: list[Integers]) -> Floats:
        """For each site, what is seen of a round that it takes part in."""
        seen = self._uploads(sites)
        if self._summed:
            # The others are ordinary sites, whose rows are none of those asked about.
            rest = self._private[SMALL_SITES * SMALL_SITE_ROWS :]
            others = self._uploads(list(np.array_split(rest, SENDERS - 1)) * 20)
            others = others.reshape(20, SENDERS - 1, -1)
            others -= others.mean(axis=0)
            for other in range(SENDERS - 1):
                seen += others[self._random.integers(20, size=len(seen)), other]
        return seen

    def _uploads(self, sites: list[Integers]) -> Floats:
        seed = int(self._random.integers(2**32))
        federation = Federation(replace(self._start, shards=sites), self._settings, seed)
        votes = federation.run_round(np.arange(len(sites))).astype(np.float32)
        return votes - np.float32(0 if sends_floats(self._settings) else 0.5)
