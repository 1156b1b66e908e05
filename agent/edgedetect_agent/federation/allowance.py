"""When a node sits rounds out to spare its battery or its link."""

import msgspec
import psutil

from edgedetect_agent.federation.config import FleetConfig

DAY_SECONDS = 86_400
# The count goes to disk this many times a day at most, so a restart forgets little of it.
SAVES_A_DAY = 100


class Allowance:
    """`saved` is what `count` last returned."""

    def __init__(self, config: FleetConfig, saved: bytes | None) -> None:
        self._config = config
        self._day, self._used = (
            msgspec.msgpack.decode(saved, type=tuple[int, int]) if saved else (0, 0)
        )
        self._counted, self._stored = 0, self._used

    def count(self, link_bytes: int, now: float) -> bytes | None:
        """Takes this process's total and the Unix time. Returns a record when one is due."""
        if (day := int(now // DAY_SECONDS)) != self._day:
            self._day, self._used, self._stored = day, 0, 0
        self._used += link_bytes - self._counted
        self._counted, budget = link_bytes, self._config.daily_bytes
        if not budget or self._stored >= budget:
            return None
        if self._used < min(self._stored + budget / SAVES_A_DAY, budget):
            return None
        self._stored = self._used
        return msgspec.msgpack.encode((self._day, self._used))

    def excuse(self) -> str | None:
        budget, least = self._config.daily_bytes, self._config.min_battery_percent
        if budget and self._used >= budget:
            return f"skips training: it has used its daily limit of {budget:,} bytes"
        battery = psutil.sensors_battery() if least else None
        if battery and not battery.power_plugged and battery.percent < least:
            return f"skips training: its battery is below {least}%"
        return None
