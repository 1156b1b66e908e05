"""The CSV of `--flows`. A restart adds to it, and a disk that it fills does not end detection."""

import logging
import os
from contextlib import suppress
from itertools import count
from pathlib import Path

from edgedetect_agent.batches.arrays import Records
from edgedetect_agent.flows.export import HEADER, FlowWriter
from edgedetect_shared.system import outputs

log = logging.getLogger(__name__)


class FlowLog:
    def __init__(self, path: Path) -> None:
        outputs.FLOWS.check(path)
        opening = _opening(path)
        self._file = path.open("a", buffering=1)
        self._writer = FlowWriter(self._file, opening)
        self.add_names = self._writer.names.add

    def write(self, flows: Records) -> None:
        if self._file.closed:
            return
        try:
            self._writer.write(flows)
        except OSError as error:
            log.error(
                f"Detection continues, but no more flows can be written to {self._file.name}: "
                f"{error.strerror}."
            )
            self.close()

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


def _opening(path: Path) -> str:
    """What must come before the next row. A file with other columns is moved aside."""
    if not path.is_file() or not path.stat().st_size:
        return HEADER
    with path.open("rb") as file:
        if file.read(len(HEADER)) == HEADER.encode():
            file.seek(-1, os.SEEK_END)
            # A power cut may have left half a row.
            return "" if file.read() == b"\n" else "\n"
    aside = next(name for n in count(1) if not (name := Path(f"{path}.{n}")).exists())
    path.rename(aside)
    log.warning(
        f"{path} has different columns from those that this release writes, so it was renamed to "
        f"{aside}."
    )
    return HEADER
