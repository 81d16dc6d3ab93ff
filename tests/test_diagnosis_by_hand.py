"""Traces so small that the right answer is plain, in the shapes that other tools write."""

import numpy as np
import pandas as pd
import pytest

import pamelakit as pk

HEADERS = {
    "regions": "rank region start end",
    "messages": "sender receiver sent received bytes",
    "collectives": "rank operation start end is_root",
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
    assert "collectives lie in no call" in repr(trace.diagnose())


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
