"""The fit of a model that was found from the runs, and what it predicts."""

from dataclasses import dataclass

import numpy as np

from pamelakit._util.workers import ShowProgress
from pamelakit.builders.discovery.late_changes import band_after_a_late_change
from pamelakit.builders.discovery.mechanisms import Term
from pamelakit.builders.discovery.posterior import BAND_QUANTILES, Posterior
from pamelakit.builders.discovery.regimes import Regime
from pamelakit.builders.discovery.variables import Variables
from pamelakit.fitting.machine_fit import POOR_FIT, Forecast, MachineFit
from pamelakit.notes import Notes
from pamelakit.prediction.points import Array, Values

# These are judgements.
_IN_STEP = (
    0.1  # Runs whose log sizes lie this close to a line in log P changed the two together. A narrow range needs less.
)
_STEEPEST_POWER = 3  # of a size in the time, among the usual ones


@dataclass(frozen=True)
class DiscoveredFit(MachineFit):
    """The time is the model's. The intervals and the band are the posterior's, so they allow for other mechanisms."""

    variables: Variables
    regimes: tuple[Regime, ...]
    terms: dict[str, tuple[Regime, Term]]  # by the name of the coefficient
    formula: str
    found_notes: Notes
    doubtful_jump: float  # the factor by which a lone run at the largest size left the trend, or 1
    # These two are only for a model in two parameters.
    late_axes: tuple[int, ...]  # the parameters along which only the largest value shows a change
    other_posteriors: tuple[Posterior, ...]  # which leave out a run that may be a bad one

    @property
    def heading(self) -> str:
        return f"time = {self.formula}"

    @property
    def notes(self) -> Notes:
        return self.found_notes

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        intervals = {}
        for name, (regime, term) in self.terms.items():
            low, high = np.quantile(regime.posterior.coefficients(term), BAND_QUANTILES).tolist()
            intervals[name] = (min(low, self.values[name]), max(high, self.values[name]))
        return intervals

    def predict(self, given: Values, progress: ShowProgress = True) -> Forecast:
        """Return the model's times, with a band that always holds them."""
        time = np.atleast_1d(self._bound(**given))
        settings = {name: given.get(name, column.max()) for name, column in self.observed.settings.items()}
        with np.errstate(all="ignore"):
            low, high = self._band(self.variables.points(settings))
            if given.keys() & self.values.keys():  # Another value for a coefficient moves the band with the time.
                factor = np.nan_to_num(time / self._bound(**settings), nan=1)
                low = low * factor
                high = high * factor
        # Where every term vanishes, a real run still takes time.
        high = np.where(time > 0, high, np.maximum(high, self.observed.time.min()))
        return Forecast(time, np.minimum(low, time), np.maximum(high, time))

    def _band(self, points: Array) -> tuple[Array, Array]:
        """Return the low and high ends. A change may lie anywhere between two runs, so the band spans both sides."""
        along = points[self.variables.axis]
        previous_ends = [-np.inf, *(regime.last for regime in self.regimes[:-1])]
        next_starts = [*(regime.first for regime in self.regimes[1:]), np.inf]
        variance = self.observed.variance_hidden_by_averaging
        low = np.full(len(along), np.nan)
        high = np.full(len(along), np.nan)
        for regime, previous_end, next_start in zip(self.regimes, previous_ends, next_starts, strict=True):
            may_hold = (previous_end < along) & (along < next_start)
            for posterior in regime.posterior.with_steps_at_their_ends():
                own_low, own_high = posterior.band(points, variance)
                low = np.where(may_hold, np.fmin(low, own_low), low)
                high = np.where(may_hold, np.fmax(high, own_high), high)

        others = [posterior.band(points, variance) for posterior in self.other_posteriors]
        for axis in self.late_axes:
            others.append(band_after_a_late_change(self.regimes[-1].posterior, axis, points, variance))
        for other_low, other_high in others:
            low = np.fmin(low, other_low)
            high = np.fmax(high, other_high)

        # A jump that only one run shows may not last.
        undone = np.where(along >= self.regimes[-1].last, 1 / self.doubtful_jump, 1)
        low = low * np.minimum(undone, 1)
        high = high * np.maximum(undone, 1)

        # A run that the model misses by far may be right. The band holds it, and so leaves the time there open.
        measured = self.variables.points(self.observed.settings)
        for row in np.flatnonzero(np.abs(self.errors) > POOR_FIT):
            is_there = np.isclose(points, measured[:, [row]], atol=0).all(axis=0)
            low = np.where(is_there, np.minimum(low, self.observed.time[row]), low)
            high = np.where(is_there, np.maximum(high, self.observed.time[row]), high)
        if self.variables.is_one_axis:
            return low, high
        factor = _untested_factor(measured, points)
        return low / factor, high * factor


def _untested_factor(measured: Array, points: Array) -> Array:
    """Return how far off the time may be at each point, if the runs only changed their two parameters together.

    Such runs lie on one line, and say nothing about the effect of leaving it. Otherwise the factor is 1.
    """
    line = np.polynomial.Polynomial.fit(np.log(measured[0]), np.log(measured[1]), deg=1)
    scatter = np.abs(np.log(measured[1]) - line(np.log(measured[0]))).max()
    if scatter > _IN_STEP * min(np.ptp(np.log(measured[1])), 1):
        return np.ones(points.shape[1])
    distance = np.abs(np.log(points[1]) - line(np.log(points[0])))
    return np.asarray(np.exp(_STEEPEST_POWER * np.nan_to_num(np.maximum(distance - scatter, 0), posinf=0)))
