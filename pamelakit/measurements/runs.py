"""From a table of cells to the DataFrame of runs. Every format, and a user's own DataFrame, is checked here."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.measurements.across import labels_across
from pamelakit.measurements.cells import NOT_A_RUN, CellReader
from pamelakit.measurements.failures import finished_rows
from pamelakit.measurements.time_columns import TimeColumns, choose
from pamelakit.tables import rates
from pamelakit.tables.names import LABELS, renames
from pamelakit.tables.numbers import is_number
from pamelakit.tables.table import ColumnChoiceError, Options, Table, quote
from pamelakit.tables.units import fold

SUMMARY = re.compile(r"(?:(?:grand |sub)?totals?|sum|mean|average|avg|median|min|max|std|stdev|overall)\W*")


def from_cells(table: Table, options: Options) -> pd.DataFrame:
    """Return the runs in a table that a person may have made, whose time and whose failures must be found."""
    targets = renames(table, options.columns)
    if options.response is not None and options.response != "time":
        return _with_response(table, targets, options, options.response)
    table = table.with_rows(finished_rows(table, targets, options))
    reader = CellReader(table, targets, options, choose(table, targets, options), keep_case=bool(options.response))
    _refuse_summaries(reader)
    return _all_runs(reader)


def from_known_columns(table: Table, options: Options, time: int) -> pd.DataFrame:
    """Return the runs of a format that says where the time is. It has also chosen its names, which keep their case."""
    targets = renames(table, options.columns)
    if options.response is not None and options.response != "time":
        return _with_response(table, targets, options, options.response)
    if time not in targets and rates.period(table.header[time]):
        choice = TimeColumns([time], are_rates=True)
    else:
        choice = choose(table, {time: "time"} | targets, options)
    return _all_runs(CellReader(table, targets, options, choice, keep_case=True))


def from_frame(frame: pd.DataFrame, options: Options) -> pd.DataFrame:
    """Return a checked copy of a DataFrame, in which only the times and labels are touched."""
    if isinstance(frame.columns, pd.MultiIndex):
        raise PamelaError("The DataFrame has several levels of column names.", "Flatten them to one.")
    if frame.empty:
        raise PamelaError("The DataFrame has no runs.", "It needs a row for each run, and a 'time' column.")
    places = [f"row {label}" for label in frame.index]
    named_levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named_levels:  # as after groupby("P")
        frame = frame.reset_index(named_levels)
    table = _as_table(frame, places)
    targets = renames(table, options.columns)
    # A column called exactly "time" settles it, so that a table which has been read once is always accepted.
    if "time" in table.header and "time" not in targets.values() and not (options.rate or options.across):
        targets.setdefault(table.header.index("time"), "time")
    finished = finished_rows(table, targets, options)
    table = table.with_rows(finished)
    frame = frame.iloc[finished]
    reader = CellReader(table, targets, options, choose(table, targets, options), keep_case=True)
    others = {i: reader.column(i) if reader.names[i] in LABELS else frame.iloc[:, i] for i in reader.others}
    runs = _with_times(reader, others)
    names_that_are_not_text = {str(name): name for name in frame.columns if not isinstance(name, str)}
    return runs.rename(columns=names_that_are_not_text).set_axis(frame.index[runs.index])


def _as_table(frame: pd.DataFrame, places: list[str]) -> Table:
    header = [str(name) for name in frame.columns]
    if header.count("time") > 1:
        raise PamelaError("The DataFrame has more than one column called 'time'.", "Rename or drop one of them.")
    values = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    rows = [[_as_cell(value) for value in row] for row in values]
    return Table("The DataFrame", header, rows, places, point_is_decimal=True)


def _as_cell(value: object) -> object:
    """Return a number or a duration as it is, and anything else as text."""
    if isinstance(value, timedelta) or (not isinstance(value, str) and is_number(value)):
        return value
    return str(value).strip()


def _with_response(table: Table, targets: Mapping[int, str], options: Options, response: str) -> pd.DataFrame:
    """Return the runs of an experiment whose response is not a time. `targets` has only the response's column."""
    reader = CellReader(table, {}, options, TimeColumns([]), keep_case=True)
    reader.times = list(targets)
    reader.others = [i for i in reader.others if i not in targets]
    _refuse_summaries(reader)
    columns = {reader.names[i]: reader.column(i) for i in reader.others}
    columns[response] = reader.column(reader.times[0])
    return pd.DataFrame(columns)


def _refuse_summaries(reader: CellReader) -> None:
    """Refuse a total that would pass for a run. A label that several rows share names a program, such as 'sum'."""
    table = reader.table
    firsts = [_first_filled(row, reader.others) for row in table.rows]
    uses = Counter(firsts)
    for row, first in enumerate(firsts):
        if first is None:
            if len(uses) > 1:
                raise table.error(row, "this row has only a time, so it looks like a total.", NOT_A_RUN)
            continue
        column, text = first
        if uses[first] == 1 and reader.names[column] != "region" and SUMMARY.fullmatch(fold(text)):
            raise table.error(row, f"{quote(text)} looks like a summary of other rows.", NOT_A_RUN)


def _first_filled(row: Sequence[object], columns: list[int]) -> tuple[int, str] | None:
    """Return the position and the text of a row's first value in these columns."""
    for i in columns:
        if row[i] != "":
            return i, str(row[i])
    return None


def _all_runs(reader: CellReader) -> pd.DataFrame:
    return _with_times(reader, {i: reader.column(i) for i in reader.others}).reset_index(drop=True)


def _with_times(reader: CellReader, others: Mapping[int, "pd.Series[Any]"]) -> pd.DataFrame:
    """Return the other columns, which are keyed by position, with the times among them.

    Times that stand side by side become rows, so the index says which of the table's rows each run came from.
    """
    across = reader.options.across
    rows: list[int] = []
    times: list[float] = []
    sources: list[int] = []  # which of the columns of times each run came from
    for row, repeats in enumerate(zip(*map(reader.seconds, reader.times), strict=True)):
        if not across and all(time is None for time in repeats):
            raise reader.table.error(row, "the time is missing.", NOT_A_RUN)
        for source, time in enumerate(repeats):
            if time is not None:
                rows.append(row)
                times.append(time)
                sources.append(source)
    columns = {i: column.iloc[rows] for i, column in others.items()}
    columns[reader.times[0]] = pd.Series(times)
    runs = pd.DataFrame({reader.names[i]: columns[i].reset_index(drop=True) for i in sorted(columns)})
    if across:
        _insert_labels(runs, reader, across, sources)
    return runs.set_axis(rows)


def _insert_labels(runs: pd.DataFrame, reader: CellReader, across: str, sources: list[int]) -> None:
    """Put a column before the time that says which of the columns of times each run came from."""
    if across.lower() in LABELS:
        across = across.lower()
    if across in runs:
        raise ColumnChoiceError(f"{reader.table.source} has a column {across!r} already.", "Give across= another name.")
    labels = labels_across([reader.table.header[i] for i in reader.times], across)
    runs.insert(list(runs).index("time"), across, [labels[source] for source in sources])
