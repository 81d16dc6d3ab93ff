"""The JSON of hyperfine's --export-json."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.measurements import benchmarks
from pamelakit.measurements.benchmarks import Row, free_name
from pamelakit.tables.table import Options, quote

_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e300)]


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


class _Document(msgspec.Struct):
    results: list[_Command]


def recognises(text: str) -> bool:
    return bool(re.match(r'\s*\{(?:\s*"\w+"\s*:\s*[\w".-]+,)*\s*"results"\s*:\s*\[', text))


def read(source: str, text: str, options: Options) -> pd.DataFrame:
    document = benchmarks.document(source, text, _Document, "hyperfine")
    return benchmarks.to_runs(source, list(_rows(source, document)), options)


def _rows(source: str, document: _Document) -> Iterator[Row]:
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
        point: Row = {free_name(name): value for name, value in result.parameters.items()}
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
