"""Finds one sum of mechanisms for a series of runs, or one for each regime if it changes its behaviour sharply."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy.optimize import nnls

from pamelakit.builders.discovery.changes import with_changes
from pamelakit.builders.discovery.hypotheses import columns_of
from pamelakit.builders.discovery.importance_sampling import sample_posterior
from pamelakit.builders.discovery.mechanisms import Term, catalogue, time_of
from pamelakit.builders.discovery.noise import NOISE_LEVELS
from pamelakit.builders.discovery.posterior import Posterior
from pamelakit.builders.discovery.summary import coefficient, sum_for_forecasts, sum_through_the_runs
from pamelakit.builders.discovery.trend import last_jump, with_trend
from pamelakit.builders.discovery.variables import Variables
from pamelakit.fitting.machine_fit import POOR_FIT
from pamelakit.prediction.points import Array

# A regime's law has two coefficients, so a third run is the first to test it.
_FEWEST_TO_TEST = 3
# The rest are judgements.
_MOST_REGIMES = 4
_STARTS_TRIED = 20  # at the largest jumps, and as many evenly spaced, which keeps the search of a long series quick
_HANDOVERS_TRIED = 50  # between two runs
_FAR_BETTER = 1 / 5  # as a share of the largest error of one model
_CLOSE = 0.1  # the relative error within which a regime's law must follow its runs
_USUAL_NOISE = 0.03  # as a relative error
_DOUBT_OF_A_TURN = 0.4  # the chance that a turn which only three runs show is noise or a step
_MANY_RUNS = 12  # So many show their own scatter.
_DEVIATIONS_BY_CHANCE = 3.5  # One normal error in 2,000 is larger.
_WEIGHT_OF_THE_LAST_RUN = 10  # Forecasts start from it, so the last law must pass close to it.
_SUPERLINEAR_POWERS = (-1.25, -1.5, -2, -3)


@dataclass(frozen=True)
class Regime:
    """A sum of terms for the runs from `first` to `last` along the first variable. Most series have only one."""

    values: dict[Term, float]  # the coefficients, in seconds
    posterior: Posterior  # which has the other sums that would also fit
    first: float
    last: float


@dataclass(frozen=True)
class Series:
    """The runs that are to get one model, and what is expected of it."""

    points: Array
    time: Array
    variables: Variables
    log_prior_of_noise: Array
    strong: bool  # whether the scaling is strong
    may_fall: bool  # whether any term may fall with the process count

    @property
    def _along(self) -> Array:
        return np.asarray(self.points[self.variables.axis])

    def as_one_regime(self) -> Regime:
        """Return the sum of terms that best forecasts from all the runs."""
        return self._last_regime(np.full(len(self.time), True))

    def divided(self, whole: Regime) -> list[Regime]:
        """Return the `whole` or, if that misses a run by far, a regime for each behaviour that the runs show."""
        if not self.variables.is_one_axis:
            return [whole]  # In two parameters, the changes are among the terms.
        points, log_time = whole.posterior.distinct_runs(self.variables.axis)
        along = points[self.variables.axis]
        time = np.exp(log_time)
        errors = time_of(whole.values, points) / time - 1
        starts = _starts_of_regimes(along, time, errors, self.strong)
        worst = np.abs(errors).max()
        if not starts and worst > _CLOSE and last_jump(whole.posterior, self.variables.axis) != 1:
            starts = [len(along) - 1]
        if not starts and worst > POOR_FIT and len(along) <= _FEWEST_TO_TEST:
            # Among so few runs a turn is taken for noise, and no division can follow it.
            turning = self._with_little_noise(whole)
            if np.abs(time_of(turning.values, points) / time - 1).max() <= _CLOSE:
                return [turning]
        if not starts:
            return [whole]

        regimes = []
        for start, end in zip([0, *starts], starts, strict=False):
            if end - start > 1:
                regimes.append(self._early_regime(along[start], along[end - 1]))
            else:
                regimes.append(self._regime_of_the_first_run(points[:, :2], time[0]))

        last = replace(whole, first=along[starts[-1]])
        if len(along) - starts[-1] >= _FEWEST_TO_TEST:
            # A trend is better seen in all the runs, so the last regime's own sum must have a reason.
            own = self._last_regime(self._along >= last.first)
            if not own.posterior.is_mostly_trend or np.abs(errors[starts[-1] :]).max() > _CLOSE:
                last = own
        return [*regimes, last]

    def without(self, row: int) -> Posterior:
        """Return the posterior of a series in two parameters, as it would be if this run had not been made."""
        return self._posterior(np.arange(len(self.time)) != row, superlinear=False).with_drift()

    def _with_little_noise(self, whole: Regime) -> Regime:
        """Return the sum of terms that best forecasts if the noise is no more than usual. The band allows for more."""
        log_prior = self.log_prior_of_noise - (NOISE_LEVELS / _USUAL_NOISE) ** 2 / 2
        posterior = sample_posterior(whole.posterior.columns, self.points, self.time, log_prior)
        values = sum_for_forecasts(posterior)
        posterior = with_trend(posterior, self.variables.axis, self.log_prior_of_noise, most_share=_DOUBT_OF_A_TURN)
        return replace(whole, values=values, posterior=posterior)

    def _last_regime(self, is_inside: Array) -> Regime:
        """Return the sum of terms that best forecasts from these runs."""
        posterior = self._posterior(is_inside, superlinear=False)
        if self.variables.is_one_axis:
            posterior = with_trend(posterior, self.variables.axis, self.log_prior_of_noise)
        else:
            posterior = posterior.with_drift()
        along = self._along[is_inside]
        return Regime(sum_for_forecasts(posterior), posterior, along.min(), along.max())

    def _early_regime(self, first: float, last: float) -> Regime:
        """Return the sum of terms that best follows a range of runs. It ends among the runs, so may be superlinear."""
        posterior = self._posterior((first <= self._along) & (self._along <= last), superlinear=self.strong)
        return Regime(sum_through_the_runs(posterior), posterior, first, last)

    def _regime_of_the_first_run(self, first_two: Array, time: float) -> Regime:
        """Return a regime that passes through the first run. One run shows no shape, so it heads for the second."""
        regime = self._early_regime(*first_two[self.variables.axis])
        factor = time / time_of(regime.values, first_two)[0]
        values = {term: coefficient(factor * value) for term, value in regime.values.items()}
        return replace(regime, values=values, last=regime.first)

    def _posterior(self, is_inside: Array, superlinear: bool) -> Posterior:
        points = self.points[:, is_inside]
        time = self.time[is_inside]
        terms = catalogue(points, self.strong, self.may_fall, superlinear, self.variables.has_threads_apart)
        if not self.variables.is_one_axis:
            terms = with_changes(terms, points, self.variables.has_threads_apart)
        return sample_posterior(columns_of(terms, points, time, points), points, time, self.log_prior_of_noise)


def handover(earlier: Regime, later: Regime, axis: int) -> float:
    """Return the value along the axis from which the later regime holds.

    That is where their curves cross between the runs, so that the time has no false dip or peak. If they do not cross,
    it is the later regime's first run.
    """
    points = np.repeat(later.posterior.points[:, :1], _HANDOVERS_TRIED, axis=1)
    points[axis] = np.geomspace(earlier.last, later.first, _HANDOVERS_TRIED)
    is_above = time_of(earlier.values, points) > time_of(later.values, points)
    crossed = points[axis, is_above != is_above[0]]
    if not len(crossed):
        return later.first
    start = float(f"{crossed[0]:.3g}")
    return start if earlier.last < start < later.first else later.first


def _starts_of_regimes(x: Array, time: Array, errors: Array, strong: bool) -> list[int]:
    """Return the position at which each regime but the first starts, given the `errors` of one model for all."""
    jumps = np.abs(np.diff(errors))
    by_chance = 0.0
    if len(x) > _MANY_RUNS:
        # The median jump is about one standard deviation of the noise, and a few real steps do not move it.
        by_chance = _DEVIATIONS_BY_CHANCE * float(np.median(jumps))
    worst = np.abs(errors).max()
    if worst <= max(_CLOSE, by_chance):
        return []

    at_jumps = 1 + np.argsort(-jumps, kind="stable")[:_STARTS_TRIED]
    if worst > POOR_FIT:
        evenly_spaced = np.linspace(1, len(x) - 1, _STARTS_TRIED).round().astype(int)
        places = np.union1d(at_jumps, evenly_spaced).tolist()
        return _Segmentation(x, time, errors, strong, places, shortest=1).starts(max(_CLOSE, by_chance))
    # A smaller error may be noise. It takes a plain step, between regimes that their runs put to the test.
    places = at_jumps[jumps[at_jumps - 1] > _CLOSE].tolist()
    return _Segmentation(x, time, errors, strong, places, _FEWEST_TO_TEST).starts(max(worst * _FAR_BETTER, by_chance))


class _Segmentation:
    """Segmented regression of runs in order of `x`. A regime's law is a sum of two simple terms.

    A regime may start at any of the `places`, and has at least the `shortest` number of runs. `misses` has the errors
    of one model for all the runs.
    """

    def __init__(self, x: Array, time: Array, misses: Array, strong: bool, places: list[int], shortest: int) -> None:
        self._x = x
        self._time = time
        self._misses = misses
        self._strong = strong
        self._places = places
        self._shortest = shortest
        self._errors = cache(self._errors_of_a_law)
        self._best = cache(self._best_division)

    def starts(self, tolerance: float) -> list[int]:
        """Return where each regime but the first starts, for the fewest regimes that follow all the runs.

        It is empty if no division does. Regimes must average two runs, as shorter ones could follow any noise.
        """
        count = len(self._x)
        for regimes in range(2, min(_MOST_REGIMES, count // 2) + 1):
            errors, starts = self._best(count, regimes)
            if np.abs(errors).max() <= tolerance:
                return starts
        return []

    def _best_division(self, end: int, regimes: int) -> tuple[Array, list[int]]:
        """Return the errors and the starts of the least-squares division of the runs before `end`.

        This is dynamic programming. A lone run may have been disturbed, so it is a regime only at either end.
        """
        if regimes == 1:
            return self._errors(0, end), []
        shortest = self._shortest
        if end < len(self._x):
            shortest = max(shortest, 2)
        options: list[tuple[Array, list[int]]] = [(np.array([np.inf]), [])]
        for start in self._places:
            if self._shortest <= start <= end - shortest:
                errors, starts = self._best(start, regimes - 1)
                options.append((np.append(errors, self._errors(start, end)), [*starts, start]))
        return min(options, key=lambda option: float(option[0] @ option[0]))

    def _errors_of_a_law(self, start: int, end: int) -> Array:
        """Return the relative errors of the law that fits these runs best."""
        x = self._x[start:end] / self._x[start]
        time = self._time[start:end] / self._time[start]
        is_last = end == len(self._x)
        weights = np.ones(len(x))
        if is_last:
            weights[-1] = _WEIGHT_OF_THE_LAST_RUN

        if self._strong:
            laws = [(1 / x, x**0), (1 / x, x), (x**0, x)]
        else:
            laws = [(x**0, np.log2(2 * x)), (x**0, x), (x, x**2), (x**2, x**3)]
        if self._strong and not is_last:
            laws += [(1 / x, x**power) for power in _SUPERLINEAR_POWERS]
        all_errors = []
        for terms in laws:
            shares = np.column_stack(terms) / time[:, None]
            coefficients, _ = nnls(shares * weights[:, None], weights)
            all_errors.append(shares @ coefficients - 1)
        best = np.asarray(min(all_errors, key=lambda errors: float(errors @ errors)))
        if start == 0 and end == 2:
            # Some law fits any two runs. That must not draw the second run away from a later regime that it fits too.
            return np.asarray(np.maximum(np.abs(best), _USUAL_NOISE))
        if is_last and len(x) < _FEWEST_TO_TEST:
            # So short a last regime keeps the model for all the runs, and is no better than that.
            return np.asarray(np.maximum(np.abs(best), np.minimum(np.abs(self._misses[start:]), _CLOSE)))
        return best
