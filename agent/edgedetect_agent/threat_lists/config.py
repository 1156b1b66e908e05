"""Where a threat list comes from."""

from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

# Each list costs a search for every name and every flow.
MAX_LISTS = 16
FOLDER = "threat-lists"


class ThreatListConfig(msgspec.Struct, frozen=True, kw_only=True):
    file: Path | None = None
    url: Annotated[str, Meta(max_length=2000)] | None = None
    name: Annotated[str, Meta(min_length=1, max_length=64)] | None = None
    renew_hours: Annotated[float, Meta(ge=0.25, le=720)] = 24

    def __post_init__(self) -> None:
        if (self.file is None) == (self.url is None):
            raise ValueError("give either a file or a url")
        if self.url is not None:
            parts = urlsplit(self.url)
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError("a url must begin with https:// or http://")
            if parts.username is not None:
                raise ValueError(
                    "a url cannot contain a user name. Download such a list yourself, and give "
                    "its file"
                )

    @property
    def title(self) -> str:
        """For logs and incidents. It leaves out most of a URL, which may hold an access key."""
        if self.name or self.file:
            return self.name or Path(self.file or "").name
        parts = urlsplit(self.url or "")
        last = PurePosixPath(parts.path)
        return f"{parts.hostname}/{last.name}" if last.suffix else str(parts.hostname)

    def copy_in(self, state_dir: Path) -> Path:
        """Where its last good copy is kept."""
        source = self.url or str(Path(self.file or "").absolute())
        digest = sha256(source.encode(errors="surrogateescape")).hexdigest()
        return state_dir / FOLDER / f"{digest[:16]}.npz"
