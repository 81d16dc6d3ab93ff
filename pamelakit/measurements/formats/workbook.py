"""Excel's xlsx workbooks."""

import io
import re
import zipfile
from collections.abc import Mapping
from datetime import time, timedelta
from typing import cast

import openpyxl
import pandas as pd
from openpyxl.cell.cell import Cell, MergedCell
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.worksheet import Worksheet

from pamelakit._util import warning_state
from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.measurements.formats import sacct
from pamelakit.measurements.runs import from_cells
from pamelakit.tables import hints
from pamelakit.tables.headers import HEADER_WITHIN, Row, find_header, is_comment
from pamelakit.tables.layout import find_table
from pamelakit.tables.names import names_a_time
from pamelakit.tables.table import SIZE_LIMIT, SIZE_REMEDY, OptionError, Options, listed, quote
from pamelakit.tables.units import SECONDS, fold

_CELL_LIMIT = 1_000_000  # openpyxl makes an object for each cell
_CELL_REMEDY = f"The limit is {_CELL_LIMIT:,} cells. Copy the runs to a new workbook, or save them as CSV."
_RANGE = re.compile(rb"""(?:mergeCell|hyperlink)\s[^<>]{0,200}?\bref=["']([^"']+)""")
_UNIT_IN_FORMAT = re.compile(r'(?<=\\)[^\W\d]|(?<=")[^"]+(?=")')  # an escaped letter, or text in quotes


def read(source: str, data: bytes, options: Options) -> pd.DataFrame:
    """Return the runs on the sheet that the caller named, or else on the only one that holds any."""
    values, formulas = _load(source, data)
    names = _sheets_to_search(source, list(values), options.sheet)
    extents = {name: _extent(formulas[name]) for name in names}
    if sum(height * width for height, width in extents.values()) > _CELL_LIMIT:
        raise PamelaError(f"{source} spans too many cells.", _CELL_REMEDY)
    pages = {name: _rows(values[name], extents[name], options.columns) for name in names}
    name = _sheet_of_runs(source, pages, options.columns)
    source = f"{source}, sheet {quote(name)}"
    _refuse_uncomputed(source, values[name], formulas[name], extents[name])
    table = find_table(source, "row", pages[name], options.columns)
    if sacct.is_header(table.header):
        return sacct.from_table(table, options)
    return from_cells(table, options)


def _sheets_to_search(source: str, names: list[str], wanted: str | None) -> list[str]:
    if wanted is None:
        return names
    found = [name for name in names if fold(name) == fold(wanted)]
    if not found:
        message = f"{source} has no sheet {quote(wanted)}. It has {listed(names)}."
        raise PamelaError(message, did_you_mean(wanted, names))
    return found


def _sheet_of_runs(source: str, pages: Mapping[str, list[Row]], columns: Mapping[str, str]) -> str:
    """Return the one sheet that holds runs, or else the one that holds anything, or else the first."""
    filled = [name for name, rows in pages.items() if rows]
    found = [name for name in filled if _holds_runs(pages[name], columns)] or filled or list(pages)[:1]
    if len(found) > 1:
        message = f"{source} has several sheets that could hold the runs: {listed(found)}."
        hint = hints.one_of("sheet", "Which sheet has the runs?", found)
        raise OptionError(message, f"Choose one, as in sheet={found[0]!r}.", hint=hint)
    return found[0]


def _load(source: str, data: bytes) -> tuple[dict[str, Worksheet], dict[str, Worksheet]]:
    """Return the sheets with their saved values, and with their formulas. openpyxl gives only one at a time."""
    try:
        _check_size(source, data)
        values = _sheets(data, saved_values=True)
        formulas = _sheets(data, saved_values=False)
    except PamelaError:
        raise
    except Exception as error:  # A damaged workbook can raise nearly anything from zip, XML or openpyxl.
        message = f"{source} is damaged, or is not an xlsx workbook ({quote(error)})."
        raise PamelaError(message, "Save it again as xlsx or CSV.") from error
    if not values:
        raise PamelaError(f"{source} has no sheet of cells.", "Save the runs again as xlsx or CSV.")
    return values, formulas


