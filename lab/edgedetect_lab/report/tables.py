"""A run's tables. Each is shown on the page and written as CSV from the same rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from edgedetect_aggregator import exports
from edgedetect_lab.report.energy import basis
from edgedetect_lab.runs.clients import by_client, known, mean, mean_of_all, most
from edgedetect_lab.runs.record import Evaluation, Figures, Run
from edgedetect_shared.text import formats

PHASE_TITLES = {
    "train": "training",
    "smartify": "smartification",
    "blind": "blinding",
    "encrypt": "encryption",
    "verify": "checking updates",
    "decrypt": "partial decryption",
    "combine": "combining",
    "apply": "applying",
    "wait": "waiting",
}
_Summary = Callable[[Sequence[Figures], str], float | None]


@dataclass
class ReportTable:
    """`columns` maps the names in the CSV file to the headings on the page."""

    name: str
    columns: dict[str, str]
    rows: list[dict[str, Any]] = field(default_factory=list)

    def csv(self) -> str:
        rounded = (
            {
                name: round(cell, 6) if isinstance(cell, float) else cell
                for name, cell in row.items()
            }
            for row in self.rows
        )
        return "".join(exports.csv_lines(rounded, self.columns))

    def largest(self, *names: str) -> float:
        return max((row.get(name) or 0 for row in self.rows for name in names), default=0) or 1

    def has(self, name: str) -> bool:
        return any(row.get(name) is not None for row in self.rows)


def for_people(name: str, value: object) -> str:
    if value is None or isinstance(value, str):
        return value or "\N{EN DASH}"
    if name.endswith(("accuracy", "macro_f1", "auc", "false_positive_rate")):
        return f"{value:.2%}"
    if "bytes" in name:
        return formats.size(value)
    if name.endswith("seconds"):
        return formats.duration(value)
    for ending, unit in (("joules", "J"), ("watts", "W"), ("celsius", "°C")):
        if name.endswith(ending):
            return (
                f"{value:,.0f} {unit}"
                if isinstance(value, int | float) and value >= 100
                else f"{value:.3g} {unit}"
            )
    return formats.count(value)


def _per_client(name: str, run: Run, columns: dict[str, tuple[str, _Summary]]) -> ReportTable:
    table = ReportTable(
        name, {"node": "client"} | {key: title for key, (title, _) in columns.items()}
    )
    for node, rows in by_client(run.costs).items():
        figures = {key: summary(rows, key) for key, (_, summary) in columns.items()}
        table.rows.append({"node": node, **figures})
    return table


def _total(rows: Sequence[Figures], name: str) -> float | None:
    return sum(values) if (values := known(rows, name)) else None


def _memory(run: Run) -> ReportTable:
    return _per_client(
        "memory",
        run,
        {
            "daemon_peak_bytes": ("daemon, peak", most),
            "daemon_resident_bytes": ("daemon, mean", mean),
            "worker_peak_bytes": ("worker, peak", most),
            "worker_resident_bytes": ("worker, mean", mean),
        },
    )


def _traffic(run: Run) -> ReportTable:
    columns: dict[str, tuple[str, _Summary]] = {
        "rounds": ("rounds", lambda rows, _: len(rows)),
        "submission_bytes": ("update", mean),
    }
    for way in ("sent", "received"):
        for layer, title in (("payload", "payload"), ("mqtt", "MQTT"), ("wire", "wire")):
            columns[f"{layer}_bytes_{way}"] = f"{title} {way}", mean_of_all
    columns["upload_seconds"] = "upload", mean
    columns["download_seconds"] = "download", mean_of_all
    columns["retries"] = "retries in all", _total
    return _per_client("traffic", run, columns)


def _time(run: Run, name: str, kind: str, total: str) -> ReportTable:
    phases = {f"{phase}_{kind}": (title, mean_of_all) for phase, title in PHASE_TITLES.items()}
    return _per_client(name, run, {**phases, total: ("round", mean)})


def _energy(run: Run) -> ReportTable:
    columns = {"node": "client", "phase": "phase", "joules": "energy a round"}
    table = ReportTable("energy", columns | {"mean_watts": "mean power", "basis": "basis"})
    for node, rows in by_client(run.costs).items():
        metered = [row for row in rows if "joules" in row]
        for phase, title in {"round": "whole round", **PHASE_TITLES}.items():
            name = "joules" if phase == "round" else f"{phase}_joules"
            having = [row for row in metered if name in row]
            if having or phase == "round":
                seconds = _total(having, f"{phase}_seconds")
                watts = sum(known(having, name)) / seconds if seconds else None
                spent = mean_of_all(metered, f"{phase}_seconds")
                joules = watts * spent if watts and spent else None
                figures = {"joules": joules, "mean_watts": watts, "basis": basis(having, phase)}
                table.rows.append({"node": node, "phase": title, **figures})
    return table


def _board(run: Run) -> ReportTable:
    return _per_client(
        "board",
        run,
        {
            "inference_median_seconds": ("scoring a batch, median", mean),
            "inference_p99_seconds": ("99th percentile", most),
            "temperature_celsius": ("hottest", most),
            "throttled": ("rounds throttled", _total),
        },
    )


def _by_class(name: str, first: str, run: Run, counts: dict[str, list[int]]) -> ReportTable:
    rows = [{first: key, **dict(zip(run.classes, row, strict=True))} for key, row in counts.items()]
    return ReportTable(name, {each: each for each in (first, *run.classes)}, rows)


def _client_scores(run: Run) -> ReportTable:
    names = dict.fromkeys(name for client in run.clients for name in client)
    headings = {name: name.replace("_", " ").replace("f1", "F1") for name in names}
    rows = [dict.fromkeys(names) | client for client in run.clients]
    return ReportTable("client-scores", headings, rows)


def _curve(evaluation: Evaluation) -> ReportTable:
    rows = [{"step": point.step, **point.scores} for point in evaluation.curve]
    return ReportTable("learning-curve", {name: name for name in rows[-1]}, rows)


def make_tables(run: Run) -> dict[str, ReportTable]:
    """Those that have rows."""
    tables = [
        _memory(run),
        _traffic(run),
        _time(run, "time", "seconds", "round_seconds"),
        _time(run, "cpu", "cpu_seconds", "cpu_seconds"),
        _energy(run),
        _board(run),
        _by_class("shards", "client", run, run.shards),
        _client_scores(run),
        ReportTable("costs", dict.fromkeys(exports.COLUMNS["costs"], ""), run.costs),
        ReportTable("rounds", dict.fromkeys(exports.COLUMNS["rounds"], ""), run.rounds),
    ]
    if run.evaluation:
        confusion = dict(zip(run.true_classes, run.evaluation.confusion, strict=False))
        tables += [_curve(run.evaluation), _by_class("confusion", "true class", run, confusion)]
    return {table.name: table for table in tables if table.rows}
