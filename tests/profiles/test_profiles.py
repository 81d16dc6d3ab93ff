"""Metrics, patterns and models, on CUBE files whose contents are planted, and on a real one."""

import csv
import io
import json

import numpy as np
import pytest
from matplotlib.figure import Figure

import pamelakit as pk
from pamelakit.cli import main
from tests.helpers.paths import ROOT
from tests.helpers.profile_files import report, write_cube


@pytest.fixture
def cube(tmp_path):
    return lambda *contents, **more: pk.read_profile(write_cube(tmp_path / "profile.cubex", *contents, **more))


@pytest.fixture
def solver(cube):
    """Two ranks. On `bus` they get 24 GB/s and 40 Gflop/s, so triad is at 90% of one and dgemm at 50% of the other."""
    times = {"main": [0, 0], "triad": [1, 1], "dgemm": [2, 2]}
    flops, lines = {"triad": [1e9, 1e9], "dgemm": [20e9, 20e9]}, {"triad": [1.08e8] * 2, "dgemm": [1e7] * 2}
    return cube(times, PAPI_FP_OPS=flops, LINES=lines).define(bytes="100 * LINES")


def faults(profile, *machine, **setting):
    patterns = profile.patterns(*machine, **setting)
    return list(patterns["pattern"][patterns["found"]])


def test_a_real_profile_has_the_times_that_an_independent_reader_found(reference):
    truth = json.loads((reference / "data/truth.json").read_text())["profiles/kripke_p8.cubex"]
    profile = pk.read_profile(reference / "data/profiles/kripke_p8.cubex")
    root = profile.regions.set_index("region").loc[truth["root"]]
    assert [root["inclusive"], profile.metrics["time"]] == pytest.approx([truth["root_inclusive_time_sum_s"]] * 2)
    assert profile.metrics["elapsed"] == pytest.approx(truth["root_inclusive_time_max_s"])
    assert profile.by_location["location"].nunique() == truth["locations"]
    assert profile.regions.set_index("region")["calls"]["LTimes"] == 8000
    assert faults(profile) == []
    assert profile.metrics[["ipc", "bytes"]].isna().all()


@pytest.mark.parametrize(
    ("times", "threads", "expected"),
    [
        ({"solve": [9, 9], "MPI_Allreduce": [1, 1], "MPI_Init": [9, 9]}, 1, []),
        ({"solve": [6, 6], "MPI_Allreduce": [4, 4]}, 1, ["communication_overhead"]),
        ({"solve": [10, 7], "MPI_Barrier": [0, 3]}, 1, ["load_imbalance"]),
        ({"first": [6, 4], "second": [4, 6]}, 1, ["load_imbalance"]),
        ({"solve": [5, 5], "!$omp critical @a.c:3": [5, 5]}, 2, ["serial_or_waiting"]),
        ({"solve": [9.9, 9.9], "!$omp implicit barrier @a.c:9": [0.1, 0.1]}, 2, []),
    ],
)
def test_planted_faults_are_named_and_no_others(cube, times, threads, expected):
    assert faults(cube({"main": [0, 0]} | times, threads)) == expected


def test_more_threads_than_cores_and_fewer(cube):
    profile = cube({"main": [1] * 4}, 2)
    assert [faults(profile, cores=cores) for cores in (2, 4, 8)] == [["oversubscription"], [], ["serial_or_waiting"]]


@pytest.mark.parametrize(
    ("cpu_time", "switches", "cores", "expected"),
    [
        (3900, 40, 4, []),
        (3900, 1200, 4, ["oversubscription"]),
        (990, 4, None, ["serial_or_waiting"]),
        (990, 4, 1, []),
        (1500, 9000, 4, ["serial_or_waiting"]),
    ],
)
def test_patterns_from_perf_s_software_counters(tmp_path, cpu_time, switches, cores, expected):
    rows = [f"{cpu_time}.00,msec,task-clock", f"{switches},,cs", "1000000000,ns,duration_time"]
    (tmp_path / "perf").write_text("".join(f"{row},1,100.00,,\n" for row in rows))
    assert faults(pk.read_profile(tmp_path / "perf"), cores=cores) == expected


