"""Capture files and standard input, gzipped or not."""

import gzip
import logging
import os
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from io import BufferedIOBase
from pathlib import Path

from edgedetect_agent.capture import pcap, pcapng
from edgedetect_agent.capture.frames import PADDING, Frames
from edgedetect_shared.errors import UserError
from edgedetect_shared.system.memory import keep_freed_memory
from edgedetect_shared.system.progress import progress_bar

STANDARD_INPUT = Path("-")
# Enough frames to spread the cost of each NumPy call, few enough to stay in the cache.
CHUNK_BYTES = 1 << 20
# A smaller file is read before a progress bar would have been of use.
LONG_FILE_BYTES = 20 << 20

log = logging.getLogger(__name__)


def read_frames(path: Path, chunk_bytes: int = CHUNK_BYTES) -> Generator[Frames, None, None]:
    """Every frame up to the end, or with a warning up to where the file is cut or damaged."""
    name = "Standard input" if path == STANDARD_INPUT else str(path)
    count = 0
    keep_freed_memory()
    with _open(path) as stream, _showing_progress(stream, path.name) as show:
        try:
            for frames in _parse(_chunks(stream, chunk_bytes), name):
                count += len(frames)
                show()
                yield frames
        except pcap.DamageError as error:
            log.warning(
                f"Warning: {name} has {error}. The {count:,} packets before that were read."
            )


def check_readable(paths: Iterable[Path]) -> None:
    """Lets a command refuse a wrong file before it starts on those ahead of it."""
    for path in paths:
        if path != STANDARD_INPUT and not (path.is_fifo() or path.is_char_device()):
            with _open(path) as stream:
                _parser_for(b"".join(next(_chunks(stream, 4))), str(path))


@contextmanager
def _open(path: Path) -> Iterator[BufferedIOBase]:
    with ExitStack() as stack:
        try:
            source = 0 if path == STANDARD_INPUT else path
            file = stack.enter_context(open(source, "rb", closefd=source is path))
        except OSError as error:
            raise UserError(
                f"Cannot read {path}: {error.strerror}. "
                "Name a pcap or pcapng file that you may read."
            ) from error
        yield gzip.GzipFile(fileobj=file) if file.peek(1).startswith(b"\x1f") else file


@contextmanager
def _showing_progress(stream: BufferedIOBase, name: str) -> Iterator[Callable[[], None]]:
    descriptor = stream.fileno()
    if (size := os.fstat(descriptor).st_size) < LONG_FILE_BYTES:
        yield lambda: None
        return
    with progress_bar(name, size) as update:
        yield lambda: update(completed=os.lseek(descriptor, 0, os.SEEK_CUR))


def _chunks(stream: BufferedIOBase, size: int) -> Iterator[list[bytes]]:
    # Gathered from small reads: a large one would drop what it had inflated when gzip fails.
    pieces: list[bytes] = []
    room = size
    try:
        while True:
            pieces.append(stream.read1(room))
            if not pieces[-1]:
                break
            if not (room := room - len(pieces[-1])):
                yield pieces
                pieces, room = [], size
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        yield pieces
        raise pcap.DamageError("compressed data that is cut off or damaged") from error
    yield pieces


def _parse(chunks: Iterator[list[bytes]], name: str) -> Iterator[Frames]:
    parser: pcap.PcapParser | pcapng.PcapngParser | None = None
    rest = b""
    for pieces in chunks:
        parser = parser or _parser_for(b"".join(pieces)[:4], name)
        data, position = b"".join((rest, *pieces, PADDING)), 0
        # Without this, the chunk would be in memory twice while its packets are examined.
        pieces.clear()
        while True:
            frames, reached = parser.parse(data, position)
            if frames:
                yield frames
            if reached == position:
                break
            position = reached
        rest = data[position : -len(PADDING)]
    if rest:
        raise pcap.DamageError("its last packet cut off")


def _parser_for(magic: bytes, name: str) -> pcap.PcapParser | pcapng.PcapngParser:
    if magic == pcapng.MAGIC:
        return pcapng.PcapngParser()
    if magic in pcap.MAGICS:
        return pcap.PcapParser(magic)
    raise UserError(
        f"{name} is {'not a capture' if magic else 'empty, so not a capture'}. Give a pcap or "
        "pcapng file, plain or gzipped; `editcap -F pcapng` converts other capture formats."
    )
