"""Logs of one signal with a known integral, in the forms that people write."""

import gzip
import json
import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgedetect_lab.energy.headings import parse_heading
from edgedetect_lab.energy.log import read_log
from edgedetect_lab.energy.options import LogOptions
from edgedetect_shared.errors import UserError

VOLTS = 5.1
TIMES = np.arange(3001) / 10
# Midnight, and with it the day and the month, pass two minutes in.
START = datetime(2026, 1, 31, 23, 58, 0, 400_000)
EPOCH = START.replace(tzinfo=UTC).timestamp()


def watts(t):
    return 3 + math.sin(t / 7) + t / 300


def joules(start=0, end=300):
    return sum(
        sign * (3 * t - 7 * math.cos(t / 7) + t * t / 600) for sign, t in ((1, end), (-1, start))
    )


def at(t):
    return START + timedelta(seconds=t)


def lines(row, times=TIMES):
    """`row` is a format of t, ms, at, epoch, v, a, ma, w and mw."""
    return [
        row.format(
            t=t,
            ms=round(t * 1e3),
            at=at(t),
            epoch=EPOCH + t,
            v=VOLTS,
            w=watts(t),
            mw=watts(t) * 1e3,
            a=watts(t) / VOLTS,
            ma=watts(t) / VOLTS * 1e3,
        )
        for t in map(float, times)
    ]


@pytest.fixture
def read(tmp_path):
    def run(*text, encoding="utf-8", **options):
        (tmp_path / "log.csv").write_text("\n".join(text) + "\n", encoding)
        return read_log(tmp_path / "log.csv", LogOptions(**options)).summary()

    return run


def assert_whole(found, energy=None, seconds=300):
    assert found["joules"] == pytest.approx(energy or joules(), rel=0.001)
    assert found["seconds"] == pytest.approx(seconds, rel=0.001)


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("time_s,power_W", "{t},{w:.4f}"),
        ("TIME_MS,POWER_MW", "{ms},{mw:.0f}"),
        ("Elapsed [sec];Power [\u00b5W]", "{t};{mw:.0f}000"),
        ("t/s\tP/mW", "{t}\t{mw:.1f}"),
        ("millis|milliwatts", "{ms}|{mw:.1f}"),
        ("timeMs,busVoltageV,currentmA", "{ms},{v},{ma:.1f}"),
        ("Timestamp[ms],BusV[V],ShuntV[mV],LoadV[V],Current[mA]", "{ms},{v},60,5.16,{ma:.1f}"),
        (
            "t_s, V_avg, I_avg_mA, P_min_mW, P_avg_mW, P_max_mW",
            "{t}, {v}, {ma:.1f}, 1, {mw:.1f}, 9",
        ),
        ("time (mS),shunt (mV),bus (V),current (mA),load (V),", "{ms},60,{v},{ma:.1f},5.16,"),
        ("t_s,i2c_addr,USB-C power (W),Watt hours", "{t},0x40,{w},{t}"),
        ("", "{at} Bus Voltage: {v} V, Current: {ma:.1f} mA, Power: {mw:.0f} mW"),
        ("Started", "[{at:%H:%M:%S.%f}] V={v}V I={ma:.1f}mA P={mw:.0f}mW"),
        ("", "time={at:%Y-%m-%dT%H:%M:%S.%f} power_mw={mw:.0f}"),
        ("seconds_of_day,Power_in_Watts", "{t},{w}"),
        ("Power measurement,time in seconds\nTime (ms),Power (mW)", "{ms},{mw}"),
        ("date time powerInMilliwatts", "{at:%Y-%m-%d %H:%M:%S} {mw}"),
        ("Time (s)   Bus Voltage (V)   Current (mA)", "{t}   {v}   {ma}"),
        ("t (s),P (mJ/s)", "{t},{mw}"),
        ("seconds,volts,amps", "{t},{v},{a:.5f}"),
        ("s,V,mA,mW", "{t},{v},{ma:.1f},{mw:.1f}"),
        ("time,Vbus,current (mA)", "{t},{v},{ma:.1f}"),
        ("time (s),voltage,current (A)", "{t},5100,{a:.5f}"),
        ("time (s),Voltage (V),Current (mA),Power", "{t},{v},{ma:.1f},{mw:.0f}"),
        ("time (s),Voltage (V),Current (mA),Power (mW)", "{t},{v},-{ma:.1f},{mw:.0f}"),
        ("time (s),Voltage (V),Current (mA)", "{t},{v},-{ma:.1f}"),
        ("time (s),power (W),power (mW),Energy (mWh),Temp (C)", "{t},{w:.3f},{mw:.0f},{t},45"),
        ("time (s),Power (10 mW)", "{t},{w:.4f}e2"),
        (
            "epoch,in0_input,in1_input,curr1_input,power1_input",
            "{epoch},60,5100,{ma:.0f},{mw:.0f}000",
        ),
        ("Zeit (s);Spannung (V);Strom (mA)", "{t};{v};{ma:.1f}"),
        ("#time (ms),power (mW),", "{ms},{mw:.0f},"),
        ("Time,Voltage,Current\nms,V,mA", "{ms},{v},{ma:.1f}"),
        ("Time;Power\n[s];[mW]", "{t};{mw:.0f}"),
        ("time,voltage,current", "{ms} ms,{v} V,{ma:.1f}mA"),
        ('"time, s","power, W"', '"{t}","{w:.4f}"'),
        ("time_s,power_mW", '{t},"{mw:,.1f}"'),
        ("Time (s)  Power (mW)", "{t:8.1f}  {mw:10.1f}"),
        ("# timestamp voltage_V current_mA", "{at:%Y-%m-%d %H:%M:%S.%f} {v} {ma:.1f}"),
        ("", '{{"ts": {epoch}, "bus_v": {v}, "current_ma": {ma:.1f}}}'),
        (
            "INA219 power log, Pi 4\nShunt,0.1\nStarted,2026-01-31 23:58\n\ntime_s,power_W",
            "{t},{w}",
        ),
        ("Power (mW) over time (s)\ntime_s,power_W", "{t},{w}"),
        ("Voltage, current and power\ntime_s;power_W", "{t};{w}"),
        ("sep=;\nPower log;;\n;;\ntime_s;power_W;note", "{t};{w};idle, mostly"),
        (",index,sensor,current_time,current_power_w", "0,{ms},INA219,{epoch},{w}"),
        (",power_w", "{at},{w}"),
        ("time,ms,power_w", "{at:%H:%M:%S},{ms},{w}"),
    ],
)
def test_headings_and_layouts(read, header, row):
    assert_whole(read(header, *lines(row)))


