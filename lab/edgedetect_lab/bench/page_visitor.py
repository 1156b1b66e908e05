"""A logged-in visitor who times a page's screens."""

import itertools
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

import psutil

from edgedetect_aggregator.summaries import DAY
from edgedetect_console.page.login_links import LoginLinks
from edgedetect_lab.bench.processes import BenchmarkFigure
from edgedetect_shared.errors import UserError

# As a browser does while the page is still counting.
RENEWAL_SECONDS = 0.5

Choices = Sequence[Mapping[str, object]]


class Visitor:
    """`work` heads its figures, and `server` is the process whose CPU time is counted."""

    def __init__(self, work: str, server: psutil.Process, port: int, state_dir: Path) -> None:
        self._work, self._server, self._port, self._state_dir = work, server, port, state_dir
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", LoginLinks(state_dir).make(""))
            self._cookie = connection.getresponse().headers["Set-Cookie"].partition(";")[0]

    def time_screens(
        self, screens: Mapping[str, Sequence[str]], port: int | None = None
    ) -> Iterator[BenchmarkFigure]:
        """Each kind of screen starts with none of the databases in the kernel's cache."""
        for what, paths in screens.items():
            self._evict_databases()
            timings = [self._time(path, port or self._port) for path in paths]
            wall, whole, cpu = zip(*timings, strict=True)
            yield BenchmarkFigure(self._work, f"{what}, median", median(wall), "ms")
            yield BenchmarkFigure(self._work, f"{what}, slowest", max(wall), "ms")
            if whole != wall:
                yield BenchmarkFigure(self._work, f"{what}, with counts", max(whole), "ms")
            yield BenchmarkFigure(self._work, f"{what}, most CPU", max(cpu), "ms")

    def _evict_databases(self) -> None:
        for path in self._state_dir.glob("*.db"):
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    def _time(self, path: str, port: int) -> tuple[float, float, float]:
        """Milliseconds to the first answer, to one with its counts, and of the server's CPU."""
        used, start = self._cpu_seconds(), time.perf_counter()
        content = self._fetch(path, port)
        first = whole = time.perf_counter() - start
        while b'id="counting"' in content:
            time.sleep(RENEWAL_SECONDS)
            content, whole = self._fetch(path, port), time.perf_counter() - start
        return first * 1000, whole * 1000, (self._cpu_seconds() - used) * 1000

    def _fetch(self, path: str, port: int) -> bytes:
        with closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", path, headers={"Cookie": self._cookie})
            response = connection.getresponse()
            content = response.read()
        if response.status != 200:
            raise UserError(f"The page answered {path} with status {response.status}.")
        return content

    def _cpu_seconds(self) -> float:
        return float(sum(self._server.cpu_times()[:2]))


def searches(nodes: Sequence[str], addresses: Sequence[str], incidents: int) -> list[str]:
    """Each filter absent, matching most and matching few; from the newest and from far down."""
    now = int(time.time())
    options: list[Choices] = [
        [{}, *({"node": node} for node in nodes)],
        [{}, *({"address": address} for address in addresses)],
        [{}, {"class": "PortScan"}, {"class": "Bot"}],
        [{}, {"verdict": "unlabelled"}, {"verdict": "dismissed"}],
        [{}, {"period": "24h"}, {"start": now - 40 * DAY, "end": now - 30 * DAY}],
        [{}, {"before": incidents // 2}],
    ]
    return [
        f"/incidents?{urlencode([pair for each in choice for pair in each.items()])}"
        for choice in itertools.product(*options)
    ]
