"""Big integers: their bytes, hashes over them, and products of many powers."""

import hashlib
import heapq
import secrets
from collections.abc import Iterable, Sequence

from gmpy2 import mpz, powmod

from edgedetect_shared.crypto.hashing import CryptoError as CryptoError
from edgedetect_shared.crypto.hashing import digest as digest

CHALLENGE_BITS = 128


def random_bits(bits: int) -> mpz:
    return mpz(secrets.randbits(bits))


def random_below(limit: mpz) -> mpz:
    return mpz(secrets.randbelow(int(limit)))


def to_bytes(number: mpz, length: int | None = None) -> bytes:
    return int(number).to_bytes(length or (number.bit_length() + 7) // 8)


def from_bytes(content: bytes) -> mpz:
    return mpz(int.from_bytes(content))


def join(numbers: Iterable[mpz], width: int) -> bytes:
    return b"".join(to_bytes(number, width) for number in numbers)


def split(content: bytes, width: int) -> list[mpz]:
    return [from_bytes(content[at : at + width]) for at in range(0, len(content), width)]


def challenges(seed: bytes, count: int) -> list[mpz]:
    width = CHALLENGE_BITS // 8
    return split(hashlib.shake_256(seed).digest(width * count), width)


def product_of_powers(bases: Sequence[mpz], exponents: Sequence[mpz], modulus: mpz) -> mpz:
    """Bos and Coster's method, for public exponents: a^x b^y = a^(x mod y) (a^(x div y) b)^y."""
    heap = [(-exponent, base) for exponent, base in zip(exponents, bases, strict=True) if exponent]
    heapq.heapify(heap)
    while len(heap) > 1:
        largest, base = heapq.heappop(heap)
        second, other = heap[0]
        quotient, rest = divmod(-largest, -second)
        factor = base if quotient == 1 else powmod(base, quotient, modulus)
        heapq.heapreplace(heap, (second, other * factor % modulus))
        if rest:
            heapq.heappush(heap, (-rest, base))
    return powmod(heap[0][1], -heap[0][0], modulus) if heap else mpz(1)
