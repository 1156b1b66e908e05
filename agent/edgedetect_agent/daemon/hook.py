"""Hands each new incident to the operator's own program, as JSON on standard input."""

import json
import logging
import queue
import shutil
import subprocess
import sys
import threading
from typing import Any

from edgedetect_agent.config import HookConfig
from edgedetect_agent.incidents.incident import ANOMALY
from edgedetect_shared.errors import UserError

MAX_WAITING = 256

log = logging.getLogger(__name__)


class Hook:
    """One run at a time and no shell. `failures` counts those that failed or found no room."""

    def __init__(self, config: HookConfig) -> None:
        if shutil.which(config.command[0]) is None:
            raise UserError(
                f"hook.command: {config.command[0]} is not a program that this user may run. "
                "Give its full path, and each argument as an item of its own."
            )
        self.failures = 0
        self._config = config
        self._waiting: queue.Queue[dict[str, Any] | None] = queue.Queue()
        self._thread = threading.Thread(target=self._work, name="hook", daemon=True)
        self._thread.start()

    def send(self, event: dict[str, Any]) -> None:
        if self._waiting.qsize() >= MAX_WAITING:
            self.failures += 1
        elif self._config.anomalies or event["alert"]["category"] != ANOMALY:
            self._waiting.put(event)

    def stop(self) -> None:
        self._waiting.put(None)
        self._thread.join(self._config.timeout_seconds)

    def _work(self) -> None:
        while event := self._waiting.get():
            try:
                subprocess.run(
                    self._config.command,
                    input=(json.dumps(event) + "\n").encode(),
                    stdout=sys.stderr,
                    timeout=self._config.timeout_seconds,
                    check=True,
                )
            except (OSError, subprocess.SubprocessError) as error:
                self.failures += 1
                log.warning(f"The hook failed: {error}")
