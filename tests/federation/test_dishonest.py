"""Each party in turn breaks the rules, with its own real keys, against the others' real code."""

import dataclasses

import numpy as np
import pytest
from gmpy2 import invert, mpz
from msgspec.structs import replace

from edgedetect_admin import changes
from edgedetect_aggregator.survey import fleet_status, node_status
from edgedetect_shared.crypto.numbers import join, split
from edgedetect_shared.crypto.paillier import Encryptor
from edgedetect_shared.crypto.signing import Signer, new_seed
from edgedetect_shared.learning import TrainingSettings
from edgedetect_shared.protocol import messages as m
from edgedetect_shared.protocol.constants import MAX_MESSAGE_BYTES
from edgedetect_shared.protocol.envelope import Identity
from edgedetect_shared.protocol.roster import AGGREGATOR, OPERATOR
from tests.federation.cheating import ask, collect, forge, only, refusal, selection, submission_of
from tests.federation.keys import dealer, toy_model
from tests.federation.world import World


class TestAnAggregator:
    def test_gets_an_answer_to_a_fair_set_and_the_same_one_again(self, world):
        submissions = collect(world)
        assert ask(world, submissions) == ask(world, submissions) is not None

    @pytest.mark.parametrize("senders", [1, 3])
    def test_cannot_have_one_ciphertext_or_too_few_decrypted(self, world, senders):
        assert not ask(world, collect(world)[:senders])
        assert refusal(world) == "too few senders"

    def test_cannot_fill_a_set_with_one_sender_repeated(self, world):
        assert not ask(world, collect(world)[:1] * 4)
        assert refusal(world) == "a sender is repeated or not on the roster"

    def test_cannot_fill_a_set_with_one_submission_under_four_names(self, world):
        (_, victim), *_ = collect(world)
        assert not ask(world, [(name, victim) for name in world.names])
        assert refusal(world) == "not the submission that the set names"

    def test_cannot_fill_a_set_with_zeros_of_its_own(self, world):
        fleet_state, submissions = world.aggregator.fleet_state, collect(world)[:1]
        for name in world.names[1:]:
            zeros = Encryptor(fleet_state.public).seal(
                [mpz(0)] * fleet_state.packing.numbers, fleet_state.binding(name)
            )
            impostor = Identity(name, world.identity(AGGREGATOR).signer, world.operator.fleet)
            submissions.append((name, impostor.seal(m.Submission(fleet_state.context, zeros))))
        assert not ask(world, submissions)
        assert refusal(world) == "bad signature"

    def test_gets_no_second_set_on_one_state_even_after_a_restart(self, world):
        submissions = collect(world)
        assert ask(world, submissions)
        world.start("pi-0")
        assert not ask(world, submissions[:4])
        assert refusal(world) == "a second set on one state"

    def test_finds_no_second_quorum_even_with_a_corrupt_holder(self, world):
        submissions, clean = collect(world), dict(world.disks["pi-0"])
        assert all(ask(world, submissions, holder) for holder in world.names[:3])
        world.disks["pi-0"] = clean
        world.start("pi-0")
        answering = [name for name in world.names[:4] if ask(world, submissions[:4], name)]
        assert answering == ["pi-0", "pi-3"] and world.folder.roster.key.threshold == 3

    def test_cannot_wind_a_holder_back_to_an_answered_state(self, world):
        submissions, start = collect(world), world.aggregator.fleet_state.head.to_message()
        named = selection(world, submissions[:4])
        world.now += 5
        world.train(2)
        world.tell("pi-0", start)
        assert world.members["pi-0"].fleet_state.rank[2] == 2
        assert not ask(world, submissions[:4], named=named)

    @pytest.mark.parametrize(
        ("author", "reason"), [(AGGREGATOR, "malformed"), (OPERATOR, "bad signature")]
    )
    def test_cannot_edit_the_roster_or_order_a_rollback_or_labels(self, world, author, reason):
        forger = Identity(author, world.identity(AGGREGATOR).signer, world.operator.fleet)
        roster, holder = world.folder.roster, world.members["pi-0"]
        origin = replace(roster.origin, lineage=2, model=toy_model(seed=1).digest)
        label = m.LabelOrder(1, holder.outbox.instance, 1, "dismiss")
        for order in (
            replace(roster, counter=2, min_senders=3),
            replace(roster, counter=2, origin=origin),
            m.Labels("pi-0", (label,)),
        ):
            world.tell("pi-0", forger.seal(order))
        assert holder.fleet_state.roster == roster and not world.sites["pi-0"].verdicts
        assert holder.dropped == {reason: 3}

    def test_cannot_bring_back_an_old_roster(self, tmp_path):
        world = World(tmp_path, min_senders=3)
        old, submissions = world.folder.operator().signed_roster()[0], collect(world)[:3]
        named = selection(world, submissions)
        changes.configure(world.folder, None, 5)
        world.publish()
        world.settle()
        world.start("pi-0")
        world.tell("pi-0", old)
        assert world.members["pi-0"].fleet_state.roster.min_senders == 5
        assert not ask(world, submissions, named=named)

    def test_cannot_replay_a_label_or_give_it_to_another_node(self, world):
        label = m.LabelOrder(7, world.members["pi-0"].outbox.instance, 1, "dismiss")
        order = world.operator.seal(m.Labels("pi-0", (label,)))
        for wipe in (False, False, True):
            if wipe:
                world.disks["pi-0"] = {}
            world.start("pi-0")
            world.tell("pi-0", order)
        world.tell("pi-1", order)
        assert world.sites["pi-0"].verdicts == [(1, "dismiss")] and not world.sites["pi-1"].verdicts

    def test_cannot_sum_agents_that_it_kept_on_different_settings(self, world):
        changes.configure(world.folder, TrainingSettings(scale=100), None)
        world.tell("pi-4", world.folder.operator().signed_roster()[0])
        assert not ask(world, collect(world))
        assert refusal(world) == "a submission for another context"

    def test_cannot_sum_agents_that_it_kept_on_different_models(self, world):
        stale = collect(world, ["pi-4"])
        world.now += 5
        world.train(1)
        assert not ask(world, collect(world, world.names[:4]) + stale)
        assert refusal(world) == "a submission for another context"

    def test_cannot_make_an_agent_train_on_a_state_of_its_choosing(self, world):
        assert not only(m.Submission, world.tell("pi-4", m.Open(b"\0" * 32)))
        collect(world), collect(world)
        assert world.sites["pi-4"].trainings == 1

    def test_cannot_forge_a_model(self, world):
        world.stop("pi-4")
        world.train(1, seconds=20)
        world.start("pi-4")
        (result,), head = world.sent(m.Result), world.aggregator.fleet_state.head
        certificate, checkpoint = head.certificate, head.to_message()
        huge_drift = dataclasses.replace(head.state, drift=head.state.drift + 9)
        signatures = list(certificate.signatures.items())
        outsider = "pi-4", world.identity("pi-4").signer.sign(certificate.tally.digest)
        certificates = [
            replace(certificate, signatures=dict(signatures[:2])),
            replace(certificate, signatures=dict([*signatures[:2], outsider])),
            replace(
                certificate, signatures=dict.fromkeys(certificate.signatures, signatures[0][1])
            ),
            replace(certificate, tally=replace(certificate.tally, step=99)),
        ]
        forgeries = [
            *(
                replace(each, certificate=one)
                for each in (result, checkpoint)
                for one in certificates
            ),
            replace(result, counts=bytes(len(result.counts))),
            replace(checkpoint, state=huge_drift.to_bytes()),
            replace(checkpoint, origin=toy_model(seed=1).to_bytes()),
            m.CheckpointMessage(toy_model(seed=1).to_bytes()),
        ]
        victim = world.members["pi-4"]
        for forgery in forgeries:
            world.tell("pi-4", forgery)
        assert victim.fleet_state.rank[2] == 0 and victim.dropped.total() == len(forgeries)
        world.tell("pi-4", result)
        assert victim.fleet_state.rank[2] == 1

    def test_gets_no_signature_on_too_few_partial_decryptions_or_for_another_set(self, world):
        submissions = collect(world)
        named = selection(world, submissions)
        partials = [ask(world, submissions, holder) for holder in world.names[:3]]
        for wrong in (partials[:2], partials[:1] * 3, [*partials[:2], submissions[0][1]]):
            assert not only(m.Vouch, world.tell("pi-1", m.Combine(named, tuple(wrong))))
        fewer = m.Combine(selection(world, submissions[:4]), tuple(partials))
        assert not only(m.Vouch, world.tell("pi-1", fewer))
        assert not only(m.Vouch, world.tell("pi-3", m.Combine(named, tuple(partials))))
        assert only(m.Vouch, world.tell("pi-1", m.Combine(named, tuple(partials))))

    @pytest.mark.parametrize("proof", ["none", "empty", "the honest one", "made for the forgery"])
    def test_and_the_last_holder_to_answer_cannot_choose_the_counts(self, world, proof):
        submissions, fleet_state = collect(world), world.aggregator.fleet_state
        named, public = selection(world, submissions), fleet_state.public
        partials = [ask(world, submissions, holder) for holder in world.names[:3]]
        values = [split(world.read(each).values, public.width) for each in partials]
        wanted = fleet_state.packing.pack(np.full(fleet_state.packing.length, 5))
        forged = forge(fleet_state, values, wanted)
        assert fleet_state.key.combine(dict(enumerate([forged, *values[1:]]))) == wanted
        honest, cheat = world.read(partials[0]), world.members["pi-0"].holder
        total = split(cheat._answer.total, public.width)
        proofs = {
            "none": None,
            "empty": b"",
            "the honest one": honest.proof,
            "made for the forgery": cheat.share.prove(fleet_state.key, total, forged),
        }
        forgery = m.Partial(named.digest, join(forged, public.width), proofs[proof])
        combine = m.Combine(named, (world.identity("pi-0").seal(forgery), *partials[1:]))
        for holder in world.names[1:4]:
            ask(world, submissions, holder)
            assert not only(m.Vouch, world.tell(holder, combine))
            assert "partial decryption" in refusal(world, holder)
            assert ("upgrade the aggregator" in world.members[holder].holder.problem) == (
                proof == "none"
            )


