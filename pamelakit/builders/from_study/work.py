"""Laws for a rank's work in its main regions, and for the time that uneven work adds."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.optimize import nnls

from pamelakit.builders.from_study.laws import NNLS_ITERATIONS, number_tree
from pamelakit.language import syntax as ast
from pamelakit.language import trees
from pamelakit.language.evaluation import ArrayEvaluator
from pamelakit.studies.forecast import Forecast
from pamelakit.studies.law_fitting import fit_law
from pamelakit.studies.laws import Growth, Law, Term, as_columns
from pamelakit.studies.points import points_beyond
from pamelakit.studies.run import RANKS
from pamelakit.traces.events.table import Array

# These are judgements of what is worth a line of the model.
_MOST_REGIONS = 5
_LEAST_SHARE = 0.05  # of the work
_LEAST_SERIAL_SHARE = 0.001  # It is small, because serial work comes to dominate.
_LEAST_IMBALANCE = 0.01
_NEGLIGIBLE = 0.01  # of the whole time, for the terms that a sum of small regions may lose
_FACTORS_OF_P = (1, 8, 64, 512)
DIGITS = 3

_NOISE_OF_IMBALANCE = 0.02
_BEYOND_NOISE = 1.0  # an excess that is too large to be noise
_NONE = trees.node(0)
# How an imbalance may change with P, and the cost of supposing so, which is a judgement.
_GROWTHS = [
    (_NONE, 0.0),
    (trees.divide(1, trees.operation("max", trees.subtract(RANKS, 1), 1)), 1.0),  # a master that does no work
    (trees.operation("log2", RANKS), 1.5),
]
# The slowest of many noisy ranks can mimic these in small runs, and they would multiply the work of a large one.
_STEEP_GROWTHS = [
    (trees.subtract(trees.operation("sqrt", RANKS), 1), 2.5),
    (trees.subtract(RANKS, 1), 2.5),  # work that one rank does beside its share
]


@dataclass(frozen=True)
class Region:
    """The seconds in one region of the program, or in several small ones."""

    names: tuple[str, ...]
    law: Law


@dataclass(frozen=True)
class Work:
    """The work of a whole run.

    Attributes
    ----------
    regions : a rank's mean seconds.
    imbalance : how many times longer than the mean the slowest ranks take. It is None if they hardly differ.
    serial : the further seconds for which one rank works alone, if there are any.
    in_largest_run : the recorded sum of the regions.
    """

    regions: tuple[Region, ...]
    imbalance: ast.Node | None
    serial: Region | None
    in_largest_run: float

    def total(self, share: float = 1.0) -> ast.Node:
        """Return an expression for a share of a rank's mean work."""
        return combined([region.law.scaled(share) for region in self.regions]).tree(DIGITS)


def work_of(forecast: Forecast, waiting: "pd.Series[float]", serial: pd.DataFrame, busiest: "pd.Series[int]") -> Work:
    """Return the work of a study. The other arguments are those attributes of `Tally`, with a row for each run."""
    settings = forecast.settings
    names = list(forecast.is_mpi.index[~forecast.is_mpi])
    total = forecast.seconds[names].sum(axis=1)
    regions = regions_of(forecast, names)

    is_parallel = settings[RANKS] > 1
    alone = serial.sum(axis=1)
    serial_region = None
    if alone.iloc[-1] >= _LEAST_SERIAL_SHARE * total.iloc[-1] and (alone[is_parallel] > 0).all():
        # What a rank does alone is in the mean too, so the others wait for all but their own share of it.
        whole = alone[is_parallel] / (1 - 1 / settings[RANKS][is_parallel])
        lonely = tuple(serial.iloc[-1][serial.iloc[-1] > 0].sort_values(ascending=False).index)
        fit = fit_law(settings[is_parallel], whole, is_work=True, main=forecast.main_term)
        serial_region = Region(lonely, fit.law)
        waiting = (waiting - alone).clip(lower=0)

    excess = (waiting / total).where(total > 0, 0)[is_parallel].groupby(settings[RANKS]).median()
    growths = _GROWTHS
    if excess.iloc[-1] > _BEYOND_NOISE or _is_one_rank_behind(busiest, settings[RANKS]):
        growths = _GROWTHS + _STEEP_GROWTHS
    imbalance = _imbalance(excess.index.to_numpy(float), excess.to_numpy(), growths)
    return Work(regions, imbalance, serial_region, float(total.iloc[-1]))


def _is_one_rank_behind(busiest: "pd.Series[int]", ranks: "pd.Series[float]") -> bool:
    """Return whether the first rank, or the last, has most work in all the runs on the two largest numbers of ranks."""
    is_large = ranks.isin(np.unique(ranks)[-2:])
    return bool((busiest == 0)[is_large].all() or (busiest == ranks - 1)[is_large].all())


