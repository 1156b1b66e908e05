"""From the paths that a user names to one data set."""

import logging
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from edgedetect_lab.data.cic import LabelTexts, has_cic_header, read_cic
from edgedetect_lab.data.dataset import MAX_ROWS, TABLE, Dataset, RowGroups
from edgedetect_lab.data.reading import ReadingOptions, Shape, check_feature_set, with_classes
from edgedetect_shared.errors import UserError
from edgedetect_shared.system.extras import needing_extra
from edgedetect_shared.text.words import printable

_TABLE_SUFFIXES = ".csv", ".tsv", ".parquet", ".labeled", ".arff"
# These are tables only in a folder that has no other, since notes have such names too.
_LIKELY_TABLE_SUFFIXES = ".log", ".txt", ".data"
_CAPTURE_SUFFIXES = ".pcap", ".pcapng", ".cap"
_PLAINLY = ReadingOptions()
_File = TypeVar("_File", Path, zipfile.Path)

log = logging.getLogger(__name__)


def load_dataset(
    paths: Sequence[Path],
    reading: ReadingOptions = _PLAINLY,
    *,
    like: Shape | None = None,
    label_files: Sequence[Path] = (),
    for_scoring: bool = False,
) -> Dataset:
    """Read labelled tables, or with `label_files` captures, or folders of either.

    With `like` the rows get its columns and classes. They are then for scoring, where an attack
    outside those classes stays in.
    """
    names = ", ".join(path.name for path in paths)
    if label_files:
        data = _read_captures(paths, label_files, reading, like)
    else:
        data = _read_tables([file for path in paths for file in _table_files(path)], reading, like)
    if not (like or for_scoring):
        data = data.drop_unknown_in_place()
    if not len(data):
        if label_files:
            raise UserError(f"There is no flow in {names}. Name captures that hold IP traffic.")
        reasons = "".join(f"; {n:,} {reason}" for reason, n in data.left_out.most_common(3))
        raise UserError(
            f"No row of {names} can be used{reasons}. "
            "Fill the label column, or name another with --label."
        )
    left_out = ", ".join(f"{name!r} ({why})" for name, why in data.columns_left_out.items())
    if left_out and not like:
        log.info("Columns left out: %s. To use one of them, give --keep COLUMN.", left_out)
    log.info("%s: %s", names, printable(data.describe()))
    return data


def _read_tables(
    files: Sequence[Path | zipfile.Path], reading: ReadingOptions, like: Shape | None
) -> Dataset:
    """The CIC files have a reader of their own, which needs no extra and far less memory."""
    names_columns = reading.label or reading.keep or reading.drop or set(reading.groups) - {"file"}
    of_a_table = like and like.feature_set.startswith(TABLE)
    if names_columns or of_a_table or not all(map(has_cic_header, files)):
        with needing_extra("lab"):
            from edgedetect_lab.data.tables import read_tables
        return read_tables(files, reading, like)
    texts = LabelTexts()
    data = _joined(((file, read_cic(file, texts)) for file in files), reading, like)
    return with_classes(data, RowGroups(data.labels, tuple(texts)), reading, like)


def _read_captures(
    paths: Iterable[Path], label_files: Iterable[Path], reading: ReadingOptions, like: Shape | None
) -> Dataset:
    # Imported here, so that reading tables does not load the packet path.
    from edgedetect_agent.labels.files import read_labels
    from edgedetect_lab.data.captures import read_capture

    if replace(reading, groups=tuple(set(reading.groups) - {"file"})) != _PLAINLY:
        raise UserError(
            "The columns and classes of captures are fixed. Leave out --label, --classes, --keep "
            "and --drop, and split the captures at random or by file."
        )
    labels = [label for path in label_files for label in read_labels(path)]
    files = (each for path in paths for each in _in_folder(path, _CAPTURE_SUFFIXES))
    feature_set = like.feature_set if like else None
    data = _joined(
        ((each, read_capture(each, labels, feature_set)) for each in files), reading, like
    )
    return replace(data, labels=data.labels.astype(np.uint8))


def _joined(
    files: Iterable[tuple[object, Iterator[Dataset]]], reading: ReadingOptions, like: Shape | None
) -> Dataset:
    rows, labels = bytearray(), bytearray()  # These grow in place, where arrays would be copied.
    left_out: Counter[str] = Counter()
    feature_set, sizes = like.feature_set if like else "", Counter[str]()
    last = Dataset("", (), np.empty((0, 0), np.float32), np.empty(0, np.uint8))
    for path, blocks in files:
        for last in blocks:
            check_feature_set(
                path, last.feature_set, feature_set := feature_set or last.feature_set
            )
            rows += last.rows.astype(np.float32, copy=False).tobytes()
            labels += last.labels.astype(np.uint16, copy=False).tobytes()
            left_out += last.left_out
            sizes[str(path)] += len(last)
            if len(labels) > 2 * MAX_ROWS:
                raise UserError(
                    f"With {path}, the data has more than {MAX_ROWS:,} rows. Use fewer files."
                )
    matrix = np.frombuffer(rows, dtype=np.float32).reshape(sizes.total(), len(last.columns))
    data = replace(last, rows=matrix, labels=np.frombuffer(labels, np.uint16), left_out=left_out)
    if "file" not in reading.groups:
        return data
    codes = np.repeat(np.arange(len(sizes)), list(sizes.values()))
    return replace(data, groups={"file": RowGroups(codes, tuple(sizes))})


def _table_files(path: Path) -> Sequence[Path | zipfile.Path]:
    if _has_suffix(path.name, _CAPTURE_SUFFIXES):
        raise UserError(
            f"{path} is a capture, which holds no labels. `train` and `evaluate` take them "
            "from --labels FILE."
        )
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise UserError(f"{path} is a spreadsheet. Save the table as CSV.")
    if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
        archive = zipfile.ZipFile(path)
        members = [zipfile.Path(archive, name) for name in sorted(archive.namelist())]
        return _chosen(path, members, _TABLE_SUFFIXES, _LIKELY_TABLE_SUFFIXES)
    return _in_folder(path, _TABLE_SUFFIXES, _LIKELY_TABLE_SUFFIXES)


def _in_folder(path: Path, *suffixes: Sequence[str]) -> list[Path]:
    if not path.is_dir():
        return [path]
    return _chosen(path, [each for each in sorted(path.rglob("*")) if each.is_file()], *suffixes)


def _chosen(folder: Path, files: list[_File], *suffixes: Sequence[str]) -> list[_File]:
    # Hidden files are what macOS and spreadsheets leave beside the real ones.
    visible = [each for each in files if not each.name.lower().startswith((".", "~$", "readme"))]
    for kinds in suffixes:
        if chosen := [each for each in visible if _has_suffix(each.name, kinds)]:
            return chosen
    raise UserError(f"{folder} holds no {suffixes[0][0]} file. Name the files themselves.")


def _has_suffix(name: str, suffixes: Sequence[str]) -> bool:
    return re.sub(r"\.(gz|xz|bz2)$", "", name.lower()).endswith(tuple(suffixes))
