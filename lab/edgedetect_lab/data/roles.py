"""Tells a table's label column, and the columns that would give its answer away."""

import re
from collections.abc import Sequence

import numpy as np

from edgedetect_lab.data.column import Column
from edgedetect_lab.data.labels import MAX_CLASSES, is_benign, key_of
from edgedetect_shared.errors import UserError
from edgedetect_shared.model.arrays import Integers

SECOND_LABEL, ROW_NUMBER, ADDRESS, TIME = "a second label", "a row number", "an address", "a time"
IDENTIFIER = "an identifier"

# Whole headings without their case and punctuation, the plainest first.
_LABEL_HEADINGS = (
    "labels?",
    "class(es)?|target|y|outcome|groundtruth",
    "(is)?(attack|malicious|malware|anomaly|intrusion)",
    "(attack|traffic|class|binary|multi|multiclass)(label|type|cat|category|name|class)",
    "(?!flow|ipv6|mpls).*label.*|(sub)?(category|cat)|type",
)
_SURE_LABEL = re.compile(
    "|".join(_LABEL_HEADINGS[:-1])
    + r"|(?!flow|ipv6|mpls).*label.*|attack.*|difficulty.*|(sub)?(category|cat)|(mitre)?tactic"
)
_LIKELY_LABEL = re.compile("type|cat|class|attack|family|scenario|threat|malware|name|file")
_ROW_NUMBER = re.compile(
    r"(row|record|flow|pk|pkseq|sample|session|conn)?(id|uid|uuid|idx|index)|unnamed\d*"
    r"|(row|record|frame|serial|s|sl|sr)(no|num|number)|row|no|indexlevel\d+|[#]"
)
_COUNTER = re.compile(r"(id|idx|index|no|num|number|seq)$|cumul|relative|elapsed|since")
_END = "(src|source|s|orig|client|dst|dest|destination|d|resp|server|remote|local)"
_ADDRESS = re.compile(
    rf"(ipv?[46]?)?{_END}?(ip|mac|ipv[46])?(ip|mac|oui|addr|address)(int|num)?"
    rf"|(ip|ipv6|eth|mac){_END}(host)?|id(orig|resp)h"
)
_TIME = re.compile(
    r"(flow|frame)?(s|l|start|end|first|last|stop|unix|epoch)?(ts|time|date|datetime|seen)"
    r"(ms|epoch|utc|first|last|start|end)?|.*timestamp.*|datefirstseen|year|month|day|hour"
)
_MEASURE = re.compile(
    r"dur|byte|octet|p(ac)?ke?t|len|size|rate|load|port|iat|ttl|rtt|jit|win|count|cnt|mean|avg|std"
    r"|min(?!ute)|max|ratio"
)
_ADDRESS_VALUE = re.compile(
    r"(?i)(?<![\w.])(\d{1,3}(\.\d{1,3}){3}(?![.\d])|[\da-f]{2}([:-][\da-f]{2}){5}"
    r"|[\da-f]{0,4}::[\da-f]|([\da-f]{1,4}:){7})"
)
_TIME_VALUE = re.compile(r"(?i)\d:\d\d\b|\b\d{1,4}([-/. ])(\d\d?|[a-z]{3,9})\1\d{1,4}(?!\.?\d)")
# From 1995 to 2039, in seconds or a finer unit.
_UNIX_TIMES = [(8e8 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]
# With fewer rows than this for each value, any column would seem to give the label away.
_MIN_ROWS_A_VALUE = 10


def find_label(name: str, columns: Sequence[Column], has_header: bool) -> Column:
    for heading in _LABEL_HEADINGS:
        named = [each for each in columns if re.fullmatch(heading, key_of(each.name))]
        if found := [each for each in named if heading == _LABEL_HEADINGS[0] or _has_classes(each)]:
            return found[0]
    possible = list(filter(_has_classes, columns))
    for column in reversed(possible):
        if not column.is_numeric and _names_benign(column):
            return column
    if not has_header and possible[-1:] == [columns[-1]]:
        return columns[-1]
    example = (possible or columns)[-1].name
    raise UserError(
        f"It is not clear which column of {name} holds the label. Name it, as in --label "
        f"{example!r}."
    )


def reasons_to_leave_out(
    columns: Sequence[Column], label: Column, total_rows: int
) -> dict[str, str]:
    """The columns may be an evenly spaced sample of the `total_rows`."""
    place = columns.index(label)
    # What trails the label of a wide table describes that label, as NSL-KDD's difficulty does.
    notes = columns[place + 1 :] if place >= 10 and len(columns) - place <= 3 else []
    reasons = {}
    for column in columns:
        if column is label:
            continue
        reason = _identifies(column, total_rows)
        if not reason and _is_second_label(column, label):
            reason = SECOND_LABEL
        if not reason and column in notes:
            reason = "a note after the label"
        if reason:
            reasons[column.name] = reason
    return reasons


def _has_classes(column: Column) -> bool:
    if column.is_numeric:
        numbers = column.numbers[~np.isnan(column.numbers)]
        return bool((numbers == numbers.round()).all()) and 2 <= len(np.unique(numbers)) <= 50
    return 2 <= len(column.texts.names) <= MAX_CLASSES


def _names_benign(column: Column) -> bool:
    return any(key_of(text).startswith(("benign", "normal")) for text in column.texts.names)


def _identifies(column: Column, total_rows: int) -> str | None:
    """Whether it tells which row this is, or where or when it was recorded."""
    heading = key_of(column.name)
    for pattern, reason in ((_ROW_NUMBER, ROW_NUMBER), (_ADDRESS, ADDRESS), (_TIME, TIME)):
        if pattern.fullmatch(heading):
            return IDENTIFIER if reason == ROW_NUMBER and not column.is_numeric else reason
    if column.is_numeric:
        return _identifying_numbers(column, total_rows)
    texts = [text for text in column.texts.names if len(text) > 2]
    some = texts[:: len(texts) // 200 + 1]
    for pattern, reason in ((_ADDRESS_VALUE, ADDRESS), (_TIME_VALUE, TIME)):
        if 2 * sum(bool(pattern.search(text[:100])) for text in some) > len(some):
            return reason
    return IDENTIFIER if len(texts) > max(0.9 * len(column), 20) else None


def _identifying_numbers(column: Column, total_rows: int) -> str | None:
    numbers = column.numbers[np.isfinite(column.numbers)]
    if len(numbers) < 20:
        return None
    if any(np.mean((low < numbers) & (numbers < high)) > 0.95 for low, high in _UNIX_TIMES):
        return TIME
    # A table that is sorted by a measure rises as a counter does, and only the heading can tell.
    if _MEASURE.search(heading := key_of(column.name)) and not _COUNTER.search(heading):
        return None
    distinct, steps = np.unique(numbers), np.diff(numbers)
    whole = bool((distinct == distinct.round()).all())
    if len(distinct) > 20 and max(np.mean(steps < 0), 1e-9) < 0.01 * np.mean(steps > 0):
        return ROW_NUMBER if whole else "rising with the row number"
    # Row numbers stay distinct and close together when the rows are shuffled or sampled.
    if whole and len(distinct) == len(column) and np.ptp(distinct) < len(column) * total_rows / 20:
        return ROW_NUMBER
    return None


def _is_second_label(column: Column, label: Column) -> bool:
    """A column that merely predicts the label well is what a model should learn from."""
    heading = key_of(column.name)
    if _SURE_LABEL.fullmatch(heading):
        return True
    if column.is_numeric and len(np.unique(column.numbers)) > MAX_CLASSES:
        return False
    values, classes = column.texts.codes, label.texts.codes
    likely = _LIKELY_LABEL.search(heading) or (not column.is_numeric and _names_benign(column))
    rows_a_value = len(column) / max(len(column.texts.names), len(label.texts.names))
    if len(column.texts.names) > MAX_CLASSES or rows_a_value < (2 if likely else _MIN_ROWS_A_VALUE):
        return False
    # A flag that marks one rare attack follows from the label too, but tells little of it.
    if _explained(values, by=classes) > 0.99 and _explained(classes, by=values) > 0.05:
        return True  # The classes under other names, or joined into families.
    benign = np.array([not text or is_benign(text) for text in label.texts.names])[classes]
    answer = benign.astype(np.intp) if benign.any() else classes
    if likely:
        return _explained(answer, by=values) > 0.8
    # Finer classes: one value marks the benign rows, and only them.
    usual = np.bincount(values[benign], minlength=1).argmax()
    return bool(benign.any()) and _explained(answer, by=(values == usual).astype(np.intp)) > 0.98


def _explained(codes: Integers, by: Integers) -> float:
    """The share of the errors of guessing the commonest code that knowing `by` takes away."""
    size = int(codes.max()) + 1
    pairs, counts = np.unique(by.astype(np.int64) * size + codes, return_counts=True)
    best = np.zeros(int(by.max()) + 1, dtype=np.int64)
    np.maximum.at(best, pairs // size, counts)
    errors = len(codes) - np.bincount(codes).max()
    return float(1 - (len(codes) - best.sum()) / errors) if errors else 0.0
