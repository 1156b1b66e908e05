"""The three kinds of node that a worker serves: a site, an experiment and a bare holder."""

import logging
import secrets
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import msgspec
import numpy as np
import psutil

from edgedetect_agent.batches.arrays import SECOND
from edgedetect_agent.features.columns import FEATURE_SET, FEATURE_SETS
from edgedetect_agent.federation.config import WorkerOrders
from edgedetect_agent.federation.local import CannotSendError
from edgedetect_agent.federation.meter import Meter
from edgedetect_agent.federation.pseudonyms import for_fleet
from edgedetect_agent.models.starter import can_score
from edgedetect_agent.storage.contradictions import Contradiction, contradictions
from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_agent.threat_lists.fleet_list import store_fleet_list
from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import ClientState, TrainingSettings, local_step
from edgedetect_shared.learning.compression import Votes
from edgedetect_shared.learning.interfaces import DeviceConditions
from edgedetect_shared.learning.privacy_budget import PrivacyBudget
from edgedetect_shared.model.arrays import Floats, Integers, Rows
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.protocol.bundle import Bundle
from edgedetect_shared.protocol.fleet_state import Checkpoint
from edgedetect_shared.protocol.messages import Facts, FleetAllowEntry, LabelOrder
from edgedetect_shared.protocol.sealed_hosts import HostSealer
from edgedetect_shared.system import own_code

log = logging.getLogger(__name__)

# A label that contradicts a lesson shows in the fleet's status for a week after it was given.
CONTRADICTION_SECONDS = 7 * 86_400

Examples = tuple[Rows, Integers | Floats, Rows | None]


