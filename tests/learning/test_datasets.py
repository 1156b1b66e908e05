import gzip
import zipfile

import numpy as np
import pytest
from sklearn import metrics

from edgedetect_agent.features.cic.names import COLUMNS, SPELLINGS
from edgedetect_lab.data import load
from edgedetect_lab.data.labels import standard_class
from edgedetect_lab.data.load import load_dataset
from edgedetect_lab.data.reading import ReadingOptions
from edgedetect_lab.data.scores import Scores
from edgedetect_lab.data.splits import split_rows
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classes import CLASSES
from tests.learning.rows import as_table, as_text, made_up

DATA = made_up(300)
TABLE = as_table(DATA)


def read(tmp_path, text):
    (tmp_path / "day.csv").write_text(text)
    return load_dataset([tmp_path / "day.csv"])


@pytest.mark.parametrize(
    "text",
    [
        as_text(TABLE),
        as_text(TABLE, ";").replace(".", ","),
        as_text(TABLE, ", "),
        as_text([row[::-1] for row in TABLE]).upper(),
        as_text([[f'"{cell}"' for cell in ["id", *row]] for row in TABLE]),
        as_text([[*((*SPELLINGS[name], name)[0] for name in COLUMNS), "label"], *TABLE[1:]]),
        "Tuesday\n\n" + as_text([*TABLE[:100], [""] * 78, TABLE[0], *TABLE[100:]]),
    ],
    ids=["clean", "decimal commas", "spaces", "reversed", "quoted", "2018", "title and gaps"],
)
def test_every_spelling_gives_the_same_rows(tmp_path, text):
    data = read(tmp_path, text)
    np.testing.assert_allclose(data.rows, DATA.rows, rtol=1e-5)
    assert data.labels.tolist() == DATA.labels.tolist()
    assert data.feature_set == "cic2017"


def test_rows_left_out_are_counted_by_reason(tmp_path):
    numbers = TABLE[1][:-1]
    odd = [
        [*numbers, "Heartbleed"],
        [*numbers, ""],
        [""],
        TABLE[0],
        [*numbers, "1", "Bot"],
        numbers,
    ]
    data = read(tmp_path, as_text(TABLE + odd))
    assert len(data) == len(DATA)
    assert data.left_out == {
        "labelled 'Heartbleed'": 1,
        "without a label": 1,
        "empty": 1,
        "repeating the header": 1,
        "longer than the header": 1,
        "cut short": 1,
    }


def test_infinite_and_missing_values_are_kept(tmp_path):
    row = ["Infinity", "NaN", "", "-inf", "N/A", "1e99", *TABLE[1][6:]]
    values = read(tmp_path, as_text([TABLE[0], row])).rows[0, :6]
    np.testing.assert_array_equal(values, [np.inf, np.nan, np.nan, -np.inf, np.nan, np.inf])


@pytest.mark.parametrize(
    ("name", "labels"),
    {
        "Benign": ["BENIGN", "Normal", "DoS Hulk - Attempted"],
        "DoS": ["DoS slowloris", "DoS attacks-SlowHTTPTest"],
        "DDoS": ["DDoS", "DDOS attack-LOIC-UDP"],
        "PortScan": ["Port Scan", "Infiltration - Portscan"],
        "BruteForce": ["SSH-Patator", "FTP-BruteForce", "BruteForce"],
        "WebAttack": ["Web Attack \ufffd Brute Force", "Brute Force -Web", "Brute Force -XSS"],
        "Bot": ["Bot", "Botnet"],
        None: ["Infilteration", "Heartbleed", "No Label", "1"],
    }.items(),
)
def test_label_spellings(name, labels):
    assert {standard_class(label) for label in labels} == {name and CLASSES.index(name)}


