"""A year in compressed time, on a fleet's aggregator and on one node."""

import gc
import os
import random
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import wraps
from statistics import median
from typing import NamedTuple

import psutil
import pytest

from edgedetect_admin import changes
from edgedetect_agent.config import AgentConfig
from edgedetect_agent.daemon.device_keeper import DeviceKeeper
from edgedetect_agent.daemon.recent_packets import RecentPackets
from edgedetect_agent.daemon.recorder import Recorder
from edgedetect_agent.detectors.interface import Surroundings
from edgedetect_agent.labels.sampler import FlowSampler
from edgedetect_agent.models.starter import load_detector_model
from edgedetect_agent.pipeline.pipeline import Pipeline
from edgedetect_agent.storage import incidents, samples
from edgedetect_agent.storage.layouts import LAYOUTS
from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_aggregator.config import AggregatorConfig, Retention, Schedule
from edgedetect_aggregator.schema import LAYOUT
from edgedetect_shared.system.config import load_config
from edgedetect_shared.system.console_config import NotifyConfig
from edgedetect_shared.system.repair import find_damage
from tests.devices.home import DAY, START, Home, Host, beyond
from tests.durability.hurried_fleet import HurriedFleet
from tests.federation.keys import dealer

DAYS, NODES, ROUNDS_A_WEEK = 365, 100, 2
# Low enough for a year to reach each of these limits before its middle.
KEEP = Retention(incidents=12_000, costs=4000, rounds=40, models=20)
MOST_JOURNAL_BYTES = 8_000_000


class Holdings(NamedTuple):
    """`blocks` counts Python's small allocations, and `memory_mb` is all that malloc has lent.

    Resident memory would hide a leak in the room that earlier tests of this process have freed.
    """

    memory_mb: float
    blocks: int
    disk_mb: float


def in_a_new_process(test):
    """A worker of pytest-xdist holds the memory and the threads that its earlier tests left."""

    @wraps(test)
    def run(tmp_path, monkeypatch):
        if "PYTEST_XDIST_WORKER" in os.environ:
            monkeypatch.delenv("PYTEST_XDIST_WORKER")
            options = "-qs", "-m", "extended", f"--basetemp={tmp_path}"
            node = f"{__file__}::{test.__name__}"
            subprocess.run([sys.executable, "-m", "pytest", *options, node], check=True)
        else:
            test(tmp_path, monkeypatch)

    return run


def holdings(folder):
    gc.collect()
    disk = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            # A database's journal fills and empties, so it is held to a size and not to a slope.
            if path.name.endswith("-wal"):
                assert path.stat().st_size < MOST_JOURNAL_BYTES
            else:
                disk += path.stat().st_size
    heap = psutil.heap_info()
    memory = heap.heap_used + heap.mmap_used
    return Holdings(round(memory / 1e6, 1), sys.getallocatedblocks(), round(disk / 1e6, 1))


def check_flat(months):
    print(*months, sep="\n")
    # What is held depends on the day of the week, so the peaks of several months are compared.
    middle, last = (Holdings(*map(max, *part)) for part in (months[4:8], months[8:]))
    # A writer's thread may hold a few megabytes at the moment of a reading.
    memory = [month.memory_mb for month in months]
    assert median(memory[8:]) < median(memory[4:8]) + 2.5
    assert last.blocks < middle.blocks + 6000
    assert last.disk_mb < middle.disk_mb * 1.05


def hurried_fleet(folder, nodes, keep, monkeypatch):
    def make_config(bundle):
        return AggregatorConfig(
            state_dir=folder / "aggregator",
            bundle=bundle,
            training=Schedule(scheduled_rounds=ROUNDS_A_WEEK, silent_seconds=DAY / 2),
            keep=keep,
            notify=NotifyConfig(urls=("json://127.0.0.1:9/",), weekly_digest=True),
        )

    return HurriedFleet(folder, nodes, make_config, monkeypatch)


def replace_node(fleet, old, new):
    changes.enroll(fleet.folder, [new], False, dealer)
    changes.revoke(fleet.folder, [old], dealer)
    changes.rotate(fleet.folder, dealer=dealer)
    fleet.remove(old)
    fleet.start(new)
    fleet.announce()


