"""Runs a compression rule, and checks all that it returns and keeps."""

import numpy as np

from edgedetect_shared.learning.interfaces import (
    FLOAT_BITS,
    MAX_VOTE_BITS,
    AdditiveCompression,
    Client,
    Compression,
    RoundInfo,
    Votes,
)
from edgedetect_shared.learning.state import MAX_MEMORY_BYTES, MAX_MEMORY_ENTRIES
from edgedetect_shared.model import checked
from edgedetect_shared.model.arrays import Floats, Rows

# Twice what the largest model's update takes as plain floats, which still fits a message.
MAX_PAYLOAD_BYTES = 8 << 20


def vote_length(rule: AdditiveCompression, this_round: RoundInfo) -> int:
    if rule.bits not in (*range(1, MAX_VOTE_BITS + 1), FLOAT_BITS):
        raise checked.fault(
            rule, f"has {rule.bits} bits, where 1 to {MAX_VOTE_BITS}, or 32 for floats, are allowed"
        )
    length, most = checked.call(rule, "length", this_round), 8 * MAX_PAYLOAD_BYTES // rule.bits
    if not isinstance(length, int | np.integer) or not 1 <= length <= most:
        raise checked.fault(
            rule, f"returned {length!r} from length, where an integer from 1 to {most:,} is needed"
        )
    return int(length)


def encode(rule: Compression, update: Floats, client: Client, this_round: RoundInfo) -> Votes:
    """A payload comes back as an array of its bytes."""
    if not np.isfinite(update).all():
        raise checked.fault(
            rule, "has no update to send, because training diverged. Lower local_rate or momentum"
        )
    sent = checked.call(rule, "encode", update, client, this_round)
    residual = checked.numbers(rule, "kept as its residual", client.residual, update.shape)
    client.residual = residual.astype(np.float32, copy=False)
    if client.memory:
        _check_memory(rule, client)
    if isinstance(rule, AdditiveCompression):
        return _votes(rule, sent, this_round)
    if not isinstance(sent, bytes | bytearray):
        raise checked.fault(
            rule,
            f"returned {type(sent).__name__} from encode, where bytes are needed. Call .tobytes(), "
            "or subclass AdditiveCompression to send votes",
        )
    if len(sent) > MAX_PAYLOAD_BYTES:
        raise checked.fault(
            rule, f"returned {len(sent):,} bytes, and the limit is {MAX_PAYLOAD_BYTES:,}"
        )
    return np.frombuffer(bytes(sent), np.uint8)


def decode(rule: Compression, sent: Votes, this_round: RoundInfo) -> Rows:
    """`sent` is one payload, or the mean of some clients' votes as floats."""
    given = sent if isinstance(rule, AdditiveCompression) else sent.tobytes()
    update = checked.call(rule, "decode", given, this_round)
    update = checked.numbers(rule, "returned from decode", update, (this_round.parameters,))
    return update if update.dtype.kind == "f" else update.astype(np.float32)


def _votes(rule: AdditiveCompression, sent: object, this_round: RoundInfo) -> Votes:
    shape, largest = (vote_length(rule, this_round),), (1 << rule.bits) - 1
    votes: Votes = checked.numbers(rule, "returned from encode", sent, shape)
    if rule.bits == FLOAT_BITS:
        return votes.astype(np.float32, copy=False)
    fractions = votes.dtype.kind == "f" and (votes % 1).any()
    if fractions or votes.max() > largest or (votes.dtype.kind in "if" and votes.min() < 0):
        raise checked.fault(
            rule,
            f"returned votes from {votes.min():g} to {votes.max():g}, and with bits = {rule.bits} "
            f"they must be whole numbers from 0 to {largest}",
        )
    return votes.astype(np.uint8 if rule.bits <= 8 else np.uint16, copy=False)


def _check_memory(rule: Compression, client: Client) -> None:
    """A daemon stores the values as arrays, so the simulator hands arrays back too."""
    client.memory = {
        str(name): np.array(checked.numbers(rule, f"kept in memory[{name!r}]", value, None))
        for name, value in client.memory.items()
    }
    size = sum(len(name) + value.nbytes for name, value in client.memory.items())
    if size > MAX_MEMORY_BYTES or len(client.memory) > MAX_MEMORY_ENTRIES:
        raise checked.fault(
            rule,
            f"keeps {size:,} bytes in {len(client.memory):,} entries of a client's memory, and the "
            f"limits are {MAX_MEMORY_BYTES:,} bytes and {MAX_MEMORY_ENTRIES:,} entries",
        )
