"""hyperfine's exports. JSON has every run, and the others have each command's mean."""

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.measurements.formats import benchmarks, hyperfine_tables
from pamelakit.measurements.formats.benchmarks import Run, free_name
from pamelakit.tables import hints
from pamelakit.tables.table import OptionError, Options, quote

_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e300)]
_TEMPLATES_TRIED = 10  # for each series. The last commands have the largest values, which least often occur by chance.


class _Time(msgspec.Struct):
    """A time as version 2 writes it."""

    value: _Seconds
    unit: Literal["second"] = "second"


class _Measurement(msgspec.Struct):
    """One timed run as version 2 writes it."""

    time_wall_clock: _Time
    exit_code: int | None = 0


class _Command(msgspec.Struct):
    """The result of one command at one value of each parameter, in any version."""

    command: str
    measurements: list[_Measurement] = []  # from version 2 on, in place of the times and exit codes
    times: list[_Seconds] = []
    mean: _Seconds | None = None
    exit_codes: list[int | None] = []
    parameters: dict[str, Any] = {}
    parameter: str | float | None = None  # in old versions


class _Document(msgspec.Struct):
    """What --export-json writes."""

    results: list[_Command]


def recognises(text: str) -> bool:
    """Return whether the text is any of hyperfine's exports."""
    return _is_json(text) or hyperfine_tables.recognises(text)


def _is_json(text: str) -> bool:
    return bool(re.match(r'\s*\{(?:\s*"\w+"\s*:\s*[\w".-]+,)*\s*"results"\s*:\s*\[', text))


def read(source: str, text: str, options: Options) -> pd.DataFrame:
    """Return a row for each timed run in JSON, and for each mean in the other formats."""
    if _is_json(text):
        results = benchmarks.document(source, text, _Document, "hyperfine").results
    else:
        means = hyperfine_tables.means(source, text)
        results = [_Command(each.command, mean=each.seconds, parameters=each.parameters) for each in means]
    return benchmarks.to_runs(source, list(_runs(source, results, options)), options)


def _runs(source: str, results: list[_Command], options: Options) -> Iterator[Run]:
    """Yield each timed run with its parameters, and with its program if there are several."""
    for result in results:
        _unify_versions(result)
    programs = _programs(results)
    has_several_programs = len(set(programs)) > 1
    for result, program in zip(results, programs, strict=True):
        point: Run = {free_name(name): value for name, value in result.parameters.items()}
        if has_several_programs:
            point["program"] = program
        for time in _times(source, result, options):
            yield point | {"time": time}


def _unify_versions(result: _Command) -> None:
    """Put a result's parameters, as text, and its times and exit codes where version 1 has them."""
    if result.parameter is not None:
        result.parameters["parameter"] = result.parameter
    for name, value in result.parameters.items():
        if isinstance(value, dict):
            value = value.get("value")
        result.parameters[name] = str(value)
    result.times += [run.time_wall_clock.value for run in result.measurements]
    result.exit_codes += [run.exit_code for run in result.measurements]


def _times(source: str, result: _Command, options: Options) -> list[float]:
    """Return the times of a command's runs that finished. One that a signal killed has no exit code."""
    times = result.times
    if not times:
        if result.mean is None:
            raise PamelaError(f"{source}: expected the 'times' of {quote(result.command)}.", "Use --export-json.")
        times = [result.mean]
    if all(code == 0 for code in result.exit_codes):
        return times
    message = f"{source}: a run of {quote(result.command)} failed, so its time is not the program's."
    if not options.skips_failed:
        raise OptionError(message, "Time it again without --ignore-failure, or pass failed='skip'.", hint=hints.FAILED)
    warnings.warn(f"{message} It is left out.", stacklevel=7)
    if len(result.times) != len(result.exit_codes):  # Nothing says which of them failed.
        return []
    return [time for time, code in zip(times, result.exit_codes, strict=True) if code == 0]


def _programs(results: list[_Command]) -> list[str]:
    """Return each result's command as it was typed. The file has it only with the parameters filled in.

    hyperfine runs the commands in turn at each point, so the n-th results of the points are one series. The command
    of --reference runs once, and has no parameters.
    """
    seen_at_point: Counter[object] = Counter()
    keys = []
    series = defaultdict(list)
    for result in results:
        point = tuple(result.parameters.items())
        key = (tuple(result.parameters), seen_at_point[point])
        seen_at_point[point] += 1
        keys.append(key)
        series[key].append(result)
    names = {}
    uses: Counter[tuple[str, int]] = Counter()
    for number, (key, members) in enumerate(series.items(), 1):
        name = _template(members) or f"command {number}"
        likeness = (name, len(members))
        uses[likeness] += 1
        if uses[likeness] > 1:  # A command that is given twice differs in something else, such as its --prepare.
            name += f" ({uses[likeness]})"
        names[key] = name
    return [names[key] for key in keys]


def _template(series: list[_Command]) -> str:
    """Return a command with placeholders such as {P} that gives every command of the series, or an empty string."""
    for example in series[-_TEMPLATES_TRIED:]:
        guess = example.command
        for name, value in example.parameters.items():
            if value:
                guess = guess.replace(value, f"{{{name}}}")
        if all(_filled_in(guess, each.parameters) == each.command for each in series):
            return guess
    return ""


def _filled_in(template: str, parameters: dict[str, str]) -> str:
    for name, value in parameters.items():
        template = template.replace(f"{{{name}}}", value)
    return template
