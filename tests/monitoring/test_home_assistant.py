import getpass
import json
import os
import shutil
import socket
import subprocess
import time

import pytest
import yaml
from jinja2 import Template
from paho.mqtt.client import CallbackAPIVersion, Client

from edgedetect_admin import changes
from edgedetect_console.checks import check_console
from edgedetect_console.home_assistant import HomeAssistant
from edgedetect_lab.demo.processes import Processes, free_port
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.address import Broker
from edgedetect_shared.system.console_config import HomeAssistantConfig
from tests.agent.harness import RunningAgent, wait_for
from tests.conftest import unavailable
from tests.federation.keys import dealer
from tests.monitoring.desk import event
from tests.monitoring.home import Home as Household

FLEET_BROKER = Broker.parse("localhost")


class Home:
    """Reads discovery topics as Home Assistant does."""

    def __init__(self, port):
        self.port, self.heard, self.client = port, {}, Client(CallbackAPIVersion.VERSION2)
        self.client.username_pw_set("user", "secret")
        self.client.on_connect = lambda client, *_: client.subscribe("#")
        self.client.on_message = lambda _, __, got: self.heard.update({got.topic: got.payload})
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()

    def states(self):
        heard, states = dict(self.heard), {}
        for topic, payload in heard.items():
            if topic.startswith("homeassistant/") and topic.endswith("/config") and payload:
                entity = json.loads(payload)
                state = json.loads(heard.get(entity["state_topic"]) or "{}")
                if template := entity.get("value_template"):
                    state = Template(template).render(value_json=state)
                available = heard.get(entity["availability_topic"]) == b"online"
                states[f"{entity['device']['name']} {entity['name']}"] = available and state
        return states


@pytest.fixture
def home(tmp_path):
    search = f"{os.environ['PATH']}:/usr/sbin"
    mosquitto = shutil.which("mosquitto", path=search) or unavailable("needs mosquitto")
    port, passwords = free_port(), tmp_path / "passwords"
    subprocess.run(["mosquitto_passwd", "-c", "-b", passwords, "user", "secret"], check=True)
    settings = f"listener {port} 127.0.0.1\npassword_file {passwords}\nuser {getpass.getuser()}\n"
    (tmp_path / "home.conf").write_text(settings)
    with Processes(tmp_path) as processes:
        processes.start("home", [mosquitto, "-c", str(tmp_path / "home.conf")])
        processes.wait_until(lambda: " running" in processes.log("home"), "Mosquitto", 60)
        made = Home(port)
        yield made
        made.client.loop_stop()


@pytest.fixture
def connect(desk, home):
    def make(password="secret"):
        settings = {"port": home.port, "tls": False, "username": "user", "password": password}
        config = desk.config(home_assistant=HomeAssistantConfig(host="127.0.0.1", **settings))
        made.append(HomeAssistant(config, desk.view))
        return made[-1]

    made = []
    yield make
    for each in made:
        each._client.loop_stop()


def test_the_fleet_appears_follows_changes_and_leaves(desk, home, connect):
    def until(name, state):
        wait_for(lambda: link.step() or home.states().get(f"EdgeDetect {name}") == state)

    link = connect()
    until("pi-2 Online", "ON")
    until("test Problem", "OFF")
    desk.report("pi-1", blind=True)
    desk.add("pi-0", event(7, "Bot"))
    details = {"source": "host-aa", "target": "host-bb", "reason": "reason 7"}
    details |= {"party": "from host-aa", "url": "http://127.0.0.1:8780/incidents/1"}
    until("test Incident", {"event_type": "Bot", "node": "pi-0", "id": 7, **details})
    until("pi-1 Problem", "ON")
    until("test Incidents in 24 hours", "1")

    home.heard.clear()
    home.client.publish("homeassistant/status", "online")
    until("pi-2 Online", "ON")

    link._client.loop_stop()
    link._client.socket().close()
    wait_for(lambda: not any(home.states().values()))
    changes.revoke(desk.world.folder, ["pi-2"], dealer=dealer)
    desk.world.publish()
    desk.look()
    link = connect()
    until("pi-1 Online", "ON")
    until("pi-2 Online", None)


def test_incidents_wait_until_the_entities_are_available(desk, home, connect):
    desk.view.show(desk.view.now._replace(settled=False))
    desk.view.now.status.nodes[0].state = "silent"
    link = connect()
    desk.add("pi-1", event(7))
    wait_for(lambda: link.step() or home.heard.get("edgedetect-status/test/availability"))
    link.step()
    home.client.publish("marker", "1")
    wait_for(lambda: "marker" in home.heard)
    assert home.heard.pop("edgedetect-status/test/availability") == b"offline"
    desk.look()
    wait_for(lambda: link.step() or "edgedetect-status/test/incident" in home.heard)
    assert [topic.rpartition("/")[2] for topic in home.heard][-1] == "incident"
    assert home.heard["edgedetect-status/test/availability"] == b"online"


@pytest.mark.slow
def test_a_standalone_agent_appears_reports_its_incident_and_leaves(home, tmp_path):
    household = Household(time.time() - 600)
    household.scan(60)
    household.write(tmp_path / "home.pcap")
    broker = {"host": "127.0.0.1", "port": home.port, "tls": False}
    config = {
        "state_dir": "state",
        "capture": {"files": ["home.pcap"]},
        "home_assistant": broker | {"username": "user", "password": "secret"},
    }
    (path := tmp_path / "agent.yaml").write_text(yaml.safe_dump(config))
    agent, name = RunningAgent("--config", path), socket.gethostname()

    def states():
        prefix = f"EdgeDetect {name} "
        return {key.removeprefix(prefix): state for key, state in home.states().items()}

    try:
        incident = wait_for(lambda: states().get("Incident"))
        assert (incident["event_type"], incident["node"], incident["id"]) == ("PortScan", name, 1)
        assert incident["party"] == "from kitchen-cam (Hikvision, 192.168.1.23)"
        assert (incident["source"], incident["target"]) == ("192.168.1.23", "192.168.1.10")
        expected = {"Incident": incident, "Problem": "OFF", "Incidents in 24 hours": "1"}
        wait_for(lambda: states() == expected)
        agent.stop()
        wait_for(lambda: states() == dict.fromkeys(expected, False))
    finally:
        agent.kill()


def test_a_wrong_password_is_said(connect, caplog):
    connect("wrong")
    wait_for(lambda: "refused: Not authorized" in caplog.text)


def test_the_fleets_own_broker_is_refused(desk):
    config = desk.config(home_assistant=HomeAssistantConfig(host="LocalHost"))
    with pytest.raises(UserError, match="access list"):
        check_console(config, FLEET_BROKER)
