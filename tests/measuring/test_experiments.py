"""Experiments on daemons that the command starts itself."""

import csv
import itertools
import json
import os
import signal
import subprocess
import sys
import time

import msgspec
import numpy as np
import psutil
import pytest
import yaml

from edgedetect_lab.demo import link_emulator
from edgedetect_lab.demo.link_limits import Link
from edgedetect_lab.demo.processes import python
from edgedetect_lab.experiment import local
from edgedetect_lab.experiment.series import run_series
from edgedetect_lab.runs.record import Run, load
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_lab.simulation.training_file import read_training
from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import TrainingSettings
from edgedetect_shared.learning.compression import COMPRESSIONS

SITES = {"north wing": 150, "south/wing": 250, "=cellar": 400}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    random, path = np.random.default_rng(0), tmp_path_factory.mktemp("table") / "rows.csv"
    with path.open("w") as file:
        file.write("site,size,gap,label\n")
        for site, rows in SITES.items():
            for attack in random.integers(2, size=rows):
                size, gap = random.normal([500 + 400 * attack, 3], [100, 1])
                file.write(f"{site},{size:.0f},{gap:.2f},{('benign', 'flood')[attack]}\n")
    return path


@pytest.mark.slow
def test_natural_clients_on_a_limited_link(cli, table, tmp_path, private_network):
    options = "--split=column:site --rounds=6 --rate=200kbit --delay=100ms --encryption=none"
    command = "experiment", "local", table, *options.split(), "--compression=float32"
    result = json.loads(cli(*command, "-o", tmp_path, "--json").stdout)
    (run,) = result["runs"]
    assert run["accuracy"] > 0.9
    assert sum(client["test_rows"] for client in run["clients"]) == run["rows"] == 160
    for client in run["clients"]:
        own = client["training_rows"] + client["test_rows"]
        assert 0.85 * SITES[client["group"]] < own <= SITES[client["group"]]
        assert min(client["daemon_peak_bytes"], client["worker_peak_bytes"]) > 20e6
        assert client["wire_bytes_sent"] > client["submission_bytes"] > 4 * run["parameters"]
    # However busy the computer is, nothing gets there and back sooner than the link allows.
    least = 0.2 + 8 * 4 * run["parameters"] / 200e3
    assert min(row["seconds"] for row in load(tmp_path / "run.json", Run, "").rounds) > least
    assert len(list(csv.DictReader((tmp_path / "memory.csv").read_text().splitlines()))) == 3
    assert "'=cellar" in (tmp_path / "client-scores.csv").read_text()
    assert "200 kbit/s" in (tmp_path / "report.html").read_text()


def test_a_link_paces_delays_queues_and_loses():
    paced = link_emulator.Direction(Link(rate=80_000, delay=0.05))
    arrivals = [paced.arrival(1000, now=10) for _ in range(21)]
    assert arrivals[:20] == pytest.approx(10.15 + 0.1 * np.arange(20))
    assert arrivals[20] is None
    assert paced.arrival(1000, now=20) == pytest.approx(20.15)
    lossy = link_emulator.Direction(Link(loss=0.1))
    assert 800 < [lossy.arrival(100, now) for now in range(1, 10_001)].count(None) < 1200


@pytest.mark.parametrize(
    "limit", [{"rate": "100"}, {"rate": "1mbps"}, {"rate": "1bit"}, {"delay": "40"}, {"loss": "1"}]
)
def test_a_limit_needs_a_unit_that_means_one_thing(limit):
    with pytest.raises(UserError, match="with its unit"):
        Link.parse(**limit)
    assert Link.parse("1.5 Mbit/s", "40ms", "2%") == (1.5e6, 0.04, 0.02)


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        ({"clients": 2}, {}, "at least 3 clients"),
        ({"clients": 30}, {}, "enough for 6"),
        ({"clients": 3, "dropout": 0.1}, {}, "Only a simulation"),
        ({"split": "column:site"}, {"clients": 4}, "have 3"),
        ({"compression": "float32", "encryption": "paillier"}, {}, "whole numbers"),
        ({}, {"simulated": True, "link": Link(loss=0.1)}, "no network"),
        ({}, {"seeds": [1, 1]}, "given twice"),
    ],
)
def test_what_cannot_work_is_refused(table, tmp_path, monkeypatch, method, options, cause):
    monkeypatch.setattr(local, "_free_memory", lambda: 10 * local.BYTES_PER_CLIENT)
    with pytest.raises(UserError, match=cause):
        run_series([table], tmp_path, [Scenario(**method)], **options)
    assert not any(tmp_path.iterdir())


def test_no_file_of_the_user_is_replaced(cli, table, tmp_path):
    (tmp_path / "training.yaml").write_text("mine")
    with pytest.raises(UserError, match="not an empty folder"):
        run_series([table], tmp_path, [Scenario()])
    command = "experiment", "prepare", table, "--node=a", "--node=b", "--node=c", "-o", tmp_path
    assert "would replace" in cli(*command, status=2).stderr
    assert (tmp_path / "training.yaml").read_text() == "mine"


