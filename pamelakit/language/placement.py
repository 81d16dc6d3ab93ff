"""Places a program's ranks and threads on a machine.

A machine that declares the numbers `ranks_per_node` and `threads` prices a placement itself, and only gets new values
for those. Any other machine knows only cores, so its operations are wrapped in ones that turn ranks into cores.
"""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import NamedTuple

from pamelakit.errors import PamelaError
from pamelakit.language import syntax as ast
from pamelakit.language import trees
from pamelakit.language.evaluation import Evaluator, NoValueError
from pamelakit.language.faults import UndefinedError
from pamelakit.language.operations import MACHINE_OPERATIONS, SIGNATURES, MachineOperation
from pamelakit.language.parameters import Parameter

CORES = "cores_per_node"
_MOST = 2**31  # ranks on a node, or threads in a rank


class Placement(NamedTuple):
    """How many ranks a node has, and how many cores each of them computes on. By default, ranks fill the nodes."""

    ranks_per_node: int | None = None
    threads: int = 1

    def described(self) -> str:
        """Return it as the keyword arguments of `Model.on`."""
        if self.ranks_per_node is None:
            return f"threads={self.threads}"
        return f"ranks_per_node={self.ranks_per_node}, threads={self.threads}"


NO_PLACEMENT = Placement()


def checked_placement(ranks_per_node: object, threads: object) -> Placement:
    """Return the placement that a user asked for. Either number may be None."""
    return Placement(_count("ranks_per_node", ranks_per_node), _count("threads", threads) or 1)


def _count(name: str, value: object) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not 1 <= float(value) < _MOST or float(value) % 1:
        raise PamelaError(f"{name} cannot be {repr(value)[:40]}.", "Give one whole number, from 1 up.")
    return int(float(value))


def require_room(machine: ast.Program, placement: Placement, parameters: Mapping[str, Parameter]) -> None:
    """Refuse a placement that needs more cores than a node has at these parameters' settings."""
    if placement == NO_PLACEMENT or not _has_number(machine, CORES):
        return
    settings = {name: each.setting for name, each in parameters.items() if each.setting is not None}
    try:
        cores = Evaluator(machine, settings).value(trees.call(CORES))
    except (NoValueError, UndefinedError):
        return  # It has no value yet, and binding one checks again.
    needed = (placement.ranks_per_node or 1) * placement.threads
    if needed > cores:
        message = f"The placement {placement.described()} needs {needed:,} cores, and a node has {float(cores):g}."
        raise PamelaError(message, "Use fewer ranks or threads, or bind cores_per_node in the machine first.")


def placed(machine: ast.Program, placement: Placement) -> ast.Program:
    """Return the machine as one whose operations take ranks."""
    if placement == NO_PLACEMENT:
        return machine
    has_nodes = _has_number(machine, CORES)
    if placement.ranks_per_node is not None and not has_nodes:
        message = f"The machine has no nodes to put ranks on, since it does not declare {CORES}."
        raise PamelaError(message, "Leave out ranks_per_node, or choose another machine.")
    ranks_per_node = trees.node(placement.ranks_per_node or trees.operation("div", CORES, placement.threads))
    if has_nodes and all(_is_constant(machine.get(name)) for name in ("ranks_per_node", "threads")):
        if placement.threads > 1 and "compute" in machine and not _compute_uses_threads(machine):
            message = "The machine declares 'threads', but its compute does not use them."
            remedy = "In the machine's compute, divide the time by threads. Or leave threads out of the placement."
            raise PamelaError(message, remedy, machine["compute"].span)
        return {
            **machine,
            "ranks_per_node": trees.numeric("ranks_per_node", (), ranks_per_node),
            "threads": trees.numeric("threads", (), placement.threads),
        }
    return _wrapped(machine, placement.threads, ranks_per_node if has_nodes else None)


def _compute_uses_threads(machine: ast.Program) -> bool:
    return "threads" in ast.reachable(machine, machine["compute"])


def _has_number(machine: ast.Program, name: str) -> bool:
    return isinstance(machine.get(name), ast.Parameter) or _is_constant(machine.get(name))


def _is_constant(declaration: ast.Declaration | None) -> bool:
    return isinstance(declaration, ast.Numeric) and not declaration.formals


def _wrapped(machine: ast.Program, threads: int, ranks_per_node: ast.Node | None) -> ast.Program:
    """Set the machine's operations aside under new names, and define each again in terms of ranks."""
    defined = [name for name in SIGNATURES if isinstance(machine.get(name), ast.Process)]
    per_core = {name: f"{name}.per_core" for name in defined}
    result = {per_core.get(name, name): ast.renamed(part, per_core) for name, part in machine.items()}
    for name in defined:
        operation = MACHINE_OPERATIONS[SIGNATURES[name].operation]
        formals = SIGNATURES[name].formals
        arguments: list[ast.Node] = [ast.Local(machine[name].span, formal) for formal in formals]
        if operation.ranks:
            body = _on_cores(per_core[name], operation, arguments, threads, ranks_per_node)
        elif operation.is_collective and name in MACHINE_OPERATIONS:
            # The machine's own takes its members to be neighbouring cores. Its moves can tell where they are.
            body = trees.call(f"{name}_by_moves", *arguments, *operation.defaults)
        else:
            continue  # The default definition serves.
        result[name] = replace(trees.process(name, formals, body), span=machine[name].span)
    return result


def _on_cores(
    name: str, operation: MachineOperation, arguments: list[ast.Node], threads: int, ranks_per_node: ast.Node | None
) -> ast.Node:
    """Return a call in which each rank is replaced by its first core. Work is shared equally among its threads."""
    arguments = list(arguments)
    for position in operation.ranks:
        arguments[position] = _first_core(arguments[position], threads, ranks_per_node)
    if not operation.shared_by_threads or threads == 1:
        return trees.call(name, *arguments)
    arguments[0] = trees.add(arguments[0], ast.Local(arguments[0].span, "thread"))
    for position, formal in enumerate(SIGNATURES[name.removesuffix(".per_core")].formals):
        if formal in operation.shared_by_threads:
            arguments[position] = trees.divide(arguments[position], threads)
    return trees.loop("par", "thread", 0, threads - 1, trees.call(name, *arguments))


def _first_core(rank: ast.Node, threads: int, ranks_per_node: ast.Node | None) -> ast.Node:
    if ranks_per_node is None:
        return trees.multiply(rank, threads)
    node = trees.operation("div", rank, ranks_per_node)
    place_on_node = trees.operation("mod", rank, ranks_per_node)
    return trees.add(trees.multiply(node, CORES), trees.multiply(place_on_node, threads))
