"""Compiled programs under real MPI libraries. The truth is what each program says of itself, or what it plants."""

import os
import re
import shlex
import shutil
import stat
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest

import pamelakit as pk
from pamelakit.cli import main
from pamelakit.recording.compiled import building
from pamelakit.recording.compiled.cache import cache_folder
from pamelakit.recording.compiled.linking import linked_mpi
from pamelakit.recording.delays import Delay
from pamelakit.recording.jobs import Job
from pamelakit.recording.stream import name_id
from pamelakit.screening.launching import Launcher
from pamelakit.traces.formats import slots
from tests.helpers.examples import refused
from tests.helpers.mpis import ENVIRONMENT, MPICH, OPEN_MPI, WHEEL
from tests.helpers.paths import STORED
from tests.helpers.planted_runs import assert_causal

pytestmark = pytest.mark.slow

BOTH_FAMILIES = [pytest.param(WHEEL, id="mpich"), pytest.param(OPEN_MPI, id="openmpi")]
WITH_FORTRAN = [pytest.param(MPICH, id="mpich"), pytest.param(OPEN_MPI, id="openmpi")]
INCLUDE = f"-I{pk.include_dir()}"


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return WHEEL.build("planted.c", tmp_path_factory.mktemp("planted"), INCLUDE)


@pytest.fixture
def new_cache(tmp_path, monkeypatch):
    """A cache that has the loader and no recorder."""
    loader = building.built_loader(cache_folder(), os.environ)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    shutil.copy(loader, cache_folder())
    return cache_folder()


def record(command, **options):
    return pk.record(command, timeout=300, **options)


def kinds_of_notes(trace):
    """Whether more than two ranks share cores depends on the computer, so that note is left out."""
    return [note.kind for note in trace.notes if note.kind != "shared-cores"]


def exclusive(trace):
    return trace.profile(by_location=True).set_index(["region", "location"]).exclusive


def work_by_rank(trace):
    table = trace.profile(by_location=True)
    return table[~table.region.str.startswith("MPI_")].groupby("location").exclusive.sum().tolist()


def script(folder, text):
    path = folder / "wrapper.sh"
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.mark.parametrize("mpi", BOTH_FAMILIES)
def test_every_call_is_recorded_and_the_results_do_not_change(mpi, tmp_path):
    program = mpi.build("every_call.c", tmp_path)
    command = mpi.command(4, program, tmp_path)

    def stated():
        lines = [(rank, line.split()) for rank in range(4) for line in (tmp_path / str(rank)).read_text().splitlines()]
        return [(rank, word, *map(int, numbers)) for rank, (word, *numbers) in lines]

    subprocess.run(command, check=True, timeout=300)
    truth = stated()
    for cpu_time in (False, True):
        trace = record(command, cpu_time=cpu_time)
        assert stated() == truth
        assert kinds_of_notes(trace) == ["cpu-time"] * cpu_time
        messages = trace.messages[["sender", "receiver", "tag", "bytes"]].itertuples(index=False, name=None)
        assert list(messages) == [(rank, *numbers) for rank, word, *numbers in truth if word == "message"]
        assert trace.messages.completed.notna().all()

        calls = trace.collectives.query("operation != 'other'").fillna({"bytes": 0})
        instances = calls.assign(root=calls.location.where(calls.is_root, -1)).groupby("instance")
        calls = calls.assign(members=instances.location.transform("size"), root=instances.root.transform("max"))
        found = calls[["location", "operation", "members", "root", "bytes"]].itertuples(index=False, name=None)
        assert Counter(found) == Counter(row for row in truth if row[1] not in ("message", "checksum"))
        assert_causal(trace)
        assert_causal(trace.compensate())


