"""An honest fleet, through all that befalls one."""

import numpy as np
import pytest

from edgedetect_admin import changes
from edgedetect_aggregator import decryption
from edgedetect_aggregator.survey import explain, fleet_status, node_status
from edgedetect_shared.learning import ClientState, GlobalState, TrainingSettings, apply_counts
from edgedetect_shared.protocol import messages
from edgedetect_shared.protocol.fleet_state import Checkpoint
from edgedetect_shared.protocol.roster import AGGREGATOR
from tests.federation.keys import dealer, toy_model
from tests.federation.world import World


def lose(world, kind, receivers=None):
    def intercept(receiver, payload):
        lost = isinstance(world.read(payload), kind) and receiver in (receivers or [receiver])
        return None if lost else payload

    world.intercept = intercept


def mend(world):
    lose(world, ())


def senders(world):
    return world.aggregator.fleet_state.head.certificate.tally.senders


@pytest.mark.parametrize("bits", [256, 2048])
def test_encrypted_rounds_end_in_the_very_model_of_plain_ones(tmp_path, bits):
    world = World(tmp_path, bits=bits)
    world.train(3)
    model, settings = toy_model(), TrainingSettings()
    state, clients = GlobalState.start(model), dict.fromkeys(world.names, ClientState.start(model))
    for _ in range(3):
        counts, head = np.zeros(model.parameters, dtype=int), Checkpoint(1, model, state, None)
        for name in world.names:
            votes, clients[name] = world.sites[name].train(head, clients[name], settings)
            counts += votes
        state = apply_counts(state, counts, 5, 5, settings)
    assert {party.fleet_state.head.state.digest for party in world.parties.values()} == {
        state.digest
    }
    assert not any(party.dropped for party in world.parties.values())


def test_a_quiet_round_has_no_spare_messages(world):
    world.said.clear()
    world.train(4)
    kinds = (
        messages.Submission,
        messages.Partial,
        messages.Vouch,
        messages.Result,
        messages.CheckpointMessage,
    )
    assert [len(world.sent(kind)) for kind in kinds] == [20, 12, 12, 4, 0]
    assert all(len(world.sent(messages.Partial, by=name)) == 3 for name in world.names[:4])


def test_the_aggregator_never_has_a_share(world):
    world.train(1)
    secrets = [member.holder.share.secret for member in list(world.members.values())[:4]]
    held = b"".join(world.disks[AGGREGATOR].values())
    held += b"".join(path.read_bytes() for path in world.folder.bundle(AGGREGATOR).iterdir())
    assert not any(secret in held for secret in secrets)


def test_a_set_too_large_for_one_message_is_streamed(world, monkeypatch):
    monkeypatch.setattr(decryption, "BATCH_BYTES", 1)
    world.train(1)
    assert world.step == 1
    assert {len(batch.submissions) for batch in world.sent(messages.Batch)} == {1}


def test_a_dead_node_costs_one_deadline_and_not_one_a_round(world):
    world.stop("pi-0")
    world.train(5, seconds=19)
    assert world.step == 0 and "updates from pi-0" in explain(world.aggregator)
    world.run(1)
    assert world.step == 5 and "pi-0" not in senders(world)


def test_votes_that_were_not_counted_leave_the_client_state_alone(world):
    world.train(1)
    before = world.disks["pi-4"]["client"], world.disks["pi-3"]["client"]
    late = world.identity("pi-4").name.encode()
    world.intercept = lambda _, payload: (
        None
        if isinstance(world.read(payload), messages.Submission) and late in payload[:9]
        else payload
    )
    world.train(1, seconds=20)
    assert world.step == 2 and world.sites["pi-4"].trainings == 2
    assert world.disks["pi-4"]["client"] == before[0]
    assert world.disks["pi-3"]["client"] != before[1]


def test_a_retry_resends_the_same_bytes_even_after_a_restart(world):
    lose(world, messages.Submission)
    world.train(1, seconds=7)
    world.start("pi-4")
    mend(world)
    world.run(3)
    sent = world.sent(messages.Submission, by="pi-4")
    assert world.step == 1 and len(sent) > 2 and len(set(sent)) == 1
    assert world.sites["pi-4"].trainings == 1


@pytest.mark.parametrize(("missed", "checkpoints"), [(3, 0), (30, 1)])
def test_an_absent_node_catches_up_by_the_cheaper_way(world, missed, checkpoints):
    world.stop("pi-4")
    world.train(missed, seconds=20)
    world.now += 7 * 86_400
    world.start("pi-4")
    world.run(10)
    assert len(world.heads()) == 1 and len(world.sent(messages.CheckpointMessage)) == checkpoints
    world.train(1)
    assert "pi-4" in senders(world)


def test_a_new_node_joins_without_a_new_key_until_the_next_tier(world):
    world.train(2)
    key = world.folder.roster.key
    changes.enroll(world.folder, ["pi-5"], False, dealer)
    world.start("pi-5")
    world.train(1)
    assert world.folder.roster.key == key and len(senders(world)) == 6
    more = [f"pi-{index}" for index in range(6, 10)]
    changes.enroll(world.folder, more, False, dealer)
    world.publish()
    for name in more:
        world.start(name)
    world.train(1)
    assert (world.folder.roster.key.threshold, len(world.folder.roster.holders)) == (5, 7)
    assert world.step == 4 and len(senders(world)) == 10 and len(world.heads()) == 1


