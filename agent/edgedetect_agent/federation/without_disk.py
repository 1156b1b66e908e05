"""A node that cannot store its state still tells the fleet so, instead of falling silent.

It neither trains nor decrypts, since it could not remember having done so.
"""

import sqlite3
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path

from edgedetect_agent.federation.config import HolderConfig
from edgedetect_agent.federation.handover import INBOX_BYTES
from edgedetect_agent.federation.hosts import Examples, Host
from edgedetect_agent.federation.local import CannotSendError
from edgedetect_agent.federation.node_protocol import NodeProtocol
from edgedetect_agent.federation.node_status import WorkerStatus
from edgedetect_agent.federation.share_store import FLEET_FILE
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.protocol.bundle import Bundle
from edgedetect_shared.protocol.messages import Facts, FleetAllowEntry
from edgedetect_shared.protocol.roster import AGGREGATOR
from edgedetect_shared.protocol.transport import Transport
from edgedetect_shared.system.database import open_for_reading

_EXCUSE = "skips training until it can store its state"


class _StorelessHost(Host):
    def examples(self, model: Model) -> Examples:
        raise CannotSendError(_EXCUSE)

    def public_rows(self, model: Model) -> int:
        raise CannotSendError(_EXCUSE)

    def last_cursor_sent(self) -> int:
        """Whatever the aggregator holds, this node is not an older copy of itself."""
        return sys.maxsize

    def allow(self, counter: int, entries: Sequence[FleetAllowEntry]) -> bool:
        return False

    def list_threats(self, counter: int, entries: Sequence[str]) -> int:
        return 0


def _readable_saves(path: Path) -> dict[str, bytes]:
    """With these, the verdicts that the operator gives meanwhile wait for this node."""
    query = "SELECT key, value FROM saves WHERE key IN ('instance', 'last order')"
    with suppress(sqlite3.Error), closing(open_for_reading(path)) as database:
        return dict(database.execute(query))
    return {}


class StorelessRunner:
    """It is driven like a NodeRunner, and forgets all that it hears."""

    def __init__(self, config: HolderConfig, bundle: Bundle, status: WorkerStatus) -> None:
        topics, name = bundle.topics, bundle.identity.name
        wanted = [topics.order("+"), topics.everyone, topics.sent_to(name)]
        self.transport, self._topic = Transport(bundle, wanted, INBOX_BYTES), topics.sent_by(name)
        roster, host = bundle.signed_roster()[0], _StorelessHost(config.state_dir)
        saved = _readable_saves(config.state_dir / FLEET_FILE)
        self._protocol = NodeProtocol(bundle.identity, roster, saved, host, time.monotonic)
        self._heartbeat_seconds, self._beat_due = config.fleet.heartbeat_seconds, 0.0
        self._ours: Facts = {"storing": False, "version": version("edgedetect")}
        self._status = status

    def nudge(self) -> None:
        """It has no incidents to send."""

    def step(self) -> None:
        protocol, now = self._protocol, time.monotonic()
        if self.transport.just_connected():
            protocol.outlet.forward(AGGREGATOR, protocol.fleet_state.signed_roster)
            self._beat_due = now
        if now >= self._beat_due:
            self._beat_due = now + self._heartbeat_seconds
            protocol.heartbeat(self._status.facts(self._ours))
        for _, payload in protocol.outlet.take().sends:
            self.transport.publish(self._topic, payload)
        if (received := self.transport.receive(1)) is not None:
            protocol.receive(received)
