import base64
import csv
import json
import os
import re

import pytest

from edgedetect_lab.experiment.plan import PLAN_FILE
from edgedetect_lab.runs.record import Run

START = 1_800_000_000


def table(folder, name):
    with (folder / f"{name}.csv").open() as file:
        return list(csv.DictReader(file))


def rounds(node, **more):
    """Ten rounds of ten seconds, which begin with four of training."""
    return [
        {"node": node, "step": step + 1, "round_start": START + 10 * step, "round_seconds": 10}
        | {"train_start": START + 10 * step, "train_seconds": 4, "wait_seconds": 6}
        | {"worker_peak_bytes": 1000 * step, "wire_bytes_sent": 100 * (step % 2), **more}
        for step in range(10)
    ]


def test_a_plain_report_shows_the_last_simulation(cli, data, tmp_path):
    here = {"cwd": tmp_path, "env": os.environ | {"XDG_STATE_HOME": str(tmp_path)}}
    assert "No demo or simulation" in cli("report", status=2, **here).stderr
    rows = data / "flows/cic2017-test.csv.xz"
    scores = json.loads(
        cli("simulate", rows, "--test", rows, "--rounds=8", "--json", **here).stdout
    )
    Run(kind="demo", costs=rounds("earlier")).save(tmp_path / "run.json")
    cli("report", "run.json", **here)
    page = (tmp_path / cli("report", **here).stdout.strip()).read_text()
    curve, confusion = (
        table(tmp_path / "report", name) for name in ("learning-curve", "confusion")
    )
    assert [int(row["step"]) for row in curve] == list(range(9))
    assert float(curve[-1]["macro F1"]) == pytest.approx(scores["macro_f1"], abs=1e-3)
    right = sum(int(row[row["true class"]]) for row in confusion[:-1])
    assert confusion[-1]["true class"] == "Unknown attack"
    right += scores["unknown_attacks"] - int(confusion[-1]["Benign"])
    assert right / scores["rows"] == pytest.approx(scores["accuracy"])
    assert "share one process" in page and not (tmp_path / "report/memory.csv").exists()
    links = re.findall(r'(?:href|src)="([^"]*)"', page)
    assert all(link.startswith("data:text/csv;base64,") for link in links)
    assert (
        base64.b64decode(links[0].split(",")[1])
        == (tmp_path / "report/learning-curve.csv").read_bytes()
    )


def test_energy_comes_from_a_sensor_or_a_log_or_not_at_all(cli, tmp_path):
    sensed = rounds("pmic", joules=30, power_step_seconds=0.2, power_estimated=1)
    Run(kind="fleet", costs=rounds("logged") + rounds("bare") + sensed).save(tmp_path / "run.json")
    readings = (f"{START + n / 100},{5 if n % 1000 <= 400 else 2}\n" for n in range(10_001))
    (log := tmp_path / "power.csv").write_text("time,watts\n" + "".join(readings))
    cli("report", tmp_path, "--power-log", f"logged={log}", "-o", tmp_path / "page.html")
    found = {
        (row["node"], row["phase"]): (
            row["joules"] and round(float(row["joules"]), 1),
            row["basis"],
        )
        for row in table(tmp_path / "page-tables", "energy")
    }
    assert found == {
        ("bare", "whole round"): ("", "unavailable"),
        ("logged", "whole round"): (32, "measured"),
        ("logged", "training"): (20, "measured"),
        ("logged", "waiting"): (12, "measured"),
        ("pmic", "whole round"): (30, "estimated"),
    }
    assert "bare, logged" in cli("report", tmp_path, "--power-log", f"x={log}", status=2).stderr


def test_text_stays_text_and_an_exported_table_reads_back(cli, tmp_path):
    name = '=1+<script>alert("x")</script>'
    Run(kind=name, costs=rounds(name), settings={name: name}).save(tmp_path / "run.json")
    cli("report", tmp_path, "-o", tmp_path / "first")
    assert "<script" not in (tmp_path / "first/report.html").read_text()
    cli("report", tmp_path / "first/costs.csv", "-o", tmp_path / "second")
    for folder in (tmp_path / "first", tmp_path / "second"):
        (memory,), (traffic,) = table(folder, "memory"), table(folder, "traffic")
        assert (memory["node"], float(memory["worker_peak_bytes"])) == (f"'{name}", 9000)
        assert (float(traffic["wire_bytes_sent"]), traffic["upload_seconds"]) == (50, "")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"version": 2}', "Upgrade"),
        ('{"version": 1, "costs": [', "damaged"),
        ("a,b", "report needs"),
    ],
)
def test_what_is_no_run(cli, tmp_path, content, cause):
    (tmp_path / "run.json").write_text(content)
    assert cause in cli("report", tmp_path, status=2).stderr


def test_preparing_again_changes_nothing_and_spares_results(cli, data, tmp_path):
    rows = data / "flows/cic2017-test.csv.xz"
    command = "experiment", "prepare", rows, "--test", rows, "-o", tmp_path, "--node=a", "--node=b"
    assert "3 clients" in cli(*command, status=2).stderr
    assert "cannot be a name" in cli(*command, "--node=../c", status=2).stderr
    command = *command, "--node=c", "--split=one-site-per-class", "--json"
    assert [json.loads(cli(*command).stdout)["changed"] for _ in "12"] == [True, False]
    shards = json.loads((tmp_path / PLAN_FILE).read_text())["shards"].values()
    assert [sum(map(bool, counts)) for counts in zip(*shards, strict=True)] == [3, *[1] * 6]
    Run(kind="experiment").save(tmp_path / "run.json")
    assert "another experiment" in cli(*command, "--seed=1", status=2).stderr
