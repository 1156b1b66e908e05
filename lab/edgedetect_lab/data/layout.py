"""Finds the separator, the headings and the first row of a table that we have never seen."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from edgedetect_lab.data.reading import MISSING
from edgedetect_shared.errors import UserError
from edgedetect_shared.text.tables import SEPARATORS, decimal_mark, plain_sign

_NUMBER = re.compile(r"[-+]?(\.?\d[\d.,'\u2019\s]*(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)
# IoT-23 joins its label columns to the last of Zeek's by spaces, and copies in CSV keep that.
_JOINED_LABELS, _JOINT = re.compile(r"   label   det"), "   "


@dataclass(frozen=True)
class TableLayout:
    """A heading is empty where the file gives none. `first_row` indexes the lines.

    A row needs `least_width` cells: the columns after those may be left off when they are empty.
    """

    separator: str
    headings: list[str]
    header_line: str | None
    first_row: int
    least_width: int
    decimal_mark: str | None = "."
    quoted: bool = True

    def is_comment(self, line: str) -> bool:
        if not line.startswith(("#", "%")):
            return False
        return not self.quoted or line.count(self.separator) + 1 < self.least_width

    def mended(self, line: str) -> str:
        joined = self.header_line and _JOINT in line and _JOINED_LABELS.search(self.header_line)
        return line.replace(_JOINT, self.separator) if joined else line


def find_layout(name: str, head: list[str]) -> TableLayout:
    lines = [line.rstrip("\n") for line in head]
    if not any(map(str.strip, lines)):
        raise UserError(f"{name} is empty.")
    if lines[0].startswith('{"'):
        raise UserError(f"{name} holds JSON. Save the table as CSV or Parquet.")
    return _zeek(lines) or _arff(lines) or _delimited(name, lines)


def _zeek(lines: list[str]) -> TableLayout | None:
    for at, line in enumerate(lines):
        if line.startswith("#fields\t"):
            headings = line.replace(_JOINT, "\t").rstrip().split("\t")[1:]
            return TableLayout("\t", headings, line, at + 1, len(headings), quoted=False)
    return None


def _arff(lines: list[str]) -> TableLayout | None:
    found = (re.match(r"(?i)@attribute\s+(?:['\"](.*?)['\"]|(\S+))", line) for line in lines)
    headings = [match[1] or match[2] for match in found if match]
    for at, line in enumerate(lines):
        if headings and line.strip().lower() == "@data":
            return TableLayout(",", headings, line, at + 1, len(headings))
    return None


def _delimited(name: str, lines: list[str]) -> TableLayout:
    separator = max(SEPARATORS, key=lambda each: _commonest_width(_split(lines, each))[0])
    texts = lines
    if any(map(_JOINED_LABELS.search, lines)):
        texts = [line.replace(_JOINT, separator) for line in lines]
    rows = _split(texts, separator)
    _, width = _commonest_width(rows)
    if not width:
        raise UserError(
            f"{name} is not a table. Its cells must be separated by commas, semicolons, tabs or |."
        )
    full = [at for at, cells in enumerate(rows) if len(cells) == width and any(cells)]
    first = _first_row_of_data(rows, full)
    body = [rows[at] for at in full if at >= first]
    mark = decimal_mark([cell for cells in body for cell in cells])
    # The header is the fullest line above the data. A line of units may lie below it.
    filled = {at: len(set(filter(None, rows[at]))) for at in range(first)}
    above = [at for at in filled if width / 2 < filled[at] <= width]
    if not above:
        return TableLayout(separator, [""] * width, None, first, width, mark)
    header = max(above, key=filled.__getitem__)
    # A row with a line break in a cell is not full, and is data all the same.
    first = next((at for at in range(header + 1, first) if at not in full), first)
    headings = [re.sub(r"^(#+|//|%) *", "", rows[header][0]), *rows[header][1:width]]
    if len(headings) == width - 1 and any(cells[-1] for cells in body):
        headings.insert(0, "")  # R gives its row names no heading.
    used = [at for cells in (headings, *body) for at, cell in enumerate(cells) if cell]
    headings += [""] * (width - len(headings))
    return TableLayout(separator, headings, lines[header], first, max(used) + 1, mark)


def _split(lines: list[str], separator: str) -> list[list[str]]:
    rows = (next(csv.reader([line], delimiter=separator, skipinitialspace=True)) for line in lines)
    return [[cell.strip() for cell in cells] for cells in rows]


def _commonest_width(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows have it, and the width."""
    widths = Counter(len(cells) for cells in rows if len(cells) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _first_row_of_data(rows: list[list[str]], full: list[int]) -> int:
    """The first full row that has numbers where the later rows have them."""
    later = [rows[at] for at in full[len(full) // 2 :]]
    columns = list(zip(*later, strict=True))
    numeric = [at for at, cells in enumerate(columns) if _are_numbers(list(cells))]
    for at in full:
        cells = rows[at]
        if numeric:
            chosen = [cells[each] for each in numeric]
            blank = all(cell.lower() in MISSING for cell in chosen)
            # A title that is padded to the table's width has no numbers either.
            is_data = 2 * sum(map(bool, cells)) > len(cells) if blank else _are_numbers(chosen)
            is_data = is_data and not _counts_up(cells)
        else:
            others = [rows[each] for each in full[-50:] if rows[each] != cells]
            is_data = any(a and a == b for row in others for a, b in zip(cells, row, strict=True))
        if is_data:
            return at
    return len(rows)


def _are_numbers(cells: list[str]) -> bool:
    present = [cell for cell in cells if cell.lower() not in MISSING]
    return 2 * sum(bool(_NUMBER.fullmatch(plain_sign(cell))) for cell in present) > len(present)


def _counts_up(cells: list[str]) -> bool:
    """The headings that pandas gives to columns without names."""
    numbers = [cell for cell in cells if _NUMBER.fullmatch(cell)]
    return len(numbers) > 2 and numbers == [str(number) for number in range(len(numbers))]
