"""Caliper's region profiles: .cali files, through caliper-reader, and the formats json-split and json."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd
from caliperreader import CaliperReader
from caliperreader.readererror import ReaderError

from pamelakit.errors import PamelaError
from pamelakit.notes import Note
from pamelakit.profiles.counts import KEYS, NO_REGION, Counts, tabulate, truncation_error
from pamelakit.profiles.note_kinds import ProfileNote
from pamelakit.traces.events.table import Array

CallPath = tuple[str, ...]

_RANK = "mpi.rank"
_THREAD = "omp.thread.id"
_WORLD_SIZES = ("mpi.world.size", "jobsize")
# Caliper puts the name of each aggregation before that of the metric, as in avg#inclusive#sum#time.duration.
_TIME = re.compile(r"(avg#)?((sum|scale|inclusive|inclusive_scale|iscale)#)*time\.(inclusive\.)?duration(\.ns)?")
_TIME_ALIASES = ("time", "time (inc)")
_TIME_KEY = r'time\.duration|"time"'
_COUNTS = {
    "calls": re.compile(r"(sum#)*(rc|region)\.count|Calls"),
    "instructions": re.compile(r"(sum#)*papi\.PAPI_TOT_INS"),
    "cycles": re.compile(r"(sum#)*papi\.PAPI_TOT_CYC"),
}
_SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6, "nsec": 1e-9}
# This is all that the library and the decoding of JSON let out on a damaged file.
_DAMAGE = (ReaderError, msgspec.MsgspecError, StopIteration, LookupError, TypeError, ValueError, AttributeError)
_PROFILE_AGAIN = "Run the program with CALI_CONFIG=hatchet-region-profile,profile.mpi."


class _Contents(NamedTuple):
    """A file of any of the formats. A record's `path` is a CallPath, and `attributes` describes each of its keys."""

    records: list[dict[str, Any]]
    attributes: Mapping[str, Mapping[str, Any]]
    globals: Mapping[str, Any]


def recognises(text: str) -> bool:
    """Return whether this is a .cali stream, or JSON in one of Caliper's layouts. The start of a file is enough."""
    if re.match(r'\s*(__rec=|\{\s*"(data"\s*:\s*\[\s*\[|columns"|column_metadata"))', text):
        return True
    is_json = bool(re.match(r"\s*[\[{]", text))
    return is_json and ('"column_metadata"' in text or ('"path"' in text and bool(re.search(_TIME_KEY, text))))


def read(source: str, text: str) -> Counts:
    """Return each region's time on each rank, or a rank's mean if the file has only statistics over the ranks."""
    try:
        is_stream = text.lstrip().startswith("__rec=")
        contents = _from_stream(source, text) if is_stream else _from_json(text)
        return _counts(source, contents)
    except RecursionError:
        raise PamelaError(f"{source} is nested too deeply to be a Caliper profile.", _PROFILE_AGAIN) from None
    except _DAMAGE as error:
        message = (
            f"{source} is truncated or damaged: expected Caliper's records ({type(error).__name__}: {error!s:.100})."
        )
        raise PamelaError(message, "Copy the whole file, as Caliper wrote it.") from None


def _from_stream(source: str, text: str) -> _Contents:
    lines = [line for line in text.split("\n") if line.strip()]
    if not any(line.startswith("__rec=globals") for line in lines[-1:]):
        raise truncation_error(source, "the record of globals that ends a Caliper file")
    reader = CaliperReader()
    reader.read(lines)
    records = [record | {"path": tuple(record.get("path", ()))} for record in reader.records]
    attributes = {}
    for name in reader.attributes():
        attribute = reader.attribute(name)
        attributes[name] = {key: attribute.get(key) for key in ("attribute.alias", "attribute.unit", "time.unit")}
    return _Contents(records, attributes, reader.globals)


def _from_json(text: str) -> _Contents:
    document = msgspec.json.decode(text)
    if isinstance(document, list):
        document = {"records": document}
    if "records" not in document:
        return _from_split_json(document)
    records = []
    for record in document["records"]:
        records.append(record | {"path": tuple(filter(None, record.get("path", "").split("/")))})
    return _Contents(records, document.get("attributes", {}), document.get("globals", {}))


def _from_split_json(document: dict[str, Any]) -> _Contents:
    """Read json-split, where a cell that is not a value is a node's number, and parents precede their children."""
    paths: list[CallPath] = []
    for node in document["nodes"]:
        above = paths[node["parent"]] if "parent" in node else ()
        paths.append((*above, str(node["label"])))
    attributes = dict(zip(document["columns"], document["column_metadata"], strict=True))
    records = []
    for row in document["data"]:
        record: dict[str, Any] = {"path": ()}
        for (name, attribute), cell in zip(attributes.items(), row, strict=True):
            if cell is None:
                continue
            if attribute["is_value"]:
                record[name] = cell
            elif name == "path":
                record[name] = paths[cell]
            else:
                record[name] = paths[cell][-1]
        records.append(record)
    return _Contents(records, attributes, document)


