"""Screens a model's parameters, processes and resources, by predicting its time at each run of a design."""

import math
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np
import pandas as pd

from pamelakit.errors import DeclinedError, PamelaError
from pamelakit.language import checks
from pamelakit.language import syntax as ast
from pamelakit.language.bound import BoundProgram
from pamelakit.notes import Note, ranked
from pamelakit.prediction.choice import one_method_for
from pamelakit.prediction.engines import formulas_if_any, formulas_of
from pamelakit.prediction.points import Points
from pamelakit.prediction.predictor import Predictor
from pamelakit.prediction.replicates import replicates
from pamelakit.prediction.settings import AUTO, BOUND, ESTIMATE, SIMULATION, Settings, in_words, require_method
from pamelakit.screening.coding import CodedRuns
from pamelakit.screening.designs import design
from pamelakit.screening.estimation import Errors, Estimates, estimate, require_alpha
from pamelakit.screening.findings import Findings, spare_name, what_matters, with_verdicts
from pamelakit.screening.fractions import MOST_AT_V
from pamelakit.screening.model_factors import Factors, Levels, levels_of
from pamelakit.screening.note_kinds import ScreeningNote
from pamelakit.screening.perturbed import perturbed, scale_parameter
from pamelakit.screening.rivals import over_rivals
from pamelakit.screening.terms import Array
from pamelakit.tables.table import listed
from pamelakit.traces.events.places import quoted

# These values are judgements.
DEFAULT_REPLICATIONS = 5  # Common random numbers cancel most of the noise, so a few are usually enough.
_MOST_COSTLY_FACTORS_AT_V = 6  # They take 32 runs. Resolution V for one more would take 64, where IV takes 16.
_LEAST_SENSITIVITY = 0.05  # of a factor that matters. A conclusive experiment must be able to see it.
_LEAST_SHARE_OF_TIME = 0.05  # An effect this large matters, even if wide levels make its sensitivity small.
# Curvature is noted if it passes all three of these limits.
_CURVED_SHARE_OF_EFFECTS = 0.3  # The smooth 1/x, changed by half, gives 0.25.
_CURVED_STANDARD_ERRORS = 3
_CURVED_SHARE_OF_TIME = 1e-3

_ENORMOUS_SCALE = 1e30  # which makes any time that is not zero the longest in the model


@dataclass(frozen=True)
class _Experiment:
    """A design on a model, and the way in which its runs are predicted."""

    variant: BoundProgram  # the model, with a free parameter for each factor
    levels: Levels
    signs: Array  # shaped (runs, factors)
    method: str
    settings: Settings
    is_random: bool

    @property
    def runs(self) -> pd.DataFrame:
        """The value of each factor in each run."""
        return _runs(self.levels, self.signs)

    @property
    def relative_changes(self) -> "pd.Series[float]":
        """The step between each factor's levels, as a share of their mean."""
        return pd.Series({name: 2 * (high - low) / (high + low) for name, (low, high) in self.levels.items()})

    def times(self, runs: pd.DataFrame) -> Array:
        """Return the times, shaped (replications, runs). A replication has the same random numbers in every run."""
        points = _points(self.variant, runs)
        if self.method == SIMULATION:
            return replicates(self.variant, points, self.settings)
        if self.method == AUTO:
            predictor = Predictor(self.variant, AUTO, self.settings._replace(replications=None))
            return predictor.predict(points).require_sound().time[None]
        formulas = formulas_of(self.variant)
        formula = formulas.time if self.method == BOUND else formulas.estimate
        return np.broadcast_to(formula(**points.values), (1, len(runs)))


