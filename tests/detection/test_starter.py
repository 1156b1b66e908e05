from collections import Counter

import numpy as np
import pytest

from edgedetect_agent.detectors.interface import Surroundings
from edgedetect_agent.models import starter
from edgedetect_agent.pipeline.pipeline import Pipeline
from edgedetect_lab import traffic
from edgedetect_lab.starter import demo, header_recipe
from edgedetect_lab.starter.captures import read_manifest
from edgedetect_lab.starter.judge import incidents, judge
from edgedetect_lab.starter.observe import observe
from edgedetect_lab.starter.plays import labelled
from edgedetect_lab.starter.study import HARD_CLASSES, LeaveOutStudy, on_generated
from edgedetect_lab.starter.variations import VARIATIONS
from edgedetect_shared.model.classes import BENIGN, CLASSES
from edgedetect_shared.model.training import train
from tests.packets import decoded


@pytest.fixture(scope="module")
def model():
    return starter.load_detector_model()


@pytest.fixture(scope="module")
def captures(data):
    return read_manifest(data / "captures" / "manifest.csv")


def scan(model, capture):
    return Pipeline(Surroundings(model)).scan([decoded(capture)])


def found(raised, attack):
    return judge(raised, attack.category, attack.attacker, attack.victim)


@pytest.mark.slow
def test_fresh_plays_of_every_scenario(model):
    counts = on_generated(model, range(9_000_000, 9_000_008))
    benign = counts.pop("Benign")
    assert benign["raised"] <= 0.02 * benign["plays"]
    main = sum((each for name, each in counts.items() if name not in HARD_CLASSES), Counter())
    assert main["right"] >= 0.9 * main["plays"]
    assert all(each["raised"] >= 0.5 * each["plays"] for each in counts.values())


@pytest.mark.slow
def test_real_captures(model, captures):
    benign = [each for each in captures if each.label == BENIGN]
    assert sum(bool(incidents(model, each.seen)) for each in benign) <= 0.01 * len(benign)
    findings = [
        judge(incidents(model, each.seen), CLASSES[each.label], each.attacker, each.victim)
        for each in captures
        if CLASSES[each.label] not in ("Benign", *HARD_CLASSES)
    ]
    assert np.mean([each.right_class for each in findings]) >= 0.9
    assert max(each.incidents for each in findings) <= 5


def test_the_study_replays_what_a_scan_does(model):
    capture = traffic.compose(["udp-scan", "ssh-guessing", "reflection-flood"], 2, 10_000)
    replayed = incidents(model, observe(capture))
    assert len(replayed) >= 3
    assert sorted(i.reason for i in replayed) == sorted(i.reason for i in scan(model, capture))


def test_variations_change_only_what_they_name():
    whole = decoded(traffic.generate("polling", 0))
    fast, slow, one_way, lossy, half = (vary(whole) for vary in VARIATIONS.values())
    assert fast["clock"][-1] * 9 == pytest.approx(slow["clock"][-1], rel=1e-3)
    assert len(fast) == len(slow) == len(whole)
    assert len(one_way) == (whole["src"] == whole["src"][0]).all(axis=1).sum() < len(whole)
    assert len(lossy) == pytest.approx(0.9 * len(whole), rel=0.05)
    assert (half == whole[: len(whole) // 2 + 1]).all()


def test_the_shipped_samples_fit_the_model_and_share_no_attack_rows(model):
    attacks = []
    for rows, labels in (starter.rehearsal(), starter.check_rows()):
        assert np.bincount(labels, minlength=len(CLASSES)).min() >= 500
        assert np.mean((model.predict(rows) == BENIGN) == (labels == BENIGN)) > 0.97
        attacks.append({row.tobytes() for row in rows[labels != BENIGN]})
    # Rows of large floods are alike, since every count is cut off at the grid's edge.
    assert len(attacks[0] & attacks[1]) < 0.05 * len(attacks[1])


@pytest.mark.parametrize("site", range(5))
def test_each_demo_site_has_its_one_attack_and_misses_the_withheld_one(model, site):
    capture = demo.site_traffic(site)
    assert found(scan(model, capture), *capture.attacks) == (True, True, 1)
    assert not scan(model, demo.withheld_attack(site))


def test_one_labelled_capture_teaches_the_withheld_attack(model):
    assert demo.WITHHELD_SCENARIO in header_recipe.WITHHELD
    seen, labels = labelled(demo.withheld_attack(0))
    rehearsed, rehearsed_labels = starter.rehearsal()
    rows, labels = np.vstack([seen.rows, rehearsed]), np.append(labels, rehearsed_labels)
    taught, elsewhere = train(model, rows, labels, epochs=4), demo.withheld_attack(1)
    assert found(scan(taught, elsewhere), *elsewhere.attacks).right_class


@pytest.mark.extended
@pytest.mark.timeout(3_600)
def test_the_targets_hold_with_each_source_left_out(captures):
    results = LeaveOutStudy(captures).each_left_out()
    main = results.main_attacks
    assert np.mean([each.alone.named for each in main]) >= 0.9
    assert np.mean([each.amid.named for each in main]) >= 0.9
    assert np.mean([each.alone.right_class for each in main]) >= 0.8
    assert max(each.alone.incidents for each in results.attacks) <= 5
    assert np.mean([bool(raised) for _, raised in results.benign]) <= 0.01
    assert max(len(raised) for capture, raised in results.benign if capture.week_long) <= 1
    assert max(results.site_incidents) <= 2
