"""Works out a model's run time at many points, each by the method that was chosen for it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from pamelakit.errors import DeclinedError, PamelaError
from pamelakit.language.bound import BoundProgram
from pamelakit.prediction.choice import Accuracy, Choice, choose
from pamelakit.prediction.corrections import Corrector
from pamelakit.prediction.engines import formulas_if_any, formulas_of
from pamelakit.prediction.means import (
    STEPS_FOR_A_MEAN,
    WORST_STANDARD_ERROR,
    Mean,
    Plan,
    adaptive_plan,
    fixed_plan,
    simulate_points,
)
from pamelakit.prediction.points import Array, Faults, Points, evaluate_each
from pamelakit.prediction.settings import AUTO, BOUND, ESTIMATE, SIMULATION, Settings
from pamelakit.prediction.shortening import shortened_form_of
from pamelakit.symbolic.estimation.weaknesses import Weakness

# These are judgements of how long someone will wait for one point.
_WORTH_SHORTENING = 50_000  # steps
LONGEST_RUN = 20_000_000  # steps, unless the caller sets max_steps
_QUICK_RUNS_FOR_A_MEAN = 5  # Where the estimate could serve, replications may cost so many quick simulations.

_UNCONFIRMED = "simulations of shorter runs do not confirm the estimate"


@dataclass(frozen=True)
class Prediction:
    """An entry for each point. A time is NaN until it is worked out, and stays so where `faults` has an error."""

    choice: Choice
    time: Array
    method: Array
    standard_error: Array  # of a simulated mean, as a share of it
    replications: Array
    faults: Faults

    @property
    def first_fault(self) -> PamelaError | None:
        """The error of the first point that has one."""
        if not self.faults:
            return None
        return self.faults[min(self.faults)]

    def require_sound(self) -> "Prediction":
        """Return the prediction, or raise its first fault."""
        if self.first_fault:
            raise self.first_fault
        return self

    def still_open(self, rows: Array, method: str) -> Array:
        """Return those of the rows that wait for this method."""
        is_open = (self.method[rows] == method) & np.isnan(self.time[rows])
        open_rows: Array = rows[is_open & ~np.isin(rows, list(self.faults))]
        return open_rows

    def fill(self, rows: Array, part: "Prediction") -> None:
        """Copy the results of a prediction for only these rows into them."""
        self.time[rows] = part.time
        self.method[rows] = part.method
        self.standard_error[rows] = part.standard_error
        self.replications[rows] = part.replications
        for position, error in part.faults.items():
            self.faults[int(rows[position])] = error


@dataclass(frozen=True)
class Predictor:
    """Predicts one model. The parameters that the points give must be unbound in it."""

    model: BoundProgram
    method: str = AUTO
    settings: Settings = field(default_factory=Settings)
    accuracy: Accuracy = field(default_factory=Accuracy)
    calls: int = 1  # how many predictions the caller expects, which decides if the compiled engine is worth loading

    @property
    def is_the_bound(self) -> bool:
        """Whether it gives the bound at every point."""
        if self.method == AUTO:
            formulas = formulas_if_any(self.model)
            return formulas is not None and formulas.is_exact
        return self.method == BOUND

    def predict(self, points: Points, replications: Array | None = None) -> Prediction:
        """Return the time at each point.

        Given the `replications` of an earlier prediction, a random model makes the same draws as it did then.
        """
        prediction = self.start(points)
        self.finish(points, prediction, np.arange(points.size), replications)
        return prediction

    def start(self, points: Points) -> Prediction:
        """Choose the methods, and fill in the times that the bound gives. `finish` adds the rest."""
        choice = self._choose(points)
        return Prediction(
            choice,
            time=np.where(choice.method == BOUND, choice.bound, np.nan),
            method=choice.method.copy(),
            standard_error=np.zeros(points.size),
            replications=np.zeros(points.size, int),
            faults=dict(choice.faults),
        )

    def finish(self, points: Points, prediction: Prediction, rows: Array, replications: Array | None = None) -> None:
        """Work out the times that `start` left open in these rows."""
        # A simulation that proves too slow may pass its point to the estimate. An estimate that fails its check passes
        # its point to simulation with a reason, so that it cannot come back.
        self._simulate(points, prediction, prediction.still_open(rows, SIMULATION), replications)
        self._estimate(points, prediction, prediction.still_open(rows, ESTIMATE), replications)
        self._simulate(points, prediction, prediction.still_open(rows, SIMULATION), replications)

    def _choose(self, points: Points) -> Choice:
        if self.method == AUTO:
            return choose(self.model, points, self.accuracy)
        choice = Choice.everywhere(self.method, points.size)
        if self.method == BOUND:
            bound, faults = evaluate_each(formulas_of(self.model).time, points)
            return replace(choice, bound=bound, faults=faults)
        return choice

    # The estimate

    def _estimate(self, points: Points, prediction: Prediction, rows: Array, replications: Array | None) -> None:
        """Fill in the estimates. A point whose estimate is declined or fails its check is passed to simulation."""
        if not len(rows):
            return
        choice = prediction.choice
        prediction.time[rows], faults = evaluate_each(formulas_of(self.model).estimate, points.take(rows))
        unchecked = rows[choice.needs_check[rows] & np.isfinite(prediction.time[rows])]
        if len(unchecked):
            self._correct(points, prediction, unchecked, replications)

        for position in np.flatnonzero(np.isnan(prediction.time[rows])).tolist():
            row = int(rows[position])
            fault = faults.get(position)
            if fault and not self._may_try_another_method(fault):
                prediction.faults[row] = fault
            else:
                prediction.method[row] = SIMULATION
                choice.reason[row] = _UNCONFIRMED

    def _correct(self, points: Points, prediction: Prediction, rows: Array, replications: Array | None) -> None:
        """Correct these estimates by simulating miniatures. One that they do not confirm becomes NaN."""
        # The caller's settings are meant for the whole model, and not for its miniatures.
        settings = self.settings._replace(replications=None, max_steps=LONGEST_RUN)
        corrector = Corrector(self.model, settings, self.accuracy, self.calls)
        counts = np.zeros(len(rows), int) if replications is None else replications[rows]
        factors, counts = corrector.factors(points.take(rows), prediction.choice.steps[rows], counts)
        prediction.time[rows] = np.maximum(prediction.time[rows] * factors, prediction.choice.bound[rows])
        prediction.replications[rows] = counts

    def _may_try_another_method(self, error: PamelaError) -> bool:
        return self.method == AUTO and isinstance(error, DeclinedError)

    # Simulation

    def _simulate(self, points: Points, prediction: Prediction, rows: Array, replications: Array | None) -> None:
        """Fill in simulated means. A point that proves too slow or too noisy may be passed to the estimate."""
        rows = self._shorten_long_runs(points, prediction, rows, replications)
        if len(rows):
            plans = (self._plan(prediction.choice, row, replications) for row in rows)
            self._run(self.model, points, prediction, rows, plans)

    def _run(
        self, model: BoundProgram, points: Points, prediction: Prediction, rows: Array, plans: Iterable[Plan]
    ) -> None:
        """Simulate the model, or its shortened form, and enter the outcomes in these rows."""
        settings = self.settings
        if settings.max_steps is None and self.method == AUTO:
            settings = settings._replace(max_steps=LONGEST_RUN)
        expected_points = self.calls * int(np.count_nonzero(prediction.method == SIMULATION))
        outcomes = simulate_points(model, points.take(rows), plans, settings, expected_points)
        for row, outcome in zip(rows.tolist(), outcomes, strict=True):
            self._record(prediction, row, outcome)

    def _shorten_long_runs(
        self, points: Points, prediction: Prediction, rows: Array, replications: Array | None
    ) -> Array:
        """Predict the long runs by the model's shortened form, if it has one. Return the rows that are left."""
        steps = prediction.choice.steps[rows]
        is_quick = prediction.choice.is_quick_if_shortened[rows] & (steps > _WORTH_SHORTENING)
        is_long = ~is_quick & (steps > self.accuracy.quick_steps)
        if not (is_quick | is_long).any():
            return rows
        shortened = self.model.cached(shortened_form_of)
        if shortened is None:
            return rows
        if is_quick.any():  # These need no choice of method, and so no formulas of the shortened form.
            self._run(shortened, points, prediction, rows[is_quick], [fixed_plan(np.nan, 1)] * is_quick.sum())
        if is_long.any():
            long_rows = rows[is_long]
            counts = None if replications is None else replications[long_rows]
            prediction.fill(long_rows, replace(self, model=shortened).predict(points.take(long_rows), counts))
        return np.asarray(rows[~(is_quick | is_long)])

    def _plan(self, choice: Choice, row: int, replications: Array | None) -> Plan:
        """Return how often to replicate a point: as before, as was asked for, or else as often as its mean needs."""
        steps = choice.steps[row]
        if replications is not None:
            if replications[row]:
                return fixed_plan(steps, int(replications[row]))
        elif self.method == SIMULATION and self.settings.replications:
            return fixed_plan(steps, self.settings.replications)

        budget = STEPS_FOR_A_MEAN
        if self.method == AUTO and not choice.reason[row]:
            budget = int(_QUICK_RUNS_FOR_A_MEAN * self.accuracy.quick_steps)
        at_least = self.settings.replications or 0
        plan = adaptive_plan(steps, self.accuracy.standard_error, budget, at_least, float(choice.bound[row]))
        if choice.reason[row] == Weakness.UNUSUAL_TAIL:
            return plan._replace(fewest=min(plan.most, plan.fewest * self.accuracy.more_for_rare_events))
        return plan

    def _record(self, prediction: Prediction, row: int, outcome: Mean | PamelaError) -> None:
        """Enter what the simulations of one point gave."""
        if isinstance(outcome, PamelaError):
            self._record_failure(
                prediction, row, outcome, "Use smaller values, or give model.sweep a larger max_steps."
            )
        elif not outcome.is_settled:
            error = _unsettled_error(outcome)
            self._record_failure(prediction, row, error, error.remedy)
        else:
            prediction.time[row] = outcome.time
            if outcome.replications > 1:
                # Chance can put a sample's mean below the bound, but the true mean is never there.
                prediction.time[row] = max(outcome.time, prediction.choice.bound[row])
            prediction.standard_error[row] = outcome.standard_error
            prediction.replications[row] = outcome.replications

    def _record_failure(self, prediction: Prediction, row: int, error: PamelaError, remedy: str) -> None:
        """Pass the point to the estimate if that may serve. Otherwise its time is unknown, or the model is at fault."""
        reason = prediction.choice.reason[row]
        if not self._may_try_another_method(error):
            prediction.faults[row] = error
        elif reason:
            message = f"The time is unknown. Only simulation can give it, because {reason}. {error.message}"
            prediction.faults[row] = DeclinedError(
                message, f"{remedy} For a lower bound, use model.sweep with method='bound'."
            )
        else:
            prediction.method[row] = ESTIMATE


def _unsettled_error(mean: Mean) -> DeclinedError:
    """Return the error for a mean that is too noisy. Its remedy has the replications that would settle it."""
    message = f"The simulated times vary so much that their mean is still uncertain after {mean.replications:,} runs."
    if math.isinf(mean.standard_error):
        return DeclinedError(
            message,
            "Use smaller values, or give model.sweep enough replications for the model's rare events to happen a few "
            "thousand times.",
        )
    # The error falls as the root of the count. That count is doubled, since the error is itself only an estimate.
    needed = 2 * mean.replications * (mean.standard_error / WORST_STANDARD_ERROR) ** 2
    one_digit = int(float(f"{needed:.1g}"))
    return DeclinedError(message, f"Use smaller values, or give model.sweep replications={one_digit}.")
