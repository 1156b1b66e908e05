"""Gather on the controller all that hosts install, so that they need no index and no compiler.

Each archive is named for its content, and one that exists is not fetched again. Prints JSON.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from packaging.markers import Marker

CHECKOUT = Path(__file__).resolve().parents[1]
MACHINES = {"arm64": "aarch64", "amd64": "x86_64"}
# Debian 12, the oldest system supported, has glibc 2.36.
GLIBC_MINORS = range(17, 37)
PACKAGES = "device-tree-compiler", "ethtool", "iproute2", "libpcap0.8", "mosquitto", "procps"
# Dependencies name these for parts that EdgeDetect never loads: the command line of amqtt, and the
# syntax colouring and Markdown of rich. Whatever only they need is left out with them.
UNUSED = "typer", "pygments", "markdown-it-py"
KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"


def run(*command: str | Path, folder: Path = CHECKOUT) -> str:
    result = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True)
    if result.returncode:
        sys.exit(f"{result.stdout}\nStaging failed at: {' '.join(map(str, command[:4]))}")
    return result.stdout


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


@contextmanager
def archiving(archive: Path) -> Iterator[Path]:
    """What is put in the folder becomes the archive, whole or not at all."""
    with tempfile.TemporaryDirectory(dir=archive.parent) as scratch:
        content, draft = Path(scratch, "content"), Path(scratch, "draft")
        content.mkdir()
        yield content
        with tarfile.open(draft, "w") as tar:
            for file in sorted(content.iterdir()):
                tar.add(file, file.name)
        draft.replace(archive)


def build_wheel(into: Path) -> Path:
    """The build is reproducible, so an unchanged checkout gives hosts nothing to install."""
    with tempfile.TemporaryDirectory(dir=into) as scratch:
        run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", scratch)
        (wheel,) = Path(scratch).glob("*.whl")
        return wheel.replace(into / wheel.name)


def requirements_for(locked: str, python: str, machine: str) -> str:
    """pip would judge the lock's conditions by the controller's system, and not by the host's."""
    host = {
        "python_version": python,
        "python_full_version": f"{python}.0",
        "platform_machine": machine,
        "sys_platform": "linux",
        "platform_system": "Linux",
        "os_name": "posix",
        "implementation_name": "cpython",
        "platform_python_implementation": "CPython",
    }
    lines = []
    for line in locked.replace("\\\n", " ").splitlines():
        requirement, _, hashes = line.partition("--hash")
        pin, _, condition = requirement.partition(";")
        if not condition or Marker(condition).evaluate(host):
            lines.append(" ".join(f"{pin} --hash{hashes}".split()) + "\n")
    return "".join(lines)


def stage_wheels(into: Path, platform: str, extras: list[str]) -> Path:
    python, architecture = platform.split("-")
    machine = MACHINES[architecture]
    locked = run(
        *(Path(sys.executable).with_name("uv"), "export", "--frozen", "--offline"),
        *("--python", sys.executable, "--no-default-groups", "--group", "installer"),
        *("--no-emit-project", "--no-header", "--no-annotate"),
        *(f"--prune={package}" for package in UNUSED),
        *(f"--extra={extra}" for extra in extras),
    )
    requirements = requirements_for(locked, python, machine)
    archive = into / f"wheels-{platform}-{digest(requirements.encode())}.tar"
    if not archive.exists():
        tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in GLIBC_MINORS)]
        with archiving(archive) as folder:
            (folder / "requirements.txt").write_text(requirements)
            run(
                *(sys.executable, "-m", "pip", "download", "--quiet", "--no-deps"),
                *("--require-hashes", "--only-binary=:all:", "--python-version", python),
                *(f"--platform={tag}_{machine}" for tag in tags),
                *("--requirement", "requirements.txt"),
                folder=folder,
            )
    return archive


def stage_packages(into: Path, system: str, mirror: str, security_mirror: str) -> Path:
    """A flat repository, with every dependency. apt checks Debian's signatures here."""
    release, architecture = system.split("-")
    archive = into / f"packages-{system}-{digest(' '.join(PACKAGES).encode())}.tar"
    if archive.exists():
        return archive
    if not Path(KEYRING).exists():
        sys.exit(f"Staging packages needs apt and debian-archive-keyring. Or bring {archive}.")
    with archiving(archive) as folder, tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for name in ("etc/apt/preferences.d", "var/lib/apt/lists", "var/cache/apt/archives"):
            (root / name).mkdir(parents=True)
        (root / "status").touch()
        (root / "etc/apt/sources.list").write_text(
            f"deb [signed-by={KEYRING}] {mirror} {release} main\n"
            f"deb [signed-by={KEYRING}] {security_mirror} {release}-security main\n"
        )
        settings = {
            "Dir": root,
            "Dir::State::status": root / "status",
            "APT::Architecture": architecture,
            "APT::Architectures": architecture,
            "APT::Sandbox::User": "root",
            "Acquire::Languages": "none",
        }
        apt = ["apt-get", "-qq", *(f"-o{key}={value}" for key, value in settings.items())]
        run(*apt, "update", "--error-on=any")
        run(*apt, "install", "--download-only", "--no-install-recommends", *PACKAGES)
        index = []
        for package in sorted(root.glob("var/cache/apt/archives/*.deb")):
            content, name = package.read_bytes(), re.sub(r"%..", "-", package.name)
            (folder / name).write_bytes(content)
            index.append(
                f"{run('dpkg-deb', '--field', package)}Filename: ./{name}\n"
                f"Size: {len(content)}\nSHA256: {hashlib.sha256(content).hexdigest()}\n"
            )
        (folder / "Packages").write_text("\n".join(index))
    return archive


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("into", type=Path)
    parser.add_argument("--platforms", nargs="*", default=[], help="such as 3.11-arm64")
    parser.add_argument("--systems", nargs="*", default=[], help="such as bookworm-arm64")
    parser.add_argument("--extras", nargs="*", default=[])
    parser.add_argument("--mirror", default="http://deb.debian.org/debian")
    parser.add_argument("--security-mirror", default="http://deb.debian.org/debian-security")
    options = parser.parse_args()
    # A date from the environment would make each build differ.
    os.environ.pop("SOURCE_DATE_EPOCH", None)
    into = options.into.resolve()
    into.mkdir(parents=True, exist_ok=True)
    wheel, releases = build_wheel(into), {}
    for platform in options.platforms:
        archive = stage_wheels(into, platform, sorted(options.extras))
        name = f"{wheel.name.split('-')[1]}-{digest(wheel.read_bytes() + archive.name.encode())}"
        releases[platform] = {"name": name, "wheel": str(wheel), "wheels": str(archive)}
    packages = {
        system: str(stage_packages(into, system, options.mirror, options.security_mirror))
        for system in options.systems
    }
    print(json.dumps({"releases": releases, "packages": packages}))


if __name__ == "__main__":
    main()
