"""How quickly a real aggregator's page answers, with a full store and a large fleet reporting."""

import itertools
import random
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from ipaddress import ip_network
from pathlib import Path
from typing import Any

import msgspec
import psutil
import yaml

from edgedetect_admin import changes
from edgedetect_admin.folder import Book, Folder
from edgedetect_admin.remote import Remote
from edgedetect_agent.federation.pseudonyms import for_fleet
from edgedetect_agent.incidents.eve import timestamp
from edgedetect_agent.incidents.incident import Incident
from edgedetect_agent.models.starter import load_detector_model
from edgedetect_agent.storage.incidents import StoredIncident
from edgedetect_aggregator.config import Retention
from edgedetect_aggregator.incidents import CATEGORIES
from edgedetect_aggregator.records import Records
from edgedetect_aggregator.schema import DATABASE_FILE, MIGRATIONS
from edgedetect_aggregator.summaries import DAY
from edgedetect_lab.bench.page_visitor import Visitor, searches
from edgedetect_lab.bench.processes import BenchmarkFigure
from edgedetect_lab.bench.rounds import SERVERS
from edgedetect_lab.demo.processes import Processes, free_port, python
from edgedetect_shared.protocol.bundle import Bundle
from edgedetect_shared.protocol.messages import MAX_INCIDENTS, Facts, Heartbeat, Incidents
from edgedetect_shared.protocol.roster import AGGREGATOR, BROKER
from edgedetect_shared.protocol.transport import Transport
from edgedetect_shared.system.database import open_database
from edgedetect_shared.system.facts import FACTS

PATIENCE_SECONDS, HEARTBEAT_SECONDS = 600, 30
HISTORY_DAYS, ROUNDS = 365, 100
INSTANCE, LOUD_HOST, QUIET_HOST = "0" * 16, "10.0.0.1", "host-0000000001"
# One holds the loud host and few others, and the other the most addresses that a search takes.
NETWORKS = "10.0.0.0/24", "10.1.0.0/22"


def bench_page(nodes: int, incidents: int) -> Iterator[BenchmarkFigure]:
    work = f"The fleet page, with {nodes:,} nodes and {incidents:,} incidents"
    names = [f"pi-{number:04}" for number in range(nodes)]
    with tempfile.TemporaryDirectory() as scratch, Processes(path := Path(scratch)) as processes:
        book = Book(name="bench", broker=f"mqtt://127.0.0.1:{free_port()}")
        folder = changes.create(path / "fleet", book, names, load_detector_model(), servers=SERVERS)
        _fill(path / DATABASE_FILE, names, incidents)
        page, metrics = _start(processes, folder, path)
        aggregator = psutil.Process(processes.running[AGGREGATOR].pid)
        with _heartbeats(folder), Remote(folder, patience=PATIENCE_SECONDS) as remote:
            processes.wait_until(
                lambda: all(node.present for node in remote.status().nodes),
                "the nodes",
                PATIENCE_SECONDS,
            )
            visitor = Visitor(work, aggregator, page, path)
            hosts = LOUD_HOST, QUIET_HOST
            filters = "show=attention", "name=9", "page=2"
            yield from visitor.time_screens(
                {
                    "overview": ["/"] * 5,
                    "searches of incidents": searches(names[:2], hosts, incidents),
                    "searches by network": [f"/incidents?address={each}" for each in NETWORKS],
                    "nodes": ["/nodes", *(f"/nodes?{each}" for each in filters)],
                    "rounds": ["/rounds", "/rounds?before=50", f"/rounds/{ROUNDS}"],
                    "other screens": [f"/nodes/{names[0]}", "/incidents/1", "/login"],
                }
            )
            yield from visitor.time_screens({"a scrape of the metrics": ["/metrics"] * 5}, metrics)
        yield BenchmarkFigure(
            work, "aggregator, resident memory", aggregator.memory_info().rss / 1e6, "MB"
        )


