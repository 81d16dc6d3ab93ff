"""Sets of terms that might explain some times, and the search for the good ones.

A hypothesis is a sorted row of `MOST_TERMS` column numbers, padded in front with 0. It is linear in its coefficients,
so that thousands are fitted at once. A saturating resource is made linear too: for each place where its knee may lie
there is a pair of columns, the path before the knee and the demand after it. These pairs come last.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pamelakit.builders.discovery.mechanisms import Term
from pamelakit.fitting.problem import TINY
from pamelakit.prediction.points import Array

MOST_TERMS = 4

# These are judgements, which trade time against the chance of missing a good hypothesis.
_MOST_KNEES = 40
_BEAM_WIDTH = 120
_BRANCHES = 30  # the terms that are tried on each hypothesis in the beam
_KEPT = 1000
_EXCHANGE_ROUNDS = 2
_MOST_COLUMNS_IN_A_TABLE = 600  # With more, most products of two columns would be computed and never used.

_ODDS_ALONE = 0.003  # a judgement, for a term that extends one which the hypothesis lacks
_ROUNDING = 1e-14  # It keeps the normal equations solvable where two columns are alike.
_SAME_KNEE = 1e-9  # Knees that differ by less than this share are one.
_NO_KNEE = (0.0, np.inf)


@dataclass(frozen=True)
class Columns:
    """The columns of the design matrix. Each array has an entry for each column, and column 0 is all zeros.

    A column is scaled so that, with a coefficient of 1, its term alone just reaches the measured times.
    """

    terms: Sequence[Term]
    term: Array  # a position in `terms`, counted from 1
    unit: Array  # the coefficient in seconds that 1 stands for
    shares: Array  # of the time at each point
    log_odds: Array
    knee: Array  # for a demand, the range of path / demand coefficients in which its split of the points is right
    extended_term: Array  # like `term`, for the term that this one extends, or else its own

    @property
    def plain(self) -> Array:
        """The columns of the terms that simply add."""
        return np.arange(1, 1 + sum(term.competing is None for term in self.terms))

    @property
    def pairs(self) -> Array:
        """A row for each knee, with the columns of its path and its demand."""
        return np.arange(1 + len(self.plain), len(self.term)).reshape(-1, 2)

    def log_odds_of(self, hypotheses: Array) -> Array:
        """Return the log prior odds of each hypothesis's terms. More of a term that it lacks is unlikely."""
        has_its_base = (self.extended_term[hypotheses][:, :, None] == self.term[hypotheses][:, None]).any(axis=2)
        return np.asarray(self.log_odds[hypotheses].sum(axis=1) + np.log(_ODDS_ALONE) * (~has_its_base).sum(axis=1))

    def has_a_knee(self, hypotheses: Array) -> Array:
        """Return whether each hypothesis ends with a path and a demand."""
        return hypotheses[:, -1] > len(self.plain)

    def times(self, hypotheses: Array, seconds: Array, points: Array) -> Array:
        """Return the times for coefficients in seconds, shaped (hypotheses, points)."""
        used, positions = np.unique(self.term[hypotheses], return_inverse=True)
        shapes = np.zeros((len(used), points.shape[1]))
        for row, number in enumerate(used):
            if number:
                shapes[row] = self.terms[number - 1](points)
        parts = shapes[positions.reshape(hypotheses.shape)] * seconds[..., None]
        last_two = parts[:, -2:]
        of_last_two = np.where(self.has_a_knee(hypotheses)[:, None], last_two.max(axis=1), last_two.sum(axis=1))
        return np.asarray(parts[:, :-2].sum(axis=1) + of_last_two)

    def misplacement_of_knee(self, hypotheses: Array, seconds: Array) -> Array:
        """Return how far each hypothesis's coefficients put its knee from where its columns assume, as a logarithm."""
        low, high = self.knee[hypotheses[:, -1]].T
        ratio = seconds[:, -2] / seconds[:, -1]
        return np.where(self.has_a_knee(hypotheses), np.abs(np.log(ratio / np.clip(ratio, low, high))), 0)


class _Column(NamedTuple):
    term: int
    applies: Array  # at each point
    knee: tuple[float, float]


