"""No label blinds a fleet, and a lesson stays. The extended suite runs 4 and 30 sites."""

from contextlib import closing

import numpy as np
import pytest

from edgedetect_agent.labels.label import Label
from edgedetect_agent.storage.contradictions import contradictions
from edgedetect_agent.storage.look_back import past_incidents
from edgedetect_lab import traffic
from edgedetect_shared.learning import should_rest
from edgedetect_shared.model.classes import BOT
from tests.learning.live_fleet import (
    DAY,
    FIRST_SEED,
    LiveFleet,
    background,
    bot,
    bots_found,
    incidents,
    inventory_scan,
)
from tests.packets import decoded

KNOWN_ATTACKS = ("syn-scan", "udp-scan", "ssh-guessing", "spoofed-syn-flood", "web-probing")
FLEETS = [pytest.param((3, 0), marks=pytest.mark.slow, id="3 sites")] + [
    pytest.param((size, seed), marks=pytest.mark.extended, id=f"{size} sites, seed {seed}")
    for size in (4, 30)
    for seed in range(5)
]


@pytest.fixture(params=FLEETS)
def fleet(request, tmp_path):
    with closing(LiveFleet(tmp_path, *request.param)) as fleet:
        yield fleet


def any_bot(fleet):
    return bot(int(fleet.random.integers(1000)))


def subject(incident):
    return (
        ("flood", incident.dest_ip)
        if "DoS" in incident.category
        else (incident.category, incident.src_ip)
    )


def teach_a_bot(fleet):
    fleet.teach(0, any_bot(fleet))
    fleet.train(50)
    assert fleet.fewest_bots_found() == 8


def test_dismissals_of_an_inventory_scan_train_nothing_and_blind_nobody(fleet):
    before = fleet.sites[0].training_set(fleet.starter)
    for number in (0, 1):
        (incident,) = fleet.watch(number, inventory_scan(number))
        fleet.sites[number].label_incident(incident.id, "dismiss")
    np.testing.assert_equal(before, fleet.sites[0].training_set(fleet.starter))
    fleet.train(250)
    assert [each.category for each in fleet.watch(2, inventory_scan(2))] == ["PortScan"]
    assert fleet.fewest_bots_found() == 0


@pytest.mark.parametrize("mistake", ["dismissal", "clean period", "clean period first"])
def test_one_sites_mistake_unteaches_nobody_and_it_is_told(fleet, mistake):
    if mistake != "clean period first":
        teach_a_bot(fleet)
    raised = fleet.watch(1, own := any_bot(fleet))
    if mistake == "dismissal":
        number = fleet.sites[1].label_incident(raised[0].id, "dismiss")
    else:
        number = fleet.declare_clean(1, own)
    if mistake == "clean period first":
        assert not contradictions(fleet.sites[1])
        fleet.teach(0, any_bot(fleet))
    fleet.train(50)
    assert fleet.fewest_bots_found() == 8
    told = [(each.entry.number, each.host) for each in contradictions(fleet.sites[1])]
    assert (number, own.attacks[0].attacker) in told
    fleet.sites[1].undo(number)
    assert number not in [each.entry.number for each in contradictions(fleet.sites[1])]


def test_a_site_with_an_outbreak_adopts_the_model_and_reports_every_host(fleet):
    outbreak = traffic.mix(any_bot(fleet), any_bot(fleet))
    assert not fleet.watch(2, outbreak)
    teach_a_bot(fleet)
    hosts = {attack.attacker for attack in outbreak.attacks}
    assert {each.src_ip for each in past_incidents(fleet.sites[2], [])} >= hosts
    assert {each.src_ip for each in fleet.watch(2, outbreak.starting_at(2e9))} == hosts


def test_a_site_that_calls_everything_an_attack_makes_nobody_refuse_the_model(fleet):
    fleet.sites[1].add_labels(
        [Label("Bot", end=int(traffic.DEFAULT_START - DAY) * 10**6)], "import"
    )
    fleet.train(150)
    fleet.teach(0, any_bot(fleet))
    fleet.train(100)
    assert fleet.fewest_bots_found() == 8


def test_a_lesson_outlives_its_teacher(fleet):
    teach_a_bot(fleet)
    fleet.wipe(0)
    for _ in range(3):
        fleet.train(200)
        assert fleet.fewest_bots_found() == 8
    assert should_rest(fleet.state, 50, fleet.settings)


def test_a_storm_of_wrong_labels_takes_nothing_away(fleet):
    random, size = fleet.random, len(fleet.sites)

    def attacks():
        seed = FIRST_SEED + int(random.integers(1000))
        names = map(str, random.choice(KNOWN_ATTACKS, 2, replace=False))
        return traffic.mix(*(traffic.generate(n, seed).keeping(slice(3000)) for n in names))

    def storm(sites, day):
        for number in sites:
            seen = traffic.mix(attacks(), *(any_bot(fleet) for _ in range(random.integers(1, 6))))
            seen = seen.starting_at(traffic.DEFAULT_START + day * DAY)
            raised = [each.id for each in fleet.watch(number, seen)]
            fleet.sites[number].label_incidents(raised, "dismiss", "operator")
            fleet.declare_clean(number, seen)

    storm(random.permutation(size)[: random.integers(1, size + 1)], day=1)
    fleet.teach(0, any_bot(fleet))
    fleet.train(50)
    storm(range(size), day=2)
    fleet.train(100)
    assert fleet.fewest_bots_found() >= 7
    total = 0
    for site in fleet.sites:
        packets, rules = decoded(attacks()), site.allow_list()
        alone, together = (
            set(map(subject, incidents(model, packets, rules)))
            for model in (None, site.detecting_model())
        )
        assert together >= alone
        total += len(alone)
    assert total >= size


def test_a_model_that_flags_everything_is_refused(tmp_path):
    with closing(LiveFleet(tmp_path, 1)) as fleet:
        weights = fleet.starter.weights.copy()
        fleet.starter.network.layers(weights).output_bias[BOT] += 100
        assert "benign test flows" in fleet.sites[0].offer_model(
            fleet.starter.with_weights(weights)
        )
        assert fleet.sites[0].model_revision() == 0


@pytest.mark.extended
@pytest.mark.parametrize("size", [4, 30])
def test_a_lesson_adds_next_to_no_false_alarms(tmp_path, size):
    unseen = [decoded(background(number)) for number in range(100, 160)]
    with closing(LiveFleet(tmp_path, size)) as fleet:
        teach_a_bot(fleet)
        models = [None, fleet.model]
        fleet.train(950)
    alarms = [sum(len(incidents(m, each)) for each in unseen) for m in (*models, fleet.model)]
    print(f"{size} sites: false alarms at 60 others after 0, 50 and 1,000 rounds: {alarms}")
    assert max(alarms) <= alarms[0] + 1
    assert bots_found(fleet.model) == 8
