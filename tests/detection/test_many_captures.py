import logging
import os
import signal

import pytest

from edgedetect_lab.traffic import ATTACK_SCENARIOS, generate, mixed_traffic, write_pcap
from edgedetect_shared.errors import UserError
from edgedetect_shared.system.parallel import in_parallel

pytestmark = [
    pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]


def on_one_core():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])


@pytest.mark.slow
def test_every_core_prints_what_one_core_prints(cli, tmp_path):
    # The first file takes the longest, and the last is cut off.
    write_pcap(tmp_path / "0.pcap", mixed_traffic(100_000))
    for number, name in enumerate(ATTACK_SCENARIOS[:4], 1):
        write_pcap(tmp_path / f"{number}.pcap", generate(name))
    os.truncate(last := tmp_path / "4.pcap", last.stat().st_size - 5)
    together, alone = cli("scan", tmp_path), cli("scan", tmp_path, preexec_fn=on_one_core)
    assert together.stdout.count("\n") >= 3 and "cut off" in together.stderr
    assert (together.stdout, together.stderr) == (alone.stdout, alone.stderr)


def test_an_error_comes_after_the_results_and_log_lines_before_it(caplog):
    def work(number):
        logging.getLogger(__name__).warning("item %d", number)
        if number == 300:
            raise UserError("wrong")
        return number, os.getpid()

    results = []
    with pytest.raises(UserError, match="wrong"):
        for result in in_parallel(work, range(400), 1):
            results.append(result)
    numbers, workers = zip(*results, strict=True)
    assert numbers == tuple(range(300)) and os.getpid() not in workers
    assert caplog.messages == [f"item {number}" for number in range(301)]


def test_short_memory_keeps_the_work_in_this_process():
    assert set(in_parallel(lambda _: os.getpid(), range(4), 10**15)) == {os.getpid()}


def test_a_killed_worker_is_an_error_and_not_a_hang():
    own = os.getpid()
    with pytest.raises(UserError, match="memory ran out"):
        list(in_parallel(lambda _: os.getpid() == own or signal.raise_signal(9), range(4), 1))
