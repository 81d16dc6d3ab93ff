"""The points at which a model's time is wanted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pamelakit.errors import PamelaError
from pamelakit.symbolic.formulas import TimeFunction

Array = NDArray[Any]
Values = Mapping[str, Any]  # for each parameter, one number or a flat array of them
Faults = dict[int, PamelaError]  # by row

MOST_FAULTS = 1000  # A judgement: each fault takes several evaluations to find, and nobody reads more.


@dataclass(frozen=True)
class Points:
    """`size` points. Each parameter has one number for all of them, or an array with a number for each."""

    values: Values
    size: int

    @staticmethod
    def of(values: Values) -> "Points":
        """Return as many points as the arrays are long. Those must be flat and of one length."""
        return Points(values, max((len(value) for value in values.values() if np.ndim(value)), default=1))

    @staticmethod
    def grid(names: Sequence[str], trials: Array, values: Values) -> "Points":
        """Return all the points in `values` for each row of `trials` in turn. `values` wins where both have a name."""
        size = Points.of(values).size
        columns = {name: trials[:, [position]] for position, name in enumerate(names)} | dict(values)
        for name, value in columns.items():
            if np.ndim(value):
                columns[name] = np.broadcast_to(value, (len(trials), size)).ravel()
        return Points(columns, len(trials) * size)

    def take(self, rows: Array) -> "Points":
        """Return the points in these rows."""
        return Points(self._at(rows), len(rows))

    def point(self, row: int) -> dict[str, Any]:
        """Return the values at one point."""
        return self._at(row)

    def _at(self, index: Array | int) -> dict[str, Any]:
        return {name: value[index] if np.ndim(value) else value for name, value in self.values.items()}

    def evaluate_or_nan(self, formula: TimeFunction) -> Array:
        """Return the formula's value at each point, with NaN where the model is at fault."""
        return np.broadcast_to(formula.or_nan(dict(self.values)), self.size)


def evaluate_each(formula: TimeFunction, points: Points) -> tuple[Array, Faults]:
    """Evaluate a formula, with NaN and an error for each point at which the model is at fault."""
    times = np.full(points.size, np.nan)
    faults: Faults = {}

    def evaluate(rows: Array) -> None:
        """Halve the rows until those at fault are found."""
        chosen = points if len(rows) == points.size else points.take(rows)
        try:
            times[rows] = formula(**chosen.values)
        except PamelaError as error:
            if not len(rows):
                raise  # With no points, the fault is in the model itself.
            if len(rows) == 1:
                faults[int(rows[0])] = error
            elif len(faults) >= MOST_FAULTS:
                given_up = PamelaError(
                    f"This point was skipped, because a point near it failed after {MOST_FAULTS:,} earlier failures."
                )
                faults.update(dict.fromkeys(rows.tolist(), given_up))
            else:
                evaluate(rows[: len(rows) // 2])
                evaluate(rows[len(rows) // 2 :])

    evaluate(np.arange(points.size))
    return times, faults
