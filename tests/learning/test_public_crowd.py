"""An aggregator that subtracts the sites without labels. `pytest -s` prints the figures."""

from contextlib import closing
from functools import cache

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from edgedetect_agent.labels import strays
from edgedetect_agent.labels.lessons import Attacks
from edgedetect_agent.models.predictions import predictions
from edgedetect_agent.models.starter import load_detector_model
from edgedetect_lab import traffic
from edgedetect_lab.starter.observe import observe
from edgedetect_shared.learning import GlobalState, TrainingSettings, apply_counts
from edgedetect_shared.model.classes import BENIGN, BOT
from edgedetect_shared.protocol import messages
from tests.federation.world import World
from tests.learning.live_fleet import FIRST_SEED, LiveFleet, bot
from tests.learning.public_crowd import NO_ATTACKS, Player, agreement, subtract_crowd

MODEL = load_detector_model()
SITES, ROUNDS, TRIALS, SWEPT_UP, DECOYS = 10, 50, 20, 8, 200


@cache
def ordinary_flows():
    random, parts = np.random.default_rng(0), []
    for name in traffic.BENIGN_SCENARIOS:
        for seed in range(FIRST_SEED, FIRST_SEED + 2):
            rows = observe(traffic.generate(name, seed).keeping(slice(500))).rows
            parts.append(random.permutation(rows)[:6])
    rows = np.concatenate(parts)
    return rows[predictions(MODEL.probabilities(rows)) == BENIGN]


def of_one_host(*parts):
    rows = np.concatenate(parts)
    return Attacks(rows, np.full(len(rows), BOT), np.zeros(len(rows), dtype=np.uint64))


def bot_flows(number):
    return observe(bot(number)).rows


def membership(update, members, others):
    """The area under the ROC curve of telling them apart; 0.5 is chance."""
    scores = agreement(MODEL, update, np.concatenate([members, others]), BOT)
    return roc_auc_score(np.arange(len(scores)) < len(members), scores)


def test_only_attack_labels_change_what_a_site_trains_on(tmp_path):
    with closing(LiveFleet(tmp_path, 3)) as fleet:
        fleet.watch(0, bot(0))
        clean, _, unlabelled = (site.training_set(MODEL) for site in fleet.sites)
        np.testing.assert_equal(clean, unlabelled)
        fleet.teach(0, bot(0))
        assert len(fleet.sites[0].training_set(MODEL).rows) > len(clean.rows)


def test_ordinary_flows_under_an_attacks_label_are_left_out_unless_they_are_the_attack():
    attack, ordinary = bot_flows(0), np.random.default_rng(0).permutation(ordinary_flows())[:20]
    rows, _, hosts = of_one_host(attack, ordinary)
    found = strays.strays(rows, hosts, MODEL.encoder)
    assert found[: len(attack)].mean() < 0.15
    assert found[len(attack) :].mean() > 0.85
    hosts[len(attack) :] = 1
    assert not strays.strays(rows, hosts, MODEL.encoder)[len(attack) :].any()


def test_an_aggregator_with_real_keys_recovers_the_lesson_but_no_ordinary_flow(tmp_path):
    random, world = np.random.default_rng(1), World(tmp_path, agents=3, model=MODEL)
    swept_up, others = np.split(random.permutation(ordinary_flows()), [20])
    attacks = of_one_host(bot_flows(0), swept_up), NO_ATTACKS, NO_ATTACKS
    players = [Player(MODEL, each, random) for each in attacks]
    for name, player in zip(world.names, players, strict=True):
        world.sites[name].train = lambda head, client, _, own=player: own.step(head.state, client)
    world.settle()
    known, rounds = world.aggregator.fleet_state, []
    for _ in range(8):
        state = known.head.state
        world.train(1)
        result = [body for _, body in world.said if isinstance(body, messages.Result)][-1]
        rounds.append((state, known.shape(3).from_bytes(result.counts).astype(int)))
    recovered = subtract_crowd(MODEL, rounds, 3)
    assert np.corrcoef(recovered, players[0].sent)[0, 1] > 0.7
    assert membership(recovered, bot_flows(0), others) > 0.95
    assert membership(recovered, swept_up, others) < 0.75


def observed(attacks, random):
    """The labelled site's votes, the aggregator's estimate of them, and the model's change."""
    players = [Player(MODEL, each, random) for each in (attacks, *[NO_ATTACKS] * (SITES - 1))]
    state, rounds = GlobalState.start(MODEL), []
    for _ in range(ROUNDS):
        rounds.append((state, counts := sum(each.vote(state) for each in players)))
        state = apply_counts(state, counts, SITES, SITES, TrainingSettings())
    return players[0].sent, subtract_crowd(MODEL, rounds, SITES), state.weights - MODEL.weights


@pytest.mark.extended
@pytest.mark.parametrize("case", ["strays left out", "strays trained on", "a lone flow"])
def test_subtracting_the_crowd_tells_little_more_than_the_model_does(monkeypatch, case):
    if case == "strays trained on":
        monkeypatch.setattr(strays, "ALIKE_FLOWS", -1)
    random, figures = np.random.default_rng(0), []
    for trial in range(TRIALS):
        flows = random.permutation(ordinary_flows())
        attack = flows[:1] if case == "a lone flow" else bot_flows(trial)
        swept_up, others = flows[1 : 1 + SWEPT_UP], flows[-DECOYS:]
        labelled = of_one_host(attack) if case == "a lone flow" else of_one_host(attack, swept_up)
        sent, *views = observed(labelled, random)
        figures.append(
            [
                [np.corrcoef(view, sent)[0, 1]]
                + [membership(view, members, others) for members in (attack, swept_up)]
                for view in views
            ]
        )
    subtracted, from_model = np.mean(figures, axis=0)
    print(f"\n{case}: correlation with the votes; membership of the attack, and of ordinary flows")
    print(f"by subtraction {subtracted.round(2)}, from the model alone {from_model.round(2)}")
    assert subtracted[0] > 0.9
    assert (subtracted[1:] < from_model[1:] + 0.05).all()
    assert subtracted[2] > 0.8 if case == "strays trained on" else subtracted[2] < 0.62
