from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pamelakit as pk
from pamelakit.api.trace import Trace
from pamelakit.traces.building.assembly import assemble
from pamelakit.traces.building.builder import TraceBuilder
from pamelakit.traces.events.calls import FLUSH
from pamelakit.traces.events.table import Location
from pamelakit.traces.retiming.dependencies import Dependencies
from pamelakit.traces.retiming.graph import Graph
from tests.helpers.examples import refused
from tests.helpers.planted_runs import COPY, LATENCY, Run, assert_causal, random_programs


def own_overhead_subtracted(trace, overhead):
    by_location = trace.regions.groupby("location")
    return (by_location.end.max() - 2 * by_location.size() * overhead).max()


def drafted(*timelines, threads=False):
    """Each timeline is a list of (name, start, end)."""
    draft = TraceBuilder()
    for number, timeline in enumerate(timelines):
        location = draft.location(Location(0, number) if threads else Location(number))
        for name, start, end in timeline:
            draft.intervals(location, draft.name(name), start, end)
    return draft


def pieces(count, start, end):
    edges = np.linspace(start, end, 2 * count + 1)
    return [("piece", *span) for span in zip(edges[1::2], edges[2::2], strict=True)]


@pytest.mark.slow
@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize(
    "kinds",
    [
        ("eager",),
        ("large", "synchronous"),
        ("exchange",),
        ("Barrier", "Allreduce"),
        ("Bcast",),
        ("Reduce", "Scan"),
        None,
    ],
)
def test_planted_overhead_is_removed_where_subtraction_fails(kinds, after):
    naive_errors = []
    for seed in range(5):
        programs = random_programs(seed, 3 + seed % 3, **({"kinds": kinds} if kinds else {}))
        overhead = np.random.default_rng(seed).uniform(0, 1e-3, len(programs))
        truth, traced = Run(programs).duration, Run(programs, overhead, after).trace()
        compensated = traced.compensate()
        assert compensated.duration == pytest.approx(truth, rel=0.01)
        assert compensated.interval[0] - 2e-3 <= truth <= compensated.interval[1] + 2e-3
        assert_causal(compensated)
        naive_errors.append(own_overhead_subtracted(traced, overhead) / truth - 1)
    assert np.median(naive_errors) > 0.1


def test_every_event_comes_back_when_the_trace_shows_both_transfer_and_copy():
    programs = random_programs(3, 2, 60, ("eager", "Barrier", "large"))
    true, compensated = Run(programs).trace(), Run(programs, (1e-3, 2e-4)).trace().compensate()
    pd.testing.assert_frame_equal(compensated.regions, true.regions, atol=1e-9, rtol=0)
    pd.testing.assert_frame_equal(compensated.messages, true.messages, atol=1e-9, rtol=0)


@pytest.mark.slow
@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(2, 5), st.floats(0, 0.1))
def test_any_overhead_keeps_order_and_causality_and_none_changes_nothing(seed, ranks, overhead):
    trace = Run(random_programs(seed, ranks, 8), 1e-4).trace()
    pd.testing.assert_frame_equal(trace.compensate(0).regions, trace.regions, atol=1e-12, rtol=0)
    compensated = trace.compensate(overhead)
    assert_causal(compensated)
    assert 0 <= compensated.interval[0] <= compensated.duration <= compensated.interval[1] <= trace.duration + 1e-12
    assert compensated.regions[["location", "region", "depth"]].equals(trace.regions[["location", "region", "depth"]])
    assert compensated.compensate().duration == pytest.approx(compensated.duration, abs=1e-12)


def test_a_transfer_that_no_one_waited_for_gives_a_range():
    programs = [[("work", 0.01), ("Send", 1, 8)], [*[("work", 1e-5)] * 100, ("Recv", 0, 8), ("work", 0.01)]]
    compensated = Run(programs, (0, 1e-4)).trace().compensate()
    (low, high), measured = compensated.interval, compensated.raw.messages
    assert low == pytest.approx(0.02 + COPY)
    assert compensated.duration == pytest.approx(0.02 + 2 * COPY)
    assert low < Run(programs).duration == pytest.approx(0.02 + LATENCY + COPY)
    assert high == pytest.approx(0.02 + (measured.received - measured.sent)[0])
    assert "may be from" in " ".join(compensated.notes)


def test_the_few_messages_that_a_stall_delayed_do_not_set_the_transfer_time(tmp_path):
    """A message takes 2 s. Rank 1 waits for only three, and two of those were held up. Its work is all overhead."""
    regions = []
    messages = []
    for number in range(200):
        sent = 100 * number + 10
        transfer = {10: 2, 80: 20, 150: 30}.get(number)
        if transfer:
            posted, received = sent - 1, sent + transfer
        else:
            posted, received = sent + 40, sent + 41
            regions += [(1, *piece) for piece in pieces(25, posted - 50, posted)]
        regions += [(0, "MPI_Send", sent, sent + 1), (1, "MPI_Recv", posted, received)]
        messages.append((0, 1, sent, received, 8))
    pd.DataFrame(regions, columns=["rank", "region", "start", "end"]).to_csv(tmp_path / "regions.csv", index=False)
    columns = ["sender", "receiver", "sent", "received", "bytes"]
    pd.DataFrame(messages, columns=columns).to_csv(tmp_path / "messages.csv", index=False)
    result = pk.read_trace(tmp_path).compensate([0, 1]).messages
    assert (result.received - result.sent).median() <= 2


