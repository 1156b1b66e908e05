"""One node as the page, the notifier and Home Assistant see it: a fleet of one, with names."""

import socket
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.metadata import version
from pathlib import Path

from edgedetect_agent.devices.device import Device, DeviceIdentity
from edgedetect_agent.devices.inventory import Inventory
from edgedetect_agent.storage import devices as device_file
from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_aggregator.health import problems
from edgedetect_aggregator.incidents import ListedIncident
from edgedetect_aggregator.status import FleetStatus, NodeStatus
from edgedetect_aggregator.view import Moment, View
from edgedetect_console.node.incident_index import IncidentIndex, parties
from edgedetect_console.node.link import ConsoleOrders
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.messages import Facts
from edgedetect_shared.system.facts import FROZEN_SECONDS
from edgedetect_shared.text.words import FORGED_SOURCES, UNSPECIFIED_ADDRESSES, counted

_NEW_DEVICES_NAMED = 5


class NamingView(View):
    """Calls hosts by their devices' names. A report of a capture needs no more than this."""

    is_fleet = False

    def __init__(self, name: str, index: IncidentIndex, devices: Inventory) -> None:
        super().__init__(name, index.path, _moment(name, {}))
        self.devices = devices

    def device(self, identity: DeviceIdentity | None) -> Device | None:
        return self.devices.device(identity.id) if identity else None

    def describe(self, identity: DeviceIdentity | None, address: str) -> str:
        """By the name that the device has now, and the address that it had then."""
        if address in UNSPECIFIED_ADDRESSES:
            return self.describe(identity, "") or FORGED_SOURCES
        identity = self.devices.named_now(identity)
        return identity.describe(address) if identity else address

    def party(self, incident: ListedIncident) -> str:
        event, known = incident.event, parties(incident)
        source = self.describe(known.source, event.src_ip) or known.source_mac
        if source and incident.raised_as != "DDoS":
            return f"from {source}"
        return f"on {self.describe(known.target, event.dest_ip)}"

    def summary(self, since: int) -> list[str]:
        new = [device for device in self.devices if device.noticed >= since * 10**6]
        lines = [f"{counted(len(self.devices), 'device')} known, of which {len(new):,} new."]
        return lines + [f"New: {device.describe()}" for device in new[:_NEW_DEVICES_NAMED]]


class NodeView(NamingView):
    """`trouble` says why the node's files cannot be read, if they cannot."""

    def __init__(self, orders: ConsoleOrders) -> None:
        self.orders, self.trouble = orders, ""
        self._index, self._reading = IncidentIndex(orders.console.state_dir), threading.Lock()
        super().__init__(socket.gethostname(), self._index, Inventory())
        self._status: tuple[Facts, float] = {}, time.monotonic()
        self._version, self._is_checked = version("edgedetect"), False
        self._stamps: dict[str, object] = {}

    @property
    def node(self) -> NodeStatus:
        return self.now.status.nodes[0]

    @property
    def is_working(self) -> bool:
        return super().is_working and self.node.facts.get("capturing") is True

    def serial_at_start(self) -> int:
        return self.orders.last_incident

    def take_status(self, status: Facts) -> None:
        self._status = status, time.monotonic()

    @contextmanager
    def store(self) -> Iterator[NodeStore]:
        with closing(NodeStore(self.state_dir, self.orders.model)) as store:
            yield store

    def refresh(self) -> None:
        """From any thread. It reads only the files that have changed."""
        with self._reading:
            troubles = []
            for name, read in (("site", self._read_incidents), ("devices", self._read_devices)):
                try:
                    stamp = _stamp(self.state_dir, name)
                    if stamp and stamp != self._stamps.get(name):
                        read()
                        self._stamps[name] = stamp
                except (UserError, OSError, sqlite3.Error) as error:
                    troubles.append(str(error))
            self.trouble = " ".join(troubles)
        facts, came = self._status
        facts = facts | {"version": self._version}
        if time.monotonic() - came > FROZEN_SECONDS:
            facts |= {"frozen": True, "capturing": False}
        if self.trouble:
            facts |= {"storing": False}
        self.show(_moment(self.fleet, facts))

    def _read_incidents(self) -> None:
        with self.store() as store:
            if not self._is_checked:
                self._index.drop_if_stale(store.incidents)
                self._is_checked = True
            self._index.follow(store.incidents)

    def _read_devices(self) -> None:
        with device_file.open_devices(self.state_dir) as store:
            self.devices = store.inventory()


def _stamp(folder: Path, name: str) -> list[tuple[int, int]]:
    """It changes with every write to that database, but only at the kernel's next tick."""
    files = [path.stat() for end in ("", "-wal") if (path := folder / f"{name}.db{end}").exists()]
    # A file that was written just now may be written again with the same stamp.
    settled = time.time_ns() - 2 * 10**9
    return [(each.st_mtime_ns, settled * (each.st_mtime_ns > settled)) for each in files]


def _moment(name: str, facts: Facts) -> Moment:
    node = NodeStatus(name=name, sends=False, holds=False, state="up to date", facts=facts)
    node.set_problems(problems(facts))
    status = FleetStatus(
        **dict.fromkeys(("roster", "lineage", "step", "rounds_left", "last_order"), 0),  # type: ignore[arg-type]
        model="",
        phase="resting",
        explanation="",
        senders=[],
        nodes=[node],
        dropped={},
    )
    return Moment(status)
