"""Each local device's habits, and an `Anomaly` when a settled one departs sharply from them."""

from typing import LiteralString

import numpy as np

from edgedetect_agent.batches import addresses
from edgedetect_agent.batches.addresses import ADDRESS
from edgedetect_agent.batches.arrays import SECOND, Array, Mask, Records, select
from edgedetect_agent.batches.keyed import (
    Groups,
    KeyedTable,
    Keys,
    Runs,
    changes,
    hashed,
    spread_evenly,
)
from edgedetect_agent.capture.packets import ARP
from edgedetect_agent.detectors.findings import Category, Finding, FindingKind, Findings
from edgedetect_agent.detectors.interface import Detector, FlowBatch, Surroundings
from edgedetect_agent.flows.roles import Outcomes
from edgedetect_shared.model.classes import BENIGN

ANOMALY = FindingKind(
    Category("Anomaly", 1_900_007, "Device departs from its habits", 3), "{detail}", quiet=0
)
WINDOW = 300 * SECOND
_DAY = 86_400 * SECOND // WINDOW
# A device is settled after two days, so that it has shown its daily jobs twice, and some activity.
SETTLED_WINDOWS, SETTLED_ACTIVE_WINDOWS = 2 * _DAY, 24
# A departure is this many times the device's busiest window, and no less than the floor.
FACTOR = 10
MEASURES: dict[LiteralString, int] = {"flows": 500, "hosts contacted": 100, "MB sent": 200}
_COMPARISON = " within 5 min, against at most {record:,.0f} in the {days:.0f} days before"
_WORDINGS = ["{amount:,.0f} " + measure + _COMPARISON for measure in MEASURES]
# After an anomaly, another is raised within a day only if it is this many times as large. The same
# holds once it was told of on this many days, as with a new backup, until it pauses for a while.
GROWTH, MAX_TELLINGS, _TELLINGS_LAST = 3, 3, 10 * _DAY
# The busiest window is forgotten with a half-life of 60 days.
_FADING = 0.5 ** (1 / (60 * _DAY))
# Past it, new devices wait until others have been silent for a month, or unsettled for a day.
MAX_DEVICES = 4096
_PEER_WORDS = 64

# Version 1 is these records and nothing else. Version 2 begins with its mark.
HABITS_1 = np.dtype([("address", "<u8", 2), ("peak", "<f8", 3), ("age", "<i8"), ("active", "<i8")])
_MARK_2 = b"habits\x00\x02"
HABITS = np.dtype(
    [
        *HABITS_1.descr,
        # The inventory's id, or 0 while the habits belong to the address alone.
        ("device", "<u8"),
        # The totals of the largest departure that was told of, and on how many days one was.
        ("told", "<f8", 3),
        ("tellings", "<i8"),
        ("muted_until", "<i8"),  # an age
    ]
)
_EXAMPLE = "dest", "vlan", "src_port", "dest_port", "proto", "icmp"
_DEVICE = np.dtype(
    [
        *HABITS.descr,
        ("silent", "i8"),
        ("last", "f8", 3),  # joins the peak a window late, lest an attack's onset excuse the rest
        # The totals of the run of departing windows that it is in, and whether that was told of.
        ("departure", "f8", 3),
        ("is_told", "?"),
        *((name, "i8") for name in ("flows", "packets", "bytes", "start", "end", "largest")),
        ("peers", "u8", _PEER_WORDS),  # a bit for each host contacted, by its hash
        ("dest", ADDRESS),
        *((name, "u4") for name in _EXAMPLE[1:]),
    ]
)


