"""Reads the runs of a comparison, and sorts them into methods."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple, Self

from edgedetect_lab.data.scores import column_name
from edgedetect_lab.runs.clients import client_summaries, known, mean, mean_of_all, natural_order
from edgedetect_lab.runs.methods import differ_only_in_files, distinguishing_names, method_settings
from edgedetect_lab.runs.record import MAX_RUNS, RUN_FILE, Figures, Point, Run, load
from edgedetect_shared.errors import UserError

# A figure with more lines than this cannot be read.
MAX_METHODS = 24
# Paths of runs, each of which may have a name.
Sources = Sequence[Path | tuple[str, Path]] | Mapping[str, Path]


class Spread(NamedTuple):
    """Over the runs of a method. One run has no standard deviation."""

    mean: float
    deviation: float | None

    @classmethod
    def of(cls, values: Sequence[float]) -> Self:
        return cls(fmean(values), stdev(values) if len(values) > 1 else None)


@dataclass(frozen=True)
class ComparedRun:
    """All that a comparison needs of a run, which leaves out its many rows of costs.

    `test_rows` counts the rows that it was scored on, by class.
    """

    path: Path
    seed: int | None
    settings: dict[str, str]
    test_rows: tuple[tuple[str, int], ...]
    figures: Figures
    curve: list[Point]
    clients: list[Figures]

    @classmethod
    def read(cls, path: Path) -> Self:
        run = load(path, Run, "the record of a run")
        if not (run.evaluation and (scores := run.scores)):
            raise UserError(f"{path} has no scores, so it cannot be compared. Leave it out.")
        clients, seed = client_summaries(run), str(run.settings.get("seed"))
        peaks = [
            sum(both)
            for each in clients
            if (both := known([each], "daemon_peak_bytes") + known([each], "worker_peak_bytes"))
        ]
        figures = {column_name(name): value for name, value in scores.overall().items()} | {
            "update_bytes": mean(run.costs, "submission_bytes")
            or mean([run.settings], "upload bytes per round"),
            "wire_bytes_sent": mean_of_all(run.costs, "wire_bytes_sent"),
            "wire_bytes_received": mean_of_all(run.costs, "wire_bytes_received"),
            "peak_memory_bytes": max(peaks, default=None),
            "cpu_seconds": mean(run.costs, "cpu_seconds"),
            "round_seconds": mean(run.rounds, "seconds") if run.costs else None,
        }
        return cls(
            path,
            int(seed) if seed.isdecimal() else None,
            method_settings(run),
            tuple(zip(run.true_classes, map(sum, run.evaluation.confusion), strict=False)),
            {name: value for name, value in figures.items() if value is not None},
            run.evaluation.curve,
            clients,
        )


@dataclass(frozen=True)
class Method:
    name: str
    runs: list[ComparedRun]

    def spread(self, figure: str) -> Spread | None:
        values = known((run.figures for run in self.runs), figure)
        return Spread.of(values) if values else None

    def curve(self, score: str) -> dict[int, Spread]:
        """At the rounds that all its runs were scored at."""
        values = defaultdict(list)
        for point in (point for run in self.runs for point in run.curve if score in point.scores):
            values[point.step].append(point.scores[score])
        whole = sorted(step for step, found in values.items() if len(found) == len(self.runs))
        return {step: Spread.of(values[step]) for step in whole}


def read_methods(sources: Sources) -> list[Method]:
    """Runs that differ only in their seed are one method."""
    listed = sources.items() if isinstance(sources, Mapping) else sources
    named = [each if isinstance(each, tuple) else ("", each) for each in listed]
    paths = {path.resolve(): (name, path) for name, source in named for path in _records(source)}
    if not 1 <= len(paths) <= MAX_RUNS:
        raise UserError(f"A comparison takes 1 to {MAX_RUNS:,} runs, and not {len(paths):,}.")
    groups: dict[tuple[str, object], list[ComparedRun]] = defaultdict(list)
    for name, path in paths.values():
        run = ComparedRun.read(path)
        key: tuple[str, object] = name, frozenset(run.settings.items())
        if name and key not in groups:
            # A user who gives runs one name may have made a table, or a script, for each seed.
            key = next(
                (each for each in groups if each[0] == name and _fits(run, groups[each])), key
            )
        for other in groups[key]:
            if run.seed is not None and run.seed == other.seed:
                raise UserError(
                    f"{other.path} and {path} have the same settings and seed. Leave one out, or "
                    "give them names of their own, as NAME=PATH."
                )
        groups[key].append(run)
    if len(groups) > MAX_METHODS:
        raise UserError(
            f"A comparison shows up to {MAX_METHODS} methods, and these runs are of {len(groups)}."
        )
    names = {}
    for name in {name for name, _ in groups}:
        keys = [key for key in groups if key[0] == name]
        details = distinguishing_names([groups[key][0].settings for key in keys])
        for key, detail in zip(keys, details, strict=True):
            names[key] = detail if not name else f"{name}: {detail}" if keys[1:] else name
    return [Method(names[key], runs) for key, runs in groups.items()]


def _fits(run: ComparedRun, group: Sequence[ComparedRun]) -> bool:
    is_new_seed = all(run.seed != other.seed for other in group)
    return is_new_seed and differ_only_in_files(run.settings, group[0].settings)


def _records(source: Path) -> Iterator[Path]:
    """A record, the folder of one run, or the folder of a series or of one of its methods."""
    if not source.is_dir():
        source.stat()
        return iter([source])
    found = [path for depth in range(3) for path in source.glob(f"{'*/' * depth}{RUN_FILE}")]
    if not found:
        raise UserError(
            f"{source} holds no finished run. Name the folder of an experiment, or the file of "
            "`simulate --record`."
        )
    return iter(sorted(found, key=natural_order))
