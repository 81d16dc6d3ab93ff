"""A model's formulas, as the other packages use them. `api.reduction` wraps them for users."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pamelakit.errors import DeclinedError
from pamelakit.language import limits
from pamelakit.language import syntax as ast
from pamelakit.notes import Note, NoteKind, Notes, Severity, of_kind, ranked
from pamelakit.symbolic.algebra.terms import ZERO
from pamelakit.symbolic.analysis.costs import ESTIMATE, PATH, SHORTENED_STEPS, STEPS, TIME, UNCONTENDED, UPPER
from pamelakit.symbolic.analysis.demands import PEAK
from pamelakit.symbolic.analysis.exact_means import is_mean_exact
from pamelakit.symbolic.analysis.outline import Fork, Part, RandomDraws, every_part
from pamelakit.symbolic.analysis.upper import has_upper_bound, may_deadlock
from pamelakit.symbolic.attribution.accounts import TIE, owners
from pamelakit.symbolic.attribution.splitter import Share
from pamelakit.symbolic.closed_forms.ranges import affine
from pamelakit.symbolic.estimation.weaknesses import has_approximate_queues
from pamelakit.symbolic.evaluation.inputs import checked_inputs
from pamelakit.symbolic.evaluation.points import Array
from pamelakit.symbolic.reducer import Key, Reducer, Result


class FormulaNote(NoteKind):
    """The kinds of note on a model's formulas."""

    LOOSE_BOUND = "loose-bound", Severity.CAUTION
    WEAK_ESTIMATE = "weak-estimate", Severity.CAUTION
    LEGEND = "legend", Severity.INFO


@dataclass(frozen=True, eq=False, repr=False)
class TimeFunction:
    """One of a reducer's results, such as the bound, as a function of the model's parameters."""

    reducer: Reducer
    key: Key

    @property
    def term(self) -> Result:
        """What is evaluated: a term, or the estimator where the estimate has no formula."""
        return self.reducer.term(self.key)

    def __call__(self, /, **values: ArrayLike) -> Any:
        """Return the time at these numbers or arrays. Defaults stand in for the other parameters."""
        result = self.reducer.evaluate([self.key], values)[0]
        if result.ndim == 0:
            return float(result)
        return result

    def or_nan(self, values: Mapping[str, ArrayLike], most_rounds: int | None = None) -> Any:
        """Return the time, with NaN where the model is at fault. Searches and plots range widely, and need that."""
        return self.reducer.evaluate([self.key], values, strict=False, most_rounds=most_rounds)[0]

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names that it depends on, in the model's order."""
        names = {atom.detail.name for atom in self.term.free}
        return tuple(name for name in self.reducer.parameters if name in names)


class Bounds(NamedTuple):
    """All that the formulas say of some points. `upper` is NaN if the model has no upper bound."""

    time: Any
    critical_path: Any
    upper: Any
    bottleneck: Any


class Parts(NamedTuple):
    """The bound in parts. `times` has a row for each owner and limit in `names`, and a column for each point."""

    names: list[tuple[str, str]]
    times: Array
    settings: dict[str, Array]  # the parameters that were given arrays


