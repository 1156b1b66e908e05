"""What a state machine asks of the world. The machines themselves do no I/O."""

from dataclasses import dataclass, field
from typing import NamedTuple

from edgedetect_shared.protocol.envelope import Identity
from edgedetect_shared.protocol.messages import Body

EVERYONE = "*"


class Send(NamedTuple):
    to: str
    payload: bytes


@dataclass
class Effects:
    """`saves` (None deletes) must be on disk, all or none, before any of `sends` leaves.

    If that fails, the machine is ahead of its disk and must be built anew from what is there.
    """

    saves: dict[str, bytes | None] = field(default_factory=dict)
    sends: list[Send] = field(default_factory=list)


class Outlet:
    """Gathers the effects of a machine's parts."""

    def __init__(self, identity: Identity) -> None:
        self.identity = identity
        self._effects = Effects()

    def save(self, key: str, value: bytes | None) -> None:
        self._effects.saves[key] = value

    def send(self, to: str, body: Body) -> None:
        self.forward(to, self.identity.seal(body))

    def forward(self, to: str, payload: bytes) -> None:
        self._effects.sends.append(Send(to, payload))

    def take(self) -> Effects:
        effects, self._effects = self._effects, Effects()
        return effects