def columns_of(terms: Sequence[Term], points: Array, time: Array, measured: Array) -> Columns:
    """Return the columns for these terms, of which the demands must come last.

    A knee lies among the `measured` points, as nothing shows one elsewhere.
    """
    everywhere = np.ones(len(time), bool)
    columns = [_Column(0, everywhere, _NO_KNEE)]
    for number, term in enumerate(terms, 1):
        path = term.competing
        if path is None:
            columns.append(_Column(number, everywhere, _NO_KNEE))
            continue
        pressure = term(points) / path(points)
        for low, high in pairwise(_edges_of_knees(pressure, term(measured) / path(measured))):
            is_saturated = pressure > np.sqrt(low * high)
            columns.append(_Column(terms.index(path) + 1, ~is_saturated, (low, high)))
            columns.append(_Column(number, is_saturated, (low, high)))

    shapes = np.array([np.zeros(len(time)), *(term(points) for term in terms)]) / time
    unit = 1 / np.maximum(shapes.max(axis=1), TINY)
    log_odds = np.log([1, *(term.odds for term in terms)])
    numbers = np.array([column.term for column in columns])
    shares = np.where([column.applies for column in columns], (shapes * unit[:, None])[numbers], 0)
    knees = np.array([column.knee for column in columns])
    number_of = {term: number for number, term in enumerate(terms, 1)}
    extended = np.array([0, *(number_of.get(term.extends or term, 0) for term in terms)])
    return Columns(terms, numbers, unit[numbers], shares, log_odds[numbers], knees, extended[numbers])


def _edges_of_knees(pressure: Array, measured: Array) -> Array:
    """Return the distinct ratios of demand to path within the measured range. A knee may lie between any two."""
    is_measured = (pressure > measured.min() * (1 - _SAME_KNEE)) & (pressure < measured.max() * (1 + _SAME_KNEE))
    edges = np.unique(pressure[is_measured])
    edges = edges[np.diff(np.log(edges), prepend=-np.inf) > _SAME_KNEE]
    evenly_spaced = np.linspace(0, len(edges) - 1, min(len(edges), _MOST_KNEES + 1)).astype(int)
    return np.asarray(edges[np.unique(evenly_spaced)])


class Solutions(NamedTuple):
    """The least-squares fit of each of some hypotheses."""

    normal: Array  # the matrices of the normal equations
    coefficients: Array  # in the columns' units
    squares: Array


class Regression:
    """Least squares on errors in log time, each multiplied by its point's weight.

    The logarithm is replaced by its tangent at `near` times the measured times, which makes the problem linear.
    """

    def __init__(self, columns: Columns, weights: Array, near: Array | float = 1.0) -> None:
        self.columns = columns
        self._design = columns.shares / near * weights
        self._target = weights * (1 - np.log(near))
        self._moments = self._design @ self._target

    def solve(self, hypotheses: Array, ridge: Array | float = 0.0) -> Solutions:
        """Fit each hypothesis. A `ridge` equal to the noise's variance gives each coefficient a unit normal prior."""
        used, positions = np.unique(hypotheses, return_inverse=True)
        positions = positions.reshape(hypotheses.shape)
        if len(used) > _MOST_COLUMNS_IN_A_TABLE:
            rows = self._design[hypotheses]
            normal = rows @ rows.transpose(0, 2, 1)
        else:
            gram = self._design[used] @ self._design[used].T
            normal = gram[positions[:, :, None], positions[:, None]]
        added = np.reshape(ridge, (-1, 1)) + _ROUNDING * diagonals(normal) + _ROUNDING
        # Padding gets a 1 on the diagonal, and so a coefficient of 0.
        normal += np.eye(MOST_TERMS) * np.where(hypotheses > 0, added, 1)[:, None]
        moments = self._moments[hypotheses]
        coefficients = np.linalg.solve(normal, moments[..., None])[..., 0]
        squares = np.maximum(self._target @ self._target - (coefficients * moments).sum(axis=1), 0)
        return Solutions(normal, coefficients, squares)

    def extended(self, hypotheses: Array) -> Array:
        """Return each hypothesis, which must have room, with each of the plain terms that would help it most.

        This is a step of forward selection. A term helps by its correlation with the residuals, once the part of it
        that the hypothesis has already is taken away. The sign counts, since a coefficient must be positive.
        """
        plain = self.columns.plain
        normal, coefficients, _ = self.solve(hypotheses)
        used, positions = np.unique(hypotheses, return_inverse=True)
        overlap = (self._design[used] @ self._design[plain].T)[positions.reshape(hypotheses.shape)]
        squared_lengths = (self._design[plain] ** 2).sum(axis=1)
        unexplained = squared_lengths - (overlap * (np.linalg.inv(normal) @ overlap)).sum(axis=1)
        with_residuals = self._moments[plain] - (coefficients[:, None] @ overlap)[:, 0]
        gain = with_residuals / np.sqrt(np.abs(unexplained) + _ROUNDING * (1 + squared_lengths))

        branches = min(_BRANCHES, len(plain))
        added = plain[np.argpartition(-gain, branches - 1, axis=1)[:, :branches]]
        grown = np.repeat(hypotheses, added.shape[1], axis=0)
        grown[:, 0] = added.ravel()
        terms = self.columns.term[grown]
        is_new = (terms[:, 1:] != terms[:, :1]).all(axis=1)
        return np.sort(grown[is_new])


