"""From the cells of any labelled tables to one data set."""

import logging
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from edgedetect_agent.features.cic.names import COLUMNS, SPELLINGS
from edgedetect_lab.data import roles
from edgedetect_lab.data.cic import NOT_CIC, feature_set_of
from edgedetect_lab.data.column import Column
from edgedetect_lab.data.dataset import TABLE, Dataset, RowGroups
from edgedetect_lab.data.labels import key_of
from edgedetect_lab.data.reading import (
    MISSING,
    ReadingOptions,
    Shape,
    check_feature_set,
    with_classes,
)
from edgedetect_lab.data.table_files import Cells, check_size, read_cells
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.arrays import Floats

log = logging.getLogger(__name__)

# The roles of the columns are judged on at most so many rows.
MAX_JUDGED_ROWS = 100_000
# A text column gives an input for each of its commonest values.
MAX_TEXT_VALUES = 64
MAX_INPUTS = 2_000
# The inputs take four bytes each, so this is 8 GB.
MAX_VALUES = 2_000_000_000
_IS = " = "
_CIC_NAMES = {key_of(each): name for name, others in SPELLINGS.items() for each in (name, *others)}


class _Files:
    """The columns of several files, one below the other."""

    def __init__(self, paths: Iterable[Path | zipfile.Path]) -> None:
        self.parts: list[Cells] = []
        for path in paths:
            self.parts.append(part := read_cells(path))
            check_size(part.name, len(self), len(part.columns))
        self.name, self.headings = self.parts[0].name, list(self.parts[0].columns)
        if not len(self):
            raise UserError(f"{self.name} has no rows of data.")
        self._by_key = [
            {_heading_key(heading): cells for heading, cells in reversed(part.columns.items())}
            for part in self.parts
        ]

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def find(self, wanted: str) -> str | None:
        """A column is named by its heading, or by its number from 1."""
        for heading in self.headings:
            if _heading_key(heading) == _heading_key(wanted):
                return heading
        numbered = {str(number): each for number, each in enumerate(self.headings, start=1)}
        return numbered.get(wanted)

    def heading(self, wanted: str) -> str:
        if (found := self.find(wanted)) is None:
            shown = self.headings if len(self.headings) <= 12 else self.headings[-12:]
            raise UserError(
                f"{self.name} has no column {wanted!r}. "
                f"Its columns include {', '.join(map(repr, shown))}."
            )
        return found

    def column(self, heading: str, step: int = 1) -> Column:
        found = [columns.get(_heading_key(heading)) for columns in self._by_key]
        if lacking := [part for part, each in zip(self.parts, found, strict=True) if each is None]:
            raise UserError(
                f"{lacking[0].name} has no column {heading!r}. A model and all its files "
                "must have the same columns."
            )
        parts = [each for each in found if each is not None]
        if len({each.type for each in parts}) > 1:
            parts = [each.cast(pa.string()) for each in parts]
        cells = pa.chunked_array([chunk for each in parts for chunk in each.chunks], parts[0].type)
        return Column(heading, cells.take(np.arange(0, len(cells), step)) if step > 1 else cells)


