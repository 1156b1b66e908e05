"""One agent with no broker, on a wire between two test hosts, with a real browser."""

import ctypes
import re
import signal
import socket
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
import pytest
import yaml
from selenium.webdriver.common.by import By

from edgedetect_lab.bench.wire import SENDER, SENSOR
from edgedetect_lab.traffic.named.messages import dhcp_request
from tests.agent.harness import Hosts, RunningAgent, wait_for
from tests.monitoring.browser import chromium, click, text
from tests.monitoring.receivers import Webhook

pytestmark = pytest.mark.slow
MOST_MB = 130


@contextmanager
def inside(namespace):
    """This thread's new sockets and processes belong to that network namespace."""
    enter = ctypes.CDLL(None).setns
    with (
        Path("/proc/thread-self/ns/net").open() as home,
        Path("/run/netns", namespace).open() as to,
    ):
        assert enter(to.fileno(), 0) == 0
        try:
            yield
        finally:
            assert enter(home.fileno(), 0) == 0


def introduce_the_sender(wire, name):
    address = socket.inet_aton(SENDER)
    request = dhcp_request(int.from_bytes(address), name)
    with inside(wire.sender), socket.socket(type=socket.SOCK_DGRAM) as client:
        client.bind((SENDER, 68))
        client.sendto(request.replace(b"\2\0" + address, b"\2\0\0\0\0\2"), (SENSOR, 67))


def megabytes(agent):
    """The proportional set size, and what it would be if no other program shared a library."""
    daemon = psutil.Process(agent.process.pid)
    mappings = [each for one in (daemon, *daemon.children()) for each in one.memory_maps()]
    by_file = {}
    for each in mappings:
        by_file[each.path] = max(by_file.get(each.path, 0), each.rss - each.anonymous)
    alone = sum(each.anonymous for each in mappings) + sum(by_file.values())
    return sum(each.pss for each in mappings) / 1e6, alone / 1e6


@pytest.fixture
def wire():
    with closing(Hosts()) as made:
        made.connect()
        made.ip(made.sensor, "link set lo up")
        with inside(made.sensor):
            yield made


def test_from_a_scan_to_a_notification_its_device_and_a_verdict(wire, tmp_path, cli):
    with Webhook() as webhook, chromium(SENSOR) as browser:
        notify = {"urls": [webhook.url], "pause_seconds": 1, "heartbeat_seconds": 1}
        notify["heartbeat_url"] = webhook.url.replace("json", "http")
        config = {"state_dir": "state", "page": {"listen": f"{SENSOR}:8780"}, "notify": notify}
        (path := tmp_path / "agent.yaml").write_text(yaml.safe_dump(config))
        agent = RunningAgent("--config", path, "-i", "wire")
        try:
            link = re.search(r"\S+key=\S+", cli("page", "--config", path, "--wait", 60).stdout)[0]
            introduce_the_sender(wire, "kitchen-cam")
            wire.send("scan")
            wait_for(lambda: f"PortScan from kitchen-cam ({SENDER})" in webhook.heard)
            browser.get(link)
            browser.get(re.search(rf"https://{SENSOR}:8780/incidents/1\b", webhook.heard)[0])
            click(browser, "Dismiss as a false positive")
            wait_for(lambda: "It is dismissed" in text(browser))
            assert "[dismissed]" in cli("incidents", "--config", path).stdout
            click(browser, "kitchen-cam")
            wait_for(lambda: browser.find_elements(By.NAME, "name"))[0].send_keys("Hall camera\n")
            wait_for(lambda: "PortScan\nfrom Hall camera" in text(browser))
            for screen in ("incidents", "devices", "allowed", "status", ""):
                browser.get(f"https://{SENSOR}:8780/{screen}")
            (console,) = psutil.Process(agent.process.pid).children()
            print("Proportional set size: {:.0f} MB; unshared: {:.0f} MB".format(*megabytes(agent)))
            assert megabytes(agent)[0] <= MOST_MB and webhook.fetched

            # Taking the far end down is what pulling the cable does.
            wire.ip(wire.sender, "link set wire down")
            wait_for(lambda: "not capturing: its interface is down" in webhook.heard)
            wait_for(lambda: "cannot see the network" in text(browser))
            wait_for(lambda: "not capturing" in (tmp_path / "state/notified.json").read_text())
            console.kill()
            wire.ip(wire.sender, "link set wire up")
            wait_for(lambda: re.search("Over: .*not capturing", webhook.heard))
            assert webhook.heard.count("PortScan") == 1

            (console,) = psutil.Process(agent.process.pid).children()
            agent.process.send_signal(signal.SIGKILL)
            wait_for(lambda: not console.is_running() or console.status() == psutil.STATUS_ZOMBIE)
        finally:
            agent.kill()
