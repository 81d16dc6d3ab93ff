"""The time at each of some points: the measured one where there are runs, and otherwise the fit's forecast."""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from pamelakit.errors import PamelaError
from pamelakit.fitting.decisions.sizes import Columns, followers, measured_values
from pamelakit.fitting.fit_set import FitSet
from pamelakit.fitting.machine_fit import Forecast, MachineFit
from pamelakit.fitting.uncertainty import LEVEL
from pamelakit.prediction.points import Array, Points

# Beyond the runs, the curve's miss at the largest run fades out over this factor in x. It is a judgement, which keeps
# a size just past the last run in line with that run.
_FADING = 2
_FEWEST_SPARE_REPEATS = 2  # Fewer do not show how large the noise is.


class Times(NamedTuple):
    """A time for each point, with the range in which one new run should fall."""

    time: Array
    low: Array
    high: Array
    is_measured: Array
    curve: Array  # the fit's own forecast
    fault: PamelaError | None  # why some times are NaN

    @property
    def margins(self) -> tuple[Array, Array]:
        """How far the range reaches below and above each time, in logarithms."""
        with np.errstate(all="ignore"):
            return np.log(self.time / self.low), np.log(self.high / self.time)


def has_runs(fits: FitSet, fit: MachineFit) -> bool:
    """Tell whether the fit is that of a series of runs, and not one that was carried to another machine."""
    if not len(fit.observed.time):
        return False
    return any(fit is own for own in fits.by_label.values())


def comparable_runs(fit: MachineFit, points: Columns, row: int, but: list[str]) -> Array:
    """Return a mask of the observations that have this point's value for every parameter but some."""
    is_alike = np.ones(len(fit.observed.time), bool)
    for name in points.keys() - set(but):
        is_alike &= np.isclose(measured_values(fit, name), points[name][row], rtol=1e-9, atol=0)
    return is_alike


def times_at(fits: FitSet, fit: MachineFit, points: Columns, x: str | None) -> Times:
    """Return the times. Between runs that differ only in x, the curve is moved so that it passes through them."""
    forecast = fits.forecast(fit, points)
    size = Points.of(points).size
    curve = np.broadcast_to(forecast.time, size).astype(float)
    times = Times(
        time=curve.copy(),
        low=np.broadcast_to(forecast.low, size).astype(float),
        high=np.broadcast_to(forecast.high, size).astype(float),
        is_measured=np.zeros(size, bool),
        curve=curve,
        fault=forecast.fault,
    )
    if has_runs(fits, fit):
        at_the_runs = fits.forecast(fit, fit.observed.settings)
        for row in range(size):
            (runs,) = np.nonzero(comparable_runs(fit, points, row, but=[]))
            if len(runs) == 1:
                _enter_measurement(times, row, fit, runs[0], at_the_runs)
        if x and not times.is_measured.all():
            with np.errstate(all="ignore"):
                misses = np.log(fit.observed.time / at_the_runs.time)
            for row in np.flatnonzero(~times.is_measured).tolist():
                _move_towards_the_runs(times, row, fit, points, x, misses)
    if forecast.fault and np.isnan(times.time).all():
        raise forecast.fault
    return times


def noise_margin(at_the_runs: Forecast) -> float:
    """Return how far one run may stray, in log time, as the band at a typical run shows it.

    A band that is wider on one side, or at a few runs, says more of the curve than of the noise.
    """
    with np.errstate(all="ignore"):
        margins = np.log([at_the_runs.time / at_the_runs.low, at_the_runs.high / at_the_runs.time])
    narrower = np.fmin.reduce(np.where(margins > 0, margins, np.nan))
    if np.isnan(narrower).all():
        return 0
    return float(np.nanmedian(narrower))


def _enter_measurement(times: Times, row: int, fit: MachineFit, run: int, at_the_runs: Forecast) -> None:
    """Put a measured time in place of a forecast. Its range is that of the repeats' noise, or else the band's."""
    observed = fit.observed
    if observed.spare_repeats >= _FEWEST_SPARE_REPEATS:
        quantile = stdtrit(observed.spare_repeats, (1 + LEVEL) / 2)
        margin = quantile * observed.scatter * np.sqrt(1 + 1 / observed.repeats[run])
    else:
        margin = noise_margin(at_the_runs)
    time = observed.time[run]
    times.time[row] = time
    times.low[row] = min(time * np.exp(-margin), observed.fastest[run])
    times.high[row] = max(time * np.exp(margin), observed.slowest[run])
    times.is_measured[row] = True


def _move_towards_the_runs(times: Times, row: int, fit: MachineFit, points: Columns, x: str, misses: Array) -> None:
    """Correct a forecast by the curve's misses at the runs on either side. The range keeps the curve's band too."""
    moving = followers(fit, x)
    along = measured_values(fit, x).astype(float)
    is_usable = comparable_runs(fit, points, row, but=[x, *moving]) & (along > 0) & np.isfinite(misses)
    # If a size that followed x in the runs is now held fixed, those runs are of other problems.
    is_held = any(len(set(points[name])) == 1 for name in moving)
    if is_held or not is_usable.any() or not points[x][row]:
        return
    order = np.argsort(along[is_usable])
    along = along[is_usable][order]
    misses = misses[is_usable][order]
    # Below the runs the miss stays. Were it to fade, the first doubling would seem faster or slower by that much.
    knots = np.log([*along, along[-1] * _FADING])
    factor = np.exp(np.interp(np.log(points[x][row]), knots, [*misses, 0]))
    times.time[row] *= factor
    times.low[row] *= min(factor, 1)
    times.high[row] *= max(factor, 1)
