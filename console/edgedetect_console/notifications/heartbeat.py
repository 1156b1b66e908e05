"""Fetches a URL at a steady pace, so that an outside service notices when this host dies."""

import logging
import math
import time
from collections.abc import Callable
from http.client import HTTPException
from urllib.request import Request, urlopen

from edgedetect_aggregator.view import View
from edgedetect_shared.system.console_config import NotifyConfig

log = logging.getLogger(__name__)

TIMEOUT_SECONDS, RETRY_SECONDS = 10, 30


class HeartbeatSender:
    def __init__(
        self, config: NotifyConfig, view: View, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._config, self._view, self._clock = config, view, clock
        self._due, self._failing = -math.inf, False

    def step(self) -> None:
        if self._clock() < self._due or not self._view.is_working:
            return
        failed, pause = not self._fetch(), self._config.heartbeat_seconds
        if self._failing and not failed:
            log.info("notify.heartbeat_url answers again.")
        self._failing = failed
        self._due = self._clock() + (min(pause, RETRY_SECONDS) if failed else pause)

    def _fetch(self) -> bool:
        request = Request(str(self._config.heartbeat_url), headers={"User-Agent": "EdgeDetect"})
        try:
            urlopen(request, timeout=TIMEOUT_SECONDS).close()
        except (OSError, HTTPException, ValueError) as error:
            if not self._failing:
                # The URL is a secret, and the text of some errors would quote it.
                reason = getattr(error, "reason", type(error).__name__)
                log.warning(
                    "Could not fetch notify.heartbeat_url: %s. This will be tried again.", reason
                )
            return False
        return True