@dataclass(frozen=True, eq=False, repr=False)
class Formulas:
    """`time` is a lower bound on the run time, and `critical_path` is the time without contention."""

    time: TimeFunction
    critical_path: TimeFunction
    assumptions: str
    notes: Notes
    reducer: Reducer

    @property
    def caveats(self) -> Notes:
        """The notes that say why the bound may be loose."""
        return of_kind(self.notes, FormulaNote.LOOSE_BOUND)

    @cached_property
    def upper(self) -> TimeFunction | None:
        """A proven upper bound, or None if the model is random, waits for signals, or might deadlock."""
        if not has_upper_bound(self.reducer.program):
            return None
        return TimeFunction(self.reducer, UPPER)

    @cached_property
    def estimate(self) -> TimeFunction:
        """The best guess at the mean run time, which allows for queueing and for the slowest of parallel branches."""
        return TimeFunction(self.reducer, ESTIMATE)

    def bottleneck(self, /, **values: ArrayLike) -> Any:
        """Return the resource that sets the largest part of the bound, or "critical path", at each point."""
        return self._largest(self.reducer.evaluate(self._limit_keys, values))

    @cached_property
    def _possible_limits(self) -> list[str]:
        return [UNCONTENDED, *(name for name, part in self.reducer.program.items() if isinstance(part, ast.Resource))]

    @cached_property
    def _limit_keys(self) -> list[Share]:
        return [Share(limit) for limit in self._possible_limits]

    def _largest(self, shares: Array) -> Any:
        """Return the name of the largest share at each point. The first name wins a tie."""
        is_largest = shares >= shares.max(axis=0) * (1 - TIE)
        return np.array(self._possible_limits, dtype=object)[np.argmax(is_largest, axis=0)]

    def breakdown(self, values: Mapping[str, ArrayLike]) -> Parts:
        """Return the bound's parts, by the process or operation that spends each and by what limits it."""
        program = self.reducer.program
        _, columns, _ = checked_inputs(self.reducer.parameters, values)
        settings = {name: column.values for name, column in columns.items()}
        used = {UNCONTENDED, *ast.reachable(program, program["main"])}
        names = [(owner, limit) for owner in owners(program) for limit in self._possible_limits if limit in used]
        singles = {name: value for name, value in values.items() if name not in settings}
        times = self.reducer.evaluate([Share(limit, owner) for owner, limit in names], singles | settings)
        return Parts(names, times.reshape(len(names), -1), settings)

    def all_at(self, values: Mapping[str, ArrayLike]) -> Bounds:
        """Evaluate the bounds and the bottleneck together, since they share most of their work. Sliders use this."""
        if self.upper is None:
            rows = self.reducer.evaluate([TIME, PATH, *self._limit_keys], values, is_sliding=True)
            return Bounds(rows[0], rows[1], np.nan, self._largest(rows[2:]))
        rows = self.reducer.evaluate([TIME, PATH, UPPER, *self._limit_keys], values, is_sliding=True)
        return Bounds(rows[0], rows[1], rows[2], self._largest(rows[3:]))

    def of_unknowns(
        self, unknowns: Sequence[str], settings: Mapping[str, Array], with_upper: bool
    ) -> Callable[[Array], Array]:
        """Return a quick function from rows of unknowns to the bound, and then the upper bound if that is wanted.

        Its result is shaped (bounds, rows, settings), and is NaN where the model is at fault.
        """
        return self.reducer.of_unknowns([TIME, UPPER] if with_upper else [TIME], unknowns, settings)

    @cached_property
    def is_exact(self) -> bool:
        """Whether `time` is the mean run time itself, whatever the values are."""
        program = self.reducer.program
        with suppress(DeclinedError):
            if self.upper:
                return self.upper.term == self.time.term
            if not ast.synchronises(program) and not may_deadlock(program):
                return is_mean_exact(self.reducer.analysis())
        return False

    @cached_property
    def has_approximate_queues(self) -> bool:
        """Whether the estimate uses a rule for queues that is not exact, and so needs a check."""
        analysis = self.reducer.analysis()
        with limits.deep_stack():
            return has_approximate_queues(analysis.outline, analysis.bodies)

    def steps(self, values: Mapping[str, ArrayLike], shortened: bool = False) -> Any:
        """Return roughly how many steps one simulated run takes, or infinity if even counting is too much work.

        In a `shortened` run, a loop of equal rounds that has nothing beside it costs one round.
        """
        try:
            return self.reducer.evaluate([SHORTENED_STEPS if shortened else STEPS], values, strict=False)[0]
        except DeclinedError:
            return np.inf

    def weakness(self, values: Mapping[str, ArrayLike]) -> Any:
        """Return the first reason not to trust the estimate at each point, or "" where there is none."""
        reasons = list(self.reducer.weaknesses())
        if not reasons:
            return ""
        try:
            applies = self.reducer.evaluate(reasons, values, strict=False) != 0
        except DeclinedError:
            return reasons[0]
        return np.where(applies.any(axis=0), np.array(reasons, dtype=object)[applies.argmax(axis=0)], "")


