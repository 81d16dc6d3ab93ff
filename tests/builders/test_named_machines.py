import re
import runpy
import shutil

import numpy as np
import pytest

import pamelakit as pk
from tests.helpers.benchmark_logs import times
from tests.helpers.paths import ROOT, STORED

SCRIPT = runpy.run_path(str(ROOT / "scripts" / "named_machines.py"))
BENCHMARK = runpy.run_path(str(ROOT / "benchmarks" / "calibration.py"))
NAMES = ["archer2", "archer", "cirrus", "isambard", "csd3-cclake-ib", "csd3-cclake-roce"]


@pytest.mark.parametrize("name", NAMES)
def test_each_is_the_cluster_with_a_source_for_every_figure(name):
    source = pk.load(name).source
    assert '\nimport "cluster"\n' in source and "\nprocess" not in source
    for figure in re.findall(r"^numeric (?:parameter )?\w+ = .*", source, re.MULTILINE):
        assert re.search("# (assumed|derived|from|fitted to)", figure)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["barrier", "broadcast", "reduce", "allreduce", "allgather", "alltoall"])
def test_collectives_start_from_nothing_and_only_rise(name):
    P, size = np.array([1, 2, 3, 23, 24, 25, 48, 100, 1000, 10**6]), np.array([[0], [8], [999], [5e4], [1e9]])
    call = "barrier(P)" if name == "barrier" else f"{name}(P, size)"
    table = times("archer", call, P=P, size=size)
    assert not table[:, 0].any()
    assert (table[:, 1:] > 0).all()
    assert all((np.diff(table, axis=axis) >= 0).all() for axis in (0, 1))
    assert pk.parse(f"numeric P = 100  numeric size = 999  process main = {call}").on("archer").simulate().time == (
        pytest.approx(table[2, 7])
    )


@pytest.mark.slow
def test_a_node_s_interface_and_memory_are_shared():
    def time(text):
        return pk.parse(f"process main = {text}").on("cluster").reduce().time()

    assert time("par (p = 1, 30) move(0, p, 1GB)") == pytest.approx(30 * 2 / 200)
    assert time("vector(0, 1e6, 1, -8)") == time("vector(0, 1e6, 1, 8)")
    assert time("par (p = 0, 31) move(p, p + 32, 12GB)") == pytest.approx(32, rel=1e-3)
    assert time("par (p = 0, 31) compute(p, 0, 200GB)") == pytest.approx(32)
    assert time("alltoall(64, 12GB)") > 32 * 32


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_each_is_what_its_benchmarks_give(reference, name):
    def figures(source):
        return [float(value) for value in re.findall(r"^numeric [\w ]+ = ([\d.]+)", source, re.MULTILINE)]

    def comments(source):
        """Their numbers may differ in the last digit from one computer to another."""
        return [re.sub(r"[\d. ]+", " ", comment) for comment in re.findall(r"[%#] .*", source)]

    written = SCRIPT["source"](name, reference / "data/machines")
    assert figures(written) == pytest.approx(figures(pk.load(name).source), rel=0.03)
    assert comments(written) == comments(pk.load(name).source)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "files", "call", "tolerance"),
    [
        ("archer2", "*internode*", "move(0, 128, size)", 0.15),
        ("archer2", "*PingPong_16nodes*1113*", "move(0, 1, size)", 0.15),
        ("archer2", "*Allreduce_16nodes*", "allreduce(2048, size)", 0.3),
        ("archer", "*Allreduce_64nodes*", "allreduce(1536, size)", 0.3),
        ("cirrus", "*PingPong_8nodes*", "move(0, 1, size)", 0.15),
        ("isambard", "*Alltoall_8nodes*", "alltoall(512, size)", 0.3),
        ("csd3-cclake-ib", "*latency*", "move(0, 56, size)", 0.15),
        ("csd3-cclake-roce", "*PingPong*", "move(0, 56, size)", 0.15),
    ],
)
def test_each_reproduces_its_measurements(reference, name, files, call, tolerance):
    (file,) = (reference / "data/machines" / name).glob(files)
    sizes, measured = BENCHMARK["measured"](file)
    assert np.median(np.abs(times(name, call, size=sizes) / measured - 1)) < tolerance


@pytest.mark.slow
def test_anonymous_files_predict_the_node_counts_that_are_held_back(reference, tmp_path):
    folder = reference / "data/machines/archer2"
    for number, file in enumerate([*folder.glob("*PingPong*"), *folder.glob("*Allreduce_[12]nodes*")]):
        shutil.copy(file, tmp_path / str(number))
    with pytest.raises(pk.PamelaError, match="cores=N"):
        pk.calibrate(tmp_path)
    machine = pk.calibrate(tmp_path, cores=128)
    for files, call in (("*internode*", "move(0, 128, size)"), ("*Allreduce_16nodes*", "allreduce(2048, size)")):
        sizes, measured = BENCHMARK["measured"](next(folder.glob(files)))
        assert np.median(np.abs(times(machine, call, size=sizes) / measured - 1)) < 0.15


def test_a_program_shows_the_notes_that_bear_on_it_and_the_weightiest_first():
    def notes(call):
        return pk.parse(f"process main = {call}").on("cirrus").notes

    assert notes("compute(0, 1, 1)") == ()
    (on_messages,) = notes("move(0, 1, 8)")
    assert on_messages.startswith("The model fits ping-pong within a node poorly")
    for call in ("alltoall(8, 8)", "alltoall(8, 8, 2, 2)"):
        assert notes(call)[0].startswith("The model of alltoall misses")
        assert notes(call)[-1].startswith("Ignored rows")
        assert not any(note.startswith("The model of allgather") for note in notes(call))


def test_archer2_has_two_interfaces():
    one, two, four = times("archer2", "par (p = 1, P) move(p, p + 128, size)", P=np.array([1, 2, 4]), size=1e10)
    assert (two, four) == pytest.approx((one, 2 * one), rel=1e-4)


@pytest.mark.parametrize(
    "call", ["move(0, P, size)", "barrier(P)", "allreduce(P, size)", "allgather(P, size)", "alltoall(P, size)"]
)
def test_a_machine_that_version_1_calibrated_keeps_its_times(call):
    text = (STORED / "calibrated-1.pam").read_text(encoding="utf-8")
    as_written = pk.parse(text + "process keeps_it_from_migrating = delay(0)")
    P, size = np.array([1, 2, 100, 128, 130, 1000, 10**5]), np.array([[0], [8], [999], [5e6]])
    assert times(pk.parse(text), call, P=P, size=size) == pytest.approx(times(as_written, call, P=P, size=size), 1e-12)


def test_such_a_machine_also_knows_placement_and_groups():
    machine = pk.load(STORED / "calibrated-1.pam")
    spread = pk.parse("process main = allreduce(128, 8)").on(machine, ranks_per_node=1).reduce()
    assert spread.time() == pytest.approx(times(machine, "allreduce(128, size, 128, 1)", size=8))
    assert all(note.kind != "default-operation" for note in spread.notes)
