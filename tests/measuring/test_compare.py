import csv
import json
import re
from xml.etree import ElementTree

import pytest
from scipy import stats

from edgedetect_lab.report.compared_runs import read_methods
from edgedetect_lab.report.comparison import write_comparison
from edgedetect_lab.runs.record import Evaluation, Point, Run
from edgedetect_shared.errors import UserError


def record(folder, compression, seed, errors, rows=100, **settings):
    path = folder / re.sub(r"\W", "", f"{compression}{settings}") / f"seed-{seed}" / "run.json"
    path.parent.mkdir(parents=True)
    accuracy = 1 - errors / 2 / rows
    curve = [Point(0, {"accuracy": 0.5}), Point(10, {"accuracy": accuracy})]
    settings |= {"compression": compression, "seed": str(seed), "upload bytes per round": 300}
    evaluation = Evaluation("test.csv", [[rows, 0], [errors, rows - errors]], curve, 2 * rows)
    classes = "benign", "attack"
    Run(kind="simulation", settings=settings, classes=classes, evaluation=evaluation).save(path)
    return path


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.slow
def test_means_deviations_tests_and_figures(cli, tmp_path):
    odd = "=$<script>$"
    for seed, errors in enumerate([(2, 20), (4, 24), (6, 30)]):
        record(tmp_path / "a", "sign", seed, errors[0])
        record(tmp_path / "b", odd, seed, errors[1])
    record(tmp_path / "c", "top-k", 0, 5, rows=150)
    result = json.loads(cli("compare", "a", "b", "other rows=c", "--json", cwd=tmp_path).stdout)
    output = tmp_path / "comparison"
    first, second, third = rows_of(output / "summary.csv")
    assert [first[name] for name in ("runs", "accuracy", "accuracy_sd")] == ["3", "0.98", "0.01"]
    assert (second["method"], third["method"], third["accuracy_sd"]) == (
        f"'{odd}",
        "other rows",
        "",
    )
    # Runs on other test rows are shown, but not tested.
    accuracy, _ = result["tests"]
    plain = stats.ttest_rel([0.9, 0.88, 0.85], [0.99, 0.98, 0.97]).pvalue
    assert accuracy["difference"] == pytest.approx(-0.31 / 3)
    assert accuracy["p_value"] == pytest.approx(2 * plain)
    assert rows_of(output / "curves.csv")[1]["update_bytes_so_far"] == "3000"
    page = (output / "report.html").read_text()
    assert "<script>" not in page and "are not tested: other rows" in page
    for name in ("scores-by-round", "scores-by-bytes", "final-scores"):
        assert ElementTree.parse(output / f"{name}.svg").getroot().tag.endswith("svg")
        assert (output / f"{name}.pdf").read_bytes().startswith(b"%PDF")
    write_comparison([tmp_path / "a"], output)
    assert not (output / "tests.csv").exists()
    (output / "final-scores.svg").write_text("retouched")
    with pytest.raises(UserError, match="no earlier report wrote"):
        write_comparison([tmp_path / "a"], output)


def test_methods_are_named_by_what_sets_them_apart(tmp_path):
    for clients in (5, 10):
        record(tmp_path, "sign", 0, 1, clients=clients, rounds=10)
    names = [each.name for each in read_methods([tmp_path, tmp_path])]
    assert names == ["sign, clients 5", "sign, clients 10"]


def test_a_repeated_seed_would_shrink_the_error_bars(tmp_path):
    paths = [record(tmp_path / copy, "sign", 0, 1) for copy in "ab"]
    with pytest.raises(UserError, match="same settings and seed"):
        read_methods(paths)
    assert [each.name for each in read_methods(dict(zip("xy", paths, strict=True)))] == ["x", "y"]
    Run(kind="fleet").save(paths[0])
    with pytest.raises(UserError, match="has no scores"):
        read_methods(paths)
