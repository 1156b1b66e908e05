"""The demo, from start to end."""

import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import NamedTuple

from edgedetect_aggregator.fleet.display import describe_roster
from edgedetect_aggregator.status import FleetStatus
from edgedetect_lab.data.scores import Scores
from edgedetect_lab.demo.costs import Costs
from edgedetect_lab.demo.fleet import DemoFleet
from edgedetect_lab.demo.lessons import DataSet, NewAttack, Say
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.roster import AGGREGATOR

MODEL_FILE = "trained.model"

# (name, total) -> a context that gives the function which advances the bar by one
Progress = Callable[[str, int], AbstractContextManager[Callable[[], object]]]


class Outcome(NamedTuple):
    scores: Scores
    scored_on: str
    parameters: int
    upload_bytes_per_round: int
    costs: str


@contextmanager
def _workplace(keep: Path | None) -> Iterator[Path]:
    if keep is None:
        with tempfile.TemporaryDirectory(prefix="edgedetect-demo-") as scratch:
            yield Path(scratch)
        return
    keep.mkdir(parents=True, exist_ok=True)
    if any(keep.iterdir()):
        raise UserError(f"{keep} is not empty. Name a new folder to keep the run in.")
    yield keep.absolute()


def run_demo(
    lesson: NewAttack | DataSet,
    agents: int,
    rounds: int,
    keep: Path | None,
    say: Say,
    progress: Progress,
) -> Outcome:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    with _workplace(keep) as folder:
        fleet = DemoFleet(folder, [f"site-{n + 1}" for n in range(agents)], lesson.model)
        say(f"Starting a broker, an aggregator and {agents} agents on loopback.")
        say(describe_roster(fleet.keys.roster))
        lesson.supply(fleet)
        with fleet.running() as remote:
            say("\nEach agent reads its own generated traffic:")
            fleet.watch(remote, lambda status: _all_in(fleet, status), _IncidentRelay(fleet, say))
            lesson.teach(fleet, say)
            say(f"Training for {rounds} rounds. The aggregator sees only encrypted votes and sums.")
            remote.train(rounds)
            with progress("Rounds", rounds) as advance:
                status = fleet.watch(remote, _all_trained, _StepRelay(advance))
            model = remote.model()
        for node in status.nodes:
            for problem in node.problems:
                say(f"  {node.name} {problem}")
        model.save(folder / MODEL_FILE)
        scores, costs = lesson.examine(fleet, model, say), Costs(fleet.state_dir(AGGREGATOR))
    upload = round(costs.mean_submission_bytes)
    return Outcome(scores, lesson.scored_on, model.parameters, upload, costs.as_table(status.nodes))


def _all_in(fleet: DemoFleet, status: FleetStatus) -> bool:
    return all(node.state == "up to date" and fleet.has_read(node.name) for node in status.nodes)


def _all_trained(status: FleetStatus) -> bool:
    checked = (str(node.facts.get("model_checked") or "none") for node in status.nodes)
    return status.phase == "resting" and all(map(status.model.startswith, checked))


class _IncidentRelay:
    """Says each line that an agent has printed since the last call."""

    def __init__(self, fleet: DemoFleet, say: Say) -> None:
        self._fleet, self._say = fleet, say
        self._said = dict.fromkeys(fleet.sites, 0)

    def __call__(self, _: FleetStatus) -> None:
        for site, said in self._said.items():
            for line in self._fleet.processes.output(site)[said:]:
                self._say(f"  {site}  {line}")
                self._said[site] += 1


class _StepRelay:
    def __init__(self, advance: Callable[[], object]) -> None:
        self._advance, self._step = advance, 0

    def __call__(self, status: FleetStatus) -> None:
        for _ in range(self._step, status.step):
            self._advance()
        self._step = status.step
