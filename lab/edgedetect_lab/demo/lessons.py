"""What the demo's fleet learns: an attack that one site labels, or the rows of a data set."""

import time
from collections.abc import Callable
from contextlib import closing
from ipaddress import ip_network
from pathlib import Path

import numpy as np

from edgedetect_agent.batches.arrays import SECOND
from edgedetect_agent.detectors.interface import Surroundings
from edgedetect_agent.federation.hosts import write_shard
from edgedetect_agent.incidents.eve import to_line
from edgedetect_agent.incidents.incident import Incident
from edgedetect_agent.incidents.tracker import IncidentTracker
from edgedetect_agent.labels.captures import labelled_rows
from edgedetect_agent.labels.label import UNLABELLED, Label
from edgedetect_agent.models.starter import check_rows, load_detector_model
from edgedetect_agent.pipeline.pipeline import Pipeline
from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_lab import traffic
from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.data.load import load_dataset
from edgedetect_lab.demo.fleet import DemoFleet
from edgedetect_lab.simulation.prepare import prepare
from edgedetect_lab.starter.demo import (
    WITHHELD_CLASS,
    WITHHELD_NOTE,
    compromised_device,
    site_traffic,
    withheld_attack,
)
from edgedetect_shared.model.arrays import Floats, Integers
from edgedetect_shared.model.classifier import Model

Say = Callable[[str], object]


def _recent(generated: traffic.Traffic) -> traffic.Traffic:
    """Moved by whole hours, which changes no verdict, to end within the last one."""
    hours = (time.time() - generated.packets["time"].max()) // 3600
    return generated.starting_at(generated.start + 3600 * hours)


def _label_of(attack: traffic.Attack) -> Label:
    src, dest = (ip_network(host) if host else None for host in (attack.attacker, attack.victim))
    start, end = int(attack.start * SECOND), int(attack.end * SECOND)
    return Label(attack.category, src, dest, None, start, end)


def label_attack(state_dir: Path, attack: traffic.Attack) -> None:
    with closing(NodeStore(state_dir)) as site:
        site.add_labels([_label_of(attack)], "import")


class NewAttack:
    """The first site alone sees the withheld attack. Then each other site meets its own."""

    rounds = 50
    scored_on = "generated flows of the known attacks, which no site trained on"

    def __init__(self) -> None:
        self.model = load_detector_model()
        self.test = Dataset(self.model.feature_set, self.model.columns, *check_rows())
        self.shards: dict[str, list[int]] = {}

    def supply(self, fleet: DemoFleet) -> None:
        for index, site in enumerate(fleet.sites):
            extra = [] if index else [withheld_attack(index)]
            seen = _recent(traffic.mix(site_traffic(index), compromised_device(index), *extra))
            traffic.write_pcap(fleet.capture(site), seen)
            if extra:
                self._attack = seen.attacks[-len(extra[0].attacks)]

    def teach(self, fleet: DemoFleet, say: Say) -> None:
        site, attack = fleet.sites[0], self._attack
        label_attack(fleet.state_dir(site), attack)
        say(f"\nWithheld from the starter model: {WITHHELD_NOTE}")
        say(f"Only {site} saw one. Its operator labels {attack.attacker} as {attack.category}.")

    def examine(self, fleet: DemoFleet, say: Say) -> dict[str, Dataset]:
        """Returns the further rows that the learning curve is to show, by name."""
        attacks: list[tuple[Floats, Integers]] = []
        say("\nNow each other site meets such an attack, with the model that it adopted:")
        for index, name in list(enumerate(fleet.sites))[1:]:
            capture = fleet.folder / f"{name}-later.pcap"
            traffic.write_pcap(capture, later := _recent(withheld_attack(index)))
            attacks += labelled_rows(capture, list(map(_label_of, later.attacks)))
            with closing(NodeStore(fleet.state_dir(name))) as site:
                before, after = (
                    _find(each, capture) for each in (self.model, site.detecting_model())
                )
            was, now = "found" if before else "missed", to_line(after) if after else "missed"
            say(f"  {name}  before: {was}; now: {now}")
        rows, labels = map(np.concatenate, zip(*attacks, strict=True))
        seen = Dataset(self.model.feature_set, self.model.columns, rows, labels)
        return {"withheld attack's flows found": seen.take(labels != UNLABELLED)}


def _find(model: Model, capture: Path) -> Incident | None:
    pipeline = Pipeline(Surroundings(model), IncidentTracker())
    incidents = pipeline.scan(pipeline.new_decoder().read(capture))
    return next((each for each in incidents if each.category == WITHHELD_CLASS), None)


class DataSet:
    """The sites train a fresh model on even shares of the rows, and go on detecting as before."""

    rounds = 60

    def __init__(self, data: Path, test: Path, sites: int) -> None:
        training = load_dataset([data])
        self.test = load_dataset([test], like=training)
        self._start = prepare(training, sites)
        self.model, self.scored_on = self._start.model, test.name
        self.shards: dict[str, list[int]] = {}

    def supply(self, fleet: DemoFleet) -> None:
        for index, site in enumerate(fleet.sites):
            traffic.write_pcap(fleet.capture(site), _recent(site_traffic(index)))
            shard = self._start.data.take(self._start.shards[index])
            write_shard(fleet.shard(site), shard.feature_set, shard.rows, shard.labels)
            self.shards[site] = shard.class_counts()

    def teach(self, fleet: DemoFleet, say: Say) -> None:
        rows = min(map(len, self._start.shards))
        say(f"\nEach site holds about {rows:,} rows. They train a new model, apart from detection.")

    def examine(self, fleet: DemoFleet, say: Say) -> dict[str, Dataset]:
        return {}
