"""A live interface that may go down, vanish and come back."""

import errno
import logging
import socket
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal

from edgedetect_agent.capture.frames import Frames
from edgedetect_agent.capture.packet_socket import PacketSocket
from edgedetect_agent.capture.ring import LEAST_FRAME_BYTES, Ring
from edgedetect_shared.errors import UserError

Backend = Literal["ring", "scapy"]
DEFAULT_BUFFER_MB = 16

log = logging.getLogger(__name__)


def default_interface() -> str:
    """The one that the default route uses."""
    for route in Path("/proc/net/route").read_text().splitlines()[1:]:
        name, *_, mask = route.split()[:8]
        # A VPN's 0.0.0.0/1 is not it, and nor is a route to nowhere.
        if int(mask, 16) == 0 and name != "*":
            return name
    names = ", ".join(name for _, name in socket.if_nameindex())
    raise UserError(f"No interface has a default route. Choose one with --interface: {names}.")


class LiveCapture:
    def __init__(
        self,
        interface: str,
        backend: Backend = "ring",
        buffer_mb: int = DEFAULT_BUFFER_MB,
        expression: str | None = None,
        kept: socket.socket | None = None,
    ) -> None:
        self.interface, self._kept = interface, kept
        self.dropped = 0
        self._backend, self._buffer_bytes, self._expression = backend, buffer_mb << 20, expression
        names = [name for _, name in socket.if_nameindex()]
        if interface not in names:
            raise UserError(f"There is no interface {interface}. Choose from {', '.join(names)}.")
        try:
            self._socket: PacketSocket | None = self._open()
        except PermissionError as error:
            raise UserError(
                f"No permission to capture on {interface}. Run as root, or with the capability "
                "CAP_NET_RAW, as the systemd unit does."
            ) from error
        except OSError as error:
            if error.errno != errno.ENETDOWN:
                raise UserError(
                    f"Cannot capture on {interface}: {error.strerror}. "
                    "Try `capture.backend: scapy`."
                ) from error
            log.warning(f"{interface} is down. Waiting for it to come up.")
            self._socket = None

    @property
    def present(self) -> bool:
        return self._socket is not None

    @property
    def emptied_at(self) -> float:
        """When every frame so far had been collected, by `time.monotonic`."""
        return self._socket.emptied_at if self._socket else time.monotonic()

    def collect(self, seconds: float) -> Frames | None:
        if self._socket is None:
            time.sleep(seconds)
            with suppress(OSError):
                self._socket = self._open()
                log.info(f"{self.interface} is back.")
            return None
        frames = self._socket.collect(seconds)
        self.dropped += self._socket.take_dropped()
        if frames is None and self._socket.interface != self.interface:
            log.warning(f"{self.interface} is gone. Waiting for it to come back.")
            self.close()
        return frames

    def drain(self) -> Iterator[Frames]:
        """What is still waiting, but no more than one buffer's worth of a flood."""
        time.sleep(self._socket.delay_seconds if self._socket else 0)
        left = self._buffer_bytes // LEAST_FRAME_BYTES
        while left > 0 and self.present and (frames := self.collect(0)):
            left -= len(frames)
            yield frames

    def close(self) -> None:
        if self._socket:
            self._socket.close()
            self._socket = None

    def _open(self) -> PacketSocket:
        if self._backend == "ring":
            return Ring(self.interface, self._buffer_bytes, self._expression, self._kept)
        from edgedetect_agent.capture.scapy_socket import ScapySocket

        return ScapySocket(self.interface, self._buffer_bytes, self._expression)