class TestAClient:
    def test_cannot_copy_anothers_ciphertexts(self, world):
        submissions = collect(world)
        copy = submission_of(world, "pi-4", world.read(submissions[1][1]).votes)
        assert not ask(world, [*submissions[:4], copy])
        assert refusal(world) == "no proof of knowing the plaintext"

    def test_cannot_replay_ciphertexts_of_an_earlier_round(self, world):
        ((_, earlier),) = collect(world, ["pi-4"])
        world.now += 5
        world.train(1)
        replay = submission_of(world, "pi-4", world.read(earlier).votes)
        assert not ask(world, [*collect(world)[:4], replay])
        assert refusal(world) == "no proof of knowing the plaintext"

    def test_cannot_cancel_all_others_but_one(self, world):
        submissions, public = collect(world), world.aggregator.fleet_state.public
        own = world.read(submissions[4][1]).votes
        total = split(own.ciphertexts, public.width)
        for _, payload in submissions[1:4]:
            others = split(world.read(payload).votes.ciphertexts, public.width)
            total = public.add(total, [invert(each, public.square) for each in others])
        cancelling = submission_of(
            world, "pi-4", replace(own, ciphertexts=join(total, public.width))
        )
        assert not ask(world, [*submissions[:4], cancelling])
        assert refusal(world) == "no proof of knowing the plaintext"

    def test_with_a_bad_proof_is_named_and_left_out(self, world):
        world.tamper("pi-4", m.Submission, lambda s: {"votes": replace(s.votes, seed=b"\0" * 32)})
        world.train(2)
        assert world.step == 2
        assert "invalid submission" in node_status(world.aggregator, "pi-4").problems[0]

    def test_that_was_revoked_is_heard_by_nobody(self, world):
        changes.revoke(world.folder, ["pi-1"], dealer)
        world.publish()
        world.train(1)
        fleet_state = world.aggregator.fleet_state
        assert world.step == 1 and "pi-1" not in fleet_state.head.certificate.tally.senders
        assert world.aggregator.dropped["not on the roster"]
        votes = fleet_state.packing.pack(np.ones(fleet_state.packing.length, dtype=int))
        sealed = Encryptor(fleet_state.public).seal(votes, fleet_state.binding("pi-1"))
        others = collect(world, ["pi-0", "pi-2", "pi-3", "pi-4"])
        assert not ask(world, sorted([*others, submission_of(world, "pi-1", sealed)]))

    def test_cannot_have_checkpoints_sent_without_end(self, world):
        world.train(1)
        beat = world.sent(m.Heartbeat, by="pi-4")[-1]
        for number in range(50):
            lie = replace(beat, sequence=100 + number, rank=(0, 0, number), checkpoint=b"")
            world.tell(AGGREGATOR, lie, author="pi-4")
        assert len(world.sent(m.CheckpointMessage)) == 1

    def test_cannot_speak_as_the_aggregator(self, world):
        world.tell("pi-0", m.Open(world.aggregator.fleet_state.context), author="pi-4")
        assert refusal(world) == "malformed" and not world.sites["pi-0"].trainings


