"""What a training round costs: bytes for each node, and time and memory as the fleet grows."""

import getpass
import os
import shutil
import tempfile
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
import numpy as np
import psutil
import yaml
from numpy.typing import NDArray

from edgedetect_admin import changes
from edgedetect_admin.folder import Book, Folder
from edgedetect_admin.mosquitto import mosquitto_config
from edgedetect_admin.remote import Remote
from edgedetect_agent.federation.hosts import Host
from edgedetect_agent.federation.node_protocol import NodeProtocol
from edgedetect_agent.models.starter import load_detector_model
from edgedetect_agent.power.board import resident
from edgedetect_aggregator.config import Schedule
from edgedetect_aggregator.coordinator import Coordinator
from edgedetect_lab.bench.processes import BenchmarkFigure
from edgedetect_lab.demo.processes import Processes, free_port, python
from edgedetect_shared.crypto.bit_proof import BitStatement
from edgedetect_shared.crypto.numbers import split
from edgedetect_shared.crypto.paillier import Encryptor
from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import ClientState, TrainingSettings
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.protocol.bundle import SHARE_FILE, SHARE_FORMAT, Bundle
from edgedetect_shared.protocol.effects import EVERYONE, Outlet
from edgedetect_shared.protocol.fleet_state import Checkpoint, FleetState
from edgedetect_shared.protocol.messages import (
    Batch,
    CheckCounts,
    CheckedSum,
    ProveCounts,
    Selection,
    Submission,
)
from edgedetect_shared.protocol.roster import AGGREGATOR, BROKER
from edgedetect_shared.protocol.transport import Transport

PATIENCE_SECONDS = 1800
SERVERS = ("holder-1", "holder-2", "holder-3", "holder-4")


def _random_votes(model: Model) -> NDArray[np.uint8]:
    return np.random.default_rng().integers(0, 2, model.parameters, dtype=np.uint8)


class _RandomVoter(Host):
    def train(
        self, head: Checkpoint, client: ClientState, settings: TrainingSettings
    ) -> tuple[NDArray[np.uint8], ClientState]:
        return _random_votes(head.origin), client


def _fleet(path: Path, clients: int, model: Model, servers: Sequence[str] = ()) -> Folder:
    book = Book(name="bench", broker=f"127.0.0.1:{free_port()}")
    names = [f"pi-{number:04}" for number in range(clients)]
    return changes.create(path / "fleet", book, names, model, servers=servers)


class _PlayedRound:
    """One round of the real state machines in this process, with what it cost each party."""

    def __init__(self, clients: int, model: Model) -> None:
        with tempfile.TemporaryDirectory() as scratch:
            folder = _fleet(Path(scratch), clients, model)
            self.agents = list(folder.roster.agents)
            self.parties = {name: _party(folder, name) for name in (AGGREGATOR, *self.agents)}
        self.up: Counter[str] = Counter()
        self.down: Counter[str] = Counter()
        # By party and kind of message, in nanoseconds.
        self.cpu: Counter[tuple[str, type]] = Counter()
        coordinator = self.parties[AGGREGATOR]
        assert isinstance(coordinator, Coordinator)
        coordinator.wake(1, "a benchmark")
        for _ in range(2):
            coordinator.tick()
            self._deliver_all(coordinator)
        assert coordinator.finished
        self.holder = max(self.agents, key=self.down.__getitem__)

    def _deliver_all(self, coordinator: Coordinator) -> None:
        speakers, roster = deque([AGGREGATOR]), coordinator.fleet_state.roster
        while speakers:
            name = speakers.popleft()
            for to, payload in self.parties[name].outlet.take().sends:
                self.up[name] += len(payload)
                kind = type(coordinator.outlet.identity.open(payload, roster).body)
                for receiver in self.agents if to == EVERYONE else [to]:
                    self.down[receiver] += len(payload)
                    began = time.process_time_ns()
                    self.parties[receiver].receive(payload)
                    self.cpu[receiver, kind] += time.process_time_ns() - began
                    speakers.append(receiver)