def names_in(fleet, table, column):
    with fleet.daemon.view.records() as records:
        return {name for (name,) in records.database.execute(f"SELECT {column} FROM {table}")}


def test_a_revoked_node_is_forgotten_with_its_last_incident(tmp_path, monkeypatch):
    fleet = hurried_fleet(tmp_path, 4, Retention(incidents=2), monkeypatch)
    with closing(fleet.daemon):
        for name in ("pi-0", "pi-1", "pi-2"):
            fleet.raise_incident(name)
            fleet.report({})
        replace_node(fleet, "pi-0", "new-0")
        replace_node(fleet, "pi-1", "new-1")
        fleet.report({})
        assert names_in(fleet, "nodes", "name") == {"pi-2", "pi-3", "new-0", "new-1"}
        assert names_in(fleet, "cursors", "node") == {"pi-1", "pi-2"}


@pytest.mark.extended
@pytest.mark.timeout(3600)
@in_a_new_process
def test_a_year_of_a_hundred_nodes_keeps_memory_flat_and_disk_bounded(tmp_path, monkeypatch):
    """Each day every node has an incident. Each week one is away, and one has a full card that
    is then replaced. Each month a node is revoked, another is enrolled and the key is rotated.
    """
    fleet, chance = hurried_fleet(tmp_path, NODES, KEEP, monkeypatch), random.Random(1)
    months, raised, away, troubles = [], 0, None, {}
    with closing(fleet.daemon):
        for day in range(DAYS):
            fleet.now = max(fleet.now, day * DAY + day * 60.0)
            senders = sorted(fleet.parties.keys() - set(fleet.folder.roster.holders))
            if away:
                fleet.start(away)
                fleet.replace_card(*troubles)
                away, troubles = None, {}
            elif day % 7 == 3:
                away, full = chance.sample(senders, 2)
                fleet.stop(away)
                troubles = {full: {"storing": False}}
            elif day % 30 in (10, 11) and len(months) > fleet.folder.roster.counter // 3:
                replace_node(fleet, chance.choice(sorted(fleet.parties)), f"new-{day}")
            for name in fleet.parties:
                fleet.raise_incident(name)
            raised += len(fleet.parties)
            fleet.report(troubles)
            fleet.now += 600
            fleet.notifier.step()
            status = fleet.daemon.status()
            assert [node.name for node in status.nodes if not node.well] == [
                node.name for node in status.nodes if node.name == away or node.name in troubles
            ]
            if day % 30 == 4:
                months.append(holdings(tmp_path / "aggregator"))
        for table in ("incidents", "costs", "rounds", "models"):
            assert len(names_in(fleet, table, "serial")) == getattr(KEEP, table)
        assert names_in(fleet, "nodes", "name") == set(fleet.parties)
    print(f"{raised:,} incidents, {status.step} rounds, roster {status.roster}; {fleet.told}")
    check_flat(months)
    assert fleet.daemon.records.arrived.total() == raised
    assert status.step == 52 * ROUNDS_A_WEEK and status.roster > 30 and len(fleet.heads()) == 1
    # A problem is named when it begins and when it ends, and the weekly digest names each class.
    assert [fleet.told[each] for each in ("is silent", "cannot write", "Over: ")] == [104, 104, 52]
    assert fleet.told["PortScan"] - DAYS == fleet.told["Healthy nodes"] == 52
    assert not fleet.told["stalled"]
    assert find_damage(tmp_path / "aggregator/aggregator.db", LAYOUT) is None