def screen_model(
    model: BoundProgram,
    factors: Factors | None,
    method: str,
    change: float,
    resolution: int | None,
    alpha: float,
    settings: Settings,
) -> Findings:
    """Return the factors' effects and sensitivities. `Model.screen` describes the arguments."""
    require_method(method)
    if not isinstance(change, Real) or not 0 < change < 1:
        raise PamelaError(f"The change cannot be {change!r}.", "Give a share between 0 and 1, such as 0.1.")
    alpha = require_alpha(alpha)
    notes = list(model.machine_notes)
    levels = levels_of(model, factors, float(change), notes)
    experiment = _planned(model, levels, method, resolution, settings)
    if idle := _idle_factors(experiment.variant, levels):
        text = f"These never run at the model's values, or take no time there: {listed(idle)}."
        notes.append(Note(ScreeningNote.IDLE_FACTORS, text, about=idle))
    if method in (BOUND, ESTIMATE) and model.synchronises:
        text = "The formulas leave out waiting on conditions and channels. Screen by simulation to include that."
        notes.append(Note(ScreeningNote.WAITING_LEFT_OUT, text))

    times = experiment.times(experiment.runs)
    replications, design_size = times.shape
    blocks = np.repeat(np.arange(replications), design_size)
    signs = np.tile(experiment.signs, (replications, 1))
    coded = CodedRuns(list(levels), signs, list(levels.values()), times.ravel(), blocks, notes)
    estimates = estimate(coded, alpha, Errors.PAIRED if experiment.is_random else Errors.NONE)
    estimates = _with_curvature(estimates, model, experiment, times)

    # Interactions have no relative change, so their sensitivity is NaN, and they come last.
    per_effect = 1 / experiment.relative_changes.reindex(estimates.table.index) / (times.mean() or math.inf)
    table = estimates.table.assign(sensitivity=estimates.table["effect"] * per_effect)
    table = table.iloc[np.argsort(-table["sensitivity"].abs().round(9).fillna(-1).to_numpy(), kind="stable")]
    doubts: list[str] = []
    if model.rivals:
        table, doubts = over_rivals(table, _rival_sensitivities(model, experiment))
    is_large = _is_large(table, times.mean(), change)
    table = with_verdicts(table, is_large)
    lines = _summary(table, is_large, times.size, alpha, experiment.method, doubts)

    runs_needed = None
    widest_margin = (estimates.table["margin"] * per_effect)[~estimates.table["significant"]].max()
    if widest_margin > _LEAST_SENSITIVITY:
        # A margin falls with the square root of the replications.
        replications_needed = math.ceil(replications * (widest_margin / _LEAST_SENSITIVITY) ** 2)
        runs_needed = design_size * replications_needed
        lines.append(f"Inconclusive for the other factors: about {replications_needed:,} replications would settle it.")

    runs = _runs(levels, signs)
    if experiment.is_random:
        runs[spare_name("replication", levels)] = blocks
    runs[spare_name("time", levels)] = times.ravel()
    return Findings(
        summary="\n".join(lines),
        notes=ranked(estimates.notes),
        runs=runs,
        coded=coded,
        estimates=estimates._replace(table=table),
        runs_needed=runs_needed,
    )


def _planned(
    model: BoundProgram, levels: Levels, method: str, resolution: int | None, settings: Settings
) -> _Experiment:
    """Return the experiment, with its method and its design chosen if the caller left them open."""
    variant = _variant(model, levels)
    if method == AUTO:
        # A change of method between two runs would pass for an effect.
        trial_runs = _runs(levels, design(list(levels), 4).to_numpy())
        method = one_method_for(variant, _points(variant, trial_runs))
    if resolution is None:
        most_at_v = MOST_AT_V if method == BOUND else _MOST_COSTLY_FACTORS_AT_V
        resolution = 5 if len(levels) <= most_at_v else 4
    signs = design(list(levels), resolution).to_numpy()

    nodes = ast.reachable_nodes(model.tree, checks.require_main(model.tree))
    is_random = method == SIMULATION and any(isinstance(node, ast.Draw) for node in nodes)
    replications = settings.replications
    if not is_random:
        settings = settings._replace(replications=1)
    elif replications is None:
        settings = settings._replace(replications=DEFAULT_REPLICATIONS)
    elif not isinstance(replications, Integral) or replications < 2:
        raise PamelaError(f"A random model cannot be screened with {replications!r} replications.", "Give 2 or more.")
    return _Experiment(variant, levels, signs, method, settings, is_random)


def _variant(model: BoundProgram, levels: Levels) -> BoundProgram:
    """Return the model with a free parameter for each factor, and for each unknown that its rival fits change.

    All other parameters are bound, which keeps the formulas short.
    """
    scaled = [name for name in levels if name not in model.parameters]
    unknowns = {name for rival in model.rivals for name in rival}
    fixed = {}
    defaults = {}
    for name, parameter in model.parameters.items():
        if name in levels or parameter.setting is None:
            continue
        if name in unknowns:
            defaults[name] = parameter.setting
        else:
            fixed[name] = parameter.setting
    variant = model.with_tree(perturbed(model.tree, scaled))
    return variant.unbound([*levels, *unknowns]).bind(fixed).with_defaults(defaults)


def _runs(levels: Levels, signs: Array) -> pd.DataFrame:
    values = {}
    for (name, (low, high)), column in zip(levels.items(), signs.T, strict=True):
        values[name] = np.where(column > 0, high, low)
    return pd.DataFrame(values)


def _points(variant: BoundProgram, runs: pd.DataFrame) -> Points:
    """Return the runs as values of the variant's parameters."""
    values = {}
    for name in runs.columns:
        parameter = name if name in variant.parameters else scale_parameter(name)
        values[parameter] = runs[name].to_numpy()
    return Points(values, len(runs))


def _is_large(table: pd.DataFrame, time: float, change: float) -> "pd.Series[bool]":
    """Return which effects are large enough to matter. An interaction must be as large as such a factor's effect."""
    shares = table["effect"].abs() / (time or math.inf)
    sensitivities = table["sensitivity"].abs().fillna(shares / (2 * change))
    return (sensitivities.round(9) >= _LEAST_SENSITIVITY) | (shares >= _LEAST_SHARE_OF_TIME)


