"""The records of rounds and of their costs, as rows for an operator to take away."""

import csv
import re
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal

import msgspec

from edgedetect_shared.protocol import costs

FORMAT_VERSION = 1
# Under half a message, with the longest names that a node may send.
PAGE_ROWS = 300

Table = Literal["costs", "rounds"]
Row = dict[str, Any]

# A node leaves these out when they are zero.
_COUNTS = dict.fromkeys(costs.COUNTS, 0)
COLUMNS: dict[Table, tuple[str, ...]] = {
    "rounds": ("lineage", "step", "time", "seconds", "senders", "model"),
    "costs": ("node", "lineage", "step", "time", *costs.NAMES),
}
_SELECTED = {"rounds": ", ".join(COLUMNS["rounds"]), "costs": "node, lineage, step, time, costs"}


class Page(msgspec.Struct):
    """`last` is where the next page starts. The final one has no rows."""

    last: int
    rows: list[Row]


def _page(database: sqlite3.Connection, table: Table, after: int) -> Page:
    query = f"SELECT serial, {_SELECTED[table]} FROM {table} WHERE serial > ? ORDER BY 1 LIMIT ?"
    found = database.execute(query, (after, PAGE_ROWS)).fetchall()
    return Page(found[-1][0] if found else after, [_row(table, *each[1:]) for each in found])


def _row(table: Table, *values: Any) -> Row:
    if table == "rounds":
        return dict(zip(COLUMNS[table], values, strict=True))
    # The node chose its figures' names, so they must not displace the aggregator's own.
    figures = _COUNTS | msgspec.json.decode(values[-1])
    figures |= zip(COLUMNS[table], values[:-1], strict=False)
    return {name: _whole(figures[name]) for name in COLUMNS[table] if name in figures}


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def page(database: sqlite3.Connection, table: Table, after: str) -> bytes:
    """The answer to an operator's query."""
    start = int(after) if re.fullmatch("[0-9]{1,18}", after) else 0
    return msgspec.json.encode(_page(database, table, start))


def rows(database: sqlite3.Connection, table: Table) -> Iterator[Row]:
    """Oldest first, a page at a time, so that no long read holds the aggregator's log open."""
    found = _page(database, table, 0)
    while found.rows:
        yield from found.rows
        found = _page(database, table, found.last)


def csv_lines(rows: Iterable[Mapping[str, Any]], columns: Iterable[str]) -> Iterator[str]:
    """An unknown figure is an empty cell."""
    writer, names = csv.writer(_Echo()), list(columns)
    yield writer.writerow(names)
    for row in rows:
        yield writer.writerow([_as_text(row.get(name)) for name in names])


def json_lines(rows: Iterable[Row], table: Table) -> Iterator[str]:
    """Together, one object."""
    yield f'{{"version": {FORMAT_VERSION}, "{table}": ['
    for index, row in enumerate(rows):
        yield f"{',' if index else ''}\n{msgspec.json.encode(row).decode()}"
    yield "\n]}\n"


def _as_text(value: object) -> object:
    """A spreadsheet would run a cell that begins like a formula."""
    return f"'{value}" if isinstance(value, str) and value[:1] in tuple("=+-@\t\r") else value


class _Echo:
    def write(self, line: str) -> str:
        return line
