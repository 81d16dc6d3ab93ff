"""Names the measurement that would tell two fits apart, when both match the runs and they promise different gains."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pamelakit._util.wording import duration
from pamelakit.errors import PamelaError
from pamelakit.fitting import column_names, ranks
from pamelakit.fitting.decisions.plausible import Case, has_a_region
from pamelakit.fitting.decisions.sizes import described, measured_values, setting_of
from pamelakit.fitting.machine_fit import MachineFit
from pamelakit.prediction.points import Array

# These are judgements.
_REACH = 4  # A trial run's size is this many times beyond the measured ones.
_LEAST_CONTRAST = 0.1  # in log time. One run cannot tell closer times apart.
_CONTRAST_IN_ERRORS = 3  # nor times within so many of the fit's errors
_GOOD_ENOUGH = 0.5  # A cheaper run is named if it has this share of the best contrast.
_DIFFERENT_VALUES = 0.8  # An unknown is in dispute if one fit has less than this share of the other's value.


class _Trial(NamedTuple):
    """A run that could be made, and its time by each of the two fits."""

    words: str
    processors: float
    times: Array

    @property
    def contrast(self) -> float:
        with np.errstate(all="ignore"):
            return float(np.nan_to_num(np.abs(np.log(self.times[0] / self.times[1])), posinf=0))


def deciding_measurement(fit: MachineFit, rivals: Array, point: dict[str, float], x: str | None) -> str:
    """Return advice in a sentence or two. `rivals` has the two fits as rows, which disagree on the gain at `point`."""
    is_disputed = rivals.min(axis=0) < _DIFFERENT_VALUES * rivals.max(axis=0)
    disputed = [name for name, differs in zip(fit.values, is_disputed, strict=True) if differs] or list(fit.values)
    doubt = f"The runs do not determine {' and '.join(disputed)}."
    if not has_a_region(fit):
        if x and point.get(x, 0) > measured_values(fit, x).max():
            return f"{doubt} A run at {described(point)} would narrow the range most."
        return f"{doubt} Runs at more sizes would narrow the range, and timing that part by itself would decide."

    trials = list(_trials(fit, rivals, point, x))
    needed = max(_LEAST_CONTRAST, _CONTRAST_IN_ERRORS * fit.rms_error)
    needed = max([needed, *(_GOOD_ENOUGH * trial.contrast for trial in trials)])
    telling = [trial for trial in trials if trial.contrast >= needed]
    if not telling:
        return (
            f"{doubt} No other size of run would tell them apart. Measure {disputed[0]} by itself, as with hardware "
            "counters or a timer around that part, and bind it."
        )
    trial = min(telling, key=lambda trial: (trial.processors, -trial.contrast))
    at_low, at_high = map(duration, trial.times)
    return f"{doubt} One run {trial.words} would decide: {at_low} means the low end, and {at_high} the high end."


def _trials(fit: MachineFit, rivals: Array, asked: dict[str, float], x: str | None) -> Iterator[_Trial]:
    """Yield runs that differ from the largest measured one in one respect, and the run that was asked about."""
    row = int(measured_values(fit, x).argmax()) if x else 0
    largest = {name: float(column[row]) for name, column in fit.observed.settings.items()}
    points = [asked]
    for name, parameter in fit.unfitted.used_parameters.items():
        is_a_size = column_names.matches(column_names.PROBLEM_SIZE, name) and parameter.value is None
        if name in fit.values or not (name == x or name in fit.observed.varying or is_a_size):
            continue
        measured = measured_values(fit, name)
        smaller = measured.min() / _REACH
        if parameter.count or name == x:
            smaller = max(1, smaller // 1)
        for value in {smaller, measured.max() * _REACH, 1 if name == x else smaller}:
            points.append(largest | {name: value})

    def trial(words: str, model: MachineFit, point: dict[str, float]) -> _Trial:
        values = dict(zip(fit.values, rivals.T, strict=True)) | {name: np.full(2, at) for name, at in point.items()}
        processors = point.get(x, setting_of(fit, x)) if x else 0
        return _Trial(words, processors or 0, Case(model, {}).predict(values).time)

    for point in points:
        yield trial(f"at {described(point)}", fit, point)

    # Ranks that have a node's memory and network to themselves show whether those were the limit.
    model = fit.unfitted
    cores = ranks.cores_per_node(model)
    if model.machine and cores:
        fewer = max(1, (model.placement.ranks_per_node or cores // model.placement.threads) // _REACH)
        with suppress(PamelaError):  # Not every machine can be placed on.
            sparse = replace(model, placement=model.placement._replace(ranks_per_node=fewer)).checked()
            words = f"at {described(largest)} with only {fewer} ranks on each node"
            yield trial(words, replace(fit, unfitted=sparse), largest)
