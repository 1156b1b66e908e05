"""Where a daemon keeps its state machine's saves."""

import zlib
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from edgedetect_shared.errors import UserError
from edgedetect_shared.system.damage import suspect_mark
from edgedetect_shared.system.database import open_database
from edgedetect_shared.system.locking import lock
from edgedetect_shared.system.repair import (
    DatabaseLayout,
    Row,
    remember_existence,
    repair_if_damaged,
)

SAVES_TABLE = "CREATE TABLE saves (key TEXT PRIMARY KEY, value BLOB NOT NULL)"
SAVES_CHECKSUM = "ALTER TABLE saves ADD checksum INTEGER"
# A worker whose daemon was killed leaves within moments; its successor waits for that.
LOCK_SECONDS = 10
# Checking a larger file would delay every start, so that waits until somebody meets damage in it.
ALWAYS_CHECKED_BYTES = 64 << 20


def _checksum(key: str, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(str(key).encode()))


def _check_save(row: Row) -> None:
    """Format version 1 had no checksums."""
    if row.get("checksum") not in (None, _checksum(row["key"], row["value"])):
        raise ValueError("its checksum is wrong")


SAVES = DatabaseLayout(
    (SAVES_TABLE, SAVES_CHECKSUM),
    {"saves": _check_save},
    "DELETE FROM saves WHERE key = 'head' AND 'origin' NOT IN (SELECT key FROM saves)",
)


class Store:
    """A SQLite file that one process writes at a time, tied to one party of one fleet.

    Two holders on one file could each answer a different set.
    """

    def __init__(self, path: Path, owner: bytes, layout: DatabaseLayout = SAVES):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (lock_file := path.with_suffix(".lock")).exists():
            lock_file.touch(mode=0o600)
        refusal = f"Another process is using {path.parent}. Stop it, or use another state_dir."
        with ExitStack() as opened:
            opened.enter_context(lock(lock_file, LOCK_SECONDS, refusal))
            is_large = path.exists() and path.stat().st_size > ALWAYS_CHECKED_BYTES
            only_saves = is_large and not suspect_mark(path).exists()
            repair_if_damaged(path, layout, only_table="saves" if only_saves else None)
            path.touch(mode=0o600)
            self.database = opened.enter_context(closing(open_database(path, layout.migrations)))
            self.database.execute("PRAGMA journal_size_limit = 8000000")
            if self.get("owner") not in (None, owner):
                raise UserError(
                    f"{path} belongs to another fleet or node. Use the bundle that it was made "
                    "with, or move the file away to start afresh."
                )
            unchecked = self.database.execute("SELECT key, value FROM saves WHERE checksum IS NULL")
            self.commit(dict(unchecked) | {"owner": owner})
            remember_existence(path)
            self._path, self._inode, self._opened = path, path.stat().st_ino, opened.pop_all()

    def check_file(self) -> None:
        """Raises if the process must start again, because only a start repairs the file."""
        path = self._path
        if not path.exists() or path.stat().st_ino != self._inode:
            raise UserError(
                f"{path} was deleted or replaced. The service recovers from that when it next "
                "starts."
            )
        if suspect_mark(path).exists():
            raise UserError(
                f"{path} seems to be damaged. The service repairs it when it next starts."
            )

    def get(self, key: str) -> bytes | None:
        row = self.database.execute("SELECT value FROM saves WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def load(self) -> dict[str, bytes]:
        return dict(self.database.execute("SELECT key, value FROM saves"))

    def commit(self, saves: Mapping[str, bytes | None]) -> None:
        """Also commits whatever else was written to `database` since the last time."""
        with self.database:
            for key, value in saves.items():
                if value is None:
                    self.database.execute("DELETE FROM saves WHERE key = ?", (key,))
                else:
                    row = key, value, _checksum(key, value)
                    self.database.execute("REPLACE INTO saves VALUES (?, ?, ?)", row)

    def purge(self, keys: Iterable[str]) -> None:
        """Delete these, and leave no trace of anything deleted in the file or its journal."""
        self.database.execute("PRAGMA secure_delete = ON")
        self.commit(dict.fromkeys(keys))
        self.database.execute("VACUUM")
        self.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._opened.close()
