"""The Reduction and its Formulas, which `Model.reduce` gives."""

import html
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from pamelakit._util import markup
from pamelakit.errors import PamelaError
from pamelakit.language import limits
from pamelakit.notes import Notes, as_html, as_lines
from pamelakit.symbolic.algebra.terms import Poly
from pamelakit.symbolic.approximation.dominant import TOLERANCE, Dominant, dominant
from pamelakit.symbolic.formulas import FormulaNote, Formulas, TimeFunction

if TYPE_CHECKING:
    import pandas as pd
    import sympy

# These count atoms and terms. Nobody reads a longer formula and it is slow to typeset, so its dominant terms show.
_LONGEST_SHOWN = 3000
_LONGEST_IN_A_REDUCTION = 200
_MOST_TERMS_SHOWN = 6
_TOLERANCES_SHOWN = (TOLERANCE, 0.2)  # The first that leaves so few terms is used, or else the last.
_NO_POINT = "(too long to show; call dominant(…) with values to see its main terms)"


@dataclass(frozen=True, eq=False, repr=False)
class Formula:
    """A time in seconds, as a function of a model's parameters.

    Call it to get numbers. It prints as text, and a notebook typesets it.

    Attributes
    ----------
    parameters : tuple of str
        The names that it depends on.
    closed : bool
        Whether it is a closed form, which costs the same to evaluate whatever the values are.
    expr : sympy.Expr
        The formula as a SymPy expression.
    validity : str
        Where the terms that `Reduction.dominant` chose are known to hold. It is empty for a whole formula.
    """

    function: TimeFunction | Dominant

    def __call__(self, /, **values: "ArrayLike") -> Any:
        """Evaluate the formula.

        Parameters
        ----------
        **values : float or array_like
            The value of each parameter, by name. Arrays are broadcast together. Defaults fill the rest.

        Returns
        -------
        float or numpy.ndarray
            The time in seconds. It is an array if any of the values is one.

        Raises
        ------
        PamelaError
            If a value is missing or is not a number, if the model is at fault there, as with a negative time, or if a
            formula that is not closed would take too many steps.

        Examples
        --------
        >>> model = pk.parse("numeric parameter P  process main = par (p = 1, P) delay(12 / P)")
        >>> model.reduce().time(P=[1, 2, 4])
        array([12.,  6.,  3.])
        """
        return self.function(**values)

    @property
    def closed(self) -> bool:
        """False if a sum, a search, a recursion or the solution of a queueing model is left to evaluate."""
        term = self.function.term
        return isinstance(term, Poly) and term.closed

    @property
    def parameters(self) -> tuple[str, ...]:
        """The names that it depends on."""
        return self.function.parameters

    @property
    def validity(self) -> str:
        """Where the terms that `Reduction.dominant` chose are known to hold. It is empty for a whole formula."""
        return self.function.validity if isinstance(self.function, Dominant) else ""

    @cached_property
    def expr(self) -> "sympy.Expr":
        """The SymPy expression. Unlike a call of the formula, it holds only under the reduction's `assumptions`."""
        # SymPy is slow to import, and evaluation does without it.
        from pamelakit.symbolic.display.export import opaque, to_sympy

        term = self.function.term
        if not isinstance(term, Poly):
            return opaque("estimate", self.parameters, self.function)
        with limits.deep_stack():
            return to_sympy(term)

    def __reduce__(self) -> tuple[Any, ...]:
        """Leave the cached expression out of a pickle. It holds classes that SymPy made at run time."""
        return Formula, (self.function,)

    def __repr__(self) -> str:
        return _text(_shown(self, _LONGEST_SHOWN))

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {_latex(_shown(self, _LONGEST_SHOWN))}$"


