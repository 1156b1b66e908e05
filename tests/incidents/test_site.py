import json
import sqlite3
import subprocess
import sys
from collections import Counter
from contextlib import closing
from ipaddress import ip_network

import numpy as np
import pytest
from msgspec.structs import replace

from edgedetect_agent.batches.arrays import SECOND
from edgedetect_agent.features.columns import COLUMNS
from edgedetect_agent.labels.label import Label, sightings
from edgedetect_agent.labels.sampler import MAX_SAMPLES_AN_HOUR, FlowSampler
from edgedetect_agent.models.predictions import PREDICTION_OF_CLASS
from edgedetect_agent.models.starter import load_detector_model, rehearsal
from edgedetect_agent.storage import samples
from edgedetect_agent.storage.node_store import NodeStore, open_existing
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classes import BENIGN, CLASSES
from tests.incidents.verdicts import ATTACKER, EPOCH, flagged, in_order, snapshots, track


def keep(site, category, seconds, **options):
    seen = sightings(snapshots(seconds, **options))
    seen["kind"] = PREDICTION_OF_CLASS[category]
    site.add_samples(seen, np.ones((len(seen), len(COLUMNS)), dtype=np.float32))


def labelled(site):
    return Counter(CLASSES[index] for each in site.samples.labelled() for index in each.classes)


@pytest.fixture
def site(tmp_path):
    """A scan as incident 1, with 30 samples of it and 50 of other traffic."""
    with closing(NodeStore(tmp_path)) as site:
        with site.writing():
            site.incidents.save(track(flagged("PortScan", range(30)))[0])
        keep(site, "PortScan", range(30))
        keep(site, "Benign", range(20))
        keep(site, "Benign", range(30), src="10.0.0.3")
        yield site


def test_the_models_own_verdicts_never_feed_training(site):
    assert len(site.training_set(site.base_model()).rows) == len(rehearsal()[0])


def test_each_verdict_replaces_the_last_and_undoing_is_exact(site):
    site.label_incident(1, "confirm")
    assert labelled(site) == {"PortScan": 30}
    site.label_incident(1, "Bot")
    assert labelled(site) == {"Bot": 30}
    number = site.label_incident(1, "dismiss")
    assert (labelled(site), site.incidents.get(1).verdict) == ({"Benign": 30}, "dismissed")
    assert not list(site.samples.attacks())
    site.undo(number)
    assert (labelled(site), site.incidents.get(1).verdict, site.labels_revision()) == ({}, None, 4)
    assert [bool(entry.undone) for entry in site.labels.entries({})] == [True] * 3


def test_a_dismissal_covers_that_source_target_and_class_from_then_on(site):
    site.label_incident(1, "dismiss")
    rules, later = [label.allow_entry for label in site.labels.dismissals()], np.arange(30) + 10**6
    assert not track(flagged("PortScan", later), rules=rules)
    assert track(flagged("PortScan", later, src="10.0.0.8"), rules=rules)
    assert track(flagged("PortScan", later, dest="10.0.0.8"), rules=rules)
    assert track(flagged("BruteForce", later), rules=rules)
    keep(site, "PortScan", later)
    assert labelled(site) == {"Benign": 60}


def test_a_clean_period_yields_to_a_label_that_names_a_host(site):
    site.add_labels([Label("Bot", src=ip_network("10.0.0.3"))], "import")
    site.add_labels([Label("Benign", start=EPOCH, end=EPOCH + 8 * SECOND)], "clean")
    assert labelled(site) == {"Bot": 30, "Benign": 20}


