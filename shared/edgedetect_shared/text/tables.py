"""Delimited text as people save it: any separator, title rows, decimal commas, compression."""

import bz2
import csv
import gzip
import io
import itertools
import json
import lzma
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from edgedetect_shared.errors import UserError

# Semicolons and tabs come first, since their files hold commas too.
SEPARATORS = ";\t,|"
# The header, and the cells that show the decimal mark, are looked for in this many lines.
HEAD_LINES = 200
# Fifty times the widest CIC row.
MAX_LINE_CHARACTERS = 65_536

_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    b"BZh": bz2.open,
}
_DAMAGE = EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error, zipfile.BadZipFile, csv.Error
# A spreadsheet's errors, such as #N/A, begin with the same sign but stand in a row of data.
_COMMENT = re.compile(r"#(?!N/A$|NV$|[A-Z/0]+[!?]$|#+$)")
_MARK_BEFORE_HEADER = re.compile(r"^ *(#+|//|%) *")
# Spaces inside one cell: before a unit or AM, and between a date and its time.
_SPACED_CELL = re.compile(
    r"(?:\d+[-/.]\d+[-/.]\d+ +(?=\d+:)|(?i:date +(?=time\b)))?"
    r"\S+(?: [(\[]\S+| (?:[AP]M|[mu]?[WVA])(?<=\d .)\b)?"
)
# Numbers that can be read in one way only: 1,234 and 1.234 match neither.
_SHOWS_MARK = {
    mark: re.compile(
        rf"[-+]?(?![1-9]\d{{0,2}}[.,]\d{{3}}$)[\d{other}'\s]*[{mark}]\d+([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}'\u2019\s]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
# As spreadsheets may show a negative number: (1.5) or 1.5-.
_SIGN_AROUND = re.compile(r"\((\d[^()]*)\)|(\d[^-]*)-")

Lines = Iterator[tuple[int, str]]


class AmbiguousNumberError(ValueError):
    """The comma of a number such as 1,234 may be a decimal mark, or group digits."""


class TableHeader(NamedTuple):
    """A table's headings, and the index of the first row below them. A high `rank` fits best."""

    rank: tuple[int, int]
    cells: list[str]
    end: int


def plain(name: str) -> str:
    """A heading or a label without its case, spaces and punctuation."""
    return re.sub(r"[^a-z0-9]", "", unicodedata.normalize("NFKC", name).lower())


@dataclass(frozen=True)
class Table:
    """An open table. `columns` gives the position of each wanted column that it has.

    `lines` yields the number and text of each line below the header, once.
    """

    name: str
    header: list[str]
    columns: dict[str, int]
    separator: str
    decimal_mark: str | None
    lines: Lines

    def cells(self, text: str) -> list[str]:
        return _split(text, self.separator)

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each row's line number and wanted cells; no empty rows, comments or repeated headers."""
        numbers: list[int] = []

        def texts() -> Iterator[str]:
            for number, text in self.lines:
                numbers.append(number)
                yield text

        for raw in csv.reader(texts(), delimiter=self.separator, skipinitialspace=True):
            line, cells = numbers[0], [cell.strip() for cell in raw]
            numbers.clear()
            if any(cells) and cells != self.header and not _COMMENT.match(cells[0]):
                if any(cells[len(self.header) :]):
                    raise self.error(
                        line, "the row has more cells than the header. Check the quoting"
                    )
                cells += [""] * (len(self.header) - len(cells))
                yield line, {name: cells[index] for name, index in self.columns.items()}

    def number(self, cell: str, line: int) -> float:
        """The cell's value, which may be infinite or NaN if it says so."""
        try:
            return parse_number(cell, self.decimal_mark)
        except AmbiguousNumberError:
            problem = f"{cell!r} is ambiguous. Save it without thousands separators"
            raise self.error(line, problem) from None
        except ValueError:
            raise self.error(line, f"{cell[:40]!r} is not a number. Correct that cell") from None

    def error(self, line: int, problem: str) -> UserError:
        return UserError(f"{self.name}, line {line}: {problem}.")


@contextmanager
def open_table(
    path: Path | zipfile.Path, spellings: Mapping[str, Iterable[str]], required: Collection[str]
) -> Iterator[Table]:
    """Open the table whose header has the `required` columns, or raise a UserError.

    `spellings` maps each wanted column to its other headings. Case, spaces and punctuation never
    matter. Of two columns with one heading, the first counts.
    """
    names = {plain(each): name for name, others in spellings.items() for each in (name, *others)}

    def columns_of(cells: list[str]) -> dict[str, int]:
        found = reversed(list(enumerate(map(plain, cells))))
        return {names[heading]: index for index, heading in found if heading in names}

    def find_header(rows: list[list[str]], separator: str) -> TableHeader:
        headers = []
        for index, cells in enumerate(rows):
            columns = columns_of(cells)
            found = bool(columns) + sum(name in columns for name in required)
            headers.append(TableHeader((found, -index), cells, index + 1))
            if found > len(required):
                break
        return max(headers)

    with open_lines(path) as lines:
        table = find_table(str(path), lines, find_header)
        table.columns.update(columns_of(table.header))
        missing = [name for name in required if name not in table.columns]
        if missing or not table.columns:
            listed = ", ".join(map(repr, (missing or list(spellings))[:4]))
            more = f" and {len(missing) - 4} more" if len(missing) > 4 else ""
            raise UserError(
                f"{path} has no column {listed}{more}. "
                "It must be a CSV file whose header names them."
            )
        yield table


@contextmanager
def open_lines(path: Path | zipfile.Path) -> Iterator[Lines]:
    """The number and text of each line, of a file that may be compressed."""
    try:
        with ExitStack() as stack:
            yield _numbered_lines(_open_text(path, stack), str(path))
    except _DAMAGE as error:
        raise UserError(f"{path} is damaged or cut short ({error}). Copy it again.") from error


def _open_text(path: Path | zipfile.Path, stack: ExitStack) -> IO[str]:
    try:
        file: Any = stack.enter_context(path.open("rb"))
    except RuntimeError as error:  # A zip with a password, or of a method that Python lacks.
        raise UserError(f"Cannot read {path} inside its archive. Unpack it first.") from error
    for magic, decompress in _DECOMPRESSORS.items():
        if file.peek(len(magic)).startswith(magic):
            file = stack.enter_context(decompress(file))
            break
    encoding = json.detect_encoding(file.peek(4)[:4])
    return stack.enter_context(io.TextIOWrapper(file, encoding, errors="replace"))


def _numbered_lines(file: IO[str], name: str) -> Lines:
    for number, text in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), start=1):
        if number == 1 and "\0" in text:
            raise UserError(f"{name} is not text. Save the table as CSV.")
        if len(text) == MAX_LINE_CHARACTERS:
            raise UserError(
                f"{name}, line {number}: the line is over {MAX_LINE_CHARACTERS:,} characters "
                "long. Save the table as CSV, with one row on each line."
            )
        yield number, text