@dataclass(frozen=True, eq=False, repr=False)
class Reduction:
    """The formulas of a model: bounds on its run time, an estimate of it, and what limits it.

    Attributes
    ----------
    time : Formula
        A lower bound on the run time, or on its mean if the model is random.
    critical_path : Formula
        The run time if no process ever had to queue.
    upper : Formula or None
        A proven upper bound, if the model has one.
    estimate : Formula
        An estimate of the mean run time.
    outputs : dict of str to Formula
        The numbers that the model declares with `numeric output`, such as the memory that it needs.
    assumptions : str
        What the printed formulas assume of the parameters.
    notes : tuple of Note
        Why the bound or the estimate may be inaccurate.
    """

    formulas: Formulas
    outputs: Mapping[str, Formula] = field(default_factory=dict)

    @cached_property
    def time(self) -> Formula:
        """A lower bound on the run time, or on its mean if the model is random."""
        return Formula(self.formulas.time)

    @cached_property
    def critical_path(self) -> Formula:
        """The run time if no process ever had to queue."""
        return Formula(self.formulas.critical_path)

    @cached_property
    def upper(self) -> Formula | None:
        """A proven upper bound, or None if the model is random, waits for signals, or might deadlock."""
        if self.formulas.upper is None:
            return None
        return Formula(self.formulas.upper)

    @cached_property
    def estimate(self) -> Formula:
        """An estimate of the mean run time, which allows for queueing and for the slowest of parallel branches."""
        return Formula(self.formulas.estimate)

    @property
    def assumptions(self) -> str:
        """What the printed formulas assume of the parameters, such as that P is a whole number."""
        return self.formulas.assumptions

    @property
    def notes(self) -> Notes:
        """Why the bound or the estimate may be inaccurate, and what the model and its machine assume."""
        return self.formulas.notes

    def bottleneck(self, /, **values: "ArrayLike") -> Any:
        """Name the resource that limits the largest part of the run time's lower bound.

        Parameters
        ----------
        **values : float or array_like
            The value of each parameter, by name. Arrays are broadcast together. Defaults fill the rest.

        Returns
        -------
        str or numpy.ndarray
            The name of a resource, or "critical path". It is an array of names if any of the values is an array.

        Raises
        ------
        PamelaError
            For the same reasons as a call of `time`.

        Examples
        --------
        >>> model = pk.parse('''
        ... numeric parameter P
        ... resource disk = fcfs(1)
        ... process main = par (p = 1, P) { delay(10) ; use(disk, 1) }
        ... ''')
        >>> model.reduce().bottleneck(P=2), model.reduce().bottleneck(P=100)
        ('critical path', 'disk')
        """
        return self.formulas.bottleneck(**values)

    def breakdown(self, /, **values: "ArrayLike") -> "pd.DataFrame":
        """Split the lower bound among the parts of the program, and name what limits each part.

        Time goes to the innermost named process of the program, or to a machine operation that communicates. A fork
        counts as its slowest branch. If a resource limits the fork instead, the time is divided among the
        parts in proportion to their demands on the busiest member of that resource.

        Parameters
        ----------
        **values : float or array_like
            The value of each parameter, by name. Arrays are broadcast together. Defaults fill the rest.

        Returns
        -------
        pandas.DataFrame
            The columns `part`, `limit`, `time` and `share`, after one for each array. At each point the times add up
            to `time`, and the largest is first. `plot(ax=None)` draws bars, or stacked areas along an array.

        Raises
        ------
        PamelaError
            For the same reasons as a call of `time`.

        Examples
        --------
        >>> model = pk.parse('''
        ... numeric parameter P
        ... resource disk = fcfs(1)
        ... process solve = par (p = 1, P) delay(600 / P)
        ... process save = par (p = 1, P) use(disk, 1)
        ... process main = solve ; save
        ... ''')
        >>> model.reduce().breakdown(P=30)
            part          limit  time  share
        0   save           disk  30.0    0.6
        1  solve  critical path  20.0    0.4
        """
        from pamelakit.api.breakdown import as_table  # pandas is slow to import.

        return as_table(self.formulas.breakdown(values))

    def dominant(self, tolerance: float = TOLERANCE, /, **values: float) -> Formula:
        """Give the few terms of the bound that matter near some values.

        Parameters
        ----------
        tolerance : float, default 0.05
            The relative error that is allowed. Give it as the first argument, with no keyword.
        **values : float
            One value for each parameter, by name. Defaults fill the rest.

        Returns
        -------
        Formula
            A sum of products that is within the tolerance at these values. It is also checked with each of them
            halved, doubled and changed by a tenth, and its `validity` says where it held.

        Raises
        ------
        PamelaError
            If a value is an array, the tolerance is under 0.001, or a call of `time` would fail.

        Examples
        --------
        >>> model = pk.parse('''
        ... numeric parameter P  numeric parameter N = 1e6
        ... process main = delay(max(N / P, 20)) ; delay(log2(P))
        ... ''')
        >>> model.reduce().dominant(P=100)
        N/P  (within 5% at P = 100, and also at P = 50, 90, 110, 200)
        """
        return Formula(dominant(self.formulas.reducer, self.formulas.time.key, values, tolerance))

    @cached_property
    def _displayed(self) -> list[Formula | None]:
        return [_shown(formula, _LONGEST_IN_A_REDUCTION) for formula in (self.time, self.critical_path)]

    def __repr__(self) -> str:
        time, path = map(_text, self._displayed)
        lines = [f"time           {time}", f"critical path  {path}"]
        if self.assumptions and not self._is_approximate:
            lines.append(f"for {self.assumptions}")
        return "\n".join([*lines, *as_lines(self._displayed_notes)])

    @property
    def _is_approximate(self) -> bool:
        """Whether neither formula is shown whole, so that the assumptions have no bearing."""
        return all(formula is None or formula.validity for formula in self._displayed)

    @property
    def _displayed_notes(self) -> Notes:
        """The notes, but for the legend of a formula that is not shown."""
        if self._displayed[0] is self.time:
            return self.notes
        return tuple(note for note in self.notes if note.kind is not FormulaNote.LEGEND)

    def _repr_html_(self) -> str:
        lines = []
        remarks = []
        for name, sign, formula in zip(
            ("time bound", "critical path"), ("T", r"\varphi"), self._displayed, strict=True
        ):
            relation = "="
            if formula and formula.validity:
                relation = r"\approx"
                remarks.append(f"The {name} is long. Its dominant terms are {formula.validity}.")
            lines.append(rf"\text{{{name}}} && {sign} &{relation} {_latex(formula, with_validity=False)}")
        if self.assumptions and not self._is_approximate:
            remarks.append(f"For {self.assumptions}.")
        aligned = html.escape(r" \\ ".join(lines))
        shown = f"<div>\\(\\displaystyle\\begin{{aligned}}{aligned}\\end{{aligned}}\\)</div>"
        return shown + (markup.remarks(remarks) if remarks else "") + as_html(self._displayed_notes)


