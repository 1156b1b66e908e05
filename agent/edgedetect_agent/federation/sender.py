"""A node's votes: trained once for each context, stored, and then only ever resent."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import msgspec
from gmpy2 import mpz

from edgedetect_agent.federation.local import CannotSendError, Local
from edgedetect_agent.federation.meter import Meter
from edgedetect_shared.learning import ClientState
from edgedetect_shared.learning.compression import Votes
from edgedetect_shared.protocol.constants import MAX_MESSAGE_BYTES, MAX_TEXT
from edgedetect_shared.protocol.effects import Outlet
from edgedetect_shared.protocol.fleet_state import FleetState
from edgedetect_shared.protocol.messages import VoteProof
from edgedetect_shared.protocol.roster import AGGREGATOR
from edgedetect_shared.system.method import MethodError

# Calls to submit that queued up during training are not reasons to upload again.
RESEND_SECONDS = 1.0


class _Pending(msgspec.Struct):
    """A submission, and the client state to adopt if it is counted."""

    context: bytes
    checkpoint: bytes
    roster: int
    payload: bytes
    client: bytes


@dataclass(repr=False)
class _Witness:
    """What it takes to prove a submission's votes in range. It is never written to disk."""

    context: bytes
    votes: Votes
    exponents: list[mpz]
    signed_proof: bytes = b""


class Sender:
    def __init__(
        self,
        saved: Mapping[str, bytes],
        fleet_state: FleetState,
        outlet: Outlet,
        local: Local,
        meter: Meter,
        clock: Callable[[], float],
    ) -> None:
        self._fleet, self._outlet, self._local = fleet_state, outlet, local
        self._meter, self._clock = meter, clock
        self._name = outlet.identity.name
        self._client: tuple[int, bytes] = (0, b"")
        self._pending: _Pending | None = None
        self._witness: _Witness | None = None
        self._has_encrypted = False
        self._sent_at: float | None = None
        self.problem = ""
        if "client" in saved:
            self._client = msgspec.msgpack.decode(saved["client"], type=tuple[int, bytes])
        if "pending" in saved:
            self._pending = msgspec.msgpack.decode(saved["pending"], type=_Pending)

    @property
    def client(self) -> ClientState:
        lineage, content = self._client
        head = self._fleet.current
        if lineage == head.lineage:
            return ClientState.from_bytes(content)
        return ClientState.start(head.origin)

    @property
    def submission(self) -> bytes:
        """The last signed one, until its round ends."""
        return self._pending.payload if self._pending else b""

    def submit(self) -> None:
        """Call only while the fleet state has a context."""
        if self._name not in self._fleet.roster.agents:
            return
        if not (self._pending and self._pending.context == self._fleet.context):
            try:
                self._pending = self._train()
            except (CannotSendError, MethodError) as error:
                self.problem = str(error)[:MAX_TEXT]
                return
            self.problem = ""
            self._outlet.save("pending", msgspec.msgpack.encode(self._pending))
            self._meter.add("submission_bytes", len(self._pending.payload))
        elif self._sent_at is not None and self._clock() - self._sent_at < RESEND_SECONDS:
            return
        else:
            self._meter.add("retries", 1)
        self._sent_at = self._clock()
        self._meter.upload_queued()
        self._outlet.forward(AGGREGATOR, self._pending.payload)

    def acknowledged(self) -> None:
        self._meter.upload_acknowledged()
        self._sent_at = None

    def prove_votes(self) -> None:
        """Call only while the fleet state has a context. The proof is made once."""
        fleet, witness, identity = self._fleet, self._witness, self._outlet.identity
        assert fleet.context
        if not (witness and witness.context == fleet.context and witness.exponents):
            self._outlet.send(AGGREGATOR, VoteProof(fleet.context, None))
            return
        if not witness.signed_proof:
            with self._meter.phase("encrypt"):
                submission = identity.open(self.submission, fleet.roster)
                statement = fleet.statement_of_votes(submission)
                proof = statement.prove(witness.votes, witness.exponents)
            witness.signed_proof = identity.seal(VoteProof(fleet.context, proof, submission.digest))
            if len(witness.signed_proof) > MAX_MESSAGE_BYTES:
                witness.signed_proof = identity.seal(VoteProof(fleet.context, None))
        self._outlet.forward(AGGREGATOR, witness.signed_proof)

    def settle(self) -> None:
        """After the head moves: the residual and drift term advance only if the votes counted."""
        head, pending = self._fleet.current, self._pending
        if not pending:
            return
        tally = head.certificate and head.certificate.tally
        if (
            tally
            and (tally.previous, tally.roster) == (pending.checkpoint, pending.roster)
            and self._name in tally.senders
        ):
            self._client = (head.lineage, pending.client)
            self._outlet.save("client", msgspec.msgpack.encode(self._client))
        self._pending = self._witness = None
        self._outlet.save("pending", None)

    def prepare(self) -> None:
        """Use idle time to make the next round's blinding factors, once a round has run."""
        if self._has_encrypted and self._fleet.context:
            self._fleet.scheme.cipher.prepare(self._fleet.shape(), self._meter.phase("blind"))

    def _train(self) -> _Pending:
        fleet, context = self._fleet, self._fleet.context
        assert context
        head, scheme = fleet.current, fleet.scheme
        rows = scheme.declared_rows(lambda: self._local.public_rows(head.origin))
        with self._meter.phase("train"):
            votes, client = self._local.train(head, self.client, fleet.roster.training)
        with self._meter.phase("encrypt"):
            values = scheme.weigh(votes, rows)
            parts = scheme.cipher.encrypt(values, fleet.shape(), fleet.binding(self._name))
            payload = self._outlet.identity.seal(scheme.submission(context, parts, rows))
        self._has_encrypted = True
        if len(payload) > MAX_MESSAGE_BYTES:
            raise CannotSendError(f"its update of {len(payload):,} bytes does not fit in a message")
        self._witness = _Witness(context, values, scheme.cipher.last_exponents())
        return _Pending(context, head.digest, fleet.roster.counter, payload, client.to_bytes())
