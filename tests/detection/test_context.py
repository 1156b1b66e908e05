import math
from bisect import bisect_left

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgedetect_agent.batches import decay
from edgedetect_agent.batches.arrays import SECOND, join
from edgedetect_agent.devices.inventory import Inventory
from edgedetect_agent.features import context
from edgedetect_agent.features.columns import COLUMNS, Featurizer
from edgedetect_agent.features.signs import reader as sign_reader
from edgedetect_agent.flows.roles import Outcomes, from_clients
from edgedetect_agent.flows.table import FlowTable
from edgedetect_lab import traffic
from edgedetect_lab.starter.observe import observe
from edgedetect_lab.starter.recording import DecodedTraffic
from edgedetect_lab.traffic.catalogue import new_scene
from edgedetect_lab.traffic.exchanges import Closing, Turn, converse, ends, probe, send
from edgedetect_lab.traffic.packets import ACK, RST, SYN

# Each event is a key, the microseconds since the event before, and an amount.
EVENTS = st.lists(
    st.tuples(st.integers(0, 3), st.integers(0, 30 * SECOND), st.integers(0, 9)), min_size=1
)


def batches(events, size):
    keys, steps, amounts = np.array(events).T
    columns = keys.astype(np.uint64), steps.cumsum(), amounts.astype(np.float32)[:, None]
    return [[column[at : at + size] for column in columns] for at in range(0, len(events), size)]


@given(EVENTS, st.integers(1, 20))
def test_fading_sums_match_a_plain_loop(events, size):
    sums = decay.FadingSums([10], capacity=8)
    got = np.concatenate([sums.add(*batch) for batch in batches(events, size)])[:, 0]
    clock, past, expected = 0, [], []
    for key, step, amount in events:
        clock += step / SECOND
        past.append((key, clock, amount))
        expected.append(sum(a * math.exp((t - clock) / 10) for k, t, a in past if k == key))
    assert got == pytest.approx(expected)


@given(EVENTS, st.integers(1, 20))
def test_last_seen_matches_a_plain_loop(events, size):
    seen = decay.LastSeen(capacity=8, values=1)
    got = np.vstack([np.column_stack(seen.exchange(*batch)) for batch in batches(events, size)])
    clock, last, expected = 0, {}, []
    for key, step, amount in events:
        clock += step
        then, before = last.get(key, (None, 0))
        expected.append((decay.NEVER if then is None else (clock - then) / SECOND, before))
        last[key] = clock, amount
    assert got == pytest.approx(np.array(expected))


def last_row(capture):
    return dict(zip(COLUMNS, observe(capture).rows[-1], strict=True))


def scene_and_hosts(ipv6=False):
    scene = new_scene("test", 0, ipv6)
    scene.rtt = 0.001
    return scene, scene.local(), scene.local()


@pytest.mark.parametrize("ipv6", [False, True])
def test_ports_count_once_however_often_they_are_tried(ipv6):
    scene, client, server = scene_and_hosts(ipv6)
    flows = ends(scene, 120, client, server, np.arange(1, 41))
    probe(scene, flows, np.arange(120) * 1e-4, refused=True)
    row = last_row(scene.traffic().starting_at(1))
    assert row["pair_flows_20s"] == pytest.approx(119, abs=0.5)
    assert row["pair_ports_20s"] == pytest.approx(40, abs=0.5)
    assert row["pair_failed_ports_900s"] == pytest.approx(40, abs=0.5)
    assert row["sweep_hosts_20s"] == pytest.approx(1, abs=0.1)
    assert row["refused"] == 1


def test_hosts_that_are_checked_every_minute_are_no_sweep_when_they_fall_silent():
    scene, client, _ = scene_and_hosts()
    time = np.repeat(np.arange(10) * 60.0, 50) + np.tile(np.arange(50) * 0.001, 10)
    probe(scene, ends(scene, 500, client, scene.local(50), 22), time, answered=time < 300)
    row = last_row(scene.traffic().starting_at(1))
    assert row["sweep_hosts_20s"] > 45
    assert row["sweep_failed_hosts_900s"] < 1


@pytest.mark.parametrize("missed", [0, 1, 3, 4])
def test_the_client_is_known_when_the_first_packets_were_missed(missed):
    scene, client, server = scene_and_hosts()
    script = [Turn(0, 20), Turn(10, 30)]
    converse(scene, ends(scene, 1, client, server, 21), np.ones(1), script, Closing.CLIENT)
    (flow,) = observe(scene.traffic().keeping(slice(missed, None))).snapshots
    assert (flow["dest_port"], flow["fwd_bytes"]) == (21, 10)


