"""Finds the one short sum of terms that best follows the forecasts of a posterior, at the runs and beyond them."""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from pamelakit.builders.discovery.hypotheses import Columns, Regression, beam_search, columns_of
from pamelakit.builders.discovery.mechanisms import Term
from pamelakit.builders.discovery.noise import NOISE_LEVELS
from pamelakit.builders.discovery.posterior import Posterior
from pamelakit.fitting.problem import TINY
from pamelakit.prediction.points import Array

# These are judgements. benchmarks/forecasts.py measures the forecasts that result.
_FORECAST_FACTORS = np.array([2, 4, 8, 16, 64, 1024])  # times the largest run
_FACTORS_FOR_A_SIZE_ALONE = 4  # the first so many of them
_TOLERANCE = 0.5  # beyond the runs, as a share of the curves' standard deviation
_ODDS_OF_A_TERM = 0.3
_ODDS_OF_A_CHANGE = 0.01  # A step or a cap can follow any slight bend, and would mislead a reader if it did no more.
# So few runs do not show their noise, and the prior's would let a sum miss them for no reason.
_FEW_RUNS = 4
_NOISE_AMONG_FEW = 0.03
_FINALISTS = 5
_MOST_EVALUATIONS = 30  # in refining a finalist
_DIGITS = 4  # of a coefficient

_ONE_DEVIATION = (0.16, 0.84)  # as quantiles of a normal distribution
_FIRST_SHARES = (1e-15, 1e3)  # These keep the start of a refinement within its bounds.
_BOUNDS_OF_LOG_SHARES = (-40, 10)


class _Target(NamedTuple):
    """The curve that the summary should follow, and by how much it may miss the log time at each point."""

    points: Array
    log_time: Array
    tolerance: Array


class _Candidate(NamedTuple):
    merit: float
    values: dict[Term, float]


def sum_for_forecasts(posterior: Posterior) -> dict[Term, float]:
    """Return the terms, with their coefficients in seconds, that best follow the posterior at the runs and beyond."""
    return _best_sum(posterior, _forecast(posterior))


def sum_through_the_runs(posterior: Posterior) -> dict[Term, float]:
    """Return the terms, with their coefficients in seconds, that follow the runs. They need hold nowhere else."""
    run_count = len(posterior.time)
    noise = float(np.median(posterior.noise_levels))
    if run_count <= _FEW_RUNS:
        noise = min(noise, _NOISE_AMONG_FEW)
    target = _Target(posterior.points, np.log(posterior.time), np.full(run_count, noise))
    return _best_sum(posterior, target)


def _best_sum(posterior: Posterior, target: _Target) -> dict[Term, float]:
    """Return the sum that is best for its odds and its errors together."""
    columns = _supported_columns(posterior, target)
    finest = target.tolerance.min()
    regression = Regression(columns, finest / target.tolerance)

    def score(hypotheses: Array) -> Array:
        _, shares, squares = regression.solve(hypotheses)
        merit = columns.log_odds_of(hypotheses) - squares / (2 * finest**2)
        is_positive = ((shares > 0) | (hypotheses == 0)).all(axis=1)
        return np.where(is_positive, merit, -np.inf)

    finalists = beam_search(regression, score, len(posterior.time))[:_FINALISTS]
    candidates = [_refined(hypothesis, regression, target) for hypothesis in finalists]
    return max(candidates, key=lambda candidate: candidate.merit).values


def _forecast(posterior: Posterior) -> _Target:
    """Return the posterior's best guess at the runs and beyond them, which is the mean of its middle half."""
    points = np.hstack([posterior.points, _points_beyond(posterior.points)])
    curves, _ = posterior.log_times(points)
    quarter = len(curves) // 4
    log_time = np.sort(curves, axis=0)[quarter:-quarter].mean(axis=0)
    low, high = np.quantile(curves, _ONE_DEVIATION, axis=0)
    tolerance = _TOLERANCE * (high - low) / 2 + NOISE_LEVELS[0]
    tolerance[: len(posterior.time)] = posterior.leeway
    return _Target(points, log_time, tolerance)


def _points_beyond(points: Array) -> Array:
    """Return points with more processes than the runs have, with a larger size, and with both."""
    counts, sizes = (np.unique(np.quantile(axis, [0, 0.5, 1], method="nearest")) for axis in points)
    more_processes, larger_sizes = (_values_beyond(axis) for axis in points)
    beyond = [
        *product(more_processes, sizes),
        *product(counts, larger_sizes[:_FACTORS_FOR_A_SIZE_ALONE]),
        *zip(more_processes, larger_sizes, strict=False),
    ]
    return np.array(beyond).T


def _values_beyond(axis: Array) -> Array:
    if not np.ptp(axis):
        return np.empty(0)  # It is no variable.
    return np.asarray(axis.max() * _FORECAST_FACTORS)


def _supported_columns(posterior: Posterior, target: _Target) -> Columns:
    """Return the columns of the terms that some curve has.

    Their posterior probabilities replace the prior odds, so that the model names the mechanisms that the runs support.
    """
    probabilities = zip(posterior.columns.terms, posterior.inclusion_probabilities, strict=True)
    odds = {term: _ODDS_OF_A_TERM * probability for term, probability in probabilities if probability}
    for term in odds:
        if term.step or term.cap:
            odds[term] *= _ODDS_OF_A_CHANGE
    columns = columns_of(list(odds), target.points, np.exp(target.log_time), posterior.points)
    return replace(columns, log_odds=np.log([1, *odds.values()])[columns.term])


def _refined(hypothesis: Array, regression: Regression, target: _Target) -> _Candidate:
    """Fit a hypothesis to the target's log time itself, and not to its tangent, with any knee free to move."""
    columns = regression.columns
    is_present = hypothesis > 0

    def seconds(log_shares: Array) -> Array:
        shares = np.zeros(len(hypothesis))
        shares[is_present] = np.exp(log_shares)
        return np.asarray(shares * columns.unit[hypothesis])

    def residuals(log_shares: Array) -> Array:
        (predicted,) = columns.times(hypothesis[None], seconds(log_shares)[None], target.points)
        return np.asarray((np.log(predicted + TINY) - target.log_time) / target.tolerance)

    shares = regression.solve(hypothesis[None]).coefficients[0, is_present]
    start = np.log(np.clip(shares, *_FIRST_SHARES))
    best = least_squares(residuals, start, bounds=_BOUNDS_OF_LOG_SHARES, max_nfev=_MOST_EVALUATIONS)
    values = {}
    for number, value in zip(columns.term[hypothesis[is_present]], seconds(best.x)[is_present], strict=True):
        values[columns.terms[number - 1]] = coefficient(value)
    return _Candidate(columns.log_odds_of(hypothesis[None])[0] - best.cost, values)


def coefficient(value: float) -> float:
    """Return a value with as many digits as a model's text shows."""
    return float(f"{value:.{_DIGITS}g}")
