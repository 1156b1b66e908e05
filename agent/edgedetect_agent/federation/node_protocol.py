"""One node's whole side of the protocol, without I/O: messages go in, effects come out."""

import math
import secrets
from collections import Counter
from collections.abc import Callable, Mapping

from edgedetect_agent.federation.cost_reports import CostReports
from edgedetect_agent.federation.holder import Holder
from edgedetect_agent.federation.local import Local
from edgedetect_agent.federation.meter import Meter
from edgedetect_agent.federation.outbox import Outbox
from edgedetect_agent.federation.sender import Sender
from edgedetect_shared.crypto.numbers import CryptoError
from edgedetect_shared.protocol import messages
from edgedetect_shared.protocol.costs import numbered
from edgedetect_shared.protocol.effects import Outlet
from edgedetect_shared.protocol.envelope import Identity, RejectedError, Signed
from edgedetect_shared.protocol.fleet_state import FleetState
from edgedetect_shared.protocol.roster import AGGREGATOR, OPERATOR, Roster
from edgedetect_shared.system.method import MethodError

CHECKPOINT_PAUSE_SECONDS = 5.0
# While training runs, the next round opens well within this time.
NEXT_ROUND_SECONDS = 10.0


class NodeProtocol:
    """`saved` is what earlier effects asked to save. `dropped` counts bad messages by reason."""

    def __init__(
        self,
        identity: Identity,
        roster: bytes,
        saved: Mapping[str, bytes],
        local: Local,
        clock: Callable[[], float],
        meter: Meter | None = None,
    ) -> None:
        self._local, self._clock, self._meter = local, clock, meter or Meter()
        self.outlet = Outlet(identity)
        self.fleet_state = FleetState(saved, roster, self.outlet)
        self.sender = Sender(saved, self.fleet_state, self.outlet, local, self._meter, clock)
        self.holder = Holder(
            saved, self.fleet_state, self.outlet, self._meter, lambda: self.sender.submission
        )
        self.costs = CostReports(saved, self.outlet, clock)
        self.outbox = Outbox(saved, self.outlet, local, clock)
        self.dropped: Counter[str] = Counter()
        self._rests_from = clock()
        self._last_order = int.from_bytes(saved.get("last order", b""))
        # Only the node's own config turns this on. Its counter is apart from the operator's, which
        # the aggregator could otherwise run up to shut the operator out.
        self.takes_page_labels = False
        self._last_page_label = int.from_bytes(saved.get("last page label", b""))
        self._allow_order = self._threat_order = 0
        self._session, self._sequence = secrets.token_hex(8), 0
        self.last_heartbeat: messages.Heartbeat | None = None
        self._checkpoint_due = clock()
        # A round that began before this process, or without it, was not measured.
        self._saw_round_open = False
        self.holder.retire()

    @property
    def resting(self) -> bool:
        """Whether the head looks like the last for a while."""
        return self._clock() >= self._rests_from

    def receive(self, payload: bytes) -> None:
        try:
            self._handle(self.outlet.identity.open(payload, self.fleet_state.roster))
        except (RejectedError, CryptoError) as error:
            self.dropped[str(error)] += 1
        except MethodError as error:  # A user's rule failed while this node held a key share.
            self.sender.problem = str(error)[: messages.MAX_TEXT]

    def heartbeat(
        self, status: messages.Facts | None = None, costs: messages.Numbers | None = None
    ) -> None:
        self._sequence += 1
        beat = messages.Heartbeat(
            instance=self.outbox.instance,
            session=self._session,
            sequence=self._sequence,
            roster=self.fleet_state.roster.counter,
            rank=self.fleet_state.rank,
            checkpoint=self.fleet_state.head.digest if self.fleet_state.head else b"",
            labels_revision=self._local.labels_revision(),
            last_order=self._last_order,
            last_page_label=self._last_page_label if self.takes_page_labels else None,
            allow_order=self._allow_order,
            threat_order=self._threat_order,
            cannot_send=self.fleet_state.method_problem or self.sender.problem,
            cannot_hold=self.holder.problem,
            status=status,
            costs=costs,
        )
        self.last_heartbeat = beat
        self.outlet.send(AGGREGATOR, beat)
        self.costs.resend_if_due()

    def _handle(self, signed: Signed) -> None:
        body, context = signed.body, self.fleet_state.context
        match body:
            case Roster():
                self.fleet_state.take_roster(signed)
                self.holder.retire()
                self.costs.hurry()
                self.heartbeat()
            case messages.Labels():
                self._on_labels(body)
            case messages.AllowOrder():
                self._on_allow_order(body)
            case messages.ThreatOrder():
                if in_force := self._local.list_threats(body.counter, body.entries):
                    self._threat_order = in_force
                    self.heartbeat()
            case messages.PageLabels():
                self._on_page_labels(body)
            case messages.CheckpointMessage():
                self._on_checkpoint(body)
            case messages.Result():
                self._on_result(body)
            case messages.Behind():
                self._send_state()
            case messages.Stored():
                instance = self.outbox.instance
                self.outbox.on_stored(body)
                if self.outbox.instance != instance:
                    # Until the aggregator knows, it would accept verdicts on lost incidents.
                    self.heartbeat()
            case messages.CostsStored():
                self.costs.acknowledged(body.rounds)
            case messages.ProveVotes() if body.context == context:
                self.sender.prove_votes()
            case messages.Open() if body.context == context:
                self._on_open()
            case messages.Close() if body.context == context:
                self._rests_from = self._clock()
            case messages.Receipt() if body.context == context:
                self.sender.acknowledged()
            case messages.Open():
                self.heartbeat()
            case _ if context and self.holder.share:
                self._as_holder(signed, context)

    def _as_holder(self, signed: Signed, context: bytes) -> None:
        holder = self.holder
        match body := signed.body:
            case messages.Batch():
                holder.on_batch(body)
            case messages.ProveCounts():
                holder.on_prove_counts(body)
            case messages.CheckCounts():
                holder.on_check_counts(body)
            case messages.Combine() if body.selection.context == context:
                holder.on_combine(body)
            case messages.Combine():
                self.heartbeat()
            case messages.Selection():
                self._on_set(signed, None, context)
            case messages.CheckedSum() | messages.LeaveOut():
                named = self.outlet.identity.open(body.selection, self.fleet_state.roster)
                self._on_set(named, body, context)

    def _on_set(
        self, named: Signed, call: messages.CheckedSum | messages.LeaveOut | None, context: bytes
    ) -> None:
        if not isinstance(named.body, messages.Selection):
            raise RejectedError("malformed")
        if named.body.context == context:
            self.holder.on_selection(named.body, named.payload, call)
        else:
            self.heartbeat()

    def _on_open(self) -> None:
        self._rests_from, before = math.inf, self.sender.problem
        self._saw_round_open = True
        self.holder.announce()
        self.sender.submit()
        if self.sender.problem != before:
            self.heartbeat()

    def _on_checkpoint(self, checkpoint: messages.CheckpointMessage) -> None:
        lineage, _, step = self.fleet_state.rank
        if self.fleet_state.take_checkpoint(checkpoint):
            self._rests_from = self._clock() + NEXT_ROUND_SECONDS
            self.sender.settle()
            # This node missed the result of the last round in which it worked.
            self._end_round((lineage, step + 1))
            self.costs.hurry()
            self.heartbeat()

    def _end_round(self, key: messages.RoundKey) -> messages.Numbers | None:
        costs, measured = numbered(self._meter.take()), self._saw_round_open
        self._saw_round_open = False
        if measured:
            self.costs.keep(key, costs)
        return costs if measured else None

    def _on_result(self, result: messages.Result) -> None:
        with self._meter.phase("apply"):
            taken = self.fleet_state.take_result(result)
        if taken:
            self._rests_from = self._clock() + (0 if result.final else NEXT_ROUND_SECONDS)
            self.sender.settle()
            tally = result.certificate.tally
            self.heartbeat(costs=self._end_round((tally.lineage, tally.step)))
        elif result.certificate.tally.rank > self.fleet_state.rank:
            self.heartbeat()

    def _on_labels(self, labels: messages.Labels) -> None:
        self._last_order = self._label(labels, OPERATOR, self._last_order, "last order")
        self._acknowledge_labels()

    def _on_allow_order(self, order: messages.AllowOrder) -> None:
        name = self.outlet.identity.name
        own = [each for each in order.entries if not each.nodes or name in each.nodes]
        if self._local.allow(order.counter, own):
            self._allow_order = max(self._allow_order, order.counter)
            self.heartbeat()

    def _on_page_labels(self, labels: messages.PageLabels) -> None:
        if not self.takes_page_labels:
            raise RejectedError("labels from the page, which this node does not take")
        last = self._last_page_label
        self._last_page_label = self._label(labels, "fleet page", last, "last page label")
        self._acknowledge_labels()

    def _acknowledge_labels(self) -> None:
        """The verdicts go back first, so that whoever gave one then sees whether it stands."""
        self.outbox.hurry()
        self.outbox.flush()
        self.heartbeat()

    def _label(
        self, labels: messages.Labels | messages.PageLabels, author: str, last: int, saved_as: str
    ) -> int:
        """Returns the counter of the last label taken."""
        if labels.node != self.outlet.identity.name:
            raise RejectedError("labels for another node")
        for label in labels.labels:
            if label.counter > last and label.instance == self.outbox.instance:
                self._local.label(label, author)
                last = label.counter
                self.outlet.save(saved_as, last.to_bytes(8))
        return last

    def _send_state(self) -> None:
        if self._clock() >= self._checkpoint_due:
            self._checkpoint_due = self._clock() + CHECKPOINT_PAUSE_SECONDS
            self.outlet.forward(AGGREGATOR, self.fleet_state.signed_roster)
            if self.fleet_state.head:
                self.outlet.send(AGGREGATOR, self.fleet_state.head.to_message())
