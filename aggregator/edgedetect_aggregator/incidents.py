"""The fleet's incidents: what is read from each, and searches that stay quick among millions.

Every index ends in (category, verdict, moment), and a search names all the categories and verdicts
that it wants. Whatever the filter, it then walks only index entries that match.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from ipaddress import IPv4Network, IPv6Network, ip_address
from itertools import pairwise
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classes import CLASSES
from edgedetect_shared.protocol.incident_uid import incident_uid
from edgedetect_shared.protocol.messages import Key
from edgedetect_shared.protocol.roster import Count
from edgedetect_shared.text.words import FORGED_SOURCES, UNSPECIFIED_ADDRESSES

ANOMALY, OTHER = "Anomaly", "Other"
CATEGORIES = (*CLASSES[1:], "Spoofing", "Tunnel", "Mining", "Listed", ANOMALY, OTHER)
VERDICTS = UNLABELLED, CONFIRMED, DISMISSED = "unlabelled", "confirmed", "dismissed"
# The year 2000. An earlier date is that of a board which has not found the time yet.
EARLIEST = 946_684_800

# The most addresses that a search by network looks for.
MAX_ADDRESSES = 1024

UPSERT = """
    INSERT INTO incidents VALUES (NULL, :node, :instance, :id, :time, :received, :moment, :category,
        :verdict, :source, :target, :eve)
    ON CONFLICT DO UPDATE SET instance = :instance, category = :category, verdict = :verdict,
        source = :source, target = :target, eve = :eve, moment = iif(
            json_extract(eve, '$.incident.end') IS json_extract(:eve, '$.incident.end'),
            moment, :moment)
"""

_Plain = str | int | float | bool | None
# No deeper than a node sends, so that whatever is stored can be read again by anyone.
_SHALLOW = msgspec.json.Decoder(dict[str, _Plain | list[_Plain] | dict[str, _Plain | list[_Plain]]])


class Alert(msgspec.Struct):
    category: Key


class Details(msgspec.Struct):
    reason: str = ""
    dismissal: str = ""
    # Such as "kitchen-cam (Hikvision, 192.168.1.23)", from a node that shares its names.
    src_host: str = ""
    dest_host: str = ""
    verdict: Key | None = None
    closed: bool = False
    start: Key = ""
    end: Key = ""
    confidence: Annotated[float, msgspec.Meta(ge=0, le=2)] | None = None
    flows: Count | None = None
    packets: Count | None = None
    bytes: Count | None = None
    sources: Count = 1
    targets: Count = 1
    ports: Count | None = None
    repeats: Count = 0


class ShownEvent(msgspec.Struct):
    """The parts of an EVE event that are shown."""

    timestamp: Key
    alert: Alert
    incident: Details = msgspec.field(default_factory=Details)
    src_ip: Key = ""
    dest_ip: Key = ""
    proto: Key = ""
    dest_port: Count | None = None


def columns(eve: bytes, received: float) -> dict[str, object]:
    """Raises ValueError or OverflowError for what is no incident."""
    try:
        _SHALLOW.decode(eve)
        event = msgspec.json.decode(eve, type=ShownEvent)
    except msgspec.DecodeError as error:
        raise ValueError(error) from error
    time, verdict = datetime.fromisoformat(event.timestamp).timestamp(), event.incident.verdict
    active = max(time, datetime.fromisoformat(event.incident.end or event.timestamp).timestamp())
    category = verdict if verdict in CATEGORIES else event.alert.category
    return {
        "time": time,
        "received": received,
        # It is filed under its last activity. No wrong clock may hide it, or pin it to the top.
        "moment": int(active if EARLIEST <= active <= received else received),
        "category": category if category in CATEGORIES else OTHER,
        "verdict": UNLABELLED if not verdict else DISMISSED if verdict == DISMISSED else CONFIRMED,
        "source": event.src_ip,
        # A search by address adds up the two ends.
        "target": None if event.dest_ip == event.src_ip else event.dest_ip,
        "eve": eve.decode(),
    }


class ListedIncident(msgspec.Struct, array_like=True, dict=True):
    serial: int
    node: str
    instance: str
    id: int
    moment: int
    category: str
    verdict: str
    eve: str

    def __post_init__(self) -> None:
        self.event = msgspec.json.decode(self.eve, type=ShownEvent)

    @property
    def raised_as(self) -> str:
        """Its class before any verdict gave it another."""
        return self.event.alert.category if self.event.alert.category in CATEGORIES else OTHER

    @property
    def raised(self) -> float:
        moment = datetime.fromisoformat(self.event.timestamp).timestamp()
        return moment if EARLIEST <= moment < self.moment + 60 else self.moment

    @property
    def uid(self) -> str:
        return incident_uid(self.id, self.event.timestamp)

    @property
    def party(self) -> str:
        """Whom it is about: the source or, in a flood from many, the victim."""
        event, details = self.event, self.event.incident
        if self.raised_as != "DDoS" and (source := details.src_host or event.src_ip):
            return f"from {FORGED_SOURCES if source in UNSPECIFIED_ADDRESSES else source}"
        return f"on {details.dest_host or event.dest_ip}"


class Filter(NamedTuple):
    """`addresses` is None for any address. Times are those of an incident's last activity."""

    node: str = ""
    addresses: Sequence[str] | None = None
    categories: Sequence[str] = CATEGORIES
    verdicts: Sequence[str] = VERDICTS
    start: int = 0
    end: int = 10**12


