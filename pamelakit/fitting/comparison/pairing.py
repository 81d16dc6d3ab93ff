"""Finds the columns that say what was run, and so which runs before are like which runs after."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pamelakit._util.wording import counted, some
from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.fitting import column_names as names
from pamelakit.fitting.column_names import Role
from pamelakit.fitting.comparison.note_kinds import ComparisonNote
from pamelakit.fitting.comparison.sides import COUNTED_BY_A_STUDY
from pamelakit.fitting.lurking import codes, follows
from pamelakit.notes import Note
from pamelakit.prediction.points import Array

# A judgement: a column that is not named like a setting is one if this share of the runs have a value that the other
# side has too. Measured quantities seldom repeat so well.
_LEAST_OVERLAP = 0.5
_PROCESS_COUNTS = (names.WORKERS, names.RANKS, names.NODES, names.CORES)
_PLAIN_COUNT = re.compile("p")
_KINDS = (names.RANKS, names.NODES, names.CORES, names.THREADS, names.RANKS_PER_NODE, names.STEPS)
_ONE_SIZE = re.compile("n|(?:problem )?size")
_SYNONYMS = (
    *([kind] for kind in (*_KINDS, _ONE_SIZE)),
    *([_PLAIN_COUNT, kind] for kind in (names.RANKS, names.NODES, names.CORES)),
)


class Pairs(NamedTuple):
    """The cells: the combinations of settings that were run on both sides."""

    cells: pd.DataFrame  # a row for each
    before: Array  # each run's cell, or -1 if the other side has no run like it
    after: Array
    processors: str | None  # the column that counts processors, if it varies
    notes: list[Note]


def paired(before: pd.DataFrame, after: pd.DataFrame, on: Sequence[str] | None) -> Pairs:
    """Return the cells of two tables of settings. Runs are alike if they agree in the columns `on`."""
    before = _comparable(before)
    after = _spelt_alike(_comparable(after), before)
    notes: list[Note] = []
    after = _named_alike(after, before, notes)
    if on is None:
        _require_one_way_to_count(before, after)
        keys = _keys(before, after, notes)
    else:
        keys = [_shared_column(name, before, after) for name in dict.fromkeys(on)]

    both = pd.concat([before[keys], after[keys]], ignore_index=True)
    numbers = codes(both, keys)
    shared = np.intersect1d(numbers[: len(before)], numbers[len(before) :])
    if not len(shared):
        raise _nothing_alike(before, after, keys)
    cells = both.groupby(numbers).head(1).set_axis(pd.unique(numbers)).loc[shared].infer_objects()
    ordered = [
        key for key in keys if pd.api.types.is_numeric_dtype(cells[key]) or pd.api.types.is_string_dtype(cells[key])
    ]
    cells = cells.sort_values(ordered[::-1], kind="stable")
    places = cells.index.get_indexer(pd.Index(numbers))
    if (places < 0).any():
        notes.append(_note_on_unpaired_runs(both[places < 0]))
    counts = [key for key in keys if names.counts_parallelism(key) and _is_a_scale(cells[key])]
    cells = cells.reset_index(drop=True)
    return Pairs(cells, places[: len(before)], places[len(before) :], next(iter(counts), None), notes)


def _comparable(settings: pd.DataFrame) -> pd.DataFrame:
    """Return the table with names as text, and with one spelling for 8, 8.0 and "8"."""

    def plain(value: object) -> object:
        if isinstance(value, str):
            value = value.strip()
            return int(value) if value.isdecimal() and len(value) < 19 else value
        if isinstance(value, float | np.floating) and np.isfinite(value):
            return int(value) if float(value).is_integer() else float(f"{value:.12g}")
        return value

    columns = {
        str(name): pd.Series([plain(each) for each in column], dtype=object) for name, column in settings.items()
    }
    return pd.DataFrame(columns, index=range(len(settings)))


def _spelt_alike(after: pd.DataFrame, before: pd.DataFrame) -> pd.DataFrame:
    """Return the table with the other's spelling for each name, and each machine, that differs only in letter case."""
    spellings = {name.casefold(): name for name in before.columns if name not in after}
    after = after.rename(
        columns={name: spellings.pop(name.casefold(), name) for name in after.columns if name not in before}
    )
    if "machine" in before and "machine" in after:
        machines = {str(name).casefold(): name for name in before["machine"]}
        after["machine"] = [machines.get(str(name).casefold(), name) for name in after["machine"]]
    return after


def _named_alike(after: pd.DataFrame, before: pd.DataFrame, notes: list[Note]) -> pd.DataFrame:
    """Return the table with the other's name for a setting that the two call differently, as `np` and `ranks`."""
    for patterns in _SYNONYMS:
        old = [name for name in _named_like(patterns, before) if name not in after]
        new = [name for name in _named_like(patterns, after) if name not in before]
        if len(old) != 1 or len(new) != 1:
            continue
        # P may count anything, so it stands for another count only if the two have the same values.
        is_one_kind = len(patterns) == 1
        if is_one_kind or set(before[old[0]]) == set(after[new[0]]):
            after = after.rename(columns={new[0]: old[0]})
            text = f"{old[0]!r} before and {new[0]!r} after are treated as the same setting."
            notes.append(Note(ComparisonNote.SIDES_DIFFER, text, about=[old[0]]))
    return after


def _named_like(patterns: Sequence[re.Pattern[str]], runs: pd.DataFrame) -> list[str]:
    return [name for name in runs.columns if any(names.matches(pattern, name) for pattern in patterns)]


