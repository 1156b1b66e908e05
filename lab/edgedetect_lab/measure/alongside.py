"""Power from a log that a logger wrote while the session ran."""

import time
from pathlib import Path

from edgedetect_lab.energy.log import read_log
from edgedetect_lab.energy.options import LogOptions
from edgedetect_lab.measure.results import Power
from edgedetect_lab.measure.session import MeasuringSession
from edgedetect_shared.errors import UserError

# A logger that buffers its lines gets this long to write the last of them.
FLUSH_SECONDS = 10


def logged_power(path: Path, options: LogOptions, session: MeasuringSession) -> Power:
    spans = [run for timing in session.timings.values() for run in timing.runs] + session.idle
    start, end = min(each.start for each in spans), max(each.end for each in spans)
    while True:
        log = read_log(path, options)
        curve = log.in_unix_time(near=end)
        if curve.times[-1] >= end or not end <= time.time() < end + FLUSH_SECONDS:
            break
        time.sleep(1)
    if not curve.between(start, end).seconds:
        raise UserError(
            f"{path} does not cover the time of the measurement. Check both clocks, and set TZ to "
            "the log's time zone if its timestamps have none."
        )
    return Power(curve, f"{log.source} in {path.name}")
