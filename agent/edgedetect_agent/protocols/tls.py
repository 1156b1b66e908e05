"""The server name in a TLS ClientHello (RFC 8446, section 4.1.2, and RFC 6066).

Only lengths and the name itself are read, so a gap elsewhere in the hello does no harm.
"""

from edgedetect_agent.protocols.pieces import Pieces
from edgedetect_agent.protocols.text import host_name

_RECORD_HEADER_BYTES, _HANDSHAKE, _CLIENT_HELLO = 5, 22, 1
# Browsers send about twenty.
_EACH_EXTENSION = range(64)
_MAX_RECORDS = 64


def name_in_records(stream: bytes | Pieces) -> str | None:
    """As `name_in_hello`, for a TCP stream, in which the hello may be cut into several records."""
    head = stream[0:9]
    if len(head) < 9:
        return None
    if head[3] * 256 + head[4] >= 4 + head[7] * 256 + head[8]:
        return name_in_hello(stream, _RECORD_HEADER_BYTES)
    hello, position = Pieces(), 0
    for count in range(_MAX_RECORDS):
        header = stream[position : position + _RECORD_HEADER_BYTES]
        if len(header) < _RECORD_HEADER_BYTES or header[0] != _HANDSHAKE:
            break
        start = position + _RECORD_HEADER_BYTES
        position = start + int.from_bytes(header[3:])
        hello.add(start - (count + 1) * _RECORD_HEADER_BYTES, stream[start:position])
    return name_in_hello(hello, 0)


def name_in_hello(stream: bytes | Pieces, start: int) -> str | None:
    """The name; an empty one if the hello has none; or None if a part that is needed is missing."""
    try:
        if stream[start] != _CLIENT_HELLO:
            return None
        last = start + stream[start + 2] * 256 + stream[start + 3]
        # Past the session's id, the cipher suites and the compression methods.
        position = start + 39 + stream[start + 38]
        position += 2 + stream[position] * 256 + stream[position + 1]
        position += 3 + stream[position]
        for _ in _EACH_EXTENSION:
            if position > last:
                break
            # The server name is the extension of type 0.
            if not (stream[position + 1] or stream[position]):
                length = stream[position + 2] * 256 + stream[position + 3]
                entry = stream[position + 4 : position + 4 + length]
                if len(entry) < length:
                    return None
                return host_name(entry[5 : 5 + entry[3] * 256 + entry[4]]) if length > 5 else ""
            position += 4 + stream[position + 2] * 256 + stream[position + 3]
    except IndexError:
        return None
    return ""
