"""Backups over plain HTTP, whose many short connections the model takes for guessing or probing.

This detector finds nothing itself. A server that creates a client's files has let that client in,
so the connections that store and check those files are excused, one by one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from edgedetect_agent.batches.addresses import numbers
from edgedetect_agent.batches.arrays import SECOND, Mask, Records, among
from edgedetect_agent.capture.packets import TCP
from edgedetect_agent.detectors.evidence import remember
from edgedetect_agent.detectors.findings import Findings
from edgedetect_agent.detectors.interface import Detector, Surroundings
from edgedetect_agent.detectors.model import KIND_OF_PREDICTION
from edgedetect_agent.protocols.events import Event, HttpRequest, HttpResponse
from edgedetect_agent.protocols.recent import Recent
from edgedetect_shared.model.classes import BRUTE_FORCE, WEB_ATTACK

# Each created file pays for a few other requests, so a few uploads cannot cover a long run.
CHECKS_FOR_A_FILE, MOST_CHECKS = 4, 32
# A backup goes on to store what it finds missing, and a search for paths does not.
MOST_MISSING_PATHS = 16
# The model takes some floods for guessing, so a faster client is not excused.
MOST_REQUESTS, PACE_WINDOW = 300, 10 * SECOND
_LIFETIME = 60 * SECOND
# A connection that is older than this at its first known request may have carried others.
_LATEST_FIRST_REQUEST = 5 * SECOND
_MOST_BACKUPS, _MOST_CONNECTIONS = 256, 4096
_EXCUSED_KINDS = [KIND_OF_PREDICTION[each].code for each in (BRUTE_FORCE, WEB_ATTACK)]
_WRITES = ("PUT", "MKCOL")
_METHODS = frozenset((*_WRITES, "PROPFIND", "HEAD", "GET"))
_CREATED, _MISSING = 201, 404
# A redirect is left out, since it may lead to a login page.
_SERVED = (200, 204, 207, 304, _MISSING)


@dataclass(slots=True)
class _Backup:
    checks_left: int = 0
    missing_paths: set[int] = field(default_factory=set)
    # With several connections at once, the answers to a check and its upload may swap places.
    created_paths: dict[int, int] = field(default_factory=dict)
    window: int = 0
    requests_in_window: int = 0


class _Request(NamedTuple):
    credentials: int
    path_hash: int
    is_write: bool


@dataclass(slots=True)
class _Connection:
    client_followed_since: int
    first_request: int
    awaiting: _Request | None = None
    # When it first showed itself to be part of a backup, and when it first did anything else.
    served: int | None = None
    doubted: int | None = None

    def doubt(self, clock: int) -> None:
        if self.doubted is None:
            self.doubted = clock

    def is_excused(self, start: int, clock: int) -> bool:
        """Events come ahead of snapshots, and a later connection may have the same ports."""
        return (
            self.client_followed_since <= start
            and 0 <= self.first_request - start <= _LATEST_FIRST_REQUEST
            and (self.served is not None and self.served < clock)
            and (self.doubted is None or clock <= self.doubted)
        )


class Backups(Detector):
    name = "backups"
    kinds = ()
    event_types = HttpRequest, HttpResponse

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._backups = Recent[_Backup](_MOST_BACKUPS, _LIFETIME)
        self._connections = Recent[_Connection](_MOST_CONNECTIONS, _LIFETIME)
        # Since when each client has been trying to store files. No other's requests are followed.
        self._writers = Recent[int](_MOST_BACKUPS, _LIFETIME)
        self._has_seen_backup = False

    def on_events(self, events: Sequence[Event]) -> Findings:
        for event in events:
            if isinstance(event, HttpRequest):
                self._on_request(event)
            elif isinstance(event, HttpResponse):
                self._on_response(event)
        return ()

    def excuses(self, findings: Records) -> Mask | None:
        """A flood is a flood even if it is served, and what the fleet was taught stands too."""
        if not self._has_seen_backup:
            return None
        excused: Mask = among(findings["kind"], _EXCUSED_KINDS)
        excused &= (findings["proto"] == TCP) & ~findings["learnt"]
        rows = np.flatnonzero(excused)
        flows = findings.take(rows)
        rest = flows[["src_port", "dest_port", "start", "clock"]].tolist()
        for row, client, server, (client_port, port, start, clock) in zip(
            rows, numbers(flows["src"]), numbers(flows["dest"]), rest, strict=True
        ):
            connection = self._connections.get((client, server, port, client_port), clock)
            excused[row] = connection is not None and connection.is_excused(start, clock)
        return excused

    def _on_request(self, request: HttpRequest) -> None:
        service, clock = (request.src, request.dest, request.dest_port), request.clock
        key, is_write = (*service, request.src_port), request.method in _WRITES
        since = self._writers.get(service, clock)
        if is_write:
            since = clock if since is None else since
            self._writers.put(service, clock, since)
        if since is None:
            return
        connection = self._connections.get(key, clock) or _Connection(since, clock)
        self._connections.put(key, clock, connection)
        # A form or a query may hold a guess that the sensor does not recognise as one.
        is_plain = request.method in _METHODS and "?" not in request.path and request.whole_head
        if connection.awaiting or not is_plain or request.injection:
            connection.doubt(clock)
        connection.awaiting = _Request(
            request.credentials, hash(request.path.rstrip("/")), is_write
        )

    def _on_response(self, response: HttpResponse) -> None:
        service, clock = (response.dest, response.src, response.src_port), response.clock
        connection = self._connections.get((*service, response.dest_port), clock)
        # An interim answer, such as "100 Continue", is followed by the real one.
        if not connection or not connection.awaiting or response.status < 200:
            return
        request, connection.awaiting = connection.awaiting, None
        if not self._is_part_of_backup((*service, request.credentials), request, response):
            connection.doubt(clock)
        elif connection.served is None:
            connection.served = clock

    def _is_part_of_backup(
        self, login: tuple[int, ...], request: _Request, response: HttpResponse
    ) -> bool:
        backup = self._backups.get(login, response.clock)
        if request.is_write and response.status == _CREATED:
            backup, self._has_seen_backup = backup or _Backup(), True
            backup.checks_left = min(backup.checks_left + CHECKS_FOR_A_FILE, MOST_CHECKS)
            backup.missing_paths.discard(request.path_hash)
            remember(backup.created_paths, request.path_hash, response.clock, MOST_MISSING_PATHS)
            self._backups.put(login, response.clock, backup)
        elif backup and backup.checks_left and response.status in _SERVED:
            backup.checks_left -= 1
        else:
            return False
        if response.status == _MISSING and request.path_hash not in backup.created_paths:
            if len(backup.missing_paths) >= MOST_MISSING_PATHS:
                return False
            backup.missing_paths.add(request.path_hash)
        if (window := response.clock // PACE_WINDOW) != backup.window:
            backup.window, backup.requests_in_window = window, 0
        backup.requests_in_window += 1
        return backup.requests_in_window <= MOST_REQUESTS
