import random

import pytest

import pamelakit as pk
from pamelakit.builders.from_trace import drafts
from tests.helpers.examples import model, refused
from tests.helpers.planted_runs import Run, random_programs, task_farm


def simulated(text):
    return model(text).simulate(trace=True).trace


def halo(ranks, rounds, work):
    def steps(rank):
        return ("work", work(rank)), ("exchange", sorted({(rank - 1) % ranks, (rank + 1) % ranks})), ("Allreduce",)

    return Run([[step for _ in range(rounds) for step in steps(rank)] for rank in range(ranks)]).trace()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_an_irregular_run(seed):
    trace = Run(random_programs(seed, ranks=2 + seed)).trace()
    written = pk.parse(trace.to_model().source)
    assert written.simulate().time == pytest.approx(trace.duration, rel=0.03)
    assert written.bind(work_scale=0.5).simulate().time == pytest.approx(trace.replay({"work": 0.5}).duration, rel=0.05)


@pytest.mark.slow
def test_neither_rounds_nor_ranks_lengthen_the_text():
    small, large = (
        halo(ranks, rounds, lambda rank: 1 + (rank == 2)).to_model() for ranks, rounds in ((8, 5), (64, 50))
    )
    assert "seq (i = 1, 50)" in large.source
    assert len(large.source) < 1.05 * len(small.source) < 2500
    assert large.simulate().time == pytest.approx(100, rel=0.001)


def test_loops_nest_and_regions_have_scales():
    trace = simulated("""process kernel = delay(2)  process solve = delay(1) ; kernel  process output = delay(4)
        channel c
        process main = seq (i = 1, 7) { seq (j = 1, 30) { solve ; send(c) } ; output } || seq (i = 1, 210) recv(c)""")
    written = trace.to_model()
    assert "seq (i2 = 1, 29)" in written.source or "seq (i2 = 1, 30)" in written.source
    assert written.source.count("\n") < 45
    assert written.simulate().time == pytest.approx(7 * 94)
    assert written.bind(solve_scale=0.5, kernel_scale=0.5, output_scale=2).simulate().time == pytest.approx(7 * 38)


@pytest.mark.slow
def test_a_long_body_folds_too():
    chance = random.Random(1)
    body = [chance.choice([("Barrier",), ("Allreduce",), ("Scan",), ("Bcast", 1)]) for _ in range(150)]
    source = Run([body * 9] * 2).trace().to_model().source
    assert any(f"seq (i = 1, {rounds})" in source for rounds in (8, 9))
    assert source.count("\n") < 600


