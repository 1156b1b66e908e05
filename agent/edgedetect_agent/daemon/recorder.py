"""The thread that does all the daemon's reading and writing, so that detection never waits."""

import errno
import logging
import sqlite3
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from edgedetect_agent.batches.arrays import Array, Records, join
from edgedetect_agent.config import AgentConfig
from edgedetect_agent.daemon.eve_log import EveLog
from edgedetect_agent.daemon.hook import Hook
from edgedetect_agent.incidents.allow_list import AllowEntry
from edgedetect_agent.incidents.eve import to_eve
from edgedetect_agent.incidents.incident import Incident
from edgedetect_agent.storage import unsaved
from edgedetect_agent.storage.node_store import FILE_NAME, NodeStore
from edgedetect_agent.storage.packet_files import PacketFiles
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.system import damage

# What may wait for a full or slow disk, in about 10 MB. Past it, the drop is counted.
MAX_INCIDENTS, MAX_SAMPLE_BATCHES, MAX_SAMPLES = 4096, 2048, 16_384
# So many are written at once, without waiting for their time.
CROWDED_SAMPLES = 4096
# Rare writes spare the SD card. An incident or a label brings the samples forward.
SAMPLE_SECONDS = 1800
# At most 200 KB each. Past it, the oldest is not written.
MAX_CAPTURES = 32
POLL_SECONDS, RETRY_SECONDS, TRIM_SECONDS = 0.25, 2, 3600

log = logging.getLogger(__name__)
Report = Callable[[Incident, dict[str, Any]], None]


class Orders(NamedTuple):
    """What the operator and the fleet have decided, for the capture loop to take up."""

    model: Model
    allowed: Sequence[AllowEntry] = ()


