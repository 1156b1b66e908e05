"""Reads the cells of the columns that matter, a chunk of rows at a time."""

import itertools
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from unicodedata import normalize

import numpy as np

from edgedetect_agent.power.curve import Series
from edgedetect_lab.energy.headings import ELECTRICAL, Heading, Quantity, parse_unit
from edgedetect_lab.energy.layout import count_quantities, find_column, name_columns
from edgedetect_lab.energy.options import LogOptions
from edgedetect_lab.energy.stamps import StampColumn, looks_like_stamp
from edgedetect_shared.errors import UserError
from edgedetect_shared.text import tables

# The first chunk decides how the columns are read. Short chunks are faster after that.
FIRST_CHUNK_ROWS, CHUNK_ROWS = 20_000, 500
# Over two days at 100 readings a second.
MAX_ROWS = 20_000_000
_SAMPLED_CELLS = 2000
_WITH_UNIT = re.compile(r"(.*[\d.])\s*([^\W\d]+|\ufffd\w)")


class NumberColumn:
    """A cell that is no number becomes NaN: it is a sensor's fault, never a zero."""

    def __init__(self, name: str, quantity: Quantity, scale: float | None, mark: str | None):
        self.name, self.scale, self._mark = name, scale, mark
        self._quantity = Quantity.VOLTAGE if quantity is Quantity.SHUNT else quantity
        self._chunks: list[Series] = []
        self._has_own_unit = scale is not None

    def add(self, cells: Sequence[str]) -> None:
        try:
            # With decimal commas a point would group digits, which only the slow way checks.
            texts = (
                [cell.replace(".", "?").replace(",", ".") for cell in cells]
                if self._mark == ","
                else cells
            )
            self._chunks.append(np.array(texts, dtype=np.float64))
        except ValueError:
            self._chunks.append(np.array([self._parse(cell) for cell in cells]))

    def _parse(self, cell: str) -> float:
        """A column without a unit takes that of the first cell that has one."""
        text, factor = normalize("NFKC", cell).lstrip("'"), 1.0
        if suffixed := _WITH_UNIT.fullmatch(text):
            unit = parse_unit(suffixed[2])
            if not unit or unit.quantity is not self._quantity:
                return np.nan
            self.scale = self.scale or unit.scale
            text, factor = suffixed[1], unit.scale / self.scale
        elif self.scale and not self._has_own_unit:
            return np.nan  # The other cells have their units, so this one was cut short.
        try:
            return tables.parse_number(text, self._mark) * factor
        except tables.AmbiguousNumberError:
            raise UserError(
                f"in {self.name!r}, the comma in {text!r} may be a decimal mark or a thousands "
                "separator. Say which with --decimal comma or --decimal point"
            ) from None
        except ValueError:
            with suppress(ValueError):  # A lone decimal comma among whole numbers or points.
                return float(text.replace(",", ".")) * factor
            return np.nan

    def values(self) -> Series:
        values = np.concatenate(self._chunks)
        return np.where(np.isfinite(values), values, np.nan)


