"""What look-ups, TLS hellos and HTTP requests have called each server, and since when."""

from bisect import bisect_left
from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct

from edgedetect_agent.batches.addresses import numbers
from edgedetect_agent.batches.arrays import SECOND, Records
from edgedetect_agent.batches.memory import Memory
from edgedetect_agent.domains.ownership import domain_of
from edgedetect_agent.protocols.events import Event, HttpRequest, NameAnswer, NameService, TlsHello
from edgedetect_agent.protocols.text import is_name

# Between this many servers and twice as many are kept, in about 3 MB. The least used go first.
MAX_SERVERS = 4096
# A content network's address serves many names. This many are kept for the flows still open.
_MAX_HISTORY = 16
_MAX_ADDRESSES_OF_A_NAME = 16
# Stands for the client in a name that a look-up gave, since that holds for every client.
_LOOKED_UP = 0
_LONG_AGO = -(2**62)
_SINCE = attrgetter("since")


class _Naming(Struct, gc=False):
    since: int
    name: str
    domain: str
    client: int = _LOOKED_UP
    port: int = 0


class ServerNames:
    """By the server alone, since a client may look a name up over IPv6 and connect over IPv4.

    A naming that only repeats the server's latest one is not recorded, which is true of most.
    """

    def __init__(self, known_domains: Iterable[tuple[int, str]] = ()) -> None:
        self._histories: Memory[list[_Naming]] = Memory(MAX_SERVERS)
        self._grown: list[list[_Naming]] = []
        for address, domain in known_domains:
            self._histories.put(address, [_Naming(_LONG_AGO, "", domain)])

    def add(self, events: Iterable[Event]) -> None:
        """One step's events. They run ahead of its flows, so all are kept until the next step."""
        while self._grown:
            del self._grown.pop()[:-_MAX_HISTORY]
        note, dns = self._note, NameService.DNS
        for event in events:
            if type(event) is NameAnswer:
                if event.service is dns:
                    for address in event.addresses[:_MAX_ADDRESSES_OF_A_NAME]:
                        note(address, event.name, _LOOKED_UP, 0, event.clock)
            elif type(event) is TlsHello:
                note(event.dest, event.server_name, event.src, event.src_port, event.clock)
            elif type(event) is HttpRequest:
                note(event.dest, event.host, event.src, event.src_port, event.clock)

    def domains_of(self, flows: Records) -> list[str]:
        """The domain that each flow's server stood for just after the flow began, or nothing."""
        if self._histories.is_blank():
            return []
        limits = (flows["start"] + SECOND).clip(max=flows["clock"]).tolist()
        histories = map(self._histories.__getitem__, numbers(flows["dest"]))
        return [
            "" if not history else _domain_before(history, limit)
            for history, limit in zip(histories, limits, strict=True)
        ]

    def name(self, server: int, client: int | None, port: int, start: int, clock: int) -> str:
        """What a connection from the client's port called the server, or what it stood for then.

        With no client, only look-ups count.
        """
        known = [
            each
            for each in self._histories[server] or ()
            if each.name and each.since < clock and each.client in (client, _LOOKED_UP)
        ]
        own = [each for each in known if port and each.port == port and each.since >= start]
        chosen = own[:1] or [each for each in known if each.since <= start] or known
        return chosen[-1].name if chosen else ""

    def _note(self, server: int, name: str, client: int, port: int, clock: int) -> None:
        if history := self._histories[server]:
            latest = history[-1]
            if latest.name == name and (not latest.client or latest.client == client):
                return
        if not is_name(name):
            return
        naming = _Naming(clock, name, domain_of(name).registered, client, port)
        if history:
            history.append(naming)
            self._grown.append(history)
        else:
            self._histories.put(server, [naming])


def _domain_before(history: list[_Naming], limit: int) -> str:
    if history[-1].since < limit:
        return history[-1].domain
    earlier = bisect_left(history, limit, key=_SINCE)
    return history[earlier - 1].domain if earlier else ""
