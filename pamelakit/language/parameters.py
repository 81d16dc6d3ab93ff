"""A model's parameters: their defaults and ranges, and the values they may take."""

import math
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np

from pamelakit.errors import PamelaError, Span, did_you_mean
from pamelakit.language import limits, roles
from pamelakit.language import syntax as ast
from pamelakit.language.arithmetic import Exact, exact
from pamelakit.language.evaluation import NoValueError, PlainEvaluator
from pamelakit.language.faults import UndefinedError


@dataclass(frozen=True)
class Parameter:
    """One parameter of a model. Numbers are `int` or `Fraction`, and None if they are absent.

    Attributes
    ----------
    name : str
        The name that the model declares.
    default, low, high : number or None
        Its default and the ends of its range, as declared.
    value : number or None
        What it is bound to.
    count : bool
        Whether it is taken to count something, such as processes or iterations.
    """

    name: str
    default: Exact | None
    low: Exact | None
    high: Exact | None
    count: bool
    divisor: bool  # Something is divided by it, so it is taken not to be 0.
    span: Span
    is_time: bool
    value: Exact | None = None

    @property
    def setting(self) -> Exact | None:
        """Its value if it is bound, and else its default."""
        return self.default if self.value is None else self.value

    def described(self) -> str:
        """Return its name with its setting, as in "P = 8"."""
        if self.setting is None:
            return self.name
        return f"{self.name} = {float(self.setting):.6g}"

    @property
    def label(self) -> str:
        """Its name for an axis, with the unit if it is a time."""
        return f"{self.name} (s)" if self.is_time else self.name

    def __repr__(self) -> str:
        text = self.described()
        if self.low is not None and self.high is not None:
            text += f" in {float(self.low):.6g}..{float(self.high):.6g}"
        kind = "parameter" if self.value is None else "bound parameter"
        return f"<{kind} {text}>"


def parameters_of(program: ast.Program) -> dict[str, Parameter]:
    """Return the declared parameters, with their defaults and ranges worked out and checked."""
    found = {}
    with limits.deep_stack():
        counts = roles.counts(program)
        divisors = roles.divisors(program)
        constants = PlainEvaluator(program, {})
        for name, declared in program.items():
            if not isinstance(declared, ast.Parameter):
                continue
            default, low, high = _figures(declared, constants)
            are_whole = all(isinstance(figure, int | None) for figure in (default, low, high))
            is_share = high is not None and high <= 1
            is_count = name in counts and are_whole and not is_share
            found[name] = Parameter(
                name, default, low, high, is_count, name in divisors, declared.span, _is_time(declared)
            )
    return found


def _is_time(declared: ast.Parameter) -> bool:
    """Tell by the unit of its default or its range. Bytes would tell less, since a rate is written as an amount."""
    figures = declared.default, declared.low, declared.high
    return any(isinstance(node, ast.Number) and node.span.text.endswith("s") for node in figures)


def _figures(declared: ast.Parameter, constants: PlainEvaluator) -> list[Exact | None]:
    """Return a parameter's default and the ends of its range."""
    nodes = declared.default, declared.low, declared.high
    default, low, high = figures = [_constant(node, constants) if node else None for node in nodes]
    for node, figure in zip(nodes, figures, strict=True):
        if node and figure and figure < 0:
            raise PamelaError(
                "A parameter cannot be negative.",
                "Make it positive, and put the minus sign where it is used.",
                node.span,
            )
    if declared.low and low is not None and high is not None:
        if low > high:
            raise PamelaError("This range is empty.", "Write the smaller end first.", declared.low.span)
        if declared.default and default is not None and not low <= default <= high:
            raise PamelaError("The default is outside the range.", "Widen the range.", declared.default.span)
    return figures


def _constant(node: ast.Node, constants: PlainEvaluator) -> Exact:
    try:
        return exact(constants.value(node))
    except UndefinedError as error:
        raise error.at(error.span) from None
    except NoValueError as error:
        remedy = "Use numbers and constants. For a value that depends on other parameters, drop the word 'parameter'."
        raise PamelaError("A parameter's default and range must be plain numbers.", remedy, error.node.span) from None


def require_known(names: Iterable[str], parameters: Mapping[str, Parameter]) -> None:
    """Refuse a name that is not one of the parameters."""
    for name in names:
        if name not in parameters:
            listing = f"Its parameters are {', '.join(parameters)}." if parameters else "It has no parameters."
            remedy = did_you_mean(str(name), parameters, listing)
            if name in ("ranks_per_node", "threads"):
                remedy = f"To place the ranks, write model.on(machine, {name}=…). {listing}"
            raise PamelaError(f"The model has no parameter '{name}'.", remedy)


def missing_value(missing: list[Parameter]) -> PamelaError:
    """Return the error for parameters that are needed and have no value."""
    names = ", ".join(f"'{parameter.name}'" for parameter in missing)
    first = missing[0]
    message = f"The parameter {names} has no value." if len(missing) == 1 else f"The parameters {names} have no value."
    remedy = f"Give one, as in model.bind({first.name}=…), or declare a default: numeric parameter {first.name} = …"
    return PamelaError(message, remedy, first.span)


def checked_value(parameter: Parameter, value: object) -> Exact:
    """Return a user's value for a parameter as an exact number, or refuse it."""
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]
    if isinstance(value, np.timedelta64):  # NumPy takes it for a whole number, of whatever unit it has
        message = f"The parameter '{parameter.name}' needs a number, not timedelta64."
        raise PamelaError(message, "Give a time in seconds.", parameter.span)
    if isinstance(value, numbers.Rational):
        number: Exact | None = exact(Fraction(int(value.numerator), int(value.denominator)))
    elif isinstance(value, numbers.Real | Decimal):
        number = exact(Fraction(str(value))) if math.isfinite(value) else None
    else:
        message = f"The parameter '{parameter.name}' needs a number, not {type(value).__name__}."
        raise PamelaError(message, "Give it one number. To try several values, use model.sweep.", parameter.span)
    if number is None or not 0 <= number <= limits.LARGEST_NUMBER:
        shown = "that large" if number and max(number, -number) > limits.LARGEST_NUMBER else value
        message = f"The parameter '{parameter.name}' cannot be {shown}."
        raise PamelaError(message, "Parameters are non-negative numbers, up to 1e300.", parameter.span)
    return number
