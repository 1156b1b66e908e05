"""What every cipher does for a round, and the one cipher that protects a fleet's updates."""

import functools
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Protocol, Self

import msgspec
import numpy as np
from gmpy2 import mpz

from edgedetect_shared.crypto.numbers import split
from edgedetect_shared.crypto.packing import Packing
from edgedetect_shared.crypto.paillier import Encryptor, Sealed
from edgedetect_shared.crypto.threshold import Share, ThresholdKey, deal
from edgedetect_shared.learning.interfaces import FLOAT_BITS, Votes

Parts = tuple[bytes, ...]
# Published counts are cut into numbers of this size, whatever the key's.
COUNTS_BITS = 4096


class SumShape(NamedTuple):
    """Up to so many `senders` each have `length` values of so many `bits`."""

    length: int
    bits: int
    senders: int

    @property
    def floats(self) -> bool:
        return self.bits == FLOAT_BITS

    @property
    def largest(self) -> int:
        return self.senders * ((1 << self.bits) - 1)

    def packing(self, number_bits: int = COUNTS_BITS) -> Packing:
        return Packing(self.length, self.largest, number_bits)

    def to_bytes(self, counts: Votes) -> bytes:
        return counts.astype("<f4").tobytes() if self.floats else self.packing().to_bytes(counts)

    def from_bytes(self, content: bytes) -> Votes:
        return np.frombuffer(content, "<f4") if self.floats else self.packing().from_bytes(content)


class Cipher(Protocol):
    """A `binding` names the sender and the round, for a cipher that proves who encrypted."""

    sums_floats: bool = False

    @classmethod
    @abstractmethod
    def generate(cls, key_bits: int) -> Self:
        """With a new key, and all its secrets in this one process."""

    @abstractmethod
    def encrypt(self, values: Votes, shape: SumShape, binding: bytes) -> Parts: ...

    @abstractmethod
    def read(self, parts: Parts, shape: SumShape, binding: bytes) -> Any:
        """Raises CryptoError unless `encrypt` could have made them."""

    def read_own(self, parts: Parts, shape: SumShape) -> Any:
        """As `read`, for what this process encrypted with no binding, and so need not verify."""
        return self.read(parts, shape, b"")

    @abstractmethod
    def sum(self, ciphertexts: Sequence[Any], shape: SumShape) -> Votes:
        """Add up what `read` gave, and decrypt that."""

    def size(self, parts: Parts) -> int:
        return sum(map(len, parts))

    def last_exponents(self) -> list[mpz]:
        """The secrets of the last `encrypt`, in a cipher that can prove its values in range."""
        return []

    def prepare(self, shape: SumShape, metered: AbstractContextManager[object]) -> None:
        """Do now, within `metered`, any work of the next `encrypt` that needs no values."""
        return


class ThresholdPaillier(Cipher):
    """Packed values with a proof. In a fleet the holders have the shares, and do `sum` together."""

    def __init__(self, key: ThresholdKey, shares: Sequence[Share] = ()) -> None:
        self._key, self._shares, self._public = key, shares, key.public
        self._encryptor = Encryptor(key.public)

    @classmethod
    def generate(cls, key_bits: int) -> Self:
        key, shares = deal(key_bits, threshold=2, holders=3, serial=1)
        return cls(key, shares[: key.threshold])

    def prepare(self, shape: SumShape, metered: AbstractContextManager[object]) -> None:
        with metered:
            self._encryptor.prepare(shape.packing(self._public.bits).numbers)

    def encrypt(self, values: Votes, shape: SumShape, binding: bytes) -> Parts:
        plaintexts = shape.packing(self._public.bits).pack(values)
        return msgspec.structs.astuple(self._encryptor.seal(plaintexts, binding))

    def last_exponents(self) -> list[mpz]:
        return self._encryptor.last_exponents

    def read(self, parts: Parts, shape: SumShape, binding: bytes) -> list[mpz]:
        count = shape.packing(self._public.bits).numbers
        return self._public.verified(Sealed(*parts), count, binding)

    def read_own(self, parts: Parts, shape: SumShape) -> list[mpz]:
        return split(Sealed(*parts).ciphertexts, self._public.width)

    def sum(self, ciphertexts: Sequence[list[mpz]], shape: SumShape) -> Votes:
        total = functools.reduce(self._public.add, ciphertexts)
        partials = {share.index: share.decrypt(self._key, total) for share in self._shares}
        return shape.packing(self._public.bits).unpack(self._key.combine(partials), shape.largest)

    def size(self, parts: Parts) -> int:
        return len(msgspec.msgpack.encode(parts))