class Columns:
    """A log's columns, read whole. `misshapen` counts the rows with more cells than headings."""

    def __init__(self, table: tables.Table, options: LogOptions) -> None:
        self._table, self._options = table, options
        self.rows = self.misshapen = 0
        self.times: dict[int, StampColumn | NumberColumn] = {}
        self.numbers: dict[Quantity, dict[int, NumberColumn]] = {}
        rows, size = self._rows(), FIRST_CHUNK_ROWS
        while cells := list(zip(*itertools.islice(rows, size), strict=True)):
            if not self.rows:
                self._choose(cells)
                size = CHUNK_ROWS
            self._add(cells)
        if self.misshapen > self.rows / 10:
            raise UserError(
                "its rows have more cells than the header has headings. If commas are both "
                "separator and decimal mark, save it with semicolons; otherwise give each column "
                "a heading"
            )
        if not self.rows:
            raise UserError("it has no readings" + " that --where selects" * bool(options.where))

    def _rows(self) -> Iterator[list[str]]:
        """Rows as wide as the header, without comments, empty rows or the header's repeats."""
        table, width = self._table, len(self._table.header)
        name, _, value = (self._options.where or "").partition("=")
        where = find_column(table.header, name) if name else None
        for _, text in table.lines:
            row = table.cells(text)
            if not text[0].isdigit() and (text[0] in "#%/" or self._is_no_reading(row)):
                continue
            if len(row) != width:
                if any(row[width:]):
                    self.misshapen += 1
                    continue
                row = (row + [""] * width)[:width]
            if where is None or row[where].lower() == value.strip().lower():
                yield row

    def _is_no_reading(self, row: list[str]) -> bool:
        if any(cell[:1].isdigit() for cell in row):
            return False
        # A repeated header may be either of the two rows that the first was joined from.
        parts = (part for name in self._table.header for part in (name, *name.rsplit(" (", 1)))
        known = {"", *map(tables.plain, parts)}
        if count_quantities(row) > 1 and not known.issuperset(map(tables.plain, row)):
            raise UserError(
                f"a second header, {self._table.separator.join(row)[:80]!r}, differs from the "
                "first. Split the file there"
            )
        return not any(map(looks_like_stamp, row))

    def _choose(self, cells: Sequence[Sequence[str]]) -> None:
        """Decide from the first chunk which columns are read, and how."""
        headings = name_columns(self._table.header, cells, self._options)
        holding = {
            quantity: [index for index, each in headings.items() if each.quantity is quantity]
            for quantity in Quantity
        }
        if not any(map(holding.get, ELECTRICAL)):
            raise UserError(
                "no header names a power, voltage or current column. Name the columns by heading "
                "or number, as in --time 1 --time-unit ms --power 4 --power-unit mW"
            )
        for index in holding[Quantity.CHANNEL]:
            _refuse_mixed_sensors(self._table.header[index], cells[index])
        self._dates = holding[Quantity.DATE]
        # A column of Unix time is often headed "date".
        for index in [] if self._options.interval else holding[Quantity.TIME] or self._dates:
            column = self._number_column(
                index, Heading(Quantity.TIME, headings[index].scale), cells
            )
            some = list(filter(None, cells[index][: tables.HEAD_LINES]))
            stamped = sum(map(looks_like_stamp, some)) > len(some) / 2
            self.times[index] = StampColumn(column.name, column.scale) if stamped else column
        for quantity in (*ELECTRICAL, Quantity.SHUNT):
            self.numbers[quantity] = {
                index: self._number_column(index, headings[index], cells)
                for index in holding[quantity]
                if headings[index].rank == headings[holding[quantity][0]].rank
            }

    def _number_column(
        self, index: int, heading: Heading, cells: Sequence[Sequence[str]]
    ) -> NumberColumn:
        scale = self._options.scale(heading.quantity) or heading.scale
        some = cells[index][:: len(cells[index]) // _SAMPLED_CELLS + 1]
        mark = (
            {"comma": ",", "point": "."}.get(self._options.decimal or "")
            or tables.decimal_mark([re.sub(r"\s*[^\W\d]+$", "", cell) for cell in some])
            or self._table.decimal_mark
        )
        # Where commas group digits, nobody separates with semicolons. Nor has a board thousands
        # of watts, volts or amperes.
        whole_units = heading.quantity in ELECTRICAL and scale == 1
        if not mark and "," in "".join(some) and (self._table.separator == ";" or whole_units):
            mark = ","
        return NumberColumn(self._table.header[index][:60], heading.quantity, scale, mark)

    def _add(self, cells: Sequence[Sequence[str]]) -> None:
        self.rows += len(cells[0])
        if self.rows > MAX_ROWS:
            raise UserError(f"it has over {MAX_ROWS:,} rows. Split it")
        for index, column in self.times.items():
            own = cells[index]
            if isinstance(column, StampColumn) and self._dates and self._dates[0] != index:
                # Only a bare time of day takes the date from another column.
                pairs = zip(cells[self._dates[0]], own, strict=True)
                own = [f"{day} {at}" if ":" in at[:3] else at for day, at in pairs]
            column.add(own)
        for columns in self.numbers.values():
            for index, column in columns.items():
                column.add(cells[index])


def _refuse_mixed_sensors(heading: str, cells: Sequence[str]) -> None:
    names = list(filter(None, cells))
    if 1 < len(set(names)) <= len(names) / 2:
        raise UserError(
            f"it mixes the readings of {len(set(names))} sensors. "
            f"Choose one, as with --where '{heading[:60]}={names[0][:40]}'"
        )
