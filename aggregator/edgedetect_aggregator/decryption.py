"""Has a quorum of holders decrypt the sum of one set of submissions, and vouch for the counts.

Two shortcuts save most of a holder's bytes. Only a few holders fetch the submissions, and the rest
decrypt the sum that those attest. Then each holder checks the counts against folded partial
decryptions. If a holder is late, faulty or not upgraded, the others are sent everything in full.
"""

from collections.abc import Iterable, Mapping, MutableMapping, Sequence, Set
from functools import cached_property
from typing import NamedTuple

from gmpy2 import mpz

from edgedetect_shared.crypto.bit_proof import BitProof
from edgedetect_shared.crypto.folding import Folding
from edgedetect_shared.crypto.numbers import CryptoError, from_bytes, join, split, to_bytes
from edgedetect_shared.crypto.signing import verify
from edgedetect_shared.protocol import messages
from edgedetect_shared.protocol.attestation import attestations_needed, attested_statement
from edgedetect_shared.protocol.effects import Outlet
from edgedetect_shared.protocol.envelope import Signed
from edgedetect_shared.protocol.fleet_state import FleetState

# Holders fetch a set this much at a time, so their memory does not grow with the fleet.
BATCH_BYTES = 1 << 20


class CheatEvidence(NamedTuple):
    """Shows that the one sender who was left out of a set had spoiled the sum."""

    spoiled_partials: tuple[bytes, ...]
    vote_proofs: Mapping[str, BitProof]


