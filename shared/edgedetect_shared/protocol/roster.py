"""The roster: who is in the fleet, and all that shapes its training. Only the operator signs it."""

from functools import cached_property
from typing import Annotated, Literal

import msgspec

from edgedetect_shared.crypto.numbers import digest
from edgedetect_shared.crypto.threshold import MAX_HOLDERS, ThresholdKey
from edgedetect_shared.learning.settings import MethodName, TrainingSettings
from edgedetect_shared.protocol.constants import Count as Count

OPERATOR, AGGREGATOR, BROKER = "operator", "aggregator", "broker"
# Five times the largest fleet measured. A roster of this size takes under 500 KB.
MAX_NODES = 5000
# A certificate of a committee older than this many changes of holders is no longer accepted.
MAX_COMMITTEES = 64
# By the number of holders. All bear one holder's absence, and all but the first a corrupt one.
THRESHOLDS = {3: 2, 4: 3, 5: 4, 6: 4, 7: 5}
# A name fills one level of a topic and a certificate's common name, which has 64 characters.
NAME_PATTERN = r"\A[A-Za-z0-9][A-Za-z0-9._-]{0,63}\Z"

CipherName = Literal["none", "paillier-per-coordinate", "ckks"]
Name = Annotated[str, msgspec.Meta(pattern=NAME_PATTERN)]
Digest = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]


class Committee(msgspec.Struct, frozen=True):
    """The holders and their signing keys, in share order, from roster number `since` on."""

    since: Count
    threshold: Count
    holders: Annotated[tuple[tuple[Name, Digest], ...], msgspec.Meta(max_length=MAX_HOLDERS)]


class Origin(msgspec.Struct, frozen=True):
    """The model that training starts from, named by roster number `lineage`."""

    lineage: Count
    model: Digest


class BaselineExperiment(msgspec.Struct, frozen=True, omit_defaults=True):
    """Makes a fleet an experiment on public data, with no holders and no secrecy, for good."""

    name: CipherName
    key: bytes
    weighted: bool
    # Any aggregation rule other than the mean and the weighted mean.
    aggregation: MethodName = ""
    group_size: Annotated[int, msgspec.Meta(ge=1, le=MAX_NODES)] = 1

    @property
    def aggregation_name(self) -> str:
        return self.aggregation or ("weighted" if self.weighted else "mean")


class Roster(msgspec.Struct, frozen=True, dict=True, tag="roster"):
    """`agents` and `servers` map names to signing keys. A server holds a share and sends no votes.

    `key` is None while the fleet is too small to have holders, and under a `baseline`.
    """

    counter: Count
    aggregator: Digest
    agents: Annotated[dict[Name, Digest], msgspec.Meta(max_length=MAX_NODES)]
    servers: Annotated[dict[Name, Digest], msgspec.Meta(max_length=MAX_HOLDERS)]
    key: ThresholdKey | None
    committees: Annotated[tuple[Committee, ...], msgspec.Meta(max_length=MAX_COMMITTEES)]
    min_senders: Annotated[int, msgspec.Meta(ge=3, le=MAX_NODES)]
    origin: Origin
    training: TrainingSettings
    baseline: BaselineExperiment | None = None

    @cached_property
    def digest(self) -> bytes:
        return digest("roster", msgspec.msgpack.encode(self))

    @cached_property
    def nodes(self) -> dict[str, bytes]:
        return self.agents | self.servers

    @cached_property
    def holders(self) -> tuple[str, ...]:
        return tuple(name for name, _ in self.committees[-1].holders) if self.key else ()


def default_holders(agents: int) -> int:
    return 3 if agents < 4 else 4 if agents < 10 else 7


def default_min_senders(agents: int, tolerance: int) -> int:
    return max(3, agents // 2 + 1, tolerance + 3)
