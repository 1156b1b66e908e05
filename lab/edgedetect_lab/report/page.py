"""The page of one run, and its tables."""

from pathlib import Path

from edgedetect_lab.report.charts import Chart, line_chart
from edgedetect_lab.report.files import write_page
from edgedetect_lab.report.tables import ReportTable, for_people, make_tables
from edgedetect_lab.runs.clients import mean, mean_of_all, most
from edgedetect_lab.runs.record import MAX_COST_ROWS, Run
from edgedetect_shared.text import formats

_FROM_CONFUSION = ("accuracy", "balanced accuracy", "macro F1", "false positive rate")


def write_report(run: Run, output: Path) -> Path:
    """`output` is a folder for both, or the page's own name. Returns the page's path."""
    tables = make_tables(run)
    return write_page(
        output,
        "report.html",
        {f"{name}.csv": table.csv().encode() for name, table in tables.items()},
        run=run,
        tables=tables,
        charts=_charts(run, tables),
        headlines=_headlines(run),
        classes=run.classes,
        cut=len(run.costs) >= MAX_COST_ROWS,
    )


def _percent(share: float) -> str:
    return f"{100 * share:.2f}".rstrip("0").rstrip(".") + "%"


def _charts(run: Run, tables: dict[str, ReportTable]) -> dict[str, Chart | None]:
    charts = {"rounds": line_chart(run.rounds, {"seconds": "last round"}, formats.duration)}
    if curve := tables.get("learning-curve"):
        recalls = {name: name[8:] for name in curve.columns if name.startswith("recall, ")}
        overall = {name: name for name in curve.columns if name not in (*recalls, "step")}
        charts["overall"] = line_chart(curve.rows, overall, _percent)
        charts["recall"] = line_chart(curve.rows, recalls, _percent)
    return charts


def _headlines(run: Run) -> dict[str, str]:
    scores = dict(run.evaluation.curve[-1].scores) if run.evaluation else {}
    if final := run.scores:
        # The curve may be of a sample, but the confusion matrix is of all the test rows.
        scores = final.overall() | {
            name: value for name, value in scores.items() if name not in _FROM_CONFUSION
        }
    found = {name: _percent(value) for name, value in scores.items() if "recall, " not in name}
    return found | {
        title: for_people(name, value)
        for title, name, summary in (
            ("largest daemon", "daemon_peak_bytes", most),
            ("largest worker", "worker_peak_bytes", most),
            ("an update", "submission_bytes", mean),
            ("sent in a round, on the wire", "wire_bytes_sent", mean_of_all),
            ("CPU time in a round", "cpu_seconds", mean),
            ("energy in a round", "joules", mean),
        )
        if (value := summary(run.costs, name)) is not None
    }