class TestAHolder:
    @pytest.mark.parametrize("values", ["wrong share", "no ciphertexts"])
    def test_with_a_wrong_share_is_named_and_the_round_goes_on(self, world, values):
        holder = world.members["pi-1"].holder
        if values == "wrong share":
            holder._shares = [replace(holder.share, secret=b"\7" * 60)]
        else:
            world.tamper("pi-1", m.Partial, lambda _: {"values": b"short"})
        world.train(3, seconds=4)
        faults = {node.name: node.problems for node in fleet_status(world.aggregator).nodes}
        assert world.step == 3 and len(world.heads()) == 1
        assert faults.pop("pi-1") == ["proven fault: signed a wrong partial decryption"]
        assert not any(faults.values())

    def test_that_bends_a_count_within_its_range_is_named_and_changes_nothing(self, tmp_path):
        honest, world = World(tmp_path / "honest"), World(tmp_path / "bent")
        public = world.aggregator.fleet_state.public

        def bend(partial):
            first, *rest = split(partial.values, public.width)
            one_vote = 4 * 24**2 * invert(6 * 24, public.n) % public.n
            return {"values": join([public.blinded(one_vote, first), *rest], public.width)}

        world.tamper("pi-0", m.Partial, bend)
        for each in (honest, world):
            each.train(1, seconds=4)
        assert world.sent(m.Result)[0].counts == honest.sent(m.Result)[0].counts
        assert "wrong partial" in node_status(world.aggregator, "pi-0").problems[0]

    def test_that_signs_nonsense_is_passed_over(self, world):
        world.tamper("pi-1", m.Vouch, lambda _: {"signature": b"\0" * 64})
        world.train(1, seconds=4)
        assert (
            world.step == 1
            and "pi-1" not in world.aggregator.fleet_state.head.certificate.signatures
        )


@pytest.mark.parametrize("receiver", [AGGREGATOR, "pi-0"])
def test_malformed_oversized_and_foreign_messages_are_counted_and_dropped(
    world, tmp_path, receiver
):
    sound = world.operator.seal(m.Wake(1, 1))
    stranger = Identity("stranger", Signer(new_seed()), world.operator.fleet)
    for payload in (
        b"\2" + sound[1:],
        sound[:-9],
        b"\1" + b"\x91" * 100_000,
        sound + bytes(MAX_MESSAGE_BYTES),
        stranger.seal(m.Behind()),
        World(tmp_path / "another").operator.seal(m.Wake(1, 1)),
    ):
        assert not world.tell(receiver, payload)
    assert world.parties[receiver].dropped == {
        "another protocol version": 1,
        "malformed": 2,
        "oversized": 1,
        "not on the roster": 1,
        "bad signature": 1,
    }
