"""Debian hosts that boot systemd in nspawn, on a bridge between namespaces with no route out."""

import fcntl
import os
import secrets
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tests.agent.harness import wait_for
from tests.conftest import unavailable

CACHE = Path(os.environ.get("EDGEDETECT_TEST_CACHE", "/var/cache/edgedetect-tests"))
BARE = "systemd,systemd-sysv,dbus,python3,openssh-server,sudo,iproute2,procps"
PATIENCE = 300
# nspawn's status when its guest asks for a reboot.
REBOOT = 133
SCAN = """
import socket
for port in range(1000, 1600):
    with socket.socket() as probe:
        probe.connect_ex(("{}", port))
"""


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
    return result.stdout.strip()


def require(*programs):
    if os.geteuid() or not all(map(shutil.which, programs)):
        unavailable(f"needs root and {', '.join(programs)}")


@contextmanager
def locked(folder):
    """Tests that run side by side take turns to write a folder of the cache, and to copy it."""
    CACHE.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def debian(system, *options):
    """A root such as bookworm-amd64, made once and kept."""
    with locked(root := CACHE / system):
        if root.exists():
            return root
        release, architecture = system.split("-")
        draft = root.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        run("debootstrap", "--variant=minbase", f"--arch={architecture}", *options, release, draft)
        draft.rename(root)
    return root


def unpack_packages(foreign_root, root):
    """Copies a root that `debian` made with --foreign, and adds its packages' files.

    Their scripts are not run, since they are slow under emulation and no test needs them.
    """
    run("cp", "-aT", foreign_root, root)
    unpack = 'dpkg-deb --fsys-tarfile "$0" | tar -x --keep-directory-symlink'
    for package in root.glob("var/cache/apt/archives/*.deb"):
        run("sh", "-ec", unpack, package, cwd=root)
    # In a container, debootstrap makes this a link to itself.
    if (proc := root / "proc").is_symlink():
        proc.unlink()
        proc.mkdir()


class Network:
    """The controller's namespace, which holds the bridge."""

    def __init__(self):
        require("ip", "debootstrap", "systemd-nspawn", "ssh")
        self.name = f"edgedetect-{secrets.token_hex(4)}"
        self.inside = ["ip", "netns", "exec", self.name]
        run("ip", "netns", "add", self.name)
        self.ip("link set lo up")
        self.ip("link add name hub up type bridge")
        self.ip("address add 10.79.0.1/24 dev hub")

    def ip(self, command):
        run("ip", "-n", self.name, *command.split())

    def close(self):
        run("ip", "netns", "delete", self.name)


