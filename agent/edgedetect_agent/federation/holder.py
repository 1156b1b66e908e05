"""A key share, and the rules that keep it from decrypting anything but one fair sum a state.

1. It decrypts only a sum of submissions that were checked against the operator's roster. It checks
   and sums them itself, unless more holders attest the sum than may be compromised.
2. It insists on the roster's least number of distinct senders.
3. It answers one set for each state, and records that first. The share is stored with the record,
   so a holder that loses one loses both. The one exception is the same set without a sender whom
   the holder has itself proved to be a cheat.
4. It vouches only for the counts that its own sum decrypts to: each partial decryption must come
   with a proof. Any two quorums share an honest holder, so a state has one successor.
5. It sums only submissions made for its own context.
6. It sums only ciphertexts whose sender proves that it knows the plaintexts.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec
from gmpy2 import mpz

from edgedetect_agent.federation.meter import Meter
from edgedetect_shared.crypto.folding import Folding
from edgedetect_shared.crypto.numbers import CryptoError, digest, join, split
from edgedetect_shared.crypto.threshold import Share
from edgedetect_shared.protocol.attestation import attested_statement, check_attestations
from edgedetect_shared.protocol.effects import Outlet
from edgedetect_shared.protocol.envelope import RejectedError, Signed
from edgedetect_shared.protocol.fleet_state import FleetState
from edgedetect_shared.protocol.messages import (
    Batch,
    CheckCounts,
    CheckedSum,
    Combine,
    CountsProof,
    Fetch,
    LeaveOut,
    Partial,
    ProveCounts,
    Ready,
    Selection,
    Submission,
    Tally,
    Vouch,
)
from edgedetect_shared.protocol.roster import AGGREGATOR

HAS_NO_SHARE = "has no share of the current key: deliver it or, if it is lost, run `fleet rotate`"
WAITS_FOR_PROOFS = (
    "cannot vouch for the round, because the aggregator passes on partial decryptions without "
    "proofs: upgrade the aggregator"
)

# (roster counter, step). Records only move forward in this order.
_Turn = tuple[int, int]


class _Answer(msgspec.Struct):
    turn: _Turn
    context: bytes
    selection: bytes
    signed_selection: bytes
    total: bytes
    partial: bytes
    proof: bytes = b""
    # The answer that this one replaced. An aggregator that restarts asks for it again.
    spoiled: "_Answer | None" = None


@dataclass
class _Summing:
    selection: Selection
    payload: bytes
    spoiled: _Answer | None = None
    done: int = 0
    total: list[mpz] = field(default_factory=list)


class Holder:
    """Every method but `accept`, `retire` and `problem` needs the fleet state to have a context."""

    def __init__(
        self,
        saved: Mapping[str, bytes],
        fleet_state: FleetState,
        outlet: Outlet,
        meter: Meter,
        own_submission: Callable[[], bytes],
    ) -> None:
        self._fleet, self._outlet, self._meter = fleet_state, outlet, meter
        self._own_submission = own_submission
        self._shares: list[Share] = []
        self._answer: _Answer | None = None
        self._vouch: tuple[bytes, Vouch] | None = None
        self._counts_proof: CountsProof | None = None
        self._unproven_context: bytes | None = None
        self._summing: _Summing | None = None
        if "shares" in saved:
            self._shares = msgspec.msgpack.decode(saved["shares"], type=list[Share])
        if "answer" in saved:
            self._answer = msgspec.msgpack.decode(saved["answer"], type=_Answer)

    def accept(self, share: Share) -> None:
        """A share may come before or after the roster that brings its key."""
        if share not in self._shares:
            self._keep([*self._shares, share])
        self.retire()

    def retire(self) -> None:
        """Forget the shares of keys that were rotated away."""
        roster = self._fleet.roster
        wanted = [
            share
            for share in self._shares
            if share.serial > roster.counter
            or (roster.key and share.fingerprint == roster.key.fingerprint)
        ]
        if wanted != self._shares:
            self._keep(wanted)

    def _keep(self, shares: list[Share]) -> None:
        self._shares = shares
        self._outlet.save("shares", msgspec.msgpack.encode(shares))

    @property
    def share(self) -> Share | None:
        holders, name = self._fleet.roster.holders, self._outlet.identity.name
        if name not in holders:
            return None
        wanted = self._fleet.key.fingerprint, holders.index(name)
        return next((one for one in self._shares if (one.fingerprint, one.index) == wanted), None)

    @property
    def problem(self) -> str:
        if self._outlet.identity.name in self._fleet.roster.holders and not self.share:
            return HAS_NO_SHARE
        if self._unproven_context and self._unproven_context == self._fleet.context:
            return WAITS_FOR_PROOFS
        return ""

    @property
    def _turn(self) -> _Turn:
        return self._fleet.roster.counter, self._fleet.current.state.step

    @property
    def _current_answer(self) -> _Answer | None:
        answer = self._answer
        return answer if answer and answer.context == self._fleet.context else None

    def announce(self) -> None:
        answer, context = self._current_answer, self._fleet.context
        if self.share and context:
            answered = (answer.spoiled or answer).signed_selection if answer else None
            self._outlet.send(AGGREGATOR, Ready(context, answered, attests=True))

    def on_selection(
        self, selection: Selection, payload: bytes, call: CheckedSum | LeaveOut | None = None
    ) -> None:
        """`call` is the message that the signed set came in, unless it came alone."""
        answer = self._answer if self._answer and self._answer.turn >= self._turn else None
        for given in (answer, answer and answer.spoiled):
            if given and given.selection == selection.digest:
                self._send_partial(given)
                return
        if answer and not (isinstance(call, LeaveOut) and answer is self._current_answer):
            self.announce()
            raise RejectedError("a second set on one state")
        senders, roster = selection.senders, self._fleet.roster
        if list(senders) != sorted(set(senders) & roster.agents.keys()):
            raise RejectedError("a sender is repeated or not on the roster")
        if len(senders) < roster.min_senders:
            raise RejectedError("too few senders")
        if isinstance(call, CheckedSum):
            statement = attested_statement(selection.digest, call.total)
            check_attestations(call.attestations, statement, roster)
            total = self._fleet.public.elements(call.total, self._fleet.packing.numbers)
            self._decrypt(_Summing(selection, payload, total=total))
            return
        if not self._summing or self._summing.selection != selection:
            if answer and call:
                self._check_may_leave_out(answer, selection, call)
            self._summing = _Summing(selection, payload, spoiled=answer)
        self._fetch(self._summing)

    def _check_may_leave_out(self, answer: _Answer, rest: Selection, call: LeaveOut) -> None:
        """The two sums differ by one sender's plaintexts, so that sender must be the cheat.

        It is, if the first sum is out of range and all the rest prove their votes in range. This
        checks the sum, and `on_batch` checks those proofs.
        """
        first = self._selection_of(answer)
        if len(rest.members) + 1 != len(first.members) or set(rest.members) - set(first.members):
            raise RejectedError("a second set on one state")
        with self._meter.phase("combine"):
            partials = self._proven_partials(call.partials, answer)
            try:
                self._fleet.tally(partials, first.senders)
            except CryptoError:
                return
        raise RejectedError("a sender is left out of a sum that is not spoiled")

    def _selection_of(self, answer: _Answer) -> Selection:
        selection = self._open(answer.signed_selection).body
        assert isinstance(selection, Selection)
        return selection

    def _fetch(self, summing: _Summing) -> None:
        own = self._outlet.identity.name, digest("payload", self._own_submission())
        has_own, wants_proof = own in summing.selection.members, summing.spoiled is not None
        fetch = Fetch(summing.selection.digest, summing.done, has_own, wants_proof)
        self._outlet.send(AGGREGATOR, fetch)

    def on_batch(self, batch: Batch) -> None:
        summing = self._summing
        if not summing or summing.selection.context != self._fleet.context:
            return
        if (batch.selection, batch.offset) != (summing.selection.digest, summing.done):
            return
        members = summing.selection.members
        with self._meter.phase("verify"):
            for member, payload in zip(members[summing.done :], batch.submissions, strict=False):
                signed = self._open(payload or self._own_submission())
                votes = self._checked(member, signed)
                if summing.spoiled:
                    if not batch.proof:
                        raise RejectedError("no proof that the votes are in range")
                    self._fleet.statement_of_votes(signed).verify(batch.proof)
                total = summing.total
                summing.total = self._fleet.public.add(total, votes) if total else votes
                summing.done += 1
        if summing.done < len(members):
            self._fetch(summing)
        else:
            self._decrypt(summing)

    def _open(self, payload: bytes) -> Signed:
        return self._outlet.identity.open(payload, self._fleet.roster)

    def _checked(self, member: tuple[str, bytes], signed: Signed) -> list[mpz]:
        if not isinstance(signed.body, Submission) or (signed.author, signed.digest) != member:
            raise RejectedError("not the submission that the set names")
        return list(self._fleet.checked_votes(signed.author, signed.body))

    def _decrypt(self, summing: _Summing) -> None:
        assert self.share
        # Any other set that is half summed must never be finished.
        self._summing = None
        width, selection = self._fleet.public.width, summing.selection
        with self._meter.phase("decrypt"):
            partial = join(self.share.decrypt(self._fleet.key, summing.total), width)
        self._answer = _Answer(
            turn=self._turn,
            context=selection.context,
            selection=selection.digest,
            signed_selection=summing.payload,
            total=join(summing.total, width),
            partial=partial,
            spoiled=summing.spoiled,
        )
        self._send_partial(self._answer)

    def _numbers(self, content: bytes) -> list[mpz]:
        return split(content, self._fleet.public.width)

    def _send_partial(self, answer: _Answer) -> None:
        """A new answer gets its proof, and is recorded before it leaves."""
        assert self.share
        if not answer.proof:
            total, partial = self._numbers(answer.total), self._numbers(answer.partial)
            with self._meter.phase("decrypt"):
                answer.proof = self.share.prove(self._fleet.key, total, partial)
            self._outlet.save("answer", msgspec.msgpack.encode(self._answer))
        signature = self._outlet.identity.signer.sign(
            attested_statement(answer.selection, answer.total)
        )
        self._outlet.send(
            AGGREGATOR,
            Partial(
                answer.selection, answer.partial, answer.proof, keeps=True, attestation=signature
            ),
        )

    def _answer_to(self, selection: bytes) -> _Answer:
        answer = self._current_answer
        if not answer or answer.selection != selection:
            raise RejectedError("a result of a set that this holder has not summed")
        return answer

    def on_prove_counts(self, call: ProveCounts) -> None:
        """Anyone can fold a partial decryption, so this reveals nothing, whatever the counts."""
        assert self.share
        answer, made = self._answer_to(call.selection), self._counts_proof
        if not (made and made.answers(call.selection, call.counts)):
            with self._meter.phase("combine"):
                folding = Folding(self._fleet.key, self._numbers(answer.total), call.counts)
                proof = folding.prove(self.share, folding.fold(self._numbers(answer.partial)))
            self._counts_proof = made = CountsProof(call.selection, call.counts, proof)
        self._outlet.send(AGGREGATOR, made)

    def on_check_counts(self, call: CheckCounts) -> None:
        answer = self._answer_to(call.selection)
        self._send_vouch(answer, lambda: self._tally_from_folded(call, answer))

    def on_combine(self, combine: Combine) -> None:
        answer, senders = self._answer_to(combine.selection.digest), combine.selection.senders
        self._send_vouch(
            answer,
            lambda: self._fleet.tally(self._proven_partials(combine.partials, answer), senders)[0],
        )

    def _send_vouch(self, answer: _Answer, verified_tally: Callable[[], Tally]) -> None:
        """One sum decrypts to the same counts, whichever quorum does it."""
        if not self._vouch or self._vouch[0] != answer.selection:
            with self._meter.phase("combine"):
                tally = verified_tally()
            signature = self._outlet.identity.signer.sign(tally.digest)
            self._vouch = answer.selection, Vouch(tally.digest, signature)
        self._outlet.send(AGGREGATOR, self._vouch[1])

    def _tally_from_folded(self, call: CheckCounts, answer: _Answer) -> Tally:
        assert self.share
        fleet, senders = self._fleet, self._selection_of(answer).senders
        counts = fleet.shape(len(senders)).from_bytes(call.counts)
        tally, _ = fleet.tally_of(counts, senders)
        folding = Folding(fleet.key, self._numbers(answer.total), tally.counts)
        verified = {self.share.index: folding.fold(self._numbers(answer.partial))}
        for name, content, proof in call.folded:
            if name not in fleet.roster.holders:
                raise RejectedError("not a holder")
            index, (folded,) = fleet.roster.holders.index(name), fleet.public.elements(content, 1)
            folding.verify(index, folded, proof)
            verified[index] = folded
        folding.check(verified, fleet.packing.pack(counts))
        return tally

    def _proven_partials(self, payloads: Sequence[bytes], answer: _Answer) -> dict[str, list[mpz]]:
        """Without a proof, the holder that answers last could choose any counts in range."""
        total, partials = self._numbers(answer.total), {}
        for signed in map(self._open, payloads):
            author, partial = signed.author, signed.body
            if not isinstance(partial, Partial) or partial.selection != answer.selection:
                raise RejectedError("not an answer to this set")
            if partial.proof is None:
                self._unproven_context = answer.context
                raise RejectedError("a partial decryption without a proof")
            partials[author] = self._fleet.proven_partial(author, partial, total)
        if len(partials) < self._fleet.key.threshold:
            partials[self._outlet.identity.name] = self._numbers(answer.partial)
        # Too few would fail to combine, and that must not pass for a spoiled sum.
        if len(partials) != self._fleet.key.threshold:
            raise RejectedError("wrong number of partial decryptions")
        return partials
