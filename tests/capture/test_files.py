import gzip
import os
import struct
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scapy.utils import PcapNgWriter

import edgedetect
from edgedetect_agent.batches.arrays import SECOND
from edgedetect_agent.capture import files
from edgedetect_agent.capture.decoder import Decoder
from edgedetect_agent.capture.files import read_frames
from edgedetect_shared.errors import UserError
from tests.packets import START, connection, read_flows, sizes, write

FRAMES = connection(0)


@pytest.fixture(scope="module")
def forms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    with PcapNgWriter(str(folder / "next")) as writer:
        for frame in FRAMES:
            writer.write(frame)
    found = {
        "pcap": write(folder, FRAMES).read_bytes(),
        "big-endian": write(folder, FRAMES, endianness=">").read_bytes(),
        "nanoseconds": write(folder, FRAMES, nano=True).read_bytes(),
        "pcapng": (folder / "next").read_bytes(),
    }
    return found | {f"{name}.gz": gzip.compress(found[name]) for name in ("pcap", "pcapng")}


def test_every_form_gives_the_same_rows_from_a_file_or_a_pipe(cli, forms, tmp_path):
    outputs = {cli("flows", "-", input=content, text=False).stdout for content in forms.values()}
    (tmp_path / "named wrongly.txt").write_bytes(forms["pcapng.gz"])
    result = cli("flows", tmp_path / "named wrongly.txt", "-o", tmp_path / "out.csv")
    assert outputs == {(tmp_path / "out.csv").read_bytes()}
    assert sizes(read_flows(outputs.pop().decode())) == [(5, 3, 3, 5)]
    assert "8 packets: 8 in flows; 1 flow" in result.stderr


@pytest.mark.parametrize("chunk", [4, 5, 61, 200])
def test_records_may_straddle_chunks(forms, tmp_path, chunk):
    for content in forms.values():
        (path := tmp_path / "capture").write_bytes(content)
        found = [
            (bytes(frames.data[start : start + size]), time)
            for frames in read_frames(path, chunk)
            for start, size, time in zip(frames.start, frames.captured, frames.time, strict=True)
        ]
        assert [raw for raw, _ in found] == list(map(bytes, FRAMES))
        times = [time - START * SECOND for _, time in found]
        assert times == pytest.approx([10_000 * n for n in range(8)], abs=1)


@pytest.mark.parametrize("form", ["pcap", "pcapng", "pcap.gz"])
def test_a_capture_cut_anywhere_gives_what_came_before(forms, tmp_path, caplog, form):
    counts = []
    for size in range(len(forms[form]) // 2, len(forms[form])):
        (path := tmp_path / "cut").write_bytes(forms[form][:size])
        counts.append(sum(map(len, read_frames(path))))
    assert counts == sorted(counts)
    assert counts[-1] >= len(FRAMES) - 1
    assert len(caplog.records) >= len(counts) - len(FRAMES)
    assert "cut off" in caplog.text


def test_a_cut_capture_is_a_warning_not_a_failure(cli, forms):
    result = cli("flows", "-", input=forms["pcap"][:-5], text=False)
    assert sizes(read_flows(result.stdout.decode())) == [(4, 3, 3, 5)]
    assert b"Warning" in result.stderr


@pytest.mark.parametrize("command", ["flows", "scan"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (b"a,b\n1,2\n", "not a capture"),
        (gzip.compress(b"some text"), "not a capture"),
    ],
)
def test_a_wrong_file_gets_one_message_before_any_work(cli, tmp_path, command, content, cause):
    if content is not None:
        (tmp_path / "wrong").write_bytes(content)
    result = cli(command, write(tmp_path, FRAMES), tmp_path / "wrong", status=2)
    assert cause in result.stderr
    assert "pcapng file" in result.stderr
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)


def test_a_failure_leaves_an_earlier_output_and_the_capture_whole(cli, tmp_path):
    capture, output = write(tmp_path, FRAMES), tmp_path / "out.csv"
    output.write_text("earlier")
    cli("flows", capture, "-", "-o", output, input="not a capture", status=2)
    assert output.read_text() == "earlier"
    assert "one of the input captures" in cli("flows", capture, "-o", capture, status=2).stderr
    assert sum(map(len, read_frames(capture))) == len(FRAMES)


def test_an_unknown_link_type_is_refused_rather_than_called_clean(cli, forms):
    content = forms["pcap"][:20] + struct.pack("<I", 220) + forms["pcap"][24:]
    assert b"link type" in cli("scan", "-", input=content, text=False, status=2).stderr


def test_a_folder_is_no_capture():
    with pytest.raises(UserError, match="Is a directory"):
        list(Decoder().read(Path(__file__).parent))


@given(st.data())
def test_damage_never_gets_past_a_warning_or_a_message(forms, tmp_path_factory, data):
    content = bytearray(forms[data.draw(st.sampled_from(sorted(forms)))])
    for place, value in data.draw(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)))):
        content[place % len(content)] = value
    (path := tmp_path_factory.mktemp("damaged") / "capture").write_bytes(content)
    try:
        assert edgedetect.scan(path) == []
    except UserError as error:
        assert "not a capture" in str(error)


def test_the_output_is_as_private_as_the_umask_or_the_file_that_it_replaces(cli, tmp_path):
    capture, output = write(tmp_path, FRAMES), tmp_path / "out.csv"
    for umask in (0o077, 0o022):
        cli("flows", capture, "-o", output, umask=umask)
        assert output.stat().st_mode & 0o777 == 0o600


def test_a_closed_standard_input_gets_a_message(cli):
    assert "Cannot read -" in cli("flows", "-", status=2, preexec_fn=lambda: os.close(0)).stderr


def test_a_long_file_shows_its_progress_on_a_terminal_alone(tmp_path, monkeypatch, capsys):
    capture = write(tmp_path, FRAMES).rename(tmp_path / "[bold]long.pcap")
    monkeypatch.setattr(files, "LONG_FILE_BYTES", 1)
    monkeypatch.setenv("TERM", "xterm")
    for is_terminal in (False, True):
        monkeypatch.setattr(sys.stderr, "isatty", lambda answer=is_terminal: answer)
        assert sum(map(len, files.read_frames(capture))) == len(FRAMES)
        assert ("[bold]long.pcap" in capsys.readouterr().err) == is_terminal
