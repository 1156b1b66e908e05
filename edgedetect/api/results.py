"""What `train`, `evaluate` and `simulate` return. docs/python-api.md describes each field."""

from dataclasses import dataclass, field
from typing import Any

from edgedetect.api.running import public_function
from edgedetect.api.tables import FilePath, path_of
from edgedetect_lab.data.scores import Scores
from edgedetect_lab.runs.record import Run
from edgedetect_lab.simulation.client_scores import ClientScores
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.system import outputs


@dataclass(frozen=True, eq=False, kw_only=True)
class EvaluationResult:
    scores: Scores
    rows_left_out: int

    @property
    def facts(self) -> dict[str, Any]:
        return {"rows_left_out": self.rows_left_out}

    def as_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""
        return self.scores.as_dict() | self.facts


@dataclass(frozen=True, eq=False, kw_only=True)
class _WithModel:
    """`facts` holds what a reader of the scores must know, such as the columns left out."""

    model: Model = field(repr=False)
    facts: dict[str, Any] = field(repr=False)

    @property
    def parameters(self) -> int:
        return self.model.parameters

    @public_function()
    def save(self, path: FilePath) -> None:
        """Write the model. A file that is not an earlier model is never replaced."""
        file = path_of(path, "path")
        outputs.MODEL.check(file)
        self.model.save(file)


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingResult(_WithModel):
    """`scores` is None if no rows were given or held out to score."""

    scores: Scores | None

    def as_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""
        return (self.scores.as_dict() if self.scores else {}) | self.facts


@dataclass(frozen=True, eq=False, kw_only=True)
class SimulationResult(_WithModel):
    scores: Scores
    upload_bytes_per_round: int
    clients: list[ClientScores] = field(repr=False)
    record: Run = field(repr=False)

    def as_dict(self) -> dict[str, Any]:
        """What the command prints with --json."""
        return self.scores.as_dict() | self.facts
