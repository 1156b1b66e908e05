"""Decides when each receiver gets a message, and remembers on disk what it has been told."""

import hashlib
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import msgspec
from msgspec.structs import replace

from edgedetect_aggregator.view import View
from edgedetect_console.notifications.delivery import Notification, deliver, receiver_name
from edgedetect_console.notifications.digest import LINES, Told, digest
from edgedetect_console.notifications.weekly import last_due, weekly_digest
from edgedetect_console.page.address import link_base
from edgedetect_shared.system.backoff import Backoff
from edgedetect_shared.system.console_config import ConsoleConfig
from edgedetect_shared.system.durable import write_durably

log = logging.getLogger(__name__)

STATE_FILE = "notified.json"
RETRY_SECONDS = (10.0, 900.0)


class _State(msgspec.Struct, kw_only=True):
    """By the hash of each receiver's URL, which may hold a password."""

    version: Literal[1] = 1
    told: dict[str, Told] = {}


@dataclass
class _Receiver:
    name: str
    url: str
    backoff: Backoff
    due: float = -math.inf

    @property
    def key(self) -> str:
        return hashlib.sha256(self.url.encode()).hexdigest()


class Notifier:
    """A new receiver hears only of the incidents of this run."""

    def __init__(
        self,
        config: ConsoleConfig,
        view: View,
        clock: Callable[[], float] = time.monotonic,
        send: Callable[[str, Notification], bool] = deliver,
    ) -> None:
        self._config, self._view, self._clock, self._send = config, view, clock, send
        self._path, self.failures = config.state_dir / STATE_FILE, 0
        self._receivers = [
            _Receiver(receiver_name(index), url, Backoff(*RETRY_SECONDS))
            for index, url in enumerate(config.notify.urls)
        ]
        known, last = _load(self._path).told, view.serial_at_start()
        self._told = {each.key: known.get(each.key, Told(last)) for each in self._receivers}
        with view.records() as records:
            highest = max(last, records.incidents.last_serial())
        for told in self._told.values():
            # The database may be older than this file.
            told.incidents = min(told.incidents, highest)
            told.week = told.week or last_due(time.time())
        self._save()

    def step(self) -> None:
        for receiver in self._receivers:
            if self._clock() >= receiver.due:
                self._update(receiver)

    def _update(self, receiver: _Receiver) -> None:
        message, after = self._next_message(self._told[receiver.key])
        if message and not self._send(receiver.url, message):
            self.failures += 1
            wait = receiver.backoff.next_pause()
            log.warning(
                "Could not notify %s. The notification is kept, and the next attempt is in %d s.",
                receiver.name,
                wait,
            )
            receiver.due = self._clock() + wait
            return
        self._told[receiver.key] = after
        if message:
            receiver.due = self._clock() + self._config.notify.pause_seconds
            receiver.backoff.reset()
            self._save()

    def _next_message(self, told: Told) -> tuple[Notification | None, Told]:
        view, notify, url = self._view, self._config.notify, link_base(self._config)
        with view.records() as records:
            news = records.incidents.news(told.incidents, notify.anomalies, LINES)
        message, after = digest(view, told, news, url)
        week = last_due(now := time.time())
        if not message and notify.weekly_digest and week > told.week:
            return weekly_digest(view, now, url), replace(after, week=week)
        return message, replace(after, week=min(told.week, week) if notify.weekly_digest else week)

    def _save(self) -> None:
        try:
            write_durably(self._path, msgspec.json.encode(_State(told=self._told)), 0o600)
        except OSError as error:
            # A full disk is one of the things to tell people of.
            log.warning("Cannot write %s: %s.", self._path, error.strerror)


def _load(path: Path) -> _State:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_State)
    except FileNotFoundError:
        return _State()
    except msgspec.DecodeError as error:
        log.warning(
            "%s is unreadable (%s), so current problems will be notified again.", path, error
        )
        return _State()
