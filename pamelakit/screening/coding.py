"""Finds the factors in a table of runs, and codes their levels as -1 and +1."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pamelakit.errors import DeclinedError, PamelaError, did_you_mean
from pamelakit.screening.terms import Array
from pamelakit.tables.table import listed, quote

MOST_FACTORS, MOST_RUNS = 64, 200_000
_BOOKKEEPING = re.compile(r"(std|run)?[ _]?order|runs?|rep(eat|licate|lication|etition)?s?|trial|seed|id|index|blocks?")
_LOW_WORDS = ("-", "−", "low", "lo", "off", "no", "false", "without", "small")
_OFF_CENTRE = 0.05  # of the range


class Coded(NamedTuple):
    """`levels` has a row for each run, with 0 for a centre. `values` has each factor's low and high."""

    names: list[str]
    levels: Array
    values: list[tuple[Any, Any]]
    response: Array
    blocks: Array | None
    notes: list[str]


def column_named(table: pd.DataFrame, name: Any) -> str:
    """As spelt, or else in any letter case."""
    name, known = str(name).strip(), list(table.columns)
    found = [column for column in known if column == name] or [c for c in known if c.casefold() == name.casefold()]
    if len(found) != 1:
        raise PamelaError(f"The table has no column {quote(name)}. It has {listed(known)}.", did_you_mean(name, known))
    return str(found[0])


def coded(table: pd.DataFrame, response: str, factors: Iterable[str] | None) -> Coded:
    if len(table) > MOST_RUNS:
        raise DeclinedError(f"The table has more than {MOST_RUNS:,} runs, which is the limit.", "Average its repeats.")
    values, notes = pd.to_numeric(table[response], errors="coerce").to_numpy(float, na_value=np.nan), []
    if (bad := ~np.isfinite(values) & table[response].notna().to_numpy()).any():
        message = f"The response {quote(response)} holds {quote(table[response][bad].iloc[0])}, which is not a number."
        raise PamelaError(message, "Correct the row, or remove it.")
    if missing := int(np.isnan(values).sum()):
        notes.append(f"Runs with no response are left out ({missing:,}).")
    others = [name for name in table.columns if name != response]
    block = next((name for name in others if name.lower() in ("block", "blocks")), None)
    if factors is None:
        names = [n for n in others if not _BOOKKEEPING.fullmatch(n.lower()) and len(_levels(table[n])) in (2, 3)]
        if passed := [name for name in others if name not in (*names, block)]:
            notes.append(f"Not taken for factors: {listed(passed)}.")
    else:
        names = list(
            dict.fromkeys(
                column_named(table[others], name) for name in ([factors] if isinstance(factors, str) else factors)
            )
        )
    if not 0 < len(names) <= MOST_FACTORS:
        remedy = "A factor's column has two values, and perhaps their centre. Name some with factors=."
        raise PamelaError(f"The table has {len(names)} factors, where 1 to {MOST_FACTORS} are needed.", remedy)
    found = [_levels(table[name]) for name in names]
    levels = np.column_stack([_signs(table[name], each, notes) for name, each in zip(names, found, strict=True)])
    centred = levels[:, [len(each) == 3 for each in found]] == 0
    if (centred.any(axis=1) != centred.all(axis=1)).any() and centred.shape[1]:
        three = [name for name, each in zip(names, found, strict=True) if len(each) == 3]
        message = f"{listed(three)} have three levels, and the middle ones are not centre points."
        raise PamelaError(message, "Keep two levels of each, or name the true factors with factors=.")
    kept = ~np.isnan(values)
    blocks = pd.factorize(table[block][kept], use_na_sentinel=False)[0] if block and block not in names else None
    return Coded(names, levels[kept], [(each[0], each[-1]) for each in found], values[kept], blocks, notes)


def _cleaned(column: "pd.Series[Any]") -> "pd.Series[Any]":
    """Text counts without its spaces and letter case, and numbers without their last digits."""
    if isinstance(column.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(column):
        return column
    numbers = pd.to_numeric(column, errors="coerce")
    if numbers.count() == column.count():
        return (
            numbers.map(lambda value: float(f"{value:.12g}"), na_action="ignore")
            if numbers.dtype.kind == "f"
            else numbers
        )
    return column.map(lambda value: str(value).strip().casefold() or None, na_action="ignore")


def _levels(column: "pd.Series[Any]") -> list[Any]:
    """From low to high."""
    values = _cleaned(column).dropna().drop_duplicates().sort_values().tolist()
    return sorted(values, key=lambda value: not (isinstance(value, str) and value in _LOW_WORDS))


def _signs(column: "pd.Series[Any]", levels: list[Any], notes: list[str]) -> Array:
    name, cleaned = quote(column.name), _cleaned(column)
    if cleaned.isna().any():
        raise PamelaError(f"The factor {name} has no value in row {cleaned.index[cleaned.isna()][0]}.", "Fill it in.")
    if len(levels) != 2 and (len(levels) != 3 or isinstance(levels[0], str)):
        message = f"The factor {name} has the values {listed(levels)}."
        raise PamelaError(message, "It needs two, and perhaps their centre. Name the true factors with factors=.")
    if len(levels) == 3 and abs((levels[1] - levels[0]) / (levels[2] - levels[0]) - 0.5) > _OFF_CENTRE:
        notes.append(f"The middle value of {name} is not its centre, so it may show curvature where there is none.")
    return (cleaned == levels[-1]).to_numpy(int) - (cleaned == levels[0]).to_numpy(int)  # type: ignore[no-any-return]