def test_one_rank_s_overhead_is_not_taken_for_the_other_s_copy_time():
    ping, pong = [("work", 5e-4), ("Send", 1, 8), ("Recv", 1, 8)], [("Recv", 0, 8), ("work", 5e-4), ("Send", 0, 8)]
    programs = [[("Barrier",), *ping * 100], [("Barrier",), *pong * 100]]
    assert Run(programs, (0, 2e-3)).trace().compensate().duration == pytest.approx(Run(programs).duration, rel=0.01)


def test_a_lock_whose_order_would_change_and_unmarked_waits_of_threads_are_noted():
    trace = (
        pk.parse("""
        resource r = fcfs(1)  process w = delay(0.21)
        process main = { w ; use(r, 1) ; delay(5) } || { delay(0.1) ; use(r, 1) }""")
        .simulate(trace=True)
        .trace
    )
    assert "Locks keep their measured order" in trace.compensate([0.1, 0]).notes[0]
    draft = drafted([("waits", 0, 11)], pieces(10, 0, 10), threads=True)
    draft.links(draft.instants(0, 0), draft.instants(1, 0.1, True), 0)
    assert "Unmarked waiting between threads" in " ".join(Trace(assemble(draft)).compensate(0.25).notes)


def test_an_eager_sender_is_not_tied_to_a_receive_that_happens_to_overlap():
    receiver = [("work", 0.0201 + COPY * 0.9 - 1e-4), ("Recv", 0, 8), ("Recv", 0, 8)]
    sender = [*[("work", 0)] * 99, ("Send", 1, 8), ("Send", 1, 8), ("work", 0.05)]
    compensated = Run([sender, receiver], (1e-4, 0)).trace().compensate()
    assert compensated.duration == pytest.approx(Run([sender, receiver]).duration, rel=1e-6)


MODELS = {
    "ring": """
        channel inbox(p)
        process rank(p) = seq (i = 1, 12) {
            work(p, i) ; send(inbox((p + 1) mod 4)) ; recv(inbox(p))
        }
        process main = par (p = 0, 3) rank(p)""",
    "fork and join": "process main = seq (i = 1, 12) par (p = 0, 3) work(p, i)",
    "conditions": """
        condition done(p, i)
        process rank(p) = seq (i = 1, 12) { work(p, i) ; signal(done(p, i)) ; seq (q = 0, 3) wait(done(q, i)) }
        process main = par (p = 0, 3) rank(p)""",
    "lock": """
        resource mutex = fcfs(1)
        process rank(p) = seq (i = 1, 12) using (mutex) work(p, i)
        process main = par (p = 0, 3) rank(p)""",
}


@pytest.mark.parametrize("name", MODELS)
def test_overhead_planted_in_a_model_is_removed(name):
    model = pk.parse(f"""
        numeric parameter o
        numeric count(p, i) = 1 + 99 * (p == i mod 3)
        process piece(t) = delay(t + 2 * o)
        process work(p, i) = delay(2 * o) ; seq (k = 1, count(p, i)) piece((1 + p) / count(p, i))
        {MODELS[name]}""")
    truth, traced = model.bind(o=0).simulate().time, model.bind(o=0.03).simulate(trace=True).trace
    compensated = traced.compensate(0.03)
    assert compensated.duration == pytest.approx(truth, rel=0.01)
    assert own_overhead_subtracted(traced, 0.03) > 1.2 * truth
    assert_causal(compensated)


def test_a_lock_keeps_its_order_even_if_a_release_is_stamped_late():
    holder = [("lock", 0, 0), *pieces(10, 0, 10)]
    draft = drafted(holder, [("lock", 1, 10.05), ("inside", 10.05, 12)], threads=True)
    acquired = draft.instants([0, 1], [0, 10.05], True)
    draft.locks(-1, acquired, draft.instants([0, 1], [10.06, 12]), draft.name("mutex"))
    locks = Trace(assemble(draft)).compensate([0.25, 0]).locks
    assert locks.acquired[1] == pytest.approx(10.05 - 21 * 0.25)


def test_locks_of_one_name_on_two_ranks_are_two_locks():
    draft = drafted(pieces(10, 0, 10), [("work", 0, 12)])
    draft.locks(-1, draft.instants([0, 1], [1, 11]), draft.instants([0, 1], [10, 12]), draft.name("mutex"))
    assert Trace(assemble(draft)).compensate([0.25, 0]).duration == 12


