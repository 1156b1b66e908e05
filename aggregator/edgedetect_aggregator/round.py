"""One round, from the aggregator's side.

It ends when a quorum of holders has signed the tally. After a spoiled sum the senders prove their
votes. If all but one do, the round goes on without that one, and otherwise it lasts until the
operator signs a new roster. Nothing expires: whatever is unanswered is asked again, so any party
may restart at any point.
"""

from collections.abc import Callable, Iterable, Mapping, MutableMapping, Set
from enum import Enum, StrEnum, auto

import msgspec

from edgedetect_aggregator.decryption import CheatEvidence, Decryption
from edgedetect_shared.crypto.bit_proof import BitProof
from edgedetect_shared.crypto.numbers import CryptoError, digest
from edgedetect_shared.protocol import messages
from edgedetect_shared.protocol.constants import MAX_MESSAGE_BYTES
from edgedetect_shared.protocol.effects import Outlet
from edgedetect_shared.protocol.envelope import RejectedError, Signed
from edgedetect_shared.protocol.fleet_state import FleetState
from edgedetect_shared.protocol.messages import BaselineSubmission, Submission
from edgedetect_shared.protocol.roster import AGGREGATOR

# Proofs of votes are kept in memory for the holders. This is 200 of them with the starter model.
MAX_KEPT_PROOF_BYTES = 32 << 20
SPOILED_A_SUM = "spoiled a sum, so its updates are left out. Revoke it with `fleet revoke`"
# What these hold goes on to the holders inside other messages, which must stay within the limit.
_PASSED_ON = (Submission, messages.Partial, messages.VoteProof)
_SPOILED_PARTIALS_KEY = "spoiled partials"


class Phase(StrEnum):
    COLLECTING = "collecting"
    DECRYPTING = "decrypting"
    VOUCHING = "vouching"
    CHECKING = "checking"
    SPOILED = "spoiled"


class RoundEvent(Enum):
    # All who are expected have sent, or enough have by the deadline, and a quorum is ready.
    SET_NAMED = auto()
    COUNTS_IN_RANGE = auto()
    COUNTS_OUT_OF_RANGE = auto()
    # Every sender has answered the call to prove its votes, or the deadline has passed.
    CHECKS_ENDED = auto()
    # Every sender but one has proved its votes, and they are enough for a sum.
    CHEAT_LEFT_OUT = auto()
    # Only in an experiment, whose senders cannot prove their votes.
    SUM_UNUSABLE = auto()


TRANSITIONS = {
    (Phase.COLLECTING, RoundEvent.SET_NAMED): Phase.DECRYPTING,
    (Phase.DECRYPTING, RoundEvent.COUNTS_IN_RANGE): Phase.VOUCHING,
    (Phase.DECRYPTING, RoundEvent.COUNTS_OUT_OF_RANGE): Phase.CHECKING,
    (Phase.DECRYPTING, RoundEvent.SUM_UNUSABLE): Phase.SPOILED,
    (Phase.CHECKING, RoundEvent.CHECKS_ENDED): Phase.SPOILED,
    (Phase.CHECKING, RoundEvent.CHEAT_LEFT_OUT): Phase.DECRYPTING,
    (Phase.SPOILED, RoundEvent.CHEAT_LEFT_OUT): Phase.DECRYPTING,
}


def _submission_key(name: str) -> str:
    return f"submission {name}"


