"""All that a node keeps: incidents, labels, samples, habits and the model in use, in one file.

The daemon, its worker and the operator's commands each open it, all at the same time.
"""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edgedetect_agent.batches.arrays import SECOND, Array, Records
from edgedetect_agent.detectors.registry import DETECTORS
from edgedetect_agent.incidents.allow_list import AllowEntry
from edgedetect_agent.incidents.eve import uid
from edgedetect_agent.incidents.incident import Incident
from edgedetect_agent.incidents.scope import NOTHING, dismissal_scope
from edgedetect_agent.labels.allow_rule import Allowed
from edgedetect_agent.labels.label import SLACK, Label
from edgedetect_agent.labels.lessons import TrainingSet, training_set
from edgedetect_agent.labels.verdicts import verdict_labels
from edgedetect_agent.models.starter import can_score, load_detector_model
from edgedetect_agent.storage import allowed, samples
from edgedetect_agent.storage import incidents as store
from edgedetect_agent.storage import label_log as log
from edgedetect_agent.storage.access import must_open_read_only
from edgedetect_agent.storage.allowed import AllowedStore
from edgedetect_agent.storage.incidents import DISMISSED, IncidentStore, StoredIncident
from edgedetect_agent.storage.label_log import LabelLog
from edgedetect_agent.storage.model_check import objection
from edgedetect_agent.storage.samples import SampleStore
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.protocol.constants import WITHDRAW
from edgedetect_shared.system import damage
from edgedetect_shared.system.database import open_database

if TYPE_CHECKING:
    from edgedetect_shared.protocol.messages import FleetAllowEntry, LabelOrder

FILE_NAME = "site.db"
# How far this node's clock may be ahead of the operator's.
CLOCK_SLACK = 600 * SECOND
DAY = 86_400 * SECOND
_VALUES = "CREATE TABLE site (name TEXT PRIMARY KEY, value)"
# The format's version is the number of these. Never edit a released one: add another.
MIGRATIONS = (
    ";".join((store.SCHEMA, log.SCHEMA, samples.SCHEMA, _VALUES)),
    f"""{allowed.SCHEMA};
    ALTER TABLE labels ADD COLUMN scope TEXT;
    ALTER TABLE incidents ADD COLUMN judged INTEGER;
    UPDATE incidents SET judged = latest.made FROM (
        SELECT incident, max(made) AS made FROM labels WHERE author != 'fleet page' GROUP BY 1
    ) AS latest WHERE latest.incident = incidents.id;
    INSERT INTO site SELECT 'sent', max(cursor) FROM incidents""",
)


