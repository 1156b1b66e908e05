"""Writes that a power cut leaves either whole or undone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO


def write_durably(path: Path, content: bytes, mode: int = 0o644) -> None:
    """Replace the file in one step, and return only when the disk has it."""
    with replacing(path, mode) as file:
        file.buffer.write(content)


@contextmanager
def replacing(path: Path, mode: int = 0o644) -> Iterator[TextIO]:
    """A file that takes the place of `path` only if the block ends without an error."""
    # Imported late: with the compressors that it loads, it takes a megabyte that few callers need.
    import tempfile

    try:
        descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    except OSError as error:
        error.filename = str(path)
        raise
    temporary = Path(name)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            os.fchmod(descriptor, mode)
            yield file
            file.flush()
            os.fsync(descriptor)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def erase(path: Path) -> None:
    """Delete a secret, and overwrite it if its mode allows. Flash memory may still keep a copy."""
    try:
        file = path.open("r+b")
    except PermissionError:
        path.unlink()
        return
    with file:
        # If it cannot be deleted, it must stay whole.
        path.unlink()
        file.write(bytes(os.fstat(file.fileno()).st_size))
        file.flush()
        os.fsync(file.fileno())