def test_saturation_is_judged_against_the_machine(solver):
    def verdict(*machine):
        return solver.patterns(*machine).set_index("pattern").loc["bandwidth_saturation"]

    assert verdict("bus")["found"]
    assert "'triad' moves 21.6 GB/s, 90% of the 24 GB/s" in verdict("bus")["evidence"]
    assert not verdict("vector")["found"]
    assert verdict().isna()["found"] and "machine=" in verdict()["remedy"]
    assert verdict(pk.load("bus").bind(memory_bandwidth=1e9)).isna()["found"]
    assert "assumed" in verdict("archer2")["evidence"]


def test_a_formula_is_a_ratio_of_totals_and_a_missing_counter_spreads(solver):
    profile = solver.define(mega="flops / elapsed / 1MB", twice="2 * mega", cpi="cycles / 2", odd="1 / (flops - 2e9)")
    assert profile.metrics[["mega", "twice"]].tolist() == [14_000, 28_000]
    assert profile.regions.set_index("region")["mega"][["triad", "dgemm"]].tolist() == [2000, 20_000]
    assert profile.regions["cpi"].isna().all()
    assert profile.regions["odd"].isna().tolist() == [False, True, False]
    assert solver.define(x="if (flops > 0) 7 div 2 else cycles").metrics["x"] == 3
    assert "mega" not in solver.metrics
    assert "Not measured: ipc" in repr(profile)
    assert "<td>poor_locality</td><td>can&#x27;t tell</td>" in profile._repr_html_()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("formulas", "message"),
    [
        ({"x": "flop / 2"}, r"(?s)formula for x, line 1, column 1.*Did you mean 'flops'"),
        ({"x": "branch-misses"}, "Write _ for the -"),
        ({"x": "flops /"}, "formula ends too early"),
        ({"x": ""}, "formula ends too early"),
        ({"x": "flops ** 2"}, r"'\^'"),
        ({"x": "flops % 2"}, "mod"),
        ({"x": "uniform(0, 1)"}, "cannot have loops, random values"),
        ({"x": "1 process main = delay(1)"}, "declarations"),
        ({"x": "(" * 500 + "1" + ")" * 500}, "nested"),
        ({"x": None}, "must be a number"),
        ({"ipc": "1"}, "is taken"),
        ({"a b": "1"}, "not a name"),
        ({"flops": 5}, "by region"),
        ({"flops": {"triads": 5}}, "Did you mean 'triad'"),
        ({"flops": "-time"}, "negative"),
    ],
)
def test_a_bad_formula_is_explained(solver, formulas, message):
    with pytest.raises(pk.PamelaError, match=message):
        solver.define(**formulas)


@pytest.mark.slow
def test_the_model_takes_the_roofline_s_time_on_every_machine(solver):
    model = solver.to_model()
    assert model.on("bus").reduce().time() == pytest.approx(21.6e9 / 24e9 + 40e9 / 40e9)
    assert model.on("bus").reduce().time(P=8) == pytest.approx(21.6e9 / 50e9 + 40e9 / 160e9)
    for machine in pk.library.machines():
        assert model.on(machine).simulate().time >= 0.999 * model.on(machine).reduce().time() > 0


@pytest.mark.slow
def test_the_roofline_has_the_machine_s_limits_and_the_regions_rates(solver):
    axes = solver.roofline("bus", Figure().add_subplot(), cores=8)
    roof, dgemm, triad = (line.get_xydata() for line in axes.lines)
    assert roof[:, 1] == pytest.approx(np.minimum(50 * roof[:, 0], 160))
    assert [*dgemm[0], *triad[0]] == pytest.approx([20, 20, 2 / 21.6, 2])
    assert solver.roofline(list(pk.library.machines()[-6:])).png().startswith(b"\x89PNG")
    with pytest.raises(pk.PamelaError, match="has no flops"):
        solver.define(flops="cycles").roofline("bus")
    with pytest.raises(pk.PamelaError, match="whole number"):
        solver.roofline("bus", cores=0)


