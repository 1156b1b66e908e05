"""Attested sums and folded partial decryptions: what they save, and that they give nothing away."""

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from edgedetect_agent.models.starter import load_detector_model
from edgedetect_aggregator.survey import fleet_status
from edgedetect_lab.bench.rounds import round_bytes
from edgedetect_shared.crypto.folding import Folding
from edgedetect_shared.crypto.numbers import digest, split, to_bytes
from edgedetect_shared.protocol import messages as m
from edgedetect_shared.protocol.attestation import attested_statement
from edgedetect_shared.protocol.roster import AGGREGATOR
from tests.federation.cheating import (
    as_before_attestations,
    ask,
    collect,
    forge,
    only,
    padded,
    refusal,
    selection,
)
from tests.federation.world import World


def faults(world):
    nodes = fleet_status(world.aggregator).nodes
    return {node.name: node.problems for node in nodes if node.problems}


def checked_sum(world, submissions, attesters):
    """As the aggregator: have these holders check the set, and gather their attestations."""
    partials = {name: world.read(ask(world, submissions, name)) for name in attesters}
    named = world.identity(AGGREGATOR).seal(selection(world, submissions))
    total = world.members[attesters[0]].holder._answer.total
    return m.CheckedSum(named, total, {name: one.attestation for name, one in partials.items()})


def attest(world, names, call):
    statement = attested_statement(world.read(call.selection).digest, call.total)
    signatures = {name: world.identity(name).signer.sign(statement) for name in names}
    return replace(call, attestations=signatures)


@pytest.mark.slow
def test_a_round_of_ten_with_the_starter_model_takes_an_agent_under_35_kb():
    assert sum(round_bytes(10, load_detector_model())["mean"].values()) < 33_000


@pytest.mark.parametrize(("agents", "checking", "quorum"), [(3, 2, 2), (5, 2, 3), (10, 3, 5)])
def test_only_a_few_holders_fetch_the_submissions_and_they_take_turns(
    tmp_path, agents, checking, quorum
):
    world = World(tmp_path, agents)
    holders = world.folder.roster.holders
    world.train(len(holders))
    assert world.step == len(holders) and not world.sent(m.Combine)
    for name in holders:
        counts = [len(world.sent(kind, by=name)) for kind in (m.Fetch, m.Partial, m.CountsProof)]
        assert counts == [checking, quorum, quorum]


@pytest.mark.parametrize("old", ["pi-0", "pi-2"])
def test_a_holder_that_is_not_upgraded_delays_no_round(world, old):
    as_before_attestations(world, old)
    world.train(4)
    assert world.step == 4 and len(world.sent(m.Vouch, by=old)) == 3 and not faults(world)


@pytest.mark.parametrize("lost", [m.CheckedSum, m.ProveCounts, m.CountsProof, m.CheckCounts])
def test_a_round_ends_without_a_shortcut_that_never_arrives(world, lost):
    def intercept(receiver, payload):
        is_lost = isinstance(world.read(payload), lost) and receiver in ("pi-2", AGGREGATOR)
        return None if is_lost else payload

    world.intercept = intercept
    world.train(1, seconds=4)
    assert world.step == 1 and not faults(world)


@pytest.mark.parametrize("kind", [m.Submission, m.Partial])
def test_a_message_that_is_padded_until_it_cannot_be_passed_on_stalls_no_round(world, kind):
    def intercept(receiver, payload):
        if msgspec.msgpack.decode(payload[1:])[0] != "pi-1":
            return payload
        body = world.read(payload)
        if isinstance(body, m.CountsProof):  # So that the partial decryptions go out in full.
            return None
        return padded(world, "pi-1", payload) if isinstance(body, kind) else payload

    world.intercept = intercept
    world.train(1, seconds=4)
    assert world.step == 1
    assert faults(world) == {"pi-1": ["proven fault: signed a message with padding"]}