def _check_size(source: str, data: bytes) -> None:
    """Refuse a workbook that would fill the memory as openpyxl loads it."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(member.file_size for member in archive.infolist()) > SIZE_LIMIT:
            raise PamelaError(f"{source} is too large when unpacked.", SIZE_REMEDY)
        ranges = [ref for member in archive.infolist() for ref in _RANGE.findall(archive.read(member))]
    # openpyxl makes an object for every cell of a merged or linked range, even an empty one.
    sizes = (CellRange(ref.decode()).size for ref in ranges)
    if sum(size["rows"] * size["columns"] for size in sizes) > _CELL_LIMIT:
        raise PamelaError(f"{source} has too many merged or linked cells.", _CELL_REMEDY)


def _sheets(data: bytes, saved_values: bool) -> dict[str, Worksheet]:
    with warning_state.filtered("ignore"):  # about styles and extensions that saving would lose
        book = openpyxl.load_workbook(io.BytesIO(data), data_only=saved_values)
    return cast(dict[str, Worksheet], {sheet.title: sheet for sheet in book})


def _extent(sheet: Worksheet) -> tuple[int, int]:
    """Return the last row and column that hold anything. openpyxl's own also count cells that have only a format."""
    # openpyxl's public ways to walk a sheet create every cell between.
    cells = sheet._cells  # noqa: SLF001
    filled = [place for place, cell in cells.items() if cell.value is not None and str(cell.value).strip()]
    return max((row for row, _ in filled), default=1), max((column for _, column in filled), default=1)


def _value(cell: Cell | MergedCell) -> object:
    """Return a cell as a Table holds it."""
    value = cell.value
    if isinstance(value, time):  # how a duration of less than a day comes back
        return timedelta(hours=value.hour, minutes=value.minute, seconds=value.second, microseconds=value.microsecond)
    if isinstance(value, int | float):
        # A format such as 0.0 "ms" shows a unit that is not in the value.
        format_of_positives = cell.number_format.split(";")[0]
        unit = fold("".join(_UNIT_IN_FORMAT.findall(format_of_positives)))
        if unit in SECONDS:
            return f"{value:.15e} {unit}"
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else value


def _rows(sheet: Worksheet, extent: tuple[int, int], columns: Mapping[str, str]) -> list[Row]:
    """Return the rows of a sheet that have a value of their own."""
    height, width = extent
    grid = [[_value(cell) for cell in cells] for cells in sheet.iter_rows(max_row=height, max_col=width)]
    filled = [number for number, cells in enumerate(grid, 1) if any(cell != "" for cell in cells)]
    for merged in sheet.merged_cells.ranges:
        if merged.min_col <= width:
            _fill_down(grid, merged, columns)
    rows = []
    for number in filled:
        cells = grid[number - 1]
        comment = is_comment(str(cells[0]))
        if comment:
            cells[0] = str(cells[0]).lstrip("# ")
        rows.append(Row(number, cells, comment))
    return rows


def _fill_down(grid: list[list[object]], merged: CellRange, columns: Mapping[str, str]) -> None:
    """Copy a label that is merged over several runs to each. A time is not copied, since it was measured once."""
    top = merged.min_row - 1
    column = merged.min_col - 1
    above = [cells[column] for cells in grid[: min(top, HEADER_WITHIN)]]
    nearest_name = [cell for cell in above if isinstance(cell, str)][-1:]
    if not names_a_time(nearest_name, columns):
        for cells in grid[top + 1 : merged.max_row]:
            cells[column] = grid[top][column]


def _holds_runs(rows: list[Row], columns: Mapping[str, str]) -> bool:
    """Return whether a sheet names a time, or has numbers under names that we do not know. One of notes has neither."""
    start = find_header(rows, columns)
    return (start is not None and names_a_time(rows[start].names, columns)) or any(row.is_numeric for row in rows)


def _refuse_uncomputed(source: str, values: Worksheet, formulas: Worksheet, extent: tuple[int, int]) -> None:
    """Refuse a formula that has no saved value, which would otherwise look like an empty cell."""
    height, width = extent
    sheets = (sheet.iter_rows(max_row=height, max_col=width) for sheet in (values, formulas))
    for saved_row, written_row in zip(*sheets, strict=True):
        for saved, written in zip(saved_row, written_row, strict=True):
            if written.data_type == "f" and saved.value is None and saved.data_type == "n":
                raise PamelaError(
                    f"{source}, row {saved.row}: the formula in {saved.coordinate} has no saved value.",
                    "Open the workbook in a spreadsheet program and save it, so that its formulas are computed.",
                )
