"""How far the unknowns and the predictions can move before the fit is measurably worse."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from pamelakit.fitting.confidence_region import Region, Sensitivity
from pamelakit.fitting.objective import Objective
from pamelakit.fitting.observations import Observations
from pamelakit.fitting.problem import Optimum
from pamelakit.prediction.points import Array

LEVEL = 0.9  # of all intervals and bands

_FULL_LEVERAGE = 0.995  # It would be 1, but for the error of a numerical Jacobian.
# Nothing checks the model at an observation that alone sets an unknown, so a fit that misses it by this much is still
# plausible. It is a judgement of what programs lose at their largest size, for reasons that no term of a model has.
_ERROR_OF_A_LONE_OBSERVATION = 0.15


@dataclass(frozen=True)
class Uncertainty:
    """The confidence region of a fit, and the noise from which it follows."""

    region: Region
    limit: float  # the largest sum of squares that is plausible
    noise: float  # the relative error of one observation, or infinity if nothing shows it
    quantile: float  # Student's, for LEVEL
    spare: int  # the residual degrees of freedom: how many observations are not needed to set the unknowns


def assess(objective: Objective, observed: Observations, overlap: int = 1) -> Uncertainty:
    """Return the uncertainty of the best fit. This lowers the objective's weights for observations that stand alone.

    The plausible fits are those whose cost is within (t s)² of the least, for Student's quantile t and the noise s.
    For a linear model that gives the textbook intervals. If up to `overlap` observations hold the same seconds of a
    run, as a region and the whole run do, they may share their noise, and that allowance is so many times as large.
    """
    best = objective.best
    spare = len(observed.time) - Sensitivity(best).rank
    freedom = spare or observed.spare_repeats
    if not freedom:
        everything = Region(best.problem.low, best.problem.high, best.point[None])
        return Uncertainty(everything, limit=np.inf, noise=np.inf, quantile=1, spare=0)

    misfit = np.sqrt(best.cost / spare) if spare else 0
    # A few points can fit well by luck, but not better than their repeats agree.
    of_repeats = observed.scatter * np.sqrt(np.mean(1 / observed.repeats))
    noise = max(misfit, of_repeats, objective.least_noise)
    quantile = float(stdtrit(freedom, (1 + LEVEL) / 2))
    margin = quantile * noise
    if spare and margin < _ERROR_OF_A_LONE_OBSERVATION:
        lone = list(lone_observations(best))
        if lone:
            weights = np.ones(len(observed.time))
            weights[lone] = margin / _ERROR_OF_A_LONE_OBSERVATION
            objective.set_weights(weights)
    limit = objective.best.cost + overlap * margin**2
    return Uncertainty(objective.region(limit), limit, noise, quantile, spare)


def lone_observations(optimum: Optimum) -> dict[int, int]:
    """Map each observation that nothing else can check to the unknown that it sets.

    One with all the leverage is matched whatever its time, as when it alone lies beyond the knee of a `max`.
    """
    sensitivity = Sensitivity(optimum.weighted(1.0))
    rows = np.flatnonzero(sensitivity.leverage > _FULL_LEVERAGE)
    return {int(row): int(sensitivity.influence[:, row].argmax()) for row in rows}


def prediction_band(
    time: Array, plausible_times: Array, doublings: Array, uncertainty: Uncertainty, observed: Observations
) -> tuple[Array, Array]:
    """Return the low and the high end of the band in which one new run should fall.

    Three errors in log time add in quadrature. The unknowns' is the range of `plausible_times`, which has a row for
    each plausible fit. The second is the noise of one run. The third is the model's own, which is taken to drift by
    the misfit that was seen for each of the `doublings` beyond the data.
    """
    variance = uncertainty.noise**2 * (1 + doublings) + observed.variance_hidden_by_averaging
    if not uncertainty.spare:  # Repeats show the noise, but only a spare observation can show a misfit.
        variance = np.where(doublings > 0, np.inf, variance)
    margin = uncertainty.quantile * np.sqrt(variance)

    def distance_to(extreme: Array) -> Array:
        return np.asarray(np.hypot(np.nan_to_num(np.log(extreme / time), posinf=np.inf), margin))

    fastest = np.fmin.reduce(plausible_times)
    slowest = np.fmax.reduce(plausible_times)
    low = time * np.exp(-distance_to(fastest))
    high = np.where(time > 0, time * np.exp(distance_to(slowest)), slowest)
    return low, high
