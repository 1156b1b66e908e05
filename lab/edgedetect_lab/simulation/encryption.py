"""Ways to sum the clients' values, each of which counts the bytes that they upload."""

import functools
from collections.abc import Callable
from typing import Protocol

import msgspec
import numpy as np
from gmpy2 import invert, mpz, next_prime, powmod

from edgedetect_lab.extras import needing_extra
from edgedetect_shared.crypto.numbers import random_below, random_bits
from edgedetect_shared.crypto.packing import Packing
from edgedetect_shared.crypto.paillier import Encryptor, PublicKey
from edgedetect_shared.crypto.threshold import deal
from edgedetect_shared.learning.compression import Votes

KEY_BITS = 2048
CKKS_DEGREE = 8192


class Channel(Protocol):
    sent_bytes: int

    def sum(self, votes: Votes, bits: int) -> Votes:
        """Add up one row of values from each client; a value has so many bits."""


class Unencrypted:
    sent_bytes = 0

    def sum(self, votes: Votes, bits: int) -> Votes:
        self.sent_bytes += len(votes) * -(-votes.shape[1] * bits // 8)
        total: Votes = votes.sum(axis=0, dtype=np.float64)
        return total


class PackedPaillier:
    """What the daemons do: packed values, a proof from each sender, two holders of three."""

    def __init__(self, key_bits: int = KEY_BITS) -> None:
        self.sent_bytes = 0
        self._key, self._shares = deal(key_bits, threshold=2, holders=3, serial=1)

    def sum(self, votes: Votes, bits: int) -> Votes:
        public, largest = self._key.public, len(votes) * (2**bits - 1)
        packing = Packing(votes.shape[1], largest, public.bits)
        sealed = [Encryptor(public).seal(packing.pack(row), b"") for row in votes]
        self.sent_bytes += sum(len(msgspec.msgpack.encode(each)) for each in sealed)
        ciphertexts = (public.verified(each, packing.numbers, b"") for each in sealed)
        total = functools.reduce(public.add, ciphertexts)
        partials = {share.index: share.decrypt(self._key, total) for share in self._shares[:2]}
        return packing.unpack(self._key.combine(partials), largest)


class PaillierPerCoordinate:
    """The paper's way: a ciphertext for each value, and a server that holds the private key."""

    def __init__(self, key_bits: int = KEY_BITS) -> None:
        self.sent_bytes = 0
        half = key_bits // 2
        self._p, q = (next_prime(random_bits(half) | (3 << (half - 2))) for _ in range(2))
        n = self._p * q
        self._key = PublicKey(n, powmod(-(random_below(n) ** 2), n, n * n))
        self._unscale = invert(-q, self._p)

    def sum(self, votes: Votes, bits: int) -> Votes:
        self.sent_bytes += votes.size * self._key.width
        total = functools.reduce(self._key.add, map(self._encrypt, votes))
        # The sums are far below p, so decrypting modulo p alone gives them.
        p = self._p
        return np.array([int(powmod(c, p - 1, p * p) // p * self._unscale % p) for c in total])

    def _encrypt(self, row: Votes) -> list[mpz]:
        key = self._key
        return [
            key.blinded(each, key.power_of_h(random_bits(key.bits // 2))) for each in row.tolist()
        ]


class Ckks:
    """The companion article's way: approximate sums of reals, under a key that the server holds."""

    def __init__(self) -> None:
        with needing_extra("ckks"):
            import tenseal
        self.sent_bytes = 0
        context = tenseal.context(
            tenseal.SCHEME_TYPE.CKKS, CKKS_DEGREE, coeff_mod_bit_sizes=[60, 40, 60]
        )
        context.global_scale = 2**40
        self._encrypt = functools.partial(tenseal.ckks_vector, context)

    def sum(self, votes: Votes, bits: int) -> Votes:
        total, slots = [], CKKS_DEGREE // 2
        for start in range(0, votes.shape[1], slots):
            vectors = [self._encrypt(row[start : start + slots].tolist()) for row in votes]
            self.sent_bytes += sum(len(vector.serialize()) for vector in vectors)
            total += sum(vectors[1:], start=vectors[0]).decrypt()
        return np.round(total) if votes.dtype.kind == "u" else np.array(total)


CHANNELS: dict[str, Callable[[], Channel]] = {
    "none": Unencrypted,
    "paillier": PackedPaillier,
    "paillier-per-coordinate": PaillierPerCoordinate,
    "ckks": Ckks,
}
