"""Sums the clients' values, and counts the bytes that they upload."""

import numpy as np

from edgedetect_shared.learning.interfaces import FLOAT_BITS, Votes
from edgedetect_shared.protocol.baselines import CIPHERS, Unencrypted
from edgedetect_shared.protocol.ciphers import SumShape


class Channel:
    def __init__(self, cipher: str, key_bits: int = 2048) -> None:
        self._cipher, self.sent_bytes = CIPHERS[cipher].generate(key_bits), 0

    def sum(self, votes: Votes, bits: int) -> Votes:
        """Add up one row of values from each client; a value has so many bits."""
        cipher, (senders, length) = self._cipher, votes.shape
        if isinstance(cipher, Unencrypted):  # Turning each row into bytes would only cost time.
            self.sent_bytes += senders * -(-length * bits // 8)
            return np.asarray(votes.sum(axis=0, dtype=np.float64))
        shape = SumShape(length, FLOAT_BITS if votes.dtype.kind == "f" else bits, senders)
        sent = [cipher.encrypt(row, shape, b"") for row in votes]
        self.sent_bytes += sum(map(cipher.size, sent))
        return cipher.sum([cipher.read_own(parts, shape) for parts in sent], shape)
