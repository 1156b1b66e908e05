"""Whole training runs beside Flower's, with the same model, rows, rounds and local steps."""

import json
import logging
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import psutil

import edgedetect_shared
from edgedetect_lab.bench.processes import EDGEDETECT, BenchmarkFigure, Peers
from edgedetect_lab.bench.watched import Watched, watching
from edgedetect_lab.data.hold_out import HoldOut, Parts, load_parts
from edgedetect_lab.data.reading import ReadingOptions
from edgedetect_lab.data.scores import score
from edgedetect_lab.simulation.run import starting_point
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.network import Network

log = logging.getLogger(__name__)

# Each contestant has a network to itself, so no port can be taken.
_PORT, _FIRST_NODE_PORT = 8000, 10_000
# A SuperNode, its SuperExec and the process that it starts for each message.
_SUPERNODE_BYTES = 300_000_000
_NO_TELEMETRY = (
    "FLWR_TELEMETRY_ENABLED=0",
    "FLWR_DISABLE_UPDATE_CHECK=1",
    "RAY_USAGE_STATS_ENABLED=0",
)
_APP = """\
[project]
name = "bench"
version = "1.0.0"
[tool.flwr.app]
publisher = "edgedetect"
[tool.flwr.app.components]
serverapp = "bench_server:app"
clientapp = "bench_client:app"
"""
_CONNECTION = f"""\
[superlink]
default = "bench"
[superlink.bench]
address = "127.0.0.1:{_PORT}"
insecure = true
"""


class RaceResult(NamedTuple):
    """`memory` is of all processes in a simulation, and otherwise of the largest client."""

    seconds: float
    memory: float
    accuracy: float | None = None
    bytes_per_round: float | None = None
    unfinished: str = ""


@dataclass
class Race:
    data: Path
    test: Path
    parts: Parts
    scenario: Scenario
    peers: Peers
    limit: float

    def ours(self, folder: Path, command: str, cipher: str) -> RaceResult:
        """The whole command, from reading the table to writing the report."""
        options = f"--clients={self.scenario.clients}", f"--rounds={self.scenario.rounds}"
        arguments = [command, self.data, "--test", self.test, *options, "--encryption", cipher]
        arguments += ["-o", folder / "run", "--json"]
        with watching(folder) as run:
            launch = "env", f"XDG_STATE_HOME={folder}", *EDGEDETECT, "experiment"
            run.start("EdgeDetect", [*launch, *map(str, arguments)])
            if not run.wait_until(partial(run.has_ended, "EdgeDetect"), self.limit):
                return RaceResult(run.seconds, 0, unfinished="stopped")
            seconds, printed = run.seconds, run.processes.output("EdgeDetect")
            if not printed:
                raise UserError(f"EdgeDetect failed. {_last_lines(run, 'EdgeDetect')}")
        (done,) = json.loads(printed[0])["runs"]
        if command == "simulate":
            return RaceResult(seconds, run.peak_bytes, done["accuracy"])
        clients = done["clients"]
        memory = max(each["daemon_peak_bytes"] + each["worker_peak_bytes"] for each in clients)
        traffic = fmean(each["wire_bytes_sent"] + each["wire_bytes_received"] for each in clients)
        return RaceResult(seconds, memory, done["accuracy"], traffic)

    def flower(self, folder: Path, way: str, secure: bool = False) -> RaceResult:
        """From its first process to its final weights. Its rows are read and encoded for it."""
        start = starting_point(self.parts.train, self.scenario)
        np.save(folder / "start.npy", start.model.weights)
        for number, shard in enumerate(map(start.data.take, start.shards)):
            inputs = start.model.encoder.encode(shard.rows)
            np.savez(folder / f"{number}.npz", inputs=inputs, labels=shard.labels)
        assert isinstance(start.model.network, Network)
        self._write_job(folder, start.model.network, secure)
        clients, rounds = self.scenario.clients, self.scenario.rounds
        with watching(folder) as run:
            starter = {"ray": self._ray, "direct": self._direct, "supernodes": self._supernodes}
            starter[way](run, folder)
            finished = folder / f"round-{rounds}"
            run.wait_until(lambda: finished.exists() or run.has_ended("server"), self.limit)
            seconds, traffic = run.seconds, run.traffic_bytes() / clients / rounds
            if run.has_ended("server") and not finished.exists():
                raise UserError(f"Flower failed. {_last_lines(run, 'server')}")
            largest = max(run.resident_peak(f"client {number}") for number in range(clients))
            memory, done = largest or run.peak_bytes, len(list(folder.glob("round-*"))) - 1
        if done < rounds:
            return RaceResult(seconds, memory, unfinished=f"stopped after round {max(done, 0)}")
        model = start.model.with_weights(np.load(folder / "final.npy").astype(np.float32))
        accuracy = score(model, self.parts.test, with_auc=False).accuracy
        # The other ways also talk over loopback within one client, which is no traffic of a round.
        return RaceResult(seconds, memory, accuracy, traffic if way == "direct" else None)

    def _write_job(self, folder: Path, network: Network, secure: bool) -> None:
        settings = self.scenario.settings()
        local = "local_steps", "batch_rows", "local_rate", "gradient_limit"
        job = {name: getattr(settings, name) for name in local} | {
            "clients": self.scenario.clients,
            "rounds": self.scenario.rounds,
            "secure": secure,
            "network": astuple(network),
            "shared_folder": str(Path(edgedetect_shared.__file__).parents[1]),
        }
        (folder / "job.json").write_text(json.dumps(job))

    def _command(self, folder: Path, *command: object) -> list[str]:
        programs = f"PATH={self.peers.programs}:/usr/bin:/bin"
        places = f"FLOWER_WORK={folder}", f"FLWR_HOME={folder}", f"RAY_TMPDIR={folder}", programs
        return ["env", *_NO_TELEMETRY, *places, *map(str, command)]

    def _script(self, folder: Path, *arguments: object) -> list[str]:
        return self._command(folder, *self.peers.command("flower_app", *arguments))

    def _ray(self, run: Watched, folder: Path) -> None:
        run.start("server", self._script(folder, "simulation"))

    def _direct(self, run: Watched, folder: Path) -> None:
        run.start("server", self._script(folder, "server", _PORT))
        run.wait_until(lambda: run.listens_on(_PORT) or run.has_ended("server"), self.limit)
        for number in range(self.scenario.clients):
            run.start(f"client {number}", self._script(folder, "client", _PORT, number))

    def _supernodes(self, run: Watched, folder: Path) -> None:
        (app := folder / "app").mkdir()
        (app / "pyproject.toml").write_text(_APP)
        (folder / "config.toml").write_text(_CONNECTION)
        shutil.copy(self.peers.command("flower_app")[-1], app)
        for side in ("server", "client"):
            code = f"from flower_app import {side}_app\n\napp = {side}_app()\n"
            (app / f"bench_{side}.py").write_text(code)
        plain = "--insecure", "--disable-runtime-dependency-installation"
        fleet, command = f"127.0.0.1:{_PORT}", partial(self._command, folder)
        run.start("server", command("flower-superlink", *plain, "--port", _PORT))
        run.wait_until(lambda: run.listens_on(_PORT) or run.has_ended("server"), self.limit)
        for number in range(self.scenario.clients):
            own = "--port", _FIRST_NODE_PORT + number, "--node-config", f"partition-id={number}"
            node = command("flower-supernode", "--insecure", "--superlink", fleet, *own)
            run.start(f"client {number}", node, may_end=False)
        run.start("submission", command("flwr", "run", app))
        run.wait_until(partial(run.has_ended, "submission"), self.limit)
        if run.processes.running["submission"].poll():
            raise UserError(f"Flower refused the run. {run.processes.log('submission')}")


