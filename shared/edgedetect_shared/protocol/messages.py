"""Every message of the protocol, with the limit on each of its fields."""

from functools import cached_property
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from edgedetect_shared.crypto.bit_proof import BitProof
from edgedetect_shared.crypto.numbers import digest
from edgedetect_shared.crypto.paillier import Sealed
from edgedetect_shared.crypto.threshold import MAX_HOLDERS
from edgedetect_shared.protocol.constants import DISMISS_WIDELY as DISMISS_WIDELY
from edgedetect_shared.protocol.constants import MAX_ALLOW_ENTRIES as MAX_ALLOW_ENTRIES
from edgedetect_shared.protocol.constants import MAX_FACTS as MAX_FACTS
from edgedetect_shared.protocol.constants import MAX_TEXT as MAX_TEXT
from edgedetect_shared.protocol.constants import WITHDRAW as WITHDRAW
from edgedetect_shared.protocol.constants import Facts as Facts
from edgedetect_shared.protocol.constants import Key as Key
from edgedetect_shared.protocol.constants import Text as Text
from edgedetect_shared.protocol.roster import MAX_NODES, Count, Digest, Name, Roster

MAX_INCIDENTS = 100
MAX_INCIDENT_BYTES = 8192
# So many CKKS ciphertexts nearly fill a message.
MAX_UPLOAD_PARTS = 64
MAX_LABELS = 200
MAX_COST_REPORTS = 100
MAX_THREATS = 10_000
MAX_WAKE_ROUNDS = 100_000

Numbers = Annotated[dict[Key, Annotated[float, Meta(ge=0, le=1e18)]], Meta(max_length=MAX_FACTS)]
Token = Annotated[str, Meta(pattern=r"\A[0-9a-f]{16}\Z")]
# (lineage, the roster that it was certified under, step): of two checkpoints, the higher wins.
Rank = tuple[Count, Count, Count]
# (lineage, step)
RoundKey = tuple[Count, Count]
ShareProof = Annotated[bytes, Meta(max_length=4096)]
# (holder, its folded partial decryption, the proof of that)
FoldedPartial = tuple[Name, bytes, ShareProof]


class Message(msgspec.Struct, frozen=True, dict=True, tag=str.lower):
    """A `context` is the hash of all that shapes a round: see `FleetState.context`."""


class Tally(msgspec.Struct, frozen=True, dict=True):
    """What holders vouch for: these senders' counts lead from one checkpoint to this state."""

    lineage: Count
    roster: Count
    step: Count
    previous: Digest
    agents: Annotated[int, Meta(ge=1, le=MAX_NODES)]
    senders: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=MAX_NODES)]
    counts: Digest
    state: Digest

    @cached_property
    def digest(self) -> bytes:
        return digest("tally", msgspec.msgpack.encode(self))

    @property
    def rank(self) -> Rank:
        return self.lineage, self.roster, self.step


class Certificate(msgspec.Struct, frozen=True):
    tally: Tally
    signatures: Annotated[dict[Name, bytes], Meta(max_length=MAX_HOLDERS)]


# A round, in order.


class Open(Message, frozen=True):
    """Carries no input to training: each node derives those itself."""

    context: Digest


class Close(Message, frozen=True):
    """Training was stopped before this round's set was named, so no result will follow."""

    context: Digest


class Submission(Message, frozen=True):
    context: Digest
    votes: Sealed


class BaselineSubmission(Message, frozen=True):
    """Only in an experiment. If it weights updates by `rows`, the values are that many times it."""

    context: Digest
    parts: Annotated[tuple[bytes, ...], Meta(max_length=MAX_UPLOAD_PARTS)]
    rows: Annotated[int, Meta(ge=1, lt=2**32)]


AnySubmission = Submission | BaselineSubmission


class Receipt(Message, frozen=True):
    context: Digest


class Ready(Message, frozen=True):
    """A holder can answer. `answered` is the aggregator's signed set, if it has answered one.

    A holder that `attests` also understands CheckedSum, ProveCounts and CheckCounts.
    """

    context: Digest
    answered: bytes | None
    attests: bool = False


