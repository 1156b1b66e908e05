"""Keeps the capture loop's device inventory on disk, from a thread, so that it never waits."""

import logging
import sqlite3
import threading
import time
from collections import deque
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from edgedetect_agent.devices.inventory import Inventory, InventoryState
from edgedetect_agent.devices.orders import Order
from edgedetect_agent.storage.devices import FILE_NAME, DeviceStore
from edgedetect_shared.errors import UserError
from edgedetect_shared.system import damage

POLL_SECONDS = 1
# Rare writes spare the SD card. They come sooner just after a start, when somebody may be looking.
DEVICE_SECONDS, DESTINATION_SECONDS, SHORTEST_SECONDS = 900, 3600, 2
# A new device, address or name is saved at once. So that a flood of them cannot wear out the card,
# there is an allowance of such saves, which grows back by one in this many seconds.
PROMPT_SAVES, PROMPT_SAVE_SECONDS = 30, 1800

log = logging.getLogger(__name__)


class Save(NamedTuple):
    state: InventoryState
    last_order: int
    with_destinations: bool


class SaveSchedule:
    def __init__(self, now: float) -> None:
        self._started = self._devices_at = self._destinations_at = now
        self._allowance = float(PROMPT_SAVES)

    def are_devices_due(self, now: float, has_news: bool) -> bool:
        waited = now - self._devices_at
        allowance = min(self._allowance + waited / PROMPT_SAVE_SECONDS, PROMPT_SAVES)
        is_regular = waited >= self._interval(now, DEVICE_SECONDS)
        if is_regular or (has_news and waited >= SHORTEST_SECONDS and allowance >= 1):
            self._devices_at, self._allowance = now, allowance - (not is_regular)
        return self._devices_at == now

    def are_destinations_due(self, now: float) -> bool:
        if now - self._destinations_at >= self._interval(now, DESTINATION_SECONDS):
            self._destinations_at = now
        return self._destinations_at == now

    def _interval(self, now: float, longest: int) -> float:
        # Two thirds of the time since the start have passed since the last save, so the saves
        # fall at 2, 6, 18 and 54 seconds, and so on.
        return min(max((now - self._started) * 2 / 3, SHORTEST_SECONDS), longest)


class DeviceKeeper:
    """`start`, `attend` and `stop` are for the capture loop. The rest runs in the thread."""

    def __init__(self, state_dir: Path, inventory: Inventory) -> None:
        self.trouble: str | None = None
        self._state_dir, self._inventory = state_dir, inventory
        self._schedule = SaveSchedule(time.monotonic())
        self._store: DeviceStore | None = None
        self._loaded: InventoryState | None = None
        self._is_restored = self._has_read = False
        self._orders: deque[tuple[int, Order]] = deque()
        self._last_fetched = self._last_applied = self._saved_revision = 0
        self._waiting: Save | None = None
        self._written: Save | None = None
        self._wake, self._started, self._stopping = (threading.Event() for _ in range(3))
        self._thread = threading.Thread(target=self._work, name="devices", daemon=True)

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    @property
    def is_saving(self) -> bool:
        return self._waiting is not self._written

    def start(self) -> None:
        """Returns once the inventory has been read, or its file found unusable."""
        self._thread.start()
        self._started.wait()
        self._restore()

    def stop(self) -> None:
        self.attend()
        self.save()
        self._stopping.set()
        self._wake.set()
        self._thread.join(30)

    def attend(self) -> None:
        """Take up what the thread has read, tell of new devices, and save if that is due."""
        inventory = self._inventory
        self._restore()
        if self._orders and self._is_restored:
            while self._orders:
                self._last_applied, order = self._orders.popleft()
                inventory.apply(order)
            self.save()
        while inventory.notices:
            device = inventory.notices.popleft()
            # The maker is left out, because finding it would read a file in the capture loop.
            log.info(f"New device on the network: {device.describe(with_maker=False)}.")
        now = time.monotonic()
        if self._schedule.are_devices_due(now, inventory.revision != self._saved_revision):
            self.save(self._schedule.are_destinations_due(now))

    def save(self, with_destinations: bool = True) -> None:
        # What was learnt while the file could not be read must not replace what is in it.
        if self._is_restored:
            self._saved_revision = self._inventory.revision
            with_destinations |= self.is_saving
            self._waiting = Save(self._inventory.state(), self._last_applied, with_destinations)
            self._wake.set()

    def _restore(self) -> None:
        if self._loaded is not None:
            self._inventory.restore(self._loaded)
            self._loaded, self._is_restored = None, True
            self._saved_revision = self._inventory.revision

    def _work(self) -> None:
        try:
            self._attempt()
        finally:
            self._started.set()
        last = False
        while not last:
            self._wake.wait(POLL_SECONDS)
            self._wake.clear()
            last = self._stopping.is_set()
            self._attempt()
        if self._store:
            self._store.close()

    def _attempt(self) -> None:
        try:
            self._exchange()
        except (OSError, sqlite3.DatabaseError, UserError, *damage.UNREADABLE) as error:
            if damage.is_damage(error):
                damage.ask_for_check(self._state_dir / FILE_NAME)
            if not self.trouble:
                log.error(f"Detection continues, but devices are not being stored. {error}")
            self.trouble = str(error)
        else:
            if self.trouble:
                log.info("Devices are being stored again.")
            self.trouble = None

    def _read_without_writing(self) -> None:
        """On a full or read-only disk, devices keep their names, and so their dismissals."""
        if not self._has_read:
            with (
                suppress(UserError),
                closing(DeviceStore(self._state_dir, read_only=True)) as store,
            ):
                self._loaded, self._has_read = store.state(), True

    def _exchange(self) -> None:
        if self._store is None:
            try:
                store = DeviceStore(self._state_dir)
            except (OSError, UserError):
                self._read_without_writing()
                raise
            try:
                self._loaded = None if self._has_read else store.state()
            except UserError:
                store.close()
                raise
            self._store, self._has_read = store, True
        for number, order in self._store.orders(after=self._last_fetched):
            self._orders.append((number, order))
            self._last_fetched = number
        if (save := self._waiting) and save is not self._written:
            self._store.save(*save)
            self._written = save
