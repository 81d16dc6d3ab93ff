"""The points at which a forecast is asked for, and those at which a study looks ahead by itself."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from pamelakit._util.markup import rounded
from pamelakit._util.wording import some
from pamelakit.errors import DeclinedError, PamelaError, did_you_mean
from pamelakit.studies.coverage import followed, free_parameters, tied_parameters, uncovered_parameter
from pamelakit.studies.law_fitting import far_points
from pamelakit.studies.run import RANKS
from pamelakit.traces.events.table import Array

_LARGEST_VALUE = 1e15  # A float holds every whole number below this, and its fifth power too.
# How far a study looks ahead unless it is told, as multiples of the largest run's ranks or size. They are judgements.
_RANKS_AHEAD = 8
_SIZE_AHEAD = 2


def checked_points(settings: pd.DataFrame, values: Mapping[str, object]) -> pd.DataFrame:
    """Return a row for each point, with every parameter. Refuse a point that the runs say nothing about."""
    for name in values:
        if name not in settings:
            remedy = did_you_mean(name, settings.columns, f"It has {some(settings.columns)}.")
            raise PamelaError(f"The study has no parameter {name!r}.", remedy)
    for name in free_parameters(settings):
        if name not in values:
            raise PamelaError(f"{name} has no value.", f"Give one, as in {name}={settings[name].max()}.")
    try:
        arrays = np.broadcast_arrays(*(_checked_array(name, value) for name, value in values.items()))
    except ValueError:
        raise PamelaError(
            "The lists of values differ in length.", "Give each parameter one value, or as many."
        ) from None
    points = pd.DataFrame({name: array.ravel() for name, array in zip(values, arrays, strict=True)})
    points = _completed(settings, points if values else pd.DataFrame(index=[0]))
    if uncovered := uncovered_parameter(settings, points):
        raise _uncovered(settings, uncovered)
    return points


def _checked_array(name: str, value: object) -> Array:
    try:
        array = np.atleast_1d(np.asarray(value))
    except ValueError:
        array = np.array([])
    if array.dtype.kind not in "iuf" or not array.size or not ((array > 0) & (array < _LARGEST_VALUE)).all():
        raise PamelaError(f"{name} cannot be {value!r:.60}.", "Give a positive number below 1e15, or a list of them.")
    if name == RANKS and (array % 1).any():
        raise PamelaError(f"{RANKS} counts ranks, so it cannot be {value!r:.60}.", "Give whole numbers.")
    return array


def _completed(settings: pd.DataFrame, points: pd.DataFrame) -> pd.DataFrame:
    """Give each parameter that the points lack the one value that it had, or the value that follows the others."""
    points = points.copy()
    free = free_parameters(settings)
    for name, column in settings.items():
        if name in points:
            continue
        if column.nunique() == 1:
            points[name] = column.iloc[0]
        else:
            points[name] = _in_kind(followed(settings, free, str(name), points), column)
    return points[list(settings.columns)]


def _in_kind(values: Array | float, column: "pd.Series[float]") -> Array | float:
    """Return the values as whole numbers, if the column's are."""
    if column.dtype.kind == "i":
        return np.clip(np.rint(values), 1, _LARGEST_VALUE).astype(np.int64)
    return values


def _uncovered(settings: pd.DataFrame, name: str) -> DeclinedError:
    if name in tied_parameters(settings):
        others = " and ".join(free_parameters(settings))
        return DeclinedError(
            f"In these runs {name} only changes along with {others}, so their effects cannot be told apart.",
            f"Leave {name} out, so that it goes on changing in the same way, or add runs that change {name} alone.",
        )
    message = f"Every run has {name} = {rounded(settings[name].iloc[0], 12)}, so nothing shows what {name} changes."
    return DeclinedError(message, f"Add runs with other values of {name}.")


def along(settings: pd.DataFrame, name: str, values: ArrayLike, fixed: Mapping[str, float]) -> pd.DataFrame:
    """Return points at which one free parameter has these values. The others are `fixed`, or as in the largest run."""
    largest = settings.iloc[-1]  # The runs are in order.
    points = pd.DataFrame({name: np.atleast_1d(values)})
    for other in free_parameters(settings):
        if other != name:
            points[other] = _in_kind(fixed.get(other, largest[other]), settings[other])
    return _completed(settings, points)


def horizon(settings: pd.DataFrame, name: str) -> float:
    """Return how far a study looks ahead in one of its parameters."""
    largest: float = settings[name].max()
    if name == RANKS:
        return largest * _RANKS_AHEAD
    return largest * _SIZE_AHEAD


def larger_rank_counts(ranks: Iterable[float]) -> Iterator[int]:
    """Yield, without end, the larger numbers of ranks that a program which ran on these probably takes.

    If they were all cubes or all squares, so are the next ones. Otherwise the largest is doubled.
    """
    counts = [int(each) for each in ranks]
    for dimensions in (3, 2):
        sides = [round(count ** (1 / dimensions)) for count in counts]
        if [side**dimensions for side in sides] == counts:
            return (side**dimensions for side in itertools.count(max(sides) + 1))
    return (max(counts) * 2**doublings for doublings in itertools.count(1))


def points_beyond(settings: pd.DataFrame) -> pd.DataFrame:
    """Return points from the largest run to far beyond it, the farthest last."""
    largest = {name: settings[name].max() for name in free_parameters(settings)}
    return _completed(settings, far_points(largest))


def point_ahead(settings: pd.DataFrame) -> pd.DataFrame:
    """Return the point at which a study's displays show its regions."""
    free = free_parameters(settings)
    if not free:
        return settings.iloc[-1:].reset_index(drop=True)
    return along(settings, free[0], horizon(settings, free[0]), {})
