"""What the kernel knows of this board and of a process on it. What it lacks is left out."""

from contextlib import suppress
from pathlib import Path

from edgedetect_agent.power.sensors import SYSFS

# Of the firmware's flags, those that hold now: low voltage, a capped clock, throttling, heat.
_THROTTLED_NOW = 0xF


class Board:
    def __init__(self, sysfs: Path = SYSFS) -> None:
        self._sysfs = sysfs
        self._temperature = next(iter(sorted(sysfs.glob("class/thermal/thermal_zone*/temp"))), None)
        self._throttled = next(sysfs.glob("devices/platform/soc*/*firmware/get_throttled"), None)

    def condition(self) -> dict[str, float]:
        found: dict[str, float] = {}
        with suppress(OSError, ValueError):
            if self._temperature:
                found["temperature_celsius"] = int(self._temperature.read_text()) / 1000
        with suppress(OSError, ValueError):
            if self._throttled:
                flags = int(self._throttled.read_text(), 16)
                found["throttled"] = int(flags & _THROTTLED_NOW != 0)
        return found

    def description(self) -> dict[str, str]:
        found = {}
        for name, path in (
            ("board", "firmware/devicetree/base/model"),
            ("governor", "devices/system/cpu/cpu0/cpufreq/scaling_governor"),
        ):
            with suppress(OSError):
                found[name] = (self._sysfs / path).read_text().strip("\0\n")
        return found


def resident(pid: int) -> dict[str, int]:
    """From the kernel, which alone knows the peak."""
    kinds = {"VmRSS:": "resident", "VmHWM:": "peak"}
    try:
        lines = [line.split() for line in Path(f"/proc/{pid}/status").read_text().splitlines()]
    except OSError:
        return {}
    return {kinds[line[0]]: int(line[1]) * 1024 for line in lines if line[0] in kinds}
