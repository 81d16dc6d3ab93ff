"""How sure a speed-up is. Two forecasts of one fit share much of their error, and that part cancels in their ratio."""

import numpy as np

from pamelakit.fitting.decisions.plausible import Case, has_a_region
from pamelakit.fitting.decisions.sizes import Columns, measured_values
from pamelakit.fitting.decisions.times import Times, has_runs, noise_margin
from pamelakit.fitting.fit_set import FitSet
from pamelakit.fitting.least_squares import LeastSquaresFit
from pamelakit.fitting.machine_fit import MachineFit
from pamelakit.prediction.points import Array, Points

# One code's speed-ups on two machines differ by up to this much in their logarithm, and as much again for each
# doubling. It is a round fit to the 90th percentiles of 63 pairs of published series.
_OTHER_MACHINES_SCALING = 0.1


def speedup_margins(fits: FitSet, fit: MachineFit, points: Columns, x: str, times: Times) -> Array:
    """Return how far each speed-up's range reaches below and above it, as two rows of logarithms.

    The last point is the baseline.
    """
    below, above = times.margins
    # Where either time was measured, the two errors are independent and add in quadrature.
    margins = np.array([np.hypot(above, below[-1]), np.hypot(below, above[-1])])
    # With no spare observation, nothing has tested how the model's time changes from one size to another.
    is_untested = isinstance(fit, LeastSquaresFit) and not fit.solution.uncertainty.spare
    if not times.is_measured[-1] and not is_untested:
        with np.errstate(all="ignore"):
            if has_a_region(fit):
                assert isinstance(fit, LeastSquaresFit)
                shared = _over_plausible_fits(fit, points, x, has_runs(fits, fit))
            else:
                shared = _from_nested_bands(fit, points, x, times)
        margins = np.where(times.is_measured, margins, np.fmin(margins, shared))
    is_baseline = np.all([column == column[-1] for column in points.values()], axis=0)
    return np.where(is_baseline, 0, margins)


def _over_plausible_fits(fit: LeastSquaresFit, points: Columns, x: str, was_run: bool) -> Array:
    """Return the spread of the speed-up over the fits, with two runs' noise and the model's drift between the sizes."""
    uncertainty = fit.solution.uncertainty
    trials = np.vstack([list(fit.values.values()), uncertainty.region.plausible])
    grid = Points.grid(list(fit.values), trials, points).values
    bounds = np.log(Case(fit, {}).bound(grid)).reshape(len(trials), -1)
    speedups = bounds[:, -1:] - bounds
    spread = np.array([speedups[0] - np.fmin.reduce(speedups), np.fmax.reduce(speedups) - speedups[0]])

    doublings = np.abs(np.log2(points[x] / points[x][-1]))
    variance = uncertainty.noise**2 * (2 + doublings) + 2 * fit.observed.variance_hidden_by_averaging
    margins = np.hypot(spread, uncertainty.quantile * np.sqrt(variance))
    if not was_run:
        margins = np.hypot(margins, _OTHER_MACHINES_SCALING * (1 + doublings))
    return np.asarray(margins)


def _from_nested_bands(fit: MachineFit, points: Columns, x: str, times: Times) -> Array:
    """Return what the farther forecast's band adds to the nearer one's, with two runs' noise and some drift.

    It is NaN for a point that does not lie on the baseline's side of the runs, since those two share no error.
    """
    noise = noise_margin(fit.predict(fit.observed.settings))
    below, above = np.sqrt(np.maximum(np.square(times.margins) - noise**2, 0))
    added = np.maximum([above - above[-1], below - below[-1]], [below[-1] - below, above[-1] - above])
    doublings = np.abs(np.log2(points[x] / points[x][-1]))
    margins = np.sqrt(np.maximum(added, 0) ** 2 + noise**2 * (2 + doublings))
    measured = measured_values(fit, x)
    side = np.sign(points[x] - np.clip(points[x], measured.min(), measured.max()))
    return np.where((side == side[-1]) & (side != 0), margins, np.nan)
