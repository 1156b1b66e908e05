"""The settings that every member of a federation must share."""

from typing import Literal

import msgspec


class TrainingSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    rule: Literal["error-feedback", "paper"] = "error-feedback"
    local_steps: int = 10
    batch_rows: int = 64
    local_rate: float = 0.1
    scale: float = 0.01
    momentum: float = 0.9
    drift_rate: float = 0.1
    drift_decay: float = 0.02
    residual_limit: float = 8.0
    averaging: float = 0.2