class Decryption:
    """It ends with a `result`, or with `spoiled` set. Proven faults are put in `faults`."""

    def __init__(
        self,
        fleet_state: FleetState,
        outlet: Outlet,
        faults: MutableMapping[str, str],
        selection: messages.Selection,
        submissions: Mapping[str, bytes],
        evidence: CheatEvidence | None = None,
    ) -> None:
        self._fleet, self._outlet, self._faults = fleet_state, outlet, faults
        self._selection, self._submissions, self.evidence = selection, submissions, evidence
        self._holders, self._threshold = fleet_state.roster.holders, fleet_state.key.threshold
        self.spoiled = False
        self.tally: tuple[messages.Tally, bytes] | None = None
        self.result: messages.Result | None = None
        self._can_attest: Set[str] = set()
        self._asked_first: set[str] = set()
        self._asked_later: list[str] = []
        # Every holder that has answered, and whether it keeps its own partial decryption.
        self._answered: dict[str, bool] = {}
        self._partials: dict[str, tuple[list[mpz], bytes]] = {}
        self._attestations: dict[str, bytes] = {}
        self._folding: Folding | None = None
        self._folded: dict[str, messages.FoldedPartial] = {}
        self._signatures: dict[str, bytes] = {}

    @property
    def signed_partials(self) -> tuple[bytes, ...]:
        return tuple(payload for _, payload in self._partials.values())

    def missing_holders(self) -> list[str]:
        done = self._signatures if self.tally else self._partials
        return [name for name in self._holders if name not in done]

    def begin(self, quorum: Sequence[str], can_attest: Set[str]) -> None:
        self._can_attest = can_attest
        attesting = [name for name in quorum if name in can_attest]
        self._asked_later = attesting[attestations_needed(self._fleet.roster) :]
        self._asked_first = set(quorum) - set(self._asked_later)
        self.ask(name for name in quorum if name in self._asked_first)

    def stop_folding(self) -> None:
        """Folding needs every holder of the quorum, so it is given up when one is late.

        The proofs are verified only now, because the holders verify them in any case.
        """
        folding, self._folding = self._folding, None
        if not folding:
            return
        for name, value, proof in self._folded.values():
            try:
                folding.verify(self._holders.index(name), from_bytes(value), proof)
            except CryptoError:
                self._faults.setdefault(name, "signed a false proof of the counts")

    def ask(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self.missing_holders() and (request := self._request_for(name)):
                self._outlet.send(name, request)

    def _request_for(self, name: str) -> messages.Message | None:
        if name not in self._answered:
            return self._call_to_decrypt(name)
        if not self.tally:
            return None
        tally, counts = self.tally
        if not self._folding or name not in self._partials:
            kept = name if self._answered[name] else None
            payloads = [payload for one, (_, payload) in self._partials.items() if one != kept]
            return messages.Combine(self._selection, tuple(payloads))
        if name not in self._folded:
            return messages.ProveCounts(self._selection.digest, tally.counts)
        if len(self._folded) < self._threshold:
            return None
        others = tuple(each for one, each in self._folded.items() if one != name)
        return messages.CheckCounts(self._selection.digest, counts, others)

    def _call_to_decrypt(self, name: str) -> messages.Message:
        if self.evidence:
            return messages.LeaveOut(self._signed_selection, self.evidence.spoiled_partials)
        if name in self._can_attest and self._is_attested:
            return messages.CheckedSum(self._signed_selection, self._joined, self._attestations)
        return self._selection

    @property
    def _is_attested(self) -> bool:
        return len(self._attestations) >= attestations_needed(self._fleet.roster)

    @cached_property
    def _signed_selection(self) -> bytes:
        return self._outlet.identity.seal(self._selection)

    @cached_property
    def _total(self) -> list[mpz]:
        public = self._fleet.public
        total = [mpz(1)] * self._fleet.packing.numbers
        for name in self._selection.senders:
            body = self._outlet.identity.open(self._submissions[name], self._fleet.roster).body
            assert isinstance(body, messages.Submission)
            total = public.add(total, split(body.votes.ciphertexts, public.width))
        return total

    @property
    def _joined(self) -> bytes:
        return join(self._total, self._fleet.public.width)

    def handle(self, signed: Signed) -> None:
        """The author must be a holder."""
        named, tally = self._selection.digest, self.tally[0] if self.tally else None
        match body := signed.body:
            case messages.Fetch() if body.selection == named:
                self._on_fetch(signed.author, body)
            case messages.Partial() if body.selection == named:
                self._on_partial(signed, body)
            case messages.CountsProof() if tally and body.answers(named, tally.counts):
                self._on_counts_proof(signed.author, body)
            case messages.Vouch() if tally and body.tally == tally.digest:
                self._on_vouch(signed.author, body)

    def _on_fetch(self, holder: str, fetch: messages.Fetch) -> None:
        senders = self._selection.senders[fetch.offset :]
        if not senders:
            return
        count, proof = max(1, BATCH_BYTES // len(self._submissions[senders[0]])), None
        if fetch.wants_proof and self.evidence:
            count, proof = 1, self.evidence.vote_proofs[senders[0]]
        kept = holder if fetch.has_own else None
        batch = tuple(b"" if one == kept else self._submissions[one] for one in senders[:count])
        self._outlet.send(holder, messages.Batch(fetch.selection, fetch.offset, batch, proof))

    def _on_partial(self, signed: Signed, partial: messages.Partial) -> None:
        name = signed.author
        if self.spoiled or name in self._answered:
            return
        if self.tally:
            self._answered[name] = partial.keeps
            self.ask([name])
        elif partial.proof is None:
            self._outlet.send(name, messages.Challenge(partial.selection))
        else:
            self._answered[name] = partial.keeps
            try:
                self._take_partial(signed, partial)
            finally:
                self._go_on()

    def _take_partial(self, signed: Signed, partial: messages.Partial) -> None:
        name = signed.author
        try:
            values = self._fleet.proven_partial(name, partial, self._total)
            if partial.attestation is not None:
                statement = attested_statement(partial.selection, self._joined)
                verify(self._fleet.roster.nodes[name], partial.attestation, statement)
                self._attestations[name] = partial.attestation
        except CryptoError:
            self._faults.setdefault(name, "signed a wrong partial decryption")
            raise
        self._partials[name] = values, signed.payload

    def _go_on(self) -> None:
        if len(self._partials) == self._threshold:
            self._combine()
        elif self._is_attested or self._asked_first <= self._answered.keys():
            waiting, self._asked_later = self._asked_later, []
            self.ask(waiting)

    def _combine(self) -> None:
        partials = {name: values for name, (values, _) in self._partials.items()}
        try:
            self.tally = self._fleet.tally(partials, self._selection.senders)
        except CryptoError:
            self.spoiled = True
            return
        if partials.keys() <= self._attestations.keys():
            self._folding = Folding(self._fleet.key, self._total, self.tally[0].counts)
        self.ask(partials)

    def _on_counts_proof(self, name: str, answer: messages.CountsProof) -> None:
        if self._folding and name in self._partials and name not in self._folded:
            folded = to_bytes(self._folding.fold(self._partials[name][0]), self._fleet.public.width)
            self._folded[name] = name, folded, answer.proof
            if len(self._folded) == self._threshold:
                self.ask(self._folded)

    def _on_vouch(self, holder: str, vouch: messages.Vouch) -> None:
        assert self.tally
        verify(self._fleet.roster.nodes[holder], vouch.signature, vouch.tally)
        self._signatures[holder] = vouch.signature
        if len(self._signatures) >= self._threshold:
            tally, counts = self.tally
            self.result = messages.Result(messages.Certificate(tally, self._signatures), counts)