def read_tables(
    paths: Iterable[Path | zipfile.Path], reading: ReadingOptions, like: Shape | None
) -> Dataset:
    files = _Files(paths)
    step = -(-len(files) // MAX_JUDGED_ROWS)
    label = _label_heading(files, reading, like, step)
    is_cic = all(map(files.find, COLUMNS)) and not (reading.keep or reading.drop)
    feature_set = feature_set_of(files.headings) if is_cic else TABLE + label
    reasons: dict[str, str] = {}
    if like:
        # A file that lacks a CIC column is better told which.
        if not like.feature_set.startswith(TABLE) and (is_cic or like.columns != COLUMNS):
            check_feature_set(files.name, feature_set, like.feature_set)
        feature_set, inputs = like.feature_set, like.columns
    else:
        sample = {heading: files.column(heading, step) for heading in files.headings}
        reasons = roles.reasons_to_leave_out(list(sample.values()), sample[label], len(files))
        left_out = _with_choices(files, reasons, reading, label, is_cic)
        kept = [each for name, each in sample.items() if name not in (*left_out, label)]
        inputs = COLUMNS if is_cic else _inputs(files, kept)
        log.info("The label is the column %r.", label)
    for part in files.parts[1:] if is_cic else ():
        check_feature_set(part.name, feature_set_of(part.columns), feature_set_of(files.headings))
    texts = files.column(label).texts
    data = Dataset(
        feature_set,
        inputs,
        _rows(files, inputs),
        texts.codes,
        sum((part.left_out for part in files.parts), Counter[str]()),
        columns_left_out={} if like else left_out,
        groups=_groups(files, reading, reasons, optional=like is not None),
    )
    return with_classes(data, texts, reading, like)


def _heading_key(heading: str) -> str:
    return key_of(_CIC_NAMES.get(key_of(heading), heading))


def _label_heading(files: _Files, reading: ReadingOptions, like: Shape | None, step: int) -> str:
    if reading.label:
        return files.heading(reading.label)
    if like and (found := files.find(like.feature_set.removeprefix(TABLE))):
        return found
    columns = [files.column(heading, step) for heading in files.headings]
    return roles.find_label(files.name, columns, files.parts[0].has_header).name


def _with_choices(
    files: _Files, reasons: dict[str, str], reading: ReadingOptions, label: str, is_cic: bool
) -> dict[str, str]:
    if is_cic:
        others = (each for each in files.headings if key_of(each) not in _CIC_NAMES)
        return {each: reasons.get(each, NOT_CIC) for each in others if each != label}
    splitting = [name for each in reading.groups if (name := each.partition(":")[2])]
    chosen = dict.fromkeys(map(files.heading, splitting), "it splits the rows") | reasons
    chosen |= dict.fromkeys(map(files.heading, reading.drop), "as asked")
    kept = set(map(files.heading, reading.keep))
    if label in kept:
        raise UserError(f"{label!r} is the label, so it cannot be kept as an input.")
    return {name: why for name, why in chosen.items() if name not in (*kept, label)}


def _inputs(files: _Files, columns: Sequence[Column]) -> tuple[str, ...]:
    inputs = []
    for column in columns:
        if column.is_numeric:
            # A sample may miss the only values that a column has.
            if any(not np.isnan(each.numbers).all() for each in _then_whole(files, column)):
                inputs.append(column.name)
            continue
        counts: Counter[str] = Counter()
        for text, count in zip(column.texts.names, np.bincount(column.texts.codes), strict=True):
            counts[_text_value(text)] += int(count)
        common = [value for value, count in counts.most_common(MAX_TEXT_VALUES) if count > 1]
        inputs += [f"{column.name}{_IS}{value}" for value in sorted(common)]
    if not inputs:
        raise UserError(
            f"No column of {files.name} is left to learn from: each is a label, a row number, "
            "an address or a time. Name one with --keep if it is none of these."
        )
    if len(inputs) > MAX_INPUTS or len(inputs) * len(files) > MAX_VALUES:
        raise UserError(
            f"{files.name} gives {len(inputs):,} inputs for each of {len(files):,} rows, but the "
            f"limits are {MAX_INPUTS:,} for each row and {MAX_VALUES:,} in all. Leave out some "
            "text columns with --drop."
        )
    return tuple(inputs)


def _then_whole(files: _Files, sample: Column) -> Iterator[Column]:
    yield sample
    yield files.column(sample.name)


def _text_value(text: str) -> str:
    """Case is ignored, except in mixed spellings such as Zeek's history, where it has a meaning."""
    if text.lower() in MISSING:
        return ""
    text = unicodedata.normalize("NFKC", text)
    return (text.lower() if text.isupper() or text.istitle() else text)[:100]


def _rows(files: _Files, inputs: Sequence[str]) -> Floats:
    rows = np.empty((len(files), len(inputs)), dtype=np.float32)
    column, values = None, np.array([])
    for at, (heading, is_text, value) in enumerate(name.partition(_IS) for name in inputs):
        if column is None or column.name != heading:
            column = files.column(heading)
            values = np.array(list(map(_text_value, column.texts.names))) if is_text else values
        if is_text:
            rows[:, at] = (values == value)[column.texts.codes]
            continue
        count, example = column.words()
        if 2 * count > len(column):
            raise UserError(
                f"The column {heading!r} of {files.name} must hold numbers, but has text such as "
                f"{example[:40]!r}. Use a file of the same shape as the training data."
            )
        if count:
            log.warning(
                f"In the column {heading!r}, {count:,} cells such as {example[:40]!r} are not "
                "numbers. They count as missing."
            )
        with np.errstate(over="ignore"):
            rows[:, at] = column.numbers
    return rows


def _groups(
    files: _Files, reading: ReadingOptions, reasons: dict[str, str], optional: bool
) -> dict[str, RowGroups]:
    groups = {}
    for split in reading.groups:
        kind, _, name = split.partition(":")
        if kind == "file":
            codes = np.repeat(np.arange(len(files.parts)), list(map(len, files.parts)))
            groups[split] = RowGroups(codes, tuple(part.name for part in files.parts))
        elif kind == "time":
            groups[split] = _time_column(files, name, reasons).in_time_order()
        elif files.find(name) or not optional:
            groups[split] = files.column(files.heading(name)).texts
    return groups


def _time_column(files: _Files, name: str, reasons: dict[str, str]) -> Column:
    if name:
        return files.column(files.heading(name))
    times = [heading for heading, reason in reasons.items() if reason == roles.TIME]
    if not times:
        raise UserError(
            f"{files.name} has no column of times. Name one that orders the rows, as in "
            "--test-split time:COLUMN."
        )
    log.info("The rows are ordered by the column %r.", times[0])
    return files.column(times[0])
