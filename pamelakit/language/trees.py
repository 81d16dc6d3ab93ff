"""Constructors of syntax trees, for code that writes a model. `printer` turns the trees into text.

Wherever a number belongs, a Python number may be given, and a string stands for a name. The trees are meant to be
printed and parsed, which is what resolves and checks their names.
"""

from collections.abc import Iterable
from fractions import Fraction
from typing import Literal, TypeAlias

from pamelakit.errors import Span
from pamelakit.language import syntax as ast
from pamelakit.language.arithmetic import exact
from pamelakit.language.literals import UNITS, split_literal

Operand: TypeAlias = ast.Node | str | int | float | Fraction

NOWHERE = Span("", 0, 0)  # the place of a node that no text was parsed to
NOTHING = ast.Sequence(NOWHERE, ())  # the process that does nothing


# Numbers


def node(operand: Operand) -> ast.Node:
    """Return an operand as a tree. A float counts as the decimal that it prints as."""
    if isinstance(operand, ast.Node):
        return operand
    if isinstance(operand, str):
        return call(operand)
    if isinstance(operand, float):
        operand = float(operand)  # NumPy's floats print with their type's name.
    return ast.Number(NOWHERE, exact(operand))


def literal(text: str) -> ast.Number:
    """Return a number that is printed just as it is spelt here, such as "1.5ms" or "2.40e9"."""
    parts = split_literal(text)
    if parts is None or (parts.unit and parts.unit not in UNITS):
        raise ValueError(f"{text!r} is not a PAMELA number.")
    return ast.Number(Span(text, 0, len(text)), parts.value)


def call(name: str, *arguments: Operand) -> ast.Reference:
    """Return a use of a name: a number, a process, a resource or a channel, whether declared or built in."""
    return ast.Reference(NOWHERE, name, tuple(map(node, arguments)))


def operation(operator: str, *operands: Operand) -> ast.Operation:
    """Return any entry of `arithmetic.OPERATIONS`, such as "^", "mod", "<" or "max", applied to its operands."""
    return ast.Operation(NOWHERE, operator, tuple(map(node, operands)))


def add(*terms: Operand) -> ast.Node:
    """Return the sum of one or more terms."""
    return _chain("+", terms)


def subtract(left: Operand, right: Operand) -> ast.Node:
    """Return left - right."""
    return add(left, operation("negate", right))


def multiply(*factors: Operand) -> ast.Node:
    """Return the product of one or more factors."""
    return _chain("*", factors)


def divide(dividend: Operand, divisor: Operand) -> ast.Node:
    """Return dividend / divisor."""
    return multiply(dividend, operation("invert", divisor))


def power(base: Operand, exponent: int | Fraction) -> ast.Node:
    """Return base ^ exponent, or the base itself or its square root where that says the same."""
    if exponent == 1:
        return node(base)
    if exponent == Fraction(1, 2):
        return operation("sqrt", base)
    return operation("^", base, exponent)


def _chain(operator: str, operands: Iterable[Operand]) -> ast.Node:
    """Extend a first operand that is such a chain already, as the parser does, so that it needs no parentheses."""
    first, *others = map(node, operands)
    if not others:
        return first
    if isinstance(first, ast.Operation) and first.operator == operator:
        return operation(operator, *first.operands, *others)
    return operation(operator, first, *others)


def choice(condition: Operand, then: Operand, otherwise: Operand = NOTHING) -> ast.If:
    """Return a choice between two numbers or two processes. Only a process can do without `otherwise`."""
    return ast.If(NOWHERE, node(condition), node(then), node(otherwise))


def loop(
    kind: Literal["seq", "par", "sum", "max"], index: str, first: Operand, last: Operand, body: Operand
) -> ast.Loop:
    """Return a loop of processes, or a sum or a maximum of numbers, over the whole numbers from first to last."""
    return ast.Loop(NOWHERE, kind, index, node(first), node(last), node(body))


# Processes


def delay(time: Operand) -> ast.Delay:
    """Return the process that takes this long."""
    return ast.Delay(NOWHERE, node(time))


def use(resource: ast.Reference, time: Operand) -> ast.Use:
    """Return the process that takes this much of a resource's service."""
    return ast.Use(NOWHERE, resource, node(time))


def using(resource: ast.Reference, body: ast.Node) -> ast.Using:
    """Return the process that holds a resource while its body runs."""
    return ast.Using(NOWHERE, resource, body)


def synchronise(action: Literal["signal", "wait", "send", "recv"], target: ast.Reference) -> ast.Synchronise:
    """Return an action on a condition or a channel."""
    return ast.Synchronise(NOWHERE, action, target)


def sequence(steps: Iterable[ast.Node]) -> ast.Node:
    """Return the steps in turn. Those that do nothing are left out, and a lone step is returned as it is."""
    kept = tuple(step for step in steps if step != NOTHING)
    return kept[0] if len(kept) == 1 else ast.Sequence(NOWHERE, kept)


def parallel(branches: Iterable[ast.Node]) -> ast.Node:
    """Return the branches at once. Those that do nothing are left out, and a lone branch is returned as it is."""
    kept = tuple(branch for branch in branches if branch != NOTHING)
    return sequence(kept) if len(kept) < 2 else ast.Parallel(NOWHERE, kept)


# Declarations


def parameter(name: str, default: Operand | None = None, ends: tuple[Operand, Operand] | None = None) -> ast.Parameter:
    """Return the declaration of a parameter. `ends` are those of its range."""
    low, high = (None, None) if ends is None else map(node, ends)
    return ast.Parameter(NOWHERE, name, (), None if default is None else node(default), low, high)


def numeric(name: str, formals: Iterable[str], body: Operand) -> ast.Numeric:
    """Return the declaration of a named number, or of a function if it has formals."""
    return ast.Numeric(NOWHERE, name, tuple(formals), node(body))


def output(name: str, body: Operand) -> ast.Numeric:
    """Return the declaration of a number that is reported beside the time."""
    return ast.Numeric(NOWHERE, name, (), node(body), "output")


def process(name: str, formals: Iterable[str], body: ast.Node) -> ast.Process:
    """Return the declaration of a process."""
    return ast.Process(NOWHERE, name, tuple(formals), body)


def resource(
    name: str, formals: Iterable[str] = (), discipline: Literal["fcfs", "ps"] = "fcfs", servers: Operand = 1
) -> ast.Resource:
    """Return the declaration of a resource for each combination of the formals' values."""
    names = tuple(formals)
    index = tuple(ast.Local(NOWHERE, formal) for formal in names)
    return ast.Resource(NOWHERE, name, names, discipline, index, node(servers))


def channel(name: str, formals: Iterable[str] = ()) -> ast.Signal:
    """Return the declaration of a channel for each combination of the formals' values."""
    return ast.Signal(NOWHERE, name, tuple(formals), "channel")