def a_days_traffic(day, chance):
    """Ten devices each visit an old and a new site, and a new guest scans three of them.

    A site comes up again after two months, when the node has forgotten it. Endless new names would
    take years to fill the tables of names, whose limits the tests of floods check.
    """
    home, start = Home(), day * DAY
    devices = [Host(f"44:19:b6:00:01:{n:02x}", f"192.168.1.{100 + n}") for n in range(10)]
    guest = Host(f"da:{chance.randbytes(5).hex(':')}", f"192.168.1.{150 + day % 50}")
    for index, device in enumerate([*devices, guest]):
        home.dhcp(start + index, device, f"guest-{day}" if device is guest else f"gadget-{index}")
        new = beyond(f"198.18.{day % 60}.{index + 1}")
        home.look_up(start + 60 + index, device, f"www.site-{day % 60}-{index}.com", new)
        home.visit(start + 61 + index, device, new)
        for _ in range(10):
            home.visit(start + chance.uniform(100, DAY - 1000), device)
    for index, victim in enumerate(chance.sample(devices, 3)):
        home.port_scan(start + 20_000 * (index + 1), guest, victim)
    return home


@pytest.mark.extended
@pytest.mark.timeout(3600)
@in_a_new_process
def test_a_year_on_one_node_keeps_memory_flat_and_disk_bounded(tmp_path, monkeypatch):
    """One pipeline runs all year, and the daemon's own writers store each day's results."""
    monkeypatch.setattr(incidents, "MAX_INCIDENTS", 400)
    monkeypatch.setattr(samples, "MAX_UNLABELLED", 5000)
    monkeypatch.setattr(samples, "MAX_A_CLASS", 200)
    (tmp_path / "agent.yaml").write_text("{state_dir: state, eve: {max_mb: 0.1}}")
    config, model = load_config(tmp_path / "agent.yaml", AgentConfig), load_detector_model()
    folder, sampler, chance, months = config.state_dir, FlowSampler(), random.Random(1), []
    folder.mkdir()
    day = 0
    monkeypatch.setattr(time, "time", lambda: START + (day + 1) * DAY)
    monkeypatch.setattr(time, "time_ns", lambda: time.time() * 10**9)
    monkeypatch.setattr("edgedetect_agent.daemon.recorder.TRIM_SECONDS", 0)

    def observe(batch):
        recorder.keep_samples(*sampler.choose(batch.snapshots, batch.rows, batch.predicted))

    inventory = config.new_inventory()
    pipeline = Pipeline(Surroundings(model, inventory), observer=observe)
    recorder = Recorder(config, model, {}, lambda *_: None, lambda: None)
    keeper, recent = DeviceKeeper(folder, inventory), RecentPackets(recorder.keep_capture)
    (decoder := pipeline.new_decoder()).listeners.append(recent.add)

    def announce(news):
        recent.follow(news, pipeline.table.clock)
        recorder.announce(news)

    recorder.start()
    keeper.start()
    with closing(NodeStore(folder)) as site:
        for day in range(DAYS):
            for packets in decoder.read(a_days_traffic(day, chance).write(tmp_path / "day.pcap")):
                announce(pipeline.add(packets))
            announce(pipeline.advance(time.time_ns() // 1000))
            recorder.keep_memories(pipeline.memories())
            keeper.attend()
            keeper.save()
            while site.incidents.last_id() < pipeline.tracker.raised or keeper.is_saving:
                assert recorder.is_alive and keeper.is_alive and not recorder.trouble
                time.sleep(0.01)
            for path in folder.glob("packets/*.pcapng"):
                # The file system keeps the real time, and the recorder may be deleting this one.
                with suppress(FileNotFoundError):
                    if path.stat().st_mtime > time.time():
                        os.utime(path, (time.time(),) * 2)
            if day % 7 == 0:
                site.label_incident(site.incidents.last_id(), ("confirm", "dismiss")[day % 2])
            if day % 30 == 4:
                months.append(holdings(folder))
        recorder.stop()
        keeper.stop()
        kept = list(site.incidents.newest_first())
    print({path.name: path.stat().st_size for path in folder.iterdir()})
    print(f"{pipeline.tracker.raised:,} incidents; {len(inventory)} devices are left")
    check_flat(months)
    assert pipeline.tracker.raised >= DAYS and len(kept) == incidents.MAX_INCIDENTS
    assert 10 < len(inventory) < 10 + 32 and not recorder.dropped.total()
    assert 0 < len(list(folder.glob("packets/*.pcapng"))) < 32 * 4
    assert all(
        find_damage(folder / name, LAYOUTS[name]) is None for name in ("site.db", "devices.db")
    )
