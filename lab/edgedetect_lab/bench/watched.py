"""Runs a contestant of many processes in a private network, and watches what it takes."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from edgedetect_lab.demo.processes import Processes, python

# Reading the memory of hundreds of processes takes time from them, so it gets this share at most.
SAMPLING_SHARE, SAMPLE_SECONDS = 0.02, 0.2
_NETWORK = "private network"


class Watched:
    """`peak_bytes` is the most that all the processes held at once, with shared pages split."""

    def __init__(self, processes: Processes) -> None:
        self.processes, self.peak_bytes = processes, 0
        self._network = processes.running[_NETWORK].pid
        self._began, self._sample_due = time.monotonic(), 0.0
        self._seen: set[psutil.Process] = set()
        self._peaks: dict[str, int] = {}

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    def start(self, name: str, command: Sequence[str], may_end: bool = True) -> None:
        self.processes.start(name, command, self._network)
        if may_end:
            self.processes.may_end.add(name)

    def has_ended(self, name: str) -> bool:
        return self.processes.running[name].poll() is not None

    def listens_on(self, port: int) -> bool:
        tables = (Path(f"/proc/{self._network}/net/{name}") for name in ("tcp", "tcp6"))
        rows = (line.split() for t in tables if t.exists() for line in t.read_text().splitlines())
        return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)

    def wait_until(self, condition: Callable[[], object], limit: float) -> bool:
        """False if `limit` seconds since the start have passed first."""

        def is_over() -> bool:
            self._sample()
            return bool(condition()) or self.seconds > limit

        self.processes.wait_until(is_over, "the contestant", 2 * limit)
        return bool(condition())

    def traffic_bytes(self) -> int:
        """All the IP packets in the private network so far."""
        lines = Path(f"/proc/{self._network}/net/dev").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.split()[0] == "lo:")

    def resident_peak(self, name: str) -> int:
        """The most that this process and its children were seen to hold, shared pages and all."""
        return self._peaks.get(name, 0)

    def end_descendants(self) -> None:
        """Ray and Flower start processes outside their parent's group."""
        self._sample_due = 0
        self._sample()
        self.processes.stop(*(self.processes.running.keys() - {_NETWORK}))
        for process in self._seen:
            with suppress(psutil.Error):
                process.kill()

    def _sample(self) -> None:
        if (began := time.monotonic()) < self._sample_due:
            return
        cpu_before, total = time.process_time(), 0
        for name, root in self.processes.running.items():
            resident = 0
            for process in _family(root.pid) if name != _NETWORK and root.poll() is None else ():
                with suppress(psutil.Error, OSError, IndexError):
                    self._seen.add(psutil.Process(process))
                    lines = Path(f"/proc/{process}/smaps_rollup").read_text().splitlines()
                    resident += 1024 * int(lines[1].split()[1])
                    total += 1024 * int(lines[2].split()[1])
            self._peaks[name] = max(self.resident_peak(name), resident)
        self.peak_bytes = max(self.peak_bytes, total)
        spent = time.process_time() - cpu_before
        self._sample_due = began + max(SAMPLE_SECONDS, spent / SAMPLING_SHARE)


def _family(pid: int) -> Iterator[int]:
    yield pid
    with suppress(OSError):
        for children in list(Path(f"/proc/{pid}/task").glob("*/children")):
            with suppress(OSError):
                for child in children.read_text().split():
                    yield from _family(int(child))


@contextmanager
def watching(folder: Path) -> Iterator[Watched]:
    with Processes(folder) as processes:
        processes.start(_NETWORK, python("edgedetect_lab.demo.namespace"))
        processes.wait_until(lambda: processes.output(_NETWORK), "a private network", 60)
        watched = Watched(processes)
        try:
            yield watched
        finally:
            watched.end_descendants()