@pytest.mark.parametrize(
    "stamp",
    [
        "{at:%Y-%m-%dT%H:%M:%S.%f}",
        "{at:%Y-%m-%dT%H:%M:%S.%f}Z",
        "{at:%Y-%m-%d %H:%M:%S.%f}+05:30",
        "{at:%Y-%m-%d %H:%M:%S,%f} CET",
        "{at:%Y/%m/%d %H:%M:%S}",
        "{at:%d.%m.%Y %H:%M:%S}",
        "{at:%d/%m/%y %H:%M:%S}",
        "{at:%m/%d/%Y %I:%M:%S %p}",
        "{at:%b %d %Y %H:%M:%S}",
        "{at:%b %d, %Y, %H:%M:%S}",
        "{at:%a %b %d %H:%M:%S %Y}",
        "{at:%a %d %b %H:%M:%S} GMT 2026",
        "{at:%d-%b-%Y %H:%M:%S}",
        "{at:%Y-%m-%d_%H-%M-%S}",
        "{at:%Y%m%dT%H%M%S}",
        "{at:%Y%m%d%H%M%S}",
        "{at:%H:%M:%S.%f}",
        "{at:%H:%M:%S:%f}",
        "{at:%H:%M:%S}",
        "{at:%I:%M:%S %p}",
        "{at:%M:%S.%f}",
        "{epoch:.3f}",
        "{epoch:.0f}",
        "{epoch:.1f}e3",
        "{epoch:.1f}e6",
        "{epoch:.1f}e9",
    ],
)
def test_stamps_over_midnight(read, stamp):
    assert_whole(read("Timestamp;Power (mW)", *lines(stamp + ";{mw:.1f}")))


def test_other_ways_to_tell_the_time(read):
    assert_whole(read("Date,Time,Power (W)", *lines("{at:%d/%m/%Y},{at:%H:%M:%S.%f},{w}")))
    days = [f"{(EPOCH + t) / 86400 + 25569:.9f},{watts(t)}" for t in TIMES]
    assert_whole(read("time,watts", *days))
    spans = [f"{timedelta(seconds=86_300 + t)};{watts(t)}" for t in TIMES]
    assert_whole(read("elapsed;watts", *spans))
    assert_whole(read("Time (min),watts", *(f"{t / 60},{watts(t)}" for t in TIMES)))
    assert_whole(read("time,watts", *lines("{at:%M:%S}.0,{w}", TIMES[::10])))
    for day in range(7):
        dated = [f"{at(t + day * 86_400):%A %d %B %Y %H:%M:%S.%f},{watts(t)}" for t in TIMES]
        assert_whole(read("time,watts", *dated))
    minutes = [f"{at(t * 10):%m/%d/%Y %H:%M},{watts(t)}" for t in TIMES]
    assert_whole(read("time,watts", *minutes), 10 * joules(), 3000)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_a_date_that_reads_both_ways(read, form):
    rows = [f"{at(t + 86_400):{form} %H:%M:%S.%f},{watts(t)}" for t in TIMES]
    assert_whole(read("time,watts", *rows))