@pytest.mark.parametrize("mpi", WITH_FORTRAN)
def test_each_binding_of_fortran_is_recorded_once_under_its_caller(mpi, tmp_path):
    trace = record(mpi.command(2, mpi.build("bindings.f90", tmp_path)))
    assert trace.notes == ()
    assert trace.messages[["tag", "bytes"]].to_numpy().tolist() == [[1, 40], [2, 80], [3, 120]] * 2
    assert trace.collectives.bytes.tolist() == [4, 4, 8, 8, 12, 12]
    exchange = ["MPI_Irecv", "MPI_Isend", "MPI_Waitall", "MPI_Allreduce"]
    assert trace.regions.query("location == 1").region.tolist() == [
        *("main", "MPI_Init", "with_include", "MPI_Sendrecv", "MPI_Allreduce"),
        *("with_module", *exchange, "modern::with_f08", *exchange, "main", "MPI_Finalize"),
    ]


@pytest.mark.parametrize("mpi", WITH_FORTRAN)
def test_errors_reach_the_program_as_usual_and_later_calls_are_recorded(mpi, tmp_path):
    trace = record(mpi.command(2, mpi.build("errors.cpp", tmp_path)), cpu_time=True)
    assert not {"unfinished-recording", "unclosed-regions"} & set(kinds_of_notes(trace))
    assert trace.messages[["tag", "bytes"]].to_numpy().tolist() == [[2, 8], [5, 12]] * 2


def test_names_in_cpp_are_short_and_a_stripped_program_has_addresses(tmp_path):
    def functions(program):
        return record(WHEEL.command(1, program)).regions.query("depth == 0").region.tolist()

    program = WHEEL.build("names.cpp", tmp_path)
    (tmp_path / "fast").mkdir()
    methods = [f"grid::Halo::{name}" for name in ("Halo", "exchange", "operator()", "operator<")]
    assert functions(program) == ["main", *methods, "grid::Field::sum", "hidden", "main"]

    optimised = WHEEL.build("names.cpp", tmp_path / "fast", "-O2", "-fno-inline")  # Its last calls are jumps.
    assert functions(optimised) == functions(program)

    symbols = subprocess.run(["nm", program], capture_output=True, text=True, check=True).stdout
    address = int(re.search(r"(\w+) T main\n", symbols)[1], 16)
    subprocess.run(["strip", program], check=True)
    stripped = functions(program)
    assert stripped[0] == stripped[-1] == f"names+{address:#x}"
    assert len(set(stripped)) == 7


def test_marked_regions_join_the_functions_on_one_location(planted):
    trace = record(WHEEL.command(2, planted, "marked"))
    assert trace.notes == () and len(trace.locations) == 2
    regions = trace.regions.query("location == 0 and region != 'trace buffer flush'")
    assert set(zip(regions.region, regions.depth, strict=True)) == {
        *((name, 0) for name in ("main", "odd", "even", "exchange", "solve", "function barrier")),
        *((f"MPI_{name}", 1) for name in ("Init", "Iprobe", "Sendrecv", "Allreduce", "Barrier", "Finalize")),
    }
    assert (regions.region == "MPI_Iprobe").sum() == 100
    # Wall time is at least the planted CPU time, however busy the machine is.
    assert exclusive(trace)["exchange", 0] >= 0.005 and exclusive(trace)["solve", 0] >= 0.03
    assert (trace.locations.call_overhead > 0).all()
    assert trace.compensate().duration < trace.duration


def test_cpu_time_gives_the_work_of_many_more_ranks_than_cores(planted, tmp_path):
    trace = record(WHEEL.command(16, planted), output=tmp_path / "run", cpu_time=True)
    assert trace.events.cpu_time and repr(trace).startswith("<Idealised trace")
    assert exclusive(trace)["solve"].tolist() == pytest.approx([0.03] + [0.01] * 15, rel=0.1)
    assert exclusive(trace)["halo"].tolist() == pytest.approx([0.005] * 16, rel=0.1)
    assert trace.duration == pytest.approx(5 * 0.007 + 0.001, rel=0.15)
    assert_causal(trace)

    diagnosis = trace.diagnose()
    assert "at MPI_Allreduce, for `solve` on rank 0" in diagnosis.summary
    assert diagnosis.efficiency.dropna().index.tolist() == ["load_balance", "serialization"]
    assert trace.replay({("solve", 0): 0.5}).duration == pytest.approx(trace.duration - 0.015, rel=0.1)
    assert trace.replay(machine="archer2").duration > trace.duration

    trace.write(tmp_path / "run.json")
    for source in (tmp_path / "run", tmp_path / "run.json"):
        assert pk.read_trace(source).events.cpu_time
        with refused("no measured run time"):
            pk.read_measurements([source])
    assert any("not measured run times" in note for note in trace.to_model().notes)


