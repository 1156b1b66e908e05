"""A real fleet in which one party's state is damaged, deleted, or on a full or read-only card."""

import sqlite3
from contextlib import closing

import pytest

from edgedetect_admin.display import describe_status
from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_lab import traffic
from edgedetect_shared.protocol.roster import AGGREGATOR
from tests.durability import harm
from tests.federation.live import stored
from tests.federation.test_standby import wait_for_standby

pytestmark = [pytest.mark.extended, pytest.mark.timeout(1800)]


def trained_fleet(live):
    fleet = live("a", "b", "c", bits=256)
    traffic.write_pcap(fleet.capture("a"), traffic.generate("syn-scan", 1))
    fleet.start_all().wait_until_level()
    fleet.train(2)
    return fleet


def wait_for_problem(fleet, text):
    return fleet.wait_for_status(
        lambda status: status.nodes[0].state != "silent" and text in str(status.nodes[0].problems)
    )


def check_recovery(fleet):
    """Every sum needs all three nodes, so a round shows that "a" sends and holds again."""
    model = fleet.wait_until_level().model
    fleet.wait(lambda: stored(fleet, "a", NodeStore.has_adopted_model))
    assert stored(fleet, "a", NodeStore.detecting_model).digest.hex() == model
    step = fleet.wait_until_level().step
    assert fleet.train(1).step == step + 1
    assert not any("Traceback" in fleet.processes.log(name) for name in fleet.processes.running)


def zero_save(path, key):
    with closing(sqlite3.connect(path)) as database:
        (value,) = database.execute("SELECT value FROM saves WHERE key = ?", (key,)).fetchone()
    harm.zero_at(path, value[-80:-48], 16)


def test_a_node_reports_each_loss_and_adopts_the_fleets_model_again(live):
    fleet = trained_fleet(live)
    site, saves = fleet.path / "a/site.db", fleet.path / "a/fleet.db"
    for do_harm, text in [
        (lambda: harm.delete(site), "site.db was deleted"),
        (lambda: harm.zero_at(site, b"EdgeDetect model"), "site.db was damaged"),
        (lambda: zero_save(saves, "roster"), "fleet.db was damaged"),
        (lambda: harm.delete(saves), "fleet.db was deleted"),
    ]:
        fleet.processes.stop("a")
        do_harm()
        fleet.start("a")
        assert text in describe_status(wait_for_problem(fleet, text))
        check_recovery(fleet)


def test_a_node_on_a_full_or_read_only_card_says_so_and_recovers(card_at, live, tmp_path):
    card, fleet = card_at(tmp_path / "a"), trained_fleet(live)
    for trouble in (card.fill, card.protect):
        fleet.processes.stop("a")
        trouble()
        fleet.start("a")
        status = wait_for_problem(fleet, "cannot write to its disk")
        fleet.wait_for_status(
            lambda now, then=status: now.nodes[0].facts.get("model") == then.model[:12]
        )
        card.mend()
        fleet.wait_for_status(lambda now: not now.nodes[0].problems)
        check_recovery(fleet)


def test_a_round_that_wakes_a_node_with_a_full_card_ends_once_there_is_room(
    card_at, live, tmp_path
):
    card, fleet = card_at(tmp_path / "a"), trained_fleet(live)
    fleet.processes.stop("a")
    fleet.start("a", standby_after_seconds=2)
    step = wait_for_standby(fleet, ["a"]).step
    card.fill()
    with fleet.remote() as remote:
        remote.train(1)
    wait_for_problem(fleet, "cannot write to its disk")
    card.mend()
    fleet.wait_for_status(lambda now: now.step == step + 1 and not now.nodes[0].problems)
    check_recovery(fleet)


def test_the_aggregator_keeps_its_rounds_and_gets_lost_incidents_again(live):
    fleet = trained_fleet(live)
    path, incidents = fleet.path / AGGREGATOR / "aggregator.db", "SELECT eve FROM incidents"
    fleet.wait(lambda: fleet.query(incidents))
    before = fleet.query(incidents)
    for do_harm, text, rounds in [
        (lambda: harm.zero_at(path, b'{"timestamp"'), "was damaged", 2),
        (lambda: harm.zero_first_page(path), "was damaged", 3),
        (lambda: harm.delete(path), "was deleted", 0),
    ]:
        fleet.processes.stop(AGGREGATOR)
        do_harm()
        fleet.start(AGGREGATOR)
        status = fleet.wait_for_status(bool)
        assert f"The aggregator's aggregator.db {text}" in describe_status(status)
        assert fleet.query("SELECT count(*) FROM rounds") == [(rounds,)]
        fleet.wait(lambda: len(fleet.query(incidents)) == len(before))
        check_recovery(fleet)
