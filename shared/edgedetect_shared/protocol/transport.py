"""One party's connection to the broker.

Sessions are clean and messages go at QoS 0: a broker's acknowledgement proves nothing, so each
exchange is repeated until its receiver answers, and nothing piles up while the link is down.
"""

import logging
import queue
import random
import socket
import ssl
import sys
import threading
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.constants import MAX_MESSAGE_BYTES
from edgedetect_shared.protocol.membership import (
    CA_FILE,
    CERTIFICATE_FILE,
    KEY_FILE,
    Credentials,
    secret_file,
)
from edgedetect_shared.protocol.wire import TimedClient, WireCounter

log = logging.getLogger(__name__)

KEEPALIVE_SECONDS = 30
MAX_RECONNECT_SECONDS = (10, 20)
# What a message is charged beyond its payload, so that empty ones cannot fill memory either.
MESSAGE_OVERHEAD = 200
# On a slow link, a message of this size may be asked for again before its first copy has left.
LARGE_MESSAGE_BYTES = 64 << 10
CLOSED_EARLY = "it closed the connection, so this certificate may be revoked or expired"


def tls_context(bundle: Credentials) -> ssl.SSLContext:
    folder = bundle.folder
    try:
        context = ssl.create_default_context(cafile=folder / CA_FILE)
        context.load_cert_chain(folder / CERTIFICATE_FILE, secret_file(folder, KEY_FILE))
    except OSError as error:
        raise UserError(
            f"Cannot use {CA_FILE}, {CERTIFICATE_FILE} and {KEY_FILE} in {folder}: "
            f"{error.strerror}. Deliver the whole bundle again, readable by this user."
        ) from error
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context


