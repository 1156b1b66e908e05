"""Starts agents by forking, which spares each of them half a second of loading Python's modules.

One preloaded process holds the daemon's modules, and another the worker's, so a copy has no more
in memory than if it had been started afresh. It has no less either: a fork does not inherit the
pages of mapped files, so the copy reads each one that its parent had resident.
"""

import ctypes
import json
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from edgedetect_shared.system.child import Child

# The module whose `main` each copy runs comes first.
MODULES = {
    "agent": (
        "edgedetect.cli",
        "edgedetect.commands.agent",
        "edgedetect_agent.daemon.restarts",
        "edgedetect_console.checks",
        "edgedetect_console.node.link",
    ),
    "worker": ("edgedetect_agent.federation.worker",),
}
_SET_DEATH_SIGNAL, _SET_NAME = 1, 15
_PAGE = os.sysconf("SC_PAGE_SIZE")
_prctl = ctypes.CDLL(None).prctl


def die_with_parent() -> None:
    _prctl(_SET_DEATH_SIGNAL, signal.SIGKILL)


def preloading_command(kind: str) -> list[str]:
    """Its standard input must be the other end of the socket that `Copy` is given."""
    return [sys.executable, "-P", "-m", "edgedetect_lab.demo.preloaded", kind]


class Copy:
    """Stands in for a Popen. The preloaded process reports its id, and later its exit status."""

    def __init__(
        self, preloaded: socket.socket, name: str, arguments: Sequence[str], streams: Sequence[int]
    ) -> None:
        self._reports, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs, suppress(ConnectionError):
            request = json.dumps([name, *arguments]).encode()
            socket.send_fds(preloaded, [request], [*streams, theirs.fileno()])
        if not (pid := self._reports.recv(32)):
            raise ChildProcessError(f"the process that was to start {name} has ended")
        self.pid = int(pid)
        self.returncode: int | None = None

    def poll(self) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            if not select.select([self._reports], [], [], timeout)[0]:
                raise subprocess.TimeoutExpired(str(self.pid), timeout or 0)
            # Without a report, the preloaded process has died and taken its copies along.
            self.returncode = int(self._reports.recv(32) or -signal.SIGKILL)
            self._reports.close()
        return self.returncode

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)


def _fork_workers_too() -> None:
    workers, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with theirs:
        subprocess.Popen(
            preloading_command("worker"), stdin=theirs.fileno(), preexec_fn=die_with_parent
        )

    def launch(_module: str, channel: int) -> Copy:
        return Copy(workers, "worker", [], [channel, 1, 2])

    Child.launch = staticmethod(launch)


def _resident_file_pages() -> list[int]:
    pages: list[int] = []
    with Path("/proc/self/pagemap").open("rb", buffering=0) as page_map:
        for line in Path("/proc/self/maps").read_text().splitlines():
            span, rights, _, _, inode, *_ = line.split()
            if inode != "0" and rights.startswith("r"):
                start, end = (int(each, 16) for each in span.split("-"))
                size, place = (end - start) // _PAGE * 8, start // _PAGE * 8
                entries = memoryview(os.pread(page_map.fileno(), size, place)).cast("Q")
                pages += (start + n * _PAGE for n, entry in enumerate(entries) if entry >> 63)
    return pages


def _fork_on_request() -> None:
    """It returns only in a copy, which then has the streams and arguments that were asked for."""
    requests, pages = socket.socket(fileno=os.dup(0)), _resident_file_pages()
    reports: dict[int, socket.socket] = {}

    def report_endings(*_: object) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                with suppress(KeyError, OSError), reports.pop(ended[0]) as report:
                    report.send(b"%d" % os.waitstatus_to_exitcode(ended[1]))

    signal.signal(signal.SIGCHLD, report_endings)
    while True:
        request, descriptors, _, _ = socket.recv_fds(requests, 65_536, 4)
        if not request:
            sys.exit()
        *streams, report = descriptors
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGCHLD})
        if not (pid := os.fork()):
            break
        reports[pid] = socket.socket(fileno=report)
        with suppress(OSError):
            reports[pid].send(b"%d" % pid)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGCHLD})
        for stream in streams:
            os.close(stream)
    die_with_parent()
    os.setpgid(0, 0)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGCHLD})
    for inherited in (requests, socket.socket(fileno=report), *reports.values()):
        inherited.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.argv = json.loads(request)
    _prctl(_SET_NAME, sys.argv[0].encode())
    for page in pages:
        ctypes.string_at(page, 1)
    # A user's method may draw from NumPy's global generator, which all the copies would share.
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()


if __name__ == "__main__":
    # The command line sets this before NumPy is loaded, which here would be too late.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if sys.argv[1] == "agent":
        _fork_workers_too()
    program, *_ = map(import_module, MODULES[sys.argv[1]])
    _fork_on_request()
    program.main()