def test_all_holders_can_be_replaced_by_servers_and_the_model_is_kept(world):
    world.train(2)
    servers = ["s1", "s2", "s3", "s4"]
    changes.enroll(world.folder, servers, True, dealer)
    world.publish()
    for name in servers:
        world.start(name)
    world.train(1)
    assert world.step == 3 and set(world.aggregator.fleet_state.head.certificate.signatures) < set(
        servers
    )
    assert world.disks["pi-0"]["shares"] == b"\x90"


def test_an_aggregator_from_a_backup_catches_up_from_the_nodes(world):
    backup = dict(world.disks[AGGREGATOR])
    world.train(3)
    changes.rotate(world.folder, dealer=dealer)
    world.publish()
    world.train(2)
    world.disks[AGGREGATOR] = backup
    world.start(AGGREGATOR)
    world.train(1)
    assert world.step == 6 and len(world.heads()) == 1


def test_an_aggregator_that_forgot_its_set_takes_it_back_from_the_holders(world):
    backup = dict(world.disks[AGGREGATOR])
    world.stop("pi-4")
    lose(world, messages.Partial)
    world.train(1, seconds=20)
    (named,) = set(world.sent(messages.Selection))
    mend(world)
    world.disks[AGGREGATOR] = backup
    world.start(AGGREGATOR)
    world.start("pi-4")
    world.train(1)
    assert world.step == 1 and senders(world) == named.senders


def test_a_holder_that_lost_its_record_abstains_until_the_key_is_rotated(world):
    for name in ("pi-0", "pi-1"):
        world.disks[name] = {}
        world.start(name)
    world.train(1, seconds=60)
    assert world.step == 0 and "1 more of the holders pi-0, pi-1" in explain(world.aggregator)
    assert "no share" in node_status(world.aggregator, "pi-0").problems[0]
    changes.rotate(world.folder, dealer=dealer)
    world.publish()
    world.run(5)
    assert world.step == 1


def test_rollback_reaches_a_node_that_was_away_and_training_rests(world):
    world.train(2)
    earlier = world.aggregator.fleet_state.head.model
    world.stop("pi-4")
    world.train(2, seconds=20)
    lose(world, messages.Submission)
    world.train(9)
    changes.roll_back(world.folder, earlier)
    world.publish()
    world.order(messages.CheckpointMessage(earlier.to_bytes()), "pi-1")
    mend(world)
    world.start("pi-4")
    world.run(20)
    assert {party.fleet_state.head.model.digest for party in world.parties.values()} == {
        earlier.digest
    }
    assert not world.members["pi-0"].sender.client.residual.any()
    world.train(1)
    assert world.aggregator.fleet_state.rank == (2, 2, 1) and len(world.heads()) == 1


def test_new_labels_wake_training_once_and_it_comes_to_rest(world):
    world.run(30)
    assert world.step == 0
    world.sites["pi-2"].revision = 1
    world.run(10)
    rested = world.step
    assert 50 <= rested <= 200 and fleet_status(world.aggregator).phase == "resting"
    world.start(AGGREGATOR)
    world.run(30)
    assert world.step == rested


def test_training_can_be_stopped_and_an_old_order_does_not_restart_it(world):
    lose(world, messages.Submission)
    old = world.operator.seal(messages.Wake(world.folder.next_order(), 9))
    world.order(old, AGGREGATOR)
    world.settle()
    assert not any(member.resting for member in world.members.values())
    world.train(0)
    assert all(member.resting for member in world.members.values())
    mend(world)
    world.order(old, AGGREGATOR)
    world.run(30)
    assert world.step == 0


def test_a_node_with_nothing_to_send_says_why_and_holds_nobody_up(world):
    world.sites["pi-0"].excuse = "has used up its privacy budget"
    world.train(2)
    assert world.step == 2
    assert node_status(world.aggregator, "pi-0").problems == ["has used up its privacy budget"]


@pytest.mark.parametrize("agents", [0, 2])
def test_a_fleet_too_small_to_train_says_so(tmp_path, agents):
    world = World(tmp_path, agents)
    world.train(1, seconds=30)
    status = fleet_status(world.aggregator)
    assert status.phase == "stalled" and "too small to train" in status.explanation


@pytest.mark.parametrize(
    ("lost", "words"),
    [
        (messages.Submission, "0 updates are in, and 4 are needed; waiting for updates from pi-0"),
        (messages.Ready, "3 more of the holders pi-0, pi-1, pi-2, pi-3"),
        (messages.Partial, "partial decryptions from pi-0"),
        (messages.Vouch, "signatures from pi-0"),
    ],
)
def test_a_stalled_round_says_what_it_waits_for_and_then_goes_on(world, lost, words):
    lose(world, lost)
    world.train(1, seconds=60)
    assert words in explain(world.aggregator)
    mend(world)
    world.run(4)
    assert world.step == 1


def test_two_devices_with_one_identity_are_told_from_a_restart(world):
    first = world.members["pi-4"]
    for _ in range(5):
        world.start("pi-4")
        world.settle()
    assert not node_status(world.aggregator, "pi-4").problems
    for device in [first, world.members["pi-4"]] * 2:
        world.parties["pi-4"] = device
        world.run(10)
    assert "two devices" in node_status(world.aggregator, "pi-4").problems[0]
