import distributed
import numpy as np
import pytest

from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_lab.study.classifiers import CLASSIFIERS
from edgedetect_lab.study.leakage import leakage, psnr
from edgedetect_lab.study.plan import TABLES
from edgedetect_lab.study.runner import Study, load_seven_classes
from edgedetect_lab.study.tables import ScoreTable, SignificanceTable, TrialPair
from edgedetect_lab.study.trials import (
    BenignOrAttack,
    Federated,
    WithoutPortAndWindow,
    WithoutRepeats,
)
from tests.learning.rows import as_table, as_text, made_up

TRIAL = Federated(Scenario(clients=3, rounds=30))
TABLE = ScoreTable(
    "Small",
    ("accuracy", "rounds", "bytes", "parameters"),
    {"long": TRIAL, "short": Federated(Scenario(rounds=1)), "cut": WithoutPortAndWindow(TRIAL)},
    seeds=2,
)


def test_a_study_resumes_and_reports(flows, tmp_path):
    Study(*flows, [TABLE], tmp_path, seeds=1).run(workers=2)
    study = Study(*flows, [TABLE], tmp_path)
    assert [seed for _, seed in study.pending()] == [1, 1, 1]
    study.run()
    assert not study.pending()
    assert len(Study(flows[0], made_up(50), [TABLE], tmp_path).pending()) == 6
    long, short, _ = study.write_report().read_text().splitlines()[-3:]
    assert long.startswith("| long | 0.9")
    assert "| never | never |" in short


def test_results_of_other_code_are_not_reused(flows, tmp_path, monkeypatch):
    monkeypatch.setattr("edgedetect_shared.__path__", [str(tmp_path)])
    (tmp_path / "rule.py").write_text("STEP = 1")
    Study(*flows, [TABLE], tmp_path, seeds=1).run()
    assert not Study(*flows, [TABLE], tmp_path, seeds=1).pending()
    (tmp_path / "rule.py").write_text("STEP = 2")
    assert len(Study(*flows, [TABLE], tmp_path, seeds=1).pending()) == 3


@pytest.mark.slow
def test_a_dask_cluster_gives_the_same_figures(flows, tmp_path):
    options = {"n_workers": 1, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(protocol="tcp", host="127.0.0.1", **options) as cluster:
        study = Study(*flows, [TABLE], tmp_path, seeds=1)
        study.run(dask=cluster.scheduler_address)
    assert study.results(TABLE)[TRIAL][0]["accuracy"] == TRIAL.run(*flows, 0)["accuracy"]


def test_the_port_and_window_columns_are_really_gone():
    data = made_up(1_000)
    data.rows[:] = 0
    data.rows[:, [0, 65, 66]] = 10.0 ** data.labels[:, None]
    assert TRIAL.run(data, data, 0)["accuracy"] > 0.95
    assert WithoutPortAndWindow(TRIAL).run(data, data, 0)["accuracy"] < 0.6


def test_repeats_of_training_rows_are_not_scored():
    train, test = made_up(1_000), made_up(200, seed=5)
    test.rows[:150], test.labels[:150] = train.rows[:150], (train.labels[:150] + 1) % 7
    figures = WithoutRepeats(TRIAL).run(train, test, 0)
    assert figures["repeats"] == 0.75
    assert figures["accuracy"] > 0.7


def test_an_attack_outside_the_seven_classes_is_scored(files, tmp_path):
    table = as_table(made_up(200, seed=2))
    benign = [row for row in table if row[-1] == "BENIGN"]
    for row in benign[:50]:
        row[-1] = "Heartbleed"
    (path := tmp_path / "test.csv").write_text(as_text(table))
    train, test = load_seven_classes(files[:1], path)
    assert len(test) == 200
    figures = TRIAL.run(train, test, 0)
    assert 0.65 < figures["accuracy"] <= 0.75
    assert figures["known_macro_f1"] > figures["macro_f1"] + 0.05
    assert BenignOrAttack(TRIAL).run(train, test, 0)["Attack"] < 0.7


def test_a_federation_learns_the_binary_task(flows):
    figures = BenignOrAttack(TRIAL).run(*flows, 0)
    assert min(figures["Benign"], figures["Attack"]) > 0.9
    assert "Bot" not in figures


def test_the_report_tests_differences_over_the_seeds(flows, tmp_path):
    short = Federated(Scenario(clients=3, rounds=1))
    rows = {"more rounds": TrialPair(TRIAL, short), "itself": TrialPair(short, short)}
    study = Study(*flows, [SignificanceTable("Tests", rows, seeds=4)], tmp_path)
    assert len(study.pending()) == 8
    study.run()
    *_, longer, same, _, caveat = study.write_report().read_text().splitlines()
    assert longer.startswith("| more rounds | macro F1 | 4 | +0.")
    assert "p = 0.00" in longer or "p < 0.001" in longer
    assert same.endswith("| +0.0000 in every seed |")
    assert "paired t-test" in caveat


def test_an_error_of_a_tenth_of_each_range_is_20_decibels():
    truth = np.array([[0, 5, 7], [10, 205, 7]])
    assert psnr(truth + np.array([1, -20, 3]), truth) == pytest.approx(20)


def test_the_plan_is_valid_and_has_every_classifier():
    assert CLASSIFIERS.keys() <= TABLES["central"].rows.keys()
    for table in TABLES.values():
        assert all(each.scenario.settings() for each in table.trials if isinstance(each, Federated))


@pytest.mark.slow
def test_a_float_update_leaks_most_and_privacy_stops_it(flows):
    floats, votes, total = (leakage(flows[0], view, None, 0) for view in ("float", "votes", "sum"))
    private = leakage(flows[0], "float", 8, 0)
    assert floats["rebuilt"] > votes["rebuilt"] > total["rebuilt"]
    assert floats["rebuilt"] > 0.7 > 0.05 > private["rebuilt"]
    assert floats["psnr"] > votes["psnr"] > total["psnr"]
    assert private["psnr"] == pytest.approx(private["blind_psnr"], abs=0.3)
    assert votes["membership"] > total["membership"] > 0.55 > private["membership"]
