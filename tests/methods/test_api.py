"""The Python API: the forms of data that it takes, and that it agrees with the commands."""

import json
import subprocess
import sys

import numpy as np
import pandas
import pyarrow as pa
import pytest

import edgedetect
from edgedetect import UserError
from tests.methods import rules


@pytest.fixture(scope="module")
def arrays():
    random = np.random.default_rng(0)
    labels = random.integers(2, size=1_000)
    return random.normal(size=(1_000, 4)) + labels[:, None] * [2, 2, 0, 0], labels


def as_columns(rows, labels):
    return {f"x{n}": column for n, column in enumerate(rows.T, 1)} | {"label": labels}


def test_every_exported_name_exists_and_is_loaded_only_when_used():
    assert all(hasattr(edgedetect, name) for name in edgedetect.__all__)
    script = (
        "import sys, edgedetect; assert 'numpy' not in sys.modules\n"
        "edgedetect.Compression; assert 'edgedetect_lab' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_every_form_of_a_table_gives_the_same_model(arrays, tmp_path):
    frame = pandas.DataFrame(as_columns(*arrays), index=np.arange(1_000)[::-1] * 3)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    forms = [
        str(tmp_path / "rows.csv"),
        arrays,
        as_columns(*arrays),
        frame,
        (frame.drop(columns="label"), frame["label"]),
        [frame[:300], frame[300:]],
        pa.table(as_columns(*arrays)),
    ]
    results = [edgedetect.train(each, epochs=1, test_share=0.3) for each in forms]
    assert len({each.model.digest for each in results}) == 1
    assert results[0].scores.accuracy > 0.85
    assert edgedetect.evaluate(results[0], arrays).scores.rows == 1_000


def test_each_table_of_a_list_can_be_a_client(arrays):
    rows, labels = arrays
    parts = [(rows[start : start + 300], labels[start : start + 300]) for start in (0, 300)]
    result = edgedetect.simulate(parts, split="file", test=(rows[600:], labels[600:]), rounds=10)
    assert [client["client"] for client in result.clients] == ["data-1", "data-2"]
    assert (result.scores.rows, result.scores.accuracy > 0.85) == (400, True)


@pytest.mark.slow
def test_the_command_and_the_function_agree(cli, table):
    options = "--clients", 3, "--rounds", 3, "--set", "momentum=0.5", "--battery", "10,90"
    methods = "--compression", rules.LEVELS, "--aggregate", rules.CLIPPED
    printed = cli("simulate", table, *options, *methods, "--architecture", "mlp:8,8", "--json")
    result = edgedetect.simulate(
        table,
        clients=np.int64(3),
        rounds=3,
        settings={"momentum": 0.5},
        battery=[10, 90],
        compression=rules.LEVELS,
        aggregate=rules.CLIPPED,
        architecture="mlp:8,8",
    )
    assert json.loads(printed.stdout) == result.as_dict()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"round": 3}, "Did you mean rounds"),
        ({"rounds": 0}, "rounds cannot be 0"),
        ({"rounds": "3"}, "rounds cannot be '3'"),
        ({"dropout": float("nan")}, "dropout cannot be nan"),
        ({"clients": 0}, "clients cannot be 0"),
        ({"encryption": "rsa"}, "Use one of none, paillier"),
        ({"encryption": "paillier-3072"}, "Only daemons use the longer key"),
        ({"settings": {"speed": 1}}, "speed"),
        ({"test": "absent.csv"}, "No such file"),
        ({"test": np.ones((3, 4))}, "does not say which column is the label"),
        ({"test": (np.ones((3, 4)), [0, 1])}, "3 rows, and labels of the shape"),
        ({"test": (np.ones(3), [0, 1, 0])}, "need two dimensions"),
        ({"test": (np.ones((2, 3)), [0, 1])}, "test data has no column 'x4'"),
    ],
)
def test_a_wrong_argument_is_named(arrays, options, message):
    with pytest.raises(UserError, match=message):
        edgedetect.simulate(arrays, **options)


