"""A quiet node's worker gives way to a small process, and misses nothing for it."""

import json
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest
from msgspec.structs import replace

from edgedetect_agent.federation.config import FleetConfig, WorkerOrders
from edgedetect_agent.federation.handover import (
    STANDBY_MODULE,
    DiskWatch,
    StandbyOrders,
    order_digest,
)
from edgedetect_agent.federation.node_status import WorkerStatus
from edgedetect_agent.federation.standby import Standby
from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_lab import traffic
from edgedetect_lab.starter.demo import site_traffic
from edgedetect_shared.protocol.bundle import Bundle
from edgedetect_shared.protocol.roster import AGGREGATOR, BROKER, OPERATOR
from tests.federation.keys import SMALL_BITS
from tests.federation.live import connected, stored
from tests.federation.test_privileges import DAC_OVERRIDE, permitted

SHORT_WAIT = 2


def loaded_by(*modules):
    script = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    return set(subprocess.check_output([sys.executable, "-c", script], text=True).split())


def test_standby_loads_nothing_that_only_training_needs():
    loaded = loaded_by(STANDBY_MODULE)
    assert "paho.mqtt.client" in loaded
    assert not loaded & {
        "numpy",
        "gmpy2",
        "cryptography",
        "psutil",
        "yaml",
        "click",
        "importlib.metadata",
    }


def test_the_capture_process_loads_nothing_that_only_the_worker_needs():
    loaded = loaded_by("edgedetect_agent.daemon.restarts", "edgedetect_console.node.link")
    assert "edgedetect_agent.federation.link" in loaded
    assert not loaded & {"gmpy2", "cryptography", "paho", "numpy.random", "dateutil", "flask"}


def test_the_disk_watch_notices_labels_and_files_but_no_other_write(tmp_path):
    share = tmp_path / "share"
    watch = DiskWatch(str(tmp_path / "site.db"), [str(share)])
    with closing(NodeStore(tmp_path)) as site:
        watch.has_changed()
        site.save_memories({"habits": b"saved every hour"})
        assert not watch.has_changed()
        for change in (site.undo, share.touch, lambda: share.chmod(0o400), share.unlink):
            change()
            assert watch.has_changed() and not watch.has_changed()


def worker_of(fleet, name):
    return next(iter(psutil.Process(fleet.processes.running[name].pid).children()), None)


def is_on_standby(fleet, name):
    with suppress(psutil.Error):
        return (worker := worker_of(fleet, name)) and STANDBY_MODULE in worker.cmdline()


def wait_for_standby(fleet, names=None):
    """Until each has sent a heartbeat from standby, which its small size shows."""

    def is_small(node):
        return node.facts.get("worker_resident_bytes", 1e9) < 50e6

    names = names or fleet.names
    fleet.wait(lambda: all(is_on_standby(fleet, name) for name in names))
    return fleet.wait_for_status(
        lambda status: all(is_small(node) for node in status.nodes if node.name in names)
    )


@pytest.mark.slow
def test_a_fleet_on_standby_trains_when_a_label_is_given(live):
    fleet = live("a", "b", "c")
    # No question is repeated within this test, so whatever a change-over lost would stall it.
    fleet.schedule |= {"retry_seconds": 3000, "deadline_seconds": 3000, "wake_on_labels": True}
    fleet.schedule["max_rounds"] = 2
    traffic.write_pcap(fleet.capture("a"), site_traffic(0))
    fleet.start(BROKER)
    fleet.start(AGGREGATOR)
    for name in fleet.names:
        fleet.start(name, standby_after_seconds=SHORT_WAIT)
    fleet.wait_until_level()
    niceness = worker_of(fleet, "b").nice()
    for node in wait_for_standby(fleet).nodes:
        assert node.state == "up to date" and node.facts["capturing"] and node.facts["model"]
        assert node.facts["worker_peak_bytes"] > 50e6

    stored(fleet, "a", lambda site: site.label_incident(1, "confirm"))
    fleet.wait(lambda: len(fleet.query("SELECT * FROM costs")) == 6)
    assert fleet.query("SELECT * FROM incidents WHERE verdict = 'confirmed'")
    assert fleet.query("SELECT senders FROM rounds") == [(3,), (3,)]
    query = "SELECT costs FROM costs WHERE node = 'b' ORDER BY step"
    first, second = (json.loads(row) for (row,) in fleet.query(query))
    assert first["wake_cpu_seconds"] > 0 and "wake_cpu_seconds" not in second
    assert first["train_cpu_seconds"] > 0 and "connections" not in first

    status = wait_for_standby(fleet)
    assert {node.facts["model"] for node in status.nodes} == {status.model[:12]}
    worker = worker_of(fleet, "b")
    assert worker.nice() == niceness and worker.num_fds() < 10
    for thread in Path(f"/proc/{worker.pid}/task").iterdir():
        assert permitted((thread / "status").read_text()) in (0, DAC_OVERRIDE)
    assert "Traceback" not in "".join(map(fleet.processes.log, fleet.names))


