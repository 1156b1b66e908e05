"""A host that answers LLMNR, NetBIOS or mDNS questions for names that are not its own.

Tools do so to have Windows send them a user's password hash. Sleep proxies, mDNS reflectors and
WINS servers also answer for others, but with the others' addresses.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import permutations

from edgedetect_agent.batches.addresses import from_number
from edgedetect_agent.batches.arrays import SECOND
from edgedetect_agent.detectors.categories import SPOOFING
from edgedetect_agent.detectors.evidence import EvidenceTable, remember
from edgedetect_agent.detectors.findings import Finding, FindingKind, Findings
from edgedetect_agent.detectors.from_events import finding_from
from edgedetect_agent.detectors.interface import Detector, Surroundings
from edgedetect_agent.protocols.events import Event, NameAnswer, NameQuery, NameService

NAME_POISONING = FindingKind(SPOOFING, "{detail}")

# A host has one name for LLMNR. NetBIOS adds its workgroup and aliases, and a server may publish
# an mDNS name for each of its applications.
NAMES = {NameService.LLMNR: 2, NameService.NETBIOS: 5, NameService.MDNS: 24}
# Or it answers for the names of this many other hosts, which answer too.
DISPLACED_HOSTS = 2
WINDOW = 1800 * SECOND
# Windows asks for these to find a proxy or a tunnel. Where they exist, DNS answers for them.
_BAIT = frozenset({"wpad", "isatap", "proxysrv"})
# The lifetime that Responder and Inveigh give a NetBIOS answer. Real hosts give days.
_POISONERS_LIFETIME = 165
_NETBIOS_NAME_LENGTH = 15
_ANSWER_TIME = 2 * SECOND
_KEPT_NAMES = 32


@dataclass(slots=True)
class _Responder:
    answered: dict[tuple[NameService, str], int] = field(default_factory=dict)
    announced: dict[str, int] = field(default_factory=dict)
    reported: bool = False


class NamePoisoning(Detector):
    name = "name poisoning"
    kinds = (NAME_POISONING,)
    event_types = NameQuery, NameAnswer

    def __init__(self, surroundings: Surroundings) -> None:
        super().__init__(surroundings)
        self.watches = lambda _: False
        self._responders = EvidenceTable(_Responder, 86_400 * SECOND, limit=1024)
        self._questions = EvidenceTable(bool, _ANSWER_TIME)
        self._answerers = EvidenceTable[dict[int, int]](dict, WINDOW)
        self._rivals = EvidenceTable[dict[int, int]](dict, WINDOW, limit=1024)

    def on_events(self, events: Sequence[Event]) -> Findings:
        dns = NameService.DNS
        for event in events:
            if getattr(event, "service", dns) is dns:
                continue
            if isinstance(event, NameQuery) and event.service is NameService.MDNS:
                self._questions.visit(event.name, event.clock)
            elif (
                isinstance(event, NameAnswer)
                and event.addresses
                and (finding := self._on_answer(event))
            ):
                yield finding

    def _on_answer(self, event: NameAnswer) -> Finding | None:
        service, clock = event.service, event.clock
        # Nobody answers LLMNR on another's behalf, so there the address that is given is no excuse.
        if service is not NameService.LLMNR and event.src not in event.addresses:
            return None
        name = event.name.partition(".")[0][:_NETBIOS_NAME_LENGTH]
        responder = self._responders.visit((event.vlan, event.src), clock)
        unasked = service is NameService.MDNS and self._questions.get(event.name, clock) is None
        sender = event.src_mac or event.src
        answerers = self._answerers.visit((event.vlan, name), clock)
        remember(answerers, sender, clock, limit=4)
        if event.announced or unasked:
            remember(responder.announced, name, clock, 2 * _KEPT_NAMES)
        if name in responder.announced:
            return None
        remember(responder.answered, (service, name), clock, _KEPT_NAMES)
        # Every member of a NetBIOS workgroup answers for the group's name.
        if service is not NameService.NETBIOS and len(answerers) == 2:
            for one, other in permutations(answerers):
                remember(self._rivals.visit(one, clock), other, clock, _KEPT_NAMES)
        names = [
            each
            for (asked_by, each), last in responder.answered.items()
            if asked_by is service and clock - last <= WINDOW
        ]
        rivals = self._rivals.get(sender, clock) or {}
        displaced = sum(clock - last <= WINDOW for last in rivals.values())
        if not (
            len(names) >= NAMES[service]
            or min(displaced, len(names)) >= DISPLACED_HOSTS
            or name in _BAIT
            or (service is NameService.NETBIOS and event.ttl == _POISONERS_LIFETIME)
        ):
            return None
        detail = (
            f"{from_number(event.src)} answers {service} questions for names that are not its own "
            f"({', '.join(names[-3:])}), as tools do that collect Windows passwords. Disconnect "
            "it, and change the passwords used on the hosts that asked"
        )
        is_first_report, responder.reported = not responder.reported, True
        return finding_from(
            event,
            NAME_POISONING,
            detail,
            packets=len(names) if is_first_report else 1,
            src_mac=event.src_mac,
            fleet_wording="{source} answers for names that are not its own",
        )