def test_saving_spares_a_file_of_another_kind(arrays, tmp_path):
    (notes := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="is not an EdgeDetect model"):
        edgedetect.train(arrays, epochs=1).save(notes)
    assert notes.read_text() == "mine"


@pytest.mark.slow
def test_results_in_memory_become_reports(arrays, tmp_path):
    runs = {
        name: [edgedetect.simulate(arrays, compression=rule, rounds=2, seed=n) for n in range(2)]
        for name, rule in {"all": rules.Floats, "signs": "sign"}.items()
    }
    assert "Floats" in edgedetect.report(runs["all"][0], tmp_path / "one").read_text()
    comparison = edgedetect.compare(runs, tmp_path / "two")
    assert [row["method"] for row in comparison.summary] == ["all", "signs"]
    assert comparison.report.exists()


def test_binned_columns_of_a_frame_are_read_as_text(arrays):
    frame = pandas.DataFrame(as_columns(*arrays))
    frame["x1"] = pandas.cut(frame["x1"], [-1, 1, 3])
    as_text = frame.assign(x1=[None if pandas.isna(each) else str(each) for each in frame["x1"]])
    binned, text = (edgedetect.train(each, epochs=1).model for each in (frame, as_text))
    assert binned.digest == text.digest


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"encryption": "paillier-3072"}, "Only daemons use the longer key"),
        ({"methods": {"compression": "sign"}}, "takes a list of dictionaries"),
        ({"timeout": 5}, "has no timeout"),
        ({"simulated": "no"}, "simulated cannot be 'no'"),
        ({"labels": np.ones(3)}, "labels takes the paths of label files"),
        ({"labels": [0, 1]}, "labels takes the paths of label files"),
    ],
)
def test_a_wrong_argument_of_an_experiment_is_named(arrays, tmp_path, options, message):
    with pytest.raises(UserError, match=message):
        edgedetect.experiment(arrays, tmp_path / "out", **{"simulated": True} | options)


def test_a_result_of_the_wrong_kind_is_named(arrays, tmp_path):
    trained = edgedetect.train(arrays, epochs=1)
    for function in (edgedetect.report, edgedetect.compare):
        with pytest.raises(UserError, match="and not a TrainingResult"):
            function(trained, tmp_path)
    with pytest.raises(UserError, match="model takes a path"):
        edgedetect.evaluate(trained.scores, arrays)


def test_the_settings_of_a_method_are_added_to_those_of_the_series(arrays, tmp_path):
    shared = {"rounds": 2, "settings": {"local_steps": 2, "momentum": 0.1}}
    methods = [{"settings": {"momentum": 0.5}}]
    series = edgedetect.experiment(
        arrays, tmp_path / "a", simulated=True, methods=methods, **shared
    )
    alone = edgedetect.simulate(arrays, rounds=2, settings={"local_steps": 2, "momentum": 0.5})
    assert series.runs[0].scores == alone.scores
    assert edgedetect.report(series, tmp_path / "b").exists()


def test_a_series_refuses_its_last_method_before_it_runs_the_first(arrays, tmp_path):
    methods = [{"aggregate": "mean"}, {"aggregate": "multi-krum"}]
    with pytest.raises(UserError, match="needs 4 clients"):
        edgedetect.experiment(arrays, tmp_path, methods=methods, clients=3, simulated=True)
    assert not list(tmp_path.iterdir())


def test_natural_clients_are_counted_before_their_groups_are_checked(arrays, tmp_path):
    table = as_columns(*arrays) | {"site": [f"site {n % 12}" for n in range(1_000)]}
    options = {"split": "column:site", "aggregate": "median", "group_size": 20}
    with pytest.raises(UserError, match="there may be only 12"):
        edgedetect.experiment(table, tmp_path, encryption="none", **options)


@pytest.mark.slow
def test_a_rule_in_groups_can_be_compared_with_the_mean(arrays, tmp_path):
    methods = [{"aggregate": "mean"}, {"aggregate": "median"}]
    options = {"group_size": 2, "rounds": 1, "simulated": True}
    series = edgedetect.experiment(arrays, tmp_path, methods=methods, **options)
    assert ["group size 2" in run.method for run in series.runs] == [False, True]
