"""A running agent, and two test hosts joined by one wire with no route out."""

import json
import os
import queue
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

from edgedetect_lab.bench.wire import Wire
from tests.conftest import unavailable

PATIENCE = 60


def wait_for(condition, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


class RunningAgent:
    def __init__(self, *arguments, prefix=(), env=None):
        command = [*prefix, sys.executable, "-m", "edgedetect", "agent", "--json", *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(map(str, command), env=os.environ | (env or {}), **pipes)
        self.alerts, self.log = queue.Queue(), []
        self._readers = [threading.Thread(target=read) for read in (self._alerts, self._log)]
        for reader in self._readers:
            reader.start()

    def _alerts(self):
        for line in self.process.stdout:
            self.alerts.put(json.loads(line) | {"heard": time.time()})

    def _log(self):
        for line in self.process.stderr:
            self.log.append(line)

    def wait_to_say(self, text, times=1, seconds=PATIENCE):
        wait_for(lambda: self.said.count(text) >= times or self.process.poll() is not None, seconds)
        assert self.said.count(text) >= times, self.said

    @property
    def said(self):
        return "".join(self.log)

    def alert(self):
        return self.alerts.get(timeout=PATIENCE)

    def peak_mb(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) * 1024 / 1e6

    def stop(self):
        """Returns the packets that it processed, and those that the kernel dropped."""
        self.process.send_signal(signal.SIGTERM)
        status = self.process.wait(PATIENCE)
        for reader in self._readers:
            reader.join()
        assert status == 0, self.said
        counts = re.search(r"Stopped. ([\d,]+) packets.*; ([\d,]+) dropped", self.said)
        return [int(count.replace(",", "")) for count in counts.groups()]

    def kill(self):
        self.process.kill()
        self.process.wait()


class Hosts(Wire):
    """The two ends of a wire, running traffic_host.py."""

    def __init__(self):
        if os.geteuid() or not shutil.which("ip"):
            unavailable("needs root and iproute2, to make network namespaces")
        super().__init__()
        self._server = None

    def serve(self):
        self._server = subprocess.Popen(self._host(self.sensor, "serve"), stdout=subprocess.PIPE)
        assert self._server.stdout.readline() == b"ready\n"

    def send(self, *arguments):
        """Returns when the first packet left."""
        command = self._host(self.sender, *arguments)
        return float(subprocess.check_output(command, timeout=5 * PATIENCE).split()[0])

    def close(self):
        if self._server:
            self._server.kill()
            self._server.wait()
        super().close()

    def _host(self, name, *arguments):
        script = Path(__file__).with_name("traffic_host.py")
        return [*self.inside(name), sys.executable, str(script), *map(str, arguments)]
