"""Finds damage in a SQLite file, and replaces the file by a copy of all that can be read of it."""

import logging
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from edgedetect_shared.system import damage
from edgedetect_shared.system.database import format_version, open_database, open_for_reading

log = logging.getLogger(__name__)

# Beside the copy itself, for its journal.
SPARE_BYTES = 1 << 20
# Past a page that cannot be read, the step to the next row that is tried doubles this often.
_TRIES_AT_EACH_STEP = 256
_LARGEST_ROW_ID = 2**63 - 1
_JOURNALS = "-wal", "-shm"

Row = dict[str, Any]


class _DamagedRowError(ValueError):
    pass


class DatabaseLayout(NamedTuple):
    """SQLite checks a file's structure, but not the content of its rows.

    `row_checks` has a function for some tables, which raises one of `damage.UNREADABLE` for a
    damaged row. The script `after_loss` makes the remaining rows agree with each other again.
    """

    migrations: Sequence[str]
    row_checks: Mapping[str, Callable[[Row], object]]
    after_loss: str = ""


def find_damage(path: Path, layout: DatabaseLayout, only_table: str | None = None) -> str | None:
    """What is wrong with the file's content. It changes nothing, and others may have it open."""
    try:
        with closing(open_for_reading(path)) as database:
            # A file of a later release is not damaged, and opening it says so.
            if not 0 < format_version(database) <= len(layout.migrations):
                return None
            if not only_table:
                (verdict,) = database.execute("PRAGMA integrity_check(1)").fetchone()
                if verdict != "ok":
                    return str(verdict).splitlines()[-1]
            for table in layout.row_checks.keys() & _tables(database):
                if only_table in (None, table):
                    _check_rows(database, table, layout)
    except (sqlite3.DatabaseError, *damage.UNREADABLE) as error:
        return str(error) if damage.is_damage(error) else None
    return None


def repair_if_damaged(path: Path, layout: DatabaseLayout, only_table: str | None = None) -> None:
    """Only for the file's owner, before it opens the file. It also notices a deleted one."""
    _put_in_place(path)
    if not (path.exists() and path.stat().st_size):
        if _made_mark(path).exists():
            record_deletion(path)
    elif problem := find_damage(path, layout, only_table):
        kept = _write_copy(path, layout)
        what = f"was damaged, and was repaired on {_today()} with {kept:,} rows kept"
        damage.record(path, what)
        _draft(path).rename(_finished_copy(path))
        _put_in_place(path)
        aside = path.parent / damage.FOLDER_NAME
        log.error(f"{path} {what}. The damaged file is in {aside}. The fault was: {problem}.")
    with suppress(OSError):
        damage.suspect_mark(path).unlink()


def remember_existence(path: Path) -> None:
    """Once the file has been made, so that its absence can be told from a first start."""
    if not (mark := _made_mark(path)).exists():
        with suppress(OSError):
            mark.touch(mode=0o600)


def record_deletion(path: Path) -> None:
    what = f"was deleted, and was started afresh on {_today()}"
    log.error(f"{path} {what}.")
    damage.record(path, what)
    _made_mark(path).unlink(missing_ok=True)


def _today() -> str:
    return time.strftime("%Y-%m-%d")


def _made_mark(path: Path) -> Path:
    return path.with_name(f".{path.name}-made")


def _draft(path: Path) -> Path:
    return path.with_name(f".{path.name}-draft")


def _finished_copy(path: Path) -> Path:
    return path.with_name(f".{path.name}-repaired")


def _tables(database: sqlite3.Connection) -> list[str]:
    query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    return [name for (name,) in database.execute(query)]


def _check_rows(database: sqlite3.Connection, table: str, layout: DatabaseLayout) -> None:
    rows = database.execute(f"SELECT * FROM {table}")
    names = [column[0] for column in rows.description]
    for values in rows:
        _check_row(dict(zip(names, values, strict=True)), table, layout)


def _check_row(row: Row, table: str, layout: DatabaseLayout) -> None:
    try:
        layout.row_checks.get(table, bool)(row)
    except (sqlite3.DatabaseError, *damage.UNREADABLE) as error:
        raise _DamagedRowError(f"a row of the table {table} cannot be read") from error


