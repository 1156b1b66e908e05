"""Backs a node up and restores it, while its real daemon runs and while it does not."""

import sqlite3
from contextlib import closing
from zipfile import ZipFile

import pytest

from edgedetect_agent.daemon import backup
from edgedetect_agent.storage.devices import DeviceStore
from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.roster import AGGREGATOR, BROKER
from tests.federation.conftest import live  # noqa: F401
from tests.federation.live import stored


def remember(state, memory):
    with closing(NodeStore(state)) as site, closing(DeviceStore(state)):
        site.save_memories({"habits": memory})


def remembered(state):
    with closing(NodeStore(state)) as site:
        return site.memories()["habits"]


@pytest.fixture
def saved(tmp_path):
    remember(tmp_path / "state", b"then")
    backup.back_up(tmp_path / "state", tmp_path / "node.zip")
    remember(tmp_path / "state", b"now")
    return tmp_path / "node.zip", tmp_path / "state"


def test_a_restore_keeps_what_it_replaces_and_works_on_a_new_card(saved, tmp_path):
    file, state = saved
    assert backup.restore(file, state) and backup.restore(file, tmp_path / "new")
    assert remembered(state) == remembered(tmp_path / "new") == b"then"
    assert remembered(state / "before-restore") == b"now"
    assert (tmp_path / "new/devices.db").exists() and file.stat().st_mode & 0o077 == 0


def test_further_restores_keep_the_original_files_up_to_a_limit(saved):
    file, state = saved
    for _ in range(backup.KEPT_RESTORES):
        assert backup.restore(file, state)
    assert remembered(state / "before-restore") == b"then"
    assert remembered(state / "before-restore.4") == b"now"
    assert backup.restore(file, state)
    assert len(list(state.glob("before-restore*"))) == backup.KEPT_RESTORES


def test_a_damaged_store_is_restored_but_never_replaces_a_good_backup(saved):
    file, state = saved
    for name in ("site.db", "fleet.db"):
        (state / name).write_bytes(b"noise" * 1000)
    with pytest.raises(UserError, match="Cannot back up"):
        backup.back_up(state, file)
    assert backup.restore(file, state) and remembered(state) == b"then"


def test_a_backup_overwrites_no_other_file(saved, tmp_path):
    (capture := tmp_path / "day.pcap").write_bytes(b"packets")
    with pytest.raises(UserError, match="not a backup"):
        backup.back_up(saved[1], capture)
    assert capture.read_bytes() == b"packets"


@pytest.mark.parametrize("fault", ["cut short", "another archive", "empty", "noise", "newer"])
def test_a_bad_backup_changes_nothing(saved, tmp_path, fault):
    file, state = saved
    with closing(sqlite3.connect(tmp_path / "newer.db")) as database:
        database.execute("PRAGMA user_version = 99")
    contents = {"noise": b"noise" * 1000, "newer": (tmp_path / "newer.db").read_bytes()}
    if fault == "cut short":
        file.write_bytes(file.read_bytes()[:-200])
    else:
        with ZipFile(file, "w") as archive:
            name = "photo.jpg" if fault == "another archive" else "site.db"
            archive.writestr(name, contents.get(fault, b""))
    with pytest.raises(UserError, match=r"Nothing was changed|Upgrade EdgeDetect"):
        backup.restore(file, state)
    assert remembered(state) == b"now" and not list(state.glob("*restore*"))


@pytest.mark.slow
def test_a_running_holder_is_backed_up_and_restored_and_keeps_its_share(live, cli, tmp_path):  # noqa: F811
    fleet, file = live("pi", "b", "c", bits=256), tmp_path / "pi.zip"
    state = "--state-dir", tmp_path / "pi"
    cli("generate", "syn-scan", "-o", fleet.capture("pi"))
    for name in (BROKER, AGGREGATOR, "pi"):
        fleet.start(name)
    fleet.wait(lambda: "Connected to the broker" in fleet.processes.log("pi"))
    fleet.wait(lambda: stored(fleet, "pi", lambda site: site.incidents.last_id()))
    cli("label", "confirm", 1, *state)
    cli("backup", file, *state)
    with ZipFile(file) as archive:
        assert sorted(archive.namelist()) == ["devices.db", "site.db"]
    cli("label", "dismiss", 1, *state)
    assert "Restored" in cli("restore", file, *state).stdout
    fleet.wait(lambda: fleet.processes.log("pi").count("Connected to the broker") == 2)
    assert stored(fleet, "pi", lambda site: site.incidents.get(1).verdict) == "PortScan"
    with fleet.remote() as remote:
        fleet.wait(lambda: remote.incidents("pi", 1)[0]["incident"]["verdict"] == "PortScan")
        (node,) = (each for each in remote.status().nodes if each.name == "pi")
    assert node.holds and "share" not in str(node.problems)
