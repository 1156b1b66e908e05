"""No row vanishes from a score, a test part is cut as it says, and no setting is ignored."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics

from edgedetect_lab.central import train_centrally
from edgedetect_lab.data.duplicates import seen_in_training
from edgedetect_lab.data.hold_out import HoldOut, Parts, load_parts
from edgedetect_lab.data.load import load_dataset
from edgedetect_lab.data.reading import ReadingOptions
from edgedetect_lab.data.scores import Scores, score
from edgedetect_lab.report.page import write_report
from edgedetect_lab.runs import curve
from edgedetect_lab.runs.simulated import simulate_and_record
from edgedetect_lab.simulation.run import simulate
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_shared.errors import UserError
from edgedetect_shared.learning import TrainingSettings
from edgedetect_shared.learning.compression import COMPRESSIONS
from tests.learning.rows import as_table, as_text, made_up


def relabelled(path, data, attack):
    header, *rows = as_table(data)
    rows = [row if row[-1] == "BENIGN" else [*row[:-1], attack] for row in rows]
    path.write_text(as_text([header, *rows, [*rows[0][:-1], ""]]))
    return path


def test_an_unknown_attack_is_scored_as_an_attack(cli, flows, tmp_path):
    model, test = train_centrally(flows[0].take(np.arange(300)), epochs=1), made_up(400, seed=3)
    model.save(tmp_path / "model")
    path = relabelled(tmp_path / "new.csv", test, "DrDoS_LDAP")
    scores = json.loads(cli("evaluate", tmp_path / "model", path, "--json").stdout)
    truth, called = test.labels > 0, model.predict(test.rows) > 0
    assert (scores["rows"], scores["rows_left_out"]) == (400, 1)
    assert scores["unknown_attacks"] == truth.sum()
    assert scores["accuracy"] == pytest.approx(np.mean(truth == called))
    assert scores["macro_f1"] == pytest.approx(metrics.f1_score(truth, called, average="macro"))
    assert scores["recall"]["Unknown attack"] == pytest.approx(called[truth].mean())


def test_a_few_stray_attacks_count_as_rows_but_not_as_a_class():
    labels = np.array([0] * 99 + [1] * 200 + [7])
    scores = Scores.of(labels, np.where(labels == 7, 0, labels))
    assert (scores.accuracy, scores.unknown_attacks) == (pytest.approx(299 / 300), 1)
    assert scores.recall == {"Benign": 1, "DoS": 1}
    assert scores.precision["Benign"] == 0.99


def test_cic_columns_with_other_classes_train_on_those(tmp_path):
    data = load_dataset([relabelled(tmp_path / "day.csv", made_up(400), "Attack")])
    assert (len(data), data.classes) == (400, ("BENIGN", "Attack"))
    with pytest.raises(UserError, match="of one class"):
        simulate(data.take(data.labels == 0), data, Scenario(rounds=1))


def test_auc_agrees_with_scikit_learn(flows):
    model = simulate(*flows, Scenario(rounds=2)).model
    chances = model.probabilities(flows[1].rows)
    expected = metrics.roc_auc_score(flows[1].labels, chances, multi_class="ovr")
    assert score(model, flows[1]).auc == pytest.approx(expected)


def test_the_report_gives_the_runs_own_scores(flows, tmp_path, monkeypatch):
    monkeypatch.setattr(curve, "MAX_ROWS", 50)
    outcome, run = simulate_and_record(Parts(*flows, "test"), Scenario(rounds=4), lambda: None)
    assert run.evaluation.curve[-1].scores["macro F1"] == outcome.scores.macro_f1
    run.evaluation.curve[-1].scores["accuracy"] = 0.123  # As a released record's sample may say.
    page = write_report(run, tmp_path).read_text()
    shown = f"{100 * outcome.scores.accuracy:.2f}".rstrip("0")
    assert f"<b>{shown}%</b><span>accuracy" in page


@pytest.mark.parametrize("rule", COMPRESSIONS)
def test_a_setting_changes_the_model_or_is_refused(rule):
    data = made_up(1_000)
    scenario = Scenario(clients=2, split="one-site-per-class", rounds=5, compression=rule)
    scenario = replace(scenario, changes=("settling_rounds=3", "local_steps=3"))
    usual = simulate(data, data, scenario).model.digest
    for name in set(TrainingSettings.__struct_fields__) - {
        "compression",
        "privacy",
        "local_epochs",
    }:
        value = getattr(scenario.settings(), name)
        change = f"{name}={value + 1 if isinstance(value, int) else value / 10 or 0.5}"
        try:
            changed = simulate(data, data, replace(scenario, changes=(*scenario.changes, change)))
        except UserError as error:
            assert f"{name} has no effect" in str(error)
        else:
            assert changed.model.digest != usual, name


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encryption": "paillier", "aggregate": "median"}, "each client's update singly"),
        ({"group_size": 3}, "--group-size has no effect"),
        ({"aggregate": "trimmed-mean", "group_size": 3}, "needs 12 clients"),
        ({"epsilon": 8, "changes": ("batch_rows=8",)}, "batch_rows has no effect"),
        ({"compression": "sign", "changes": ("rule=top-k",)}, "two rules"),
    ],
)
def test_options_that_would_do_nothing_are_refused(flows, options, message):
    with pytest.raises(UserError, match=message):
        simulate(*flows, Scenario(**options))


def test_duplicates_are_counted_with_and_without_timing():
    train, test = made_up(50), made_up(4, seed=9)
    test.rows[:3] = train.rows[:3]
    test.rows[1, train.columns.index("Flow IAT Mean")] += 1
    test.rows[2, train.columns.index("Total Fwd Packets")] += 1
    assert seen_in_training(train, test).tolist() == [True, False, False, False]
    assert seen_in_training(train, test, ignore_timing=True).tolist() == [True, True, False, False]


@pytest.fixture
def sites(tmp_path):
    """Four sites in a file each. The last one labels everything the other way round."""
    random = np.random.default_rng(0)
    for site in range(4):
        rows = [["when", "site", "day of month", "size", "label"]]
        for day, attack in random.integers((1, 0), (21, 2), (200, 2)):
            size, label = 100 * attack + random.random(), attack ^ (site == 3)
            rows.append([f"{day}/3/2024 9:00", f"s{site}", str(day), f"{size:.5f}", str(label)])
        (tmp_path / f"s{site}.csv").write_text(as_text(rows))
    return tmp_path


def test_a_test_part_by_time_is_the_latest(sites):
    train, test, *_ = load_parts([sites], HoldOut(split="time"), ReadingOptions(), 0)
    day = train.columns.index("day of month")
    assert train.rows[:, day].max() == 16 < test.rows[:, day].min()


@pytest.mark.parametrize("split", ["file", "column:Site"])
def test_a_test_part_by_group_shares_no_group(sites, split):
    train, test, *_ = load_parts([sites], HoldOut(split=split), ReadingOptions(), 0)
    assert (len(train), len(test)) == (600, 200)
    assert not train.groups[split].members().keys() & test.groups[split].members().keys()


def test_a_random_test_part_keeps_the_class_mix_and_every_row(sites):
    whole = load_dataset([sites])
    train, test, *_ = load_parts([sites], HoldOut(share=0.25), ReadingOptions(), 0)
    assert test.class_counts() == [round(count / 4) for count in whole.class_counts()]
    assert sorted([*train.rows[:, -1], *test.rows[:, -1]]) == sorted(whole.rows[:, -1])


@pytest.mark.parametrize("split", ["file --drop site", "column:site"])
def test_natural_clients_are_scored_on_their_own_rows(cli, sites, split):
    result = cli("simulate", ".", "--rounds=30", "--json", "--split", *split.split(), cwd=sites)
    scores = json.loads(result.stdout)
    clients = scores["clients"]
    assert [client["client"].removesuffix(".csv") for client in clients] == ["s0", "s1", "s2", "s3"]
    assert [round(client["accuracy"]) for client in clients] == [1, 1, 1, 0]
    assert sum(client["test_rows"] for client in clients) == scores["rows"] == 160


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--split file --clients 3", "the training rows have 4"),
        ("--split column:town", "no column 'town'"),
        ("--split file --smote", "would not keep their own"),
        ("--test-split latest", "Unknown test split"),
        ("--test s0.csv --test-split time", "Leave out --test-split"),
    ],
)
def test_a_mistaken_split_gets_one_message(cli, sites, options, message):
    assert message in cli("simulate", ".", *options.split(), status=2, cwd=sites).stderr
