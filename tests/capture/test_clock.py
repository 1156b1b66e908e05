import numpy as np
import pytest

from edgedetect_agent.arrays import SECOND
from edgedetect_agent.capture import clock


@pytest.mark.parametrize("step", [-86_400, -3, 3, 365 * 86_400])
def test_setting_the_wall_clock_leaves_live_time_steady(monkeypatch, step):
    now = {"wall": 1_700_000_000, "monotonic": 50}
    monkeypatch.setattr(clock.time, "time_ns", lambda: now["wall"] * 10**9)
    monkeypatch.setattr(clock.time, "monotonic_ns", lambda: now["monotonic"] * 10**9)
    live, before = clock.LiveClock(), now["wall"]
    assert live.steady(np.array([before * SECOND])).tolist() == [50 * SECOND]
    now.update(wall=before + 1 + step, monotonic=51)
    queued = np.array([before + 0.25, before + 0.5, before + 0.75 + step]) * SECOND
    assert (live.steady(queued.astype(np.int64)) / SECOND).tolist() == [50.25, 50.5, 50.75]


def test_file_time_absorbs_reordering_and_steps_back():
    stamps = np.array([100, 101, 100.5, 102, 7, 8]) * SECOND
    assert (clock.FileClock().steady(stamps.astype(np.int64)) / SECOND).tolist() == [
        0,
        1,
        1,
        2,
        2,
        3,
    ]
