"""Which effects a set of runs can tell apart."""

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Term = tuple[int, ...]


class Terms(NamedTuple):
    """Each group has the terms that share one column, each with its sign there. A main effect comes first.

    `entangled` interactions are left out, for being partly aliased with others.
    """

    groups: list[list[tuple[Term, int]]]
    entangled: int

    @property
    def leaders(self) -> list[Term]:
        return [group[0][0] for group in self.groups]


def columns(levels: Array, terms: list[Term]) -> Array:
    return np.array([levels[:, term].prod(axis=1) for term in terms], float).reshape(len(terms), len(levels)).T


def _key(column: Array) -> tuple[bytes, int]:
    """The same for a column and its negative, and which of the two it is."""
    sign = int(column[np.flatnonzero(column)[0]]) if column.any() else 1
    return (sign * column).astype(np.int8).tobytes(), sign


def terms_of(points: Array) -> Terms:
    """`points` are the distinct runs, away from any centre."""
    count = points.shape[1]
    wanted: list[Term] = [*combinations(range(count), 1), *combinations(range(count), 2)]
    groups: dict[bytes, list[tuple[Term, int]]] = {_key(np.ones(len(points)))[0]: [((), 1)]}
    for term, column in zip(wanted, columns(points, wanted).T, strict=True):
        key, sign = _key(column)
        groups.setdefault(key, []).append((term, sign))
    found = [[(term, sign * group[0][1]) for term, sign in group] for group in groups.values()]
    matrix = columns(points, [group[0][0] for group in found])
    if len(found) <= len(points) and np.linalg.matrix_rank(matrix) == len(found):
        return Terms(found[1:], 0)
    is_main = np.array([len(group[0][0]) < 2 for group in found])
    kept = is_main | (np.count_nonzero(matrix.T @ matrix, axis=0) == 1 if len(found) < 4000 else False)
    return Terms([group for group, keep in zip(found, kept, strict=True) if keep][1:], int((~kept).sum()))


def higher_contrasts(points: Array, terms: list[Term]) -> list[Term]:
    """Products of more factors that are orthogonal to the terms and to each other. They show the noise."""
    basis = np.empty((len(points), len(points)))
    known: list[Term] = [(), *terms]
    if len(known) >= len(points) or len(points) & (len(points) - 1):
        return []
    basis[: len(known)] = columns(points, known).T
    seen = {_key(column)[0] for column in basis[: len(known)]}
    for number, term in enumerate(known):  # which grows
        for factor in range(points.shape[1]):
            key = _key(column := basis[number] * points[:, factor])[0]
            if key not in seen and not (basis[: len(known)] @ column).any():
                basis[len(known)] = column
                known.append((*term, factor))
            seen.add(key)
    return known[1 + len(terms) :]


def resolution_of(points: Array) -> int:
    """3, 4, or 5 for five and more."""
    pairs = columns(points, list(combinations(range(points.shape[1]), 2)))
    if (points.T @ pairs).any():
        return 3
    return 4 if pairs.shape[1] >= len(points) or np.count_nonzero(pairs.T @ pairs) > pairs.shape[1] else 5


def label(term: Term, names: list[str], sign: int = 1) -> str:
    return "-" * (sign < 0) + ":".join(names[factor] for factor in term)
