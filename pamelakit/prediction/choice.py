"""Chooses among the bound, the estimate and simulation. docs/prediction.md gives the rules.

Costs are counted in simulation steps and never in seconds, so that a call gives the same result on any computer.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from pamelakit.errors import DeclinedError
from pamelakit.language.bound import BoundProgram
from pamelakit.prediction.engines import formulas_if_any
from pamelakit.prediction.points import Array, Faults, Points, evaluate_each
from pamelakit.prediction.settings import AUTO, BOUND, ESTIMATE, SIMULATION
from pamelakit.symbolic.formulas import Formulas

# These are rough costs, in steps of the compiled engine, which makes some ten million of them a second.
_STEPS_TO_COMPILE = 5000  # for each point
STEPS_TO_START = 500  # for each run
_SLOWDOWN_WITHOUT_NUMBA = 20
# These are judgements, which trade time against the errors that docs/prediction.md reports.
FEWEST_REPLICATIONS = 4
_POINTS_AT_FULL_COST = 60  # A call with more points that need a choice allows each of them less.
_STEPS_FOR_A_COMPARISON = 100_000_000
_NARROW_BRACKET = 0.05  # An estimate between bounds so close cannot be far out, whatever its weaknesses.

_NO_FORMULA = "the model cannot be reduced to a formula"


class Accuracy(NamedTuple):
    """How right a prediction has to be, and what may be spent on it."""

    bracket: float = 0.01  # The bound serves where the upper bound is within this share of it.
    standard_error: float = 0.01  # of a simulated mean, as a share of it
    quick_steps: float = 1e6  # A simulation that costs no more is preferred to the estimate.
    more_for_rare_events: int = 16  # times the usual first replications, since a few may all miss such an event


@dataclass(frozen=True)
class Choice:
    """An entry for each point. A point at which the model is at fault has no method."""

    method: Array
    bound: Array  # 0 if the model has no formula
    steps: Array  # of one simulated run, or NaN if that is unknown
    reason: Array  # why the estimate cannot be trusted, or "" if it can
    needs_check: Array  # whether an estimate would have to be checked against simulations
    is_quick_if_shortened: Array  # whether the model has fixed times, and its shortened form is quick to simulate
    faults: Faults

    @staticmethod
    def everywhere(method: str, size: int, reason: str = "") -> "Choice":
        """Return the choice of one method for all the points, with nothing known about them."""
        return Choice(
            method=np.full(size, method, object),
            bound=np.zeros(size),
            steps=np.full(size, np.nan),
            reason=np.full(size, reason, object),
            needs_check=np.zeros(size, bool),
            is_quick_if_shortened=np.zeros(size, bool),
            faults={},
        )


@cache
def slowdown() -> int:
    """Return the factor by which a budget of steps shrinks on this installation."""
    return 1 if find_spec("numba") else _SLOWDOWN_WITHOUT_NUMBA


def choose(model: BoundProgram, points: Points, accuracy: Accuracy) -> Choice:
    """Return the cheapest method that is right at each point.

    That is the bound where it is provably the run time. Elsewhere it is simulation if that is quick or if the estimate
    cannot be trusted, and otherwise the estimate.
    """
    formulas = formulas_if_any(model)
    if formulas is None:
        return Choice.everywhere(SIMULATION, points.size, _NO_FORMULA)
    bound, faults = evaluate_each(formulas.time, points)
    choice = replace(Choice.everywhere(SIMULATION, points.size), bound=bound)
    gap = relative_gap(formulas, points, bound)
    choice.method[gap <= accuracy.bracket] = BOUND
    choice.method[list(faults)] = ""

    loose = np.flatnonzero(choice.method == SIMULATION)
    if len(loose):
        values = points.take(loose).values
        is_narrow = gap <= _NARROW_BRACKET
        choice.steps[loose] = formulas.steps(values)
        choice.reason[loose] = formulas.weakness(values)
        choice.reason[is_narrow] = ""
        choice.needs_check[~is_narrow] = formulas.has_approximate_queues
        is_quick = _is_quick(model, choice.steps, len(loose), accuracy)
        if not model.is_random and not model.synchronises:
            steps = formulas.steps(values, shortened=True)
            choice.is_quick_if_shortened[loose] = _is_quick(model, steps, len(loose), accuracy)
            is_quick |= choice.is_quick_if_shortened & choice.needs_check  # The check would cost more.
        choice.method[(choice.method == SIMULATION) & (choice.reason == "") & ~is_quick] = ESTIMATE

    for row, error in faults.items():
        if isinstance(error, DeclinedError):
            choice.method[row] = SIMULATION
            choice.bound[row] = 0
            choice.reason[row] = _NO_FORMULA
        else:
            choice.faults[row] = error
    return choice


def _is_quick(model: BoundProgram, steps: Array, point_count: int, accuracy: Accuracy) -> Array:
    """Return whether each point's first simulations fit in its share of the call's budget."""
    allowed = accuracy.quick_steps / slowdown() * min(1, _POINTS_AT_FULL_COST / point_count)
    runs = FEWEST_REPLICATIONS if model.is_random else 1
    return np.asarray(_STEPS_TO_COMPILE + runs * (steps + STEPS_TO_START) <= allowed)


def one_method_for(model: BoundProgram, points: Points) -> str:
    """Return one method for points whose times are to be compared, where a change of method would pass for an effect.

    The result is "auto" only for runs that are far too long to simulate, and whose estimates need a check each.
    """
    choice = choose(model, points, Accuracy())
    is_simulated = choice.method == SIMULATION
    is_estimated = choice.method == ESTIMATE
    if (choice.reason[is_simulated] != "").any():
        return SIMULATION
    if (choice.needs_check & is_estimated).any():
        is_affordable = np.nansum(choice.steps) <= _STEPS_FOR_A_COMPARISON / slowdown()
        return SIMULATION if is_affordable else AUTO
    if is_estimated.any():
        return ESTIMATE
    if is_simulated.any():
        return SIMULATION
    return BOUND


def is_tight(formulas: Formulas, bound: Array, upper: Array) -> Array:
    """Return whether the bound serves as the run time, for a caller that has both bounds already."""
    return np.asarray(formulas.is_exact | (_gap(bound, upper) <= Accuracy().bracket))


def relative_gap(formulas: Formulas, points: Points, bound: Array) -> Array:
    """Return the share by which the run time can exceed the bound. It is infinite where nothing proves a limit."""
    if formulas.is_exact:
        return np.zeros(points.size)
    gap = np.full(points.size, np.inf)
    sound = np.flatnonzero(np.isfinite(bound))
    if formulas.upper and len(sound):
        with suppress(DeclinedError):
            gap[sound] = _gap(bound[sound], points.take(sound).evaluate_or_nan(formulas.upper))
    return gap


def _gap(bound: Array, upper: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.where(upper <= bound, 0, upper / bound - 1)