def _summary(
    table: pd.DataFrame, is_large: "pd.Series[bool]", runs: int, alpha: float, method: str, doubts: list[str]
) -> list[str]:
    """Return the lines that say which factors matter, and how much the first of them does."""
    factors = table.dropna(subset="sensitivity")
    # A factor is not called small if it is large in another fit that the runs allow.
    in_any_fit = factors.filter(["sensitivity", "least", "most"]).abs().max(axis="columns")
    is_small = ~is_large[factors.index] & (in_any_fit < _LEAST_SENSITIVITY)
    smallness = f"changes the time by less than {_LEAST_SENSITIVITY}% for 1% more"
    headline, *others = what_matters(factors, runs, alpha, "factors", is_small, smallness).split("\n")
    mattering = factors[factors["matters"]]
    if mattering.empty:
        return doubts or [headline, *others]
    sensitivity = mattering["sensitivity"].iloc[0]
    verb = "adds" if sensitivity > 0 else "saves"
    if method == AUTO:
        method = ESTIMATE
    chief = f"1% more of {quoted(mattering.index[0])} {verb} {abs(sensitivity):.2g}%, by {in_words([method])}."
    return [headline, chief, *others, *doubts]


def _rival_sensitivities(model: BoundProgram, experiment: _Experiment) -> pd.DataFrame:
    """Repeat the experiment around each other fit that the runs allow. The result has a column for each."""
    runs = experiment.runs
    changes = experiment.relative_changes
    columns = []
    for rival in model.rivals:
        moved = runs.copy()
        for name, value in rival.items():
            parameter = model.parameters[name]
            if name in runs and parameter.setting:
                # A factor keeps its relative levels.
                moved[name] = runs[name] * (value / float(parameter.setting))
                if parameter.count:
                    moved[name] = moved[name].round()
            else:
                moved[name] = value
        times = experiment.times(moved).mean(axis=0)
        effects = 2 * experiment.signs.T @ times / len(times)
        columns.append(pd.Series(effects, changes.index) / changes / (times.mean() or math.inf))
    return pd.concat(columns, axis=1)


def _idle_factors(variant: BoundProgram, levels: Levels) -> list[str]:
    """Return the processes and resources that take no time at all here. Their effect is 0, however slow they are.

    One that is hidden under a max has no effect either, but it shows in the bound if it is made long enough.
    """
    scaled = [name for name in levels if name not in variant.parameters]
    if not scaled:
        return []
    formulas = formulas_if_any(variant)
    if formulas is None:
        return []
    # The first trial slows nothing, and each further one slows one factor.
    trials = np.arange(len(scaled) + 1)
    slowed = {scale_parameter(name): np.where(trials == n, _ENORMOUS_SCALE, 1) for n, name in enumerate(scaled, 1)}
    lowest = {name: low for name, (low, _) in levels.items() if name in variant.parameters}
    highest = {name: high for name, (_, high) in levels.items() if name in variant.parameters}
    try:
        times = np.array([formulas.time.or_nan(slowed | values) for values in (lowest, highest)])
    except DeclinedError:
        return []
    if formulas.reducer.analysis().unaveraged:  # The bound may have left a random time out.
        return []
    return [name for trial, name in enumerate(scaled, 1) if (times[:, trial] == times[:, 0]).all()]


def _centre_point(model: BoundProgram, levels: Levels) -> pd.DataFrame | None:
    """Return a run at the model's own values, if they lie midway between the levels."""
    centre = {}
    for name, (low, high) in levels.items():
        centre[name] = 1.0
        if name in model.parameters:
            centre[name] = float(model.parameters[name].setting or 0)
        if not math.isclose(2 * centre[name], low + high):
            return None
    return pd.DataFrame([centre])


def _with_curvature(estimates: Estimates, model: BoundProgram, experiment: _Experiment, times: Array) -> Estimates:
    """Add the curvature that one more run at the centre shows. Across a step or a bend, a sensitivity is no slope."""
    centre = _centre_point(model, experiment.levels)
    offsets = None
    if centre is not None:
        with suppress(PamelaError):  # The design's runs may be sound where this one is not.
            offsets = experiment.times(centre)[:, 0] - times.mean(axis=1)
    if offsets is None:
        return estimates

    curvature = float(offsets.mean())
    main_effects = estimates.table["effect"][list(experiment.levels)]
    limits = [_CURVED_SHARE_OF_EFFECTS * math.hypot(*main_effects), _CURVED_SHARE_OF_TIME * times.mean()]
    if len(offsets) > 1:
        limits.append(_CURVED_STANDARD_ERRORS * offsets.std(ddof=1) / math.sqrt(len(offsets)))
    notes = list(estimates.notes)
    if abs(curvature) > max(limits):
        side = "above" if curvature > 0 else "below"
        text = (
            f"At the model's own values the time is {abs(curvature) / times.mean():.1%} {side} the mean of these "
            "runs, so a step or a bend lies between them. The effects are averages across it, and may differ for a "
            "change in one direction."
        )
        notes.append(Note(ScreeningNote.CURVATURE, text))
    return estimates._replace(curvature=curvature, notes=notes)
