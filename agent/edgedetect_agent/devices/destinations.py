"""What each device talks to, and since when: a domain if one is known, or an address and port."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from edgedetect_agent.batches.addresses import texts
from edgedetect_agent.batches.arrays import Array, Records, Strides, select
from edgedetect_agent.batches.keyed import Groups, KeyedTable, Keys, Runs, changes, hashed
from edgedetect_agent.devices.device import DAY, HOUR

# About 5 MB when full. A gadget has a few dozen destinations, and a laptop about a thousand.
MAX_DESTINATIONS, MAX_PER_DEVICE = 32_768, 2048
_STRIDE = 8192
_RETURN_ADVANTAGE = 30 * DAY
# This takes only ASCII text, and the readers of DNS, TLS and HTTP give no other in a name.
_DOMAIN = np.dtype("S48")

# This is also how they are stored. A longer domain is cut, and `address` is the latest one used.
DESTINATION = np.dtype(
    [
        ("device", "<u8"),
        ("domain", _DOMAIN),
        ("address", "<u8", 2),
        *((name, "<i8") for name in ("first", "last", "first_seen", "last_seen", "bytes")),
        ("flows", "<u4"),
        ("port", "<u2"),
        ("proto", "<u2"),
    ]
)
# Without the annotation, mypy takes many minutes to find these functions' common type in NumPy 2.6.
_COMBINED: dict[str, np.ufunc] = {
    "first": np.minimum,
    "first_seen": np.minimum,
    "last": np.maximum,
    "last_seen": np.maximum,
    "bytes": np.add,
    "flows": np.add,
}


class Destination(msgspec.Struct, frozen=True):
    domain: str
    address: str
    port: int
    proto: int
    first_seen: int
    last_seen: int
    flows: int
    bytes: int


class Destinations:
    def __init__(self) -> None:
        self._table = KeyedTable(DESTINATION, MAX_DESTINATIONS + _STRIDE)
        self._strides = Strides(_STRIDE)

    def __len__(self) -> int:
        return len(self._table)

    def rows(self) -> Records:
        return self._table.rows.take(self._table.slots)

    def add(
        self, flows: Records, hosts: Records, domains: Sequence[str], now: Array
    ) -> tuple[Array, Array]:
        """When each flow's device first used that destination, and that port on the outside."""
        contacts = np.zeros(len(flows), dtype=DESTINATION)
        contacts["device"], contacts["address"] = hosts["src_device"], flows["dest"]
        contacts["domain"] = domains or b""
        contacts["first"] = contacts["last"] = now
        contacts["first_seen"], contacts["last_seen"] = flows["start_time"], flows["end_time"]
        contacts["bytes"], contacts["flows"] = flows["recent_bytes"], flows["look"] == 0
        contacts["port"], contacts["proto"] = flows["dest_port"], flows["proto"]
        # A flow to the outside is followed by a copy without its server, which stands for the port.
        copies = 1 + ~hosts["dest_local"]
        contacts, ports = contacts.take(np.arange(len(flows)).repeat(copies)), copies.cumsum() - 1
        blank = ports[copies == 2]
        contacts["address"][blank], contacts["domain"][blank] = 0, b""
        firsts = []
        for piece, stride_ends in self._strides.cut(contacts):
            firsts.append(self._count(piece))
            if stride_ends:
                self._evict()
        first = np.concatenate(firsts)
        return first[ports - copies + 1], first[ports]

    def replace(self, rows: Records) -> None:
        self._table.remove(np.ones(len(self), dtype=bool))
        rows = rows.take(rows["last"].argsort(kind="stable"))[-MAX_DESTINATIONS - _STRIDE :]
        if len(rows):
            self._count(rows)
        self._strides = Strides(_STRIDE)
        self._evict()

    def tidy(self, current_id: Callable[[int], int], before: int) -> None:
        """Drop what is too old or belongs to no device, and follow the devices that were merged."""
        self._table.remove(self._table.column("last") < before)
        old, positions = np.unique(self._table.column("device"), return_inverse=True)
        new = np.array(list(map(current_id, old.tolist())), dtype=np.uint64)
        if (moves := (new != old)[positions]).any():
            moved = self._table.rows.take(self._table.remove(moves))
            moved["device"] = new[positions][moves]
            if len(moved := select(moved, moved["device"] != 0)):
                self._count(moved.take(moved["last"].argsort(kind="stable")))

    def of(self, device_ids: Sequence[int]) -> list[Destination]:
        """The most used first."""
        chosen = np.isin(self._table.column("device"), np.array(device_ids, dtype=np.uint64))
        rows = self._table.rows.take(self._table.slots[chosen])
        rows = select(rows, rows["address"][:, 1] != 0)
        fields = "port", "proto", "first_seen", "last_seen", "flows", "bytes"
        domains = [domain.decode(errors="replace") for domain in rows["domain"].tolist()]
        columns = domains, texts(rows["address"]), *(rows[name].tolist() for name in fields)
        found = map(Destination, *columns)
        return sorted(found, key=lambda each: (-each.flows, -each.bytes, each.domain, each.address))

    def _count(self, contacts: Records) -> Array:
        groups = Groups(_keys(contacts))
        slots, known = self._table.claim(groups.keys)
        stored, latest = self._table.rows.take(slots), contacts.take(groups.order[groups.last])
        for name, combine in _COMBINED.items():
            value = combine.reduceat(contacts[name][groups.order], groups.first)
            latest[name] = np.where(known, combine(value, stored[name]), value)
        self._table.store(slots, latest)
        return groups.restore(groups.spread(latest["first"]))

    def _evict(self) -> None:
        """What a device came back to after an hour is kept before what a scan touched once."""
        if len(self) <= MAX_PER_DEVICE:
            return
        devices = self._table.column("device")
        sizes = Runs(changes(np.sort(devices))).sizes
        if len(self) <= MAX_DESTINATIONS and sizes.max() <= MAX_PER_DEVICE:
            return
        first, last = self._table.column("first"), self._table.column("last")
        worth = last + (last - first >= HOUR) * _RETURN_ADVANTAGE
        # The table's own order is a secret that changes with each run, so it must decide no tie.
        ties = self._table.column("port"), self._table.column("address")[:, 1]
        order = np.lexsort((*ties, -worth, devices))
        rank = np.empty(len(self), dtype=np.intp)
        rank[order] = Runs(changes(devices[order])).rank
        # Every device gets the same limit, the highest at which all fit.
        totals = np.bincount(rank).cumsum()
        self._table.remove(
            rank >= min(int(totals.searchsorted(MAX_DESTINATIONS, "right")), MAX_PER_DEVICE)
        )


def _keys(contacts: Records) -> Keys:
    words = np.ascontiguousarray(contacts["domain"]).view(np.uint64).reshape(len(contacts), -1)
    unnamed = words[:, :1] == 0
    service = contacts["proto"].astype(np.uint64) << 16 | contacts["port"]
    return hashed(contacts["device"], words, contacts["address"] * unnamed, service * unnamed[:, 0])
