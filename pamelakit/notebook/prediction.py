"""What a model's formulas give along a curve."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from pamelakit.errors import PamelaError
from pamelakit.fitting.observations import Array
from pamelakit.model import Model
from pamelakit.symbolic.reduction import Formula


class Prediction:
    """Where the model is at fault there is a gap, and `problem` says why. The estimate may be slow, so it is None
    until it is asked for."""

    def __init__(self, model: Model, values: Mapping[str, float], columns: Mapping[str, Array], size: int) -> None:
        self._model, self._values, self._columns = model, values, columns
        self.bound, self.path, self.upper = np.full((3, size), np.nan)
        self.limits = np.full(size, "", dtype=object)
        self.estimate: Array | None = None
        self.problem: PamelaError | None = None
        self.notes: list[str] = []
        try:
            self._predict()
        except PamelaError as error:
            self.problem = error

    def at(self, rows: Any) -> dict[str, Any]:
        return {**self._values, **{name: column[rows] for name, column in self._columns.items()}}

    def _predict(self) -> None:
        reduction = self._model.reduce()
        with suppress(PamelaError):  # the separate steps below find out what can still be drawn
            self.bound[:], self.path[:], self.upper[:], self.limits[:] = reduction._all_at(self.at(slice(None)))
            if np.isfinite(self.bound).all():
                return
        self.bound[:] = reduction.time._or_nan(self.at(slice(None)))
        self.path[:], self.limits[:] = np.nan, ""
        self.upper = self._where_sound(reduction.upper, "upper bound")
        if (sound := np.isfinite(self.bound)).any():
            self.path[sound] = reduction.critical_path(**self.at(sound))
            self.limits[sound] = reduction.bottleneck(**self.at(sound))
        if not sound.all():
            reduction.time(**self.at(~sound))

    def _where_sound(self, formula: Formula | None, name: str) -> Array:
        curve = np.full(len(self.bound), np.nan)
        if formula and (sound := np.isfinite(self.bound)).any():
            try:
                curve[sound] = formula(**self.at(sound))
            except PamelaError as error:
                self.notes.append(f"The {name} is not drawn. {error.message}")
        return curve

    def work_out_estimate(self) -> float:
        """Gives the seconds of processor time that it took."""
        start = time.thread_time()
        self.estimate = self._where_sound(
            self._model.reduce().estimate if np.isfinite(self.bound).any() else None, "estimate"
        )
        return time.thread_time() - start
