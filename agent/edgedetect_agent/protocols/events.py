"""What the parsers read from packets. An event says what happened, and never what it means.

Every text in an event was chosen by a stranger. The parsers hand it over as printable text of
bounded length, but it may still hold markup, quotes or a spreadsheet formula. Domain names are in
lower case and have no final dot. No event holds a body, a cookie, a password or a query value.

Addresses are the 128-bit integers of `batches.addresses`, and MACs are 48-bit integers. A field
that the packet does not give is 0 or empty.
"""

from collections.abc import Callable
from enum import IntEnum, IntFlag, StrEnum

from msgspec import Struct

from edgedetect_agent.capture.tunnel_types import Tunnel


class Event(Struct, gc=False):
    """The packet that completed the message. In an answer, `src` is therefore the server."""

    time: int  # microseconds, as stamped
    clock: int  # microseconds on the steady clock, which never runs backwards
    src: int
    dest: int
    src_port: int
    dest_port: int
    proto: int
    vlan: int
    src_mac: int  # of the frame, so a router's for a host behind that router
    dest_mac: int
    tunnel: Tunnel | None


# The fields of `Event`, in order, as the parsers pass them on.
Origin = tuple[int, int, int, int, int, int, int, int, int, int, Tunnel | None]


class NameService(StrEnum):
    DNS = "DNS"
    MDNS = "mDNS"
    LLMNR = "LLMNR"
    NETBIOS = "NetBIOS"


class RecordType(IntEnum):
    """The common values of `record_type`. NetBIOS uses 32 for addresses and 33 for a status."""

    A = 1
    NS = 2
    CNAME = 5
    SOA = 6
    NULL = 10
    PTR = 12
    MX = 15
    TXT = 16
    AAAA = 28
    NETBIOS = 32
    SRV = 33
    HTTPS = 65
    ANY = 255


NO_SUCH_NAME = 3
# What a client asks for in order to connect.
ADDRESS_TYPES = frozenset(map(int, (RecordType.A, RecordType.AAAA, RecordType.HTTPS)))


class NameQuery(Event, gc=False):
    """One question. A NetBIOS name comes decoded, without its padding and its suffix byte."""

    service: NameService
    name: str
    record_type: int
    transaction: int = 0


class NameAnswer(Event, gc=False):
    """A response to a question about `name`.

    An mDNS response has no question, and gives one event for each name that owns records in it.
    A NetBIOS registration is an answer too, since in it a host claims a name for its address.
    """

    service: NameService
    name: str
    record_type: int
    transaction: int = 0
    rcode: int = 0
    addresses: tuple[int, ...] = ()
    data_bytes: int = 0  # the data of all answer records together, as their headers state it
    ttl: int = 0  # the least of the answer records, in seconds
    announced: bool = False  # a NetBIOS registration or refresh, which nobody asked for


class TlsHello(Event, gc=False):
    """A client's hello, over TCP or, in QUIC, over UDP. The name is empty if it gave none."""

    server_name: str


class Header(IntFlag):
    """The request headers whose mere presence tells something about the client."""

    REFERRER = 1
    ACCEPT = 2
    ACCEPT_LANGUAGE = 4
    ACCEPT_ENCODING = 8
    AUTHORIZATION = 16  # for the server or for a proxy
    COOKIE = 32
    ORIGIN = 64
    UPGRADE = 128


# Gets a request's whole target, with its query, and the opening of its body, both as they were
# sent. Returns how much they look like an injection, from 0 to 1. It must keep neither.
RequestJudge = Callable[[bytes, bytes], float]


class HttpRequest(Event, gc=False):
    method: str
    host: str  # without the port
    path: str  # still percent-encoded; of a query only the keys are left, as in "/find?q=&page="
    user_agent: str = ""
    headers: int = 0  # the bits of `Header`
    body_bytes: int = 0  # as Content-Length states it
    injection: float = 0.0  # what the `RequestJudge` returned
    whole_head: bool = True  # if not, a header that seems to be missing may have been sent
    credentials: int = 0  # differs with the user and password, if any; see credentials.py


