"""A sender that spoils a sum is left out, and nobody can have an honest one left out that way."""

import pytest
from msgspec.structs import replace

from edgedetect_admin import changes
from edgedetect_aggregator import round as rounds
from edgedetect_aggregator.survey import explain, fleet_status, node_status
from edgedetect_shared.protocol import messages as m
from edgedetect_shared.protocol.roster import AGGREGATOR
from tests.federation.cheating import ask, collect, only, refusal, selection, spoil
from tests.federation.keys import dealer
from tests.federation.world import World


def at_fault(world):
    return [node.name for node in fleet_status(world.aggregator).nodes if node.problems]


@pytest.mark.parametrize(
    ("cheat", "answer"), [("pi-4", "false"), ("pi-4", "none"), ("pi-0", "silence")]
)
def test_the_cheat_is_named_and_rounds_go_on_as_if_it_had_sent_nothing(tmp_path, cheat, answer):
    honest, world = World(tmp_path / "honest"), World(tmp_path / "spoiled")
    honest.sites[cheat].excuse = "sits out"
    spoil(world, cheat, answer)
    for each in (honest, world):
        each.train(3)
    states = {each.aggregator.fleet_state.head.state.digest for each in (honest, world)}
    assert world.step == 3 and len(states) == len(world.heads()) == 1
    assert at_fault(world) == [cheat]
    assert "spoiled a sum" in node_status(world.aggregator, cheat).problems[0]
    assert world.disks[AGGREGATOR].keys() == honest.disks[AGGREGATOR].keys()
    assert not any(key.startswith(("submission", "selection")) for key in world.disks[AGGREGATOR])
    world.start(AGGREGATOR)
    world.train(1)
    assert world.step == 4 and len({each.context for each in world.sent(m.ProveVotes)}) == 1


def test_a_fleet_of_ten_goes_on_although_the_cheat_withholds_its_share(tmp_path):
    world = World(tmp_path, 10)
    spoil(world, "pi-3", "silence")
    world.intercept = lambda receiver, payload: (
        None if receiver == "pi-3" and isinstance(world.read(payload), m.LeaveOut) else payload
    )
    world.train(2)
    assert "left out; waiting for partial decryptions from pi-3" in explain(world.aggregator)
    world.run(4)
    assert world.step == 2 and at_fault(world) == ["pi-3"]


def test_the_round_goes_on_after_the_aggregator_restarts_between_the_two_sums(world):
    spoil(world, "pi-4", "none")
    world.intercept = lambda _, payload: (
        None if isinstance(world.read(payload), m.Vouch) else payload
    )
    world.train(1)
    world.intercept = lambda _, payload: payload
    world.start(AGGREGATOR)
    world.run(4)
    assert world.step == 1


def test_a_cheat_that_holds_a_share_cannot_stall_the_round_through_that_restart(world):
    """The holder that stands in for the cheat knows only the second set, and refuses the first."""
    spoil(world, "pi-0", "silence")

    def intercept(receiver, payload):
        body = world.read(payload)
        if isinstance(body, m.LeaveOut):
            world.stop("pi-0")
        return None if isinstance(body, m.Vouch) else payload

    world.intercept = intercept
    world.train(1, seconds=4)
    assert len(world.sent(m.Partial, by="pi-3")) == 1 and world.step == 0
    world.intercept = lambda _, payload: payload
    world.start(AGGREGATOR)
    world.run(8)
    assert world.step == 1 and at_fault(world) == ["pi-0"]


@pytest.mark.parametrize(
    ("holders", "moment"), [(3, m.Partial), (5, m.VoteProof), (6, m.LeaveOut), (7, m.CheckCounts)]
)
def test_any_committee_with_a_server_outlasts_a_cheat_and_a_restart(tmp_path, holders, moment):
    names = ["server", *(f"pi-{index}" for index in range(holders - 1))]
    world, restarts = World(tmp_path, 7, servers=["server"], holders=names), []
    assert set(world.folder.roster.holders) == set(names)
    spoil(world, "pi-0", "silence")

    def intercept(receiver, payload):
        if restarts or not isinstance(world.read(payload), moment):
            return payload
        restarts.append(world.now)
        world.wire.clear()
        world.start(AGGREGATOR)
        world.start("server")
        return None

    world.intercept = intercept
    world.train(1, seconds=8)
    assert restarts and world.step == 1 and len(world.heads()) == 1 and at_fault(world) == ["pi-0"]


@pytest.mark.parametrize("obstacle", ["too few", "too large"])
def test_a_round_that_cannot_go_on_says_why_and_waits_for_the_operator(
    tmp_path, monkeypatch, obstacle
):
    world = World(tmp_path, min_senders=5) if obstacle == "too few" else World(tmp_path)
    if obstacle == "too large":
        monkeypatch.setattr(rounds, "MAX_KEPT_PROOF_BYTES", 10_000)
    spoil(world, "pi-4", "none")
    world.train(2, seconds=5)
    status = fleet_status(world.aggregator)
    assert (status.phase, status.step, at_fault(world)) == ("spoiled", 0, ["pi-4"])
    assert ("fewer than the 5" if obstacle == "too few" else obstacle) in status.explanation
    changes.configure(world.folder, None, 4)
    changes.revoke(world.folder, ["pi-4"], dealer)
    world.publish()
    world.run(5)
    assert world.step == 2