def test_no_traffic_evicts_labels_and_a_large_label_leaves_room_for_a_small_one(site, monkeypatch):
    monkeypatch.setattr(samples, "MAX_UNLABELLED", 500)
    monkeypatch.setattr(samples, "MAX_A_CLASS", 100)
    site.label_incident(1, "dismiss")
    site.add_labels([Label("Bot", src=ip_network("10.0.0.3"))], "import")
    keep(site, "Benign", np.arange(400) + 1000, src="10.0.0.4")
    site.add_labels([Label("Benign", start=EPOCH + 900 * SECOND, end=EPOCH + 10**10)], "clean")
    keep(site, "Benign", np.arange(5000) + 10**6, src="10.0.0.4")
    assert labelled(site) == {"Benign": 100, "Bot": 30}
    assert site.samples.counts() == {1: 30, 2: 30, 3: 70}
    assert sum(len(each.rows) for each in site.samples.unlabelled(10**6)) == 500


def test_every_change_reaches_the_outbox_once(site):
    ((cursor, verdict, incident),) = site.incidents_after(0, 10)
    assert (incident.id, verdict, site.incidents_after(cursor, 10)) == (1, None, [])
    site.label_incident(1, "confirm")
    assert site.incidents_after(cursor, 10)[0].verdict == "PortScan"


def test_an_adopted_model_outlives_a_restart_but_not_a_newly_configured_one(site, tmp_path):
    starter = load_detector_model()
    adopted, configured = (starter.with_weights(starter.weights * by) for by in (1.01, 1.02))
    site.restore_model(adopted)
    configured.save(tmp_path / "own.model")
    for path, expected in ((None, adopted), (tmp_path / "own.model", configured)):
        with closing(NodeStore(tmp_path, path)) as reopened:
            assert reopened.detecting_model().digest == expected.digest


def test_a_site_of_a_later_release_is_refused_untouched(site, tmp_path):
    with closing(sqlite3.connect(tmp_path / "site.db")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match="Upgrade"):
        NodeStore(tmp_path)


@pytest.mark.slow
def test_every_acknowledged_label_outlives_a_kill(site, tmp_path):
    script = (
        "import sys, pathlib; from edgedetect_agent.storage.node_store import NodeStore\n"
        "site = NodeStore(pathlib.Path(sys.argv[1]))\n"
        "for n in range(9999): print(site.label_incident(1, ['Bot', 'DoS'][n % 2]), flush=True)"
    )
    for wait in (1, 7, 20):
        with subprocess.Popen(
            [sys.executable, "-c", script, tmp_path], stdout=subprocess.PIPE
        ) as p:
            acknowledged = [int(p.stdout.readline()) for _ in range(wait)][-1]
            p.kill()
        *_, last = site.labels.entries(site.samples.counts())
        assert last.number >= acknowledged
        assert labelled(site) == {site.incidents.get(1).verdict: 30} == {last.label.category: 30}


def test_the_sampler_keeps_a_burst_thins_a_steady_host_and_is_bounded():
    def kept(flows):
        rows, kinds = np.zeros((len(flows), 1)), np.full(len(flows), BENIGN)
        return Counter(FlowSampler().choose(flows, rows, kinds)[0]["dest_port"].tolist())

    steady = snapshots(np.arange(0, 36_000, 0.5), src="10.0.0.3", dest="9.9.9.9", vary=None)
    counts = kept(in_order(steady, snapshots(np.linspace(9000, 9003, 500), dest_port=22)))
    assert 60 < counts[22] < 150
    assert 240 < counts[80] < 600
    crowd = snapshots(np.linspace(0, 9, 20_000), src="11.0.0.0", vary="src")
    crowd["dest"] = crowd["src"]
    assert kept(crowd).total() == MAX_SAMPLES_AN_HOUR


