"""Runs a prepared experiment on a fleet, and scores it."""

from collections.abc import Callable
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from edgedetect_admin.folder import Folder
from edgedetect_admin.orders import Operator
from edgedetect_admin.remote import Remote
from edgedetect_aggregator.status import FleetStatus
from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.data.scores import score
from edgedetect_lab.experiment.plan import (
    PLAN_FILE,
    START_FILE,
    TEST_FILE,
    TRAINING_FILE,
    ExperimentPlan,
)
from edgedetect_lab.runs import live
from edgedetect_lab.runs.record import RUN_FILE, Run, load
from edgedetect_lab.simulation.client_scores import score_shards
from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import TrainingSettings
from edgedetect_shared.model.arrays import Integers
from edgedetect_shared.model.classifier import Model, load_model
from edgedetect_shared.protocol.roster import Roster
from edgedetect_shared.system import own_code
from edgedetect_shared.system.config import load_config
from edgedetect_shared.system.method import FAILED


def run_experiment(
    path: Path, operator: Operator, patience: float, progress: live.Progress
) -> live.LiveOutcome:
    """Repeated after an interruption, it goes on from the step that the fleet has reached."""
    if not (path / PLAN_FILE).exists():
        raise UserError(
            f"{path} holds no experiment. Make one with `edgedetect experiment prepare`."
        )
    plan = load(path / PLAN_FILE, ExperimentPlan, "an experiment's plan")
    for reference in plan.code:
        own_code.load(reference)
    folder = Folder.open(operator.path)
    _check_fleet(path, plan, folder.roster)
    experiment = PreparedExperiment(path, plan)
    with operator.remote(folder) as remote:
        trained = experiment.train(remote, folder, patience, progress)
    outcome = experiment.outcome(trained)
    trained.model.save(path / live.MODEL_FILE)
    outcome.run.save(path / RUN_FILE)
    outcome.run.save_as_last()
    return outcome


def check_methods(status: FleetStatus) -> None:
    """A user's method that has failed will fail again, so waiting would not help."""
    for text in (status.explanation, *(text for node in status.nodes for text in node.problems)):
        if text.startswith(FAILED):
            raise UserError(text)


class PreparedExperiment:
    """What `prepare` wrote to `path`."""

    def __init__(self, path: Path, plan: ExperimentPlan) -> None:
        self.plan, self.origin = plan, load_model(path / START_FILE)
        self._test, self._owners = _test_rows(path / TEST_FILE, self.origin)

    def train(
        self,
        remote: Remote,
        folder: Folder,
        patience: float,
        progress: live.Progress,
        check: Callable[[FleetStatus], object] = check_methods,
    ) -> live.Trained:
        def ready(status: FleetStatus) -> bool:
            if status.lineage != folder.roster.origin.lineage:
                return False
            return status.step > 0 or all(node.state == "up to date" for node in status.nodes)

        rounds = self.plan.rounds
        live.watch(remote, ready, patience, check)
        with progress("Rounds", rounds) as advance:
            trained = live.train(remote, folder, self.origin, rounds, patience, advance, check)
        if trained.status.step < rounds:
            raise UserError(
                f"Training was stopped at step {trained.status.step} of {rounds}. "
                "Repeat this command to go on."
            )
        return trained

    def outcome(self, trained: live.Trained) -> live.LiveOutcome:
        plan, test, scores = self.plan, self._test, score(trained.model, self._test)
        evaluation = trained.curve.evaluate(test, plan.scored_on)
        evaluation.auc = scores.auc
        own = {node: np.flatnonzero(self._owners == n) for n, node in enumerate(plan.shards)}
        clients = score_shards(trained.model, plan.shards, test, own)
        for client, group in zip(clients, plan.groups.values(), strict=False):
            client["group"] = group
        run = Run(
            kind="experiment",
            settings=plan.settings | {"rounds": str(trained.status.step)},
            classes=self.origin.classes,
            evaluation=evaluation,
            shards=plan.shards,
            clients=list(clients),
            costs=trained.costs,
            rounds=trained.rounds,
        )
        return live.LiveOutcome(scores, self.origin.parameters, run, trained.status)


def _test_rows(path: Path, model: Model) -> tuple[Dataset, Integers]:
    """And for each row, the number of the client that it belongs to, or -1."""
    try:
        with np.load(path) as stored:
            rows, labels = stored["rows"], stored["labels"]
            test = Dataset(model.feature_set, model.columns, rows, labels, classes=model.classes)
            return test, stored.get("owners", np.full(len(test), -1))
    except (ValueError, KeyError, EOFError, BadZipFile) as error:
        raise UserError(f"{path} is damaged. Prepare the experiment again.") from error


def _check_fleet(path: Path, plan: ExperimentPlan, roster: Roster) -> None:
    """A report must not name settings that the fleet did not run."""
    baseline, key_bits = roster.baseline, roster.key and roster.key.public.bits
    cipher = (baseline.name, baseline.weighted) if baseline else key_bits
    planned = (plan.baseline, plan.weighted) if plan.baseline else plan.key_bits
    aggregation = "weighted" if plan.weighted and plan.aggregation == "mean" else plan.aggregation
    for part, same in {
        "starting model": roster.origin.model.hex() == plan.model,
        "training settings": roster.training == load_config(path / TRAINING_FILE, TrainingSettings),
        "agents": roster.agents.keys() == plan.shards.keys(),
        "encryption": cipher == planned,
        "aggregation": not baseline
        or (baseline.aggregation_name, baseline.group_size) == (aggregation, plan.group_size),
    }.items():
        if not same:
            raise UserError(
                f"The fleet differs from the experiment in its {part}. Make one for it: edgedetect "
                f"fleet init {' '.join(plan.shards)} {' '.join(plan.init_options(path))} "
                "--dir NEW --broker HOST"
            )
