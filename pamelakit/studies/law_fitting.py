"""Finds the law that some noisy values follow.

The candidates are sums of up to three terms, as in Extra-P's normal form, with no negative coefficient. Each is fitted
by least squares on relative errors, and weighed by Bayes' rule. A few runs fit many candidates about equally well, so
the law that is chosen is not the best fit, but the one whose forecasts lie in the middle of all the likely ones.
A time's law may also grow no faster than most of those do, so that a term which noise could explain is left out.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from pamelakit.studies.laws import Growth, Law, Term, as_columns
from pamelakit.studies.run import RANKS, THREADS
from pamelakit.traces.events.table import Array


def _growth(power: str, logs: int = 0, boundary: str = "0") -> Growth:
    return Growth(Fraction(power), logs, Fraction(boundary))


# Each growth has a cost, which is minus the logarithm of its prior odds. The costs are judgements of how common it is.
_IN_RANKS = {
    _growth("0"): 0.0,
    _growth("-1"): 0.0,  # work that the ranks divide
    _growth("-2/3"): 1.5,  # the surface of a block in three dimensions
    _growth("-1/2"): 1.5,  # and in two
    _growth("-1/3"): 2.5,  # its edges
    _growth("-2"): 4.0,  # a message of a transpose
    _growth("-1", logs=1): 3.0,
    _growth("-1", logs=2): 4.0,  # the stages of a sorting network
    _growth("0", logs=1): 0.5,  # a tree
    _growth("0", logs=2): 3.0,
    _growth("1/3"): 1.5,  # the side of a grid of ranks
    _growth("1/2"): 1.5,
    _growth("2/3"): 3.0,
    _growth("1"): 1.5,  # a step for each rank
    _growth("1", logs=1): 3.5,
    _growth("2"): 4.0,
    _growth("0", boundary="1"): 1.5,  # the neighbours in a chain, a square and a cube of ranks
    _growth("0", boundary="1/2"): 1.5,
    _growth("0", boundary="1/3"): 1.5,
    _growth("1", boundary="1"): 2.0,  # a step for each other rank
    _growth("-1", boundary="1"): 3.0,  # all that a rank sends in a transpose
    _growth("-1/2", boundary="1/2"): 3.0,  # the surfaces that face a neighbour
    _growth("-2/3", boundary="1/3"): 3.0,
}
_IN_SIZE = {
    _growth("0"): 0.0,
    _growth("1"): 0.0,
    _growth("2"): 0.3,
    _growth("3"): 0.3,
    _growth("4"): 1.5,  # a cube's volume, times a number of steps that grows with its side
    _growth("5"): 3.5,
    _growth("1/2"): 2.5,
    _growth("2/3"): 2.5,
    _growth("3/2"): 2.5,
    _growth("-1"): 2.5,
    _growth("0", logs=1): 2.5,
    _growth("1", logs=1): 2.0,
    _growth("2", logs=1): 2.5,
    _growth("3", logs=1): 2.5,
}
_COST_OF_A_TERM = 1.0
_COST_OF_A_DISGUISE = 3.0  # A term that falls with P and one that levels off add up to little but a constant.
# Beside work that the ranks divide, other work is mostly on a block's surface or is overhead, and so grows more slowly
# with the size. A small term that does not would take over in a large run, so it needs more evidence.
_COST_OF_UNDIVIDED_WORK = 3.0
# Serial work adds to a rank's mean as 1 / P, so a term that does not fall beside divided work is work that every rank
# repeats. This makes that no likelier than work on a block's surface.
_COST_OF_REPLICATED_WORK = 1.5
# The cost of sharing cores mimics work that grows as log P, and in a lesser region it mimics any growth with P.
_COST_OF_GROWING_WORK = 2.0
_COST_OF_A_BLEND = 3.0  # Two powers of a size pass through any two sizes, so those are no evidence for them.
# A term that falls with P and one that grows can follow almost any overhead at three values of P. Overhead is alike at
# every size, so further sizes seem to confirm them. This cost is that of a disguise and of a blend together.
_COST_OF_A_DIP = _COST_OF_A_DISGUISE + _COST_OF_A_BLEND
_FEW_RANK_COUNTS = 3
_MOST_TERMS = 3

# The prior on how far values lie from their law, as a share of them. Times are typically 3% off, within a factor of
# three. No short law is much nearer to a real program than that, so a closer fit is luck and earns nothing. But counts
# and simulated times may be exact, so a little weight is spread over the levels of rounding error.
_NOISE_LEVELS = np.geomspace(1e-7, 1, 57)
TYPICAL_NOISE = 0.03
_NOISE_SPREAD = math.log(3)
_LEAST_NOISE = 1 / 6  # of the typical noise. This and the cost of a term did best on real and planted scaling series.
_EXACT = 1e-4
_CHANCE_OF_EXACTNESS = 0.05
_SQUARES = np.geomspace(1e-16, 1e4, 400)  # the sums of squared errors at which the likelihood is tabulated

# A run on fewer ranks says less about larger ones. Its noise is taken to grow as this power of how many times fewer.
_DISCOUNT = 0.5
_SERIAL_MISS = 0.25  # the share by which a law may miss the runs on one rank. It is a judgement.
_SMALLEST_SCALE = 0.05  # of the median value. An error in a smaller value counts as if the value were this large.

_CANDIDATES_PER_STEP = 40_000  # This keeps a fit in two parameters to some tens of milliseconds.
_FULL_FITS = 1000  # how many of those get a full fit
_RIDGE = 1e-13  # It lets terms that the values cannot tell apart be solved for too.
_RIVALS = 100  # how many of the likeliest laws are kept
_LEAST_ODDS = 0.1  # against the likeliest law, for another to be chosen
_AS_CENTRAL = 0.02  # A likelier law is preferred if it is only this much further from the others.
_PROBES = (2, 8)  # Laws are compared at these multiples of each parameter's largest value.
_FAR_IN_RANKS = (1, 16, 512)  # Forecasts are asked for up to about these multiples of the largest run's ranks,
_FAR_IN_SIZE = (1, 4, 32)  # and these of its sizes.
# The runs establish a law's growth if, far beyond them, laws with this probability come within this factor of it or
# exceed it. Both are judgements.
_ESTABLISHED = 0.8
_AS_STEEP = 1.5


@dataclass(frozen=True)
class LawFit:
    """The chosen `law`, and the `rivals` that the values allow too, with their probabilities. It is one of them."""

    law: Law
    rivals: tuple[Law, ...]
    weights: Array

    def quantiles_at(self, points: Mapping[str, ArrayLike], levels: Sequence[float]) -> Array:
        """Return a row for each of these quantiles of the rivals' values."""
        values = np.array([rival.at(points) for rival in self.rivals])
        quantiles: Array = np.quantile(values, levels, axis=0, weights=self.weights, method="inverted_cdf")
        return quantiles

    def range_at(self, points: Mapping[str, ArrayLike], low: float, high: float) -> Array:
        """Return two rows, with these quantiles of the rivals' values. They are widened to hold the law's own."""
        ends = self.quantiles_at(points, [low, high])
        chosen = self.law.at(points)
        return np.array([np.minimum(ends[0], chosen), np.maximum(ends[1], chosen)])