def _split(text: str, separator: str) -> list[str]:
    if separator == " ":
        is_aligned_header = re.search(r"[)\]]  ", text) and not re.search(r"\d  ", text)
        return re.split(" {2,}", text.strip()) if is_aligned_header else _SPACED_CELL.findall(text)
    if '"' not in text:
        return [cell.strip() for cell in text.split(separator)]
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def find_table(
    name: str,
    lines: Lines,
    find_header: Callable[[list[list[str]], str], TableHeader],
    separators: str = SEPARATORS,
) -> Table:
    """Cut the first lines at each separator in turn, and keep that which gives the best header.

    A space among the `separators` stands for any run of spaces.
    """
    head = list(itertools.islice(lines, HEAD_LINES))
    texts = [_MARK_BEFORE_HEADER.sub("", text) for _, text in head]
    if not any(map(str.strip, texts)):
        raise UserError(f"{name} is empty.")
    headers = {
        each: find_header([_split(text, each) for text in texts], each) for each in separators
    }
    separator, header = max(headers.items(), key=lambda each: each[1].rank)
    below = head[header.end :]
    mark = decimal_mark([cell for _, text in below for cell in _split(text, separator)])
    return Table(name, header.cells, {}, separator, mark, itertools.chain(below, lines))


def parse_number(text: str, mark: str | None) -> float:
    """`mark` is the decimal mark, if it is known. Raises ValueError."""
    text, point = plain_sign(text), mark or "."
    if _GROUPED[point].fullmatch(text):
        if mark is None and text.count(",") == 1 and "." not in text:
            raise AmbiguousNumberError(text)
        text = re.sub(rf"[^-\d{point}]", "", text)
    return float(text.replace(point, "."))


def plain_sign(cell: str) -> str:
    """With any minus as a hyphen in front, and full-width characters as ordinary ones."""
    cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return f"-{found[1] or found[2]}" if (found := _SIGN_AROUND.fullmatch(cell)) else cell


def decimal_mark(cells: list[str]) -> str | None:
    cells = list(map(plain_sign, cells))
    shown = {mark: sum(map(bool, map(_SHOWS_MARK[mark].fullmatch, cells))) for mark in ".,"}
    return max(shown, key=shown.__getitem__) if any(shown.values()) else None
