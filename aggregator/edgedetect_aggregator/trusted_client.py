"""The aggregator's own training on public rows, for rules such as FLTrust that compare with it."""

import secrets
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from edgedetect_shared.learning import ClientState, local_step
from edgedetect_shared.learning.coding import decode
from edgedetect_shared.learning.compression import compression_of
from edgedetect_shared.learning.interfaces import AdditiveCompression
from edgedetect_shared.model.arrays import Rows
from edgedetect_shared.protocol.fleet_state import FleetState
from edgedetect_shared.system.method import FAILED, MethodError

_NEEDS_ROWS = f"{FAILED}of aggregation needs rows for the aggregator to train on"


class TrustedClient:
    """Its update goes through the compression rule, as any client's does."""

    def __init__(self, shard: Path | None) -> None:
        self._shard = shard
        self._state: tuple[int, ClientState] | None = None

    def update(self, fleet: FleetState) -> Rows:
        if not self._shard:
            raise MethodError(f"{_NEEDS_ROWS}. Name them as `public_shard` in its config.")
        head, settings = fleet.current, fleet.roster.training
        try:
            with np.load(self._shard) as stored:
                rows, labels = stored["rows"], stored["labels"]
        except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
            raise MethodError(f"{_NEEDS_ROWS}, and cannot read them: {error}.") from error
        if not len(rows) or rows.shape != (len(labels), len(head.origin.columns)):
            raise MethodError(f"{_NEEDS_ROWS}, and {self._shard} has none of the model's columns.")
        if not self._state or self._state[0] != head.lineage:
            self._state = head.lineage, ClientState.start(head.origin)
        votes, state = local_step(
            head.origin, head.state, self._state[1], rows, labels, settings, secrets.randbits(64)
        )
        self._state, rule = (head.lineage, state), compression_of(settings)
        sent = votes.astype(float) if isinstance(rule, AdditiveCompression) else votes
        return decode(rule, sent, fleet.this_round)