class DeviceHabits(Detector):
    """Judges each window as it ends."""

    name = "habits"
    kinds = (ANOMALY,)

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self._table = KeyedTable(_DEVICE, MAX_DEVICES)
        self._window: int | None = None
        surroundings.devices.on_forget.append(self._forget)

    def memory(self) -> bytes:
        devices = self._table.rows.take(self._table.slots)
        devices["peak"] = np.maximum(devices["peak"], devices["last"])
        return _MARK_2 + devices[list(HABITS.names or ())].astype(HABITS).tobytes()

    def restore(self, memory: bytes) -> None:
        habits = read_habits(memory)
        devices = np.zeros(len(habits), dtype=_DEVICE)
        for name in HABITS.names or ():
            devices[name] = habits[name]
        self._take_in(devices)

    def _forget(self, device_id: int) -> None:
        self._table.remove(self._table.column("device") == device_id)

    def on_flows(self, batch: FlowBatch) -> Findings:
        """Only the flows that the model took for no known attack count."""
        counted = batch.hosts["src_local"] & (batch.predicted == BENIGN)
        counted &= batch.snapshots["proto"] != ARP
        flows, hosts = batch.snapshots, batch.hosts
        if not counted.all():
            flows, hosts = select(flows, counted), select(hosts, counted)
        # A forged source is rarely answered, and does not come back. On a one-way mirror nothing
        # is answered, but a handshake shows in the client's packets too.
        is_real = Outcomes(flows).established | (hosts["device_age"] >= WINDOW / SECOND)
        windows = Runs(changes(flows["clock"] // WINDOW))
        for rows in map(slice, windows.first, windows.last + 1):
            yield from self.on_clock(int(flows["clock"][rows.start]))
            self._count(flows[rows], hosts["src_device"][rows], is_real[rows])

    def on_clock(self, clock: int) -> Findings:
        window, before = clock // WINDOW, self._window
        if before is not None and window <= before:
            return ()
        self._window = window
        return () if before is None else self._end_window(before, min(window - before, _DAY))

    def on_end(self) -> Findings:
        return self._end_window(self._window or 0, 0)

    def _count(self, flows: Records, device_ids: Array, is_real: Mask) -> None:
        keys = _keys(device_ids, flows["src"])
        groups = Groups(keys)
        # A device's flows count from the first that shows it to be real.
        proofs = np.append(0, is_real[groups.order].cumsum())
        proofs = proofs[1:] - groups.spread(proofs[groups.first])
        known = self._table.holds(groups.keys)
        new = ~known & (proofs[groups.last] > 0)
        new &= new.cumsum() <= MAX_DEVICES - len(self._table)
        counts = groups.spread(known) | (groups.spread(new) & (proofs > 0))
        if not counts.any():
            return
        chosen = groups.order[counts]
        flows, keys = flows.take(chosen), keys[chosen]
        runs, rows = Runs(changes(keys)), self._table.rows
        slots, known = self._table.claim(keys[runs.first])
        self._table.store(slots[~known], np.zeros(np.count_nonzero(~known), dtype=_DEVICE))
        rows["device"][slots] = device_ids[chosen[runs.first]]
        quiet = rows["packets"][slots] == 0
        rows["start"][slots[quiet]] = flows["start_time"][runs.first[quiet]]
        rows["end"][slots] = flows["end_time"][runs.last]
        share = flows["fwd_bytes"] / np.maximum(flows["fwd_bytes"] + flows["bwd_bytes"], 1)
        sent = (flows["recent_bytes"] * share).astype(np.int64)
        amounts = {"flows": flows["look"] == 0, "packets": flows["recent_packets"], "bytes": sent}
        for name, values in amounts.items():
            rows[name][slots] += np.add.reduceat(values, runs.first, dtype=np.int64)
        word, bit = np.divmod(spread_evenly(flows["dest"]) >> 32, 64)
        np.bitwise_or.at(
            rows["peers"], (runs.spread(slots), word % _PEER_WORDS), np.uint64(1) << bit
        )
        # The example is the last of the flows that sent the most.
        largest = np.maximum(np.maximum.reduceat(sent, runs.first), rows["largest"][slots])
        rows["largest"][slots] = largest
        examples = np.flatnonzero(sent == runs.spread(largest))
        rows["address"][runs.spread(slots)[examples]] = flows["src"][examples]
        for name in _EXAMPLE:
            rows[name][runs.spread(slots)[examples]] = flows[name][examples]

    def _follow_devices(self, clock: int) -> None:
        """Habits that were kept by address, or for a device since merged, pass to their device."""
        inventory, table = self.surroundings.devices, self._table
        ids = table.column("device")
        current = np.array(list(map(inventory.current_id, ids.tolist())), dtype=np.uint64)
        if not len(unsure := np.flatnonzero((current != ids) | (ids == 0))):
            return
        # The address shows whether a merge had happened by then, however far a batch runs ahead.
        owners = np.zeros_like(ids)
        owners[unsure] = inventory.device_ids(
            table.column("address")[unsure], np.full(len(unsure), clock)
        )
        moves = np.zeros(len(ids), dtype=bool)
        for row in unsure[owners[unsure] != 0]:
            before, owner = int(ids[row]), int(owners[row])
            is_same = not before or current[row] == inventory.current_id(owner)
            moves[row] = is_same and owner != before
        moved = table.rows.take(table.remove(moves))
        moved["device"] = owners[moves]
        self._take_in(moved)

    def _take_in(self, devices: Records) -> None:
        keys = _keys(devices["device"], devices["address"])
        for row in range(len(devices)):
            key, device = keys[row : row + 1], devices[row : row + 1]
            if len(self._table) < MAX_DEVICES or self._table.holds(key)[0]:
                slots, known = self._table.claim(key)
                self._table.store(
                    slots, _joined(self._table.rows[slots], device) if known[0] else device
                )

    def _end_window(self, ended: int, windows: int) -> list[Finding]:
        clock = (ended + 1) * WINDOW
        self._follow_devices(clock - 1)
        slots = self._table.slots
        devices = self._table.rows.take(slots)
        bits = _PEER_WORDS * 64
        unset = bits - np.bitwise_count(devices["peers"]).sum(axis=1, dtype=np.int64)
        peers = (-bits * np.log(np.maximum(unset, 1) / bits)).round()
        now = np.column_stack([devices["flows"], peers, devices["bytes"] / 1e6])
        excess = now / np.maximum(FACTOR * devices["peak"], list(MEASURES.values()))
        settled = (devices["age"] >= SETTLED_WINDOWS) & (
            devices["active"] >= SETTLED_ACTIVE_WINDOWS
        )
        departs = settled[:, None] & (excess >= 1)
        # A departure never becomes the record, and neither do its onset and its tail.
        unusual = departs.any(axis=1) | devices["departure"].any(axis=1)
        news = [
            _anomaly(devices[row : row + 1], now[row], int(excess[row].argmax()), clock)
            for row in np.flatnonzero(_follow_departures(devices, now * departs))
        ]
        devices["last"][unusual] = now[unusual] = 0
        active = devices["packets"] > 0
        devices["peak"] = np.maximum(devices["peak"] * _FADING**windows, devices["last"])
        devices["told"] *= _FADING**windows
        if windows > 1:
            devices["peak"] = np.maximum(devices["peak"], now)
            devices["departure"] = devices["is_told"] = 0
        devices["last"] = now
        devices["age"] += windows
        devices["active"] += active
        devices["silent"] = devices["silent"] * ~active + windows
        for name in ("flows", "packets", "bytes", "largest", "peers"):
            devices[name] = 0
        self._table.store(slots, devices)
        crowded = len(self._table) == MAX_DEVICES
        self._table.remove(devices["silent"] > np.where(settled | (not crowded), 30 * _DAY, _DAY))
        return sorted(news, key=lambda finding: finding.src)


def read_habits(memory: bytes) -> Records:
    """Records of HABITS, from either version."""
    if memory.startswith(_MARK_2):
        return np.frombuffer(memory, dtype=HABITS, offset=len(_MARK_2))
    old = np.frombuffer(memory, dtype=HABITS_1)
    habits = np.zeros(len(old), dtype=HABITS)
    for name in HABITS_1.names or ():
        habits[name] = old[name]
    return habits


def _keys(device_ids: Array, sources: Array) -> Keys:
    return hashed(device_ids, sources * (device_ids == 0)[:, None])


def _joined(one: Records, other: Records) -> Records:
    """The habits of two records of one device. The example is that of the larger flow."""
    parts = sorted((one, other), key=lambda part: (part["largest"][0], part["packets"][0]))
    joined = parts[1].copy()
    for name in ("peak", "age", "told", "tellings", "last", "end"):
        joined[name] = np.maximum(one[name], other[name])
    for name in ("active", "flows", "packets", "bytes"):
        joined[name] = one[name] + other[name]
    joined["peers"] = one["peers"] | other["peers"]
    joined["silent"] = np.minimum(one["silent"], other["silent"])
    joined["muted_until"] = joined["age"] + max((p["muted_until"] - p["age"])[0] for p in parts)
    return joined


def _follow_departures(devices: Records, departing: Array) -> Mask:
    """Add a window's departing amounts to each device's run of them. Returns whom to tell of."""
    departs: Array = departing.sum(axis=1) > 0
    devices["departure"] = (devices["departure"] + departing) * departs[:, None]
    devices["is_told"] &= departs
    is_larger = ((departing > 0) & (devices["departure"] >= GROWTH * devices["told"])).any(axis=1)
    devices["tellings"][devices["age"] >= devices["muted_until"] + _TELLINGS_LAST] = 0
    is_rested = devices["age"] >= devices["muted_until"]
    is_due = is_rested & (devices["tellings"] < MAX_TELLINGS)
    tell: Mask = departs & (is_due | (is_larger & ~devices["is_told"]))
    devices["tellings"] = np.where(tell & is_larger, 1, devices["tellings"] + tell)
    muted = tell | (departs & is_rested)
    # A little under a day, so that something daily is told of each day.
    devices["muted_until"][muted] = devices["age"][muted] + _DAY * 23 // 24
    devices["is_told"] |= tell
    told = devices["departure"] * devices["is_told"][:, None]
    devices["told"] = np.maximum(devices["told"], told)
    return tell


def _anomaly(device: Records, now: Array, measure: int, clock: int) -> Finding:
    row, wording = device[0], _WORDINGS[measure]
    figures = {
        "amount": float(now[measure]),
        "record": float(row["peak"][measure]),
        "days": int(row["age"]) / _DAY,
    }
    return Finding(
        kind=ANOMALY,
        clock=clock,
        start_time=int(row["start"]),
        end_time=max(int(row["end"]), int(row["start"])),
        src=addresses.numbers(device["address"])[0],
        dest=addresses.numbers(device["dest"])[0],
        **{name: row[name].item() for name in (*_EXAMPLE[1:], "flows", "packets", "bytes")},
        confidence=0,
        detail=wording.format_map(figures),
        fleet_wording=wording,
        figures=figures,
        targets=int(now[1]),
    )
