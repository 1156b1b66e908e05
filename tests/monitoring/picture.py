"""Takes the pictures in the docs: python -m tests.monitoring.picture node docs/node-page.png

With `fleet` in place of `node`, it runs a real fleet whose page takes port 8780 on loopback.
"""

import random
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from edgedetect_console.page.login_links import LoginLinks
from edgedetect_lab import traffic
from edgedetect_shared.protocol.roster import AGGREGATOR
from tests.agent.harness import RunningAgent, wait_for
from tests.federation.live import LiveFleet, stored
from tests.monitoring.browser import chromium, resize, text
from tests.monitoring.home import DEVICES, LAPTOP, TV, Home

HOUR = 3600
SITES = "garage", "kitchen", "office", "shop"


def a_day():
    home = Home(time.time() - 20 * HOUR)
    for hour in range(1, 20):
        for address, (_, name, site) in DEVICES.items():
            if name:
                pieces = {TV: 60, LAPTOP: 25}.get(address, 3)
                home.visit(hour * HOUR + 3000 + len(name) * hour, address, site, pieces)
    home.mine(5 * HOUR)
    home.tunnel(13 * HOUR)
    home.scan(19.9 * HOUR, ports=600)
    return home


@contextmanager
def page_of(home):
    """A browser that is logged in to the page of an agent which has read this traffic."""
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        home.write((folder := Path(scratch)) / "home.pcap")
        (config := folder / "agent.yaml").write_text(
            "{state_dir: ., capture: {files: [home.pcap]}}"
        )
        agent = RunningAgent("--config", config, "--page", "127.0.0.1:0")
        try:
            links = LoginLinks(folder)
            browser.get(links.make(url := wait_for(links.serving).url))
            wait_for(lambda: f"{len(home.frames):,} packets" in text(browser))
            wait_for(lambda: "family-nas" in text(browser).partition("All devices")[2])
            yield browser, url
        finally:
            agent.kill()


def a_day_at_a_site(seed):
    chance, now = random.Random(seed), time.time()
    attacks = (
        traffic.generate(name, seed, start=now - chance.uniform(1, 23) * HOUR)
        for name in chance.sample(traffic.ATTACK_SCENARIOS, 8)
    )
    return traffic.mix(traffic.mixed_traffic(5000, seed, start=now - HOUR), *attacks)


@contextmanager
def page_of_a_fleet():
    """A browser that is logged in to the page of a fleet which has trained, and lost a node."""
    with tempfile.TemporaryDirectory() as scratch, LiveFleet(Path(scratch), SITES) as fleet:
        fleet.schedule["silent_seconds"] = 20
        for seed, site in enumerate(SITES):
            traffic.write_pcap(fleet.capture(site), a_day_at_a_site(seed))
        fleet.start_all().wait(lambda: all("Read " in fleet.processes.log(each) for each in SITES))
        fleet.wait_until_level()
        for site, verdict in (("office", "confirm"), ("kitchen", "dismiss")):
            stored(fleet, site, lambda s, v=verdict: s.label_incident(s.incidents.last_id(), v))
        fleet.train(3)
        fleet.kill("garage")
        links = LoginLinks(fleet.path / AGGREGATOR)
        with chromium() as browser:
            browser.get(links.make(url := wait_for(links.serving).url))
            fleet.wait(lambda: "silent" in text(browser))
            yield browser, url


if __name__ == "__main__":
    with page_of_a_fleet() if sys.argv[1] == "fleet" else page_of(a_day()) as (browser, _):
        resize(browser, 1100)
        resize(browser, 1100, browser.execute_script("return document.body.scrollHeight") + 1)
        browser.save_screenshot(sys.argv[2])
