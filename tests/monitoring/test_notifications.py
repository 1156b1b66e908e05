import time
from datetime import datetime

import pytest

from edgedetect_admin import changes
from edgedetect_console.notifications.delivery import check_urls, deliver_here
from edgedetect_console.notifications.heartbeat import HeartbeatSender
from edgedetect_console.notifications.notifier import STATE_FILE, Notifier
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.roster import AGGREGATOR
from edgedetect_shared.system.console_config import NotifyConfig, PageConfig
from tests.federation.keys import dealer
from tests.monitoring.desk import event
from tests.monitoring.receivers import Mailbox, Webhook

DAY = 86_400


class Watch:
    def __init__(self, desk, webhook, *more_urls, **options):
        self._desk, self._webhook = desk, webhook
        notify = NotifyConfig(urls=(webhook.url, *more_urls), **options)
        self._config = desk.config(notify=notify, page=PageConfig(url="https://fleet.example.org"))
        self.restart()

    def restart(self):
        self.notifier = Notifier(
            self._config, self._desk.view, lambda: self._desk.world.now, deliver_here
        )

    def after(self, seconds=60, **link):
        """What the webhook gets once the fleet has run for so long."""
        self._desk.world.run(seconds)
        self._desk.look(**link)
        self._webhook.messages.clear()
        self.notifier.step()
        return self._webhook.heard.removesuffix("\nhttps://fleet.example.org/")


def test_an_incident_is_told_at_once_and_a_storm_in_one_message(desk, webhook):
    desk.add("pi-0", event(1))
    watch = Watch(desk, webhook)
    assert watch.after(0) == ""
    raised = datetime(2025, 3, 4, 7, 3).astimezone()
    desk.add(
        "pi-0", event(2, at=raised.timestamp()), event(3, "Anomaly"), event(4, verdict="dismissed")
    )
    assert watch.after(0) == (
        f"pi-0: PortScan from host-aa: reason 2 (incident 2, Tue 4 Mar 07:03 {raised:%Z})\n"
        "https://fleet.example.org/incidents/2"
    )
    desk.add("pi-1", *(event(number) for number in range(1000)))
    assert watch.after(30) == ""
    assert watch.after(30).endswith("/incidents/1000\nAnd 995 more incidents.")
    assert [each["title"] for each in webhook.messages] == ["EdgeDetect test: 1,000 incidents"]
    assert watch.after() == ""


def test_the_weekly_digest_comes_once_on_monday_morning(desk, webhook, monkeypatch):
    def at(day, hour):
        monkeypatch.setattr(time, "time", datetime(2025, 3, day, hour).timestamp)

    at(9, 12)
    desk.add("pi-0", event(1), event(2, verdict="dismissed"), event(3, at=time.time() - 8 * DAY))
    watch = Watch(desk, webhook, weekly_digest=True)
    at(10, 8)
    assert watch.after(0) == ""
    at(10, 9)
    assert watch.after(0).splitlines() == [
        "2 incidents in the last 7 days: 2 PortScan.",
        "Without a verdict: 1.",
        "Healthy nodes: 3 of 3.",
    ]
    watch.restart()
    assert watch.after() == ""
    at(19, 3)
    assert watch.after().startswith("There was no incident")


def test_the_heartbeat_stops_when_incidents_could_not_arrive(desk, webhook, caplog):
    config = NotifyConfig(heartbeat_url=webhook.url.replace("json", "http"))
    heartbeat = HeartbeatSender(config, desk.view, lambda: desk.world.now)

    def beats_after(seconds, **link):
        desk.world.now += seconds
        desk.look(**link)
        heartbeat.step()
        return webhook.fetched

    assert [beats_after(0), beats_after(200), beats_after(100)] == [1, 1, 2]
    assert beats_after(300, connected=False) == 2
    webhook.status = 500
    assert [beats_after(0), beats_after(30)] == [3, 4]
    assert caplog.text.count("Could not fetch") == 1 and "secret-token" not in caplog.text


def test_anomalies_are_told_on_request(desk, webhook):
    watch = Watch(desk, webhook, anomalies=True)
    desk.add("pi-0", event(1, "Anomaly"))
    assert "Anomaly" in watch.after(0)


