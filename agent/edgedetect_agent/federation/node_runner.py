"""Runs a node's state machine against the broker, the disk and the site."""

import contextlib
import logging
import time
from collections import deque
from importlib.metadata import version

import msgspec

from edgedetect_agent.federation.allowance import Allowance
from edgedetect_agent.federation.config import HolderConfig
from edgedetect_agent.federation.handover import (
    CHORE_SECONDS,
    INBOX_BYTES,
    DiskWatch,
    StandbyOrders,
    WakeOrders,
    order_digest,
    subscriptions,
)
from edgedetect_agent.federation.hosts import Host
from edgedetect_agent.federation.meter import Meter
from edgedetect_agent.federation.node_protocol import NodeProtocol
from edgedetect_agent.federation.node_status import WorkerStatus
from edgedetect_agent.federation.share_store import FLEET_FILE, NodeSaves
from edgedetect_agent.power.board import Board
from edgedetect_agent.power.sampler import PowerSampler
from edgedetect_agent.power.sensors import sensor_if_any
from edgedetect_agent.storage.node_store import FILE_NAME as SITE_FILE
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.bundle import SHARE_FILE, SHARE_FORMAT, Bundle
from edgedetect_shared.protocol.constants import MAX_TEXT
from edgedetect_shared.protocol.envelope import RejectedError
from edgedetect_shared.protocol.messages import Facts
from edgedetect_shared.protocol.roster import AGGREGATOR
from edgedetect_shared.protocol.transport import Transport
from edgedetect_shared.system.damage import notices, suspect_mark
from edgedetect_shared.system.durable import erase
from edgedetect_shared.system.facts import number
from edgedetect_shared.system.service import Service
from edgedetect_shared.system.versioned import FormatError

log = logging.getLogger(__name__)

# Checking a model scores all the stored traffic, so while training runs it is done only this often.
OFFER_SECONDS = 300
# A round of which nothing was heard for this long was given up, so it does not keep a node awake.
ABANDONED_SECONDS = 3600
# The broker repeats up to five orders to a node. If one is forgotten, it wakes the node needlessly.
KNOWN_ORDERS = 32
# Of the daemon's status, what is kept with each round: detection goes on during training.
LIVE_FIGURES = "inference_median_seconds", "inference_p99_seconds"


class _Adoption(msgspec.Struct):
    """The last rollback obeyed, the last checkpoint offered for detection, and what came of it."""

    lineage: int = 1
    checkpoint: bytes = b""
    refusal: str = ""


