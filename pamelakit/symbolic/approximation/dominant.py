"""Chooses the few terms of a formula that matter near a point, and finds where they hold."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pamelakit.errors import PamelaError
from pamelakit.language.arithmetic import Exact, exact
from pamelakit.language.faults import UndefinedError
from pamelakit.symbolic.algebra.terms import Poly
from pamelakit.symbolic.approximation.local_form import LocalForms, as_term
from pamelakit.symbolic.assumptions import rows_by_case
from pamelakit.symbolic.evaluation.inputs import checked_inputs
from pamelakit.symbolic.evaluation.points import Array, Points
from pamelakit.symbolic.evaluation.vectorised import Evaluator
from pamelakit.symbolic.reducer import Key, Reducer

TOLERANCE = 0.05
_LEAST_TOLERANCE = 0.001
_NEARBY = (0.5, 0.9, 1.1, 2)  # the multiples of a value at which the terms are checked
_DIGITS = range(3, 18)  # of the coefficients, which get as few as will do


@dataclass(frozen=True, eq=False, repr=False)
class Dominant:
    """The terms that are within `tolerance` of one of a reducer's results at the values `given`.

    `checked` has, for some parameters, all the values at which that was found to hold as each changed alone.
    """

    reducer: Reducer
    key: Key
    given: dict[str, Exact]
    tolerance: float
    term: Poly
    checked: dict[str, list[float]]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the question. Atoms compare by identity, so the term is worked out again."""
        return dominant, (self.reducer, self.key, self.given, self.tolerance)

    def __call__(self, /, **values: ArrayLike) -> Any:
        """Return the terms' sum. A parameter that is left out has the value for which they were chosen."""
        try:
            result = _evaluated(self.term, self.reducer, {**self.given, **values})
        except UndefinedError as error:
            raise error.at(self.reducer.program["main"].span) from None
        return float(result) if result.ndim == 0 else result

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names that it depends on, in the model's order."""
        names = {atom.detail.name for atom in self.term.free}
        return tuple(name for name in self.reducer.parameters if name in names)

    @property
    def validity(self) -> str:
        """Where it is known to hold, as a phrase."""
        centre = ", ".join(f"{name} = {_shown(values[0])}" for name, values in self.checked.items())
        others = [
            f"{name} = {', '.join(map(_shown, sorted(values[1:])))}"
            for name, values in self.checked.items()
            if values[1:]
        ]
        text = f"within {self.tolerance * 100:g}% at {centre or 'the defaults'}"
        return f"{text}, and also at {' or at '.join(others)}" if others else text


def _shown(value: float) -> str:
    return f"{value:.10g}"


def _evaluated(term: Poly, reducer: Reducer, values: Mapping[str, Any]) -> Array:
    constants, columns, shape = checked_inputs(reducer.parameters, values)
    points = Points(
        {atom: constants[atom.detail.name] for atom in term.free if atom.detail.name in constants},
        {atom: columns[atom.detail.name].values for atom in term.free if atom.detail.name in columns},
        math.prod(shape),
    )
    return Evaluator().values(term, points).reshape(shape) + 0.0


def dominant(reducer: Reducer, key: Key, values: Mapping[str, Any], tolerance: float = TOLERANCE) -> Dominant:
    """Return the main terms of a result at these values. They are also checked at nearby values of each.

    With no values, they are checked near the default of P, or else of the first count.
    """
    if not isinstance(tolerance, Real) or not _LEAST_TOLERANCE <= tolerance < 1:
        message = f"The tolerance must be at least {_LEAST_TOLERANCE} and less than 1."
        raise PamelaError(message, "Give it as the first argument, as in dominant(0.01, P=4096).")
    constants, columns, _ = checked_inputs(reducer.parameters, values)
    if columns:
        message = f"The terms that matter differ from point to point, and '{next(iter(columns))}' has several values."
        raise PamelaError(message, "Give one value for each parameter, or use breakdown.")
    given = {name: constants[name] for name in values}
    time = float(reducer.evaluate([key], values)[0])
    [(case, _)] = rows_by_case(reducer.parameters, constants, 1)
    whole = reducer.term(key, case)
    assert isinstance(whole, Poly)
    used = {atom.detail.name for atom in whole.free}
    counts = [name for name in ("P", *reducer.parameters) if name in used and reducer.parameters[name].count]
    checked = {name: [float(constants[name])] for name in values or counts[:1]}
    probes: list[tuple[dict[str, Any], float]] = [({}, time)]
    for name in checked:
        if name in used:
            probes += _probes(reducer, key, given, name, float(constants[name]))

    def holds(term: Poly, change: Mapping[str, Any], true: float) -> bool:
        with suppress(UndefinedError):
            return bool(abs(_evaluated(term, reducer, {**given, **change}) - true) <= tolerance * true)
        return False

    # The sides of a process grid read best as roots. They stay as they are if only that holds at every probe.
    point = {atom: constants[atom.detail.name] for atom in whole.free}
    forms = LocalForms(point, keeps_dims=False)
    form = forms.of(whole)
    if any(atom.kind == "dims" for atom in whole.walk()):
        with_dims = LocalForms(point, keeps_dims=True).of(whole)
        terms = (as_term(each, _DIGITS[-1]) for each in (form, with_dims))
        if [all(holds(term, *probe) for probe in probes) for term in terms] == [False, True]:
            form = with_dims
    digits = next((digits for digits in _DIGITS if holds(as_term(form, digits), {}, time)), None)
    if digits is None:  # Its products cancel too nearly.
        form, digits = Poly.of(exact(time)), _DIGITS[1]
    required = [probe for probe in probes if holds(as_term(form, digits), *probe)]
    sizes = forms.sizes(form)
    for monomial in sorted(sizes, key=lambda monomial: abs(sizes[monomial])):
        fewer = Poly({other: factor for other, factor in form.terms.items() if other != monomial})
        shorter = as_term(fewer, digits)
        if all(holds(shorter, *probe) for probe in required):
            form = fewer
    term = as_term(form, digits)
    for change, true in probes[1:]:
        if holds(term, change, true):
            [(name, value)] = change.items()
            checked[name].append(value)
    return Dominant(reducer, key, given, tolerance, term, checked)


def _probes(
    reducer: Reducer, key: Key, given: Mapping[str, Any], name: str, value: float
) -> list[tuple[dict[str, Any], float]]:
    """Return changes of one parameter to nearby values, each with the true result there."""
    nearby = value * np.array(_NEARBY)
    if reducer.parameters[name].count:
        nearby = np.rint(nearby)
    others = [other for other in dict.fromkeys(float(f"{each:.10g}") for each in nearby) if other not in (0, value)]
    try:
        times = reducer.evaluate([key], {**given, name: others}, strict=False)[0]
    except PamelaError:  # They are too much work, or too large.
        return []
    return [({name: other}, time) for other, time in zip(others, times, strict=True) if np.isfinite(time)]
