"""Finding the table on a page of rows: its header, below any title, and its runs."""

import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pamelakit.errors import PamelaError
from pamelakit.tables import side_by_side
from pamelakit.tables.durations import is_quantity
from pamelakit.tables.names import names_a_time
from pamelakit.tables.table import Table, listed, quote
from pamelakit.tables.units import fold, is_unit, split_unit

HEADER_WITHIN = 200  # rows from the top
_PANDAS_INDEX = "Unnamed: 0"  # what pandas calls a column with no name, once it has read it
_SPREADSHEET_ERRORS = ("#N/A", "#REF!", "#DIV/0!", "#VALUE!", "#NAME?", "#NUM!", "#NULL!")


@dataclass(frozen=True)
class Row:
    """A row that is not empty. A comment has lost its #, since it may be the header."""

    number: int
    cells: Sequence[object]
    comment: bool = False

    @property
    def names(self) -> list[str]:
        return [" ".join(str(cell).split()) for cell in self.cells]

    @property
    def filled(self) -> list[object]:
        return [cell for cell in self.cells if cell != ""]

    @property
    def width(self) -> int:
        return max((i + 1 for i, cell in enumerate(self.cells) if cell != ""), default=0)

    @property
    def is_numeric(self) -> bool:
        return not self.comment and sum(map(is_quantity, self.cells)) > max(1, len(self.filled) / 2)

    def fits(self, header: "Row") -> bool:
        return self.width <= header.width <= len(self.cells)


def is_comment(text: str) -> bool:
    return text.lstrip().startswith("#") and not text.lstrip().startswith(_SPREADSHEET_ERRORS)


def find_header(rows: Sequence[Row], columns: Mapping[str, str]) -> int | None:
    """The row of names that is most like a header: it names a time, and a run of its width comes next."""

    def merit(index: int) -> tuple[int, ...]:
        row = rows[index]
        first = index + (2 if _units_below(rows, index, columns) else 1)
        below = next((rows[i] for i in range(first, len(rows)) if not rows[i].comment), row)
        leads = below.fits(row) and any(map(is_quantity, below.cells))
        timed = names_a_time(row.names, columns) and (leads or not row.comment)
        if index and _units_below(rows, index - 1, columns):
            timed = False
        return timed, leads, len(row.filled) > 1, -below.number if leads else 0, not row.comment, index

    top = enumerate(rows[:HEADER_WITHIN])
    named = (i for i, row in top if row.filled and (not any(map(is_quantity, row.cells)) or _heads_a_grid(rows, i)))
    best = max(named, key=merit, default=None)
    return None if best is None else next(i for i, row in enumerate(rows) if _repeats(row, rows[best]))


def _heads_a_grid(rows: Sequence[Row], index: int) -> bool:
    """Whether this is a header such as 'size,1,2,4', over a column of sizes and one of times for each count."""
    name, *counts = rows[index].names[: rows[index].width]
    if len(counts) < 2 or is_quantity(name) or not all(re.fullmatch("[0-9]{1,9}", count) for count in counts):
        return False
    if any(row.is_numeric for row in rows[:index]) or index + 1 == len(rows):
        return False
    return list(map(int, counts)) == sorted(set(map(int, counts))) and is_quantity(rows[index + 1].cells[0])


def _units_below(rows: Sequence[Row], index: int, columns: Mapping[str, str]) -> dict[int, str]:
    """The units, by column, in a second row of the header that has 'ms' below 'time'."""
    if index + 1 == len(rows) or any(map(is_quantity, rows[index + 1].cells)):
        return {}
    units = (fold(name).strip("()[]") for name in rows[index + 1].names)
    pairs = enumerate(zip(rows[index].names, units, strict=False))
    return {i: unit for i, (name, unit) in pairs if is_unit(unit) and names_a_time([name], columns)}


def _repeats(row: Row, header: Row) -> bool:
    same = (fold(str(a)) == fold(str(b)) for a, b in zip(row.filled, header.filled, strict=True))
    return len(row.filled) == len(header.filled) and all(same)


