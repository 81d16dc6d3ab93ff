"""Changes that only the last runs of a series in two parameters show, and which the band must therefore leave open.

One value past a change does not tell a step from a knee, and one run does not tell a change from a bad run. The
posterior would settle these questions by its priors alone.
"""

from itertools import product

import numpy as np

from pamelakit.builders.discovery.mechanisms import Term
from pamelakit.builders.discovery.posterior import Posterior
from pamelakit.prediction.points import Array

# These are judgements.
LEAST_SURPRISE = np.log(1.25)  # in log time, for a run that may be a bad one
_LEAST_SHARE = 0.3  # of the curves, for a change to be taken seriously
_LEVEL = 0.05  # A slope this small is a plateau, since a step would cancel the gain so exactly only by chance.
_FLATTER = 0.9  # A slope below this share of the one before may be the start of a plateau.
_SHARPEST_KNEE = 0.7  # the most by which the slope after a knee may exceed the last one
_LONGEST_STEP = 2  # the most by which the two values that give the earlier slope differ, as a factor


def axes_with_a_late_change(posterior: Posterior) -> tuple[int, ...]:
    """Return the parameters along which the runs change their behaviour only at the largest value.

    A change after which the times are plainly level leaves nothing open, so it does not count.
    """
    is_past = _is_past_a_change(posterior)
    axes = []
    for axis, values in enumerate(posterior.points):
        is_earlier = values < values.max()
        is_late = _is_constant(is_past[:, :, is_earlier]) & ~_is_constant(is_past)
        if len(np.unique(values)) < 3 or is_late.any(axis=1).mean() < _LEAST_SHARE:
            continue
        _, last_slopes = _last_two_slopes(posterior, axis, posterior.points)
        if np.median(np.abs(last_slopes)) > _LEVEL:
            axes.append(axis)
    return tuple(axes)


def _is_constant(flags: Array) -> Array:
    return np.asarray(flags.all(axis=-1) | ~flags.any(axis=-1))


def _is_past_a_change(posterior: Posterior) -> Array:
    """Return on which side of each term's step, cap or knee each run lies, shaped (curves, terms, runs)."""
    points = posterior.points
    columns = posterior.columns
    used, positions = np.unique(columns.term[posterior.hypotheses], return_inverse=True)
    positions = positions.reshape(posterior.hypotheses.shape)
    shapes = np.zeros((len(used), points.shape[1]))
    sides = np.zeros(shapes.shape, bool)
    for row in np.flatnonzero(used):
        term = columns.terms[used[row] - 1]
        shapes[row] = term(points)
        sides[row] = _sides(term, points)
    is_past = sides[positions]
    has_a_knee = columns.has_a_knee(posterior.hypotheses)
    parts = (shapes[positions] * posterior.seconds[..., None])[has_a_knee]
    is_past[has_a_knee, -1] = parts[:, -1] > parts[:, -2]
    return is_past


def _sides(term: Term, points: Array) -> Array:
    if term.step:
        return term.step.holds(points)
    if term.cap:
        return np.asarray(points[term.cap.axis] > term.cap.at)
    return np.zeros(points.shape[1], bool)


def band_after_a_late_change(posterior: Posterior, axis: int, points: Array, variance: Array) -> Array:
    """Return the ends of a band that holds each way in which the time may go on, or NaN where it is not needed.

    After a step, the earlier slope returns. After a knee between the last two values, the slope is steeper than that
    between them, or the time stays level if the runs were levelling off. `variance` is added to the band's.
    """
    last = posterior.points[axis].max()
    earlier_slope, last_slope = _last_two_slopes(posterior, axis, points)
    after_a_knee = last_slope + np.clip(last_slope - earlier_slope, -_SHARPEST_KNEE, _SHARPEST_KNEE)
    is_levelling = np.abs(last_slope) < _FLATTER * np.abs(earlier_slope)
    slopes = np.array([earlier_slope, last_slope, np.where(is_levelling, 0, after_a_knee)])
    factors = (points[axis] / last) ** np.array([slopes.min(axis=0), slopes.max(axis=0)])
    return np.where(points[axis] > last, posterior.band(_moved(points, axis, last), variance) * factors, np.nan)


def _last_two_slopes(posterior: Posterior, axis: int, points: Array) -> Array:
    """Return the slope of log time before the last two values of a parameter, and that between them, at each point."""
    *_, before, last = np.unique(posterior.points[axis])
    places = np.array([max(before / _LONGEST_STEP, posterior.points[axis].min()), before, last])
    log_times = np.array([posterior.median_log_times(_moved(points, axis, place)) for place in places])
    return np.asarray(np.diff(log_times, axis=0) / np.diff(np.log(places))[:, None])


def _moved(points: Array, axis: int, value: float) -> Array:
    moved = points.copy()
    moved[axis] = value
    return moved


def surprising_corner(points: Array, time: Array) -> int | None:
    """Return the run at a corner of the grid that its three neighbours explain worst, if they miss it by far.

    The corner with the least values is left out, since no forecast for larger runs starts from it.
    """
    log_time = dict(zip(map(tuple, points.T), np.log(time), strict=True))
    ends = []
    for values in map(np.unique, points):
        ends.append([(values[0], values[1]), (values[-1], values[-2])])
    surprises = {}
    for (x, next_x), (y, next_y) in list(product(*ends))[1:]:
        square = [(x, y), (next_x, y), (x, next_y), (next_x, next_y)]
        if all(point in log_time for point in square):
            row = list(log_time).index((x, y))
            surprises[row] = abs(np.dot([1, -1, -1, 1], [log_time[point] for point in square]))
    worst = max(surprises, key=surprises.__getitem__, default=None)
    if worst is None or surprises[worst] < LEAST_SURPRISE:
        return None
    return worst
