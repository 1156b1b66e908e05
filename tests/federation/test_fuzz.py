import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

SECONDS = int(os.environ.get("EDGEDETECT_FUZZ_SECONDS", "120"))
MODULES = dict.fromkeys(("message", "model", "capture"), "tests.federation.fuzz")
MODULES |= dict.fromkeys(("parsers", "frames"), "tests.protocols.fuzz")


@pytest.mark.extended
@pytest.mark.parametrize("target", MODULES)
def test_fuzzing_finds_nothing(tmp_path, target):
    pytest.importorskip("atheris", reason="atheris has wheels for x86-64 only")
    (corpus := tmp_path / "corpus").mkdir()
    limits = f"-max_total_time={SECONDS}", "-timeout=60", "-rss_limit_mb=1500"
    command = [sys.executable, "-m", MODULES[target], target, corpus, *limits]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-2000:]
    runs = int(re.search(r"Done (\d+) runs", result.stderr)[1])
    print(f"{runs:,} inputs in {SECONDS} s")
    assert runs > 100