def _fill(path: Path, names: Sequence[str], incidents: int) -> None:
    """Half are one host's scans at one node in the last day, the hard case for an index.

    The rest spread over a year, all nodes, classes and verdicts.
    """
    with closing(open_database(path, MIGRATIONS)) as database, database:
        database.execute("PRAGMA cache_size = -400000")
        records = Records(database, Retention(incidents=incidents))
        hosts = [f"host-{number:010}" for number in range(4000)]
        hosts += map(str, ip_network(NETWORKS[1]).hosts())
        chance, eve, now = random.Random(0), _typical_event(), time.time()
        for batch, first in enumerate(range(0, incidents, MAX_INCIDENTS)):
            loud, events = batch % 2, []
            node = names[0] if loud else names[batch // 2 % len(names)]
            for number in range(first, min(first + MAX_INCIDENTS, incidents)):
                age = chance.uniform(0, DAY if loud else HISTORY_DAYS * DAY)
                eve["timestamp"] = timestamp(int((now - age) * 1e6))
                eve["src_ip"] = LOUD_HOST if loud else chance.choice(hosts)
                eve["alert"]["category"] = "PortScan" if loud else chance.choice(CATEGORIES[:-1])
                verdicts = [None] if loud else [None, "dismissed", "Bot"]
                eve["incident"] |= {"id": number, "verdict": chance.choice(verdicts)}
                events.append((number, msgspec.json.encode(eve)))
            cursor = records.cursor(node, INSTANCE)
            records.add_incidents(node, Incidents(INSTANCE, cursor, cursor + 1, tuple(events)))
        costs = dict.fromkeys(("mqtt_bytes_sent", "mqtt_bytes_received", "cpu_seconds"), 1.0)
        for step in range(1, ROUNDS + 1):
            database.execute(
                "INSERT INTO rounds (lineage, step, time, seconds, senders, model) "
                "VALUES (1, ?, ?, 1, ?, '')",
                (step, now, len(names)),
            )
            for name in names:
                beat = Heartbeat(INSTANCE, INSTANCE, 1, 1, (1, 1, step), b"", costs=costs)
                records.add_heartbeat(name, beat)


def _typical_event() -> dict[str, Any]:
    counts = "id start end raised src_port dest_port flows packets bytes sources targets ports"
    fields: dict[str, Any] = dict.fromkeys(counts.split(), 412)
    fields |= dict.fromkeys(("src_ip", "dest_ip", "src_net", "dest_net"), "10.0.0.7")
    reason = "412 ports on 10.0.0.7 in 3 s, 99% refused"
    incident = Incident(
        **fields, category="PortScan", reason=reason, proto=6, icmp=0, vlan=0, confidence=0.99
    )
    return for_fleet(StoredIncident(0, None, incident), b"key")


def _start(processes: Processes, folder: Folder, path: Path) -> tuple[int, int]:
    processes.start(BROKER, python("edgedetect_lab.demo.broker", folder.operator().broker.port))
    processes.wait_until(lambda: processes.output(BROKER), "the broker", PATIENCE_SECONDS)
    ports = {"page": free_port(), "metrics": free_port()}
    config = {"state_dir": str(path), "bundle": str(folder.bundle(AGGREGATOR))}
    listening = {name: {"listen": f"127.0.0.1:{port}"} for name, port in ports.items()}
    # Loaded for its memory's sake: nothing happens that it would send.
    notify = {"notify": {"urls": [f"json://127.0.0.1:{ports['metrics']}"]}}
    (file := path / "aggregator.yaml").write_text(yaml.safe_dump(config | listening | notify))
    processes.start(AGGREGATOR, python("edgedetect", AGGREGATOR, "--config", file))
    return ports["page"], ports["metrics"]


@contextmanager
def _heartbeats(folder: Folder) -> Iterator[None]:
    """Every node's signed report at the default pace, all through one connection."""
    bundles = [Bundle.load(folder.bundle(name)) for name in folder.roster.nodes]
    transport, stop = (
        Transport(bundles[0], [bundles[0].topics.everyone], 0, quiet=True),
        threading.Event(),
    )
    facts: Facts = {name: False if fact.kind == "flag" else 1234 for name, fact in FACTS.items()}

    def send() -> None:
        for sequence, bundle in enumerate(itertools.cycle(bundles), start=1):
            beat = Heartbeat(INSTANCE, INSTANCE, sequence, 1, (1, 0, 0), b"", status=facts)
            topic = bundle.topics.sent_by(bundle.identity.name)
            transport.publish(topic, bundle.identity.seal(beat))
            if stop.wait(HEARTBEAT_SECONDS / max(len(bundles), 1000)):
                return

    transport.start()
    (thread := threading.Thread(target=send)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        transport.stop()
