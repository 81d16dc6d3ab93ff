"""Works out, exactly and once, the parts of a term that are the same at every point."""

import math
from fractions import Fraction
from functools import cached_property
from typing import Any

from pamelakit.language import arithmetic
from pamelakit.language.arithmetic import Exact, Value
from pamelakit.symbolic.exact import ExactEvaluator
from pamelakit.symbolic.points import ROUNDING, Points
from pamelakit.symbolic.terms import Atom, Monomial, Poly

_FOLDS_KEPT = 48  # for each term


class Folded:
    """Each product of varying atoms, with its exact coefficient. `adding` is the relative error of adding them up."""

    def __init__(self, term: Poly, coefficients: dict[Monomial, Value]) -> None:
        self._coefficients = coefficients
        self._scaled: dict[Exact, list[tuple[Monomial, float, float]]] = {}
        self.adding = ROUNDING * (max(map(len, term.terms), default=0) + len(coefficients))

    def times(self, scale: Exact) -> list[tuple[Monomial, float, float]]:
        """Each product, its coefficient times `scale`, and that float's relative error."""
        if scale not in self._scaled:
            exact = ((m, c if scale == 1 else arithmetic.settle(c * scale)) for m, c in self._coefficients.items())
            self._scaled[scale] = [(m, float(c), 0.0 if isinstance(c, int) else ROUNDING) for m, c in exact]
        return self._scaled[scale]

    @cached_property
    def denominator(self) -> int:
        return math.lcm(*(value.as_integer_ratio()[1] for value in self._coefficients.values()))

    @property
    def unit(self) -> Fraction:
        """The largest number of which all are whole multiples, or 1 if those are too large to hold exactly."""
        parts = [Fraction(coefficient) for coefficient in self._coefficients.values()]
        unit = Fraction(math.gcd(*(part.numerator for part in parts)), self.denominator)
        return unit if 1e-100 < unit < 1e100 and max(map(abs, parts)) < unit * 2**32 else Fraction(1)


def is_steady(atom: Atom, points: Points) -> bool:
    return atom.closed and atom.free.isdisjoint(points.columns)


def folded(term: Poly, points: Points, exact: ExactEvaluator) -> Folded:
    """Kept with the term, since a slider or a search changes few constants from one call to the next."""
    columns, spellings, kept = points.columns, points.spellings, term.folds
    key = tuple([atom in columns or spellings.get(atom) for atom in term.free])
    found: Folded | None = kept.get(key)
    if found is None:
        if len(kept) > _FOLDS_KEPT:
            kept.clear()
        varying: Any = term.free.intersection(columns)
        if varying not in kept:
            kept[varying] = term.grouped(lambda atom: not is_steady(atom, points))
        coefficients = {monomial: exact.value(factor, points.constants) for monomial, factor in kept[varying].items()}
        found = kept[key] = Folded(term, coefficients)
    return found
