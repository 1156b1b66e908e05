"""A release that is installed as on a host leaves much out, and still does all that it should."""

import json
import os
import platform
import sys

import pytest
from scapy.all import IP, LLC, SNAP, TCP, Dot11, RadioTap, wrpcap

from tests.conftest import unavailable
from tests.test_project import ROOT, run

pytestmark = pytest.mark.extended

# Loads the libraries whose parts or dependencies were left out, as the product uses them.
USES = """
import sys
import edgedetect_agent.capture.scapy_socket, edgedetect_console.node.screens
from edgedetect_agent.devices.macs import short_maker
from edgedetect_shared.system.progress import progress_bar
from apprise import Apprise
assert Apprise().add("ntfys://ntfy.example.org/home")
assert short_maker(0x4419B6000001) == "Hikvision"
sys.stderr.isatty = lambda: True
with progress_bar("work", 1) as update:
    update(advance=1)
"""


def test_a_release_is_small_and_whole(tmp_path):
    if not os.access("/usr/bin/python3", os.X_OK):
        unavailable("needs Debian's Python")
    version = run("/usr/bin/python3", "-c", "import sys; print(*sys.version_info[:2], sep='.')")
    host = f"{version.strip()}-{'arm64' if platform.machine() == 'aarch64' else 'amd64'}"
    staged = run(
        sys.executable, ROOT / "ansible/stage.py", tmp_path / "staged", "--platforms", host
    )
    files, release = json.loads(staged)["releases"][host], tmp_path / "release"
    script = ROOT / "ansible/roles/edgedetect/files/install-release.sh"
    run("sh", script, release, files["wheels"], files["wheel"])
    megabytes = int(run("du", "--summarize", "--block-size=1MB", release).split()[0])
    print(f"An installed release takes {megabytes} MB.")
    assert megabytes < 185
    assert list(release.glob("lib/*/site-packages/numpy/__pycache__/*.pyc"))

    run(release / "bin/python", "-I", "-c", USES)
    packet = (
        RadioTap() / Dot11(type=2) / LLC() / SNAP() / IP(src="10.0.0.1", dst="10.0.0.2") / TCP()
    )
    wrpcap(str(tmp_path / "wireless.pcap"), packet)
    program = release / "bin/edgedetect"
    assert "10.0.0.2" in run(program, "flows", tmp_path / "wireless.pcap")
    assert json.loads(run(program, "demo", "--json", "--rounds", 2, cwd=tmp_path))["parameters"]
