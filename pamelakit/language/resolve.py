"""From Lark's parse tree to the syntax tree, checking each name's kind and number of arguments on the way."""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any

from lark import Token, Tree

from pamelakit._util.wording import counted
from pamelakit.errors import PamelaError, Span, did_you_mean
from pamelakit.language import limits
from pamelakit.language import syntax as ast
from pamelakit.language.faults import Fault
from pamelakit.language.imports import Declared, Unit, name_of
from pamelakit.language.literals import MOST_DIGITS, UNITS, split_literal
from pamelakit.language.operations import MACHINE_OPERATIONS

# The built-in names, each with its arguments
FUNCTIONS = {
    **dict.fromkeys(("min", "max"), ("a", "b", "…")),
    **dict.fromkeys(("abs", "floor", "ceil", "sqrt", "exp", "log", "log2"), ("x",)),
    "gcd": ("a", "b"),
    "dims": ("P", "n", "i"),
}
DISTRIBUTIONS = {
    "exponential": ("mean",),
    "uniform": ("a", "b"),
    "normal": ("mean", "sd"),
    "lognormal": ("mean", "sd"),
    "erlang": ("k", "mean"),
    "bernoulli": ("p",),
}
PRIMITIVES = {
    "delay": ("time",),
    "use": ("resource", "time"),
    **dict.fromkeys(("signal", "wait"), ("condition",)),
    **dict.fromkeys(("send", "recv"), ("channel",)),
}
_BUILT_IN = {
    "number": FUNCTIONS | DISTRIBUTIONS,
    "process": PRIMITIVES | {name: operation.formals for name, operation in MACHINE_OPERATIONS.items()},
}
# The kind of name that each of the grammar's declarations makes, where that is not the rule's own name
_KINDS = {"parameter": "number", "numeric": "number", "output": "number", "required": "number", "part": "process"}
_HOW_TO_DECLARE = {
    "number": "numeric parameter {}",
    "process": "process {} = …",
    "resource": "resource {} = fcfs(1)",
    "condition": "condition {}",
    "channel": "channel {}",
}
_HOW_TO_USE = {
    "number": "To spend that long, write delay({}).",
    "process": "A process has no value; run {} as a step of its own.",
    "resource": "A resource goes in use({0}, time) or using ({0}) ….",
    "condition": "A condition goes in signal({0}) or wait({0}).",
    "channel": "A channel goes in send({0}) or recv({0}).",
}

Parsed = Tree[Token]


class UnknownNameError(PamelaError):
    """The text uses a name that nothing declares. The span is that name."""


def too_deep(span: Span) -> PamelaError:
    """Return the error for nesting past the limit."""
    return PamelaError(
        f"This is nested more than {limits.NESTING} deep.", "Move the inner part to a declaration of its own.", span
    )


def _levels(tree: Parsed) -> int:
    """Return how much deeper a number makes the syntax tree. Sums and products are flat, but other chains nest."""
    if tree.data in ("conjunction", "disjunction"):
        return len(tree.children)
    if tree.data in ("number", "total", "product"):
        return sum(isinstance(part, Token) and part in ("div", "mod") for part in tree.children)
    return 1


