"""Runs each workload between two idle periods, with the power sensor sampled from outside."""

import os
import platform
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from edgedetect_agent.capture.files import read_frames
from edgedetect_agent.features.columns import FEATURE_SETS
from edgedetect_agent.models.starter import MODEL_PATH
from edgedetect_agent.power.board import Board
from edgedetect_agent.power.config import PowerConfig
from edgedetect_agent.power.curve import PowerCurve
from edgedetect_agent.power.sampler import PowerSampler
from edgedetect_agent.power.sensors import NoSensorError, Pmic, Sensor, open_sensor
from edgedetect_lab import traffic
from edgedetect_lab.demo.processes import python
from edgedetect_lab.measure import workloads
from edgedetect_lab.measure.workloads import AGENTS, BATCH_FLOWS, RUNS, Order, Span, Timing
from edgedetect_lab.runs.record import FORMAT_VERSION
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classifier import load_model

# A sensor needs long runs; latency alone does not.
SECONDS_WITH_POWER, SECONDS_WITHOUT = 10.0, 2.0
GENERATED_PACKETS = 50_000


class Workload(NamedTuple):
    title: str
    unit: str


WORKLOADS = {
    "model_one_flow": Workload("model, one flow", "flow"),
    "model_batch": Workload(f"model, {BATCH_FLOWS:,} flows", "flow"),
    "pipeline_one_flow": Workload("pipeline, one flow", "flow"),
    "pipeline_batch": Workload("pipeline, 1 MB of packets", "flow"),
    "round_agent": Workload("round: train and encrypt", "round"),
    "round_holder": Workload(f"round: check {AGENTS}, decrypt", "round"),
}


class MeasuringSession(msgspec.Struct):
    """All that was observed but the power. `idle` holds the spans before, then those after."""

    device: dict[str, str | float]
    timings: dict[str, Timing]
    idle: list[Span]


class Saved(msgspec.Struct):
    """The part of a saved measurement that a log can be laid beside later."""

    session: MeasuringSession
    version: Annotated[int, msgspec.Meta(ge=1)] = FORMAT_VERSION


def find_sensor(config: PowerConfig) -> Sensor | None:
    """Unlike a daemon, this tries the PMIC unasked."""
    try:
        sensor = open_sensor(config)
    except NoSensorError as error:
        raise UserError(
            f"No power reading: {error}. To measure without power, use --sensor none."
        ) from error
    if not sensor and config.sensor == "auto":
        with suppress(NoSensorError):
            return Pmic()
    return sensor


def run_session(
    model: Path | None,
    capture: Path | None,
    seconds: float,
    sensor: Sensor | None,
    with_idle: bool,
    advance: Callable[[], object],
) -> tuple[MeasuringSession, PowerCurve | None]:
    """The curve is in Unix time, like the spans."""
    parameters, board = load_model(model or MODEL_PATH, *FEATURE_SETS).parameters, Board()
    if capture and not (capture.is_file() and any(map(len, read_frames(capture)))):
        raise UserError(f"{capture} is not a capture, or has no packets.")
    device: dict[str, str | float] = {
        **board.description(),
        "processor": platform.machine(),
        "cores": os.cpu_count() or 1,
        "python": platform.python_version(),
        "parameters": parameters,
        "traffic": capture.name if capture else "generated",
        **{f"{name}_before": value for name, value in board.condition().items()},
    }
    session, sampler = MeasuringSession(device, {}, []), PowerSampler(sensor) if sensor else None
    with tempfile.TemporaryDirectory(prefix="edgedetect-measure-") as scratch:
        one, many = _generate(Path(scratch))
        if sampler:
            sampler.start()
        session.idle += _idle(seconds) if with_idle else []
        for name in WORKLOADS:
            packets = one if name.endswith("one_flow") else capture or many
            session.timings[name] = _run(
                Order(name, seconds, str(model or MODEL_PATH), str(packets))
            )
            advance()
        device |= {f"{name}_after": value for name, value in board.condition().items()}
        session.idle += _idle(seconds) if with_idle else []
    if not sampler:
        return session, None
    sampler.pause()
    curve = sampler.take()
    return session, PowerCurve(
        curve.times + time.time() - time.monotonic(), curve.watts, curve.bridged
    )


def _generate(folder: Path) -> tuple[Path, Path]:
    """A capture of one TCP connection of middling length, and one of mixed traffic."""
    mixed = traffic.mixed_traffic(GENERATED_PACKETS)
    packets = mixed.packets
    keys = (packets["src"] ^ packets["dst"]) << 16 | packets["sport"] ^ packets["dport"]
    found, counts = np.unique(keys[packets["proto"] == traffic.packets.TCP], return_counts=True)
    middling = found[counts.argsort(kind="stable")[len(counts) // 2]]
    traffic.write_pcap(folder / "one.pcap", mixed.keeping(keys == middling))
    traffic.write_pcap(folder / "many.pcap", mixed)
    return folder / "one.pcap", folder / "many.pcap"


def _idle(seconds: float) -> list[Span]:
    # The clock and the fan need a moment to come down.
    time.sleep(seconds / RUNS)
    start = time.time()
    time.sleep(seconds)
    return [
        Span(start + seconds * run / RUNS, start + seconds * (run + 1) / RUNS)
        for run in range(RUNS)
    ]


def _run(order: Order) -> Timing:
    command = python(workloads.__name__, msgspec.json.encode(order).decode())
    done = subprocess.run(command, capture_output=True, check=False)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UserError(f"Measuring {order.work} ended with status {done.returncode}. {said}")
    return msgspec.json.decode(done.stdout, type=Timing)