class Host:
    """As it stands, a server that only holds a share."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir = state_dir
        self._budget = PrivacyBudget(state_dir / "privacy-budget")
        self.excuse: Callable[[], str | None] = lambda: None
        self.meter = Meter()

    def examples(self, model: Model) -> Examples:
        raise CannotSendError("runs as a holder, without an agent")

    def public_rows(self, model: Model) -> int:
        raise CannotSendError(
            "has no `fleet.shard`, and its own traffic is never used in an experiment"
        )

    def train(
        self, head: Checkpoint, client: ClientState, settings: TrainingSettings
    ) -> tuple[Votes, ClientState]:
        if excuse := self.excuse():
            raise CannotSendError(excuse)
        rows, labels, row_weights = self.examples(head.origin)
        if not len(rows):
            raise CannotSendError("has no rows to train on")
        try:
            if not self._budget.charge(settings):
                raise CannotSendError("has used up its privacy budget")
        except UserError as error:
            raise CannotSendError(str(error)) from error
        seed = secrets.randbits(128)
        return local_step(
            *(head.origin, head.state, client, rows, labels, settings, seed),
            row_weights=row_weights,
            compressing=lambda: self.meter.phase("smartify"),
            device=self.device(),
        )

    def device(self) -> DeviceConditions:
        battery = psutil.sensors_battery()
        return DeviceConditions(battery.percent / 100 if battery else None)

    def labels_revision(self) -> int:
        return 0

    def label(self, order: LabelOrder, author: str) -> None:
        log.warning("The %s's label is ignored: this node keeps no incidents.", author)

    def allow(self, counter: int, entries: Sequence[FleetAllowEntry]) -> bool:
        return True

    def list_threats(self, counter: int, entries: Sequence[str]) -> int:
        try:
            return store_fleet_list(self._state_dir, counter, entries)
        except OSError as error:
            log.warning("The fleet's threat list is not stored: %s", error)
            return 0

    def last_cursor_sent(self) -> int:
        return 0

    def incidents_after(self, cursor: int, limit: int) -> list[tuple[int, int, bytes]]:
        return []

    def lacks_adopted_model(self) -> bool:
        return False

    def offer(self, model: Model) -> str | None:
        """Why the model is not taken for detection, if it is refused."""
        return None

    def restore(self, model: Model) -> None:
        pass

    def facts(self, settings: TrainingSettings) -> Facts:
        if not settings.privacy:
            return {}
        try:
            return {"epsilon_spent": float(self._budget.epsilon_spent(settings.privacy.delta))}
        except UserError:
            return {"epsilon_spent": None}


class SiteHost(Host):
    def __init__(self, orders: WorkerOrders, bundle: Bundle) -> None:
        super().__init__(orders.state_dir)
        self._store = NodeStore(orders.state_dir, orders.model)
        self._key = None if orders.fleet.share_addresses else bundle.pseudonym_key
        sealer = HostSealer(bundle.identity.fleet, bundle.identity.name)
        self._sealer = sealer if orders.fleet.seal_for_operator else None
        self._share_names = orders.fleet.share_names
        self._contradictions: list[Contradiction] = []
        self._checked_revisions = 0, 0

    def train(
        self, head: Checkpoint, client: ClientState, settings: TrainingSettings
    ) -> tuple[Votes, ClientState]:
        # A new node would otherwise pull the fleet's model back towards its own base model.
        if not self._store.model_revision():
            with suppress(UserError):
                self.offer(head.model)
        return super().train(head, client, settings)

    def examples(self, model: Model) -> Examples:
        if not can_score(model):
            if model.feature_set in FEATURE_SETS:
                raise CannotSendError(
                    "computes different features from those that the fleet model reads"
                )
            raise CannotSendError(
                f"computes the feature set {FEATURE_SET!r}, but the fleet model reads "
                f"{model.feature_set!r}"
            )
        return self._store.training_set(model)

    def labels_revision(self) -> int:
        return self._store.labels_revision()

    def label(self, order: LabelOrder, author: str) -> None:
        try:
            self._store.take_label_order(order, author)
        except UserError as error:
            log.warning("The %s's label is ignored: %s", author, error)

    def allow(self, counter: int, entries: Sequence[FleetAllowEntry]) -> bool:
        try:
            self._store.take_allow_order(counter, entries)
        except UserError as error:
            log.warning("The fleet's allow-list is not stored: %s", error)
            return False
        return True

    def last_cursor_sent(self) -> int:
        return self._store.last_cursor_sent()

    def incidents_after(self, cursor: int, limit: int) -> list[tuple[int, int, bytes]]:
        return [
            (
                each.cursor,
                each.incident.id,
                msgspec.json.encode(for_fleet(each, self._key, self._share_names, self._sealer)),
            )
            for each in self._store.incidents_after(cursor, limit)
        ]

    def lacks_adopted_model(self) -> bool:
        return not self._store.has_adopted_model()

    def offer(self, model: Model) -> str | None:
        return self._store.offer_model(model)

    def restore(self, model: Model) -> None:
        try:
            self._store.restore_model(model)
        except UserError as error:
            log.warning("The operator's model is not restored: %s", error)

    def facts(self, settings: TrainingSettings) -> Facts:
        return super().facts(settings) | {
            "model": self._store.detecting_model().digest.hex()[:12],
            "contradicted_label": self._contradicted_label(),
        }

    def _contradicted_label(self) -> int | None:
        revisions = self._store.labels_revision(), self._store.model_revision()
        if revisions != self._checked_revisions:
            told = {each.entry.number for each in self._contradictions}
            self._checked_revisions, self._contradictions = revisions, contradictions(self._store)
            for each in self._contradictions:
                if each.entry.number not in told:
                    log.warning("%s", each)
        since = (time.time() - CONTRADICTION_SECONDS) * SECOND
        recent = (each.entry.number for each in self._contradictions if each.entry.made > since)
        return max(recent, default=None)


class ExperimentHost(SiteHost):
    """Trains on a shard of a data set, and leaves the detecting model alone."""

    def __init__(self, orders: WorkerOrders, bundle: Bundle, shard: Path) -> None:
        super().__init__(orders, bundle)
        self._shard = shard
        self._loaded: tuple[str, Rows, Integers] | None = None
        self._config = orders.fleet
        for reference in orders.fleet.methods:
            own_code.load(reference)

    def device(self) -> DeviceConditions:
        percent = self._config.battery_percent
        battery = super().device().battery if percent is None else percent / 100
        return DeviceConditions(battery, self._config.bandwidth)

    def examples(self, model: Model) -> Examples:
        if not self._loaded:
            try:
                with np.load(self._shard) as stored:
                    self._loaded = str(stored["feature_set"]), stored["rows"], stored["labels"]
            except (OSError, ValueError, KeyError, TypeError, EOFError, BadZipFile) as error:
                raise CannotSendError(f"cannot read its shard: {error}") from error
        feature_set, rows, labels = self._loaded
        if (feature_set, rows.shape) != (model.feature_set, (len(labels), len(model.columns))):
            raise CannotSendError(
                "has a shard whose columns differ from those that the fleet model reads"
            )
        return rows, labels, None

    def public_rows(self, model: Model) -> int:
        return len(self.examples(model)[0])

    def labels_revision(self) -> int:
        return 0

    def offer(self, model: Model) -> str | None:
        return None

    def restore(self, model: Model) -> None:
        pass


def write_shard(path: Path, feature_set: str, rows: Rows, labels: Integers) -> None:
    with path.open("wb") as file:
        np.savez(file, version=1, feature_set=feature_set, rows=rows, labels=labels)
