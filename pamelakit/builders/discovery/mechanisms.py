"""The ways in which a run time can depend on the process count P and the problem size N, and how likely each is."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import product

import numpy as np

from pamelakit.prediction.points import Array

SAME_PLACE = 1e-6  # Values of a parameter that differ by less than this share are one.


@dataclass(frozen=True)
class Growth:
    """The function x^power log2(x)^logs. The logarithm stops at 0, so that no time is negative."""

    power: Fraction
    logs: int = 0

    def __call__(self, x: Array) -> Array:
        return np.asarray(x ** float(self.power) * np.log2(np.maximum(x, 1)) ** self.logs)


@dataclass(frozen=True)
class Step:
    """A threshold on a product of powers of the two parameters, such as N / P. A term counts on only one side of it."""

    powers: tuple[int, int]
    low: float  # the product's value at the nearest run below the threshold
    at: float
    high: float  # its value at the nearest run above
    is_above: bool  # whether the term counts above the threshold

    def holds(self, points: Array) -> Array:
        """Return whether the term counts at each point."""
        value = points[0] ** self.powers[0] * points[1] ** self.powers[1]
        return np.asarray((value >= self.at) == self.is_above)


@dataclass(frozen=True)
class Cap:
    """The value of one parameter beyond which a term changes with it less, or not at all."""

    axis: int
    at: float
    worth: float = 0  # what each further worker is worth, as a share of one below the cap

    def __call__(self, values: Array) -> Array:
        return np.asarray(np.minimum(values, self.at + self.worth * (values - self.at)))


@dataclass(frozen=True)
class Term:
    """A mechanism's time, but for a positive coefficient.

    A term that is `competing` with another is the demand on a resource. The other is the path that runs beside it,
    and only the larger of the two counts.
    """

    name: str
    meaning: str
    odds: float  # the prior odds that a program has it
    in_processes: Growth
    in_size: Growth = Growth(Fraction(0))
    competing: "Term | None" = None
    is_main: bool = False  # whether it is the work to which the other terms are overheads
    step: Step | None = None
    cap: Cap | None = None
    extends: "Term | None" = None  # the main work, if this term is more of the same on one side of a step
    is_shared: bool = False  # whether it is the demand on one resource that all the processes use

    def __call__(self, points: Array) -> Array:
        """Return the term at each point. `points` has a row of process counts and a row of sizes."""
        values = list(points)
        if self.cap:
            values[self.cap.axis] = self.cap(values[self.cap.axis])
        time = self.in_processes(values[0]) * self.in_size(values[1])
        if self.step:
            return np.where(self.step.holds(points), time, 0)
        return time

    def with_step_moved(self, is_early: bool) -> "Term":
        """Return the term with its step, if it has one, next to the run below it or to the run above it."""
        if not self.step:
            return self
        at = self.step.low * (1 + SAME_PLACE) if is_early else self.step.high * (1 - SAME_PLACE)
        return replace(self, step=replace(self.step, at=at))

    @property
    def kind(self) -> object:
        """What is equal in terms that differ only in the details of a step or a cap, such as its place."""
        step = self.step and (self.step.powers, self.step.is_above)
        cap = self.cap and self.cap.axis
        return self.name, self.in_processes, self.in_size, self.competing, step, cap


def _term(name: str, power: str, logs: int, odds: float, meaning: str) -> Term:
    return Term(name, meaning, odds, Growth(Fraction(power), logs))


# The odds rank mechanisms by how common they are in textbook cost models, and a few good runs outweigh them. They are
# judgements, which were settled with the errors of benchmarks/forecasts.py in view, as docs/discovery.md describes.
_SERIAL = _term("serial", "0", 0, 12, "the part that more processes do not shorten")
_LOCAL = _term("local", "0", 0, 6, "each process's own work, the same at any scale")
_WORK = _term("work", "-1", 0, 10, "work that the processes divide evenly")
_FALLING = (
    _WORK,
    _term("stages", "-1", 1, 0.08, "each share passed through the stages of a tree"),
    _term("surface_4d", "-3/4", 0, 0.2, "the surface of each block of a 4-D domain"),
    _term("surface_3d", "-2/3", 0, 0.7, "the faces of each block of a 3-D domain"),
    _term("surface_2d", "-1/2", 0, 0.7, "the sides of each tile of a 2-D domain"),
    _term("panels", "-1/2", 1, 0.2, "panels broadcast along the rows of a process grid"),
    _term("edges", "-1/3", 0, 0.3, "the edges of each block of a 3-D domain"),
    _term("uneven", "-1/4", 0, 0.1, "work that divides poorly"),
)
# These gains end once each process's data fits in its cache, so such terms never reach beyond the runs.
_SUPERLINEAR = tuple(
    _term("cached_work", power, 0, 0.3, "work that speeds up as each share comes to fit in cache or memory")
    for power in ("-9/8", "-5/4", "-4/3", "-3/2", "-7/4", "-2", "-3")
)
_RISING = (
    _term("tree", "0", 1, 0.4, "each level of a tree, as in a broadcast or a reduction"),
    _term("nested_trees", "0", 2, 0.08, "a collective at each level of a tree, as in multigrid"),
    _term("hops_4d", "1/4", 0, 0.08, "slow growth, as in crossing a 4-D grid of processes"),
    _term("hops_3d", "1/3", 0, 0.08, "crossing a 3-D grid of processes"),
    _term("hops_2d", "1/2", 0, 0.2, "crossing a 2-D grid of processes"),
    _term("row_trees", "1/2", 1, 0.03, "a collective for each row of a process grid"),
    _term("planes", "2/3", 0, 0.04, "a message to each process in a plane of a 3-D grid"),
    _term("congestion", "3/4", 0, 0.04, "traffic that grows faster than the network"),
    _term("linear", "1", 0, 0.3, "a message to or from each process in turn"),
    _term("all_trees", "1", 1, 0.08, "a collective for each process in turn"),
    _term("all_nested", "1", 2, 0.01, "nested collectives for each process in turn"),
    _term("all_hops_4d", "5/4", 0, 0.01, "a message from each process across a 4-D grid"),
    _term("all_hops_2d", "3/2", 0, 0.03, "a message from each process across a 2-D grid"),
    _term("pairs", "2", 0, 0.04, "a step for each pair of processes"),
    _term("pair_trees", "2", 1, 0.005, "a collective for each pair of processes"),
    _term("pair_hops", "5/2", 0, 0.005, "a message for each pair across a 2-D grid"),
    _term("triples", "3", 0, 0.005, "a step for each triple of processes"),
)
_DEMAND = _term("demand", "0", 0, 0.15, "what all the processes together ask of the shared resource")
_REQUEST = _term("request", "1", 0, 0.03, "what each process asks of the shared resource")
_SIZE_ONLY = _term("work", "0", 0, 2, "work that grows with the problem")
_OVERHEAD = _term("fixed", "0", 0, 1.5, "the part that no size changes")

# A mechanism's odds are split among the ways in which it can grow with the problem.
_SIZES = {
    Growth(Fraction(power), logs): share
    for power, logs, share in (
        ("0", 0, 0.3),
        ("0", 1, 0.02),
        ("0", 2, 0.005),
        ("1/4", 0, 0.005),
        ("1/3", 0, 0.01),
        ("1/2", 0, 0.03),
        ("2/3", 0, 0.03),
        ("1", 0, 0.25),
        ("1", 1, 0.06),
        ("1", 2, 0.005),
        ("4/3", 0, 0.01),
        ("3/2", 0, 0.03),
        ("2", 0, 0.12),
        ("2", 1, 0.02),
        ("5/2", 0, 0.005),
        ("3", 0, 0.08),
        ("3", 1, 0.01),
        ("4", 0, 0.01),
    )
}
# Threads mostly divide a mechanism's time or leave it alone. They may also divide it poorly, or add to it as they meet.
_THREADS = {
    Growth(Fraction(power), logs): share
    for power, logs, share in (
        ("0", 0, 0.45),
        ("-1", 0, 0.35),
        ("-3/4", 0, 0.02),
        ("-2/3", 0, 0.02),
        ("-1/2", 0, 0.03),
        ("-1/4", 0, 0.01),
        ("0", 1, 0.05),
        ("1/2", 0, 0.01),
        ("1", 0, 0.06),
    )
}
# These multiply the odds of a term that goes against the trend. A rising one in strong scaling is less likely because
# users stop adding processes before much rises.
_FALLING_IN_WEAK_SCALING = 0.01
_RISING_IN_STRONG_SCALING = 0.2


def catalogue(
    points: Array, strong: bool, may_fall: bool, superlinear: bool = False, threads: bool = False
) -> list[Term]:
    """Return the terms to weigh for runs at these points. The demands on a resource come last.

    With `threads`, the second row of the points counts each process's threads, and is no size.
    """
    processes_vary, size_varies = np.ptp(points, axis=1) > 0
    sizes = {_SERIAL.in_size: 1.0}
    if size_varies:
        sizes = _THREADS if threads else _SIZES
    if not processes_vary:
        growing = [_sized(_SIZE_ONLY, size, share) for size, share in sizes.items() if size.power or size.logs]
        return [replace(_OVERHEAD, is_main=True), *growing]

    if strong:
        constant = _SERIAL
        falling = [replace(term, is_main=term is _WORK) for term in _FALLING]
        rising = _less_likely(_RISING, _RISING_IN_STRONG_SCALING)
    else:
        constant = replace(_LOCAL, is_main=True)
        falling = _less_likely(_FALLING, _FALLING_IN_WEAK_SCALING)
        rising = list(_RISING)
    plain = [constant]
    if may_fall:
        plain += falling
    plain += rising
    if superlinear:
        plain += _SUPERLINEAR
    terms = [_sized(term, size, share) for term, (size, share) in product(plain, sizes.items())]
    return terms + _demands(terms, strong, has_whole_counts=bool((points[0] % 1 == 0).all()))


def _demands(plain: list[Term], strong: bool, has_whole_counts: bool) -> list[Term]:
    """Return the demands on a resource that may compete with the main work, for each size that the work may have."""
    kinds = []
    if strong:
        kinds.append(_DEMAND)
    if has_whole_counts:  # Only whole processes make requests.
        kinds.append(_REQUEST)
    work = _WORK if strong else _LOCAL
    paths = [term for term in plain if term.name == work.name]
    demands = []
    for path, kind in product(paths, kinds):
        # A demand grows with the problem as its path does, or not at all.
        sizes = dict.fromkeys([path.in_size, kind.in_size])
        demands += [replace(_sized(kind, size, 1 / len(sizes)), competing=path, is_shared=True) for size in sizes]
    return demands


def _less_likely(terms: Iterable[Term], factor: float) -> list[Term]:
    return [replace(term, odds=term.odds * factor) for term in terms]


def _sized(term: Term, size: Growth, share: float) -> Term:
    return replace(term, in_size=size, odds=term.odds * share)


def time_of(values: Mapping[Term, float], points: Array) -> Array:
    """Return the time at each point of one model, whose terms have these coefficients."""
    parts = {term: value * term(points) for term, value in values.items()}
    for demand in values:
        if demand.competing:
            parts[demand] = np.maximum(parts[demand], parts.pop(demand.competing))
    return np.asarray(np.sum(list(parts.values()), axis=0))
