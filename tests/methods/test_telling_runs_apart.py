"""A comparison averages only runs that differ in nothing but their seed."""

import linecache
import re

import numpy as np
import pytest

import edgedetect
from edgedetect_lab.report.compared_runs import read_methods

RULE = """
import numpy as np
import edgedetect

class Mine(edgedetect.Compression):
    def encode(self, update, client, this_round):
        return (update * {factor}).tobytes()

    def decode(self, payload, this_round):
        return np.frombuffer(payload, np.float32)
"""


def made_up(seed=0):
    random = np.random.default_rng(seed)
    kinds = random.integers(3, size=300)
    columns = {name: random.normal(kinds) for name in ("size", "rate")}
    return columns | {"label": np.array(["normal", "scan", "flood"])[kinds]}


def simulate(seed, data=None, **options):
    return edgedetect.simulate(data or made_up(), clients=3, rounds=1, seed=seed, **options)


@pytest.fixture
def methods(tmp_path):
    def names_and_sizes(*results, name=""):
        paths = [tmp_path / f"{number}.json" for number in range(len(results))]
        for result, path in zip(results, paths, strict=True):
            result.record.save(path)
        found = read_methods([(name, path) for path in paths])
        return [(re.sub(r"\b[0-9a-f]{8}\b", "X", each.name), len(each.runs)) for each in found]

    return names_and_sizes


def test_seeds_of_one_method_stay_together(methods):
    runs = simulate(0), simulate(1), simulate(2, test_share=0.2, test_split="random")
    assert methods(*runs) == [("error-feedback", 3)]


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"drop": ["rate"]}, "drop rate"),
        ({"classes": "binary"}, "classes binary"),
        ({"test_share": 0.5}, "test share 0.5"),
        ({"test": made_up(1)}, "test test data"),
    ],
)
def test_a_table_that_is_read_in_another_way_is_another_method(methods, options, name):
    found = methods(simulate(0), simulate(1, **options))
    assert found == [("error-feedback", 1), (f"error-feedback, {name}", 1)]


def test_tables_of_one_name_are_told_apart_unless_the_user_names_them_alike(methods):
    runs = simulate(0), simulate(1, made_up(1))
    assert methods(*runs) == [("error-feedback, data checksum X", 1)] * 2
    assert methods(*runs, name="folds") == [("folds", 2)]


def test_an_edited_rule_is_another_method(methods, tmp_path):
    file, runs = tmp_path / "mine.py", []
    for seed, factor in enumerate((1, 1, 2)):
        file.write_text(RULE.format(factor=factor))
        runs.append(simulate(seed, compression=f"{file}:Mine"))
    assert methods(*runs) == [("Mine, code checksum X", 2), ("Mine, code checksum X", 1)]


def test_a_rule_that_is_edited_in_a_notebook_is_another_method(methods, monkeypatch):
    runs = []
    for seed, factor in enumerate((1, 1, 2)):
        # This is how IPython runs a cell and remembers its text.
        cell, text, names = f"<cell-{seed}>", RULE.format(factor=factor), {"__name__": "notebook"}
        monkeypatch.setitem(linecache.cache, cell, (0, None, text.splitlines(True), cell))
        exec(compile(text, cell, "exec"), names)
        runs.append(simulate(seed, compression=names["Mine"]()))
    assert [size for _, size in methods(*runs)] == [2, 1]


@pytest.mark.slow
def test_a_series_compares_two_versions_of_a_class(tmp_path):
    for factor in (1, 2):
        (tmp_path / f"v{factor}.py").write_text(RULE.format(factor=factor))
    versions = [{"compression": f"{tmp_path}/v{factor}.py:Mine"} for factor in (1, 2)]
    series = edgedetect.experiment(
        made_up(), tmp_path / "out", methods=versions, seeds=[0, 1], rounds=1, simulated=True
    )
    assert [row["runs"] for row in series.comparison.summary] == [2, 2]
    named = edgedetect.compare({"both": series}, tmp_path / "named")
    assert [row["runs"] for row in named.summary] == [2, 2]
