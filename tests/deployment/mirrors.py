"""Stand-ins for PyPI and Debian's archive, on the disk of a host that has no route out."""

import importlib.util
import sys

from tests.deployment.controller import ROOT, STAGED, TOOLS
from tests.deployment.machines import CACHE, locked, run

MIRRORS = "http://deb.debian.org/debian", "http://deb.debian.org/debian-security"


def load(path):
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@locked(STAGED)
def give_mirrors(machine, *packages):
    """For a Bookworm host. It can then install what the installer needs, and these packages."""
    stage, wheels = load(ROOT / "ansible/stage.py"), CACHE / "installer-wheels"
    stage.PACKAGES += ("python3-venv", *packages)
    STAGED.mkdir(parents=True, exist_ok=True)
    tools = run(TOOLS / "uv", "export", "--frozen", "--only-group", "deploy", cwd=ROOT)
    pins = [line.split()[0] for line in tools.splitlines() if line[:1].isalpha()]
    pip = sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"
    platforms = [f"--platform=manylinux_2_{minor}_x86_64" for minor in stage.GLIBC_MINORS]
    run(*pip, "--python-version=3.11", *platforms, "--dest", wheels, "uv", *pins)
    run("cp", "-r", wheels, machine.path("/srv/wheels"))
    runtime = stage.stage_wheels(STAGED, "3.11-amd64", [])
    run("tar", "-xf", runtime, "-C", machine.path("/srv/wheels"))
    debian = stage.stage_packages(STAGED, "bookworm-amd64", *MIRRORS)
    run("tar", "-xf", debian, "-C", machine.path("/srv"))
    machine.write("/etc/pip.conf", "[global]\nno-index = true\nfind-links = /srv/wheels\n")
    machine.write("/etc/apt/sources.list", "deb [trusted=yes] file:/srv ./\n")
