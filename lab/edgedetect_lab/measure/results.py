"""The figures of one run of `measure`, each marked measured, estimated or unavailable."""

from collections.abc import Sequence
from statistics import fmean, median, pstdev
from typing import Any, Literal, NamedTuple

import msgspec

from edgedetect_admin.display import table
from edgedetect_agent.power.curve import PowerCurve
from edgedetect_lab.measure.session import WORKLOADS, MeasuringSession
from edgedetect_lab.measure.workloads import RUNS, Span, Timing
from edgedetect_lab.report.energy import RESOLVED_READINGS
from edgedetect_lab.runs.record import FORMAT_VERSION
from edgedetect_shared.text import formats

# With fewer calls, the 99th percentile is only the slowest call.
CALLS_FOR_P99 = 100

Basis = Literal["measured", "estimated", "unavailable"]


class Figure(msgspec.Struct, omit_defaults=True):
    """`spread` is the least and the greatest of the runs, whose median is the value."""

    value: float | None
    basis: Basis
    spread: tuple[float, float] | None = None
    why: str = ""


class Power(NamedTuple):
    curve: PowerCurve
    source: str
    estimated: bool = False

    def watts(self, spans: Sequence[Span]) -> list[tuple[Span, float]]:
        """Of the spans that readings cover."""
        found = ((span, self.curve.joules(span.start, span.end)) for span in spans)
        return [(span, each / (span.end - span.start)) for span, each in found if each is not None]

    def figure(self, values: Sequence[float], spans: Sequence[Span]) -> Figure:
        times = self.curve.times
        readings = sum(((times >= span.start) & (times < span.end)).sum() for span in spans)
        rough = self.estimated or readings < RESOLVED_READINGS * len(spans)
        return Figure(
            median(values), "estimated" if rough else "measured", (min(values), max(values))
        )


def _unavailable(why: str) -> Figure:
    return Figure(None, "unavailable", why=why)


def _energy(timing: Timing, idle: Sequence[Span], power: Power | None) -> dict[str, Figure]:
    names = "watts", "gross_joules", "net_joules", "coverage"
    if not power:
        return dict.fromkeys(names, _unavailable("no power sensor or log"))
    covered = sum(power.curve.between(run.start, run.end).seconds for run in timing.runs)
    coverage = Figure(covered / sum(run.end - run.start for run in timing.runs), "measured")
    runs = [(run, watts) for run, watts in power.watts(timing.runs) if run.units]
    if len(runs) <= RUNS / 2:
        why = "gaps in the readings" if any(run.units for run in timing.runs) else "no flow"
        return dict.fromkeys(names, _unavailable(why)) | {"coverage": coverage}
    spans, drawn = [run for run, _ in runs], [watts for _, watts in runs]

    def joules(above: float) -> Figure:
        each = [(watts - above) * (run.end - run.start) / run.units for run, watts in runs]
        return power.figure(each, spans)

    before, after = (
        [watts for _, watts in power.watts(half)] for half in (idle[:RUNS], idle[RUNS:])
    )
    net = _unavailable("no readings while idle, before and after")
    if before and after:
        level = fmean(before + after)
        noise = max(abs(fmean(before) - fmean(after)), 2 * pstdev(before + after), level / 1000)
        resolved = median(drawn) - level > noise
        net = (
            joules(level)
            if resolved
            else _unavailable("not resolvable: smaller than the variation at idle")
        )
    return dict(zip(names, (power.figure(drawn, spans), joules(0), net, coverage), strict=True))


def _figures(timing: Timing) -> dict[str, Figure]:
    units = sum(run.units for run in timing.runs)
    seconds = sum(run.end - run.start for run in timing.runs)
    enough = timing.calls >= CALLS_FOR_P99
    return {
        "median_seconds": Figure(timing.median_seconds, "measured"),
        "p99_seconds": Figure(timing.p99_seconds, "measured" if enough else "estimated"),
        **{
            name: Figure(total / units, "measured") if units else _unavailable("no flow")
            for name, total in (("seconds_each", seconds), ("cpu_seconds_each", timing.cpu_seconds))
        },
        "peak_bytes": Figure(timing.peak_bytes, "measured"),
        "resident_bytes": Figure(timing.resident_bytes, "measured"),
    }


def results(session: MeasuringSession, power: Power | None) -> dict[str, Any]:
    resting = power.watts(session.idle) if power else []
    idle = _unavailable("no readings while idle")
    if power and resting:
        idle = power.figure([watts for _, watts in resting], session.idle)
    return {
        "version": FORMAT_VERSION,
        "device": session.device,
        "power_source": power and power.source,
        "idle_watts": idle,
        "workloads": {
            name: {"each": WORKLOADS[name].unit, "calls": timing.calls}
            | _figures(timing)
            | _energy(timing, session.idle, power)
            for name, timing in session.timings.items()
            if name in WORKLOADS
        },
        "session": session,
    }


def _shown(name: str, figure: Figure) -> str:
    if figure.value is None:
        return "unavailable"
    if "joules" in name:
        unit, scale = next((each for each in _JOULES if figure.value >= each[1]), _JOULES[-1])
        text = f"{figure.value / scale:.3g} {unit}"
        if figure.spread:
            text += f" ({figure.spread[0] / scale:.3g} to {figure.spread[1] / scale:.3g})"
    elif "seconds" in name:
        text = formats.duration(figure.value)
    elif "bytes" in name:
        text = formats.size(figure.value)
    else:
        text = f"{figure.value:.2f} W" if name == "watts" else f"{figure.value:.0%}"
    return f"~{text}" if figure.basis == "estimated" else text


_JOULES = ("J", 1), ("mJ", 1e-3), ("µJ", 1e-6)
_TIME_COLUMNS = {
    "median_seconds": "MEDIAN",
    "p99_seconds": "99TH",
    "seconds_each": "A FLOW OR ROUND",
    "cpu_seconds_each": "ITS CPU",
    "peak_bytes": "PEAK MEMORY",
}
_ENERGY_COLUMNS = {
    "watts": "POWER",
    "gross_joules": "A FLOW OR ROUND",
    "net_joules": "ABOVE IDLE",
    "coverage": "COVERED",
}


def as_text(found: dict[str, Any]) -> str:
    def block(first: str, columns: dict[str, str]) -> str:
        rows = (
            [WORKLOADS[work].title, *(_shown(name, figures[name]) for name in columns)]
            for work, figures in found["workloads"].items()
        )
        return table([first, *columns.values()], rows)

    device = ", ".join(
        f"{name.replace('_', ' ')} {value}" for name, value in found["device"].items()
    )
    parts = [f"This device: {device}.", block("ONE CALL", _TIME_COLUMNS)]
    if source := found["power_source"]:
        reasons = {
            each[name].why for each in found["workloads"].values() for name in _ENERGY_COLUMNS
        }
        parts += [
            f"Power is from {source}. Idle: {_shown('watts', found['idle_watts'])}.",
            block("ENERGY", _ENERGY_COLUMNS),
            *(f"Unavailable: {why}." for why in sorted(reasons) if why),
        ]
    else:
        parts.append("Energy is unavailable: there is no power sensor, and no --log.")
    return "\n\n".join([*parts, "Figures marked ~ are estimated. The others are measured."])
