"""Today's daemons around Mosquitto, on the configs, bundles and state of the release."""

import getpass
import hashlib
import json
import os
import shutil
import sqlite3
from contextlib import closing

import yaml

from edgedetect_lab.demo.processes import Processes, free_port, python
from tests.conftest import unavailable

PATIENCE = 120


class UpgradedFleet:
    """Only ports and paths are changed in the stored configs.

    `prefixes` gives the command that runs a party with other code than today's.
    """

    def __init__(self, release, cli):
        self._release, self._cli, self._path = release, cli, release.path
        self._port, self.prefixes = free_port(), {}
        self._broker, self.processes = f"127.0.0.1:{self._port}", Processes(release.path)

    def start_broker(self):
        search = f"{os.environ['PATH']}:/usr/sbin"
        program = shutil.which("mosquitto", path=search) or unavailable("needs mosquitto")
        bundle, path = self._release.bundle("broker"), self._path / "broker.conf"
        settings = (bundle / "mosquitto.conf").read_text()
        settings = settings.replace("/etc/mosquitto/edgedetect", str(bundle))
        settings = settings.replace("listener 8883", f"listener {self._port} 127.0.0.1")
        path.write_text(f"{settings}user {getpass.getuser()}\n")
        self.processes.start("broker", [program, "-c", str(path)])
        self.wait(lambda: " running" in self.processes.log("broker"))

    def start_aggregator(self, webhook_url):
        config, notified = self._config("aggregator"), self._path / "aggregator/notified.json"
        # The file knows each receiver by the hash of its URL, which holds the port.
        old, new = (
            hashlib.sha256(url.encode()).hexdigest()
            for url in (*config["notify"]["urls"], webhook_url)
        )
        notified.write_text(notified.read_text().replace(old, new))
        config["notify"]["urls"], config["page"]["listen"] = [webhook_url], "127.0.0.1:0"
        config["training"]["retry_seconds"] = 2
        self._start("aggregator", "aggregator", config | {"broker": self._broker})

    def start_node(self, name):
        config = self._config(name)
        config["fleet"]["broker"] = self._broker
        if "capture" in config:
            config["capture"]["files"] = [str(self._release.file("later.pcap"))]
        self._start(name, "agent" if "capture" in config else "holder", config)

    def ask(self, *command):
        """What an operator's `fleet` command prints."""
        return json.loads(self.order(*command, "--json").stdout)

    def order(self, *command, status=0):
        where = "--dir", self._path / "fleet", "--broker", self._broker, "--timeout", PATIENCE
        return self._cli("fleet", *command, *where, status=status)

    def rows(self, table):
        with closing(
            sqlite3.connect(self._path / "aggregator/aggregator.db", timeout=30)
        ) as database:
            database.row_factory = sqlite3.Row
            return list(map(dict, database.execute(f"SELECT * FROM {table} ORDER BY rowid")))

    def wait(self, condition):
        self.processes.wait_until(condition, f"a condition; logs are in {self._path}", PATIENCE)

    def _config(self, name):
        return yaml.safe_load((self._path / f"{name}.yaml").read_text())

    def _start(self, name, command, config):
        (path := self._path / f"{name}.yaml").write_text(yaml.safe_dump(config))
        daemon = python("edgedetect", command, "--config", path)
        self.processes.start(name, [*self.prefixes.get(name, []), *daemon])