class Resolver:
    """Builds `program` from the declarations that hold, whichever texts they are in.

    `expression_ends` maps the text and the position at which each number ends to the local names in scope there.
    """

    def __init__(self, declarations: Mapping[str, Declared]) -> None:
        self._declared: dict[str, tuple[str, tuple[str, ...], Span]] = {}  # the kind, formals and place of each name
        self._units = {name: unit for name, (unit, _) in declarations.items()}
        self._locals: tuple[str, ...] = ()
        self._depth = 0
        self.expression_ends: dict[tuple[Unit, int], tuple[str, ...]] = {}
        for unit, tree in declarations.values():
            self._unit = unit
            self._announce(tree)
        self.program: dict[str, ast.Declaration] = {}
        for name, (unit, tree) in declarations.items():
            self._unit = unit
            self.program[name] = replace(self._declaration(tree), extent=self._span(tree))

    def _span(self, part: Any, until: Any = None) -> Span:
        return self._unit.span(part, until)

    def _error(self, part: Any, message: str, remedy: str) -> PamelaError:
        return PamelaError(message, remedy, self._span(part))

    # Declarations

    def _announce(self, tree: Any) -> None:
        """Note a declaration's name, kind and formals, so that it may be used before it is defined."""
        name = name_of(tree)
        if tree.data == "parameter" and (qualifier := tree.children[0]) not in (None, "shared"):
            remedy = "Write 'numeric parameter', or 'numeric shared parameter' for one that is also the machine's."
            raise self._error(qualifier, f"'{qualifier}' is not a kind of parameter.", remedy)
        formals = [] if tree.data == "parameter" else tree.children[1].children
        for position, formal in enumerate(formals):
            if formal in formals[:position]:
                raise self._error(formal, f"'{name}' has two arguments called '{formal}'.", "Rename one of them.")
        kind = _KINDS.get(tree.data, str(tree.data))
        if tree.data in ("output", "required") and formals:
            message = f"'{name}' is declared as {tree.data}, so it cannot take arguments."
            raise self._error(name, message, "Write it in terms of the model's parameters.")
        if name == "main" and (kind != "process" or formals):
            remedy = "Write 'process main = …', and declare its inputs with 'numeric parameter'."
            raise self._error(name, "'main' must be a process with no arguments.", remedy)
        self._declared[str(name)] = kind, tuple(map(str, formals)), self._span(name)

    def _declaration(self, tree: Any) -> ast.Declaration:
        name = str(name_of(tree))
        _, self._locals, span = self._declared[name]
        head = span, name, self._locals
        match str(tree.data):
            case "parameter":
                default, low, high = (part and self._number(part) for part in tree.children[2:])
                return ast.Parameter(*head, default, low, high, shared=tree.children[0] == "shared")
            case "numeric":
                return ast.Numeric(*head, self._number(tree.children[2]))
            case "output":
                return ast.Numeric(*head, self._number(tree.children[2]), role="output")
            case "required":
                return ast.Numeric(*head, self._number(tree.children[2]), role="required")
            case "process" | "part":
                return ast.Process(*head, self._process(tree.children[2]), is_part=tree.data == "part")
            case "condition":
                return ast.Signal(*head, "condition")
            case "channel":
                return ast.Signal(*head, "channel")
        discipline, *arguments = tree.children[2].children
        if discipline not in ("fcfs", "ps"):
            remedy = "Write fcfs(servers) for a queue, or ps(servers) for processor sharing."
            raise self._error(discipline, f"'{discipline}' is not a kind of resource.", remedy)
        if len(arguments) not in (1, 2):
            remedy = f"Write {discipline}(servers) or {discipline}(index, servers)."
            raise self._error(tree.children[2], f"'{discipline}' takes 1 or 2 arguments, not {len(arguments)}.", remedy)
        *index, servers = map(self._number, arguments)
        index = index or [ast.Local(span, formal) for formal in self._locals]
        return ast.Resource(*head, discipline.value, tuple(index), servers)

    # Names

    def _kind(self, name: str, wanted: str) -> tuple[str | None, tuple[str, ...]]:
        """Return the kind of thing that `name` is where a `wanted` belongs, and its arguments.

        Only a name of the same kind hides another, so that a parameter may be called 'delay'.
        """
        meanings: list[tuple[str, tuple[str, ...]]] = []
        if name in self._locals:
            meanings.append(("number", ()))
        if name in self._declared:
            meanings.append(self._declared[name][:2])
        meanings += [(kind, names[name]) for kind, names in _BUILT_IN.items() if name in names]
        for kind, formals in meanings:
            if kind == wanted:
                return kind, formals
        return meanings[0] if meanings else (None, ())

    def _unknown_name(self, token: Token, wanted: str) -> PamelaError:
        name = str(token)
        known = [other for other, meaning in self._declared.items() if meaning[0] == wanted]
        known += _BUILT_IN.get(wanted, ())
        if wanted == "number":
            known += self._locals
        declare = f"Declare it with '{_HOW_TO_DECLARE[wanted].format(name)}'."
        if name == "sum":
            remedy = did_you_mean(name, known, "A sum over a range reads sum (i = a, b) { … }.")
        elif name == "s":
            remedy = f"{declare} A rate needs no '/s': write 5GB for 5 GB a second."
        else:
            remedy = did_you_mean(name, known, declare)
        return UnknownNameError(f"Unknown name '{name}'.", remedy, self._span(token))

    def _checked_call(self, tree: Any, wanted: str) -> tuple[str, list[Any]]:
        """Return the name and the arguments of a call, once it is known to be of the wanted kind and length."""
        if tree.data != "call":
            remedy = f"Put a {wanted}'s name here; declare one with '{_HOW_TO_DECLARE[wanted].format('name')}'."
            raise self._error(tree, f"This is a number, but a {wanted} belongs here.", remedy)
        token, *arguments = tree.children
        name = str(token)
        kind, formals = self._kind(name, wanted)
        if kind is None:
            raise self._unknown_name(token, wanted)
        if name in self._declared and name in MACHINE_OPERATIONS and wanted == "process":
            kind = self._declared[name][0]  # one name cannot be both declared and left to the machine
        if kind != wanted:
            message = f"'{name}' is a {kind}, but a {wanted} belongs here."
            raise self._error(token, message, _HOW_TO_USE[kind].format(name))
        optional = MACHINE_OPERATIONS[name].optional if wanted == "process" and self._is_operation(name) else ()
        self._check_count(tree, kind, formals, optional)
        return name, arguments

    def _check_count(self, call: Any, kind: str, formals: tuple[str, ...], optional: tuple[str, ...]) -> None:
        name, *arguments = call.children
        if "…" in formals:
            takes = "2 or more arguments"
            is_right = len(arguments) >= 2
        else:
            takes = counted(len(formals), "argument")
            is_right = len(formals) <= len(arguments) <= len(formals) + len(optional)
        if is_right:
            return
        remedy = f"Write {name}({', '.join(formals)})." if formals else f"Write {name} with no parentheses."
        if optional:
            remedy += f" It may go on with {' and '.join(optional)}."
        if kind == "number" and not formals:
            remedy += f" To multiply, write {name} * (…)."
        raise self._error(call, f"'{name}' takes {takes}, not {len(arguments)}.", remedy)

    def _is_operation(self, name: str) -> bool:
        """Return whether a name is a machine's operation: it is left undeclared, or comes from an imported machine."""
        if name not in MACHINE_OPERATIONS:
            return False
        if name not in self._declared:
            return True
        kind, formals, _ = self._declared[name]
        return kind == "process" and formals == MACHINE_OPERATIONS[name].formals and self._units[name] is not self._unit

    def _is_declared(self, name: str, kind: str) -> bool:
        return name in self._declared and self._declared[name][0] == kind

    def _reference(self, tree: Any, wanted: str) -> ast.Reference:
        name, arguments = self._checked_call(tree, wanted)
        operation = name if wanted == "process" and self._is_operation(name) else ""
        return ast.Reference(self._span(tree), name, tuple(map(self._number, arguments)), operation)

    def _loop(self, tree: Any, build_body: Any) -> ast.Loop:
        kind, index, first, last, body = tree.children
        bounds = self._number(first), self._number(last)
        outside = self._locals
        self._locals = (*outside, str(index))
        loop = ast.Loop(self._span(tree), kind.value, str(index), *bounds, build_body(body))
        self._locals = outside
        return loop

    def _nested(self, tree: Any, build: Any, levels: int = 1) -> ast.Node:
        """Build a node that lies `levels` deeper, within the limit on nesting."""
        self._depth += levels
        if self._depth > limits.NESTING:
            raise too_deep(self._span(tree))
        node: ast.Node = build(tree)
        self._depth -= levels
        return node

    # Processes

    def _process(self, tree: Any) -> ast.Node:
        levels = 1 if tree.data in ("loop", "branch", "using") else 0
        return self._nested(tree, self._build_process, levels)

    def _build_process(self, tree: Any) -> ast.Node:
        span = self._span(tree)
        parts = tree.children
        match str(tree.data):
            case "block":
                return self._process(parts[0])
            case "steps":
                return self._steps(tree)
            case "loop":
                return self._loop(tree, self._process)
            case "branch":
                condition = self._number(parts[0])
                then = self._process(parts[1])
                return ast.If(span, condition, then, self._process(parts[2]) if parts[2] else ast.Sequence(span, ()))
            case "using":
                return ast.Using(span, self._reference(parts[0], "resource"), self._process(parts[1]))
        name, arguments = self._checked_call(tree, "process")
        if self._is_declared(name, "process") or name not in PRIMITIVES:
            return self._reference(tree, "process")
        if name == "delay":
            return ast.Delay(span, self._number(arguments[0]))
        target = self._reference(arguments[0], PRIMITIVES[name][0])
        if name == "use":
            return ast.Use(span, target, self._number(arguments[1]))
        return ast.Synchronise(span, parts[0].value, target)

    def _steps(self, tree: Any) -> ast.Node:
        """Build steps that are joined by ';' or by '||'."""
        steps = tuple(map(self._process, tree.children[::2]))
        joints = tree.children[1::2][: len(steps) - 1]
        for joint in joints:
            if joint != joints[0]:
                remedy = "Add braces to say which comes first: { X ; Y } || Z, or X ; { Y || Z }."
                raise self._error(joint, "';' and '||' are mixed without braces.", remedy)
        if not joints:
            return steps[0]
        if joints[0] == ";":
            return ast.Sequence(self._span(tree), steps)
        return ast.Parallel(self._span(tree), steps)

    # Numbers

    def _number(self, tree: Any) -> ast.Node:
        self.expression_ends[self._unit, tree.meta.end_pos] = self._locals
        return self._nested(tree, self._build_number, _levels(tree))

    def _build_number(self, tree: Any) -> ast.Node:
        span = self._span(tree)
        parts = tree.children
        zero = ast.Number(span, 0)
        match str(tree.data):
            case "number":
                return ast.Number(span, self._literal(parts[0]))
            case "group":
                return self._number(parts[0])
            case "signed":
                operand = self._number(parts[1])
                return operand if parts[0] == "+" else ast.Operation(span, "negate", (operand,))
            case "power":
                return ast.Operation(span, "^", tuple(map(self._number, parts)))
            case "total" | "product":
                return self._chain(parts)
            case "comparison":
                if len(parts) > 3:
                    raise self._error(parts[3], "Comparisons cannot be chained.", "Write a < b and b < c.")
                return ast.Operation(span, str(parts[1]), (self._number(parts[0]), self._number(parts[2])))
            case "inversion":
                return ast.Operation(span, "==", (self._number(parts[0]), zero))
            case "conjunction" | "disjunction":
                return self._logical(tree)
            case "choice":
                return ast.If(span, *map(self._number, parts))
            case "fold":
                if parts[0] not in ("sum", "max"):
                    remedy = "Only sum and max take a range. For the smallest value, write -max (i = a, b) { -e }."
                    raise self._error(parts[0], f"'{parts[0]}' does not run over a range.", remedy)
                return self._loop(tree, self._number)
        name, arguments = self._checked_call(tree, "number")
        if name in self._locals:
            return ast.Local(span, name)
        if self._is_declared(name, "number"):
            return self._reference(tree, "number")
        operands = tuple(map(self._number, arguments))
        if name in FUNCTIONS:
            return ast.Operation(span, name, operands)
        return ast.Draw(span, name, operands)

    def _logical(self, tree: Any) -> ast.Node:
        """Write `and` and `or` as choices, so that they evaluate only what they need, and give 1 or 0."""
        span = self._span(tree)
        false = ast.Number(span, 0)
        *earlier, last = map(self._number, tree.children)
        result: ast.Node = ast.Operation(span, "!=", (last, false))
        for operand in reversed(earlier):
            if tree.data == "conjunction":
                result = ast.If(span, operand, result, false)
            else:
                result = ast.If(span, operand, ast.Number(span, 1), result)
        return result

    def _chain(self, parts: list[Any]) -> ast.Node:
        """Build a - b + c as one sum, and a * b / c as one product, so that a long chain is not a deep tree."""
        operator = "+" if parts[1] in ("+", "-") else "*"
        operands = [self._number(parts[0])]

        def joined(until: Any) -> ast.Node:
            whole = ast.Operation(self._span(parts[0], until), operator, tuple(operands))
            return whole if len(operands) > 1 else operands[0]

        for before, sign, part in zip(parts[::2], parts[1::2], parts[2::2], strict=False):
            operand = self._number(part)
            span = self._span(sign, part)
            if sign in ("div", "mod"):
                operands = [ast.Operation(span, str(sign), (joined(before), operand))]
            elif sign == operator:
                operands.append(operand)
            else:
                operands.append(ast.Operation(span, "negate" if sign == "-" else "invert", (operand,)))
        return joined(parts[-1])

    def _literal(self, token: Token) -> int | Fraction:
        """Return a number's exact value, in seconds or bytes if it has a unit."""
        literal = split_literal(token)
        assert literal is not None  # The grammar allows nothing else.
        unit = literal.unit
        if unit and unit not in UNITS:
            remedy = f"The units are {', '.join(UNITS)}."
            if unit in self._declared or unit in self._locals:
                remedy += f" To multiply, write {token.removesuffix(unit)} * {unit}."
            elif unit.startswith("_"):
                remedy = "Write the digits with no '_', or with an exponent, as in 1e6."
            raise self._error(token, f"Unknown unit '{unit}'.", remedy)
        if len(token) > MOST_DIGITS or abs(int(literal.exponent or 0)) > MOST_DIGITS:
            raise self._error(token, "This number has too many digits.", "Numbers run from 1e-300 to 1e300.")
        value = literal.value
        if value > limits.LARGEST_NUMBER:
            raise Fault.TOO_LARGE.error(self._span(token))
        return value