def _require_one_way_to_count(before: pd.DataFrame, after: pd.DataFrame) -> None:
    """Refuse sides that count their processors in different ways, as with nodes on one and ranks on the other."""
    old = _named_like(_PROCESS_COUNTS, before)
    new = _named_like(_PROCESS_COUNTS, after)
    if old and new and set(old).isdisjoint(new):
        raise PamelaError(
            f"The runs before have {old[0]!r} and those after have {new[0]!r}, so it is unclear how to pair them.",
            "Give both sides a column with the same name and the same meaning.",
        )


def _shared_column(name: str, before: pd.DataFrame, after: pd.DataFrame) -> str:
    shared = [column for column in before.columns if column in after]
    if name not in shared:
        remedy = did_you_mean(str(name), shared, f"Both have: {', '.join(shared) or 'nothing but the time'}.")
        raise PamelaError(f"The two sides do not both have a column {name!r}.", remedy)
    return name


def _keys(before: pd.DataFrame, after: pd.DataFrame, notes: list[Note]) -> list[str]:
    """Return the columns in which two runs must agree, with the count of processes first."""
    columns = sorted(dict.fromkeys([*before, *after]), key=_precedence)
    if set(columns) >= set(COUNTED_BY_A_STUDY):  # `bytes` would otherwise pass for a setting.
        columns = [name for name in columns if name not in COUNTED_BY_A_STUDY]
    keys: list[str] = []
    for name in columns:
        if name not in before or name not in after:
            _require_steady(name, before if name in before else after, keys)
        elif _is_a_key(name, before, after, keys, notes):
            keys.append(name)
    return keys


def _precedence(name: str) -> tuple[bool, ...]:
    is_a_count = [names.matches(pattern, name) for pattern in _PROCESS_COUNTS]
    return tuple(not each for each in (*is_a_count, name == "machine", _role(name) is Role.SETTING))


def _role(name: str) -> Role:
    if name in ("machine", "region", "program", "command", "name"):
        return Role.SETTING
    return names.role_of(name)


def _require_steady(name: str, runs: pd.DataFrame, keys: list[str]) -> None:
    """Refuse a setting that varies by itself on one side, and that the other side does not state."""
    if _role(name) is Role.SETTING and not follows(runs, name, keys):
        remedy = "Give the other side that column too, or keep one value of it."
        if keys or not names.counts_parallelism(name):  # Runs of all sizes are never repeats of each other.
            remedy += f" If it does not matter, pass on={keys}."
        raise PamelaError(f"Only one side has the column {name!r}, so it is unclear how to pair the runs.", remedy)


def _is_a_key(name: str, before: pd.DataFrame, after: pd.DataFrame, keys: list[str], notes: list[Note]) -> bool:
    old = before[name].map(str)
    new = after[name].map(str)
    role = _role(name)
    if role is Role.COUNTER:
        return False
    is_first_count = not keys and any(names.matches(pattern, name) for pattern in _PROCESS_COUNTS)
    if is_first_count or names.matches(names.PROBLEM_SIZE, name) or names.matches(names.STEPS, name):
        return True
    is_derived = follows(before, name, keys) and follows(after, name, keys)
    if is_derived and (role is Role.SETTING or (role is Role.UNKNOWN and old.duplicated().any())):
        # It cannot tell runs apart. If it differs between the sides, it is part of what is being compared.
        pairs = pd.concat([before[[*keys, name]], after[[*keys, name]]])
        if not follows(pairs, name, keys):
            text = f"The sides differ in {name}: {some(old)} before, and {some(new)} after."
            notes.append(Note(ComparisonNote.SIDES_DIFFER, text, about=[name]))
    if is_derived:
        return False

    overlap = max(old.isin(new).mean(), new.isin(old).mean())
    if role is Role.SETTING:
        if overlap or not names.names_a_variant(name):
            return True
        text = f"Runs on one side differ in {name}, and the sides share no value of it. They count as repeats."
        notes.append(Note(ComparisonNote.POOLED_COLUMN, text, about=[name]))
        return False
    if role is Role.UNKNOWN:
        return bool(overlap >= _LEAST_OVERLAP)
    # What is named like a result or a circumstance, such as `memory` or `host`, counts if it forms a grid.
    return set(old) == set(new) and 2 * old.nunique() <= min(len(old), len(new)) and _is_balanced(old, new)


def _is_balanced(old: "pd.Series[str]", new: "pd.Series[str]") -> bool:
    return old.value_counts().nunique() == new.value_counts().nunique() == 1


def _is_a_scale(column: "pd.Series[float]") -> bool:
    return pd.api.types.is_numeric_dtype(column) and column.nunique() > 1 and bool((column > 0).all())


def _nothing_alike(before: pd.DataFrame, after: pd.DataFrame, keys: list[str]) -> PamelaError:
    disjoint = [key for key in keys if set(before[key].map(str)).isdisjoint(after[key].map(str))] or keys
    name = disjoint[0]
    old, new = (some(side[name].map(str)) for side in (before, after))
    message = f"No run before matches a run after: {name} is {old} before, and {new} after."
    rest = [key for key in keys if key != name]
    remedy = "Run both sides at the same settings."
    if before[name].nunique() == after[name].nunique() == 1 or not names.counts_parallelism(name):
        remedy += f" If {name} is what you changed, pass on={rest}."
    return PamelaError(message, remedy)


def _note_on_unpaired_runs(runs: pd.DataFrame) -> Note:
    settings = [", ".join(f"{name} = {value}" for name, value in row.items()) for row in runs.to_dict("records")]
    text = f"{counted(len(runs), 'run', 'is', 'are')} left out, since the other side has none at {some(settings)}."
    return Note(ComparisonNote.UNPAIRED_RUNS, text, amount=len(runs))