def diagonals(matrices: Array) -> Array:
    """Return the diagonal of each matrix in a stack."""
    return np.diagonal(matrices, axis1=1, axis2=2)


def term_counts(hypotheses: Array) -> Array:
    """Return how many terms each hypothesis has."""
    return np.asarray((hypotheses > 0).sum(axis=1))


def distinct(hypotheses: Array) -> Array:
    """Return each hypothesis once, in order. Reading a row as one number is much faster than np.unique on rows."""
    keys = np.ravel_multi_index(tuple(hypotheses.T), (hypotheses.max(initial=0) + 1,) * MOST_TERMS)
    _, firsts = np.unique(keys, return_index=True)
    return hypotheses[firsts]


def beam_search(regression: Regression, score: Callable[[Array], Array], point_count: int) -> Array:
    """Return the hypotheses that score highest, best first. The search adds terms, and then exchanges them.

    No hypothesis gets more terms than the runs have points.
    """

    def best_of(*groups: Array) -> Array:
        hypotheses = distinct(np.vstack(groups))
        return hypotheses[np.argsort(-score(hypotheses), kind="stable")[:_KEPT]]

    most_terms = min(MOST_TERMS, point_count)
    columns = regression.columns
    singles = _padded(columns.plain[:, None])
    pairs = _padded(columns.pairs)
    # A term that changes is an addition to others, so the search need not start from one.
    is_steady = [not (term.step or term.cap) for term in columns.terms[: len(singles)]]
    by_size = [singles, best_of(regression.extended(singles[is_steady]), pairs)]
    for size in range(2, most_terms):
        beam = by_size[-1][:_BEAM_WIDTH]
        if size == 2 and len(pairs):
            # A resource that needs another term to fit at all would not stay in the beam by itself.
            beam = np.vstack([beam, best_of(pairs)[:_BEAM_WIDTH]])
        by_size.append(best_of(regression.extended(beam)))

    best = best_of(*by_size)
    for _ in range(_EXCHANGE_ROUNDS):
        shorter = _without_one_plain_term(best[: _BEAM_WIDTH // MOST_TERMS], len(columns.plain))
        shorter = shorter[np.isin(term_counts(shorter), range(1, most_terms))]
        best = best_of(best, shorter, regression.extended(shorter))
    return best


def _padded(rows: Array) -> Array:
    return np.pad(rows, ((0, 0), (MOST_TERMS - rows.shape[1], 0)))


def _without_one_plain_term(hypotheses: Array, plain_count: int) -> Array:
    """Return each hypothesis with each of its places emptied in turn. A path and its demand stay together."""
    is_dropped = np.eye(MOST_TERMS, dtype=bool) & (hypotheses <= plain_count)[:, None]
    shorter = np.where(is_dropped, 0, hypotheses[:, None])
    return distinct(np.sort(shorter.reshape(-1, MOST_TERMS)))
