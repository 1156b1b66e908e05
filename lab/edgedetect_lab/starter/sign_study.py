"""Measures what the signs add: bots and web attacks that are found, and false alarms."""

import csv
import lzma
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import quote_plus

import numpy as np

from edgedetect_agent.batches.addresses import PRIVATE_NETWORKS
from edgedetect_agent.features.signs.injection import judge_request
from edgedetect_agent.incidents.incident import Incident
from edgedetect_agent.models.starter import rehearsal
from edgedetect_lab import traffic
from edgedetect_lab.detection.scoring import read_listing
from edgedetect_lab.starter import overlay, recipe, sign_rows
from edgedetect_lab.starter.captures import Capture, read_manifest
from edgedetect_lab.starter.judge import incidents, judge
from edgedetect_lab.starter.observe import observe, scan
from edgedetect_lab.starter.patterns import PATTERNS
from edgedetect_lab.starter.recording import DecodedTraffic
from edgedetect_lab.starter.study import FRESH_SEEDS
from edgedetect_lab.starter.tables import count_of, markdown
from edgedetect_lab.traffic.catalogue import new_scene
from edgedetect_lab.traffic.named.visits import visit_sites
from edgedetect_lab.traffic.named.vocabulary import popular_name
from edgedetect_shared.model.classes import BENIGN
from edgedetect_shared.model.classifier import Model

SITE_WEEKS, FOLDS = 3, 4
# All short captures begin within so many seconds, behind one address.
NAT_SECONDS = (60, 300, 600, 3_600) * 2
NEED_HISTORY = {name for p in PATTERNS if p.only_when_new for name in p.scenarios} - {
    name for p in PATTERNS if not p.only_when_new for name in p.scenarios
}


def tables_of(model: Model, manifests: Sequence[Path]) -> Iterator[str]:
    benign = [each for path in manifests for each in read_manifest(path) if each.label == BENIGN]
    yield controllers(model, manifests, benign)
    yield generated(model)
    yield false_alarms(model, benign)


@cache
def quiet_gadget() -> DecodedTraffic:
    """Four days of a gadget that calls the same two popular names every hour."""
    scene = new_scene("quiet-gadget", 0, ipv6=False)
    host, names = scene.local(), [popular_name(scene), popular_name(scene)] * 96
    visit_sites(scene, host, names, np.arange(len(names)) * 1_800.0)
    return DecodedTraffic.of(scene.traffic())


def controllers(model: Model, manifests: Sequence[Path], benign: Sequence[Capture]) -> str:
    """Captures of the kind c2, from a cold start and over each device that has a history."""
    devices = [quiet_gadget(), *(each.recording for each in benign if each.week_long)]
    cold, over_devices = [], []
    for path in manifests:
        for listed in read_listing(path):
            if listed.kind != "c2":
                continue
            attack = DecodedTraffic.read(listed.path)
            cold.append(_names_bot(model, attack, listed.attacker))
            if not _is_private(listed.victim):
                overlaid = (overlay.after_history(d, attack, listed.attacker) for d in devices)
                over_devices.append([_names_bot(model, *each) for each in overlaid])
    rows = [("From a cold start", count_of(cold))] + [
        (f"Reaching outside, over device {number} with three days of history", count_of(found))
        for number, found in enumerate(zip(*over_devices, strict=True), 1)
    ]
    return markdown(["control channels", "found"], rows)


def false_alarms(model: Model, benign: Sequence[Capture]) -> str:
    """The model's own incidents. Other detectors have no say here."""
    plays, public = sign_rows.generated(recipe.SEEDS), rehearsal()[0]
    sources, left_out = sorted({each.source for each in benign}), []
    for fold in (sources[first::FOLDS] for first in range(FOLDS)):
        without = recipe.fit(plays, [each for each in benign if each.source not in fold], public)
        left_out += [incidents(without, each.seen) for each in benign if each.source in fold]
    weeks = (overlay.site_week(benign, seed) for seed in range(SITE_WEEKS))
    nat = (overlay.behind_one_address(benign, each, seed) for seed, each in enumerate(NAT_SECONDS))
    runs = {
        "Benign captures": [incidents(model, each.seen) for each in benign],
        "The same, by scorecards that were trained without their sources": left_out,
        "Weeks of the 50-device site": [incidents(model, observe(each)) for each in weeks],
        "All short captures behind one address": [incidents(model, observe(each)) for each in nat],
    }
    rows = ([name, count_of(map(bool, each)), _listed(each)] for name, each in runs.items())
    return markdown(["benign traffic", "with an incident", "incidents"], rows)


def generated(model: Model, seeds: range = FRESH_SEEDS) -> str:
    names = traffic.NAMED_ATTACK_SCENARIOS + traffic.NAMED_BENIGN_SCENARIOS
    rows = ([name, count_of(is_raised(model, name, seed) for seed in seeds)] for name in names)
    return markdown(["scenario", "raised"], rows)


def is_raised(model: Model, name: str, seed: int) -> bool:
    """An attack must get its class, over a device's history if it needs one.

    A look-alike goes through all detectors, since some excuse what the model finds.
    """
    if name in traffic.NAMED_BENIGN_SCENARIOS:
        return bool(scan(model, DecodedTraffic.of(traffic.generate(name, seed))))
    play = traffic.generate(name, seed, ipv6=False if name in NEED_HISTORY else None)
    (attack,), recording = play.attacks, DecodedTraffic.of(play)
    attacker = attack.attacker or ""
    if name in NEED_HISTORY:
        recording, attacker = overlay.after_history(quiet_gadget(), recording, attacker)
    return judge(incidents(model, observe(recording)), attack.category, attacker, None).right_class


def injections(table: Path) -> str:
    flagged = defaultdict(list)
    with lzma.open(table, "rt", newline="") as file:
        for row in csv.DictReader(file):
            target = f"/?value={quote_plus(row['payload'])}".encode()
            flagged[row["attack_type"]].append(judge_request(target, b"") > 0)
    return markdown(["values", "flagged"], ([k, count_of(v)] for k, v in sorted(flagged.items())))


def _names_bot(model: Model, recording: DecodedTraffic, infected: str) -> bool:
    return judge(incidents(model, observe(recording)), "Bot", infected, None).right_class


def _is_private(address: str) -> bool:
    return any(ip_address(address) in network for network in PRIVATE_NETWORKS)


def _listed(runs: Sequence[Sequence[Incident]]) -> str:
    return "; ".join(f"{each.category} ({each.reason})" for run in runs for each in run)
