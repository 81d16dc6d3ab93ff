"""Simulates points, each until its mean time is known well enough."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pamelakit._util.workers import Progress, ShowProgress, mapped
from pamelakit.errors import DeclinedError, PamelaError
from pamelakit.language.bound import BoundProgram
from pamelakit.language.parameters import checked_value
from pamelakit.prediction.choice import FEWEST_REPLICATIONS, STEPS_TO_START, slowdown
from pamelakit.prediction.points import Points, Values
from pamelakit.prediction.settings import Settings
from pamelakit.simulation.replications import Job, Runner
from pamelakit.simulation.runs import checked

# All these are judgements, which trade time against the error of a mean. docs/prediction.md has the errors that result.
WORST_STANDARD_ERROR = 0.025  # a 95% interval of ±5%
STEPS_FOR_A_MEAN = 100_000_000  # for all the replications of a point that only simulation can predict
_FIRST_STEPS = 100_000  # what the first batch of replications should cost
_MOST_FIRST_REPLICATIONS = 64
# Replicating counts as costly once it has made this many runs and spent a tenth of its budget. It then stops at a
# standard error that is safely within the worst one.
_COSTLY_REPLICATIONS = 20_000
_COSTLY_DIVISOR = 10
_SAFE_SHARE_OF_THE_WORST = 0.8
_MOST_GROWTH = 2  # of the sample in one batch, since a small sample may overstate the error
_OVERSHOOT = 1.2  # so that one more batch is usually enough
# A mean is clearly below the bound if it stays below by this share once so many standard errors are added to it.
_CLEARLY_BELOW = 1e-3
_STANDARD_ERRORS = 3
_STEP_COUNT_MARGIN = 2  # The count of steps is rough, so only a run that is clearly too long is refused unsimulated.


class Plan(NamedTuple):
    """Replicate `fewest` times, and then on until the standard error is reached or there are `most`."""

    steps: float  # of one run, or NaN if that is unknown
    fewest: int
    most: int
    standard_error: float = math.inf  # as a share of the mean
    worst_error: float = math.inf  # A mean with a larger standard error is not settled.
    bound: float = 0.0  # on the true mean, from below


class Mean(NamedTuple):
    """The mean time of a point's replications."""

    time: float
    standard_error: float  # as a share of the time
    replications: int
    is_settled: bool = True


def fixed_plan(steps: float, replications: int) -> Plan:
    """Return the plan that makes just so many replications, and accepts their mean."""
    return Plan(steps, replications, replications)


def adaptive_plan(
    steps: float, standard_error: float, budget: int = STEPS_FOR_A_MEAN, at_least: int = 0, bound: float = 0.0
) -> Plan:
    """Return the plan that replicates until the standard error is reached, or `budget` steps are spent."""
    cost = STEPS_TO_START + np.nan_to_num(steps, nan=_FIRST_STEPS / _MOST_FIRST_REPLICATIONS)
    affordable = int(np.clip(_FIRST_STEPS / cost, FEWEST_REPLICATIONS, _MOST_FIRST_REPLICATIONS))
    fewest = max(affordable, at_least)
    most = max(fewest, int(budget / slowdown() / cost))
    return Plan(steps, fewest, most, standard_error, WORST_STANDARD_ERROR, bound)


def simulate_points(
    model: BoundProgram, points: Points, plans: Iterable[Plan], settings: Settings, expected_points: int
) -> list[Mean | PamelaError]:
    """Return the mean at each point under its plan, or the error that prevented one.

    `expected_points` is how many the caller will simulate in all, which decides whether to load the compiled engine.
    """
    values = {name: parameter.setting or 0 for name, parameter in model.used_parameters.items()}
    common = Job(model.tree, values, settings.seed, settings.engine, settings.max_steps, None, expected_points)
    common, _ = checked(common, 1 if settings.replications is None else settings.replications)
    tasks = ((_job_at(model, points.point(row), common, plan), plan) for row, plan in enumerate(plans))
    with Progress(settings.progress, points.size, "point") as bar:
        return mapped(settings.executor, _mean_or_error, tasks, bar, keep_errors=True)


def _job_at(model: BoundProgram, point: Values, common: Job, plan: Plan) -> Job | PamelaError:
    """Return the job for one point, or the reason why it cannot run."""
    if common.max_steps and plan.steps > _STEP_COUNT_MARGIN * common.max_steps:
        return DeclinedError(f"The simulation would exceed its limit of {common.max_steps:,} steps.")
    try:
        given = {name: checked_value(model.parameters[name], value) for name, value in point.items()}
    except PamelaError as error:
        return error
    return replace(common, values={**common.values, **given})


def _mean_or_error(job: Job | PamelaError, plan: Plan, progress: ShowProgress = False) -> Mean | PamelaError:
    """Return an error in place of raising it, so that one point's fault does not lose the others."""
    if isinstance(job, PamelaError):
        return job
    try:
        return _replicate(job, plan, progress)
    except PamelaError as error:
        return error


def _replicate(job: Job, plan: Plan, progress: ShowProgress) -> Mean:
    """Run ever larger batches of replications until the plan is met."""
    if job.is_random:
        job = replace(job, runs=job.runs * plan.fewest)
    runner = Runner(job, Progress(progress, 0, ""))
    first = runner.batch(range(plan.fewest))
    times = first.times
    if not first.draws.total:  # With no random value, every replication is the same.
        return Mean(times[0], 0, 1)

    mean, error = _mean_and_standard_error(times, plan.bound)
    while len(times) < plan.most:
        wanted = plan.standard_error
        if len(times) >= max(plan.most / _COSTLY_DIVISOR, _COSTLY_REPLICATIONS):
            wanted = max(wanted, _SAFE_SHARE_OF_THE_WORST * plan.worst_error)
        if error <= wanted:
            break
        # The error falls as the root of the count.
        growth = min(_MOST_GROWTH, _OVERSHOOT * (error / wanted) ** 2)
        count = min(plan.most, math.ceil(growth * len(times)))
        times += runner.batch(range(len(times), count)).times
        mean, error = _mean_and_standard_error(times, plan.bound)
    return Mean(mean, error, len(times), is_settled=not error > plan.worst_error)


def _mean_and_standard_error(times: list[float], bound: float) -> tuple[float, float]:
    """Return the mean, and its standard error as a share of it. That is infinite if the sample cannot show it."""
    mean = float(np.mean(times))
    if len(times) == 1:
        return mean, math.inf
    error = float(np.std(times, ddof=1)) / math.sqrt(len(times))
    if mean + _STANDARD_ERRORS * error < bound * (1 - _CLEARLY_BELOW):
        # The true mean is at least the bound, so these runs have missed something rare and long.
        return mean, math.inf
    if not mean:
        return mean, 0
    return mean, error / mean
