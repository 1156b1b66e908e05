"""What a dishonest party does with its own real keys, for the tests that play one."""

import msgspec
from gmpy2 import invert

from edgedetect_shared.crypto.numbers import digest, random_below
from edgedetect_shared.crypto.paillier import Encryptor
from edgedetect_shared.protocol import messages as m
from edgedetect_shared.protocol.constants import MAX_MESSAGE_BYTES
from edgedetect_shared.protocol.roster import AGGREGATOR


def only(kind, answers):
    return [payload for body, payload in answers if isinstance(body, kind)]


def collect(world, names=None):
    """As the aggregator: open the round that each node is at, and keep the submissions."""
    world.now += 5
    return [
        (
            name,
            *only(m.Submission, world.tell(name, m.Open(world.members[name].fleet_state.context))),
        )
        for name in names or world.names
    ]


def selection(world, submissions, holder="pi-0"):
    members = tuple((name, digest("payload", payload)) for name, payload in submissions)
    return m.Selection(world.members[holder].fleet_state.context, members)


def ask(world, submissions, holder="pi-0", named=None):
    """As the aggregator: ask for a set's partial decryption. Returns it, or None."""
    named = named or selection(world, submissions, holder)
    answers = world.tell(holder, named)
    answers += world.tell(holder, m.Batch(named.digest, 0, tuple(each for _, each in submissions)))
    return next(iter(only(m.Partial, answers)), None)


def refusal(world, name="pi-0"):
    (reason,) = world.parties[name].dropped
    return reason


def submission_of(world, name, votes):
    return name, world.identity(name).seal(
        m.Submission(world.members[name].fleet_state.context, votes)
    )


def forge(fleet_state, partials, wanted):
    """The partial decryption with which holder 0 of the first three turns a sum into `wanted`."""
    public, true = fleet_state.public, fleet_state.key.combine(dict(enumerate(partials)))
    # Holder 0's weight among these three is 6 x 4!, and the product is divided by 4 x 4!^2.
    unit = 4 * 24**2 * invert(6 * 24, public.n)
    return [
        public.blinded((goal - count) * unit % public.n, value)
        for goal, count, value in zip(wanted, true, partials[0], strict=True)
    ]


def spoil(world, name, answer):
    """This sender encrypts noise. Asked for a proof, it gives a "false" one, "none" or silence."""
    member = world.members[name]
    fleet_state, sender = member.fleet_state, member.sender
    cipher = fleet_state.scheme.cipher
    encryptor = cipher._encryptor

    def seal_noise(plaintexts, binding):
        noise = [random_below(fleet_state.public.n) for _ in plaintexts]
        return Encryptor.seal(encryptor, noise, binding)

    encryptor.seal = seal_noise
    if answer == "none":
        sender.prove_votes = lambda: member.outlet.send(
            AGGREGATOR, m.VoteProof(fleet_state.context, None)
        )
    elif answer == "silence":
        sender.prove_votes = lambda: None


def padded(world, name, payload):
    """The same message, signed again with an unknown field that all but fills the size limit."""
    body = msgspec.msgpack.decode(msgspec.msgpack.decode(payload[1:])[1])
    padding = bytes(MAX_MESSAGE_BYTES - len(payload) - 50)
    return world.identity(name).seal(body | {"padding": padding})


def as_before_attestations(world, name):
    """This holder speaks as an earlier release does, and is sent no message that it cannot read."""

    def intercept(receiver, payload):
        body = world.read(payload)
        if receiver == name:
            assert not isinstance(body, m.CheckedSum | m.ProveCounts | m.CheckCounts)
        fields = {m.Ready: {"attests": False}, m.Partial: {"attestation": None}}.get(type(body))
        if fields and msgspec.msgpack.decode(payload[1:])[0] == name:
            return world.identity(name).seal(msgspec.structs.replace(body, **fields))
        return payload

    world.intercept = intercept
