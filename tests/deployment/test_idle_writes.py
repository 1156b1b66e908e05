"""What a provisioned host with an idle agent writes, counted below its file system."""

import os
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.deployment.controller import Controller
from tests.deployment.machines import require, run

# This holds each of the agent's periodic writes, the hourly one too, so the day's figure errs high.
SECONDS = int(os.environ.get("EDGEDETECT_IDLE_SECONDS", "1500"))
SETTLING_SECONDS = 270
BROWSE = """
import random, time, urllib.request
random.seed(1)
deadline = time.monotonic() + {seconds}
while time.monotonic() < deadline:
    urllib.request.urlopen("http://{address}:8000/").read()
    time.sleep(min(random.expovariate(0.1), 30))
"""


@pytest.mark.extended
@pytest.mark.timeout(SECONDS + 3600)
def test_an_idle_agent_writes_under_20_mb_a_day(tmp_path):
    require("mkfs.ext4", "losetup")
    image, card = tmp_path / "card.img", tmp_path / "pi"
    card.mkdir()
    run("mkfs.ext4", "-q", "-b4096", "-E", "lazy_itable_init=0,lazy_journal_init=0", image, "2G")
    with ExitStack() as stack:
        stack.callback(image.unlink)
        run("mount", "-o", "loop,noatime", image, card)
        stack.callback(run, "umount", "--lazy", card)
        device = Path(run("findmnt", "--noheadings", "--output", "SOURCE", card)).name
        fleet = stack.enter_context(closing(Controller(tmp_path)))
        server, pi = fleet.boot("server", "server"), fleet.boot("pi", "agents")
        # The system's own chores are not the agent's.
        pi.sh("systemctl stop '*.timer'")
        fleet.stage("bookworm-amd64")
        fleet.play("site")
        server.sh("systemd-run --working-directory /srv python3 -m http.server")
        # Ansible's last ssh session ends, and is logged.
        time.sleep(90)
        # The journal's flush and the first saves of the devices come once, and not every day.
        pi.sh("python3 -", input=BROWSE.format(seconds=SETTLING_SECONDS, address=server.address))

        def written():
            run("sync", "--file-system", card)
            return 512 * int(Path("/sys/block", device, "stat").read_text().split()[6])

        before, started = written(), time.monotonic()
        pi.sh("python3 -", input=BROWSE.format(seconds=SECONDS, address=server.address))
        size, seconds = written() - before, time.monotonic() - started
        daily = size / 1e6 * 86_400 / seconds
        print(f"{size:,} bytes in {seconds:.0f} s: {daily:.1f} MB a day")
        assert fleet.nodes()["pi"]["facts"]["flows"] > SECONDS / 30
        assert pi.unit("agent", "NRestarts") == "0"
        assert 0 < daily < 20
