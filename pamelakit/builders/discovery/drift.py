"""The trend of runs in two parameters: the lasting factors by which they stray from a sum of mechanisms.

The errors in log time are modelled as a random walk along each parameter, plus noise. This is Gaussian process
regression. A forecast then starts from the level of the nearest runs, and its variance grows with each doubling.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import softmax

from pamelakit.fitting.problem import TINY
from pamelakit.prediction.points import Array

# A walk's variance over one doubling is one of these multiples of the noise's. Each is taken to be as likely.
_RATIOS = (0, 0.3, 1, 3, 10, 30)
_FREE_LEVEL = 1e4  # So large a variance, in the same unit, leaves the level of the walks to the runs.


@dataclass(frozen=True)
class Drift:
    """Two random walks, fitted to the errors at some points."""

    points: Array
    ratios: Array  # the variance of each walk over one doubling, as a multiple of `noise_variance`
    noise_variance: float

    @classmethod
    def of(cls, points: Array, errors: Array) -> "Drift":
        """Return the posterior mean of the variances, given the errors in log time at these points."""
        candidates = np.array(list(product(_RATIOS, repeat=2)), float)
        freedom = len(errors) - 1
        variances = np.empty(len(candidates))
        log_likelihoods = np.empty(len(candidates))
        for row, ratios in enumerate(candidates):
            covariance = _covariance(points, points, ratios) + np.eye(len(errors))
            variances[row] = max(errors @ np.linalg.solve(covariance, errors) / freedom, TINY)
            log_likelihoods[row] = -(freedom * np.log(variances[row]) + np.linalg.slogdet(covariance).logabsdet) / 2
        chances = softmax(log_likelihoods)
        noise_variance = float(chances @ variances)
        return cls(points, (chances * variances) @ candidates / noise_variance, noise_variance)

    def at(self, wanted: Array) -> tuple[Array, Array]:
        """Return how much each run's error counts at each wanted point, and the variance that is left there."""
        among_the_runs = _covariance(self.points, self.points, self.ratios) + np.eye(self.points.shape[1])
        with_the_runs = _covariance(self.points, wanted, self.ratios)
        weights = np.linalg.solve(among_the_runs, with_the_runs)
        variance = _FREE_LEVEL - (weights * with_the_runs).sum(axis=0)
        return weights, self.noise_variance * np.maximum(variance, 0)


def _covariance(first: Array, second: Array, ratios: Array) -> Array:
    """Return the covariance of the walks between two sets of points, as a multiple of the noise's variance."""
    doublings = np.abs(np.log2(first)[:, :, None] - np.log2(np.maximum(second, TINY))[:, None])
    return np.asarray(_FREE_LEVEL - np.tensordot(ratios, doublings, 1) / 2)
