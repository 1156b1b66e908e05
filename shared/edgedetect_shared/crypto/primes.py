"""The search for safe primes."""

from collections.abc import Callable
from functools import cache
from math import isqrt

import numpy as np
from gmpy2 import is_prime, mpz, next_prime, powmod

from edgedetect_shared.crypto.numbers import random_bits

# Sieving this far leaves about a thousand candidates to test for one 1024-bit safe prime.
SIEVE_LIMIT = 1 << 19
WINDOW = 1 << 19
MILLER_RABIN_ROUNDS = 64


@cache
def _odd_primes() -> list[int]:
    prime = np.ones(SIEVE_LIMIT, dtype=bool)
    for factor in range(2, isqrt(SIEVE_LIMIT) + 1):
        prime[factor * factor :: factor] = False
    return [int(number) for number in np.flatnonzero(prime) if number > 2]


def safe_prime(bits: int, on_candidate: Callable[[], object] = lambda: None) -> mpz:
    """A random prime 2q + 1 with q prime. Its top two bits are set, so products keep their size."""
    while True:
        start = random_bits(bits - 1) | (3 << (bits - 3)) | 1
        alive = np.ones(WINDOW, dtype=bool)
        for small in _odd_primes():
            # Candidate i is q = start + 2i. Strike it where `small` divides q, or 2q + 1.
            rest, half = int(start % small), (small + 1) // 2
            alive[-rest * half % small :: small] = False
            alive[(-half - rest) * half % small :: small] = False
        for index in np.flatnonzero(alive).tolist():
            on_candidate()
            q = start + 2 * index
            p = 2 * q + 1
            # Pocklington: once q is prime, this one Fermat test proves that p is.
            if powmod(2, p - 1, p) == 1 and is_prime(q, MILLER_RABIN_ROUNDS):
                return p


def quick_prime(bits: int) -> mpz:
    """Not a safe one, so only for keys that protect nothing. Two multiply to twice the bits."""
    return next_prime(random_bits(bits) | (3 << (bits - 2)))
