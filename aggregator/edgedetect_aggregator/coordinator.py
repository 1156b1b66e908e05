"""The aggregator's side of the protocol, without I/O. It holds no share and reads no update."""

from collections import Counter, deque
from collections.abc import Callable, Mapping
from typing import NamedTuple

import msgspec

from edgedetect_aggregator.baseline_round import BaselineRound
from edgedetect_aggregator.config import Schedule
from edgedetect_aggregator.presence import Presence
from edgedetect_aggregator.round import Phase, Round
from edgedetect_aggregator.trusted_client import TrustedClient
from edgedetect_shared.crypto.numbers import CryptoError
from edgedetect_shared.learning import should_rest
from edgedetect_shared.protocol import messages
from edgedetect_shared.protocol.effects import EVERYONE, Outlet
from edgedetect_shared.protocol.envelope import Identity, RejectedError, Signed
from edgedetect_shared.protocol.fleet_state import Checkpoint, FleetState
from edgedetect_shared.protocol.roster import AGGREGATOR, Roster
from edgedetect_shared.system.method import MethodError

# Counts take under a byte a parameter and a checkpoint 24, so beyond this it is the cheaper.
RESULTS_KEPT = 24


class TrainingPlan(msgspec.Struct):
    """What outlasts a restart, beside the fleet state and a named set."""

    rounds_left: int = 0
    # Rounds since waking, if training may rest before `rounds_left` runs out.
    awake: int | None = None
    reason: str = ""
    last_order: int = 0
    roster: int = 0
    lineage: int = 0
    labels: dict[str, int] = {}
    faults: dict[str, str] = {}


class Finished(NamedTuple):
    """A new head. `seconds` is None if it came from a node and not from a round run here."""

    checkpoint: Checkpoint
    seconds: float | None
    final: bool