class News(NamedTuple):
    """`upto` is the serial to ask from next time."""

    upto: int
    total: int
    latest: list[ListedIncident]


_VERDICT_IN = "verdict IN (SELECT value FROM json_each(:verdicts))"
_CATEGORY_IN = "category IN (SELECT value FROM json_each(:categories))"


class IncidentSearch:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def get(self, serial: int) -> ListedIncident | None:
        return next(iter(self._listed("serial = :serial", {"serial": serial})), None)

    def numbered(self, node: str, number: int, limit: int) -> list[ListedIncident]:
        """There are several if the node's state was replaced or restored."""
        return self._listed("node = :node AND id = :id", {"node": node, "id": number})[:limit]

    def newest(
        self, wanted: Filter, limit: int, before: ListedIncident | None = None
    ) -> list[ListedIncident]:
        last = (before.moment, before.serial) if before else (wanted.end, 0)
        moment, serial = min(last, (wanted.end, 0))
        picks = " UNION ALL ".join(
            f"SELECT * FROM (SELECT serial FROM {source} AND {_CATEGORY_IN} AND {_VERDICT_IN} "
            "AND moment BETWEEN :start AND :moment AND (moment < :moment OR serial < :serial) "
            "ORDER BY moment DESC, serial DESC LIMIT :limit)"
            for source in _sources(wanted)
        )
        values = _values(wanted) | {"moment": moment, "serial": serial, "limit": limit}
        return self._listed(f"serial IN ({picks})", values)[:limit]

    def counts(self, wanted: Filter, edges: Sequence[int]) -> list[dict[str, int]]:
        """By category, for each span between two edges."""
        spans = [(max(start, wanted.start), min(end, wanted.end)) for start, end in pairwise(edges)]
        if len(wanted.addresses or ()) > 1:
            return self._counts_by_reading(wanted, spans)
        total = " + ".join(
            f"(SELECT count(*) FROM {source} AND category = kind.value AND {_VERDICT_IN} "
            "AND moment >= json_extract(span.value, '$[0]') "
            "AND moment < json_extract(span.value, '$[1]'))"
            for source in _sources(wanted)
        )
        found = self._gathered(
            f"span.key, kind.value, {total}",
            "json_each(:spans) span, json_each(:categories) kind",
            _values(wanted) | {"spans": json_text(spans)},
        )
        counts: list[dict[str, int]] = [{} for _ in spans]
        for span, category, amount in msgspec.json.decode(found):
            counts[span][category] = amount
        return counts

    def _counts_by_reading(
        self, wanted: Filter, spans: Sequence[tuple[int, int]]
    ) -> list[dict[str, int]]:
        """For a network. A look-up for each address in each span would mostly find nothing."""
        picks = " UNION ALL ".join(
            f"SELECT moment FROM {source} AND category = :category AND {_VERDICT_IN} "
            "AND moment >= :start AND moment < :end"
            for source in _sources(wanted)
        )
        counts: list[dict[str, int]] = [{} for _ in spans]
        values = _values(wanted)
        for category in wanted.categories:
            query = f"SELECT coalesce(group_concat(moment), '') FROM ({picks})"
            (text,) = self._database.execute(query, values | {"category": category}).fetchone()
            places = np.sort(np.fromstring(text, np.int64, sep=",")).searchsorted(spans)
            for count, (first, last) in zip(counts, places.tolist(), strict=True):
                count[category] = max(last - first, 0)
        return counts

    def totals(self, wanted: Filter) -> dict[str, int]:
        return self.counts(wanted, (wanted.start, wanted.end))[0]

    def earliest(self) -> int | None:
        query = (
            "SELECT min((SELECT min(moment) FROM incidents WHERE category = kind.value AND verdict "
            "= said.value)) FROM json_each(:categories) kind, json_each(:verdicts) said"
        )
        moment: int | None = self._database.execute(query, _values(Filter())).fetchone()[0]
        return moment

    def addresses_in(self, network: IPv4Network | IPv6Network) -> list[str]:
        """Those that any incident names."""
        octets = str(network.network_address).split(".")[: min(network.prefixlen // 8, 3)]
        prefix = "".join(f"{octet}." for octet in octets) if network.version == 4 else ""
        found = set()
        for end in ("source", "target"):
            # It jumps from each address to the next, however many incidents lie between them.
            # No address reaches "g", and every pseudonym comes after it.
            after = f"SELECT min({end}) FROM incidents WHERE {end} > last AND {end} < ?1 || 'g'"
            query = (
                f"WITH RECURSIVE named(last) AS (SELECT ?1 UNION ALL SELECT ({after}) FROM named "
                "WHERE last NOT NULL) SELECT last FROM named WHERE last > ?1"
            )
            for (text,) in self._database.execute(query, (prefix,)):
                with suppress(ValueError):
                    if ip_address(text) in network:
                        found.add(text)
                if len(found) > MAX_ADDRESSES:
                    raise UserError(
                        f"The incidents name more than {MAX_ADDRESSES:,} addresses in {network}. "
                        "Search for a smaller network."
                    )
        return sorted(found)

    def has_pseudonyms(self) -> bool:
        query = "SELECT 1 FROM incidents WHERE source > 'host-' AND source < 'host.' LIMIT 1"
        return bool(self._database.execute(query).fetchone())

    def last_serial(self) -> int:
        return int(self._database.execute("SELECT max(serial) FROM incidents").fetchone()[0] or 0)

    def news(self, after: int, anomalies: bool, limit: int) -> News:
        """Those that arrived after that serial, and that nobody has labelled."""
        values = {"after": after, "upto": (upto := self.last_serial()), "limit": limit}
        rows = (
            "incidents NOT INDEXED WHERE serial > :after AND serial <= :upto "
            f"AND verdict = '{UNLABELLED}'" + ("" if anomalies else f" AND category != '{ANOMALY}'")
        )
        (total,) = self._database.execute(f"SELECT count(*) FROM {rows}", values).fetchone()
        picks = f"serial IN (SELECT serial FROM {rows} ORDER BY serial DESC LIMIT :limit)"
        return News(upto, total, self._listed(picks, values))

    def _listed(self, condition: str, values: dict[str, Any]) -> list[ListedIncident]:
        fields = ", ".join(ListedIncident.__struct_fields__)
        found = self._gathered(fields, f"incidents WHERE {condition}", values)
        listed = msgspec.json.decode(found, type=list[ListedIncident])
        return sorted(listed, key=lambda each: (each.moment, each.serial), reverse=True)

    def _gathered(self, fields: str, rows: str, values: dict[str, Any]) -> str:
        """As one JSON row: during a round, a thread may wait for the interpreter at each row."""
        query = f"SELECT json_group_array(json_array({fields})) FROM {rows}"
        return str(self._database.execute(query, values).fetchone()[0])


def _sources(wanted: Filter) -> Iterator[str]:
    """Rows by one index or, for addresses, by one for each end of a flow."""
    listed = "(SELECT value FROM json_each(:addresses))"
    for end in ("",) if wanted.addresses is None else ("source", "target"):
        keys = [key for key in (wanted.node and "node", end) if key]
        tests = [f"{key} IN {listed}" if key == end else "node = :node" for key in keys]
        if end == "target" and len(wanted.addresses or ()) > 1:
            # An incident with both ends among them must not count twice.
            tests.append(f"coalesce(source, '') NOT IN {listed}")
        index = f"incidents_by_{'_'.join(keys) or 'category'}"
        yield f"incidents INDEXED BY {index} WHERE {' AND '.join(tests) or 1}"


def _values(wanted: Filter) -> dict[str, Any]:
    values = wanted._asdict()
    lists = "addresses", "categories", "verdicts"
    return values | {name: json_text(values[name]) for name in lists}


def json_text(value: object) -> str:
    return msgspec.json.encode(value).decode()