class Selection(Message, frozen=True):
    """The set to sum: each sender, in order of name, with the hash of its signed submission."""

    context: Digest
    members: Annotated[tuple[tuple[Name, Digest], ...], Meta(max_length=MAX_NODES)]

    @cached_property
    def digest(self) -> bytes:
        return digest("selection", msgspec.msgpack.encode(self))

    @property
    def senders(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.members)


class Fetch(Message, frozen=True):
    """If the holder `has_own` submission, a batch holds empty bytes in its place."""

    selection: Digest
    offset: Count
    has_own: bool = False
    wants_proof: bool = False


class Batch(Message, frozen=True):
    """If the holder `wants_proof`, there is one submission, with the `proof` of its votes."""

    selection: Digest
    offset: Count
    submissions: Annotated[tuple[bytes, ...], Meta(min_length=1, max_length=MAX_NODES)]
    proof: BitProof | None = None


class CheckedSum(Message, frozen=True):
    """The aggregator's signed set and its encrypted sum, which these holders have attested."""

    selection: bytes
    total: bytes
    attestations: Annotated[dict[Name, bytes], Meta(max_length=MAX_HOLDERS)]


class Partial(Message, frozen=True):
    """If the holder `keeps` its partial decryption, it needs only the others' to combine them."""

    selection: Digest
    values: bytes
    proof: bytes | None = None
    keeps: bool = False
    attestation: bytes | None = None


class Challenge(Message, frozen=True):
    """Asks for a partial decryption's proof, which a holder of version 0.1.0 sends only then."""

    selection: Digest


class ProveCounts(Message, frozen=True):
    """Asks a holder to fold its partial decryptions for the counts that have this digest."""

    selection: Digest
    counts: Digest


class CountsProof(Message, frozen=True):
    """The proof alone, since the aggregator can fold the partial decryptions itself."""

    selection: Digest
    counts: Digest
    proof: ShareProof

    def answers(self, selection: bytes, counts: bytes) -> bool:
        return (self.selection, self.counts) == (selection, counts)


class CheckCounts(Message, frozen=True):
    """The counts, and what the rest of the quorum has folded for them."""

    selection: Digest
    counts: bytes
    folded: Annotated[tuple[FoldedPartial, ...], Meta(max_length=MAX_HOLDERS)]


class Combine(Message, frozen=True):
    """Whole partial decryptions, for when they cannot be folded."""

    selection: Selection
    partials: Annotated[tuple[bytes, ...], Meta(max_length=MAX_HOLDERS)]


class Vouch(Message, frozen=True):
    tally: Digest
    signature: bytes


class Result(Message, frozen=True):
    """`final` says that training now rests, so this is the model to try for detection."""

    certificate: Certificate
    counts: bytes
    final: bool = False


# After a spoiled sum.


class ProveVotes(Message, frozen=True):
    context: Digest


class VoteProof(Message, frozen=True):
    """`proof` is None from a sender that cannot make one, as after a restart.

    `submission` is the digest of the signed submission that the proof is about.
    """

    context: Digest
    proof: BitProof | None
    submission: Digest | None = None


class LeaveOut(Message, frozen=True):
    """The aggregator's signed set without the cheat, and the spoiled sum's partial decryptions."""

    selection: bytes
    partials: Annotated[tuple[bytes, ...], Meta(max_length=MAX_HOLDERS)]


# Catching up.


class CheckpointMessage(Message, frozen=True, tag="snapshot"):
    """The origin model and, unless training has yet to leave it, a certified state."""

    origin: bytes
    state: bytes = b""
    certificate: Certificate | None = None


class Behind(Message, frozen=True):
    """The aggregator asks a node that is ahead of it for its roster and checkpoint."""


class Heartbeat(Message, frozen=True, omit_defaults=True):
    """`instance` names a node's stored state, and `session` one run of its worker.

    `last_page_label` is None on a node that takes no labels from the fleet page, and
    `allow_order` and `threat_order` on one whose release knows no such lists.
    """

    instance: Token
    session: Token
    sequence: Count
    roster: Count
    rank: Rank
    checkpoint: bytes
    labels_revision: Count = 0
    last_order: Count = 0
    last_page_label: Count | None = None
    allow_order: Count | None = None
    threat_order: Count | None = None
    cannot_send: Text = ""
    cannot_hold: Text = ""
    status: Facts | None = None
    costs: Numbers | None = None


