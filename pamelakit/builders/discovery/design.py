"""How far a forecast lies from the settings that were run. Runs in two parameters seldom fill a whole grid."""

import numpy as np

from pamelakit.fitting.problem import TINY
from pamelakit.prediction.points import Array

# These are judgements.
# This standard deviation of log time allows for mechanisms that have not yet shown, as far beyond the runs as they are
# wide. docs/discovery.md gives the coverage of the bands that result.
_UNSEEN_MECHANISMS = 0.25
# Runs whose log sizes lie this close to a line in log P changed the two together. A narrow range needs less.
_IN_STEP = 0.1
_STEEPEST_POWER = 3  # of a size in the time, among the usual ones

# These directions point to places around the edge of a square, which include its corners.
_ANGLES = np.linspace(0, 2 * np.pi, 48, endpoint=False)
_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_DIRECTIONS /= np.abs(_DIRECTIONS).max(axis=1, keepdims=True)


def variance_of_the_unseen(measured: Array, points: Array) -> Array:
    """Return the variance of log time that allows for mechanisms which the measured points do not show.

    It grows with the distance outside their convex hull, on logarithmic scales and in multiples of each range. So the
    empty corner of a grid is beyond the runs, although each of its two values was measured. The distance into such a
    corner counts twice, since no run shows how the two parameters act together there.
    """
    ranges = np.ptp(np.log(measured), axis=1)
    directions = _DIRECTIONS / np.where(ranges > 0, ranges, 1)
    reach = (directions @ np.log(measured)).max(axis=1, keepdims=True)
    wanted = np.log(np.maximum(points, TINY))
    outside_the_hull = np.maximum(directions @ wanted - reach, 0).max(axis=0)
    in_the_ranges = np.clip(wanted.T, np.log(measured).min(axis=1), np.log(measured).max(axis=1)).T
    in_a_corner = np.maximum(directions @ in_the_ranges - reach, 0).max(axis=0)
    return np.asarray((_UNSEEN_MECHANISMS * (outside_the_hull + in_a_corner)) ** 2)


def are_in_step(measured: Array) -> bool:
    """Tell whether runs in two parameters only changed them together, so that they lie on one line."""
    scatter = _distance_from_the_line(measured, measured).max()
    return bool(scatter <= _IN_STEP * min(np.ptp(np.log(measured[1])), 1))


def untested_factor(measured: Array, points: Array) -> Array:
    """Return how far off the time may be at each point, if the runs only changed their two parameters together.

    Such runs say nothing about the effect of leaving their line. For other runs the factor is 1.
    """
    if not are_in_step(measured):
        return np.ones(points.shape[1])
    beyond = _distance_from_the_line(measured, points) - _distance_from_the_line(measured, measured).max()
    return np.asarray(np.exp(_STEEPEST_POWER * np.nan_to_num(np.maximum(beyond, 0), posinf=0)))


def _distance_from_the_line(measured: Array, points: Array) -> Array:
    line = np.polynomial.Polynomial.fit(np.log(measured[0]), np.log(measured[1]), deg=1)
    return np.asarray(np.abs(np.log(points[1]) - line(np.log(points[0]))))