@pytest.mark.slow
def test_the_commands(site, cli, tmp_path):
    def run(*arguments, status=0):
        result = cli(*arguments, "--state-dir", tmp_path, status=status)
        return result.stderr if status else result.stdout

    assert f"#1 2023-11-14 22:13:20 UTC PortScan from {ATTACKER}: 30 ports" in cli(
        "incidents", "--state-dir", tmp_path, env={"TZ": "UTC"}
    ).stdout  # fmt: skip
    assert not run("incidents", "--class", "bot") + run("incidents", "--address", "10.1.0.0/16")
    assert "no incident 2" in run("label", "confirm", 1, 2, status=2)
    assert "not a class" in run("label", "reclassify", 1, "worm", status=2)
    assert site.labels_revision() == 0
    assert "(30 samples)" in run("label", "reclassify", 1, "brute-force")
    assert json.loads(run("incidents", "--json"))["incident"]["verdict"] == "BruteForce"
    assert not run("incidents", "--unlabelled")
    assert "(50 samples)" in run("label", "clean", "--from", "2023-11-13", "--to", "2023-11-16")
    (tmp_path / "own.csv").write_text("start,end,src_ip,class\n,,10.0.0.3,Bot\n")
    assert "Bot from 10.0.0.3 (30 samples)" in run("label", "import", tmp_path / "own.csv")
    assert "undone" in run("label", "undo", 2)
    assert "already been undone" in run("label", "undo", 2, status=2)
    assert len(run("label", "log").splitlines()) == 3
    assert "No agent has run" in cli("incidents", "--state-dir", tmp_path / "typo", status=2).stderr
    assert not (tmp_path / "typo").exists()


def test_a_verdict_on_several_incidents_is_all_or_nothing(site):
    with site.writing():
        site.incidents.save(replace(site.incidents.get(1).incident, id=2, category="Anomaly"))
    with pytest.raises(UserError, match="no incident 3"):
        site.label_incidents([1, 2, 3], "confirm", "operator")
    assert (labelled(site), site.incidents.get(1).verdict) == ({}, None)
    assert site.label_incidents([1, 2, 1], "Bot", "operator") == [1, 2]


def test_confirming_a_class_that_the_model_lacks_records_it_and_labels_no_sample(site):
    with site.writing():
        site.incidents.save(replace(site.incidents.get(1).incident, category="Tunnel"))
    number = site.label_incident(1, "confirm")
    assert (labelled(site), site.incidents.get(1).verdict) == ({}, "Tunnel")
    site.undo(number)
    assert site.incidents.get(1).verdict is None


def test_samples_labelled_as_they_come_bear_what_a_fresh_pass_gives(site, monkeypatch):
    monkeypatch.setattr(samples, "MAX_A_CLASS", 100)
    site.label_incident(1, "dismiss")
    site.add_labels([Label("Bot", src=ip_network("10.0.0.3"))], "import")
    site.add_labels([Label("Benign", start=EPOCH + 900 * SECOND)], "clean")
    for start in range(800, 1400, 60):
        keep(site, "PortScan", np.arange(9) + start)
        keep(site, "Benign", np.arange(60) + start, src=f"10.0.0.{3 + start // 60 % 2}")
    counts = site.samples.counts()
    assert labelled(site) == {"Benign": 100, "Bot": 100}
    with site.writing():
        site.samples.relabel(site.labels.in_force())
    assert site.samples.counts() == counts


def test_damage_inside_the_store_gets_a_message(site, tmp_path):
    site.close()
    with (tmp_path / "site.db").open("r+b") as file:
        file.seek(4096)
        file.write(b"x" * 8192)
    with pytest.raises(UserError, match="from a backup"), open_existing(tmp_path) as damaged:
        list(damaged.incidents.newest_first())


def test_the_sampler_keeps_fewer_flows_to_usual_destinations_unless_they_are_flagged():
    flows = snapshots(np.arange(0, 360_000, 300), vary=None)

    def kept(kind, age):
        kinds, ages = np.full(len(flows), kind), np.full(len(flows), age)
        return len(FlowSampler().choose(flows, np.zeros((len(flows), 1)), kinds, ages)[0])

    assert kept(BENIGN, 60) == kept(BENIGN, np.nan) == kept(BENIGN + 1, 86_400) == len(flows)
    assert 300 < kept(BENIGN, 86_400) < 500
