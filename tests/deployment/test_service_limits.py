"""What a service's umask, its lack of privilege and a power cut must not take away unnoticed."""

import os
import socket
import stat
from pathlib import Path

import pytest

from edgedetect_admin.mosquitto import mosquitto_config
from edgedetect_agent.capture.scapy_socket import set_buffer
from edgedetect_agent.daemon.doctor import check_buffer_limit
from edgedetect_agent.daemon.eve_log import EveLog
from tests.federation.live import LiveFleet, connected, drain


def test_the_group_reads_every_eve_file_under_the_services_umask(tmp_path):
    before, log = os.umask(0o077), EveLog(tmp_path / "eve.json", max_bytes=10, keep=1)
    try:
        for number in range(2):
            log.write({"number": number})
    finally:
        os.umask(before)
    assert [stat.S_IMODE(each.stat().st_mode) for each in tmp_path.glob("eve*")] == [0o640] * 2


class Unprivileged(socket.socket):
    def setsockopt(self, level, option, value):
        if option != socket.SO_RCVBUF:
            raise PermissionError
        super().setsockopt(level, option, value)


def test_a_capture_buffer_that_the_kernel_caps_is_reported(caplog):
    most = int(Path("/proc/sys/net/core/rmem_max").read_text())
    with Unprivileged(type=socket.SOCK_DGRAM) as receiver:
        set_buffer(receiver, most)
        assert not caplog.text
        set_buffer(receiver, most + 4096)
    assert f"net.core.rmem_max={most + 4096}" in caplog.text
    fitting = most >> 20
    assert check_buffer_limit(fitting).level == "ok"
    assert f"net.core.rmem_max={fitting + 1 << 20}" in check_buffer_limit(fitting + 1).remedy


@pytest.mark.slow
def test_an_order_outlasts_a_broker_that_is_killed(tmp_path, monkeypatch):
    persistence = f"persistence true\npersistence_location {tmp_path}/\n"
    monkeypatch.setattr(
        "tests.federation.live.mosquitto_config", lambda *a: persistence + mosquitto_config(*a)
    )
    with LiveFleet(tmp_path, ["pi"]) as fleet:
        topic, saved = fleet.folder.operator().topics.order("roster"), tmp_path / "mosquitto.db"
        fleet.start("broker")
        with connected(fleet.folder.bundle("operator"), topic) as operator:
            operator.publish(topic, b"the order", retain=True)
            fleet.wait(lambda: saved.exists() and b"the order" in saved.read_bytes(), 30)
        fleet.kill("broker")
        fleet.start("broker")
        with connected(fleet.folder.bundle("pi"), topic) as node:
            fleet.wait(lambda: b"the order" in drain(node), 30)
