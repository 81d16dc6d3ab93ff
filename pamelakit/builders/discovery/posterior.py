"""The posterior as equally likely curves, and what they say together."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri

from pamelakit.builders.discovery.design import variance_of_the_unseen
from pamelakit.builders.discovery.drift import Drift
from pamelakit.builders.discovery.hypotheses import Columns
from pamelakit.builders.discovery.mechanisms import Term
from pamelakit.builders.discovery.noise import is_smallest
from pamelakit.fitting.problem import TINY
from pamelakit.fitting.uncertainty import LEVEL
from pamelakit.prediction.points import Array

BAND_QUANTILES = ((1 - LEVEL) / 2, (1 + LEVEL) / 2)

_BATCH = 256  # points at a time, which keeps the arrays over all the curves small
_LARGEST_LOGARITHM = 700  # Its exponential still fits in a float.


@dataclass(frozen=True)
class Posterior:
    """`points` and `time` are the runs. The three arrays after them have an entry for each curve.

    The last `walk_count` curves continue a trend. Their errors are a random walk along `axis`, and their noise level
    is that of its step over one doubling. The errors of the others are independent.
    """

    columns: Columns
    points: Array
    time: Array
    hypotheses: Array
    seconds: Array  # the coefficients
    noise_levels: Array
    outlier: int | None  # a run that the mechanisms explain far better as a disturbed one
    walk_count: int = 0
    axis: int = 0
    drift: Drift | None = None  # In two parameters, all the curves follow this trend.

    @property
    def is_mostly_trend(self) -> bool:
        """Whether the runs fail to establish mechanisms, so that most curves only continue their trend."""
        return self.walk_count > len(self.hypotheses) / 2

    @property
    def _walks(self) -> Array:
        """Whether each curve continues a trend."""
        return np.arange(len(self.hypotheses)) >= len(self.hypotheses) - self.walk_count

    def coefficients(self, term: Term) -> Array:
        """Return the term's coefficient in each curve, or 0 if it lacks it. A step or a cap may lie anywhere."""
        numbers = [number for number, other in enumerate(self.columns.terms, 1) if other.kind == term.kind]
        is_the_term = np.isin(self.columns.term[self.hypotheses], numbers)
        return np.asarray(np.where(is_the_term, self.seconds, 0).sum(axis=1))

    @property
    def inclusion_probabilities(self) -> Array:
        """For each term, the share of the curves that have it."""
        counts = np.bincount(self.columns.term[self.hypotheses].ravel(), minlength=len(self.columns.terms) + 1)
        return counts[1:] / len(self.hypotheses)

    @property
    def noise_of_a_run(self) -> Array:
        """For each curve, the level of the noise that does not last from one run to the next."""
        return np.where(self._walks, self.noise_levels / 2, self.noise_levels)

    @property
    def leeway(self) -> Array:
        """For each run, how far the curves' sums of terms typically lie from it, in log time."""
        walked = np.where(self._walks[:, None], self._errors, 0)
        return np.asarray(np.median(np.hypot(walked, self.noise_of_a_run[:, None]), axis=0))

    @property
    def _errors(self) -> Array:
        return np.asarray(np.log(self.time) - self._log_sums_of_terms(self.points))

    def log_times(self, points: Array) -> tuple[Array, Array]:
        """Return the mean and the variance of log time, each shaped (curves, points)."""
        mean = self._log_sums_of_terms(points)
        variance = np.ones_like(mean) * self.noise_levels[:, None] ** 2
        if self.walk_count:
            # A walk goes straight from one run's error to the next, and beyond the runs it stays where it is.
            rows = self._rows_that_count()
            measured, position = np.unique(np.log2(self.points[self.axis, rows]), return_inverse=True)
            wanted = np.log2(np.maximum(points[self.axis], TINY))
            weights = np.array([np.interp(wanted, measured, row) for row in np.eye(len(measured))])
            shared_by_repeats = (weights / np.bincount(position)[:, None])[position]
            mean[self._walks] += self._errors[self._walks][:, rows] @ shared_by_repeats
            variance[self._walks] *= step_variance(np.abs(wanted - measured[:, None]).min(axis=0))
            variance[self._walks] += _variance_within_groups(np.log(self.time[rows]), position)
        if self.drift:
            weights, variance_of_drift = self.drift.at(points)
            mean += self._errors[:, self._rows_that_count()] @ weights
            variance += variance_of_drift
        return mean, variance

    def median_log_times(self, points: Array) -> Array:
        """Return the median of the curves' log times at each point."""
        return np.concatenate([np.median(self.log_times(batch)[0], axis=0) for batch in _batches(points)])

    def with_drift(self) -> "Posterior":
        """Return the posterior of runs in two parameters, with each curve moved by the errors that last."""
        rows = self._rows_that_count()
        return replace(self, drift=Drift.of(self.points[:, rows], np.median(self._errors[:, rows], axis=0)))

    def with_steps_at_their_ends(self) -> list["Posterior"]:
        """Return the posterior with each step as early and as late as the runs allow, or only itself if it has none."""
        if not any(term.step for term in self.columns.terms):
            return [self]
        moved = []
        for is_early in (True, False):
            terms = [term.with_step_moved(is_early) for term in self.columns.terms]
            moved.append(replace(self, columns=replace(self.columns, terms=terms)))
        return moved

    def distinct_runs(self, axis: int) -> tuple[Array, Array]:
        """Return the distinct points in order along an axis, and the mean log time at each."""
        rows = self._rows_that_count()
        _, firsts, position = np.unique(self.points[axis, rows], return_index=True, return_inverse=True)
        log_time = np.bincount(position, np.log(self.time[rows])) / np.bincount(position)
        return self.points[:, rows[firsts]], log_time

    def _rows_that_count(self) -> Array:
        """Return all the runs but an outlier. The smallest always counts, since it often differs for good reason."""
        return np.flatnonzero(is_smallest(self.points) | (np.arange(len(self.time)) != self.outlier))

    def _log_sums_of_terms(self, points: Array) -> Array:
        logarithms = np.log(self.columns.times(self.hypotheses, self.seconds, points))
        logarithms = np.nan_to_num(logarithms, nan=_LARGEST_LOGARITHM)
        return np.asarray(np.clip(logarithms, -_LARGEST_LOGARITHM, _LARGEST_LOGARITHM))

    def band(self, points: Array, more_variance: Array) -> Array:
        """Return a row with the low ends of the band for one new run, and a row with the high ends.

        `more_variance` is added to that of log time at each point.
        """
        # Each curve makes one run. Evenly spaced quantiles of the normal distribution scatter less than draws would.
        count = len(self.hypotheses)
        deviates = np.random.default_rng(0).permutation(ndtri((np.arange(count) + 0.5) / count))[:, None]
        ends = []
        added = more_variance + variance_of_the_unseen(self.points, points)
        for batch, added_there in zip(_batches(points), _batches(added[None]), strict=True):
            mean, variance = self.log_times(batch)
            runs = mean + deviates * np.sqrt(variance + added_there)
            ends.append(np.exp(np.quantile(runs, BAND_QUANTILES, axis=0)))
        return np.hstack(ends)


def _batches(points: Array) -> list[Array]:
    return np.array_split(points, 1 + points.shape[1] // _BATCH, axis=1)


def _variance_within_groups(values: Array, group: Array) -> float:
    """Return the pooled variance among runs at one place, such as those with one product of ranks and threads.

    A walk passes through their mean, so its own steps do not show this noise.
    """
    means = np.bincount(group, values) / np.bincount(group)
    return float(((values - means[group]) ** 2).sum() / max(len(values) - len(means), 1))


def step_variance(doublings: Array) -> Array:
    """Return the variance of a walk's step between runs so far apart, as a share of that over one doubling.

    Half of that is the walk's own, and a quarter is the noise of each run.
    """
    return np.asarray((1 + doublings) / 2)


def systematic_sample(chances: Array, count: int) -> Array:
    """Return `count` positions in order, each as nearly as often as its chance says."""
    return np.searchsorted(np.cumsum(chances), (np.arange(count) + 0.5) / count)
