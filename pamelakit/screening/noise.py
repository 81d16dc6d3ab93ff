"""The noise in an experiment, and how large an effect it could fake.

A chance here is that of noise alone giving so large a t for any of the terms, so it allows for their number.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy import stats

from pamelakit.screening.terms import Array

_DRAWS, _MOST_DRAWN = 40_000, 8_000_000


class Noise(NamedTuple):
    """`deviation` is that of one run. `freedom` is that of the residuals, and `contrasts` the number in Lenth's."""

    deviation: float
    terms: int
    freedom: int = 0
    contrasts: int = 0

    def chance(self, t: Array) -> Array:
        if self.contrasts:
            largest = _largest_ts(*self[1:])
            return 1 - np.searchsorted(largest, np.abs(t)) / len(largest)
        single = 2 * stats.t.sf(np.abs(t), max(self.freedom, 1))
        return 1 - (1 - single) ** self.terms  # type: ignore[no-any-return]

    def critical(self, alpha: float) -> float:
        if self.contrasts:
            return float(np.quantile(_largest_ts(*self[1:]), 1 - alpha))
        return float(stats.t.isf((1 - (1 - alpha) ** (1 / self.terms)) / 2, self.freedom)) if self.freedom else math.nan


def pseudo_deviation(contrasts: Array) -> Array:
    """Lenth's (1989), along the last axis: a median of the contrasts that are not plainly effects."""
    sizes = np.sort(np.abs(contrasts), axis=-1)
    small = (sizes <= 2.5 * 1.5 * np.median(sizes, axis=-1, keepdims=True)).sum(axis=-1, keepdims=True)
    middle = (np.take_along_axis(sizes, place, axis=-1) for place in ((small - 1) // 2, small // 2))
    return 0.75 * sum(middle)[..., 0]  # type: ignore[index, no-any-return]


def pooled(contrasts: Array, squares: "Array | float", freedom: int) -> Array:
    """With a residual sum of `squares`. Lenth's counts for a third of its contrasts."""
    weight = contrasts.shape[-1] / 3
    return np.sqrt((weight * pseudo_deviation(contrasts) ** 2 + squares) / (weight + freedom))  # type: ignore[no-any-return]


@lru_cache(maxsize=64)
def _largest_ts(terms: int, freedom: int, contrasts: int) -> Array:
    """By simulation, since the t distribution that Lenth proposed makes the test too strict."""
    chance, draws = np.random.default_rng(0), min(_DRAWS, _MOST_DRAWN // contrasts)
    noise = chance.standard_normal((draws, contrasts))
    deviation = pooled(noise, chance.chisquare(freedom, draws) if freedom else 0, freedom)
    return np.sort(np.abs(noise[:, :terms]).max(axis=1) / deviation)