def test_folders_and_archives(tmp_path):
    days = tmp_path / "days"
    (days / "week").mkdir(parents=True)
    (days / "a.CSV").write_text(as_text(TABLE[:101]))
    (days / "week" / "b.csv.gz").write_bytes(
        gzip.compress(as_text(TABLE[:1] + TABLE[101:]).encode())
    )
    for stray in ("README.md", "._a.csv", "a.csv.md5"):
        (days / stray).write_text("no table")
    with zipfile.ZipFile(tmp_path / "days.zip", "w") as archive:
        for path in days.rglob("*"):
            archive.write(path, path.relative_to(tmp_path))
    for path in (days, tmp_path / "days.zip"):
        assert load_dataset([path]).labels.tolist() == DATA.labels.tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (as_text([row[:-1] for row in TABLE]), "not clear which column"),
        (as_text([TABLE[0], [*TABLE[1][:-1], "No Label"]]), "1 without a label"),
        (as_text([*TABLE[:3], ["http", *TABLE[3][1:]]]), "line 4: 'http' is not a number"),
    ],
    ids=["no labels", "unlabelled", "text"],
)
def test_unusable_files_are_refused(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_the_row_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(load, "MAX_ROWS", 299)
    with pytest.raises(UserError, match="more than 299 rows"):
        read(tmp_path, as_text(TABLE))


@pytest.mark.parametrize(
    ("name", "by_class", "left_out"),
    [
        ("cic2017-as-published.csv.xz", [6993, 0, 0, 0, 0, 7, 0], 0),
        ("cic2017-resaved.csv", [202, 0, 0, 0, 0, 53, 0], 0),
        ("cic2017-test.csv.xz", [7894, 2508, 199, 296, 1819, 427, 390], 9),
        ("cic2017-corrected.csv.xz", [5000, 15599, 5000, 10000, 6933, 104, 736], 47),
        ("cic2018.csv.xz", [6219, 0, 1730, 0, 0, 928, 0], 0),
        ("cic2018-snake-case.csv.xz", [40, 40, 30, 0, 20, 30, 10], 10),
    ],
)
def test_the_published_files(data, name, by_class, left_out):
    dataset = load_dataset([data / "flows" / name], ReadingOptions(classes="seven"))
    assert np.bincount(dataset.labels, minlength=7).tolist() == by_class
    assert dataset.left_out.total() == left_out


def test_rows_of_two_flow_meters_are_never_pooled(data):
    with pytest.raises(UserError, match="feature set 'cic-corrected', but 'cic2017'"):
        load_dataset([data / "flows/cic2017-resaved.csv", data / "flows/cic2017-corrected.csv.xz"])


@pytest.mark.parametrize("split", ["iid", "dirichlet:0.01", "one-site-per-class"])
@pytest.mark.parametrize("clients", [1, 4, 50, 300])
def test_a_split_gives_each_row_to_one_client_and_each_client_a_row(split, clients):
    shards = split_rows(DATA.labels, clients, split, seed=0)
    assert sorted(np.concatenate(shards)) == list(range(len(DATA)))
    assert len(shards) == clients
    assert all(len(shard) for shard in shards)


def test_splits_are_as_uneven_as_they_say():
    labels = made_up(5_000).labels

    def holdings(split):
        shards = split_rows(labels, 10, split, seed=0)
        return np.array([np.bincount(labels[shard], minlength=7) for shard in shards])

    alone = holdings("one-site-per-class")
    assert np.count_nonzero(alone, axis=0).tolist() == [10, 1, 1, 1, 1, 1, 1]
    assert np.ptp(alone[:, 0]) <= 1
    assert holdings("iid").all()
    assert np.mean(holdings("dirichlet:0.1") == 0) > 0.3


@pytest.mark.parametrize("split", ["dirichlet", "dirichlet:0", "dirichlet:nan", "iid:1", "even"])
def test_an_unknown_split(split):
    with pytest.raises(UserError, match="Unknown split"):
        split_rows(DATA.labels, 3, split, seed=0)


def test_scores_agree_with_scikit_learn():
    random = np.random.default_rng(0)
    labels = random.integers(5, size=500)
    predicted = np.where(random.random(500) < 0.7, labels, random.integers(7, size=500))
    scores, present = Scores.of(labels, predicted), {"labels": range(5)}
    assert scores.accuracy == pytest.approx(metrics.accuracy_score(labels, predicted))
    f1 = metrics.f1_score(labels, predicted, average="macro", **present)
    assert scores.macro_f1 == pytest.approx(f1)
    recall = metrics.recall_score(labels, predicted, average=None, **present)
    assert scores.recall == pytest.approx(dict(zip(CLASSES, recall, strict=False)))
    precision = metrics.precision_score(labels, predicted, average=None, **present)
    assert scores.precision == pytest.approx(dict(zip(CLASSES, precision, strict=False)))
    assert scores.balanced_accuracy == pytest.approx(recall.mean())
    assert scores.false_positive_rate == pytest.approx(np.mean(predicted[labels == 0] != 0))
