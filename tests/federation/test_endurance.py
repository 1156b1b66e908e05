"""Real daemons under kill -9, partitions and time."""

import os
import random
import shutil
import time
from collections import Counter, defaultdict
from contextlib import contextmanager

import psutil
import pytest

from edgedetect_admin.authority import PEM, Authority
from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_lab import traffic
from edgedetect_lab.demo.lessons import label_attack
from edgedetect_lab.starter.demo import WITHHELD_CLASS, site_traffic, withheld_attack
from edgedetect_shared.protocol import messages
from edgedetect_shared.protocol.roster import AGGREGATOR, BROKER
from tests.federation.islands import HUB, Islands
from tests.federation.live import LiveFleet, connected, drain, stored

pytestmark = [pytest.mark.extended, pytest.mark.timeout(7200)]

NAMES = list("abcde")
KILLS = int(os.environ.get("EDGEDETECT_KILLS", "1000"))
KILLS_A_ROUND = 20
FOR_EVER = messages.MAX_WAKE_ROUNDS


@contextmanager
def tapped(fleet):
    """Gives a function that returns every message so far which a listener on all topics heard."""
    folder, tap = fleet.folder, fleet.path / "tap"
    shutil.copytree(folder.bundle("operator"), tap)
    authority = Authority((folder.path / "ca.key").read_bytes(), (tap / "ca.pem").read_bytes())
    certificate = authority.issue("tap", (tap / "key.pem").read_bytes())
    (tap / "cert.pem").write_bytes(certificate.public_bytes(PEM))
    with (folder.bundle(BROKER) / "acl").open("a") as rules:
        rules.write("\nuser tap\ntopic read #\n")
    identity, roster, heard = folder.operator().identity, folder.roster, []
    fleet.start_all()
    with connected(tap, "#") as transport:
        yield (
            lambda: heard.extend(identity.open(each, roster) for each in drain(transport)) or heard
        )


def check_protocol(heard):
    contexts = {
        s.body.digest: s.body.context for s in heard if isinstance(s.body, messages.Selection)
    }
    said, tallies = defaultdict(set), set()
    for signed in heard:
        match body := signed.body:
            case messages.Partial() if body.selection in contexts:
                said[signed.author, "answer", contexts[body.selection]].add(body.selection)
            case messages.Submission():
                said[signed.author, "submission", body.context].add(signed.payload)
            case messages.Result():
                tallies.add(body.certificate.tally)
    assert {len(each) for each in said.values()} == {1}
    assert set(Counter(tally.step for tally in tallies).values()) == {1}
    assert all(len(set(tally.senders)) == len(tally.senders) for tally in tallies)


def incidents_at(fleet, name):
    found = stored(fleet, name, lambda site: site.incidents.after(0, 10**6))
    return {(name, each.incident.id) for each in found}


def step_of(fleet):
    return fleet.query("SELECT coalesce(max(step), 0) FROM rounds")[0][0]


def check_recovery(fleet, incidents):
    reached = step_of(fleet)
    fleet.wait(lambda: step_of(fleet) >= reached + 3)
    status = fleet.train(1)
    assert [step for (step,) in fleet.query("SELECT step FROM rounds")] == [
        *range(1, status.step + 1)
    ]
    assert not any("fault" in problem for node in status.nodes for problem in node.problems)
    kept = set().union(*(incidents_at(fleet, name) for name in NAMES))
    assert incidents <= kept
    fleet.wait(lambda: kept <= set(fleet.query("SELECT node, id FROM incidents")))
    assert fleet.query("SELECT count(*) - count(DISTINCT node || id) FROM incidents") == [(0,)]
    assert not any("Traceback" in fleet.processes.log(name) for name in fleet.processes.running)
    return status.step, len(kept)


def busy(fleet):
    fleet.schedule |= {"deadline_seconds": 4, "retry_seconds": 2}
    for index, name in enumerate(NAMES):
        traffic.write_pcap(fleet.capture(name), site_traffic(index))
    return fleet


class Victims:
    """Chooses whom to kill, and when. Only the daemons' own messages show that they work."""

    def __init__(self, fleet, heard, chance):
        self._fleet, self._heard, self._chance = fleet, heard, chance
        self._counted, self._working, self.while_working = 0, set(), 0

    def next(self):
        """Nine in ten have spoken since they were last killed. The rest may still be starting."""
        name = self._chance.choice([*NAMES, AGGREGATOR, AGGREGATOR, BROKER])
        time.sleep(self._chance.uniform(0, 0.3))
        if self._chance.random() < 0.9:
            self._fleet.wait(lambda: name in self._listen())
        self.while_working += name in self._listen()
        return name

    def note_killed(self, name):
        self._listen().discard(name)

    def _listen(self):
        news = self._heard()[self._counted :]
        self._counted += len(news)
        self._working |= {party for signed in news for party in (signed.author, BROKER)}
        return self._working


