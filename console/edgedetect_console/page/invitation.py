"""What `edgedetect page` prints for each page that runs on this host."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from edgedetect_agent.config import SYSTEM_CONFIG, agent_config, installed_config
from edgedetect_aggregator.config import AggregatorConfig
from edgedetect_console.page.certificate import fingerprint
from edgedetect_console.page.login_links import VALID_SECONDS, LoginLinks, Serving
from edgedetect_console.page.password import PASSWORD_FILE
from edgedetect_shared.errors import UserError
from edgedetect_shared.system.config import load_config, read_yaml

INSTALLED_AGGREGATOR = Path("/var/lib/edgedetect-aggregator")


def state_folders(config: Path | None, state_dir: Path | None) -> list[Path]:
    if state_dir:
        return [state_dir]
    if not config:
        installed = [installed_config(None).state_dir]
        return installed + [INSTALLED_AGGREGATOR] * (os.geteuid() == 0)
    # Only the aggregator's config names a bundle at its top level.
    if isinstance(document := read_yaml(config), dict) and "bundle" in document:
        return [load_config(config, AggregatorConfig).state_dir]
    return [agent_config(config).state_dir]


def invitations(folders: Sequence[Path], patience: float) -> list[str]:
    deadline = time.monotonic() + patience
    while not (running := {each: page for each in folders if (page := _serving(each))}):
        if time.monotonic() >= deadline:
            raise UserError(
                f"No page is running with the state folder {' or '.join(map(str, folders))}. "
                "Start the daemon, and give this command the same --config or --state-dir; for "
                "an installed service, run it with sudo. An agent has a page only if its config, "
                f"such as {SYSTEM_CONFIG}, sets page.listen."
            )
        time.sleep(0.2)
    return [invitation(folder, serving) for folder, serving in running.items()]


def _serving(state_dir: Path) -> Serving | None:
    try:
        return LoginLinks(state_dir).serving()
    except PermissionError:
        raise UserError(f"No permission to open {state_dir}. Run this with sudo.") from None


def invitation(state_dir: Path, serving: Serving) -> str:
    lines = [
        f"The page is at {serving.url}/",
        f"This link logs you in once, within the next {VALID_SECONDS // 60} minutes:",
        f"  {LoginLinks(state_dir).make(serving.url)}",
    ]
    if (password := state_dir / PASSWORD_FILE).exists():
        lines.append(f"Unless the config names another, the password is in {password}.")
    if serving.self_signed:
        lines += [
            "The page made its own certificate, so your browser will warn you at the first visit. "
            "Continue only if it shows this SHA-256 fingerprint:",
            f"  {fingerprint(state_dir)}",
        ]
    return "\n".join(lines)
