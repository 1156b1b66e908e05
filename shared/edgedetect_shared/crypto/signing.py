"""Ed25519 signatures, with keys as plain bytes.

They come from libsodium, which takes a node on standby 5 MB less memory than `cryptography` does.
"""

import secrets

from nacl.exceptions import BadSignatureError
from nacl.signing import SigningKey, VerifyKey

from edgedetect_shared.crypto.hashing import CryptoError


def new_seed() -> bytes:
    return secrets.token_bytes(32)


class Signer:
    def __init__(self, seed: bytes) -> None:
        self._key = SigningKey(seed)
        self.public = bytes(self._key.verify_key)

    def sign(self, content: bytes) -> bytes:
        return self._key.sign(content).signature


def verify(public: bytes, signature: bytes, content: bytes) -> None:
    try:
        VerifyKey(public).verify(content, signature)
    except (BadSignatureError, ValueError) as error:
        raise CryptoError("bad signature") from error
