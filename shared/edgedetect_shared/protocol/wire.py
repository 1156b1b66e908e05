"""What an MQTT connection costs below its messages: IP packets, and the time that they take."""

import socket
import struct
import threading
import time
from collections import Counter
from typing import Any

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTErrorCode

# From Linux's struct tcp_info: options, bytes received, segments out and in, and bytes sent.
_TCP_INFO = struct.Struct("=5xB122xQII56xQ")
_HAS_TIMESTAMPS, _TIMESTAMP_BYTES = 1, 12
_HEADER_BYTES = {socket.AF_INET: 40, socket.AF_INET6: 60}


class TimedClient(Client):
    """`reading_since` is when the first bytes came of the packet that is being read."""

    reading_since = 0.0

    def loop_read(self, max_packets: int = 1) -> MQTTErrorCode:
        self.reading_since = self.reading_since or time.monotonic()
        return super().loop_read(max_packets)

    def _packet_handle(self) -> MQTTErrorCode:
        # paho has no callback for the end of every kind of packet.
        try:
            return super()._packet_handle()
        finally:
            self.reading_since = 0.0


class WireCounter:
    """The bytes of a client's IP packets over all its connections, as the kernel counts them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._connection: Any = None
        self._earlier: Counter[str] = Counter()

    def follow(self, connection: Any) -> None:
        """None, just before the connection is closed."""
        with self._lock:
            self._earlier += self._current()
            self._connection = connection

    def totals(self) -> Counter[str]:
        with self._lock:
            return self._earlier + self._current()

    def _current(self) -> Counter[str]:
        try:
            info = self._connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _TCP_INFO.size)
            options, received, segments_out, segments_in, sent = _TCP_INFO.unpack(info)
        except (AttributeError, OSError, struct.error):  # Not connected, or not on Linux.
            return Counter()
        header = _HEADER_BYTES[self._connection.family]
        header += _TIMESTAMP_BYTES * (options & _HAS_TIMESTAMPS)
        return Counter(
            wire_bytes_sent=sent + segments_out * header,
            wire_bytes_received=received + segments_in * header,
        )
