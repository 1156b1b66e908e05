"""What the fleet worker becomes while nothing happens: a small process that only sends heartbeats.

It loads no NumPy, no model and no key share, and it reads no message. At any news, from the broker
or on disk, it becomes the full worker again. To the fleet that is a quick restart, and as after
any restart the aggregator repeats what it asked and the broker repeats the operator's orders.
"""

import logging
import secrets
import time

from edgedetect_agent.federation.config import WorkerOrders
from edgedetect_agent.federation.handover import (
    CHORE_SECONDS,
    INBOX_BYTES,
    WORKER_MODULE,
    StandbyOrders,
    WakeOrders,
    order_digest,
    subscriptions,
)
from edgedetect_shared.crypto.signing import Signer
from edgedetect_shared.protocol.frame import signed_frame
from edgedetect_shared.protocol.membership import Credentials
from edgedetect_shared.protocol.transport import Transport
from edgedetect_shared.system.child import Parent
from edgedetect_shared.system.memory import release_freed_memory, share_one_heap

# Some of the status expires with time, so the full worker renews it once a day.
LONGEST_STANDBY_SECONDS = 86_400

log = logging.getLogger(__name__)


class Standby:
    def __init__(self, orders: WorkerOrders, handed: StandbyOrders) -> None:
        credentials = Credentials.load(orders.fleet.bundle, orders.fleet.broker)
        self._member, topics = credentials.membership, credentials.topics
        self._signer, self._topic = Signer(self._member.seed), topics.sent_by(self._member.name)
        wanted = subscriptions(topics, self._member.name)
        self.transport = Transport(credentials, wanted, INBOX_BYTES)
        self._handed, self._heartbeat_seconds = handed, orders.fleet.heartbeat_seconds
        self.new_message = b""
        self._session, self._sequence = secrets.token_hex(8), 0
        self._beat_due, self._ends_at = 0.0, time.monotonic() + LONGEST_STANDBY_SECONDS

    def take_note(self, note: bytes) -> None:
        if self._handed.status.take_note(note):
            self.transport.interrupt()

    def step(self) -> str | None:
        """Wait a moment for news. Returns the reason to wake, if there is one."""
        transport, now = self.transport, time.monotonic()
        if self._handed.disk.has_changed():
            return "this node has something to report"
        if now >= self._ends_at or transport.counters["dropped_messages"] or not transport.alive:
            return "a routine check is due"
        if transport.just_connected():
            transport.publish(self._topic, self._handed.signed_roster)
            self._beat_due = now
        if now >= self._beat_due and transport.idle:
            self._beat_due = now + self._heartbeat_seconds
            self._send_heartbeat()
            release_freed_memory()
        payload = transport.receive(max(min(self._beat_due - now, CHORE_SECONDS), 0))
        if payload is not None:
            if not self._is_known(payload):
                self.new_message = payload
                return "a message has come from the fleet"
            # Whoever repeats an order waits for a heartbeat that acknowledges it.
            self._beat_due = now
        return None

    def _is_known(self, payload: bytes) -> bool:
        handed, topic = self._handed, self.transport.topic
        return (
            payload == handed.signed_roster or order_digest(topic, payload) in handed.known_orders
        )

    def _send_heartbeat(self) -> None:
        self._sequence += 1
        member, handed = self._member, self._handed
        beat = handed.heartbeat | {
            "session": self._session,
            "sequence": self._sequence,
            "status": handed.status.facts(handed.facts),
        }
        frame = signed_frame(member.operator, member.name, self._signer, beat)
        self.transport.publish(self._topic, frame)


def main() -> None:
    share_one_heap()
    daemon = Parent()
    orders, handed = daemon.orders(WorkerOrders), daemon.handed_over(StandbyOrders)
    assert handed
    standby = Standby(orders, handed)
    daemon.listen(standby.take_note)
    standby.transport.start()
    while not (reason := standby.step()):
        daemon.progressed(standby.transport.peer)
    log.info("The fleet worker wakes, because %s.", reason)
    waking = WakeOrders(handed.status, time.monotonic(), time.process_time(), standby.new_message)
    standby.transport.stop()
    daemon.become(WORKER_MODULE, waking)


if __name__ == "__main__":
    main()
