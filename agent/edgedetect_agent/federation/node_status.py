"""The part of a node's status that changes by itself: the daemon's counts, and memory use."""

import logging
import os
import time

import msgspec

from edgedetect_agent.power.board import resident
from edgedetect_shared.protocol.constants import MAX_FACTS, Facts
from edgedetect_shared.system.facts import FROZEN_SECONDS

log = logging.getLogger(__name__)


class WorkerStatus(msgspec.Struct):
    """A worker hands this on when it goes on standby or wakes, so that no figure starts afresh."""

    daemon_pid: int | None = None
    from_daemon: Facts = {}
    heard_at: float = msgspec.field(default_factory=time.monotonic)
    worker_peak_bytes: int = 0
    earlier_dropped_messages: int = 0

    def take_note(self, note: bytes) -> bool:
        """From any thread. Returns whether the daemon's note announces a new incident."""
        try:
            status = msgspec.json.decode(note, type=Facts | None)
        except msgspec.DecodeError as error:
            log.warning("A status report could not be passed on: %s.", error)
            return False
        if status is not None:
            self.from_daemon, self.heard_at = status, time.monotonic()
        return status is None

    def memory(self) -> dict[str, float]:
        pids = {"worker": os.getpid()} | ({"daemon": self.daemon_pid} if self.daemon_pid else {})
        sizes = {
            f"{name}_{kind}_bytes": size
            for name, pid in pids.items()
            for kind, size in resident(pid).items()
        }
        # The kernel forgets a process's peak when it runs another program.
        self.worker_peak_bytes = max(self.worker_peak_bytes, sizes.get("worker_peak_bytes", 0))
        return {**sizes, "worker_peak_bytes": self.worker_peak_bytes}

    def facts(self, from_worker: Facts, dropped_messages: int = 0) -> Facts:
        dropped_messages += self.earlier_dropped_messages
        ours: Facts = {**from_worker, **self.memory(), "dropped_messages": dropped_messages}
        if self.daemon_pid and time.monotonic() - self.heard_at > FROZEN_SECONDS:
            ours |= {"frozen": True, "capturing": False}
        # The daemon's status fills the room that is left, and replaces none of the worker's facts.
        daemons = [(name, fact) for name, fact in self.from_daemon.items() if name not in ours]
        return ours | dict(daemons[: MAX_FACTS - len(ours)])
