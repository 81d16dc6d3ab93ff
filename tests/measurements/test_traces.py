import json
import shutil
import sys
import warnings
from dataclasses import replace

import pytest

import pamelakit as pk
from pamelakit.api.trace import Trace
from tests.helpers.examples import refused

MODEL = """
    numeric parameter P  numeric parameter serial  numeric parameter work
    process start = delay(serial)
    process inner = delay(work / P / 4)
    process solve = inner ; delay(3 * work / P / 4)
    process main = start ; par (p = 1, P) solve"""


def traces(*sizes):
    return [pk.parse(MODEL).bind(P=P, serial=1, work=8).simulate(trace=True).trace for P in sizes]


@pytest.mark.slow
def test_traces_give_run_and_region_times_that_a_model_fits():
    runs = pk.read_measurements(traces(4, 1, 2, 8))
    assert runs[["P", "time", "time: solve", "time: start"]].to_numpy().tolist() == [
        [P, 1 + 8 / P, 8 / P, 1 / P] for P in (1, 2, 4, 8)
    ]
    for measured in (runs, traces(1, 2, 4)):
        assert pk.parse(MODEL).fit(measured).values == pytest.approx({"serial": 1, "work": 8})
    assert pk.discover(runs).predict(P=[16]).time[0] == pytest.approx(1.5, rel=0.02)
    solve = pk.read_measurements(traces(1, 2), {"solve": "time", "P": "cores"}, metric="exclusive")
    assert solve[["cores", "time", "time: whole run"]].to_numpy().tolist() == [[1, 6, 9], [2, 3, 5]]
    with refused("Did you mean 'solve'"):
        pk.read_measurements(traces(1), {"solver": "time"})


def test_folders_lists_and_patterns(tmp_path):
    for trace, P in zip(traces(1, 2), (1, 2), strict=True):
        trace.write(tmp_path / f"blocks_{P}.json")
        (folder := tmp_path / "by rank" / f"run{P}").mkdir(parents=True)
        for rank, regions in trace.regions.groupby("location"):
            regions.to_csv(folder / f"out.{rank}.csv", index=False)
    files, folders = sorted(tmp_path.glob("*.json")), sorted(tmp_path.glob("*/run*"))
    for source in (
        tmp_path,
        files,
        tmp_path / "*.json",
        tmp_path / "by rank",
        folders,
        [list(f.iterdir()) for f in folders],
    ):
        assert pk.read_measurements(source)[["P", "time"]].to_numpy().tolist() == [[1, 9], [2, 5]]
    assert pk.read_measurements(files[1]).time.tolist() == [5]


def test_threads_count_where_ranks_do_not_vary(tmp_path):
    for threads in (1, 3):
        rows = "".join(f"0,{thread},work,0,{6 / threads}\n" for thread in range(threads))
        (tmp_path / f"{threads}.csv").write_text("rank,thread,region,start,end\n" + rows)
    assert pk.read_measurements(tmp_path).to_numpy().tolist() == [[1, 6, 6], [3, 2, 2]]


