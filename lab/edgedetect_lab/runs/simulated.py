"""Runs a simulation, and keeps its record."""

import time
from collections.abc import Callable
from dataclasses import asdict

from edgedetect_lab.data.hold_out import Parts
from edgedetect_lab.runs.curve import Curve
from edgedetect_lab.runs.methods import CODE_CHECKSUM, DATA_CHECKSUM
from edgedetect_lab.runs.record import Figures, Run
from edgedetect_lab.simulation.federation import Federation
from edgedetect_lab.simulation.run import SimulationOutcome, simulate
from edgedetect_lab.simulation.scenario import Scenario


def settings_of(scenario: Scenario, parts: Parts | None = None) -> dict[str, str | int | float]:
    """The main choices, and the others where they are not the default."""
    usual, main = asdict(Scenario()), ("clients", "split", "rounds", "seed", "recipe", "encryption")
    chosen = asdict(scenario)
    chosen |= scenario.names()
    settings: dict[str, str | int | float] = {
        name.replace("_", " "): ", ".join(map(str, value))
        if isinstance(value, tuple)
        else str(value)
        for name, value in chosen.items()
        if name in main or value != usual[name]
    }
    if checksums := scenario.code_checksums():
        settings[CODE_CHECKSUM] = ", ".join(checksums)
    return {**settings, **parts.choices, DATA_CHECKSUM: parts.checksum()} if parts else settings


def simulate_and_record(
    parts: Parts, scenario: Scenario, advance: Callable[[], object]
) -> tuple[SimulationOutcome, Run]:
    curves: list[Curve] = []
    run = Run(kind="simulation", settings=settings_of(scenario, parts), classes=parts.train.classes)
    last = time.monotonic()

    def on_round(federation: Federation) -> None:
        nonlocal last
        start, step, now = federation.start, federation.state.step, time.monotonic()
        row: Figures = {"step": step}
        if curves:
            row["seconds"] = round(now - last, 6)
        else:
            curves.append(Curve(start.model, scenario.rounds))
            for name, shard in zip(start.names, start.shards, strict=False):
                run.shards[name] = start.data.class_counts(shard)
        curves[0].offer(step, federation.state.weights)
        run.rounds.append(row)
        last = now
        advance()

    outcome = simulate(parts.train, parts.test, scenario, on_round)
    run.evaluation, run.finished = curves[0].evaluate(parts.test, parts.scored_on), time.time()
    run.settings |= {name.replace("_", " "): value for name, value in outcome.extras.items()}
    run.evaluation.auc = outcome.scores.auc
    run.clients = list(outcome.clients)
    return outcome, run
