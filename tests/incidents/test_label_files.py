import gzip
import json
import os
import time
from ipaddress import ip_network
from pathlib import Path

import pytest

from edgedetect_agent.batches.arrays import SECOND
from edgedetect_agent.incidents.eve import local_time
from edgedetect_agent.labels.files import read_labels
from edgedetect_agent.labels.label import Label
from edgedetect_shared.errors import UserError
from edgedetect_shared.text.times import parse_period, parse_time

START = 1_774_965_900 * SECOND  # 2026-03-31 14:05:00 UTC
SCAN = Label("PortScan", ip_network("10.0.0.9"), None, None, START, START + 90 * SECOND)
HEADER = "start,end,src_ip,dest_ip,class\n"


@pytest.fixture(autouse=True)
def two_hours_east(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EET-2")
        time.tzset()
        yield
    time.tzset()


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "labels").write_bytes(text if isinstance(text, bytes) else text.encode(encoding))
    return read_labels(tmp_path / "labels")


@pytest.mark.parametrize(
    "text",
    [
        "1774965900", "1774965900000", "1774965900000000000", "2026-03-31T14:05:00Z",
        "2026-03-31 16:05", "2026-03-31T15:05:00.000000+0100", "31/03/2026 16:05:00",
        "3/31/2026 4:05 PM", "31.03.26 16:05", "31 Mar 2026 14:05 UTC", "2026/03/31 16:05",
        "Tue Mar 31 16:05:00 EET 2026", "2026-03-31 17:05 UTC+3", "46112.6701388889",
        "202603311605", "20260331160500", "2026-03-31_16-05-00", "20260331T090500-05:00",
    ],
)  # fmt: skip
def test_spellings_of_one_moment(text):
    assert parse_time(text) == START


def test_an_end_lasts_through_the_day_or_minute_that_it_names():
    assert parse_time("2026-03-31 16:05", as_end=True) == START + 59 * SECOND
    assert parse_time("20260331", as_end=True) == parse_time("2026-04-01") - SECOND


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (HEADER + "1774965900,1774965990,10.0.0.9,,PortScan\n", "utf-8"),
        ("Pen test\r\n\r\nLabel;Attacker;From;To\r\n;;;\r\n"
         "port scan;10.0.0.9;1774965900,0;1774965990,0\r\n", "utf-8-sig"),
        ("START\tEND\tSrc IP\tVictim\tClass\n"
         "31.03.2026 16:05:00\t31.03.2026 16:06:30\t 10.0.0.9 \tany\tPORTSCAN", "utf-16"),
    ],
)  # fmt: skip
def test_a_table_as_people_save_it(tmp_path, text, encoding):
    assert read(tmp_path, text, encoding) == [SCAN]
    assert read(tmp_path, gzip.compress(text.encode(encoding))) == [SCAN]


def test_one_clear_date_settles_the_order_of_day_and_month(tmp_path):
    labels = read(tmp_path, HEADER + "01/04/2026,,,,clean\n31/03/2026,,,,clean\n")
    assert labels[0].start - labels[1].start == 86_400 * SECOND


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("01/04/2026,02/04/2026,10.0.0.9,,Bot", "day or the month"),
        ("14:05,14:06,10.0.0.9,,Bot", "not a date"),
        ("2026-03-31 14:05 IST,,10.0.0.9,,Bot", "not a date"),
        ("1.77497E+09,1.77497E+09,10.0.0.9,,Bot", "lost its last digits"),
        ("2026-04-02,2026-04-01,10.0.0.9,,Bot", "ends before"),
        ("2026-03-31 14:05:75,,10.0.0.9,,Bot", "not a date"),
        ("2026-03-31 13:05 AM,,10.0.0.9,,Bot", "not a date"),
        ("#N/A,,10.0.0.9,,Bot", "not a date"),
        (",,10.0.0.256,,Bot", "not an address"),
        (",,10.0.0.9,,Worm", "not a class"),
        ("2026-04-01,2026-04-02,,,Bot", "cover all traffic"),
    ],
)
def test_a_wrong_row_is_named_with_its_cause(tmp_path, row, cause):
    with pytest.raises(UserError, match=f"line 2: .*{cause}"):
        read(tmp_path, HEADER + row)


def test_a_column_of_addresses_is_never_passed_over(tmp_path):
    with pytest.raises(UserError, match="'Host IP' is the source or the destination"):
        read(tmp_path, "start,end,Host IP,class\n,,10.0.0.9,Benign")
    text = "start;end;src;class;Description\n1 774 965 900,0;1 774 965 990,0;10.0.0.9;scan;a test"
    assert read(tmp_path, text) == [SCAN]


def test_suricatas_alerts_become_labels_from_client_to_server(tmp_path, caplog):
    def alert(signature, **fields):
        ends = {"src_ip": "10.0.0.9", "dest_ip": "10.0.0.7"}
        event = {"timestamp": "2026-03-31T14:06:30.000000+0000", "event_type": "alert", **ends}
        return json.dumps(event | {"alert": {"signature": signature}} | fields)

    answer = {"src_ip": "10.0.0.7", "dest_ip": "10.0.0.9", "direction": "to_client"}
    lines = [
        json.dumps({"event_type": "stats", "stats": {"detect": {"alert": 3}}}),
        alert("ET SCAN Nmap", flow={"start": "2026-03-31T14:05:00.000000+0000"}),
        alert("ET SCAN Potential FTP Brute-Force attempt response", **answer),
        alert("ET POLICY Dropbox"),
        alert("EdgeDetect Scan"),
        alert("ET SCAN cut off")[:-9],
    ]
    scan, guessing = read(tmp_path, "\n".join(lines))
    assert scan == Label("PortScan", SCAN.src, ip_network("10.0.0.7"), None, SCAN.start, SCAN.end)
    assert (guessing.category, guessing.src) == ("BruteForce", SCAN.src)
    assert all(
        f"1 alerts that {why}" in caplog.text
        for why in ("match none", "EdgeDetect itself", "are mal")
    )


@pytest.mark.parametrize("text", ["14", "0900", "2026", "14.30"])
def test_a_typed_hour_or_year_does_not_declare_all_since_1970_clean(text):
    with pytest.raises(ValueError, match="not a date"):
        parse_period(text, None, None)


@pytest.mark.parametrize("row", ["0001-01-01,9999-12-31", "0001-01-01T00:00:00Z,9999-12-31T23:59Z"])
def test_the_first_and_last_dates_stand_for_no_limit(tmp_path, row):
    (label,) = read(tmp_path, f"{HEADER}{row},10.0.0.9,,Bot")
    assert (local_time(label.start)[:4], local_time(label.end)[:4]) == ("1970", "2242")


def test_a_pipe_is_refused_by_name():
    reading, writing = os.pipe()
    with os.fdopen(reading), os.fdopen(writing, "w"), pytest.raises(UserError, match="is a pipe"):
        read_labels(Path(f"/dev/fd/{reading}"))