class Costs(Message, frozen=True):
    """The costs of earlier rounds, whose heartbeats were not acknowledged."""

    reports: Annotated[tuple[tuple[RoundKey, Numbers], ...], Meta(max_length=MAX_COST_REPORTS)]


class CostsStored(Message, frozen=True):
    rounds: Annotated[tuple[RoundKey, ...], Meta(max_length=MAX_COST_REPORTS)]


# Incidents.


class Incidents(Message, frozen=True):
    """A node's incidents by id, as EVE JSON, from cursor `after` up to cursor `upto`."""

    instance: Token
    after: Count
    upto: Count
    incidents: Annotated[
        tuple[tuple[Count, Annotated[bytes, Meta(max_length=MAX_INCIDENT_BYTES)]], ...],
        Meta(max_length=MAX_INCIDENTS),
    ]


class Stored(Message, frozen=True):
    instance: Token
    upto: Count


# The operator's orders and questions.


class LabelOrder(msgspec.Struct, frozen=True, omit_defaults=True):
    """`uid` says which incident of that number is meant, and `given` when, in microseconds.

    The verdict WITHDRAW is on no incident. It undoes the attack labels from `since` to `given`.
    """

    counter: Count
    instance: Token
    incident: Count
    verdict: Key
    uid: Key = ""
    given: Count = 0
    since: Count = 0


class Labels(Message, frozen=True):
    node: Name
    labels: Annotated[tuple[LabelOrder, ...], Meta(max_length=MAX_LABELS)]


class PageLabels(Message, frozen=True):
    """Given on the fleet page, so signed by the aggregator. Most nodes refuse them."""

    node: Name
    labels: Annotated[tuple[LabelOrder, ...], Meta(max_length=MAX_LABELS)]


class FleetAllowEntry(msgspec.Struct, frozen=True):
    """`entry` is the agent's AllowEntry as JSON. It is for the `nodes`, or with none for all."""

    number: Count
    made: Count
    note: Text
    nodes: Annotated[tuple[Name, ...], Meta(max_length=MAX_NODES)]
    entry: Annotated[str, Meta(max_length=2000)]


class AllowOrder(Message, frozen=True):
    """The fleet's whole allow-list, which replaces any with a lower counter."""

    counter: Count
    entries: Annotated[tuple[FleetAllowEntry, ...], Meta(max_length=MAX_ALLOW_ENTRIES)]


class ThreatOrder(Message, frozen=True):
    """The fleet's whole threat list, which replaces any with a lower counter."""

    counter: Count
    entries: Annotated[
        tuple[Annotated[str, Meta(pattern=r"\A[0-9a-z_.:/-]{1,253}\Z")], ...],
        Meta(max_length=MAX_THREATS),
    ]


class Wake(Message, frozen=True):
    counter: Count
    rounds: Annotated[int, Meta(ge=0, le=MAX_WAKE_ROUNDS)] | None


class Query(Message, frozen=True):
    """`which` is the start of a model's digest, a node for incidents, or a page of records."""

    nonce: Token
    about: Literal["status", "incidents", "model", "costs", "rounds"]
    which: Key
    roster: Count
    # With it, only the node's incidents of that number are wanted.
    incident: Count | None = None


class Reply(Message, frozen=True):
    nonce: Token
    json: bytes = b""
    checkpoint: CheckpointMessage | None = msgspec.field(default=None, name="snapshot")


FromOperator = Roster | CheckpointMessage | Labels | AllowOrder | ThreatOrder | Wake | Query
_ToHolder = Selection | Batch | CheckedSum | ProveCounts | CheckCounts | Combine | LeaveOut
_Calls = Open | Close | Receipt | _ToHolder | Challenge | Result | ProveVotes
_Answers = AnySubmission | Ready | Fetch | Partial | CountsProof | Vouch | VoteProof
FromAggregator = _Calls | CheckpointMessage | Behind | Stored | CostsStored | PageLabels | Reply
FromNode = _Answers | CheckpointMessage | Heartbeat | Costs | Incidents
Body = Message | Roster
