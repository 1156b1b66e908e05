"""DNS (RFC 1035), and mDNS, LLMNR and NetBIOS names, which share its format.

A message that was cut short gives what stands before the cut, if that includes its question.
"""

import struct
from collections.abc import Iterator
from functools import lru_cache

from edgedetect_agent.batches.addresses import IPV4_PREFIX
from edgedetect_agent.protocols.events import (
    Event,
    NameAnswer,
    NameQuery,
    NameService,
    Origin,
    RecordType,
)
from edgedetect_agent.protocols.text import printable

# More than fit in a datagram of ordinary size; the rest of a longer message is not read.
MAX_RECORDS = 64
# The questions or owners of one mDNS message, or the messages in one TCP segment.
MAX_EVENTS = 8
_MAX_NAME_BYTES, _MAX_POINTERS = 255, 16
_HEADER = struct.Struct(">6H").unpack_from
_IPV4 = struct.Struct(">I").unpack_from
_QUESTION = struct.Struct(">HH").unpack_from
_RECORD = struct.Struct(">HHIH").unpack_from
_ANSWER, _OPCODE = 0x8000, 0x7800
_NETBIOS_CLAIMS, _NETBIOS_GROUP = (5, 8, 9, 15), 0x80
_CLASSES = frozenset((1, 3, 255))
# Plain numbers, since looking up a member of an enum costs more than reading a record.
_A, _AAAA, _NETBIOS = int(RecordType.A), int(RecordType.AAAA), int(RecordType.NETBIOS)
_DNS = NameService.DNS
# Lower case, with a question mark for each byte that is not visible ASCII, so that lengths stay.
_SHOWN = bytes(byte if 32 <= byte < 127 else 63 for byte in range(256)).lower()
_DAMAGE = (IndexError, ValueError, struct.error)

# A record's place in the message, its type and time to live, and the place and size of its data.
_Record = tuple[int, int, int, int, int]


def read_dns(origin: Origin, data: bytes, service: NameService = _DNS) -> tuple[Event, ...]:
    try:
        transaction, flags, questions, answers, _, _ = _HEADER(data)
        if questions != 1 or flags & _OPCODE:
            return ()
        end = data.index(0, 12) + 1
        try:
            name = _plain_name(data[12:end])
        except ValueError:  # a label holds a zero byte
            name, end = _read_name(data, 12)
        record_type, record_class = _QUESTION(data, end)
    except _DAMAGE:
        return ()
    if record_class & 0x7FFF not in _CLASSES:
        return ()
    question = origin + (service, name, record_type, transaction)  # noqa: RUF005 (it is faster)
    if not flags & _ANSWER:
        return (NameQuery(*question),)
    return (NameAnswer(*question, flags & 0xF, *_contents(data, _records(data, end + 4, answers))),)


def read_dns_segment(origin: Origin, data: bytes) -> list[Event]:
    """Over TCP a length precedes each message, though some senders put it in its own segment."""
    events: list[Event] = []
    position = 0
    while position < len(data) and len(events) < MAX_EVENTS:
        end = position + 2 + int.from_bytes(data[position : position + 2])
        if not (found := read_dns(origin, data[position + 2 : end])):
            break
        events += found
        position = end
    return events or list(read_dns(origin, data))


def read_llmnr(origin: Origin, data: bytes) -> tuple[Event, ...]:
    return read_dns(origin, data, NameService.LLMNR)


def read_mdns(origin: Origin, data: bytes) -> list[Event]:
    events: list[Event] = []
    owners: dict[str, list[_Record]] = {}
    try:
        transaction, flags, questions, *counts = _HEADER(data)
        if flags & (_OPCODE | 0xF) or questions > MAX_RECORDS:
            return []
        position = 12
        for _ in range(questions):
            name, position = _read_name(data, position, as_utf8=True)
            record_type, position = _QUESTION(data, position)[0], position + 4
            if not flags & _ANSWER:
                events.append(NameQuery(*origin, NameService.MDNS, name, record_type, transaction))
        if flags & _ANSWER:
            for record in _records(data, position, sum(counts)):
                if name := _read_name(data, record[0], as_utf8=True)[0]:
                    owners.setdefault(name, []).append(record)
    except _DAMAGE:
        pass
    for name, records in owners.items():
        question = NameService.MDNS, name, records[0][1], transaction
        events.append(NameAnswer(*origin, *question, 0, *_contents(data, records)))
    if len(events) > MAX_EVENTS:
        # The names of hosts matter more than those of their services.
        events.sort(key=lambda event: not getattr(event, "addresses", ()))
    return events[:MAX_EVENTS]


