from contextlib import ExitStack

import pytest

from tests.federation.live import LiveFleet
from tests.federation.world import World


@pytest.fixture
def world(tmp_path):
    """Five agents, of which the first four hold shares. A sum needs four, and three holders."""
    made = World(tmp_path)
    made.settle()
    return made


@pytest.fixture
def live(tmp_path):
    """Makes a fleet of real processes around a real Mosquitto, and ends them afterwards."""
    with ExitStack() as stack:
        yield lambda *names, **options: stack.enter_context(LiveFleet(tmp_path, names, **options))
