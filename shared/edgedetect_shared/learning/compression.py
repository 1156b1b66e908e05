"""The built-in compression rules, and the rule that a fleet's settings name."""

import functools
import math

import numpy as np

from edgedetect_shared.learning.interfaces import (
    FLOAT_BITS,
    AdditiveCompression,
    Client,
    Compression,
    RoundInfo,
    Votes,
)
from edgedetect_shared.learning.own_top_k import (
    FIRST_FRACTION,
    LAST_FRACTION,
    AdaptiveTopK,
    OwnTopK,
)
from edgedetect_shared.learning.settings import TrainingSettings
from edgedetect_shared.learning.state import GlobalState
from edgedetect_shared.model.arrays import Floats, Integers, Rows
from edgedetect_shared.system import own_code

__all__ = ["COMPRESSIONS", "Votes", "compression_named", "compression_of", "sends_floats"]


class Sign(AdditiveCompression):
    """The sign of each parameter's update."""

    # Tuned on a fifth of the CIC-IDS2017 training file, held out for the purpose.
    tuned_settings = {"momentum": 0.0, "scale": 0.04}
    reads: tuple[str, ...] = ("scale",)

    def encode(self, update: Floats, client: Client, this_round: RoundInfo) -> Votes:
        return self.quantise(update, this_round)

    def quantise(self, update: Floats, this_round: RoundInfo) -> Votes:
        return (update >= 0).astype(np.uint8)

    def decode(self, votes: Rows, this_round: RoundInfo) -> Rows:
        return votes * (2 * this_round.scale / ((1 << self.bits) - 1)) - this_round.scale


class ErrorFeedback(Sign):
    """What the votes fail to convey is kept, and added to the next update."""

    corrects_drift = True
    tuned_settings = {}
    reads: tuple[str, ...] = ("scale", "residual_limit")

    def encode(self, update: Floats, client: Client, this_round: RoundInfo) -> Votes:
        votes = self.quantise(wanted := update + client.residual, this_round)
        wanted -= self.decode(votes.astype(np.float32), this_round)
        limit = this_round.settings.residual_limit * this_round.scale
        client.residual = wanted.clip(-limit, limit, out=wanted)
        return votes


class SignedMedian(Sign):
    reads = ("scale", "percentile")

    def threshold(self, update: Floats, percentile: float) -> Rows:
        return np.asarray(np.percentile(update, percentile, axis=-1, keepdims=True))

    def quantise(self, update: Floats, this_round: RoundInfo) -> Votes:
        return (update >= self.threshold(update, this_round.settings.percentile)).astype(np.uint8)


class MagnitudeMedian(SignedMedian):
    def threshold(self, update: Floats, percentile: float) -> Rows:
        return super().threshold(np.abs(update), percentile)


class TopK(ErrorFeedback):
    """A byte each for a fraction of the parameters, which shrinks as training settles."""

    bits, corrects_drift = 8, False
    tuned_settings = {"momentum": 0, "scale": 0.7, "settled_pace": 0.5, "residual_limit": 1}
    reads = ("scale", "residual_limit", "settling_rounds")

    def length(self, this_round: RoundInfo) -> int:
        settling = this_round.settings.settling_rounds
        youth = settling / (settling + this_round.state.step)
        fraction = LAST_FRACTION + (FIRST_FRACTION - LAST_FRACTION) * youth
        return math.ceil(fraction * this_round.parameters)

    def quantise(self, update: Floats, this_round: RoundInfo) -> Votes:
        chosen = _public_indices(this_round.state, self.length(this_round))
        levels = (update[chosen] / this_round.scale + 1) * (255 / 2)
        return levels.round().clip(0, 255).astype(np.uint8)

    def decode(self, votes: Rows, this_round: RoundInfo) -> Rows:
        update = np.zeros(this_round.parameters, dtype=votes.dtype)
        update[_public_indices(this_round.state, len(votes))] = super().decode(votes, this_round)
        return update


@functools.lru_cache(maxsize=1)
def _public_indices(state: GlobalState, length: int) -> Integers:
    """Half are the parameters that move fastest. The rest go by turns, or most never would."""
    turn, urgency = math.ceil(length / 2), np.abs(state.momentum)
    urgency[(state.step * turn + np.arange(turn)) % len(urgency)] = np.inf
    return np.argsort(-urgency, kind="stable")[:length]


class Uncompressed(AdditiveCompression):
    bits, corrects_drift = FLOAT_BITS, True
    tuned_settings = {}
    reads = ()

    def encode(self, update: Floats, client: Client, this_round: RoundInfo) -> Votes:
        return update

    def decode(self, votes: Rows, this_round: RoundInfo) -> Rows:
        return votes


COMPRESSIONS: dict[str, Compression] = {
    "error-feedback": ErrorFeedback(),
    "paper": MagnitudeMedian(),
    "signed-median": SignedMedian(),
    "sign": Sign(),
    "top-k": TopK(),
    "own-top-k": OwnTopK(),
    "adaptive-top-k": AdaptiveTopK(),
    "float32": Uncompressed(),
}


def compression_named(name: str) -> Compression:
    """A built-in rule, or a user's that is already loaded. It never loads code."""
    return COMPRESSIONS.get(name) or own_code.loaded(name, Compression)  # type: ignore[type-abstract]


def compression_of(settings: TrainingSettings) -> Compression:
    return compression_named(settings.compression)


def sends_floats(settings: TrainingSettings) -> bool:
    rule = compression_of(settings)
    return isinstance(rule, AdditiveCompression) and rule.bits == FLOAT_BITS
