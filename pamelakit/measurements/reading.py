"""The two ways in, and the choice of a reader for a file."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.measurements import cubes, extrap_json, extrap_text, google_benchmark, hyperfine, traces, workbook
from pamelakit.measurements.regions import without_regions
from pamelakit.measurements.runs import from_cells, from_frame
from pamelakit.tables import delimited
from pamelakit.tables.table import SIZE_LIMIT, SIZE_REMEDY, Options
from pamelakit.tables.units import KNOWN_UNITS, fold, is_unit
from pamelakit.traces.trace import Trace


def read_measurements(
    path: str | os.PathLike[str] | Trace | Iterable[Any],
    columns: Mapping[str, str] | None = None,
    *,
    unit: str | None = None,
    decimal: str | None = None,
    sheet: str | None = None,
    metric: str | None = None,
) -> pd.DataFrame:
    """Read timed runs from CSV, TSV, columns of text, xlsx, one of Extra-P's formats, the JSON of hyperfine or
    Google Benchmark, a set of traces, or a folder of CUBE profiles.

    The result has a row for each run: its parameters, `time` in seconds, and any `machine` and `region`.
    `columns` renames the file's columns, as in `{"nodes": "P", "solve": "time"}`. The rest settle what a file leaves
    open: the `unit` of its times, its `decimal` mark, the `sheet` of a workbook, and the Extra-P `metric` to read.
    """
    options = _options({} if columns is None else columns, unit, decimal, sheet, metric)
    if traces.are_traces(path):
        _refuse_unused("A trace or a profile", options, "unit", "decimal", "sheet")
        if isinstance(path, str | os.PathLike) and cubes.are_cubes(Path(os.path.expanduser(path))):
            return cubes.read(Path(os.path.expanduser(path)), options.columns, metric)
        return traces.read(path, options.columns, metric)
    if not isinstance(path, str | os.PathLike):
        raise PamelaError(f"Measurements are read from a path, not from {type(path).__name__}.", "Name a file.")
    return _read(os.fsdecode(path), options)


def read_columns(path: str | os.PathLike[str], response: str, **hints: str | None) -> pd.DataFrame:
    """The runs of an experiment, with the response in a column of that name."""
    if unknown := hints.keys() - {"unit", "decimal", "sheet"}:
        raise PamelaError(f"There is no option {min(unknown)!r}.", "A file may need unit, decimal or sheet.")
    columns = {} if response == "time" else {response: "time"}
    options = _options(columns, hints.get("unit"), hints.get("decimal"), hints.get("sheet"), None)
    try:
        return _read(os.fsdecode(path), replace(options, response=response))
    except PamelaError as error:
        if "columns=" in error.remedy:
            raise PamelaError(error.message, "Name the measured column with response=, as its header does.") from None
        raise


def _read(source: str, options: Options) -> pd.DataFrame:
    data = _contents(source)
    if data.startswith(b"PK\x03\x04"):
        _refuse_unused(source, options, "metric")
        return workbook.read(source, data, options)
    _refuse_unused(source, options, "sheet")
    text = _text(source, data)
    if hyperfine.recognises(text) or google_benchmark.recognises(text):
        _refuse_unused(source, options, "unit", "decimal", "metric")
        return (hyperfine.read if hyperfine.recognises(text) else google_benchmark.read)(source, text, options)
    if extrap_json.recognises(text):
        return extrap_json.read(source, text, options)
    if extrap_text.recognises(text):
        return extrap_text.read(source, text, options)
    _refuse_unused(source, options, "metric")
    return from_cells(delimited.table(source, text, options.columns), options)


def as_runs(frame_or_path: Any) -> pd.DataFrame:
    """The runs in a file, in traces or in a DataFrame, checked, with `time` in seconds and no regions' times."""
    if isinstance(frame_or_path, pd.DataFrame):
        return from_frame(without_regions(frame_or_path))
    items = frame_or_path if isinstance(frame_or_path, list | tuple) and frame_or_path else [frame_or_path]
    if all(isinstance(item, str | os.PathLike | Trace) for item in items):
        return without_regions(read_measurements(frame_or_path))
    raise PamelaError(
        f"Measurements must be a DataFrame or the path of a file, not {type(frame_or_path).__name__}.",
        "Pass one like pd.DataFrame({'P': [1, 2], 'time': [8.0, 4.1]}).",
    )


def _options(
    columns: Mapping[str, str], unit: str | None, decimal: str | None, sheet: str | None, metric: str | None
) -> Options:
    if not isinstance(columns, Mapping) or not all(isinstance(x, str) and x for pair in columns.items() for x in pair):
        raise PamelaError("`columns` must map names to names.", "Write it like columns={'nodes': 'P'}.")
    for name, value in {"unit": unit, "decimal": decimal, "sheet": sheet, "metric": metric}.items():
        if not isinstance(value, str | None):
            raise PamelaError(f"`{name}` must be text, not {type(value).__name__}.", "Give it by name, in quotes.")
    if unit is not None and not is_unit(unit := fold(unit)):
        raise PamelaError(f"unit={unit!r} is not a known unit of time.", f"Use one of {KNOWN_UNITS}.")
    if decimal not in (None, ".", ","):
        raise PamelaError(f"decimal={decimal!r} is not a decimal mark.", "Use '.' or ','.")
    return Options(columns, unit, decimal, sheet, metric)


def _refuse_unused(source: str, options: Options, *names: str) -> None:
    for name in names:
        if getattr(options, name) is not None:
            raise PamelaError(f"{source} is in a format that has no {name}s.", f"Leave out {name}=.")


def _contents(source: str) -> bytes:
    try:
        path = Path(source).expanduser()
        if not path.is_file():
            problem = "is not an ordinary file" if path.exists() else "does not exist"
            raise PamelaError(f"{source} {problem}.", f"Check the path. The working folder is {Path.cwd()}.")
        if path.stat().st_size > SIZE_LIMIT:
            raise PamelaError(f"{source} is too large.", SIZE_REMEDY)
        return path.read_bytes()
    except (OSError, RuntimeError) as error:  # the second is for ~nobody
        raise PamelaError(f"{source} cannot be read: {error}.", "Check the path and its permissions.") from None


def _text(source: str, data: bytes) -> str:
    text = delimited.decoded(data)
    if re.search(r"[\x00-\x08]", text):
        raise PamelaError(
            f"{source} is a binary file, and not an xlsx workbook.",
            "Save it as CSV in UTF-8, or as xlsx with no password. The older xls format is not read.",
        )
    return text
