"""What a user should know before trusting a discovered model."""

from collections.abc import Iterable, Iterator

import numpy as np

from pamelakit._util.markup import rounded
from pamelakit.builders.discovery.design import are_in_step
from pamelakit.builders.discovery.mechanisms import Term
from pamelakit.builders.discovery.posterior import BAND_QUANTILES, Posterior
from pamelakit.builders.discovery.source import step_text
from pamelakit.builders.discovery.variables import Variables
from pamelakit.fitting.machine_fit import POOR_FIT
from pamelakit.fitting.note_kinds import FitNote
from pamelakit.notes import Note, NoteKind, Severity
from pamelakit.prediction.points import Array

# These thresholds are judgements. Each trades a missed warning against a note that readers learn to skip.
_ENOUGH_VALUES = (5, 4)  # of the first variable, and of the second
_ENOUGH_RANGE = 4  # a variable's largest value over its least
_POOR_RMS_ERROR = 0.1
_NOTABLE_ERROR = 0.03  # of an outlier, or on average over the runs, which least squares would make about 0
_LEAST_SUPERLINEAR_GAIN = 0.02  # in log time
# Among few runs, a large gain is itself taken for noise, so the estimate of the noise has a ceiling there.
_FEW_POINTS = 12
_MOST_NOISE_AMONG_FEW = 0.06
_DISAGREEMENT = 2  # the ratio of two forecasts
_FORECAST_FACTORS = (2, 4, 8)  # times the largest run


class DiscoveryNote(NoteKind):
    """The kinds of note that only a discovered model has."""

    TOO_FEW_VALUES = "too-few-values", Severity.WARNING
    NARROW_RANGE = "narrow-range", Severity.WARNING
    SUPERLINEAR = "superlinear", Severity.CAUTION
    OUTLIER = "outlier", Severity.CAUTION
    LAST_JUMP = "last-jump", Severity.CAUTION
    BIASED = "biased", Severity.CAUTION
    REGIMES = "regimes", Severity.CAUTION
    VANISHING_TIME = "vanishing-time", Severity.CAUTION
    MECHANISMS_DISAGREE = "mechanisms-disagree", Severity.CAUTION
    SAMPLED = "sampled-settings", Severity.INFO


def on_design(points: Array, variables: Variables) -> Iterator[Note]:
    """Yield a note for each variable whose values are too few or too close together, and on two in step."""
    axes = zip((variables.workers, variables.size), points, strict=True)
    named = [(name, values) for name, values in axes if name]
    for (name, values), enough in zip(named, _ENOUGH_VALUES, strict=False):
        count = len(np.unique(values))
        if count < enough:
            text = f"{count} values of {name} are too few to tell mechanisms apart. Measure at least {enough}."
            yield Note(DiscoveryNote.TOO_FEW_VALUES, text, amount=count)
        elif values.max() < _ENOUGH_RANGE * values.min():
            text = f"The values of {name} span too few doublings to tell mechanisms apart. Measure a wider range."
            yield Note(DiscoveryNote.NARROW_RANGE, text)
    if not variables.is_one_axis and are_in_step(points):
        first, second = variables.names
        text = f"The runs only change {first} and {second} together, so the model holds only while they stay in step."
        yield Note(FitNote.CONFOUNDED, text, about=variables.names)


def on_sampling(kept: int, total: int) -> Note:
    """Return the note that only some of the settings were used."""
    return Note(
        DiscoveryNote.SAMPLED, f"The model was found from a sample of {kept} of the {total:,} settings.", amount=kept
    )


def on_speedup(posterior: Posterior, variables: Variables) -> Iterator[Note]:
    """Yield a note if more processes took fewer core-seconds for the same problem, by more than noise explains."""
    points = posterior.points
    time = posterior.time
    processes, size = points
    cost = processes * time
    outlier = posterior.outlier
    if outlier is not None and processes.min() < processes[outlier] < processes.max():
        cost[outlier] = np.nan
    is_comparable = (processes[:, None] < processes) & (size[:, None] == size)
    gains = np.where(is_comparable, np.nan_to_num(cost[:, None] / cost), 0)
    fewer, more = divmod(int(gains.argmax()), len(time))

    noise = float(np.median(posterior.noise_of_a_run))
    if len(time) <= _FEW_POINTS:
        noise = min(noise, _MOST_NOISE_AMONG_FEW)
    by_chance = 2 * np.sqrt(2 * np.log(len(time))) * noise  # about the most by which so many normal draws differ
    if gains[fewer, more] > np.exp(max(by_chance, _LEAST_SUPERLINEAR_GAIN)):
        yield Note(
            DiscoveryNote.SUPERLINEAR,
            f"The runs are superlinear: from {variables.describe(points[:, fewer])} to "
            f"{variables.describe(points[:, more])}, {rounded(processes[more] / processes[fewer])} times the processes "
            f"ran {rounded(time[fewer] / time[more])} times as fast. Caches, memory or one slow run can cause "
            "this, and the gain will not last.",
        )


