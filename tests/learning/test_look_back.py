"""Past incidents in the stored samples, and the withdrawal of a lesson."""

import json
import time
from contextlib import closing

import pytest
from msgspec.structs import replace

from edgedetect_admin.withdrawal import last_model_before
from edgedetect_agent.batches.arrays import SECOND
from edgedetect_agent.daemon.look_back import raise_past
from edgedetect_agent.incidents.allow_list import AllowEntry
from edgedetect_agent.incidents.lesson_limit import MAX_INCIDENTS_A_DAY
from edgedetect_agent.incidents.tracker import IncidentTracker
from edgedetect_agent.storage.look_back import past_incidents
from edgedetect_aggregator.status import StoredModel
from edgedetect_lab import traffic
from edgedetect_lab.demo.processes import Processes, python
from edgedetect_shared.protocol.constants import WITHDRAW
from edgedetect_shared.protocol.messages import LabelOrder
from edgedetect_shared.protocol.roster import OPERATOR
from tests.learning.live_fleet import LiveFleet, bot


def attack_samples(site):
    return sum(len(batch.rows) for batch in site.samples.attacks())


@pytest.fixture(scope="module")
def taught_model(tmp_path_factory):
    with closing(LiveFleet(tmp_path_factory.mktemp("fleet"), 3)) as fleet:
        fleet.teach(0, bot(0))
        fleet.train(50)
        return fleet.model


@pytest.fixture
def fleet(tmp_path):
    with closing(LiveFleet(tmp_path, 1)) as fleet:
        yield fleet


def test_a_past_attack_is_raised_once_and_can_be_confirmed(fleet, taught_model):
    (site,), (attack,) = fleet.sites, bot(1).attacks
    assert not fleet.watch(0, bot(1)) + past_incidents(site, [])
    site.offer_model(taught_model)
    assert not past_incidents(site, [AllowEntry(sources=(attack.attacker,))])
    (past,) = past_incidents(site, [])
    assert (past.category, past.src_ip, past.dest_ip) == ("Bot", attack.attacker, attack.victim)
    assert attack.start - 1 < past.start / SECOND < past.end / SECOND < attack.end + 1
    assert "found later" in past.reason and "TCP port" in past.reason
    with site.writing():
        site.incidents.save(replace(past, id=100))
    assert not past_incidents(site, [])
    site.label_incident(100, "confirm")
    assert attack_samples(site) >= 20


def test_what_was_labelled_or_raised_already_is_no_news(fleet, taught_model):
    fleet.teach(0, bot(1))
    fleet.sites[0].offer_model(taught_model)
    assert fleet.watch(0, bot(2))
    assert not past_incidents(fleet.sites[0], [])


def test_past_incidents_are_limited_too(fleet, taught_model):
    fleet.watch(0, traffic.mix(*map(bot, range(1, MAX_INCIDENTS_A_DAY + 4))))
    fleet.sites[0].offer_model(taught_model)
    tracker = IncidentTracker()
    news = raise_past(past_incidents(fleet.sites[0], []), tracker)
    numbers = list(range(1, MAX_INCIDENTS_A_DAY + 1))
    assert [each.id for each in news if not each.closed] == numbers
    assert [each.id for each in news if each.closed] == numbers
    assert tracker.lesson_limit.reached


@pytest.mark.slow
def test_a_running_agent_looks_back_when_it_adopts_a_model(fleet, taught_model, tmp_path, cli):
    traffic.write_pcap(tmp_path / "seen.pcap", outbreak := traffic.mix(bot(1), bot(2)))
    config = {"state_dir": "0", "capture": {"files": ["seen.pcap"]}, "metrics": {"enabled": False}}
    (tmp_path / "agent.yaml").write_text(json.dumps(config))
    with Processes(tmp_path) as processes:
        processes.start("agent", python("edgedetect", "agent", "--config", tmp_path / "agent.yaml"))
        processes.wait_until(lambda: "Read " in processes.log("agent"), "the capture", 120)
        fleet.sites[0].offer_model(taught_model)
        processes.wait_until(lambda: len(processes.output("agent")) == 2, "two alerts", 120)
    listed = cli("incidents", "--state-dir", tmp_path / "0", "--class", "Bot", "--json").stdout
    hosts = sorted(json.loads(line)["src_ip"] for line in listed.splitlines())
    assert hosts == sorted(attack.attacker for attack in outbreak.attacks)


def test_a_withdrawal_undoes_only_the_attack_labels_of_its_period(fleet):
    def now():
        return time.time_ns() // 1000

    (site,), kept, since = fleet.sites, fleet.teach(0, bot(1)), now()
    wrong, clean = fleet.teach(0, bot(2)), fleet.declare_clean(0, bot(3))
    before = attack_samples(site)
    site.take_label_order(LabelOrder(1, "0" * 16, 0, WITHDRAW, given=now(), since=since), OPERATOR)
    undone = {each.number: bool(each.undone) for each in site.labels.entries({})}
    assert (undone[kept], undone[wrong], undone[clean]) == (False, True, False)
    assert 0 < attack_samples(site) < before


@pytest.mark.parametrize(
    ("lineage", "moment", "expected"),
    [(5, 99, "later"), (5, 45, "good"), (5, 35, "good"), (5, 15, "start"), (5, 1, "start")],
)
def test_a_withdrawal_never_goes_back_to_a_model_that_was_left_behind(lineage, moment, expected):
    history = [
        StoredModel("later", 5, 50, time=50),
        StoredModel("good", 5, 0, time=40),
        StoredModel("withdrawn before", 1, 100, time=30),
        StoredModel("good", 1, 50, time=20),
        StoredModel("start", 1, 0, time=10),
    ]
    assert last_model_before(history, lineage, moment) == expected
    assert last_model_before(history[:3], lineage, 99) == "later"
    assert last_model_before(history[:1], lineage, 1) is None