class Recorder:
    def __init__(
        self,
        config: AgentConfig,
        model: Model,
        origin: dict[str, str],
        on_alert: Report,
        on_stored: Callable[[], None],
    ) -> None:
        self.orders = Orders(model)
        # The model's revision, once the samples from before it have been stored.
        self.stored_up_to_model = 0
        self.known_memories: dict[str, bytes] | None = None
        self.dropped: Counter[str] = Counter()
        self.trouble: str | None = None
        self.heartbeat = time.monotonic()
        self._config, self._origin = config, origin
        self._on_alert, self._on_stored = on_alert, on_stored
        path = config.eve.path or config.state_dir / "eve.json"
        self._eve = EveLog(path, int(config.eve.max_mb * 2**20), config.eve.keep)
        self._hook = Hook(config.hook) if config.hook else None
        self._site: NodeStore | None = None
        # The detector numbers incidents from 1 in each run; the site's own numbers go on from here.
        self._id_base: int | None = None
        self._revisions = -1, -1, -1
        self._news: deque[tuple[Incident, str | None]] = deque()
        self._unsaved: dict[int, Incident] = {}
        self._unlogged: deque[tuple[Incident, str]] = deque()
        self._samples: deque[tuple[Records, Array]] = deque()
        # Each thread raises only its own count.
        self._samples_queued = self._samples_stored = 0
        self._memories: dict[str, bytes] | None = None
        self._captures: deque[tuple[Incident, bytes]] = deque(maxlen=MAX_CAPTURES)
        self._packet_files, self._trim_at = PacketFiles(config.state_dir), 0.0
        self._samples_due = self._expire_at = self._retry_at = 0.0
        self._wake, self._started, self._stopping = (threading.Event() for _ in range(3))
        self._thread = threading.Thread(target=self._work, name="recorder", daemon=True)

    def start(self) -> None:
        """Returns once the site has been read, or found unusable: see `trouble`."""
        try:
            self._eve.check()
        except OSError as error:
            # A wrong path is for the operator to mend now. A failing disk must not end detection.
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EIO):
                raise
        self._thread.start()
        self._started.wait()

    def stop(self) -> None:
        self._stopping.set()
        self._wake.set()
        self._thread.join(30)
        if self._hook:
            self._hook.stop()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def hook_failures(self) -> int:
        return self._hook.failures if self._hook else 0

    def announce(self, news: Sequence[Incident]) -> None:
        """Incidents just raised or closed."""
        self._enqueue([(each, "incident_end" if each.closed else "alert") for each in news])

    def update(self, ongoing: Sequence[Incident]) -> None:
        self._enqueue([(each, None) for each in ongoing])

    def keep_samples(self, seen: Records, rows: Array) -> None:
        if len(self._samples) >= MAX_SAMPLE_BATCHES or self._samples_waiting >= MAX_SAMPLES:
            self.dropped["samples"] += len(seen)
        elif len(seen):
            self._samples.append((seen, rows))
            self._samples_queued += len(seen)

    def wait_for_room(self) -> None:
        """Until the queue of samples is short again, unless the disk has failed."""
        while self._is_crowded and self.is_alive and not self.trouble:
            self._wake.set()
            time.sleep(0.01)

    @property
    def _samples_waiting(self) -> int:
        return self._samples_queued - self._samples_stored

    @property
    def _is_crowded(self) -> bool:
        return (
            self._samples_waiting > CROWDED_SAMPLES or len(self._samples) > MAX_SAMPLE_BATCHES // 2
        )

    def keep_capture(self, incident: Incident, capture: bytes) -> None:
        self._captures.append((incident, capture))

    def keep_memories(self, memories: dict[str, bytes]) -> None:
        """Also brings the samples forward."""
        self._memories = memories
        self._wake.set()

    def _enqueue(self, news: Sequence[tuple[Incident, str | None]]) -> None:
        room = max(MAX_INCIDENTS - len(self._news), 0)
        self._news.extend(news[:room])
        self.dropped["incidents"] += len(news[room:])
        if news:
            self._wake.set()

    def _work(self) -> None:
        try:
            self._attempt()
        finally:
            self._started.set()
        while True:
            self._wake.wait(POLL_SECONDS)
            self._wake.clear()
            last = self._stopping.is_set()
            self._report()
            if last or time.monotonic() >= self._retry_at:
                self._attempt()
            self.heartbeat = time.monotonic()
            if last:
                break
        if self._unsaved:
            waiting = [self._numbered(each) for each in self._unsaved.values()]
            with suppress(OSError):
                unsaved.keep(self._config.state_dir, waiting, MAX_INCIDENTS)
        if self._site:
            self._site.close()

    def _report(self) -> None:
        """Needs no disk, so people hear of an incident even when it cannot be stored."""
        while self._news:
            incident, event_type = self._news.popleft()
            if saved := incident.id in self._unsaved or len(self._unsaved) < MAX_INCIDENTS:
                self._unsaved[incident.id] = incident
            if (logged := len(self._unlogged) < MAX_INCIDENTS) and event_type:
                self._unlogged.append((incident, event_type))
            if not saved or (event_type and not logged):
                self.dropped["incidents"] += 1
            if event_type == "alert":
                numbered = self._numbered(incident)
                event = to_eve(numbered, **self._origin)
                with suppress(OSError):  # Standard output may be a file on that same full disk.
                    self._on_alert(numbered, event)
                if self._hook:
                    self._hook.send(event)

    def _attempt(self) -> None:
        """The store and the EVE file may fail apart, and neither holds up the other."""
        trouble = None
        for write in (
            self._exchange,
            self._write_events,
            self._write_captures,
            self._expire_details,
        ):
            try:
                write()
            except (OSError, sqlite3.DatabaseError, UserError, *damage.UNREADABLE) as error:
                if damage.is_damage(error):
                    damage.ask_for_check(self._config.state_dir / FILE_NAME)
                trouble, self._retry_at = trouble or str(error), time.monotonic() + RETRY_SECONDS
        if trouble and not self.trouble:
            log.error(f"Detection continues, but some results are not being stored. {trouble}")
        elif self.trouble and not trouble:
            log.info("Storing again.")
        self.trouble = trouble

    def _write_events(self) -> None:
        while self._unlogged:
            incident, event_type = self._unlogged[0]
            self._eve.write(to_eve(self._numbered(incident), event_type, **self._origin))
            self._unlogged.popleft()

    def _write_captures(self) -> None:
        while self._captures and self._site:
            incident, capture = self._captures.popleft()
            self._packet_files.save(self._numbered(incident), capture)
            self._trim_at = 0.0
        if time.monotonic() >= self._trim_at:
            config = self._config
            self._packet_files.trim(config.capture.evidence_mb << 20, config.devices.keep_days)
            damage.delete_old_copies(config.state_dir, config.devices.keep_days)
            self._trim_at = time.monotonic() + TRIM_SECONDS

    def _expire_details(self) -> None:
        if self._site and time.monotonic() >= self._expire_at:
            has_more = self._site.expire_details(self._config.devices.keep_days)
            self._expire_at = 0.0 if has_more else time.monotonic() + TRIM_SECONDS

    def _open(self) -> NodeStore:
        try:
            site = NodeStore(self._config.state_dir, self._config.model)
            unsaved.take_in(site)
        except (OSError, UserError):
            self._read_without_writing()
            raise
        left_open = site.incidents.left_open()
        self._id_base, self.known_memories = site.incidents.last_id(), site.memories()
        for incident in left_open:
            incident.id -= self._id_base
            self._unsaved[incident.id] = incident
            self._unlogged.append((incident, "incident_end"))
        self._site = site
        return site

    def _read_without_writing(self) -> None:
        """On a full or read-only disk, dismissals, habits and the fleet's model still hold."""
        if self.known_memories is None:
            with (
                suppress(OSError, sqlite3.DatabaseError, UserError),
                closing(
                    NodeStore(self._config.state_dir, self._config.model, read_only=True)
                ) as site,
            ):
                self.orders = Orders(site.detecting_model(), site.allow_list())
                self.known_memories = site.memories()

    def _exchange(self) -> None:
        site = self._site or self._open()
        revisions = site.labels_revision(), site.model_revision(), site.allow_revision()
        new_labels, new_model, _ = (a != b for a, b in zip(revisions, self._revisions, strict=True))
        if revisions != self._revisions:
            model = site.detecting_model() if new_model else self.orders.model
            self.orders = Orders(model, site.allow_list())
            self._revisions = revisions
        urgent = new_labels or new_model or bool(self._unsaved and self._unlogged)
        urgent |= self._memories is not None
        if self._unsaved:
            with site.writing():
                for incident in self._unsaved.values():
                    site.save_incident(self._numbered(incident))
            self._unsaved.clear()
            self._on_stored()
        if self._samples and (urgent or self._is_crowded or time.monotonic() >= self._samples_due):
            seen, rows = zip(*(self._samples[n] for n in range(len(self._samples))), strict=True)
            site.add_samples(join(seen), np.concatenate(rows), is_news=new_labels)
            for _ in seen:
                self._samples_stored += len(self._samples.popleft()[0])
            self._samples_due = time.monotonic() + SAMPLE_SECONDS
        self.stored_up_to_model = revisions[1]
        if (memories := self._memories) is not None:
            site.save_memories(memories)
            self._memories = None if self._memories is memories else self._memories

    def _numbered(self, incident: Incident) -> Incident:
        return replace(incident, id=0 if self._id_base is None else self._id_base + incident.id)
