"""A private network for a local fleet. It has no route out, and ends with its last process.

Root makes it directly. Any other user first makes a user namespace, and keeps their own identity.
"""

import ctypes
import fcntl
import os
import signal
import socket
import struct
from pathlib import Path

_NEW_USER, _NEW_NETWORK = 0x10000000, 0x40000000
_SET_FLAGS, _SET_ADDRESS, _SET_MASK, _UP = 0x8914, 0x8916, 0x891C, 1
_libc = ctypes.CDLL(None, use_errno=True)


def make_private_network() -> None:
    """Moves this process there. It must have one thread. Its open sockets stay where they were."""
    user, group = os.geteuid(), os.getegid()
    _check(_libc.unshare(_NEW_NETWORK | (_NEW_USER if user else 0)))
    if user:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    bring_up(b"lo", "127.0.0.1")


def bring_up(interface: bytes, address: str) -> None:
    """The mask leaves the rest of the loopback range to other interfaces."""
    with socket.socket() as control:
        for request, value in ((_SET_ADDRESS, address), (_SET_MASK, "255.255.0.0")):
            packed = struct.pack("16sH2x4s16x", interface, socket.AF_INET, socket.inet_aton(value))
            fcntl.ioctl(control, request, packed)
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", interface, _UP))


def join_private_network(pid: int) -> None:
    """Moves this process to the network that the process `pid` made."""
    for kind in ("user", "net") if os.geteuid() else ("net",):
        with Path(f"/proc/{pid}/ns/{kind}").open("rb") as namespace:
            _check(_libc.setns(namespace.fileno(), 0))


def _check(result: int) -> None:
    if result:
        raise OSError(number := ctypes.get_errno(), os.strerror(number))


if __name__ == "__main__":
    make_private_network()
    print("The network is there until this process ends.", flush=True)
    signal.pause()
