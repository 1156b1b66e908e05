"""Child processes that do not outlive their parent, however it ends."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from edgedetect_lab.demo.namespace import join_private_network
from edgedetect_lab.demo.preloaded import Copy, die_with_parent, preloading_command
from edgedetect_shared.errors import UserError

STOP_SECONDS = 10
POLL_SECONDS = 0.02
_PRELOADED = "preloaded agent"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def python(module: str, *arguments: object) -> list[str]:
    return [sys.executable, "-P", "-m", module, *map(str, arguments)]


def ending(status: int) -> str:
    if status == -signal.SIGKILL:
        return "was killed, as the kernel does when memory runs out"
    return f"ended with status {status}" if status >= 0 else f"ended on signal {-status}"


def exit_on_signals() -> None:
    """So that a request to stop unwinds the stack, which ends the children and removes files."""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))


class Processes:
    """Each writes NAME.out and NAME.log in `folder`, and leads a process group of its own."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.running: dict[str, subprocess.Popen[bytes] | Copy] = {}
        self.may_end: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A second Ctrl-C must not cut this short.
        held = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            self.stop(*self.running.keys() - {_PRELOADED})
            if _PRELOADED in self.running:
                self.stop(_PRELOADED)
                self._preloaded.close()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, held)

    def start(
        self,
        name: str,
        command: Sequence[str],
        network: int | None = None,
        stdin: int = subprocess.DEVNULL,
    ) -> None:
        """`network` is a process whose private network this one joins."""

        def prepare() -> None:
            if network:
                join_private_network(network)
            die_with_parent()

        # The children are not the service that a supervisor of ours may be waiting on.
        ours = "NOTIFY_SOCKET", "RUNTIME_DIRECTORY"
        environment = {key: value for key, value in os.environ.items() if key not in ours}
        with self._file(name, "out").open("ab") as out, self._file(name, "log").open("ab") as log:
            self.running[name] = subprocess.Popen(
                command,
                stdin=stdin,
                stdout=out,
                stderr=log,
                env=environment,
                process_group=0,
                preexec_fn=prepare,
            )

    def preload_agent(self, network: int | None) -> None:
        self._preloaded, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self.start(_PRELOADED, preloading_command("agent"), network, theirs.fileno())

    def fork_agent(self, name: str, config: Path) -> None:
        with self._file(name, "out").open("ab") as out, self._file(name, "log").open("ab") as log:
            arguments, streams = ["agent", "--config", str(config)], (out, out, log)
            try:
                copy = Copy(self._preloaded, name, arguments, [each.fileno() for each in streams])
            except ChildProcessError:
                self.running[_PRELOADED].wait()
                self.check()
                raise
            self.running[name] = copy

    def stop(self, *names: str, how: signal.Signals = signal.SIGTERM) -> None:
        processes = [self.running.pop(name) for name in names]
        for process in processes:
            process.send_signal(how)
        deadline = time.monotonic() + STOP_SECONDS
        for process in processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _file(self, name: str, suffix: str) -> Path:
        return self._folder / f"{name}.{suffix}"

    def output(self, name: str) -> list[str]:
        """Its whole lines so far."""
        return self._file(name, "out").read_text().split("\n")[:-1]

    def log(self, name: str) -> str:
        return self._file(name, "log").read_text()

    def check(self) -> None:
        for name, process in self.running.items():
            if (status := process.poll()) is not None and name not in self.may_end:
                last = " ".join(self.log(name).splitlines()[-2:])
                raise UserError(f"{name} {ending(status)}. {last}".rstrip())

    def wait_until(self, condition: Callable[[], object], what: str, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not condition():
            self.check()
            if time.monotonic() > deadline:
                raise UserError(f"Gave up after waiting {seconds:g} s for {what}.")
            time.sleep(POLL_SECONDS)
