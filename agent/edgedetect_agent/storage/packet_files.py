"""Each incident's small capture, as a file in a folder of bounded size."""

import time
from pathlib import Path

from edgedetect_agent.incidents.incident import Incident
from edgedetect_shared.errors import UserError
from edgedetect_shared.system.outputs import OutputKind

EXPORT = OutputKind("the packets of an incident", rb"\n\r\r\n.{24}EdgeDetect")


class PacketFiles:
    def __init__(self, state_dir: Path) -> None:
        self._folder = state_dir / "packets"

    def save(self, incident: Incident, capture: bytes) -> None:
        """It is not synced: a capture that a power cut damages is not worth wear on the card."""
        self._folder.mkdir(mode=0o700, exist_ok=True)
        draft = self._folder / "draft"
        draft.write_bytes(capture)
        draft.replace(self._path(incident))

    def has(self, incident: Incident) -> bool:
        return self._path(incident).exists()

    def read(self, incident: Incident) -> bytes:
        try:
            return self._path(incident).read_bytes()
        except FileNotFoundError:
            raise UserError(
                f"No packets are stored for incident {incident.id}. An incident's packets are "
                "stored only if they were still in memory when it was raised. They are deleted "
                "after `devices.keep_days`, or sooner if `capture.evidence_mb` is used up."
            ) from None

    def trim(self, max_bytes: int, keep_days: int) -> None:
        """Delete the captures that are too old, and the oldest of those that do not fit."""
        files = [(path, path.stat()) for path in self._folder.glob("*.pcapng")]
        oldest = time.time() - keep_days * 86_400
        for path, status in sorted(files, key=lambda each: -each[1].st_mtime_ns):
            max_bytes -= max(status.st_size, status.st_blocks * 512)
            if max_bytes < 0 or status.st_mtime < oldest:
                path.unlink()

    def _path(self, incident: Incident) -> Path:
        # With the time, since a new store numbers its incidents from 1 again.
        return self._folder / f"{incident.id}-{incident.raised}.pcapng"