class _Prior(NamedTuple):
    """What `fit_law` is told of its values."""

    noise: float
    is_work: bool
    main: Term | None


class _Candidates(NamedTuple):
    """A row for each sum of one number of terms."""

    terms: Array  # their numbers
    coefficients: Array
    score: Array  # the logarithm of its probability, but for a constant


def fit_law(
    settings: pd.DataFrame,
    values: ArrayLike,
    noise: float = TYPICAL_NOISE,
    is_work: bool = False,
    main: Term | None = None,
) -> LawFit:
    """Return the law for values that are not negative. `settings` has a row of positive parameters for each.

    Values at the same setting count as their median. A parameter that has only one value is in no term. `noise` is
    the share by which such values typically miss their law, and `is_work` says that they are a rank's mean work.
    If they are the times of a lesser region, `main` is the largest term of the program's work.
    """
    prior = _Prior(noise, is_work, main)
    medians = pd.Series(np.asarray(values, float), pd.MultiIndex.from_frame(settings))
    medians = medians.groupby(level=list(settings.columns)).median()
    points = medians.index.to_frame(index=False).astype(float)
    observed = medians.to_numpy()
    fit = _fit(points, observed, prior)
    if RANKS not in points or points[RANKS].min() != 1 or points[RANKS].nunique() < 3:
        return fit

    # One rank sends nothing, so its time may lie in other regions. If the law misses it, it gets a law of its own.
    is_serial = (points[RANKS] == 1).to_numpy()
    expected = fit.law.at(as_columns(points[is_serial]))
    if np.allclose(expected, observed[is_serial], rtol=_SERIAL_MISS, atol=_SMALLEST_SCALE * np.median(observed)):
        return fit
    parallel = _fit(points[~is_serial], observed[~is_serial], prior)
    serial = _serial_law(points, observed, is_serial, parallel.law, prior)
    rivals = tuple(replace(rival, serial=serial) for rival in parallel.rivals)
    return LawFit(replace(parallel.law, serial=serial), rivals, parallel.weights)


