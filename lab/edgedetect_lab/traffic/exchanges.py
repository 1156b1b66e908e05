"""What hosts do on the wire, for many flows at once: probes, streams and conversations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple, Self

import numpy as np

from edgedetect_lab.traffic.packets import (
    ACK,
    ARP,
    ARP_REPLY,
    ARP_REQUEST,
    ECHO_REPLY,
    ECHO_REQUEST,
    FIN,
    ICMP,
    MORE_FRAGMENTS,
    PSH,
    RST,
    SYN,
    TCP,
    UDP,
    UNREACHABLE,
    Array,
)
from edgedetect_lab.traffic.scene import Scene, Value

_FRAGMENT_BYTES, _LARGEST_DATAGRAM = 1_480, 1_472
_OPENING_FLAGS = {TCP: SYN, ICMP: ECHO_REQUEST, ARP: ARP_REQUEST}
_ANSWERING_FLAGS = {TCP: SYN | ACK, ICMP: ECHO_REPLY, ARP: ARP_REPLY}


@dataclass(frozen=True)
class Ends:
    """The two ends of each of some flows."""

    client: Array
    server: Array
    sport: Array
    dport: Array
    proto: int

    def __len__(self) -> int:
        return len(self.client)

    def __getitem__(self, index: Array) -> Self:
        columns = self.client, self.server, self.sport, self.dport
        client, server, sport, dport = (column[index] for column in columns)
        return type(self)(client, server, sport, dport, self.proto)

    def reversed(self) -> Self:
        if self.proto == ICMP:
            return type(self)(self.server, self.client, self.sport, self.dport, ICMP)
        return type(self)(self.server, self.client, self.dport, self.sport, self.proto)

    def emit(
        self, scene: Scene, time: Array, where: Array | None = None, **columns: Array | int
    ) -> None:
        """One packet a flow, from the client."""
        hosts = {"src": self.client, "dst": self.server, "sport": self.sport, "dport": self.dport}
        scene.emit(time, where, **(hosts | {"proto": self.proto} | columns))


def ends(
    scene: Scene,
    count: int,
    client: Array,
    server: Array,
    port: Array | int,
    proto: int = TCP,
    sport: Array | int | None = None,
) -> Ends:
    """`count` flows. Shorter arrays repeat, and source ports are ephemeral unless given."""
    columns = client, server, scene.source_ports(count) if sport is None else sport, port
    client, server, sport, port = (np.resize(column, count) for column in columns)
    return Ends(client, server, sport, port, proto)


def _spread(counts: Array) -> tuple[Array, Array]:
    """For `counts[i]` items of each owner `i`: every item's owner, and its rank there."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def _running(values: Array, rank: Array) -> Array:
    """Sums that start again wherever the rank is 0, each without its own value."""
    before = np.cumsum(values) - values
    return np.asarray(before - before[np.arange(len(rank)) - rank])


