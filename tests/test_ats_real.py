import pytest

import pamelakit as pk

ats = pk.ats
TESTS = ats.suite() | {
    "composed": (ats.late_sender(ranks=3) | ats.imbalance_in_loop(threads=2)) + ats.early_gatherv(distribution="linear")
}


@pytest.mark.parametrize("name", TESTS)
def test_ours_scores_in_full_on_real_runs(name):
    run = TESTS[name].run()
    card = ats.scorecard(tests=run)
    assert card.passed, card
    assert ats.scorecard(lambda trace: [], run).passed == run.test.expected.empty
    assert not ats.scorecard(lambda trace: [("early_scan", 0, trace.duration / 10)], run).passed
    assert run.trace.to_model().simulate().time == pytest.approx(run.trace.duration, rel=0.05)


def test_python_and_c_on_one_thread_are_one_location():
    trace = (ats.late_sender(ranks=2, repeats=1) + ats.imbalance_in_region(threads=3, repeats=1)).run().trace
    assert trace.locations[["rank", "thread"]].to_numpy().tolist() == [[r, t] for r in range(2) for t in range(3)]
    assert {"MPI_Send", "imbalance_in_region"} <= set(trace.regions.query("location == 0").region)
    assert trace.compensate().duration == pytest.approx(trace.duration, rel=0.1)
