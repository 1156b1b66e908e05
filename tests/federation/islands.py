"""Network namespaces around one bridge, with no route out, and a way to cut any of them off."""

import ctypes
import os
import secrets
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.conftest import unavailable

HUB = "10.78.0.1"
_CLONE_NEWNET = 0x40000000


def _run(command, **options):
    subprocess.run(command.split(), check=True, **options)


def _enter(descriptor):
    assert ctypes.CDLL(None).setns(descriptor, _CLONE_NEWNET) == 0


class Islands:
    """Each of `names` gets a namespace, with a wire to the hub's."""

    def __init__(self, names):
        if os.geteuid() or not (shutil.which("ip") and shutil.which("nft")):
            unavailable("needs root, iproute2 and nftables, to make and part network namespaces")
        self._hub = f"edgedetect-{secrets.token_hex(4)}"
        self._numbers = {name: number for number, name in enumerate(names, start=2)}

    def prefix(self, name):
        return ["ip", "netns", "exec", f"{self._hub}-{name}"]

    def address(self, name):
        return f"10.78.0.{self._numbers[name]}"

    @contextmanager
    def entered(self):
        """This thread, and all that it starts, is in the hub meanwhile."""
        hub, home = self._hub, os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        spaces = [hub, *(f"{hub}-{name}" for name in self._numbers)]
        try:
            for space in spaces:
                _run(f"ip netns add {space}")
                _run(f"ip -n {space} link set lo up")
            _run(f"ip -n {hub} link add name hub up type bridge")
            _run(f"ip -n {hub} address add {HUB}/24 dev hub")
            for space, number in zip(spaces[1:], self._numbers.values(), strict=True):
                _run(f"ip -n {hub} link add w{number} type veth peer name wire netns {space}")
                _run(f"ip -n {hub} link set w{number} master hub up")
                _run(f"ip -n {space} link set wire up")
                _run(f"ip -n {space} address add 10.78.0.{number}/24 dev wire")
            with Path(f"/run/netns/{hub}").open() as file:
                _enter(file.fileno())
            yield self
        finally:
            _enter(home)
            os.close(home)
            for space in spaces:
                subprocess.run(["ip", "netns", "delete", space], check=False)

    def cut_off(self, *names, one_way=False):
        """Silently drop all that these hear from the hub and, unless `one_way`, all they say."""
        hosts = map(self.address, names)
        heard = "".join(f"ip daddr {host} drop; " for host in hosts)
        said = "" if one_way else heard.replace("daddr", "saddr")
        rules = f"""flush ruleset
            table ip cuts {{
                chain leaving {{ type filter hook output priority 0; {heard}}}
                chain coming {{ type filter hook input priority 0; {said}}}
            }}"""
        _run(f"ip netns exec {self._hub} nft -f -", input=rules, text=True)
