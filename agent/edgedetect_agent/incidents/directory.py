"""The devices and the names behind the addresses of findings."""

from collections.abc import Iterable, Mapping

import numpy as np

from edgedetect_agent.batches.addresses import numbers
from edgedetect_agent.batches.arrays import Array, Records
from edgedetect_agent.detectors.findings import Finding
from edgedetect_agent.devices.device import Device
from edgedetect_agent.devices.inventory import Inventory


class Directory:
    def __init__(self, devices: Inventory | None = None) -> None:
        self.devices = Inventory() if devices is None else devices

    def names(self, findings: Records, notes: Mapping[int, Finding]) -> list[str]:
        """What each finding's source called its target, or else what a look-up did."""
        ends = numbers(findings["src"]), numbers(findings["dest"])
        rest = (findings[name].tolist() for name in ("src_port", "start", "clock"))
        return [
            notes[note].dest_name if note and notes[note].dest_name else self._name(*flow)
            for note, *flow in zip(findings["note"].tolist(), *ends, *rest, strict=True)
        ]

    def device_ids(self, findings: Records, side: str, notes: Mapping[int, Finding]) -> Array:
        """Of the `side`, "src" or "dest", or 0. A MAC outranks an address, which it may forge."""
        ids = self.devices.device_ids(findings[side], findings["clock"])
        for row in np.flatnonzero(findings["note"]).tolist():
            if mac := getattr(notes[int(findings["note"][row])], f"{side}_mac"):
                ids[row] = device.id if (device := self.devices.device_with_mac(mac)) else mac
        return ids

    def device(self, address: int, mac: int, clocks: Iterable[int]) -> Device | None:
        """The one with that MAC if it is given, or else the first to hold the address."""
        if mac:
            return self.devices.device_with_mac(mac)
        return next(filter(None, (self.devices.device_at(address, each) for each in clocks)), None)

    def _name(self, client: int, server: int, port: int, start: int, clock: int) -> str:
        # Whoever attacks a local server can call it anything.
        is_local = self.devices.is_local_address(server, clock)
        return self.devices.servers.name(server, None if is_local else client, port, start, clock)
