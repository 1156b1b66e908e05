"""Signs messages, and checks who signed one and whether its author may send that kind."""

from dataclasses import dataclass

import msgspec

from edgedetect_shared.crypto.numbers import CryptoError, digest
from edgedetect_shared.crypto.signing import Signer, verify
from edgedetect_shared.protocol.constants import MAX_MESSAGE_BYTES as MAX_MESSAGE_BYTES
from edgedetect_shared.protocol.frame import PROTOCOL_VERSION, signed_frame, statement
from edgedetect_shared.protocol.messages import Body, FromAggregator, FromNode, FromOperator
from edgedetect_shared.protocol.roster import AGGREGATOR, OPERATOR, Name, Roster

_FRAME = msgspec.msgpack.Decoder(tuple[Name, bytes, bytes])
_BODIES: dict[str, msgspec.msgpack.Decoder[Body]] = {
    OPERATOR: msgspec.msgpack.Decoder(FromOperator),
    AGGREGATOR: msgspec.msgpack.Decoder(FromAggregator),
}
_NODE_BODIES: msgspec.msgpack.Decoder[Body] = msgspec.msgpack.Decoder(FromNode)
_UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
# Room for the frame around a body, and for a few fields that a later release may add.
_MAX_BYTES_BEYOND_BODY = 1024


class RejectedError(Exception):
    """A peer broke the protocol. The text is one of a few fixed reasons, to count drops by."""


@dataclass(frozen=True)
class Signed:
    """A message whose signature held, and whose author may send its kind."""

    author: str
    body: Body
    payload: bytes

    @property
    def digest(self) -> bytes:
        return digest("payload", self.payload)

    @property
    def is_padded(self) -> bool:
        """Unknown fields are ignored, so the limits on the known ones do not bound the payload."""
        return len(self.payload) > len(msgspec.msgpack.encode(self.body)) + _MAX_BYTES_BEYOND_BODY


@dataclass(frozen=True)
class Identity:
    """One party of the fleet whose operator has the public key `fleet`."""

    name: str
    signer: Signer
    fleet: bytes

    def seal(self, body: Body) -> bytes:
        return signed_frame(self.fleet, self.name, self.signer, body)

    def open(self, payload: bytes, roster: Roster | None) -> Signed:
        """Without a roster, only the operator is known."""
        if len(payload) > MAX_MESSAGE_BYTES:
            raise RejectedError("oversized")
        if payload[:1] != bytes([PROTOCOL_VERSION]):
            raise RejectedError("another protocol version")
        try:
            author, content, signature = _FRAME.decode(payload[1:])
            verify(self._key_of(author, roster), signature, statement(self.fleet, author, content))
            return Signed(author, _BODIES.get(author, _NODE_BODIES).decode(content), payload)
        except _UNREADABLE as error:
            raise RejectedError("malformed") from error
        except CryptoError as error:
            raise RejectedError("bad signature") from error

    def _key_of(self, author: str, roster: Roster | None) -> bytes:
        if author == OPERATOR:
            return self.fleet
        if roster and author == AGGREGATOR:
            return roster.aggregator
        if roster and author in roster.nodes:
            return roster.nodes[author]
        raise RejectedError("not on the roster")
