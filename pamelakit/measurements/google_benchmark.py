"""The JSON of Google Benchmark."""

import math
import re
import warnings
from collections.abc import Iterator
from typing import Any, Literal

import msgspec
import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.measurements import benchmarks
from pamelakit.measurements.benchmarks import NUMBER, Row, free_name
from pamelakit.tables.table import Options, listed, quote
from pamelakit.tables.units import SECONDS

_HOW_IT_RAN = re.compile(r"(?:iterations|repeats|min_time|min_warmup_time|threads):.*|(?:real|manual|process)_time")


class _Benchmark(msgspec.Struct):
    name: str
    run_name: str = ""
    run_type: str = ""
    aggregate_name: str = ""
    threads: int | None = None
    real_time: float | None = None
    time_unit: Literal["ns", "us", "ms", "s"] = "ns"
    error_occurred: bool = False
    skipped: bool = False


class _Document(msgspec.Struct):
    benchmarks: list[_Benchmark]
    context: dict[str, Any] = {}


def recognises(text: str) -> bool:
    return bool(re.match(r'\s*\{\s*"(?:context"\s*:\s*\{|benchmarks"\s*:\s*\[)', text))


def read(source: str, text: str, options: Options) -> pd.DataFrame:
    rows = list(_rows(source, benchmarks.document(source, text, _Document, "Google Benchmark")))
    if "threads:" not in text and all(row["threads"] == 1 for row in rows):  # nobody set them
        for row in rows:
            del row["threads"]
    return benchmarks.to_runs(source, rows, options)


def _rows(source: str, document: _Document) -> Iterator[Row]:
    for each in document.benchmarks:
        if not each.run_type and (old := re.fullmatch(r"(.*)_(mean|median|stddev|BigO|RMS)", each.name)):
            each.run_name, each.aggregate_name = old.groups()
        each.run_name = each.run_name or each.name
    if failed := [each.run_name for each in document.benchmarks if each.error_occurred or each.skipped]:
        _warn(f"{source}: benchmarks that failed or were skipped are left out: {listed(list(dict.fromkeys(failed)))}.")
    finished = [each for each in document.benchmarks if not (each.error_occurred or each.skipped)]
    repeated = {each.run_name for each in finished if not each.aggregate_name}
    kept = [each for each in finished if each.aggregate_name == ("" if each.run_name in repeated else "mean")]
    if any(each.aggregate_name for each in kept):
        _warn(f"{source} has only the means of some benchmarks' repeats, so their spread is not known.")
    version = [int(part) for part in re.findall(r"\d{1,9}", str(document.context.get("library_version", "")))]
    if version[:2] < [1, 9] and any((each.threads or 1) > 1 for each in kept):
        _warn(
            f"{source} seems to be from Google Benchmark before 1.9, which divides the time of an iteration by the "
            "number of threads. For the time that passed, multiply 'time' by 'threads'."
        )
    for each in kept:
        if each.real_time is None or not 0 <= each.real_time < math.inf:
            raise PamelaError(f"{source}: expected the 'real_time' of {quote(each.name)}.", "Run it again.")
        yield _point(each) | {"time": each.real_time * float(SECONDS[each.time_unit])}


def _point(benchmark: _Benchmark) -> Row:
    """'Fixture/sort/n:8/2/threads:4' is the region 'Fixture/sort', with n, arg2 and threads."""
    family, *parts = benchmark.run_name.split("/")
    point: Row = {}
    for part in (part for part in parts if not _HOW_IT_RAN.fullmatch(part)):
        name, _, value = part.rpartition(":")
        if NUMBER.fullmatch(value):
            point[free_name(name or f"arg{len(point) + 1}", *point, "threads")] = value
        else:
            family += f"/{part}"
    named = re.search(r"/threads:(\d{1,9})", benchmark.run_name)
    return point | {"threads": int(named[1]) if named else benchmark.threads or 1, "region": family}


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=5)
