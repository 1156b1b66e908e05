"""Runs the coordinator against the broker and the disk."""

import contextlib
import logging
import sqlite3
import time
from collections.abc import Callable
from typing import NoReturn

import msgspec

from edgedetect_aggregator import exports
from edgedetect_aggregator.config import AggregatorConfig
from edgedetect_aggregator.coordinator import Coordinator, Finished
from edgedetect_aggregator.page_labels import WaitingLabels
from edgedetect_aggregator.records import Records
from edgedetect_aggregator.schema import DATABASE_FILE, LAYOUT
from edgedetect_aggregator.standing_orders import StandingOrder
from edgedetect_aggregator.status import FleetStatus
from edgedetect_aggregator.summaries import Summaries
from edgedetect_aggregator.survey import explain, fleet_status, is_stalled
from edgedetect_aggregator.trusted_client import TrustedClient
from edgedetect_aggregator.view import Moment, View
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol import messages
from edgedetect_shared.protocol.bundle import Bundle
from edgedetect_shared.protocol.constants import MAX_MESSAGE_BYTES
from edgedetect_shared.protocol.effects import EVERYONE
from edgedetect_shared.protocol.envelope import RejectedError, Signed
from edgedetect_shared.protocol.roster import AGGREGATOR, OPERATOR, Roster
from edgedetect_shared.protocol.store import Store
from edgedetect_shared.protocol.transport import Transport, tls_context
from edgedetect_shared.system import damage, own_code
from edgedetect_shared.system.service import Service

log = logging.getLogger(__name__)

# A thousand default submissions at once, and half as much again.
INBOX_BYTES = 64 << 20
TICK_SECONDS = 0.5
# A steady stream of messages may put off the timers by this much.
LONGEST_TICK_SECONDS = 30.0
# How old the page's and the metrics' picture of the nodes may be.
VIEW_SECONDS = 2.0


def check(config: AggregatorConfig) -> Bundle:
    """All that can be checked without the broker or the state folder."""
    bundle = Bundle.load(config.bundle, config.broker)
    if bundle.identity.name != AGGREGATOR:
        raise UserError(
            f"{config.bundle} is the bundle of {bundle.identity.name}. Use bundles/{AGGREGATOR}."
        )
    bundle.signed_roster()
    bundle.origin()
    if bundle.broker.tls:
        tls_context(bundle)
    for reference in config.methods:
        own_code.load(reference)
    return bundle


def _refuse_database(config: AggregatorConfig, error: Exception) -> NoReturn:
    path, remedy = config.state_dir / DATABASE_FILE, "Check the free space."
    if damage.is_damage(error):
        damage.ask_for_check(path)
        remedy = "It seems to be damaged, and the next start repairs it."
    raise UserError(f"Cannot use {path}: {error}. {remedy}") from error


