"""The training worker of a site that has run for months, and labelled all that it can keep."""

from contextlib import closing

import numpy as np
import pytest

from edgedetect_agent.labels.label import SIGHTING, Label
from edgedetect_agent.models.starter import rehearsal
from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_agent.storage.samples import MAX_A_CLASS, MAX_UNLABELLED
from edgedetect_shared.model.classes import CLASSES


def fill(state_dir):
    rows, classes = rehearsal()
    with closing(NodeStore(state_dir)) as site:
        for index, name in [*enumerate(CLASSES), (0, None)]:
            count, port = (MAX_A_CLASS, index + 1) if name else (MAX_UNLABELLED, 99)
            seen = np.zeros(count, dtype=SIGHTING)
            seen["dest_port"] = port
            drawn = np.resize(rows[classes == index], (count, rows.shape[1]))
            site.add_samples(seen, drawn)
            if name:
                site.add_labels([Label(name, None, None, port, None, None)], "import")
        assert sum(site.samples.counts().values()) == MAX_A_CLASS * len(CLASSES)


@pytest.mark.extended
def test_a_full_store_keeps_the_worker_small(live, tmp_path):
    fleet = live(*"abc")
    (tmp_path / "a").mkdir()
    fill(tmp_path / "a")
    fleet.start_all().wait_until_level()
    peaks = {node.name: node.facts["worker_peak_bytes"] / 1e6 for node in fleet.train(5).nodes}
    print(f"Worker's peak: {peaks['a']:.1f} MB with a full store, {peaks['b']:.1f} MB without")
    assert peaks["b"] < 90 and peaks["a"] < peaks["b"] + 18
