"""The classic pcap format."""

import struct

import numpy as np

from edgedetect_agent.batches.arrays import SECOND
from edgedetect_agent.capture.frames import PADDING, Frames, gather, layout

# libpcap stops at 256 KB and merged segments at 512 KB; a longer record is damage.
MAX_RECORD_BYTES = 16 << 20
_FILE_HEADER_BYTES = 24
# By magic number: time stamp units in a microsecond, and the size of a record's header.
_VARIANTS = {0xA1B2C3D4: (1, 16), 0xA1B23C4D: (1000, 16), 0xA1B2CD34: (1, 24)}
MAGICS = {
    struct.pack(f"{order}I", magic): (order, *variant)
    for magic, variant in _VARIANTS.items()
    for order in "<>"
}


class DamageError(Exception):
    """The rest of the file cannot be read. The message completes "it has ..."."""


class PcapParser:
    def __init__(self, magic: bytes) -> None:
        order, self._units, self._header_bytes = MAGICS[magic]
        word = f"{order}u4"
        self._header = layout(
            16, seconds=(word, 0), fraction=(word, 4), captured=(word, 8), length=(word, 12)
        )
        self._captured = struct.Struct(f"{order}8xI").unpack_from
        self._link_field = struct.Struct(f"{order}20xI").unpack_from
        self._link_type: int | None = None

    def parse(self, data: bytes, position: int) -> tuple[Frames | None, int]:
        """The whole records from `position` on, and where they end. `data` ends with PADDING."""
        end = len(data) - len(PADDING)
        if self._link_type is None:
            if end < _FILE_HEADER_BYTES:
                return None, position
            self._link_type = self._link_field(data)[0] & 0xFFFF
            return None, _FILE_HEADER_BYTES
        captured, header_bytes = self._captured, self._header_bytes
        if position + header_bytes <= end and captured(data, position)[0] > MAX_RECORD_BYTES:
            raise DamageError("a packet of impossible length")
        positions = []
        while (following := position + header_bytes + captured(data, position)[0]) <= end:
            positions.append(position)
            position = following
        if not positions:
            return None, position
        offsets = np.fromiter(positions, np.int64, len(positions))
        headers = gather(data, self._header, offsets)
        frames = Frames(
            data,
            start=offsets + header_bytes,
            captured=headers["captured"].astype(np.int64),
            wire_length=headers["length"].astype(np.int64),
            time=headers["seconds"].astype(np.int64) * SECOND + headers["fraction"] // self._units,
            link_type=np.full(len(offsets), self._link_type),
        )
        return frames, position