def test_a_thousand_kills_lose_nothing(live):
    """Short keys make rounds quick, so that more kills fall within one."""
    fleet, chance = busy(live(*NAMES, bits=256)), random.Random(4)
    incidents, labels, models, killed = set(), {}, set(), Counter()
    with tapped(fleet) as heard:
        fleet.wait_until_level()
        with fleet.remote() as remote:
            remote.train(FOR_EVER)
        victims, reached = Victims(fleet, heard, chance), 0
        while killed.total() < KILLS:
            if killed.total() % KILLS_A_ROUND == KILLS_A_ROUND - 1:
                fleet.wait(lambda reached=reached: step_of(fleet) > reached)
                reached = step_of(fleet)
            name = victims.next()
            models |= set(fleet.query("SELECT digest FROM models"))
            if name in NAMES and (found := incidents_at(fleet, name)):
                incidents |= found
                number = max(found)[1]
                stored(fleet, name, lambda site, number=number: site.label_incident(number, "DoS"))
                labels[name, number] = "DoS"
            workers = psutil.Process(fleet.processes.running[name].pid).children()
            if workers and chance.random() < 0.3:
                workers[0].kill()
                killed["worker"] += 1
            else:
                fleet.kill(name)
                fleet.start(name)
                killed["agent" if name in NAMES else name] += 1
            victims.note_killed(name)
        during = step_of(fleet)
        print(f"{killed.total()} kills, {victims.while_working} of a party that was heard working")
        steps, count = check_recovery(fleet, incidents)
        check_protocol(heard())
    for (name, number), verdict in labels.items():
        assert stored(fleet, name, lambda site, n=number: site.incidents.get(n).verdict) == verdict
    assert not list(fleet.path.glob("*/damaged"))
    assert victims.while_working > 0.85 * KILLS
    assert during >= KILLS // KILLS_A_ROUND and models <= set(
        fleet.query("SELECT digest FROM models")
    )
    print(killed, f"{during} of {steps} rounds meanwhile; {count} incidents, {len(labels)} labels")


def test_partitions_heal_unaided(tmp_path):
    islands = Islands([*NAMES, AGGREGATOR])
    with islands.entered(), busy(LiveFleet(tmp_path, NAMES, host=HUB)) as fleet:
        fleet.prefixes = {name: islands.prefix(name) for name in (*NAMES, AGGREGATOR)}
        with tapped(fleet) as heard:
            fleet.wait_until_level()
            with fleet.remote() as remote:
                remote.train(FOR_EVER)
            # The long cuts outlast the keep-alive, so that connections end and must be made anew.
            for names, seconds, one_way, trains_on in [
                (["e"], 20, False, True),
                (["a"], 80, False, True),
                (["b", "c"], 15, False, False),
                ([AGGREGATOR], 80, False, False),
                (["d"], 25, True, True),
                ([AGGREGATOR], 15, True, False),
            ]:
                islands.cut_off(*names, one_way=one_way)
                before = step_of(fleet)
                time.sleep(seconds)
                if trains_on:
                    fleet.wait(lambda before=before: step_of(fleet) > before + 1)
                else:
                    assert step_of(fleet) <= before + 1
                islands.cut_off()
                healed = step_of(fleet)
                fleet.wait(
                    lambda healed=healed: (
                        heard()
                        and fleet.query(
                            f"SELECT * FROM rounds WHERE step > {healed + 1} AND senders = 5"
                        )
                    )
                )
            print(check_recovery(fleet, set()))
            check_protocol(heard())


@pytest.mark.parametrize("labelled", [True, False])
def test_a_variant_labelled_at_one_site_is_found_by_the_others_daemons(live, labelled):
    fleet = live(*NAMES)
    for index, name in enumerate(NAMES):
        seen = [] if index else [withheld_attack(0)]
        traffic.write_pcap(fleet.capture(name), traffic.mix(site_traffic(index), *seen))
    fleet.schedule |= {"wake_on_labels": True, "max_rounds": 50}
    fleet.start_all().wait(lambda: all("Read " in fleet.processes.log(name) for name in NAMES))
    if labelled:
        fleet.wait_until_level()
        label_attack(fleet.path / "a", withheld_attack(0).attacks[0])
        fleet.wait(lambda: step_of(fleet) == 50, 900)
        fleet.wait_until_level()
    else:
        fleet.train(50)
    found = []
    for index, name in list(enumerate(NAMES))[1:]:
        fleet.processes.stop(name)
        before = len(fleet.processes.output(name))
        traffic.write_pcap(fleet.capture(name), withheld_attack(index))
        fleet.start(name)
        fleet.wait(lambda name=name: fleet.processes.log(name).count("Read ") == 2)
        fleet.processes.stop(name)
        found.append(
            any(f" {WITHHELD_CLASS} from" in line for line in fleet.processes.output(name)[before:])
        )
    assert found == [labelled] * 4
    assert stored(fleet, "b", NodeStore.labels_revision) == 0
