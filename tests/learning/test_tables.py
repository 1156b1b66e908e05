import bz2
import gzip
import lzma

import pytest

from edgedetect_shared.errors import UserError
from edgedetect_shared.text.tables import MAX_LINE_CHARACTERS, open_table

CLEAN = "Time,Watts,Note\n1,2.5,a\n2,1234.5,b\n"
SPELLINGS = {"time": ["timestamp"], "watts": [], "note": []}


def read(tmp_path, content):
    path = tmp_path / "table"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    with open_table(path, SPELLINGS, required=["time", "watts"]) as table:
        return [(row["time"], table.number(row["watts"], line)) for line, row in table.rows()]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("a\n", "\xe9\n").encode("cp1252"),
        gzip.compress(CLEAN.encode(), mtime=0),
        lzma.compress(CLEAN.encode()),
        bz2.compress(CLEAN.encode()),
        "Power log, rack 2\n\n" + CLEAN,
        "sep=;\nTime;Watts\n1;2,5\n2;1.234,5\n",
        'Time,Watts\n1,2.5\n2,"1,234.5"\n',
        " WATTS , time_stamp\n2.5, 1\n\n,\n# restarted\n WATTS , time_stamp\n1234.5,2",
        'Time,Watts,Note\n1,2.5,"two\nlines"\n2,1234.5\n',
    ],
)
def test_a_table_reads_alike_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == [("1", 2.5), ("2", 1234.5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("Time,Volts\n1,2\n", "no column 'watts'"),
        ("Time;Watts\n1;1,234\n", "line 2: '1,234' is ambiguous"),
        ("Time,Watts\n\n1,much\n", "line 3: 'much' is not a number"),
        ("Time,Watts\n1,2,5\n", "line 2: the row has more cells"),
        (b"PK\x03\x04\x14\0\0\0" * 9, "is not text"),
        (lzma.compress(CLEAN.encode())[:-20], "damaged or cut short"),
        pytest.param("x" * MAX_LINE_CHARACTERS, "one row on each line", id="long"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, content)
