"""From runs to fits whose models were found, and not given."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from pamelakit.builders.discovery import notes
from pamelakit.builders.discovery.discovered_fit import DiscoveredFit
from pamelakit.builders.discovery.late_changes import LEAST_SURPRISE, axes_with_a_late_change, surprising_corner
from pamelakit.builders.discovery.mechanisms import Term, time_of
from pamelakit.builders.discovery.noise import log_prior_of_noise
from pamelakit.builders.discovery.posterior import Posterior
from pamelakit.builders.discovery.regimes import Regime, Series, handover
from pamelakit.builders.discovery.source import Names, SumOfTerms, formula_text, source_text
from pamelakit.builders.discovery.trend import last_jump
from pamelakit.builders.discovery.variables import LARGEST_VALUE, SMALLEST_VALUE, Variables, choose
from pamelakit.errors import PamelaError
from pamelakit.fitting import column_names, observations
from pamelakit.fitting.fit_set import FitSet
from pamelakit.fitting.machine_fit import MachineFit
from pamelakit.fitting.observations import Observations
from pamelakit.fitting.series import MixedRunsError, checked_by, require_one_series, split_machines
from pamelakit.language.loading import from_text
from pamelakit.measurements import as_runs
from pamelakit.measurements.reading import PlainRuns
from pamelakit.notes import Note, ranked
from pamelakit.prediction.points import Array

# Both are judgements.
_MOST_SETTINGS = 200  # Correlated noise needs a matrix over all pairs of them.
_FALLING_SLOPE = -0.15  # of log time against the logarithm of the process count


def discover_models(
    runs: PlainRuns, x: str | Iterable[str] | None, scaling: str | None, by: str | Iterable[str] | None
) -> FitSet:
    """Return a fit with a model of its own for each series of the runs. `pk.discover` describes the arguments."""
    if not isinstance(scaling, str | None) or scaling not in (None, "strong", "weak"):
        raise PamelaError(f"There is no scaling {scaling!r}.", "Use 'strong' or 'weak', or leave it out.")
    table = as_runs(runs)
    apart = checked_by(table, by)
    variables, table = choose(table, x, apart)
    observations.require_positive_times(table)
    if not table["time"].between(SMALLEST_VALUE, LARGEST_VALUE).all():
        raise PamelaError("A time in the runs is not between 1e-30 s and 1e30 s.", "Check its unit.")
    try:
        require_one_series(table, variables.names, apart)
    except MixedRunsError as error:
        error.remedy = error.advice(variables=variables.names)
        raise

    fits: dict[str, MachineFit] = {}
    with np.errstate(all="ignore"):
        for label, (_, part) in split_machines(observations.by_machine(table), apart).items():
            fits[label] = _discover_one(label, part, variables, scaling)
    return FitSet(fits, is_by_column=bool(by), scaling=scaling)


def _discover_one(label: str, runs: pd.DataFrame, variables: Variables, scaling: str | None) -> DiscoveredFit:
    """Return the fit for one series."""
    observed = observations.observe(runs, variables.names)
    points = variables.points(observed.settings)
    time = observed.time
    found = [*notes.on_design(points, variables), *observed.notes]
    if len(time) > _MOST_SETTINGS:
        found.append(notes.on_sampling(_MOST_SETTINGS, len(time)))
        rows = _sampled_rows(points)
        points = points[:, rows]
        time = time[rows]

    strong = scaling == "strong" or (scaling is None and _time_falls(points, time))
    may_fall = scaling != "weak"
    series = Series(points, time, variables, log_prior_of_noise(observed), strong, may_fall)
    whole = series.as_one_regime()
    regimes = series.divided(whole)
    jump = _doubtful_jump(regimes[-1], observed, variables)
    if jump != 1:
        found.append(notes.on_jump(jump, regimes[-1].last, variables))
    late_axes: tuple[int, ...] = ()
    other_posteriors = []
    if not variables.is_one_axis:
        late_axes = axes_with_a_late_change(whole.posterior)
        for posterior, note in _without_a_doubtful_run(series, observed):
            other_posteriors.append(posterior)
            found.append(note)
    all_notes = ranked([*found, *_notes_on_regimes(regimes, whole.posterior, variables)])

    names = Names(runs.columns)
    sums = [SumOfTerms(regime.values, variables, names, _guesses(regime)) for regime in regimes]
    terms = {}
    for regime, each in zip(regimes, sums, strict=True):
        terms.update({name: (regime, term) for term, name in each.names.items()})
    starts = [handover(earlier, later, variables.axis) for earlier, later in pairwise(regimes)]
    comments = [_title(label, observed, variables, strong), *(f"Note: {note}" for note in all_notes)]
    return DiscoveredFit(
        unfitted=from_text(source_text(variables, sums, starts, _defaults(observed), comments)),
        observed=observed,
        values={name: regime.values[term] for name, (regime, term) in terms.items()},
        variables=variables,
        regimes=tuple(regimes),
        terms=terms,
        formula=formula_text(variables, sums, starts),
        found_notes=all_notes,
        doubtful_jump=jump,
        late_axes=late_axes,
        other_posteriors=tuple(other_posteriors),
    )


def _doubtful_jump(last: Regime, observed: Observations, variables: Variables) -> float:
    """Return the factor by which the largest run leaves the trend, or 1 if it does not or a repeat confirms it."""
    along = variables.points(observed.settings)[variables.axis]
    if not variables.is_one_axis or observed.repeats[along == along.max()].sum() > 1:
        return 1.0
    return last_jump(last.posterior, variables.axis)


def _without_a_doubtful_run(series: Series, observed: Observations) -> Iterator[tuple[Posterior, Note]]:
    """Yield the posterior without a run at a corner of the grid, and a note, if that run may be a bad one."""
    row = surprising_corner(series.points, series.time)
    if row is None:
        return
    point = series.points[:, [row]]
    is_there = (series.variables.points(observed.settings) == point).all(axis=0)
    if observed.repeats[is_there].sum() > 1:
        return
    posterior = series.without(row)
    surprise = np.log(series.time[row]) - posterior.median_log_times(point).item()
    if abs(surprise) > LEAST_SURPRISE:
        yield posterior, notes.on_corner(float(np.exp(surprise)), point[:, 0], series.variables)


def _sampled_rows(points: Array) -> Array:
    """Return the rows of a seeded sample of the points, which has the least and the greatest value of each variable."""
    count = points.shape[1]
    extremes = [*points.argmin(axis=1), *points.argmax(axis=1), count - 1]
    shuffled = np.random.default_rng(0).permutation(count)
    return np.sort(pd.unique(np.append(extremes, shuffled))[:_MOST_SETTINGS])


def _time_falls(points: Array, time: Array) -> bool:
    """Tell whether more processes shorten the runs: among all counts, or among the smaller, before overheads grow."""

    def slope_up_to(most: float) -> float:
        rows = points[0] <= most
        logs = np.log(points[:, rows]).T
        slopes, *_ = np.linalg.lstsq(logs - logs.mean(axis=0), np.log(time[rows]))
        return float(slopes[0])

    counts = np.unique(points[0])
    return min(slope_up_to(counts[len(counts) // 2]), slope_up_to(counts[-1])) < _FALLING_SLOPE


def _notes_on_regimes(regimes: list[Regime], of_all_runs: Posterior, variables: Variables) -> Iterator[Note]:
    """Yield the notes on the model. Forecasts follow its last regime, and small runs its first."""
    points = of_all_runs.points
    along = points[variables.axis]
    predicted = time_of(regimes[0].values, points)
    for regime in regimes[1:]:
        predicted = np.where(along >= regime.first, time_of(regime.values, points), predicted)
    set_aside = np.arange(len(along)) == of_all_runs.outlier
    yield from notes.on_speedup(of_all_runs, variables)
    yield from notes.on_errors(points, of_all_runs.time, predicted, set_aside, variables)
    if len(regimes) > 1:
        yield notes.on_regimes([(earlier.last, later.first) for earlier, later in pairwise(regimes)], variables)
    guesses = _guesses(regimes[-1])
    yield from notes.on_changes([term for term in regimes[-1].values if term not in guesses], variables)
    yield from notes.on_vanishing(regimes[0].values, variables)
    yield from notes.on_disagreement(regimes[-1].posterior, variables)


def _guesses(regime: Regime) -> list[Term]:
    """Return the summary's terms that most of the posterior's curves lack."""
    return [term for term in regime.values if np.mean(regime.posterior.coefficients(term) > 0) < 0.5]


def _defaults(observed: Observations) -> dict[str, float]:
    """Return the largest run as the default of a lone variable. With two, a forecast must name both."""
    if len(observed.settings) > 1:
        return {}
    return {name: column.max() for name, column in observed.settings.items()}


def _title(label: str, observed: Observations, variables: Variables, strong: bool) -> str:
    """Return the first comment of the model's text."""
    if not variables.processes:
        subject = "Growth"
    elif strong:
        subject = "Strong scaling"
    elif variables.size and column_names.counts_parallelism(variables.size):
        subject = "Scaling"  # Splits of one node take similar times, though their work does not grow.
    else:
        subject = "Weak scaling"
    if label:
        subject += f" on {label}"
    ranges = [f"{name} from {column.min():g} to {column.max():g}" for name, column in observed.settings.items()]
    return f"{subject}, found from runs with {' and '.join(ranges)}. Times are in seconds."
