"""The release's models, run records and measurements give the same results."""

import csv
import json
import re
from decimal import Decimal

import numpy as np
import pytest

import edgedetect
from edgedetect_shared.model.classifier import load_model
from tests.released.recorded import assert_holds


@pytest.mark.parametrize("name", ["live", "cic", "cic-paper"])
def test_a_model_keeps_its_fields_its_digest_and_its_scores(release, name):
    model = load_model(release.file(f"{name}.model"))
    assert_holds(vars(model) | {"digest": model.digest}, release.recorded("models")[name])
    scores = release.recorded_arrays(f"{name}-scores")
    found = model.probabilities(scores["rows"])
    np.testing.assert_allclose(found, scores["probabilities"], atol=1e-4)


@pytest.mark.parametrize("name", ["cic", "cic-paper"])
def test_a_model_of_cic_columns_evaluates_as_it_did(release, cli, name):
    printed = cli("evaluate", release.file(f"{name}.model"), release.file("test.csv"), "--json")
    assert_holds(json.loads(printed.stdout), release.recorded("evaluations")[name])


def test_the_fleets_model_finds_the_attack_that_it_was_taught(release):
    events = edgedetect.scan(release.file("later.pcap"), release.file("live.model"))
    assert_holds(events, [release.recorded("taught")])


def rounds_alike(*cells):
    """Whether two cells are fractions that differ by at most one in their sixth decimal place."""
    are_fractions = all(re.fullmatch(r"\d+\.\d+", cell) for cell in cells)
    return are_fractions and abs(Decimal(cells[0]) - Decimal(cells[1])) <= Decimal("1e-6")


@pytest.mark.parametrize(
    "source", ["files/run.json", "files/costs.json", "files/costs.csv", "aggregator"]
)
def test_a_report_gives_the_same_tables(release, cli, source):
    cli("report", release.path / source, "-o", release.path / "report")
    tables = {
        path.name: list(csv.DictReader(path.read_text().splitlines()))
        for path in release.path.glob("report/*.csv")
    }
    recorded = release.recorded("reports")[source]
    # Python 3.12 made `sum` more exact, so a mean that lies halfway may now round the other way.
    for name, rows in recorded.items():
        for found, row in zip(tables[name], rows, strict=True):
            found |= {key: cell for key, cell in row.items() if rounds_alike(found[key], cell)}
    assert_holds(tables, recorded)


def test_a_saved_measurement_gives_the_same_figures(release, cli):
    files = "--saved", release.file("measurement.json"), "--log", release.file("power.csv")
    found = json.loads(cli("measure", *files, "--json").stdout)
    assert_holds(found, release.recorded("measurement"))
