"""Two-level factorial designs, as tables."""

from collections.abc import Iterable
from numbers import Integral
from string import ascii_lowercase

import numpy as np
import pandas as pd

from pamelakit.errors import DeclinedError, PamelaError, did_you_mean
from pamelakit.screening import fractions, terms
from pamelakit.screening.fractions import Signs

# A full design of 14 factors has 16,384 runs. Plackett-Burman designs are constructed for up to 48 runs.
_MOST_FACTORS = {"fractional": 64, "full": 14, "plackett-burman": 47}
_RESOLUTIONS = {"III": 3, "IV": 4, "V": 5}
_FACTORS_REMEDY = "Give a number of factors, or a list of their names."


def design(
    factors: int | Iterable[str], resolution: int | str = 4, kind: str = "fractional", fold: bool | str = False
) -> pd.DataFrame:
    """Return a row for each run and a column of -1 and +1 for each factor. `pk.design` describes the arguments."""
    if not isinstance(kind, str) or kind not in _MOST_FACTORS:
        remedy = did_you_mean(str(kind), _MOST_FACTORS, f"Use one of {list(_MOST_FACTORS)}.")
        raise PamelaError(f"There is no kind {kind!r}.", remedy)
    resolution = _checked_resolution(resolution)
    most = _MOST_FACTORS[kind]
    if kind == "fractional" and resolution == 5:
        most = fractions.MOST_AT_V
    names = _factor_names(factors, most)

    if kind == "plackett-burman":
        levels = fractions.plackett_burman(len(names))
    elif kind == "full":
        levels = fractions.full_factorial(len(names))
    else:
        basic, columns = fractions.fraction(len(names), resolution)
        levels = fractions.signs(basic, list(columns))
    if fold is not False:
        levels = _folded_over(levels, names, fold)

    table = pd.DataFrame(levels, columns=names, dtype=np.int64)
    points = np.unique(levels, axis=0)
    table.attrs = {"resolution": terms.resolution_of(points), "aliases": _aliases(points, names)}
    return table


def _checked_resolution(given: object) -> int:
    if isinstance(given, str) and given.upper() in _RESOLUTIONS:
        return _RESOLUTIONS[given.upper()]
    if isinstance(given, Integral) and int(given) in _RESOLUTIONS.values():
        return int(given)
    raise PamelaError(f"A resolution cannot be {given!r}.", "Give 3, 4 or 5, or else kind='full'.")


def _factor_names(factors: object, most: int) -> list[str]:
    """Return the names that were given, or so many names of our own."""
    if isinstance(factors, Integral) and not isinstance(factors, bool):
        _require_at_most(int(factors), most)
        names = _default_names(int(factors))
    elif isinstance(factors, Iterable) and not isinstance(factors, str):
        names = list(factors)
        _require_at_most(len(names), most)
    else:
        raise PamelaError(f"The factors cannot be {repr(factors)[:60]}.", _FACTORS_REMEDY)
    if not names or not all(isinstance(name, str) and name for name in names) or len(set(names)) < len(names):
        raise PamelaError("A design needs at least one factor, and the factors' names must differ.", _FACTORS_REMEDY)
    return names


def _require_at_most(count: int, most: int) -> None:
    if count > most:
        raise DeclinedError(f"A design of this kind may have {most} factors, not {count:,}.", "Screen them in groups.")


def _default_names(count: int) -> list[str]:
    if 0 <= count <= len(ascii_lowercase):
        return list(ascii_lowercase[:count])
    return [f"x{number}" for number in range(1, count + 1)]


def _folded_over(levels: Signs, names: list[str], fold: bool | str) -> Signs:
    """Return the runs, followed by the same runs with all signs changed, or with those of the factor named."""
    mirrored = levels.copy()
    if fold is True:
        mirrored *= -1
    elif fold in names:
        mirrored[:, names.index(fold)] *= -1
    else:
        remedy = did_you_mean(str(fold), names, "Give True, or the name of a factor.")
        raise PamelaError(f"There is no factor {fold!r} to fold on.", remedy)
    return np.vstack([levels, mirrored])


def _aliases(points: Signs, names: list[str]) -> dict[str, tuple[str, ...]]:
    """Return, for the first term of each column that several share, the others."""
    aliases = {}
    for first, *others in terms.alias_structure(points).groups:
        if others:
            aliases[terms.label(first.term, names)] = tuple(terms.label(term, names, sign) for term, sign in others)
    return aliases
