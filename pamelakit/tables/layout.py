"""From a page of rows to its table: the names of the columns, and the rows that are runs."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pamelakit.errors import PamelaError
from pamelakit.tables import side_by_side
from pamelakit.tables.durations import is_quantity
from pamelakit.tables.headers import Row, find_header, units_below
from pamelakit.tables.names import names_a_time
from pamelakit.tables.table import Table, listed, quote
from pamelakit.tables.units import split_unit

_PANDAS_INDEX = "Unnamed: 0"  # what pandas calls a column with no name, once it has read it
_MAY_MARK_THOUSANDS = ("", "\t", ";")  # A workbook, and these separators, are how spreadsheets save 1.234,5.
_MOST_PLACES_NAMED = 9


@dataclass(frozen=True)
class _Page:
    """What is known of a page apart from its rows. `noun` is "line" or "row"."""

    source: str
    noun: str
    columns: Mapping[str, str]
    separator: str

    def error(self, row: Row, message: str, remedy: str) -> PamelaError:
        """Return an error that starts with the row's place."""
        return PamelaError(f"{self.source}, {self.noun} {row.number}: {message}", remedy)


def find_table(
    source: str,
    noun: str,
    rows: Sequence[Row],
    columns: Mapping[str, str],
    separator: str = "",
    may_be_empty: bool = False,
) -> Table:
    """Return the table on a page, whose rows a message calls by `noun`.

    Every row below the header must be a run, a comment or the header again, so that no run is lost in silence.
    """
    page = _Page(source, noun, columns, separator)
    if not rows:
        raise PamelaError(f"{source} is empty.", "It needs a header, such as 'P,time', and a row for each run.")
    start = find_header(rows, columns)
    if start is None:
        raise page.error(rows[0], "there is no header of column names.", "Put one above the runs, such as 'P,time'.")
    header = rows[start]
    above = rows[:start]
    below = rows[start + 1 :]
    names = header.names
    if units := units_below(rows, start, columns):
        names = _with_units(page, names, units, below[0])
        below = below[1:]

    runs = _runs(page, header, below)
    _refuse_runs_above(page, above, runs)
    if runs:
        _warn_of_runs_in_comments(page, rows[start:], header, runs[0])
    elif not may_be_empty:
        raise page.error(header, f"there are no runs below {listed(header.filled)}.", "Add a row for each run.")
    names = _with_row_labels(page, names, header.width, runs)

    remarks = [*above, *(row for row in rows[start:] if row.comment and not row.repeats(header))]
    table = Table(
        source,
        names,
        [row.cells for row in runs],
        [f"{noun} {row.number}" for row in runs],
        remarks=" ".join(name for row in remarks for name in row.names),
        point_is_decimal=separator not in _MAY_MARK_THOUSANDS,
    )
    if blocks := side_by_side.blocks(names):
        return side_by_side.stacked(table, blocks, above[-1].names if above else [])
    return table.with_columns([i for i, name in enumerate(names) if name])


def _with_units(page: _Page, names: list[str], units: Mapping[int, str], row_of_units: Row) -> list[str]:
    """Return the names, each with the unit that stands below it."""
    names = list(names)
    for i, unit in units.items():
        _, stated = split_unit(names[i])
        if not stated:
            names[i] += f" ({unit})"
        elif stated != unit:
            raise page.error(row_of_units, f"{quote(unit)} contradicts {quote(names[i])}.", "State one unit.")
    return names


def _runs(page: _Page, header: Row, below: Sequence[Row]) -> list[Row]:
    """Return the rows that are runs. Refuse one that does not fit, and a header in other units or another order."""
    runs = []
    stems = _sorted_stems(header)
    for row in below:
        if row.repeats(header):
            continue
        if row.comment:
            if _sorted_stems(row) == stems:
                message = f"this header differs from that on {page.noun} {header.number}."
                raise page.error(row, message, "Split the file here.")
        elif row.fits(header) and not _has_split_number(page, row, header):
            runs.append(row)
        else:
            message = f"the header has {header.width} columns, but this row has {len(row.cells)}: {listed(row.cells)}."
            remedy = "Give each column one name and one value, and start any other line with #."
            if page.separator == ",":
                remedy += " In a comma-separated file, a number with a decimal comma needs quotes."
            raise page.error(row, message, remedy)
    return runs


def _sorted_stems(row: Row) -> list[str]:
    return sorted(split_unit(name)[0] for name in row.names)


def _has_split_number(page: _Page, row: Row, header: Row) -> bool:
    """Return whether a decimal comma may have split a time, as in '1,2,5,' under 'P,time,notes'."""
    if page.separator != "," or len(row.cells) <= len(header.cells):
        return False
    return any(
        str(row.cells[i]).isdigit() and str(row.cells[i + 1]).isdigit() and names_a_time([name], page.columns)
        for i, name in enumerate(header.names)
    )


def _refuse_runs_above(page: _Page, above: Sequence[Row], runs: Sequence[Row]) -> None:
    """Refuse a row above the header that is mostly numbers, or that has the shape of the first run."""
    for row in above:
        is_like_a_run = bool(runs) and not row.comment and row.has_quantity and row.shape == runs[0].shape
        if row.is_numeric or is_like_a_run:
            remedy = "Put one header above all the runs. If this is a title, start it with #."
            raise page.error(row, f"these numbers have no header above them: {listed(row.filled)}.", remedy)


def _warn_of_runs_in_comments(page: _Page, rows: Sequence[Row], header: Row, first_run: Row) -> None:
    """Warn of comments that have the shape of a run. The # may be part of a label, so the first cell is ignored."""
    numbers = []
    for row in rows:
        if row.comment and row.fits(header) and row.has_quantity and row.shape[1:] == first_run.shape[1:]:
            numbers.append(str(row.number))
    if numbers:
        places = f"{page.noun} {', '.join(numbers[:_MOST_PLACES_NAMED])}"
        warnings.warn(f"{page.source}: a comment that looks like a run was left out, on {places}.", stacklevel=3)


def _with_row_labels(page: _Page, names: list[str], width: int, runs: Sequence[Row]) -> list[str]:
    """Return the names, with one for a first column of row labels. Refuse a value in any other column with no name.

    A column that only counts the rows stays without a name, and so is left out.
    """
    names = list(names)
    if names[0] == _PANDAS_INDEX and len(names) > 2:
        names[0] = ""
    named = [i for i, name in enumerate(names) if name]
    unnamed = [i for i in range(width) if not names[i] and any(row.cells[i] != "" for row in runs)]
    if named and unnamed and unnamed[0] < named[0]:
        labels = [row.cells[unnamed[0]] for row in runs]
        # Numbers beside a lone time are a setting, and need a name.
        if len(named) > 1 or not any(map(is_quantity, labels)):
            first = unnamed.pop(0)
            if not _counts_rows(labels):
                names[first] = "row" if all(map(is_quantity, labels)) else "label"
    if unnamed:
        column = unnamed[0]
        stray = next(row for row in runs if row.cells[column] != "")
        message = f"{quote(stray.cells[column])} is in column {column + 1}, which has no name."
        raise page.error(stray, message, "Name the column.")
    return names


def _counts_rows(cells: list[object]) -> bool:
    """Return whether these are the row numbers that pandas writes from 0, and R from 1."""
    texts = [str(cell) for cell in cells]
    return any(texts == [str(first + i) for i in range(len(cells))] for first in (0, 1))
