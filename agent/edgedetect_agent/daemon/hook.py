"""Hands each new incident to the operator's own program, as JSON on standard input."""

import json
import logging
import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
from typing import Any

from edgedetect_agent.config import HookConfig
from edgedetect_agent.detectors.habits import ANOMALY
from edgedetect_shared.errors import UserError

MAX_WAITING = 256

log = logging.getLogger(__name__)


def check_program(config: HookConfig) -> None:
    if shutil.which(config.command[0]) is None:
        raise UserError(
            f"hook.command: {config.command[0]} is not a program that this user may run. Give its "
            "full path, and give each argument as a separate list item."
        )


class Hook:
    """One run at a time and no shell. `failures` counts those that failed or found no room."""

    def __init__(self, config: HookConfig) -> None:
        check_program(config)
        self.failures = 0
        self._config = config
        self._waiting: queue.Queue[dict[str, Any] | None] = queue.Queue()
        self._thread = threading.Thread(target=self._work, name="hook", daemon=True)
        self._thread.start()

    def send(self, event: dict[str, Any]) -> None:
        if self._waiting.qsize() >= MAX_WAITING:
            self.failures += 1
        elif self._config.anomalies or event["alert"]["category"] != ANOMALY.category.name:
            self._waiting.put(event)

    def stop(self) -> None:
        self._waiting.put(None)
        self._thread.join(self._config.timeout_seconds)

    def _work(self) -> None:
        while event := self._waiting.get():
            try:
                self._run((json.dumps(event) + "\n").encode())
            except (OSError, subprocess.SubprocessError) as error:
                self.failures += 1
                log.warning(f"The hook failed: {error}")

    def _run(self, line: bytes) -> None:
        command = self._config.command
        # In a group of its own, so that a script's hanging children end with it.
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=sys.stderr, start_new_session=True
        ) as process:
            try:
                process.communicate(line, self._config.timeout_seconds)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                raise
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
