"""What to simulate, and the tuned settings for each recipe and compression."""

import re
from dataclasses import dataclass
from typing import Any

import msgspec

from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import TrainingSettings

_PLAIN_SIGNS = {"momentum": 0.0, "scale": 0.04}
# Each was tuned on a fifth of the CIC-IDS2017 training file, held out for the purpose.
COMPRESSIONS: dict[str, dict[str, Any]] = {
    "error-feedback": {"rule": "error-feedback"},
    "paper": {"rule": "paper", **_PLAIN_SIGNS},
    "signed-median": {"rule": "signed-median", **_PLAIN_SIGNS},
    "sign": {"rule": "sign", **_PLAIN_SIGNS},
    "top-k": {
        "rule": "top-k",
        "momentum": 0.0,
        "scale": 0.7,
        "settled_pace": 0.5,
        "residual_limit": 1.0,
    },
    "float32": {"rule": "float32"},
}
# The paper's rounds: FedProx, a constant step, and none of our additions.
PAPER_ROUNDS: dict[str, Any] = {
    "batch_rows": 128,
    "local_rate": 0.5,
    "gradient_limit": 1000.0,
    "absent_class_offset": 0.0,
    "proximal": 0.01,
    "scale": 0.03,
    "settled_pace": 1.0,
    "momentum": 0.0,
    "drift_rate": 0.0,
    "averaging": 1.0,
}
PAPER_HIDDEN = 64


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """The options of `edgedetect simulate`. Where one is None, the recipe decides it.

    `changes` are settings as NAME=VALUE. `leaves` and `wiped` number a client that, half-way
    through, goes for good or loses its training state.
    """

    clients: int = 10
    split: str = "iid"
    rounds: int = 200
    seed: int = 0
    recipe: str = "default"
    encoder: str | None = None
    smote: bool | None = None
    compression: str | None = None
    encryption: str = "none"
    aggregate: str = "mean"
    group_size: int = 1
    dropout: float = 0.0
    poison: str | None = None
    epsilon: float | None = None
    changes: tuple[str, ...] = ()
    leaves: int | None = None
    wiped: int | None = None

    def settings(self) -> TrainingSettings:
        paper = self.recipe == "paper"
        compression = self.compression or ("paper" if paper else "error-feedback")
        name, _, percentile = compression.lower().partition(":")
        if name not in COMPRESSIONS or (percentile and name not in ("paper", "signed-median")):
            raise UserError(
                f"Unknown compression {compression!r}. Use one of {', '.join(COMPRESSIONS)}; "
                "paper and signed-median take a percentile, as in paper:25."
            )
        chosen = COMPRESSIONS[name] | (PAPER_ROUNDS if paper else {})
        if percentile:
            chosen["percentile"] = percentile
        if self.epsilon is not None:
            chosen["privacy"] = {"epsilon": self.epsilon, "rounds": self.rounds}
        for name, _, value in (change.partition("=") for change in self.changes):
            chosen[name] = value
        try:
            return msgspec.convert(chosen, TrainingSettings, strict=False)
        except msgspec.ValidationError as error:
            problem = re.sub(r"(.*) - at `\$\.(.*)`$", r"\2: \1", str(error))
            raise UserError(f"Bad training setting. {problem}.") from error
