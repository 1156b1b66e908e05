"""Finds the run that a path stands for."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec

from edgedetect_admin.folder import BOOK_FILE
from edgedetect_admin.orders import Operator
from edgedetect_aggregator import exports
from edgedetect_aggregator.config import Retention
from edgedetect_aggregator.records import Records
from edgedetect_aggregator.schema import DATABASE_FILE, MIGRATIONS
from edgedetect_aggregator.status import StoredModel
from edgedetect_aggregator.summaries import reading
from edgedetect_lab.data.load import load_dataset
from edgedetect_lab.runs.curve import Curve
from edgedetect_lab.runs.live import newest
from edgedetect_lab.runs.record import RUN_FILE, Figures, Run, last_run_path, load
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.protocol.envelope import RejectedError
from edgedetect_shared.protocol.fleet_state import read_checkpoint
from edgedetect_shared.text.tables import open_table

_KINDS = (
    "the folder of `demo -o` or of an experiment, the file of `simulate --record` or "
    "`fleet costs`, an operator's fleet folder, or an aggregator's state folder"
)


class _Export(Run, kw_only=True):
    """What `fleet costs` writes is a run with nothing but its rows."""

    kind: str = "fleet"


def default_source() -> Path:
    for path in (last_run_path(), Path("fleet", BOOK_FILE)):
        if path.exists():
            return path.parent if path.name == BOOK_FILE else path
    raise UserError(f"No demo or simulation has run yet. Run one, or name {_KINDS}.")


def read_run(source: Path, test: Path | None, broker: str | None) -> Run:
    """`test` scores a fleet's stored models. A recorded run has its scores already."""
    if (source / BOOK_FILE).exists():
        return _ask_fleet(Operator(source, broker), test)
    if source.is_dir():
        found = [source / name for name in (RUN_FILE, DATABASE_FILE, f"aggregator/{DATABASE_FILE}")]
        source = next((path for path in found if path.exists()), source)
        if any(source.glob(f"*/*/{RUN_FILE}")):
            raise UserError(f"{source} holds several runs. Use `edgedetect compare`, or name one.")
        if source.is_dir():
            raise UserError(f"{source} holds no finished run. Name {_KINDS}.")
    with source.open("rb") as file:
        start = file.read(16)
    if start.startswith(b"SQLite format"):
        return _read_database(source, test)
    if test:
        raise UserError(f"--test scores a fleet's stored models, and {source} holds none.")
    if start.lstrip().startswith(b"{"):
        return load(source, _Export, "the record of a run")
    try:
        return Run(kind="fleet", costs=newest(_csv_rows(source)))
    except UserError as error:
        raise UserError(f"{error} A report needs {_KINDS}.") from error


def _csv_rows(path: Path) -> Iterator[Figures]:
    with open_table(path, dict.fromkeys(exports.COLUMNS["costs"], ()), ["node", "step"]) as table:
        for line, cells in table.rows():
            node = cells.pop("node")
            figures = {name: table.number(cell, line) for name, cell in cells.items() if cell}
            if not all(0 <= value <= 1e18 for value in figures.values()):
                raise table.error(line, "a figure is negative or not finite. Correct it")
            yield {"node": node, **figures}


def _ask_fleet(operator: Operator, test: Path | None) -> Run:
    with operator.remote() as remote:
        return _fleet_run(remote.records, remote.status().history, remote.model, test)


def _read_database(path: Path, test: Path | None) -> Run:
    try:
        with reading(path) as summaries:
            database = summaries.database
            if database.execute("PRAGMA user_version").fetchone()[0] > len(MIGRATIONS):
                raise UserError(f"A later release wrote {path}. Upgrade EdgeDetect.")
            records = Records(database, Retention())

            def model(digest: str) -> Model:
                checkpoint = records.checkpoint(digest)
                assert checkpoint
                return read_checkpoint(checkpoint).model

            return _fleet_run(
                lambda table: exports.rows(database, table), records.history(), model, test
            )
    except (sqlite3.Error, msgspec.DecodeError, RejectedError) as error:
        raise UserError(
            f"Cannot read {path} as an aggregator's records: {error}. "
            "If it is one, run this as its owner, or name the operator's fleet folder."
        ) from error


def _fleet_run(
    rows: Callable[[exports.Table], Iterable[exports.Row]],
    history: list[StoredModel],
    model: Callable[[str], Model],
    test: Path | None,
) -> Run:
    """Since the last rollback, which starts the steps anew."""
    rounds = newest(rows("rounds"))
    lineage = rounds[-1]["lineage"] if rounds else None
    run = Run(kind="fleet", costs=newest(rows("costs"), lineage), rounds=newest(rounds, lineage))
    models = {each.step: each.digest for each in history if each.lineage == lineage}
    if test and models:
        latest = model(models[max(models)])
        curve = Curve(latest, 1)
        curve.weights = {step: model(digest).weights for step, digest in models.items()}
        data = load_dataset([test], like=latest)
        run.classes, run.evaluation = latest.classes, curve.evaluate(data, test.name)
    return run
