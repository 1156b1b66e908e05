"""Runs the examples as a user does, two of them on real daemons."""

import csv
import json
import os
import re
import subprocess
import sys

import pytest

import edgedetect
from tests.methods import rules

pytestmark = pytest.mark.slow


def run(script, *arguments, status=0, **options):
    command = [sys.executable, rules.EXAMPLES / script, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == status, result.stderr
    return result.stdout + result.stderr


def accuracies(output):
    return [float(each) for each in re.findall(r"accuracy ([\d.]+)", output)]


@pytest.mark.parametrize("script", ["encrypted_votes.py", "numpy_model.py"])
def test_the_example_learns(table, script):
    assert accuracies(run(script, table))[0] > 0.9


def test_the_aggregation_example_withstands_what_the_mean_does_not(table):
    mean, clipped = accuracies(run("aggregation_rule.py", table))
    assert mean < 0.8 < 0.9 < clipped


def test_a_rule_of_under_30_lines_goes_from_a_script_to_a_report(table, tmp_path):
    source = (rules.EXAMPLES / "compression_rule.py").read_text()
    assert len(source.splitlines()) < 30
    (script := tmp_path / "mine.py").write_text(source)
    assert "results/report.html" in run(script, table, "results", cwd=tmp_path)
    assert "LargestValues" in (tmp_path / "results/report.html").read_text()
    memory, traffic = (
        list(csv.DictReader((tmp_path / "results" / name).read_text().splitlines()))
        for name in ("memory.csv", "traffic.csv")
    )
    clients = [one | other for one, other in zip(memory, traffic, strict=True)]
    simulated = edgedetect.simulate(table, compression=rules.LARGEST, clients=3, rounds=20)
    assert simulated.upload_bytes_per_round == 6 * (simulated.parameters // 20)
    assert len(clients) == 3
    for client in clients:
        assert float(client["worker_peak_bytes"]) > 20e6
        # The signed frame around the payload takes the rest.
        assert 0 < float(client["submission_bytes"]) - simulated.upload_bytes_per_round < 200
    accuracy = edgedetect.evaluate(tmp_path / "results/trained.model", table).scores.accuracy
    assert accuracy == pytest.approx(simulated.scores.accuracy, abs=0.04)


def test_a_script_without_a_guard_is_told_to_add_one(table, tmp_path, monkeypatch):
    source = (rules.EXAMPLES / "compression_rule.py").read_text()
    (script := tmp_path / "mine.py").write_text(source.replace('__name__ == "__main__"', "True"))
    assert "would run the whole script again" in run(script, table, tmp_path / "out", status=1)
    monkeypatch.setattr("sys.argv", [str(script), str(table), str(tmp_path / "out")])
    with pytest.raises(edgedetect.UserError, match="would run the whole script again"):
        edgedetect.simulate(table, compression=f"{script}:LargestValues")


def test_a_faulty_rule_stops_the_daemons_at_once(table, tmp_path):
    options = {"architecture": rules.LOGISTIC, "encryption": "none", "clients": 3, "timeout": 300}
    with pytest.raises(edgedetect.UserError, match=r"Faulty failed in encode \(rules.py") as raised:
        edgedetect.experiment(table, tmp_path, compression=rules.Faulty("raise"), **options)
    assert "300" not in str(raised.value)


@pytest.mark.extended
def test_own_votes_and_half_a_million_parameters_under_paillier_on_daemons(table, tmp_path):
    rule = rules.LEVELS.replace("3", "1")
    series = edgedetect.experiment(
        table, tmp_path, compression=rule, architecture="mlp:660,660", clients=3, rounds=2
    )
    assert series.runs[0].facts["parameters"] > 450_000
    assert all(client["submission_bytes"] > 200_000 for client in series.runs[0].clients)


@pytest.mark.extended
def test_the_pytorch_example_in_the_simulator_and_on_daemons(table, tmp_path, cli):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    install = [tmp_path / "venv/bin/pip", "install", "--no-compile", "--target", tmp_path / "torch"]
    subprocess.run([*install, "torch==2.13.0"], check=True, capture_output=True)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "torch"), "OMP_NUM_THREADS": "1"}
    assert accuracies(run("pytorch_cnn.py", table, env=environment))[0] > 0.9
    options = "--clients", 3, "--rounds", 20, "--encryption", "none", "-o", tmp_path / "out"
    model = "--architecture", f"{rules.EXAMPLES}/pytorch_cnn.py:SmallCnn"
    printed = cli("experiment", "local", table, *options, *model, "--json", env=environment).stdout
    assert json.loads(printed)["runs"][0]["accuracy"] > 0.85


def test_what_a_rule_prints_stays_out_of_the_json(table, tmp_path):
    source = (rules.EXAMPLES / "compression_rule.py").read_text()
    line = "client.residual += update"
    (script := tmp_path / "mine.py").write_text(source.replace(line, f"print('debug'); {line}"))
    options = "--rounds=1", "--clients=3", "--json", f"--compression={script}:LargestValues"
    command = [sys.executable, "-m", "edgedetect", "simulate", table, *options]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "debug" in result.stderr
    assert json.loads(result.stdout)["rows"] > 0
