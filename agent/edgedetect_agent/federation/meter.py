"""What each round costs this node. docs/measuring.md describes each figure."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from edgedetect_agent.power.sampler import PowerSampler

# All of a round that is in no other phase.
WAIT = "wait"
# A round has about twenty. One that stalls has more, and then no joules by phase.
MAX_SPANS = 1000


class Meter:
    """`totals` reads counters that only rise, and `levels` reads gauges.

    Time belongs to the innermost phase, so the phases add up to the round. With `stamp_phases`
    each says when it ran, for a power log that is recorded alongside.
    """

    def __init__(
        self,
        totals: Callable[[], Mapping[str, float]] = dict,
        levels: Callable[[], Mapping[str, float]] = dict,
        sampler: PowerSampler | None = None,
        stamp_phases: bool = False,
    ) -> None:
        self._totals, self._levels = totals, levels
        self._sampler, self._stamp_phases = sampler, stamp_phases
        self._phase = WAIT
        # What it cost to leave standby. It is reported beside the next round, not as part of it.
        self.waking: dict[str, float] = {}
        # When the message being handled came in, which may be well before it is handled.
        self.arrived = 0.0
        self._begin(dict(totals()), time.monotonic())

    def _begin(self, totals: dict[str, float], now: float) -> None:
        self._before, self._began = totals, now
        self._since = now, time.process_time()
        self._costs: defaultdict[str, float] = defaultdict(int)
        self._spans: list[tuple[str, float, float]] = []
        self._upload_queued, self._upload_began = False, 0.0

    def restart(self) -> None:
        """A rest is no part of the round that ends it."""
        if self._sampler:
            self._sampler.start()
        self._begin(dict(self._totals()), time.monotonic())

    def rest(self) -> None:
        if self._sampler:
            self._sampler.pause()

    def add(self, name: str, amount: float) -> None:
        self._costs[name] += amount

    def upload_queued(self) -> None:
        self._upload_queued = True

    def sending(self) -> None:
        """An upload counts from its first attempt, once it is on disk and goes out."""
        if self._upload_queued and not self._upload_began:
            self._upload_began = time.monotonic()

    def upload_acknowledged(self) -> None:
        if 0 < self._upload_began < self.arrived:
            self._costs.setdefault("upload_seconds", self.arrived - self._upload_began)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        outer = self._phase
        self._switch_to(name)
        try:
            yield
        finally:
            self._switch_to(outer)

    def _switch_to(self, name: str) -> None:
        (wall, processor), self._since = self._since, (time.monotonic(), time.process_time())
        for prefix in (self._phase, "round"):
            self.add(f"{prefix}_seconds", self._since[0] - wall)
        for prefix in (f"{self._phase}_", ""):
            self.add(f"{prefix}cpu_seconds", self._since[1] - processor)
        if len(self._spans) < MAX_SPANS:
            self._spans.append((self._phase, wall, self._since[0]))
        self._phase = name

    def take(self) -> dict[str, float]:
        """All since the last call or restart."""
        self._switch_to(self._phase)
        totals, now = dict(self._totals()), self._since[0]
        rises = {name: total - self._before.get(name, 0) for name, total in totals.items()}
        costs = {
            **self._costs,
            **{name: rise for name, rise in rises.items() if rise},
            **self.waking,
            **self._levels(),
            **self._starts(),
            **self._joules(now),
        }
        self.waking = {}
        self._begin(totals, now)
        # A message holds no negative number, and a frosty board's temperature would void them all.
        return {name: round(value, 6) for name, value in costs.items() if value >= 0}

    def _starts(self) -> dict[str, float]:
        """In Unix time. Of a phase that ran in parts, that of the longest."""
        starts = {"round": self._began}
        if self._stamp_phases:
            by_length = sorted(self._spans, key=lambda span: span[2] - span[1])
            starts |= {name: start for name, start, _ in by_length if name != WAIT}
        offset = time.time() - time.monotonic()
        return {f"{name}_start": start + offset for name, start in starts.items()}

    def _joules(self, now: float) -> dict[str, float]:
        if not self._sampler:
            return {}
        curve, sensor = self._sampler.take(), self._sampler.sensor
        found = {"joules": curve.joules(self._began, now)}
        if len(self._spans) < MAX_SPANS:
            for phase in {name for name, _, _ in self._spans}:
                spans = [(start, end) for name, start, end in self._spans if name == phase]
                found[f"{phase}_joules"] = curve.joules_in(spans)
        known = {name: joules for name, joules in found.items() if joules is not None}
        return known and known | {
            "power_step_seconds": sensor.period,
            "power_estimated": int(sensor.estimated),
        }
