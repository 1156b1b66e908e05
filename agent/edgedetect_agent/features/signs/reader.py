"""Works out each snapshot's signs from the events that came before it."""

from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter

import numpy as np
from msgspec import Struct

from edgedetect_agent.batches.addresses import PRIVATE_NETWORKS, is_ipv4, numbers, within
from edgedetect_agent.batches.arrays import SECOND, Array, Mask, Records
from edgedetect_agent.batches.memory import Memory
from edgedetect_agent.capture.packets import ACK, SYN
from edgedetect_agent.domains.ownership import Domain, domain_of
from edgedetect_agent.features.context import DNS_PORT, FAMILIAR_SECONDS, Columns
from edgedetect_agent.features.signs import grid
from edgedetect_agent.features.signs.clients import ClientHistory
from edgedetect_agent.features.signs.ports import TELNET_PORT, TOOL_PORTS, USUAL_PORTS
from edgedetect_agent.features.signs.requests import Requests
from edgedetect_agent.features.signs.rhythm import Rhythm
from edgedetect_agent.features.signs.spelling import randomness
from edgedetect_agent.flows.roles import Outcomes
from edgedetect_agent.protocols.events import (
    NO_SUCH_NAME,
    Event,
    HttpRequest,
    HttpResponse,
    NameAnswer,
    NameQuery,
    NameService,
    TlsHello,
)
from edgedetect_agent.protocols.text import is_name

# Each memory holds between this many and twice as many. Together they take about 12 MB when full.
MAX_ADDRESSES, MAX_DOMAINS, MAX_CONTACTS, MAX_WEB_CONTACTS, MAX_CLIENTS = (
    8192,
    4096,
    4096,
    512,
    2048,
)
# After a pause this long, a contact starts afresh.
FORGOTTEN = 3 * 3600 * SECOND
# A host that asks for up to this many missing domains over and over has blocked or lapsed ones.
FEW_DOMAINS = 12
# A lone connection that is younger shows nothing yet.
SHORTEST_SESSION = 10 * SECOND
# A session is quiet if it carried less since its last snapshot, which is at most a minute ago.
QUIET_BYTES = 30_000
# A destination is new for this long, if the device had been watched this long without it. It is
# usual once the device has had it this long, and from the start.
SETTLED_SECONDS = 86_400

_NO_REQUESTS = (0,) * len(grid.OF_REQUESTS)
_CONTACT = slice(len(grid.OF_CONTACT))
_LOOK_UPS = slice(_CONTACT.stop, _CONTACT.stop + len(grid.OF_LOOK_UPS))
_HISTORY = slice(_LOOK_UPS.stop, None)
_UNUSUAL_PORT = list(grid.SIGNS).index("to_unusual_port")
_HTTPS_PORT = 443
_CLOCK, _DNS = attrgetter("clock"), NameService.DNS


class _Contact(Struct, gc=False):
    """One client's dealings with one port of one server."""

    rhythm: Rhythm
    last_seen: int
    name: Domain | None
    bare: bool = False
    counted: bool = False
    nameless_hello: bool = False
    randomness: float | None = None


