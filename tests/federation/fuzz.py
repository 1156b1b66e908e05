"""Fuzz targets for atheris: `python -m tests.federation.fuzz TARGET CORPUS [-max_total_time=N]`.

Each target raises only if the product does something that it should not.
"""

import contextlib
import gzip
import hashlib
import logging
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(
    include=["edgedetect_agent", "edgedetect_aggregator", "edgedetect_shared"]
):
    import msgspec
    import numpy as np

    from edgedetect_admin import changes
    from edgedetect_admin.display import describe_incidents, describe_status
    from edgedetect_agent.capture.decoder import Decoder
    from edgedetect_agent.detectors.interface import Surroundings
    from edgedetect_agent.models.starter import load_detector_model
    from edgedetect_agent.pipeline.offline import scan_captures
    from edgedetect_aggregator.config import Retention
    from edgedetect_aggregator.records import Records
    from edgedetect_aggregator.schema import MIGRATIONS
    from edgedetect_aggregator.status import FleetStatus
    from edgedetect_aggregator.survey import fleet_status
    from edgedetect_shared.errors import UserError
    from edgedetect_shared.learning import ClientState, GlobalState
    from edgedetect_shared.model.classifier import Model
    from edgedetect_shared.protocol import messages
    from edgedetect_shared.protocol.frame import statement
    from edgedetect_shared.protocol.roster import AGGREGATOR, OPERATOR
    from edgedetect_shared.system.database import open_database
    from edgedetect_shared.system.versioned import FormatError
    from tests.federation.cheating import spoil
    from tests.federation.keys import toy_model
    from tests.federation.test_incidents import eve
    from tests.federation.world import World


ODD_VALUES = (
    *(None, True, 0, 1, -1, 2**31, 2**53 - 1, 2**64 - 1, 1e308, float("nan"), float("inf")),
    *("", "pi-0", "operator", "\0", b"", bytes(32), b"\xff" * 64, b"\0\0\xc0\x7f", [], [[]], {}),
)


