"""The opening of a byte stream, from pieces that come in any order and may leave gaps."""

from typing import overload

# Twice the largest hello that browsers send, and the usual limit of a server on a request's head.
MAX_STREAM_BYTES = 8192
# Chrome cuts its QUIC hello into some twenty frames and shuffles them.
MAX_PIECES = 64


class Pieces:
    """Read like bytes. A slice stops at the first gap, and a byte in a gap is an IndexError."""

    __slots__ = ("_runs", "added")

    def __init__(self) -> None:
        self.added = 0
        self._runs: list[tuple[int, bytes]] = []

    def add(self, offset: int, data: bytes) -> None:
        """Where pieces overlap, the one that starts earlier in the stream stands."""
        self.added += 1
        if offset >= MAX_STREAM_BYTES or self.added > MAX_PIECES:
            return
        pieces = sorted([*self._runs, (offset, data[: MAX_STREAM_BYTES - offset])])
        self._runs = runs = pieces[:1]
        for start, piece in pieces[1:]:
            earlier_start, earlier = runs[-1]
            if (overlap := earlier_start + len(earlier) - start) >= 0:
                runs[-1] = earlier_start, earlier + piece[overlap:]
            else:
                runs.append((start, piece))

    @overload
    def __getitem__(self, span: int) -> int: ...
    @overload
    def __getitem__(self, span: slice) -> bytes: ...
    def __getitem__(self, span: int | slice) -> int | bytes:
        if isinstance(span, int):
            return self[span : span + 1][0]
        for start, run in self._runs:
            if start <= span.start < start + len(run):
                return run[span.start - start : span.stop - start]
        return b""

    def opening(self) -> bytes:
        return self[0:MAX_STREAM_BYTES]