def _last_lines(run: Watched, name: str) -> str:
    return " ".join(run.processes.log(name).splitlines()[-2:])


class Contestant(NamedTuple):
    """`needs` is the module that the peers' interpreter must have."""

    simulated: bool
    title: str
    run: Callable[[Race, Path], RaceResult]
    needs: str = ""


def _ours(command: str, cipher: str, title: str) -> Contestant:
    run = partial(Race.ours, command=command, cipher=cipher)
    return Contestant(command == "simulate", f"EdgeDetect, {title}", run)


def _flower(way: str, title: str, secure: bool = False) -> Contestant:
    run = partial(Race.flower, way=way, secure=secure)
    return Contestant(way == "ray", f"Flower, {title}", run, "ray" if way == "ray" else "flwr")


CONTESTANTS = {
    "simulate": _ours("simulate", "none", "no cipher"),
    "ray": _flower("ray", "Ray, no cipher"),
    "simulate-paillier": _ours("simulate", "paillier", "threshold Paillier"),
    "ray-secagg": _flower("ray", "Ray, SecAgg+", secure=True),
    "daemons": _ours("local", "none", "TLS, no cipher"),
    "daemons-paillier": _ours("local", "paillier", "TLS, threshold Paillier"),
    "start-client": _flower("direct", "start_client, no cipher"),
    "supernodes": _flower("supernodes", "SuperNodes, no cipher"),
}


def bench_training(
    data: Path,
    test: Path,
    fleet_sizes: Sequence[int],
    rounds: int,
    peers: Peers,
    limit: float,
    chosen: Collection[str] = (),
) -> Iterator[BenchmarkFigure]:
    if unknown := set(chosen) - CONTESTANTS.keys():
        raise UserError(f"Unknown contestant {min(unknown)!r}. Use {', '.join(CONTESTANTS)}.")
    missing = {module for module in ("flwr", "ray") if not peers.has(module)}
    if missing:
        log.warning("Some of Flower is left out. Give --peer-python one with flwr[simulation].")
    parts = load_parts([data], HoldOut(test), ReadingOptions(), 0)
    for clients in fleet_sizes:
        race = Race(data, test, parts, Scenario(clients=clients, rounds=rounds), peers, limit)
        for name, contestant in CONTESTANTS.items():
            if contestant.needs in missing or (chosen and name not in chosen):
                continue
            free = psutil.virtual_memory().available
            if name == "supernodes" and clients * _SUPERNODE_BYTES > free:
                log.warning("%d SuperNodes are left out, since they do not fit in memory.", clients)
                continue
            with tempfile.TemporaryDirectory(prefix="bench-") as folder:
                result = contestant.run(race, Path(folder))
            how = "simulated" if contestant.simulated else "as processes"
            yield from _figures(f"{rounds} rounds of {clients} clients, {how}", contestant, result)


def _figures(work: str, contestant: Contestant, result: RaceResult) -> Iterator[BenchmarkFigure]:
    figures = {
        f"s, {result.unfinished}" if result.unfinished else "s": result.seconds,
        "MB in all" if contestant.simulated else "MB a client": result.memory / 1e6 or None,
        "kB a client and round": result.bytes_per_round and result.bytes_per_round / 1000,
        "% accuracy": result.accuracy and 100 * result.accuracy,
    }
    for unit, value in figures.items():
        if value is not None:
            yield BenchmarkFigure(work, contestant.title, value, unit)
