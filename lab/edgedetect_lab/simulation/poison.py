"""Simulated bad clients. They lie about their data or their update, but send well-formed values."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.simulation.prepare import Start
from edgedetect_shared.errors import UserError
from edgedetect_shared.learning.compression import Votes
from edgedetect_shared.model.arrays import Floats, Integers
from edgedetect_shared.model.classes import BENIGN
from edgedetect_shared.model.classifier import Model

KINDS = ("sign-flip", "random", "label-flip", "replacement", "backdoor")
# The backdoor's mark is one that an attacker can set and that real rows lack: TCP headers padded
# with options to their longest, and the largest window.
TRIGGER = {"min_seg_size_forward": 60, "Init_Win_bytes_forward": 65535}


@dataclass(frozen=True, eq=False)
class Poison:
    kind: str
    cheats: Integers

    @classmethod
    def parse(cls, text: str, clients: int, random: np.random.Generator) -> Self:
        """From `KIND:SHARE`. Any fraction above 0 gives at least one cheat."""
        kind, _, number = text.lower().partition(":")
        try:
            fraction = float(number[:-1]) / 100 if number.endswith("%") else float(number)
        except ValueError:
            fraction = math.nan
        if kind not in KINDS or not 0 <= fraction <= 1:
            raise UserError(
                f"Unknown poison {text!r}. Give KIND:SHARE, such as sign-flip:0.2, with a share "
                f"from 0 to 1 and one of the kinds {', '.join(KINDS)}."
            )
        count = max(round(fraction * clients), fraction > 0)
        return cls(kind, random.permutation(clients)[:count])

    def corrupt_rows(self, start: Start) -> Start:
        if self.kind in ("sign-flip", "random") or not len(self.cheats):
            return start
        held = np.concatenate([start.shards[cheat] for cheat in self.cheats])
        rows, labels = start.data.rows, start.data.labels.copy()
        if self.kind == "backdoor":
            marked, rows = held[labels[held] != BENIGN][::2], rows.copy()
            rows[marked], labels[marked] = with_trigger(start.data.take(marked)), BENIGN
        else:
            labels[held] = len(start.data.classes) - 1 - labels[held]
        return replace(start, data=replace(start.data, rows=rows, labels=labels))

    def corrupt_votes(
        self, votes: Votes, senders: Integers, bits: int, random: np.random.Generator
    ) -> Votes:
        """Only what is sent changes: the cheats' own states stay honest."""
        bad, votes, floats = np.isin(senders, self.cheats), votes.copy(), votes.dtype.kind == "f"
        if self.kind == "sign-flip":
            votes[bad] = (0 if floats else 2**bits - 1) - votes[bad]
        elif self.kind == "random" and floats:
            votes[bad] = random.normal(0, votes.std(), votes[bad].shape)
        elif self.kind == "random":
            votes[bad] = random.integers(2**bits, size=votes[bad].shape)
        elif self.kind == "replacement" and bad.any():
            # A model of flipped labels, stretched to outweigh all others in a mean. Bits cannot be.
            zero = 0 if floats else (2**bits - 1) / 2
            stretched = zero + (votes[bad] - zero) * (len(senders) / bad.sum())
            votes[bad] = stretched if floats else stretched.round().clip(0, 2**bits - 1)
        return votes


def with_trigger(data: Dataset) -> Floats:
    if not TRIGGER.keys() <= set(data.columns):
        raise UserError(
            "The backdoor attack is defined only for the CIC-IDS2017 columns. Use another kind of "
            "--poison."
        )
    rows = data.rows.copy()
    for column, value in TRIGGER.items():
        rows[:, data.columns.index(column)] = value
    return rows


def backdoor_success(model: Model, test: Dataset) -> float:
    """The fraction of attack rows that pass as benign once they carry the mark."""
    marked = with_trigger(test.take(test.labels != BENIGN))
    return float(np.mean(model.predict(marked) == BENIGN))