class SignReader:
    """Events and snapshots are taken strictly by their clocks, so batching makes no difference."""

    def __init__(self) -> None:
        self._waiting: list[Event] = []
        self._names: Memory[Domain] = Memory(MAX_ADDRESSES)
        self._asked: Memory[bool] = Memory(MAX_DOMAINS)
        self._contacts: Memory[_Contact] = Memory(MAX_CONTACTS)
        self._requests: Memory[Requests] = Memory(MAX_WEB_CONTACTS)
        self._clients: Memory[ClientHistory] = Memory(MAX_CLIENTS)

    def hear(self, events: Sequence[Event]) -> None:
        """No later snapshot precedes the events of an earlier call, so those are all due."""
        if events:
            self._take(self._waiting)
            self._waiting = [event for event in events if type(event) is not NameQuery]

    def catch_up(self) -> None:
        """At the end of a step. Only an event with the latest clock may follow a later snapshot."""
        if events := self._waiting:
            due = bisect_left(events, events[-1].clock, key=_CLOCK)
            self._take(events[:due])
            del events[:due]

    def signs(
        self, flows: Records, outcomes: Outcomes, context: Columns, hosts: Records
    ) -> tuple[Array, Mask]:
        """A row of `grid.SIGNS` for each, and whether its client's failed look-ups are expected."""
        signs = np.zeros((len(flows), len(grid.SIGNS)), dtype=np.float32)
        expected = np.zeros(len(flows), dtype=bool)
        is_contact, failing = _contacts(flows, outcomes, context), context["client_bad_lookups_60s"]
        rows = np.flatnonzero(is_contact | (failing > 0.5))
        chosen, hosts = flows.take(rows), hosts.take(rows)
        quiet = (chosen["recent_bytes"] < QUIET_BYTES) & (chosen["fwd_data_packets"] > 2)
        facts = (
            *(chosen[name] for name in ("start", "end", "dest_port", "recent_bytes")),
            chosen["first_flags"] & (SYN | ACK) == SYN,
            quiet,
            ~hosts["dest_local"],
            hosts["dest_local"] & ~hosts["src_local"],
            _is_public_ipv4(chosen["src"]),
        )
        ends = numbers(chosen["src"]), numbers(chosen["dest"])
        events, taken = self._waiting, 0
        clocks = np.fromiter(map(_CLOCK, events if len(rows) else ()), dtype=np.int64)
        found: dict[int, tuple[float, ...]] = {}
        for row, contact, fails, due, flow in zip(
            rows.tolist(),
            is_contact[rows].tolist(),
            (failing[rows] > 0.5).tolist(),
            clocks.searchsorted(chosen["clock"]).tolist(),
            zip(*ends, *(each.tolist() for each in facts), strict=True),
            strict=True,
        ):
            if due > taken:
                self._take(events[taken:due])
                taken = due
            if contact and (values := self._of_contact(*flow)):
                found[row] = values
            if fails and (client := self._clients[flow[0]]):
                expected[row] = client.expected_failures > 0.5
                if flow[4] == DNS_PORT and client.missing_domains > 1:
                    signs[row, _LOOK_UPS] = client.look_up_signs()
        del events[:taken]
        if found:
            with_signs = np.array(list(found))
            signs[with_signs, _CONTACT] = list(found.values())
            signs[with_signs, _HISTORY] = _history(
                hosts.take(rows.searchsorted(with_signs)), signs[with_signs, _UNUSUAL_PORT] > 0
            )
        return signs, expected

    def _take(self, events: Sequence[Event]) -> None:
        for event in events:
            if type(event) is NameAnswer:
                if event.service is _DNS and event.name:
                    self._take_answer(event)
            elif type(event) is TlsHello:
                if event.server_name and not event.server_name[-1].isdigit():
                    self._name(event.dest, domain_of(event.server_name))
                else:
                    key = _contact_key(event.src, event.dest, event.dest_port)
                    self._contact(key, event.dest, event.clock).nameless_hello = True
            elif type(event) is HttpRequest:
                key = _contact_key(event.src, event.dest, event.dest_port)
                # Anybody can claim a popular host, so only a look-up vouches for one.
                if is_name(event.host) and not (domain := domain_of(event.host)).popular:
                    self._name(event.dest, domain)
                contact = self._contact(key, event.dest, event.clock)
                contact.rhythm.add(event.clock)
                contact.bare |= event.whole_head and not is_name(event.host)
                if not (requests := self._requests[key]):
                    self._requests.put(key, requests := Requests(event.clock))
                requests.add_request(event)
            elif type(event) is HttpResponse and (
                requests := self._requests[_contact_key(event.dest, event.src, event.src_port)]
            ):
                requests.add_response(event)

    def _take_answer(self, answer: NameAnswer) -> None:
        client = self._clients[answer.dest] or self._client(answer.dest, answer.clock)
        client.looks_up, domain = True, domain_of(answer.name)
        for address in answer.addresses:
            self._name(address, domain)
        if domain.popular:
            client.add_popular_name(answer.name)
        # Reverse look-ups, blocklists and search domains all ask below a domain that does exist.
        for_domain = not (domain.popular or domain.local) and (
            answer.name.removeprefix("www.") == domain.registered
        )
        is_new = for_domain and not self._asked[key := hash((answer.dest, domain.registered))]
        if answer.rcode:
            client.add_failure(
                expected=not (is_new or (for_domain and client.missing_domains > FEW_DOMAINS))
            )
        if is_new:
            self._asked.put(key, True)
            client.fade(answer.clock)
            client.domains += 1
            if answer.rcode == NO_SUCH_NAME:
                client.missing_domains += 1
                client.missing_randomness += randomness(domain.registered)

    def _name(self, address: int, domain: Domain) -> None:
        if self._names.get(address) is not domain:
            self._names.put(address, domain)

    def _client(self, address: int, clock: int) -> ClientHistory:
        if not (client := self._clients[address]):
            self._clients.put(address, client := ClientHistory(clock))
        return client

    def _contact(self, key: int, server: int, clock: int) -> _Contact:
        contact = self._contacts[key]
        if not contact or clock - contact.last_seen > FORGOTTEN:
            contact = _Contact(Rhythm(clock, clock), clock, self._names[server])
            self._contacts.put(key, contact)
        elif clock > contact.last_seen:
            contact.last_seen = clock
        return contact

    def _of_contact(
        self,
        src: int,
        dest: int,
        start: int,
        end: int,
        port: int,
        recent_bytes: int,
        opened: bool,
        quiet: bool,
        outside: bool,
        inbound: bool,
        public: bool,
    ) -> tuple[float, ...] | None:
        """The values of `grid.OF_CONTACT`, or None where there is nothing to tell."""
        key, name = _contact_key(src, dest, port), self._names[dest]
        requests = self._requests[key]
        is_well_known = name is not None and (name.popular or name.local)
        if not requests and (inbound or (is_well_known if outside else port not in TOOL_PORTS)):
            return None
        contact = self._contact(key, dest, start)
        contact.last_seen = max(contact.last_seen, end)
        rhythm, unusual = contact.rhythm, port not in USUAL_PORTS
        if not contact.counted:
            contact.counted = True
            client = self._client(src, start)
            contact.bare |= opened and client.looks_up
            if outside and unusual:
                client.fade(end)
                client.odd_destinations += 1
        rhythm.add(start)
        rhythm.add_bytes(recent_bytes)
        if not requests and rhythm.check_ins == 1 and end - start < SHORTEST_SESSION:
            return None
        web = requests.signs() if requests else _NO_REQUESTS
        # A visitor from outside is no bot of this network, however regularly it calls.
        if inbound:
            return *(0,) * len(grid.OF_DESTINATION | grid.OF_TIMING), *web, 0, 0, 0
        name = contact.name = contact.name or name
        unpopular = name if name and not (name.popular or name.local) else None
        if contact.randomness is None and name:
            contact.randomness = randomness(name.registered) if unpopular else 0
        client = self._client(src, end)
        client.fade(end)
        # An HTTP connection that is merely kept open is no session. Its requests are what counts.
        session_seconds = (end - start) / SECOND if quiet and not requests else 0
        return (
            outside,
            unusual,
            port in TOOL_PORTS or (outside and port == TELNET_PORT and rhythm.check_ins == 1),
            bool(unpopular),
            bool(unpopular and unpopular.dynamic_dns),
            contact.randomness or 0,
            not name and (contact.bare or not outside),
            contact.nameless_hello,
            *rhythm.signs(session_seconds),
            *web,
            public,
            client.popular_names.bit_count(),
            client.odd_destinations,
        )


