"""The property functions, which make tests, and the suite of them."""

from dataclasses import replace
from functools import reduce
from numbers import Integral, Real
from operator import add

from pamelakit.ats.distributions import Distribution
from pamelakit.ats.patterns import PATTERNS
from pamelakit.ats.steps import Step
from pamelakit.ats.tests import MOST_RANKS, Test
from pamelakit.errors import PamelaError

_MOST_THREADS, _MOST_REPEATS = 256, 10_000


def _count(name: str, value: object, least: int, most: int) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool) or not least <= int(value) <= most:
        raise PamelaError(f"{name} cannot be {repr(value)[:40]}.", f"Give a whole number from {least} to {most:,}.")
    return int(value)


def _seconds(name: str, value: object, least: float) -> float:
    if not isinstance(value, Real) or isinstance(value, bool) or not least <= float(value) <= 1e6:
        raise PamelaError(f"{name} cannot be {repr(value)[:40]}.", f"Give seconds, from {least:g} to a million.")
    return float(value)


class PropertyFunction:
    """Makes a test in which each round has `work` seconds for everyone, and a problem of up to `severity` seconds."""

    def __init__(self, name: str) -> None:
        self.__name__, self.__doc__ = name, f"{PATTERNS[name].purpose}\n\n{PropertyFunction.__doc__}"

    def __call__(
        self,
        severity: float = 0.03,
        distribution: Distribution | None = None,
        *,
        ranks: int | None = None,
        threads: int = 4,
        repeats: int = 4,
        work: float = 0.01,
    ) -> Test:
        name, pattern = self.__name__, PATTERNS[self.__name__]
        count = (
            (1 if pattern.threaded else 4)
            if ranks is None
            else _count("ranks", ranks, 2 - pattern.threaded, MOST_RANKS)
        )
        step = Step(
            name,
            _seconds("severity", severity, 0),
            pattern.distribution if distribution is None else distribution,
            _seconds("work", work, 1e-6),
            _count("repeats", repeats, 1, _MOST_REPEATS),
            range(count),
            _count("threads", threads, 2, _MOST_THREADS) if pattern.threaded else 1,
            everywhere=pattern.threaded and ranks is None,
        )
        step.shares  # noqa: B018  (working them out checks the distribution)
        return Test((step,), name)

    def __repr__(self) -> str:
        return f"<Property function {self.__name__}: {PATTERNS[self.__name__].purpose}>"


FUNCTIONS = {name: PropertyFunction(name) for name in PATTERNS}


def suite(
    severity: float = 0.03,
    distribution: Distribution | None = None,
    *,
    ranks: int = 4,
    threads: int = 4,
    repeats: int = 4,
    work: float = 0.01,
) -> dict[str, Test]:
    """By name: each property function alone, hybrid mixes, and balanced controls."""

    def test(name: str, severity: float = severity, distribution: Distribution | None = distribution) -> Test:
        own = None if PATTERNS[name].threaded else ranks
        return FUNCTIONS[name](severity, distribution, ranks=own, threads=threads, repeats=repeats, work=work)

    def balanced(*names: str) -> Test:
        return reduce(add, (test(name, severity * name.startswith("imbalance"), "same") for name in names))

    tests = {name: test(name) for name in PATTERNS} | {
        "hybrid_imbalance": test("imbalance_in_loop") + test("imbalance_at_alltoall"),
        "hybrid_contention": test("late_sender") + test("critical_contention") + test("late_broadcast"),
        "balanced_messages": balanced("late_sender", "late_receiver", "right_order"),
        "balanced_collectives": balanced(
            "imbalance_at_barrier", "imbalance_at_alltoall", "late_broadcast", "early_reduce"
        ),
        "balanced_threads": balanced("imbalance_in_region", "imbalance_in_loop", "lock_contention"),
    }
    return {name: replace(each, name=name) for name, each in tests.items()}
