"""The settings for the page, notifications and Home Assistant, which both daemons take.

docs/monitoring.md describes each key.
"""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta

from edgedetect_shared.system.listening import ListenConfig


def _is_web_address(text: str) -> bool:
    url = urlsplit(text)
    return url.scheme in ("http", "https") and bool(url.hostname)


class PageConfig(ListenConfig, frozen=True, kw_only=True):
    listen: str = "127.0.0.1:8780"
    password_file: Path | None = None
    url: str | None = None
    behind_proxy: bool = False
    cert_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.url and not (
            _is_web_address(self.url)
            and self.url.rstrip("/").endswith(f"//{urlsplit(self.url).netloc}")
        ):
            raise ValueError("url must be a host with no path, such as https://fleet.example.org")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file needs the cert_file that belongs to it")

    @property
    def speaks_tls(self) -> bool:
        return bool(self.cert_file) or not (self.address.is_loopback or self.behind_proxy)


class NotifyConfig(msgspec.Struct, frozen=True, kw_only=True):
    urls: Annotated[tuple[str, ...], Meta(max_length=32)] = ()
    anomalies: bool = False
    pause_seconds: Annotated[float, Meta(ge=0.1, le=86_400)] = 60
    weekly_digest: bool = False
    heartbeat_url: str | None = None
    heartbeat_seconds: Annotated[float, Meta(ge=1, le=86_400)] = 300

    def __post_init__(self) -> None:
        if self.heartbeat_url and not _is_web_address(self.heartbeat_url):
            raise ValueError("heartbeat_url must begin with https:// or http://")
        if self.weekly_digest and not self.urls:
            raise ValueError("weekly_digest needs at least one receiver under urls")


class HomeAssistantConfig(msgspec.Struct, frozen=True, kw_only=True):
    host: Annotated[str, Meta(min_length=1)]
    port: Annotated[int, Meta(ge=1, le=65_535)] | None = None
    tls: bool = True
    ca_file: Path | None = None
    username: str | None = None
    password: str | None = None
    discovery_prefix: Annotated[str, Meta(pattern=r"\A[\w-]+(/[\w-]+)*\Z")] = "homeassistant"


class ConsoleConfig(msgspec.Struct, frozen=True, kw_only=True):
    """The part of a daemon's config that the console needs."""

    state_dir: Path
    page: PageConfig = PageConfig()
    notify: NotifyConfig = NotifyConfig()
    home_assistant: HomeAssistantConfig | None = None

    @property
    def is_wanted(self) -> bool:
        sends = self.notify.urls or self.notify.heartbeat_url or self.home_assistant
        return bool(self.page.enabled or sends)
