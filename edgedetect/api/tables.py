"""Lets the readers of files take data frames and arrays too, so that all data is read alike."""

import io
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path, PosixPath
from typing import Any, TypeAlias

import numpy as np

from edgedetect_shared.errors import UserError
from edgedetect_shared.system.extras import needing_extra

FilePath: TypeAlias = str | PathLike[str]
LabelFiles: TypeAlias = FilePath | Sequence[FilePath]
# A path, a data frame, a dictionary of columns, a pair `(rows, labels)`, or a list of these.
Data: TypeAlias = Any

_FORMS = (
    "Give a path, a data frame, a dictionary of columns, a pair (rows, labels), or a list of these."
)


class _TableInMemory(PosixPath):
    """It reads like a Parquet file, and nothing is written to disk."""

    content: bytes

    def open(self, *_: Any, **__: Any) -> Any:
        return io.BufferedReader(io.BytesIO(self.content))

    def is_dir(self, **_: Any) -> bool:
        return False


def path_of(given: object, name: str, allowed: str = "a path") -> Path:
    if not isinstance(given, str | PathLike):
        raise UserError(f"The argument {name} takes {allowed}, and not a {type(given).__name__}.")
    return Path(given)


def label_paths(labels: LabelFiles) -> list[Path]:
    allowed = "the paths of label files for captures (a table's labels go in data, as (X, y))"
    listed = labels if isinstance(labels, list | tuple) else [] if labels is None else [labels]
    return [path_of(each, "labels", allowed) for each in listed]


def as_paths(data: Data, name: str = "data") -> list[Path]:
    several = isinstance(data, list) or (isinstance(data, tuple) and all(map(_is_path, data)))
    if not several:
        return [as_path(data, name)]
    if not data:
        raise UserError(f"The list of data is empty. {_FORMS}")
    return [as_path(each, f"{name}-{number}") for number, each in enumerate(data, 1)]


def as_path(source: Data, name: str) -> Path:
    if _is_path(source):
        return Path(source)
    with needing_extra("lab"):
        import pyarrow as pa
        import pyarrow.parquet
    try:
        table = _with_labels(*source) if isinstance(source, tuple) else _table(source)
        pyarrow.parquet.write_table(table, content := io.BytesIO(), compression="none")
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise UserError(f"Cannot read the {name} as a table ({error}). {_FORMS}") from error
    in_memory = _TableInMemory(name)
    in_memory.content = content.getvalue()
    return in_memory


def _is_path(source: object) -> bool:
    return isinstance(source, str | PathLike)


def _table(source: Any) -> Any:
    import pyarrow as pa

    if hasattr(source, "iloc"):
        # pandas lets a column mix numbers and text, which a file would hold as text.
        columns = (source.iloc[:, number] for number in range(source.shape[1]))
        return pa.table(list(map(_column, columns)), names=list(map(str, source.columns)))
    if isinstance(source, Mapping):
        return pa.table({str(name): _column(values) for name, values in source.items()})
    if hasattr(source, "__arrow_c_stream__"):
        return pa.table(source)
    raise TypeError(f"this {type(source).__name__} alone does not say which column is the label")


def _column(values: Any) -> Any:
    import pyarrow as pa

    try:
        column = pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return pa.array([str(each) for each in values])
    # pandas has types of its own, such as the intervals of `cut`, which a file would hold as text.
    if isinstance(getattr(column.type, "value_type", column.type), pa.ExtensionType):
        return pa.array([str(each) for each in values], mask=np.asarray(column.is_null()))
    return column


def _with_labels(*pair: Any) -> Any:
    if len(pair) != 2:
        raise ValueError(f"a tuple must be a pair, and this one has {len(pair)} parts")
    rows, labels = pair[0], np.asarray(pair[1])
    if not hasattr(rows, "columns"):
        if (rows := np.asarray(rows)).ndim != 2:
            raise ValueError(f"the rows have the shape {rows.shape}, and need two dimensions")
        rows = {f"x{number}": column for number, column in enumerate(rows.T, 1)}
    table = _table(rows)
    if labels.shape not in ((len(table),), (len(table), 1)):
        raise ValueError(f"there are {len(table):,} rows, and labels of the shape {labels.shape}")
    if "label" in (name.strip().lower() for name in table.column_names):
        raise ValueError("the rows already have a column named label")
    return table.append_column("label", _column(labels.ravel()))


def has_separate_labels(data: Data) -> bool:
    first = data[0] if isinstance(data, list) and data else data
    return isinstance(first, tuple) and not all(map(_is_path, first))
