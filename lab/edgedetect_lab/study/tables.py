"""The two kinds of table in the study's report."""

from dataclasses import dataclass
from typing import NamedTuple

from edgedetect_lab.study.trials import Trial


@dataclass(frozen=True)
class ScoreTable:
    """A row for each trial, and a column for each of the named figures."""

    title: str
    columns: tuple[str, ...]
    rows: dict[str, Trial]
    seeds: int = 3

    @property
    def trials(self) -> list[Trial]:
        return list(self.rows.values())


class TrialPair(NamedTuple):
    trial: Trial
    baseline: Trial
    figure: str = "macro_f1"


@dataclass(frozen=True)
class SignificanceTable:
    """A row for each comparison, which tests the difference in one figure over the seeds."""

    title: str
    rows: dict[str, TrialPair]
    seeds: int = 6

    @property
    def trials(self) -> list[Trial]:
        return [trial for row in self.rows.values() for trial in (row.trial, row.baseline)]


StudyTable = ScoreTable | SignificanceTable