def _imbalance(ranks: Array, excess: Array, growths: Sequence[tuple[ast.Node, float]]) -> ast.Node | None:
    """Return the law of the slowest ranks' work over the mean, from how far that is above 1 for each number of ranks.

    A small excess is mostly noise, and the noise of more ranks has a larger maximum. So the law has one growth at
    most, and that must explain more than the noise could.
    """
    if excess[-1] < _LEAST_IMBALANCE:
        return None
    best = (math.inf, trees.node(1))
    for growth, cost in growths:
        values = np.broadcast_to(ArrayEvaluator({}, {RANKS: ranks}).value(growth), len(ranks))
        columns = np.column_stack([1 - 1 / ranks, values]) / (1 + excess[:, None])
        (level, slope), error = nnls(columns, excess / (1 + excess))
        score = len(ranks) * math.log(math.hypot(error / math.sqrt(len(ranks)), _NOISE_OF_IMBALANCE)) + cost
        parts = [(level, trees.subtract(1, trees.divide(1, RANKS))), (slope, growth)]
        terms = [
            trees.multiply(number_tree(factor, 2), term) for factor, term in parts if factor > 1e-6 and term != _NONE
        ]
        if score < best[0]:
            best = (score, trees.add(1, *terms))
    return best[1]


def regions_of(forecast: Forecast, names: list[str]) -> tuple[Region, ...]:
    """Return each of these regions that has much of their time in the largest run or far beyond, and then the rest."""
    largest = forecast.seconds[names].iloc[-1].sort_values(ascending=False, kind="stable")
    beyond = as_columns(points_beyond(forecast.settings))
    times = pd.DataFrame({name: [largest[name], *forecast.regions[name].law.at(beyond)] for name in largest.index})
    shares = times.div(times.sum(axis=1), axis=0).max().nlargest(_MOST_REGIONS)
    main = [name for name in largest.index if shares.get(name, 0) >= _LEAST_SHARE]
    regions = [Region((name,), forecast.regions[name].law) for name in main]
    if others := tuple(largest.index.drop(main)):
        law = combined([forecast.regions[name].law for name in others])
        regions.append(Region(others, _shortened(law, forecast)))
    return tuple(regions)


def _shortened(law: Law, forecast: Forecast) -> Law:
    """Return a sum of many laws with as few of its terms as give nearly the same values, in the runs and far beyond."""
    runs = forecast.settings.drop_duplicates()
    runs = runs[(runs[RANKS] > 1) | (law.serial is None)]
    tables = [runs.assign(**{RANKS: runs[RANKS] * factor}) for factor in _FACTORS_OF_P]
    points = as_columns(pd.concat([*tables, points_beyond(forecast.settings)]))
    whole = np.sum([fit.law.at(points) for fit in forecast.regions.values()], axis=0)
    short = fewest_terms(law.terms, points, law.at(points), whole, _NEGLIGIBLE, len(law.terms))
    return replace(short, serial=law.serial)


def fewest_terms(
    terms: Sequence[Term], points: Mapping[str, Array], values: Array, scale: Array, tolerance: float, most: int
) -> Law:
    """Return a law that takes one of these terms after another, until it has the `most` or is near enough the values.

    Its error at each point counts as a share of the `scale` there.
    """
    columns = np.array([Law((term,), (1.0,)).at(points) for term in terms]).reshape(-1, len(scale)).T / scale[:, None]
    target = values / scale
    norms = np.maximum(np.linalg.norm(columns, axis=0), np.finfo(float).tiny)
    columns = columns / norms
    kept: list[int] = []
    coefficients = np.zeros(0)
    while np.abs(columns[:, kept] @ coefficients - target).max(initial=0) > tolerance and len(kept) < min(
        most, len(terms)
    ):
        untried = [number for number in range(len(terms)) if number not in kept]
        kept.append(
            min(untried, key=lambda number: nnls(columns[:, [*kept, number]], target, maxiter=NNLS_ITERATIONS)[1])
        )
        coefficients, _ = nnls(columns[:, kept], target, maxiter=NNLS_ITERATIONS)
    used = [
        (terms[number], float(each / norms[number])) for number, each in zip(kept, coefficients, strict=True) if each
    ]
    return Law(tuple(term for term, _ in used), tuple(each for _, each in used))


def combined(laws: Sequence[Law]) -> Law:
    """Return the sum of some laws, with like terms taken together. One that is 0 in large runs is left out."""
    sums: dict[frozenset[tuple[str, Growth]], float] = defaultdict(float)
    for law in laws:
        if law.ranks[1] == math.inf:
            for term, coefficient in zip(law.terms, law.coefficients, strict=True):
                sums[frozenset(term.items())] += coefficient
    on_one_rank = None
    if any(law.serial for law in laws):
        on_one_rank = combined([law.serial or law for law in laws if law.serial or law.ranks[0] <= 1])
    return Law(tuple(dict(sorted(term)) for term in sums), tuple(sums.values()), serial=on_one_rank)
