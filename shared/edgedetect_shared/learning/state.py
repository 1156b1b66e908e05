"""What a federation, and each of its clients, carries from one round to the next."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from edgedetect_shared.model.arrays import Floats, frozen, pack, unpack
from edgedetect_shared.model.classifier import MAX_MODEL_BYTES, Model
from edgedetect_shared.system.versioned import Format, FormatError

# What a compression rule may keep for a client, beside its residual.
MAX_MEMORY_BYTES, MAX_MEMORY_ENTRIES = 16 << 20, 1000

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]


class _StoredGlobal(msgspec.Struct, forbid_unknown_fields=True):
    vectors: Annotated[tuple[bytes, ...], msgspec.Meta(min_length=5, max_length=5)]
    step: _Count
    from_scratch: bool


class _StoredClient(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    vectors: tuple[bytes, bytes]
    step: _Count
    # Each array's type, shape and content.
    memory: dict[str, tuple[str, tuple[int, ...], bytes]] = {}


_GLOBAL_FORMAT = Format("training state", 1, _StoredGlobal, 5 * MAX_MODEL_BYTES)
_CLIENT_FORMAT = Format("client state", 1, _StoredClient, 2 * MAX_MODEL_BYTES + MAX_MEMORY_BYTES)


def _unpack_vectors(stored: tuple[bytes, ...]) -> list[Floats]:
    if len({len(vector) for vector in stored}) != 1:
        raise FormatError("is malformed (its vectors differ in length)")
    try:
        return [unpack(vector) for vector in stored]
    except ValueError as error:
        raise FormatError(f"is malformed ({error})") from error


@dataclass(frozen=True, eq=False)
class GlobalState:
    """The public state after `step` counted rounds. Compare two by their `digest`.

    Clients train from `position`. `weights`, its running average, are the ones to detect with.
    `trail` follows them slowly, so the gap shows whether they are still going anywhere.
    `from_scratch` says that the federation began on random weights.
    """

    weights: Floats
    trail: Floats
    position: Floats
    momentum: Floats
    drift: Floats
    step: int
    from_scratch: bool = False

    @classmethod
    def start(cls, model: Model) -> Self:
        zeros = frozen(np.zeros(model.parameters))
        return cls(model.weights, model.weights, model.weights, zeros, zeros, 0, not model.trained)

    @cached_property
    def digest(self) -> bytes:
        return hashlib.sha256(self.to_bytes()).digest()

    def to_bytes(self) -> bytes:
        vectors = self.weights, self.trail, self.position, self.momentum, self.drift
        return _GLOBAL_FORMAT.encode(
            _StoredGlobal(tuple(map(pack, vectors)), self.step, self.from_scratch)
        )

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Raises FormatError for anything but a whole state."""
        stored = _GLOBAL_FORMAT.decode(content)
        weights, trail, position, momentum, drift = _unpack_vectors(stored.vectors)
        return cls(weights, trail, position, momentum, drift, stored.step, stored.from_scratch)


@dataclass(frozen=True, eq=False)
class ClientState:
    """One site's private state, as it stood at the global `step`.

    `residual` is what its votes have yet to convey, and `drift` its part of the global drift term.
    `memory` is whatever else a user's compression rule keeps.
    """

    residual: Floats
    drift: Floats
    step: int
    memory: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    @classmethod
    def start(cls, model: Model) -> Self:
        zeros = frozen(np.zeros(model.parameters))
        return cls(zeros, zeros, 0)

    def to_bytes(self) -> bytes:
        vectors = pack(self.residual), pack(self.drift)
        memory = {
            key: (one.dtype.str, one.shape, one.tobytes()) for key, one in self.memory.items()
        }
        return _CLIENT_FORMAT.encode(_StoredClient(vectors, self.step, memory))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Raises FormatError for anything but a whole state."""
        stored = _CLIENT_FORMAT.decode(content)
        residual, drift = _unpack_vectors(stored.vectors)
        memory = {
            key: np.frombuffer(content, kind).reshape(shape)
            for key, (kind, shape, content) in stored.memory.items()
        }
        return cls(residual, drift, stored.step, memory)
