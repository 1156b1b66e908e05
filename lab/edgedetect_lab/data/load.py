"""From the paths that a user names to one data set."""

import logging
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from edgedetect_lab.data.cic import read_cic
from edgedetect_lab.data.dataset import Dataset
from edgedetect_shared.errors import UserError

# Above the 16.2 million of CSE-CIC-IDS2018, the largest of these sets; they take 6 GB.
MAX_ROWS = 20_000_000
_TABLE_SUFFIXES = ".csv", ".tsv"
_CAPTURE_SUFFIXES = ".pcap", ".pcapng", ".cap"
_File = TypeVar("_File", Path, zipfile.Path)

log = logging.getLogger(__name__)


def load_dataset(
    paths: Sequence[Path], *, feature_set: str | None = None, label_files: Sequence[Path] = ()
) -> Dataset:
    """Read CIC flow files, or with `label_files` captures, or folders of either.

    All must be of one feature set, and of the one given, if any.
    """
    rows, labels = bytearray(), bytearray()  # These grow in place, where arrays would be copied.
    left_out: Counter[str] = Counter()
    columns: tuple[str, ...] = ()
    files = _read_captures(paths, label_files, feature_set) if label_files else _read_tables(paths)
    for path, blocks in files:
        for block in blocks:
            feature_set, columns = feature_set or block.feature_set, block.columns
            if block.feature_set != feature_set:
                raise UserError(
                    f"{path} has the feature set {block.feature_set!r}, but {feature_set!r} is "
                    "needed here. A model and all its data must come from one kind of flow meter."
                )
            rows += block.rows.astype(np.float32, copy=False).tobytes()
            labels += block.labels.astype(np.uint8, copy=False).tobytes()
            left_out += block.left_out
            if len(labels) > MAX_ROWS:
                raise UserError(f"{path} takes the data past {MAX_ROWS:,} rows. Use fewer files.")
    names = ", ".join(path.name for path in paths)
    if not labels and label_files:
        raise UserError(f"There is no flow in {names}. Name captures that hold IP traffic.")
    if not labels or feature_set is None:
        reasons = "".join(f"; {count:,} {reason}" for reason, count in left_out.most_common(3))
        raise UserError(
            f"No row of {names} has the label of a known class{reasons}. "
            "Fill the Label column with names such as BENIGN, DoS or PortScan."
        )
    matrix = np.frombuffer(rows, dtype=np.float32).reshape(len(labels), len(columns))
    dataset = Dataset(feature_set, columns, matrix, np.frombuffer(labels, np.uint8), left_out)
    log.info("%s: %s", names, dataset.describe())
    return dataset


def _read_tables(paths: Iterable[Path]) -> Iterator[tuple[object, Iterator[Dataset]]]:
    for path in paths:
        if _has_suffix(path.name, _CAPTURE_SUFFIXES):
            raise UserError(
                f"{path} is a capture, which holds no labels. `train` and `evaluate` take them "
                "from --labels FILE."
            )
        files: Sequence[Path | zipfile.Path]
        if path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
            archive = zipfile.ZipFile(path)
            members = [zipfile.Path(archive, name) for name in sorted(archive.namelist())]
            files = _chosen(path, members, _TABLE_SUFFIXES)
        else:
            files = _in_folder(path, _TABLE_SUFFIXES)
        yield from ((file, read_cic(file)) for file in files)


def _read_captures(
    paths: Iterable[Path], label_files: Iterable[Path], feature_set: str | None
) -> Iterator[tuple[object, Iterator[Dataset]]]:
    # Imported here, so that reading tables does not load the packet path.
    from edgedetect_agent.labels.files import read_labels
    from edgedetect_lab.data.captures import read_capture

    labels = [label for path in label_files for label in read_labels(path)]
    for path in paths:
        yield from (
            (each, read_capture(each, labels, feature_set))
            for each in _in_folder(path, _CAPTURE_SUFFIXES)
        )


def _in_folder(path: Path, suffixes: Sequence[str]) -> list[Path]:
    if not path.is_dir():
        return [path]
    return _chosen(path, [each for each in sorted(path.rglob("*")) if each.is_file()], suffixes)


def _chosen(folder: Path, files: list[_File], suffixes: Sequence[str]) -> list[_File]:
    # Hidden files are what macOS and spreadsheets leave beside the real ones.
    visible = (each for each in files if not each.name.startswith((".", "~$")))
    if chosen := [each for each in visible if _has_suffix(each.name, suffixes)]:
        return chosen
    raise UserError(f"{folder} holds no {suffixes[0]} file. Name the files themselves.")


def _has_suffix(name: str, suffixes: Sequence[str]) -> bool:
    return re.sub(r"\.(gz|xz|bz2)$", "", name.lower()).endswith(tuple(suffixes))
