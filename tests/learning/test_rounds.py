"""The learning step, as the daemons call it."""

import hashlib
from dataclasses import replace
from typing import get_args

import numpy as np
import pytest

from edgedetect_lab.data.scores import score
from edgedetect_lab.simulation.federation import Federation
from edgedetect_lab.simulation.prepare import prepare
from edgedetect_shared.learning import (
    ClientState,
    GlobalState,
    TrainingSettings,
    apply_counts,
    local_step,
    should_rest,
)
from edgedetect_shared.learning.compression import COMPRESSIONS
from edgedetect_shared.learning.interfaces import Client, RoundInfo
from edgedetect_shared.learning.pace import MAX_ROUNDS_AWAKE, MIN_ROUNDS_AWAKE, pace
from edgedetect_shared.learning.settings import CompressionName
from edgedetect_shared.model.arrays import frozen
from edgedetect_shared.protocol.baselines import BASELINE_CIPHERS
from edgedetect_shared.protocol.roster import CipherName
from edgedetect_shared.system.versioned import FormatError

DEFAULTS = TrainingSettings()
ZEROS = frozen(np.zeros(1000))
STATE = GlobalState(ZEROS, ZEROS, ZEROS, ZEROS, ZEROS, step=0, from_scratch=True)
UPDATE = frozen(np.random.default_rng(0).normal(0, 0.01, 1000))


def run(start, schedule):
    """Rounds of `local_step` and `apply_counts`, with every state passed through its bytes."""
    state, clients = (
        GlobalState.start(start.model),
        [ClientState.start(start.model)] * len(start.shards),
    )
    for senders in schedule:
        counts = np.zeros(start.model.parameters, dtype=np.int64)
        for each in senders:
            own, seed = start.data.take(start.shards[each]), state.step * 100 + each
            votes, pending = local_step(
                start.model, state, clients[each], own.rows, own.labels, DEFAULTS, seed
            )
            clients[each] = ClientState.from_bytes(pending.to_bytes())
            counts += votes
        state = apply_counts(state, counts, len(senders), len(clients), DEFAULTS)
        state = GlobalState.from_bytes(state.to_bytes())
    return state, clients


def test_all_learn_what_one_site_saw(flows):
    start = prepare(flows[0], 7, "one-site-per-class")
    state, _ = run(start, [range(7)] * 60)
    assert min(score(start.model.with_weights(state.weights), flows[1]).recall.values()) > 0.9


def test_the_global_drift_term_is_the_mean_of_the_clients_despite_absences(flows):
    state, clients = run(
        prepare(flows[0], 4, "dirichlet:0.3"), [[0, 1, 2, 3], [0, 1], [1], range(4)]
    )
    assert np.abs(state.drift).max() > 1e-4
    np.testing.assert_allclose(state.drift, np.mean([c.drift for c in clients], axis=0), atol=1e-8)


def test_the_simulator_takes_the_same_steps(flows):
    # With one row a client, their different ways of drawing batches cannot matter.
    start = replace(prepare(flows[0], 3), shards=[np.array([row]) for row in (0, 1, 2)])
    schedule = [[0, 1, 2], [0, 2], [0, 1, 2]]
    federation = Federation(start, DEFAULTS, seed=0)
    for senders in schedule:
        federation.run_round(np.array(senders))
    state, _ = run(start, schedule)
    assert np.mean(federation.state.position == state.position) > 0.99


def test_the_next_state_is_the_same_on_every_processor():
    state, settings = STATE, TrainingSettings(scale=0.04, drift_rate=0.1, drift_decay=0.02)
    for step in range(80):
        state = apply_counts(state, (np.arange(1000) ** 2 + step) % 8, 7, 9, settings)
    vectors = state.weights, state.trail, state.position, state.momentum, state.drift
    assert hashlib.sha256(np.array(vectors, "<f4").tobytes()).hexdigest()[:16] == "754df28c48b8b993"


@pytest.mark.parametrize(
    ("counts", "senders"),
    [(np.full(1000, 4), 3), (np.full(1000, -1), 3), (np.ones(999), 3), (ZEROS, 0), (ZEROS, 6)],
)
def test_impossible_counts_are_refused(counts, senders):
    with pytest.raises(ValueError, match="senders"):
        apply_counts(STATE, counts, senders, 5, DEFAULTS)