def test_a_silent_node_and_stalled_training_are_told_once_and_so_is_their_end(desk, webhook):
    watch, world = Watch(desk, webhook), desk.world
    world.stop("pi-2")
    assert watch.after(200).startswith("pi-2 is silent. Check its power")
    world.wake(1)
    assert watch.after(200).startswith("Training is stalled. Step 1")
    watch.restart()
    assert watch.after() == ""
    world.start("pi-2")
    assert watch.after() == "Over: Training is stalled\nOver: pi-2 is silent"


def test_a_fleet_too_small_to_train_is_no_alarm(desk, webhook):
    watch = Watch(desk, webhook)
    changes.revoke(desk.world.folder, ["pi-2"], dealer=dealer)
    desk.world.publish()
    desk.world.wake(1)
    assert (watch.after(200), desk.view.now.status.phase) == ("", "stalled")


def test_blindness_is_told_and_a_certificate_at_each_stage(desk, webhook):
    watch, heard = Watch(desk, webhook), []
    for days in (400, 170, 160, 20, 3, -1):
        desk.report("pi-0", certificate_expires=time.time() + days * DAY)
        heard.append(watch.after().removeprefix("pi-0: its certificate ").partition(",")[0])
    stages = "expires within six months", "", "expires within a month", "expires within a week"
    assert heard == ["", *stages, "has expired"]
    desk.report("pi-1", blind=True)
    assert watch.after().startswith("pi-1: blind: it sees no traffic but its own. Make this node")


def test_a_restart_does_not_end_a_problem_until_the_node_knows(desk, webhook):
    watch, heard = Watch(desk, webhook), []
    down = {"capturing": False, "blind": True}
    for facts in ({"blind": True}, {}, {"blind": None}, {"blind": True}, down, {"blind": False}):
        desk.report("pi-1", **facts)
        heard.append(watch.after().count("Over: pi-1: blind"))
    assert heard == [0, 0, 0, 0, 0, 1]


def test_a_lost_broker_is_one_alarm_and_says_nothing_of_the_nodes(desk, webhook):
    watch, world = Watch(desk, webhook), desk.world
    world.stop("pi-0")
    assert watch.after(200).startswith("pi-0 is silent.")
    world.stop("pi-1")
    assert watch.after(200, connected=False).startswith("The aggregator cannot reach the broker.")
    assert "pi-" not in webhook.heard
    world.start(AGGREGATOR)
    assert watch.after(connected=False, settled=False) == ""
    assert watch.after(settled=False) == "Over: The aggregator cannot reach the broker"


def test_a_receiver_that_was_down_misses_nothing_and_holds_up_no_other(desk, webhook, caplog):
    with Webhook() as other:
        watch, webhook.status = Watch(desk, webhook, other.url), 500
        desk.add("pi-0", event(1))
        assert watch.after() == "" and watch.notifier.failures == 1
        watch.restart()
        webhook.status = 200
        assert "reason 1" in watch.after()
        assert len(other.messages) == 1
    assert "notify.urls[0]" in caplog.text
    assert "secret-token" not in caplog.text + (desk.path / STATE_FILE).read_text()


def test_mail_arrives_and_a_node_can_put_no_mention_markup_or_link_in_it(desk, webhook):
    with Mailbox() as mailbox:
        watch = Watch(desk, webhook, mailbox.url)
        desk.add("pi-0", event(1, reason="@all <!here> [a](https://example.org)\r\nBcc: x"))
        text = "pi-0: PortScan from host-aa: ?all ??here? ?a?(https:?example.org)??Bcc: x"
        assert watch.after(0).startswith(f"{text} (incident 1, ")
    (mail,) = mailbox.messages
    assert mail["Subject"] == "EdgeDetect test: PortScan from host-aa"
    assert text in mail.get_body(["plain"]).get_content()


@pytest.mark.parametrize("url", ["hook.example.org/s3cret", "slack://s3cret", "worm://s3cret@x"])
def test_a_bad_url_is_named_by_its_place_alone(url, caplog):
    with pytest.raises(UserError, match=r"notify.urls\[1\]") as refusal:
        check_urls(("json://127.0.0.1", url))
    assert "s3cret" not in str(refusal.value) + caplog.text