def on_one_core(*words):
    return ["taskset", "--cpu-list", min(os.sched_getaffinity(0)), *WHEEL.command(2, *words)]


def test_the_wall_times_of_ranks_that_share_a_core_are_no_run_times(planted, tmp_path):
    trace = record(on_one_core(planted), output=tmp_path / "run")
    assert repr(trace).startswith("<Time-shared trace") and "2 ranks took turns on 1 core," in trace.notes[0]
    diagnosis = trace.compensate().diagnose()
    assert diagnosis.verdict == "can't tell" and diagnosis.efficiency.isna().all()
    assert trace.notes[0] in trace.to_model().notes

    trace.write(tmp_path / "run.json")
    for source in (tmp_path / "run", tmp_path / "run.json"):
        for read in (pk.read_measurements, pk.read_study):
            with refused("took turns on too few cores"):
                read([source])


@pytest.mark.parametrize(("work", "title"), [("time.sleep(0.2)", "Measured"), ("sum(range(3_000_000))", "Time-shared")])
def test_ranks_may_share_a_core_if_they_mostly_sleep(work, title):
    program = f"import time; from mpi4py import MPI; {work}; MPI.COMM_WORLD.Barrier()"
    assert record(on_one_core(sys.executable, "-c", program)).events.title == title


def test_a_loop_of_polls_is_waiting_and_work_between_polls_is_work(planted):
    trace = record(WHEEL.command(2, planted, "poll"), cpu_time=True)
    assert work_by_rank(trace) == pytest.approx([0.201, 0.011], abs=0.003)
    assert trace.diagnose().findings.query("property == 'late_sender'").time.sum() == pytest.approx(0.19, rel=0.05)

    measured = record(WHEEL.command(2, planted, "poll"))
    assert len(measured.regions) < 20_000  # A region for each poll would make about a million.
    late = measured.diagnose(0).findings.query("property == 'late_sender' and location == 1")
    assert {"MPI_Recv", "MPI_Test"} <= set(late.region)


def test_cpu_time_of_mpi4py():
    program = """
        import time
        from mpi4py import MPI
        import pamelakit as pk

        world = MPI.COMM_WORLD
        world.Barrier()
        for nap in (0, 1e-4):
            with pk.region("step"):
                end = time.thread_time() + (0.05 if world.rank == 0 else 0.01)
                while time.thread_time() < end:
                    pass
                request = world.Ibarrier()
                while not request.Test():
                    if nap:
                        time.sleep(nap)
                world.sendrecv(b"", (world.rank + 1) % 3)
    """
    trace = record(WHEEL.command(3, sys.executable, "-c", dedent(program)), cpu_time=True)
    assert exclusive(trace)["step"].tolist() == pytest.approx([0.1, 0.02, 0.02], abs=0.005)
    assert len(trace.messages) == 6 and trace.collectives.instance.nunique() == 3


def test_cpu_time_refuses_work_in_further_threads(planted):
    with refused("Extra threads used"):
        record(WHEEL.command(1, planted, "threads"), cpu_time=True)


