"""What `doctor` checks where an agent runs."""

import json
import os
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from ipaddress import ip_network
from pathlib import Path

from edgedetect_agent.batches.addresses import within
from edgedetect_agent.batches.arrays import Mask, Records, select
from edgedetect_agent.capture.decoder import Decoder
from edgedetect_agent.capture.files import check_readable
from edgedetect_agent.capture.live import LiveCapture, default_interface
from edgedetect_agent.capture.packets import ARP, TCP
from edgedetect_agent.config import AgentConfig, CaptureConfig
from edgedetect_agent.daemon.hook import check_program
from edgedetect_agent.daemon.own_host import between_others, has_link, own_addresses
from edgedetect_agent.models.starter import load_detector_model
from edgedetect_agent.pipeline.choice import pipeline_for
from edgedetect_agent.threat_lists.reading import read_file
from edgedetect_shared.errors import UserError
from edgedetect_shared.protocol.doctor import CheckResult
from edgedetect_shared.system.facts import RECENT_SECONDS
from edgedetect_shared.text import remedies
from edgedetect_shared.text.formats import duration, percent

STATUS_FILE = Path("/run/edgedetect-agent/status.json")
CGROUP_CONTROLLERS = Path("/sys/fs/cgroup/cgroup.controllers")
MOST_DROPPED = 0.01
MULTICAST = "224.0.0.0/3", "ff00::/8"
MERGING_OFFLOADS = {"generic-receive-offload": "gro", "large-receive-offload": "lro"}


def check_config(config: AgentConfig) -> None:
    """Raise a UserError if the agent could not start with the files that its config names."""
    pipeline_for(load_detector_model(config.model), in_fleet=bool(config.fleet))
    if config.hook:
        check_program(config.hook)
    for source in config.threat_lists:
        if source.file:
            read_file(source.title, source.file)


def check_agent(config: AgentConfig, seconds: float, installed: bool) -> Iterator[CheckResult]:
    """With `installed`, also what the running service has seen since it started."""
    check_config(config)
    status = json.loads(STATUS_FILE.read_text()) if installed and STATUS_FILE.exists() else {}
    if config.capture.files:
        check_readable(config.capture.files)
        yield CheckResult("capture", "ok", "The capture files can be read.")
    else:
        try:
            yield from _check_interface(config.capture, seconds)
        except UserError as error:
            text, _, remedy = str(error).partition(". ")
            yield CheckResult("capture", "failed", f"{text}.", remedy)
    if status:
        yield check_drops(status["packets_dropped"], status.get("recent_drop_fraction", 0))
    if installed:
        yield check_memory_limit()
    if config.capture.backend == "scapy" and not config.capture.files:
        yield check_buffer_limit(config.capture.buffer_mb)


def _check_interface(capture: CaptureConfig, seconds: float) -> Iterator[CheckResult]:
    name = capture.interface or default_interface()
    with closing(LiveCapture(name, capture.backend, 1, capture.filter)) as live:
        if not has_link(name):
            remedy = remedies.LINK_DOWN.format(interface=name)
            yield CheckResult("capture", "failed", f"{name} is down.", remedy)
            return
        yield CheckResult("capture", "ok", f"{name} can be captured.")
        if _sees_others(live, seconds):
            yield CheckResult("sight", "ok", f"{name} sees traffic between other hosts.")
        else:
            yield CheckResult(
                "sight",
                "warning",
                f"In {seconds:g} s, {name} saw no traffic between other hosts, so this node may "
                "be protecting only itself.",
                f"{remedies.BLIND} On a quiet network, listen longer with --seconds.",
            )
    yield check_offloads(name)


def _sees_others(live: LiveCapture, seconds: float) -> bool:
    """Broadcasts reach any switch port, so only TCP and answers count."""
    decoder, own, deadline = Decoder(), own_addresses(), time.monotonic() + seconds
    while time.monotonic() < deadline:
        if frames := live.collect(0.25):
            packets = decoder.decode(frames)
            # Multicast DNS and neighbour adverts are answers too, but go to everyone.
            answers = packets["reply"] & (packets["proto"] != ARP) & ~_multicast(packets)
            if between_others(select(packets, answers | (packets["proto"] == TCP)), own):
                return True
    return False


def _multicast(packets: Records) -> Mask:
    first, second = (within(packets["dest"], ip_network(each)) for each in MULTICAST)
    return first | second


def check_offloads(interface: str) -> CheckResult:
    ethtool = shutil.which("ethtool", path=f"{os.environ.get('PATH', '')}:/usr/sbin")
    if not ethtool:
        return CheckResult("offloads", "warning", "They cannot be read.", "Install ethtool.")
    listing = subprocess.run([ethtool, "-k", interface], capture_output=True, text=True).stdout
    merging = [
        short
        for feature, short in MERGING_OFFLOADS.items()
        if re.search(rf"^{feature}: on", listing, re.MULTILINE)
    ]
    if not merging:
        return CheckResult("offloads", "ok", f"{interface} does not merge the packets it receives.")
    return CheckResult(
        "offloads",
        "warning",
        f"{interface} merges packets ({', '.join(merging)}), which distorts packet counts and "
        "sizes.",
        "Set edgedetect_agent_disable_offloads in the Ansible inventory, or run `ethtool -K "
        f"{interface} {' '.join(f'{short} off' for short in merging)}`, which lasts until the "
        "next boot. A gateway forwards more slowly with merging off.",
    )


def check_drops(dropped: int, recent_fraction: float) -> CheckResult:
    text = (
        f"The agent lost {percent(recent_fraction)} of its packets in the last "
        f"{duration(RECENT_SECONDS)}, and {dropped:,} since it started."
    )
    if recent_fraction < MOST_DROPPED:
        return CheckResult("drops", "ok", text)
    return CheckResult("drops", "warning", text, remedies.DROPPING)


def check_buffer_limit(buffer_mb: int) -> CheckResult:
    """Asks as the service does, without the privilege that would lift the kernel's limit."""
    wanted = buffer_mb << 20
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, wanted)
        # The kernel reports twice the size, and rounds the largest one down.
        granted = probe.getsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF) // 2
    if granted >= wanted - 1:
        return CheckResult("buffer", "ok", f"The kernel allows a capture buffer of {buffer_mb} MB.")
    return CheckResult(
        "buffer",
        "warning",
        f"The kernel limits the scapy backend's capture buffer to {granted >> 10:,} kB, although "
        f"capture.buffer_mb is {buffer_mb}. Bursts of packets may be lost.",
        f"Run the installer or site.yml again, or set net.core.rmem_max={wanted} in /etc/sysctl.d "
        "and reboot. In a container, set it on the host. The ring backend has no such limit.",
    )


def check_memory_limit() -> CheckResult:
    """Recent Raspberry Pi kernels list the controller in /proc/cgroups even when it is off."""
    if CGROUP_CONTROLLERS.exists() and "memory" in CGROUP_CONTROLLERS.read_text().split():
        return CheckResult("memory", "ok", "The kernel enforces the unit's MemoryMax.")
    return CheckResult(
        "memory",
        "warning",
        "The kernel's memory cgroup is off, so the unit's MemoryMax is not enforced. The agent's "
        "own limits still apply.",
        "Set edgedetect_agent_memory_cgroup in the Ansible inventory, or add cgroup_enable=memory "
        "to cmdline.txt. Then reboot.",
    )