class Transport:
    """`counters` holds payload and MQTT bytes each way, connections made and messages dropped.

    `download_seconds` adds up each message's time from its first bytes to its last, and `arrived`
    and `topic` say when and where the one that `receive` last gave came in.
    """

    def __init__(
        self,
        bundle: Credentials,
        subscriptions: Sequence[str],
        max_queued_bytes: int,
        quiet: bool = False,
    ) -> None:
        self.broker = bundle.broker
        self.counters: Counter[str] = Counter()
        self.wire = WireCounter()
        self.download_seconds = self.arrived = 0.0
        self.problem = "no answer"
        self.peer = self.topic = ""
        self._quiet = quiet
        self._attempted = threading.Event()
        self._subscriptions = list(subscriptions)
        self._room = max_queued_bytes
        self._lock = threading.Lock()
        self._inbox: queue.SimpleQueue[tuple[bytes, float, str] | None] = queue.SimpleQueue()
        self._subscribed = threading.Event()
        self._fresh = False
        # The last large message that was published, by the hash of its topic and payload.
        self._last_large: tuple[int, MQTTMessageInfo] | None = None
        self._client = client = TimedClient(CallbackAPIVersion.VERSION2, bundle.membership.name)
        if self.broker.tls:
            client.tls_set_context(tls_context(bundle))
        # Jitter keeps a fleet from reconnecting in step.
        client.reconnect_delay_set(1, random.randint(*MAX_RECONNECT_SECONDS))
        client.suppress_exceptions = True
        client.on_socket_open = self._on_socket_open
        client.on_socket_close = lambda *_: self.wire.follow(None)
        client.on_connect = self._on_connect
        client.on_connect_fail = self._on_connect_fail
        client.on_subscribe = self._on_subscribe
        client.on_disconnect = self._on_disconnect
        client.on_message = self._on_message

    def start(self) -> None:
        self._client.connect_async(self.broker.host, self.broker.port, KEEPALIVE_SECONDS)
        self._client.loop_start()

    def stop(self) -> None:
        self._client.on_disconnect = None
        self._client.disconnect()
        # While it connects or backs off, paho's thread could take many seconds to end.
        if self.connected:
            self._client.loop_stop()

    @property
    def connected(self) -> bool:
        return self._subscribed.is_set()

    @property
    def alive(self) -> bool:
        """paho has no public way to ask whether its thread still runs."""
        thread = self._client._thread
        return thread is not None and thread.is_alive()

    def first_attempt(self, seconds: float) -> bool:
        """Wait to learn whether it succeeds. Later ones follow either way."""
        self._attempted.wait(seconds)
        return self.connected

    def wait_until_connected(self, seconds: float) -> bool:
        return self._subscribed.wait(seconds)

    def subscribe(self, topic: str) -> None:
        self._subscriptions.append(topic)
        self._client.subscribe(topic)

    def just_connected(self) -> bool:
        """True once after each connection: the time to say what may have been missed."""
        with self._lock:
            fresh, self._fresh = self._fresh, False
        return fresh

    def interrupt(self) -> None:
        """End a wait in `receive`."""
        if self._inbox.empty():
            self._inbox.put(None)

    def receive(self, seconds: float) -> bytes | None:
        try:
            message = self._inbox.get(timeout=seconds)
        except queue.Empty:
            return None
        if message is None:
            return None
        payload, self.arrived, self.topic = message
        with self._lock:
            self._room += len(payload) + MESSAGE_OVERHEAD
        return payload

    @property
    def idle(self) -> bool:
        return self._inbox.empty()

    def publish(self, topic: str, payload: bytes, *, retain: bool = False) -> None:
        if len(payload) > MAX_MESSAGE_BYTES:
            self.counters["dropped_messages"] += 1
        elif self.connected and not self._is_still_leaving(topic, payload):
            sent = self._client.publish(topic, payload, retain=retain)
            if sent.rc == MQTTErrorCode.MQTT_ERR_SUCCESS:
                self._count("sent", topic, payload)
                if len(payload) >= LARGE_MESSAGE_BYTES:
                    self._last_large = hash((topic, payload)), sent

    def _is_still_leaving(self, topic: str, payload: bytes) -> bool:
        """Copies that queued behind the first would fill memory, and hold up the next round."""
        if not self._last_large or self._last_large[0] != hash((topic, payload)):
            return False
        try:
            return not self._last_large[1].is_published()
        except RuntimeError:  # It was lost with an earlier connection.
            return False

    def _count(self, direction: str, topic: str, payload: bytes) -> None:
        length = 2 + len(topic) + len(payload)
        self.counters[f"payload_bytes_{direction}"] += len(payload)
        self.counters[f"mqtt_bytes_{direction}"] += 1 + -(-length.bit_length() // 7) + length

    def _on_socket_open(self, _client: Client, _data: None, connection: Any) -> None:
        # A round is a chain of small messages, and Nagle's delay would add 40 ms to each.
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.peer = connection.getpeername()[0]
        self.wire.follow(connection)
        self._client.reading_since = 0.0

    def _on_connect(
        self, client: Client, _data: None, _flags: object, reason: ReasonCode, _properties: object
    ) -> None:
        if reason.is_failure:
            self._report(f"refused: {reason}")
        else:
            client.subscribe([(topic, 0) for topic in self._subscriptions])

    def _on_connect_fail(self, *_: object) -> None:
        # paho calls this while it handles the error, and does not pass it on.
        self._report(str(sys.exception()))

    def _on_subscribe(self, *_: object) -> None:
        if self.connected:
            return
        if not self._quiet:
            log.info("Connected to the broker at %s.", self.broker)
        self.counters["connections"] += 1
        self.problem = ""
        self._subscribed.set()
        with self._lock:
            self._fresh = True
        self._attempted.set()
        self.interrupt()

    def _on_disconnect(self, *_: object) -> None:
        self._report(
            "the connection ended. If this keeps happening, check whether a second computer uses "
            "the same bundle"
            if self.connected
            else CLOSED_EARLY
        )
        self._subscribed.clear()

    def _report(self, problem: str) -> None:
        if problem != self.problem and not self._quiet:
            log.warning("Not connected to the broker at %s: %s.", self.broker, problem)
        self.problem = problem
        self._attempted.set()

    def _on_message(self, _client: Client, _data: None, message: MQTTMessage) -> None:
        payload, now = bytes(message.payload), time.monotonic()
        self.download_seconds += now - (self._client.reading_since or now)
        self._count("received", message.topic, payload)
        with self._lock:
            if len(payload) > MAX_MESSAGE_BYTES or len(payload) + MESSAGE_OVERHEAD > self._room:
                self.counters["dropped_messages"] += 1
                return
            self._room -= len(payload) + MESSAGE_OVERHEAD
        self._inbox.put((payload, now, message.topic))