@pytest.mark.parametrize("mishap", ["restarted", "lost its state"])
def test_a_sender_that_cannot_prove_its_votes_is_a_suspect_but_is_not_accused(tmp_path, mishap):
    world = World(tmp_path, 6)
    spoil(world, "pi-4", "none")
    backup = dict(world.disks["pi-5"])
    world.intercept = lambda _, payload: (
        None if isinstance(world.read(payload), m.Partial) else payload
    )
    world.train(1)
    if mishap == "lost its state":
        world.disks["pi-5"] = backup
    world.start("pi-5")
    collect(world, ["pi-5"])
    world.intercept = lambda _, payload: payload
    world.run(30)
    assert "at least one of them spoiled it: pi-4, pi-5." in explain(world.aggregator)
    assert world.step == 0 and not at_fault(world) and not world.sent(m.LeaveOut)
    changes.amend(world.folder)
    world.publish()
    world.run(5)
    assert world.step == 1


@pytest.mark.extended
def test_real_daemons_go_on_without_a_cheat(live, tmp_path, cli):
    (tmp_path / "sitecustomize.py").write_text(
        "from edgedetect_shared.crypto.paillier import Encryptor as E\n"
        "seal = E.seal\n"
        "E.seal = lambda it, plain, binding: seal(it, [it.key.n // 2] * len(plain), binding)\n"
    )
    fleet = live("a", "b", "c", "d", "e")
    fleet.schedule["retry_seconds"] = 10
    fleet.prefixes["b"] = ["env", f"PYTHONPATH={tmp_path}"]
    fleet.start_all().wait_until_level()
    assert fleet.train(2).step == 2
    assert fleet.query("SELECT senders FROM rounds WHERE step > 0") == [(4,), (4,)]
    shown = cli("fleet", "status", "--dir", fleet.folder.path).stdout
    print(shown)
    assert shown.count("spoiled a sum") == 1


class TestAnAggregator:
    """It has the first sum decrypted, and then asks pi-0 for a second."""

    def decrypt_first(self, world):
        self.submissions = collect(world)
        self.partials = [ask(world, self.submissions, name) for name in world.names[:3]]
        call = m.ProveVotes(world.aggregator.fleet_state.context)
        self.proofs = {name: world.tell(name, call)[0][0].proof for name in world.names}

    def leave_out(self, world, *names, partials=None):
        rest = [each for each in self.submissions if each[0] not in names]
        named = selection(world, rest)
        signed = world.identity(AGGREGATOR).seal(named)
        answers = world.tell("pi-0", m.LeaveOut(signed, tuple(partials or self.partials)))
        for offset, (name, payload) in enumerate(rest):
            answers += world.tell(
                "pi-0", m.Batch(named.digest, offset, (payload,), self.proofs[name])
            )
        return only(m.Partial, answers)

    def test_gets_a_second_sum_without_the_cheat_and_no_third(self, tmp_path):
        world = World(tmp_path, 6)
        spoil(world, "pi-4", "none")
        self.decrypt_first(world)
        assert self.leave_out(world, "pi-4")
        world.start("pi-0")
        assert self.leave_out(world, "pi-4")
        assert not self.leave_out(world, "pi-5") and not self.leave_out(world, "pi-4", "pi-5")

    def test_cannot_leave_anyone_out_of_a_sound_sum(self, world):
        self.decrypt_first(world)
        assert not self.leave_out(world, "pi-4")
        assert "not spoiled" in refusal(world)

    @pytest.mark.parametrize("trick", ["too few", "too many", "forged"])
    def test_cannot_make_a_sound_sum_look_spoiled(self, world, trick):
        self.decrypt_first(world)
        first, second, third = self.partials
        forged = replace(world.read(second), values=world.read(third).values)
        partials = {
            "too few": [first, second],
            "too many": [*self.partials, ask(world, self.submissions, "pi-3")],
            "forged": [first, world.identity("pi-1").seal(forged), third],
        }
        assert not self.leave_out(world, "pi-4", partials=partials[trick])
        assert "partial decryption" in refusal(world)

    @pytest.mark.parametrize("proof", ["none", "false", "another's"])
    def test_and_the_cheat_cannot_have_an_honest_sender_left_out(self, world, proof):
        spoil(world, "pi-4", proof)
        self.decrypt_first(world)
        if proof == "another's":
            self.proofs["pi-4"] = self.proofs["pi-3"]
        assert not self.leave_out(world, "pi-3")
        assert refusal(world) == "no proof that the votes are in range"

    def test_cannot_leave_out_an_honest_sender_along_with_the_cheat(self, tmp_path):
        world = World(tmp_path, 6)
        spoil(world, "pi-4", "none")
        self.decrypt_first(world)
        assert not self.leave_out(world, "pi-4", "pi-5")
        assert refusal(world) == "a second set on one state"

    def test_cannot_slip_the_cheat_in_under_another_senders_proof(self, world):
        spoil(world, "pi-4", "none")
        self.decrypt_first(world)
        rest = [each for each in self.submissions if each[0] != "pi-3"]
        named = selection(world, rest)
        world.tell("pi-0", m.LeaveOut(world.identity(AGGREGATOR).seal(named), tuple(self.partials)))
        batch = m.Batch(named.digest, 0, tuple(each for _, each in rest), self.proofs["pi-0"])
        assert not world.tell("pi-0", batch)

    def test_cannot_swap_a_submission_in_the_second_set(self, world):
        spoil(world, "pi-4", "none")
        clean = dict(world.disks["pi-3"])
        self.decrypt_first(world)
        world.disks["pi-3"] = clean
        world.start("pi-3")
        (self.submissions[3],) = collect(world, ["pi-3"])
        assert not self.leave_out(world, "pi-4")
        assert refusal(world) == "a second set on one state"
