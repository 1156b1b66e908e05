"""A fleet or a lone node in Home Assistant, by MQTT discovery on Home Assistant's own broker.

The fleet's broker admits only the fleet's certificates and topics, and stays that way.
"""

import logging
import ssl
from collections.abc import Iterator
from typing import Any

import msgspec
from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from edgedetect_aggregator.incidents import CATEGORIES
from edgedetect_aggregator.view import View
from edgedetect_console.alarms import fleet_alarms
from edgedetect_console.notifications.digest import inert
from edgedetect_console.page.address import link_base
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.address import PLAIN_PORT, TLS_PORT, Broker
from edgedetect_shared.system.console_config import ConsoleConfig, HomeAssistantConfig

log = logging.getLogger(__name__)

# A larger fleet appears as one device, since its nodes would bury a home's own.
MAX_NODES = 100
# Enough for what gathers while the entities are unavailable after a start.
MAX_EVENTS_AT_ONCE = 100

_FLEET_ENTITIES = (
    ("binary_sensor", "problem", {"name": "Problem", "device_class": "problem"}),
    ("sensor", "unwell", {"name": "Nodes that need attention", "state_class": "measurement"}),
    ("sensor", "incidents", {"name": "Incidents in 24 hours", "state_class": "measurement"}),
    ("sensor", "training", {"name": "Training"}),
)
_LONE_ENTITIES = tuple(each for each in _FLEET_ENTITIES if each[1] in ("problem", "incidents"))
_NODE_ENTITIES = (
    ("binary_sensor", "online", {"name": "Online", "device_class": "connectivity"}),
    ("binary_sensor", "problem", {"name": "Problem", "device_class": "problem"}),
)


def _port(config: HomeAssistantConfig) -> int:
    return config.port or (TLS_PORT if config.tls else PLAIN_PORT)


def make_client(
    config: HomeAssistantConfig, fleet: str, fleet_broker: Broker | None = None
) -> Client:
    if fleet_broker == Broker(config.host.lower(), _port(config), tls=True):
        raise UserError(
            "home_assistant names the fleet's own broker, whose access list would silently drop "
            "these topics. Name the broker that Home Assistant uses."
        )
    client = Client(CallbackAPIVersion.VERSION2, f"edgedetect-{fleet}")
    client.username_pw_set(config.username, config.password)
    if config.tls:
        try:
            client.tls_set_context(ssl.create_default_context(cafile=config.ca_file))
        except OSError as error:
            raise UserError(f"Cannot use {config.ca_file}: {error.strerror}.") from error
    return client


def _slug(name: str) -> str:
    """Discovery topics take no dots, and two names must not become one."""
    return name.replace("_", "__").replace(".", "_-")


def _switch(on: object) -> str:
    return "ON" if on else "OFF"


