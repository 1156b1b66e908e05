"""The signed frame around every message: a version byte, then [author, body, signature]."""

import msgspec

from edgedetect_shared.crypto.hashing import digest
from edgedetect_shared.crypto.signing import Signer

PROTOCOL_VERSION = 1


def signed_frame(fleet: bytes, author: str, signer: Signer, body: object) -> bytes:
    content = msgspec.msgpack.encode(body)
    signature = signer.sign(statement(fleet, author, content))
    return bytes([PROTOCOL_VERSION]) + msgspec.msgpack.encode((author, content, signature))


def statement(fleet: bytes, author: str, content: bytes) -> bytes:
    """What the author signs."""
    return digest(f"message {PROTOCOL_VERSION}", fleet, author.encode(), content)
