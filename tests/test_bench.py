import json
import sys

import pytest

from edgedetect_lab.bench.processes import run


def test_a_contestants_cost_is_its_own_and_its_childrens():
    child = "import time\\nroom = b'x' * (100 << 20)\\nwhile time.process_time() < 0.3: pass"
    parent = f'import subprocess, sys; subprocess.run([sys.executable, "-c", "{child}"])'
    cost = run([sys.executable, "-c", f"{parent}; print('done')"])
    assert cost.output.strip() == "done"
    assert cost.cpu_seconds >= 0.3
    assert 100 < cost.peak_mb < 130
    assert run(["true"]).peak_mb < 20


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "peer"),
    [(("scan", "--packets", 1000, "--repeats", 1), "NFStream"), (("scoring",), "Random forest")],
)
def test_bench_sets_a_peer_beside_us(cli, arguments, peer):
    figures = [json.loads(line) for line in cli("bench", "--json", *arguments).stdout.splitlines()]
    assert all(figure["value"] > 0 for figure in figures)
    assert {"EdgeDetect", peer} <= {figure["contestant"].split(",")[0] for figure in figures}
