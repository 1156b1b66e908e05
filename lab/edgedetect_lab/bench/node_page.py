"""How quickly a real agent's own page answers, with a full store and a full list of devices."""

import random
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from ipaddress import IPv4Address, IPv6Address, ip_network
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import yaml

from edgedetect_agent.batches.addresses import from_number, from_numbers, to_number
from edgedetect_agent.batches.arrays import SECOND
from edgedetect_agent.devices.destinations import DESTINATION, MAX_DESTINATIONS, MAX_PER_DEVICE
from edgedetect_agent.devices.device import AddressUse, Device
from edgedetect_agent.devices.inventory import InventoryState
from edgedetect_agent.devices.macs import mac_text, prefixes_of_makers
from edgedetect_agent.incidents.incident import Evidence, Incident, SampleFlow
from edgedetect_agent.incidents.scope import dismissal_scope
from edgedetect_agent.labels.verdicts import verdict_labels
from edgedetect_agent.storage.devices import DeviceStore
from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_aggregator.incidents import CATEGORIES
from edgedetect_aggregator.summaries import DAY
from edgedetect_console.page.login_links import LoginLinks
from edgedetect_lab.bench.page_visitor import Visitor, searches
from edgedetect_lab.bench.processes import BenchmarkFigure
from edgedetect_lab.demo.processes import Processes, free_port, python
from edgedetect_lab.traffic import mixed_traffic, write_pcap
from edgedetect_shared.protocol.constants import MAX_ALLOW_ENTRIES

PATIENCE_SECONDS, HISTORY_DAYS = 600, 365
NETWORK = ip_network("10.20.0.0/16")
MAX_DISMISSALS = 2000


def bench_node_page(devices: int, incidents: int) -> Iterator[BenchmarkFigure]:
    work = f"A node's page, with {devices:,} devices and {incidents:,} incidents"
    with tempfile.TemporaryDirectory() as scratch, Processes(path := Path(scratch)) as processes:
        known = _store_devices(path, devices)
        _store_incidents(path, known, incidents)
        port = _start(processes, path)
        (console,) = psutil.Process(processes.running["agent"].pid).children()
        loud, quiet = known[0], known[-1]
        addresses = [_address(loud), _address(quiet), f"{_address(loud)}/24"]
        filters = "name=camera", "name=10.20.1", "name=espressif", "name=a", "page=2"
        yield from Visitor(work, console, port, path).time_screens(
            {
                "overview": ["/"] * 5,
                "searches of incidents": searches([], addresses, incidents),
                "one incident": [f"/incidents/{number}" for number in (1, 2, incidents)],
                "devices": ["/devices", *(f"/devices?{each}" for each in filters)],
                "one device": [f"/devices/{device.id:x}" for device in (loud, quiet)],
                "other screens": ["/allowed", "/status", "/login"],
            }
        )


def _start(processes: Processes, path: Path) -> int:
    write_pcap(path / "traffic.pcap", mixed_traffic(200, 0))
    port = free_port()
    config = {
        "state_dir": str(path),
        "capture": {"files": ["traffic.pcap"]},
        "page": {"listen": f"127.0.0.1:{port}"},
        "metrics": {"enabled": False},
    }
    (file := path / "agent.yaml").write_text(yaml.safe_dump(config))
    processes.start("agent", python("edgedetect", "agent", "--config", file))
    processes.wait_until(LoginLinks(path).serving, "the page", PATIENCE_SECONDS)
    return port


def _address(device: Device) -> str:
    return str(from_number(device.addresses[0]))


def _store_devices(path: Path, count: int) -> list[Device]:
    """Each has three addresses. The first has as many destinations as a device may have."""
    chance, now = random.Random(0), int(time.time()) * SECOND
    makers, devices = sorted(prefixes_of_makers("tech")), []
    for number in range(1, count + 1):
        mac = chance.choice(makers) << 24 | number
        addresses: list[IPv4Address | IPv6Address] = [NETWORK[number]]
        addresses += IPv6Address(0xFE80 << 112 | mac), IPv6Address(0xFD00 << 112 | mac)
        uses = {to_number(each).to_bytes(16): AddressUse(now, now, 0) for each in addresses}
        name = f"{chance.choice(('camera', 'laptop', 'plug'))}-{number}"
        times: dict[str, Any] = {"first_seen": now, "last_seen": now, "born": 0, "heard": 0}
        device = Device(id=mac, macs=(mac,), uses=uses, names=(name,), **times)
        device.confirmed, device.sent_bytes = True, chance.randrange(10**9)
        devices.append(device)
    rows = np.zeros(min(MAX_DESTINATIONS, MAX_PER_DEVICE + 8 * count), DESTINATION)
    owners = [0] * MAX_PER_DEVICE + [1 + each % (count - 1) for each in range(len(rows))]
    rows["device"] = [devices[owner].id for owner in owners[: len(rows)]]
    rows["domain"] = [f"site-{each}.example".encode() for each in range(len(rows))]
    rows["address"] = from_numbers([to_number(IPv4Address("192.0.2.1"))])
    rows["first_seen"] = rows["last_seen"] = now
    rows["port"], rows["proto"], rows["flows"] = 443, 6, 10
    with closing(DeviceStore(path)) as store:
        store.save(InventoryState(devices=devices, destinations=rows.tobytes()), last_order=0)
    return devices


def _store_incidents(path: Path, devices: Sequence[Device], count: int) -> None:
    """Half are one device's scans in the last day. Some are dismissed, and some allowed."""
    chance, now = random.Random(0), time.time()
    with closing(NodeStore(path)) as store, store.writing():
        for number in range(1, count + 1):
            is_loud = number % 2 == 0
            age = chance.uniform(0, DAY if is_loud else HISTORY_DAYS * DAY)
            ends = devices[0] if is_loud else chance.choice(devices), chance.choice(devices)
            category = "PortScan" if is_loud else chance.choice(CATEGORIES[:-1])
            incident = _incident(number, category, int((now - age) * SECOND), *ends)
            store.incidents.save(incident)
            if not is_loud and number < 2 * MAX_DISMISSALS:
                action, labels = verdict_labels(incident, "dismiss")
                store.labels.add(labels, action, "operator", number)
                store.incidents.set_verdict(number, "dismissed")
            elif number <= 2 * MAX_ALLOW_ENTRIES:
                store.allowed.add(dismissal_scope(incident), "a note", "operator")


def _incident(number: int, category: str, moment: int, source: Device, target: Device) -> Incident:
    src, dest = _address(source), _address(target)
    flows = (SampleFlow(moment, src, dest, 40_000, 80, 6, 2, 120, "refused"),) * 5
    fields: dict[str, Any] = dict.fromkeys(("start", "end", "raised"), moment)
    fields |= dict.fromkeys(("src_port", "dest_port", "flows", "packets", "bytes", "ports"), 412)
    fields |= {"src_ip": src, "src_net": src, "dest_ip": dest, "dest_net": dest}
    fields |= {"proto": 6, "icmp": 0, "vlan": 0, "sources": 1, "targets": 1}
    return Incident(
        **fields,
        id=number,
        category=category,
        reason=f"412 ports on {dest} in 3 s, 99% refused",
        confidence=0.99,
        closed=True,
        src_mac=mac_text(source.mac),
        src_device=source.identity(),
        dest_device=target.identity(),
        evidence=Evidence(
            sources=(src,),
            targets=(dest,),
            protocols=(6,),
            ports=((1, 412),),
            answered=(),
            names=(),
            flows=flows,
        ),
    )
