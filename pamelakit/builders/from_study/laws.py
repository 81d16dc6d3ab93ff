"""Finds the law of a count or a size. Unlike a time, it often follows its law exactly.

A law is a sum of up to three terms of a catalogue, fitted by least squares on relative errors. Its score is its length
as a description of the values: the costs of its terms, plus the logarithm of its error for each value to spare.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from pamelakit._util.markup import rounded
from pamelakit.builders.from_study.terms import Catalogue, Term
from pamelakit.language import syntax as ast
from pamelakit.language import trees
from pamelakit.traces.events.table import Array

MARGIN = 1.0  # An explanation that costs less than this much more than the best is its rival.
ENOUGH_SIZES = 4  # With this many values of P, the smallest may be a special case of the program.
NNLS_ITERATIONS = 1000  # SciPy's own limit is too low for columns that are nearly alike.

# These are judgements.
_EXACT = 1e-7  # A smaller relative error is rounding.
_LEAST_ERROR = 1e-4  # A smaller one earns a law no more credit.
_COST_OF_A_TERM = 2.0
_COST_OF_A_TYPICAL_TERM = 1.0
_COST_OF_A_SUBTRACTION = 1.0
_COST_OF_ERRING = 3.0
_MOST_FREEDOM = 8  # Runs that share a P or an N err alike, so more values than this are no further evidence.
_MOST_TERMS = 3
_DISTINCT = 1e-10  # A term is a sum of others if they leave less of its square than this.
_BEAM = 20  # sums that are extended by a further term
_EXTENSIONS = 8  # of each of those
_MOST_RIVALS = 6
_DIGITS = 3  # of a coefficient that is only fitted

Expressions = tuple[ast.Node, ...]  # one for each member of a pattern


class Law(NamedTuple):
    """The best expressions, their relative `error` on the runs, and others that fit about as well and as simply."""

    expressions: Expressions
    error: float = 0.0
    score: float = 0.0
    rivals: tuple[Expressions, ...] = ()
    terms: tuple[Term, ...] = ()
    cost: float = 0.0  # Unlike the score, it can be compared with that of a law for other values.

    @property
    def tree(self) -> ast.Node:
        """The expression of a law that has only one."""
        return self.expressions[0]

    @property
    def is_exact(self) -> bool:
        """Whether it gives every value that it was fitted to."""
        return self.error < _EXACT


class _Sum(NamedTuple):
    score: float
    terms: tuple[int, ...]
    coefficients: Array
    error: float


def fit(catalogue: Catalogue, values: Array, ranks: Array) -> Law:
    """Return the law of `values`, which has a row for each member and a column for each run. NaN is unknown."""
    is_known = np.isfinite(values)
    if not np.any(values[is_known]):
        return Law((trees.node(0),) * len(values))
    law = _fit(catalogue, values, ranks)
    sizes = np.unique(ranks[is_known.any(axis=0)])
    if not law.is_exact and len(sizes) >= ENOUGH_SIZES:
        without_smallest = _fit(catalogue, np.where(ranks > sizes[0], values, np.nan), ranks)
        if without_smallest.is_exact and without_smallest.score < law.score:
            return without_smallest
    return law


def cost_of_a_rough_law(terms: int) -> float:
    """Return what `Law.cost` is for a law that was fitted in another way, and is not exact."""
    return terms * (_COST_OF_A_TERM + _COST_OF_A_TYPICAL_TERM) + _COST_OF_ERRING


def _fit(catalogue: Catalogue, values: Array, ranks: Array) -> Law:
    is_known = np.isfinite(values)
    observed = values[is_known]
    # Larger runs say more about still larger ones.
    relevance = np.broadcast_to(ranks, values.shape)[is_known] ** 0.25
    scale = np.where(observed > 0, observed, observed.max() or 1)
    weights = relevance / np.sqrt(np.mean(relevance**2)) / scale
    columns = np.nan_to_num(catalogue.values[:, is_known], nan=0, posinf=0, neginf=0) * weights
    # A count that depends on N alone is the same for each P, and that is no further evidence for its law in N.
    distinct = len(np.unique(observed.round(6)))
    best, *others = _Search(columns, observed * weights, catalogue.costs, distinct).best_sums()

    def expressions(found: _Sum) -> Expressions:
        return tuple(_tree(catalogue, found, member) for member in range(len(values)))

    rivals = [expressions(each) for each in others if each.score < best.score + MARGIN]
    terms = tuple(catalogue.terms[number] for number in best.terms)
    cost = float((catalogue.costs[list(best.terms)] + _COST_OF_A_TERM).sum()) + _COST_OF_ERRING * (best.error >= _EXACT)
    return Law(expressions(best), best.error, best.score, tuple(rivals[:_MOST_RIVALS]), terms, cost)


class _Search:
    """A beam search among sums of columns."""

    def __init__(self, columns: Array, target: Array, costs: Array, distinct: int) -> None:
        self._distinct = distinct
        self._norms = np.maximum(np.linalg.norm(columns, axis=1), np.finfo(float).tiny)
        self._columns = columns / self._norms[:, None]
        self._lengths = (self._columns**2).sum(axis=1)  # 1, or 0 for a term that is always 0
        self._target = target
        self._costs = costs + _COST_OF_A_TERM

    def best_sums(self) -> list[_Sum]:
        """Return the sums that were found, the best first."""
        singles = self._extended((), _BEAM)
        found = [each for each in singles if self._is_allowed(each)]
        # A good sum may have no part that fits well alone, so the cheapest terms are extended too.
        cheapest = range(min(_BEAM, len(self._costs)))
        beam = list(dict.fromkeys([*(each.terms for each in singles), *((number,) for number in cheapest)]))
        for _ in range(1, min(_MOST_TERMS, self._distinct, len(self._target) - 1)):
            if found and min(found, key=lambda each: each.score).error < _EXACT:
                break
            sums = {frozenset(each.terms): each for terms in beam for each in self._extended(terms, _EXTENSIONS)}
            found += filter(self._is_allowed, sums.values())
            beam = [each.terms for each in sorted(sums.values(), key=lambda each: each.score)[:_BEAM]]
        return sorted(found, key=lambda each: each.score)

    @staticmethod
    def _is_allowed(found: _Sum) -> bool:
        """A difference of terms can mimic any short stretch of a curve, so it must be exact."""
        return found.error < _EXACT or bool((found.coefficients >= 0).all())

    def _extended(self, terms: tuple[int, ...], count: int) -> list[_Sum]:
        """Return the best sums of these terms and one more.

        With the terms projected out, each further column's gain is one product. That loses digits, so it only ranks.
        """
        basis, _ = np.linalg.qr(self._columns[list(terms)].T)
        residual = self._target - basis @ (basis.T @ self._target)
        lengths = self._lengths - ((self._columns @ basis) ** 2).sum(axis=1)
        is_new = lengths > _DISTINCT
        squares = residual @ residual - (self._columns @ residual) ** 2 / np.maximum(lengths, _DISTINCT)
        scores = np.where(is_new, self._misfit(np.maximum(squares, 0), len(terms) + 1) + self._costs, math.inf)
        best = np.sort(np.argpartition(scores, min(count, len(scores)) - 1)[:count])
        return self._solved(np.array([(*terms, number) for number in best if is_new[number]], int))

    def _errors(self, squares: Array, terms: int) -> Array:
        errors: Array = np.sqrt(squares / max(len(self._target) - terms, 1))
        return errors

    def _misfit(self, squares: Array, terms: int) -> Array:
        # With none to spare, the repeats of a value still show that the law does not change where it should not.
        freedom = min(self._distinct - terms + 0.5, _MOST_FREEDOM)
        misfit: Array = freedom * np.log(np.maximum(self._errors(squares, terms), _LEAST_ERROR))
        return misfit

    def _solved(self, sums: Array) -> list[_Sum]:
        """Fit each row of terms."""
        if not len(sums):
            return []
        design = self._columns[sums].transpose(0, 2, 1)
        coefficients = np.linalg.pinv(design) @ self._target
        squares = ((np.einsum("svt,st->sv", design, coefficients) - self._target) ** 2).sum(axis=1)
        size = sums.shape[1]
        scores = self._misfit(squares, size) + (self._costs[sums] + _COST_OF_A_SUBTRACTION * (coefficients < 0)).sum(
            axis=1
        )
        rows = scores.tolist(), map(tuple, sums.tolist()), coefficients / self._norms[sums], self._errors(squares, size)
        return list(itertools.starmap(_Sum, zip(*rows, strict=True)))


def _tree(catalogue: Catalogue, found: _Sum, member: int) -> ast.Node:
    """Return a sum as an expression. It is never negative."""
    parts = []
    for coefficient, number in sorted(zip(found.coefficients, found.terms, strict=True), key=lambda pair: pair[0] < 0):
        digits = 6 if found.error < _EXACT else _DIGITS
        literal = number_tree(abs(coefficient), digits)
        part = catalogue.terms[number].of(member).tree(None if literal.value == 1 else literal)
        parts.append(trees.operation("negate", part) if coefficient < 0 else part)
    if (found.coefficients < 0).any():
        return trees.operation("max", 0, trees.add(*parts))
    return trees.add(*parts)


def number_tree(value: float, digits: int = _DIGITS) -> ast.Number:
    """Return a number with so many digits. One that is whole but for rounding errors keeps them all."""
    if value >= 1 and math.isclose(value, round(value), rel_tol=1e-9):
        return trees.literal(str(round(value)))
    return trees.literal(rounded(value, digits))


def are_whole(counts: Array) -> bool:
    """Return whether all the counts that are known are whole numbers."""
    known = counts[np.isfinite(counts)]
    return bool(np.allclose(known, np.round(known), rtol=0, atol=1e-6))
