"""A node's own page and messages, on the files that a real agent left."""

import html
import re
import shutil
import time
from contextlib import closing

import pytest
import yaml

from edgedetect_agent.config import agent_config
from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_console.node import view as view_module
from edgedetect_console.node.incident_index import FILE_NAME
from edgedetect_console.node.link import ConsoleOrders, console_process
from edgedetect_console.node.screens import NodeScreens
from edgedetect_console.node.view import NodeView
from edgedetect_console.notifications.notifier import Notifier
from edgedetect_console.page.app import create_app
from edgedetect_shared.errors import UserError
from edgedetect_shared.system.console_config import ConsoleConfig, NotifyConfig, PageConfig
from tests.agent.harness import RunningAgent
from tests.monitoring.browser import log_in as log_in_browser
from tests.monitoring.browser import resize, serving
from tests.monitoring.desk import MARKUP, PASSWORD, log_in, words
from tests.monitoring.home import TV, Home

CAMERA = "kitchen-cam (Hikvision, 192.168.1.23)"
CAMERA_PAGE = "/devices/4419b6100003"
SCREENS = "/", "/incidents", "/incidents/1", "/devices", CAMERA_PAGE, "/allowed", "/status"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder, home = tmp_path_factory.mktemp("home"), Home(time.time() - 600, {TV: "<b>tv</b>"})
    home.scan(60)
    home.mine(200)
    home.write(folder / "home.pcap")
    config = {"state_dir": "state", "capture": {"files": ["home.pcap"]}}
    (path := folder / "agent.yaml").write_text(yaml.safe_dump(config))
    agent = RunningAgent("--config", path)
    try:
        agent.wait_to_say("Read ")
        agent.stop()
    finally:
        agent.kill()
    return folder


class Node:
    def __init__(self, state_dir, last_incident=0):
        (password := state_dir / "test-password").write_text(PASSWORD)
        page, notify = PageConfig(password_file=password), NotifyConfig(urls=("json://unused",))
        self.config = ConsoleConfig(state_dir=state_dir, page=page, notify=notify)
        orders = ConsoleOrders(
            console=self.config, model=None, interface="eth0", last_incident=last_incident
        )
        self.view = NodeView(orders)
        self.view.refresh()
        self.app = create_app(self.config, NodeScreens(self.view))
        self.visitor = self.app.test_client()
        self._token = log_in(self.visitor)

    def shows(self, path):
        return words(self.visitor.get(path, follow_redirects=True))

    def post(self, path, **form):
        return self.visitor.post(path, data=form | {"token": self._token}, follow_redirects=True)

    def messages(self):
        sent = []
        Notifier(self.config, self.view, send=lambda _, each: not sent.append(each)).step()
        return sent

    def silenced(self):
        with self.view.store() as store:
            return len(store.allow_list())


@pytest.fixture
def state(recorded, tmp_path):
    return shutil.copytree(recorded / "state", tmp_path / "state")


@pytest.fixture
def node(state):
    return Node(state)


def test_an_incident_leads_to_its_evidence_its_packets_and_its_device(node):
    assert f"PortScan from {CAMERA}" in node.shows("/")
    assert "192.168.1.10 on TCP 22, TCP 80" in node.shows("/incidents/1")
    assert f'href="{CAMERA_PAGE}"' in node.visitor.get("/incidents/1").text
    assert node.visitor.get("/incidents/1.pcapng").data.startswith(b"\n\r\r\n")
    device = node.shows(CAMERA_PAGE)
    assert "hik-connect.com" in device and "PortScan" in device and "Mining" not in device
    assert "family-nas (192.168.1.10) 200 ports" in device
    assert node.shows("/incidents?address=Kitchen-Cam") == device
    assert "6 devices" in node.shows("/devices") and "1 device " in node.shows("/devices?name=hikv")
    for path in ("/devices/zz", "/devices/12", "/incidents/9"):
        assert node.visitor.get(path).status_code == 404
    assert all(node.app.test_client().get(path).status_code == 302 for path in SCREENS)


def test_a_notification_names_the_device_and_only_news_is_told(state):
    (message,) = Node(state).messages()
    line = rf"PortScan from {re.escape(CAMERA)}: .*200 ports.* \(incident 1, .* \d\d:\d\d .*\)"
    assert re.search(rf"{line}\nhttp://127.0.0.1:8780/incidents/1", message.body)
    assert Node(state).messages() == []
    (state / "notified.json").unlink()
    (message,) = Node(state, last_incident=1).messages()
    assert "Mining from family-nas" in message.title and "PortScan" not in message.body


