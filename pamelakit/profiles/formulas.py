"""Users' formulas over counters, in PAMELA's expression syntax."""

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Real

import pandas as pd

from pamelakit.errors import PamelaError, Span, did_you_mean
from pamelakit.language import limits, parser, printer, trees
from pamelakit.language import syntax as ast
from pamelakit.language.evaluation import Evaluator, NoValueError
from pamelakit.language.faults import UndefinedError
from pamelakit.language.resolve import UnknownNameError

_LONGEST = 10_000  # characters
_RESULT = "_formula"  # No column's name starts with an underscore.


@dataclass(frozen=True)
class MetricFormula:
    """An expression, and the columns that it `uses`."""

    body: ast.Node
    uses: tuple[str, ...]

    def over(self, table: pd.DataFrame) -> "pd.Series[float]":
        """Return its value in each row. That is NaN if it needs what was not measured, or divides by zero."""
        rows = table[list(self.uses)].to_numpy(float).tolist()
        with limits.deep_stack():
            return pd.Series([self._value(row) for row in rows], table.index, float)

    def _value(self, row: Sequence[float]) -> float:
        """Return its value at one row. Whole counts become integers, so that the arithmetic on them is exact."""
        measured = {}
        for name, value in zip(self.uses, row, strict=True):
            if math.isfinite(value):
                measured[name] = int(value) if value.is_integer() else value
        try:
            return float(Evaluator({}, measured).value(self.body))
        except (NoValueError, UndefinedError, OverflowError):
            return math.nan


def parse(name: str, given: object, known: Collection[str]) -> MetricFormula:
    """Return the formula for the metric `name`, which is `given` as text or as a number, over the `known` columns."""
    if isinstance(given, bool) or not isinstance(given, str | Real) or len(str(given)) > _LONGEST:
        message = f"The formula for {name} must be a number, or text of at most {_LONGEST:,} characters."
        raise PamelaError(message, f'Write it like {name}="1000 * branch_misses / instructions".')
    text = str(given)
    # The parser takes only whole models, so the formula becomes the last declaration of one that has the columns.
    preamble = printer.model_text(map(trees.parameter, known)) + f"numeric {_RESULT} =\n"
    try:
        body = _checked_body(parser.parse(preamble + text), known)
    except PamelaError as error:
        span = Span(text, 0, 0, f"the formula for {name}")
        if error.span:
            start = max(0, error.span.start - len(preamble))
            end = max(0, error.span.end - len(preamble))
            span = Span(text, start, end, span.origin)
        remedy = error.remedy
        if isinstance(error, UnknownNameError):
            remedy = _remedy_for_unknown_name(span, known)
        raise PamelaError(error.message.replace("The model", "The formula"), remedy, span) from None
    return MetricFormula(body, tuple(dict.fromkeys(use.name for use in ast.references(body))))


def _checked_body(program: ast.Program, known: Collection[str]) -> ast.Node:
    """Return the formula's tree, or refuse anything in the user's text but arithmetic and choices."""
    result = program[_RESULT]
    assert isinstance(result, ast.Numeric)
    declared_by_user = [part for name, part in program.items() if name != _RESULT and name not in known]
    for node in (*declared_by_user, *result.body.descendants):
        if not isinstance(node, ast.Number | ast.Reference | ast.Operation | ast.If):
            message = "A formula cannot have loops, random values or declarations."
            raise PamelaError(message, "Use arithmetic and 'if'.", node.span)
    return result.body


def _remedy_for_unknown_name(span: Span, known: Collection[str]) -> str:
    remedy = did_you_mean(span.text, known, "Use the names of the columns of profile.regions.")
    if re.search(r"\w[-.][A-Za-z]", span.source):
        return f"Write _ for the - or . in a counter's name. {remedy}"
    return remedy
