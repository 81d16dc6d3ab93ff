"""The fit to one machine's runs."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from pamelakit.errors import PamelaError
from pamelakit.fitting.observations import Array, Observations, pooled
from pamelakit.fitting.search import Problem, solve
from pamelakit.fitting.uncertainty import Uncertainty, assess, band
from pamelakit.language.parameters import Parameter
from pamelakit.markup import rounded
from pamelakit.symbolic.reduction import Formula

if TYPE_CHECKING:
    from pamelakit.model import Model

POOR_FIT = 0.2
_VAGUE_RATIO = 10


@dataclass(frozen=True)
class MachineFit(ABC):
    unfitted: "Model"
    seen: Observations
    values: dict[str, float]

    @property
    @abstractmethod
    def intervals(self) -> dict[str, tuple[float, float]]: ...

    @property
    @abstractmethod
    def notes(self) -> list[str]: ...

    @abstractmethod
    def predict(self, given: Mapping[str, Any]) -> tuple[Array, Array, Array]:
        """Time, low and high."""

    @property
    def heading(self) -> str:
        """What the values are the values of, if the user did not write the model."""
        return ""

    @property
    def _formula(self) -> Formula:
        return self.unfitted.reduce().time

    @property
    def errors(self) -> Array:
        """Predicted over measured, less 1."""
        return self._formula(**self.seen.settings, **self.values) / self.seen.time - 1  # type: ignore[no-any-return]

    @property
    def undetermined(self) -> tuple[str, ...]:
        def vague(parameter: Parameter, low: float, high: float) -> bool:
            whole_range = (
                parameter.low is not None
                and parameter.high is not None
                and low <= parameter.low < parameter.high <= high
            )
            return whole_range or high > _VAGUE_RATIO * low

        return tuple(name for name, ends in self.intervals.items() if vague(self.unfitted.parameters[name], *ends))


@dataclass(frozen=True)
class LeastSquaresFit(MachineFit):
    doubt: Uncertainty
    first_row: int = 0  # of its observations, among those of all the machines that share the fit

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        return dict(zip(self.values, zip(self.doubt.low.tolist(), self.doubt.high.tolist(), strict=True), strict=True))

    @property
    def notes(self) -> list[str]:
        notes = list(self.seen.notes)
        if not self.doubt.spare:
            notes.append(
                "There are no more distinct runs than unknowns, so nothing tests the model. Measure more sizes."
            )
        else:
            notes += self._untested()
        extents = []
        for name in self.undetermined:
            low, high = map(rounded, self.intervals[name])
            extents.append(f"{name} (anything from {low} {'up' if high == 'inf' else f'to {high}'} fits)")
        notes += [f"The data cannot determine {' or '.join(extents)}."] * bool(extents)
        for name, value in self.values.items():
            parameter = self.unfitted.parameters[name]
            if (
                value
                and value in (float(parameter.low or 0), float(parameter.high or 0))
                and name not in self.undetermined
            ):
                notes.append(f"{name} stopped at the end of its range, {rounded(value)}. A wider range may fit better.")
        if (worst := np.abs(self.errors).max()) > POOR_FIT:
            notes.append(f"The model misses a measured time by {worst:.0%}, so it may lack a term.")
        return notes

    def _untested(self) -> Iterator[str]:
        for row in range(len(self.seen.time)):
            if (unknown := self.doubt.lone.get(self.first_row + row)) is not None:
                where = ", ".join(f"{name} = {rounded(column[row], 6)}" for name, column in self.seen.settings.items())
                if (name := list(self.values)[unknown]) not in self.undetermined:
                    yield (
                        f"{name} rests on one time alone{f', at {where}' * bool(where)}. Nothing tests its term, so "
                        "its interval and the band may be too narrow. Measure another size near there."
                    )

    def predict(self, given: Mapping[str, Any]) -> tuple[Array, Array, Array]:
        point = {**self.values, **given}
        time = np.atleast_1d(self._formula(**point))
        others = {name: self.doubt.plausible[:, [k]] for k, name in enumerate(self.values) if name not in given}
        doublings = np.zeros(len(time))
        for name, seen in self.seen.settings.items():
            wanted = np.asarray(point.get(name, self.unfitted.parameters[name].default or 0), float)
            least = seen[seen > 0].min() if seen.any() else 1  # stands in for 0, which has no logarithm
            position, ends = (np.log2(np.where(v > 0, v, least / 2)) for v in (wanted, seen))
            doublings += np.abs(position - np.clip(position, ends.min(), ends.max()))
        with np.errstate(all="ignore"):
            plausible = np.broadcast_to(self._formula._or_nan(point | others), (len(self.doubt.plausible), len(time)))
            return time, *band(time, plausible, doublings, self.doubt, self.seen)


def fit_together(parts: list[tuple["Model", Observations]], free: list[Parameter]) -> list[LeastSquaresFit]:
    """One set of values for all the parts. The free parameters and the columns must be unbound in their models."""
    formulas = [(model.reduce().time, seen) for model, seen in parts]

    def ratios(trials: Array) -> Array:
        unknowns = {parameter.name: np.minimum(trials[:, [k]], 1e200) for k, parameter in enumerate(free)}
        return np.hstack([formula._or_nan(seen.settings | unknowns) / seen.time for formula, seen in formulas])

    whole = np.array([parameter.count for parameter in free])
    low = np.array([float(parameter.count if parameter.low is None else parameter.low) for parameter in free])
    high = np.array([np.inf if parameter.high is None else float(parameter.high) for parameter in free])
    guess = np.clip([float(parameter.setting or 1) for parameter in free], low, high)
    problem = Problem(ratios, low, high, whole)
    with np.errstate(all="ignore"):
        if not (solution := solve(problem, guess)):
            for formula, seen in formulas:
                formula(**seen.settings, **{p.name: value for p, value in zip(free, guess, strict=True)})
            message = "The model gives a time of 0 for some of the runs, whatever the unknowns are."
            raise PamelaError(message, "Add the work that those runs do, or leave them out.")
        doubt = assess(problem, *solution, pooled([seen for _, seen in parts]))
    values = {p.name: int(value) if p.count else float(value) for p, value in zip(free, solution[0], strict=True)}
    first_rows = accumulate((len(seen.time) for _, seen in parts), initial=0)
    return [
        LeastSquaresFit(with_steady_columns(model, seen), seen, values, doubt, first_row)
        for (model, seen), first_row in zip(parts, first_rows, strict=False)
    ]


def with_steady_columns(model: "Model", seen: Observations) -> "Model":
    """A column with one value in all the runs says what was run, so predictions assume it unless told otherwise."""
    columns = {name: column for name, column in seen.settings.items() if name in model.parameters}
    steady = {name: column[0] for name, column in columns.items() if (column == column[0]).all()}
    return model._with_defaults(steady) if steady else model
