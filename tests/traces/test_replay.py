import sys
from pathlib import Path

import numpy as np
import pytest

import pamelakit as pk
from pamelakit.notes import of_kind
from pamelakit.traces.retiming.note_kinds import RetimingNote
from tests.helpers.examples import model, refused
from tests.helpers.planted_runs import Run, assert_causal, random_programs, seeds

WIRE = """
process move(from, to, bytes) = delay(1 + bytes / 1MB)
process barrier(P) = delay(P)
process broadcast(P, bytes) = delay(10)
process allreduce(P, bytes) = delay(100)
"""
REAL_RUNS = 4
PROGRAM = """
import sys, time
from mpi4py import MPI
import pamelakit as pk

comm, factor = MPI.COMM_WORLD, float(sys.argv[1])
comm.Barrier()
with pk.region("loop"):
    for step in range(6):
        with pk.region("solve"):
            time.sleep(factor * (0.09 if comm.rank == 0 else 0.02))
        with pk.region("output"):
            time.sleep(0.01 if comm.rank == 0 else 0.06)
        comm.allreduce(step)
"""


def scaled(programs, factor, ranks):
    return [
        [(name, factor * step[0]) if name == "work" and rank in ranks else (name, *step) for name, *step in program]
        for rank, program in enumerate(programs)
    ]


@pytest.mark.parametrize("seed", seeds(10))
def test_a_replay_is_the_run_with_the_region_really_changed(seed):
    programs = random_programs(seed)
    trace = Run(programs).trace()
    for scale, factor, ranks in (
        ({"work": 0.5}, 0.5, range(4)),
        ({("work", 1): 0.1}, 0.1, [1]),
        ({("work", 2): 3}, 3, [2]),
    ):
        replay = trace.replay(scale)
        assert replay.duration == pytest.approx(Run(scaled(programs, factor, ranks)).duration, rel=0.01)
        assert replay.interval[0] <= replay.duration <= replay.interval[1]
        assert_causal(replay)


@pytest.mark.parametrize("scale", [None, {}, {"work": 1}, {"work": 1 + 1e-13}])
def test_no_change_gives_the_trace_back(scale):
    trace = Run(random_programs(3)).trace()
    replay = trace.replay(scale)
    for table, columns in (("regions", ["start", "end"]), ("messages", ["sent", "received"])):
        assert np.allclose(getattr(replay, table)[columns], getattr(trace, table)[columns], 0, 1e-12)


def test_it_says_when_the_critical_path_moves():
    text = "process solve = delay(10)  process output = delay(7)  process main = seq (i = 1, 3) { solve || output }"
    trace = model(text).simulate(trace=True).trace
    replay = trace.replay({"solve": 0.5})
    assert replay.duration == 21
    assert of_kind(replay.notes, RetimingNote.NEW_CRITICAL_PATH)[0] == (
        "At a factor of about 0.7, the critical path moves to `output` on rank 1. The old path would take 15 s."
    )
    assert replay.diagnose().critical_path.region.tolist() == ["output"]
    assert trace.replay({"solve": 0.8}).notes == ("Replay changes the duration from 30 s to 24 s.",)


def test_a_region_holds_its_work_and_its_teams_but_not_its_calls():
    text = """process kernel = delay(2)  process MPI_Comm_rank = delay(1)
        process solve(n) = kernel ; MPI_Comm_rank ; par (t = 0, 2) delay(t) ; if (n > 0) solve(n - 1)
        process main = solve(1)"""
    trace = model(text).simulate(trace=True).trace
    assert trace.replay({"solve": 0.5}).duration == 2 * (1 + 1 + 1)
    assert trace.replay({"solve": 0.5, "kernel": 0.5}).duration == 2 * (0.5 + 1 + 1)
    assert trace.replay({"MPI_Comm_rank": 0}).duration == 2 * (2 + 2)


def test_a_replay_is_stored_as_one(tmp_path):
    replay = Run(random_programs(0, rounds=3)).trace().replay({"work": 0.5})
    replay.write(tmp_path / "run.json")
    assert repr(pk.read_trace(tmp_path / "run.json")) == repr(replay)
    assert repr(replay).startswith("<Replayed")
    assert len(replay.plot().axes) == 2