def test_a_handshake_shows_from_the_clients_side_alone():
    scene, client, server = scene_and_hosts()
    converse(scene, ends(scene, 1, client, server, 80), np.ones(1), [Turn(100, 100)])
    whole = scene.traffic()
    one_side = whole.keeping(whole.packets["src"] == client)
    assert not Outcomes(observe(one_side).snapshots).failed.any()
    assert Outcomes(observe(one_side.keeping(slice(1))).snapshots).failed.all()


def test_an_answer_that_nobody_asked_for_counts_against_its_sender():
    scene, victim, reflector = scene_and_hosts()
    flows = ends(scene, 1, reflector, victim, 40_000, sport=80)
    probe(scene, flows, np.ones(1), refused=True, flags=SYN | ACK)
    snapshots = observe(scene.traffic()).snapshots
    assert list(snapshots["src_port"]) == [80]
    assert Outcomes(snapshots).unsolicited.all()


@pytest.mark.parametrize("scanned", [True, False])
def test_resets_show_whether_their_target_has_been_probing_their_sender(scanned):
    scene, client, server = scene_and_hosts()
    flows, time = ends(scene, 100, client, server, np.arange(1, 101)), np.linspace(1, 1.1, 100)
    if scanned:
        probe(scene, flows[:50], time[:50], refused=True)
    send(scene, flows[50:].reversed(), time[50:], flags=RST | ACK)
    row = last_row(scene.traffic())
    assert row["unsolicited"] == 1
    assert row["pair_failed_ports_900s"] == pytest.approx(49 * scanned, abs=1)


def test_protocols_without_ports_count_as_ports():
    scene, client, server = scene_and_hosts()
    flows = ends(scene, 40, client, server, 0, 140, 0)
    flows.emit(scene, np.linspace(1, 1.1, 40), proto=140 + np.arange(40))
    assert last_row(scene.traffic())["pair_failed_ports_900s"] == pytest.approx(39, abs=1)


@pytest.mark.parametrize(("wait", "stalled"), [(2, 5), (0.05, 0), (10, 0)])
def test_only_the_delay_of_a_wrong_password_is_a_stall(wait, stalled):
    scene, client, server = scene_and_hosts()
    script = [Turn(0, 20), Turn(10, 30, wait=wait)]
    flows = ends(scene, 5, client, server, 21)
    converse(scene, flows, np.linspace(1, 2, 5), script, Closing.CLIENT)
    row = last_row(scene.traffic())
    assert row["service_stalled_600s"] == pytest.approx(stalled, abs=1.1)
    assert row["service_stalls_600s"] == pytest.approx(stalled, abs=1.1)


def test_forged_sources_do_not_flush_what_is_known_of_a_real_one():
    scene, client, server = scene_and_hosts()
    forged = 3 * context.MAX_CONTACTS
    send(scene, ends(scene, forged, scene.anywhere(forged), server, 80), np.linspace(2, 3, forged))
    tries = ends(scene, 200, client, server, np.arange(1, 101))
    send(scene, tries, np.append(np.linspace(1, 1.1, 100), np.linspace(3.1, 3.2, 100)))
    assert last_row(scene.traffic())["pair_failed_ports_900s"] == pytest.approx(100, abs=2)


@pytest.mark.parametrize("size", [97, 5_000])
def test_rows_do_not_depend_on_batch_size_even_when_tables_overflow(size, monkeypatch):
    monkeypatch.setattr(context, "MAX_KEYS", 64)
    monkeypatch.setattr(context, "MAX_CONTACTS", 256)
    for limit in ("MAX_ADDRESSES", "MAX_DOMAINS", "MAX_CONTACTS", "MAX_CLIENTS"):
        monkeypatch.setattr(sign_reader, limit, 16)
    names = "syn-scan", "spoofed-syn-flood", "ssh-guessing", "bot-spreading", "peer-to-peer"
    named = traffic.NAMED_ATTACK_SCENARIOS + traffic.NAMED_BENIGN_SCENARIOS
    recording, table = DecodedTraffic.of(traffic.compose(names + named, 1, 120_000)), FlowTable()
    snapshots = from_clients(join([*table.add(recording.packets), *table.flush()]))
    hosts = Inventory().observe(snapshots, recording.events)
    assert len(snapshots) > 2 * decay.STRIDE

    def rows(step):
        featurizer, parts, done = Featurizer(), [], 0
        clocks = [event.clock for event in recording.events]
        for piece in (slice(at, at + step) for at in range(0, len(snapshots), step)):
            due = bisect_left(clocks, snapshots["clock"][piece][-1])
            events, done = recording.events[done:due], due
            parts.append(featurizer.rows(snapshots[piece], events, hosts[piece]))
        return np.concatenate(parts)

    whole = rows(len(snapshots))
    assert np.isfinite(whole).all()
    assert whole[:, COLUMNS.index("check_ins")].any()
    np.testing.assert_allclose(rows(size), whole, rtol=1e-5, atol=1e-6)
