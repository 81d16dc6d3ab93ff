"""Terms for runs in two parameters whose behaviour changes within the runs: at a step, a plateau or a knee.

A series in one parameter is cut into regimes instead. In two parameters a change may run along either of them or across
both, and the runs beyond it are often too few for a model of their own. So each possible change is one more term, which
is weighed like any other. Where the runs cannot tell a step from a knee, the posterior keeps both.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise, product
from typing import TypeVar

import numpy as np

from pamelakit.builders.discovery.mechanisms import SAME_PLACE, Cap, Growth, Step, Term
from pamelakit.prediction.points import Array

# These odds were chosen among a few round values on the development families of benchmarks/two_parameters.py.
# Those of a step or a cap are shared among its possible places.
_ODDS_OF_A_STEP_IN_THE_WORK = 0.5
_ODDS_OF_A_STEP = 0.03  # in an overhead, relative to the odds of the overhead itself
_ODDS_OF_AN_UNEXPLAINED_DROP = 0.05  # relative to a drop as each worker's share comes to fit in a cache
_ODDS_OF_A_CAP = 0.5  # relative to the odds of the term that levels off
_ODDS_OF_DIMINISHING_RETURNS = (0.03, 0.2)  # likewise, in processes and in threads
# A knee raises the main work's power of one parameter. Each rise is given with its odds. For work that the parameter
# divides, a rise of 1 is a plateau, and a larger one is a slowdown. The rises that are missing here are
# those of a cap, or of the catalogue's saturated resource.
_KNEES_IN_THREADS = {"1/2": 0.1, "3/4": 0.1, "5/4": 0.1, "3/2": 0.1, "2": 0.03}
_KNEES_IN_PROCESSES = {"1/2": 0.03, "3/4": 0.03, "5/4": 0.03, "3/2": 0.03}
_KNEES_IN_SIZE = {"1/4": 0.02, "1/2": 0.02, "3/4": 0.02, "1": 0.02}

# These judgements keep the search quick.
_MOST_PLACES = 32  # for a change along one direction
_PARTS_OF_A_GAP = 7  # between two runs, at whose ends a term may level off
_FEWER_PARTS = 4  # where it goes on falling, so that the place matters less
_WORTHS = (0.1, 0.2, 0.3, 0.5)  # of each worker beyond that place
_LEAST_SHARE = 0.015  # Only terms that have more than this share of their mechanism's odds may change.
_OVERHEADS = ("serial", "surface_3d", "surface_2d", "tree", "linear")  # those that may start or level off

_ALONG_PROCESSES = (1, 0)
_ALONG_SECOND = (0, 1)
_ALONG_THEIR_PRODUCT = (1, 1)

Place = TypeVar("Place")


def with_changes(terms: Sequence[Term], points: Array, has_threads: bool) -> list[Term]:
    """Return a catalogue with the ways in which its common terms may change among these points.

    With `has_threads`, the second row of the points counts threads. The terms that compete with another stay last.
    """
    plain = [term for term in terms if not term.competing]
    demands = [term for term in terms if term.competing]
    changed: list[Term] = []
    for term in _common(plain):
        if term.is_main:
            changed += _steps_in_the_work(term, points, has_threads)
            demands += _knees(term, has_threads)
            if term.in_processes.power < 0:
                changed += _diminishing_returns(term, points, axis=0)
        else:
            changed += _steps(term, points, _ALONG_PROCESSES, is_above=True, is_work=False)
            if term.name == "serial":
                changed += _steps(term, points, _ALONG_SECOND, is_above=True, is_work=False)
            elif term.in_processes.power >= 0:
                changed += _caps(term, points, axis=0)
        if has_threads and term.in_size.power == -1:
            plateaus = list(_caps(term, points, axis=1))
            changed += plateaus
            if term.is_main:
                changed += _diminishing_returns(term, points, axis=1)
                for plateau in plateaus:
                    changed += _steps(plateau, points, _ALONG_PROCESSES, is_above=True, is_work=True)
    return [*plain, *changed, *demands]


def _common(terms: Sequence[Term]) -> Iterator[Term]:
    """Yield the main work and the usual overheads, each in the usual ways of growing with the second parameter."""
    for name in dict.fromkeys(term.name for term in terms if term.is_main or term.name in _OVERHEADS):
        variants = [term for term in terms if term.name == name]
        total = sum(term.odds for term in variants)
        yield from (term for term in variants if term.odds > _LEAST_SHARE * total)


def _steps_in_the_work(work: Term, points: Array, has_threads: bool) -> Iterator[Term]:
    """Yield the extra work on either side of a step in one parameter, and where a worker's data outgrow a cache."""
    directions = [_ALONG_PROCESSES, _ALONG_SECOND]
    if has_threads:
        directions.append(_ALONG_THEIR_PRODUCT)
    for powers, is_above in product(directions, (True, False)):
        yield from _steps(work, points, powers, is_above, is_work=True)
    if work.in_processes.power and not has_threads:
        # The data grow as a whole power of the size, and no faster than the work.
        for power in range(1, int(work.in_size.power) + 1):
            yield from _steps(work, points, (-1, power), is_above=True, is_work=True)


