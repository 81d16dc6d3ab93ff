"""The fit of a model that was found from the runs, and what it predicts."""

from dataclasses import dataclass

import numpy as np

from pamelakit._util.workers import ShowProgress
from pamelakit.builders.discovery.design import untested_factor, variance_of_the_unseen
from pamelakit.builders.discovery.late_changes import band_after_a_late_change
from pamelakit.builders.discovery.mechanisms import Term
from pamelakit.builders.discovery.posterior import BAND_QUANTILES, Posterior
from pamelakit.builders.discovery.regimes import Regime
from pamelakit.builders.discovery.variables import Variables
from pamelakit.errors import PamelaError
from pamelakit.fitting.machine_fit import POOR_FIT, Forecast, MachineFit
from pamelakit.notes import Notes
from pamelakit.prediction.points import Array, Values

_MOST_UNTESTED = 2  # A judgement: a time is unknown if what the runs never varied may change it by a larger factor.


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
        """Return the model's times, with a band that always holds them. Both are NaN where the runs say nothing."""
        time = np.atleast_1d(self._bound(**given))
        settings = {name: given.get(name, column.max()) for name, column in self.observed.settings.items()}
        with np.errstate(all="ignore"):
            untested = self._untested_factor(settings)
            low, high = self._band(self.variables.points(settings), self._more_variance(settings))
            low = low / untested
            high = high * untested
            if given.keys() & self.values.keys():  # Another value for a coefficient moves the band with the time.
                factor = np.nan_to_num(time / self._bound(**settings), nan=1)
                low = low * factor
                high = high * factor
        # Where every term vanishes, a real run still takes time.
        high = np.where(time > 0, high, np.maximum(high, self.observed.time.min()))
        is_unknown = untested > _MOST_UNTESTED
        time = np.where(is_unknown, np.nan, time)
        fault = self._fault_off_the_line() if is_unknown.any() else None
        return Forecast(time, np.minimum(low, time), np.maximum(high, time), fault=fault)

    def _untested_factor(self, settings: Values) -> Array:
        if self.variables.is_one_axis:
            return np.ones(1)
        return untested_factor(self.variables.points(self.observed.settings), self.variables.points(settings))

    def _fault_off_the_line(self) -> PamelaError:
        first, second = self.variables.names
        return PamelaError(
            f"The runs only change {first} and {second} together, so they do not show the effect of either alone.",
            f"Keep the two in step as the runs do, or add runs at other values of {second} for the same {first}.",
        )

    def _more_variance(self, settings: Values) -> Array:
        """Return the variance of log time that the curves lack at each point."""
        variance = np.array([self.observed.variance_hidden_by_averaging])
        variables = self.variables
        if not variables.threads:
            return variance
        # A product that was measured may still be made of more threads, or more ranks, than any run had.
        apart = Variables(variables.processes, variables.threads)
        as_counts, as_product = (
            variance_of_the_unseen(each.points(self.observed.settings), each.points(settings))
            for each in (apart, variables)
        )
        return np.asarray(variance + np.maximum(as_counts - as_product, 0))

    def _band(self, points: Array, variance: Array) -> tuple[Array, Array]:
        """Return the low and high ends. A change may lie anywhere between two runs, so the band spans both sides."""
        along = points[self.variables.axis]
        previous_ends = [-np.inf, *(regime.last for regime in self.regimes[:-1])]
        next_starts = [*(regime.first for regime in self.regimes[1:]), np.inf]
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
        return low, high
