"""Joules for each client's rounds, from its own sensor or from a log recorded alongside."""

from collections.abc import Sequence

import numpy as np

from edgedetect_lab.energy.log import PowerLog
from edgedetect_lab.runs.clients import known, mean
from edgedetect_lab.runs.record import Figures
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.costs import PHASES

# A span of fewer readings than this has its power from its neighbours, more than its own.
RESOLVED_READINGS = 5


def add_log(rows: Sequence[Figures], log: PowerLog) -> None:
    """Fills in one client's rounds, in place of what a sensor said of them."""
    starts = known(rows, "round_start")
    curve = log.in_unix_time(near=starts[-1] if starts else 0)
    steps = np.diff(curve.times)

    def joules(row: Figures, phase: str) -> float | None:
        span = known([row], f"{phase}_start") + known([row], f"{phase}_seconds")
        return curve.joules(span[0], sum(span)) if len(span) == 2 else None

    covered = [(row, total) for row in rows if (total := joules(row, "round")) is not None]
    if not covered:
        raise UserError(
            f"{log.path} covers none of that node's rounds. Check the two clocks, and set TZ to "
            "the log's zone if its stamps have none."
        )
    for row, total in covered:
        worked = {phase: joules(row, phase) for phase in PHASES[:-1] if f"{phase}_seconds" in row}
        for phase in PHASES:
            row.pop(f"{phase}_joules", None)
        parts = {f"{phase}_joules": part for phase, part in worked.items() if part is not None}
        if len(parts) == len(worked):
            parts["wait_joules"] = max(total - sum(parts.values()), 0)
        step = float(np.median(steps[steps > 0]))
        row |= parts | {"joules": total, "power_step_seconds": step, "power_estimated": 0}


def basis(rows: Sequence[Figures], phase: str) -> str:
    """Of the joules of a phase, or of the whole "round"."""
    if not known(rows, "joules" if phase == "round" else f"{phase}_joules"):
        return "unavailable"
    shortest = RESOLVED_READINGS * (mean(rows, "power_step_seconds") or 0)
    resolved = (mean(rows, f"{phase}_seconds") or 0) >= shortest
    return "measured" if resolved and not any(known(rows, "power_estimated")) else "estimated"