@pytest.mark.parametrize("mpi", BOTH_FAMILIES)
def test_an_extension_and_mpi4py_share_communicators_and_nothing_is_recorded_twice(mpi, tmp_path, monkeypatch):
    extension = mpi.build("planted.c", tmp_path, INCLUDE, "-shared", "-fPIC")
    if mpi is OPEN_MPI:  # It lacks MPI 4, which mpi4py must still be able to tell.
        monkeypatch.setenv("MPI4PY_MPIABI", "openmpi")
    program = f"""
        import ctypes
        from mpi4py import MPI

        extension = ctypes.CDLL({str(extension)!r})
        from_python = MPI.COMM_WORLD.Split(0)
        from_c = MPI.Comm.f2py(extension.copy_in_c(from_python.py2f()))
        for comm in (from_python, from_c):
            if comm.rank == 0:
                extension.send_from_c(comm.py2f())
                comm.Send(bytearray(5), 1, 7)
            else:
                comm.Recv(bytearray(24), 0)
                comm.Recv(bytearray(24), 0)
    """
    trace = record(mpi.command(2, sys.executable, "-c", dedent(program)))
    assert trace.notes == () and len(trace.locations) == 2
    assert trace.messages.bytes.tolist() == [24, 5, 24, 5]
    assert trace.messages.communicator.nunique() == 2
    calls = trace.profile().set_index("region").calls.drop("trace buffer flush", errors="ignore").to_dict()
    of_mpi = {"MPI_Init": 2, "MPI_Comm_split": 2, "MPI_Comm_dup": 2, "MPI_Send": 4, "MPI_Recv": 4}
    assert calls == {**of_mpi, "copy_in_c": 2, "send_from_c": 2}


def test_a_crash_leaves_a_trace(tmp_path):
    program = OPEN_MPI.build("planted.c", tmp_path, INCLUDE)  # MPICH would leave its shared memory behind.
    trace = record(OPEN_MPI.command(2, program, "crash"))
    assert "incomplete" in trace.notes[0] and len(trace.messages) == 6


def test_ranks_behind_a_script_have_the_recorder_built_once(planted, tmp_path, new_cache, monkeypatch):
    log = tmp_path / "builds"
    compiler = script(new_cache.parents[1], f'echo "$@" >> "{log}"; exec "{WHEEL.compiler()}" "$@"')
    monkeypatch.setenv("MPICC", str(compiler))
    trace = record([script(tmp_path, f"exec {shlex.join(WHEEL.command(3, str(planted)))}")])
    assert kinds_of_notes(trace) == [] and len(trace.messages) == 15
    assert log.read_text().count("calls.c") == 1
    for path in (new_cache.parent, new_cache, *new_cache.glob("recorder-*.so")):
        assert stat.S_IMODE(path.stat().st_mode) == 0o700


def test_another_mpi_s_compiler_is_refused_before_any_work(planted, tmp_path, new_cache, monkeypatch):
    monkeypatch.setenv("MPICC", OPEN_MPI.compiler())
    ran = tmp_path / "ran"
    with refused("no mpicc was found for that MPI: " + OPEN_MPI.compiler() + " is for"):
        record([script(tmp_path, f'touch "{ran}"'), planted])
    assert not ran.exists()
    with refused("no mpicc was found for that MPI"):
        record(WHEEL.command(1, script(tmp_path, f'"{planted}" && touch "{ran}"')), output=tmp_path / "run")
    assert not ran.exists() and not any((tmp_path / "run").iterdir())

    # mpi4py needs no compiler, so only an extension's calls are missed.
    extension = WHEEL.build("planted.c", tmp_path, INCLUDE, "-shared", "-fPIC")
    start = "import ctypes; from mpi4py import MPI; MPI.COMM_WORLD.Barrier()"
    assert record(WHEEL.command(1, sys.executable, "-c", start)).notes == ()
    trace = record(WHEEL.command(1, sys.executable, "-c", f"{start}; ctypes.CDLL({str(extension)!r}).barrier()"))
    assert "The MPI calls of compiled code are missing" in trace.notes[0]