class Aggregator:
    def __init__(self, config: AggregatorConfig) -> None:
        self._config, self._bundle = config, check(config)
        bundle, topics = self._bundle, self._bundle.topics
        self._store = Store(config.state_dir / DATABASE_FILE, bundle.owner, LAYOUT)
        self.records = Records(self._store.database, config.keep)
        saved, (roster, _) = self._store.load(), bundle.signed_roster()
        self.coordinator = Coordinator(
            bundle.identity, roster, saved, config.training, time.monotonic
        )
        self.coordinator.trusted_client = TrustedClient(config.public_shard)
        self.transport = Transport(bundle, [topics.order("+"), topics.sent_by("+")], INBOX_BYTES)
        self._woke = float(saved.get("woke", 0))
        self._ticked = time.monotonic()
        self._told: set[str] = set()
        self._explained = ""
        # A bundle from before a rollback holds a model that the roster no longer names.
        with contextlib.suppress(RejectedError):
            if self.coordinator.fleet_state.take_checkpoint(bundle.origin()):
                self.records.add_checkpoint(
                    Finished(self.coordinator.fleet_state.current, None, True)
                )
        self._flush(force=True)
        self._remember_nodes()
        self._link = False, time.monotonic()
        self._allow_orders = StandingOrder("allow order", saved, self.coordinator.outlet)
        self._threat_orders = StandingOrder("threat order", saved, self.coordinator.outlet)
        self.page_labels = WaitingLabels(saved)
        self.view = View(bundle.membership.fleet, config.state_dir / DATABASE_FILE, self._moment())

    def step(self) -> None:
        """Handle one message or wait a moment for one, and do what is due."""
        if not self.transport.alive:
            raise UserError("The network thread ended. Start the aggregator again.")
        if self.transport.just_connected():
            self.coordinator.reconnected()
        try:
            payload = self.transport.receive(TICK_SECONDS)
            if payload is not None and (signed := self.coordinator.receive(payload)):
                self._record(signed)
            since = time.monotonic() - self._ticked
            due = since >= (TICK_SECONDS if self.transport.idle else LONGEST_TICK_SECONDS)
            if due:
                self._tick()
            self._flush(force=due)
            if self.view.age_seconds >= VIEW_SECONDS:
                self.view.show(self._moment())
        except (sqlite3.Error, msgspec.DecodeError) as error:
            _refuse_database(self._config, error)

    def close(self) -> None:
        self.transport.stop()
        self._store.close()

    def status(self) -> FleetStatus:
        status = Summaries(self._store.database).completed(self._live_status())
        status.history = self.records.history()
        return status

    def _live_status(self) -> FleetStatus:
        status = fleet_status(self.coordinator)
        status.stalled = self._is_stalled()
        status.certificate_expires = self._bundle.certificate_expires
        status.damage = "; ".join(damage.notices(self._config.state_dir))
        if dropped := self.transport.counters["dropped_messages"]:
            status.dropped["oversized, or more than the inbox holds"] = dropped
        return status

    def _is_stalled(self) -> bool:
        return is_stalled(self.coordinator, 2 * self._config.training.deadline_seconds)

    def _moment(self) -> Moment:
        connected, now = self.transport.connected, time.monotonic()
        if connected != self._link[0]:
            self._link = connected, now
        settled = now - self._link[1] >= self._config.training.silent_seconds
        return Moment(self._live_status(), connected, settled, dict(self.records.arrived))

    def _remember_nodes(self) -> None:
        """A node that died while the aggregator was away is silent, and not new."""
        for name, (facts, last) in self.records.last_reports().items():
            if node := self.coordinator.nodes.get(name):
                heard = node.heard - max(time.time() - last.heard, 0)
                node.facts, node.remembered = facts, last._replace(heard=heard)

    def _tick(self) -> None:
        self._ticked, now, schedule = time.monotonic(), time.time(), self._config.training
        due = now - self._woke >= schedule.every_hours * 3600
        if due and self._woke:
            self.coordinator.wake(schedule.scheduled_rounds, "on schedule")
        if due or now < self._woke:
            self._woke = now
            self.coordinator.outlet.save("woke", repr(now).encode())
        self._store.check_file()
        self.coordinator.tick()
        self.page_labels.attend(self.coordinator)
        if self._is_stalled():
            explanation = explain(self.coordinator)
            if explanation != self._explained:
                log.warning(explanation)
            self._explained = explanation

    def _record(self, signed: Signed) -> None:
        name, outlet = signed.author, self.coordinator.outlet
        match body := signed.body:
            case messages.Heartbeat():
                self.records.add_heartbeat(name, body)
                self._allow_orders.pass_on(name, body.allow_order)
                self._threat_orders.pass_on(name, body.threat_order)
                if name not in self._told:
                    # If this database came from a backup, the node must send again what it lacks.
                    self._told.add(name)
                    upto = self.records.cursor(name, body.instance)
                    outlet.send(name, messages.Stored(body.instance, upto))
            case Roster():
                self.records.forget_all_but(self.coordinator.nodes)
            case messages.Costs():
                for key, costs in body.reports:
                    self.records.add_costs(name, key, costs)
            case messages.Incidents():
                if unreadable := self.records.add_incidents(name, body):
                    self.coordinator.dropped["malformed incident"] += unreadable
                upto = self.records.cursor(name, body.instance)
                outlet.send(name, messages.Stored(body.instance, upto))
            case messages.AllowOrder():
                self._allow_orders.keep(body.counter, signed.payload)
            case messages.ThreatOrder():
                self._threat_orders.keep(body.counter, signed.payload)
            case messages.Query():
                if body.roster < self.coordinator.fleet_state.roster.counter:
                    outlet.forward(OPERATOR, self.coordinator.fleet_state.signed_roster)
                outlet.send(OPERATOR, self._answer(body))

    def _answer(self, query: messages.Query) -> messages.Reply:
        if query.about == "model":
            head = self.coordinator.fleet_state.head
            if head and head.model.digest.hex().startswith(query.which):
                return messages.Reply(query.nonce, checkpoint=head.to_message())
            return messages.Reply(query.nonce, checkpoint=self.records.checkpoint(query.which))
        if query.about == "costs" or query.about == "rounds":
            page = exports.page(self._store.database, query.about, query.which)
            return messages.Reply(query.nonce, page)
        if query.about == "incidents":
            incidents = self.records.latest_incidents(query.which, query.incident)
            return messages.Reply(query.nonce, msgspec.json.encode(incidents))
        status = self.status()
        if len(msgspec.json.encode(status)) > MAX_MESSAGE_BYTES - 1024:
            for node in status.nodes:
                node.facts = {}
        return messages.Reply(query.nonce, msgspec.json.encode(status))

    def _flush(self, force: bool) -> None:
        """Records that nobody is told of wait for the next tick, to share its write."""
        for finished in self.coordinator.finished:
            self.records.add_checkpoint(finished)
            if finished.final:
                head = finished.checkpoint
                log.info(
                    "At step %d, with model %s.", head.state.step, head.model.digest.hex()[:12]
                )
        self.coordinator.finished.clear()
        effects, topics = self.coordinator.outlet.take(), self._bundle.topics
        if force or effects.saves or effects.sends:
            self._store.commit(effects.saves)
        for name, payload in effects.sends:
            self.transport.publish(
                topics.everyone if name == EVERYONE else topics.sent_to(name), payload
            )


def run(config: AggregatorConfig, on_start: Callable[[View, WaitingLabels], None]) -> None:
    """Until SIGTERM or SIGINT. It is ready once its state is loaded, with or without a broker."""
    service = Service()
    try:
        aggregator = Aggregator(config)
    except (sqlite3.Error, msgspec.DecodeError) as error:
        _refuse_database(config, error)
    with contextlib.closing(aggregator):
        on_start(aggregator.view, aggregator.page_labels)
        aggregator.transport.start()
        service.ready()
        while not service.stopping:
            aggregator.step()
            service.progressed()
