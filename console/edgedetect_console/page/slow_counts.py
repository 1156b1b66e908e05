"""Keeps a screen from waiting for a count of very many incidents, as on a cold or slow disk."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Generic, TypeVar

# From the start of a request. It leaves time to draw the screen within a fifth of a second.
PATIENCE_SECONDS = 0.12
# An open page asks again every five seconds, so an older result belongs to an earlier visit.
FRESH_SECONDS = 30
MAX_RUNNING, MAX_REMEMBERED = 3, 32

Result = TypeVar("Result")


@dataclass
class _Count(Generic[Result]):
    running: Future[Result] | None = None
    latest: Result | None = None
    finished_at: float = 0.0


class SlowCounts(Generic[Result]):
    """A count that outlasts its request goes on, and the same screen's next renewal shows it."""

    def __init__(self) -> None:
        self._counts: dict[Hashable, _Count[Result]] = {}
        self._lock, self._running = threading.Lock(), 0
        self._threads = ThreadPoolExecutor(MAX_RUNNING, "counting")

    def result(self, key: Hashable, work: Callable[[], Result], asked_at: float) -> Result | None:
        """That of `work` if it is quick, or else a recent one for the same key, if there is any.

        `asked_at` is when the request began, by the monotonic clock.
        """
        with self._lock:
            # It moves to the end, so that the least recently wanted is forgotten first.
            count = self._counts[key] = self._counts.pop(key, _Count())
            if len(self._counts) > MAX_REMEMBERED:
                del self._counts[next(iter(self._counts))]
            if (not count.running or count.running.done()) and self._running < MAX_RUNNING:
                self._running += 1
                count.running = self._threads.submit(self._run, count, work)
            running = count.running
        if running and not running.done():
            wait([running], max(asked_at + PATIENCE_SECONDS - time.monotonic(), 0))
        if running and running.done() and (error := running.exception()):
            raise error
        return count.latest if time.monotonic() - count.finished_at < FRESH_SECONDS else None

    def _run(self, count: _Count[Result], work: Callable[[], Result]) -> Result:
        try:
            result = work()
            count.latest, count.finished_at = result, time.monotonic()
            return result
        finally:
            with self._lock:
                self._running -= 1
