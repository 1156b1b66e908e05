"""Runs one function over many items on every core, as if it had run them one after another."""

import ctypes
import io
import logging
import multiprocessing
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from itertools import islice
from logging.handlers import QueueHandler
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

import psutil

from edgedetect_shared.errors import UserError
from edgedetect_shared.system.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")

# For each worker. The others go on for this many items while one is busy with a long one.
_ITEMS_AHEAD = 64
_PATIENCE_SECONDS = 1
_SET_PARENT_DEATH_SIGNAL = 1

# In a worker, the function that it runs and the log records of its current item.
_work: Callable[[Any], Any]
_records: SimpleQueue[logging.LogRecord] = SimpleQueue()


class _Outcome(NamedTuple):
    result: Any
    error: UserError | OSError | None
    records: list[logging.LogRecord]


def in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item], bytes_each: int
) -> Iterator[Result]:
    """Results, log lines and errors come in the order of the items.

    There are no more workers than the free memory has room for, at `bytes_each`. They are forked,
    so only items and results are pickled, and the caller must have no other threads.
    """
    room = psutil.virtual_memory().available // bytes_each
    if (workers := min(len(os.sched_getaffinity(0)), len(items), room)) < 2:
        yield from map(work, items)
        return
    others = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("fork"), _start, (work,))
    futures = (pool.submit(_run, item) for item in items)
    try:
        ahead = deque(islice(futures, workers * _ITEMS_AHEAD))
        for item in items:
            yield _result(ahead.popleft(), str(item))
            ahead.extend(islice(futures, 1))
    except BrokenProcessPool as error:
        raise UserError(
            "A worker process was killed, probably because memory ran out. To use only one "
            "worker, put `taskset -c 0` before the command."
        ) from error
    finally:
        # After an error or an interrupt, nobody wants the items that are under way.
        for worker in set(multiprocessing.active_children()) - others:
            worker.kill()
        pool.shutdown()


def _result(future: Future[_Outcome], title: str) -> Any:
    if not wait([future], _PATIENCE_SECONDS).done:
        with progress_bar(title):
            wait([future])
    result, error, records = future.result()
    for record in records:
        logging.getLogger(record.name).handle(record)
    if error:
        raise error
    return result


def _start(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    # The parent answers an interrupt, and a worker never outlives it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    # Only the parent writes to the terminal, so no worker draws a progress bar.
    sys.stderr = io.StringIO()
    logging.getLogger().handlers = [QueueHandler(_records)]


def _run(item: Any) -> _Outcome:
    result = error = None
    try:
        result = _work(item)
    except (UserError, OSError) as raised:
        error = raised
    return _Outcome(result, error, [_records.get() for _ in range(_records.qsize())])
