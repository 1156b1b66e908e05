"""Reads the cells of any table: delimited text, a Zeek log, ARFF or Parquet."""

import csv
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from edgedetect_lab.data.dataset import EMPTY, MAX_ROWS, REPEATED_HEADER, TOTAL
from edgedetect_lab.data.labels import key_of
from edgedetect_lab.data.layout import TableLayout, find_layout
from edgedetect_shared.errors import UserError
from edgedetect_shared.text.tables import HEAD_LINES, AmbiguousNumberError, open_lines, parse_number

# A cell takes some 15 bytes while it is read, so this is about 6 GB.
MAX_CELLS = 400_000_000
MAX_HEADINGS = 2_000
BLOCK_LINES = 20_000
# A block grows by at most so many lines to close a quoted cell.
_MAX_CELL_LINES = 100
_TOTAL = re.compile(r'(?i)"?(grand )?(totals?|sum):?"?[,;\t|]')


@dataclass(frozen=True)
class Cells:
    """Each column by its heading, as floats or as trimmed text whose decimal mark is a point."""

    name: str
    columns: dict[str, pa.ChunkedArray]
    left_out: Counter[str]
    has_header: bool = True

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


def read_cells(path: Path | zipfile.Path) -> Cells:
    with path.open("rb") as file:
        if file.read(4) == b"PAR1":
            try:
                return _read_parquet(str(path), pa.parquet.ParquetFile(file))
            except (pa.ArrowException, OSError) as error:
                raise UserError(f"{path} is damaged or cut short. Copy it again.") from error
    with open_lines(path) as numbered:
        lines = (text for _, text in numbered)
        head = list(itertools.islice(lines, HEAD_LINES))
        layout = find_layout(str(path), head)
        return _read_text(str(path), layout, itertools.chain(head[layout.first_row :], lines))


def check_size(name: str, rows: int, columns: int) -> None:
    if columns > MAX_HEADINGS:
        raise UserError(f"{name} has over {MAX_HEADINGS:,} columns. Save it with fewer.")
    if rows > MAX_ROWS or rows * columns > MAX_CELLS:
        raise UserError(
            f"With {name}, the data has more than {MAX_ROWS:,} rows or {MAX_CELLS:,} cells. Use a "
            "part of it."
        )


def _read_parquet(name: str, file: pa.parquet.ParquetFile) -> Cells:
    check_size(name, file.metadata.num_rows, len(file.schema_arrow))
    table, columns = file.read(), []
    for column in table.columns:
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            columns.append(column.cast(pa.float64(), safe=False))
        elif pa.types.is_nested(column.type):
            columns.append(pa.chunked_array([pa.array(map(str, column.to_pylist()), pa.string())]))
        else:
            columns.append(pc.utf8_trim_whitespace(column.cast(pa.string())))
    return Cells(name, dict(zip(_unique(table.column_names), columns, strict=True)), Counter())


def _read_text(name: str, layout: TableLayout, lines: Iterator[str]) -> Cells:
    headings, rows = _unique(layout.headings), 0
    blocks = [pa.table({heading: pa.array([], pa.string()) for heading in headings})]
    left_out: Counter[str] = Counter()
    for block in _blocks(lines, layout, left_out):
        try:
            blocks.append(_parse_clean(block, headings, layout))
        except pa.ArrowInvalid:
            blocks.append(_parse_carefully(block, headings, layout, left_out))
        check_size(name, rows := rows + len(blocks[-1]), len(headings))
    table = pa.concat_tables(blocks)
    blocks.clear()
    columns = {}
    for heading in headings:
        column, table = pc.utf8_trim(table[heading], " \t\xa0\"'"), table.drop_columns(heading)
        columns[heading] = _with_points(column, layout.decimal_mark, f"{name}, column {heading!r}")
    return Cells(name, columns, left_out, layout.header_line is not None)


def _blocks(
    lines: Iterator[str], layout: TableLayout, left_out: Counter[str]
) -> Iterator[list[str]]:
    blank = f'{layout.separator} \t\r\n"'
    while block := list(itertools.islice(lines, BLOCK_LINES)):
        if layout.quoted and sum(line.count('"') for line in block) % 2:
            for line in itertools.islice(lines, _MAX_CELL_LINES):
                block.append(line)
                if line.count('"') % 2:
                    break
        rows = []
        for line in block:
            if not line.strip(blank):
                left_out[EMPTY] += 1
            elif line.strip("\ufeff\n") == layout.header_line:
                left_out[REPEATED_HEADER] += 1
            elif not layout.is_comment(line):
                rows.append(layout.mended(line))
        if rows and len(block) < BLOCK_LINES and _TOTAL.match(rows[-1]):
            rows.pop()
            left_out[TOTAL] += 1
        if rows:
            yield rows


def _parse_clean(lines: list[str], headings: list[str], layout: TableLayout) -> pa.Table:
    return pa.csv.read_csv(
        pa.py_buffer("".join(lines).encode()),
        pa.csv.ReadOptions(column_names=headings, use_threads=False, block_size=1 << 24),
        pa.csv.ParseOptions(
            delimiter=layout.separator, quote_char=layout.quoted and '"', newlines_in_values=True
        ),
        pa.csv.ConvertOptions(column_types=dict.fromkeys(headings, pa.string())),
    )


def _parse_carefully(
    lines: list[str], headings: list[str], layout: TableLayout, left_out: Counter[str]
) -> pa.Table:
    """Rows may differ in their number of empty cells at the end."""
    quote = '"' if layout.quoted else None
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, quotechar=quote)
    rows, width = [], len(headings)
    for cells in reader:
        if len(cells) < layout.least_width:
            left_out["cut short"] += 1
        elif any(map(str.strip, cells[width:])):
            left_out["longer than the header"] += 1
        else:
            rows.append(cells + [""] * (width - len(cells)))
    columns = [pa.array([row[at] for row in rows], pa.string()) for at in range(width)]
    return pa.table(columns, names=headings)


def _with_points(column: pa.ChunkedArray, mark: str | None, where: str) -> pa.ChunkedArray:
    """Rewrite the numbers that have a decimal comma, grouped or wide digits, or an odd minus."""
    marks = r",'\x{2019} \x{a0}\x{202f}"
    odd = rf"^[-+]?\d+[.{marks}]" if mark == "," else rf"^[-+]?\d+[{marks}]\d{{3}}"
    odd += r"|^[\x{2212}\x{ff0d}-\x{ff19}]|^\(\d|^\d[^-]*-$"
    if not pc.any(pc.match_substring_regex(column, odd)).as_py():
        return column
    values = pc.unique(column)
    texts = values.to_pylist()
    for at, text in enumerate(texts):
        with suppress(ValueError):
            try:
                texts[at] = repr(parse_number(text, mark))
            except AmbiguousNumberError:
                raise UserError(
                    f"{where}: {text!r} is ambiguous. Save it without thousands separators."
                ) from None
    return pc.take(pa.chunked_array([texts], pa.string()), pc.index_in(column, values))


def _unique(headings: list[str]) -> list[str]:
    """No heading holds " = ", which a model's columns put between a heading and a text value."""
    seen: set[str] = set()
    names = []
    for number, heading in enumerate(headings, start=1):
        name = re.sub(r"\s*=\s*", "=", " ".join(heading.split()))[:200] or f"column {number}"
        while key_of(name) in seen:
            name += " again"
        seen.add(key_of(name))
        names.append(name)
    return names