class NodeRunner:
    """Without a `status`, the node is a key holder that has no capture daemon."""

    def __init__(
        self, config: HolderConfig, bundle: Bundle, host: Host, status: WorkerStatus | None = None
    ) -> None:
        self._config, self._bundle, self._host = config.fleet, bundle, host
        self._status = status or WorkerStatus()
        self._store = NodeSaves(config.state_dir, bundle)
        wanted = subscriptions(bundle.topics, bundle.identity.name)
        self.transport = Transport(bundle, wanted, INBOX_BYTES)
        saved, sensor, self._board = self._store.load(), sensor_if_any(config.power), Board()
        sampler, logged = PowerSampler(sensor) if sensor else None, config.power.sensor == "log"
        self._meter = host.meter = meter = Meter(self._totals, self._levels, sampler, logged)
        roster, _ = bundle.signed_roster()
        self._protocol = NodeProtocol(bundle.identity, roster, saved, host, time.monotonic, meter)
        self._protocol.takes_page_labels = config.fleet.page_labels
        self._adoption = msgspec.msgpack.decode(saved.get("adoption", b"\x80"), type=_Adoption)
        if host.lacks_adopted_model():
            # The site's store was deleted or damaged since, so the fleet's model is offered again.
            self._adoption.checkpoint = b""
        self._state_dir = config.state_dir
        self._allowance = Allowance(config.fleet, saved.get("allowance"))
        host.excuse = self._allowance.excuse
        self._share_problem = ""
        self._offer_due = time.monotonic() + OFFER_SECONDS
        self._beat_due = self._chores_due = 0.0
        self._reported: object = None
        self._version, self._last_news = version("edgedetect"), time.monotonic()
        self._known_orders: deque[bytes] = deque(maxlen=KNOWN_ORDERS)
        self._waking_message = b""
        self._share_path = config.fleet.share or bundle.folder / SHARE_FILE
        # A bundle from before a rollback holds a model that the roster no longer names.
        with contextlib.suppress(RejectedError):
            self._protocol.fleet_state.take_checkpoint(bundle.origin())
        self._take_share()
        self._flush()

    def nudge(self) -> None:
        """From any thread: look for new incidents now."""
        self._chores_due = 0.0
        self.transport.interrupt()

    def step(self) -> None:
        """Handle one message or wait a moment for one, and do what is due."""
        protocol, transport = self._protocol, self.transport
        if not transport.alive:
            raise UserError("The network thread ended.")
        if transport.just_connected():
            # An aggregator that has not seen the roster which enrolled us would ignore us.
            protocol.outlet.forward(AGGREGATOR, protocol.fleet_state.signed_roster)
            protocol.outbox.hurry()
            protocol.costs.hurry()
            self._beat_due = self._chores_due = 0.0
            if message := self._waking_message:
                self._waking_message = b""
                self._handle(message, time.monotonic())
        self._do_what_is_due()
        self._flush()
        if transport.idle:
            protocol.sender.prepare()
        if protocol.resting:
            self._meter.rest()
        wait = min(self._beat_due, self._chores_due) - time.monotonic()
        if (payload := transport.receive(max(wait, 0))) is not None:
            self._handle(payload, transport.arrived)
            self._remember_order(transport.topic, payload)

    def _handle(self, payload: bytes, arrived: float) -> None:
        if self._protocol.resting:
            self._meter.restart()
        self._meter.arrived = arrived
        self._protocol.receive(payload)
        self._flush()
        self._last_news = time.monotonic()

    def take_over(self, waking: WakeOrders) -> None:
        """From the standby process, before the first step."""
        self._waking_message, waking.message = waking.message, b""
        self._meter.waking = {
            "wake_seconds": time.monotonic() - waking.monotonic,
            "wake_cpu_seconds": time.process_time() - waking.process_time,
        }

    def standby_orders(self) -> StandbyOrders | None:
        """None until nothing has happened for a while, and the aggregator lacks nothing."""
        protocol, transport = self._protocol, self.transport
        if not (self._is_quiet() and transport.connected and transport.idle):
            return None
        fleet_file = self._state_dir / FLEET_FILE
        files = fleet_file, suspect_mark(fleet_file), self._share_path
        disk = DiskWatch(str(self._state_dir / SITE_FILE), [str(path) for path in files])
        # What reaches the disk after this look wakes the node. What came before is handled now.
        disk.has_changed()
        self._chores_due = self._beat_due = 0.0
        self._do_what_is_due()
        self._flush()
        if not (
            transport.connected and protocol.outbox.all_delivered and protocol.costs.all_delivered
        ):
            self._last_news = time.monotonic()
            return None
        self._status.earlier_dropped_messages += self._dropped_messages()
        return StandbyOrders(
            status=self._status,
            heartbeat=msgspec.msgpack.decode(msgspec.msgpack.encode(protocol.last_heartbeat)),
            facts=self._steady_facts(),
            signed_roster=protocol.fleet_state.signed_roster,
            known_orders=set(self._known_orders),
            disk=disk,
        )

    def _is_quiet(self) -> bool:
        config, quiet_seconds = self._config, time.monotonic() - self._last_news
        # Waking would disturb an experiment's figures, and its new connection costs metered bytes.
        if config.standby_after_seconds is None or config.shard or config.daily_bytes:
            return False
        is_between_rounds = self._protocol.resting or quiet_seconds >= ABANDONED_SECONDS
        return is_between_rounds and quiet_seconds >= config.standby_after_seconds

    def _remember_order(self, topic: str, payload: bytes) -> None:
        topics = self._bundle.topics
        if topic not in (topics.everyone, topics.sent_to(self._bundle.identity.name)):
            self._known_orders.append(order_digest(topic, payload))

    def close(self) -> None:
        self.transport.stop()
        self._store.close()

    def _do_what_is_due(self) -> None:
        now, protocol = time.monotonic(), self._protocol
        self._adopt(now)
        carried = sum(self.transport.counters[f"mqtt_bytes_{way}"] for way in ("sent", "received"))
        if record := self._allowance.count(carried, time.time()):
            protocol.outlet.save("allowance", record)
        if now >= self._chores_due:
            self._chores_due = now + CHORE_SECONDS
            self._store.check_file()
            self._take_share()
            if self.transport.connected:
                protocol.outbox.flush()
            news = self._host.labels_revision(), protocol.holder.problem
            if news != self._reported:
                self._reported, self._beat_due = news, now
        if now >= self._beat_due:
            self._beat_due = now + self._config.heartbeat_seconds
            protocol.heartbeat(self._status.facts(self._steady_facts(), self._dropped_messages()))

    def _flush(self) -> None:
        effects = self._protocol.outlet.take()
        self._store.commit(effects.saves)
        topic = self._bundle.topics.sent_by(self._bundle.identity.name)
        self._meter.sending()
        for _, payload in effects.sends:
            self.transport.publish(topic, payload)

    def _take_share(self) -> None:
        """Move a delivered share in beside the record of its use, leaving no copy to fall back on.

        A holder that could start again from the file would have forgotten what it answered.
        """
        path = self._share_path
        try:
            content = path.read_bytes()
            if content != self._store.get("arriving share") and SHARE_FORMAT.decode(content):
                self._store.commit({"arriving share": content})
            erase(path)
        except FileNotFoundError:
            pass
        except (OSError, FormatError) as error:
            problem = (
                f"Cannot use the key share {path}: {error}. It must be complete, and this service "
                "must be able to read and delete it."
            )
            if problem != self._share_problem:
                log.error(problem)
            self._share_problem = problem
            return
        if arrived := self._store.get("arriving share"):
            self._protocol.holder.accept(SHARE_FORMAT.decode(arrived))
            self._protocol.outlet.save("arriving share", None)

    def _adopt(self, now: float) -> None:
        head, adoption = self._protocol.fleet_state.head, self._adoption
        if not head or head.digest == adoption.checkpoint:
            return
        if head.lineage > adoption.lineage:
            log.info("Restoring model %s, as the operator ordered.", head.origin.digest.hex()[:12])
            self._host.restore(head.origin)
            refusal = None
            checkpoint = b"" if head.certificate else head.digest
        elif self._protocol.fleet_state.roster.baseline:
            # Only the aggregator vouches for an experiment's model, so nobody detects with it.
            refusal, checkpoint = None, head.digest
            if not self._protocol.resting:
                return
        elif self._protocol.resting or now >= self._offer_due:
            refusal, checkpoint = self._host.offer(head.model), head.digest
            if refusal:
                log.warning(
                    "The model of step %d is not used for detection: %s", head.state.step, refusal
                )
        else:
            return
        self._adoption = _Adoption(head.lineage, checkpoint, (refusal or "")[:MAX_TEXT])
        self._protocol.outlet.save("adoption", msgspec.msgpack.encode(self._adoption))
        self._offer_due, self._beat_due = now + OFFER_SECONDS, now

    def _steady_facts(self) -> Facts:
        head = self._protocol.fleet_state.head
        checked = head and head.digest == self._adoption.checkpoint
        ours: Facts = {
            **self._host.facts(self._protocol.fleet_state.roster.training),
            "version": self._version,
            "model_checked": head.model.digest.hex()[:12] if head and checked else "",
            "model_refused": self._adoption.refusal,
            "certificate_expires": self._bundle.certificate_expires,
        }
        if not self._status.daemon_pid:
            ours["damage"] = "; ".join(notices(self._state_dir))[:MAX_TEXT] or None
        return ours

    def _dropped_messages(self) -> int:
        protocol, unread = self._protocol, self.transport.counters["dropped_messages"]
        return protocol.dropped.total() + protocol.costs.dropped + unread

    def _totals(self) -> dict[str, float]:
        transport = self.transport
        downloading = {"download_seconds": transport.download_seconds}
        return {**transport.counters, **transport.wire.totals(), **downloading}

    def _levels(self) -> dict[str, float]:
        live = {name: number(self._status.from_daemon.get(name)) for name in LIVE_FIGURES}
        known = {name: value for name, value in live.items() if value is not None}
        return self._status.memory() | self._board.condition() | known


def run_holder(config: HolderConfig) -> None:
    """A node that only holds a share, until SIGTERM or SIGINT."""
    service, bundle = Service(), Bundle.load(config.fleet.bundle, config.fleet.broker)
    with contextlib.closing(NodeRunner(config, bundle, Host(config.state_dir))) as node:
        node.transport.start()
        service.ready()
        while not service.stopping:
            node.step()
            service.progressed()
