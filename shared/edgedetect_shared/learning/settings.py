"""The settings that every member of a federation must share. docs/learning.md describes each."""

from typing import Annotated, Literal, get_args

import msgspec
from msgspec import Meta

from edgedetect_shared.system import own_code

CompressionName = Literal[
    "error-feedback",
    "paper",
    "signed-median",
    "sign",
    "top-k",
    "own-top-k",
    "adaptive-top-k",
    "float32",
]

MethodName = Annotated[str, Meta(max_length=own_code.MAX_LABEL_LENGTH)]
_Positive = Annotated[float, Meta(gt=0, le=1000)]
_NonNegative = Annotated[float, Meta(ge=0, le=1000)]
_Fraction = Annotated[float, Meta(gt=0, le=1)]
_BelowOne = Annotated[float, Meta(ge=0, lt=1)]
_Rounds = Annotated[int, Meta(ge=1, le=100_000)]


class PrivacySettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Differential privacy for each row. The noise is set so that the budget lasts `rounds`."""

    epsilon: Annotated[float, Meta(ge=0.1, le=1000)] = 8.0
    delta: Annotated[float, Meta(ge=1e-12, le=0.01)] = 1e-5
    rounds: _Rounds = 200
    sample_rate: Annotated[float, Meta(gt=0, lt=1)] = 0.05
    row_limit: _Positive = 3.0


class TrainingSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # A built-in rule's name, or the label of a user's rule.
    compression: MethodName = msgspec.field(default="error-feedback", name="rule")
    percentile: Annotated[float, Meta(ge=0, le=100)] = 50.0
    local_steps: Annotated[int, Meta(ge=1, le=1000)] = 10
    # Unset, it is left out of the roster, so that the signatures of earlier rosters still hold.
    local_epochs: Annotated[int, Meta(ge=1, le=100)] | msgspec.UnsetType = msgspec.UNSET
    batch_rows: Annotated[int, Meta(ge=1, le=4096)] = 32
    local_rate: _Positive = 1.0
    gradient_limit: _Positive = 0.5
    absent_class_offset: _NonNegative = 5.0
    proximal: _NonNegative = 0.0
    scale: _Positive = 0.06
    settled_pace: _Fraction = 0.08
    settling_rounds: _Rounds = 60
    momentum: _BelowOne = 0.9
    drift_rate: _BelowOne = 0.03
    drift_decay: _BelowOne = 0.007
    residual_limit: _NonNegative = 2.0
    averaging: _Fraction = 0.2
    privacy: PrivacySettings | None = None

    def __post_init__(self) -> None:
        names = get_args(CompressionName)
        if self.compression not in names and not own_code.is_own(self.compression):
            raise ValueError(f"the rule {self.compression!r} is not one of {', '.join(names)}")
        if self.epochs and self.privacy:
            raise ValueError(
                "local_epochs cannot be used with differential privacy, which samples its own "
                "batches. Use local_steps"
            )

    @property
    def epochs(self) -> int:
        """0 if a round has a fixed number of steps."""
        return 0 if self.local_epochs is msgspec.UNSET else self.local_epochs
