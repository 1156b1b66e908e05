"""What the default settings must reach on CIC-IDS2017. `pytest -s` prints the figures."""

import json
import lzma
import os
import subprocess
import sys
from collections import Counter
from statistics import mean

import numpy as np
import pytest

from edgedetect_agent.detectors.interface import Surroundings
from edgedetect_agent.pipeline.cic_files import cic_rows
from edgedetect_agent.pipeline.offline import scan_captures
from edgedetect_lab.central import train_centrally
from edgedetect_lab.simulation.run import simulate
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_lab.starter.captures import read_manifest
from edgedetect_lab.starter.judge import judge
from edgedetect_lab.study.plan import TABLES
from edgedetect_lab.study.runner import load_seven_classes
from edgedetect_shared.model.classes import BENIGN, CLASSES

# The rows of each label in all of CIC-IDS2017.
NATURAL_MIX = {
    "BENIGN": 2_273_097,
    "DoS Hulk": 231_073,
    "PortScan": 158_930,
    "DDoS": 128_027,
    "DoS GoldenEye": 10_293,
    "FTP-Patator": 7_938,
    "SSH-Patator": 5_897,
    "DoS slowloris": 5_796,
    "DoS Slowhttptest": 5_499,
    "Web Attack": 2_180,
    "Bot": 1_966,
}
# For each row of the study's table, the least mean over five seeds. `recall` is every class's.
TARGETS = {
    "50 clients, IID": {"accuracy": 0.993, "macro_f1": 0.985},
    "50 clients, Dirichlet 0.1": {"accuracy": 0.988, "macro_f1": 0.975},
    "10 clients, each attack at one": {"recall": 0.93, "worst recall": 0.90},
    "the same, 30% missing": {"recall": 0.85},
    "the same, the Bot site leaves": {"recall": 0.85},
    "the same, the DDoS site leaves": {"recall": 0.85},
    "the same, the Bot site is wiped": {"recall": 0.85},
    "50 clients, Dirichlet 0.5, 30% missing": {"accuracy": 0.985},
    "20 clients, Dirichlet 0.5, 5% flip": {"accuracy": 0.985},
    "20 clients, Dirichlet 0.5, 20% flip": {"accuracy": 0.97},
    "500 clients, IID": {"accuracy": 0.99},
}


@pytest.fixture(scope="module")
def paths(data):
    return data / "flows/cic2017-train.csv.xz", data / "flows/cic2017-test.csv.xz"


@pytest.fixture(scope="module")
def cic(paths):
    return load_seven_classes(paths[:1], paths[1])


@pytest.mark.extended
@pytest.mark.parametrize("case", TARGETS)
def test_the_default_settings_reach(cic, case):
    runs = [TABLES["learning"].rows[case].run(*cic, seed) for seed in range(5)]
    figures = {name: mean(run[name] for run in runs) for name in ("accuracy", "macro_f1")}
    figures["recall"] = min(mean(run[name] for run in runs) for name in CLASSES)
    figures["worst recall"] = min(run["least_recall"] for run in runs)
    print(case, figures)
    assert all(figures[name] >= least for name, least in TARGETS[case].items()), figures


@pytest.mark.slow
def test_every_class_survives_at_one_site_with_dropouts(cic):
    scores = simulate(*cic, Scenario(split="one-site-per-class", dropout=0.3)).scores
    assert min(scores.recall.values()) >= 0.9


@pytest.mark.slow
def test_the_default_makes_under_half_the_errors_of_the_papers_recipe(cic):
    ours, papers = (simulate(*cic, Scenario(recipe=name)).scores for name in ("default", "paper"))
    assert papers.accuracy > 0.9
    assert 1 - ours.accuracy <= (1 - papers.accuracy) / 2


@pytest.mark.slow
def test_the_default_model_holds_in_the_natural_class_mix(cli, paths, tmp_path):
    header, *lines = lzma.decompress(paths[1].read_bytes()).decode().splitlines()
    mixed = [header]
    for label, count in NATURAL_MIX.items():
        own = [line for line in lines if line.rpartition(",")[2].startswith(label)]
        mixed += [own[index] for index in np.arange(count // 40) % len(own)]
    (tmp_path / "natural.csv").write_text("\n".join(mixed))
    scores = json.loads(
        cli("simulate", paths[0], "--test", tmp_path / "natural.csv", "--json").stdout
    )
    print(scores)
    assert scores["accuracy"] >= 0.99


@pytest.mark.extended
@pytest.mark.parametrize("command", ["train", "train --recipe=paper", "simulate"])
def test_as_many_rows_as_the_whole_data_set_train_within_two_gigabytes(paths, tmp_path, command):
    days = tmp_path / "days"
    days.mkdir()
    (days / "0.csv").write_bytes(lzma.decompress(paths[0].read_bytes()))
    for number in range(1, 53):
        (days / f"{number}.csv").symlink_to("0.csv")
    arguments = [*command.split(), days, "-o", tmp_path / "model"]
    if command == "simulate":
        arguments += ["--test", paths[1]]
    with subprocess.Popen([sys.executable, "-m", "edgedetect", *arguments]) as process:
        _, status, usage = os.wait4(process.pid, 0)
    print(f"{command}: {usage.ru_maxrss >> 10} MB, {usage.ru_utime + usage.ru_stime:.0f} CPU s")
    assert status == 0
    assert usage.ru_maxrss * 1024 < 2e9


@pytest.mark.extended
@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_model_of_this_data_set_fails_on_other_networks_as_the_docs_say(cic, data, recipe):
    model, counts = train_centrally(cic[0], recipe), Counter()
    for capture in read_manifest(data / "captures/manifest.csv"):
        raised = [incident for _, incident in scan_captures([capture.path], Surroundings(model))]
        if capture.label == BENIGN:
            flagged = any(model.predict(rows).any() for _, rows in cic_rows(capture.path))
            counts.update(benign=1, flagged=int(flagged), alarmed=int(bool(raised)))
        else:
            found = judge(raised, CLASSES[capture.label], capture.attacker, capture.victim)
            counts.update(attacks=1, named=int(found.named), right_class=int(found.right_class))
    print(recipe, dict(counts))
    assert 0 < counts["named"] < counts["attacks"] / 2
