"""Delays, paces and drops the IP packets between a local fleet's agents and its broker.

It runs in the broker's private network, where packets to FAR_ADDRESS leave through a TUN device.
Each one is written back with its two addresses swapped, which leaves its checksums right. So TCP
meets real loss and queues, and the kernel's byte counts include what it sends again. Unlike netem,
this needs neither a kernel module that is often missing, nor `tc`.

Its arguments are the broker's process id and the limits as JSON. Without them it only finds out
whether this computer allows all this.
"""

import fcntl
import heapq
import itertools
import json
import os
import random
import select
import socket
import struct
import sys
import time
from collections import defaultdict, deque
from pathlib import Path

from edgedetect_lab.demo.link_limits import Link
from edgedetect_lab.demo.namespace import bring_up, join_private_network, make_private_network

FAR_ADDRESS, _NEAR_ADDRESS, _DEVICE = "127.1.0.2", "127.1.0.1", b"limited"
# The queue of a link holds this much sending time, and at least so many packets. A packet that
# finds it full is dropped, as at a router.
QUEUE_SECONDS, MIN_QUEUED_PACKETS = 0.5, 20
# The device must hold what all the clients send at once, and by default it holds 500 packets.
_DEVICE_QUEUE_PACKETS = 30_000
_MAKE_TUN, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
_SET_LINK, _REQUEST, _QUEUE_LENGTH = 19, 1, 13
_IPV4_WITHOUT_OPTIONS = 0x45


class Direction:
    """One way of one client's link."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._departures: deque[float] = deque()

    def arrival(self, size: int, now: float) -> float | None:
        """When a packet that is sent now reaches the other end, or None if it never does."""
        link, queue = self._link, self._departures
        while queue and queue[0] <= now:
            queue.popleft()
        start = queue[-1] if queue else now
        if len(queue) >= MIN_QUEUED_PACKETS and start - now > QUEUE_SECONDS:
            return None
        queue.append(start + (8 * size / link.rate if link.rate else 0))
        return None if random.random() < link.loss else queue[-1] + link.delay


def open_device() -> int:
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, _MAKE_TUN, struct.pack("16sH22x", _DEVICE, _TUN_WITHOUT_HEADER))
    Path(f"/proc/sys/net/ipv4/conf/{_DEVICE.decode()}/route_localnet").write_text("1")
    _lengthen_queue()
    bring_up(_DEVICE, _NEAR_ADDRESS)
    return device


def _lengthen_queue() -> None:
    """As `ip link set` does it. The older ioctl is for the computer's root alone."""
    index = socket.if_nametoindex(_DEVICE.decode())
    body = struct.pack("=4xi8xHHI", index, 8, _QUEUE_LENGTH, _DEVICE_QUEUE_PACKETS)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
        kernel.send(struct.pack("=IHH8x", 16 + len(body), _SET_LINK, _REQUEST) + body)


def relay(device: int, link: Link) -> None:
    directions: defaultdict[bytes, Direction] = defaultdict(lambda: Direction(link))
    in_flight: list[tuple[float, int, bytes]] = []
    order = itertools.count()
    while True:
        wait = max(in_flight[0][0] - time.monotonic(), 0) if in_flight else None
        if select.select([device], [], [], wait)[0]:
            packet = os.read(device, 65_536)
            if packet[0] != _IPV4_WITHOUT_OPTIONS:
                continue
            # An agent has one connection, so the two ports name its link and the direction.
            if arrival := directions[packet[20:24]].arrival(len(packet), time.monotonic()):
                swapped = packet[:12] + packet[16:20] + packet[12:16] + packet[20:]
                heapq.heappush(in_flight, (arrival, next(order), swapped))
        while in_flight and in_flight[0][0] <= time.monotonic():
            os.write(device, heapq.heappop(in_flight)[2])


if __name__ == "__main__":
    try:
        if sys.argv[1:]:
            join_private_network(int(sys.argv[1]))
        else:
            make_private_network()
        tun = open_device()
    except OSError as error:
        sys.exit(f"{error.filename or 'a network namespace'}: {error.strerror}")
    if sys.argv[1:]:
        print("Relaying.", flush=True)
        relay(tun, Link(*json.loads(sys.argv[2])))
