"""The device inventory on disk, in a file of its own, so that deleting it harms nothing else.

The agent holds the inventory in memory and saves it now and then. The operator's commands change
the file at once, and also leave an order in it for the agent to apply to its own copy.
"""

import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
import numpy as np

from edgedetect_agent.batches.keyed import Groups
from edgedetect_agent.devices.destinations import DESTINATION
from edgedetect_agent.devices.device import Device
from edgedetect_agent.devices.inventory import Inventory, InventoryState
from edgedetect_agent.devices.orders import Forget, Name, Order
from edgedetect_agent.storage.access import must_open_read_only
from edgedetect_shared.errors import UserError
from edgedetect_shared.system import damage
from edgedetect_shared.system.database import open_database
from edgedetect_shared.system.repair import DatabaseLayout

FILE_NAME = "devices.db"
# The format's version is the number of these. Never edit a released one: add another.
MIGRATIONS = (
    """
    CREATE TABLE network (id INTEGER PRIMARY KEY, content BLOB NOT NULL);
    CREATE TABLE devices (id INTEGER PRIMARY KEY, content BLOB NOT NULL);
    CREATE TABLE destinations (id INTEGER PRIMARY KEY, content BLOB NOT NULL);
    CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, content BLOB NOT NULL)
    """,
)
# Only a stopped agent lets orders pile up, and it finds their effect in the file anyway.
MAX_ORDERS = 1000
_encode, _decode = msgspec.msgpack.encode, msgspec.msgpack.decode
LAYOUT = DatabaseLayout(
    MIGRATIONS,
    {
        "network": lambda row: _decode(row["content"], type=InventoryState),
        "devices": lambda row: _decode(row["content"], type=Device),
        "destinations": lambda row: zlib.decompress(row["content"]),
        "orders": lambda row: _decode(row["content"], type=Order),
    },
    "DELETE FROM destinations WHERE id NOT IN (SELECT id FROM devices)",
)


class DeviceStore:
    def __init__(self, state_dir: Path, read_only: bool = False) -> None:
        self._path = state_dir / FILE_NAME
        if not (read_only or self._path.exists()):
            self._path.touch(mode=0o600)
        self._database = open_database(self._path, MIGRATIONS, read_only)
        # What was forgotten or has expired must not linger in the file's free pages.
        self._database.execute("PRAGMA secure_delete = ON")

    def close(self) -> None:
        self._database.close()

    def state(self) -> InventoryState:
        with self._transaction("BEGIN"):
            return self._state()

    def inventory(self) -> Inventory:
        """For showing. It includes the orders that the agent has not yet taken up."""
        with self._transaction("BEGIN"):
            return self._inventory()

    def orders(self, after: int = 0) -> list[tuple[int, Order]]:
        rows = self._database.execute("SELECT * FROM orders WHERE id > ? ORDER BY id", (after,))
        return [(number, _decode(content, type=Order)) for number, content in rows]

    def give(self, order: Order) -> None:
        with self._transaction("BEGIN IMMEDIATE"):
            if isinstance(order, Forget) and (device := self._inventory().device(order.device)):
                for waiting, earlier in self.orders():
                    if isinstance(earlier, Name) and earlier.device in device.ids:
                        self._database.execute("DELETE FROM orders WHERE id = ?", (waiting,))
            number = self._database.execute(
                "INSERT INTO orders (content) VALUES (?)", (_encode(order),)
            ).lastrowid
            self._write(self._inventory().state(), with_destinations=True)
            self._database.execute("DELETE FROM orders WHERE id <= ? - ?", (number, MAX_ORDERS))
        if isinstance(order, Forget):
            self._empty_journal()

    def save(self, state: InventoryState, last_order: int, with_destinations: bool = True) -> None:
        """`state` includes the orders up to `last_order`. Only changed rows are written."""
        with self._transaction("BEGIN IMMEDIATE"):
            self._write(state, with_destinations)
            done = self._database.execute("DELETE FROM orders WHERE id <= ?", (last_order,))
        if done.rowcount:
            self._empty_journal()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        try:
            with self._database:
                self._database.execute(begin)
                yield
        except (sqlite3.DatabaseError, msgspec.DecodeError, UnicodeError, zlib.error) as error:
            if damage.is_damage(error):
                damage.ask_for_check(self._path)
            raise UserError(
                f"Cannot use {self._path}: {error}. Check its owner and the free disk space. If "
                "it is damaged, the agent repairs it and keeps what can be read, or you can "
                "restore it from a backup."
            ) from error

    def _empty_journal(self) -> None:
        self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _state(self) -> InventoryState:
        network = self._read("network").get(0)
        state = _decode(network, type=InventoryState) if network else InventoryState()
        devices = (_decode(content, type=Device) for content in self._read("devices").values())
        state.devices = sorted(devices, key=lambda device: device.born)
        state.destinations = b"".join(map(zlib.decompress, self._read("destinations").values()))
        return state

    def _inventory(self) -> Inventory:
        # How long to keep things is the agent's setting, which a reader may not know.
        inventory = Inventory(keep_days=None)
        inventory.restore(self._state())
        for _, order in self.orders():
            inventory.apply(order)
        return inventory

    def _write(self, state: InventoryState, with_destinations: bool) -> None:
        network = InventoryState(watched=state.watched, networks=state.networks)
        self._replace("network", {0: _encode(network)})
        self._replace("devices", {device.id: _encode(device) for device in state.devices})
        if with_destinations:
            self._replace("destinations", dict(_by_device(state.destinations)))

    def _read(self, table: str) -> dict[int, bytes]:
        return dict(self._database.execute(f"SELECT id, content FROM {table}"))

    def _replace(self, table: str, rows: Mapping[int, bytes]) -> None:
        stored = self._read(table)
        gone = ((key,) for key in stored.keys() - rows.keys())
        self._database.executemany(f"DELETE FROM {table} WHERE id = ?", gone)
        changed = (row for row in rows.items() if stored.get(row[0]) != row[1])
        self._database.executemany(f"REPLACE INTO {table} VALUES (?, ?)", changed)


def _by_device(destinations: bytes) -> Iterator[tuple[int, bytes]]:
    rows = np.frombuffer(destinations, dtype=DESTINATION)
    groups = Groups(rows["device"])
    for device, first, last in zip(groups.keys.tolist(), groups.first, groups.last, strict=True):
        yield device, zlib.compress(rows.take(groups.order[first : last + 1]).tobytes())


@contextmanager
def open_devices(state_dir: Path) -> Iterator[DeviceStore]:
    """For the operator's commands and the page, which must not create the file."""
    read_only = must_open_read_only(
        state_dir / FILE_NAME,
        f"No agent has listed devices in the state folder {state_dir}. If you have just upgraded, "
        "restart the agent.",
    )
    with closing(DeviceStore(state_dir, read_only)) as store:
        yield store
