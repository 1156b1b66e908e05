"""Real daemons, a real broker and a real browser."""

import json
import re
import signal
import socket
import time
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from edgedetect_console.metrics import fleet_metrics
from edgedetect_lab import traffic
from edgedetect_lab.demo.processes import free_port, python
from edgedetect_shared.protocol.messages import Heartbeat
from edgedetect_shared.protocol.roster import AGGREGATOR, BROKER
from edgedetect_shared.system import listening
from edgedetect_shared.system.facts import FACTS
from tests.agent.harness import RunningAgent, wait_for
from tests.federation.live import SCHEDULE, LiveFleet, stored
from tests.monitoring.browser import click, log_in, resize, serving, text
from tests.monitoring.desk import MARKUP, event

DASHBOARD = Path(__file__).parents[2] / "docs/grafana-dashboard.json"


def scrape(url):
    with build_opener(ProxyHandler({})).open(f"{url}metrics", timeout=60) as response:
        families = text_string_to_metric_families(response.read().decode())
    return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}


def served(log, what):
    found = re.findall(rf"Serving {what} at (\S+)", log)
    return found[-1] if found else None


def start_aggregator(fleet, **config):
    config |= {"state_dir": AGGREGATOR, "bundle": str(fleet.folder.bundle(AGGREGATOR))}
    (path := fleet.path / "aggregator.yaml").write_text(yaml.safe_dump(config))
    fleet.processes.start(AGGREGATOR, python("edgedetect", AGGREGATOR, "--config", path))
    return path


@pytest.mark.slow
def test_an_incident_reaches_people_and_their_verdict_reaches_the_node(
    tmp_path, browser, webhook, cli
):
    with LiveFleet(tmp_path, "abc") as fleet, socket.create_server(("127.0.0.1", 0)) as taken:
        traffic.write_pcap(fleet.capture("a"), traffic.generate("syn-scan", 1))
        page = f"127.0.0.1:{free_port()}"
        config = {
            "page": {"listen": page},
            "metrics": {"listen": f"127.0.0.1:{taken.getsockname()[1]}"},
            "notify": {"urls": [webhook.url], "pause_seconds": 1},
            "training": SCHEDULE,
        }
        fleet.start(BROKER)
        path = start_aggregator(fleet, **config)
        for name in fleet.names:
            fleet.start(name, page_labels=name != "b")
        fleet.wait(lambda: "a: PortScan from host-" in webhook.heard)
        fleet.wait_until_level()
        assert fleet.train(1).last_round.senders == 3
        assert "Cannot serve metrics" in fleet.processes.log(AGGREGATOR)

        browser.get(re.search(r"\S+key=\S+", cli("page", "--config", path).stdout)[0])
        wait_for(lambda: "3 of 3" in text(browser))
        browser.get(f"http://{page}/incidents/1")
        click(browser, "Dismiss as a false positive")
        wait_for(lambda: "dismissed" in text(browser))
        assert stored(fleet, "a", lambda site: site.incidents.get(1).verdict) == "dismissed"
        assert "fleet page" in cli("label", "log", "--state-dir", tmp_path / "a").stdout
        (command,) = (each.text for each in browser.find_elements(By.TAG_NAME, "pre"))
        listed = cli(*command.split()[1:]).stdout
        assert listed.startswith("#1 ") and "host-" not in listed

        daemon = fleet.processes.running["b"]
        daemon.send_signal(signal.SIGSTOP)
        fleet.wait(lambda: "b: not capturing: its daemon has stopped responding" in webhook.heard)
        daemon.send_signal(signal.SIGCONT)
        fleet.wait(lambda: "Over: b: not capturing" in webhook.heard)

        # A node dies while the aggregator is away.
        fleet.processes.stop(AGGREGATOR, "c")
        wait_for(lambda: "is not answering" in text(browser))
        config |= {"training": {"silent_seconds": 8}, "metrics": {"listen": "127.0.0.1:0"}}
        start_aggregator(fleet, **config)
        fleet.wait(lambda: "c is silent" in webhook.heard)
        found = scrape(served(fleet.processes.log(AGGREGATOR), "metrics"))
        assert found["edgedetect_node_up", "c"] == 0 and found["edgedetect_fleet_step",] == 1
        assert found["edgedetect_round_sent_bytes",] > 1000
        assert webhook.heard.count("PortScan") == 1
        (silent,) = (
            node for node in fleet.wait_for_status(lambda _: True).nodes if node.name == "c"
        )
        assert (
            silent.takes_page_labels
            and silent.instance
            and silent.facts["version"] == version("edgedetect")
        )
        cli(AGGREGATOR, "--config", path, "--test-notify")
        assert "Notifications reach you" in webhook.heard


@pytest.mark.slow
def test_in_a_browser_text_stays_text_nothing_is_fetched_and_a_phone_needs_no_panning(
    desk, browser
):
    desk.add("pi-0", event(1, src="x" * 64, reason=MARKUP + "w" * 400), event(2, "BruteForce"))
    desk.report("pi-0", model=MARKUP, model_refused="w" * 300, packets=2**52)
    with serving(desk.app()) as page:
        log_in(browser, page)
        browser.get_log("browser")
        for path in ("", "nodes", "nodes/pi-0", "rounds", "login", "incidents", "incidents/1"):
            browser.get(f"{page}/{path}")
            for width in (320, 700, 1280):
                resize(browser, width)
                assert browser.execute_script("return document.body.scrollWidth") <= width, path
            assert browser.execute_script("return window.hit") is None
            loaded = browser.execute_script("return performance.getEntriesByType('resource')")
            assert loaded and all(each["name"].startswith(page) for each in loaded)
        assert MARKUP in text(browser)
        assert browser.get_log("browser") == []


