"""Trains a fleet of real daemons for some rounds, and gathers its record."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from typing import NamedTuple

from edgedetect_admin.display import plain
from edgedetect_admin.folder import Folder
from edgedetect_admin.remote import Remote
from edgedetect_aggregator.exports import Row
from edgedetect_aggregator.status import FleetStatus
from edgedetect_lab.data.scores import Scores
from edgedetect_lab.runs.clients import mean
from edgedetect_lab.runs.curve import Curve
from edgedetect_lab.runs.record import MAX_COST_ROWS, Run
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.protocol.effects import Outlet
from edgedetect_shared.protocol.envelope import RejectedError
from edgedetect_shared.protocol.fleet_state import FleetState
from edgedetect_shared.protocol.messages import CheckpointMessage, Result

MODEL_FILE = "trained.model"
# The status is asked for after this share of the time waited so far, within these bounds. A short
# run then ends promptly, and a long one costs the aggregator little.
POLL_SHARE, POLL_SECONDS = 0.05, (0.05, 0.5)

# (name, total) -> a context that gives the function which advances the bar by one
Progress = Callable[[str, int], AbstractContextManager[Callable[[], object]]]


class LiveOutcome(NamedTuple):
    scores: Scores
    parameters: int
    run: Run
    status: FleetStatus

    @property
    def extras(self) -> dict[str, int]:
        upload = round(mean(self.run.costs, "submission_bytes") or 0)
        return {"parameters": self.parameters, "upload_bytes_per_round": upload}


class Trained(NamedTuple):
    model: Model
    curve: Curve
    status: FleetStatus
    costs: list[Row]
    rounds: list[Row]


def watch(
    remote: Remote,
    done: Callable[[FleetStatus], bool],
    patience: float,
    on_status: Callable[[FleetStatus], object] = lambda _: None,
) -> FleetStatus:
    """Each new step renews the patience."""
    step, since, began = -1, 0.0, time.monotonic()
    while True:
        on_status(status := remote.status())
        if done(status):
            return status
        if status.step != step:
            step, since = status.step, time.monotonic()
        if time.monotonic() - since > patience:
            raise UserError(f"The fleet made no progress in {patience:g} s. {troubles(status)}")
        shortest, longest = POLL_SECONDS
        time.sleep(min(max(POLL_SHARE * (time.monotonic() - began), shortest), longest))


def troubles(status: FleetStatus) -> str:
    found = [] if status.phase == "resting" else [status.explanation]
    for node in status.nodes:
        if node.state != "up to date" or node.problems:
            found.append(f"{node.name}: {'; '.join(node.problems) or node.state}.")
    return " ".join(map(plain, found[:10]))


def train(
    remote: Remote,
    folder: Folder,
    origin: Model,
    rounds: int,
    patience: float,
    advance: Callable[[], object],
    check: Callable[[FleetStatus], object] = lambda _: None,
) -> Trained:
    """Up to step `rounds`. Like a node, it derives each model from the published counts."""
    bundle, curve, shown = folder.operator(), Curve(origin, rounds), 0
    fleet_state = FleetState({}, bundle.signed_roster()[0], Outlet(bundle.identity))
    fleet_state.take_checkpoint(CheckpointMessage(origin.to_bytes()))

    def on_result(result: Result) -> None:
        with suppress(RejectedError):
            if fleet_state.take_result(result):
                curve.offer(fleet_state.current.state.step, fleet_state.current.state.weights)

    def on_status(status: FleetStatus) -> None:
        nonlocal shown
        check(status)
        for _ in range(shown, status.step):
            advance()
        shown = status.step

    remote.follow(on_result)
    status = remote.status()
    if status.phase == "resting" and status.step < rounds:
        with Folder.editing(folder.path) as latest:
            folder.book = latest.book
            remote.train(rounds - status.step)
    status = watch(remote, _all_have_reported, patience, on_status)
    # What was missed, in a lost connection or an earlier attempt, the stored models stand in for.
    for stored in status.history:
        if stored.lineage == status.lineage and stored.step > fleet_state.rank[2]:
            curve.weights[stored.step] = remote.model(stored.digest).weights
    model = remote.model()
    curve.weights[status.step] = model.weights
    costs, steps = (newest(remote.records(each), status.lineage) for each in ("costs", "rounds"))
    return Trained(model, curve, status, costs, steps)


def newest(rows: Iterable[Row], lineage: int | None = None) -> list[Row]:
    wanted = (row for row in rows if lineage in (None, row.get("lineage")))
    return list(deque(wanted, maxlen=MAX_COST_ROWS))


def _all_have_reported(status: FleetStatus) -> bool:
    """A node checks the last model after it has sent that round's costs."""
    checked = (
        str(node.facts.get("model_checked") or "none") for node in status.nodes if node.present
    )
    return status.phase == "resting" and all(map(status.model.startswith, checked))