def test_each_button_works_and_can_be_undone(node):
    assert "It is confirmed as PortScan" in words(node.post("/incidents/1", verdict="confirm"))
    assert "It has no verdict yet" in words(node.post("/incidents/1/undo"))
    assert "It is confirmed as Mining" in words(node.post("/incidents/2", verdict="confirm"))
    assert "That silences PortScan from" in words(node.post("/incidents/1", verdict="dismiss"))
    node.post("/incidents/1/allow")
    assert "You have allowed PortScan from kitchen-cam" in words(node.post("/incidents/1/allow"))
    assert node.silenced() == 2
    for path in re.findall(
        r'action="(/(?:allowed|labels)[^"]+)', node.visitor.get("/allowed").text
    ):
        node.post(path)
    assert node.silenced() == 0 and "It has no verdict yet" in node.shows("/incidents/1")
    assert "already been undone" in node.post(path).text
    assert node.post("/incidents/1", verdict="dismiss", uid="1-other").status_code == 409
    assert node.post("/incidents/1", verdict="Worm").status_code == 400


def test_a_name_shows_everywhere_stays_text_and_can_be_undone(node):
    node.post(CAMERA_PAGE, name=MARKUP[:60])
    assert f"PortScan from {MARKUP[:60]} (Hikvision" in node.shows("/incidents")
    for path in SCREENS:
        assert not re.search("<script>|<img src=x|<b>tv", node.visitor.get(path).text)
    assert "<" not in node.messages()[0].body
    assert "looks like a MAC or an address" in node.post(CAMERA_PAGE, name="10.0.0.1").text
    assert CAMERA in words(node.post(CAMERA_PAGE))


def test_the_first_screen_says_whether_it_sees_the_network(node, monkeypatch):
    for facts, said in (
        ({"capturing": True, "blind": None}, "Checking whether"),
        ({"capturing": True, "blind": True}, "Mirror a port"),
        ({"capturing": False, "blind": True}, "sudo ip link set eth0 up"),
        ({"capturing": True, "blind": False}, "can see your network"),
    ):
        node.view.take_status(facts)
        node.view.refresh()
        assert said in node.shows("/") and node.view.is_working == facts["capturing"]
    monkeypatch.setattr(view_module, "FROZEN_SECONDS", -1)
    node.view.refresh()
    assert "has stopped capturing" in node.shows("/") and not node.view.is_working


def test_the_index_follows_a_command_a_restored_store_and_its_own_loss(recorded, state, node):
    with closing(NodeStore(state)) as store:
        store.label_incident(1, "dismiss")
    node.view.refresh()
    assert "1 incident " in node.shows("/incidents?verdict=dismissed")
    shutil.copy(recorded / "state/site.db", state)
    assert "0 incidents" in Node(state).shows("/incidents?verdict=dismissed")
    for path in state.glob(f"{FILE_NAME}*"):
        path.unlink()
    (state / FILE_NAME).write_bytes(b"damaged" * 1000)
    assert "2 incidents" in Node(state).shows("/incidents")
    (state / "site.db").unlink()
    NodeStore(state).close()
    assert "0 incidents" in Node(state).shows("/incidents")


def test_a_damaged_file_is_named_and_the_rest_still_shows(state):
    (state / "devices.db").write_bytes(b"damaged" * 1000)
    shown = Node(state).shows("/")
    assert "devices.db" in shown and CAMERA in shown


def test_no_console_runs_unless_it_is_asked_for_and_a_mistake_stops_the_start(tmp_path):
    (path := tmp_path / "agent.yaml").write_text("capture: {files: [a.pcap]}\n")
    assert console_process(agent_config(path, tmp_path)) is None
    path.write_text("capture: {files: [a.pcap]}\npage: {password_file: missing}")
    with pytest.raises(UserError, match="password"):
        console_process(agent_config(path, tmp_path))


@pytest.mark.slow
def test_a_phone_needs_no_panning(node, browser):
    node.post(CAMERA_PAGE, name="w" * 63)
    with serving(node.app) as page:
        log_in_browser(browser, page)
        resize(browser, 320)
        for path in SCREENS:
            browser.get(page + path)
            assert browser.execute_script("return document.body.scrollWidth") <= 320, path


@pytest.mark.slow
def test_a_report_is_one_file_whose_links_all_lead_somewhere(recorded, tmp_path, cli, browser):
    capture, report = recorded / "home.pcap", tmp_path / "report.html"
    Home(0).write(quiet := tmp_path / "quiet.pcap")
    assert "PortScan" in cli("scan", capture, quiet, "--report", report).stdout
    content = report.read_text()
    links = set(re.findall(r'(?:href|src)="([^"]*)"', content))
    assert len(links) > 10 and links <= {f"#{each}" for each in re.findall(r'id="(.*?)"', content)}
    for said in (CAMERA, "hik-connect.com", "TCP 22, TCP 80", "Nothing in it raised an incident"):
        assert said in html.unescape(content)
    browser.get_log("browser")
    browser.get(report.as_uri())
    assert browser.get_log("browser") == [] and "<b>tv" not in content
    assert "one of the input captures" in cli("scan", quiet, "--report", quiet, status=2).stderr