@pytest.mark.slow
def test_an_open_page_follows_the_fleet_and_keeps_what_is_being_typed(desk, browser):
    with serving(desk.app()) as page:
        log_in(browser, page)
        browser.get(f"{page}/incidents")
        browser.find_element(By.NAME, "address").send_keys("half")
        desk.add("pi-0", event(1))
        wait_for(lambda: "reason 1" in text(browser))
        assert browser.execute_script("return document.activeElement.value") == "half"


@pytest.mark.slow
def test_a_form_on_another_site_changes_nothing_even_with_the_token(desk, browser):
    desk.add("pi-0", event(1))
    desk.allow_labels("pi-0")
    with serving(desk.app()) as page:
        log_in(browser, page)
        token = browser.find_element(By.NAME, "token").get_attribute("value")

        def other_site(_, respond):
            respond("200 OK", [("Content-Type", "text/html")])
            yield (
                f'<main><form method=post action="{page}/incidents/1">'
                f'<input name=token value="{token}"><button name=verdict value=dismiss>Go</button>'
            ).encode()

        with serving(other_site) as other:
            browser.get(other)
            click(browser, "Go")
            wait_for(lambda: "came from another site" in text(browser))
    desk.look()
    assert not desk.world.sites["pi-0"].verdicts


@pytest.mark.slow
def test_an_agent_serves_metrics_past_stuck_clients_and_detects_with_its_port_taken(tmp_path):
    traffic.write_pcap(tmp_path / "scan.pcap", scan := traffic.generate("syn-scan", 1))

    @contextmanager
    def agent(name, port):
        metrics = {"listen": f"127.0.0.1:{port}"}
        config = {"state_dir": name, "capture": {"files": ["scan.pcap"]}, "metrics": metrics}
        (path := tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(config))
        running = RunningAgent("--config", path)
        try:
            assert running.alert()["alert"]["category"] == "PortScan"
            yield running
            running.stop()
        finally:
            running.kill()

    with agent("first", port := free_port()) as first, agent("second", port) as second:
        second.wait_to_say("Cannot serve metrics")
        url = wait_for(lambda: served(first.said, "metrics"))
        with socket.create_connection(("127.0.0.1", port)) as stuck:
            stuck.send(b"GET /metr")
            wait_for(lambda: scrape(url).get(("edgedetect_agent_incidents_total",)) == 1)
            found = scrape(url)
        assert found["edgedetect_agent_packets_total",] == len(scan)
        assert found["process_resident_memory_bytes",] > 1e7
        assert scan.attacks[0].attacker not in str(found)


def test_a_port_is_taken_up_once_it_is_free(monkeypatch, caplog):
    def app(_, respond):
        respond("200 OK", [])
        return [b"here 1\n"]

    monkeypatch.setattr(listening, "RETRY_SECONDS", 0.05)
    caplog.set_level("INFO")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listening.serve(app, listening.Address(*taken.getsockname()), "a test")
        wait_for(lambda: "Address already in use. Everything else keeps running" in caplog.text)
    assert scrape(wait_for(lambda: served(caplog.text, "a test"))) == {("here",): 1}


def test_the_dashboard_asks_only_for_metrics_that_are_served(desk):
    desk.world.train(1)
    desk.records.add_checkpoint(desk.world.aggregator.finished[-1])
    costs = {"mqtt_bytes_sent": 1, "mqtt_bytes_received": 1}
    desk.records.add_heartbeat("pi-0", Heartbeat("", "", 1, 1, (1, 1, 1), b"", costs=costs))
    desk.database.commit()
    desk.world.aggregator.receive(b"noise")
    desk.report("pi-0", **dict.fromkeys([*FACTS, "certificate_expires"], 1))
    desk.view.now.status.certificate_expires = 1.0
    have = {sample.name for each in fleet_metrics(desk.view, 0) for sample in each.samples}
    asked = set(re.findall(r"edgedetect_\w+", json.dumps(json.loads(DASHBOARD.read_text()))))
    assert len(asked) > 10 and asked <= have


def test_the_dashboards_rates_span_at_least_two_scrapes_a_minute_apart():
    panels = json.loads(DASHBOARD.read_text())["panels"]
    rates = [each for each in panels if re.search(r"(rate|increase)\(", json.dumps(each))]
    assert rates and all(each.get("interval") == "2m" for each in rates)


@pytest.mark.slow
def test_back_shows_the_controls_of_the_list_and_few_tabs_reach_the_first_row(desk, browser):
    desk.add("pi-0", *(event(number, at=time.time() - 1800 * number) for number in range(48)))
    with serving(desk.app()) as page:
        log_in(browser, page)
        browser.get(f"{page}/incidents")
        for chosen in ("PortScan", "Bot"):
            Select(browser.find_element(By.NAME, "class")).select_by_visible_text(chosen)
            click(browser, "Filter")
            wait_for(lambda chosen=chosen: f"class={chosen}" in browser.current_url)
        browser.back()
        wait_for(lambda: "48 incidents" in text(browser))
        wait_for(lambda: browser.find_element(By.NAME, "class").get_property("value") == "PortScan")
        browser.get(f"{page}/incidents")
        ActionChains(browser).send_keys(Keys.TAB + Keys.ENTER + Keys.TAB * 7).perform()
        newest = browser.switch_to.active_element
        ActionChains(browser).send_keys(Keys.LEFT).perform()
        assert browser.switch_to.active_element != newest
        ActionChains(browser).send_keys(Keys.RIGHT + Keys.TAB).perform()
        assert "reason 0" in browser.switch_to.active_element.text
