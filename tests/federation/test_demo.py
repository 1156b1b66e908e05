import html
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from itertools import takewhile
from urllib.request import HTTPCookieProcessor, ProxyHandler, build_opener

import psutil
import pytest

pytestmark = pytest.mark.slow


def test_other_sites_find_what_only_one_saw(cli, tmp_path):
    said = cli("demo", "--agents", 3, "--rounds", 30, "-o", tmp_path / "run").stdout
    assert "Withheld" in said and "PortScan from" in said and "WORKER PEAK" in said
    later = [line for line in said.splitlines() if "before:" in line]
    assert len(later) == 2 and all(
        "before: missed" in line and " Bot from" in line for line in later
    )
    assert (tmp_path / "run" / "trained.model").exists()
    cli("report", tmp_path / "run", "-o", tmp_path)
    for table, figure, least in (("memory", 1, 20e6), ("traffic", 5, 3000)):
        rows = [
            line.split(",") for line in (tmp_path / f"{table}.csv").read_text().splitlines()[1:]
        ]
        assert [row[0] for row in rows] == ["site-1", "site-2", "site-3"]
        assert all(float(row[figure]) > least for row in rows)


def demo_on_data(cli, data, *options):
    flows = data / "flows"
    files = "--data", flows / "cic2017-train.csv.xz", "--test", flows / "cic2017-test.csv.xz"
    return json.loads(cli("demo", *files, "--json", *options).stdout)


def test_real_rows_are_learnt_through_the_broker(cli, data):
    scores = demo_on_data(cli, data, "--agents", 3, "--rounds", 15)
    assert (
        scores["accuracy"] > 0.9
        and scores["upload_bytes_per_round"] <= 4 * scores["parameters"] / 3
    )


@pytest.mark.extended
def test_the_default_run_on_real_rows(cli, data):
    scores = demo_on_data(cli, data)
    assert scores["accuracy"] >= 0.985
    assert scores["upload_bytes_per_round"] <= 4 * scores["parameters"] / 3


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_process_is_left_behind(tmp_path, how):
    command = [sys.executable, "-m", "edgedetect", "demo", "--agents", "3", "--rounds", "200"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes) as demo:
        assert any(line.startswith("Training for") for line in demo.stdout)
        family = psutil.Process(demo.pid).children(recursive=True)
        demo.send_signal(how)
        assert "Traceback" not in demo.communicate(timeout=60)[1]
    assert len(family) == 8
    deadline = time.monotonic() + 30
    while any(map(runs, family)):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert how == signal.SIGKILL or not any(tmp_path.iterdir())


def runs(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_data_needs_a_test_file(cli):
    assert "go together" in cli("demo", "--data", "x.csv", status=2).stderr


def test_a_staying_demo_logs_you_in_and_outlasts_a_stopped_agent():
    command = [sys.executable, "-m", "edgedetect", "demo", "--agents=3", "--rounds=1", "--stay"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            said = list(takewhile(lambda line: "the password is" not in line, demo.stdout))
            visitor = build_opener(ProxyHandler({}), HTTPCookieProcessor())
            page = visitor.open(said[-1].split()[-1]).url
            # A node's first incident is not always the first to reach the aggregator.
            for serial in range(1, 20):
                shown = html.unescape(visitor.open(f"{page}incidents/{serial}").read().decode())
                look_up = re.search("<pre>(edgedetect incidents .*)</pre>", shown)[1]
                if look_up.startswith("edgedetect incidents 1 "):
                    break
            listed = subprocess.check_output([sys.executable, "-m", *shlex.split(look_up)])
            assert listed.startswith(b"#1 ")
            agent = next(p for p in psutil.Process(demo.pid).children() if "agent" in p.cmdline())
            agent.kill()
            with pytest.raises(subprocess.TimeoutExpired):
                demo.wait(2)
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
