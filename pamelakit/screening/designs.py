"""Two-level factorial designs."""

from collections.abc import Iterable
from numbers import Integral
from string import ascii_lowercase
from typing import Any

import numpy as np
import pandas as pd

from pamelakit.errors import DeclinedError, PamelaError, did_you_mean
from pamelakit.screening import fractions, terms

_MOST = {"fractional": 64, "full": 14, "plackett-burman": 47}
_NUMERALS = {"III": 3, "IV": 4, "V": 5}


def design(
    factors: int | Iterable[str], resolution: int | str = 4, *, kind: str = "fractional", fold: bool | str = False
) -> pd.DataFrame:
    """A row for each run and a column of -1 and +1 for each factor, in the fewest runs that reach the resolution.

    A "full" or "plackett-burman" design has no choice of resolution. `fold` adds the runs again with all signs
    changed, or with those of one factor. The table's `attrs` have the `resolution` reached and the `aliases`.
    """
    if not isinstance(kind, str) or kind not in _MOST:
        raise PamelaError(f"There is no kind {kind!r}.", did_you_mean(str(kind), _MOST, f"Use one of {list(_MOST)}."))
    wanted = _NUMERALS.get(resolution.upper()) if isinstance(resolution, str) else resolution
    if not isinstance(wanted, Integral) or wanted not in _NUMERALS.values():
        raise PamelaError(f"A resolution cannot be {resolution!r}.", "Give 3, 4 or 5, or else kind='full'.")
    names = _names(factors, fractions.MOST_AT_V if (kind, wanted) == ("fractional", 5) else _MOST[kind])
    if kind == "plackett-burman":
        levels = fractions.plackett_burman(len(names))
    elif kind == "full":
        levels = 2 * (np.arange(2 ** len(names))[:, None] >> np.arange(len(names)) & 1) - 1
    else:
        basic, columns = fractions.fraction(len(names), int(wanted))
        levels = fractions.signs(basic, list(columns))
    if fold is not False:
        if fold is not True and fold not in names:
            raise PamelaError(
                f"There is no factor {fold!r} to fold on.", did_you_mean(str(fold), names, "Give True or a name.")
            )
        levels = np.vstack([levels, levels * [-1 if fold in (True, name) else 1 for name in names]])
    table = pd.DataFrame(levels, columns=names, dtype=np.int64)
    points = np.unique(levels, axis=0)
    aliases = {
        terms.label(group[0][0], names): tuple(terms.label(term, names, sign) for term, sign in group[1:])
        for group in terms.terms_of(points).groups
        if group[1:]
    }
    table.attrs = {"resolution": terms.resolution_of(points), "aliases": aliases}
    return table


def _names(factors: Any, most: int) -> list[str]:
    remedy = "Give a number of factors, or a list of their names."
    is_count = isinstance(factors, Integral) and not isinstance(factors, bool)
    if not is_count and (isinstance(factors, str) or not isinstance(factors, Iterable)):
        raise PamelaError(f"The factors cannot be {repr(factors)[:60]}.", remedy)
    names = [] if is_count else list(factors)
    if (count := int(factors) if is_count else len(names)) > most:
        raise DeclinedError(f"A design of this kind may have {most} factors, not {count:,}.", "Screen them in groups.")
    if is_count:
        names = list(ascii_lowercase[:count]) if 0 <= count <= 26 else [f"x{n}" for n in range(1, count + 1)]
    if not names or not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise PamelaError("There must be some factors, each with a name of its own.", remedy)
    return names