class HttpResponse(Event, gc=False):
    """Its request is the last one with the same addresses and ports, the other way round."""

    status: int


class DhcpType(IntEnum):
    """DHCPv6 messages take the nearest type: SOLICIT is DISCOVER, ADVERTISE is OFFER, and so on."""

    DISCOVER = 1
    OFFER = 2
    REQUEST = 3
    DECLINE = 4
    ACK = 5
    NAK = 6
    RELEASE = 7
    INFORM = 8


class DhcpMessage(Event, gc=False):
    version: int  # 4 or 6
    kind: DhcpType
    client_mac: int  # as the message states it, which need not be `src_mac`
    transaction: int = 0
    host_name: str = ""  # in the client's own letter case
    vendor_class: str = ""
    address: int = 0  # what a server offers or grants, or what a client asks for or holds
    prefix_length: int = 0  # of the IPv4 subnet mask, so 24 for 255.255.255.0
    routers: tuple[int, ...] = ()
    dns_servers: tuple[int, ...] = ()
    server_id: int = 0  # an address in version 4; in version 6, the server's DUID as a number
    relay: int = 0  # the address of the relay agent that passed the message on
    lease_seconds: int = 0


class ArpMessage(Event, gc=False):
    """`src` is the address that the sender claims, and `dest` the one asked for or answered to.

    The two are equal in an announcement. In a probe `src` is 0.0.0.0, which is not the number 0.
    """

    reply: bool
    sender_mac: int
    target_mac: int = 0


class NeighbourMessage(Event, gc=False):
    """An advertisement claims `target` for `link_mac`. A solicitation asks who has `target`.

    In a solicitation `link_mac` belongs to `src`, and `src` is 0 if the sender is checking that
    `target` is free.
    """

    advertisement: bool
    target: int
    link_mac: int = 0
    router: bool = False
    solicited: bool = False
    override: bool = False


class RouterAdvertisement(Event, gc=False):
    lifetime_seconds: int  # 0 if the sender is not a default router
    link_mac: int = 0
    prefixes: tuple[tuple[int, int], ...] = ()  # the first address and the length of each
    dns_servers: tuple[int, ...] = ()
    preference: int = 0  # -1 for low, 0 for medium and 1 for high
    managed: bool = False  # whether it sends hosts to DHCPv6 for their addresses


class LoginService(StrEnum):
    FTP = "FTP"
    TELNET = "telnet"
    SMTP = "SMTP"
    POP3 = "POP3"
    IMAP = "IMAP"
    MQTT = "MQTT"
    KERBEROS = "Kerberos"
    SMB = "SMB"
    LDAP = "LDAP"
    MYSQL = "MySQL"
    POSTGRESQL = "PostgreSQL"


class LoginResult(Event, gc=False):
    """A server's verdict on a login, so `src` is the server and `dest` is who tried."""

    service: LoginService
    accepted: bool


class MiningMessage(Event, gc=False):
    """A call of a mining protocol. The wallet and the worker's name are not kept."""

    protocol: str  # "stratum" or "getwork"
    method: str  # such as "mining.subscribe", "login" or "eth_getWork"
    from_miner: bool  # if not, the pool sent it, and the miner is `dest`


class IcmpEcho(Event, gc=False):
    """An echo request or reply with a payload that is not the filler of an ordinary ping.

    Filler is a payload that, after up to 24 bytes for a time stamp, counts, or repeats four bytes
    that are no text.
    A reply that merely echoes its request has the same `identifier`, `sequence` and `digest`.
    """

    reply: bool
    identifier: int
    sequence: int
    payload_bytes: int  # as sent
    seen_bytes: int  # how many of them the next three fields describe; at most 128
    digest: int  # a CRC-32 of what follows the time stamp
    distinct_bytes: int
    printable_bytes: int
