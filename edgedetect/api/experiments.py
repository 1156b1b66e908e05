"""Runs experiments on real daemons, and writes reports."""

import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, TypeAlias, Unpack

from msgspec import Meta

from edgedetect.api import options as arguments
from edgedetect.api.options import FederationOptions, MethodOptions, checked
from edgedetect.api.results import SimulationResult
from edgedetect.api.running import progress, public_function, suitable_threads
from edgedetect.api.tables import Data, FilePath, LabelFiles, as_paths, label_paths, path_of
from edgedetect_lab.demo.link_limits import Link
from edgedetect_lab.experiment.series import (
    DEFAULT_PATIENCE_SECONDS,
    FinishedRun,
    Series,
    run_series,
)
from edgedetect_lab.report.comparison import Comparison, write_comparison
from edgedetect_lab.report.page import write_report
from edgedetect_lab.report.sources import read_run
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_shared.errors import UserError

__all__ = ["Comparison", "FinishedRun", "Series", "compare", "experiment", "report"]

RunGiven: TypeAlias = FilePath | SimulationResult | FinishedRun | Series
RunsGiven: TypeAlias = RunGiven | Sequence[RunGiven]
_DEFAULT_ROUNDS = 60


@public_function()
def experiment(
    data: Data,
    output: FilePath,
    *,
    methods: Sequence[MethodOptions] = ({},),
    labels: LabelFiles = (),
    clients: int | None = None,
    seeds: Sequence[int] = (0,),
    rate: str | None = None,
    delay: str | None = None,
    loss: str | None = None,
    simulated: bool = False,
    timeout: float | None = None,
    **options: Unpack[FederationOptions],
) -> Series:
    """Run each method with each seed on daemons on this computer, and write the report.

    The `options` hold for all of the `methods`, and each of those changes some of them.
    """
    chosen = arguments.given(options, FederationOptions.__annotations__, ("seeds", "clients"))
    usual = {"rounds": _DEFAULT_ROUNDS, "encryption": "none" if simulated else "paillier"} | chosen
    if isinstance(methods, Mapping | str):
        raise UserError(
            "The argument methods takes a list of dictionaries, such as [{'compression': 'sign'}]."
        )
    scenarios = [_scenario(usual, method) for method in methods]
    if checked("simulated", simulated, bool) and timeout is not None:
        raise UserError("A simulation waits for no daemon, so it has no timeout. Leave it out.")
    patience = DEFAULT_PATIENCE_SECONDS if timeout is None else timeout
    limits = {"rate": rate, "delay": delay, "loss": loss}
    with suitable_threads("".join(each.architecture for each in scenarios)):
        return run_series(
            as_paths(data),
            path_of(output, "output"),
            scenarios,
            seeds=checked("seeds", seeds, list[arguments.Seed]),
            clients=checked("clients", clients, arguments.Clients | None),
            reading=arguments.reading_of(data, chosen),
            hold_out=arguments.hold_out_of(chosen),
            label_files=label_paths(labels),
            link=Link.parse(*(checked(name, each, str | None) for name, each in limits.items())),
            simulated=simulated,
            patience=checked("timeout", patience, Annotated[float, Meta(gt=0)]),
            progress=progress,
        )


def _scenario(usual: Mapping[str, Any], method: MethodOptions) -> Scenario:
    own = arguments.given(method, MethodOptions.__annotations__)
    settings = usual.get("settings", {}) | own.get("settings", {})
    return arguments.scenario_of({**usual, **own, "settings": settings})


@public_function()
def report(run: RunGiven, output: FilePath = "report") -> Path:
    """Write one run's HTML page and CSV tables, and return the page's path."""
    record = run.record if isinstance(run, SimulationResult) else read_run(_stored(run), None, None)
    return write_report(record, path_of(output, "output"))


@public_function()
def compare(
    runs: RunsGiven | Mapping[str, RunsGiven],
    output: FilePath = "report",
) -> Comparison:
    """Write one report on several runs. The first method is the baseline for the others.

    Runs that differ only in their seed count as one method. A mapping names the methods itself.
    """
    with tempfile.TemporaryDirectory() as scratch:
        named = runs.items() if isinstance(runs, Mapping) else [("", runs)]
        sources = [
            (str(name), _kept(run, Path(scratch, f"{method}-{number}.json")))
            for method, (name, given) in enumerate(named)
            for number, run in enumerate(_listed(given))
        ]
        return write_comparison(sources, path_of(output, "output"))


def _listed(runs: RunsGiven) -> list[RunGiven]:
    return list(runs) if isinstance(runs, Iterable) and not isinstance(runs, str) else [runs]


def _kept(run: RunGiven, spare_file: Path) -> Path:
    if not isinstance(run, SimulationResult):
        return _stored(run)
    run.record.save(spare_file)
    return spare_file


def _stored(run: FilePath | FinishedRun | Series) -> Path:
    if isinstance(run, Series):
        return run.report.parent
    if isinstance(run, FinishedRun):
        return run.folder
    return path_of(run, "for a run", "a path, or the result of simulate or experiment")
