"""Traces so small that the right answer is plain, in the shapes that other tools write."""

import numpy as np
import pandas as pd
import pytest

import pamelakit as pk
from tests.helpers.planted_runs import Run

HEADERS = {
    "regions": "rank region start end",
    "messages": "sender receiver sent received bytes",
    "collectives": "rank operation start end is_root communicator instance",
}
BARRIER = [(0, "w", 0, 8), (0, "MPI_Barrier", 8, 10), (1, "w", 0, 1), (1, "MPI_Barrier", 1, 10)]
MEMBERS = [(0, "barrier", 8, 10), (1, "barrier", 1, 10)]


@pytest.fixture
def traced(tmp_path):
    def read(regions, **tables):
        for name, rows in {"regions": regions, **tables}.items():
            pd.DataFrame(rows, columns=HEADERS[name].split()[: len(rows[0])]).to_csv(
                tmp_path / f"{name}.csv", index=False
            )
        return pk.read_trace(tmp_path)

    return read


def test_a_broadcast_needs_its_root(traced):
    regions = [(rank, name.replace("Barrier", "Bcast"), *times) for rank, name, *times in BARRIER]
    rootless = traced(regions, collectives=[(0, "bcast", 8, 10), (1, "bcast", 1, 10)])
    assert rootless.diagnose().verdict == "can't tell" and "waits count as work" in repr(rootless.replay({"w": 0.5}))
    rooted = traced(regions, collectives=[(0, "bcast", 8, 10, 1.0), (1, "bcast", 1, 10, 0.0)])
    assert rooted.diagnose().findings[["property", "time"]].to_numpy().tolist() == [["late_broadcast", 7]]
    with pytest.raises(pk.PamelaError, match="is_root"):
        traced(regions, collectives=[(0, "bcast", 8, 10, "root"), (1, "bcast", 1, 10, "")])


def test_a_region_inside_an_mpi_call_is_no_work(traced):
    trace = traced([*BARRIER, (0, "progress", 8.1, 9.9), (1, "progress", 1.1, 9.9)], collectives=MEMBERS)
    assert trace.diagnose().efficiency["parallel"] == pytest.approx(0.45)
    assert trace.replay({"w": 0.5}).duration == pytest.approx(6)


@pytest.mark.parametrize(("name", "useful"), [("mpi_solve", 0.45), ("mpi_send_halo", 0.45), ("mpi_send_", 0)])
def test_a_function_of_the_program_is_no_mpi_call(traced, name, useful):
    trace = traced([(rank, name if own == "w" else own, *times) for rank, own, *times in BARRIER], collectives=MEMBERS)
    assert trace.diagnose().efficiency["parallel"] == pytest.approx(useful)


def test_a_collective_in_no_call_is_noted(traced):
    trace = traced(
        [(rank, name.replace("MPI_Barrier", "meet"), *times) for rank, name, *times in BARRIER], collectives=MEMBERS
    )
    assert "collectives is outside any MPI call" in repr(trace.diagnose())


def test_a_window_keeps_who_waited_for_whom(traced):
    diagnosis = pk.ats.imbalance_at_barrier(0.03, [0, 1, 0.5, 0.5]).simulate().trace.diagnose(end=0.02)
    assert diagnosis.waits[["location", "end", "waited_for"]].to_numpy().tolist() == [[0, 0.02, 1]]
    eager = traced(
        [(0, "w", 0, 1), (0, "MPI_Send", 1, 2), (1, "w", 0, 8), (1, "MPI_Recv", 8, 9)], messages=[(0, 1, 1, 9, 8)]
    )
    assert eager.diagnose(end=1.9).waits.empty


def test_a_window_forgets_a_late_start(traced):
    late = [(0, "w", 0, 8), (0, "MPI_Barrier", 8, 10), (1, "w", 5, 7), (1, "MPI_Barrier", 7, 10)]
    efficiency = traced(late, collectives=[(0, "barrier", 8, 10), (1, "barrier", 7, 10)]).diagnose(start=6).efficiency
    assert efficiency[["serialization", "transfer"]].tolist() == pytest.approx([1, 0.5])


