"""`edgedetect devices`, and folders and rotated captures for it and for `scan`."""

import gzip
import json
from contextlib import closing

import pytest
from click.testing import CliRunner

from edgedetect.cli import edgedetect
from edgedetect_agent.storage.devices import DeviceStore
from edgedetect_shared.errors import UserError
from tests.devices.home import CAMERA, DAY, LAPTOP, PHONE, Home, learn, morning


def run(*arguments):
    result = CliRunner().invoke(edgedetect, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def lines(*arguments):
    return [json.loads(line) for line in run(*arguments, "--json").splitlines()]


@pytest.fixture
def node(tmp_path):
    """The options that name a stopped node, which has seen one morning."""
    with closing(DeviceStore(tmp_path)) as store:
        store.save(learn(morning(), tmp_path).state(), 0)
    (tmp_path / "home.pcap").unlink()
    return "--state-dir", tmp_path


def test_a_capture_gives_one_json_line_a_device(cli, tmp_path):
    capture = morning().write(tmp_path / "morning.pcap")
    with capture.open() as piped:
        found = list(
            map(json.loads, cli("devices", "--json", "-", stdin=piped).stdout.splitlines())
        )
    assert found == lines("devices", capture)
    assert {key: found[1][key] for key in ("mac", "addresses", "names", "vendor")} == {
        "mac": CAMERA.mac,
        "addresses": [CAMERA.address],
        "names": ["kitchen-cam"],
        "vendor": "Hangzhou Hikvision Digital Technology Co.,Ltd.",
    }


def test_the_node_lists_and_shows_what_its_capture_does(node, tmp_path):
    capture = morning().write(tmp_path / "morning.pcap")
    assert run("devices", *node) == run("devices", capture)
    assert run("devices", *node).endswith("3 devices on 192.168.0.0/23.\n")
    summary = run("devices", *node, "show", "Kitchen-Cam")
    assert summary == run("devices", "show", CAMERA.address, capture)
    assert summary.startswith("kitchen-cam (Hikvision, 192.168.1.23)\n")
    assert "example.com" in summary


def test_a_scan_is_one_line_of_a_summary(tmp_path):
    home = morning()
    home.port_scan(20, LAPTOP, CAMERA)
    summary = run("devices", "show", "study", home.write(tmp_path / "scan.pcap"))
    assert "kitchen-cam (192.168.1.23)  300 ports" in summary


def test_name_merge_and_forget(node, tmp_path):
    run("devices", "name", CAMERA.address, "Front door", *node)
    assert lines("devices", *node)[1]["names"] == ["Front door", "kitchen-cam"]
    run("devices", "merge", "study.local", "front door", *node)
    (merged,) = lines("devices", "show", LAPTOP.mac, *node)
    assert (merged["names"][0], len(merged["macs"])) == ("Front door", 2)
    assert len(merged["destinations"]) == 4
    run("devices", "forget", "Front door", *node)
    assert len(lines("devices", *node)) == 1
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("devices.db*"))
    assert not any(name in stored for name in (b"kitchen-cam", b"study", b"Front door"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("show", "fridge"), "No device has the name, MAC or address 'fridge'"),
        (("kitchen-cam",), "use `edgedetect devices show DEVICE`"),
        (("forget", ""), "No device has"),
        (("merge", CAMERA.mac, "kitchen-cam"), "the same device"),
        (("name", "study", "192.168.1.5"), "looks like a MAC or an address"),
        (("name", "study", "two\nlines"), "one line"),
        (("name", "study", "DOOR"), "has that name"),
    ],
)
def test_mistakes_are_explained(node, arguments, message):
    run("devices", "name", CAMERA.mac, "door", *node)
    with pytest.raises(UserError, match=message):
        run("devices", *arguments, *node)


def test_a_wrong_state_folder_or_a_damaged_file_is_explained(tmp_path):
    with pytest.raises(UserError, match="No agent has listed devices"):
        run("devices", "--state-dir", tmp_path)
    assert not list(tmp_path.iterdir())
    (tmp_path / "devices.db").write_text("not a database" * 100)
    with pytest.raises(UserError, match="Cannot open"):
        run("devices", "--state-dir", tmp_path)


def test_a_name_that_two_devices_claim_is_no_guess(tmp_path):
    home = morning()
    home.dhcp(20, PHONE, "kitchen-cam")
    with pytest.raises(UserError, match=f"matches 2 devices.*{CAMERA.mac} or {PHONE.mac}"):
        run("devices", "show", "kitchen-cam", home.write(tmp_path / "two.pcap"))


def test_a_name_cannot_steer_the_terminal(tmp_path):
    home = Home()
    home.dhcp(0, CAMERA, "\x1b[2Jcam\r\n\u202e\x9b")
    capture = home.write(tmp_path / "odd.pcap")
    for text in (run("devices", capture), run("devices", "show", CAMERA.mac, capture)):
        assert "cam" in text
        assert text.replace("\n", "").isprintable()


def test_unrelated_captures_may_reuse_addresses_and_lie_far_apart(tmp_path):
    morning().write(tmp_path / "a.pcap")
    for day in range(9):
        other = Home()
        other.visit(day * 9 * DAY, PHONE.at(CAMERA.address))
        other.write(tmp_path / f"b{day}.pcap")
    found = {each["mac"]: each["addresses"] for each in lines("devices", tmp_path)}
    assert found[CAMERA.mac] == found[PHONE.mac] == [CAMERA.address]


def test_a_folder_of_rotated_captures_reads_as_one(tmp_path, caplog):
    home, folder = morning(), tmp_path / "ring"
    home.port_scan(20, LAPTOP, CAMERA)
    (folder / "old").mkdir(parents=True)
    packed = home.write(folder / "old" / "dump.pcap9.gz", until=3.015)
    packed.write_bytes(gzip.compress(packed.read_bytes()))
    first = home.write(folder / "dump.pcap2", 3.015, 21.5)
    home.write(folder / "dump.pcap10", 21.5)
    (folder / "notes.txt").write_text("Recorded in the kitchen.")
    (folder / "dump.pcap11").touch()
    whole = home.write(tmp_path / "whole.pcap")
    caplog.set_level("INFO")
    assert lines("devices", "--join", folder) == lines("devices", whole)
    assert "3 captures; left out 2 other files" in caplog.text
    (joined,), (expected,) = lines("scan", "--join", folder), lines("scan", whole)
    assert joined["pcap_filename"] == str(first)
    assert (joined["alert"], joined["timestamp"]) == (expected["alert"], expected["timestamp"])
    assert [line.split(": ")[0] for line in run("scan", folder).splitlines()] == [
        str(folder / "dump.pcap10"),
        str(first),
    ]


@pytest.mark.parametrize("command", ["scan", "devices"])
def test_a_folder_without_captures_is_an_error(tmp_path, command):
    with pytest.raises(UserError, match="holds no pcap"):
        run(command, tmp_path)
