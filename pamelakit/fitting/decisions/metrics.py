"""Turns a fit's curve of times into one of speed-up, efficiency, cost or a rate."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.fitting.decisions import scaling, sizes
from pamelakit.fitting.decisions.sizes import Columns
from pamelakit.fitting.machine_fit import MachineFit
from pamelakit.notes import Note
from pamelakit.plots.series import Panel, Spread
from pamelakit.prediction.points import Array
from pamelakit.profiles import formulas

TIME = "time"
SPEEDUP = "speedup"
EFFICIENCY = "efficiency"
COST = "cost"
RATE = "rate"
METRICS = (TIME, SPEEDUP, EFFICIENCY, COST, RATE)


class Metric(NamedTuple):
    """What to show along the y axis. `Fit.plot` describes each part."""

    name: str = TIME
    per_node: object = None
    work: object = None
    scaling: str | None = None


def checked_metric(name: object, per_node: object, work: object, stated_scaling: str | None) -> Metric:
    """Return the metric, or refuse an unknown one. The explorer's spelling, "speed-up", serves too."""
    scaling.require_scaling(stated_scaling)
    spelling = str(name).replace("-", "")
    if spelling not in METRICS:
        remedy = did_you_mean(str(name), METRICS, f"Use one of {', '.join(METRICS)}.")
        raise PamelaError(f"There is no metric {name!r}.", remedy)
    if work is not None and spelling != RATE:
        raise PamelaError("The argument `work` applies only to a rate.", "Add metric='rate', or leave out work=.")
    return Metric(spelling, per_node, work, stated_scaling)


def converted(
    panel: Panel, fit: MachineFit, points: Columns, x: str, metric: Metric, scaling_of_the_runs: str | None
) -> tuple[Panel, str]:
    """Return the panel in another metric, and the label of its y axis.

    `points` has those of the curve, and then those of the panel's runs.
    """
    runs = panel.measured
    assert runs is not None and panel.band is not None
    count = len(panel.x)
    if metric.name == COST:
        factors, label = _cost_of_a_second(fit, points, count, metric)
    elif metric.name == RATE:
        factors, label = _work_of_a_run(fit, points, metric)
    else:
        factors, label = _ideal_times(fit, points, x, runs, metric, scaling_of_the_runs)

    def values(times: Array, rows: slice) -> Array:
        if metric.name == COST:
            return np.asarray(factors[rows] * times)
        with np.errstate(all="ignore"):
            return np.where(times > 0, factors[rows] / times, np.nan)

    def ends(fastest: Array, slowest: Array, rows: slice) -> tuple[Array, Array]:
        one = values(np.maximum(fastest, 1e-300), rows)
        other = values(slowest, rows)
        return np.minimum(one, other), np.maximum(one, other)

    of_curve = slice(count)
    of_runs = slice(count, None)
    ideal = None
    if metric.name == SPEEDUP:
        ideal = panel.x / runs.x[runs.x > 0].min()
    elif metric.name == EFFICIENCY:
        ideal = np.ones(count)
    measured = Spread(runs.x, values(runs.middle, of_runs), *ends(runs.low, runs.high, of_runs))
    band = ends(*panel.band, of_curve)
    return replace(panel, time=values(panel.time, of_curve), band=band, measured=measured, ideal=ideal), label


def _cost_of_a_second(fit: MachineFit, points: Columns, on_curve: int, metric: Metric) -> tuple[Array, str]:
    """Return the node-hours that each second of a run costs. With no size for a node, they are hours of processors."""
    processors = sizes.count_of_processors(fit, points)
    if processors is None:
        raise PamelaError("The model has no parameter that counts processors.", "A cost needs one, such as P.")
    size = len(next(iter(points.values())))
    points = {processors: np.full(size, sizes.setting_of(fit, processors), float)} | points
    assumptions: list[Note] = []
    nodes = scaling.nodes_at(fit, points, processors, metric.per_node, assumptions)
    if assumptions:
        return points[processors] / scaling.SECONDS_IN_AN_HOUR, f"cost ({processors} × hours)"
    # The curve is that of full nodes. With whole nodes at every size, it would be a sawtooth.
    nodes = np.append(np.maximum(nodes[:on_curve], 1), scaling.whole_nodes(nodes[on_curve:]))
    return nodes / scaling.SECONDS_IN_AN_HOUR, "cost (node-hours)"


def _work_of_a_run(fit: MachineFit, points: Columns, metric: Metric) -> tuple[Array, str]:
    size = len(next(iter(points.values())))
    if metric.work is None:
        return np.full(size, float(scaling.SECONDS_IN_AN_HOUR)), "runs in an hour"
    settings = {name: sizes.setting_of(fit, name) for name in fit.unfitted.parameters}
    table = pd.DataFrame(settings | points, dtype=float)
    try:
        amounts = formulas.parse("work", metric.work, list(table.columns)).over(table).to_numpy()
    except PamelaError as error:
        remedy = f"Give a number, or a formula in the model's parameters: {', '.join(table.columns)}."
        raise PamelaError(error.message, remedy, error.span) from None
    if not (amounts > 0).any():
        raise PamelaError(f"The work, {metric.work}, is never above 0.", "Give the amount of work that one run does.")
    return amounts, "work in a second"


def _ideal_times(
    fit: MachineFit, points: Columns, x: str, runs: Spread, metric: Metric, scaling_of_the_runs: str | None
) -> tuple[Array, str]:
    """Return the time at each point that would give a speed-up or an efficiency of 1, relative to the smallest run."""
    if sizes.count_of_processors(fit, {x: points[x]}) != x or not points[x].all():
        message = f"There is no {metric.name} along {x}, which is not a count of processors from 1 up."
        raise PamelaError(message, "Choose another x, or pass metric='rate'.")
    work = scaling.work_at(fit, points, x, metric.scaling, scaling_of_the_runs, [])
    smallest = int(runs.x.argmin())
    baseline = len(points[x]) - len(runs.x) + smallest
    times = runs.middle[smallest] * work.amounts / work.amounts[baseline]
    if metric.name == EFFICIENCY:
        label = "weak-scaling efficiency" if work.scaling == scaling.WEAK else "efficiency"
        processors = scaling.processors_at(points, x)
        return times * processors[baseline] / processors, label
    return times, "speed-up" if work.scaling == scaling.STRONG else "scaled speed-up"
