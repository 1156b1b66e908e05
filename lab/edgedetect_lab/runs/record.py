"""The file that a demo, a simulation or an experiment leaves for `report`."""

import logging
import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, TypeVar

import msgspec
import numpy as np
from msgspec import Meta

from edgedetect_lab.data.labels import MAX_CLASSES, UNKNOWN_ATTACK
from edgedetect_lab.data.scores import Scores
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classes import CLASSES
from edgedetect_shared.system.durable import write_durably

log = logging.getLogger(__name__)

RUN_FILE = "run.json"
FORMAT_VERSION = 1
# The newest so many rows of costs: 500 nodes for 200 rounds, in about 300 MB of memory.
MAX_COST_ROWS = 100_000
MAX_FILE_BYTES = 300 << 20
# In one series or comparison: twenty methods with fifty seeds each.
MAX_RUNS = 1_000

Figures = dict[str, str | Annotated[float, Meta(ge=0, le=1e18)] | Annotated[int, Meta(ge=0)]]
Stored = TypeVar("Stored")
_Count = Annotated[int, Meta(ge=0, lt=2**53)]


class Point(msgspec.Struct):
    """Scores after a round, as fractions of 1."""

    step: _Count
    scores: dict[str, Annotated[float, Meta(ge=0, le=1)]]


class Evaluation(msgspec.Struct):
    """`confusion` has a row for each true class, and a column for each predicted one.

    A further row counts the attacks outside the classes, if there were any. The curve's last point
    is on all the test rows, and the others on `curve_rows` of them.
    """

    scored_on: str
    confusion: list[list[_Count]]
    curve: Annotated[list[Point], Meta(min_length=1)]
    curve_rows: _Count
    auc: Annotated[float, Meta(ge=0, le=1)] | None = None


class Run(msgspec.Struct, kw_only=True):
    """`shards` counts each client's rows by class. `costs` and `rounds` are as exported."""

    version: int = FORMAT_VERSION
    kind: str
    finished: Annotated[float, Meta(ge=0, le=1e11)] = msgspec.field(default_factory=time.time)
    settings: dict[str, str | int | float] = {}
    classes: Annotated[tuple[str, ...], Meta(min_length=2, max_length=MAX_CLASSES)] = CLASSES
    evaluation: Evaluation | None = None
    shards: dict[str, list[_Count]] = {}
    clients: list[Figures] = []
    costs: list[Figures] = []
    rounds: list[Figures] = []

    def __post_init__(self) -> None:
        size, confusion = len(self.classes), self.evaluation.confusion if self.evaluation else None
        rows = [*self.shards.values(), *(confusion or ())]
        if any(len(row) != size for row in rows):
            raise ValueError("its counts do not fit its classes")
        if confusion is not None and len(confusion) - size not in (0, 1):
            raise ValueError("its confusion matrix does not fit its classes")

    @property
    def true_classes(self) -> tuple[str, ...]:
        """What the rows of the confusion matrix stand for."""
        return (*self.classes, UNKNOWN_ATTACK)

    @property
    def scores(self) -> Scores | None:
        """The final model's, on all the test rows."""
        if not self.evaluation or not (confusion := np.array(self.evaluation.confusion)).any():
            return None
        return replace(Scores.of_confusion(confusion, self.classes), auc=self.evaluation.auc)

    @property
    def when(self) -> str:
        return time.strftime("%Y-%m-%d %H:%M %Z", time.localtime(self.finished))

    def save(self, path: Path) -> None:
        write_durably(path, msgspec.json.encode(self))

    def save_as_last(self) -> None:
        """The run itself has succeeded, so a home that cannot be written costs only the report."""
        try:
            last_run_path().parent.mkdir(parents=True, exist_ok=True)
            self.save(last_run_path())
        except (OSError, RuntimeError) as error:
            log.warning("The run could not be saved for a later `edgedetect report`: %s.", error)


def last_run_path() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state"
    return Path(state, "edgedetect", "last-run.json")


class _Versioned(msgspec.Struct):
    version: int


def load(path: Path, kind: type[Stored], what: str) -> Stored:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is over {MAX_FILE_BYTES >> 20} MB, too large to be {what}.")
    content = path.read_bytes()
    try:
        if (version := msgspec.json.decode(content, type=_Versioned).version) > FORMAT_VERSION:
            raise UserError(
                f"{path} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade EdgeDetect."
            )
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not {what}, or is damaged: {error}.") from error