def test_phases_become_loops_of_their_own():
    programs = [[s for i in range(40) for s in (("work", 1 + 2 * (i // 20 == p)), ("Barrier",))] for p in range(2)]
    written = Run(programs).trace().to_model()
    assert "spread" not in written.parameters
    assert written.source.count("seq (i = 1, 20)") == 2
    assert written.simulate().time == pytest.approx(120, rel=0.001)


@pytest.mark.slow
def test_noise_is_kept_as_a_spread_and_noted():
    chance = random.Random(0)
    trace = halo(8, 100, lambda rank: chance.uniform(0, 2))
    written = trace.to_model()
    assert len(written.source) < 4000
    assert written.simulate().time == pytest.approx(trace.duration, rel=0.01)
    assert written.bind(spread=0).simulate().time < 0.7 * trace.duration
    assert written.bind(work_scale=0.5).simulate().time == pytest.approx(trace.replay({"work": 0.5}).duration, rel=0.02)
    assert "fitted to the run's duration" in written.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["wrong_order", "late_receiver", "late_scatter", "early_scan", "hybrid_contention"])
def test_the_model_has_the_run_s_problems(name):
    test = pk.ats.suite()[name]
    written = test.simulate().trace.to_model()
    assert written.simulate().time == pytest.approx(test.duration, rel=0.001)
    found = written.simulate(trace=True).trace.diagnose().findings.groupby("property").time.sum()
    for kind, time in test.expected.groupby("property").time.sum().items():
        if "hybrid" not in name or kind == "lock_contention":
            assert found[kind] == pytest.approx(time, rel=0.01)


def test_locks_that_do_not_nest(tmp_path):
    (tmp_path / "regions.csv").write_text("rank,thread,region,start,end\n0,0,a,0,4\n0,1,lock x,0,2\n0,1,b,2,7")
    (tmp_path / "locks.csv").write_text(
        "rank,thread,lock,requested,acquired,released\n0,0,x,0,0,2\n0,0,y,1,1,4\n0,1,x,0,2,5\n0,1,y,3,4,6"
    )
    assert pk.read_trace(tmp_path).to_model().simulate().time == pytest.approx(7, rel=0.03)


def test_names_stay_text(tmp_path):
    names = ["main", "seq", "delay", "a b", "a-b", "1", "é", "p", "x\nprocess main = delay(9)", "spread"]
    rows = "".join(f'0,"{name}",{i},{i + 1}\n' for i, name in enumerate(names))
    (tmp_path / "run.csv").write_text(f"rank,region,start,end\n{rows}", encoding="utf-8")
    written = pk.read_trace(tmp_path / "run.csv").to_model()
    assert len(written.parameters) == len(names)
    assert [written.bind(**{name: 2}).simulate().time for name in written.parameters] == [11] * len(names)


def test_what_cannot_be_written_is_refused(monkeypatch):
    with refused("takes no time"):
        simulated("process main = delay(0)").to_model()
    monkeypatch.setattr(drafts, "_LONGEST", 2000)
    with refused("repeats too little"):
        Run(random_programs(0)).trace().to_model()


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *(f"eztrace_{name}" for name in ("late_sender", "late_receiver", "barrier4", "balanced2", "jacobi_c")),
        *("scorep_pingpong", "scorep_stencil_32", "scorep_subcommunicators", "extrae_epoch/epoch_4proc.prv.gz"),
        *("kineto_alexnet", "kineto_two_ranks", "rocprof", "viztracer"),
    ],
)
def test_real_traces(reference, name):
    trace = pk.read_trace(reference / "data/traces" / name)
    assert trace.to_model().simulate().time == pytest.approx(trace.duration, rel=0.03)
    busiest = trace.profile().region[0]
    assert trace.replay({busiest: 1 + 1e-12}).duration == pytest.approx(trace.duration, rel=1e-9)


@pytest.mark.parametrize(
    ("workers", "size", "serving"),
    [
        (2, 8, 0),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [(7, 8, 0), (7, 10**6, 0), (7, 8, 0.006), (20, 8, 0)]
        ),
    ],
)
def test_a_task_farm_folds_into_loops(workers, size, serving):
    programs = task_farm(400, workers, size, serving)
    written = Run(programs).trace().to_model()
    assert len(written.source) < 5000
    assert written.simulate().time == pytest.approx(Run(programs).duration, rel=0.03)
    halved = [[(name, step[0] / 2) if name == "work" else (name, *step) for name, *step in each] for each in programs]
    assert written.bind(work_scale=0.5).simulate().time == pytest.approx(Run(halved).duration, rel=0.05)


@pytest.mark.slow
def test_a_farm_with_several_kinds_of_task_folds_too(tmp_path):
    def farm(factor):
        """Each task goes to the worker that is free first."""
        draw, free, now = random.Random(3), dict.fromkeys(range(1, 6), 0.0), 0.0
        regions, messages, busy = ["rank,region,start,end"], ["sender,receiver,sent,received"], set()

        def message(sender, receiver, sent, posted):
            received = max(sent, posted) + 2e-6
            regions.extend([f"{sender},MPI_Send,{sent},{sent + 1e-6}", f"{receiver},MPI_Recv,{posted},{received}"])
            messages.append(f"{sender},{receiver},{sent},{received}")
            return received

        for left in range(500, -len(free), -1):
            worker = min(free, key=free.__getitem__)
            done = free.pop(worker)
            if worker in busy:
                now, done = message(worker, 0, done, now), done + 1e-6
            if left > 0:
                start, name = message(0, worker, now, done), draw.choice(["parse", "solve", "render"])
                free[worker] = start + draw.uniform(0.005, 0.015) * (factor if name == "solve" else 1)
                regions.append(f"{worker},{name},{start},{free[worker]}")
                busy.add(worker)
                now += 1e-6
        for name, lines in (("regions", regions), ("messages", messages)):
            (tmp_path / f"{name}.csv").write_text("\n".join(lines))
        return pk.read_trace(tmp_path)

    written = farm(1).to_model()
    assert len(written.source) < 5000
    for factor in (1, 0.2, 2):
        assert written.bind(solve_scale=factor).simulate().time == pytest.approx(farm(factor).duration, rel=0.04)
