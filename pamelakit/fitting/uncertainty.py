"""How far the unknowns and the predictions can move before the fit is measurably worse.

Intervals come from the profile of the misfit, not from its curvature, which sees neither a bound at 0 nor a term that
hides under a max.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from pamelakit.fitting.observations import Array, Observations
from pamelakit.fitting.search import Problem, slopes, squares

LEVEL = 0.9

_LEAST_NOISE = 1e-6
_OFFSETS = np.logspace(-7, 5, 25)
_SHRINKING = np.logspace(-0.5, -5, 10)
_RAYS = 400
_ALONE = 0.995  # leverage


@dataclass(frozen=True)
class Uncertainty:
    low: Array
    high: Array
    plausible: Array  # rows of unknowns that fit well enough, most of them on the edge of doing so
    noise: float  # relative misfit of one observation; infinite if no observation is spare
    quantile: float
    spare: int
    lone: dict[int, int]  # from each observation that nothing else can check, to the unknown that it sets


def assess(problem: Problem, best: Array, scale: Array, seen: Observations) -> Uncertainty:
    here = problem.residuals(best[None])
    steps = np.where(problem.whole, 1, 1e-6 * np.maximum(best, scale))
    jacobian = slopes(problem.residuals, best[None], here, steps[None])[0] * scale[:, None]
    directions, strengths, mixes = np.linalg.svd(jacobian, full_matrices=False)
    felt = strengths > 1e-5 * strengths.max()
    spare = len(seen.time) - int(felt.sum())
    cost = float(squares(here)[0])
    reaches = directions[:, felt] / strengths[felt]
    # One with all the leverage is matched whatever its time, as when it alone lies beyond the knee of a max.
    pull = np.abs(reaches @ mixes[felt])
    lone = {int(row): int(pull[:, row].argmax()) for row in np.flatnonzero((mixes[felt] ** 2).sum(axis=0) > _ALONE)}
    freedom = spare or int((seen.repeats - 1).sum())
    if not freedom:
        return Uncertainty(problem.low, problem.high, best[None], np.inf, 1, spare, lone)
    # A few points can fit well by luck, but not better than their repeats agree.
    noise = max(np.sqrt(cost / spare) if spare else 0, seen.scatter * np.sqrt(np.mean(1 / seen.repeats)), _LEAST_NOISE)
    quantile = float(stdtrit(freedom, (1 + LEVEL) / 2))
    limit = cost + (quantile * noise) ** 2
    low, high, profiles = _profiles(problem, best, scale, limit)
    axes = reaches.T * scale * quantile * noise
    plausible = np.vstack([profiles, _edge(problem, best, axes, limit)])
    return Uncertainty(low, high, plausible, noise, quantile, spare, lone)


def _profiles(problem: Problem, best: Array, scale: Array, limit: float) -> tuple[Array, Array, Array]:
    """Each unknown's least and greatest plausible value with the others free, and the plausible trials on the way."""
    count = len(best)
    offsets = (
        np.where(problem.whole[:, None], np.logspace(0, 3, len(_OFFSETS)), _OFFSETS)
        * np.where(problem.whole, 1, scale)[:, None]
    )
    values = np.hstack(
        [best[:, None] + offsets, best[:, None] - offsets, best[:, None] * _SHRINKING, best[:, None] / _SHRINKING]
    )
    trials, chosen = problem.varied(
        best, np.where(problem.whole[:, None], np.minimum(values, 1000 * scale[:, None]), values)
    )
    tried, fits, owners = best[None].repeat(count, axis=0), np.ones(count, bool), np.arange(count)
    ends = np.empty((count, 2))
    for _ in range(4):
        trials, costs = problem.improve(trials, scale, chosen)
        tried, fits, owners = (
            np.vstack([tried, trials]),
            np.append(fits, costs <= limit),
            np.append(owners, chosen.argmax(axis=1)),
        )
        finer = []
        for unknown, end in np.ndindex(count, 2):
            side, own = 2 * end - 1, np.flatnonzero(owners == unknown)
            reach = tried[own, unknown] * side
            inside = tried[own[np.where(fits[own], reach, -np.inf).argmax()]]
            beyond = reach[reach > inside[unknown] * side]
            ends[unknown, end] = inside[unknown] if len(beyond) else (problem.low, problem.high)[end][unknown]
            if len(beyond):
                between = np.linspace(inside[unknown], beyond.min() * side, 9)[1:-1, None]
                finer.append(
                    (np.where(np.arange(count) == unknown, between, inside), np.eye(count, dtype=bool)[[unknown] * 7])
                )
        if not finer:
            break
        trials, chosen = (np.vstack(parts) for parts in zip(*finer, strict=True))
    # In a product with another unknown, any value above 0 fits, though 0 itself does not.
    return np.where(ends[:, 0] <= best * _SHRINKING[-1], problem.low, ends[:, 0]), ends[:, 1], tried[fits]


def _edge(problem: Problem, best: Array, axes: Array, limit: float) -> Array:
    """The last plausible point on each of many rays from the best fit, found by bisection."""
    rays = np.random.default_rng(0).normal(size=(_RAYS, len(axes)))
    rays = rays / np.linalg.norm(rays, axis=1, keepdims=True) @ axes
    near, far = np.zeros((_RAYS, 1)), np.full((_RAYS, 1), 8.0)
    for _ in range(12):
        middle = (near + far) / 2
        fits = squares(problem.residuals(problem.allowed(best + middle * rays)))[:, None] <= limit
        near, far = np.where(fits, middle, near), np.where(fits, far, middle)
    return problem.allowed(best + near * rays)


def band(
    time: Array, plausible_times: Array, doublings: Array, doubt: Uncertainty, seen: Observations
) -> tuple[Array, Array]:
    """Where one new run should fall.

    Three errors add in quadrature: the unknowns', one run's, and the model's own, which is taken to drift by the
    misfit that was seen for each doubling beyond the data.
    """
    one_run = seen.scatter**2 * (1 - np.mean(1 / seen.repeats))
    noise = doubt.quantile * np.sqrt(doubt.noise**2 * (1 + doublings) + one_run)
    extremes = (np.fmin.reduce(plausible_times), np.fmax.reduce(plausible_times))
    below, above = (np.hypot(np.nan_to_num(np.log(extreme / time), posinf=np.inf), noise) for extreme in extremes)
    return time * np.exp(-below), np.where(time > 0, time * np.exp(above), extremes[1])
