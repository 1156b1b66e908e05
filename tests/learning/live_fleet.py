"""Real sites, fed generated captures, that train together without a broker or encryption."""

import shutil
from functools import cache
from ipaddress import ip_network

import numpy as np

from edgedetect_agent.batches.arrays import SECOND
from edgedetect_agent.detectors.interface import Surroundings
from edgedetect_agent.incidents.tracker import IncidentTracker
from edgedetect_agent.labels.label import Label
from edgedetect_agent.labels.sampler import FlowSampler
from edgedetect_agent.models.starter import load_detector_model
from edgedetect_agent.pipeline.pipeline import Pipeline
from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_lab import traffic
from edgedetect_lab.starter.demo import WITHHELD_CLASS, withheld_attack
from edgedetect_lab.traffic.catalogue import new_scene
from edgedetect_lab.traffic.exchanges import ends, probe
from edgedetect_shared.learning import (
    ClientState,
    GlobalState,
    TrainingSettings,
    apply_counts,
    local_step,
)
from edgedetect_shared.model.classes import PORT_SCAN
from tests.packets import decoded

# Far from the seeds that the starter model was trained on.
FIRST_SEED = 7_000_000
DAY = 86_400


def incidents(fleet_model, packets, rules=(), observer=None):
    """What a node raises with the starter model and, unless it is None, the fleet's."""
    surroundings = Surroundings(load_detector_model(), fleet_model=fleet_model)
    return Pipeline(surroundings, IncidentTracker(rules), observer=observer).scan([packets])


@cache
def bot(number):
    return withheld_attack(FIRST_SEED + number)


@cache
def _unseen_bots():
    return [decoded(bot(1000 + number)) for number in range(8)]


def bots_found(fleet_model):
    """Of eight that no site has seen."""
    found = (incidents(fleet_model, packets) for packets in _unseen_bots())
    return sum(any(each.category == WITHHELD_CLASS for each in raised) for raised in found)


def inventory_scan(seed):
    """1,000 refused ports in 20 ms."""
    scene = new_scene("inventory-scan", seed, ipv6=False)
    scanner, target = scene.local(), scene.local()
    flows = ends(scene, 1000, scanner, target, np.arange(1, 1001))
    with scene.attack(PORT_SCAN, scanner, target):
        probe(scene, flows, np.linspace(0, 0.02, 1000), refused=True)
    return scene.traffic().starting_at(traffic.DEFAULT_START)


@cache
def background(number):
    """Six kinds of benign traffic, a different choice for each site."""
    random = np.random.default_rng(FIRST_SEED + number)
    names = random.choice(traffic.BENIGN_SCENARIOS, 6, replace=False)
    parts = (traffic.generate(str(name), FIRST_SEED + number) for name in names)
    return traffic.mix(*(part.keeping(slice(5_000)) for part in parts))


class LiveFleet:
    """Every site has watched a day of its own. Two in three have declared that day clean."""

    def __init__(self, folder, size=30, seed=0):
        self.starter = load_detector_model()
        self.settings = TrainingSettings()
        self.folder, self.random = folder, np.random.default_rng(seed)
        self.sites = [NodeStore(folder / str(number)) for number in range(size)]
        self.state = GlobalState.start(self.starter)
        self._clients = [ClientState.start(self.starter)] * size
        for number, site in enumerate(self.sites):
            capture = background(seed + number).starting_at(traffic.DEFAULT_START - 30 * DAY)
            self.watch(number, capture)
            if number % 3 != 2:
                site.add_labels([Label("Benign", end=int(capture.end * SECOND))], "clean")

    def close(self):
        for site in self.sites:
            site.close()

    @property
    def model(self):
        return self.starter.with_weights(self.state.weights)

    def watch(self, number, capture):
        """Store samples and incidents as the daemon does, and return the incidents."""
        site, sampler = self.sites[number], FlowSampler()

        def keep(batch):
            kinds = batch.predicted if batch.with_lessons is None else batch.with_lessons
            seen, kept = sampler.choose(batch.snapshots, batch.rows, kinds)
            if len(seen):
                site.add_samples(seen, kept)

        found = incidents(site.detecting_model(), decoded(capture), observer=keep)
        with site.writing():
            last = site.incidents.last_id()
            for incident in found:
                incident.id += last
                site.incidents.save(incident)
        return found

    def teach(self, number, capture):
        """The site sees an attack, and its operator labels it."""
        self.watch(number, capture)
        (attack,) = capture.attacks
        times = int(attack.start * SECOND), int(attack.end * SECOND)
        label = Label(attack.category, ip_network(attack.attacker), None, None, *times)
        return self.sites[number].add_labels([label], "import")

    def declare_clean(self, number, capture):
        label = Label("Benign", start=int(capture.start * SECOND), end=int(capture.end * SECOND))
        return self.sites[number].add_labels([label], "clean")

    def wipe(self, number):
        self.sites[number].close()
        shutil.rmtree(self.folder / str(number))
        self.sites[number] = NodeStore(self.folder / str(number))
        self.sites[number].offer_model(self.model)
        self._clients[number] = ClientState.start(self.starter)

    def train(self, rounds):
        """Every 50 rounds each site is offered the model, and none may refuse it."""
        for _ in range(rounds // 50):
            sets = [site.training_set(self.starter) for site in self.sites]
            for _ in range(50):
                counts = sum(self._votes(number, each) for number, each in enumerate(sets))
                self.state = apply_counts(self.state, counts, len(sets), len(sets), self.settings)
            assert not any(site.offer_model(self.model) for site in self.sites)

    def fewest_bots_found(self):
        """Of eight, at the site that finds the fewest."""
        models = (site.detecting_model() for site in self.sites)
        return min(map(bots_found, {model.digest: model for model in models}.values()))

    def _votes(self, number, own):
        votes, self._clients[number] = local_step(
            *(self.starter, self.state, self._clients[number], own.rows, own.targets),
            self.settings,
            int(self.random.integers(2**62)),
            row_weights=own.weights,
        )
        return votes.astype(np.int64)