@pytest.mark.parametrize("row", ["{t};{v:.3f};{ma:.3f};{w:.3f}", "{t:.3f}\t{v}\t{ma:.1f}\t{w:.3f}"])
def test_decimal_commas(read, row):
    header = "Time (s);U (V);I (mA);P (W)".replace(";", ";" if ";" in row else "\t")
    assert_whole(read("Messung 3", header, *(each.replace(".", ",") for each in lines(row))))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_micro_sign_in_any_encoding(read, encoding):
    assert_whole(read("t (s),P (\u00b5W)", *lines("{t},{mw:.0f}000"), encoding=encoding))


def test_a_gap_is_left_out_and_reported(read):
    found = read("time_s,watts", *lines("{t},{w}", [*TIMES[:1001], *TIMES[1600:]]))
    assert_whole(found, joules(0, 100) + joules(160, 300), 240)
    assert (found["gaps"], found["gap_seconds"]) == (1, pytest.approx(60))
    assert found["mean_watts"] == pytest.approx(found["joules"] / 240)
    assert read("time_s,watts", "0,2", "1,2", "2,2", "60,2", "61,2")["joules"] == 6
    assert read("time_s,watts", "0,2", "1,2", "2,2", "60,2", max_gap=60)["joules"] == 120


@pytest.mark.parametrize("fault", [",,", "nan,nan,nan", "ERR", "5.1,OVF,OVF", "0,0,0", "-1,-1,-1"])
def test_a_fault_is_a_gap_and_never_zero(read, fault):
    rows = lines("{t},{v},{ma},{mw}")
    for index in [*range(5, 3000, 20), *range(1001, 1600)]:
        rows[index] = f"{TIMES[index]},{fault}"
    assert_whole(read("s,V,mA,mW", *rows), joules(0, 100) + joules(160, 300), 240)


@pytest.mark.parametrize(
    "times",
    [
        [*TIMES[:2000], *range(200, 301, 4)],
        sorted([0, 300, *np.random.default_rng(0).uniform(0, 300, 1500)]),
        [*(t + step / 100 for t in range(0, 300, 3) for step in range(10)), 300],
    ],
    ids=["slower", "random", "bursts"],
)
def test_an_uneven_pace_is_no_gap(read, times):
    assert_whole(read("time_s,watts", *lines("{t},{w}", times)))


def test_rows_out_of_order(read):
    rows = lines("{epoch},{w}")
    assert_whole(read("time,watts", *rows[::-1]))
    assert_whole(read("s,V,mA,mW", *lines("{t},{v},{ma},{mw}"), "Total,,,9000000"))
    assert_whole(read("time,watts", *sorted(rows, key=lambda row: row.split(",")[1])))
    assert_whole(read("time,watts", *rows[:50], rows[51], rows[50], *rows[52:]))
    assert_whole(read("time,watts", *rows[:2000], "time,watts", "", *rows[1500:], "Total,5"))
    assert_whole(read("time,watts", *(row for row in rows for _ in "12")))


def test_clocks_that_step(read):
    assert_whole(read("ms,W", *lines("{ms},{w}") * 2), 2 * joules(), 600)
    for step in (-3600, -40, 3600, 10**8):
        rows = [f"{at(t + step * (t > 100))},{watts(t)}" for t in TIMES]
        assert_whole(read("time,watts", *rows))


def test_tied_stamps_may_mark_an_edge(read):
    assert read("s,W", "0,1", "10,1", "10,5", "20,5", "20,1", "30,1")["joules"] == 70


