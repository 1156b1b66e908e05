"""Hands each detector the events that it listens to."""

from collections.abc import Sequence

from edgedetect_agent.batches.memory import Memory
from edgedetect_agent.detectors.findings import Findings
from edgedetect_agent.detectors.interface import Detector
from edgedetect_agent.protocols.events import (
    ADDRESS_TYPES,
    Event,
    NameAnswer,
    NameQuery,
    NameService,
    TlsHello,
)

_REMEMBERED_NAMES = 4096
_NAMING_TYPES = frozenset((NameQuery, NameAnswer, TlsHello))


class Audience:
    """Nearly all events are look-ups of addresses, and hellos. One pass sets those aside."""

    def __init__(self, detectors: Sequence[Detector]) -> None:
        self._detectors = detectors
        self._watchers = [each.watches for each in detectors if each.watches]
        # By the hash of the name, which takes less memory in a flood of long ones.
        self._is_watched: Memory[bool] = Memory(_REMEMBERED_NAMES)

    def hear(self, events: list[Event]) -> Findings:
        notable = self._notable(events)
        present = set(map(type, notable))
        for detector in self._detectors:
            types = detector.event_types
            if types is None:
                heard = notable if detector.watches else events
            elif not detector.watches and not _NAMING_TYPES.isdisjoint(types):
                heard = [event for event in events if type(event) in types]
            elif present.isdisjoint(types):
                continue
            else:
                heard = [event for event in notable if type(event) in types]
            if heard:
                yield from detector.on_events(heard)

    def _notable(self, events: list[Event]) -> list[Event]:
        notable, is_watched, dns = [], self._is_watched, NameService.DNS
        for event in events:
            if type(event) is TlsHello:
                name = event.server_name
            elif (
                (type(event) is NameQuery or type(event) is NameAnswer)
                and event.service is dns
                and event.record_type in ADDRESS_TYPES
            ):
                name = event.name
            else:
                notable.append(event)
                continue
            if (watched := is_watched[hash(name)]) is None:
                watched = self._judge(name)
            if watched:
                notable.append(event)
        return notable

    def _judge(self, name: str) -> bool:
        watched = False
        for watches in self._watchers:
            watched = watched or watches(name)
        self._is_watched.put(hash(name), watched)
        return watched