def round_bytes(clients: int, model: Model) -> dict[str, dict[str, int]]:
    """Payload bytes "up" and "down" in one round, for each role and as the "mean" of all agents.

    An "agent" has no share. A "holder" decrypts an attested sum, and a "checking holder" fetches
    every submission. A daemon's report of the round's costs is about 400 bytes longer.
    """
    played = _PlayedRound(clients, model)
    roles = {
        "agent": played.agents[-1:],
        "holder": [name for name, kind in played.cpu if kind is CheckedSum],
        "checking holder": [played.holder],
        "mean": played.agents,
    }
    ways = {"up": played.up, "down": played.down}
    return {
        role: {way: sum(sizes[one] for one in names) // len(names) for way, sizes in ways.items()}
        for role, names in roles.items()
    }


def bench_proofs() -> Iterator[BenchmarkFigure]:
    model, work = load_detector_model(), "A round of ten"
    played = _PlayedRound(10, model)
    for name, kinds in (
        ("A holder: sum, decrypt and prove", (Selection, Batch)),
        ("A holder: verify and vouch", (ProveCounts, CheckCounts)),
    ):
        spent = sum(played.cpu[played.holder, kind] for kind in kinds)
        yield BenchmarkFigure(work, name, spent / 1e6, "ms of CPU")
    spent = sum(each for (name, _), each in played.cpu.items() if name == AGGREGATOR)
    yield BenchmarkFigure(work, "The aggregator", spent / 1e6, "ms of CPU")

    fleet_state, votes = played.parties[AGGREGATOR].fleet_state, _random_votes(model)
    key, packing, work = fleet_state.public, fleet_state.packing, "After a spoiled sum"
    encryptor = Encryptor(key)
    ciphertexts = split(encryptor.seal(packing.pack(votes), b"").ciphertexts, key.width)
    began = time.process_time()
    proof = BitStatement(key, packing, 1, ciphertexts, b"").prove(votes, encryptor.last_exponents)
    proved = time.process_time()
    BitStatement(key, packing, 1, ciphertexts, b"").verify(proof)
    seconds = {
        "Proving a sender's votes": proved - began,
        "Verifying": time.process_time() - proved,
    }
    for name, amount in seconds.items():
        yield BenchmarkFigure(work, name, 1000 * amount, "ms of CPU")
    yield BenchmarkFigure(work, "The proof", len(msgspec.msgpack.encode(proof)) / 1000, "kB")


def _party(folder: Folder, name: str) -> Coordinator | NodeProtocol:
    party: Coordinator | NodeProtocol
    bundle = Bundle.load(folder.bundle(name))
    identity, (roster, _) = bundle.identity, bundle.signed_roster()
    if name == AGGREGATOR:
        party = Coordinator(identity, roster, {}, Schedule(), lambda: 0)
    else:
        party = NodeProtocol(identity, roster, {}, _RandomVoter(folder.path), lambda: 0)
        if (share := bundle.folder / SHARE_FILE).exists():
            party.holder.accept(SHARE_FORMAT.decode(share.read_bytes()))
    party.fleet_state.take_checkpoint(bundle.origin())
    return party


def bench_scale(sizes: Sequence[int]) -> Iterator[BenchmarkFigure]:
    """One round through Mosquitto: a real aggregator and four real holders, synthetic senders."""
    mosquitto = shutil.which("mosquitto", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    if not mosquitto:
        raise UserError("This needs Mosquitto: sudo apt install mosquitto.")
    model = load_detector_model()
    for clients in sizes:
        work = f"A round of {clients:,} clients and {model.parameters:,} parameters"
        with tempfile.TemporaryDirectory() as scratch, Processes(Path(scratch)) as processes:
            folder = _fleet(Path(scratch), clients, model, SERVERS)
            submissions = _submissions(folder)
            _start(processes, folder, mosquitto)
            yield from _time_round(work, processes, folder, submissions)


def _submissions(folder: Folder) -> list[bytes]:
    operator = folder.operator()
    fleet_state = FleetState({}, operator.signed_roster()[0], Outlet(operator.identity))
    fleet_state.take_checkpoint(operator.origin())
    encryptor, context, payloads = Encryptor(fleet_state.public), fleet_state.context, []
    assert context
    for name in fleet_state.roster.agents:
        votes = fleet_state.packing.pack(_random_votes(fleet_state.current.origin))
        submission = Submission(context, encryptor.seal(votes, fleet_state.binding(name)))
        payloads.append(Bundle.load(folder.bundle(name)).identity.seal(submission))
    return payloads


def _start(processes: Processes, folder: Folder, mosquitto: str) -> None:
    scratch, port = folder.path.parent, folder.operator().broker.port
    settings = mosquitto_config(port, str(folder.bundle(BROKER)), "127.0.0.1")
    (scratch / "mosquitto.conf").write_text(f"{settings}user {getpass.getuser()}\n")
    processes.start(BROKER, [mosquitto, "-c", str(scratch / "mosquitto.conf")])
    processes.wait_until(lambda: "running" in processes.log(BROKER), "Mosquitto", PATIENCE_SECONDS)
    waits = dict.fromkeys(("deadline_seconds", "silent_seconds"), PATIENCE_SECONDS)
    for name in (AGGREGATOR, *SERVERS):
        bundle = {"bundle": str(folder.bundle(name))}
        config = {**bundle, "training": waits} if name == AGGREGATOR else {"fleet": bundle}
        (path := scratch / f"{name}.yaml").write_text(yaml.safe_dump({"state_dir": name, **config}))
        command = AGGREGATOR if name == AGGREGATOR else "holder"
        processes.start(name, python("edgedetect", command, "--config", path))


def _time_round(
    work: str, processes: Processes, folder: Folder, submissions: Sequence[bytes]
) -> Iterator[BenchmarkFigure]:
    """The senders share one connection; each message still bears its own sender's signature."""
    sender = Bundle.load(folder.bundle(next(iter(folder.roster.agents))))
    transport = Transport(sender, [sender.topics.everyone], 1 << 24, quiet=True)
    topic = sender.topics.sent_by(sender.identity.name)
    watched = {name: psutil.Process(processes.running[name].pid) for name in (AGGREGATOR, *SERVERS)}

    def holders_are_in() -> bool:
        return all(node.state == "up to date" for node in remote.status().nodes if node.holds)

    def finished() -> bool:
        return "At step 1," in processes.log(AGGREGATOR)

    with Remote(folder, patience=PATIENCE_SECONDS) as remote:
        transport.start()
        try:
            transport.first_attempt(PATIENCE_SECONDS)
            processes.wait_until(holders_are_in, "the holders", PATIENCE_SECONDS)
            remote.train(1)
            before = {name: sum(each.cpu_times()[:2]) for name, each in watched.items()}
            start = time.monotonic()
            for payload in submissions:
                transport.publish(topic, payload)
            processes.wait_until(finished, "the round", PATIENCE_SECONDS)
            yield BenchmarkFigure(work, "first submission to result", time.monotonic() - start, "s")
        finally:
            transport.stop()
    for role, names in (("aggregator", [AGGREGATOR]), ("holder", SERVERS)):
        used = max(sum(watched[name].cpu_times()[:2]) - before[name] for name in names)
        yield BenchmarkFigure(work, f"{role}, CPU", used, "s")
        peak = max(resident(watched[name].pid)["peak"] for name in names)
        yield BenchmarkFigure(work, f"{role}, peak memory", peak / 1e6, "MB")