@pytest.mark.slow
def test_a_calibrated_machine_has_a_roof(solver, reference):
    machine = pk.calibrate(*sorted((reference / "data/machines/cirrus").iterdir()), cores=36)
    roof = solver.roofline(machine, cores=36).axes[0].lines[0].get_xydata()
    limits = [float(machine.parameters[name].setting) / 1e9 for name in ("memory_bandwidth", "flop_rate")]
    assert [roof[0, 1] / roof[0, 0], roof[-1, 1] / 36] == pytest.approx(limits)


@pytest.mark.slow
def test_a_region_s_name_stays_text(cube, tmp_path, capsys):
    names = ["=<script>$\\frac$", "x\nprocess main = delay(9)", "_x process main delay 9"]
    work = {name: [2e10] for name in names}
    profile = cube({"main": [0]} | {name: [1] for name in names}, PAPI_FP_OPS=work).define(bytes="flops / 100")
    assert "<script>" not in profile._repr_html_()
    assert profile.to_model().on("bus").reduce().time() == pytest.approx(3)
    assert profile.plot().png() and profile.roofline("bus").png()
    assert main(["profile", str(tmp_path), "--csv"]) == 0
    assert list(csv.reader(io.StringIO(capsys.readouterr().out)))[1][0] == "'" + names[0]


def test_a_cube_file_that_is_cut_is_refused(tmp_path):
    data = write_cube(tmp_path / "whole.cubex", {"main": [1] * 200}, PAPI_FP_OPS={"main": [1] * 200}).read_bytes()
    for size in (600, data.index(b"0.data"), data.index(b"1.index"), data.index(b"1.data") + 900):
        (tmp_path / "cut.cubex").write_bytes(data[:size])
        with pytest.raises(pk.PamelaError, match=r"truncated.*expected"):
            pk.read_profile(tmp_path / "cut.cubex")


def test_a_profile_with_no_times_can_be_given_them():
    profile = pk.read_profile(ROOT / "notebooks/studies/loops.cachegrind")
    region = profile.regions["region"][0]
    timed = profile.define(flops={region: 6e9}, time={region: 2})
    assert timed.regions["flop_rate"][0] == 3e9
    with pytest.raises(pk.PamelaError, match="is taken"):
        timed.define(time={region: 1})


def test_the_model_shares_measured_work_and_leaves_the_rest_unknown(cube):
    profile = cube({"main": [1], "solve": [2], "MPI_Wait": [4]}).define(flops={"solve": 6e9}, bytes=0)
    model = profile.to_model()
    assert list(model.parameters) == ["P", "flops_per_second"]
    machine = pk.parse("process compute(p, flops, bytes) = delay(flops / 1e9)")
    assert model.on(machine).reduce().time(P=2, flops_per_second=4e9) == pytest.approx((6 + 1 * 4) / 2)
    assert any("left out, which took 4 s in all: 'MPI_Wait'" in note for note in model.notes)


def test_notes_are_ranked_and_go_with_what_they_are_about(tmp_path):
    rows = [" <not supported> branches", " 900 cache-misses  (50.00%)", " 80 fp_arith_inst_retired.scalar_double"]
    (tmp_path / "perf").write_text(report(*rows))
    profile = pk.read_profile(tmp_path / "perf")
    assert [note.kind for note in profile.notes] == ["partial-flops", "multiplexed", "estimated-bytes", "not-measured"]
    assert "estimated-bytes" not in [note.kind for note in profile.define(bytes=1e6).notes]
    assert [note in profile.to_model().source for note in profile.notes] == [True, True, False, False]
