"""The aggregator's daemon, its notifier and real nodes in one process, on a clock that tests set.

Every message is signed and checked, and rounds are encrypted. Only the broker is a stand-in.
"""

import json
import time
from collections import Counter, deque
from datetime import UTC, datetime
from itertools import count

from edgedetect_agent.incidents.eve import to_eve
from edgedetect_aggregator import daemon
from edgedetect_console.notifications.notifier import Notifier
from edgedetect_console.notifications.weekly import last_due
from edgedetect_shared.protocol.roster import AGGREGATOR
from edgedetect_shared.system.facts import FACTS
from tests.detection.facts.lan import LAPTOP, NAS, raised
from tests.devices.home import DAY
from tests.federation.world import World
from tests.incidents.named_traffic import scans

HEALTHY = {name: 0 for name, fact in FACTS.items() if fact.kind == "count"}
HEALTHY |= {"capturing": True, "storing": True, "blind": False}


class Loopback:
    """Stands in for the aggregator's connection to the broker."""

    alive = connected = True

    def __init__(self, send):
        self.publish, self.inbox, self.counters = send, deque(), Counter()

    @property
    def idle(self):
        return not self.inbox

    def receive(self, _seconds):
        return self.inbox.popleft() if self.inbox else None

    def just_connected(self):
        return False

    def stop(self):
        pass


class HurriedFleet(World):
    """`make_config` gives the aggregator's config for the path of its bundle."""

    def __init__(self, path, agents, make_config, monkeypatch):
        # Always a Tuesday, because Monday's digest repeats the problems of that day.
        self.now, began = 0.0, last_due(time.time()) + 8 * DAY
        monkeypatch.setattr(time, "monotonic", lambda: self.now)
        monkeypatch.setattr(time, "time", lambda: began + self.now)
        monkeypatch.setattr(daemon, "Transport", lambda *_: Loopback(self._route))
        self.told, self._make_config, self._numbers = Counter(), make_config, count(1)
        self._event = to_eve(raised(scans(0, LAPTOP, NAS))[0])
        super().__init__(path, agents)

    @property
    def aggregator(self):
        return self.daemon.coordinator

    def start(self, name):
        if name == AGGREGATOR:
            config = self._make_config(self.folder.bundle(name))
            self.daemon = daemon.Aggregator(config)
            self.notifier = Notifier(config, self.daemon.view, time.monotonic, self._hear)
        else:
            super().start(name)

    def _route(self, topic, payload):
        receiver = topic.rpartition("/")[2]
        self.wire += [
            (name, payload) for name in (self.parties if receiver == "all" else [receiver])
        ]

    def _hear(self, _url, notification):
        for words in (
            "PortScan",
            "is silent",
            "cannot write",
            "Over: ",
            "Healthy nodes",
            "stalled",
        ):
            self.told[words] += words in notification.body
        return True

    def flush(self, name):
        """Unlike a World, this keeps no copy of what was said."""
        effects = self.parties[name].outlet.take()
        merged = self.disks[name] | effects.saves
        self.disks[name] = {key: value for key, value in merged.items() if value is not None}
        self.wire += [(AGGREGATOR, payload) for _, payload in effects.sends]

    def deliver(self, receiver, payload):
        if receiver == AGGREGATOR:
            self.daemon.transport.inbox.append(payload)
            self.daemon.step()
        else:
            super().deliver(receiver, payload)

    def tick(self):
        self.now += daemon.VIEW_SECONDS
        self.daemon.step()

    def report(self, troubles):
        """Each node sends its status, with the facts that `troubles` holds under its name."""
        for name, node in self.parties.items():
            node.heartbeat(HEALTHY | {"packets": int(self.now)} | troubles.get(name, {}))
            node.outbox.flush()
            self.flush(name)
        self.run(3)
        self.notifier.step()

    def raise_incident(self, name):
        number, stamp = next(self._numbers), datetime.fromtimestamp(time.time(), UTC).isoformat()
        event = self._event | {"timestamp": stamp, "src_ip": f"host-{number:010x}"}
        event["incident"] = event["incident"] | {"id": number, "start": stamp, "end": stamp}
        waiting = self.sites[name].incidents
        waiting[:] = *waiting[-3:], (number, number, json.dumps(event).encode())

    def replace_card(self, name):
        del self.disks[name]
        self.sites[name].incidents.clear()
        self.start(name)

    def remove(self, name):
        for kept in (self.parties, self.disks, self.sites, self._delivered):
            del kept[name]

    def announce(self):
        self.publish(AGGREGATOR, *self.parties)
        self.settle()
