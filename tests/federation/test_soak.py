"""The daemons under live traffic and round after round: nothing that they hold may grow."""

import os
import socket
import time
from statistics import median

import psutil
import pytest

from edgedetect_shared.protocol.roster import AGGREGATOR
from tests.federation.islands import HUB, Islands
from tests.federation.live import LiveFleet

MINUTES = float(os.environ.get("EDGEDETECT_SOAK_MINUTES", "30"))
CYCLE_SECONDS = 15
NAMES = list("abc")
# A site's sample store grows until it is full, so it is held to a size and not to a slope.
SITE_MB = 40
GROWTH = {"MB": 2, "handles": 1}


def probe(host, ports):
    for port in ports:
        with socket.socket() as connection:
            connection.settimeout(1)
            connection.connect_ex((host, port))


def holdings(fleet):
    found = {}
    for name in (AGGREGATOR, *NAMES):
        daemon = psutil.Process(fleet.processes.running[name].pid)
        for role, process in zip(("daemon", "worker"), [daemon, *daemon.children()], strict=False):
            found[name, role, "pid"] = process.pid
            found[name, role, "MB"] = process.memory_info().rss / 1e6
            found[name, role, "handles"] = process.num_fds() + process.num_threads()
        ours = (fleet.path / name).glob("aggregator.db*" if name == AGGREGATOR else "fleet.db*")
        found[name, "disk", "MB"] = sum(path.stat().st_size for path in ours) / 1e6
    return found


@pytest.mark.extended
@pytest.mark.timeout(MINUTES * 60 + 1800)
def test_memory_handles_and_disk_stay_flat(tmp_path):
    islands, samples = Islands(NAMES), []
    with islands.entered(), LiveFleet(tmp_path, NAMES, host=HUB) as fleet:
        fleet.prefixes, fleet.interface = {name: islands.prefix(name) for name in NAMES}, "wire"
        fleet.keep = {"models": 5, "costs": 100, "rounds": 50}
        fleet.start_all().wait_until_level()
        end = time.monotonic() + MINUTES * 60
        while (now := time.monotonic()) < end:
            for name in NAMES:
                # The first scans are large, to fill the buffers that take memory only once used.
                count = 12_000 if len(samples) < 4 else 500
                first = 1 + 500 * (len(samples) % 100)
                probe(islands.address(name), range(first, first + count))
            status = fleet.train(3)
            samples.append(holdings(fleet))
            time.sleep(max(now + CYCLE_SECONDS - time.monotonic(), 0))
        assert fleet.query("SELECT count(DISTINCT node) FROM incidents") == [(len(NAMES),)]
    third = len(samples) // 3
    print(f"{status.step} rounds in {MINUTES:g} minutes")
    for key in samples[0]:
        readings = [each[key] for each in samples]
        middle, last = readings[third:-third], readings[-third:]
        print(key, f"{median(middle):.1f} -> {median(last):.1f}")
        if key[2] == "pid":
            assert len(set(readings)) == 1, f"{key[:2]} was restarted."
        else:
            # A leak lifts both. The allocator alone moves one or the other by 2 MB, up and down.
            growth = min(level(last) - level(middle) for level in (min, median))
            assert growth <= GROWTH[key[2]], f"{key}: {readings}"
    for name in NAMES:
        assert sum(path.stat().st_size for path in (tmp_path / name).iterdir()) < SITE_MB * 1e6
