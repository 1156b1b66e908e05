"""Runs experiments on real daemons, and writes reports."""

import tempfile
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Annotated, TypeAlias, Unpack

from msgspec import Meta

from edgedetect.api import options as arguments
from edgedetect.api.options import FederationOptions, MethodOptions, checked
from edgedetect.api.results import SimulationResult
from edgedetect.api.running import progress, public_function, suitable_threads
from edgedetect.api.tables import Data, FilePath, as_paths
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

__all__ = ["Comparison", "FinishedRun", "Series", "compare", "experiment", "report"]

RunGiven: TypeAlias = FilePath | SimulationResult | FinishedRun
_DEFAULT_ROUNDS = 60


@public_function()
def experiment(
    data: Data,
    output: FilePath,
    *,
    methods: Sequence[MethodOptions] = ({},),
    clients: int | None = None,
    seeds: Sequence[int] = (0,),
    rate: str | None = None,
    delay: str | None = None,
    loss: str | None = None,
    simulated: bool = False,
    timeout: float = DEFAULT_PATIENCE_SECONDS,
    **options: Unpack[FederationOptions],
) -> Series:
    """Run each method with each seed on daemons on this computer, and write the report.

    The `options` hold for all of the `methods`, and each of those changes some of them.
    """
    chosen = arguments.given(options, FederationOptions.__annotations__, ("seeds", "clients"))
    usual = {"rounds": _DEFAULT_ROUNDS, "encryption": "none" if simulated else "paillier"} | chosen
    scenarios = [
        arguments.scenario_of(usual | arguments.given(method, MethodOptions.__annotations__))
        for method in methods
    ]
    limits = {"rate": rate, "delay": delay, "loss": loss}
    with suitable_threads("".join(each.architecture for each in scenarios)):
        return run_series(
            as_paths(data),
            Path(output),
            scenarios,
            seeds=checked("seeds", seeds, list[arguments.Seed]),
            clients=checked("clients", clients, arguments.Clients | None),
            reading=arguments.reading_of(data, chosen),
            hold_out=arguments.hold_out_of(chosen),
            link=Link.parse(*(checked(name, each, str | None) for name, each in limits.items())),
            simulated=simulated,
            patience=checked("timeout", timeout, Annotated[float, Meta(gt=0)]),
            progress=progress,
        )


@public_function()
def report(run: RunGiven, output: FilePath = "report") -> Path:
    """Write one run's HTML page and CSV tables, and return the page's path."""
    record = run.record if isinstance(run, SimulationResult) else read_run(_stored(run), None, None)
    return write_report(record, Path(output))


@public_function()
def compare(
    runs: FilePath | Sequence[RunGiven] | Mapping[str, RunGiven | list[RunGiven]],
    output: FilePath = "report",
) -> Comparison:
    """Write one report on several runs. The first method is the baseline for the others.

    Runs that differ only in their seed count as one method. A mapping names the methods itself.
    """
    if isinstance(runs, str | PathLike):
        runs = [runs]
    with tempfile.TemporaryDirectory() as scratch:
        named = runs.items() if isinstance(runs, Mapping) else (("", each) for each in runs)
        sources = [
            (name, _kept(run, Path(scratch, f"{method}-{number}.json")))
            for method, (name, given) in enumerate(named)
            for number, run in enumerate(given if isinstance(given, list) else [given])
        ]
        return write_comparison(sources, Path(output))


def _kept(run: RunGiven, spare_file: Path) -> Path:
    if not isinstance(run, SimulationResult):
        return _stored(run)
    run.record.save(spare_file)
    return spare_file


def _stored(run: FilePath | FinishedRun) -> Path:
    return run.folder if isinstance(run, FinishedRun) else Path(run)
