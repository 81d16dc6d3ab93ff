"""What hyperfine and Google Benchmark share: typed JSON, and rows whose parameters are text."""

import re
from typing import TypeVar

import msgspec
import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.measurements.formats import strict_json
from pamelakit.tables.names import final_names, renames
from pamelakit.tables.table import ColumnChoiceError, Options, Table

NUMBER = re.compile(r"[-+]?(?:\d{1,18}|\d{0,18}\.\d{1,18})(?:[eE][-+]?\d{1,2})?")
Run = dict[str, object]  # its parameters, labels and time
_OWN_COLUMNS = ("program", "region", "time")
_T = TypeVar("_T")


def document(source: str, text: str, shape: type[_T], tool: str, keep_first: bool = False) -> _T:
    """Return a tool's JSON, checked against the shape that it should have."""
    try:
        return msgspec.convert(strict_json.parse(source, text, keep_first=keep_first), shape)
    except msgspec.ValidationError as error:
        raise PamelaError(
            f"{source} does not have the format that {tool} writes: {error}.", "Export it again."
        ) from None


def free_name(name: str, *taken: str) -> str:
    """Return a parameter's name, with underscores added until it differs from our own columns and from `taken`."""
    while name in (*taken, *_OWN_COLUMNS):
        name += "_"
    return name


def to_runs(source: str, rows: list[Run], options: Options) -> pd.DataFrame:
    """Return the runs with their parameters first, each as numbers if all its values are."""
    if not rows:
        raise PamelaError(f"{source} has no runs that finished.", "Check the benchmark's own output.")
    runs = pd.DataFrame(rows)
    last = [name for name in _OWN_COLUMNS if name in runs]
    runs = runs[[*runs.columns.drop(last), *last]]
    for name in runs.columns.drop(last):
        if all(NUMBER.fullmatch(str(cell)) for cell in runs[name].dropna()):
            runs[name] = pd.to_numeric(runs[name])
    header = Table(source, list(runs.columns), [], [])
    runs = runs.set_axis(final_names(header, renames(header, options.columns), keep_case=True), axis=1)
    if list(runs.columns).count("time") != 1:
        raise ColumnChoiceError(f"{source} has one column of times, and it is 'time'.", "Leave it out of `columns`.")
    return runs
