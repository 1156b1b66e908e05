"""Repairs the node's databases at the start, and notices when one is damaged or deleted later.

Several processes have each file open, so a repair has to wait for the agent to start again.
"""

import logging
import sqlite3
import threading
import time
from contextlib import suppress
from pathlib import Path

from edgedetect_agent.storage.layouts import LAYOUTS
from edgedetect_shared.errors import UserError
from edgedetect_shared.system import damage, repair

POLL_SECONDS = 1
# A check reads the whole file, and a repair that failed is tried again by a restart.
CHECK_SECONDS, RETRY_SECONDS = 60, 600

log = logging.getLogger(__name__)


class StateWatch:
    """`notice` is what the operator should know, or None."""

    def __init__(self, state_dir: Path) -> None:
        self.needs_restart = False
        self.notice: str | None = None
        self._state_dir, self._paths = state_dir, [state_dir / name for name in LAYOUTS]
        self._inodes: dict[Path, int] = {}
        self._unrepaired: set[Path] = set()
        self._check_at = dict.fromkeys(self._paths, 0.0)
        self._retry_at = time.monotonic() + RETRY_SECONDS
        self._stopping = threading.Event()

    def repair(self) -> None:
        """With the folder locked, and before anything opens the files."""
        for path in self._paths:
            try:
                repair.repair_if_damaged(path, LAYOUTS[path.name])
            except (OSError, sqlite3.DatabaseError, UserError) as error:
                log.error(f"Detection continues, but {path} cannot be repaired yet: {error}.")
                if path.exists():
                    self._unrepaired.add(path)

    def start(self) -> None:
        """Once the files have been opened."""
        self._look()
        threading.Thread(target=self._work, name="state watch", daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()

    def _work(self) -> None:
        while not (self._stopping.wait(POLL_SECONDS) or self.needs_restart):
            self._look()

    def _look(self) -> None:
        for path in self._paths:
            with suppress(OSError):
                self.needs_restart |= self._is_gone(path) or self._is_due_for_repair(path)
        waiting = [
            f"{path.name} is damaged and has not been repaired yet" for path in self._unrepaired
        ]
        self.notice = "; ".join(waiting + damage.notices(self._state_dir)) or None

    def _is_gone(self, path: Path) -> bool:
        """Another process may already have made a new file in its place."""
        inode = path.stat().st_ino if path.exists() else None
        if inode and path not in self._inodes and path.stat().st_size:
            self._inodes[path] = inode
            repair.remember_existence(path)
        if self._inodes.get(path, inode) == inode:
            return False
        with suppress(OSError):
            repair.record_deletion(path)
        return True

    def _is_due_for_repair(self, path: Path) -> bool:
        now, mark = time.monotonic(), damage.suspect_mark(path)
        if path not in self._unrepaired:
            if now < self._check_at[path] or not mark.exists():
                return False
            self._check_at[path] = now + CHECK_SECONDS
            mark.unlink()
            if not repair.find_damage(path, LAYOUTS[path.name]):
                return False
            self._unrepaired.add(path)
            self._retry_at = now
        needed = path.stat().st_size + repair.SPARE_BYTES
        return now >= self._retry_at and damage.has_room(self._state_dir, needed)
