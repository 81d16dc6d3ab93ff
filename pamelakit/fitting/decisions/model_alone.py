"""A model that was fitted to no runs, in the shape of a fit, so that a plan can be made from it."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from pamelakit._util.workers import ShowProgress
from pamelakit.fitting.fit_set import FitSet
from pamelakit.fitting.machine_fit import Forecast, MachineFit
from pamelakit.fitting.observations import Observations
from pamelakit.language.bound import BoundProgram
from pamelakit.language.parameters import require_known
from pamelakit.notes import Notes
from pamelakit.prediction.points import Points, Values
from pamelakit.prediction.predictor import Predictor
from pamelakit.prediction.settings import AUTO, Settings


@dataclass(frozen=True)
class ModelAlone(MachineFit):
    """It has no observations and no unknowns. Nothing shows how wrong it is, so its forecasts have no bands."""

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        return {}

    @property
    def notes(self) -> Notes:
        return ()

    def predict(self, given: Values, progress: ShowProgress = True) -> Forecast:
        """Return the model's times, with NaN for the ends of their bands."""
        prediction = Predictor(self.unfitted, AUTO, Settings(progress=progress)).predict(Points.of(given))
        unknown = np.full_like(prediction.time, np.nan)
        return Forecast(prediction.time, unknown, unknown, prediction.method, prediction.first_fault)


def without_runs(model: BoundProgram, given: Collection[str]) -> FitSet:
    """Return a set that holds only the model. Every parameter that is not `given` must have a value."""
    require_known(given, model.parameters)
    model.require_values(but=given)
    empty = np.array([])
    observed = Observations({}, time=empty, fastest=empty, slowest=empty, repeats=empty, scatter=0, notes=())
    return FitSet({"": ModelAlone(model, observed, values={})})