def _shown(formula: Formula, longest: int) -> Formula | None:
    """Return the formula, or if it is long its dominant terms at the defaults, or None if it has no value there."""
    function = formula.function
    if isinstance(function, Dominant) or not isinstance(function.term, Poly) or function.term.size <= longest:
        return formula
    try:
        for tolerance in _TOLERANCES_SHOWN:
            terms = dominant(function.reducer, function.key, {}, tolerance)
            if len(terms.term.terms) <= _MOST_TERMS_SHOWN:
                break
    except PamelaError:
        return formula if function.term.size <= _LONGEST_SHOWN else None
    return Formula(terms)


def _text(formula: Formula | None) -> str:
    from pamelakit.symbolic.display.printing import as_text

    if formula is None:
        return _NO_POINT
    with limits.deep_stack():
        text = as_text(formula.expr)
    return f"{text}  ({formula.validity})" if formula.validity else text


def _latex(formula: Formula | None, with_validity: bool = True) -> str:
    from pamelakit.symbolic.display.printing import as_latex

    if formula is None:
        return rf"\text{{{_NO_POINT}}}"
    with limits.deep_stack():
        text = as_latex(formula.expr)
    if not formula.validity or not with_validity:
        return text
    words = formula.validity.replace("%", r"}\%\text{").replace("_", r"}\_\text{")
    return rf"{text} \quad \text{{({words})}}"
