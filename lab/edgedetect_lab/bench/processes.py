"""Running a contestant as a process, and what that cost."""

import json
import platform
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from edgedetect_shared.errors import UserError

EDGEDETECT = (sys.executable, "-m", "edgedetect")
# A child inherits its parent's peak memory, so a parent as small as can be starts the contestant.
_LAUNCHER = """
import os, sys
_, status, used = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
print("\\n", used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e6)
sys.exit(status != 0)
"""


class BenchmarkFigure(NamedTuple):
    work: str
    contestant: str
    value: float
    unit: str


class Cost(NamedTuple):
    """CPU time is that of all its processes; memory is the peak of the largest."""

    cpu_seconds: float
    peak_mb: float
    output: str


def run(command: Sequence[str | Path]) -> Cost:
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *command]
    result = subprocess.run(launch, capture_output=True, text=True, check=False)
    if result.returncode:
        raise UserError(f"{command[0]} failed: {' '.join(result.stderr.splitlines()[-1:])}")
    output, _, used = result.stdout.rstrip().rpartition("\n")
    cpu_seconds, peak_mb = map(float, used.split())
    return Cost(cpu_seconds, peak_mb, output)


class Peers:
    """The peers that one interpreter has installed."""

    def __init__(self, python: Path | None = None) -> None:
        self._python = str(python or sys.executable)
        self.programs = Path(self._python).absolute().parent

    def has(self, module: str) -> bool:
        probe = f"import importlib.util as u, sys; sys.exit(not u.find_spec({module!r}))"
        return subprocess.run([self._python, "-c", probe], check=False).returncode == 0

    def command(self, script: str, *arguments: object) -> list[str]:
        path = Path(__file__).with_name("peers") / f"{script}.py"
        return [self._python, "-P", str(path), *map(str, arguments)]

    def ask(self, script: str, *arguments: object) -> Any:
        """What the script prints as JSON."""
        return json.loads(run(self.command(script, *arguments)).output)


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.lower().startswith("model")]
    processor = max(names, key=len, default=platform.machine())
    return f"{processor}, {psutil.cpu_count()} cores, Python {platform.python_version()}"
