"""Runs the whole pipeline over the captures of a manifest, and judges what it raises."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from edgedetect_agent.detectors.interface import Surroundings
from edgedetect_agent.incidents.incident import Incident
from edgedetect_agent.pipeline.offline import scan_captures
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.classifier import Model
from edgedetect_shared.text.tables import open_table

BENIGN = "benign"
_FLOODS = ("DoS", "DDoS")
# The classes that describe each kind of attack. The first word that a kind holds decides.
_FITTING_CLASSES = {
    kind: classes
    for classes, kinds in {
        ("Spoofing",): ("spoof", "poison", "rogue", "mitm", "llmnr"),
        ("Tunnel",): ("tunnel",),
        ("Mining",): ("mining",),
        ("WebAttack",): ("web", "injection"),
        ("BruteForce",): ("guessing", "bruteforce"),
        ("PortScan", "Bot"): ("botnet", "worm", "ransomware"),
        ("PortScan",): ("scan", "sweep"),
        ("Bot",): ("c2", "dga", "generated", "bot"),
        _FLOODS: ("flood", "dos", "starvation", "amplification", "slow"),
    }.items()
    for kind in kinds
}
# Encrypted tunnels and control channels have targets of their own.
COUNTED_APART = ("c2", "doh-tunnel")


@dataclass(frozen=True)
class ListedCapture:
    path: Path
    kind: str
    attacker: str
    victim: str
    source: str

    @property
    def fitting_classes(self) -> tuple[str, ...]:
        fitting = (classes for word, classes in _FITTING_CLASSES.items() if word in self.kind)
        return next(fitting, ())


@dataclass(frozen=True)
class Outcome:
    capture: ListedCapture
    incidents: Sequence[Incident]

    @property
    def found(self) -> bool:
        """An incident of a fitting class names the attacker or, in a flood, the victim."""
        fitting = self.capture.fitting_classes
        return any(each.category in fitting and self._names_host(each) for each in self.incidents)

    def _names_host(self, incident: Incident) -> bool:
        attackers = self.capture.attacker.replace(";", " ").split()
        if {incident.src_ip, incident.src_mac}.intersection(attackers):
            return True
        if attackers == ["any"] and incident.category not in _FLOODS:
            return not incident.src_ip
        return incident.category in _FLOODS and incident.dest_ip == self.capture.victim


def read_listing(manifest: Path) -> list[ListedCapture]:
    """The captures that have a `kind` or a `label`, with paths from the manifest's folder."""
    required = ("file", "attacker", "victim", "source_repo")
    with open_table(manifest, dict.fromkeys((*required, "kind", "label"), ()), required) as table:
        if not table.columns.keys() & {"kind", "label"}:
            raise UserError(f"{manifest} has no column 'kind' or 'label', so it is not a manifest.")
        return [
            ListedCapture(
                manifest.parent / row["file"],
                kind.lower(),
                row["attacker"],
                row["victim"],
                row["source_repo"],
            )
            for _, row in table.rows()
            if (kind := row.get("kind") or row.get("label"))
        ]


def sealed_sources(captures: Sequence[ListedCapture]) -> set[str]:
    """Every third source, in the order of their SHA-256. These play no part in the design."""
    sources = {capture.source for capture in captures}
    return set(sorted(sources, key=lambda source: sha256(source.encode()).hexdigest())[::3])


def score(captures: Sequence[ListedCapture], model: Model) -> Iterator[Outcome]:
    """Each capture is scanned from a cold start."""
    for capture in captures:
        raised = scan_captures([capture.path], Surroundings(model))
        yield Outcome(capture, [incident for _, incident in raised])