def _write_copy(path: Path, layout: DatabaseLayout) -> int:
    """Returns the number of rows in it. It has the format version of the damaged file at first."""
    if not damage.has_room(path.parent, path.stat().st_size + SPARE_BYTES):
        raise OSError(f"{path.name} is damaged, and the disk has no room for a repaired copy")
    draft, kept = _draft(path), 0
    for suffix in ("", *_JOURNALS):
        Path(f"{draft}{suffix}").unlink(missing_ok=True)
    draft.touch(mode=0o600)
    with (
        _opened_leniently(path, layout) as source,
        closing(open_database(draft, layout.migrations[: format_version(source)])) as copy,
    ):
        # A journal would double the room that this takes, and an unfinished draft is thrown away.
        copy.execute("PRAGMA journal_mode = OFF")
        for table in _tables(copy):
            for row in _readable_rows(source, table):
                with suppress(sqlite3.IntegrityError, _DamagedRowError):
                    _check_row(row, table, layout)
                    places = ", ".join("?" * len(row))
                    copy.execute(f"INSERT INTO {table} VALUES ({places})", [*row.values()])
                    kept += 1
        copy.commit()
    with closing(open_database(draft, layout.migrations)) as copy:
        copy.executescript(layout.after_loss)
    return kept


@contextmanager
def _opened_leniently(path: Path, layout: DatabaseLayout) -> Iterator[sqlite3.Connection]:
    """If the first page is lost, with the list of tables on it, a new file's takes its place."""
    with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
        if _lists_its_tables(database, layout):
            yield database
            return
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".repair-") as scratch:
        new, mended = Path(scratch, "new"), Path(scratch, "mended")
        with closing(open_database(new, layout.migrations)) as database:
            (page_size,) = database.execute("PRAGMA page_size").fetchone()
        first_page = bytearray(new.read_bytes()[:page_size])
        # These bytes hold the number of pages. Without it, SQLite goes by the size of the file.
        first_page[28:32] = bytes(4)
        with suppress(FileNotFoundError):
            shutil.copyfile(f"{path}-wal", f"{mended}-wal")
        with shutil.copyfile(path, mended).open("r+b") as file:
            file.write(first_page)
        with closing(sqlite3.connect(mended)) as database, closing(sqlite3.connect(new)) as empty:
            yield database if _lists_its_tables(database, layout) else empty


def _lists_its_tables(database: sqlite3.Connection, layout: DatabaseLayout) -> bool:
    try:
        # With this, SQLite also reads a file that was cut short.
        database.execute("PRAGMA writable_schema = ON")
        if not 0 < (version := format_version(database)) <= len(layout.migrations):
            return False
        with closing(open_database(Path(":memory:"), layout.migrations[:version])) as expected:
            queries = [f"PRAGMA table_info({table})" for table in _tables(expected)]
            return all([*database.execute(each)] == [*expected.execute(each)] for each in queries)
    except (sqlite3.DatabaseError, UnicodeError):
        return False


def _readable_rows(database: sqlite3.Connection, table: str) -> Iterator[Row]:
    """Each is looked up by itself, so that a page that cannot be read costs only its own rows."""
    query = f"SELECT rowid, * FROM {table} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
    wanted = failures = 0
    while wanted <= _LARGEST_ROW_ID:
        try:
            found = database.execute(query, (wanted,))
            if (values := found.fetchone()) is None:
                return
        except (sqlite3.DatabaseError, UnicodeError):
            wanted, failures = wanted + (1 << failures // _TRIES_AT_EACH_STEP), failures + 1
        else:
            # A row that is out of order is damaged, and says nothing of where the next one is.
            failures = 0 if values[0] >= wanted else failures + 1
            wanted = max(values[0] + 1, wanted + (1 << failures // _TRIES_AT_EACH_STEP))
            names = [column[0] for column in found.description]
            yield dict(zip(names[1:], values[1:], strict=True))


def _put_in_place(path: Path) -> None:
    """After a crash, the next start takes up these steps wherever they stopped."""
    if not (copy := _finished_copy(path)).exists():
        return
    (folder := path.parent / damage.FOLDER_NAME).mkdir(mode=0o700, exist_ok=True)
    if path.exists():
        for suffix in _JOURNALS:
            (folder / f"{path.name}{suffix}").unlink(missing_ok=True)
    for suffix in ("", *_JOURNALS):
        with suppress(FileNotFoundError):
            os.utime(Path(f"{path}{suffix}").replace(folder / f"{path.name}{suffix}"))
    copy.rename(path)
