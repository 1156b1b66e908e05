import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40)
settings.load_profile("seeded")

pytest_plugins = ["tests.side_by_side"]

DATA = Path(os.environ.get("EDGEDETECT_DATA", Path(__file__).parents[2] / "shared" / "data"))


def unavailable(reason):
    """Skip on a developer's machine; CI has everything, so there it is a failure."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


@pytest.fixture(scope="session", autouse=True)
def state_home(tmp_path_factory):
    """Commands keep their last run here, and must not replace the developer's own."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state-home"))


@pytest.fixture(scope="session")
def data():
    """The folder of third-party captures and flows."""
    if not DATA.is_dir():
        unavailable(f"needs third-party data in {DATA}; set EDGEDETECT_DATA")
    return DATA


@pytest.fixture(scope="session")
def private_network():
    """For limits on an experiment's links."""
    from edgedetect_lab.demo.link_limits import Link
    from edgedetect_lab.demo.local_fleet import check_link
    from edgedetect_shared.errors import UserError

    try:
        check_link(Link(loss=0.01))
    except UserError as error:
        unavailable(str(error))


@pytest.fixture(scope="session")
def cli():
    """Run the command line as a user does, and check its exit status."""

    def run(*arguments, status=0, **options):
        options.setdefault("text", True)
        command = [sys.executable, "-m", "edgedetect", *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, **options)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in str(result.stderr)
        return result

    return run