class Coordinator:
    """`saved` is what earlier effects asked to save. The caller empties `finished`."""

    def __init__(
        self,
        identity: Identity,
        roster: bytes,
        saved: Mapping[str, bytes],
        schedule: Schedule,
        clock: Callable[[], float],
    ) -> None:
        self._schedule, self.clock = schedule, clock
        self.outlet = Outlet(identity)
        self.fleet_state = FleetState(saved, roster, self.outlet)
        self._saved_plan = saved.get("plan", msgspec.msgpack.encode(TrainingPlan()))
        self.plan = msgspec.msgpack.decode(self._saved_plan, type=TrainingPlan)
        self.nodes: dict[str, Presence] = {}
        self.dropped: Counter[str] = Counter()
        self.finished: list[Finished] = []
        self.round: Round | None = None
        self.trusted_client = TrustedClient(None)
        self._results: deque[tuple[messages.Tally, bytes]] = deque(maxlen=RESULTS_KEPT)
        self._asked: tuple[Phase | None, float] = (None, clock())
        self._costs_heard: dict[str, list[messages.RoundKey]] = {}
        self._follow_roster()
        if self.fleet_state.context and "selection" in saved:
            self.round = Round(self.fleet_state, self.outlet, self.plan.faults, clock())
            self.round.resume(saved)
            if not self.round.selection:
                self.round = None

    def receive(self, payload: bytes) -> Signed | None:
        """Returns the message if it was sound, for the caller to keep records of."""
        try:
            signed = self.outlet.identity.open(payload, self.fleet_state.roster)
            sound = self._handle(signed)
        except (RejectedError, CryptoError) as error:
            self.dropped[str(error)] += 1
            sound = False
        except MethodError as error:
            self.plan.faults[AGGREGATOR], sound = str(error), False
        self._advance()
        return signed if sound else None

    def wake(self, rounds: int | None, reason: str) -> None:
        """Train for so many rounds, or until there is nothing more to learn."""
        plan = self.plan
        wanted = self._schedule.max_rounds if rounds is None else rounds
        if wanted >= plan.rounds_left:
            plan.rounds_left, plan.reason = wanted, reason
            plan.awake = 0 if rounds is None else None

    def tick(self) -> None:
        """Call every second or so, once all messages that have come are in."""
        if self.round and self.clock() - self._asked[1] >= self._schedule.retry_seconds:
            self.round.retry(name for name in self.nodes if self.is_present(name))
            self._asked = (self.round.phase, self.clock())
        # Acknowledged together, so that the records of all nodes share one write.
        for name, rounds in self._costs_heard.items():
            self.outlet.send(name, messages.CostsStored(tuple(rounds)))
        self._costs_heard.clear()
        self._advance(may_time_out=True)

    def reconnected(self) -> None:
        """Have every node say where it stands."""
        self.outlet.forward(EVERYONE, self.fleet_state.signed_roster)

    def is_present(self, name: str) -> bool:
        return self.clock() - self.nodes[name].heard < self._schedule.silent_seconds

    def expected_senders(self) -> set[str]:
        return {
            name
            for name, node in self.nodes.items()
            if self.is_present(name) and not node.late and not (node.beat and node.beat.cannot_send)
        }

    def _handle(self, signed: Signed) -> bool:
        if node := self.nodes.get(signed.author):
            node.heard = self.clock()
        match body := signed.body:
            case Roster():
                self.fleet_state.take_roster(signed)
                self._follow_roster()
            case messages.CheckpointMessage():
                if self.fleet_state.take_checkpoint(body):
                    self._results.clear()
                    self.finished.append(Finished(self.fleet_state.current, None, final=True))
                    self.reconnected()
            case messages.Wake():
                if body.counter > self.plan.last_order:
                    self.plan.last_order, self.plan.rounds_left = body.counter, 0
                    self.wake(body.rounds, "the operator asked")
            case messages.Heartbeat():
                return self._on_heartbeat(signed.author, body)
            case messages.Costs():
                self._heard_costs(signed.author, [key for key, _ in body.reports])
            case _ if self.round:
                if node and isinstance(body, messages.AnySubmission):
                    node.late = False
                self.round.handle(signed)
        return True

    def _heard_costs(self, name: str, rounds: list[messages.RoundKey]) -> None:
        heard = self._costs_heard.get(name, []) + rounds
        self._costs_heard[name] = heard[-messages.MAX_COST_REPORTS :]

    def _follow_roster(self) -> None:
        roster, plan = self.fleet_state.roster, self.plan
        self.nodes = {one: self.nodes.get(one) or Presence(self.clock()) for one in roster.nodes}
        if plan.roster != roster.counter:
            plan.faults.clear()
            plan.labels = {name: seen for name, seen in plan.labels.items() if name in roster.nodes}
            self._results.clear()
        if plan.lineage != roster.origin.lineage:
            # After a rollback, training on would only relearn what the operator undid.
            plan.rounds_left = 0
        plan.roster, plan.lineage = roster.counter, roster.origin.lineage

    def _on_heartbeat(self, name: str, beat: messages.Heartbeat) -> bool:
        node = self.nodes[name]
        restarted = node.beat is None or node.beat.session != beat.session
        if not node.note(beat):
            return False
        node.late &= not restarted
        if beat.costs is not None:
            self._heard_costs(name, [(beat.rank[0], beat.rank[2])])
        if beat.labels_revision > self.plan.labels.get(name, 0) and self._schedule.wake_on_labels:
            self.wake(None, f"new labels at {name}")
        self.plan.labels[name] = beat.labels_revision
        if (beat.roster, beat.rank) != (self.fleet_state.roster.counter, self.fleet_state.rank):
            self._help(name, node, beat)
        elif node.helped or beat.costs is None:
            node.helped = None
            if self.round and (restarted or self.round.phase is Phase.COLLECTING):
                self.round.ask([name])
        return True

    def _help(self, name: str, node: Presence, beat: messages.Heartbeat) -> None:
        """Bring whichever of us is behind up to the other."""
        fleet_state, roster = self.fleet_state, self.fleet_state.roster
        position = (beat.roster, beat.rank)
        again = node.helped is not None and node.helped[0] == position
        if again and node.helped and self.clock() - node.helped[1] < self._schedule.retry_seconds:
            return
        node.helped = (position, self.clock())
        if beat.roster > roster.counter or beat.rank > fleet_state.rank:
            self.outlet.send(name, messages.Behind())
        if beat.roster < roster.counter:
            self.outlet.forward(name, fleet_state.signed_roster)
        if beat.rank < fleet_state.rank and fleet_state.rank[0] == roster.origin.lineage:
            starts = [tally.previous for tally, _ in self._results]
            if beat.checkpoint in starts and not again:
                for _, payload in list(self._results)[starts.index(beat.checkpoint) :]:
                    self.outlet.forward(name, payload)
            elif self.clock() >= node.checkpoint_due:
                node.checkpoint_due = self.clock() + self._schedule.retry_seconds
                self.outlet.send(name, fleet_state.current.to_message())

    def _advance(self, may_time_out: bool = False) -> None:
        now = self.clock()
        if self.round and self.round.result and self.round.context == self.fleet_state.context:
            self._publish(self.round.result, now - self.round.opened)
        if self.round and (
            self.round.context != self.fleet_state.context
            or not (self.plan.rounds_left or self.round.selection)
        ):
            if self.round.context == self.fleet_state.context:
                self.outlet.send(EVERYONE, messages.Close(self.round.context))
            self.round.discard()
            self.round = None
        roster = self.fleet_state.roster
        can_train = self.fleet_state.context and len(roster.agents) >= roster.min_senders
        if not self.round and self.plan.rounds_left and can_train:
            kind = BaselineRound if roster.baseline else Round
            self.round = kind(self.fleet_state, self.outlet, self.plan.faults, now)
            if isinstance(self.round, BaselineRound):
                self.round.trusted_client = self.trusted_client
            self.outlet.send(EVERYONE, messages.Open(self.round.context))
            self._asked = (self.round.phase, now)
        if self.round:
            self._close_if_due(self.round, now, may_time_out)
            if self._asked[0] not in (None, self.round.phase):
                self._asked = (self.round.phase, now)
            if self.round.result:
                self._advance()
        if (plan := msgspec.msgpack.encode(self.plan)) != self._saved_plan:
            self._saved_plan = plan
            self.outlet.save("plan", plan)

    def _close_if_due(self, running: Round, now: float, may_time_out: bool) -> None:
        if running.phase is Phase.COLLECTING:
            overdue = may_time_out and now - running.opened >= self._schedule.deadline_seconds
            running.close_if_due(self.expected_senders, overdue)
            if running.selection:
                # One slow or dead node costs one deadline, not one in every round.
                for name in running.missing_senders():
                    self.nodes[name].late = True
        elif running.phase is Phase.CHECKING and may_time_out:
            running.end_checks_if_due(now, self._schedule.deadline_seconds)

    def _publish(self, result: messages.Result, seconds: float) -> None:
        taken = self.fleet_state.take_result(result)
        assert taken
        plan, head = self.plan, self.fleet_state.current
        plan.rounds_left = max(plan.rounds_left - 1, 0)
        if plan.awake is not None:
            plan.awake += 1
            if should_rest(head.state, plan.awake, self.fleet_state.roster.training):
                plan.rounds_left = 0
        final = not plan.rounds_left
        payload = self.outlet.identity.seal(msgspec.structs.replace(result, final=final))
        self._results.append((result.certificate.tally, payload))
        self.outlet.forward(EVERYONE, payload)
        self.finished.append(Finished(head, seconds, final))
