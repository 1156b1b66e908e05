"""The filters in a page's address."""

import time
from collections.abc import Sequence
from ipaddress import ip_network
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta
from werkzeug import Request
from werkzeug.exceptions import BadRequest

from edgedetect_aggregator.incidents import CATEGORIES, VERDICTS, Filter, IncidentSearch
from edgedetect_aggregator.summaries import DAY
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.messages import Key
from edgedetect_shared.protocol.roster import MAX_NODES, Count

PERIODS = {
    "1h": ("Last hour", 3600),
    "24h": ("Last 24 hours", DAY),
    "7d": ("Last 7 days", 7 * DAY),
    "30d": ("Last 30 days", 30 * DAY),
}
# Up to the year 2286.
_Time = Annotated[int, Meta(ge=DAY, lt=10**10)]


class Choices(msgspec.Struct, frozen=True):
    @classmethod
    def of(cls, request: Request) -> Self:
        given = {name: text for name, value in request.args.items() if (text := value.strip())}
        try:
            return msgspec.convert(given, cls, strict=False)
        except msgspec.ValidationError as error:
            raise BadRequest(f"The link contains a filter that is not valid: {error}.") from error


class NodeChoices(Choices, frozen=True):
    name: Key = ""
    show: Literal["all", "attention"] = "all"
    page: Annotated[int, Meta(ge=1, le=MAX_NODES)] = 1


class DeviceChoices(Choices, frozen=True):
    name: Key = ""
    page: Annotated[int, Meta(ge=1, le=1000)] = 1


class RoundChoices(Choices, frozen=True):
    before: Count | None = None


class IncidentChoices(Choices, frozen=True):
    """`start` and `end` come from a bar of the timeline, and outrank `period`."""

    node: Key = ""
    address: Key = ""
    category: str = msgspec.field(default="", name="class")
    verdict: str = ""
    period: str = ""
    start: _Time | None = None
    end: _Time | None = None
    before: Count | None = None

    def __post_init__(self) -> None:
        for name, given, known in (
            ("class", self.category, CATEGORIES),
            ("verdict", self.verdict, VERDICTS),
            ("period", self.period, PERIODS),
        ):
            if given and given not in known:
                raise ValueError(f"{name} must be one of {', '.join(known)}")

    def search(self, search: IncidentSearch, nodes: Sequence[str]) -> tuple[Filter, list[str]]:
        """The filter, and notes on what it cannot find."""
        now, notes = int(time.time()), list[str]()
        if self.start:
            start = self.start
        elif self.period:
            start = now - PERIODS[self.period][1]
        else:
            start = min(search.earliest() or now, now - 3600)
        wanted = Filter(
            node=self._node(nodes, notes),
            addresses=self._addresses(search, notes),
            categories=[self.category] if self.category else CATEGORIES,
            verdicts=[self.verdict] if self.verdict else VERDICTS,
            start=start,
            end=self.end or now + 1,
        )
        return wanted, notes

    def _node(self, nodes: Sequence[str], notes: list[str]) -> str:
        if not self.node or self.node in nodes:
            return self.node
        if name := {each.lower(): each for each in nodes}.get(self.node.lower()):
            return name
        notes.append(f"No node on the roster is called {self.node}.")
        return self.node

    def _addresses(self, search: IncidentSearch, notes: list[str]) -> list[str] | None:
        if not (text := self.address.lower()):
            return None
        try:
            network = ip_network(text, strict=False)
        except ValueError:
            if not text.startswith("host-"):
                notes.append(f"{self.address} is not an address, or a network like 10.0.0.0/24.")
            return [text]
        if search.has_pseudonyms():
            notes.append(
                "Nodes send pseudonyms in place of addresses, unless their config shares them. "
                f"To search by real address, run `sudo edgedetect incidents --address {text}` "
                "on the node."
            )
        if network.num_addresses == 1:
            return [str(network.network_address)]
        try:
            return search.addresses_in(network)
        except UserError as error:
            raise BadRequest(str(error)) from error