def test_doubt_is_not_lost(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.json").write_text('[{"ph": "X", "name": "w", "ts": 0, "dur": 5},')
    with refused("ranks of one run, or a run each"):
        pk.read_measurements(tmp_path)
    with refused("only a part of a run. a.json is truncated"):
        pk.read_measurements([tmp_path])
    with pytest.warns(UserWarning, match="truncated"):
        assert pk.read_measurements([tmp_path], window="whole").P.tolist() == [2]
    with refused("list of traces is empty"):
        pk.read_measurements([])


def mpi_run(path, ranks=(0, 1), work=2.0):
    """MPI starts until 5 s. Then come 1 s of reading, the work, which is less on later ranks, and 3 s of shut-down."""
    lines = ["rank,region,start,end"]
    for rank in ranks:
        done = 6 + work / (1 + rank)
        visits = [("MPI_Init", rank, 5), ("read", 5, 6), ("solve", 6, done), ("MPI_Finalize", done, 9 + work)]
        lines += [f"{rank},{name},{start},{end}" for name, start, end in visits]
    path.parent.mkdir(exist_ok=True)
    path.write_text("\n".join(lines) + "\n")
    return path


@pytest.mark.parametrize(
    ("window", "time", "regions"),
    [
        (None, 3, {"solve": 1.5, "read": 1}),
        ("whole", 11, {"MPI_Init": 4.5, "MPI_Finalize": 3.5, "solve": 1.5, "read": 1}),
        ("solve", 2, {"solve": 1.5, "MPI_Finalize": 0.5}),
        ((5.5, 7), 1.5, {"solve": 1, "read": 0.5}),
        ((9, None), 2, {"MPI_Finalize": 2}),
    ],
)
def test_the_window_of_a_run(tmp_path, window, time, regions):
    runs = pk.read_measurements([mpi_run(tmp_path / "run.csv")], window=window)
    assert runs.iloc[0].to_dict() == {"P": 2, "time": time} | {f"time: {name}": x for name, x in regions.items()}


@pytest.mark.parametrize(
    ("window", "message"), [("solver", "Did you mean 'solve'"), ((20, 30), "covers none"), (3, "cannot be 3")]
)
def test_a_window_that_is_none(tmp_path, window, message):
    with refused(message):
        pk.read_measurements([mpi_run(tmp_path / "run.csv")], window=window)


def test_recorded_overhead_and_flushes_are_left_out(tmp_path):
    rows = "".join(f"0,step,{i},{i + 0.5}\n" for i in range(10))
    (tmp_path / "steps.csv").write_text("rank,region,start,end\n" + rows)
    log = pk.read_trace(tmp_path / "steps.csv").events
    trace = Trace(replace(log, locations=(log.locations[0]._replace(overhead=0.1),)))
    for given in (trace, trace.compensate()):
        assert pk.read_measurements(given).time[0] == pytest.approx(19 * 0.4)
    assert pk.read_measurements(trace, window=(2, 7)).time[0] == pytest.approx(10 * 0.4)
    assert pk.read_measurements(trace, window="whole").time[0] == 9.5
    (tmp_path / "flush.csv").write_text("rank,region,start,end\n0,work,0,5\n0,trace buffer flush,1,3\n")
    assert pk.read_measurements([tmp_path / "flush.csv"]).time[0] == 3


def test_a_real_trace_is_not_timed_by_its_start_up(reference):
    assert pk.read_measurements(reference / "data/traces/scorep_stencil_32").time[0] == pytest.approx(0.0035, rel=0.01)
    with refused("Only 2 of 128 ranks"):
        pk.read_measurements(reference / "data/traces/kineto_two_ranks")


def test_one_trace_by_several_paths_is_one_run(tmp_path):
    file = mpi_run(tmp_path / "a" / "run.csv")
    (tmp_path / "link").symlink_to(file.parent)
    paths = [file, file.parent, tmp_path / "link", shutil.copy(file, tmp_path / "copy.csv"), pk.read_trace(file)]
    repeat = mpi_run(tmp_path / "b" / "run.csv", work=2.5)
    assert sorted(pk.read_measurements([*paths, repeat]).time) == [3, 3.5]


def test_one_rank_s_file_is_no_run(tmp_path):
    for run, work in ((1, 2.0), (2, 4.0)):
        files = [mpi_run(tmp_path / f"run{run}.{rank}.csv", [rank], work) for rank in (0, 1)]
    for source in (tmp_path, tmp_path / "*.csv"):
        assert pk.read_measurements(source)[["P", "time"]].to_numpy().tolist() == [[2, 3], [2, 5]]
    with pytest.raises(pk.PamelaError, match="only a part of a run") as caught:
        pk.read_measurements(files[:1])
    assert repr(list(map(str, files))) in caught.value.remedy
    assert pk.read_measurements(files)[["P", "time"]].to_numpy().tolist() == [[2, 5]]
    alone = mpi_run(tmp_path / "alone" / "out.csv", [3])
    with refused("only rank 3"):
        pk.read_measurements([alone])
    with pytest.warns(UserWarning, match="left out"):
        assert pk.read_measurements([alone, *files], failed="skip").P.tolist() == [2]


def test_files_that_are_named_for_ranks_are_one_run(tmp_path):
    for rank in (0, 1):
        (tmp_path / f"rank{rank}.json").write_text(json.dumps([{"ph": "X", "name": "w", "ts": 0, "dur": 5 + rank}]))
    assert pk.read_measurements(tmp_path).P.tolist() == [2]
    with refused("only a part"):
        pk.read_measurements(tmp_path / "rank0.json")


def test_a_recording_of_a_program_that_failed_is_no_run():
    program = "import pamelakit as pk\nwith pk.region('work'): pass\nraise SystemExit(3)"
    with warnings.catch_warnings(action="ignore"):
        trace = pk.record([sys.executable, "-c", program])
    for window in (None, "whole"):
        with refused("exited with status 3"):
            pk.read_measurements(trace, window=window)


@pytest.mark.parametrize(
    ("start", "end"),
    [
        ("MPI_Session_init", "MPI_Session_finalize"),
        ("mpi_session_init_", "mpi_session_finalize_"),
        ("shmem_init", "shmem_finalize"),
        ("void shmem_init(void) C", "void shmem_finalize(void) C"),
        ("int MPI_Init(int *, char ***) C", "int MPI_Finalize() C"),
    ],
)
def test_start_up_is_left_out_under_any_name(tmp_path, start, end):
    session = [("MPI_Session_init", 6, 6.5), ("MPI_Session_finalize", 6.5, 7)]
    visits = [(start, 0, 5), ("read", 5, 6), *session, ("solve", 7, 8), (end, 8, 11)]
    rows = "".join(f'{rank},"{name}",{enter},{leave}\n' for rank in range(2) for name, enter, leave in visits)
    (tmp_path / "run.csv").write_text("rank,region,start,end\n" + rows)
    assert list(pk.read_measurements([tmp_path / "run.csv"])["time"]) == [3]
