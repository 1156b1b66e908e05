"""The aggregator's records and view around a simulated fleet, with no broker and no threads."""

import html
import json
import re
import time
from datetime import UTC, datetime

from edgedetect_aggregator.config import AggregatorConfig, Retention
from edgedetect_aggregator.page_labels import WaitingLabels
from edgedetect_aggregator.records import Records
from edgedetect_aggregator.schema import DATABASE_FILE, MIGRATIONS
from edgedetect_aggregator.survey import fleet_status, is_stalled
from edgedetect_aggregator.view import Moment, View
from edgedetect_console.page.app import create_app
from edgedetect_console.page.screens import FleetScreens
from edgedetect_shared.protocol.messages import Incidents
from edgedetect_shared.protocol.roster import AGGREGATOR
from edgedetect_shared.system.console_config import PageConfig
from edgedetect_shared.system.database import open_database
from tests.federation.world import World

PASSWORD = "correct horse battery"
MARKUP = "<script>window.hit=1</script><img src=x onerror=window.hit=1>\"'{{7*7}}"


def event(number, category="PortScan", *, at=None, src="host-aa", dest="host-bb", **details):
    return {
        "timestamp": datetime.fromtimestamp(time.time() if at is None else at, UTC).isoformat(),
        "src_ip": src,
        "dest_ip": dest,
        "alert": {"category": category},
        "incident": {"id": number, "reason": f"reason {number}", **details},
    }


class Desk:
    def __init__(self, path):
        self.path, self.world = path, World(path, 3)
        self.world.settle()
        self.database = open_database(path / DATABASE_FILE, MIGRATIONS)
        self.database.execute("PRAGMA synchronous = OFF")
        self.records, self.labels = Records(self.database, Retention()), WaitingLabels({})
        self.view = View("test", path / DATABASE_FILE, None)
        self.look()

    def close(self):
        self.database.close()

    def config(self, **parts):
        return AggregatorConfig(bundle=self.path, state_dir=self.path, **parts)

    def look(self, **link):
        """What the daemon does at each tick."""
        coordinator = self.world.aggregator
        self.labels.attend(coordinator)
        self.world.flush(AGGREGATOR)
        self.world.settle()
        self.labels.attend(coordinator)
        status = fleet_status(coordinator)
        status.stalled = is_stalled(coordinator, 100)
        self.view.show(Moment(status, arrived=self.records.arrived, **link))

    def report(self, node, **facts):
        self.world.members[node].heartbeat(facts)
        self.world.flush(node)
        self.look()

    def allow_labels(self, node):
        self.world.members[node].takes_page_labels = True
        self.report(node)

    def add(self, node, *events):
        """Returns how many were refused."""
        instance = self.world.members[node].outbox.instance
        cursor = self.records.cursor(node, instance)
        batch = tuple((each["incident"]["id"], json.dumps(each).encode()) for each in events)
        with self.database:
            return self.records.add_incidents(node, Incidents(instance, cursor, cursor + 1, batch))

    def app(self, **page):
        (password := self.path / "test-password").write_text(PASSWORD)
        config = self.config(page=PageConfig(password_file=password, **page))
        return create_app(config, FleetScreens(self.view, self.labels))

    def stranger(self, **page):
        return self.app(**page).test_client()

    def visitor(self, **page):
        visitor = self.stranger(**page)
        visitor.token = log_in(visitor)
        return visitor


def log_in(visitor, **options):
    """Returns the token that forms must carry."""
    assert visitor.post("/login", data={"password": PASSWORD}, **options).status_code == 303
    return re.search(r'name="token" value="([^"]+)"', visitor.get("/", **options).text)[1]


def words(response):
    assert response.status_code == 200
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())
