"""Sets up and drives a fleet on this computer, by the same means as an operator would."""

import json
import os
import platform
import signal
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import yaml

from edgedetect_admin import changes
from edgedetect_admin.folder import Book
from edgedetect_admin.remote import Remote
from edgedetect_lab.demo.link_emulator import FAR_ADDRESS
from edgedetect_lab.demo.link_limits import UNLIMITED, Link
from edgedetect_lab.demo.processes import Processes, free_port, python
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.protocol.bundle import CA_FILE, CERTIFICATE_FILE, KEY_FILE
from edgedetect_shared.protocol.roster import AGGREGATOR, BROKER

# For any one step. Enough for a Pi that runs the whole fleet by itself.
PATIENCE_SECONDS = 300
# No node's name holds a space.
LINK_EMULATOR = "link emulator"
_EMULATOR_MODULE = "edgedetect_lab.demo.link_emulator"


class LocalFleet(ABC):
    """`making` goes to `changes.create`. A subclass says what else the daemons' configs hold."""

    # Nobody will look at such a fleet's processes or state, so it starts and stops the quick way.
    is_disposable = False

    def __init__(
        self,
        folder: Path,
        sites: Sequence[str],
        model: Model,
        *,
        name: str,
        tls: bool,
        key_bits: int = 2048,
        link: Link = UNLIMITED,
        patience: float = PATIENCE_SECONDS,
        **making: Any,
    ) -> None:
        self.folder, self.sites, self.patience, self.link = folder, sites, patience, link
        self._tls, self._port = tls, free_port()
        book = Book(name=name, broker=self._broker_at("127.0.0.1"), key_bits=key_bits)
        book.broker_names = [FAR_ADDRESS] if link.is_limited else []
        self.keys = changes.create(folder / "fleet", book, sites, model, **making)
        self.processes = Processes(folder)

    def state_dir(self, name: str) -> Path:
        return self.folder / name

    @abstractmethod
    def aggregator_config(self) -> dict[str, Any]: ...

    @abstractmethod
    def agent_config(self, site: str) -> dict[str, Any]: ...

    def check(self) -> None:
        """Raises if a part of the fleet has failed."""
        self.processes.check()

    @contextmanager
    def running(self) -> Iterator[Remote]:
        with self.processes as processes:
            self._start_broker()
            network = self._limit_links() if self.link.is_limited else None
            if self.is_disposable:
                processes.preload_agent(network)
            self._wait_for(BROKER)
            config = {"bundle": self._bundle(AGGREGATOR), **self.aggregator_config()}
            path = self._write_config(AGGREGATOR, config)
            processes.start(AGGREGATOR, python("edgedetect", AGGREGATOR, "--config", path))
            for site in self.sites:
                self._start_agent(site, network)
            with Remote(self.keys, patience=self.patience, while_waiting=self.check) as remote:
                yield remote
            # Before the broker, so that their logs do not end in a lost connection.
            how = signal.SIGKILL if self.is_disposable else signal.SIGTERM
            processes.stop(*self.sites, AGGREGATOR, how=how)

    def _broker_at(self, host: str) -> str:
        return f"{'mqtts' if self._tls else 'mqtt'}://{host}:{self._port}"

    def _start_broker(self) -> None:
        command = python("edgedetect_lab.demo.broker", self._port)
        if self._tls:
            files = (self.keys.bundle(BROKER) / n for n in (CA_FILE, CERTIFICATE_FILE, KEY_FILE))
            command += ["--tls", *map(str, files)]
        self.processes.start(BROKER, command + ["--private-network"] * self.link.is_limited)

    def _limit_links(self) -> int:
        """Returns the process whose private network the agents are to join."""
        self._wait_for(BROKER)
        pid = self.processes.running[BROKER].pid
        self.processes.start(LINK_EMULATOR, python(_EMULATOR_MODULE, pid, json.dumps(self.link)))
        self._wait_for(LINK_EMULATOR)
        return pid

    def _wait_for(self, name: str) -> None:
        self.processes.wait_until(lambda: self.processes.output(name), f"the {name}", self.patience)

    def _start_agent(self, site: str, network: int | None) -> None:
        config = self.agent_config(site)
        config["fleet"]["bundle"] = self._bundle(site)
        if network:
            config["fleet"]["broker"] = self._broker_at(FAR_ADDRESS)
        path = self._write_config(site, config)
        if self.is_disposable:
            self.processes.fork_agent(site, path)
        else:
            self.processes.start(site, python("edgedetect", "agent", "--config", path), network)

    def _bundle(self, name: str) -> str:
        return str(self.keys.bundle(name).relative_to(self.folder))

    def _write_config(self, name: str, config: Mapping[str, Any]) -> Path:
        path = self.folder / f"{name}.yaml"
        # Any free port: the usual ones may be a real daemon's, and the agents would share them.
        metrics = {"listen": "127.0.0.1:0"}
        path.write_text(yaml.safe_dump({"state_dir": name, "metrics": metrics, **config}))
        return path


def this_computer() -> str:
    return f"{platform.machine()}, {os.cpu_count()} cores"


def check_link(link: Link) -> None:
    """Refuses limits that this computer cannot impose."""
    if link.is_limited:
        trial = subprocess.run(python(_EMULATOR_MODULE), capture_output=True, text=True)
        if trial.returncode:
            raise UserError(
                "Limits on the link need a private network with a TUN device, and this computer "
                f"does not allow one ({trial.stderr.strip()}). Run the experiment as root, give a "
                "container `--privileged`, or leave the limits out."
            )