@pytest.mark.extended
def test_a_node_on_standby_catches_up_although_nothing_is_sent_to_it_twice(live):
    fleet = live("a", "b", "c", "d", "e", bits=SMALL_BITS)
    fleet.schedule |= {"retry_seconds": 3000, "deadline_seconds": 1}
    for name in (BROKER, AGGREGATOR, *"abcd"):
        fleet.start(name)
    fleet.start("e", standby_after_seconds=SHORT_WAIT)
    fleet.wait_until_level()
    wait_for_standby(fleet, "e")
    worker = worker_of(fleet, "e")
    worker.suspend()
    try:
        # This drops the node's connection, so that the round's messages do not wait for it.
        fleet.kill(BROKER)
        fleet.start(BROKER)
        with fleet.remote() as remote:
            remote.train(1)
        fleet.wait_for_status(lambda status: status.step == 1)
    finally:
        worker.resume()
    assert fleet.wait_until_level().step == 1


def test_an_order_that_the_aggregator_forwards_ends_standby_and_goes_to_the_worker(live):
    """It does so only if the node has failed to store it. A heartbeat would bring it again."""
    fleet = live("a", "b", "c", bits=SMALL_BITS)
    fleet.start(BROKER)
    topics = Bundle.load(fleet.folder.bundle("a")).topics
    disk = DiskWatch(str(fleet.path / "site.db"), [])
    known = {order_digest(topics.order("allow"), b"an order")}
    orders = WorkerOrders(state_dir=fleet.path, fleet=FleetConfig(bundle=fleet.folder.bundle("a")))
    standby = Standby(orders, StandbyOrders(WorkerStatus(), {}, {}, b"the roster", known, disk))
    standby.transport.start()
    try:
        assert standby.transport.wait_until_connected(60)
        with connected(fleet.folder.bundle(OPERATOR), "#") as operator:
            operator.publish(topics.order("allow"), b"an order")
            fleet.wait(lambda: standby.transport.counters["payload_bytes_received"])
        while not standby.transport.idle:
            assert not standby.step()
        with connected(fleet.folder.bundle(AGGREGATOR), "#") as aggregator:
            aggregator.publish(topics.sent_to("a"), b"an order")
            fleet.wait(standby.step, 20)
    finally:
        standby.transport.stop()
    assert standby.new_message == b"an order"


@pytest.mark.extended
def test_orders_incidents_and_restarts_reach_a_node_on_standby(live, cli):
    fleet = live("a", "b", "c")
    traffic.write_pcap(fleet.capture("a"), site_traffic(0))
    fleet.start(BROKER)
    fleet.start(AGGREGATOR)
    fleet.start("a", standby_after_seconds=SHORT_WAIT)
    fleet.start("b", standby_after_seconds=SHORT_WAIT)
    fleet.start("c", standby_after_seconds=SHORT_WAIT, daily_bytes=10**9)
    fleet.wait_until_level()

    def on_standby():
        return wait_for_standby(fleet, "ab")

    def operate(*arguments):
        on_standby()
        return cli("fleet", *arguments, "--dir", fleet.folder.path, "--timeout", 120).stdout

    def raise_incident(site):
        with site.writing():
            site.save_incident(replace(site.incidents.get(1).incident, id=900))

    on_standby()
    stored(fleet, "a", raise_incident)
    fleet.wait(lambda: fleet.query("SELECT * FROM incidents WHERE id = 900"))
    operate("label", "a", 900, "dismiss")
    assert stored(fleet, "a", lambda site: site.incidents.get(900).verdict) == "dismissed"
    operate("allow", "add", "--src", "10.1.2.3")
    fleet.wait(lambda: stored(fleet, "b", lambda site: site.allowed.fleets()))

    # Neither the orders that the broker repeats nor the operator's questions wake a node.
    on_standby()
    wakings = fleet.processes.log("b").count("wakes")
    fleet.kill(BROKER)
    fleet.start(BROKER)
    operate("publish")
    operate("status")
    time.sleep(5)
    assert fleet.processes.log("b").count("wakes") == wakings

    operate("rotate")
    on_standby()
    worker_of(fleet, "a").kill()
    assert fleet.train(1).step == 1
    on_standby()
    fleet.processes.stop(AGGREGATOR)
    for path in (fleet.path / AGGREGATOR).glob("aggregator.db*"):
        path.unlink()
    fleet.start(AGGREGATOR)
    assert fleet.wait_until_level().step == 1
    fleet.wait(lambda: fleet.query("SELECT * FROM incidents WHERE id = 900"))
    assert "standby" not in fleet.processes.log("c")