class TestAnAttestedSum:
    def test_is_decrypted_without_the_submissions(self, world):
        call = checked_sum(world, collect(world), ["pi-0", "pi-1"])
        assert [type(body) for body, _ in world.tell("pi-2", call)] == [m.Partial]

    @pytest.mark.parametrize(("agents", "corrupt"), [(3, 1), (5, 1), (10, 2)])
    def test_cannot_be_one_sites_ciphertext_on_the_word_of_the_tolerated_holders(
        self, tmp_path, agents, corrupt
    ):
        world = World(tmp_path, agents)
        submissions, holders = collect(world), world.folder.roster.holders
        victim = world.read(submissions[-1][1]).votes.ciphertexts
        named = world.identity(AGGREGATOR).seal(selection(world, submissions))
        others = [AGGREGATOR, *world.names[len(holders) :]]
        call = attest(world, [*holders[:corrupt], *others], m.CheckedSum(named, victim, {}))
        assert not world.tell(holders[-1], call)
        assert refusal(world, holders[-1]) == "too few holders attest the sum"

    @pytest.mark.parametrize("other", ["sum", "set", "round"])
    def test_cannot_borrow_an_honest_attestation(self, world, other):
        submissions = collect(world)
        honest = call = checked_sum(world, submissions, ["pi-1"])
        if other == "sum":
            call = replace(call, total=world.read(submissions[-1][1]).votes.ciphertexts)
        else:
            if other == "round":
                world.now += 5
                world.train(1)
            fewer = selection(world, collect(world)[: 4 if other == "set" else 5])
            call = replace(call, selection=world.identity(AGGREGATOR).seal(fewer))
        signatures = attest(world, ["pi-0"], call).attestations | honest.attestations
        assert not world.tell("pi-2", replace(call, attestations=signatures))
        assert refusal(world, "pi-2") == "bad signature"

    def test_is_the_one_answer_on_its_state_even_after_a_restart(self, world):
        submissions = collect(world)
        call = checked_sum(world, submissions, ["pi-0", "pi-1"])
        assert ask(world, submissions[:4], "pi-3") and world.tell("pi-2", call)
        world.start("pi-2")
        assert not only(m.Partial, world.tell("pi-3", call))
        assert not ask(world, submissions[:4], "pi-2")
        assert refusal(world, "pi-2") == refusal(world, "pi-3") == "a second set on one state"

    def test_ends_the_summing_of_another_set(self, world):
        submissions = collect(world)
        fewer = selection(world, submissions[:4])
        assert only(m.Fetch, world.tell("pi-2", fewer))
        assert world.tell("pi-2", checked_sum(world, submissions, ["pi-0", "pi-1"]))
        rest = m.Batch(fewer.digest, 0, tuple(each for _, each in submissions[:4]))
        assert not world.tell("pi-2", rest)

    def test_must_come_with_a_set(self, world):
        submissions = collect(world)
        call = checked_sum(world, submissions, ["pi-0", "pi-1"])
        assert not world.tell("pi-2", replace(call, selection=submissions[0][1]))
        assert refusal(world, "pi-2") == "malformed"

    def test_with_a_false_attestation_names_the_holder(self, world):
        world.tamper("pi-1", m.Partial, lambda _: {"attestation": bytes(64)})
        world.train(2, seconds=4)
        assert world.step == 2 and list(faults(world)) == ["pi-1"]


class TestFoldedPartials:
    @pytest.fixture
    def claim(self, world):
        """As the aggregator: get the first three holders' proofs for any counts."""
        submissions, fleet_state = collect(world), world.aggregator.fleet_state
        named, width = selection(world, submissions), fleet_state.public.width
        self.partials = [
            split(world.read(ask(world, submissions, name)).values, width)
            for name in world.names[:3]
        ]
        total = split(world.members["pi-0"].holder._answer.total, width)
        plaintexts = fleet_state.key.combine(dict(enumerate(self.partials)))
        self.true_counts = fleet_state.packing.unpack(plaintexts, 5)

        def claim(counts):
            packed = fleet_state.shape(5).to_bytes(counts)
            call = m.ProveCounts(named.digest, digest("counts", packed))
            self.folding, folded = Folding(fleet_state.key, total, call.counts), []
            for name, partial in zip(("pi-0", "pi-1"), self.partials, strict=False):
                ((answer, _),) = world.tell(name, call)
                folded.append((name, to_bytes(self.folding.fold(partial), width), answer.proof))
            return m.CheckCounts(named.digest, packed, tuple(folded))

        return claim

    def one_count_off(self, place):
        counts = self.true_counts.copy()
        counts[place] = (counts[place] + 1) % 6
        return counts

    @pytest.mark.parametrize("place", [0, -1])
    def test_confirm_the_true_counts_and_no_others(self, world, claim, place):
        true, wrong = claim(self.true_counts), claim(self.one_count_off(place))
        for call in (wrong, replace(true, counts=wrong.counts), replace(true, counts=b"")):
            assert not world.tell("pi-2", call)
        assert world.members["pi-2"].dropped.keys() == {
            "the counts are not what the sum decrypts to",
            "a partial decryption was not made with the holder's share",
            "the sum is out of range",
        }
        assert only(m.Vouch, world.tell("pi-2", true))

    @pytest.mark.parametrize("proof", ["empty", "the honest one", "made for the forgery"])
    def test_do_not_let_a_holder_and_the_aggregator_choose_the_counts(self, world, claim, proof):
        fleet_state, wanted = world.aggregator.fleet_state, np.full(len(self.true_counts), 5)
        call, plaintexts = claim(wanted), fleet_state.packing.pack(wanted)
        forged = [forge(fleet_state, self.partials, plaintexts), *self.partials[1:]]
        folded = list(map(self.folding.fold, forged))
        self.folding.check(dict(enumerate(folded)), plaintexts)
        proofs = {
            "empty": b"",
            "the honest one": call.folded[0][2],
            "made for the forgery": self.folding.prove(
                world.members["pi-0"].holder.share, folded[0]
            ),
        }
        forgery = "pi-0", to_bytes(folded[0], fleet_state.public.width), proofs[proof]
        assert not world.tell("pi-2", replace(call, folded=(forgery, call.folded[1])))
        assert "not made with the holder's share" in refusal(world, "pi-2")

    def test_must_come_from_a_whole_quorum_of_holders(self, world, claim):
        call = claim(self.true_counts)
        first, second = call.folded
        for folded in ((), (first,), (first, first), (first, ("pi-4", *second[1:]))):
            assert not world.tell("pi-2", replace(call, folded=folded))
        for message in (call, m.ProveCounts(call.selection, bytes(32))):
            assert not world.tell("pi-3", message)
        assert "has not summed" in refusal(world, "pi-3")

    def test_with_a_false_proof_name_the_holder_and_delay_one_round(self, world):
        world.tamper("pi-1", m.CountsProof, lambda _: {"proof": bytes(99)})
        world.train(4, seconds=4)
        assert world.step == 4
        assert faults(world) == {"pi-1": ["proven fault: signed a false proof of the counts"]}
