"""The memory of a fleet node at rest, before and after it has trained."""

import getpass
import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import yaml

from edgedetect_admin import changes
from edgedetect_admin.folder import Book
from edgedetect_admin.mosquitto import mosquitto_config
from edgedetect_agent.models.starter import load_detector_model
from edgedetect_lab.bench.processes import EDGEDETECT, BenchmarkFigure
from edgedetect_lab.bench.wire import INTERFACE, Wire
from edgedetect_lab.demo.processes import Processes
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.roster import AGGREGATOR, BROKER

NODES = "a", "b", "c"
HOST, PORT = "127.0.0.1", 8883
ROUNDS, PATIENCE_SECONDS = 3, 300
# Only the wait before standby is shorter than by default.
STANDBY_SECONDS, SETTLE_SECONDS = 5, 25


class QuietFleet:
    """Mosquitto with mutual TLS, an aggregator and three live agents, all in one namespace."""

    def __init__(self, wire: Wire, folder: Path, processes: Processes) -> None:
        self._inside, self._folder, self._processes = wire.inside(wire.sensor), folder, processes
        book = Book(name="bench", broker=f"{HOST}:{PORT}")
        self._keys = changes.create(folder / "fleet", book, NODES, load_detector_model())

    def start(self, mosquitto: str) -> None:
        path = self._folder / "mosquitto.conf"
        settings = mosquitto_config(PORT, str(self._keys.bundle(BROKER)), HOST)
        path.write_text(f"{settings}user {getpass.getuser()}\n")
        self._processes.start(BROKER, [*self._inside, mosquitto, "-c", str(path)])
        self._start(AGGREGATOR, AGGREGATOR, bundle=str(self._keys.bundle(AGGREGATOR)))
        for name in NODES:
            fleet = {
                "bundle": str(self._keys.bundle(name)),
                "standby_after_seconds": STANDBY_SECONDS,
            }
            self._start(name, "agent", capture={"interface": INTERFACE}, fleet=fleet)

    def _start(self, name: str, command: str, **config: object) -> None:
        path = self._folder / f"{name}.yaml"
        metrics = {"listen": f"{HOST}:0"}
        path.write_text(yaml.safe_dump({"state_dir": name, "metrics": metrics, **config}))
        self._processes.start(name, [*self._inside, *EDGEDETECT, command, "--config", str(path)])

    def operate(self, *arguments: str) -> str:
        command = [*self._inside, *EDGEDETECT, "fleet", *arguments, "--dir", str(self._keys.path)]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    def wait_for_rest(self) -> None:
        self._processes.wait_until(self._is_at_rest, "the fleet to rest", PATIENCE_SECONDS)
        time.sleep(SETTLE_SECONDS)

    def _is_at_rest(self) -> bool:
        time.sleep(3)
        status = json.loads(self.operate("status", "--json") or "{}")
        return status.get("phase") == "resting" and all(
            node["facts"].get("model_checked") == status["model"][:12] for node in status["nodes"]
        )

    def resident_mb(self) -> list[float]:
        """Of each process of the node that holds most."""
        agents = [psutil.Process(self._processes.running[name].pid) for name in NODES]
        families = [[agent, *agent.children(recursive=True)] for agent in agents]
        return max(([each.memory_info().rss / 1e6 for each in one] for one in families), key=sum)


def bench_resting() -> Iterator[BenchmarkFigure]:
    mosquitto = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    if os.geteuid() or not (mosquitto and shutil.which("ip")):
        raise UserError("This needs root, iproute2 and Mosquitto, for a fleet in a namespace.")
    with TemporaryDirectory() as name, closing(Wire()) as wire, Processes(Path(name)) as processes:
        wire.connect()
        wire.ip(wire.sensor, "link set lo up")
        fleet = QuietFleet(wire, Path(name), processes)
        fleet.start(mosquitto)
        yield from _at_rest(fleet, "A fleet node at rest")
        fleet.operate("train", "--rounds", str(ROUNDS))
        yield from _at_rest(fleet, f"The same after {ROUNDS} rounds")


def _at_rest(fleet: QuietFleet, work: str) -> Iterator[BenchmarkFigure]:
    fleet.wait_for_rest()
    daemon, *workers = fleet.resident_mb()
    yield BenchmarkFigure(work, "Resident in all", daemon + sum(workers), "MB")
    yield BenchmarkFigure(work, "The capture process", daemon, "MB")
    yield BenchmarkFigure(work, "The worker", sum(workers), "MB")
