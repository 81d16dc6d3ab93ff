"""The fit of a user's model to one machine's runs, and what it predicts."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pamelakit._util.markup import rounded
from pamelakit._util.workers import ShowProgress
from pamelakit.fitting.confidence_region import LOWER, UPPER
from pamelakit.fitting.machine_fit import Forecast, MachineFit
from pamelakit.fitting.note_kinds import FitNote
from pamelakit.fitting.uncertainty import Uncertainty, prediction_band
from pamelakit.notes import Note, Notes, ranked
from pamelakit.prediction.choice import Accuracy
from pamelakit.prediction.limits import UNKNOWN, limits_at
from pamelakit.prediction.points import Array, Points, Values
from pamelakit.prediction.predictor import Prediction, Predictor
from pamelakit.prediction.settings import Settings


@dataclass(frozen=True)
class Solution:
    """How a fit was found, and how sure it is. Machines that share their unknowns also share this."""

    uncertainty: Uncertainty
    method: str  # as it was asked for
    accuracy: Accuracy
    by_the_bound: bool  # whether the bound was the run time for all the plausible fits


@dataclass(frozen=True)
class LeastSquaresFit(MachineFit):
    """Values that match the runs best, less the terms that the runs do not establish."""

    solution: Solution
    relative_errors: Array  # predicted over measured, less 1
    is_poor: bool  # whether the model misses a run by far even with all its terms
    lone: dict[int, str]  # from each observation that nothing else can check, to the unknown that it sets
    methods_used: frozenset[str]

    @property
    def errors(self) -> Array:
        return self.relative_errors

    @property
    def methods(self) -> frozenset[str]:
        return self.methods_used

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        region = self.solution.uncertainty.region
        intervals = {}
        for unknown, (name, value) in enumerate(self.values.items()):
            intervals[name] = (min(region.end(unknown, LOWER), value), max(region.end(unknown, UPPER), value))
        return intervals

    @cached_property
    def rivals(self) -> list[dict[str, float]]:
        """Fits that are as plausible as this one, and in which an undetermined unknown is at an end of its interval."""
        region = self.solution.uncertainty.region
        names = list(self.values)
        rows = [region.farthest(names.index(name), side) for name in self.undetermined for side in (LOWER, UPPER)]
        return [dict(zip(names, row, strict=True)) for row in np.unique(rows, axis=0).tolist()]

    @property
    def notes(self) -> Notes:
        """What the runs leave open or untested, and whether the model misses them."""
        notes = [
            *self.observed.notes,
            *self._notes_on_untested_unknowns(),
            *self._notes_on_undetermined_unknowns(),
            *self._notes_on_ranges(),
        ]
        if self.is_poor:
            text = f"The model misses a measured time by {np.abs(self.errors).max():.0%}, so it may lack a term."
            notes.append(Note(FitNote.POOR_FIT, text))
        return ranked(notes)

    def _notes_on_untested_unknowns(self) -> Iterator[Note]:
        """Yield notes on the unknowns that would match their runs whatever the times were."""
        if not self.solution.uncertainty.spare:
            text = "There are no more distinct runs than unknowns, so nothing tests the model. Measure more sizes."
            yield Note(FitNote.NO_SPARE_RUNS, text)
            return
        for row, name in self.lone.items():
            if name in self.undetermined:
                continue
            settings = [f"{key} = {rounded(column[row], 6)}" for key, column in self.observed.settings.items()]
            place = f", at {', '.join(settings)}" if settings else ""
            text = f"{name} depends on only one measured time{place}. Measure another size near there to confirm it."
            yield Note(FitNote.RESTS_ON_ONE_RUN, text, about=[name])

    def _notes_on_undetermined_unknowns(self) -> Iterator[Note]:
        """Yield one note with the extent of each undetermined unknown, if there are any."""
        extents = []
        for name in self.undetermined:
            low, high = self.intervals[name]
            end = "up" if np.isinf(high) else f"to {rounded(high)}"
            extents.append(f"{name} (anything from {rounded(low)} {end} fits)")
        if extents:
            text = f"The data cannot determine {' or '.join(extents)}."
            yield Note(FitNote.UNDETERMINED, text, about=self.undetermined)

    def _notes_on_ranges(self) -> Iterator[Note]:
        for name, value in self.values.items():
            parameter = self.unfitted.parameters[name]
            ends = (float(parameter.low or 0), float(parameter.high or 0))
            if value and value in ends and name not in self.undetermined:
                text = f"{name} stopped at the end of its range, {rounded(value)}. A wider range may fit better."
                yield Note(FitNote.END_OF_RANGE, text, about=[name])

    def predict(self, given: Values, progress: ShowProgress = True) -> Forecast:
        """Return the times of the central fit, with a band that spans the plausible fits."""
        points = Points.of({**self.values, **given})
        predictor = Predictor(self.unfitted, self.solution.method, Settings(progress=progress), self.solution.accuracy)
        prediction = predictor.predict(points)
        with np.errstate(all="ignore"):
            if self.solution.by_the_bound:
                plausible = self._plausible_times_by_the_bound(prediction, given)
            else:
                plausible = self._plausible_times_by_simulation(predictor, prediction, given)
            doublings = self._doublings_beyond_the_runs(points)
            low, high = prediction_band(prediction.time, plausible, doublings, self.solution.uncertainty, self.observed)
        method = None if predictor.is_the_bound else prediction.method
        return Forecast(prediction.time, low, high, method, prediction.first_fault)

    def _points_for_each(self, fits: Array, given: Values) -> Points:
        """Return all the given points for each row of unknowns. An unknown that is given keeps that value."""
        return Points.grid(list(self.values), fits, given)

    def _plausible_times_by_the_bound(self, central: Prediction, given: Values) -> Array:
        """Return a row of times for each plausible fit."""
        points = self._points_for_each(self.solution.uncertainty.region.plausible, given)
        bounds = points.evaluate_or_nan(self._bound).reshape(-1, len(central.time))
        # Beyond the runs the time may exceed the bound. It is taken to do so by the same factor for every fit.
        excess = np.where(central.choice.bound > 0, central.time / central.choice.bound, 1)
        return np.asarray(bounds * excess)

    def _plausible_times_by_simulation(self, predictor: Predictor, central: Prediction, given: Values) -> Array:
        """Return a row of times for the central fit, and one for each fit at an end of an interval."""
        extremes = self.solution.uncertainty.region.extremes
        predictor = replace(predictor, calls=len(extremes))
        times = [central.time]
        for fit in extremes:
            # The draws are those of the central fit, so that only the unknowns make the difference.
            times.append(predictor.predict(self._points_for_each(fit[None], given), central.replications).time)
        return np.array(times)

    def _doublings_beyond_the_runs(self, points: Points) -> Array:
        """Return how far each point lies outside the runs, added up over the parameters."""
        doublings = np.zeros(points.size)
        for name, measured in self.observed.settings.items():
            wanted = np.asarray(points.values.get(name, self.unfitted.parameters[name].default or 0), float)
            # 0 has no logarithm, so it counts as one halving below the least other value.
            least = measured[measured > 0].min() if measured.any() else 1
            of_wanted = np.log2(np.where(wanted > 0, wanted, least / 2))
            of_measured = np.log2(np.where(measured > 0, measured, least / 2))
            doublings += np.abs(of_wanted - np.clip(of_wanted, of_measured.min(), of_measured.max()))
        return doublings

    def bottleneck(self, given: Values, progress: ShowProgress = True) -> Array:
        """Return the central fit's limit at each point where a sample of the plausible fits agrees with it."""
        uncertainty = self.solution.uncertainty
        fits = np.vstack([list(self.values.values()), uncertainty.region.sample])
        limits = limits_at(self.unfitted, self._points_for_each(fits, given), self.solution.method, progress)
        own, *rivals = limits.reshape(len(fits), Points.of(given).size)
        is_agreed = np.all([(rival == own) | (rival == "") for rival in rivals], axis=0)
        if np.isinf(uncertainty.limit) and len(self.values) > 1 and self.unfitted.has_resources:
            is_agreed[:] = False  # With no spare run, nothing is ruled out.
        return np.where(is_agreed & (own != ""), own, UNKNOWN)