def read_netbios(origin: Origin, data: bytes) -> tuple[Event, ...]:
    """RFC 1002. A response has no question, and a registration has its record after one."""
    try:
        transaction, flags, questions, answers, _, additional = _HEADER(data)
        encoded, end = _read_name(data, 12)
        name, record_type = _netbios_name(encoded), _QUESTION(data, end)[0]
    except _DAMAGE:
        return ()
    opcode, common = flags >> 11 & 0xF, (NameService.NETBIOS, name, record_type, transaction)
    if flags & _ANSWER and opcode == 0:
        records = _records(data, end + 4 if questions else 12, answers)
        answer = NameAnswer(*origin, *common, flags & 0xF)
    elif not flags & _ANSWER and opcode in _NETBIOS_CLAIMS:
        records = _records(data, end + 4, additional)
        answer = NameAnswer(*origin, *common, announced=True)
    else:
        return (NameQuery(*origin, *common),) if opcode == 0 else ()
    for _, kind, ttl, start, size in records:
        answer.ttl, answer.data_bytes = ttl, answer.data_bytes + size
        if kind == _NETBIOS:
            answer.addresses += tuple(_netbios_addresses(data[start : start + size]))
    # Without an address, a registration only joins a workgroup.
    return (answer,) if answer.addresses or not answer.announced else ()


def _netbios_name(encoded: str) -> str:
    letters = encoded.partition(".")[0].encode()
    if len(letters) != 32:
        raise ValueError("not a NetBIOS name")
    halves = zip(letters[0:30:2], letters[1:30:2], strict=True)
    raw = bytes((high - 97) * 16 + low - 97 for high, low in halves)
    return raw.rstrip(b" \0").translate(_SHOWN).decode()


def _netbios_addresses(entries: bytes) -> Iterator[int]:
    for position in range(0, min(len(entries) - 5, 6 * MAX_RECORDS), 6):
        if not entries[position] & _NETBIOS_GROUP:
            yield IPV4_PREFIX | int.from_bytes(entries[position + 2 : position + 6])


def _records(data: bytes, position: int, count: int) -> list[_Record]:
    records = []
    try:
        for _ in range(count if count < MAX_RECORDS else MAX_RECORDS):
            owner = position
            while 0 < (length := data[position]) < 64:
                position += length + 1
            position += 2 if length else 1
            kind, _, ttl, size = _RECORD(data, position)
            records.append((owner, kind, ttl, position + 10, size))
            position += 10 + size
    except _DAMAGE:
        pass
    return records


def _contents(data: bytes, records: list[_Record]) -> tuple[tuple[int, ...], int, int]:
    """The `addresses`, `data_bytes` and `ttl` of an answer."""
    addresses: tuple[int, ...] = ()
    least_ttl, total = records[0][2] if records else 0, 0
    for _, kind, ttl, start, size in records:
        total += size
        if ttl < least_ttl:
            least_ttl = ttl
        if start + size > len(data):
            break
        if kind == _A and size == 4:
            addresses += (IPV4_PREFIX + _IPV4(data, start)[0],)
        elif kind == _AAAA and size == 16:
            addresses += (int.from_bytes(data[start : start + 16]),)
    return addresses, total, least_ttl


@lru_cache(maxsize=1024)
def _plain_name(encoded: bytes) -> str:
    """A name without pointers. The cache serves at least the answer that follows each question."""
    text, position, last = bytearray(encoded), 0, len(encoded) - 1
    while position < last and (length := encoded[position]) < 64:
        text[position] = 46
        position += length + 1
    if position != last or last >= _MAX_NAME_BYTES:
        raise ValueError("not a plain name")
    return text[1:last].translate(_SHOWN).decode()


def _read_name(data: bytes, position: int, as_utf8: bool = False) -> tuple[str, int]:
    """The name, and where it ends in the message."""
    labels, end, size, pointers = [], 0, 0, 0
    while length := data[position]:
        if length < 64:
            labels.append(data[position + 1 : position + 1 + length])
            position, size = position + 1 + length, size + 1 + length
        elif length >= 0xC0:
            end, pointers = end or position + 2, pointers + 1
            position = (length & 0x3F) << 8 | data[position + 1]
        if 64 <= length < 0xC0 or size >= _MAX_NAME_BYTES or pointers > _MAX_POINTERS:
            raise ValueError("not a name")
    raw = b".".join(labels)
    name = printable(raw).lower() if as_utf8 else raw.translate(_SHOWN).decode()
    return name, end or position + 1
