"""SQLite files with a format version, which migrations raise."""

import os
import sqlite3
from collections.abc import Sequence
from pathlib import Path

from edgedetect_shared.errors import UserError

# Long enough for another process's commit to reach a slow SD card.
BUSY_SECONDS = 30


def open_database(
    path: Path, migrations: Sequence[str], read_only: bool = False
) -> sqlite3.Connection:
    """Open a SQLite file whose format version is the number of migration scripts run on it."""
    try:
        if read_only:
            database = open_for_reading(path)
        elif path.exists() and not os.access(path, os.W_OK):
            # SQLite would open it all the same, and refuse to write even once the disk is mended.
            refusal = sqlite3.OperationalError("it is read-only")
            refusal.sqlite_errorcode = sqlite3.SQLITE_READONLY
            raise refusal
        else:
            database = sqlite3.connect(path, timeout=BUSY_SECONDS)
            database.execute("PRAGMA journal_mode = WAL")
            database.execute("PRAGMA synchronous = FULL")
        while (version := format_version(database)) < len(migrations):
            _migrate(database, version, migrations[version])
    except sqlite3.DatabaseError as error:
        raise UserError(
            f"Cannot open {path}: {error}. Check its owner and the free disk space. If it is "
            "damaged, start its service, which repairs it and keeps what can be read, or restore "
            "it from a backup."
        ) from error
    if version > len(migrations):
        database.close()
        raise UserError(
            f"{path} has format version {version}, and this release reads up to "
            f"{len(migrations)}. Upgrade EdgeDetect."
        )
    return database


def open_for_reading(path: Path) -> sqlite3.Connection:
    """Also on a full or read-only disk, where SQLite cannot make the files that it locks."""
    uri = f"{path.absolute().as_uri()}?mode=ro"
    database = sqlite3.connect(uri, timeout=BUSY_SECONDS, uri=True)
    try:
        format_version(database)
    except sqlite3.OperationalError as error:
        database.close()
        if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
            raise
        # Nobody can write to the file now, so it needs no locks.
        option = "vfs=unix-none" if Path(f"{path}-wal").exists() else "immutable=1"
        database = sqlite3.connect(f"{uri}&{option}", uri=True)
        database.execute("PRAGMA locking_mode = EXCLUSIVE")
    return database


def format_version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _migrate(database: sqlite3.Connection, version: int, script: str) -> None:
    with database:
        database.execute("BEGIN IMMEDIATE")
        # Another process may have run the script while this one waited for the lock.
        if format_version(database) == version:
            statement = ""
            for part in script.split(";"):
                statement += f"{part};"
                if sqlite3.complete_statement(statement):
                    database.execute(statement)
                    statement = ""
            database.execute(f"PRAGMA user_version = {version + 1}")
