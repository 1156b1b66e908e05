"""Runs every method with every seed, on daemons or simulated, and writes one report."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

from edgedetect_admin.changes import deal_with_progress
from edgedetect_lab.data.hold_out import HoldOut, Parts
from edgedetect_lab.data.reading import ReadingOptions
from edgedetect_lab.data.scores import Scores
from edgedetect_lab.data.splits import grouping_of
from edgedetect_lab.demo.link_limits import UNLIMITED, Link
from edgedetect_lab.demo.local_fleet import check_link
from edgedetect_lab.experiment import plan
from edgedetect_lab.experiment.local import check_fits, run_locally
from edgedetect_lab.experiment.rows import load_rows, with_clients
from edgedetect_lab.report.compared_runs import MAX_METHODS
from edgedetect_lab.report.comparison import Comparison, write_comparison
from edgedetect_lab.report.page import write_report
from edgedetect_lab.runs.clients import client_summaries
from edgedetect_lab.runs.live import MODEL_FILE, Progress
from edgedetect_lab.runs.methods import distinguishing_names
from edgedetect_lab.runs.record import MAX_RUNS, RUN_FILE
from edgedetect_lab.runs.simulated import settings_of, simulate_and_record
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_shared.errors import UserError

log = logging.getLogger(__name__)

DEFAULT_PATIENCE_SECONDS = 900


@dataclass(frozen=True)
class FinishedRun:
    """`clients` has each client's scores and, on daemons, its memory and bytes."""

    folder: Path
    method: str
    seed: int
    scores: Scores
    facts: dict[str, Any]
    clients: list[dict[str, Any]]

    def as_dict(self) -> dict[str, Any]:
        names = {"folder": str(self.folder), "method": self.method, "seed": self.seed}
        return names | self.scores.as_dict() | self.facts | {"clients": self.clients}


@dataclass(frozen=True)
class Series:
    """`report` is the page of the only run, or else that of the `comparison`."""

    report: Path
    runs: list[FinishedRun]
    comparison: Comparison | None


@contextmanager
def _no_progress(_name: str, _total: int) -> Iterator[Callable[[], object]]:
    yield lambda: None


def run_series(
    data: Sequence[Path],
    output: Path,
    methods: Sequence[Scenario],
    *,
    seeds: Sequence[int] = (0,),
    clients: int | None = None,
    reading: ReadingOptions | None = None,
    hold_out: HoldOut | None = None,
    label_files: Sequence[Path] = (),
    link: Link = UNLIMITED,
    simulated: bool = False,
    patience: float = DEFAULT_PATIENCE_SECONDS,
    progress: Progress = _no_progress,
) -> Series:
    """`output` is a new folder. Each of several runs goes to METHOD/seed-N in it once it ends."""
    methods = _without_unused_options(methods)
    names = distinguishing_names([settings_of(replace(each, seed=0)) for each in methods])
    total = len(methods) * len(seeds)
    _check_series(output, names, seeds)
    if simulated and link.is_limited:
        raise UserError("A simulation has no network, so it cannot limit the link.")
    check_link(link)
    part, reading = hold_out or HoldOut(), reading or ReadingOptions()
    read = lru_cache(1)(partial(load_rows, data, part, reading, label_files=label_files))

    def load(split: str, seed: int) -> Parts:
        # A test file is the same for every seed, so it is read once.
        return read(split, 0 if part.file else seed)

    # The last method must not be refused only after the others have run.
    for method in methods:
        if grouping_of(method.split):
            _check_method(with_clients(method, load(method.split, seeds[0]), clients), simulated)
        else:
            _check_method(replace(method, clients=clients or method.clients), simulated)
    # Finding a key takes seconds, and these keys protect nothing beyond the series.
    dealer = cache(deal_with_progress)
    runs: list[FinishedRun] = []
    for seed in seeds:
        for number, (name, method) in enumerate(zip(names, methods, strict=True), 1):
            parts = load(method.split, seed)
            scenario = with_clients(replace(method, seed=seed), parts, clients)
            folder = output / _folder_name(number, name) / f"seed-{seed}" if total > 1 else output
            log.info("Run %d of %d: %s, seed %d.", len(runs) + 1, total, name, seed)
            if simulated:
                with progress("Rounds", scenario.rounds) as advance:
                    outcome, run = simulate_and_record(parts, scenario, advance)
                model, scores, extras = outcome.model, outcome.scores, dict(outcome.extras)
            else:
                model, live = run_locally(parts, scenario, link, folder, patience, progress, dealer)
                run, scores, extras = live.run, live.scores, dict(live.extras)
            folder.mkdir(parents=True, exist_ok=True)
            model.save(folder / MODEL_FILE)
            run.save(folder / RUN_FILE)
            run.save_as_last()
            report, facts = write_report(run, folder), extras | parts.facts()
            runs.append(FinishedRun(folder, name, seed, scores, facts, client_summaries(run)))
    comparison = write_comparison([output], output) if total > 1 else None
    return Series(comparison.report if comparison else report, runs, comparison)


def _without_unused_options(methods: Sequence[Scenario]) -> Sequence[Scenario]:
    """A method that needs an option may be compared with methods that would refuse it."""
    if any(each.reads_conditions for each in methods):
        methods = [
            each if each.reads_conditions else replace(each, battery=(), bandwidth=())
            for each in methods
        ]
    if any(each.group_size > 1 and not each.aggregation.sums_only for each in methods):
        methods = [
            replace(each, group_size=1) if each.aggregation.sums_only else each for each in methods
        ]
    return methods


def _check_series(output: Path, names: Sequence[str], seeds: Sequence[int]) -> None:
    if not 1 <= (total := len(names) * len(seeds)) <= MAX_RUNS:
        raise UserError(f"A series has 1 to {MAX_RUNS:,} runs, and this one would have {total:,}.")
    if len(names) > MAX_METHODS:
        raise UserError(f"A series has up to {MAX_METHODS} methods, and not {len(names):,}.")
    if len(set(names)) < len(names) or len(set(seeds)) < len(seeds):
        raise UserError("A method or a seed is given twice. Name each one once.")
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise UserError(f"{output} exists and is not an empty folder. Name a new one.")
    if total > 1:
        # The comparison at the end needs matplotlib, and by then hours may have passed.
        import_module("edgedetect_lab.report.figures")
    # A folder that cannot be made should fail now, and not after the training.
    output.mkdir(parents=True, exist_ok=True)


def _check_method(method: Scenario, simulated: bool) -> None:
    if simulated:
        method.check_cipher(method.encryption)
        method.check_groups()
    else:
        plan.check(method)
        check_fits(method.clients)


def _folder_name(number: int, method: str) -> str:
    return f"{number}-{re.sub(r'[^a-z0-9.]+', '-', method.lower())[:60].strip('-.')}"
