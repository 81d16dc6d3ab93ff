import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pamelakit.api.trace import Trace
from pamelakit.traces.building.assembly import assemble
from pamelakit.traces.building.builder import TraceBuilder
from pamelakit.traces.events.table import Location
from tests.helpers.planted_runs import LATENCY, Run, assert_causal, random_programs


def errors(trace, run):
    """Of each region's start, against the first rank's clock."""
    wrong = trace.regions.start - run.trace().regions.start
    return (wrong - wrong[0]).abs().groupby(trace.regions.location).max()


@pytest.mark.slow
@settings(max_examples=20)
@given(st.integers(0, 10**6), st.integers(2, 6), st.sampled_from([None, ("exchange",), ("Barrier",), ("large",)]))
def test_ranks_an_hour_apart_come_back_within_the_stated_uncertainty(seed, ranks, kinds):
    run = Run(random_programs(seed, ranks, 60, **({"kinds": kinds} if kinds else {})))
    offset = np.random.default_rng(seed).uniform(-3600, 3600, ranks)
    trace = run.trace(lambda rank, time: time + offset[rank])
    assert_causal(trace)
    assert (errors(trace, run) <= trace.locations.clock_uncertainty + 1e-9).all()
    assert errors(trace, run).max() < 4 * LATENCY
    assert trace.locations.clock_shift.to_numpy() == pytest.approx(offset[0] - offset, abs=4 * LATENCY)
    assert "remaining uncertainty" in trace.notes[0]


def test_a_consistent_trace_is_left_alone():
    run = Run(random_programs(1))
    trace = run.trace(lambda rank, time: time + rank * LATENCY / 100)
    assert trace.notes == ()
    assert errors(trace, run).to_numpy() == pytest.approx(np.arange(4) * LATENCY / 100, abs=1e-15)


def test_where_one_rank_always_waits_the_truth_is_at_the_edge_of_what_is_possible():
    late_sender = [
        [("work", 0.08), ("Barrier",), *[("work", 0.02), ("Send", 1, 8)] * 9],
        [("Barrier",), *[("Recv", 0, 8)] * 9],
    ]
    run = Run(late_sender)
    trace = run.trace(lambda rank, time: time - 0.017 * rank)
    assert errors(trace, run).max() < 1e-9
    assert trace.locations.clock_uncertainty[1] == pytest.approx(0.08, rel=0.01)
    ahead = run.trace(lambda rank, time: time + 0.017 * rank)
    assert errors(ahead, run).max() == pytest.approx(0.017)
    assert "clocks may differ" in ahead.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize("kinds", [("Barrier",), ("exchange",), ("eager", "Allreduce", "Bcast")])
def test_drift_is_removed(kinds):
    run = Run(random_programs(2, 4, 80, kinds))
    trace = run.trace(lambda rank, time: time * (1 + 2e-3 * rank) - 100 * rank)
    assert_causal(trace)
    assert errors(trace, run).max() < 2 * LATENCY
    assert "drift" in trace.notes[0]


def test_a_clock_that_jumps_is_mended_event_by_event():
    run = Run(random_programs(4, 3, 60))
    trace = run.trace(lambda rank, time: time + 0.005 * (rank == 1) * (time > 0.6))
    assert_causal(trace)
    assert trace.duration == pytest.approx(run.duration, rel=0.01)
    assert "Single events were moved" in trace.notes[0]


def test_messages_in_one_direction_bound_one_side_only():
    run = Run([[("work", 0.01), ("Send", 1, 8)] * 5, [("Recv", 0, 8)] * 5])
    behind = run.trace(lambda rank, time: time - 3600 * rank)
    assert_causal(behind)
    assert behind.duration == pytest.approx(run.duration, rel=0.01)
    assert behind.locations.clock_uncertainty.tolist() == [0, np.inf]
    assert "no bound" in behind.notes[0]
    assert "after another has ended" in run.trace(lambda rank, time: time + 3600 * rank).notes[0]


def test_a_one_way_ring_with_drift_still_gets_its_offsets():
    first = [("work", 0.05), ("Send", 1, 8), ("Recv", 2, 8)]
    run = Run([first * 40, *([("Recv", rank - 1, 8), ("Send", (rank + 1) % 3, 8)] * 40 for rank in (1, 2))])
    trace = run.trace(lambda rank, time: time * (1 + 2e-3 * (rank == 1)) + (0, 1000, -2600)[rank])
    assert_causal(trace)
    assert trace.duration == pytest.approx(run.duration, rel=0.01)


def test_a_rank_that_only_receives_is_brought_in_with_the_others():
    ping = [("work", 0.01), ("Send", 1, 8), ("Recv", 1, 8), ("Send", 2, 8)]
    run = Run([ping * 5, [("Recv", 0, 8), ("Send", 0, 8)] * 5, [("Recv", 0, 8)] * 5])
    trace = run.trace(lambda rank, time: time + (0, -0.005, 3600)[rank])
    assert trace.duration == pytest.approx(run.duration, rel=0.01)


def test_a_lost_send_does_not_move_the_clocks():
    run = Run([[("Barrier",), *[("work", 0.01), ("Send", 1, 8)] * 5], [("Barrier",), *[("Recv", 0, 8)] * 5]])
    trace = run.trace(lost_sends={2})
    assert errors(trace, run).max() == 0
    assert len(trace.messages) == 2
    assert "1 receive has no matching send" in trace.notes[0]
    assert "2 messages are left out, because no shift" in trace.notes[1]


def test_messages_that_wait_for_each_other_are_left_out():
    draft = TraceBuilder()
    one, other = (draft.events(draft.location(Location(rank)), [0, 1]) for rank in range(2))
    draft.messages([one[1], other[1]], [other[0], one[0]])
    trace = Trace(assemble(draft))
    assert (len(trace.messages), trace.duration) == (0, 1)
    assert "left out" in trace.notes[-1]
