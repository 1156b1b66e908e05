"""Keeps each round's costs until the aggregator has them.

They first travel in the heartbeat that follows the round, which a dropped link loses.
"""

from collections.abc import Callable, Mapping

import msgspec

from edgedetect_shared.protocol.effects import Outlet
from edgedetect_shared.protocol.messages import MAX_COST_REPORTS, Costs, Numbers, RoundKey
from edgedetect_shared.protocol.roster import AGGREGATOR
from edgedetect_shared.system.backoff import Backoff

RESEND_SECONDS = (5.0, 3600.0)
_Reports = list[tuple[RoundKey, Numbers]]


class CostReports:
    """`dropped` counts the oldest reports, which go when too many wait."""

    def __init__(
        self, saved: Mapping[str, bytes], outlet: Outlet, clock: Callable[[], float]
    ) -> None:
        self._outlet, self._clock = outlet, clock
        self._waiting = dict(msgspec.msgpack.decode(saved.get("costs", b"\x90"), type=_Reports))
        self.dropped = 0
        self.hurry()

    @property
    def all_delivered(self) -> bool:
        return not self._waiting

    def hurry(self) -> None:
        self._due, self._backoff = self._clock(), Backoff(*RESEND_SECONDS)

    def keep(self, key: RoundKey, costs: Numbers) -> None:
        if not self._waiting:
            self.hurry()
            self._due += self._backoff.next_pause()
        self._waiting[key] = costs
        if len(self._waiting) > MAX_COST_REPORTS:
            del self._waiting[next(iter(self._waiting))]
            self.dropped += 1
        self._outlet.save("costs", msgspec.msgpack.encode(list(self._waiting.items())))

    def acknowledged(self, rounds: tuple[RoundKey, ...]) -> None:
        """This is not worth a write to the card, since a repeated report does no harm."""
        for key in rounds:
            self._waiting.pop(key, None)
        self.hurry()
        self._due += self._backoff.next_pause()

    def resend_if_due(self) -> None:
        if self._waiting and self._clock() >= self._due:
            self._due = self._clock() + self._backoff.next_pause()
            self._outlet.send(AGGREGATOR, Costs(tuple(self._waiting.items())))
