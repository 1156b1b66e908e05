"""An allow entry as an operator writes it, in the config or on the command line."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import Annotated, Any, NamedTuple

import msgspec
from msgspec import UNSET, Meta, UnsetType

from edgedetect_agent.capture.packets import ARP, ICMP, ICMP6, protocol_name
from edgedetect_agent.devices.device import MAX_NAME_LENGTH
from edgedetect_agent.devices.macs import mac_text, parse_mac
from edgedetect_agent.incidents.address_set import collapsed
from edgedetect_agent.incidents.allow_list import AllowEntry
from edgedetect_agent.incidents.service_set import PORT_PROTOCOLS
from edgedetect_agent.labels.names import parse_category, parse_network
from edgedetect_shared.model.classes import BENIGN, CLASSES
from edgedetect_shared.text.times import parse_typed_time

_PROTOCOLS: dict[str, tuple[int, ...]] = {
    protocol_name(number).lower(): (number,) for number in range(ARP + 1)
} | {"icmp": (ICMP, ICMP6)}

_DOMAIN = re.compile(r"([a-z0-9_-]+\.)+[a-z][a-z0-9-]*")

_Text = str | UnsetType | None


class Allow(msgspec.Struct, frozen=True, kw_only=True):
    """A key that is left out matches everything, so one that is left empty is refused."""

    src: _Text = UNSET
    dest: _Text = UNSET
    device: _Text = UNSET
    mac: _Text | int = UNSET
    dest_device: _Text = UNSET
    domain: _Text = UNSET
    proto: _Text | int = UNSET
    port: Annotated[int, Meta(ge=0, le=65535)] | UnsetType | None = UNSET
    category: _Text = msgspec.field(default=UNSET, name="class")
    # YAML hands over a date, a time or text, as it is written.
    until: Any = UNSET

    def __post_init__(self) -> None:
        for field in msgspec.structs.fields(self):
            value = getattr(self, field.name)
            if value is None or not str(value).strip():
                raise ValueError(
                    f"`{field.encode_name}` is empty, which would allow more than was meant. "
                    "Give it a value, or leave it out"
                )
        if sum(map(bool, (self.src, self.device, self.mac))) > 1:
            raise ValueError("give only one of src, device and mac")
        if self.dest and self.dest_device:
            raise ValueError("give either dest or dest_device")
        entry = self.entry
        if entry == AllowEntry(until=entry.until):
            raise ValueError("an entry needs at least one condition, or it would allow everything")
        if len({":" in each for each in (*entry.sources, *entry.targets)}) > 1:
            raise ValueError(
                "no traffic goes between an IPv4 and an IPv6 address. Give src and dest of one kind"
            )
        if entry.ports and entry.protocols and entry.protocols[0] not in PORT_PROTOCOLS:
            raise ValueError(f"{protocol_name(entry.protocols[0])} has no ports")
        if entry.category == CLASSES[BENIGN]:
            raise ValueError(
                "Benign is not a class of incident. Give the class that the incident has"
            )

    @property
    def entry(self) -> AllowEntry:
        until = self.until.isoformat() if isinstance(self.until, date | datetime) else self.until
        return AllowEntry(
            sources=_networks(self.src or ""),
            targets=_networks(self.dest or ""),
            src_device=_device(self.device or "") if self.mac is UNSET else _mac(self.mac),
            dest_device=_device(self.dest_device or ""),
            domain=_domain(self.domain) if self.domain else "",
            protocols=() if self.proto is UNSET else _protocols(str(self.proto)),
            ports=((self.port, self.port),) if isinstance(self.port, int) else (),
            category=parse_category(self.category) if self.category else None,
            until=None if until is UNSET else parse_typed_time(str(until), as_end=True),
        )


class Allowed(NamedTuple):
    """An entry that was added at run time."""

    number: int
    made: int
    author: str
    note: str
    entry: AllowEntry


def _networks(text: str) -> tuple[str, ...]:
    network = parse_network(text.strip())
    return () if network is None else collapsed([network])


def _device(text: str) -> str:
    text = text.strip()
    if len(text) > MAX_NAME_LENGTH or not text.isprintable():
        raise ValueError(f"{text[:40]!r} is not the name of a device")
    return mac_text(mac) if (mac := parse_mac(text)) else text


def _mac(value: object) -> str:
    """YAML reads some MACs that hold only digits as a number, which cannot be turned back."""
    if not isinstance(value, str) or not (mac := parse_mac(value)):
        raise ValueError('that is not a MAC. Write it in quotes, as "00:11:22:aa:bb:cc"')
    return mac_text(mac)


def _domain(text: str) -> str:
    domain = text.strip().lower().removeprefix("*.").strip(".")
    with suppress(UnicodeError):
        domain = domain.encode("idna").decode()
    if not _DOMAIN.fullmatch(domain) or len(domain) > 253:
        raise ValueError(f"{text[:60]!r} is not a domain. Write it as example.com")
    return domain


def _protocols(text: str) -> tuple[int, ...]:
    if text.isdecimal() and int(text) < ARP:
        return (int(text),)
    if (protocols := _PROTOCOLS.get(text.strip().lower())) is None:
        raise ValueError(f"{text[:40]!r} is not a protocol. Use tcp, udp, icmp, arp or a number")
    return protocols
