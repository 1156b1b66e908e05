"""Lost, repeated, reordered and late messages, and a restart of any party at any step."""

import random
from collections import Counter, defaultdict

import pytest

from edgedetect_admin import changes
from edgedetect_shared.protocol import messages
from edgedetect_shared.protocol.roster import AGGREGATOR
from tests.federation.cheating import as_before_attestations, spoil
from tests.federation.keys import dealer
from tests.federation.world import World


def crash(world, name, payload, chance):
    """Die while handling a message: before its saves are on disk, or after that and unheard."""
    world.parties[name].receive(payload)
    if chance.random() < 0.5:
        world.flush(name, send=False)
    world.start(name)


def storm(world, chance, events, operator=False, may_crash=None):
    loss, crashes, late = chance.uniform(0, 0.25), chance.uniform(0, 0.06), []
    for _ in range(events):
        if operator and chance.random() < 0.003:
            chance.choice([changes.amend, lambda f: changes.rotate(f, dealer=dealer)])(world.folder)
            world.publish(chance.choice(list(world.parties)))
        if not world.wire or chance.random() < 0.02:
            world.tick()
            continue
        message = world.wire.pop(chance.randrange(min(len(world.wire), 12)))
        if chance.random() < 0.1:
            late.append(message)
        if late and chance.random() < 0.08:
            world.wire.append(chance.choice(late))
        if chance.random() < crashes and message[0] in (may_crash or world.parties):
            crash(world, *message, chance)
        elif chance.random() > loss:
            world.deliver(*message)


def check_safety(world):
    contexts = {each.digest: each.context for each in world.sent(messages.Selection)}
    answered, submitted = defaultdict(set), defaultdict(set)
    for name, body in world.said:
        if isinstance(body, messages.Partial):
            answered[name, contexts[body.selection]].add(body.selection)
        elif isinstance(body, messages.Submission):
            submitted[name, body.context].add(body)
    assert all(len(sets) == 1 for sets in answered.values()), "two sets on one state"
    assert all(len(made) == 1 for made in submitted.values()), "two submissions on one state"
    # A result that a crash kept from being sent reaches the nodes in a checkpoint.
    told = world.sent(messages.Result | messages.CheckpointMessage)
    tallies = {each.certificate.tally for each in told if each.certificate}
    assert set(Counter(tally.previous for tally in tallies).values()) <= {1}, "the history forks"
    assert all(len(set(tally.senders)) == len(tally.senders) >= 4 for tally in tallies)
    for name, member in world.members.items():
        counted = {0} | {tally.step for tally in tallies if name in tally.senders}
        assert member.sender.client.step in counted, "a residual moved for votes not counted"


def weather(path, seed, events):
    world, chance = World(path, agents=10 if seed % 6 == 5 else 5), random.Random(seed)
    if seed % 4 == 1:
        as_before_attestations(world, "pi-1")
    world.settle()
    world.wake(10_000)
    world.deliver(*world.wire.pop())
    storm(world, chance, events, operator=seed % 3 == 0)
    check_safety(world)
    reached = world.step
    world.wire.insert(0, (AGGREGATOR, world.operator.seal(messages.Wake(2**52, 3))))
    world.run(60)
    check_safety(world)
    assert world.step >= reached + 3, "training did not go on unaided"
    assert len(world.heads()) == 1
    return reached


@pytest.mark.parametrize("seed", range(12))
def test_any_weather_is_safe_and_training_goes_on(tmp_path, seed):
    assert weather(tmp_path, seed, 1500) > 0


@pytest.mark.parametrize("seed", range(3))
def test_a_cheat_is_left_out_in_any_weather(tmp_path, seed):
    """Senders do not crash here, because one that restarts can no longer prove its votes."""
    world, chance = World(tmp_path), random.Random(seed)
    spoil(world, "pi-4", "silence")
    world.train(0)
    world.wake(2)
    world.deliver(*world.wire.pop())
    storm(world, chance, 600, may_crash=[AGGREGATOR])
    world.run(60)
    assert world.step == 2 and len(world.heads()) == 1
    assert len({each.selection for each in world.sent(messages.Partial)}) == 3


@pytest.mark.extended
@pytest.mark.parametrize("first", range(100, 600, 100))
def test_five_hundred_more_storms(tmp_path, first):
    assert (
        sum(weather(tmp_path / str(seed), seed, 1500) for seed in range(first, first + 100)) > 100
    )


@pytest.mark.slow
@pytest.mark.parametrize("saved", [False, True])
def test_a_crash_at_each_step_of_a_round_changes_nothing(tmp_path, saved):
    calm = World(tmp_path / "calm")
    calm.train(2)
    for point in range(1000):
        world = World(tmp_path / str(point))
        world.settle()
        world.wake(2)
        for _ in range(point + 1):
            world.deliver(*world.wire.pop(0))
        if all(member.fleet_state.rank[2] for member in world.members.values()):
            break
        name, payload = world.wire.pop(0)
        world.parties[name].receive(payload)
        if saved:
            world.flush(name, send=False)
        world.start(name)
        world.run(12)
        assert (
            world.aggregator.fleet_state.head.state.digest
            == calm.aggregator.fleet_state.head.state.digest
        )
        assert len(world.heads()) == 1
    assert point > 40