def test_waiting_in_finalize_and_in_a_probe_is_not_work():
    draft = drafted([("w", 0, 0), *pieces(10, 0, 10), ("MPI_Finalize", 10, 11)], [("MPI_Finalize", 0, 11)])
    assert Trace(assemble(draft)).compensate([0.25, 0]).duration == pytest.approx(11 - 22 * 0.25)
    draft = drafted([("w", 0, 0), *pieces(10, 0, 10)], [("MPI_Probe", 0, 10.5), ("MPI_Recv", 10.5, 11)])
    draft.messages(draft.instants(0, 10), draft.instants(1, 11, True))
    assert Trace(assemble(draft)).compensate([0.25, 0]).duration == pytest.approx(11 - 21 * 0.25)


def test_a_thread_with_no_recorded_fork_starts_with_its_rank():
    draft = drafted([("w", 0, 0), *pieces(10, 0, 10)], [("late", 10.5, 12)], threads=True)
    compensated = Trace(assemble(draft)).compensate([0.25, 0])
    assert compensated.duration == pytest.approx(12 - 21 * 0.25)
    assert "retimed alone" in " ".join(compensated.notes)


def test_a_recorded_overhead_follows_the_machine_s_pace():
    draft = TraceBuilder()
    location, name = draft.location(Location(0, overhead=1)), draft.name("work")
    events = draft.events(location, [0, 10, 20, 30], [1, -1, 1, -1], name)
    draft.paces(events[[0, 2]], [500, 2000])
    trace = Trace(assemble(draft))
    assert trace.compensate().regions.end.tolist() == [9.5, 25.5]
    assert trace.compensate(1).regions.end.tolist() == [9, 27]


def test_a_flush_goes_whole():
    draft = drafted([("work", 0, 10), (FLUSH, 2, 6)])
    assert Trace(assemble(draft)).compensate(0.5).duration == 5.5


def test_an_overhead_that_is_too_high_spares_distant_work_and_is_noted():
    compensated = Trace(assemble(drafted([*pieces(5000, 0, 1), ("long", 1, 11)]))).compensate(1e-3)
    assert compensated.duration == pytest.approx(10, rel=0.01)
    assert "too high" in " ".join(compensated.notes)


def test_waits_with_no_records_are_noted():
    timeline = [("MPI_Sendrecv", 0, 5), ("MPI_Recv", 5, 6)]
    draft = drafted(timeline, timeline)
    draft.messages(draft.instants(0, 5.5), draft.instants(1, 6, True))
    assert "No record says what 'MPI_Sendrecv'" in " ".join(Trace(assemble(draft)).compensate(0.1).notes)


def test_overheads_by_location_and_for_calls():
    trace = Trace(assemble(drafted([("main", 0, 10), ("MPI_Comm_rank", 2, 4)], [("main", 0, 9)])))
    for overhead in ([1, 0.5], {0: 1, 1: 0.5}, pd.Series({1: 0.5, 0: 1}), np.array([1, 0.5])):
        assert trace.compensate(overhead).regions.end.tolist() == [7, 2, 8.5]
    recorded = replace(trace.events, locations=(Location(0, overhead=1, call_overhead=0.25), Location(1, overhead=2)))
    assert Trace(recorded).compensate().regions.end.tolist() == [8.5, 3.5, 7]
    assert Trace(recorded).compensate().raw.duration == 10
    for overhead, words in (
        (None, "No overhead was recorded"),
        ({0: 1}, "location 1"),
        ({5: 1}, "no location 5"),
        ([1], "1 overheads for 2 locations"),
        *((bad, "cannot be") for bad in (-1, float("nan"), float("inf"), "1us", True, [1, None])),
    ):
        with refused(words):
            trace.compensate(overhead)


@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_the_graph_agrees_with_relaxing_event_by_event(seed):
    chance = np.random.default_rng(seed)
    draft = TraceBuilder()
    for rank in range(3):
        draft.events(draft.location(Location(rank)), np.sort(chance.random(8)))
    log = assemble(draft)
    source, target = chance.integers(24, size=(2, 20))
    forward = log.time[source] < log.time[target]
    source, target = source[forward], target[forward]
    step, weight = chance.normal(size=24), chance.normal(size=len(source))
    expected = np.zeros(24)
    for event in np.argsort(log.time):
        causes = [expected[s] + w for s, t, w in zip(source, target, weight, strict=True) if t == event]
        causes += [expected[event - 1] + step[event]] * bool(event % 8)
        expected[event] = max(causes, default=log.time[event])
    graph = Graph(log, Dependencies(source, target, source, source, np.zeros(0)))
    assert graph.retimed(step, weight) == pytest.approx(expected)


def test_an_overhead_that_leaves_nothing_is_too_high():
    trace = pk.parse("process step = delay(0.01)  process main = step").simulate(trace=True).trace.compensate(1.0)
    assert trace.duration == 0 and "too high" in repr(trace)