def test_a_damaged_state_is_refused():
    with pytest.raises(FormatError, match="damaged"):
        GlobalState.from_bytes(STATE.to_bytes()[:-1])


def test_the_step_settles_for_good_and_a_trained_model_starts_there():
    paces = [pace(replace(STATE, step=step), DEFAULTS) for step in (0, 60, 200, 10**9)]
    assert paces == sorted(paces, reverse=True)
    assert (paces[0], paces[-1]) == (1, DEFAULTS.settled_pace)
    assert pace(replace(STATE, from_scratch=False), DEFAULTS) == DEFAULTS.settled_pace


def test_a_fleet_rests_once_its_votes_lead_nowhere():
    def after(counts):
        state = replace(STATE, from_scratch=False)
        for step in range(MIN_ROUNDS_AWAKE):
            state = apply_counts(state, np.full(1000, counts[step % 2]), 10, 10, DEFAULTS)
        return state

    dithering, learning = after([1, 9]), after([5, 6])
    assert should_rest(dithering, MIN_ROUNDS_AWAKE, DEFAULTS)
    assert not should_rest(dithering, MIN_ROUNDS_AWAKE - 1, DEFAULTS)
    assert not should_rest(learning, MAX_ROUNDS_AWAKE - 1, DEFAULTS)
    assert should_rest(learning, MAX_ROUNDS_AWAKE, DEFAULTS)


@pytest.mark.parametrize(
    ("rule", "percentile", "ones"),
    [
        ("paper", 50, 0.25),
        ("paper", 10, 0.45),
        ("signed-median", 50, 0.5),
        ("signed-median", 80, 0.2),
    ],
)
def test_thresholds_send_ones_for_the_largest_share(rule, percentile, ones):
    settings = TrainingSettings(compression=rule, percentile=percentile)
    votes = COMPRESSIONS[rule].encode(UPDATE, Client(ZEROS, None, 1), RoundInfo(STATE, settings))
    assert votes.mean() == pytest.approx(ones, abs=0.03)
    assert UPDATE[votes == 1].min() > UPDATE[votes == 0].max()


@pytest.mark.parametrize(
    ("settings", "conveyed"),
    [
        (TrainingSettings(), True),
        (TrainingSettings(compression="top-k", scale=10), True),
        (TrainingSettings(compression="float32"), True),
        (TrainingSettings(compression="sign"), False),
    ],
    ids=lambda each: getattr(each, "compression", ""),
)
def test_with_a_residual_what_is_sent_adds_up_to_the_updates(settings, conveyed):
    rule, client, total, rounds = (
        COMPRESSIONS[settings.compression],
        Client(ZEROS, None, 1),
        0,
        1000,
    )
    update = UPDATE.clip(-0.01, 0.01) / 3
    for step in range(rounds):
        state = replace(STATE, step=step, from_scratch=False)
        this_round = RoundInfo(state, settings)
        total += rule.decode(rule.encode(update, client, this_round).astype(float), this_round)
    error = np.linalg.norm(total / rounds - update) / np.linalg.norm(update)
    assert (error < 0.2) == conveyed


def test_a_roster_can_name_exactly_what_is_registered():
    assert get_args(CompressionName) == tuple(COMPRESSIONS)
    assert get_args(CipherName) == tuple(BASELINE_CIPHERS)


def test_top_k_shrinks_and_favours_what_moves():
    settings = TrainingSettings(compression="top-k")
    rule = COMPRESSIONS["top-k"]
    rounds = [RoundInfo(replace(STATE, step=n), settings) for n in (0, 60, 10**6)]
    assert ([rule.length(each) for each in rounds], rule.bits) == ([50, 30, 11], 8)
    moving = replace(STATE, momentum=frozen(np.arange(1000)))
    chosen = np.flatnonzero(rule.decode(np.full(50, 255.0), RoundInfo(moving, settings)))
    assert chosen.tolist() == [*range(25), *range(975, 1000)]