class HomeAssistant:
    def __init__(self, config: ConsoleConfig, view: View) -> None:
        assert config.home_assistant
        self._config, self._view = config.home_assistant, view
        self._anomalies, self._page_url = config.notify.anomalies, link_base(config)
        self._id, self._base = f"edgedetect_{_slug(view.fleet)}", f"edgedetect-status/{view.fleet}"
        self._prefix, self._problem = self._config.discovery_prefix, ""
        self._sent: dict[str, bytes] = {}
        self._announced: set[str] = set()
        self._serial = view.serial_at_start()
        self._client = client = make_client(self._config, view.fleet)
        client.will_set(f"{self._base}/availability", "offline", retain=True)
        client.suppress_exceptions = True
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_connect_fail = lambda *_: self._report("no connection; check host, port and tls")
        client.on_disconnect = lambda *_: self._report(self._problem or "the connection ended")
        client.connect_async(self._config.host, _port(self._config))
        client.loop_start()

    def step(self) -> None:
        if not self._client.is_connected():
            return
        wanted, sent = {topic: _payload(each) for topic, each in self._messages()}, self._sent
        # Home Assistant drops the events of an entity that it does not yet know to be available.
        availability = f"{self._base}/availability"
        listening = sent.get(availability) == wanted[availability] == b"online"
        for topic in (self._announced | sent.keys()) - wanted.keys():
            self._client.publish(topic, b"", retain=True)
            self._announced.discard(topic)
            sent.pop(topic, None)
        for topic, payload in wanted.items():
            if sent.get(topic) != payload:
                self._client.publish(topic, payload, retain=True)
                sent[topic] = payload
        if listening:
            self._send_incidents()

    def _send_incidents(self) -> None:
        with self._view.records() as records:
            news = records.incidents.news(self._serial, self._anomalies, MAX_EVENTS_AT_ONCE)
        self._serial = max(news.upto, self._serial)
        for each in reversed(news.latest):
            texts = each.event.src_ip, each.event.dest_ip, each.event.incident.reason
            event = dict(zip(("source", "target", "reason"), map(inert, texts), strict=True))
            event |= {"event_type": each.category, "node": each.node or self._view.fleet}
            event |= {"party": inert(self._view.party(each))}
            event |= {"url": f"{self._page_url}/incidents/{each.serial}"} if self._page_url else {}
            self._client.publish(f"{self._base}/incident", _payload(event | {"id": each.id}))

    def _messages(self) -> Iterator[tuple[str, object]]:
        """All that is retained, by topic."""
        now, fleet = self._view.now, self._view.fleet
        with self._view.records() as records:
            status = records.completed(now.status)
        unwell, problems = sum(not node.well for node in status.nodes), fleet_alarms(now)
        device = {"identifiers": [self._id], "name": f"EdgeDetect {fleet}"}
        device |= {"configuration_url": self._page_url} if self._page_url else {}
        incident = {"name": "Incident", "event_types": CATEGORIES}
        yield self._entity("event", "incident", f"{self._base}/incident", device, incident)
        # Just after a start every node seems silent, which is not worth an automation's alarm.
        known = now.settled or all(node.present for node in status.nodes)
        yield f"{self._base}/availability", "online" if known else "offline"
        state = {
            "problem": _switch(unwell or problems),
            "unwell": unwell,
            "incidents": sum(status.incidents_last_day.values()),
            "training": status.training,
        }
        if not self._view.is_fleet:
            yield from self._device("node", device, _LONE_ENTITIES, state)
            return
        yield from self._device("fleet", device, _FLEET_ENTITIES, state)
        for node in status.nodes if len(status.nodes) <= MAX_NODES else ():
            key = f"node_{_slug(node.name)}"
            device = {"identifiers": [f"{self._id}_{key}"], "name": f"EdgeDetect {node.name}"}
            state = {"online": _switch(node.present), "problem": _switch(node.problems)}
            yield from self._device(key, device | {"via_device": self._id}, _NODE_ENTITIES, state)

    def _device(
        self,
        key: str,
        device: dict[str, Any],
        entities: tuple[tuple[str, str, dict[str, str]], ...],
        state: object,
    ) -> Iterator[tuple[str, object]]:
        topic = f"{self._base}/{key}"
        for component, field, options in entities:
            options = options | {"value_template": f"{{{{ value_json.{field} }}}}"}
            yield self._entity(component, f"{key}_{field}", topic, device, options)
        yield topic, state

    def _entity(
        self, component: str, key: str, topic: str, device: dict[str, Any], options: dict[str, Any]
    ) -> tuple[str, object]:
        return f"{self._prefix}/{component}/{self._id}/{key}/config", options | {
            "unique_id": f"{self._id}_{key}",
            "state_topic": topic,
            "availability_topic": f"{self._base}/availability",
            "device": device,
        }

    def _on_connect(
        self, client: Client, _data: None, _flags: object, reason: ReasonCode, _properties: object
    ) -> None:
        if reason.is_failure:
            self._report(f"refused: {reason}")
            return
        log.info("Connected to Home Assistant's broker.")
        self._problem, self._sent = "", {}
        # Our own retained entities come back, so that those of a revoked node can be withdrawn.
        client.subscribe([(f"{self._prefix}/status", 0), (f"{self._prefix}/+/{self._id}/#", 0)])

    def _on_message(self, _client: Client, _data: None, message: MQTTMessage) -> None:
        if message.topic == f"{self._prefix}/status":
            self._sent = {}
        elif message.retain and len(self._announced) < 10 * MAX_NODES:
            self._announced.add(message.topic)

    def _report(self, problem: str) -> None:
        if problem != self._problem:
            log.warning(
                "Not connected to Home Assistant's broker at %s: %s.", self._config.host, problem
            )
        self._problem = problem


def _payload(value: object) -> bytes:
    return value.encode() if isinstance(value, str) else msgspec.json.encode(value)