def send(scene: Scene, flows: Ends, time: Array, size: Value = 0, flags: int | None = None) -> None:
    """One packet a flow. A datagram too large for the link goes in fragments."""
    sizes = scene.draw(size, len(flows)).astype(np.int64)
    flags = _OPENING_FLAGS.get(flows.proto, 0) if flags is None else flags
    seq = scene.random.integers(2**32, size=len(flows))
    if flows.proto not in (UDP, ICMP) or not (sizes > _LARGEST_DATAGRAM).any():
        flows.emit(scene, time, payload=sizes, flags=flags, seq=seq)
        return
    pieces = (sizes + 7) // _FRAGMENT_BYTES + 1
    flow, rank = _spread(pieces)
    payload = np.minimum(sizes[flow] + 8 - rank * _FRAGMENT_BYTES, _FRAGMENT_BYTES)
    fragment = rank * (_FRAGMENT_BYTES // 8) | (rank < pieces[flow] - 1) * MORE_FRAGMENTS
    columns = {"payload": payload - 8 * (rank == 0), "fragment": fragment, "seq": seq[flow]}
    flows[flow].emit(scene, time[flow] + rank * 1e-5, None, flags=flags, **columns)


def stream(
    scene: Scene,
    flows: Ends,
    start: Value,
    packets: Value,
    gap: Value,
    size: Value,
    flags: int | None = None,
) -> None:
    """A train of packets in each flow, one way."""
    flow, rank = _spread(scene.draw(packets, len(flows)).astype(np.int64))
    time = scene.draw(start, len(flows))[flow] + _running(_each(scene, gap, flow), rank)
    send(scene, flows[flow], time, _each(scene, size, flow), flags)


def _each(scene: Scene, value: Value, flow: Array) -> Array:
    """A value for each message, of which `flow` gives the flows."""
    return value[flow] if isinstance(value, np.ndarray) else scene.draw(value, len(flow))


class Retries(NamedTuple):
    """What a client does about silence: `times` more tries, each gap `backoff` times the last."""

    times: int = 0
    after: float = 1
    backoff: float = 2


_NO_RETRIES = Retries()


def probe(
    scene: Scene,
    flows: Ends,
    time: Array,
    *,
    answered: Array | bool = False,
    refused: Array | bool = False,
    size: Value = 0,
    answer: Value = 0,
    flags: int | None = None,
    retries: Retries = _NO_RETRIES,
    resets: bool = True,
    answer_flags: int | None = None,
) -> None:
    """One packet a flow, which is answered, refused or met with silence.

    With `resets`, a TCP client tears down what was answered, as a kernel does that did not ask.
    """
    count, back = len(flows), flows.reversed()
    answered = np.broadcast_to(answered, count)
    refused = np.broadcast_to(refused, count) & ~answered
    sizes = scene.draw(size, count)
    flags = _OPENING_FLAGS.get(flows.proto, 0) if flags is None else flags
    seq = scene.random.integers(2**32 - 1, size=count)
    for attempt in range(retries.times + 1):
        delay = retries.after * sum(retries.backoff**n for n in range(attempt))
        silent = ~answered & ~refused if attempt else None
        flows.emit(scene, time + delay, silent, payload=sizes, flags=flags, seq=seq)
    rtt = scene.draw((scene.rtt, scene.rtt * 1.5), count)
    reply = time + rtt * scene.server_side
    if flows.proto == TCP:
        back.emit(scene, reply, answered, flags=SYN | ACK, ack=seq + 1)
        back.emit(scene, reply, refused, flags=RST if flags & ACK else RST | ACK, ack=seq + 1)
        flows.emit(scene, time + rtt, answered & resets, flags=RST, seq=seq + 1)
        return
    answers = (sizes if flows.proto == ICMP else scene.draw(answer, count))[answered]
    answer_flags = answer_flags or _ANSWERING_FLAGS.get(flows.proto, 0)
    send(scene, back[answered], reply[answered], answers, answer_flags)
    if flows.proto not in (ARP, ICMP):
        back.emit(scene, reply, refused, proto=UNREACHABLE, flags=flows.proto, ack=flows.server)


class Turn(NamedTuple):
    """The client thinks and asks, the server waits and answers. Sizes are bytes; 0 is silence.

    The messages take `requests` and `responses` in turn, and their sizes then count as a body.
    """

    ask: Value = 0
    answer: Value = 0
    think: Value = 0.0002
    wait: Value = 0.0005
    repeat: Value = 1
    requests: Sequence[bytes] = ()
    responses: Sequence[bytes] = ()


class Closing(Enum):
    CLIENT = auto()
    SERVER = auto()
    CLIENT_RESET = auto()
    SERVER_RESET = auto()
    NEVER = auto()


Schedule = Callable[[Array], Array]


def in_turn(scene: Scene, workers: int, pause: Value, start: float = 0) -> Schedule:
    """Each worker opens its next connection when its last has ended."""

    def starts(durations: Array) -> Array:
        taken = durations + scene.draw(pause, len(durations))
        rounds = np.resize(taken, (-(-len(taken) // workers), workers))
        stagger = np.arange(workers) * scene.between(0.0001, 0.05)
        return np.asarray(start + np.cumsum(rounds, axis=0) - rounds + stagger).ravel()[
            : len(taken)
        ]

    return starts


class _Conversations:
    """The packets of many conversations, timed from the start of each."""

    def __init__(self, scene: Scene, flows: Ends) -> None:
        self.scene, self.flows = scene, flows
        self.everyone = np.arange(len(flows))
        self.clock = np.zeros(len(flows))
        rtt = scene.draw((scene.rtt, scene.rtt * 1.5), len(flows))
        # Indexed by whether the server sent the packet: how long until its answer passes by.
        self.echo = rtt * scene.server_side, rtt * (1 - scene.server_side)
        self.segment = scene.segment if flows.proto == TCP else min(scene.segment, 1_350)
        self.segment_gap = self.segment / scene.between(2e5, 1e8)
        self.acks_every = scene.pick([1, 2, 2, 2, 4, 8])
        self.bare_acks = scene.pick([0, 0.5, 1, 1])
        self.parts: list[tuple[Array, ...]] = []

    def add(
        self, flow: Array, time: Array, back: bool, flags: Value, size: Value = 0, key: Value = 0
    ) -> None:
        self.parts.append(np.broadcast_arrays(flow, time, back, flags, size, key))

    def control(self, back: bool, flags: int) -> None:
        self.add(self.everyone, self.clock, back, flags)
        self.clock = self.clock + self.echo[back]

    def turn(self, turn: Turn) -> None:
        scene = self.scene
        flow, rank = _spread(scene.draw(turn.repeat, len(self.flows)).astype(np.int64))
        ask, answer = (_each(scene, size, flow).astype(np.int64) for size in turn[:2])
        ask, requests = self.with_contents(ask, turn.requests)
        answer, responses = self.with_contents(answer, turn.responses)
        think, wait = (_each(scene, delay, flow) for delay in turn[2:4])
        asking = think + ask // self.segment * self.segment_gap + self.echo[0][flow] + wait
        taken = asking + answer // self.segment * self.segment_gap + self.echo[1][flow]
        begin = self.clock[flow] + _running(taken, rank)
        self.message(flow, begin + think, False, ask, requests, (answer == 0) | (wait > 0.04))
        self.message(flow, begin + asking, True, answer, responses, (rank == 0) | (think > 0.04))
        self.clock = self.clock + np.bincount(flow, taken, len(self.flows))

    def with_contents(self, size: Array, contents: Sequence[bytes]) -> tuple[Array, Array]:
        """Each message's whole size, and the key of the bytes that it opens with."""
        if not contents:
            return size, np.zeros_like(size)
        lengths = np.resize([len(each) for each in contents], len(size))
        return size + lengths, np.resize(self.scene.keep(contents), len(size))

    def message(
        self, flow: Array, time: Array, back: bool, size: Array, keys: Array, acked: Array
    ) -> None:
        segments = -(-size // self.segment)
        message, rank = _spread(segments)
        flow, last = flow[message], rank == segments[message] - 1
        time = time[message] + rank * self.segment_gap
        payload = np.minimum(size[message] - rank * self.segment, self.segment)
        self.add(flow, time, back, ACK | last * PSH, payload, keys[message] * (rank == 0))
        if self.flows.proto == TCP:
            final = acked[message] | self.scene.some(len(flow), self.bare_acks)
            due = np.where(last, final, (rank + 1) % self.acks_every == 0)
            self.add(flow[due], time[due] + self.echo[back][flow[due]], not back, ACK)

    def close(self, close: Closing) -> None:
        back = close in (Closing.SERVER, Closing.SERVER_RESET)
        if close in (Closing.CLIENT, Closing.SERVER):
            self.control(back, FIN | ACK)
            if self.scene.chance(0.3):
                self.add(self.everyone, self.clock, not back, ACK)
            self.control(not back, FIN | ACK)
            self.control(back, ACK)
        elif close is not Closing.NEVER:
            self.control(back, self.scene.pick([RST, RST | ACK]))

    def emit(self, starts: Array) -> None:
        columns = [np.concatenate(column) for column in zip(*self.parts, strict=True)]
        order = np.lexsort((columns[1], columns[0]))
        flow, time, back, flags, size, keys = (column[order] for column in columns)
        _, rank = _spread(np.bincount(flow, minlength=len(self.flows)))
        used = size + (flags & (SYN | FIN) != 0)
        first = self.scene.random.integers(2**31, size=(2, len(self.flows)))
        sent = first[0][flow] + _running(used * ~back, rank)
        received = first[1][flow] + _running(used * back, rank)
        each = self.flows[flow]
        self.scene.emit(
            starts[flow] + time,
            src=np.where(back, each.server, each.client),
            dst=np.where(back, each.client, each.server),
            sport=np.where(back, each.dport, each.sport),
            dport=np.where(back, each.sport, each.dport),
            proto=each.proto,
            flags=flags,
            payload=size,
            content=keys,
            seq=np.where(back, received, sent),
            ack=np.where(back, sent, received) * (flags & ACK != 0),
        )


def converse(
    scene: Scene,
    flows: Ends,
    start: Array | Schedule,
    script: Sequence[Turn],
    close: Closing | None = None,
    linger: Value = 0.0005,
) -> None:
    """A TCP connection or a UDP dialogue in each flow, closed `linger` after its last turn."""
    talk = _Conversations(scene, flows)
    if flows.proto == TCP:
        talk.control(False, SYN)
        talk.control(True, SYN | ACK)
        talk.add(talk.everyone, talk.clock, False, ACK)
    for turn in script:
        talk.turn(turn)
    if flows.proto == TCP:
        talk.clock = talk.clock + scene.draw(linger, len(flows))
        usual = [Closing.CLIENT, Closing.SERVER] * 3 + [Closing.CLIENT_RESET, Closing.SERVER_RESET]
        talk.close(close or scene.pick(usual))
    talk.emit(start(talk.clock) if callable(start) else start)


def tls(scene: Scene) -> list[Turn]:
    """The turns of a TLS handshake, full or resumed."""
    hello = Turn(scene.around(150, 1_900, 1.05), scene.around(150, 6_500, 1.02))
    return [hello, Turn(scene.around(50, 350, 1.01), scene.pick([0, 51, 260, 550]))]


def maybe_tls(scene: Scene, share: float = 0.5) -> list[Turn]:
    return tls(scene) if scene.chance(share) else []
