"""Checks what many ciphertexts decrypt to, by decrypting one random combination of them.

The weights come from a hash of the claimed plaintexts, so nobody knows them before making the
claim. If any claimed plaintext is wrong, the combination matches with a chance of 2**-128.
"""

from collections.abc import Mapping, Sequence

from gmpy2 import mpz

from edgedetect_shared.crypto.numbers import (
    CryptoError,
    challenges,
    digest,
    join,
    product_of_powers,
)
from edgedetect_shared.crypto.threshold import Share, ThresholdKey


class Folding:
    """`claim` must be a hash that fixes every claimed plaintext."""

    def __init__(self, key: ThresholdKey, ciphertexts: Sequence[mpz], claim: bytes) -> None:
        self._key = key
        seed = digest("folding", key.fingerprint, join(ciphertexts, key.public.width), claim)
        self._weights = challenges(seed, len(ciphertexts))
        self._ciphertext = self.fold(ciphertexts)

    def fold(self, values: Sequence[mpz]) -> mpz:
        """Folding a holder's partial decryptions gives that of the folded ciphertext."""
        return product_of_powers(values, self._weights, self._key.public.square)

    def prove(self, share: Share, folded: mpz) -> bytes:
        return share.prove(self._key, [self._ciphertext], [folded])

    def verify(self, index: int, folded: mpz, proof: bytes) -> None:
        """Raises CryptoError unless holder `index` made `folded` with its own share."""
        self._key.verify_partial(index, [self._ciphertext], [folded], proof)

    def check(self, verified: Mapping[int, mpz], plaintexts: Sequence[mpz]) -> None:
        """Raises CryptoError unless a quorum's folded partial decryptions confirm the claim."""
        (found,) = self._key.combine({index: [folded] for index, folded in verified.items()})
        claimed = sum(a * b for a, b in zip(self._weights, plaintexts, strict=True))
        if found != claimed % self._key.public.n:
            raise CryptoError("the counts are not what the sum decrypts to")
