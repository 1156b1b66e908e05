"""The rows to train on and the rows to score, from two files or from one."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgedetect_lab.data.dataset import Dataset
from edgedetect_lab.data.duplicates import seen_in_training
from edgedetect_lab.data.load import load_dataset
from edgedetect_lab.data.reading import ReadingOptions
from edgedetect_lab.data.splits import grouping_of
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.arrays import Integers
from edgedetect_shared.text.words import printable

log = logging.getLogger(__name__)

DEFAULT_TEST_SHARE = 0.2


class HoldOut(NamedTuple):
    """A `file`, or else a `share` of the data that `split` cuts off."""

    file: Path | None = None
    split: str | None = None
    share: float | None = None


class Parts(NamedTuple):
    """`choices` names the files, and the options for reading them that are not the default."""

    train: Dataset
    test: Dataset
    scored_on: str
    choices: Mapping[str, str] = {}

    def checksum(self) -> str:
        """Tells tables of one name apart. It is the same whichever rows a seed holds out."""
        total = np.zeros((len(self.train.classes) + 1, len(self.train.columns)), dtype=np.uint32)
        for part in (self.train, self.test):
            for start in range(0, len(part), 4096):
                bits = part.rows[start : start + 4096].astype(np.float32).view(np.uint32)
                labels = part.labels[start : start + 4096]
                for label in np.unique(labels):
                    total[label] += bits[labels == label].sum(axis=0, dtype=np.uint32)
        # Attacks outside the classes are left out, since only the test part keeps them.
        return hashlib.sha256(total[:-1].tobytes()).hexdigest()[:8]

    def facts(self) -> dict[str, object]:
        """What a reader of the scores must know about the rows behind them."""
        return {
            "rows_left_out": self.test.rows_left_out,
            "duplicate_rows": int(seen_in_training(self.train, self.test).sum()),
            "training_rows": len(self.train),
            "training_rows_left_out": self.train.rows_left_out,
            "columns_left_out": dict(self.train.columns_left_out),
        }


def load_parts(
    paths: Sequence[Path],
    part: HoldOut,
    reading: ReadingOptions,
    seed: int,
    label_files: Sequence[Path] = (),
) -> Parts:
    choices = _choices(paths, part, reading, label_files)
    if part.file:
        if part.split or part.share:
            raise UserError(
                "--test already names the test data. Leave out --test-split and --test-share."
            )
        train = load_dataset(paths, reading, label_files=label_files)
        test = load_dataset([part.file], reading, like=train, label_files=label_files)
        return Parts(train, test, part.file.name, choices)
    split, share = part.split or "random", part.share or DEFAULT_TEST_SHARE
    grouping = grouping_of(split, "time")
    if not grouping and split.lower() != "random":
        raise UserError(
            f"Unknown test split {split!r}. Use random, time, time:COLUMN, file or column:NAME."
        )
    reading = replace(reading, groups=(*reading.groups, *filter(None, [grouping])))
    data = load_dataset(paths, reading, label_files=label_files, for_scoring=True)
    held = held_out(data, grouping, share, seed)
    test = data.take(held)
    log.info("Held out for scoring (%s): %s", split, printable(test.describe()))
    train = replace(data.drop_in_place(held, "held out"), left_out=data.left_out)
    test = replace(test, left_out=data.left_out)
    return Parts(train.drop_unknown_in_place(), test, f"a held-out part ({split})", choices)


def _choices(
    paths: Sequence[Path], part: HoldOut, reading: ReadingOptions, label_files: Sequence[Path]
) -> dict[str, str]:
    chosen = {
        "data": ", ".join(path.name for path in paths),
        "labels": ", ".join(path.name for path in label_files),
        "label": reading.label,
        "classes": reading.classes != "auto" and reading.classes,
        "keep": ", ".join(sorted(reading.keep)),
        "drop": ", ".join(sorted(reading.drop)),
        "test": part.file and part.file.name,
        "test split": part.split != "random" and part.split,
        "test share": part.share != DEFAULT_TEST_SHARE and part.share,
    }
    return {name: printable(str(value))[:200] for name, value in chosen.items() if value}


def held_out(data: Dataset, grouping: str | None, share: float, seed: int) -> NDArray[np.bool_]:
    """At random within each class, or whole groups: the latest times, or any others at random."""
    random = np.random.default_rng([seed, 2])
    if grouping is None:
        held = np.zeros(len(data), dtype=bool)
        for label in np.unique(data.labels):
            members = random.permutation(np.flatnonzero(data.labels == label))
            held[members[: min(round(share * len(members)), len(members) - 1)]] = True
        if not held.any():
            raise UserError(
                f"{len(data)} rows are too few to hold some out for testing. Give --test FILE."
            )
        return held
    codes = data.groups[grouping].codes
    present = np.unique(codes)
    if len(present) < 2:
        raise UserError(
            f"All the rows have the same value of {grouping!r}, so they cannot be split by it. "
            "Use another --test-split."
        )
    order = present[::-1] if grouping.startswith("time") else random.permutation(present)
    return np.isin(codes, _nearest_start(order, np.bincount(codes), share * len(data)))


def _nearest_start(order: Integers, sizes: Integers, rows: float) -> Integers:
    """The first groups, but never all, that together come nearest to so many rows."""
    return order[: np.abs(sizes[order].cumsum()[:-1] - rows).argmin() + 1]