@pytest.mark.parametrize(
    ("header", "row", "cause", "options"),
    [
        ("time,power_mW", "{ms},{mw}", "--time-unit", {"time_unit": "ms"}),
        ("time_s,power", "{t},{mw}", "--power-unit", {"power_unit": "mW"}),
        ("time_s,voltage,current", "{t},{v},{ma}", "--current-unit", {"current_unit": "mA"}),
        ("time_s,power_W", "{t},{mw}", "range.*--power-unit", {"power_unit": "mW"}),
        ("s,V,mA,mW", "{t},{v},{ma},{w}", "disagrees.*--power-unit W", {"power_unit": "W"}),
        ("s,V,mA,mW", "{t},{v},{ma},{mw}e1", "disagrees.*--use", {"use": "volts-amps"}),
        ("s,V,mA,mW", "{t},{v},{ma}e1,{mw}", "disagrees.*--use", {"use": "power"}),
        ("s,Power (mW x 10)", "{t},{mw}", "--power-unit", {"power_unit": "mW"}),
        ("s,mA", "{t},{ma}", "--volts", {"volts": VOLTS}),
        ("s,bus_V,shunt_mV", "{t},{v},{ma}e-1", "--shunt-ohms", {"shunt_ohms": 0.1}),
        ("sample,mW", "{ms},{mw}", "--interval", {"interval": 0.1}),
        ("s,power1_W,power2_W", "{t},1,{w}", "--power", {"power": "power2_W"}),
        ("s\tmW", "{ms}e-3\t{mw:,.0f}", "--decimal", {"decimal": "point"}),
        ("s,channel,W", "{t},1,9\n{t},2,{w}", "--where 'channel=1'", {"where": "channel=2"}),
        ("time,W", "{at:%M:%S},{w}", "--time-unit", {"time_unit": "s"}),
        (
            "",
            "{ms},INA219,{v},{ma:.2f},{w:.4f}",
            "no header",
            {"interval": 0.1, "power": "5", "power_unit": "W"},
        ),
        (
            "#time,power_voltage,power_current,power_power,cpu_user,",
            "{ms},{v},{mw},{ma},3",
            "no unit.*Also.*--time-unit",
            {"time_unit": "ms", "power": "power_current", "power_unit": "mW"},
        ),
        (
            "s,V,current_mA,power_mW",
            "{t},{v},{mw},{ma}",
            "swapped",
            {"power": "3", "current": "4", "power_unit": "mW", "current_unit": "mA"},
        ),
    ],
)
def test_a_doubt_names_the_option_that_settles_it(read, header, row, cause, options):
    with pytest.raises(UserError, match=cause):
        read(header, *lines(row))
    assert_whole(read(header, *lines(row), **options))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("time_s,power_W", "no readings|fewer"),
        ("time_s,power_W\n0,1", "two readings"),
        ("time_s,power_W\n5,1\n5,2", "timestamps are the same"),
        ("time_s,power_W\n0,1,5\n1,1,5\n2,1,5", "more cells"),
        ("time_s,power_W\n0,1\n1,1\n2,1\ntime_s,power_mW\n3,1000", "second header"),
        ("name,age\nAnn,4", "no header"),
    ],
)
def test_what_is_no_log(read, text, cause):
    with pytest.raises(UserError, match=cause):
        read(text)


@pytest.mark.parametrize(
    "name", ["Power factor", "Energy (mWh)", "Charge mAh", "Power (%)", "T (C)"]
)
def test_columns_that_are_no_reading(name):
    assert parse_heading(name) is None


TEXTS = """0|1|2.5|3,5|-1|nan|1e308|time|s|W|mW|V|mA|12:30|1:02:03|2026-01-01|99999999999:00:00
||"|#|{|power|date|5 V|2026-01-01 10:00:00|31/02/2026 1:00"""
CELLS = st.sampled_from(TEXTS.split("|"))


@given(
    st.sampled_from(["", "time,W", "s,V,mA,mW", "date,time,power_W"]),
    st.lists(st.lists(CELLS, min_size=1, max_size=4), max_size=8),
)
def test_anything_gives_a_figure_or_a_message(tmp_path_factory, header, rows):
    path = tmp_path_factory.mktemp("log") / "log.csv"
    path.write_text("\n".join([header, *map(",".join, rows)]))
    try:
        found = read_log(path).summary()
    except UserError as error:
        assert str(path) in str(error)
    else:
        assert math.isfinite(found["joules"]) and found["seconds"] > 0


def test_the_command(cli, tmp_path):
    path = tmp_path / "log.csv.gz"
    path.write_bytes(gzip.compress("\r\n".join(["time,power", *lines("{epoch},{mw}")]).encode()))
    assert "--power-unit" in cli("energy", path, status=2).stderr
    found = json.loads(cli("energy", path, "--power-unit", "mW", "--json").stdout)
    assert_whole(found)
    assert found["mean_watts"] == pytest.approx(joules() / 300)
