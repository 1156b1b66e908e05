"""Several methods and seeds on one page, with its tables as CSV and its figures as SVG and PDF."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from edgedetect_lab.data.scores import column_name
from edgedetect_lab.report.compared_runs import Method, Sources, read_methods
from edgedetect_lab.report.files import PAGE_FILE, page_path, write_page
from edgedetect_lab.report.tables import ReportTable, for_people
from edgedetect_lab.runs.clients import mean
from edgedetect_lab.runs.methods import common_settings
from edgedetect_lab.runs.record import RUN_FILE, Figures

# These are drawn and tested. Each further test would weaken the others.
MAIN_SCORES = "accuracy", "macro F1"
SCORES = {
    column_name(title): title
    for title in ("accuracy", "balanced accuracy", "macro F1", "AUC", "false positive rate")
}
COSTS = {
    "update_bytes": "update",
    "wire_bytes_sent": "sent",
    "wire_bytes_received": "received",
    "peak_memory_bytes": "memory of the largest client",
    "cpu_seconds": "CPU time",
    "round_seconds": "round",
}
_CLIENT_COSTS = {
    "daemon_peak_bytes": "daemon, peak",
    "worker_peak_bytes": "worker, peak",
    "submission_bytes": "update",
    "wire_bytes_sent": "sent",
    "wire_bytes_received": "received",
    "cpu_seconds": "CPU time",
}


@dataclass(frozen=True)
class Comparison:
    """`summary` and `tests` are the rows of summary.csv and tests.csv."""

    report: Path
    summary: list[dict[str, Any]]
    tests: list[dict[str, Any]]


def write_comparison(sources: Sources, output: Path) -> Comparison:
    """The first method is the baseline that the others are tested against."""
    methods = read_methods(sources)
    # These take a second to load, and need the lab extra.
    from edgedetect_lab import significance
    from edgedetect_lab.report.figures import draw_figures

    unlike = [each.name for each in methods if not _scored_alike(methods[0], each)]
    summary, tests = _summary(methods), _tests([m for m in methods if m.name not in unlike])
    made = summary, tests, _runs(methods, page_path(output)), _curves(methods), _clients(methods)
    tables = {table.name: table for table in made if table.rows}
    files = {f"{name}.csv": table.csv().encode() for name, table in tables.items()}
    page = write_page(
        output,
        "comparison.html",
        files | draw_figures(methods, MAIN_SCORES),
        tables=tables,
        settings=common_settings([run.settings for each in methods for run in each.runs]),
        baseline=methods[0].name,
        unlike=unlike,
        scores=SCORES,
        costs=COSTS,
        with_spread=with_spread,
        caveat=significance.CAVEAT,
    )
    return Comparison(page, summary.rows, tests.rows)


def with_spread(name: str, row: Mapping[str, Any]) -> str:
    """A figure of the summary, and its standard deviation where that would show."""
    text, deviation = for_people(name, row.get(name)), row.get(f"{name}_sd")
    if deviation is None or (name in COSTS and deviation <= row[name] / 200):
        return text
    return f"{text} ± {for_people(name, deviation)}"


def _scored_alike(baseline: Method, other: Method) -> bool:
    """Runs with one seed had the same test rows, as far as their counts by class can tell."""
    counts = {run.seed: run.test_rows for run in baseline.runs}
    return all(counts.get(run.seed, run.test_rows) == run.test_rows for run in other.runs)


def _table(name: str, rows: list[dict[str, Any]], titles: Mapping[str, str]) -> ReportTable:
    keys = dict.fromkeys(key for row in rows for key in row)
    return ReportTable(
        name,
        {key: titles.get(key, key.replace("_", " ")) for key in keys},
        [dict.fromkeys(keys) | row for row in rows],
    )


def _summary(methods: Sequence[Method]) -> ReportTable:
    rows = []
    for method in methods:
        row: dict[str, Any] = {"method": method.name, "runs": len(method.runs)}
        for name in (*SCORES, *COSTS):
            if spread := method.spread(name):
                row |= {name: spread.mean, f"{name}_sd": spread.deviation}
        rows.append(row)
    return _table("summary", rows, {})


def _tests(methods: Sequence[Method]) -> ReportTable:
    from edgedetect_lab.significance import adjusted_by_holm, paired_difference

    def by_seed(method: Method, score: str) -> dict[int, float]:
        seeded = {run.seed: run for run in method.runs if run.seed is not None}
        return {seed: float(run.figures[column_name(score)]) for seed, run in seeded.items()}

    pairs = {f"{m.name} {score}": (m, score) for m in methods[1:] for score in MAIN_SCORES}
    differences = {
        key: found
        for key, (method, score) in pairs.items()
        if (found := paired_difference(by_seed(methods[0], score), by_seed(method, score)))
    }
    rows = []
    for key, difference in adjusted_by_holm(differences).items():
        (method, score), (low, high) = pairs[key], difference.interval or (None, None)
        rows.append(
            {
                "method": method.name,
                "baseline": methods[0].name,
                "score": score,
                "seeds": difference.seeds,
                "difference": difference.mean,
                "interval_low": low,
                "interval_high": high,
                "p_value": difference.p_value,
                "significant": difference.significant,
                "in_words": difference.describe(".2%"),
            }
        )
    return _table("tests", rows, {})


def _runs(methods: Sequence[Method], page: Path) -> ReportTable:
    rows = []
    for method in methods:
        for run in method.runs:
            own = run.path.with_name(PAGE_FILE)
            has_report = run.path.name == RUN_FILE and own.exists() and own != page
            link = quote(os.path.relpath(own, page.parent)) if has_report else None
            rows.append({"method": method.name, "seed": run.seed, **run.figures, "report": link})
    return _table("runs", rows, {})


def _curves(methods: Sequence[Method]) -> ReportTable:
    rows = []
    for method in methods:
        update, points = method.spread("update_bytes"), defaultdict[int, dict[str, Any]](dict)
        for name, title in SCORES.items():
            for step, spread in method.curve(title).items():
                points[step] |= {name: spread.mean, f"{name}_sd": spread.deviation}
        for step, point in points.items():
            sent = update and round(step * update.mean)
            rows.append(
                {"method": method.name, "round": step, "update_bytes_so_far": sent, **point}
            )
    return _table("curves", rows, {})


def _clients(methods: Sequence[Method]) -> ReportTable:
    rows: list[dict[str, Any]] = []
    for method in methods:
        by_name: defaultdict[object, list[Figures]] = defaultdict(list)
        for client in (client for run in method.runs for client in run.clients):
            by_name[client.get("client")].append(client)
        for name, runs in by_name.items():
            texts: Figures = {key: runs[0][key] for key in ("group", "role") if key in runs[0]}
            means = {key: mean(runs, key) for key in (*_CLIENT_COSTS, "accuracy", "macro_f1")}
            figures = {key: value for key, value in means.items() if value is not None}
            rows.append({"method": method.name, "client": name, **texts, **figures})
    return _table("clients", rows, _CLIENT_COSTS | SCORES)
