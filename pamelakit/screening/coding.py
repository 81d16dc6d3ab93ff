"""Finds the factors in a table of runs, and codes their levels as -1 and +1."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from pamelakit.errors import DeclinedError, PamelaError, did_you_mean
from pamelakit.notes import Note
from pamelakit.screening import blocking
from pamelakit.screening.levels import Column, Level, has_own_order, levels_in, normalised, sizes_of_words
from pamelakit.screening.note_kinds import ScreeningNote
from pamelakit.screening.terms import Array
from pamelakit.tables.table import listed, quote

# These bound the regression's matrix, which has a row for each run and a column for each pair of factors.
MOST_FACTORS = 64
MOST_RUNS = 200_000

_BOOKKEEPING = re.compile(r"(std|run)?[ _]?order|runs?|rep(eat|licate|lication|etition)?s?|trial|seed|id|index|blocks?")
_CENTRE_TOLERANCE = 0.05  # of a factor's range. It is a judgement, which lets a rounded centre pass.


class CodedRuns(NamedTuple):
    """The runs of a two-level experiment, as the statistics need them."""

    names: list[str]  # of the factors
    levels: Array  # shaped (runs, factors): -1 for low, +1 for high and 0 for a centre
    values: list[tuple[Level, Level]]  # each factor's low and high
    response: Array
    blocks: Array | None  # the number of each run's block
    notes: list[Note]


def column_named(table: pd.DataFrame, name: object) -> str:
    """Return the name of the column that is spelt like this, or else of the one that differs only in letter case."""
    wanted = str(name).strip()
    known = list(table.columns)
    found = [column for column in known if column == wanted]
    if not found:
        found = [column for column in known if column.casefold() == wanted.casefold()]
    if len(found) != 1:
        message = f"The table has no column {quote(wanted)}. It has {listed(known)}."
        raise PamelaError(message, did_you_mean(wanted, known))
    return str(found[0])


def coded(
    table: pd.DataFrame, response: str, factors: Iterable[str] | None, block_on: Iterable[str] | None = None
) -> CodedRuns:
    """Return the runs that have a response. If no factors are named, each column that looks like one is taken.

    Runs are compared only within each value of the columns `block_on`. By default those are found too.
    """
    if len(table) > MOST_RUNS:
        raise DeclinedError(f"The table has more than {MOST_RUNS:,} runs, which is the limit.", "Average its repeats.")
    notes = []
    values = _response_values(table[response])
    has_response = ~np.isnan(values)
    if missing := int((~has_response).sum()):
        text = f"Runs with no response are left out ({missing:,})."
        notes.append(Note(ScreeningNote.MISSING_RESPONSE, text, amount=missing))

    others = table.drop(columns=response)
    block = next((name for name in others.columns if name.lower() in ("block", "blocks")), None)
    if factors is None:
        names = [name for name in others.columns if _looks_like_a_factor(name, table[name])]
    else:
        names = _columns_named(others, factors)
    if block_on is None:
        candidates = [name for name in others.columns if not _BOOKKEEPING.fullmatch(name.lower())]
        sizes = blocking.found_in(table, candidates, names, are_named=factors is not None)
    else:
        sizes = [name for name in _columns_named(others, block_on) if name != block]
        if factors is not None and (both := [name for name in sizes if name in names]):
            raise PamelaError(f"{listed(both)} cannot be both a factor and a block.", "Choose one of the two.")
    names = [name for name in names if name not in sizes]
    if factors is None and (unused := [name for name in others.columns if name not in (*names, *sizes, block)]):
        notes.append(
            Note(
                ScreeningNote.UNUSED_COLUMNS, f"These columns are not used as factors: {listed(unused)}.", about=unused
            )
        )
    if not 0 < len(names) <= MOST_FACTORS:
        remedy = "A factor is a column with two values, and perhaps their centre. Name the factors with factors=."
        raise PamelaError(f"The table has {len(names)} factors, but must have from 1 to {MOST_FACTORS}.", remedy)

    levels = {name: levels_in(table[name]) for name in names}
    signs = np.column_stack([_signs(table[name], levels[name], notes) for name in names])
    _require_true_centres(signs, levels)
    blocks = None
    if block and block not in names:
        blocks, _ = pd.factorize(table[block][has_response], use_na_sentinel=False)
    values = values[has_response]
    signs = signs[has_response]
    if sizes:
        blocks, values = blocking.within(table[sizes][has_response], blocks, signs, values, notes)
    ends = [(each[0], each[-1]) for each in levels.values()]
    return CodedRuns(names, signs, ends, values, blocks, notes)


def _columns_named(table: pd.DataFrame, names: Iterable[str]) -> list[str]:
    if isinstance(names, str) or not isinstance(names, Iterable):
        names = [names]
    return list(dict.fromkeys(column_named(table, name) for name in names))


def _response_values(column: Column) -> Array:
    """Return the response as floats, with NaN for an empty cell. Durations become seconds."""
    if pd.api.types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    is_bad = ~np.isfinite(values) & column.notna().to_numpy()
    if is_bad.any():
        message = f"The response {quote(column.name)} holds {quote(column[is_bad].iloc[0])}, which is not a number."
        raise PamelaError(message, "Correct the row, or remove it.")
    return values


def _looks_like_a_factor(name: str, column: Column) -> bool:
    if _BOOKKEEPING.fullmatch(name.lower()) or len(levels_in(column)) not in (2, 3):
        return False
    return 2 * normalised(column).count() > len(column)  # A column that is mostly empty holds remarks.


def _require_true_centres(signs: Array, levels: dict[str, list[Level]]) -> None:
    """Refuse a design of three levels. At a centre point, all the factors that have a middle level are at it."""
    with_middle = [name for name in levels if len(levels[name]) == 3]
    if not with_middle:
        return
    at_middle = signs[:, [name in with_middle for name in levels]] == 0
    if (at_middle.any(axis=1) != at_middle.all(axis=1)).any():
        message = f"{listed(with_middle)} have three levels, and the middle ones are not centre points."
        raise PamelaError(message, "Keep two levels of each, or name the true factors with factors=.")


def _signs(column: Column, levels: list[Level], notes: list[Note]) -> Array:
    """Return -1, 0 or +1 for each run, and note any doubt about the order or the centre of the levels."""
    name = quote(column.name)
    cells = normalised(column)
    if cells.isna().any():
        raise PamelaError(f"The factor {name} has no value in row {cells.index[cells.isna()][0]}.", "Fill it in.")
    sizes: list[Level] | None = levels
    if levels and isinstance(levels[0], str) and not has_own_order(column):
        sizes = sizes_of_words(levels)
    has_middle = sizes is not None and len(sizes) == len(set(sizes)) == 3 and not isinstance(sizes[0], str)
    if len(levels) != 2 and not has_middle:
        message = f"The factor {name} has the values {listed(levels)}."
        raise PamelaError(
            message, "A factor needs two values, and may also have their centre. Name the true factors with factors=."
        )

    if sizes is None:
        text = f"For {name}, {quote(levels[0])} is taken as the low level and {quote(levels[1])} as the high level."
        notes.append(Note(ScreeningNote.LEVEL_ORDER, text, about=[str(column.name)]))
    elif has_middle:
        low, middle, high = sizes
        if abs((middle - low) / (high - low) - 0.5) > _CENTRE_TOLERANCE:
            text = (
                f"The middle value of {name} is not halfway between the other two, "
                "so the runs may show curvature where there is none."
            )
            notes.append(Note(ScreeningNote.OFF_CENTRE, text, about=[str(column.name)]))
    return np.select([(cells == levels[-1]).to_numpy(bool), (cells == levels[0]).to_numpy(bool)], [1, -1], 0)
