"""The roster and the certified training state, as every party keeps them.

Both only move forward. A roster needs the operator's signature and a higher counter. A state
needs the signatures of a quorum of holders and a higher rank, or the operator naming its model.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
from gmpy2 import mpz

from edgedetect_shared.crypto.bit_proof import BitStatement
from edgedetect_shared.crypto.numbers import CryptoError, digest, split
from edgedetect_shared.crypto.packing import Packing
from edgedetect_shared.crypto.paillier import PublicKey
from edgedetect_shared.crypto.signing import verify
from edgedetect_shared.crypto.threshold import ThresholdKey
from edgedetect_shared.learning import GlobalState, apply_counts
from edgedetect_shared.learning.coding import vote_length
from edgedetect_shared.learning.compression import compression_of
from edgedetect_shared.learning.interfaces import FLOAT_BITS, AdditiveCompression, RoundInfo, Votes
from edgedetect_shared.learning.server import apply_update
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.protocol import messages
from edgedetect_shared.protocol.ciphers import SumShape
from edgedetect_shared.protocol.effects import Outlet
from edgedetect_shared.protocol.envelope import RejectedError, Signed
from edgedetect_shared.protocol.messages import Certificate, CheckpointMessage, Rank, Tally
from edgedetect_shared.protocol.roster import Roster
from edgedetect_shared.protocol.schemes import scheme_of
from edgedetect_shared.system.method import MethodError
from edgedetect_shared.system.versioned import FormatError


@dataclass(frozen=True)
class Checkpoint:
    lineage: int
    origin: Model
    state: GlobalState
    certificate: Certificate | None

    @property
    def digest(self) -> bytes:
        if self.certificate:
            return self.certificate.tally.digest
        return digest("origin", self.lineage.to_bytes(8), self.origin.digest)

    @property
    def rank(self) -> Rank:
        return self.certificate.tally.rank if self.certificate else (self.lineage, 0, 0)

    @property
    def model(self) -> Model:
        return self.origin.with_weights(self.state.weights) if self.certificate else self.origin

    def to_message(self) -> CheckpointMessage:
        state = self.state.to_bytes() if self.certificate else b""
        return CheckpointMessage(self.origin.to_bytes(), state, self.certificate)


def check_certificate(certificate: Certificate, roster: Roster) -> None:
    counter, newest_first = certificate.tally.roster, reversed(scheme_of(roster).committees)
    committee = next((one for one in newest_first if one.since <= counter <= roster.counter), None)
    keys = dict(committee.holders) if committee else {}
    signers = certificate.signatures.keys() & keys
    if not committee or len(signers) < committee.threshold:
        raise RejectedError("too few holders vouch for the model")
    try:
        for name in signers:
            verify(keys[name], certificate.signatures[name], certificate.tally.digest)
    except CryptoError as error:
        raise RejectedError("too few holders vouch for the model") from error


def read_checkpoint(message: CheckpointMessage, lineage: int | None = None) -> Checkpoint:
    """Checks that the parts fit each other, not who vouches for them."""
    try:
        origin = Model.from_bytes(message.origin)
        if not message.certificate:
            return Checkpoint(lineage or 0, origin, GlobalState.start(origin), None)
        state = GlobalState.from_bytes(message.state)
    except FormatError as error:
        raise RejectedError("malformed") from error
    tally = message.certificate.tally
    if lineage not in (None, tally.lineage) or tally.state != _state_digest(origin, state):
        raise RejectedError("not the model that holders vouch for")
    return Checkpoint(tally.lineage, origin, state, message.certificate)


def _state_digest(origin: Model, state: GlobalState) -> bytes:
    return digest("state", origin.digest, state.digest)


_Head = tuple[int, bytes, Certificate | None]


class FleetState:
    def __init__(self, saved: Mapping[str, bytes], roster: bytes, outlet: Outlet) -> None:
        """`roster` is the signed one that was delivered with the keys."""
        self._outlet = outlet
        self.signed_roster = saved.get("roster", roster)
        self.roster = self._roster_in(outlet.identity.open(self.signed_roster, None))
        self.scheme = scheme_of(self.roster)
        self.head: Checkpoint | None = None
        self.take_roster(outlet.identity.open(roster, None))
        outlet.save("roster", self.signed_roster)
        if "head" in saved:
            lineage, state, certificate = msgspec.msgpack.decode(saved["head"], type=_Head)
            message = CheckpointMessage(saved["origin"], state, certificate)
            self.head = read_checkpoint(message, lineage)

    @staticmethod
    def _roster_in(signed: Signed) -> Roster:
        if not isinstance(signed.body, Roster):
            raise RejectedError("malformed")
        return signed.body

    @property
    def rank(self) -> Rank:
        return self.head.rank if self.head else (0, 0, 0)

    @property
    def context(self) -> bytes | None:
        """Names the round that could run now, if any could.

        It covers the fleet, and through the roster the key, every setting and the slot width, and
        through the checkpoint the round's number, the model, its momentum and its drift term.
        """
        head = self.head
        if not (head and self.scheme.can_sum and head.lineage == self.roster.origin.lineage):
            return None
        if self.method_problem:
            return None
        fleet = self._outlet.identity.fleet
        return digest("context", fleet, self.roster.digest, head.digest)

    @property
    def method_problem(self) -> str:
        """Why the roster's compression rule cannot run here. A roster never makes us load one."""
        try:
            rule = compression_of(self.roster.training)
            if self.head and isinstance(rule, AdditiveCompression):
                self.shape()
        except MethodError as error:
            return str(error)[: messages.MAX_TEXT]
        return ""

    @property
    def current(self) -> Checkpoint:
        """Like `key`, only for use while there is a context."""
        assert self.head
        return self.head

    @property
    def key(self) -> ThresholdKey:
        assert self.roster.key
        return self.roster.key

    @property
    def public(self) -> PublicKey:
        return self.key.public

    def shape(self, senders: int | None = None) -> SumShape:
        """Of the sum in the round after the head, by default with every agent in it."""
        rule, senders = compression_of(self.roster.training), senders or len(self.roster.agents)
        if not isinstance(rule, AdditiveCompression):
            return self._update_shape(senders)
        return SumShape(vote_length(rule, self.this_round), rule.bits, senders)

    def _published_shape(self, senders: int) -> SumShape:
        if self.scheme.publishes_counts:
            return self.shape(senders)
        return self._update_shape(senders)

    def _update_shape(self, senders: int) -> SumShape:
        return SumShape(self.current.origin.parameters, FLOAT_BITS, senders)

    @property
    def this_round(self) -> RoundInfo:
        return RoundInfo(self.current.state, self.roster.training)

    @property
    def packing(self) -> Packing:
        return self.shape().packing(self.public.bits)

    def binding(self, sender: str) -> bytes:
        """What a sender's proof is tied to, so that nobody else can use it, then or later."""
        assert self.context
        return digest("binding", self.context, sender.encode())

    def take_roster(self, signed: Signed) -> None:
        roster = self._roster_in(signed)
        if roster.counter > self.roster.counter:
            self.roster, self.signed_roster = roster, signed.payload
            self.scheme = scheme_of(roster)
            self._outlet.save("roster", signed.payload)

    def take_checkpoint(self, message: CheckpointMessage) -> bool:
        """False if it is no news."""
        checkpoint = read_checkpoint(message, self.roster.origin.lineage)
        if checkpoint.origin.digest != self.roster.origin.model:
            raise RejectedError("not the model that the roster names")
        if checkpoint.certificate:
            check_certificate(checkpoint.certificate, self.roster)
        if checkpoint.rank <= self.rank:
            return False
        self._outlet.save("origin", message.origin)
        self._move_to(checkpoint)
        return True

    def take_result(self, result: messages.Result) -> bool:
        """Derive the next state from the counts. False if the result does not follow the head."""
        tally, head = result.certificate.tally, self.head
        if not head or tally.previous != head.digest or tally.roster > self.roster.counter:
            return False
        check_certificate(result.certificate, self.roster)
        if digest("counts", result.counts) != tally.counts:
            raise RejectedError("not the counts that holders vouch for")
        try:
            state = self._next_state(result.counts, tally.senders, tally.agents)
        except (ValueError, MethodError):  # Made under a rule that we do not have.
            return False
        if _state_digest(head.origin, state) != tally.state:
            return False
        self._move_to(Checkpoint(head.lineage, head.origin, state, result.certificate))
        return True

    def checked_votes(self, author: str, submission: messages.AnySubmission) -> Any:
        """The ciphertexts, in the form in which the cipher adds them."""
        parts = self.scheme.parts_of(submission)
        if submission.context != self.context or author not in self.roster.agents:
            raise RejectedError("a submission for another context")
        return self.scheme.cipher.read(parts, self.shape(), self.binding(author))

    def statement_of_votes(self, submission: Signed) -> BitStatement:
        """What the sender of a submission proves after a spoiled sum."""
        assert isinstance(submission.body, messages.Submission)
        ciphertexts = split(submission.body.votes.ciphertexts, self.public.width)
        binding = self.binding(submission.author)
        return BitStatement(self.public, self.packing, self.shape().bits, ciphertexts, binding)

    def proven_partial(self, author: str, partial: messages.Partial, total: list[mpz]) -> list[mpz]:
        """Raises CryptoError unless the author proves that it decrypted `total` with its share."""
        if author not in self.roster.holders:
            raise RejectedError("not a holder")
        values = self.public.elements(partial.values, self.packing.numbers)
        index = self.roster.holders.index(author)
        self.key.verify_partial(index, total, values, partial.proof or b"")
        return values

    def tally(
        self, partials: Mapping[str, list[mpz]], senders: tuple[str, ...]
    ) -> tuple[Tally, bytes]:
        """From a quorum's partial decryptions: what to vouch for, and the counts to publish.

        Raises CryptoError unless they give counts that these senders could have made.
        """
        by_index = {self.roster.holders.index(name): part for name, part in partials.items()}
        largest = self.shape(len(senders)).largest
        return self.tally_of(self.packing.unpack(self.key.combine(by_index), largest), senders)

    def tally_of(self, counts: Votes, senders: tuple[str, ...]) -> tuple[Tally, bytes]:
        """Raises ValueError if the counts are out of range."""
        head, agents = self.current, len(self.roster.agents)
        if not np.isfinite(counts).all():
            raise ValueError("the sum is not a number")
        packed = self._published_shape(len(senders)).to_bytes(counts)
        tally = Tally(
            lineage=head.lineage,
            roster=self.roster.counter,
            step=head.state.step + 1,
            previous=head.digest,
            agents=agents,
            senders=senders,
            counts=digest("counts", packed),
            state=_state_digest(head.origin, self._next_state(packed, senders, agents)),
        )
        return tally, packed

    def _next_state(self, packed: bytes, senders: tuple[str, ...], agents: int) -> GlobalState:
        shape = self._published_shape(len(senders))
        values = shape.from_bytes(packed)
        if len(values) != shape.length:
            raise ValueError("the result has the wrong length")
        apply = apply_counts if self.scheme.publishes_counts else apply_update
        return apply(self.current.state, values, len(senders), agents, self.roster.training)

    def _move_to(self, checkpoint: Checkpoint) -> None:
        self.head = checkpoint
        state = checkpoint.state.to_bytes() if checkpoint.certificate else b""
        head: _Head = (checkpoint.lineage, state, checkpoint.certificate)
        self._outlet.save("head", msgspec.msgpack.encode(head))