def _counts(source: str, contents: _Contents) -> Counts:
    """Return the counts of a file's records. Its other channels, such as a time series, would count the time twice."""
    records = [record for record in contents.records if record.get("spot.channel", "regionprofile") == "regionprofile"]
    metrics = list(dict.fromkeys(name for record in records for name in record))
    stated_ranks = next((int(contents.globals[name]) for name in _WORLD_SIZES if name in contents.globals), None)
    is_mean = _RANK not in metrics and any(name.startswith("avg#") and _TIME.fullmatch(name) for name in metrics)
    metric = _time_metric(source, metrics, contents)
    if is_mean and not stated_ranks:
        raise PamelaError(f"{source} has statistics over ranks, but does not say how many there were.", _PROFILE_AGAIN)

    columns = {"time": metric}
    for column, pattern in _COUNTS.items():
        if found := next(filter(pattern.fullmatch, metrics), None):
            columns[column] = found
    by_path = _by_path(records, columns, contents.globals.get(_RANK, 0))
    unit, notes = _unit(metric, contents.attributes.get(metric, {}), by_path["time"])
    by_path["time"] *= unit
    if is_mean and stated_ranks:
        for column, name in columns.items():
            if not name.startswith("avg#"):
                by_path[column] /= stated_ranks
        by_path["location"] = f"mean of {stated_ranks} ranks"
        text = f"The file has only statistics over its {stated_ranks:,} ranks, so each figure is a rank's mean."
        notes.append(Note(ProfileNote.COMBINED, text))

    table = _by_region(by_path, is_inclusive="inc" in metric or "iscale" in metric)
    return Counts(
        "Caliper",
        tabulate(table[[]], {str(name): table[name] for name in table}),
        tuple(notes),
        ranks=stated_ranks,
        is_mean=is_mean,
        metadata={name: value for name, value in contents.globals.items() if isinstance(value, str | int | float)},
    )


def _time_metric(source: str, metrics: Iterable[str], contents: _Contents) -> str:
    """Return the metric to take times from. A sum is better than a mean, which leaves out the ranks with no visit."""
    times = []
    for name in metrics:
        alias = contents.attributes.get(name, {}).get("attribute.alias")
        if _TIME.fullmatch(name) or name in _TIME_ALIASES or alias in _TIME_ALIASES:
            times.append(name)
    if not times:
        raise PamelaError(f"{source} is a Caliper file, but has no times for its regions.", _PROFILE_AGAIN)
    return min(times, key=lambda name: (name.startswith("avg#"), "inc" in name))


def _by_path(records: list[dict[str, Any]], columns: Mapping[str, str], only_rank: object) -> pd.DataFrame:
    """Return a row for each call path on each location, with the sums of these metrics under their columns' names."""
    has_threads = any(_THREAD in record for record in records)
    sums: dict[tuple[CallPath, str], Array] = defaultdict(lambda: np.zeros(len(columns)))
    for record in records:
        location = f"rank {int(record.get(_RANK, only_rank))}"
        if has_threads:
            location += f" thread {int(record.get(_THREAD, 0))}"
        sums[record["path"], location] += [float(record.get(name, 0)) for name in columns.values()]
    values = np.array(list(sums.values()))
    if not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError("a time or a count is negative or not a number")
    table = pd.DataFrame(values, columns=list(columns))
    return table.assign(path=pd.Series([path for path, _ in sums]), location=[location for _, location in sums])


def _unit(metric: str, attribute: Mapping[str, Any], times: "pd.Series[float]") -> tuple[float, list[Note]]:
    """Return the seconds in the unit of the times, and a note if the file does not state it."""
    if stated := attribute.get("attribute.unit") or attribute.get("time.unit"):
        return _SECONDS[stated], []
    if metric.endswith(".ns") and "scale" not in metric:
        return _SECONDS["nsec"], []
    # Caliper's timer counts whole microseconds, unless it is asked for seconds.
    if metric not in _TIME_ALIASES and (times % 1 == 0).all():
        text = "The file states no unit. Its times are whole numbers, so they were read as microseconds."
        return _SECONDS["usec"], [Note(ProfileNote.ASSUMED_UNIT, text)]
    return _SECONDS["sec"], []


def _by_region(by_path: pd.DataFrame, is_inclusive: bool) -> pd.DataFrame:
    """Add up each region's call paths, with both its exclusive and its inclusive time."""
    keys = list(zip(by_path["path"], by_path["location"], strict=True))
    row_of = {key: row for row, key in enumerate(keys)}
    exclusive = by_path["time"].to_numpy(copy=True)
    inclusive = exclusive.copy()
    # Callees come first. The empty path is the time outside all regions, and is no caller.
    for row in sorted(range(len(keys)), key=lambda row: -len(keys[row][0])):
        path, location = keys[row]
        callers = (row_of.get((path[:depth], location)) for depth in range(len(path) - 1, 0, -1))
        caller = next((each for each in callers if each is not None), None)
        if caller is None:
            continue
        if is_inclusive:
            exclusive[caller] -= inclusive[row]
        else:
            inclusive[caller] += inclusive[row]
    is_recursive = [bool(path) and path[-1] in path[:-1] for path, _ in keys]
    table = by_path.drop(columns="path").assign(
        region=[path[-1] if path else NO_REGION for path, _ in keys],
        time=np.maximum(exclusive, 0),  # Rounding can leave less.
        inclusive=np.where(is_recursive, 0, inclusive),
    )
    return table.groupby(KEYS, sort=False).sum()
