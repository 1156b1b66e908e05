"""The demo's fleet."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from edgedetect_console.page.login_links import LoginLinks
from edgedetect_console.page.password import PASSWORD_FILE
from edgedetect_lab.demo.local_fleet import PATIENCE_SECONDS, LocalFleet
from edgedetect_lab.demo.processes import free_port
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.protocol.roster import AGGREGATOR

# Nothing is lost on loopback, so a slow answer is only a busy processor.
SCHEDULE = {"wake_on_labels": False, "retry_seconds": 60, "silent_seconds": PATIENCE_SECONDS}


class DemoFleet(LocalFleet):
    """Its agents read a capture each, and its aggregator serves the page."""

    def __init__(self, folder: Path, sites: Sequence[str], model: Model) -> None:
        super().__init__(folder, sites, model, name="demo", tls=False)
        self._page = f"127.0.0.1:{free_port()}"

    @property
    def page_url(self) -> str:
        return f"http://{self._page}/"

    def login_link(self) -> str:
        links = LoginLinks(self.state_dir(AGGREGATOR))
        self.processes.wait_until(links.serving, "the page", PATIENCE_SECONDS)
        return links.make(self.page_url.rstrip("/"))

    @property
    def page_password(self) -> str:
        return (self.state_dir(AGGREGATOR) / PASSWORD_FILE).read_text().strip()

    def capture(self, site: str) -> Path:
        return self.folder / f"{site}.pcap"

    def shard(self, site: str) -> Path:
        return self.folder / f"{site}.npz"

    def aggregator_config(self) -> dict[str, Any]:
        return {"training": SCHEDULE, "page": {"listen": self._page}}

    def agent_config(self, site: str) -> dict[str, Any]:
        shard = {"shard": self.shard(site).name} if self.shard(site).exists() else {}
        capture = {"files": [self.capture(site).name]}
        return {"capture": capture, "fleet": {"page_labels": True, **shard}}

    def has_read(self, site: str) -> bool:
        return any(line.startswith("Read ") for line in self.processes.log(site).splitlines())
