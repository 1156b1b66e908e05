"""What a compression rule and an aggregation rule implement, whether built in or a user's own.

docs/own-methods.md describes them with examples.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgedetect_shared.learning.pace import pace
from edgedetect_shared.learning.settings import TrainingSettings
from edgedetect_shared.learning.state import GlobalState
from edgedetect_shared.model.arrays import Floats, Integers, Rows
from edgedetect_shared.system.method import BaseMethod

# What one client sends: whole numbers of a rule's `bits`, floats, or the bytes of a payload.
Votes = NDArray[Any]
FLOAT_BITS = 32
MAX_VOTE_BITS = 16


class DeviceConditions(NamedTuple):
    """The charge of a battery from 0 to 1, and a link's bits a second. None means unknown."""

    battery: float | None = None
    bandwidth: float | None = None


@dataclass(frozen=True, eq=False)
class RoundInfo:
    """What every party knows of a round.

    Only an aggregation rule gets `senders`, the clients behind each update, and `trusted`.
    """

    state: GlobalState
    settings: TrainingSettings
    senders: tuple[tuple[str, ...], ...] = ()
    trusted: Rows | None = None

    @property
    def number(self) -> int:
        """The first round is number 1."""
        return self.state.step + 1

    @property
    def parameters(self) -> int:
        return len(self.state.weights)

    @cached_property
    def scale(self) -> float:
        """The public step size: the setting `scale`, which shrinks as training settles."""
        return self.settings.scale * pace(self.state, self.settings)


@dataclass(eq=False)
class Client:
    """What only one client knows. Its `residual` and `memory` are kept for its next round."""

    residual: Floats
    random: np.random.Generator
    rows: int
    battery: float | None = None
    bandwidth: float | None = None
    memory: dict[str, Any] = field(default_factory=dict)


class Compression(BaseMethod, ABC):
    """Turns a client's update into bytes of any length, which the server decodes one by one."""

    # The training settings that suit the rule. A user's own choice of a setting comes first.
    tuned_settings: Mapping[str, float] = {"momentum": 0.0}
    # The drift terms are read off what was sent, so that must add up to the true updates.
    corrects_drift: bool = False
    # Of the settings that only rules read, those that this one does. The others are refused.
    reads: tuple[str, ...] = ("scale", "percentile", "residual_limit", "settling_rounds")

    @abstractmethod
    def encode(self, update: Floats, client: Client, this_round: RoundInfo, /) -> Any:
        """The bytes that the client uploads."""

    @abstractmethod
    def decode(self, payload: Any, this_round: RoundInfo, /) -> Rows:
        """The update that those bytes stand for, with a value for each parameter."""


class AdditiveCompression(Compression):
    """Turns an update into votes that can be added up, and so can be encrypted."""

    bits: int = 1

    def length(self, this_round: RoundInfo, /) -> int:
        """How many votes every client sends."""
        return this_round.parameters

    @abstractmethod
    def encode(self, update: Floats, client: Client, this_round: RoundInfo, /) -> Votes:
        """Whole numbers from 0 to 2**bits - 1, or floats if `bits` is 32."""

    @abstractmethod
    def decode(self, votes: Rows, this_round: RoundInfo, /) -> Rows:
        """The update that the mean of some clients' votes stands for."""


class Aggregation(BaseMethod, ABC):
    """Turns the clients' decoded updates into the one that the model takes."""

    # With this, `combine` gets a single row: the mean of all the updates.
    sums_only: bool = False
    # Whether that mean, or the mean of a group, weights each client by its rows.
    weighted: bool = False
    # Whether the server trains on the public sample too, which gives `this_round.trusted`.
    needs_trusted: bool = False
    # With fewer updates than this the rule could not do its job.
    least_updates: int = 1

    @abstractmethod
    def combine(self, updates: Rows, rows: Integers, this_round: RoundInfo, /) -> Rows:
        """`updates` has a row for each client or group, and `rows` counts their training rows."""
