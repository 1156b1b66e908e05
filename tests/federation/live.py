"""A fleet of real processes around Debian's Mosquitto, with mutual TLS and the fleet's own ACL."""

import getpass
import os
import shutil
import signal
import sqlite3
from contextlib import closing, contextmanager

import yaml

from edgedetect_admin import changes
from edgedetect_admin.folder import Book
from edgedetect_admin.mosquitto import mosquitto_config
from edgedetect_admin.remote import Remote
from edgedetect_agent.models.starter import load_detector_model
from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_lab import traffic
from edgedetect_lab.demo.processes import Processes, free_port, python
from edgedetect_shared.protocol.bundle import Bundle
from edgedetect_shared.protocol.roster import AGGREGATOR, BROKER
from edgedetect_shared.protocol.transport import Transport
from tests.conftest import unavailable
from tests.federation.keys import dealer

PATIENCE = 240
SCHEDULE = {"deadline_seconds": 60, "retry_seconds": 2, "wake_on_labels": False}


class LiveFleet:
    """`prefixes` gives the command that puts a party in a network namespace."""

    def __init__(self, path, names, *, host="127.0.0.1", model=None, bits=2048, **options):
        search = f"{os.environ['PATH']}:/usr/sbin"
        self._mosquitto = shutil.which("mosquitto", path=search) or unavailable("needs mosquitto")
        self.path, self.names, self.host, self.port = path, list(names), host, free_port()
        book = Book(name="test", broker=f"{host}:{self.port}", key_bits=bits)
        model = model or load_detector_model()
        self.folder = changes.create(path / "fleet", book, names, model, dealer=dealer, **options)
        self.processes, self.prefixes, self.schedule = Processes(path), {}, dict(SCHEDULE)
        self.keep, self.interface, self._broker_starts = {}, None, 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.processes.stop(*self.processes.running)

    def start_all(self):
        for name in (BROKER, AGGREGATOR, *self.names):
            self.start(name)
        return self

    def start(self, name, **fleet):
        bundle, path = str(self.folder.bundle(name)), self.path / f"{name}.conf"
        prefix = self.prefixes.get(name, [])
        if name == BROKER:
            settings = mosquitto_config(self.port, bundle, self.host)
            path.write_text(f"{settings}user {getpass.getuser()}\n")
            self.processes.start(name, [*prefix, self._mosquitto, "-c", str(path)])
            self._broker_starts += 1
            self.wait(lambda: self.processes.log(BROKER).count(" running\n") == self._broker_starts)
            return
        config = {"state_dir": name, "fleet": {"bundle": bundle, "heartbeat_seconds": 2, **fleet}}
        if name == AGGREGATOR:
            command, config = name, {"state_dir": name, "bundle": bundle, "training": self.schedule}
            config["keep"] = self.keep
        elif name in self.folder.roster.servers:
            command = "holder"
        elif self.interface:
            command, config["capture"] = "agent", {"interface": self.interface}
        else:
            if not self.capture(name).exists():
                traffic.write_pcap(self.capture(name), traffic.mixed_traffic(200, 0))
            command, config["capture"] = "agent", {"files": [str(self.capture(name))]}
        path.write_text(yaml.safe_dump(config))
        self.processes.start(name, [*prefix, *python("edgedetect", command, "--config", path)])

    def capture(self, name):
        return self.path / f"{name}.pcap"

    def kill(self, name):
        self.processes.stop(name, how=signal.SIGKILL)

    def wait(self, condition, seconds=PATIENCE):
        self.processes.wait_until(condition, f"a condition; logs are in {self.path}", seconds)

    def remote(self, patience=PATIENCE):
        return Remote(self.folder, patience=patience, while_waiting=self.processes.check)

    def wait_for_status(self, condition):
        """Each round renews the patience, since a busy machine starves the nodes' workers."""
        steps, is_met = set(), False

        def has_news():
            nonlocal is_met
            is_met, known = condition(status := remote.status()), len(steps)
            steps.add(status.step)
            return is_met or len(steps) > known

        with self.remote() as remote:
            while not is_met:
                self.wait(has_news)
            return remote.status()

    def wait_until_level(self):
        """All are heard, resting on one model, and have decided whether to detect with it."""
        return self.wait_for_status(
            lambda status: (
                status.phase == "resting"
                and all(
                    node.state == "up to date"
                    and node.facts.get("model_checked") == status.model[:12]
                    for node in status.nodes
                )
            )
        )

    def train(self, rounds):
        with self.remote() as remote:
            remote.train(rounds)
        return self.wait_until_level()

    def query(self, sql, name=AGGREGATOR, file="aggregator.db"):
        with closing(sqlite3.connect(self.path / name / file, timeout=30)) as database:
            return database.execute(sql).fetchall()


@contextmanager
def connected(folder, *topics):
    transport = Transport(Bundle.load(folder), topics, 1 << 26, quiet=True)
    transport.start()
    try:
        transport.first_attempt(60)
        yield transport
    finally:
        transport.stop()


def drain(transport):
    payloads = []
    while not transport.idle:
        payloads.append(transport.receive(0))
    return [each for each in payloads if each is not None]


def stored(fleet, name, read):
    with closing(NodeStore(fleet.path / name)) as site:
        return read(site)
