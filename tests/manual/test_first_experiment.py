import csv

import pytest

from tests.manual.pages import Terminal, blocks

PAGE = "first-experiment.md"


def rows_of(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.slow
def test_the_walk_through(tmp_path, private_network):
    terminal = Terminal(tmp_path)
    printed = terminal.follow(PAGE, "Make some data", "Run it on real daemons")
    (shown,) = blocks(PAGE, "Run it on real daemons", language="text")
    assert shown.splitlines()[0].split() in [line.split() for line in printed.splitlines()]
    assert printed.count("key holder") == len(rows_of(tmp_path / "first/memory.csv")) == 3
    assert (tmp_path / "first/trained.model").exists()

    terminal.follow(PAGE, "Limit the link")
    fast, slow = rows_of(tmp_path / "links/summary.csv")
    assert (fast["method"], slow["method"]) == ("fast", "slow")
    assert min(float(fast["accuracy"]), float(slow["accuracy"])) > 0.9

    assert "Differences from error-feedback" in terminal.follow(PAGE, "Compare methods")
    default, _, floats = rows_of(tmp_path / "rules/summary.csv")
    assert default["runs"] == "3" and float(default["accuracy_sd"]) < 0.1
    assert float(floats["update_bytes"]) == pytest.approx(32 * float(default["update_bytes"]), 0.01)

    header, *examples = blocks(PAGE, language="csv")[0].splitlines()
    buildings, kinds = zip(*(row.split(",", 1) for row in examples), strict=True)
    rows = [f"{building},{kind}" for building in buildings for kind in kinds] * 30
    (tmp_path / "mine.csv").write_text("\n".join([header, *rows]))
    terminal.follow(PAGE, "Use your own table")
    clients = rows_of(tmp_path / "mine/client-scores.csv")
    assert {client["group"] for client in clients} == set(buildings)
    assert not terminal.not_run(PAGE)
