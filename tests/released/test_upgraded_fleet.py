"""The release's fleet, which was stopped in the middle of a round, goes on under today's code."""

import json
from contextlib import closing

import numpy as np
import pytest

from edgedetect_agent.features.columns import COLUMNS
from edgedetect_agent.models.starter import check_rows
from edgedetect_agent.storage.node_store import NodeStore
from tests.monitoring.receivers import Webhook
from tests.released.archive import AGENTS, NODES
from tests.released.daemons import UpgradedFleet
from tests.released.recorded import assert_holds

pytestmark = pytest.mark.slow


@pytest.fixture
def webhook():
    with Webhook() as receiver:
        yield receiver


@pytest.fixture
def fleet(release, cli, webhook):
    """Its broker and aggregator run, and its nodes do not yet."""
    upgraded = UpgradedFleet(release, cli)
    with upgraded.processes:
        upgraded.start_broker()
        upgraded.start_aggregator(webhook.url)
        yield upgraded


def detecting_models(release):
    digests = set()
    for agent in AGENTS:
        with closing(NodeStore(release.path / agent)) as store:
            digests.add(store.detecting_model().digest.hex())
    return digests


def test_the_aggregator_has_all_its_records(release, fleet):
    answers, tables = release.recorded("answers"), release.recorded("aggregator-tables")
    assert_holds({command: fleet.ask(*command.split()) for command in answers}, answers)
    found = {table: fleet.rows(table) for table in tables}
    # A save that is written again moves to the end of its table.
    for each in (found, tables):
        each["saves"] = {row["key"]: row["value"] for row in each["saves"]}
    # The time of the last waking is written again once the schedule is due.
    del tables["saves"]["woke"]
    # An incident is now filed under its last activity and its verdict's class, both from its event.
    for row in tables["incidents"]:
        del row["moment"], row["category"]
    assert_holds(found, tables)


def test_a_receiver_hears_just_what_it_had_not_been_told(release, fleet, webhook):
    fleet.wait(lambda: "Over: The aggregator cannot reach the broker" in webhook.heard)
    (incident,) = (line for line in webhook.heard.splitlines() if line.startswith(AGENTS))
    untold = release.recorded("aggregator-tables")["incidents"][-1]
    assert incident.startswith(f"{untold['node']}: {untold['category']}")


def test_the_fleet_finishes_its_round_and_goes_on_training(release, fleet):
    interrupted = release.recorded("interrupted-round")
    eve_before = (release.path / "shop/eve.json").read_text()
    for node in NODES:
        fleet.start_node(node)

    # The votes of the interrupted round were encrypted by the release, so its result is known.
    fleet.wait(lambda: fleet.rows("rounds")[-1]["step"] == interrupted["last_step"])
    rounds = fleet.rows("rounds")
    assert [each["step"] for each in rounds] == list(range(1, interrupted["last_step"] + 1))
    assert rounds[interrupted["step"] - 1]["model"] == interrupted["model"]
    assert {each["senders"] for each in rounds} == {len(AGENTS)}

    status = fleet.ask("train", "--rounds", 1, "--wait")
    assert status["step"] == interrupted["last_step"] + 1
    fleet.wait(lambda: detecting_models(release) == {status["model"]})

    def verdicts():
        return {(row["node"], row["id"]): row["verdict"] for row in fleet.rows("incidents")}

    # A verdict from the page was still on its way to the office when the fleet stopped.
    fleet.wait(lambda: verdicts()["office", 2] == "confirmed")

    # The shop never saw the attack that the kitchen taught, and now meets it.
    fleet.wait(lambda: ("shop", 2) in verdicts())
    fleet.processes.stop("shop")
    eve = (release.path / "shop/eve.json").read_text()
    assert eve.startswith(eve_before)
    first_new = json.loads(eve.removeprefix(eve_before).splitlines()[0])
    assert_holds(first_new, release.recorded("taught") | {"incident": {"id": 2}})


def test_the_fleet_gains_the_new_columns_and_keeps_its_lessons(release, fleet):
    def detecting():
        with closing(NodeStore(release.path / "shop")) as store:
            return store.detecting_model()

    assert "have not reported" in fleet.order("widen", status=2).stderr
    for node in NODES:
        fleet.start_node(node)
    last_step = release.recorded("interrupted-round")["last_step"]
    fleet.wait(lambda: fleet.rows("rounds")[-1]["step"] == last_step)
    status = fleet.ask("train", "--rounds", 1, "--wait")
    fleet.wait(lambda: detecting_models(release) == {status["model"]})
    taught, rows = detecting(), check_rows()[0]

    assert "can now learn" in fleet.order("widen").stdout
    fleet.wait(lambda: detecting().columns == COLUMNS)
    np.testing.assert_allclose(
        detecting().probabilities(rows), taught.probabilities(rows), atol=1e-4
    )
    status = fleet.ask("train", "--rounds", 1, "--wait")
    fleet.wait(lambda: detecting_models(release) == {status["model"]})
    assert "already" in fleet.order("widen").stdout
