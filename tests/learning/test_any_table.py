"""A researcher's own table: its forms, its label, and the columns that give the answer away."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier

from edgedetect_lab.central import train_centrally
from edgedetect_lab.data import table_files
from edgedetect_lab.data.hold_out import HoldOut, load_parts
from edgedetect_lab.data.load import load_dataset
from edgedetect_lab.data.reading import ReadingOptions
from edgedetect_lab.data.scores import score
from edgedetect_lab.simulation.run import simulate
from edgedetect_lab.simulation.scenario import Scenario
from edgedetect_shared.errors import UserError
from tests.learning import rows as cic
from tests.learning.rows import as_text

ROWS = 600
KINDS = np.array(["normal", "flood", "scan"])


def own_columns(seed=0):
    """A flood shows in a tiny number alone, and a scan in a text column alone."""
    random = np.random.default_rng(seed)
    kinds = random.integers(3, size=ROWS)
    return {
        "gap": (random.uniform(1, 2, ROWS) * np.where(kinds == 1, 1e-4, 3e-4)).round(7),
        "bytes": random.integers(40, 999, ROWS),
        "state": np.where(kinds == 2, "REJ", random.choice(["SF", "RSTO"], ROWS)),
        "label": KINDS[kinds],
    }


def lines(columns):
    return [list(columns), *(list(map(str, row)) for row in zip(*columns.values(), strict=True))]


def read(tmp_path, text, like=None, **reading):
    (tmp_path / "table.csv").write_text(text if isinstance(text, str) else as_text(lines(text)))
    return load_dataset([tmp_path / "table.csv"], ReadingOptions(**reading), like=like)


OWN = own_columns()
TABLE = lines(OWN)
ATTACK = OWN["label"] != "normal"
FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
ZEEK = "#separator \\x09\n#fields\tgap\tbytes\tstate   label   detailed-label\n#types\ta\tb\tc\n"


def assert_is_the_table(data):
    assert data.classes == ("normal", "flood", "scan")
    assert KINDS[data.labels].tolist() == OWN["label"].tolist()
    states = [OWN["state"] == state for state in ("REJ", "RSTO", "SF")]
    np.testing.assert_allclose(data.rows.T, [OWN["gap"], OWN["bytes"], *states], rtol=1e-6)
    assert data.rows_left_out == 0


FORMS = {
    "clean": as_text(TABLE),
    "decimal commas": as_text(TABLE, ";").replace(".", ","),
    "some full-width rows": as_text(
        [*TABLE[:-9], *([cell.translate(FULL_WIDTH) for cell in row] for row in TABLE[-9:])]
    ),
    "spaces": as_text(TABLE, " , "),
    "no header": as_text(TABLE[1:]),
    "numbered headings": as_text([["0", "1", "2", "label"], *TABLE[1:]]),
    "quoted": as_text([[f'"{cell}"' for cell in row] for row in TABLE], "\t"),
    "title and gaps": "Lab, May,,\n\n" + as_text([*TABLE[:9], [""] * 4, TABLE[0], *TABLE[9:]]),
    "trailing commas": as_text([TABLE[0], *([*row, ""] for row in TABLE[1:])]),
    "row names of R": as_text([TABLE[0], *([str(n), *row] for n, row in enumerate(TABLE[1:]))]),
    "totals": as_text([*TABLE, ["Total", "9", "", "7"]]),
    "label first": as_text([[row[-1], *row[:-1]] for row in TABLE]),
    "Zeek": ZEEK
    + "".join(f"{a}\t{b}\t{c}   {d}   -\n" for a, b, c, d in TABLE[1:])
    + "#close\t1\n",
    "ARFF": "".join(f"@attribute '{name}' x\n" for name in OWN) + "@data\n" + as_text(TABLE[1:]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(tmp_path, form, monkeypatch):
    monkeypatch.setattr(table_files, "BLOCK_LINES", 250)
    assert_is_the_table(read(tmp_path, FORMS[form]))


@pytest.mark.parametrize("first", [",5,SF,scan", '1,5,"S\nF",scan'])
def test_an_odd_first_row_is_not_taken_for_a_title(tmp_path, first):
    data = read(tmp_path, as_text([TABLE[0], [first], *TABLE[1:]]), drop=("bytes",))
    assert len(data) == ROWS + 1


def test_parquet_gives_the_same_rows(tmp_path):
    table = pa.table(OWN | {"state": pa.array(OWN["state"]).dictionary_encode()})
    pa.parquet.write_table(table, path := tmp_path / "table.parquet")
    assert_is_the_table(load_dataset([tmp_path]))
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(UserError, match="damaged or cut short"):
        load_dataset([path])


def test_cic_columns_in_parquet_are_still_cic_columns(tmp_path):
    data = cic.made_up(100)
    columns = dict(zip(data.columns, data.rows.T, strict=True))
    labels = {"Label": [cic.LABELS[label] for label in data.labels]}
    pa.parquet.write_table(pa.table(columns | labels), tmp_path / "day.parquet")
    found = load_dataset([tmp_path])
    assert (found.feature_set, found.classes) == (data.feature_set, data.classes)
    np.testing.assert_array_equal(found.rows, data.rows)
    np.testing.assert_array_equal(found.labels, data.labels)


RANDOM = np.random.default_rng(1)
GIVEAWAYS = {
    "attack_cat": (OWN["label"], "a second label"),
    "x1": (ATTACK.astype(int), "a second label"),
    "x2": (np.where(ATTACK, RANDOM.choice(["nmap", "hping"], ROWS), "-"), "a second label"),
    "type": (np.where(RANDOM.random(ROWS) < 0.03, "other", OWN["label"]), "a second label"),
    "x3": (np.arange(ROWS) * 7, "a row number"),
    "x4": (RANDOM.permutation(ROWS), "a row number"),
    "packet_number": (np.arange(ROWS), "a row number"),
    "x11": (np.arange(ROWS) / 7, "rising with the row number"),
    "x5": ([f"10.0.0.{n % 9}" for n in range(ROWS)], "an address"),
    "x6": ([f"fe80::{n % 9}" for n in range(ROWS)], "an address"),
    "x7": ([f"02:00:00:00:00:1{n % 9}" for n in range(ROWS)], "an address"),
    "Src IP": (RANDOM.integers(9, size=ROWS), "an address"),
    "x8": (RANDOM.integers(99, size=ROWS) + 1_600_000_000_000, "a time"),
    "x9": ([f"{n % 9 + 1}-Apr-19" for n in range(ROWS)], "a time"),
    "x10": ([f"C{n:x}q" for n in range(ROWS)], "an identifier"),
}


@pytest.mark.parametrize("name", GIVEAWAYS)
def test_a_column_that_gives_the_answer_away_is_left_out_and_named(tmp_path, name):
    cells, reason = GIVEAWAYS[name]
    data = read(tmp_path, {name: cells} | OWN)
    assert data.columns_left_out == {name: reason}
    assert_is_the_table(data)


def test_a_second_label_is_found_in_a_tiny_table(tmp_path):
    columns = OWN | {"type": OWN["label"], "label": ATTACK.astype(int)}
    data = read(tmp_path, {name: cells[:15] for name, cells in columns.items()})
    assert data.columns_left_out == {"type": "a second label"}


def test_columns_that_only_look_suspect_stay(tmp_path):
    names = "time_to_live", "icmp_type", "flow_label", "ip_len", "Src Port", "idle_time"
    data = read(tmp_path, {name: RANDOM.integers(50, size=ROWS) for name in names} | OWN)
    assert data.columns[: len(names)] == names


@pytest.mark.parametrize("name", ["dur", "Flow Duration", "src_bytes", "Dst Port"])
def test_a_table_that_is_sorted_by_a_measure_keeps_it(tmp_path, name):
    cells = np.sort(np.random.default_rng(2).integers(9000, size=ROWS))
    data = read(tmp_path, {name: cells} | OWN)
    assert data.columns_left_out == {}
    assert data.rows[:, 0].tolist() == cells.tolist()


@pytest.mark.parametrize(
    ("negative", "separator", "mark"),
    [("({})", ",", "."), ("{}-", ",", "."), ("({})", ";", ","), ("\N{MINUS SIGN}{}", ";", ",")],
)
def test_negative_numbers_are_read_as_spreadsheets_show_them(tmp_path, negative, separator, mark):
    values = np.random.default_rng(2).normal(-20, 30, ROWS).round(2)
    cells = [negative.format(-each) if each < 0 else each for each in values]
    data = read(tmp_path, as_text(lines({"skew": cells} | OWN), separator).replace(".", mark))
    np.testing.assert_allclose(data.rows[:, 0], values, rtol=1e-6)


def test_a_user_has_the_last_word_on_columns_and_classes(tmp_path):
    columns = {"id": np.arange(ROWS), **OWN, "verdict": ATTACK.astype(int)}
    data = read(tmp_path, columns, label="Verdict", keep=("1",), drop=("state",))
    assert (data.columns, data.classes) == (("id", "gap", "bytes"), ("0", "1"))
    assert data.columns_left_out == {"label": "a second label", "state": "as asked"}
    assert read(tmp_path, OWN, classes="binary").labels.tolist() == ATTACK.tolist()


def test_a_column_that_names_only_the_attacks(tmp_path):
    data = read(tmp_path, OWN | {"label": np.where(ATTACK, OWN["label"], "")})
    assert (data.classes[0], data.has_benign, len(data)) == ("(no attack)", True, ROWS)


def test_another_file_is_read_by_the_models_columns(tmp_path):
    trained = read(tmp_path, OWN)
    other = read(tmp_path, "LABEL,State,new,Bytes,gap\nScan,rej,1,5,\nworm,S0,1,6,2\n", trained)
    np.testing.assert_array_equal(other.rows, [[np.nan, 5, 1, 0, 0], [2, 6, 0, 0, 0]])
    assert (other.labels.tolist(), other.unknown_labels) == ([2, 3], ("worm",))
    with pytest.raises(UserError, match="no column 'bytes'"):
        read(tmp_path, "label,state,gap\nscan,SF,1\n", trained)


@pytest.mark.parametrize(
    ("text", "reading", "message"),
    [
        ("a,b,c\n1,2,3\n2,5,4\n", {}, "not clear which column.*--label 'c'"),
        (as_text(TABLE), {"label": "kind"}, "no column 'kind'.*'state', 'label'"),
        (as_text(TABLE), {"label": "bytes"}, "over 255 different values"),
        (as_text(TABLE), {"keep": ("label",)}, "is the label"),
        (as_text(TABLE).replace("normal", "web"), {"classes": "binary"}, "into benign and attack"),
        ("id,label\n1,0\n2,1\n", {}, "left to learn from"),
        ('a,label\n"1,234",0\n7,1\n', {}, "'1,234' is ambiguous"),
        ("a,label\n", {}, "no rows of data"),
        ("some words\n", {}, "is not a table"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_is_refused(tmp_path, text, reading, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text, **reading)


def test_noise_with_a_second_label_scores_at_chance(tmp_path):
    random, rows = np.random.default_rng(0), 3_000
    label = np.sort(random.integers(2, size=rows))
    columns = {"n": np.arange(rows), **{f"f{n}": random.random(rows).round(4) for n in range(5)}}
    columns |= {"how": np.where(label, random.choice(["dos", "xss"], rows), "ok"), "label": label}
    (tmp_path / "noise.csv").write_text(as_text(lines(columns)))
    train, test, *_ = load_parts([tmp_path], HoldOut(), ReadingOptions(), seed=0)
    assert score(train_centrally(train, epochs=3), test).auc == pytest.approx(0.5, abs=0.07)


@pytest.mark.slow
def test_train_simulate_evaluate_and_report_on_a_table(cli, tmp_path):
    for seed in (0, 1):
        columns = own_columns(seed)
        columns |= {"kind": columns["label"], "label": (columns["label"] != "normal").astype(int)}
        (tmp_path / f"{seed}.csv").write_text(as_text(lines(columns)))

    def run(command):
        return json.loads(cli(*command.split(), "--json", cwd=tmp_path).stdout)

    trained = run("train 0.csv --label kind --epochs 3 -o model")
    assert (trained["rows_left_out"], trained["columns_left_out"]) == (
        0,
        {"label": "a second label"},
    )
    assert run("evaluate model 1.csv")["recall"] == pytest.approx(dict.fromkeys(KINDS, 1), abs=0.03)
    assert run("simulate 0.csv --label kind --rounds 30 --record run.json")["accuracy"] > 0.95
    cli("report", "run.json", "-o", "report", cwd=tmp_path)
    assert (
        (tmp_path / "report/confusion.csv").read_text().startswith("true class,normal,flood,scan")
    )


EXAMPLES = {
    "tables/unsw-nb15-part.csv.xz": (1_000, {"id"}),
    "tables/nsl-kdd.txt.xz": (22_544, {"#correctly_predicted"}),
    "tables/ton-iot-fridge.csv.xz": (59_944, {"ts", "date", "time", "type"}),
    "tables/cic-ddos2019.csv.xz": (8_000, {"Source Port", "Protocol", "Timestamp", "Inbound"}),
    "flows/iot23-34-1.conn.log.labeled.xz": (
        23_145,
        {"ts", "uid", "id.orig_h", "id.resp_h", "detailed-label"},
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_a_public_table_is_read_whole_and_without_its_giveaways(data, name):
    table = load_dataset([data / name])
    assert (len(table), set(table.columns_left_out)) == EXAMPLES[name]


def accuracies_beside_gradient_boosting(path, seed):
    train, test, *_ = parts = load_parts([path], HoldOut(), ReadingOptions(), seed)
    central = score(train_centrally(train, seed=seed), test).accuracy
    federated = simulate(train, test, Scenario(seed=seed)).scores.accuracy
    taught, asked = (np.where(np.isinf(each.rows), np.nan, each.rows) for each in (train, test))
    peer = HistGradientBoostingClassifier(early_stopping=False, l2_regularization=1, random_state=0)
    print(parts.facts())
    return central, federated, peer.fit(taught, train.labels).score(asked, test.labels)


@pytest.mark.extended
@pytest.mark.parametrize("name", EXAMPLES)
def test_a_public_table_trains_as_well_as_gradient_boosting(data, name):
    seeds = range(5 if "unsw" in name else 1)  # That table has only 200 test rows.
    runs = np.array([accuracies_beside_gradient_boosting(data / name, seed) for seed in seeds])
    for method, column in zip(("train", "simulate", "peer"), runs.T, strict=True):
        print(f"{name}, {method}: {column.mean():.4f} ({column.min():.4f} to {column.max():.4f})")
    central, _, boosted = runs.mean(axis=0)
    assert central > boosted - 0.01
