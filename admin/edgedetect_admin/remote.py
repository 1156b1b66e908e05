"""The operator's orders and questions, through the broker."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from typing import Any, Literal, Self, TypeVar

import msgspec

from edgedetect_admin.folder import Folder
from edgedetect_admin.real_names import with_real_names
from edgedetect_aggregator import exports
from edgedetect_aggregator.status import FleetStatus
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classifier import Model, load_model
from edgedetect_shared.protocol import messages
from edgedetect_shared.protocol.envelope import MAX_MESSAGE_BYTES, RejectedError, Signed
from edgedetect_shared.protocol.fleet_state import check_certificate, read_checkpoint
from edgedetect_shared.protocol.roster import AGGREGATOR, OPERATOR, Roster
from edgedetect_shared.protocol.transport import CLOSED_EARLY, Transport
from edgedetect_shared.system.locking import lock

REPEAT_SECONDS = 2.0
# Time for two more attempts to connect.
RECONNECT_SECONDS = 5.0
# Enough to tell a thousand stored models apart.
MIN_DIGEST_DIGITS = 8
_Answer = TypeVar("_Answer")


class UnreachableError(UserError):
    """The broker or the aggregator does not answer."""


class Remote:
    """`patience` is how many seconds any one answer may take.

    The broker allows the operator one connection, and a new one ends the last. So commands take
    turns until their first answer, and one that is cut off later connects and asks again.
    """

    def __init__(
        self,
        folder: Folder,
        broker: str | None = None,
        patience: float = 15,
        while_waiting: Callable[[], object] = lambda: None,
    ) -> None:
        self._while_waiting = while_waiting
        self._folder, self._patience = folder, patience
        self._bundle = bundle = folder.operator(broker)
        self._roster, self._topics = folder.roster, bundle.topics
        wanted = [self._topics.order("roster"), self._topics.sent_to(OPERATOR)]
        self._transport = Transport(bundle, wanted, 8 * MAX_MESSAGE_BYTES, quiet=True)
        self._turn = ExitStack()
        self.newer_roster: bytes | None = None
        self._on_result: Callable[[messages.Result], object] = lambda _: None

    def __enter__(self) -> Self:
        with suppress(UserError):
            self._turn = lock(self._bundle.folder, wait_seconds=self._patience)
        self._transport.start()
        if not self._connect():
            self.__exit__()
            raise UnreachableError(
                f"Cannot reach the broker at {self._transport.broker}: {self._transport.problem}. "
                "Check that it is running with the files in bundles/broker, or give its address "
                "with --broker."
            )
        return self

    def _connect(self) -> bool:
        transport = self._transport
        if transport.first_attempt(self._patience):
            return True
        was_cut_off = transport.problem == CLOSED_EARLY or transport.counters["connections"] > 0
        return was_cut_off and transport.wait_until_connected(RECONNECT_SECONDS)

    def __exit__(self, *_: object) -> None:
        self._transport.stop()
        self._turn.close()

    def _exchange(self, send: Callable[[], object], seconds: float) -> Iterator[Signed]:
        """Yield the validly signed messages that arrive within `seconds`, and repeat `send`."""
        deadline, due = time.monotonic() + seconds, 0.0
        while (now := time.monotonic()) < deadline:
            if self._transport.just_connected() or now >= due:
                self._while_waiting()
                send()
                due = now + REPEAT_SECONDS
            if (payload := self._transport.receive(min(due, deadline) - now)) is None:
                continue
            try:
                signed = self._bundle.identity.open(payload, self._roster)
            except RejectedError:
                continue
            if isinstance(signed.body, Roster) and signed.body.counter > self._roster.counter:
                self._roster, self.newer_roster = signed.body, payload
            if isinstance(signed.body, messages.Result):
                self._on_result(signed.body)
            yield signed

    def _tell_aggregator(self, body: messages.Message) -> None:
        self._transport.publish(self._topics.sent_by(OPERATOR), self._bundle.identity.seal(body))

    def _ask(
        self,
        about: Literal["status", "incidents", "model"] | exports.Table,
        which: str = "",
        incident: int | None = None,
    ) -> messages.Reply:
        query = messages.Query(
            secrets.token_hex(8), about, which[:64], self._roster.counter, incident
        )
        for signed in self._exchange(lambda: self._tell_aggregator(query), self._patience):
            if isinstance(signed.body, messages.Reply) and signed.body.nonce == query.nonce:
                self._turn.close()
                return signed.body
        raise UnreachableError(
            f"The broker answers, but the aggregator did not answer within {self._patience:g} s. "
            "Check that it is running, and read its log."
        )

    def _read(self, reply: messages.Reply, kind: type[_Answer]) -> _Answer:
        try:
            return msgspec.json.decode(reply.json, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise UserError(
                f"The aggregator's answer cannot be read ({error}). Check that it runs the same "
                "release as this computer."
            ) from error

    def status(self) -> FleetStatus:
        return self._read(self._ask("status"), FleetStatus)

    def incidents(self, node: str = "", number: int | None = None) -> list[dict[str, Any]]:
        found = self._read(self._ask("incidents", node, number), list[dict[str, Any]])
        return [with_real_names(event, self._bundle.membership.seed) for event in found]

    def records(self, table: exports.Table) -> Iterator[exports.Row]:
        """Oldest first."""
        after = 0
        while (page := self._read(self._ask(table, str(after)), exports.Page)).last > after:
            yield from page.rows
            after = page.last

    def follow(self, on_result: Callable[[messages.Result], object]) -> None:
        """Call `on_result` with each result that arrives while an answer is awaited."""
        self._on_result = on_result
        self._transport.subscribe(self._topics.everyone)

    def model(self, digest_start: str = "") -> Model:
        """A model that holders vouched for, or that a roster named. By default the current one."""
        digest_start = digest_start.lower()
        if 0 < len(digest_start) < MIN_DIGEST_DIGITS:
            raise UserError(f"Give at least {MIN_DIGEST_DIGITS} digits of the model's digest.")
        checkpoint = self._ask("model", digest_start).checkpoint
        if not checkpoint:
            raise UserError(
                f"The aggregator has no model whose digest begins with '{digest_start}'. `fleet "
                "history` lists its models."
            )
        certificate = checkpoint.certificate
        try:
            model = read_checkpoint(checkpoint).model
            if certificate:
                check_certificate(certificate, self._roster)
            elif not self._folder.model_path(model.digest).exists():
                raise RejectedError("no roster names this model")
            if not model.digest.hex().startswith(digest_start):
                raise RejectedError("it is not the model that was asked for")
        except RejectedError as error:
            raise UserError(
                f"The aggregator sent a model that fails its check: {error}."
            ) from error
        return model

    def train(self, rounds: int | None) -> FleetStatus:
        wake = messages.Wake(self._folder.next_order(), rounds)
        self._folder.save()
        for _ in range(3):
            self._tell_aggregator(wake)
            if (status := self.status()).last_order >= wake.counter:
                return status
        raise UnreachableError(
            "The aggregator did not accept the order to train. Its log gives the reason."
        )

    def publish(self) -> set[str]:
        """Send the roster, and the model that it names. Returns who has not acknowledged them."""
        signed, roster = self._bundle.signed_roster()
        try:
            status = self.status()
            present = {node.name for node in status.nodes if node.present}
        except UnreachableError:
            status, present = None, set(roster.nodes)
        if self.newer_roster:
            raise UserError(
                f"This folder is out of date: it has roster {roster.counter}, and the fleet has "
                f"roster {self._roster.counter}. Run `fleet sync`, then repeat the change."
            )
        self._transport.subscribe(self._topics.sent_by("+"))

        def send() -> None:
            self._transport.publish(self._topics.order("roster"), signed, retain=True)
            if roster.origin.lineage > (status.lineage if status and status.model else 1) or (
                status and status.phase == "stalled"
            ):
                origin = load_model(self._folder.model_path(roster.origin.model)).to_bytes()
                payload = self._bundle.identity.seal(messages.CheckpointMessage(origin))
                self._transport.publish(self._topics.order("model"), payload)

        waiting, echoed = set(roster.nodes), False
        for message in self._exchange(send, self._patience):
            echoed |= message.payload == signed
            if isinstance(beat := message.body, messages.Heartbeat) and (
                beat.roster == roster.counter and beat.rank[0] == roster.origin.lineage
            ):
                waiting.discard(message.author)
            if echoed and not waiting & present:
                break
        if not echoed:
            raise UnreachableError(
                "The broker did not pass on the roster. Check that it uses the access list (acl) "
                "in bundles/broker."
            )
        if not status or self.status().roster != roster.counter:
            waiting.add(AGGREGATOR)
        return waiting

    def allow(self) -> list[str]:
        """Sends the folder's allow-list. Returns the agents that have not acknowledged it."""
        order = messages.AllowOrder(self._folder.next_order(), tuple(self._folder.book.allowed))
        return self._send_list("allow", order, lambda beat: beat.allow_order)

    def list_threats(self) -> list[str]:
        """Sends the folder's threat list. Returns the agents that have not acknowledged it."""
        entries = tuple(each.entry for each in self._folder.book.threats)
        order = messages.ThreatOrder(self._folder.next_order(), entries)
        return self._send_list("threats", order, lambda beat: beat.threat_order)

    def _send_list(
        self,
        kind: str,
        order: messages.AllowOrder | messages.ThreatOrder,
        acknowledged: Callable[[messages.Heartbeat], int | None],
    ) -> list[str]:
        try:
            nodes = self.status().nodes
            present = {node.name for node in nodes if node.state in ("behind", "up to date")}
        except UnreachableError:
            present = set(self._roster.agents)
        self._folder.save()
        payload, waiting = self._bundle.identity.seal(order), set(self._roster.agents)
        self._transport.subscribe(self._topics.sent_by("+"))

        def send() -> None:
            self._transport.publish(self._topics.order(kind), payload, retain=True)

        for message in self._exchange(send, self._patience):
            beat = message.body
            if isinstance(beat, messages.Heartbeat) and acknowledged(beat) == order.counter:
                waiting.discard(message.author)
            if not waiting & present:
                break
        return sorted(waiting)

    def label(self, node: str, instance: str, incident: int, uid: str, verdict: str) -> bool:
        """False if the node has not acknowledged it yet. The broker then keeps it for the node."""
        counter, now = self._folder.next_order(), time.time_ns() // 1000
        return self._order(
            node, messages.LabelOrder(counter, instance, incident, verdict, uid, now)
        )

    def withdraw(self, node: str, instance: str, since: int) -> bool:
        """Have the node undo its attack labels since then. The result is as for `label`."""
        counter, now = self._folder.next_order(), time.time_ns() // 1000
        order = messages.LabelOrder(counter, instance, 0, messages.WITHDRAW, given=now, since=since)
        return self._order(node, order)

    def _order(self, node: str, order: messages.LabelOrder) -> bool:
        labels = [*self._folder.book.labels.get(node, []), order]
        if len(labels) > messages.MAX_LABELS:
            raise UserError(
                f"{len(labels) - 1} labels are already waiting for {node}. Bring it online before "
                "you send more."
            )
        self._folder.book.labels[node] = labels
        self._folder.save()
        payload = self._bundle.identity.seal(messages.Labels(node, tuple(labels)))
        self._transport.subscribe(self._topics.sent_by(node))

        def send() -> None:
            self._transport.publish(self._topics.labels(node), payload, retain=True)

        for message in self._exchange(send, self._patience):
            beat = message.body
            if isinstance(beat, messages.Heartbeat) and beat.last_order == order.counter:
                del self._folder.book.labels[node]
                self._folder.save()
                return True
        return False
