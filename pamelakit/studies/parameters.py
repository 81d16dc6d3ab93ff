"""Gives each run its parameters: those that the user states, and those in the runs' names and in their profiles."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd

from pamelakit._util.wording import counted, some
from pamelakit.errors import DeclinedError, PamelaError, did_you_mean
from pamelakit.language.parser import KEYWORDS
from pamelakit.measurements.formats.cubes import parameters_in
from pamelakit.studies.run import RANKS, REGION_COLUMNS, THREADS, TOTALS, Run, described
from pamelakit.studies.sources import Found

Columns = dict[str, list[float]]  # each parameter's value in each run

MOST_VARIED = 4  # Each further parameter makes the search for a law 14 times larger.
_TAKEN = frozenset([*TOTALS, *REGION_COLUMNS, *KEYWORDS, "region", "law", "share", "quantity", "error"])
_FILE_ENDING = re.compile(r"(\.(json|prv|cali|cubex|otf2|csv))?(\.gz)?$", re.IGNORECASE)
_PAIR = re.compile(r"([A-Za-z]+)=?(\d{1,15}(?:\.\d{1,15})?)")
_REPETITIONS = ("r", "rep", "repeat", "repetition", "run", "trial", "try", "seed")
# What Caliper's users call the size of a problem. Its other globals are mostly dates, results and the environment.
_SIZE = re.compile(r"n[xyz]?|.*size.*|(num_?)?(cells|zones|elements|particles|atoms)", re.IGNORECASE)
_NOT_A_SIZE = re.compile(r"mpi\..*|cali\..*|jobsize|.*(rss|resident|memory).*", re.IGNORECASE)
# Runs that nothing marks as repetitions are not such if their work differs by this factor. It is a judgement.
_UNLIKE = 1.5
_EXAMPLE = 'Write parameters={"N": [20, 30]}, with a value for each run.'


def checked_name(name: object) -> str:
    """Return the name of a parameter, or refuse one that a table or a model could not have."""
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or name in _TAKEN:
        message = f"A parameter of a study cannot be called {name!r:.60}."
        raise PamelaError(
            message, "Use a name such as N or steps, which is neither a column of the study nor a keyword."
        )
    return name


def checked_value(name: str, value: object) -> float:
    """Return a parameter's value as a positive number, which is an int if it is whole. Text may spell it."""
    number = _number(value)
    if not 0 < number < math.inf:
        message = f"{name} cannot be {value!r:.60}, since a law needs positive numbers."
        raise PamelaError(message, "If it is an option, make a separate study for each value.")
    if number.is_integer() and number < 2**53:
        return int(number)
    return number


def _number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real | str):
        return math.nan
    try:
        return float(value)
    except (ValueError, OverflowError):
        return math.nan


def with_parameters(found: Sequence[Found], given: object) -> list[Run]:
    """Return the runs with all their parameters. `given` is the user's `parameters`."""
    named = _in_names(found)
    noted = _in_metadata(found)
    stated = _stated({} if given is None else given, named | noted, len(found))
    columns = _ranks_and_threads([each.run for each in found], stated) | stated

    # A name's parameter is kept even if it follows P, as a size does in weak scaling, but not if it repeats another.
    for name, values in named.items():
        if not any(values):
            continue
        if not any(values == others for others in columns.values()) and not (stated and _follows(values, columns)):
            columns.setdefault(checked_name(name), [checked_value(name, value) for value in values])
    for name, values in noted.items():
        is_size = _SIZE.fullmatch(name) and not _NOT_A_SIZE.fullmatch(name) and min(values) > 0
        if is_size and not _follows(values, columns):
            columns.setdefault(checked_name(re.sub(r"\W", "_", name)), [checked_value(name, value) for value in values])

    for name in [name for name in columns if name != RANKS and name not in (THREADS, "N")]:
        if columns[name] == columns[RANKS] and len(set(columns[RANKS])) > 1:
            del columns[name]  # It is another name for P, such as a grid's "ranks".
    require_few(columns)
    runs = []
    for index, each in enumerate(found):
        runs.append(replace(each.run, parameters={name: values[index] for name, values in columns.items()}))
    if not stated and not named:
        _require_repetitions(runs)
    return runs


def require_few(columns: Mapping[str, Sequence[float]]) -> None:
    """Refuse a study in which too many parameters vary."""
    varied = [name for name, values in columns.items() if len(set(values)) > 1]
    if len(varied) > MOST_VARIED:
        message = f"{len(varied)} parameters vary ({some(varied)}), and the limit is {MOST_VARIED}."
        raise DeclinedError(message, "Hold some of them fixed, or screen them with pk.screen.")


