"""The kinds of experiment. Each gives named figures for a pair of data sets and a seed."""

import time
from dataclasses import dataclass, replace
from statistics import fmean, harmonic_mean
from typing import Protocol

from edgedetect_agent.features.cic.names import PORT_AND_WINDOW
from edgedetect_lab.central import train_centrally
from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.data.duplicates import seen_in_training
from edgedetect_lab.data.labels import UNKNOWN_ATTACK
from edgedetect_lab.data.scores import Scores, score
from edgedetect_lab.simulation.federation import Federation
from edgedetect_lab.simulation.run import DivergedError, simulate
from edgedetect_lab.simulation.scenario import Scenario

Figures = dict[str, float]

TARGET_ACCURACY = 0.98
# Scoring costs as much as several rounds.
ROUNDS_BETWEEN_SCORES = 5


class Trial(Protocol):
    def run(self, train: Dataset, test: Dataset, seed: int) -> Figures: ...


@dataclass(frozen=True)
class Federated:
    scenario: Scenario

    def run(self, train: Dataset, test: Dataset, seed: int) -> Figures:
        figures: Figures = {}

        def watch(federation: Federation) -> None:
            step = federation.state.step
            due = step % ROUNDS_BETWEEN_SCORES == 0 and "rounds" not in figures
            if due and score(federation.model, test, with_auc=False).accuracy >= TARGET_ACCURACY:
                figures["rounds"] = step

        began = time.process_time()
        try:
            outcome = simulate(train, test, replace(self.scenario, seed=seed), watch)
        except DivergedError:
            return {}
        figures["seconds"] = (time.process_time() - began) / self.scenario.rounds
        if "rounds" in figures:
            figures["bytes"] = figures["rounds"] * outcome.extras["upload_bytes_per_round"]
        return figures | outcome.extras | _flat(outcome.scores)


@dataclass(frozen=True)
class Central:
    """`name` is a recipe of `edgedetect train`, or one of the paper's classifiers."""

    name: str

    def run(self, train: Dataset, test: Dataset, seed: int) -> Figures:
        if self.name in ("default", "paper"):
            return _flat(score(train_centrally(train, self.name, seed), test))
        from edgedetect_lab.study.classifiers import classify

        scores, setting = classify(self.name, train, test, seed)
        return _flat(scores) | {"chosen": setting}


@dataclass(frozen=True)
class BenignOrAttack:
    trial: Trial

    def run(self, train: Dataset, test: Dataset, seed: int) -> Figures:
        return self.trial.run(train.as_binary(), test.as_binary(), seed)


@dataclass(frozen=True)
class WithoutPortAndWindow:
    trial: Trial

    def run(self, train: Dataset, test: Dataset, seed: int) -> Figures:
        return self.trial.run(train.without(PORT_AND_WINDOW), test.without(PORT_AND_WINDOW), seed)


@dataclass(frozen=True)
class WithoutRepeats:
    """Scores only the test rows that differ from every training row in more than timing."""

    trial: Trial

    def run(self, train: Dataset, test: Dataset, seed: int) -> Figures:
        seen = seen_in_training(train, test, ignore_timing=True)
        if seen.all():
            return {"repeats": 1.0}
        return self.trial.run(train, test.take(~seen), seed) | {"repeats": float(seen.mean())}


@dataclass(frozen=True)
class OnRawColumns:
    """One of the paper's classifiers without the paper's preparation, and untuned."""

    name: str

    def run(self, train: Dataset, test: Dataset, seed: int) -> Figures:
        from edgedetect_lab.study.classifiers import classify_raw

        return _flat(classify_raw(self.name, train, test, seed))


@dataclass(frozen=True)
class Leakage:
    view: str
    epsilon: float | None

    def run(self, train: Dataset, test: Dataset, seed: int) -> Figures:
        from edgedetect_lab.study.leakage import leakage

        return leakage(train, self.view, self.epsilon, seed)


@dataclass(frozen=True)
class SampleCheck:
    def run(self, train: Dataset, test: Dataset, seed: int) -> Figures:
        from edgedetect_lab.study.classifiers import sample_check

        return sample_check(train, seed)


def _flat(scores: Scores) -> Figures:
    known = [name for name in scores.recall if name != UNKNOWN_ATTACK]
    f1_scores = [harmonic_mean([scores.recall[name], scores.precision[name]]) for name in known]
    return {
        "accuracy": scores.accuracy,
        "balanced_accuracy": scores.balanced_accuracy,
        "macro_f1": scores.macro_f1,
        "known_macro_f1": fmean(f1_scores),
        "false_positive_rate": scores.false_positive_rate or 0,
        "unknown_attacks_found": scores.unknown_attacks_found,
        "least_recall": min(scores.recall.values()),
        **scores.recall,
    }