def test_a_wait_for_a_lock_is_listed_once(tmp_path):
    regions = "0,0,held,0,5\n0,1,before,0,1\n0,1,pthread_mutex_lock,1,5\n0,1,held,5,10"
    (tmp_path / "regions.csv").write_text(f"rank,thread,region,start,end\n{regions}")
    (tmp_path / "locks.csv").write_text("rank,thread,lock,requested,acquired,released\n0,0,L,0,0,5\n0,1,L,1,5,10")
    assert pk.read_trace(tmp_path).diagnose().waits["property"].tolist() == ["lock_contention"]


@pytest.mark.parametrize("machine", [None, pk.parse("process move(a, b, bytes) = delay(bytes / 1e6)")])
def test_a_transfer_is_as_slow_as_its_slower_call(traced, machine):
    trace = traced([(0, "MPI_Send", 0, 10), (1, "MPI_Recv", 0, 10)], messages=[(0, 1, 0, 10, 10**7)])
    scales = [{"MPI_Send": send, "MPI_Recv": recv} for send, recv in ((2, 1), (1, 0.5), (0.5, 0.5))]
    assert [trace.replay(scale, machine).duration for scale in scales] == pytest.approx([20, 10, 5])


def test_a_model_says_where_its_means_mislead(traced):
    regions, members = [], []
    for step, uneven in enumerate(np.random.default_rng(0).uniform(0.05, 0.95, 200)):
        for rank, name, work in ((0, "a", uneven), (1, "b", 0.999)):
            regions += [(rank, name, step, step + work), (rank, "MPI_Barrier", step + work, step + 1)]
            members.append((rank, "barrier", step + work, step + 1))
    assert "At b_scale = 0.5 the model is 16% faster" in traced(regions, collectives=members).to_model().notes[0]


@pytest.mark.parametrize("finding", [(None, 0, 5.0), ("late_sender", 1.9, 1.0), ("late_sender", 1, -5.0)])
def test_a_malformed_finding_is_not_scored(finding):
    with pytest.raises(pk.PamelaError, match="A finding has no property"):
        pk.ats.scorecard(lambda trace: [finding], pk.ats.late_sender())


def test_a_root_is_named_for_all_the_members_of_a_reduction(traced):
    regions = [(0, "MPI_Reduce", 0, 10), (1, "w", 0, 8), (1, "MPI_Reduce", 8, 10)]
    diagnosis = traced(regions, collectives=[(0, "reduce", 0, 10, True), (1, "reduce", 8, 10, False)]).diagnose()
    assert diagnosis.complete
    assert diagnosis.efficiency["transfer"] == pytest.approx(0.8)


def test_each_communicator_may_number_its_own_instances(traced):
    members = [(0, 1, 2, 0), (1, 0, 2, 0), (2, 8, 10, 1), (3, 5, 10, 1)]
    trace = traced(
        [(rank, "MPI_Barrier", start, end) for rank, start, end, _ in members],
        collectives=[(rank, "barrier", start, end, False, group, 0) for rank, start, end, group in members],
    )
    assert trace.duration == 10
    assert trace.diagnose().findings[["location", "time"]].to_numpy().tolist() == [[3, 3], [1, 1]]


def test_a_matching_probe_does_not_wait_for_the_next_message(traced):
    regions = [(0, "MPI_Mprobe", 0, 4), (0, "solve", 4, 8), (0, "MPI_Recv", 8, 8)]
    regions += [(1, "setup", 0, 4), (1, "MPI_Send", 4, 4), (2, "w", 0, 1), (2, "MPI_Send", 1, 1)]
    trace = traced(regions, messages=[(1, 0, 4, 4, 8), (2, 0, 1, 8, 8)])
    assert [trace.replay({"w": factor}).duration for factor in (6, 9)] == pytest.approx([8, 9])


@pytest.mark.parametrize("name", ["lock registry", "barrier init"])
def test_the_name_of_a_lock_does_not_hide_its_waiting(traced, name):
    assert not traced([*BARRIER, (0, name, 10, 20)], collectives=MEMBERS).diagnose().complete


def test_a_window_holds_only_its_own_overhead():
    trace = Run([[("work", 10), *[("work", 0.001)] * 100, ("Barrier",)]] * 2, overhead=0.01).trace()
    assert "Tracing itself took up to 2.0" in trace.diagnose().notes[0]
    assert trace.diagnose(end=10).notes == ()


def test_calls_cost_as_much_as_other_regions_unless_the_trace_says_otherwise():
    trace = Run([[("Barrier",)] * 100] * 2, overhead=0.01).trace()
    assert "Tracing itself took up to 2.02 s" in trace.diagnose().notes[0]