def test_nodes_that_are_named_after_their_files_get_their_own(cli, table, tmp_path):
    header, *rows = table.read_text().splitlines()
    parts = {"a.csv": rows[:100], "b.csv": rows[100:300], "c.csv": rows[300:]}
    for name, part in parts.items():
        (tmp_path / name).write_text("\n".join([header, *part]))
    command = "experiment", "prepare", *parts, "--split=file", "--test", table, "-o", "trial"
    made = json.loads(
        cli(*command, "--node=c", "--node=a", "--node=b", "--json", cwd=tmp_path).stdout
    )
    assert made["nodes"]["a"] < made["nodes"]["b"] < made["nodes"]["c"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("victim", "status", "message"),
    [
        (None, 130, ""),
        ("worker", 2, "was killed"),
        pytest.param("client-2", 2, "client-2 was killed", marks=pytest.mark.extended),
        pytest.param(
            "edgedetect_lab.demo.broker", 2, "broker was killed", marks=pytest.mark.extended
        ),
    ],
)
def test_nothing_is_left_after_ctrl_c_or_a_death(table, tmp_path, victim, status, message):
    (scratch := tmp_path / "scratch").mkdir()
    options = "--clients=3", "--rounds=100000", "--encryption=none", "-o", tmp_path / "out"
    command = python("edgedetect", "experiment", "local", table, *options)
    environment = os.environ | {"TMPDIR": str(scratch)}
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as running:
        while [each.name() for each in running.children(recursive=True)].count("worker") < 3:
            assert running.poll() is None
            time.sleep(0.1)
        children = running.children(recursive=True)
        if victim:
            next(each for each in children if victim in (each.name(), each.cmdline()[3])).kill()
        else:
            running.send_signal(signal.SIGINT)
        said = running.communicate(timeout=120)[1]
    assert running.returncode == status
    assert message in said and "Traceback" not in said
    assert (tmp_path / "out/logs/client-1.log").exists() == bool(victim)
    assert not any(scratch.iterdir())
    _, alive = psutil.wait_procs(children, 5)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)


@pytest.mark.extended
def test_a_forked_agent_reports_the_memory_of_one_that_starts_afresh(table, tmp_path, monkeypatch):
    def clients(name):
        method = Scenario(clients=3, rounds=3, encryption="none")
        return run_series([table], tmp_path / name, [method]).runs[0].clients

    forked = clients("forked")
    monkeypatch.setattr(local.ExperimentFleet, "is_disposable", False)
    for copy, fresh in zip(forked, clients("afresh"), strict=True):
        for figure in ("daemon_peak_bytes", "worker_peak_bytes"):
            assert copy[figure] == pytest.approx(fresh[figure], rel=0.03)


def test_a_fleet_refuses_training_settings_that_have_no_effect(cli, tmp_path):
    (path := tmp_path / "training.yaml").write_text("rule: sign\ndrift_rate: 0.03\n")
    command = "fleet", "init", "a", "b", "c", "--broker=localhost", "--training", path
    assert "drift_rate has no effect" in cli(*command, cwd=tmp_path, status=2).stderr
    # What `experiment prepare` writes lists every setting, and passes until an idle one is edited.
    for recipe, rule in itertools.product(("default", "paper"), COMPRESSIONS):
        settings = Scenario(recipe=recipe, compression=rule).settings()
        path.write_text(yaml.safe_dump(msgspec.to_builtins(settings)))
        assert read_training(path) == settings
    path.write_text(yaml.safe_dump(msgspec.to_builtins(TrainingSettings(percentile=20))))
    with pytest.raises(UserError, match="percentile has no effect"):
        read_training(path)


@pytest.mark.extended
def test_the_benchmark_reports_a_whole_run(cli, table, private_network):
    command = "bench", "--json", "flower", table, "--test", table, "--clients=3", "--only=simulate"
    figures = {
        each["unit"]: each["value"] for each in map(json.loads, cli(*command).stdout.splitlines())
    }
    assert figures["s"] > 0 and figures["MB in all"] > 10 and figures["% accuracy"] > 90


def test_a_user_without_root_can_limit_links(private_network):
    script = """
import ctypes, fcntl, os, socket, struct
from edgedetect_lab.demo import link_emulator
if not os.geteuid():
    os.setgid(65534), os.setuid(65534)
    ctypes.CDLL(None).prctl(4, 1)  # Dumpable, as a process that this user started would be.
link_emulator.make_private_network()
link_emulator.open_device()
answer = fcntl.ioctl(socket.socket(), 0x8942, struct.pack("40s", b"limited"))
print(struct.unpack_from("i", answer, 16)[0])
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    if "in make_private_network" in result.stderr or "/dev/net/tun" in result.stderr:
        pytest.skip("this computer allows other users no namespace or no TUN device")
    assert result.stdout == "30000\n", result.stderr
