"""The JSON of hyperfine and of Google Benchmark."""

import math
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.measurements.extrap_json import _parse
from pamelakit.tables.names import final_names, renames
from pamelakit.tables.table import Options, Table, listed, quote
from pamelakit.tables.units import SECONDS

_T = TypeVar("_T")
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e300)]
_Row = dict[str, object]
_SIGNS = {
    "hyperfine": re.compile(r'\s*\{(?:\s*"\w+"\s*:\s*[\w".-]+,)*\s*"results"\s*:\s*\['),
    "Google Benchmark": re.compile(r'\s*\{\s*"(?:context"\s*:\s*\{|benchmarks"\s*:\s*\[)'),
}
_HOW_IT_RAN = re.compile(r"(?:iterations|repeats|min_time|min_warmup_time|threads):.*|(?:real|manual|process)_time")
_NUMBER = re.compile(r"[-+]?(?:\d{1,18}|\d{0,18}\.\d{1,18})(?:[eE][-+]?\d{1,2})?")


class _Time(msgspec.Struct):
    value: _Seconds
    unit: Literal["second"] = "second"


class _Run(msgspec.Struct):
    time_wall_clock: _Time
    exit_code: int | None = 0


class _Command(msgspec.Struct):
    command: str
    measurements: list[_Run] = []  # from version 2 on, in place of the times and exit codes
    times: list[_Seconds] = []
    mean: _Seconds | None = None
    exit_codes: list[int | None] = []
    parameters: dict[str, Any] = {}
    parameter: str | float | None = None  # in old versions


class _Hyperfine(msgspec.Struct):
    results: list[_Command]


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


class _GoogleBenchmark(msgspec.Struct):
    benchmarks: list[_Benchmark]
    context: dict[str, Any] = {}


def tool_of(text: str) -> str | None:
    return next((tool for tool, sign in _SIGNS.items() if sign.match(text)), None)


def read(source: str, text: str, options: Options) -> pd.DataFrame:
    if tool_of(text) == "hyperfine":
        rows = list(_hyperfine(source, _document(source, text, _Hyperfine)))
    else:
        rows = list(_google_benchmark(source, _document(source, text, _GoogleBenchmark)))
    if not rows:
        raise PamelaError(f"{source} has no runs that finished.", "Check the benchmark's own output.")
    runs = pd.DataFrame(rows)
    last = [name for name in ("program", "region", "time") if name in runs]
    runs = runs[[*runs.columns.drop(last), *last]]
    for name in runs.columns.drop(last):
        if all(_NUMBER.fullmatch(str(cell)) for cell in runs[name].dropna()):
            runs[name] = pd.to_numeric(runs[name])
    if "threads" in runs and tool_of(text) != "hyperfine" and (runs["threads"] == 1).all() and "threads:" not in text:
        runs = runs.drop(columns="threads")
    header = Table(source, list(runs.columns), [], [])
    runs = runs.set_axis(final_names(header, renames(header, options.columns), keep_case=True), axis=1)
    if list(runs.columns).count("time") != 1:
        raise PamelaError(f"{source} has one column of times, and it is 'time'.", "Leave it out of `columns`.")
    return runs


def _document(source: str, text: str, shape: type[_T]) -> _T:
    try:
        return msgspec.convert(_parse(source, text), shape)
    except msgspec.ValidationError as error:
        raise PamelaError(f"{source} is not as {tool_of(text)} writes it: {error}.", "Export it again.") from None


def _free(name: str, taken: _Row) -> str:
    """A parameter's name, kept apart from our own columns."""
    while name in taken or name in ("time", "region", "program"):
        name += "_"
    return name


def _hyperfine(source: str, document: _Hyperfine) -> Iterator[_Row]:
    for result in document.results:
        given = result.parameters | ({} if result.parameter is None else {"parameter": result.parameter})
        result.parameters = {name: str(x.get("value") if isinstance(x, dict) else x) for name, x in given.items()}
        result.times += [run.time_wall_clock.value for run in result.measurements]
        result.exit_codes += [run.exit_code for run in result.measurements]
    programs = _programs(document.results)
    for result, program in zip(document.results, programs, strict=True):
        if any(code != 0 for code in result.exit_codes):
            raise PamelaError(
                f"{source}: a run of {quote(result.command)} failed, so its time is not the program's.",
                "Time it again without --ignore-failure.",
            )
        times = result.times or ([] if result.mean is None else [result.mean])
        if not times:
            raise PamelaError(f"{source}: expected the 'times' of {quote(result.command)}.", "Use --export-json.")
        point: _Row = {_free(name, {}): value for name, value in result.parameters.items()}
        point |= {"program": program} if len(set(programs)) > 1 else {}
        yield from (point | {"time": time} for time in times)


def _programs(results: list[_Command]) -> list[str]:
    """For each result, its command as it was typed. The file has it only with the parameters filled in."""
    at_point: dict[object, int] = defaultdict(int)
    ranks, series = [], defaultdict(list)
    for result in results:
        ranks.append(at_point[point := tuple(result.parameters.items())])
        at_point[point] += 1
        series[ranks[-1]].append(result)

    def swapped(text: str, pairs: Iterator[tuple[str, str]]) -> str:
        for old, new in pairs:
            text = text.replace(old, new) if old else text
        return text

    def template(rank: int) -> str:
        for example in series[rank][-10:]:
            guess = swapped(example.command, ((value, f"{{{key}}}") for key, value in example.parameters.items()))
            if all(
                swapped(guess, ((f"{{{key}}}", value) for key, value in each.parameters.items())) == each.command
                for each in series[rank]
            ):
                return guess
        return f"command {rank + 1}"

    templates = {rank: template(rank) for rank in series}
    return [templates[rank] for rank in ranks]


def _google_benchmark(source: str, document: _GoogleBenchmark) -> Iterator[_Row]:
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


def _point(benchmark: _Benchmark) -> _Row:
    """'Fixture/sort/n:8/2/threads:4' is the region 'Fixture/sort', with n, arg2 and threads."""
    family, *parts = benchmark.run_name.split("/")
    point: _Row = {}
    for part in (part for part in parts if not _HOW_IT_RAN.fullmatch(part)):
        name, _, value = part.rpartition(":")
        if _NUMBER.fullmatch(value):
            point[_free(name or f"arg{len(point) + 1}", point | {"threads": 1})] = value
        else:
            family += f"/{part}"
    named = re.search(r"/threads:(\d{1,9})", benchmark.run_name)
    return point | {"threads": int(named[1]) if named else benchmark.threads or 1, "region": family}


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=5)
