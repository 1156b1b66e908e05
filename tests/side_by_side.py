"""Arranges the extended tests for pytest-xdist's `--dist loadgroup`, so that they end soonest."""

import os

import pytest

# One for each of the six workers that scripts/test starts. Most of them spend their time waiting.
LONGEST = (
    "test_soak.py",
    "test_idle_writes.py",
    "test_booted_fleet.py",
    "test_a_thousand_kills_lose_nothing",
    "test_booted_pi.py",
    "test_partitions_heal_unaided",
)
# A worker is given its second test at once, however long its first takes, so these are short.
SHORTEST = ("[4 sites, seed 0]",)
LONG = ("test_arm64.py", "test_booted_upgrade.py", "test_lessons_on_daemons.py", "test_fuzz.py")
# The tests of these files share hosts or a costly fixture, and so stay in order on one worker.
TOGETHER = (
    "test_arm64.py",
    "test_booted_fleet.py",
    "test_booted_pi.py",
    "test_half_upgraded_fleet.py",
)
# These only compute, so they run last, and at no higher a priority than an agent's fleet worker.
COMPUTING = (
    "test_a_year.py",
    "test_any_table.py",
    "test_faults.py",
    "test_only_adds.py",
    "test_public_crowd.py",
    "test_reader.py",
    "test_scoring.py",
    "test_starter.py",
    "test_targets.py",
)
NICENESS = 10


def place(item):
    order = (*LONGEST, *SHORTEST, *LONG)
    if item.path.name in COMPUTING and not any(each in item.nodeid for each in SHORTEST):
        return len(order) + (1 if item.path.name != "test_only_adds.py" else 2)
    return next((at for at, name in enumerate(order) if name in item.nodeid), len(order))


def is_on(config):
    return getattr(config.option, "loadgroup", False)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if is_on(config):
        items.sort(key=place)
        for item in items:
            if item.path.name in TOGETHER:
                item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    # Only root may take its priority back afterwards.
    gives_way = item.path.name in (*COMPUTING, "test_fuzz.py") and not os.geteuid()
    if not (is_on(item.config) and gives_way):
        return (yield)
    before = os.getpriority(os.PRIO_PROCESS, 0)
    os.nice(NICENESS)
    try:
        return (yield)
    finally:
        os.setpriority(os.PRIO_PROCESS, 0, before)
