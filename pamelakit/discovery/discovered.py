"""From runs to a Fit whose model was found, not given."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pamelakit.discovery import cautions
from pamelakit.discovery.blend import ENDS, Blend
from pamelakit.discovery.hypotheses import columns_of
from pamelakit.discovery.mechanisms import Term, catalogue, time_of
from pamelakit.discovery.noise import log_prior_of_sizes
from pamelakit.discovery.source import Writer
from pamelakit.discovery.summary import summarise
from pamelakit.discovery.variables import Variables, choose
from pamelakit.discovery.weighing import weigh
from pamelakit.errors import PamelaError
from pamelakit.fitting import observations, series
from pamelakit.fitting.fit import Fit
from pamelakit.fitting.machine_fit import MachineFit
from pamelakit.fitting.observations import Array
from pamelakit.measurements import as_runs
from pamelakit.model import parse

MOST_SETTINGS = 200

_FALLING_SLOPE = -0.15


@dataclass(frozen=True)
class DiscoveredFit(MachineFit):
    """The time is the model's. The intervals and the band are the blend's, so they allow for other mechanisms."""

    variables: Variables
    blend: Blend
    terms: dict[str, Term]
    formula: str
    cautions: tuple[str, ...]

    @property
    def heading(self) -> str:
        return f"time = {self.formula}"

    @property
    def notes(self) -> list[str]:
        return list(self.cautions)

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        ends = {name: np.quantile(self.blend.coefficients(term), ENDS).tolist() for name, term in self.terms.items()}
        return {name: (min(ends[name][0], value), max(ends[name][1], value)) for name, value in self.values.items()}

    def predict(self, given: Mapping[str, Any]) -> tuple[Array, Array, Array]:
        time = np.atleast_1d(self._formula(**given))
        where = {name: given.get(name, values.max()) for name, values in self.seen.settings.items()}
        among_repeats = self.seen.scatter**2 * (1 - np.mean(1 / self.seen.repeats))
        with np.errstate(all="ignore"):
            low, high = self.blend.band(self.variables.points(where), among_repeats)
            if given.keys() & self.values.keys():  # a what-if moves the band with the time
                shift = np.nan_to_num(time / self._formula(**where), nan=1)
                low, high = low * shift, high * shift
        high = np.where(time > 0, high, np.maximum(high, self.seen.time.min()))
        return time, np.minimum(low, time), np.maximum(high, time)


def discover(
    runs: Any,
    x: str | Iterable[str] | None = None,
    *,
    scaling: str | None = None,
    by: str | Iterable[str] | None = None,
) -> Fit:
    """Finds a model for timed runs, and gives its Fit; `fit.model.source` is PAMELA to read and edit.

    `x` names the column of process counts, or that and a column of problem sizes. `scaling` is "strong" or "weak".
    Both are found from the runs unless they are given. `by` names columns, such as a commit, whose values each get
    their own model.
    """
    if not isinstance(scaling, str | None) or scaling not in (None, "strong", "weak"):
        raise PamelaError(f"There is no scaling {scaling!r}.", "Use 'strong' or 'weak', or leave it out.")
    table = as_runs(runs)
    apart = series.checked_by(table, by)
    variables, table = choose(table, x, apart)
    observations.require_positive_times(table)
    if not table["time"].between(1e-30, 1e30).all():
        raise PamelaError("A time in the runs is not between 1e-30 s and 1e30 s.", "Check its unit.")
    series.require_one_series(table, variables.names, apart)
    parts = series.split_machines(observations.by_machine(table), apart)
    with np.errstate(all="ignore"):
        return Fit({label: _discover_on(label, part, variables, scaling) for label, (_, part) in parts.items()})


def _time_falls(points: Array, time: Array) -> bool:
    """Whether more processes shorten the runs, among the smaller counts, before overheads take over, or among all."""

    def slope(rows: Array) -> float:
        places = np.log(points[:, rows]).T
        return float(np.linalg.lstsq(places - places.mean(axis=0), np.log(time[rows]))[0][0])

    counts = np.unique(points[0])
    return min(slope(points[0] <= most) for most in (counts[len(counts) // 2], counts[-1])) < _FALLING_SLOPE


def _require_a_size(points: Array, time: Array, variables: Variables) -> None:
    """No term falls as a size grows, so a second count of threads or nodes would get the wrong trend."""
    if variables.size and np.ptp(points[1]):
        places = np.log(points).T
        slopes, _, rank, _ = np.linalg.lstsq(places - places.mean(axis=0), np.log(time))
        if rank == np.count_nonzero(np.ptp(points, axis=1)) and slopes[1] < 2 * _FALLING_SLOPE:
            raise PamelaError(
                f"The times fall as {variables.size} grows, so it is not a problem size.",
                "If it counts threads or nodes, multiply it into one column of processes, and name that in x.",
            )


def _discover_on(machine: str, runs: pd.DataFrame, variables: Variables, scaling: str | None) -> DiscoveredFit:
    seen = observations.observe(runs, variables.names)
    points, time = variables.points(seen.settings), seen.time
    notes = [*cautions.of_design(runs, variables), *seen.notes]
    if len(time) > MOST_SETTINGS:
        rows = np.random.default_rng(0).permutation(len(time))
        extremes = [*points.argmin(axis=1), *points.argmax(axis=1), len(time) - 1]
        rows = np.sort(pd.unique(np.append(extremes, rows))[:MOST_SETTINGS])
        notes.append(f"The model rests on a sample of {MOST_SETTINGS} of the {len(time):,} settings.")
        points, time = points[:, rows], time[rows]

    _require_a_size(points, time, variables)
    strong = scaling == "strong" if scaling else _time_falls(points, time)
    columns = columns_of(catalogue(points, strong, may_fall=scaling != "weak"), points, time, points)
    blend = weigh(columns, points, time, log_prior_of_sizes(seen))
    values = summarise(blend, strong)

    writer = Writer(values, variables, runs.columns)
    notes += cautions.of_speedup(blend, variables)
    notes += cautions.of_errors(blend, variables, time_of(values, points))
    notes += cautions.of_vanishing(values, variables)
    notes += cautions.of_disagreement(blend, variables)
    ranges = " and ".join(f"{name} from {axis.min():g} to {axis.max():g}" for name, axis in seen.settings.items())
    kind = f"{'Strong' if strong else 'Weak'} scaling" if variables.processes else "Growth"
    title = f"{kind}{f' on {machine}' * bool(machine)}, found from runs with {ranges}. Times are in seconds."
    largest = {name: axis.max() for name, axis in seen.settings.items() if len(seen.settings) == 1}
    doubtful = [term for term in values if np.mean(blend.coefficients(term) > 0) < 0.5]
    model = parse(writer.source(values, largest, doubtful, [title, *(f"Note: {note}" for note in notes)]))
    named = {name: term for term, name in writer.names.items()}
    by_name = {name: values[term] for name, term in named.items()}
    return DiscoveredFit(model, seen, by_name, variables, blend, named, writer.formula(), tuple(notes))
