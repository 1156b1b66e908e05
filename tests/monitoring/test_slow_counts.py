"""A screen does not wait for a long count, and shows it once it is there."""

import threading
import time

import pytest

from edgedetect_aggregator.incidents import IncidentSearch
from edgedetect_console.page import incident_screens, slow_counts
from edgedetect_console.page.slow_counts import MAX_RUNNING, SlowCounts
from tests.agent.harness import wait_for
from tests.monitoring.desk import event, words


@pytest.fixture
def disk(monkeypatch):
    """Counts take until it is set."""
    is_ready, counts = threading.Event(), IncidentSearch.counts
    monkeypatch.setattr(incident_screens, "FEW_INCIDENTS", 0)
    monkeypatch.setattr(slow_counts, "PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(IncidentSearch, "counts", lambda *each: is_ready.wait() and counts(*each))
    yield is_ready
    is_ready.set()


@pytest.mark.parametrize(
    ("path", "count"), [("/incidents", "2 incidents"), ("/", "24 h 2 1 without a verdict")]
)
def test_the_list_comes_at_once_and_the_count_follows_and_stays(desk, disk, path, count):
    desk.add("pi-0", event(1), event(2, verdict="dismissed"))
    visitor = desk.visitor()
    shown = words(visitor.get(path))
    assert "reason 2" in shown and "follow in a moment" in shown and count not in shown
    disk.set()
    wait_for(lambda: count in words(visitor.get(path)))
    disk.clear()
    shown = words(visitor.get(path))
    assert count in shown and "follow in a moment" not in shown
    assert "follow in a moment" in words(visitor.get("/incidents?class=Bot"))


def test_only_a_few_counts_run_at_once(disk):
    counts, started = SlowCounts(), []
    for key in [*range(10), 0]:
        assert counts.result(key, lambda key=key: started.append(key) or disk.wait(), 0) is None
    disk.set()
    wait_for(lambda: counts.result("another", lambda: True, 0))
    assert sorted(started) == list(range(MAX_RUNNING))


def test_a_count_that_fails_is_an_error_and_not_an_endless_wait(monkeypatch):
    monkeypatch.setattr(slow_counts, "PATIENCE_SECONDS", 60)
    with pytest.raises(ZeroDivisionError):
        SlowCounts().result("key", lambda: 1 / 0, time.monotonic())
