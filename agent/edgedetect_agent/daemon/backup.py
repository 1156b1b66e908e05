"""Backs up and restores what a node has learnt: its incidents, labels, samples and devices.

A backup is a ZIP archive of two SQLite files. It leaves out the key share, the state of training
and the privacy budget, because an older copy of any of those would weaken the node's privacy.
"""

import os
import shutil
import sqlite3
import tempfile
import time
import zlib
from contextlib import closing, suppress
from itertools import pairwise
from pathlib import Path
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from edgedetect_agent.storage import devices, node_store
from edgedetect_shared.errors import UserError
from edgedetect_shared.system import outputs
from edgedetect_shared.system.database import BUSY_SECONDS, open_database
from edgedetect_shared.system.durable import replacing
from edgedetect_shared.system.locking import lock

MIGRATIONS = {each.FILE_NAME: each.MIGRATIONS for each in (node_store, devices)}
# Checked files wait in the first folder until no agent runs. What they replace goes to the second.
WAITING_FOLDER, REPLACED_FOLDER = "restore", "before-restore"
# The replaced files of this many restores are kept.
KEPT_RESTORES = 5
# Many times what a node's stores hold at their own limits.
MAX_DATABASE_BYTES = 4 << 30
POLL_SECONDS = 1.0
# Longer than systemd gives the agent to stop.
RESTART_SECONDS = 90
_UNREADABLE = (BadZipFile, zlib.error, EOFError, RuntimeError, sqlite3.DatabaseError)


def back_up(state_dir: Path, output: Path) -> None:
    """Each database is copied as of one moment, and the agent's writes do not wait for that."""
    outputs.BACKUP.check(output)
    with (
        replacing(output, mode=0o600) as file,
        ZipFile(file.buffer, "w", ZIP_DEFLATED, compresslevel=1) as archive,
        tempfile.TemporaryDirectory(dir=output.parent, prefix=".backup-") as scratch,
    ):
        for name in MIGRATIONS:
            if (state_dir / name).exists():
                _copy_database(state_dir / name, Path(scratch, name))
                archive.write(Path(scratch, name), name)


def _copy_database(source: Path, copy: Path) -> None:
    copy.touch(mode=0o600)
    try:
        with closing(sqlite3.connect(source, timeout=BUSY_SECONDS)) as database:
            # Unlike a copy of its pages, this leaves out whatever was deleted.
            database.execute("VACUUM INTO ?", (str(copy),))
    except sqlite3.DatabaseError as error:
        raise UserError(f"Cannot back up {source}: {error}. No file was changed.") from error


def restore(backup: Path, state_dir: Path) -> bool:
    """Returns False if a running agent has not yet restarted with it."""
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    waiting, owner = state_dir / WAITING_FOLDER, state_dir.stat()
    with tempfile.TemporaryDirectory(dir=state_dir, prefix=".restore-") as scratch:
        (checked := Path(scratch, WAITING_FOLDER)).mkdir(mode=0o700)
        _unpack(backup, checked)
        if os.geteuid() == 0:
            for path in (checked, *checked.iterdir()):
                os.chown(path, owner.st_uid, owner.st_gid)
        shutil.rmtree(waiting, ignore_errors=True)
        _keep_earlier_replaced_files(state_dir)
        checked.rename(waiting)
    deadline = time.monotonic() + RESTART_SECONDS
    while not finish_restore(state_dir):
        if time.monotonic() > deadline:
            return False
        time.sleep(POLL_SECONDS)
    return True


def _keep_earlier_replaced_files(state_dir: Path) -> None:
    """Someone who restores the wrong backup, and then another, still has the original files."""
    names = [REPLACED_FOLDER, *(f"{REPLACED_FOLDER}.{n}" for n in range(1, KEPT_RESTORES))]
    folders = [state_dir / name for name in names]
    if folders[0].exists():
        shutil.rmtree(folders[-1], ignore_errors=True)
        for newer, older in reversed(list(pairwise(folders))):
            if newer.exists():
                newer.rename(older)


def _unpack(backup: Path, folder: Path) -> None:
    try:
        with ZipFile(backup) as archive:
            if node_store.FILE_NAME not in archive.namelist():
                raise BadZipFile(f"it contains no {node_store.FILE_NAME}")
            for name in MIGRATIONS.keys() & archive.namelist():
                if archive.getinfo(name).file_size > MAX_DATABASE_BYTES:
                    raise BadZipFile(f"its {name} is over {MAX_DATABASE_BYTES >> 30} GB")
                (path := Path(archive.extract(name, folder))).chmod(0o600)
                _check(path)
    except _UNREADABLE as error:
        raise UserError(
            f"{backup} is damaged, or was not made by `edgedetect backup`: {error}. "
            "Nothing was changed."
        ) from error


def _check(path: Path) -> None:
    with closing(sqlite3.connect(path)) as database:
        (verdict,) = database.execute("PRAGMA quick_check").fetchone()
        if verdict != "ok" or not database.execute("PRAGMA user_version").fetchone()[0]:
            raise sqlite3.DatabaseError(f"its {path.name} fails the integrity check")
    open_database(path, MIGRATIONS[path.name]).close()
    with path.open("rb") as file:
        os.fsync(file.fileno())


def finish_restore(state_dir: Path, wait_seconds: float = 0) -> bool:
    """Put waiting files in place, unless an agent runs. A crash leaves the rest for next time."""
    waiting = state_dir / WAITING_FOLDER
    if not waiting.is_dir():
        return True
    try:
        held = lock(state_dir, wait_seconds)
    except UserError:
        return False
    with held:
        if waiting.is_dir():
            _adopt_fleet_model_again(state_dir)
            for path in list(waiting.iterdir()):
                _set_aside(state_dir / path.name)
                path.rename(state_dir / path.name)
            waiting.rmdir()
    return True


def _set_aside(database: Path) -> None:
    folder, owner = database.parent / REPLACED_FOLDER, database.parent.stat()
    folder.mkdir(mode=0o700, exist_ok=True)
    if os.geteuid() == 0:
        os.chown(folder, owner.st_uid, owner.st_gid, follow_symlinks=False)
    names = [database.name + suffix for suffix in ("", "-wal", "-shm")]
    if database.exists():
        for name in names:
            (folder / name).unlink(missing_ok=True)
    for name in names:
        if (path := database.with_name(name)).exists():
            path.rename(folder / name)


def _adopt_fleet_model_again(state_dir: Path) -> None:
    """The backup holds the fleet's model of its day, which may have been rolled back since."""
    if (path := state_dir / "fleet.db").exists():
        # A damaged file is the worker's to report, and must not keep the agent from starting.
        with (
            suppress(sqlite3.DatabaseError),
            closing(sqlite3.connect(path, timeout=BUSY_SECONDS)) as database,
            database,
        ):
            database.execute("DELETE FROM saves WHERE key = 'adoption'")
