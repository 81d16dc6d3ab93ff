"""Programs whose performance problems are known, after the APART Test Suite, and a scorecard for analysers."""

from functools import reduce
from operator import add
from typing import Any

from pamelakit.ats.distributions import Distribution
from pamelakit.ats.patterns import PATTERNS as _PATTERNS
from pamelakit.ats.runs import Run
from pamelakit.ats.scoring import Analyser, Scorecard, score
from pamelakit.ats.tests import PropertyFunction, Test

_FUNCTIONS = {name: PropertyFunction(name) for name in _PATTERNS}
__all__ = ["Run", "Scorecard", "Test", "scorecard", "suite", *_FUNCTIONS]


def __getattr__(name: str) -> PropertyFunction:
    if name not in _FUNCTIONS:
        raise AttributeError(f"module 'pamelakit.ats' has no attribute {name!r}")
    return _FUNCTIONS[name]


def __dir__() -> list[str]:
    return __all__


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
        own = None if _PATTERNS[name].threaded else ranks
        return _FUNCTIONS[name](severity, distribution, ranks=own, threads=threads, repeats=repeats, work=work)

    def balanced(*names: str) -> Test:
        return reduce(add, (test(name, severity * name.startswith("imbalance"), "same") for name in names))

    tests = {name: test(name) for name in _PATTERNS} | {
        "hybrid_imbalance": test("imbalance_in_loop") + test("imbalance_at_alltoall"),
        "hybrid_contention": test("late_sender") + test("critical_contention") + test("late_broadcast"),
        "balanced_messages": balanced("late_sender", "late_receiver", "right_order"),
        "balanced_collectives": balanced(
            "imbalance_at_barrier", "imbalance_at_alltoall", "late_broadcast", "early_reduce"
        ),
        "balanced_threads": balanced("imbalance_in_region", "imbalance_in_loop", "lock_contention"),
    }
    return {name: each.named(name) for name, each in tests.items()}


def scorecard(
    analyser: Analyser | None = None, tests: Any = None, *, real: bool = False, launcher: list[Any] | None = None
) -> Scorecard:
    """Checks the recording, and an analyser's findings, on simulated runs or on `real` ones.

    The analyser takes a Trace, and is ours by default. `tests` are Tests or Runs, and by default the suite.
    """
    return score(analyser, suite() if tests is None else tests, real, launcher)