class Machine:
    """A bare host as an imager leaves it: Python, sshd, and a user who may sudo."""

    def __init__(self, network, folder, name, number, system, public_key):
        self.name, self.address, self._network = name, f"10.79.0.{number}", network
        self.root, self.namespace = folder / name, f"{network.name}-{name}"
        self._log, self._port = folder / f"{name}.log", f"port{number}"
        run("cp", "-a", "--reflink=auto", "-T", debian(system, f"--include={BARE}"), self.root)
        run("useradd", "--root", self.root, "--create-home", "--password", "*", "pi")
        self.write("/etc/ssh/keys/pi", public_key)
        self.write("/etc/ssh/sshd_config.d/test.conf", "AuthorizedKeysFile /etc/ssh/keys/%u\n")
        self.write("/etc/sudoers.d/pi", "pi ALL=(ALL) NOPASSWD: ALL\n")
        self.write("/etc/hostname", f"{name}\n")
        self.write("/etc/hosts", f"127.0.0.1 localhost {name}\n")
        for blank in ("/etc/machine-id", "/etc/resolv.conf", "/etc/apt/sources.list"):
            self.write(blank, "")
        run("ip", "netns", "add", self.namespace)
        self.plug("eth0", self._port)
        self._ip(f"address add {self.address}/24 dev eth0")
        self._ip("link set eth0 up")
        self._ip("link set lo up")
        # The hub forwards nothing, and has nowhere to forward to.
        self._ip("route add default via 10.79.0.1")
        self._boot()

    def path(self, inner):
        return self.root / inner.lstrip("/")

    def write(self, inner, text):
        self.path(inner).parent.mkdir(parents=True, exist_ok=True)
        self.path(inner).write_text(text)

    def plug(self, interface, port, bridged=True):
        self._network.ip(
            f"link add {port} up type veth peer name {interface} netns {self.namespace}"
        )
        if bridged:
            self._network.ip(f"link set {port} master hub")

    def mirror_to(self, port):
        """Copy all of this host's traffic to that port, as a switch's mirror does."""
        tc = ["tc", "-n", self._network.name]
        run(*tc, "qdisc", "add", "dev", self._port, "clsact")
        for way in ("ingress", "egress"):
            action = f"u32 match u32 0 0 action mirred egress mirror dev {port}"
            run(*tc, "filter", "add", "dev", self._port, way, *action.split())

    def _ip(self, command):
        run("ip", "-n", self.namespace, *command.split())

    def _boot(self):
        # With --keep-unit, guests that began in one cgroup would share their subtrees.
        self._cgroups = [each / self.namespace for each in _own_cgroups()]
        for cgroup in self._cgroups:
            cgroup.mkdir()
        enter = "".join(f"echo $$ >{cgroup}/cgroup.procs; " for cgroup in self._cgroups)
        # nspawn mounts /sys before it joins the namespace, so it has to start in there.
        # A host may set the sysctls of its own network, and no others.
        nspawn = (
            f"SYSTEMD_NSPAWN_API_VFS_WRITABLE=network nsenter --net=/run/netns/{self.namespace} "
            f"systemd-nspawn --quiet --boot --register=no --keep-unit --directory {self.root} "
            f"--network-namespace-path /run/netns/{self.namespace} --console=passive "
            "--resolv-conf=off --timezone=off --link-journal=no --capability=CAP_NET_ADMIN"
        )
        script = f"{enter}while {nspawn}; [ $? = {REBOOT} ]; do :; done"
        with self._log.open("w") as log:
            self.pid = subprocess.Popen(
                ["unshare", "--mount", "sh", "-c", script],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            ).pid

    def _init(self):
        for child in psutil.Process(self.pid).children():
            for init in child.children():
                if init.name() == "systemd":
                    return init.pid
        return None

    def attempt(self, script, **options):
        enter = ["nsenter", "--all", "--target", str(wait_for(self._init, PATIENCE))]
        environment = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin"}
        command = [*enter, "sh", "-ec", script]
        return subprocess.run(command, capture_output=True, text=True, env=environment, **options)

    def sh(self, script, **options):
        result = self.attempt(script, **options)
        assert result.returncode == 0, f"{self.name}: {script}\n{result.stdout}{result.stderr}"
        return result.stdout.strip()

    def unit(self, kind, setting):
        return self.sh(f"systemctl show --value --property {setting} edgedetect-{kind}")

    def wait_until_up(self):
        wait_for(lambda: not self.attempt("systemctl is-active ssh").returncode, PATIENCE)

    def pull_the_plug(self):
        """Kill every process at once, and boot again."""
        self._kill()
        self._boot()
        self.wait_until_up()

    def _kill(self):
        with suppress(psutil.NoSuchProcess):
            loop = psutil.Process(self.pid)
            processes = [loop, *loop.children(recursive=True)]
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGKILL)
            psutil.wait_procs(processes, 10)
        for cgroup in self._cgroups:
            wait_for(lambda cgroup=cgroup: _remove(cgroup))

    def close(self):
        self._kill()
        run("ip", "netns", "delete", self.namespace)
        shutil.rmtree(self.root, ignore_errors=True)


def _own_cgroups():
    """In the hierarchies that systemd manages processes with."""
    base = Path("/sys/fs/cgroup")
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    own = {name: path.lstrip("/") for _, name, path in (line.split(":", 2) for line in lines)}
    if (base / "cgroup.controllers").exists():
        return [base / own[""]]
    return [base / "unified" / own[""], base / "systemd" / own["name=systemd"]]


def _remove(cgroup):
    with suppress(OSError):
        for folder, _, _ in os.walk(cgroup, topdown=False):
            Path(folder).rmdir()
    return not cgroup.exists()