def find_table(
    source: str,
    noun: str,
    rows: Sequence[Row],
    columns: Mapping[str, str],
    separator: str = "",
    may_be_empty: bool = False,
) -> Table:
    """Every row below the header is a run, a comment or the header again. `noun` is "line" or "row"."""

    def error(row: Row, message: str, remedy: str) -> PamelaError:
        return PamelaError(f"{source}, {noun} {row.number}: {message}", remedy)

    if not rows:
        raise PamelaError(f"{source} is empty.", "It needs a header, such as 'P,time', and a row for each run.")
    start = find_header(rows, columns)
    if start is None:
        raise error(rows[0], "there is no header of column names.", "Put one above the runs, such as 'P,time'.")
    header = rows[start]
    names, units = header.names, _units_below(rows, start, columns)
    for i, unit in units.items():
        if (stated := split_unit(names[i])[1]) not in ("", unit):
            raise error(rows[start + 1], f"{quote(unit)} contradicts {quote(names[i])}.", "State one unit.")
        names[i] += "" if stated else f" ({unit})"

    body = []
    stems = sorted(split_unit(name)[0] for name in header.names)
    for row in rows[start + (2 if units else 1) :]:
        if _repeats(row, header):
            continue
        if row.comment:
            if sorted(split_unit(name)[0] for name in row.names) == stems:
                raise error(row, f"this header differs from that on {noun} {header.number}.", "Split the file here.")
        elif not row.fits(header) or (separator == "," and _has_split_number(row, header, columns)):
            raise error(
                row,
                f"the header has {header.width} columns, but this row has {len(row.cells)}: {listed(row.cells)}.",
                "Give each column one name and one value, and start any other line with #."
                + (" Between commas, a decimal comma needs quotes." if separator == "," else ""),
            )
        else:
            body.append(row)
    for row in rows[:start]:
        if row.is_numeric or (body and not row.comment and any(_shape(row)) and _shape(row) == _shape(body[0])):
            remedy = "Put one header above all the runs. If this is a title, start it with #."
            raise error(row, f"these numbers have no header above them: {listed(row.filled)}.", remedy)
    if not body and not may_be_empty:
        raise error(header, f"there are no runs below {listed(header.filled)}.", "Add a row for each run.")

    comments = [row for row in rows[start:] if body and row.comment and row.fits(header) and any(_shape(row))]
    if runs := [str(row.number) for row in comments if _shape(row)[1:] == _shape(body[0])[1:]]:
        warnings.warn(
            f"{source}: left out what looks like a run after a '#', on {noun} {', '.join(runs[:9])}.", stacklevel=2
        )

    if names[0] == _PANDAS_INDEX and len(names) > 2:
        names[0] = ""
    named = [i for i, name in enumerate(names) if name]
    unnamed = [i for i in range(header.width) if not names[i] and any(row.cells[i] != "" for row in body)]
    if named and unnamed and unnamed[0] < named[0] and _label_rows(body, unnamed[0], len(named)):
        first = unnamed.pop(0)
        labels = [row.cells[first] for row in body]
        if not _counts_rows(labels):
            names[first] = "row" if all(map(is_quantity, labels)) else "label"
    for i in unnamed:
        stray = next(row for row in body if row.cells[i] != "")
        raise error(stray, f"{quote(stray.cells[i])} is in column {i + 1}, which has no name.", "Name the column.")
    remarks = [row for i, row in enumerate(rows) if i < start or (row.comment and not _repeats(row, header))]
    table = Table(
        source,
        names,
        [row.cells for row in body],
        [f"{noun} {row.number}" for row in body],
        remarks=" ".join(name for row in remarks for name in row.names),
        point_is_decimal=separator not in ("", "\t", ";"),  # those are how spreadsheets save 1.234,5
    )
    if blocks := side_by_side.blocks(names):
        return side_by_side.stacked(table, blocks, rows[start - 1].names if start else [])
    return table.with_columns([i for i, name in enumerate(names) if name])


def _label_rows(body: Sequence[Row], index: int, named_columns: int) -> bool:
    """Whether a first column with no name labels the rows. Numbers beside a lone time are a setting, and need one."""
    return named_columns > 1 or not any(is_quantity(row.cells[index]) for row in body)


def _shape(row: Row) -> list[bool]:
    return [is_quantity(cell) for cell in row.cells[: row.width]]


def _has_split_number(row: Row, header: Row, columns: Mapping[str, str]) -> bool:
    """'1,2,5,' under 'P,time,notes' may be a time of 2,5 with no note, and not a row with a spare comma."""
    return len(row.cells) > len(header.cells) and any(
        str(row.cells[i]).isdigit() and str(row.cells[i + 1]).isdigit() and names_a_time([name], columns)
        for i, name in enumerate(header.names)
    )


def _counts_rows(cells: list[object]) -> bool:
    """Whether these are the row numbers that pandas and R write in a first column with no name."""
    return any(list(map(str, cells)) == [str(first + i) for i in range(len(cells))] for first in (0, 1))
