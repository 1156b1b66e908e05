"""Incidents on their way to the aggregator.

They wait in the site's own bounded store. The aggregator's acknowledgement is the only cursor, so
one that was restored from a backup is sent again what it lost.
"""

import secrets
from collections.abc import Callable, Mapping

from edgedetect_agent.federation.local import Local
from edgedetect_shared.protocol.effects import Outlet
from edgedetect_shared.protocol.messages import MAX_INCIDENTS, Incidents, Stored
from edgedetect_shared.protocol.roster import AGGREGATOR
from edgedetect_shared.system.backoff import Backoff

RESEND_SECONDS = (2.0, 60.0)


class Outbox:
    def __init__(
        self, saved: Mapping[str, bytes], outlet: Outlet, local: Local, clock: Callable[[], float]
    ) -> None:
        self._outlet, self._local, self._clock = outlet, local, clock
        self._cursor: int | None = None
        # Whether the last flush found nothing that the aggregator lacks.
        self.all_delivered = False
        self.instance = saved["instance"].decode() if "instance" in saved else self._new_instance()
        self.hurry()

    def _new_instance(self) -> str:
        instance = secrets.token_hex(8)
        self._outlet.save("instance", instance.encode())
        return instance

    def hurry(self) -> None:
        self._due, self._backoff = self._clock(), Backoff(*RESEND_SECONDS)

    def flush(self) -> None:
        self.all_delivered = False
        if self._clock() < self._due:
            return
        if self._cursor is None:
            message = Incidents(self.instance, 0, 0, ())
        elif found := self._local.incidents_after(self._cursor, MAX_INCIDENTS):
            incidents = tuple((incident, eve) for _, incident, eve in found)
            message = Incidents(self.instance, self._cursor, found[-1][0], incidents)
        else:
            self.all_delivered = True
            return
        self._outlet.send(AGGREGATOR, message)
        self._due = self._clock() + self._backoff.next_pause()

    def on_stored(self, stored: Stored) -> None:
        if stored.instance != self.instance or stored.upto == self._cursor:
            return
        self._cursor = stored.upto
        if stored.upto > self._local.last_cursor_sent():
            # This node went back to an older copy of its state, whose numbers and cursors
            # it will use again. Under a new name, all of it is sent anew.
            self.instance, self._cursor = self._new_instance(), 0
        self.hurry()
        self.flush()
