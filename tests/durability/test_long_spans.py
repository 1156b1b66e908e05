"""An agent's memory while it reads months of capture."""

import json

import pytest

from tests.agent.harness import RunningAgent, wait_for
from tests.devices.home import Home, Host, beyond

pytestmark = [pytest.mark.extended, pytest.mark.timeout(3600)]


def agents_peak_mb(folder, days):
    """Twenty devices each make a connection every ten minutes."""
    home = Home()
    for index in range(20):
        device = Host(f"44:19:b6:00:01:{index:02x}", f"192.168.1.{100 + index}")
        for step in range(days * 144):
            home.visit(step * 600 + index * 7.3, device, beyond(f"198.18.{index}.{step % 5 + 1}"))
    settings = {"capture": {"files": [str(home.write(folder / f"{days}.pcap"))]}}
    settings |= {"state_dir": str(days), "metrics": {"enabled": False}}
    (config := folder / "agent.yaml").write_text(json.dumps(settings))
    agent = RunningAgent("--config", config, env={"RUNTIME_DIRECTORY": str(folder)})
    try:
        wait_for(lambda: "Read " in agent.said or agent.process.poll(), 1800)
        assert json.loads((folder / "status.json").read_text())["samples_dropped"] == 0
        return agent.peak_mb()
    finally:
        agent.kill()


def test_an_agents_memory_does_not_grow_with_the_span_of_its_capture(tmp_path):
    """Six days do not yet fill the tables that have a fixed limit."""
    peaks = {days: round(agents_peak_mb(tmp_path, days)) for days in (6, 60, 120)}
    print(f"peak MB by days: {peaks}")
    assert peaks[60] < peaks[6] + 15 and peaks[120] < peaks[60] + 4
