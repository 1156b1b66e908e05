"""The hash that signatures and proofs are made over. It needs no big-integer library."""

import hashlib


class CryptoError(ValueError):
    """A ciphertext, proof, signature or sum that does not check out."""


def digest(purpose: str, *parts: bytes) -> bytes:
    """SHA-256 over length-prefixed parts, so that no two lists of parts hash alike."""
    state = hashlib.sha256()
    for part in (f"EdgeDetect {purpose}".encode(), *parts):
        state.update(len(part).to_bytes(8))
        state.update(part)
    return state.digest()