def mutate(content, data):
    """Splice the input into the MessagePack, or let it choose a field and what to put there."""
    where, how, rest = int.from_bytes(data[:2]), data[2], data[3:]
    if how % 4 == 0:
        at = where % len(content)
        return content[:at] + rest + content[at + (how & 4 and len(rest)) :]
    places, tree = [], msgspec.msgpack.decode(content)
    containers = [tree]
    for container in containers:
        for key in container if isinstance(container, dict) else range(len(container)):
            places.append((container, key))
            if isinstance(container[key], dict | list):
                containers.append(container[key])
    container, key = places[where % len(places)]
    old = container[key]
    if how % 4 == 1 and isinstance(old, bytes | str | list):
        container[key] = (old * 2)[: int.from_bytes(rest[:2]) % (2 * len(old) + 1)]
    elif how % 4 == 2 and isinstance(old, bytes):
        container[key] = (rest * len(old))[: len(old)]
    else:
        container[key] = ODD_VALUES[how // 4 % len(ODD_VALUES)]
    return msgspec.msgpack.encode(tree)


def message_target(scratch):
    """Alters the next message of a running fleet, and has its author sign that.

    Random bytes would stop at the signature, and a recorded message at its outdated context.
    """
    world = World(scratch, 5, model=toy_model(hidden=1))
    records = Records(
        open_database(Path(":memory:"), MIGRATIONS), Retention(incidents=99, costs=99)
    )

    def next_message():
        while not world.wire:
            world.said.clear()
            world.tick()
            if world.now % 15 == 0:
                changes.amend(world.folder)
                world.publish()
                if world.now % 30 == 0:
                    world.deliver("pi-4", world.folder.operator().signed_roster()[0])
                    spoil(world, "pi-4", "false")
                world.wake(99)
                world.start(AGGREGATOR)
                instance, now = world.members["pi-0"].outbox.instance, int(world.now)
                for author, receiver, body in [
                    ("pi-0", AGGREGATOR, messages.Incidents(instance, 0, now, ((now, eve(now)),))),
                    ("pi-1", AGGREGATOR, world.members["pi-1"].fleet_state.head.to_message()),
                    (AGGREGATOR, "pi-0", messages.Stored(instance, 3)),
                ]:
                    world.wire.append((receiver, world.identity(author).seal(body)))
                world.members["pi-2"].heartbeat({"blind": True, "certificate_expires": 1.0})
        return world.wire.pop(0)

    def target(data):
        receiver, payload = next_message()
        author, content, _ = msgspec.msgpack.decode(payload[1:])
        world.parties[receiver].receive(data)
        if author != OPERATOR and len(data) > 3:
            content = mutate(content, data)
            identity = world.identity(author)
            signature = identity.signer.sign(statement(identity.fleet, author, content))
            forged = b"\1" + msgspec.msgpack.encode((author, content, signature))
            match signed := world.parties[receiver].receive(forged):
                case object(body=messages.Incidents()):
                    records.add_incidents(author, signed.body)
                    describe_incidents(records.latest_incidents())
                case object(body=messages.Heartbeat()):
                    records.add_heartbeat(author, signed.body)
                    status = msgspec.json.encode(fleet_status(world.aggregator))
                    describe_status(msgspec.json.decode(status, type=FleetStatus))
        world.deliver(receiver, payload)
        world.aggregator.finished.clear()

    return target, [b"", b"\0\x20\1\0", b"\0\x40\0\xc0"]


def model_target(_):
    """The checksum is put right, so that the input reaches the parser behind it."""

    def target(data):
        head, body = bodies[len(data) % len(bodies)]
        altered = head + mutate(body, data) if len(data) > 2 else b""
        for content in (data, *(each + hashlib.sha256(each).digest() for each in (data, altered))):
            for kind in (GlobalState, ClientState):
                with contextlib.suppress(FormatError):
                    kind.from_bytes(content).to_bytes()
            with contextlib.suppress(FormatError), np.errstate(all="ignore"):
                model = Model.from_bytes(content)
                model.predict(np.ones((2, len(model.columns)), dtype=np.float32))
                assert Model.from_bytes(model.to_bytes()).digest == model.digest

    model = toy_model(hidden=1)
    samples = model, GlobalState.start(model), ClientState.start(model)
    seeds = [each.to_bytes()[:-32] for each in samples]
    bodies = [(seed[:at], seed[at:]) for seed in seeds for at in [seed.index(0) + 2]]
    return target, seeds


def capture_target(scratch):
    from scapy.layers.inet import ICMP, IP, TCP, UDP
    from scapy.layers.inet6 import IPv6, IPv6ExtHdrFragment, IPv6ExtHdrHopByHop
    from scapy.layers.l2 import ARP, Dot1Q, Ether
    from scapy.utils import PcapNgWriter, PcapWriter

    model, path = load_detector_model(), scratch / "capture"

    def target(data):
        path.write_bytes(data)
        with contextlib.suppress(UserError):
            # A whole detector takes twenty times as long to set up as a decoder.
            if any(len(batch) for batch in list(Decoder().read(path))) and sum(data) % 8 == 0:
                list(scan_captures([path], Surroundings(model)))

    ether = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
    ip, ip6 = IP(src="192.0.2.1", dst="192.0.2.2"), IPv6(src="2001:db8::1", dst="2001:db8::2")
    frames = [
        ether / ip / TCP(),
        ether / ip / TCP(flags="PA") / b"data",
        ether / Dot1Q() / ip / UDP(),
        ether / ip / ICMP(type=3) / ip / UDP(),
        ether / ip6 / IPv6ExtHdrHopByHop() / IPv6ExtHdrFragment() / TCP(),
        ether / ARP(hwsrc=ether.src, psrc=ip.src, pdst=ip.dst),
    ]
    seeds = []
    for kind in (PcapWriter, PcapNgWriter):
        with kind(str(path)) as writer:
            for frame in frames:
                writer.write(frame)
        seeds.append(path.read_bytes())
    links = (0, 9, 101, 105, 108, 113, 127, 276)
    seeds += [seeds[0][:20] + link.to_bytes(4, sys.byteorder) + seeds[0][24:] for link in links]
    return target, [*seeds, gzip.compress(seeds[0])]


TARGETS = {"message": message_target, "model": model_target, "capture": capture_target}

if __name__ == "__main__":
    logging.disable()
    name, corpus, *options = sys.argv[1:]
    target, seeds = TARGETS[name](Path(tempfile.mkdtemp(dir=Path(corpus).parent)))
    for number, seed in enumerate(seeds):
        (Path(corpus) / f"seed-{number}").write_bytes(seed)
    atheris.Setup([sys.argv[0], corpus, f"-artifact_prefix={corpus}-", *options], target)
    atheris.Fuzz()