def reduce(reducer: Reducer) -> Formulas:
    """Return the formulas of the reducer's model, or raise the error that makes it unusable."""
    reducer.verify()
    notes = [Note(FormulaNote.LOOSE_BOUND, text) for text in _caveats(reducer)]
    notes += [Note(FormulaNote.LEGEND, text) for text in _legends(reducer)]
    notes += [Note(FormulaNote.WEAK_ESTIMATE, text) for text in _blind_spots(reducer)]
    time = TimeFunction(reducer, TIME)
    critical_path = TimeFunction(reducer, PATH)
    return Formulas(time, critical_path, reducer.assumptions(), ranked(notes), reducer)


def _caveats(reducer: Reducer) -> tuple[str, ...]:
    """Return the reasons why the bound may be loose."""
    program = reducer.program
    analysis = reducer.analysis()
    nodes = ast.reachable_nodes(program, program["main"])
    notes = []
    if any(isinstance(node, ast.Synchronise) for node in nodes):
        notes.append(
            "The formulas ignore the time spent in wait and recv, so the lower bound may be loose and the estimate "
            "too low. Simulate the model to include that time and to find any deadlock."
        )
    if "main" in ast.random_names(program):
        notes.append(
            "The model has random values, so this is a lower bound on the mean time. Simulate it to get the mean "
            "itself."
        )
    notes += [
        f"On {span.place}, reduction cannot safely replace a random value by its mean. It uses a smaller value, so "
        "the bound may be loose. Simulate the model for a more accurate time."
        for span in analysis.unaveraged
    ]
    return tuple(dict.fromkeys(notes))


def _legends(reducer: Reducer) -> tuple[str, ...]:
    """Return an explanation of each opaque function that the printed bound holds."""
    notes = []
    for atom in reducer.analysis().cost.get(TIME, ZERO).walk():
        if atom.kind != "call":
            continue
        definition, wanted = atom.detail
        name = definition.name
        if wanted == PEAK:
            notes.append(
                f"demand_{name} is the largest demand on one '{name}'. It is computed when the formula is evaluated."
            )
        else:
            notes.append(f"'{name}' is recursive, and is worked out when the formula is evaluated.")
    return tuple(dict.fromkeys(notes))


def _blind_spots(reducer: Reducer) -> tuple[str, ...]:
    """Return a sentence for each part of the model where the estimate can do no better than the bound."""
    analysis = reducer.analysis()
    parts = every_part(analysis.outline, analysis.bodies)
    has_forks = any(isinstance(part.form, Fork) for part in parts)
    notes = []
    for definition, body in analysis.bodies.items():
        if has_forks and (definition.random or body.visits):
            notes.append(
                f"The estimate follows '{definition.name}' for a few dozen calls, and uses the lower bound for deeper "
                "ones."
            )
    if any(_has_inexact_random_fold(part, has_forks) for part in parts):
        notes.append(
            "The estimate treats a random sum or max over a range as a constant, so it may be very inaccurate."
        )
    return tuple(dict.fromkeys(notes))


def _has_inexact_random_fold(part: Part, has_forks: bool) -> bool:
    """Return whether the part draws a random sum or max for which a constant cannot stand in.

    A constant serves only if it is the true mean, and the run's time is linear in it, which a fork rules out.
    """
    if not isinstance(part.form, RandomDraws):
        return False
    for draw in part.form.draws:
        if draw.distribution == "folded":
            lower, upper = draw.arguments
            if has_forks or lower != upper or not affine(part.children[0].time, draw.variable):
                return True
    return False
