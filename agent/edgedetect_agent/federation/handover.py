"""What the full worker and the standby process tell each other when one replaces the other.

Nothing here has to survive a crash: the worker's state is on disk before it goes on standby.
"""

import hashlib
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from edgedetect_agent.federation.node_status import WorkerStatus
from edgedetect_shared.protocol.address import Topics
from edgedetect_shared.protocol.constants import MAX_MESSAGE_BYTES, Facts
from edgedetect_shared.system.database import open_for_reading

WORKER_MODULE = "edgedetect_agent.federation.worker"
STANDBY_MODULE = "edgedetect_agent.federation.standby"
# The largest checkpoint, and what arrives while it is read.
INBOX_BYTES = MAX_MESSAGE_BYTES + (4 << 20)
# Unless the daemon says that there are new incidents, the site's store is looked at this often.
CHORE_SECONDS = 2.0

_SITE_REVISIONS = """
SELECT (SELECT max(cursor) FROM incidents),
    (SELECT value FROM site WHERE name = 'labels'), (SELECT value FROM site WHERE name = 'models')
"""


def subscriptions(topics: Topics, name: str) -> list[str]:
    return [topics.order("+"), topics.labels(name), topics.everyone, topics.sent_to(name)]


def order_digest(topic: str, payload: bytes) -> bytes:
    """It covers the topic, since the aggregator forwards an order only to a node that lacks it."""
    return hashlib.sha256(topic.encode() + b"\0" + payload).digest()


class DiskWatch(msgspec.Struct):
    """Notices a new incident, label or model in the site's store, and files that come or go."""

    site_store: str
    files: list[str]
    seen: list[int | None] = []

    def has_changed(self) -> bool:
        """Since the last call."""
        before, self.seen = self.seen, self._revisions()
        for name in self.files:
            with suppress(OSError):
                found = Path(name).stat()
                self.seen += found.st_ino, found.st_mode, found.st_uid
            self.seen.append(None)
        return self.seen != before

    def _revisions(self) -> list[int | None]:
        with suppress(sqlite3.Error), closing(open_for_reading(Path(self.site_store))) as database:
            return list(database.execute(_SITE_REVISIONS).fetchone())
        return []


class StandbyOrders(msgspec.Struct):
    """`known_orders` are the digests of the operator's orders that the worker has handled.

    `heartbeat` is the worker's last one, and `facts` the part of its status that stays the same.
    """

    status: WorkerStatus
    heartbeat: dict[str, Any]
    facts: Facts
    signed_roster: bytes
    known_orders: set[bytes]
    disk: DiskWatch


class WakeOrders(msgspec.Struct):
    """The two clocks are as they stood when standby ended, and both run on through the change.

    `message` is the one that ended standby, if any did. The worker handles it once it is connected.
    """

    status: WorkerStatus
    monotonic: float
    process_time: float
    message: bytes = b""
