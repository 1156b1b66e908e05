"""The staged wheels on Debian arm64, under qemu-user."""

import json
import re
import shutil
import sys

import pytest

from edgedetect_lab import traffic
from tests.deployment.controller import ROOT, STAGED
from tests.deployment.machines import debian, locked, require, run, unpack_packages
from tests.federation.live import LiveFleet

pytestmark = pytest.mark.extended

# In a user namespace, binfmt_misc is the test's own and the machine's stays as it is (Linux 6.7).
ENTER = """
root=$1 folder=$2; shift 2
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
cat /usr/lib/binfmt.d/qemu-aarch64.conf >/proc/sys/fs/binfmt_misc/register
mkdir -p "$root$folder"
for each in /dev /proc /sys "$folder"; do mount --rbind "$each" "$root$each"; done
exec env -i HOME=/root OPENBLAS_NUM_THREADS=1 PATH=/usr/sbin:/usr/bin chroot "$root" "$@"
"""
INSTALL = ROOT / "ansible/roles/edgedetect/files/install-release.sh"
PI_5_PAGE = 16 << 10


class Arm:
    def __init__(self, root):
        self.root = root

    def inside(self, folder):
        """A prefix for commands, which see that folder under its own name."""
        unshare = "unshare", "--user", "--map-root-user", "--mount"
        return [*unshare, "sh", "-ec", ENTER, "-", str(self.root), str(folder)]


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    require("debootstrap", "qemu-aarch64-static", "readelf")
    root, folder = tmp_path_factory.mktemp("arm64"), tmp_path_factory.mktemp("wheels")
    unpack_packages(debian("bookworm-arm64", "--foreign", "--include=python3"), root)
    with locked(STAGED):
        staged = run(sys.executable, ROOT / "ansible/stage.py", STAGED, "--platforms", "3.11-arm64")
        release = json.loads(staged)["releases"]["3.11-arm64"]
        archive, wheel = (shutil.copy(release[each], folder) for each in ("wheels", "wheel"))
    # Compiling every module would take minutes under emulation.
    script = INSTALL.read_text().replace("-m compileall", "-m compileall -x .")
    run(*(inside := Arm(root).inside(folder)), "sh", "-s", "/venv", archive, wheel, input=script)
    assert run(*inside, "/venv/bin/python", "-c", "import os; print(os.uname()[4])") == "aarch64"
    yield Arm(root)
    shutil.rmtree(root)


def test_every_library_loads_on_the_16_kb_pages_of_a_pi_5(arm):
    libraries = [each for each in (arm.root / "venv").rglob("*.so*") if each.is_file()]
    assert len(libraries) > 20
    for library in libraries:
        loads = re.findall(r"LOAD +(\S+) +(\S+) .* (\S+)\n", run("readelf", "-lW", library))
        assert loads, library
        for offset, address, alignment in ([int(each, 16) for each in load] for load in loads):
            assert alignment >= PI_5_PAGE and (address - offset) % PI_5_PAGE == 0, library


def test_scan_gives_the_same_verdicts_as_on_this_machine(arm, cli, data, tmp_path):
    real = sorted(each for each in data.glob("captures/attacks/*/*") if each.is_file())
    real += sorted(data.glob("captures/benign/ndpi-home-iot/*"))
    captures = [shutil.copy(each, tmp_path) for each in real]
    emulated = run(*arm.inside(tmp_path), "/venv/bin/edgedetect", "scan", "--json", *captures)
    native = cli("scan", "--json", *captures).stdout
    assert len(native.splitlines()) > 10
    assert emulated.splitlines() == native.splitlines()
    print(f"{len(native.splitlines())} incidents in {len(captures)} captures, byte for byte alike")


def test_arm_and_this_machine_reach_one_model_in_encrypted_rounds(arm, tmp_path):
    with LiveFleet(tmp_path, ["arm-1", "arm-2", "native"]) as fleet:
        in_place_of_our_python = "sh", "-c", 'exec /venv/bin/python "$@"'
        for name in ("arm-1", "arm-2", "aggregator"):
            fleet.prefixes[name] = [*arm.inside(tmp_path), *in_place_of_our_python]
        for name in fleet.names:
            traffic.write_pcap(fleet.capture(name), traffic.generate("syn-scan", 1))
        fleet.schedule["deadline_seconds"] = 600
        before = fleet.start_all().wait_until_level()
        after = fleet.train(2)
        assert after.step == 2 and after.model != before.model
        assert [node.problems for node in after.nodes] == [[], [], []]
