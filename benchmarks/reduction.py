"""What reduction costs, as ratios to a peer in the same run. Exits with 1 if a target is missed."""

import platform
import sys
import timeit
from collections.abc import Callable

import pamelakit as pk

REPAIR = """
numeric parameter P   numeric parameter N   resource server = fcfs(1)
process main = par (p = 1, P) seq (i = 1, N) { delay(10) ; use(server, 0.1) }
"""
ELIMINATION = """
numeric parameter P   numeric parameter N   resource cpu(p) = fcfs(1)
process main = seq (k = 1, N - 1) par (j = k + 1, N) use(cpu(j mod P), 2 * (N - k))
"""


def from_text(source: str, **values: int) -> Callable[[], float]:
    return lambda: float(pk.parse(source).bind(**values).reduce().time())


def python_loop(N: int, P: int) -> Callable[[], float]:
    return lambda: float(sum(2 * rows * -(-rows // P) for rows in range(1, N)))


def seconds(work: Callable[[], float]) -> float:
    return min(timeit.repeat(work, number=1, repeat=7))


# What is timed, its peer, and the largest ratio that meets the target.
CASES = [
    (
        "repair at P = N = 10^9",
        from_text(REPAIR, P=10**9, N=10**9),
        "the same at 10",
        from_text(REPAIR, P=10, N=10),
        1.5,
    ),
    (
        "elimination at N = 10^4",
        from_text(ELIMINATION, N=10**4, P=64),
        "the same at 10",
        from_text(ELIMINATION, N=10, P=4),
        3,
    ),
    (
        "elimination at N = 10^6",
        from_text(ELIMINATION, N=10**6, P=64),
        "its sum in a Python loop",
        python_loop(10**6, 64),
        1,
    ),
]

if __name__ == "__main__":
    print(f"Parse, reduce and evaluate; best of 7; Python {platform.python_version()} on {platform.machine()}")
    missed = False
    for name, work, peer_name, peer, target in CASES:
        own, other = seconds(work), seconds(peer)
        missed |= own > target * other
        print(f"{name}: {own * 1000:.1f} ms, {own / other:.2f} times {peer_name} (target: at most {target})")
    sys.exit(missed)
