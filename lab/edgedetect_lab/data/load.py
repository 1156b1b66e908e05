"""From the paths that a user names to one data set."""

import logging
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from edgedetect_lab.data.cic import read_cic
from edgedetect_lab.data.dataset import Dataset
from edgedetect_shared.errors import UserError

# Above the 16.2 million of CSE-CIC-IDS2018, the largest of these sets; they take 6 GB.
MAX_ROWS = 20_000_000
_TABLE_SUFFIXES = {".csv", ".tsv"}

log = logging.getLogger(__name__)


def load_dataset(paths: Sequence[Path], *, feature_set: str | None = None) -> Dataset:
    """Read CIC flow files, and folders and zip archives of them, all of one feature set."""
    rows, labels = bytearray(), bytearray()  # These grow in place, where arrays would be copied.
    left_out: Counter[str] = Counter()
    columns: tuple[str, ...] = ()
    for path in _files(paths):
        for block in read_cic(path):
            feature_set, columns = feature_set or block.feature_set, block.columns
            if block.feature_set != feature_set:
                raise UserError(
                    f"{path} has the feature set {block.feature_set!r}, but {feature_set!r} is "
                    "needed here. Use a model and data that come from one kind of flow meter."
                )
            rows += block.rows.astype(np.float32, copy=False).tobytes()
            labels += block.labels.astype(np.uint8, copy=False).tobytes()
            left_out += block.left_out
            if len(labels) > MAX_ROWS:
                raise UserError(f"{path} takes the data past {MAX_ROWS:,} rows. Use fewer files.")
    names = ", ".join(path.name for path in paths)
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


def _files(paths: Iterable[Path]) -> Iterator[Path | zipfile.Path]:
    for path in paths:
        inside: Sequence[Path | zipfile.Path]
        if path.is_dir():
            inside = [each for each in sorted(path.rglob("*")) if each.is_file()]
        elif path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
            archive = zipfile.ZipFile(path)
            inside = [zipfile.Path(archive, name) for name in sorted(archive.namelist())]
        else:
            yield path
            continue
        tables = [each for each in inside if _is_table(each.name)]
        if not tables:
            raise UserError(f"{path} holds no CSV file. Name the files themselves.")
        yield from tables


def _is_table(name: str) -> bool:
    hidden = name.startswith((".", "~$"))
    return not hidden and not _TABLE_SUFFIXES.isdisjoint(Path(name.lower()).suffixes)
