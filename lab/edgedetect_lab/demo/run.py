"""The demo, from start to end."""

import math
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from edgedetect_admin.display import describe_roster
from edgedetect_aggregator.status import FleetStatus
from edgedetect_lab.data.scores import score
from edgedetect_lab.demo.fleet import DemoFleet
from edgedetect_lab.demo.lessons import DataSet, NewAttack, Say
from edgedetect_lab.demo.local_fleet import PATIENCE_SECONDS, this_computer
from edgedetect_lab.demo.processes import exit_on_signals
from edgedetect_lab.runs import live
from edgedetect_lab.runs.record import RUN_FILE, Run
from edgedetect_shared.errors import UserError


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


@contextmanager
def run_demo(
    lesson: NewAttack | DataSet,
    agents: int,
    rounds: int,
    keep: Path | None,
    say: Say,
    progress: live.Progress,
) -> Iterator[tuple[live.LiveOutcome, DemoFleet]]:
    """The fleet runs until the block ends."""
    exit_on_signals()
    with _workplace(keep) as folder:
        fleet = DemoFleet(folder, [f"site-{n + 1}" for n in range(agents)], lesson.model)
        say(f"Starting a broker, an aggregator and {agents} agents on loopback.")
        say(describe_roster(fleet.keys.roster))
        lesson.supply(fleet)
        with fleet.running() as remote:
            remote.status()
            say(f"The fleet page is at {fleet.page_url} while the demo runs.")
            say(f"This link logs you in once: {fleet.login_link()}")
            say("\nEach agent reads its own generated traffic:")
            relay = _IncidentRelay(fleet, say)
            live.watch(remote, lambda status: _all_in(fleet, status), PATIENCE_SECONDS, relay)
            lesson.teach(fleet, say)
            say(f"Training for {rounds} rounds. The aggregator sees only encrypted votes and sums.")
            with progress("Rounds", rounds) as advance:
                trained = live.train(
                    remote, fleet.keys, lesson.model, rounds, PATIENCE_SECONDS, advance
                )
            for node in trained.status.nodes:
                for problem in node.problems:
                    say(f"  {node.name} {problem}")
            trained.model.save(folder / live.MODEL_FILE)
            run = _record(lesson, fleet, trained, say)
            scores = score(trained.model, lesson.test)
            yield live.LiveOutcome(scores, trained.model.parameters, run, trained.status), fleet


def _record(lesson: NewAttack | DataSet, fleet: DemoFleet, trained: live.Trained, say: Say) -> Run:
    roster, others = fleet.keys.roster, lesson.examine(fleet, say)
    run = Run(
        kind="demo",
        classes=trained.model.classes,
        settings={
            "agents": len(roster.agents),
            "key holders": len(roster.holders),
            "rounds": trained.status.step,
            "compression": roster.training.compression,
            "encryption": f"threshold Paillier, {fleet.keys.book.key_bits} bits",
            "parameters": trained.model.parameters,
            "computer": this_computer(),
        },
        evaluation=trained.curve.evaluate(lesson.test, lesson.scored_on, others),
        shards=lesson.shards,
        costs=trained.costs,
        rounds=trained.rounds,
    )
    run.save(fleet.folder / RUN_FILE)
    run.save_as_last()
    return run


def stay(fleet: DemoFleet) -> None:
    """Until Ctrl-C, which is then the demo's proper end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        # Stopping an agent is one of the things to try, so only the server's end is a fault.
        fleet.processes.may_end.update(fleet.sites)
        fleet.processes.wait_until(lambda: False, "Ctrl-C", math.inf)


def _all_in(fleet: DemoFleet, status: FleetStatus) -> bool:
    return all(node.state == "up to date" and fleet.has_read(node.name) for node in status.nodes)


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
