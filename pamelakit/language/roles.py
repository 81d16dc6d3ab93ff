"""Finds the part that each parameter plays: whether it counts something, and whether it divides."""

from collections.abc import Iterable

from pamelakit.language import syntax as ast


def counts(program: ast.Program) -> set[str]:
    return _Flow(program, counting=True).reached()


def divisors(program: ast.Program) -> set[str]:
    return _Flow(program, counting=False).reached()


class _Flow:
    """Finds the names whose values flow, through definitions and arguments, to a count or else to a divisor."""

    def __init__(self, program: ast.Program, counting: bool) -> None:
        self._program = program
        self._counting = counting
        self._marked: set[tuple[str, str | None]] = set()  # (declaration, one of its formals or None for its value)
        self._users = ast.users_of(program)
        self._pending = set(program)

    def reached(self) -> set[str]:
        while self._pending:
            name = self._pending.pop()
            if name in self._program:
                self._visit(self._program[name], name, (name, None) in self._marked)
        return {name for name, formal in self._marked if formal is None}

    def _mark(self, name: str, formal: str | None) -> None:
        if (name, formal) not in self._marked:
            self._marked.add((name, formal))
            self._pending |= {name} if formal is None else self._users.get(name, set())

    def _visit(self, node: ast.Node, owner: str, in_role: bool) -> None:
        if in_role and isinstance(node, ast.Local):
            self._mark(owner, node.name)
        if in_role and isinstance(node, ast.Reference):
            self._mark(node.name, None)
        chosen = {id(part) for part in self._parts_in_role(node, owner, in_role)}
        for child in node.children():
            self._visit(child, owner, id(child) in chosen)

    def _parts_in_role(self, node: ast.Node, owner: str, in_role: bool) -> Iterable[ast.Node]:
        match node:
            case ast.Reference() if node.name in self._program:
                pairs = zip(node.arguments, self._program[node.name].formals, strict=True)
                recursing = self._counting and node.name == owner
                return [
                    part
                    for part, name in pairs
                    if (node.name, name) in self._marked or (recursing and _steps(part, name))
                ]
            case ast.Numeric() if in_role:
                return [node.body]
            case ast.If() if in_role:
                return [node.then, node.otherwise]
            case ast.Loop() if self._counting:
                return [node.first, node.last]
            case ast.Resource() if self._counting:
                return [*node.index, node.servers] if node.discipline == "fcfs" else node.index
            case ast.Resource():
                return [node.servers]
            case ast.Operation(operator="div" | "mod" | "gcd") if self._counting:
                return node.operands
            case ast.Operation(operator="<" | "<=" | "==" | "!=" | ">=" | ">" | "min" | "max") if (
                self._counting
                and any(
                    isinstance(part, ast.Local) and part.name not in self._program[owner].formals
                    for part in node.operands
                )
            ):
                return node.operands  # compared with a loop index
            case ast.Draw(distribution="uniform") if in_role and self._counting:
                return node.arguments
            case ast.Operation(operator="div" | "mod" | "invert" | "log" | "log2") if not self._counting:
                return node.operands[-1:]
            case ast.Operation(operator="+" | "negate") if in_role and self._counting:
                return node.operands
            case ast.Operation(operator="*" | "invert" | "^" | "min" | "max" | "sqrt" | "log2" | "floor" | "ceil") if (
                in_role
            ):
                return node.operands
        return []


def _steps(argument: ast.Node, formal: str) -> bool:
    """Whether it is `formal - 1`, so that a recursion counts that argument down."""
    span = argument.span
    return argument == ast.Operation(
        span, "+", (ast.Local(span, formal), ast.Operation(span, "negate", (ast.Number(span, 1),)))
    )