def _steps(term: Term, points: Array, powers: tuple[int, int], is_above: bool, is_work: bool) -> Iterator[Term]:
    """Yield the term as it would be if it held only on one side of a step, for each gap between the runs."""
    gaps = _some_of(list(pairwise(_distinct(points[0] ** powers[0] * points[1] ** powers[1]))))
    side = "above" if is_above else "below"
    odds = _ODDS_OF_A_STEP_IN_THE_WORK if is_work else term.odds * _ODDS_OF_A_STEP
    shrinks_each_share = powers[0] > 0 and term.in_processes.power < 0
    if not is_above and not shrinks_each_share:
        odds *= _ODDS_OF_AN_UNEXPLAINED_DROP
    for low, high in gaps:
        yield replace(
            term,
            name=f"extra_{term.name}",
            meaning=f"added only {side} a step: {term.meaning}",
            odds=odds / len(gaps),
            is_main=False,
            extends=term if is_work else None,
            step=Step(powers, low, _round_value_between(low, high), high, is_above),
        )


def _caps(term: Term, points: Array, axis: int) -> Iterator[Term]:
    """Yield the term as it would be if it levelled off at a run, or between two runs."""
    places = _places(points[axis], _PARTS_OF_A_GAP)
    for place in places:
        yield replace(
            term,
            name=f"capped_{term.name}",
            meaning=f"up to a plateau: {term.meaning}",
            odds=term.odds * _ODDS_OF_A_CAP / len(places),
            is_main=False,
            cap=Cap(axis, place),
        )


def _diminishing_returns(work: Term, points: Array, axis: int) -> Iterator[Term]:
    """Yield the work as it would be if the workers beyond some count were worth less, as hyperthreads are."""
    caps = [Cap(axis, place, worth) for place in _places(points[axis], _FEWER_PARTS) for worth in _WORTHS]
    for cap in caps:
        yield replace(
            work,
            name=f"capped_{work.name}",
            meaning="work to which the workers beyond some count add less, as hyperthreads do",
            odds=work.odds * _ODDS_OF_DIMINISHING_RETURNS[axis] / len(caps),
            is_main=False,
            cap=cap,
        )


def _places(measured: Array, parts: int) -> list[float]:
    """Return the inner values of a parameter, and round ones that cut each gap between its values into parts."""
    values = _distinct(measured)
    places = values[1:-1]
    for low, high in pairwise(values):
        edges = np.geomspace(low, high, 2 * parts + 1)[1:-1:2]
        places += [_round_value_between(*ends) for ends in pairwise(edges)]
    return _some_of(sorted(places))


def _knees(work: Term, has_threads: bool) -> Iterator[Term]:
    """Yield the terms that may overtake the main work as one parameter grows."""

    def overtaking(odds: float, in_processes: Growth, in_size: Growth) -> Term:
        meaning = "what takes over from the work at a knee, as when memory bandwidth runs out"
        return Term("saturated", meaning, odds, in_processes, in_size, competing=work)

    for rise, odds in _KNEES_IN_PROCESSES.items():
        yield overtaking(odds, _steeper(work.in_processes, rise), work.in_size)
    if has_threads and work.in_size.power != -1:
        return
    for rise, odds in (_KNEES_IN_THREADS if has_threads else _KNEES_IN_SIZE).items():
        yield overtaking(odds, work.in_processes, _steeper(work.in_size, rise))


def _steeper(growth: Growth, rise: str) -> Growth:
    return replace(growth, power=growth.power + Fraction(rise))


def _distinct(values: Array) -> list[float]:
    """Return the values in order, without those that differ from the one before only by rounding."""
    ordered = np.sort(values)
    return list(ordered[np.diff(np.log(ordered), prepend=-np.inf) > SAME_PLACE].tolist())


def _some_of(places: list[Place]) -> list[Place]:
    """Return the places, or evenly spaced ones if they are too many to try."""
    positions = np.linspace(0, len(places) - 1, min(len(places), _MOST_PLACES)).round().astype(int)
    return [places[position] for position in positions]


def _round_value_between(low: float, high: float) -> float:
    """Return the geometric mean of two values, with as few digits as keep it between them."""
    middle = float(np.sqrt(low) * np.sqrt(high))
    digits = 1
    while not low < float(f"{middle:.{digits}g}") < high:
        digits += 1
    return float(f"{middle:.{digits}g}")