class Round:
    """Lives as long as the fleet state keeps its context. Proven faults are put in `faults`."""

    def __init__(
        self, fleet_state: FleetState, outlet: Outlet, faults: MutableMapping[str, str], now: float
    ) -> None:
        assert fleet_state.context
        self.context, self.opened = fleet_state.context, now
        self._fleet, self._outlet, self._faults = fleet_state, outlet, faults
        self._holders = fleet_state.roster.holders
        self.threshold = fleet_state.key.threshold if self._holders else 0
        self.phase = Phase.COLLECTING
        self.submissions: dict[str, bytes] = {}
        self.ready: dict[str, messages.Selection | None] = {}
        self.selection: messages.Selection | None = None
        self.result: messages.Result | None = None
        self._excluded = {name for name, fault in faults.items() if fault == SPOILED_A_SUM}
        self._can_attest: set[str] = set()
        self._stored_senders: tuple[str, ...] = ()
        self._decryption: Decryption | None = None
        # After a spoiled sum: whether each sender that has answered proved its votes in range.
        self.vote_checks: dict[str, bool] = {}
        self._vote_proofs: dict[str, BitProof] = {}
        self._room_for_proofs = MAX_KEPT_PROOF_BYTES
        self._checks_began: float | None = None

    def _move(self, event: RoundEvent) -> None:
        self.phase = TRANSITIONS[self.phase, event]

    def resume(self, saved: Mapping[str, bytes]) -> None:
        """Take up the set that was named before a restart, or clear away an outdated one."""
        selection = msgspec.msgpack.decode(saved["selection"], type=messages.Selection)
        self._stored_senders = selection.senders
        # A repair of the database may have lost a submission.
        is_whole = all(_submission_key(one) in saved for one in selection.senders)
        if selection.context == self.context and is_whole:
            self.submissions = {one: saved[_submission_key(one)] for one in selection.senders}
            self._move(RoundEvent.SET_NAMED)
            self._decrypt(selection)
            partials = saved.get(_SPOILED_PARTIALS_KEY, msgspec.msgpack.encode([]))
            for payload in msgspec.msgpack.decode(partials, type=list[bytes]):
                self.handle(self._outlet.identity.open(payload, self._fleet.roster))
        else:
            self.discard()

    def discard(self) -> None:
        if self._stored_senders:
            for name in self._stored_senders:
                self._outlet.save(_submission_key(name), None)
            self._outlet.save("selection", None)
            self._outlet.save(_SPOILED_PARTIALS_KEY, None)

    @property
    def left_out_a_cheat(self) -> bool:
        return bool(self._decryption and self._decryption.evidence)

    def missing_senders(self) -> set[str]:
        return self._fleet.roster.agents.keys() - self.submissions.keys() - self._excluded

    def missing_holders(self) -> list[str]:
        if self._decryption:
            return self._decryption.missing_holders()
        return [name for name in self._holders if name not in self.ready]

    def unproven_senders(self) -> list[str]:
        """If a sum is spoiled, the cheat is among these."""
        assert self.selection
        return [name for name in self.selection.senders if not self.vote_checks.get(name)]

    def retry(self, names: Iterable[str]) -> None:
        """Ask again, since an answer is overdue."""
        if self._decryption:
            self._decryption.stop_folding()
        self.ask(names)

    def ask(self, names: Iterable[str]) -> None:
        """Tell each of these nodes what the round still wants of it, if anything."""
        if self._decryption and not self._decryption.spoiled:
            self._decryption.ask(names)
            return
        for name in names:
            if self.phase is Phase.COLLECTING and self._is_awaited(name):
                self._outlet.send(name, messages.Open(self.context))
            elif self._owes_proof(name):
                self._outlet.send(name, messages.ProveVotes(self.context))

    def _is_awaited(self, name: str) -> bool:
        as_sender = name in self._fleet.roster.agents and name not in self.submissions
        return name in self.missing_holders() or (as_sender and name not in self._excluded)

    def _owes_proof(self, name: str) -> bool:
        if not (self.selection and self._decryption and self._decryption.spoiled):
            return False
        return name in self.selection.senders and name not in self.vote_checks

    def handle(self, signed: Signed) -> None:
        author = signed.author
        if isinstance(signed.body, _PASSED_ON) and signed.is_padded:
            self._exclude(author, "signed a message with padding")
            raise RejectedError("padded")
        match body := signed.body:
            case Submission() | BaselineSubmission() if body.context == self.context:
                self._on_submission(signed, body)
            case messages.VoteProof() if body.context == self.context:
                if self._owes_proof(author):
                    self._on_vote_proof(signed, body)
            case _ if author not in self._holders:
                pass
            case messages.Ready() if body.context == self.context:
                self.ready[author] = self._selection_in(body.answered) if body.answered else None
                (self._can_attest.add if body.attests else self._can_attest.discard)(author)
            case _ if self._decryption:
                self._decryption.handle(signed)
                self._follow(self._decryption)

    def _follow(self, decryption: Decryption) -> None:
        self.result = decryption.result
        if self.phase is Phase.DECRYPTING and decryption.tally:
            self._move(RoundEvent.COUNTS_IN_RANGE)
        elif self.phase is Phase.DECRYPTING and decryption.spoiled:
            self._move(RoundEvent.COUNTS_OUT_OF_RANGE)
            # After a restart, a holder that has answered only the second set cannot give one.
            partials = msgspec.msgpack.encode(decryption.signed_partials)
            self._outlet.save(_SPOILED_PARTIALS_KEY, partials)
            self.ask(self.unproven_senders())

    def _on_submission(self, signed: Signed, submission: messages.AnySubmission) -> None:
        name = signed.author
        if name in self._excluded:
            return
        if self.phase is Phase.COLLECTING and name not in self.submissions:
            try:
                self._fleet.checked_votes(name, submission)
            except CryptoError as error:
                self._exclude(name, f"signed an invalid submission: {error}")
                raise
            self.submissions[name] = signed.payload
        self._outlet.send(name, messages.Receipt(self.context))

    def _exclude(self, name: str, fault: str) -> None:
        """This round no longer waits for that node's submission."""
        self._excluded.add(name)
        self._faults.setdefault(name, fault)

    def _selection_in(self, payload: bytes) -> messages.Selection:
        signed = self._outlet.identity.open(payload, self._fleet.roster)
        selection = signed.body
        if not isinstance(selection, messages.Selection) or selection.context != self.context:
            raise RejectedError("not a set of this round")
        assert signed.author == AGGREGATOR
        return selection

    def close_if_due(self, expected: Callable[[], Set[str]], overdue: bool) -> None:
        """Name the set.

        A set that a holder has already answered comes first, since that holder refuses any other.
        This happens when the aggregator has lost its state.
        """
        if self.phase is not Phase.COLLECTING or len(self.ready) < self.threshold:
            return
        for answered in filter(None, self.ready.values()):
            able = [name for name, theirs in self.ready.items() if theirs in (None, answered)]
            if len(able) >= self.threshold and answered == self._select(answered.senders):
                self._name(answered, able)
                return
        fresh = [name for name, answered in self.ready.items() if answered is None]
        enough = len(self.submissions) >= self._fleet.roster.min_senders
        if not enough or len(fresh) < self.threshold:
            return
        if overdue or not expected() & self.missing_senders():
            self._name(self._select(self.submissions), fresh)

    def _select(self, senders: Iterable[str]) -> messages.Selection:
        present = sorted(self.submissions.keys() & senders)
        members = tuple((name, digest("payload", self.submissions[name])) for name in present)
        return messages.Selection(self.context, members)

    def _name(self, selection: messages.Selection, holders: list[str]) -> None:
        self._move(RoundEvent.SET_NAMED)
        self._stored_senders = selection.senders
        self._outlet.save("selection", msgspec.msgpack.encode(selection))
        for name in selection.senders:
            self._outlet.save(_submission_key(name), self.submissions[name])
        self._decrypt(selection).begin(self._quorum_of(holders), self._can_attest)

    def _quorum_of(self, holders: Iterable[str]) -> list[str]:
        """The holders to ask first. They take turns, and those with a proven fault come last."""
        step, count = self._fleet.current.state.step, len(self._holders)
        return sorted(
            holders,
            key=lambda one: (one in self._faults, (self._holders.index(one) + step) % count),
        )[: self.threshold]

    def _decrypt(
        self, selection: messages.Selection, evidence: CheatEvidence | None = None
    ) -> Decryption:
        self.selection = selection
        self._decryption = Decryption(
            self._fleet, self._outlet, self._faults, selection, self.submissions, evidence
        )
        return self._decryption

    def _on_vote_proof(self, signed: Signed, answer: messages.VoteProof) -> None:
        name = signed.author
        self.vote_checks[name] = False
        submission = self._outlet.identity.open(self.submissions[name], self._fleet.roster)
        # An honest sender that lost its state has encrypted anew, and proves other ciphertexts.
        if not answer.proof or answer.submission not in (None, submission.digest):
            return
        try:
            self._fleet.statement_of_votes(submission).verify(answer.proof)
        except CryptoError:
            self._faults.setdefault(name, "signed a false proof that its votes are in range")
            raise
        self.vote_checks[name] = True
        size = len(signed.payload) + len(submission.payload)
        if size <= min(self._room_for_proofs, MAX_MESSAGE_BYTES):
            self._room_for_proofs -= size
            self._vote_proofs[name] = answer.proof
        if len(suspects := self.unproven_senders()) == 1:
            self._leave_out(*suspects)

    def _leave_out(self, cheat: str) -> None:
        """The stored set stays the spoiled one. After a restart, the cheat is found again."""
        assert self.selection and self._decryption
        self._faults[cheat] = SPOILED_A_SUM
        rest = self._select(name for name in self.selection.senders if name != cheat)
        if self._fleet.roster.min_senders <= len(rest.senders) == len(self._vote_proofs):
            self._move(RoundEvent.CHEAT_LEFT_OUT)
            answered = set(self._holders) - set(self.missing_holders())
            evidence = CheatEvidence(self._decryption.signed_partials, self._vote_proofs)
            self._decrypt(rest, evidence).ask(self._quorum_of(answered))

    def end_checks_if_due(self, now: float, deadline_seconds: float) -> None:
        """A proof that comes later still clears its sender."""
        assert self.selection
        if self._checks_began is None:
            self._checks_began = now
        all_answered = len(self.vote_checks) == len(self.selection.senders)
        if all_answered or now - self._checks_began >= deadline_seconds:
            self._move(RoundEvent.CHECKS_ENDED)
