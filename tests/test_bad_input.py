"""Mistakes at the command line and in configs lose nothing, and never hang or show a traceback."""

from contextlib import closing

import pytest

import edgedetect
from edgedetect_agent.config import agent_config
from edgedetect_agent.daemon.flow_log import FlowLog
from edgedetect_agent.flows.export import HEADER
from edgedetect_lab.runs.record import Run
from edgedetect_shared.errors import UserError
from tests.incidents.verdicts import snapshots
from tests.packets import connection, read_flows, write

PRECIOUS = b"the only copy\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        "flows {capture} -o {file}",
        "flows {capture} --columns cic2017 -o {file}",
        "train {capture} -o {file}",
        "simulate {capture} --test {capture} -o {file}",
        "simulate {capture} --test {capture} --record {file}",
        "measure -o {file}",
        "generate syn-scan -o {file}",
    ],
)
def test_a_file_of_another_kind_is_never_replaced(cli, tmp_path, command):
    (file := tmp_path / "thesis").write_bytes(PRECIOUS)
    words = command.format(capture=write(tmp_path, connection(0)), file=file).split()
    assert "left as it is" in cli(*words, status=2).stderr
    assert file.read_bytes() == PRECIOUS


def test_flows_replace_earlier_flows_but_no_capture(tmp_path):
    capture = write(tmp_path, connection(0))
    (other := tmp_path / "first.pcap").write_bytes(capture.read_bytes())
    with pytest.raises(UserError, match="not a table of flows"):
        edgedetect.write_flows(capture, other)
    for _ in range(2):
        edgedetect.write_flows(capture, tmp_path / "flows.csv")
    assert len(read_flows((tmp_path / "flows.csv").read_text())) == 1
    assert other.read_bytes() == capture.read_bytes()


def log_flows(path, count):
    with closing(FlowLog(path)) as log:
        log.write(snapshots(range(count)))


def test_the_agents_flow_log_outlives_restarts(tmp_path):
    log_flows(path := tmp_path / "flows.csv", 2)
    log_flows(path, 3)
    assert len(read_flows(path.read_text())) == 5

    path.write_text(f"{HEADER}17,10.0")
    log_flows(path, 1)
    assert [line.count(",") for line in path.read_text().splitlines()[1:]] == [1, HEADER.count(",")]

    path.write_text(older := "start,src_ip,src_port\n1,10.0.0.9,80\n")
    log_flows(path, 1)
    assert (tmp_path / "flows.csv.1").read_text() == older
    assert len(read_flows(path.read_text())) == 1

    path.write_bytes(PRECIOUS)
    with pytest.raises(UserError, match="left as it is"):
        log_flows(path, 1)


ALIASES = ", ".join(f"&a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12))
CHAIN = ", ".join(f"&a{n + 1} [*a{n}]" for n in range(2000))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"allow: [{{src: 10.0.0.9, until: [&a0 x, {ALIASES}]}}]", "1,000,000 values"),
        (f"allow: [{{src: 10.0.0.9, until: [&a0 x, {CHAIN}]}}]", "32 levels"),
        ("allow: " + "[" * 5000 + "]" * 5000, "32 levels"),
        ("allow: &a [*a]", "32 levels"),
        ("state_dir: ~nosuchuser/x", "home folder"),
        ("hook: {command: [~nosuchuser/x]}", "home folder"),
        ('state_dir: "a\\0b"', "zero byte"),
    ],
    ids=["aliases", "a chain", "nesting", "a circle", "a home", "a hook's home", "a zero"],
)
def test_a_monstrous_config_is_refused_at_once(tmp_path, text, message):
    (path := tmp_path / "agent.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        agent_config(path)


def test_ordinary_aliases_work(tmp_path):
    path = tmp_path / "agent.yaml"
    path.write_text("allow: [&scanner {src: 10.0.0.9}, {<<: *scanner, port: 22}]")
    assert len(agent_config(path).allow) == 2


@pytest.mark.slow
def test_escape_codes_in_file_names_stay_out_of_the_terminal(cli, tmp_path):
    capture = tmp_path / "\x1b]0;title\x07\x9b2J.pcap"
    cli("generate", "syn-scan", "-o", capture)
    for result in (cli("scan", capture, capture), cli("scan", f"{capture}.gone", status=2)):
        assert "?]0;title??2J.pcap" in result.stderr
        assert (result.stdout + result.stderr).replace("\n", "").isprintable()


@pytest.mark.slow
def test_a_report_replaces_its_own_tables_but_no_other_file(cli, tmp_path):
    costs = [{"node": "pi", "lineage": 1, "step": 1, "time": 1.0, "cpu_seconds": 0.5}]
    Run(kind="fleet", costs=costs).save(run := tmp_path / "run.json")
    for _ in range(2):
        cli("report", run, "-o", tmp_path / "report")
    (table := tmp_path / "report/costs.csv").write_bytes(PRECIOUS)
    assert str(table) in cli("report", run, "-o", tmp_path / "report", status=2).stderr
    assert table.read_bytes() == PRECIOUS


@pytest.mark.parametrize("option", ["status --timeout inf", "rotate --older-than nan"])
def test_an_option_takes_only_a_finite_number(cli, option):
    assert "Invalid value" in cli("fleet", *option.split(), status=2).stderr
