"""Real captures, as a manifest lists them."""

from dataclasses import dataclass
from functools import cached_property
from ipaddress import ip_network
from pathlib import Path

import numpy as np

from edgedetect_agent.batches.addresses import within
from edgedetect_agent.batches.arrays import SECOND, Array, Records
from edgedetect_agent.flows.roles import Outcomes
from edgedetect_lab.starter.observe import Observed, observe
from edgedetect_lab.starter.plays import pace_of
from edgedetect_lab.starter.recording import DecodedTraffic
from edgedetect_lab.starter.samples import TrainingSamples, choose
from edgedetect_lab.starter.variations import VARIATIONS
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classes import BENIGN, CLASSES, DDOS, DOS
from edgedetect_shared.text.tables import open_table, plain

DAY = 86_400 * SECOND
_REQUIRED = ("file", "source_repo")
_CLASS_NUMBERS = {plain(name): number for number, name in enumerate(CLASSES)}


@dataclass(frozen=True, eq=False)
class Capture:
    """`attacker` is None in a flood from many sources, which names its `victim` instead."""

    path: Path
    label: int
    attacker: str | None
    victim: str | None
    source: str

    @cached_property
    def recording(self) -> DecodedTraffic:
        return DecodedTraffic.read(self.path)

    @cached_property
    def seen(self) -> Observed:
        return observe(self.recording)

    @cached_property
    def varied(self) -> dict[str, Observed]:
        whole = self.recording
        return {
            name: observe(whole.with_records(vary(whole.records)))
            for name, vary in VARIATIONS.items()
        }

    @cached_property
    def week_long(self) -> bool:
        """A recording, unlike a file that joins a few packets from days apart."""
        clock = self.recording.records["clock"]
        return len(clock) > 5_000 and bool(clock[-1] > 6 * DAY)

    def labels(self, flows: Records) -> Array:
        if self.attacker:
            hostile = within(flows["src"], ip_network(self.attacker)) & ~Outcomes(flows).to_group
            return np.where(hostile, DOS if self.label == DDOS else self.label, BENIGN)
        if self.victim:
            return np.where(within(flows["dest"], ip_network(self.victim)), self.label, BENIGN)
        return np.full(len(flows), BENIGN)

    def samples(self) -> TrainingSamples:
        """Rows of the capture and its variations. No real attack's rows count as benign twins."""
        parts, random = [], np.random.default_rng(0)
        for seen in (self.seen, *self.varied.values()):
            labels = self.labels(seen.snapshots)
            pace = pace_of(seen, labels)
            parts.append(choose(seen, labels, pace, self.source, random, twin_pace=0))
        return TrainingSamples.joined(parts)


def read_manifest(path: Path) -> list[Capture]:
    """The labelled captures that a CSV lists, with paths from its own folder.

    From a manifest that gives kinds of attack and no classes, only the benign captures are taken.
    """
    optional = dict.fromkeys(("kind", "label", "attacker", "victim"), ())
    with open_table(path, optional | dict.fromkeys(_REQUIRED, ()), _REQUIRED) as table:
        if not table.columns.keys() & {"kind", "label"}:
            raise UserError(f"{path} has no column 'label' or 'kind', so it is not a manifest.")
        captures = []
        for line, row in table.rows():
            file, source = path.parent / row["file"], row["source_repo"]
            if "kind" in row:
                if plain(row["kind"]) == "benign":
                    captures.append(Capture(file, BENIGN, None, None, source))
            elif row["label"]:
                if (label := _CLASS_NUMBERS.get(plain(row["label"]))) is None:
                    raise table.error(line, f"the label must be one of {', '.join(CLASSES)}")
                attacker, victim = row.get("attacker") or None, row.get("victim") or None
                attacker = None if attacker and plain(attacker) == "any" else attacker
                if label != BENIGN and not (attacker or victim):
                    raise table.error(line, "an attack needs an attacker or a victim")
                captures.append(Capture(file, label, attacker, victim, source))
        return captures
