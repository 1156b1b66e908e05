"""All in which an experiment's round differs from the real protocol's, for those who take part."""

from collections.abc import Callable
from functools import cached_property

import msgspec

from edgedetect_shared.crypto.paillier import Sealed
from edgedetect_shared.learning.compression import compression_named
from edgedetect_shared.learning.interfaces import AdditiveCompression, Votes
from edgedetect_shared.protocol.baselines import BASELINE_CIPHERS, PlainPayload
from edgedetect_shared.protocol.ciphers import Cipher, Parts, ThresholdPaillier
from edgedetect_shared.protocol.envelope import RejectedError
from edgedetect_shared.protocol.messages import AnySubmission, BaselineSubmission, Submission
from edgedetect_shared.protocol.roster import AGGREGATOR, BaselineExperiment, Committee, Roster


class ThresholdScheme:
    """The real protocol: a quorum of holders decrypts the sum, and vouches for the next state."""

    publishes_counts = True

    def __init__(self, roster: Roster) -> None:
        self.can_sum = roster.key is not None
        self.committees, self._key = roster.committees, roster.key

    @cached_property
    def cipher(self) -> Cipher:
        assert self._key
        return ThresholdPaillier(self._key)

    def declared_rows(self, count_public_rows: Callable[[], int]) -> int:
        return 0

    def weigh(self, votes: Votes, rows: int) -> Votes:
        return votes

    def submission(self, context: bytes, parts: Parts, rows: int) -> AnySubmission:
        return Submission(context, Sealed(*parts))

    def parts_of(self, submission: AnySubmission) -> Parts:
        if not isinstance(submission, Submission):
            raise RejectedError("a submission under another cipher")
        return msgspec.structs.astuple(submission.votes)


class BaselineScheme:
    """The aggregator decrypts and vouches alone, so only public rows may be trained on."""

    def __init__(self, roster: Roster, baseline: BaselineExperiment) -> None:
        self.can_sum, self._compression = True, roster.training.compression
        # The aggregator can weight plain updates itself, which keeps them at their own size.
        self.senders_weigh = baseline.weighted and baseline.name != "none"
        self.committees = (Committee(0, 1, ((AGGREGATOR, roster.aggregator),)),)
        self._baseline = baseline

    @property
    def additive(self) -> bool:
        return isinstance(compression_named(self._compression), AdditiveCompression)

    @property
    def publishes_counts(self) -> bool:
        """Otherwise a result holds the combined update, as a float for each parameter."""
        return self.additive and self._baseline.aggregation_name == "mean"

    @cached_property
    def cipher(self) -> Cipher:
        if not self.additive:
            return PlainPayload(b"")
        return BASELINE_CIPHERS[self._baseline.name](self._baseline.key)

    def declared_rows(self, count_public_rows: Callable[[], int]) -> int:
        return count_public_rows()

    def weigh(self, votes: Votes, rows: int) -> Votes:
        return votes * rows if self.senders_weigh else votes

    def submission(self, context: bytes, parts: Parts, rows: int) -> AnySubmission:
        return BaselineSubmission(context, parts, rows)

    def parts_of(self, submission: AnySubmission) -> Parts:
        if not isinstance(submission, BaselineSubmission):
            raise RejectedError("a submission under another cipher")
        return submission.parts


def scheme_of(roster: Roster) -> ThresholdScheme | BaselineScheme:
    return BaselineScheme(roster, roster.baseline) if roster.baseline else ThresholdScheme(roster)