def _stated(given: object, in_files: Columns, count: int) -> Columns:
    """Return the user's parameters. Each is a list, one number for all runs, or its name in the files."""
    if isinstance(given, pd.DataFrame):
        given = given.to_dict("list")
    if not isinstance(given, Mapping):
        raise PamelaError("`parameters` must map names to values.", _EXAMPLE)
    columns = {}
    for name, values in given.items():
        if isinstance(values, str):
            if values not in in_files:
                remedy = did_you_mean(values, in_files, _EXAMPLE)
                raise PamelaError(f"The runs' names and profiles have no number called {values!r}.", remedy)
            values = in_files[values]
        elif not np.iterable(values):
            values = [values] * count
        values = list(values)
        if len(values) != count:
            message = f"{name} has {counted(len(values), 'value')}, and the study has {counted(count, 'run')}."
            raise PamelaError(message, _EXAMPLE)
        columns[checked_name(name)] = [checked_value(name, value) for value in values]
    return columns


def _ranks_and_threads(runs: Sequence[Run], stated: Columns) -> Columns:
    """Return P, and the threads if they vary. Where every run has one rank, P counts its threads."""
    ranks = [run.parameters[RANKS] for run in runs]
    threads: list[float] = [run.threads for run in runs]
    for run, value in zip(runs, stated.get(RANKS, ()), strict=False):
        has_one_rank = run.parameters[RANKS] == 1
        # A profile of one process, such as gprof's, may stand for a rank of a larger run.
        if value != run.parameters[RANKS] and not (has_one_rank and (run.threads > 1 or run.source is None)):
            message = f"{run.name} has {counted(int(run.parameters[RANKS]), 'rank')}, but its P is given as {value}."
            raise PamelaError(
                message, "P counts ranks. Check the order of the values, and that the launcher is MPI's own."
            )
    if len(set(threads)) == 1 or (RANKS in stated and set(ranks) == {1}):
        return {RANKS: ranks}
    if set(ranks) == {1}:
        return {RANKS: threads}
    if any(values == threads for values in stated.values()) or _follows(threads, {RANKS: ranks} | stated):
        return {RANKS: ranks}
    return {RANKS: ranks, THREADS: threads}


def _in_names(found: Sequence[Found]) -> Columns:
    """Return the parameters in the names of the runs' files, or else in those of their folders."""
    paths = [each.path.absolute() for each in found if each.path]
    if len(paths) < len(found):
        return {}
    for names in ([_FILE_ENDING.sub("", path.name) for path in paths], [path.parent.name for path in paths]):
        if settings := parameters_in(names):
            return {name: [setting[name] for setting in settings] for name in settings[0]}
        if columns := _in_free_names(names, [each.run.parameters[RANKS] for each in found]):
            return columns
    return {}


def _in_free_names(names: list[str], ranks: list[float]) -> Columns:
    """Return the parameters in names such as run_p16_n30, which follow no convention.

    One of their numbers must be the ranks. Another counts only if it forms a grid with those, which a date or the
    number of a job does not.
    """
    pairs = [dict(_PAIR.findall(name)) for name in names]
    columns = {key: [float(each[key]) for each in pairs] for key in pairs[0] if all(key in each for each in pairs)}
    if ranks not in columns.values():
        return {}
    parameters = {}
    for key, values in columns.items():
        recurs = len(set(zip(ranks, values, strict=True))) > len(set(values))
        if recurs and not _follows(values, {RANKS: ranks}) and key.lower() not in _REPETITIONS:
            parameters[key] = values
    return parameters


def _in_metadata(found: Sequence[Found]) -> Columns:
    """Return the numbers that every run's profile notes."""
    columns = {name: [_number(each.metadata.get(name)) for each in found] for name in found[0].metadata}
    return {name: values for name, values in columns.items() if np.isfinite(values).all()}


def _follows(values: Sequence[float], columns: Columns) -> bool:
    """Return whether the values are the same wherever the known parameters are."""
    settings = list(zip(*columns.values(), strict=True))
    return len(set(zip(settings, values, strict=True))) == len(set(settings))


def _require_repetitions(runs: Sequence[Run]) -> None:
    """Refuse runs that have one setting but are too unlike, since some parameter is then missing."""
    first: dict[tuple[float, ...], Run] = {}
    for run in runs:
        other = first.setdefault(tuple(run.parameters.values()), run)
        for quantity in ("bytes", "work" if run.work >= 0 else "time"):
            least, most = sorted([getattr(run, quantity), getattr(other, quantity)])
            if most > _UNLIKE * least:
                raise PamelaError(
                    f"{other.name} and {run.name} both have {described(run.parameters)}, but differ too much in "
                    f"{quantity} to be repetitions.",
                    f"Say what differs. {_EXAMPLE} If nothing does, give N the value 1.",
                )
