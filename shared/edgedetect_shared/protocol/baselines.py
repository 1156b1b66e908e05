"""The published methods' ciphers, to compare costs on public data. They protect nothing here:
whoever encrypts also has the key to decrypt.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from gmpy2 import invert, mpz, powmod

from edgedetect_shared.crypto.numbers import CryptoError, join, random_below, random_bits, split
from edgedetect_shared.crypto.paillier import PublicKey
from edgedetect_shared.crypto.primes import quick_prime
from edgedetect_shared.learning.compression import Votes
from edgedetect_shared.protocol.ciphers import Cipher, Parts, SumShape, ThresholdPaillier
from edgedetect_shared.protocol.constants import MAX_MESSAGE_BYTES
from edgedetect_shared.protocol.messages import MAX_UPLOAD_PARTS
from edgedetect_shared.system.extras import needing_extra

CKKS_DEGREE = 8192


class BaselineCipher(Cipher):
    """It is made from a whole key as bytes, which a roster can carry."""

    def __init__(self, key: bytes) -> None:
        pass

    @staticmethod
    def new_key(bits: int) -> bytes:
        return b""

    @staticmethod
    def most_values(key_bits: int) -> float:
        """How many values one client's message can carry."""
        return math.inf

    @classmethod
    def generate(cls, key_bits: int) -> Self:
        return cls(cls.new_key(key_bits))


class Unencrypted(BaselineCipher):
    sums_floats = True

    def encrypt(self, values: Votes, shape: SumShape, binding: bytes) -> Parts:
        if shape.floats:
            return (values.astype("<f4").tobytes(),)
        bits = values.astype(np.uint16)[:, None] >> _places(shape) & 1
        return (np.packbits(bits.astype(np.uint8)).tobytes(),)

    def read(self, parts: Parts, shape: SumShape, binding: bytes) -> Votes:
        if list(map(len, parts)) != [-(-shape.length * shape.bits // 8)]:
            raise CryptoError("wrong number of values")
        if shape.floats:
            return np.frombuffer(parts[0], "<f4")
        bits = np.unpackbits(np.frombuffer(parts[0], "u1"), count=shape.length * shape.bits)
        return np.asarray(bits.reshape(shape.length, shape.bits) @ (1 << _places(shape)))

    def sum(self, ciphertexts: Sequence[Votes], shape: SumShape) -> Votes:
        return np.asarray(np.sum(ciphertexts, axis=0, dtype=np.float64))


def _places(shape: SumShape) -> Votes:
    return np.arange(shape.bits, dtype=np.uint16)[::-1]


class PlainPayload(Unencrypted):
    """Carries the bytes of a rule that is not additive, whatever their number."""

    def encrypt(self, values: Votes, shape: SumShape, binding: bytes) -> Parts:
        return (values.tobytes(),)

    def read(self, parts: Parts, shape: SumShape, binding: bytes) -> Votes:
        return np.frombuffer(b"".join(parts), np.uint8)


class PaillierPerCoordinate(BaselineCipher):
    """The paper's way: a ciphertext for each value. It takes whole numbers only."""

    def __init__(self, key: bytes) -> None:
        self._p, q, h = split(key, len(key) // 3)
        self._key, self._unscale = PublicKey(self._p * q, h), invert(-q, self._p)

    @staticmethod
    def new_key(bits: int) -> bytes:
        p, q = (quick_prime(bits // 2) for _ in range(2))
        n = p * q
        return join([p, q, powmod(-(random_below(n) ** 2), n, n * n)], bits // 4)

    @staticmethod
    def most_values(key_bits: int) -> float:
        return (MAX_MESSAGE_BYTES - 1024) // (key_bits // 4)

    def encrypt(self, values: Votes, shape: SumShape, binding: bytes) -> Parts:
        key = self._key
        ciphertexts = (
            key.blinded(value, key.power_of_h(random_bits(key.bits // 2)))
            for value in values.tolist()
        )
        return (join(ciphertexts, key.width),)

    def read(self, parts: Parts, shape: SumShape, binding: bytes) -> list[mpz]:
        return self._key.elements(b"".join(parts), shape.length)

    def sum(self, ciphertexts: Sequence[list[mpz]], shape: SumShape) -> Votes:
        # The sums are far below p, so decrypting modulo p alone gives them.
        p, total = self._p, functools.reduce(self._key.add, ciphertexts)
        sums = (powmod(each, p - 1, p * p) // p * self._unscale % p for each in total)
        return np.array([min(each, 2**53) for each in sums], dtype=np.float64)


class Ckks(BaselineCipher):
    """The companion article's way: approximate sums of reals."""

    sums_floats = True

    def __init__(self, key: bytes) -> None:
        self._context = _tenseal().context_from(key, n_threads=1)

    @staticmethod
    def new_key(bits: int) -> bytes:
        scheme = _tenseal().SCHEME_TYPE.CKKS
        context = _tenseal().context(scheme, CKKS_DEGREE, coeff_mod_bit_sizes=[60, 40, 60])
        context.global_scale = 2**40
        return bytes(context.serialize(save_secret_key=True, save_relin_keys=False))

    @staticmethod
    def most_values(key_bits: int) -> float:
        return MAX_UPLOAD_PARTS * CKKS_DEGREE // 2

    def encrypt(self, values: Votes, shape: SumShape, binding: bytes) -> Parts:
        vectors = (_tenseal().ckks_vector(self._context, part.tolist()) for part in _cut(values))
        return tuple(vector.serialize() for vector in vectors)

    def read(self, parts: Parts, shape: SumShape, binding: bytes) -> list[Any]:
        try:
            vectors = [_tenseal().ckks_vector_from(self._context, part) for part in parts]
        except (ValueError, RuntimeError) as error:
            raise CryptoError("not a ciphertext") from error
        if [vector.size() for vector in vectors] != list(map(len, _cut(np.empty(shape.length)))):
            raise CryptoError("wrong number of values")
        return vectors

    def sum(self, ciphertexts: Sequence[list[Any]], shape: SumShape) -> Votes:
        columns = zip(*ciphertexts, strict=True)
        total = np.concatenate([sum(rest, start=first).decrypt() for first, *rest in columns])
        return total if shape.floats else total.round()


def _cut(values: Votes) -> list[Votes]:
    return np.split(values, range(CKKS_DEGREE // 2, len(values), CKKS_DEGREE // 2))


def _tenseal() -> Any:
    with needing_extra("ckks"):
        import tenseal
    return tenseal


BASELINE_CIPHERS: dict[str, type[BaselineCipher]] = {
    "none": Unencrypted,
    "paillier-per-coordinate": PaillierPerCoordinate,
    "ckks": Ckks,
}
CIPHERS: dict[str, type[Cipher]] = {"paillier": ThresholdPaillier, **BASELINE_CIPHERS}
