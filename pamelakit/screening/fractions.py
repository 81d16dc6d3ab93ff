"""Chooses the columns of a two-level design. Each is the product of the basic factors that its number's bits name."""

import random
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import hadamard

Signs = NDArray[np.int64]

# By the number of basic factors, the most further columns that keep resolution V. Those for 8 and 10 are the checks of
# Zetterberg's code and of Goppa's, and the others were found by search.
_RESOLUTION_V = {
    4: (15,),
    5: (31,),
    6: (51, 61),
    7: (15, 62, 86, 117),
    8: (51, 79, 102, 121, 158, 204, 215, 235, 242),
    9: (15, 157, 172, 209, 247, 293, 307, 326, 378, 387, 410, 456, 481, 509),
    10: (
        *(116, 184, 213, 234, 275, 285, 410, 422, 451, 480, 493),
        *(579, 605, 645, 654, 692, 777, 827, 828, 881, 991, 1010),
    ),
}
MOST_AT_V = 32
_SEARCHED, _STARTS, _POWERS = 8, 12, range(3, 9)


def signs(basic: int, columns: list[int]) -> Signs:
    """In the standard order: the first factor changes fastest, and starts low."""
    return hadamard(2**basic)[::-1][:, columns]  # type: ignore[no-any-return]


@cache
def fraction(count: int, resolution: int) -> tuple[int, tuple[int, ...]]:
    """The fewest basic factors that reach the resolution, and the columns, which start with theirs."""
    if resolution == 5:
        basic = count if count < 5 else min(size for size, more in _RESOLUTION_V.items() if size + len(more) >= count)
        others = list(_RESOLUTION_V.get(basic, ()))
    else:
        basic = min(count, count.bit_length() if resolution == 3 else (2 * count - 1).bit_length())
        products = (column for column in range(2**basic) if column.bit_count() > 1)
        others = sorted(products, key=lambda column: (column.bit_count() % 2 == 0, -column.bit_count()))
    own, others = [1 << bit for bit in range(basic)], others[: count - basic]
    return basic, (*own, *(_least_aberrant(basic, own, others) if others and basic <= _SEARCHED else others))


def _least_aberrant(basic: int, own: list[int], first: list[int]) -> list[int]:
    """Exchanges columns while that lessens the aliasing, which the moments of the rows' sums measure (Xu, 2003)."""
    table, chance = hadamard(2**basic).astype(float), random.Random(0)
    free = [column for column in range(1, 2**basic) if column not in own]

    def moments(sums: NDArray[np.float64]) -> list[NDArray[np.float64]]:
        powers = np.cumprod(np.broadcast_to(sums, (_POWERS[-1], *sums.shape)), axis=0)
        return list(powers[_POWERS[0] - 1 :].sum(axis=-1))

    def improved(columns: list[int]) -> tuple[list[float], list[int]]:
        best, changed = [np.inf], True
        while changed:
            changed = False
            for place in range(len(columns)):
                rest = [*own, *columns[:place], *columns[place + 1 :]]
                options = np.setdiff1d(free, rest)
                scores = moments(table[rest].sum(axis=0) + table[options])
                winner = np.lexsort(scores[::-1])[0]
                if (score := [float(each[winner]) for each in scores]) < best:
                    best, columns[place], changed = score, int(options[winner]), True
        return best, sorted(columns)

    return min(improved(start) for start in [first, *(chance.sample(free, len(first)) for _ in range(_STARTS))])[1]


def plackett_burman(count: int) -> Signs:
    """In the next multiple of four runs, from a Hadamard matrix."""
    matrix = _hadamard(count // 4 * 4 + 4)
    return (matrix * matrix[:, :1])[:, 1 : count + 1]


def _hadamard(order: int) -> Signs:
    """By Paley's two constructions from the squares modulo a prime, or else by doubling."""

    def residues(prime: int, edge: int) -> Signs:
        character = np.full(prime, -1)
        character[np.arange(prime) ** 2 % prime], character[0] = 1, 0
        core = np.pad(character[np.subtract.outer(range(prime), range(prime))], (1, 0))
        core[0, 1:], core[1:, 0] = 1, edge
        return core

    def is_prime(number: int) -> bool:
        return all(number % divisor for divisor in range(2, number))

    if is_prime(order - 1):
        return residues(order - 1, -1) + np.eye(order, dtype=int)
    if order % 8:
        conference = np.kron(residues(order // 2 - 1, 1), hadamard(2))
        return conference + np.kron(np.eye(order // 2, dtype=int), [[1, -1], [-1, -1]])  # type: ignore[no-any-return]
    return np.kron(hadamard(2), _hadamard(order // 2))
