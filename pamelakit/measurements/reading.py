"""The ways into the package, and the choice of a reader for a file."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from pamelakit._util.paths import PathName, checked_path
from pamelakit.errors import PamelaError
from pamelakit.measurements.formats import (
    cubes,
    extrap_json,
    extrap_text,
    google_benchmark,
    hyperfine,
    sacct,
    traces,
    workbook,
)
from pamelakit.measurements.regions import without_regions
from pamelakit.measurements.runs import from_cells, from_frame
from pamelakit.measurements.windows import Window, checked_window
from pamelakit.tables import delimited
from pamelakit.tables.table import SIZE_LIMIT, SIZE_REMEDY, ColumnChoiceError, OptionError, Options
from pamelakit.tables.units import KNOWN_UNITS, fold, is_unit
from pamelakit.traces.events.table import EventTable

PlainRuns: TypeAlias = pd.DataFrame | PathName | EventTable | Sequence[PathName | EventTable]

ZIP_MAGIC = b"PK\x03\x04"
_GZIP_MAGIC = b"\x1f\x8b"


def read_runs(source: object, options: Options, window: Window = None) -> pd.DataFrame:
    """Return the runs in a file, a DataFrame, traces or CUBE profiles. This does `pk.read_measurements`'s work."""
    window = checked_window(window)
    if traces.are_traces(source):
        _refuse_unused("A trace or a profile", options, "unit", "decimal", "sheet", "rate", "across")
        if isinstance(source, str | os.PathLike) and cubes.are_cubes(_path(source)):
            return cubes.read(_path(source), options.columns, options.metric, window)
        return traces.read(source, options, window)
    if window is not None:
        raise PamelaError("Only traces have a window, and this is a table of runs.", "Leave out window=.")
    if isinstance(source, pd.DataFrame):
        _refuse_unused("The DataFrame", options, "sheet", "metric")
        return from_frame(sacct.without_steps(source), options)
    if not isinstance(source, str | os.PathLike):
        raise PamelaError(f"Measurements are read from a path, not from {type(source).__name__}.", "Name a file.")
    return _read_file(os.fsdecode(source), options)


def as_runs(measured: PlainRuns, keep_regions: bool = False) -> pd.DataFrame:
    """Return the runs in a file, in traces or in a DataFrame, checked, with `time` in seconds.

    The regions' times are left out, unless `keep_regions` is true and a column is called just `time`.
    Traces are given as EventTables. `pamelakit.api.measurements.plain_runs` makes those of what a user gave.
    """
    items: Sequence[object] = [measured]
    if isinstance(measured, list | tuple) and measured:
        items = measured
    try:
        if isinstance(measured, pd.DataFrame):
            runs = read_runs(measured if keep_regions and "time" in measured else without_regions(measured), Options())
            runs.attrs = dict(measured.attrs) if keep_regions else runs.attrs
            return runs
        if all(isinstance(item, str | os.PathLike | EventTable) for item in items):
            runs = read_runs(measured, Options())
            return runs if keep_regions else without_regions(runs)
    except OptionError as error:
        remedy = f"{error.remedy} Give such arguments to pk.read_measurements, and pass its result here."
        raise PamelaError(error.message, remedy) from None
    raise PamelaError(
        f"Measurements must be a DataFrame or the path of a file, not {type(measured).__name__}.",
        "Pass one like pd.DataFrame({'P': [1, 2], 'time': [8.0, 4.1]}).",
    )


def read_columns(path: PathName, response: str, **hints: str | None) -> pd.DataFrame:
    """Return the runs of an experiment, with the response in a column of that name."""
    unknown = hints.keys() - {"unit", "decimal", "sheet", "failed"}
    if unknown:
        raise PamelaError(f"There is no option {min(unknown)!r}.", "A file may need unit, decimal, sheet or failed.")
    columns = {}
    if response != "time":
        columns[response] = "time"
    options = checked_options(columns, **hints)
    try:
        return _read_file(os.fsdecode(path), replace(options, response=response))
    except ColumnChoiceError as error:
        raise PamelaError(error.message, "Name the measured column with response=, as its header does.") from None


