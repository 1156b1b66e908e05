from contextlib import closing

import pytest
import yaml

from tests.agent.harness import PATIENCE, Hosts, RunningAgent


@pytest.fixture
def wire():
    with closing(Hosts()) as made:
        made.connect()
        made.serve()
        yield made


@pytest.fixture
def start_agent(tmp_path):
    """Start an agent with these settings, on the sensor's end of a wire if one is given."""
    started = []

    def start(*arguments, wire=None, env=None, prefix=(), **settings):
        config = tmp_path / f"agent-{len(started)}.yaml"
        config.write_text(yaml.safe_dump({"state_dir": "state"} | settings))
        if wire:
            arguments, prefix = (*arguments, "-i", "wire"), [*wire.inside(wire.sensor), *prefix]
        started.append(RunningAgent("--config", config, *arguments, prefix=prefix, env=env))
        # Millions of packets take minutes to read on a busy machine.
        started[-1].wait_to_say("Watching" if wire else "Read ", seconds=5 * PATIENCE)
        return started[-1]

    yield start
    for agent in started:
        agent.kill()
