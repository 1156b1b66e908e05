"""Keeping key shares off the server, and replacing the key on a schedule."""

import os
import subprocess
import sys

import pytest
import yaml

from edgedetect_admin import changes
from edgedetect_admin.folder import Folder
from edgedetect_admin.orders import report
from tests.deployment.controller import ROOT, TOOLS
from tests.deployment.machines import run
from tests.federation.keys import dealer
from tests.federation.world import World


def test_the_agent_beside_the_aggregator_holds_a_share_only_if_it_is_named(tmp_path, caplog):
    folder = World(tmp_path, agents=5).folder
    assert "pi-0" in folder.roster.holders
    changes.set_aggregator_host(folder, "pi-0", dealer)
    assert sorted(folder.roster.holders) == ["pi-1", "pi-2", "pi-3", "pi-4"]
    changes.revoke(folder, ["pi-4"], dealer)
    assert folder.roster.holders == ()
    assert "pi-0 runs on the aggregator's host" in report(folder, None).text
    changes.rotate(folder, ["pi-0"], dealer=dealer)
    assert "pi-0" in folder.roster.holders and "one compromised node fewer" in caplog.text


@pytest.mark.parametrize("age_days, is_due", [(0, False), (29, False), (31, True), (-400, True)])
def test_a_key_is_replaced_once_it_is_old_enough(tmp_path, age_days, is_due):
    folder = World(tmp_path, agents=3).folder
    folder.book.key_dealt -= age_days * changes.SECONDS_A_DAY
    before = folder.roster.counter
    for _ in range(2):
        changes.rotate(folder, dealer=dealer, older_than_days=30)
    assert Folder.open(folder.path).roster.counter == before + is_due


@pytest.mark.slow
def test_the_scheduled_job_runs_the_playbook_and_speaks_only_of_a_failure(tmp_path):
    """A stand-in keeps the crontab in a file, and another fails in place of ssh."""
    table, crontab = tmp_path / "table", tmp_path / "crontab"
    crontab.write_text(f'#!/bin/sh\nif [ "$1" = -l ]; then cat {table}; else cp "$1" {table}; fi\n')
    crontab.chmod(0o755)
    variables = {
        "edgedetect_controller_python": sys.executable,
        "edgedetect_fleet_dir": str(World(tmp_path, agents=3).folder.path),
    }
    inventory = tmp_path / "my hosts.yml"
    inventory.write_text(yaml.safe_dump({"edgedetect_server": {"hosts": {"hub": variables}}}))
    environment = os.environ | {
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
        "ANSIBLE_HOME": str(tmp_path),
        "ANSIBLE_SSH_EXECUTABLE": "false",
    }
    options = {"cwd": ROOT / "ansible", "env": environment, "input": ""}
    schedule = TOOLS / "ansible-playbook", "-i", inventory, "schedule.yml"
    run(*schedule, **options)
    job = table.read_text().splitlines()[-1].removeprefix("17 12 * * * ")
    assert "edgedetect_older_than_days=30" in job
    ran = subprocess.run(["sh", "-c", job], capture_output=True, text=True, **options)
    assert "fatal: [hub]" in ran.stdout and (tmp_path / "rotation.log").exists()
    run(*schedule, "-e", "edgedetect_rotate_days=0", **options)
    assert table.read_text().strip() == ""
