"""The work that is measured. Each runs in a process of its own, so that its memory is its own.

Run as a module, it takes an Order as JSON and prints a Timing.
"""

import itertools
import os
import secrets
import sys
import time
from array import array
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np

from edgedetect_agent.batches.arrays import SECOND
from edgedetect_agent.capture.files import read_frames
from edgedetect_agent.detectors.interface import Surroundings
from edgedetect_agent.labels.lessons import training_set
from edgedetect_agent.models.starter import check_rows
from edgedetect_agent.pipeline.pipeline import Pipeline
from edgedetect_agent.power.board import resident
from edgedetect_shared.model.classifier import Model, load_model

BATCH_FLOWS = 1000
# A sum of this many agents, with its default holders.
AGENTS, THRESHOLD, HOLDERS, KEY_BITS = 10, 5, 7, 2048
RUNS = 5
WARM_UP_SECONDS = 0.3
# The latencies of so many calls are kept, in under a megabyte.
MAX_CALLS = 100_000
# Of a capture, in reads of a megabyte.
MAX_BATCHES = 8

# One call, which returns how many flows or rounds it did.
Work = Callable[[], int]


class Order(msgspec.Struct):
    work: str
    seconds: float
    model: str
    capture: str


class Span(msgspec.Struct):
    """In Unix time, with the flows or rounds done in it."""

    start: float
    end: float
    units: int = 0


class Timing(msgspec.Struct):
    calls: int
    median_seconds: float
    p99_seconds: float
    cpu_seconds: float
    peak_bytes: int
    resident_bytes: int
    runs: list[Span]


def _scoring(model: Model, flows: int) -> Work:
    rows = np.random.default_rng(0).permutation(check_rows()[0])
    batches = itertools.cycle(np.split(rows[: len(rows) // flows * flows], len(rows) // flows))
    return lambda: len(model.probabilities(next(batches)))


def _pipeline(model: Model, capture: Path) -> Work:
    """From captured frames to incidents, as in the daemon. The capture repeats an hour later."""
    batches = list(itertools.islice(filter(len, read_frames(capture)), MAX_BATCHES))
    period = int(batches[-1].time.max() - batches[0].time.min()) + 3600 * SECOND
    detector, turns = Pipeline(Surroundings(model)), itertools.count()
    decoder = detector.new_decoder()

    def work() -> int:
        lap, index = divmod(next(turns), len(batches))
        frames, before = batches[index], detector.table.flows
        packets = decoder.decode(replace(frames, time=frames.time + lap * period))
        detector.add(packets)
        if len(packets):
            # After the last batch, time runs on until every flow has ended and been scored.
            rest = 1800 * SECOND if frames is batches[-1] else 0
            detector.advance(int(packets["clock"][-1]) + rest)
        return detector.table.flows - before

    return work


def _round(model: Model, as_holder: bool) -> Work:
    """A round's arithmetic, without the network and the disk."""
    # Here, so that the memory figures of inference do not include them.

    from edgedetect_shared.crypto.packing import Packing
    from edgedetect_shared.crypto.paillier import Encryptor
    from edgedetect_shared.crypto.primes import quick_prime
    from edgedetect_shared.crypto.threshold import deal_from_primes
    from edgedetect_shared.learning import (
        ClientState,
        GlobalState,
        TrainingSettings,
        apply_counts,
        local_step,
    )

    # The key protects nothing, and safe primes would take a small board minutes to find.
    p, q = (quick_prime(KEY_BITS // 2) for _ in range(2))
    key, shares = deal_from_primes(p, q, THRESHOLD, HOLDERS, serial=1)
    packing, encryptor = Packing(model.parameters, AGENTS, KEY_BITS), Encryptor(key.public)
    state, client, settings = GlobalState.start(model), ClientState.start(model), TrainingSettings()
    sealed = encryptor.seal(packing.pack(np.ones(model.parameters, np.uint8)), b"")

    def send() -> int:
        rows, labels, weights = training_set((), model, model)
        seed = secrets.randbits(128)
        votes, _ = local_step(
            model, state, client, rows, labels, settings, seed, row_weights=weights
        )
        encryptor.seal(packing.pack(votes), b"")
        apply_counts(state, votes.astype(np.int64) * AGENTS, AGENTS, AGENTS, settings)
        return 1

    def hold() -> int:
        total = key.public.verified(sealed, packing.numbers, b"")
        for _ in range(AGENTS - 1):
            total = key.public.add(total, key.public.verified(sealed, packing.numbers, b""))
        partial = shares[0].decrypt(key, total)
        proof = shares[0].prove(key, total, partial)
        for _ in range(THRESHOLD - 1):
            key.verify_partial(0, total, partial, proof)
        return 1

    return hold if as_holder else send


def _prepared(order: Order) -> Work:
    model = load_model(Path(order.model))
    if order.work.startswith("model"):
        return _scoring(model, BATCH_FLOWS if order.work.endswith("batch") else 1)
    if order.work.startswith("pipeline"):
        return _pipeline(model, Path(order.capture))
    return _round(model, as_holder=order.work.endswith("holder"))


def time_work(work: Work, seconds: float) -> Timing:
    warm = time.monotonic() + WARM_UP_SECONDS
    while time.monotonic() < warm:
        work()
    # A clock that is set meanwhile moves no span.
    offset, processor = time.time() - time.monotonic(), time.process_time()
    latencies, runs, calls = array("d"), [], 0
    for _ in range(RUNS):
        start = now = time.monotonic()
        units = 0
        while now < start + seconds / RUNS:
            units, calls, before = units + work(), calls + 1, now
            now = time.monotonic()
            if calls <= MAX_CALLS:
                latencies.append(now - before)
        runs.append(Span(start + offset, now + offset, units))
    used, memory = time.process_time() - processor, resident(os.getpid())
    median, p99 = map(float, np.quantile(latencies, [0.5, 0.99], method="higher"))
    return Timing(calls, median, p99, used, memory["peak"], memory["resident"], runs)


if __name__ == "__main__":
    ordered = msgspec.json.decode(sys.argv[1], type=Order)
    sys.stdout.buffer.write(msgspec.json.encode(time_work(_prepared(ordered), ordered.seconds)))
