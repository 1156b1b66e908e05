"""A helper process that a daemon keeps running, and never waits for.

The child's standard input is a socket to its parent. The first packet holds its orders, and later
ones hold notes. The child answers with signs of life, and ends when the socket does.
"""

import contextlib
import ctypes
import logging
import os
import selectors
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, Protocol, TypeVar

import msgspec

from edgedetect_shared.system.backoff import Backoff
from edgedetect_shared.system.privileges import drop_capabilities

log = logging.getLogger(__name__)

MAX_NOTE_BYTES = 1 << 16
# A child reports progress between tasks. This allows for the longest one on a slow board whose
# capture takes most of the processor.
STALLED_SECONDS = 900
RESTART_SECONDS = (1, 60)
STOP_SECONDS = 3
SIGN_OF_LIFE_SECONDS = 5.0
# A tenth of a core when others want it: capture comes first, and incidents still get out.
NICENESS = 10
# Names the open file in which a child finds what it handed over when it changed its program.
_HANDOVER_VARIABLE = "EDGEDETECT_HANDOVER"

Orders = TypeVar("Orders")


def _command(module: str) -> list[str]:
    return [sys.executable, "-P", "-m", module]


class RunningChild(Protocol):
    def wait(self, timeout: float | None = None) -> int: ...
    def kill(self) -> None: ...


def _start_afresh(module: str, channel: int) -> RunningChild:
    return subprocess.Popen(_command(module), stdin=channel, stdout=subprocess.DEVNULL)


class Child:
    """The parent's end. `on_sign_of_life` gets the text that comes with each one."""

    # An experiment with many agents on one computer puts a quicker way here.
    launch: Callable[[str, int], RunningChild] = staticmethod(_start_afresh)

    def __init__(
        self,
        module: str,
        title: str,
        orders: object,
        on_sign_of_life: Callable[[str], None] = lambda text: None,
    ) -> None:
        self._module, self._title, self._on_sign_of_life = module, title, on_sign_of_life
        self._orders = msgspec.json.encode(orders, enc_hook=str)
        self._channel: socket.socket | None = None
        self._stopping = threading.Event()
        self._supervisor = threading.Thread(target=self._supervise, name=title, daemon=True)

    def start(self) -> None:
        self._supervisor.start()

    def stop(self) -> None:
        """Waits a few seconds at most. A child's state must be safe whenever it ends."""
        self._stopping.set()
        if self._channel:
            with contextlib.suppress(OSError):
                self._channel.shutdown(socket.SHUT_RDWR)
        if self._supervisor.is_alive():
            self._supervisor.join(STOP_SECONDS + 2)

    def healthy(self) -> bool:
        """A child that ends or stalls is replaced here, so only this thread's end is a fault."""
        return self._supervisor.is_alive()

    def tell(self, note: object) -> None:
        """The note is lost if the child is not running or not listening."""
        if channel := self._channel:
            with contextlib.suppress(OSError):
                channel.send(msgspec.json.encode(note))

    def _supervise(self) -> None:
        backoff = Backoff(*RESTART_SECONDS)
        while not self._stopping.is_set():
            started = time.monotonic()
            try:
                outcome = f"ended with status {self._run()}"
            except OSError as error:
                outcome = f"could not start: {error}"
            if time.monotonic() - started > backoff.longest:
                backoff.reset()
            pause = backoff.next_pause()
            if not self._stopping.is_set():
                log.warning(
                    "The %s %s. Detection continues, and the next attempt is in %d s.",
                    self._title,
                    outcome,
                    pause,
                )
            self._stopping.wait(pause)

    def _run(self) -> int:
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours:
            with theirs:
                ours.send(self._orders)
                child = Child.launch(self._module, theirs.fileno())
            ours.setblocking(False)
            self._channel = ours
            try:
                self._watch(ours)
            finally:
                self._channel = None
        try:
            return child.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            child.kill()
            return child.wait()

    def _watch(self, channel: socket.socket) -> None:
        """Until the child ends or stalls."""
        with selectors.DefaultSelector() as selector, contextlib.suppress(OSError):
            selector.register(channel, selectors.EVENT_READ)
            while not self._stopping.is_set() and selector.select(STALLED_SECONDS):
                if not (note := channel.recv(4096)):
                    return
                self._on_sign_of_life(note.decode())


class Parent:
    """The child's end. Making it lowers this process's priority."""

    def __init__(self) -> None:
        # The parent says when to stop, also when a terminal's Ctrl-C reaches the whole group.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        logging.basicConfig(level=logging.INFO, format="%(message)s")
        self._channel, self._sign_due = socket.socket(fileno=sys.stdin.fileno()), 0.0
        if descriptor := os.environ.pop(_HANDOVER_VARIABLE, None):
            with os.fdopen(int(descriptor), "rb") as file:
                self._orders, self._handover = msgspec.msgpack.decode(file.read())
        else:
            os.nice(NICENESS)
            self._orders, self._handover = self._channel.recv(MAX_NOTE_BYTES), None

    @property
    def pid(self) -> int:
        credentials = self._channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        return int.from_bytes(credentials[:4], sys.byteorder)

    def orders(self, kind: type[Orders]) -> Orders:
        """Taking them gives up all capabilities, so do it before starting any thread.

        The daemon's right to capture is inherited, and its children parse strangers' messages.
        """
        needed = [Path(sys.prefix), Path(__file__)]

        def note_path(_kind: type, text: str) -> Path:
            needed.append(Path(text))
            return needed[-1]

        orders = msgspec.json.decode(self._orders, type=kind, dec_hook=note_path)
        drop_capabilities(needed)
        return orders

    def become(self, module: str, handover: object) -> NoReturn:
        """Run another module in this same process, which gives back all of its memory.

        The process keeps its orders, its priority and its socket, and regains no capability.
        """
        # Conda's builds of Python lack `os.memfd_create`.
        descriptor = ctypes.CDLL(None).memfd_create(b"handover", 0)
        content = msgspec.msgpack.encode((self._orders, msgspec.msgpack.encode(handover)))
        os.pwrite(descriptor, content, 0)
        environment = os.environ | {_HANDOVER_VARIABLE: str(descriptor)}
        os.execve(sys.executable, _command(module), environment)

    def handed_over(self, kind: type[Orders]) -> Orders | None:
        """What was given to `become`, or None in a child that its parent has just started.

        It may be large, so it is given only once and not kept.
        """
        content, self._handover = self._handover, None
        return msgspec.msgpack.decode(content, type=kind) if content else None

    def listen(self, on_note: Callable[[bytes], None]) -> None:
        """In the background. The process ends at once when its parent hangs up."""

        def run() -> None:
            with contextlib.suppress(OSError):
                while note := self._channel.recv(MAX_NOTE_BYTES):
                    on_note(note)
            # All that was promised is on disk, and a successor may be waiting.
            os._exit(0)

        threading.Thread(target=run, name="parent", daemon=True).start()

    def progressed(self, text: str = "") -> None:
        if time.monotonic() >= self._sign_due:
            self._sign_due = time.monotonic() + SIGN_OF_LIFE_SECONDS
            with contextlib.suppress(BlockingIOError):
                self._channel.send(f" {text}".encode(), socket.MSG_DONTWAIT)