def _serial_law(points: pd.DataFrame, observed: Array, is_serial: Array, parallel: Law, prior: _Prior) -> Law:
    """Return the law on one rank. If those runs lack a size that the others vary, it grows as it does on two."""
    others = points.drop(columns=RANKS)
    on_two = parallel.at(as_columns(points[is_serial].assign(**{RANKS: 2})))
    lacks_a_size = ((others[is_serial].nunique() == 1) & (others.nunique() > 1)).any()
    if not (lacks_a_size and on_two.all()):
        return _fit(points[is_serial], observed[is_serial], prior).law
    factor = float(np.median(observed[is_serial] / on_two))
    terms = []
    coefficients = []
    for term, coefficient in zip(parallel.terms, parallel.coefficients, strict=True):
        terms.append({name: growth for name, growth in term.items() if name != RANKS})
        coefficients.append(factor * coefficient * float(term.get(RANKS, Growth()).at(np.array(2.0))))
    return Law(tuple(terms), tuple(coefficients))


def _fit(points: pd.DataFrame, observed: Array, prior: _Prior) -> LawFit:
    """Return the law for a value at each of some distinct points."""
    if not observed.any():
        return LawFit(Law(), (Law(),), np.ones(1))
    ranks = _ranks_with_values(points, observed)
    if RANKS in points:
        is_kept = points[RANKS].between(*ranks).to_numpy()
        points = points[is_kept]
        observed = observed[is_kept]
    varied = {str(name): column.to_numpy() for name, column in points.items() if column.nunique() > 1}
    laws, weights = _Search(varied, observed, prior).likeliest()
    rivals = tuple(replace(law, ranks=ranks) for law in laws)
    is_eligible = weights >= _LEAST_ODDS * weights[0]
    if varied and (prior.is_work or prior.main is not None):
        is_eligible = _best_established(laws, weights, is_eligible, varied)
    return LawFit(rivals[_most_central(laws, weights, is_eligible, varied)], rivals, weights)


def far_points(largest: Mapping[str, float]) -> pd.DataFrame:
    """Return points from the largest run to far beyond it, in each of these parameters and in several at once."""
    factors = [_FAR_IN_RANKS if name in (RANKS, THREADS) else _FAR_IN_SIZE for name in largest]
    return pd.DataFrame(itertools.product(*factors), columns=list(largest)) * list(largest.values())


def _ranks_with_values(points: pd.DataFrame, observed: Array) -> tuple[float, float]:
    """Return the range of ranks outside which every value is 0. It is open on a side where the runs show no end."""
    fewest = 0.0
    most = math.inf
    if RANKS in points:
        ranks = points[RANKS].to_numpy()
        present = ranks[observed > 0]
        if present.min() > ranks.min():
            fewest = float(ranks[ranks < present.min()].max()) + 1
        if present.max() < ranks.max():
            most = float(present.max())
    return fewest, most