class NodeStore:
    def __init__(
        self, state_dir: Path, model_path: Path | None = None, read_only: bool = False
    ) -> None:
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.state_dir = state_dir
        self._path, self._model_path = state_dir / FILE_NAME, model_path
        if not (read_only or self._path.exists()):
            self._path.touch(mode=0o600)
        self._database = open_database(self._path, MIGRATIONS, read_only)
        # An incident's earlier copies must not linger in free pages after its details expire.
        self._database.execute("PRAGMA secure_delete = ON")
        self.incidents = IncidentStore(self._database, lambda: damage.ask_for_check(self._path))
        self.labels = LabelLog(self._database)
        self.allowed, self._sent = AllowedStore(self._database), 0
        self.samples = SampleStore(self._database)

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """One transaction, on disk when the block ends."""
        try:
            with self._database:
                self._database.execute("BEGIN IMMEDIATE")
                yield
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"Cannot write to {self._path}: {error}. Check its owner and the free disk space."
            ) from error

    def save_incident(self, incident: Incident) -> None:
        """A dismissal closes an open incident, and then covers what it had seen by that moment.

        The stored copy, from which the scope was taken, may have been half a minute behind.
        """
        if (earlier := self.incidents.dismissed_while_open(incident.id)) is not None:
            before, after = dismissal_scope(earlier), dismissal_scope(incident)
            if after not in (before, NOTHING) and self.labels.rescope(incident.id, before, after):
                self._raise("allow entries")
        self.incidents.save(incident)

    def expire_details(self, keep_days: int) -> bool:
        """Erase the details of some incidents that are due. Returns whether more may be.

        An incident's age counts from its last change here, since its own times may be a capture's.
        """
        done, before = self._get("expired") or 0, time.time_ns() // 1000 - keep_days * DAY
        with self.writing():
            if (reached := self.incidents.expire_details(done, before)) != done:
                self._set("expired", reached)
        if reached != done:
            self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return reached != done

    def incidents_after(self, cursor: int, limit: int) -> list[StoredIncident]:
        """Those that changed since `cursor`, for the fleet."""
        changed = self.incidents.after(cursor, limit)
        if changed and changed[-1].cursor > self.last_cursor_sent():
            self._sent = changed[-1].cursor
            # A full disk must not keep the fleet from hearing of what is stored.
            with suppress(UserError), self.writing():
                self._set("sent", self._sent)
        return changed

    def last_cursor_sent(self) -> int:
        """An aggregator that has a later one got it from another copy of this store."""
        return max(self._sent, int(self._get("sent") or 0))

    def add_samples(self, seen: Records, rows: Array, *, is_news: bool = False) -> None:
        """With `is_news`, any that a label covers wake training as that label did."""
        with self.writing():
            labels = self.labels.in_force(since=int(seen["start_time"].min()) - SLACK)
            if self.samples.add(seen, rows, labels) and is_news:
                self._raise("labels")
            self.samples.trim()

    def label_incident(self, incident_id: int, verdict: str, author: str = "operator") -> int:
        """`verdict` is "confirm", "dismiss" or a class. Returns the number of the log entry."""
        return self.label_incidents([incident_id], verdict, author)[0]

    def label_incidents(self, incident_ids: Sequence[int], verdict: str, author: str) -> list[int]:
        """All of them, or none if one cannot take that verdict."""
        with self.writing():
            numbers = [self._judge(each, verdict, author) for each in dict.fromkeys(incident_ids)]
            self._labels_changed()
        return numbers

    def take_label_order(self, order: "LabelOrder", author: str) -> None:
        """Refuses one that was meant for another incident, or that a later verdict has replaced."""
        # Imported here, since the roster brings the cryptography, which capture does not need.
        from edgedetect_shared.protocol.roster import OPERATOR

        if order.verdict == WITHDRAW and author == OPERATOR:
            self.undo(*self.labels.attack_entries(order.since, order.given + CLOCK_SLACK))
            return
        with self.writing():
            if order.uid and order.uid != uid(self.incidents.get(order.incident).incident):
                raise UserError(f"It is for incident {order.uid}, which this node no longer has.")
            given = order.given or None
            if given and given < self.incidents.judged(order.incident):
                raise UserError(f"Incident {order.incident} already has a later verdict.")
            # The aggregator must not shut the operator out with a date in the future.
            if given and author != OPERATOR:
                given = min(given, time.time_ns() // 1000)
            self._judge(order.incident, order.verdict, author, given)
            self._labels_changed()

    def allow(self, entry: AllowEntry, note: str, author: str) -> Allowed:
        with self.writing():
            self._raise("allow entries")
            return self.allowed.add(entry, note, author)

    def disallow(self, numbers: Sequence[int]) -> list[Allowed]:
        with self.writing():
            self._raise("allow entries")
            return [self.allowed.remove(number) for number in dict.fromkeys(numbers)]

    def take_allow_order(self, counter: int, entries: Sequence["FleetAllowEntry"]) -> None:
        """The fleet's whole list. An older one is ignored, so that nobody can replay it."""
        if counter > (self._get("allow order") or 0):
            with self.writing():
                self.allowed.replace_fleets(entries)
                self._set("allow order", counter)
                self._raise("allow entries")

    def allow_revision(self) -> int:
        return int(self._get("allow entries") or 0)

    def allow_list(self) -> list[AllowEntry]:
        """All that is silenced, other than by the config."""
        added = [each.entry for each in self.allowed.own() + self.allowed.fleets()]
        return added + [label.allow_entry for label in self.labels.dismissals()]

    def add_labels(self, labels: Sequence[Label], action: str, author: str = "operator") -> int:
        with self.writing():
            number = self.labels.add(labels, action, author, None)
            self._labels_changed()
        return number

    def undo(self, *numbers: int) -> None:
        with self.writing():
            for number in numbers:
                if (incident_id := self.labels.undo(number)) is not None:
                    self.incidents.set_verdict(incident_id, None)
            self._labels_changed()

    def labels_revision(self) -> int:
        return int(self._get("labels") or 0)

    def training_set(self, origin: Model) -> TrainingSet:
        """What this site trains on, in a fleet that started from the model `origin`."""
        return training_set(self.samples.attacks(), self.detecting_model(), origin)

    def model_revision(self) -> int:
        return int(self._get("models") or 0)

    def has_adopted_model(self) -> bool:
        return self._get("model") is not None

    def base_model(self) -> Model:
        """The starter model or the configured one, which always scores beside the fleet's."""
        return load_detector_model(self._model_path)

    def detecting_model(self) -> Model:
        """The last one adopted, unless the configured model has changed since."""
        first = load_detector_model(self._model_path)
        if (content := self._get("model")) and self._get("model origin") == self._origin(first):
            with damage.decoding("the adopted model"):
                model = Model.from_bytes(content)
            if can_score(model):
                return model
        return first

    def offer_model(self, model: Model) -> str | None:
        """Detect with it if it passes this node's check; otherwise say why not."""
        reason = objection(model)
        if reason is None:
            self.restore_model(model)
        return reason

    def restore_model(self, model: Model) -> None:
        with self.writing():
            self._set("model", model.to_bytes())
            self._set("model origin", self._origin(load_detector_model(self._model_path)))
            self._raise("models")

    def memories(self) -> dict[str, bytes]:
        """What each detector asked to keep over a restart."""
        return {each.name: memory for each in DETECTORS if (memory := self._get(each.name))}

    def save_memories(self, memories: Mapping[str, bytes]) -> None:
        with self.writing():
            for name, memory in memories.items():
                self._set(name, memory)

    def _origin(self, first: Model) -> bytes:
        return first.digest if self._model_path else b"starter"

    def _judge(self, number: int, verdict: str, author: str, given: int | None = None) -> int:
        action, labels = verdict_labels(self.incidents.get(number).incident, verdict)
        self.labels.undo_verdicts(number)
        outcome = DISMISSED if action == "dismiss" else labels[0].category
        self.incidents.set_verdict(number, outcome, given)
        return self.labels.add(labels, action, author, number)

    def _labels_changed(self) -> None:
        self.samples.relabel(self.labels.in_force())
        self._raise("labels")

    def _raise(self, name: str) -> None:
        self._set(name, (self._get(name) or 0) + 1)

    def _get(self, name: str) -> Any:
        rows = self._database.execute("SELECT value FROM site WHERE name = ?", (name,)).fetchall()
        return rows[0][0] if rows else None

    def _set(self, name: str, value: object) -> None:
        self._database.execute("REPLACE INTO site VALUES (?, ?)", (name, value))


@contextmanager
def open_existing(state_dir: Path, model_path: Path | None = None) -> Iterator[NodeStore]:
    """For the operator's commands, which must not create a database at a mistyped path."""
    path = state_dir / FILE_NAME
    read_only = must_open_read_only(path, f"No agent has run with the state folder {state_dir}.")
    try:
        with closing(NodeStore(state_dir, model_path, read_only)) as site:
            yield site
    except (sqlite3.DatabaseError, UserError) as error:
        cause = error.__cause__ if isinstance(error, UserError) else error
        if not isinstance(cause, sqlite3.DatabaseError):
            raise
        if not damage.is_damage(cause):
            raise UserError(str(error)) from error
        damage.ask_for_check(path)
        raise UserError(
            f"{path} is damaged: {cause}. A running agent now repairs it and "
            "keeps what can be read. Otherwise start the agent, or restore the file from a backup."
        ) from error