def _contact_key(client: int, server: int, port: int) -> int:
    """One number takes a third of the memory that a tuple of three does."""
    return (client << 128 | server) << 16 | port


def _is_public_ipv4(addresses: Array) -> Mask:
    """Such a client is often a NAT gateway, behind which computers and gadgets look like one."""
    private = np.any([within(addresses, network) for network in PRIVATE_NETWORKS], axis=0)
    public: Mask = is_ipv4(addresses) & ~private
    return public


def _contacts(flows: Records, outcomes: Outcomes, context: Columns) -> Mask:
    """TCP, less the probes of scans and floods, which would cost time and flush the memories."""
    hurried = (
        (context["client_snapshots_3600s"] < 1.01)
        | (context["pair_ports_20s"] > 4)
        | (context["sweep_failed_hosts_20s"] > 8)
        | (context["service_flows_2s"] > 8)
    )
    wordless = flows["fwd_bytes"] + flows["bwd_bytes"] == 0
    # Most connections are a first, short visit to a site, which shows nothing.
    passing = (flows["dest_port"] == _HTTPS_PORT) & (context["contact_gap"] >= FAMILIAR_SECONDS)
    passing &= flows["end"] - flows["start"] < SHORTEST_SESSION
    mask: Mask = outcomes.tcp & ~outcomes.unsolicited & ~(hurried & wordless) & ~passing
    return mask


def _history(hosts: Records, unusual_port: Mask) -> Array:
    """The values of `grid.OF_HISTORY`. Neither is set on a device's first day."""
    # A cloud's addresses change, while its own port stays.
    age = np.fmax(hosts["destination_age"], hosts["port_age"] * unusual_port)
    came_later, settled = hosts["device_age"] - age >= SETTLED_SECONDS, age >= SETTLED_SECONDS
    return np.column_stack([came_later & ~settled, settled & ~came_later])
