"""Live capture through scapy's own socket, for systems without the ring."""

import gc
import logging
import select
import socket
import time

import numpy as np
from scapy.arch.linux import L2ListenSocket
from scapy.config import conf
from scapy.error import log_runtime

from edgedetect_agent.batches.arrays import SECOND
from edgedetect_agent.capture.frames import MAX_FRAME_BYTES, PADDING, Frames
from edgedetect_agent.capture.kernel_filter import attach, compile_filter
from edgedetect_agent.capture.packet_socket import PacketSocket

log = logging.getLogger(__name__)

_MAX_BATCH, _MAX_BATCH_BYTES = 4096, 2 << 20
_SO_RCVBUFFORCE = 33


def set_buffer(receiver: socket.socket, size: int) -> None:
    """Without CAP_NET_ADMIN, the kernel caps the size at net.core.rmem_max and does not say so."""
    try:
        receiver.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, size)
    except PermissionError:
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)
    # The kernel reports twice the size, since it allows as much again for its own bookkeeping.
    granted = receiver.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2
    if granted < size - 1:
        log.warning(
            "The kernel allows a capture buffer of only %d kB, which is less than "
            "capture.buffer_mb. Set net.core.rmem_max=%d in /etc/sysctl.d, or use the ring "
            "backend.",
            granted >> 10,
            size,
        )


class ScapySocket(PacketSocket):
    def __init__(self, interface: str, buffer_bytes: int, expression: str | None) -> None:
        socket.if_nametoindex(interface)
        conf.ifaces.reload()
        # That leaves cycles of scapy's objects, which a quiet agent would otherwise keep for long.
        gc.collect()
        # It would warn that it cannot dissect the link type, which nobody asks it to.
        log_runtime.setLevel("ERROR")
        self._scapy = L2ListenSocket(interface, promisc=True, nofilter=1)
        self.socket = self._scapy.ins
        set_buffer(self.socket, buffer_bytes)
        self.socket.setblocking(False)
        self._hear_loopback_once()
        try:
            if expression:
                attach(self.socket, compile_filter(expression, interface, self.link_type))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        # Promiscuous mode ends with the socket; scapy's own close fails on a vanished interface.
        self._scapy.closed = True
        super().close()

    def collect(self, seconds: float) -> Frames | None:
        deadline = time.monotonic() + seconds
        heads: list[bytes] = []
        lengths, stamps = [], []
        room = _MAX_BATCH_BYTES
        while len(heads) < _MAX_BATCH and room > 0:
            try:
                _, frame, stamp = self._scapy.recv_raw()
            except OSError:  # nothing is waiting, or the link is down
                self.emptied_at = time.monotonic()
                if (left := deadline - self.emptied_at) <= 0:
                    break
                select.select([self.socket], [], [], left)
                continue
            if frame:
                heads.append(frame[:MAX_FRAME_BYTES])
                room -= len(heads[-1])
                lengths.append(len(frame))
                stamps.append(stamp or time.time())
            if seconds and time.monotonic() > deadline:
                break
        if not heads:
            return None
        captured = np.minimum(lengths, MAX_FRAME_BYTES)
        return Frames(
            b"".join((*heads, PADDING)),
            start=captured.cumsum() - captured,
            captured=captured,
            wire_length=np.array(lengths),
            time=(np.array(stamps) * SECOND).astype(np.int64),
            link_type=np.full(len(heads), self.link_type),
        )
