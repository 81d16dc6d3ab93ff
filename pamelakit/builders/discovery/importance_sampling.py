"""Draws sums of mechanisms that hold for all the runs, from the posterior over hypotheses, coefficients and noise.

This is importance sampling. Relative errors make each hypothesis a linear problem with a near-Gaussian posterior, which
proposes the draws. Their weights then put right what that leaves out: errors in the logarithm, positive coefficients,
and a knee in its place.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, logsumexp, ndtri_exp, softmax

from pamelakit.builders.discovery.hypotheses import (
    MOST_TERMS,
    Columns,
    Regression,
    beam_search,
    diagonals,
    distinct,
    term_counts,
)
from pamelakit.builders.discovery.noise import NOISE_LEVELS, OUTLIER_SCALE, suspects
from pamelakit.builders.discovery.posterior import Posterior, systematic_sample
from pamelakit.fitting.problem import TINY
from pamelakit.prediction.points import Array

# These are judgements, which trade time against the sampling error of a forecast.
_PROPOSALS = 24_000
_DRAWS = 2000
_TEMPERING = 0.8  # The proposals are flatter than the scores, since those are rough.
# These are judgements too. docs/discovery.md says with which errors in view the priors were settled.
_ODDS_OF_ONE_MORE_TERM = 0.2  # Terms only add, so those that the runs cannot rule out would push forecasts up.
_QUIETEST_MACHINE = 0.005  # Runs with less noise than this are seldom disturbed.
_TRACE_SHARE = 0.01  # Below this share of the time, the prior of a term's size levels off.
_VARIANCE_IF_NONE_IS_SPARE = 1e-3
_FEW_POINTS = 12
_FURTHEST_TANGENT = 2  # as a factor from the measured time
_FEWEST_POINTS_WITH_AN_OUTLIER = 4  # Of three points, any one could be the odd one.

_AREA_UNDER_THE_PRIOR_OF_SHARES = 1.96
_LOG_ROOT_2PI = np.log(2 * np.pi) / 2
_TABULATED_SQUARES = np.geomspace(1e-14, 1e4, 150)
_ALMOST_1 = 1 - 1e-9  # Rounding may leave a sum of probabilities just under 1.


def sample_posterior(columns: Columns, points: Array, time: Array, log_prior_of_noise: Array) -> Posterior:
    """Return equally likely curves for these runs. The result is seeded, so it is the same every time."""
    models, hypotheses = _models_and_hypotheses(columns, points, time, log_prior_of_noise)
    chances = softmax(_TEMPERING * np.concatenate([model.score(hypotheses) for model in models]))
    picks = systematic_sample(chances, _PROPOSALS)
    kinds, rows = np.divmod(picks, len(hypotheses))
    proposed = hypotheses[rows]

    # The picks are sorted by their model, so these parts line up with them.
    random = np.random.default_rng(0)
    parts = [models[kind].propose(proposed[kinds == kind], points, time, random) for kind in np.unique(kinds)]
    seconds = np.concatenate([part.seconds for part in parts])
    levels = np.concatenate([part.noise_level for part in parts])
    log_weights = np.concatenate([part.log_weight for part in parts]) - np.log(chances[picks])

    kept = systematic_sample(softmax(log_weights), _DRAWS)
    shares = np.bincount(kinds[kept]) / _DRAWS
    outlier = models[shares.argmax()].outlier if shares.max() > 0.5 else None
    return Posterior(columns, points, time, proposed[kept], seconds[kept], levels[kept], outlier)


class _Proposals(NamedTuple):
    """A draw for each of some hypotheses."""

    seconds: Array  # the coefficients
    noise_level: Array
    log_weight: Array  # the posterior density over the density with which it was drawn, given its hypothesis


@dataclass(frozen=True)
class _BayesianModel:
    """The prior and the likelihood of the hypotheses, if no run was disturbed or if one was."""

    regression: Regression
    log_prior_of_noise: Array
    counts: Array  # whether each run is fitted
    outlier: int | None  # the run that is not
    odds: float

    def search(self, point_count: int) -> Array:
        """Return the likeliest hypotheses, best first."""
        return beam_search(self.regression, self.score, point_count)

    def score(self, hypotheses: Array) -> Array:
        """Return roughly the logarithm of each hypothesis's posterior probability, by Laplace's method."""
        spare = self._spare(hypotheses)
        squares = self.regression.solve(hypotheses).squares
        tables = [np.interp(np.log(squares + TINY), np.log(_TABULATED_SQUARES), row) for row in self._log_likelihoods]
        log_likelihood = np.choose(term_counts(hypotheses), tables)

        variance = squares / np.maximum(spare, 1) + NOISE_LEVELS[0] ** 2
        variance = np.where(spare > 0, variance, _VARIANCE_IF_NONE_IS_SPARE)
        normal, shares, _ = self.regression.solve(hypotheses, ridge=variance)
        log_volume = -np.linalg.slogdet(normal).logabsdet / 2
        # Each coefficient counts by its chance of being positive, and by its prior at about where it then lies.
        errors = np.sqrt(variance[:, None] * np.abs(diagonals(np.linalg.inv(normal))))
        of_shares = log_ndtr(shares / errors) + _log_prior_of_shares(np.maximum(shares, errors / 2))

        total = self._log_prior(hypotheses) + log_likelihood + log_volume + _sum_over_terms(of_shares, hypotheses)
        # A path and its demand can match a step exactly, but only with their knee somewhere else.
        columns = self.regression.columns
        misplacement = columns.misplacement_of_knee(hypotheses, shares * columns.unit[hypotheses])
        uncertainty = np.hypot(*(errors / shares)[:, -2:].T)
        total -= np.where(misplacement > 0, (misplacement / uncertainty) ** 2 / 2, 0)
        return np.where(spare >= 0, np.nan_to_num(total, nan=-np.inf), -np.inf)

    def propose(self, hypotheses: Array, points: Array, time: Array, random: np.random.Generator) -> _Proposals:
        """Draw a level of noise and then the coefficients for each hypothesis, and weigh them by the exact model."""
        columns = self.regression.columns
        squares = self.regression.solve(hypotheses).squares
        chances = softmax(self._log_posterior_of_noise(squares, self._spare(hypotheses)), axis=1)
        chosen = (chances.cumsum(axis=1) < random.uniform(0, _ALMOST_1, (len(hypotheses), 1))).sum(axis=1)
        level = NOISE_LEVELS[chosen]
        normal, centre, _ = self.regression.solve(hypotheses, ridge=level**2)
        shares, log_density = _positive_normal(centre, np.linalg.cholesky(normal) / level[:, None, None], random)
        seconds = np.where(hypotheses > 0, shares * columns.unit[hypotheses], 0)

        errors = np.log(time / columns.times(hypotheses, seconds, points))
        standardised = errors[:, self.counts] / level[:, None]
        weight = self._log_prior(hypotheses)
        weight += (_log_normal_density(standardised) - np.log(level[:, None])).sum(axis=1)
        weight += _sum_over_terms(_log_prior_of_shares(shares) - log_density, hypotheses)
        weight += self.log_prior_of_noise[chosen] - np.log(chances[np.arange(len(chosen)), chosen])
        if self.outlier is not None:  # Its error is Cauchy's, as a disturbed run can be out by any factor.
            weight -= np.log(np.pi * OUTLIER_SCALE * (1 + (errors[:, self.outlier] / OUTLIER_SCALE) ** 2))
            weight -= np.log1p((_QUIETEST_MACHINE / level) ** 2)
        is_valid = (columns.misplacement_of_knee(hypotheses, seconds) == 0) & np.isfinite(weight)
        return _Proposals(seconds, level, np.where(is_valid, weight, -np.inf))

    def _spare(self, hypotheses: Array) -> Array:
        """Return the residual degrees of freedom."""
        return np.asarray(self.counts.sum() - term_counts(hypotheses))

    def _log_prior(self, hypotheses: Array) -> Array:
        of_terms = self.regression.columns.log_odds_of(hypotheses)
        of_terms += np.log(_ODDS_OF_ONE_MORE_TERM) * term_counts(hypotheses)
        return np.asarray(of_terms + np.log(self.odds))

    def _log_posterior_of_noise(self, squares: Array, spare: Array) -> Array:
        """Return how likely each level of noise is, along a new last axis, with the coefficients integrated out."""
        of_spare = -spare[..., None] * (np.log(NOISE_LEVELS) + _LOG_ROOT_2PI)
        log_likelihood = of_spare - squares[..., None] / (2 * NOISE_LEVELS**2)
        return np.asarray(self.log_prior_of_noise + log_likelihood)

    @cached_property
    def _log_likelihoods(self) -> Array:
        """A table by number of terms and sum of squares, with the level of noise integrated out too."""
        spare = np.maximum(self.counts.sum() - np.arange(MOST_TERMS + 1), 0)
        return np.asarray(logsumexp(self._log_posterior_of_noise(_TABULATED_SQUARES, spare[:, None]), axis=-1))


def _models_and_hypotheses(
    columns: Columns, points: Array, time: Array, log_prior_of_noise: Array
) -> tuple[list[_BayesianModel], Array]:
    """Return a model with no outlier and one for each suspect, and the hypotheses that are good under the likeliest."""

    def model(near: Array | float, outlier: int | None = None, odds: float = 1) -> _BayesianModel:
        counts = np.arange(len(time)) != outlier
        return _BayesianModel(Regression(columns, counts, near), log_prior_of_noise, counts, outlier, odds)

    first = model(near=1.0)
    found = [first.search(len(time))]
    leader = found[0][0]
    fitted_over_measured = first.regression.solve(leader[None]).coefficients[0] @ columns.shares[leader]
    errors = fitted_over_measured - 1
    near: Array | float = 1.0
    if len(time) > _FEW_POINTS:
        # Dividing by noisy times biases a fit. Among many points the bias outweighs the uncertainty, so the best
        # curve so far stands in for them.
        near = np.clip(fitted_over_measured, 1 / _FURTHEST_TANGENT, _FURTHEST_TANGENT)

    models = [model(near)]
    if len(time) >= _FEWEST_POINTS_WITH_AN_OUTLIER:
        models += [model(near, row, odds) for row, odds in suspects(points, errors).items()]
        found.append(models[1].search(len(time)))
    return models, distinct(np.vstack(found))


def _sum_over_terms(values: Array, hypotheses: Array) -> Array:
    """Return the sum of each row, without the places that are only padding."""
    return np.asarray(np.where(hypotheses > 0, values, 0).sum(axis=1))


def _log_normal_density(z: Array) -> Array:
    return np.asarray(-(z**2) / 2 - _LOG_ROOT_2PI)


def _log_prior_of_shares(shares: Array) -> Array:
    """Return the log density of a term's share, which may be anything from most of the time to a trace of it."""
    return np.asarray(-np.log(shares + _TRACE_SHARE) / 2 - shares**2 / 2 - np.log(_AREA_UNDER_THE_PRIOR_OF_SHARES))


def _positive_normal(centre: Array, factor: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """Draw positive vectors from normal distributions, and return them with the log density of each component.

    The precision matrices are `factor @ factor.T`. This is the GHK simulator: each component in turn is drawn given
    those before it, from a normal distribution that is cut off at 0.
    """
    drawn = centre.copy()
    log_density = np.empty_like(centre)
    for place in reversed(range(centre.shape[1])):
        inverse_deviation = factor[:, place, place]
        shift = (factor[:, place + 1 :, place] * (drawn - centre)[:, place + 1 :]).sum(axis=1)
        mean = centre[:, place] - shift / inverse_deviation
        log_positive = log_ndtr(mean * inverse_deviation)
        z = -ndtri_exp(np.log1p(-random.uniform(size=len(centre))) + log_positive)
        drawn[:, place] = np.maximum(mean + z / inverse_deviation, 0)
        log_density[:, place] = _log_normal_density(z) + np.log(inverse_deviation) - log_positive
    return drawn, log_density
