"""What a run gives, from either engine, and the use of its resources over several runs."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pamelakit.language import syntax as ast
from pamelakit.language.arithmetic import Value

FIGURES = 4  # servers, visits, busy seconds and waiting seconds


class Outcome(NamedTuple):
    """`usage` has a row for each resource: its FIGURES, the place of the instruction that made it, and its index."""

    time: float
    draws: int
    normal_draws: int
    negative_normal_draws: int
    usage: NDArray[np.float64]


def shown(value: Value) -> str:
    return str(int(value)) if -(2**53) < value < 2**53 and value == int(value) else f"{float(value):.15g}"


def station_name(declaration: ast.Declaration, index: Iterable[Value]) -> str:
    return declaration.name + (f"({', '.join(map(shown, index))})" if declaration.formals else "")


def summed(tables: list[Any]) -> Any:
    """One row for each resource, in order of first use."""
    rows = np.concatenate(tables)
    if len(tables) == 1 or not len(rows):
        return rows
    _, first, group = np.unique(rows[:, FIGURES:], return_index=True, return_inverse=True, axis=0)
    total = rows[first]
    for column in range(1, FIGURES):
        total[:, column] = np.bincount(group.ravel(), rows[:, column])
    return total[np.argsort(first)]