def test_another_mpi_s_launcher_is_refused(tmp_path):
    program = OPEN_MPI.build("planted.c", tmp_path, INCLUDE)
    on_loopback = OPEN_MPI.launcher[: OPEN_MPI.launcher.index("mpiexec.openmpi")]
    with refused("belongs to another MPI"):
        record([*on_loopback, *WHEEL.command(2, program)])


def test_a_static_program_is_refused(tmp_path):
    """Linking all of MPI statically takes long, so this program has only the part that gives it away."""
    archive = next(Path("/usr/lib").glob("*/libmpich.a"), None) or pytest.skip("libmpich.a is missing")
    source = tmp_path / "static.c"
    source.write_text("int MPI_Comm_rank(); int main() { return MPI_Comm_rank(); }")
    options = ["-s", "-no-pie", "-Wl,--unresolved-symbols=ignore-all"]
    subprocess.run(["gcc", source, archive, *options, "-o", tmp_path / "static"], check=True)
    with refused("linked with MPI statically"):
        record(WHEEL.command(2, tmp_path / "static"))


def test_a_cache_that_others_can_write_in_is_not_used(planted, new_cache):
    new_cache.chmod(0o777)
    with refused("Other users can write"):
        record(WHEEL.command(1, planted))


def test_builds_at_the_same_time_leave_one_whole_library(planted, new_cache, tmp_path):
    """The compiler here writes its output in two halves, with a pause between them."""
    halves = 'while [ "$1" != -o ]; do shift; done; printf first > "$2"; sleep 0.2; printf second >> "$2"'
    target = building.recorder_path(new_cache, linked_mpi(planted, os.environ)[1])
    with ThreadPoolExecutor(4) as pool:
        words = [str(script(tmp_path, halves))]
        builds = [pool.submit(building._build, target, words, os.environ) for _ in range(4)]
        while not all(build.done() for build in builds):
            assert not target.exists() or target.read_text() == "firstsecond"
            subprocess.run(["sleep", "0.02"], check=True)
    assert [build.result() for build in builds] == [None] * 4
    assert sorted(path.name for path in new_cache.iterdir()) == ["loader.so", target.name]


def test_a_screening_delays_the_calling_functions_unless_regions_are_marked(planted):
    launcher = Launcher(300)
    job = Job({}, list(map(str, WHEEL.command(2, planted))), {})
    names = ["solve", "function barrier", "absent"]
    plan = [Delay(factor, slots.ENTER, name_id(name), picoseconds=10**9) for factor, name in enumerate(names)]
    assert launcher.delayed(job, True, plan, 2).injected == pytest.approx([0.01, 0.002, 0], abs=3e-4)
    visits = Counter(pk.Trace(launcher._recorded(job)[0]).regions.region)
    assert (visits["solve"], visits["function barrier"]) == (10, 2)

    marked = Job({"marks": 1}, [*job.words, "marked"], {})
    assert launcher.delayed(marked, True, plan, 2).injected == [0, 0, 0]
    assert "solve" not in launcher._recorded(marked)[0].names


def test_cpu_time_is_true_or_false():
    with refused("cpu_time cannot be 'no'"):
        record(["true"], cpu_time="no")


def test_the_command_takes_cpu_time(planted, tmp_path, capsys):
    assert main(["record", "--cpu-time", "-o", str(tmp_path / "run"), "--", *WHEEL.command(2, str(planted))]) == 0
    assert "Idealised trace" in capsys.readouterr().err


def test_a_recording_of_version_2_opens(tmp_path):
    trace = pk.read_trace(STORED / "recording-2")
    assert trace.events.cpu_time and np.array_equal(trace.matrix(), [[0, 4000], [4000, 0]])
    assert exclusive(trace)["solve"].tolist() == pytest.approx([0.03, 0.01], rel=0.02)

    for path in [*(STORED / "recording-2").glob("*.pkt"), *(STORED / "recording-1").glob("*.pkt")]:
        shutil.copy(path, tmp_path / f"{path.parent.name}-{path.name}")
    with refused("others have wall times"):
        pk.read_trace(tmp_path)