class _Search:
    """A beam search among sums of terms, which is exhaustive for one parameter."""

    def __init__(self, points: Mapping[str, Array], observed: Array, prior: _Prior) -> None:
        self._noise = prior.noise
        self._is_work = prior.is_work
        self._is_lesser = prior.main is not None
        self._rank_counts = len(np.unique(points.get(RANKS, [])))
        self._names = list(points)
        self._growths = [_IN_RANKS if name in (RANKS, THREADS) else _IN_SIZE for name in points]
        self._count = len(observed)

        # Terms are numbered as the cells of an array that has an axis for each parameter's growths.
        scale = np.maximum(observed, _SMALLEST_SCALE * np.median(observed[observed > 0]))
        columns = 1 / scale[None, :]
        self._costs = np.full(1, _COST_OF_A_TERM)
        self._falls = np.zeros(1, bool)
        self._levels_off = np.zeros(1, bool)
        for x, growths in zip(points.values(), self._growths, strict=True):
            falls = [growth.power < 0 for growth in growths]
            levels_off = [growth.power == 0 and growth.boundary > 0 for growth in growths]
            self._falls = np.logical_or.outer(self._falls, falls).ravel()
            self._levels_off = np.logical_or.outer(self._levels_off, levels_off).ravel()
            factors = np.array([growth.at(x) for growth in growths])
            columns = (columns[:, None, :] * factors[None, :, :]).reshape(-1, self._count)
            self._costs = np.add.outer(self._costs, list(growths.values())).ravel()

        # For each parameter, the position of each term's growth among that parameter's, and the growth's power.
        positions = np.indices([len(growths) for growths in self._growths]).reshape(len(points), len(columns))
        self._positions = dict(zip(points, positions, strict=True))
        self._powers = {
            name: np.array([float(growth.power) for growth in growths])[self._positions[name]]
            for name, growths in zip(points, self._growths, strict=True)
        }
        self._sizes = {name: len(np.unique(x)) for name, x in points.items() if name not in (RANKS, THREADS)}
        self._in_sizes = sum((self._powers[name] for name in self._sizes), np.zeros(len(columns)))
        self._is_like_overhead = np.zeros(len(columns), bool)
        if prior.is_work and RANKS in points:
            is_overhead = np.array([growth.power == 0 and growth.logs > 0 for growth in _IN_RANKS])
            if self._is_lesser:
                is_overhead |= [growth.power > 0 for growth in _IN_RANKS]
            self._is_like_overhead = is_overhead[self._positions[RANKS]]
            self._costs += _COST_OF_GROWING_WORK * self._is_like_overhead
        if prior.main is not None:
            self._costs += self._cost_of_overtaking(prior.main)

        # In these units a coefficient is the largest share that its term has of any value, so it lies from 0 to 1.
        self._units = np.maximum(columns.max(axis=1), np.finfo(float).tiny)
        relevance = np.ones(self._count)
        if RANKS in points:
            relevance = (points[RANKS] / points[RANKS].max()) ** _DISCOUNT
        self._columns = columns / self._units[:, None] * relevance
        self._target = observed / scale * relevance

    def _cost_of_overtaking(self, main: Term) -> Array:
        """Return the further cost of each term that would overtake the program's main work as the size grows.

        Such a term is no likelier in a region of its own than beside that work in one law.
        """
        in_ranks = self._powers.get(RANKS, np.zeros(len(self._costs)))
        main_in_ranks = float(main.get(RANKS, Growth()).power)
        main_in_sizes = float(sum(main.get(name, Growth()).power for name in self._sizes))
        is_less_divided = (in_ranks > main_in_ranks) & (self._in_sizes > 0)
        overtakes = (self._in_sizes > main_in_sizes) | (is_less_divided & (self._in_sizes == main_in_sizes))
        is_replicated = is_less_divided & (in_ranks >= 0)
        costs: Array = _COST_OF_UNDIVIDED_WORK * overtakes + _COST_OF_REPLICATED_WORK * is_replicated
        return costs

    def likeliest(self) -> tuple[list[Law], Array]:
        """Return the likeliest laws, the best first, and their probabilities."""
        found = [self._fitted(np.arange(len(self._columns))[:, None])]
        # With as many terms as values, any sum would fit. Two values may have two terms, though, as the prior decides.
        most_terms = min(_MOST_TERMS, max(self._count - 1, 2), self._count)
        for _ in range(1, most_terms):
            if len(found[-1].terms):
                found.append(self._extended(found[-1].terms[: self._beam_width]))
        entries = [entry for each in found for entry in zip(*(column[:_RIVALS] for column in each), strict=True)]
        entries.sort(key=lambda entry: -entry[2])
        scores = np.array([score for _, _, score in entries[:_RIVALS]])
        laws = [self._law(terms, coefficients) for terms, coefficients, _ in entries[:_RIVALS]]
        return laws, np.exp(scores - logsumexp(scores))

    @property
    def _beam_width(self) -> int:
        return max(3, _CANDIDATES_PER_STEP // 2 // len(self._columns))

    def _extended(self, seeds: Array) -> _Candidates:
        """Return the likeliest sums of a seed and one more term.

        A good sum may have no part that fits well alone, so each term of the best sums is then swapped for every other.
        """
        first = self._promising(seeds)
        best = self._fitted(first).terms[: max(1, self._beam_width // first.shape[1])]
        shorter = np.concatenate([np.delete(best, position, axis=1) for position in range(best.shape[1])])
        return self._fitted(np.unique(np.concatenate([first, self._promising(np.unique(shorter, axis=0))]), axis=0))

    def _promising(self, seeds: Array) -> Array:
        """Return the sums of a seed and another term that are worth a full fit.

        The part of each term that a seed cannot explain is fitted to what that seed leaves, for all terms at once.
        """
        size = seeds.shape[1]
        design = self._columns[seeds]  # (seeds, terms, values)
        inverse = np.linalg.inv(design @ design.transpose(0, 2, 1) + _RIDGE * np.eye(size))
        coefficients = inverse @ (design @ self._target)[..., None]
        residuals = self._target - (coefficients * design).sum(axis=1)
        overlaps = design @ self._columns.T  # (seeds, terms, all terms)
        explained = inverse @ overlaps
        unexplained = np.maximum((self._columns**2).sum(axis=1) - (overlaps * explained).sum(axis=1), _RIDGE)
        added = residuals @ self._columns.T / unexplained

        is_positive = (added > 0) & (coefficients > explained * added[:, None]).all(axis=1)
        np.put_along_axis(is_positive, seeds, False, axis=1)
        seed, term = np.nonzero(is_positive)
        squares = (residuals**2).sum(axis=1)[seed] - (added**2 * unexplained)[seed, term]
        costs = self._costs[seeds].sum(axis=1)[seed] + self._costs[term]
        best = np.argsort(costs - _log_evidence(squares, self._count - size - 1, self._noise))[:_FULL_FITS]
        sums: Array = np.sort(np.column_stack([seeds[seed[best]], term[best]]), axis=1)
        return sums

    def _fitted(self, sums: Array) -> _Candidates:
        """Fit each sum, and return those whose coefficients are all positive, the likeliest first."""
        size = sums.shape[1]
        design = self._columns[sums]  # (sums, terms, values)
        gram = design @ design.transpose(0, 2, 1)
        coefficients = np.linalg.solve(gram + _RIDGE * np.eye(size), (design @ self._target)[..., None])[..., 0]
        is_positive = (coefficients > 0).all(axis=1)
        sums = sums[is_positive]
        coefficients = coefficients[is_positive]
        residuals = np.einsum("st,stv->sv", coefficients, design[is_positive]) - self._target

        # Laplace's approximation integrates the coefficients out. None can be less certain than its prior.
        _, volume = np.linalg.slogdet(gram[is_positive] / (2 * math.pi) + self._noise**2 * np.eye(size))
        evidence = _log_evidence((residuals**2).sum(axis=1), self._count - size, self._noise) - volume / 2
        score = evidence - self._costs[sums].sum(axis=1) - self._cost_of_company(sums)
        order = np.argsort(-score, kind="stable")
        return _Candidates(sums[order], coefficients[order], score[order])

    def _cost_of_company(self, sums: Array) -> Array:
        """Return the further cost of each sum whose terms are unlikely to occur together."""
        is_disguised = self._falls[sums].any(axis=1) & self._levels_off[sums].any(axis=1)
        costs = np.where(is_disguised, _COST_OF_A_DISGUISE, 0.0)
        if RANKS not in self._powers:
            return costs
        in_ranks = self._powers[RANKS]
        if self._is_work:
            is_replicated = (in_ranks[sums] == -1).any(axis=1) & (in_ranks[sums] >= 0).any(axis=1)
            costs += np.where(is_replicated, _COST_OF_REPLICATED_WORK, 0.0)
        if self._is_work and self._is_lesser and self._rank_counts <= _FEW_RANK_COUNTS:
            is_a_dip = (in_ranks[sums] < 0).any(axis=1) & self._is_like_overhead[sums].any(axis=1)
            costs += np.where(is_a_dip, _COST_OF_A_DIP, 0.0)
        if not self._sizes:
            return costs
        in_sizes = self._in_sizes
        for first, second in itertools.permutations(sums.T, 2):
            is_less_divided = (in_ranks[first] < 0) & (in_ranks[second] > in_ranks[first])
            keeps_up = (in_sizes[second] >= in_sizes[first]) & (in_sizes[second] > 0)
            costs += _COST_OF_UNDIVIDED_WORK * (is_less_divided & keeps_up)
            is_alike = self._positions[RANKS][first] == self._positions[RANKS][second]
            for name, values in self._sizes.items():
                powers = self._powers[name]
                is_blend = is_alike & (powers[second] > powers[first]) & (powers[first] > 0)
                costs += _COST_OF_A_BLEND * (is_blend & (values == 2))
        return costs

    def _law(self, numbers: Array, coefficients: Array) -> Law:
        terms = tuple(self._term(number) for number in numbers.tolist())
        return Law(terms, tuple((coefficients / self._units[numbers]).tolist()))

    def _term(self, number: int) -> Term:
        term = {}
        for name, growths in reversed(list(zip(self._names, self._growths, strict=True))):
            number, position = divmod(number, len(growths))
            if position:  # The first growth is the constant.
                term[name] = list(growths)[position]
        return term


def _log_evidence(squares: Array, freedom: int, noise: float) -> Array:
    """Return the log-likelihood of each sum of squared errors, averaged over the levels of noise that it may have."""
    table = _evidence_table(freedom, noise)
    evidence: Array = np.interp(np.log(np.maximum(squares, _SQUARES[0])), np.log(_SQUARES), table)
    return evidence


@lru_cache
def _evidence_table(freedom: int, noise: float) -> Array:
    """Return `_log_evidence` at a few hundred sums, which serve all the candidates."""
    typical = np.exp(-0.5 * (np.log(_NOISE_LEVELS / noise) / _NOISE_SPREAD) ** 2)
    typical[_LEAST_NOISE * noise > _NOISE_LEVELS] = 0
    exact = _NOISE_LEVELS <= _EXACT
    prior = (1 - _CHANCE_OF_EXACTNESS) * typical / typical.sum() + _CHANCE_OF_EXACTNESS * exact / exact.sum()
    terms = -freedom * np.log(_NOISE_LEVELS) - _SQUARES[:, None] / (2 * _NOISE_LEVELS**2)
    table: Array = logsumexp(terms[:, prior > 0] + np.log(prior[prior > 0]), axis=1)
    return table


def _best_established(laws: list[Law], weights: Array, is_likely: Array, points: Mapping[str, Array]) -> Array:
    """Return which of the likely laws have only growth that the runs establish, or else which comes nearest to that.

    A program has many small regions. If each took the growth that it more likely has than not, the few that are wrong
    would make up most of a far forecast.
    """
    far = as_columns(far_points({name: x.max() for name, x in points.items()}))
    forecasts = np.maximum([law.at(far) for law in laws], np.finfo(float).tiny)
    established = np.quantile(forecasts, 1 - _ESTABLISHED, axis=0, weights=weights, method="inverted_cdf")
    excess = (forecasts / established).max(axis=1)
    is_constant = np.array([law.terms == ({},) for law in laws])  # It has no growth to establish.
    is_best: Array = is_likely & (is_constant | (excess <= max(_AS_STEEP, excess[is_likely].min())))
    return is_best


def _most_central(laws: list[Law], weights: Array, is_eligible: Array, points: Mapping[str, Array]) -> int:
    """Return the position of the eligible law whose forecasts are nearest to the others', in ratio and on average."""
    if not points:
        return 0
    largest = {name: x.max() for name, x in points.items()}
    probes = pd.DataFrame(
        [largest | {name: largest[name] * factor} for name, factor in itertools.product(points, _PROBES)]
    )
    columns = {name: probes[name].to_numpy() for name in points}
    forecasts = np.log(np.maximum([law.at(columns) for law in laws], np.finfo(float).tiny))
    distance = np.abs(forecasts[:, None] - forecasts[None, :]).mean(axis=2) @ weights
    distance[~is_eligible] = np.inf
    return int(np.argmax(distance <= distance.min() + _AS_CENTRAL))
