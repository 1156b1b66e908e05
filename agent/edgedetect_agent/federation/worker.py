"""The low-priority process that trains, encrypts and talks to the broker.

Each note from the daemon holds a status, or null for "there is a new incident". Each sign of life
names the broker's addresses. When nothing has happened for a while, the process goes on standby.
"""

import logging
import sqlite3
import sys
import time

from edgedetect_agent.federation.config import WorkerOrders
from edgedetect_agent.federation.handover import STANDBY_MODULE, WakeOrders
from edgedetect_agent.federation.hosts import ExperimentHost, SiteHost
from edgedetect_agent.federation.node_runner import NodeRunner
from edgedetect_agent.federation.node_status import WorkerStatus
from edgedetect_agent.federation.without_disk import StorelessRunner
from edgedetect_agent.storage.node_store import FILE_NAME as SITE_FILE
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.bundle import Bundle
from edgedetect_shared.system import damage
from edgedetect_shared.system.child import Parent

# What one round saves, several times over.
LEAST_FREE_BYTES = 1 << 20
# A worker without a store ends after this long if the disk has room, and its successor tries again.
RETRY_SECONDS = 30

log = logging.getLogger(__name__)


def main() -> None:
    daemon = Parent()
    orders = daemon.orders(WorkerOrders)
    try:
        _serve(orders, daemon)
    except (UserError, OSError, sqlite3.Error, *damage.UNREADABLE) as error:
        if damage.is_damage(error):
            damage.ask_for_check(orders.state_dir / SITE_FILE)
        log.error("The fleet worker stops: %s", error)
        sys.exit(2)


def _serve(orders: WorkerOrders, daemon: Parent) -> None:
    bundle = Bundle.load(orders.fleet.bundle, orders.fleet.broker)
    waking = daemon.handed_over(WakeOrders)
    status = waking.status if waking else WorkerStatus(daemon_pid=daemon.pid)
    node, retry_at = _runner(orders, bundle, status), time.monotonic() + RETRY_SECONDS

    def take_note(note: bytes) -> None:
        if status.take_note(note):
            node.nudge()

    daemon.listen(take_note)
    node.transport.start()
    if isinstance(node, StorelessRunner):
        while not (time.monotonic() > retry_at and _has_room(orders)):
            node.step()
            daemon.progressed(node.transport.peer)
        return
    if waking:
        node.take_over(waking)
    while not (standby := node.standby_orders()):
        node.step()
        daemon.progressed(node.transport.peer)
    log.info("The fleet worker goes on standby to save memory until it is needed.")
    node.close()
    daemon.become(STANDBY_MODULE, standby)


def _has_room(orders: WorkerOrders) -> bool:
    return damage.has_room(orders.state_dir, LEAST_FREE_BYTES)


def _runner(
    orders: WorkerOrders, bundle: Bundle, status: WorkerStatus
) -> NodeRunner | StorelessRunner:
    trouble = "the disk is full or read-only"
    try:
        if _has_room(orders):
            shard = orders.fleet.shard
            host = ExperimentHost(orders, bundle, shard) if shard else SiteHost(orders, bundle)
            return NodeRunner(orders, bundle, host, status)
    except (UserError, OSError, sqlite3.Error) as error:
        if isinstance(error, UserError) and not isinstance(error.__cause__, sqlite3.Error):
            raise
        trouble = str(error).rstrip(".")
    log.error(
        "The node sends reports but does not train until it can store its state: %s.", trouble
    )
    return StorelessRunner(orders, bundle, status)


if __name__ == "__main__":
    main()