def checked_options(columns: Mapping[str, str] | None, **hints: str | None) -> Options:
    """Return what the user said about a file, or refuse what cannot be meant."""
    if columns is None:
        columns = {}
    if not isinstance(columns, Mapping) or not all(map(_is_a_name, [*columns.keys(), *columns.values()])):
        raise PamelaError("`columns` must map names to names.", "Write it like columns={'nodes': 'P'}.")
    for name, value in hints.items():
        if not isinstance(value, str | None):
            raise PamelaError(f"`{name}` must be text, not {type(value).__name__}.", "Give it by name, in quotes.")
    options = Options(columns, **hints)
    if options.unit is not None:
        unit = fold(options.unit)
        if not is_unit(unit):
            raise PamelaError(f"unit={unit!r} is not a known unit of time.", f"Use one of {KNOWN_UNITS}.")
        options = replace(options, unit=unit)
    if options.decimal not in (None, ".", ","):
        raise PamelaError(f"decimal={options.decimal!r} is not a decimal mark.", "Use '.' or ','.")
    if options.failed not in (None, "skip"):
        raise PamelaError(f"`failed` cannot be {options.failed!r}.", "To leave those runs out, pass failed='skip'.")
    if options.across is not None and options.across.strip().lower() in ("", "time"):
        raise PamelaError(f"`across` cannot be {options.across!r}.", "Name what differs, as in across='machine'.")
    return options


def _is_a_name(value: object) -> bool:
    return isinstance(value, str) and value != ""


def _read_file(source: str, options: Options) -> pd.DataFrame:
    """Read a file with the reader that recognises its contents. Any other text is taken for a delimited table."""
    data = _contents(source)
    if data.startswith(ZIP_MAGIC):
        _refuse_unused(source, options, "metric")
        return workbook.read(source, data, options)
    _refuse_unused(source, options, "sheet")
    text = _text(source, data)
    for tool in (hyperfine, google_benchmark):
        if tool.recognises(text):
            _refuse_unused(source, options, "unit", "decimal", "metric", "rate", "across")
            return tool.read(source, text, options)  # type: ignore[no-any-return]
    for extrap in (extrap_json, extrap_text):
        if extrap.recognises(text):
            _refuse_unused(source, options, "across")
            return extrap.read(source, text, options)  # type: ignore[no-any-return]
    _refuse_unused(source, options, "metric")
    if sacct.recognises(text):
        return sacct.read(source, text, options)
    return from_cells(delimited.table(source, text, options.columns), options)


def _refuse_unused(source: str, options: Options, *names: str) -> None:
    """Refuse these options if they were given, since the format would silently ignore them."""
    for name in names:
        if getattr(options, name) is not None:
            lacking = "columns of times" if name == "across" else f"{name}s"
            raise PamelaError(f"{source} is in a format that has no {lacking}.", f"Leave out {name}=.")


def _path(source: PathName) -> Path:
    return checked_path(source, "Measurements are read from a path", "Name a file.")


def _contents(source: str) -> bytes:
    """Return the bytes of an ordinary file that is within the limit of size."""
    path = _path(source)
    try:
        if not path.is_file():
            problem = "is not an ordinary file" if path.exists() else "does not exist"
            raise PamelaError(f"{source} {problem}.", f"Check the path. The working folder is {Path.cwd()}.")
        if path.stat().st_size > SIZE_LIMIT:
            raise PamelaError(f"{source} is too large.", SIZE_REMEDY)
        return path.read_bytes()
    except OSError as error:
        raise PamelaError(f"{source} cannot be read: {error}.", "Check the path and its permissions.") from None


def _text(source: str, data: bytes) -> str:
    """Return a file's text, or refuse a packed or binary file."""
    if data.startswith(_GZIP_MAGIC):
        raise PamelaError(f"{source} is packed with gzip, and is not a trace.", "Unpack a table of runs with gunzip.")
    text = delimited.decoded(data)
    if re.search(r"[\x00-\x08]", text):
        raise PamelaError(
            f"{source} is a binary file, and not an xlsx workbook.",
            "Save it as CSV in UTF-8, or as xlsx with no password. The older xls format is not read.",
        )
    return text