def on_errors(points: Array, time: Array, predicted: Array, set_aside: Array, variables: Variables) -> Iterator[Note]:
    """Yield notes on the runs that were `set_aside`, and on how the model misses the others."""
    errors = predicted / time - 1
    for row in np.flatnonzero(set_aside & (np.abs(errors) > _NOTABLE_ERROR)):
        yield Note(
            DiscoveryNote.OUTLIER,
            f"The time at {variables.describe(points[:, row])} is {rounded(time[row] / predicted[row])} times "
            "what the other runs suggest, so it was left out. "
            "Measure it again. If it is right, the model lacks a term.",
        )
    errors[set_aside] = 0

    worst = np.abs(errors).argmax()
    bias = errors.mean()
    if abs(errors[worst]) > POOR_FIT or np.sqrt(np.mean(errors**2)) > _POOR_RMS_ERROR:
        yield Note(
            FitNote.POOR_FIT,
            f"The model does not fit well: it misses the time at {variables.describe(points[:, worst])} by "
            f"{abs(errors[worst]):.0%}. The runs are noisy, or change their behaviour in a way that few of them show.",
        )
    elif abs(bias) > _NOTABLE_ERROR:
        side = "above" if bias > 0 else "below"
        yield Note(
            DiscoveryNote.BIASED,
            f"The model is on average {abs(bias):.0%} {side} the runs. It is chosen to forecast beyond them, "
            "so the largest runs count most.",
        )


def on_jump(jump: float, largest: float, variables: Variables) -> Note:
    """Return the note on a lone run at the largest size that leaves the trend by this factor."""
    return Note(
        DiscoveryNote.LAST_JUMP,
        f"The one run at {variables.workers or variables.size} = {largest:.10g} took {rounded(jump)} times what the "
        "runs before it suggest. Forecasts assume that this change lasts, and the band also allows for a bad run. "
        "Measure it again.",
    )


def on_corner(factor: float, point: Array, variables: Variables) -> Note:
    """Return the note on a lone run at a corner of the grid, which took this factor times what the others suggest."""
    return Note(
        DiscoveryNote.LAST_JUMP,
        f"The one run at {variables.describe(point)} took {rounded(factor)} times what the other runs suggest. "
        "The band allows both for a real change there and for a bad run. Measure it again.",
    )


def on_regimes(gaps: Iterable[tuple[float, float]], variables: Variables) -> Note:
    """Return the note on where the runs change. `gaps` has the last run of each regime with the first of the next."""
    axis = variables.workers or variables.size
    places = ", and ".join(f"between {low:.10g} and {high:.10g}" for low, high in gaps)
    return Note(
        DiscoveryNote.REGIMES,
        f"The runs change their behaviour at {axis} {places}, so each range has its own terms. "
        "Forecasts follow the last range, and cannot foresee another change.",
    )


def on_changes(terms: Iterable[Term], variables: Variables) -> Iterator[Note]:
    """Yield a note on the steps, plateaus and knees in a model of two parameters, if it has any."""
    names = (variables.workers, variables.size)
    changes = []
    for term in terms:
        if term.step:
            low, high = (rounded(end, 4) for end in (term.step.low, term.step.high))
            changes.append(f"a step between {step_text(term.step, variables)} = {low} and {high}")
        elif term.cap:
            kind = "smaller gains" if term.cap.worth else "a plateau"
            changes.append(f"{kind} from about {names[term.cap.axis]} = {term.cap.at:.10g}")
        elif term.competing and not term.is_shared:
            is_in_size = term.in_processes == term.competing.in_processes
            changes.append(f"a knee in {names[is_in_size]}")
    if changes:
        yield Note(
            DiscoveryNote.REGIMES,
            f"The runs change their behaviour, so the model has {', and '.join(dict.fromkeys(changes))}. "
            "Forecasts cannot foresee another change.",
        )


def on_vanishing(terms: Iterable[Term], variables: Variables) -> Iterator[Note]:
    """Yield a note for each variable at whose value 1 every term is 0, as a logarithm is."""
    for name, point in ((variables.workers, [1, 2]), (variables.size, [2, 1])):
        if name and not any(term(np.array(point, float)) for term in terms):
            text = f"The model gives no time at {name} = 1, as the runs show no fixed cost. Do not use it below them."
            yield Note(DiscoveryNote.VANISHING_TIME, text)


def on_disagreement(posterior: Posterior, variables: Variables) -> Iterator[Note]:
    """Yield a note on the nearest point beyond the runs at which the likely curves disagree, if there is one."""
    if not variables.is_one_axis and are_in_step(posterior.points):
        return  # These points would leave the line of the runs, where no time is forecast.
    beyond = []
    for factor in _FORECAST_FACTORS:
        for axis in np.flatnonzero(np.ptp(posterior.points, axis=1)):
            point = posterior.points.max(axis=1)
            point[axis] *= factor
            beyond.append(point)
    if not beyond:
        return
    points = np.array(beyond).T
    log_times, _ = posterior.log_times(points)
    low, high = np.exp(np.quantile(log_times, BAND_QUANTILES, axis=0))
    disagree = high > _DISAGREEMENT * low
    if disagree.any():
        nearest = disagree.argmax()
        yield Note(
            DiscoveryNote.MECHANISMS_DISAGREE,
            f"Mechanisms that fit equally well disagree: at {variables.describe(points[:, nearest])} they give from "
            f"{rounded(low[nearest], 2)} s to {rounded(high[nearest], 2)} s. A run there would tell them apart.",
        )
