"""The fleet's model beside the base model: it adds incidents, within a limit, and takes none."""

from dataclasses import replace

import numpy as np
import pytest

from edgedetect_agent.detectors.interface import Surroundings
from edgedetect_agent.incidents.allow_list import AllowEntry
from edgedetect_agent.incidents.lesson_limit import DAY, MAX_INCIDENTS_A_DAY
from edgedetect_agent.incidents.tracker import IncidentTracker
from edgedetect_agent.models.starter import check_rows, load_detector_model
from edgedetect_agent.pipeline.pipeline import Pipeline
from edgedetect_aggregator.health import faults
from edgedetect_lab import traffic
from edgedetect_shared.model.classes import BENIGN, BOT
from edgedetect_shared.model.classifier import probabilities_of_each
from edgedetect_shared.model.encoder import Encoder
from tests.incidents.verdicts import flagged, in_order
from tests.packets import decoded

STARTER = load_detector_model()


def always(category):
    weights = np.zeros(STARTER.parameters, dtype=np.float32)
    STARTER.network.layers(weights).output_bias[category] = 20
    return STARTER.with_weights(weights)


@pytest.mark.parametrize("category", [BENIGN, BOT])
def test_no_fleet_model_takes_an_incident_away(category):
    packets = decoded(traffic.compose(["syn-scan", "text-login-guessing"], 1, 3_000))

    def found(fleet_model):
        incidents = Pipeline(Surroundings(STARTER, fleet_model=fleet_model)).scan([packets])
        return {(each.category, each.src_ip) for each in incidents}

    alone, together = found(None), found(always(category))
    assert len(alone) >= 2
    assert together == alone if category == BENIGN else together > alone


def test_models_share_their_ramps_only_where_those_are_the_same(monkeypatch):
    shifted = replace(STARTER.encoder, high=STARTER.encoder.high + 1)
    models = STARTER, type(STARTER).from_bytes(always(BOT).to_bytes())
    models += (replace(STARTER, encoder=shifted),)
    rows, calls, ramps = check_rows()[0][:100], [], Encoder.ramps_to_score
    expected = [model.probabilities(rows) for model in models]
    monkeypatch.setattr(Encoder, "ramps_to_score", lambda *given: calls.append(1) or ramps(*given))
    assert np.array_equal(probabilities_of_each(models, rows), expected)
    assert len(calls) == 2


def learnt(category, hosts, start=0):
    seconds = np.arange(30) + start
    findings = in_order(*(flagged(category, seconds, src=f"10.0.1.{n}") for n in hosts))
    findings["learnt"] = True
    return findings


def raised(tracker, findings):
    return [each for each in tracker.add([findings]) if not each.closed]


def test_incidents_that_only_the_fleets_model_raises_are_limited_for_a_day():
    tracker = IncidentTracker()
    assert len(raised(tracker, learnt("Bot", range(MAX_INCIDENTS_A_DAY)))) == MAX_INCIDENTS_A_DAY
    assert not tracker.lesson_limit.reached
    assert not raised(tracker, learnt("Bot", range(50, 90), start=100))
    assert (
        "daily limit" in faults({"lesson_limit_reached": tracker.lesson_limit.reached})["lessons"]
    )
    assert len(raised(tracker, flagged("Bot", np.arange(30) + 200, src="10.0.1.50"))) == 1
    assert len(raised(tracker, learnt("PortScan", [50], start=300))) == 1
    assert len(raised(tracker, learnt("Bot", [51], start=DAY // 10**6 + 400))) == 1
    assert not tracker.lesson_limit.reached


def test_allowed_hosts_and_stray_flows_do_not_use_up_the_limit():
    tracker = IncidentTracker([AllowEntry(category="PortScan")])
    assert not raised(tracker, learnt("PortScan", range(40)))
    assert not raised(tracker, learnt("Bot", range(40), start=100)[:80])
    assert len(raised(tracker, learnt("Bot", [99], start=200))) == 1
    assert not tracker.lesson_limit.reached