@pytest.mark.parametrize(
    ("programs", "duration"),
    [
        ([[("Send", 1, 1000), ("Recv", 1, 1000)] * 3, [("Recv", 0, 1000), ("Send", 0, 1000)] * 3], 6 * 1.001),
        ([[("Send", 1, 8), ("work", 5)], [("work", 2), ("Recv", 0, 8)]], 5),
        ([[("Ssend", 1, 0), ("work", 5)], [("work", 2), ("Recv", 0, 0)]], 2 + 1 + 5),
        ([[("Send", 1, 10**6)] * 4, [("Recv", 0, 10**6)] * 4], 4 * 2),
        ([[("work", rank), ("Barrier",), ("Allreduce",)] for rank in range(3)], 2 + 3 + 100),
        ([[("work", 1), ("Bcast", 0)], [("Bcast", 0), ("work", 2)], [("work", 12), ("Bcast", 0)]], 1 + 10 + 2),
    ],
)
def test_another_network_has_its_closed_form(programs, duration):
    replay = Run(programs).trace(collective_bytes=8).replay(machine=model(WIRE))
    assert replay.duration == pytest.approx(duration)
    assert_causal(replay)


def test_messages_compete_for_a_node_s_interface():
    size, cluster = 10**8, pk.load("cluster").bind(cores_per_node=4, bandwidth=1e9)
    programs = [[("Send", rank + 4, size)] * 2 for rank in range(4)] + [[("Recv", rank, size)] * 2 for rank in range(4)]
    trace = Run(programs).trace()
    assert trace.replay(machine=cluster).duration == pytest.approx(8 * size / 1e9, rel=1e-3)
    assert trace.replay(machine=cluster.bind(cores_per_node=1)).duration == pytest.approx(2 * size / 1e9, rel=1e-3)
    assert trace.replay(machine=cluster, ranks_per_node=2).duration == pytest.approx(4 * size / 1e9, rel=1e-3)
    assert any("fit on one node" in note for note in trace.replay(machine="archer2").notes)
    assert not any("fit on one node" in note for note in trace.replay(machine="archer2", ranks_per_node=1).notes)


def test_a_simulated_run_replays_as_it_simulates_on_the_other_machine():
    ring = model("process main = seq (i = 1, 3) par (p = 0, 7) { delay(p * 1ms) ; move(p, (p + 3) mod 8, 10MB) }")
    trace, other = ring.on("bus").simulate(trace=True).trace, pk.load("archer2").bind(cores_per_node=2)
    assert trace.replay(machine=other).duration == pytest.approx(ring.on(other).simulate().time)


def test_what_a_machine_lacks_keeps_its_time():
    run = Run([[("Reduce", 0), ("work", 1)]] * 2)
    replay = run.trace(collective_bytes=8).replay({"work": 2}, model(WIRE))
    assert replay.duration == pytest.approx(run.duration + 1)
    assert "The machine does not define 'reduce'" in of_kind(replay.notes, RetimingNote.KEPT_TIMES)[0]


def test_bad_changes_are_refused():
    trace = Run(random_programs(0, rounds=3)).trace()
    for scale, words in (
        ({"wrok": 0.5}, "Did you mean 'work'?"),
        ({"work": -1}, "cannot be -1"),
        ({"work": float("nan")}, "cannot be nan"),
        ({"work": "half"}, "cannot be 'half'"),
        ({("work", 9): 1}, "Location 9 never"),
        ({3: 1}, "does not name a region"),
        (0.5, "maps regions to factors"),
    ):
        with refused(words):
            trace.replay(scale)
    for machine, words in (("archer3", "Did you mean"), ("stencil", "not a machine"), (3, "not int")):
        with refused(words):
            trace.replay(machine=machine)


@pytest.mark.slow
def test_a_real_program_with_its_region_really_halved(monkeypatch):
    monkeypatch.setenv("UCX_TLS", "self,sm")
    launcher = Path(sys.executable).with_name("mpiexec.gforker")

    def loop(trace):
        return trace.regions.query("region == 'loop'").eval("end - start").max()

    runs = {1: [], 0.5: []}
    for _ in range(REAL_RUNS):
        for factor, traces in runs.items():
            traces.append(pk.record([launcher, "-n", 2, sys.executable, "-c", PROGRAM, factor]))
    # Other work on the computer only lengthens a run, so the quickest of each kind is the least disturbed.
    replay = min(runs[1], key=loop).replay({"solve": 0.5})
    assert loop(replay) == pytest.approx(min(map(loop, runs[0.5])), rel=0.1)
    assert "moves to `output` on rank 1" in of_kind(replay.notes, RetimingNote.NEW_CRITICAL_PATH)[0]


def test_score_p_s_collectives_have_the_size_of_one_buffer(reference):
    calls = pk.read_trace(reference / "data/traces/scorep_subcommunicators").collectives
    calls["members"] = calls.groupby("instance").location.transform("size")
    sizes = calls.query("operation == 'allreduce'").groupby("members").bytes.agg(["min", "max"])
    assert sizes.to_numpy().tolist() == [[4, 8192]] * 3
    assert set(calls.query("operation in ['bcast', 'reduce']").bytes) == {4}
    assert set(calls.query("operation == 'gather' and is_root").eval("bytes / members")) == {4}
