"""Benign labels that cover what the fleet has learnt, from a confirmed attack, to flag."""

from collections import Counter
from typing import NamedTuple

from edgedetect_agent.batches import addresses
from edgedetect_agent.labels.label import LabelEntry
from edgedetect_agent.models.predictions import learnt_predictions
from edgedetect_agent.storage.node_store import NodeStore
from edgedetect_shared.model.classes import BENIGN, CLASSES
from edgedetect_shared.text.words import counted

# Fewer flagged samples of one host say nothing.
TELLING_SAMPLES = 3


class Contradiction(NamedTuple):
    """`category` and `host` are those of the most samples."""

    entry: LabelEntry
    category: str
    host: str
    hosts: int

    def __str__(self) -> str:
        others = f" and {counted(self.hosts - 1, 'other host')}" if self.hosts > 1 else ""
        return (
            f"Label {self.entry.number} contradicts a confirmed attack: the fleet has learnt that "
            f"traffic like that of {self.host}{others} is {self.category}, and continues to "
            f"detect it. If this label is wrong, run `edgedetect label undo {self.entry.number}`. "
            "If the lesson is wrong, run `edgedetect fleet withdraw`."
        )


def contradictions(store: NodeStore) -> list[Contradiction]:
    """Oldest label first."""
    base, adopted = store.base_model(), store.detecting_model()
    if adopted.digest == base.digest:
        return []
    flagged: Counter[tuple[int, str, int]] = Counter()
    for entries, batch in store.samples.benign_by_entry():
        learnt = learnt_predictions(base, adopted, batch.rows)[0]
        rows = learnt != BENIGN
        hosts = addresses.texts(batch.seen["src"][rows])
        flagged.update(zip(entries[rows].tolist(), hosts, learnt[rows].tolist(), strict=True))
    suspects: dict[int, list[tuple[str, int]]] = {}
    for (number, host, category), samples in flagged.most_common():
        if samples >= TELLING_SAMPLES:
            suspects.setdefault(number, []).append((host, category))
    return [
        Contradiction(entry, CLASSES[found[0][1]], found[0][0], len(dict(found)))
        for entry in (store.labels.entries({}) if suspects else ())
        if (found := suspects.get(entry.number))
    ]
