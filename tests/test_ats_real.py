from functools import reduce
from operator import add

import pytest

import pamelakit as pk
from pamelakit.ats.patterns import PATTERNS

ats = pk.ats
SUITE = ats.suite()
PLANTING = [name for name in PATTERNS if not SUITE[name].expected.empty]


def in_turn(*names):
    return reduce(add, map(SUITE.get, names))


# Compiling and launching take longer than a function does, so the functions share runs.
TESTS = {
    "mpi": in_turn(*(name for name in PLANTING if not PATTERNS[name].threaded)),
    "openmp": in_turn(*(name for name in PLANTING if PATTERNS[name].threaded)),
    "mpi_controls": in_turn("balanced_messages", "balanced_collectives"),
    **{name: SUITE[name] for name in ("balanced_threads", "hybrid_imbalance", "hybrid_contention")},
    "composed": (ats.late_sender(ranks=3) | ats.imbalance_in_loop(threads=2))
    + ats.early_gatherv(distribution="linear"),
}


def assert_each_function_is_found(run):
    """The scorecard sums over a test's parts, where one could hide another."""
    tables = run.test.expected, run.truth, run.trace.diagnose(1e-9).findings
    planned, true, found = (table.groupby(["within", "property", "location"]).time.sum() for table in tables)
    for (within, name), seconds in planned.groupby(level=[0, 1]).sum().items():
        assert true[within, name].sum() > seconds / 2, (within, name)
        said = found[within, name].reindex(true[within, name].index, fill_value=0)
        assert said.tolist() == pytest.approx(true[within, name].tolist(), rel=0.2, abs=3e-3), (within, name)


def assert_timed_well(run):
    card = ats.scorecard(tests=run)
    assert card.passed, card
    assert_each_function_is_found(run)
    assert ats.scorecard(lambda trace: [], run).passed == run.test.expected.empty
    assert not ats.scorecard(lambda trace: [("early_scan", 0, trace.duration / 10)], run).passed
    assert run.trace.to_model().simulate().time == pytest.approx(run.trace.duration, rel=0.05)


@pytest.mark.parametrize("name", TESTS)
def test_ours_scores_in_full_on_real_runs(name):
    """Other work on the computer can spoil a run's times, but not its data. A fault of ours spoils every run."""
    for tries_left in (2, 1, 0):
        run = TESTS[name].run()
        card = ats.scorecard(lambda trace: [], run)
        assert card.table[["results", "data"]].all(axis=None), card
        try:
            assert_timed_well(run)
            return
        except (AssertionError, KeyError):
            if not tries_left:
                raise


def test_python_and_c_on_one_thread_are_one_location():
    trace = (ats.late_sender(ranks=2, repeats=1) + ats.imbalance_in_region(threads=3, repeats=1)).run().trace
    assert trace.locations[["rank", "thread"]].to_numpy().tolist() == [[r, t] for r in range(2) for t in range(3)]
    assert {"MPI_Send", "imbalance_in_region"} <= set(trace.regions.query("location == 0").region)
    assert 0.07 < trace.compensate().duration <= trace.duration * 1.001  # it sleeps for 0.08 s
