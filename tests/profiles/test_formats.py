"""Forms of each format that this computer cannot produce, written out from the tools' descriptions."""

import gzip
import json
import marshal
import random
import sys
import time

import pytest

import pamelakit as pk
from tests.helpers.likwid_output import MEM_DP, likwid
from tests.helpers.profile_files import report


@pytest.fixture
def read(tmp_path):
    def read(content, reader=pk.read_profile):
        (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
        return reader(tmp_path / "file")

    return read


PERF = report(
    "          7,000.50 msec task-clock:u              #    3.500 CPUs utilized",
    "                 0      context-switches:u        #    0.000 /sec",
    "             1,234      page-faults:u             #  176.273 /sec",
    "    20,000,000,000      cycles:u                  #    2.857 GHz                      (62.50%)",
    "    30,000,000,000      instructions:u            #    1.50  insn per cycle",
    "                                                  #    0.10  stalled cycles per insn  (37.50%)",
    "     4,000,000,000      branches:u                #  571.388 M/sec",
    "       400,000,000      branch-misses:u           #   10.00% of all branches          ( +-  7.10% )",
    "   <not supported>      L1-dcache-loads:u",
    "     <not counted>      LLC-loads:u                                                   (0.00%)",
)


@pytest.mark.parametrize("marks", [",.", ".,", " ,", "\u202f,", "\u00a0,", "’.", "'."], ids=ascii)
def test_perf_s_text_in_any_locale(read, marks):
    profile = read("step 1\n42 cells\n" + PERF.translate(str.maketrans(",.", marks)) + "7 done\n")
    metrics = profile.metrics
    assert metrics[["cpu_time", "elapsed", "page_faults_u", "ipc", "branch_miss_ratio"]].tolist() == pytest.approx(
        [7.0005, 2, 1234, 1.5, 0.1]
    )
    assert metrics[["l1_accesses", "llc_accesses", "context_switches", "memory_bandwidth"]].isna().all()
    notes = " ".join(profile.notes)
    assert all(words in notes for words in ("could not count 'L1-dcache-loads:u'", "as little as 38%", "up to 7.1%"))


@pytest.mark.parametrize(
    "text",
    [
        "1500.00,msec,task-clock,1500000000,100.00,0.750,CPUs utilized\n6000,,cycles,9,50.00,,\n",
        "1500,00,msec,task-clock,0,31%,1500000000,100,00,0,750,CPUs utilized\n6000,,cycles,1,20%,9,50,00,,\n",
        "hello, world\n1500,00;msec;task-clock;1500000000;100,00;0,750;CPUs utilized\n6000;;cycles;9;50,00;;\n",
        "1500000000\t\ttask-clock\t1500000000\t100.00\t0.750\tCPUs utilized\n6000\t\tcycles\t9\t50.00\t\t\n",
        "1500.000000,,task-clock,1,100.00\n2000000000,ns,duration_time,1,100.00\n6000,,cycles,9,50.00\n",
        "  1.000000000,700.00,msec,task-clock,7,100.00,,\n  1.000000000,6000,,cycles,9,50.00,,\n"
        "  2.000000000,800.00,msec,task-clock,8,100.00,,\n  2.000000000,<not counted>,,cycles,0,100.00,,\n",
        "a-11,1000.00,msec,task-clock,7,100.00,0.500,CPUs utilized\nb-12,500.00,msec,task-clock,7,100.00,,\n"
        "a-11,6000,,cycles,9,50.00,,\na-11,5,,cpu/event=0x3c,umask=0x1/,9,100.00,,\n",
        '{"counter-value" : "1500,000000", "unit" : "msec", "event" : "task-clock", "pcnt-running" : 100,00, '
        '"metric-value" : "0,750000", "metric-unit" : "CPUs utilized"}\n{"metric-value" : 1, "metric-unit" : "x"}\n'
        '{"counter-value" : "6000,000000", "unit" : "", "event" : "cycles", "pcnt-running" : 50,00, \n',
        '{"interval": 2E+0, "counter-value": 1.5e3, "unit": " msec ", "event": "task-clock", "metric-value": -nan}\n'
        '{"interval": 20e-1, "counter-value": "6e3", "unit": "", "event": "cycles", "pcnt-running": 5e1}\n',
        '{"counter-value": "1500.0", "unit": "msec", "event": "task-clock", "metric-value": 7.50e-1, '
        '"metric-unit": "CPUs utilized"}\n{"counter-value": 6000, "event": "cycles", "pcnt-running": 50}\n',
        "1000000000,,user_time,1,100.00\n500000000,,system_time,1,100.00\n2000000000,,duration_time,1,100.00\n"
        "6000,,cycles,9,50.00\n",
        report("  1500.000000   task-clock (msec)   #  0.750 CPUs utilized", "  6,000 cycles  # 1 GHz  [50.00%]"),
    ],
)
def test_perf_s_other_forms_give_one_result(read, text):
    profile = read(text)
    assert profile.metrics[["cpu_time", "elapsed", "cycles"]].tolist() == pytest.approx([1.5, 2, 6000])
    assert "counted 'cycles' for as little as" in " ".join(profile.notes)


def test_kinds_of_core_are_not_counted_twice(read):
    rows = ["  1,000  cpu_core/cycles/u  (75.00%)", "  2,000  cpu_atom/cycles/u  (25.00%)"]
    rows += ["  2,500  cpu_core/instructions:u/  (75.00%)", "  <not counted>  cpu_atom/instructions:u/  (0.00%)"]
    assert read(report(*rows)).metrics[["cycles", "ipc"]].tolist() == [750 + 500, 2.5]
    assert read(report(*rows, title="'system wide'")).metrics["cycles"] == 3000


def test_privilege_levels_add_up_and_unlike_ones_are_noted(read):
    assert read(report(" 30 cycles:u", " 10 cycles:k", " 80 instructions")).metrics["ipc"] == 2
    assert "different modifiers" in read(report(" 30 cycles:u", " 80 instructions")).notes[0]


def test_perf_on_each_cpu_with_flops_and_memory_controllers(read):
    rows = [f"CPU{cpu}   2,000.00 msec cpu-clock\nCPU{cpu}   {cycles} cycles" for cpu, cycles in enumerate((300, 100))]
    rows += ["CPU0  1,000 fp_arith_inst_retired.scalar_double", "CPU1  500 fp_arith_inst_retired.256b_packed_double"]
    rows += [f"CPU0  1.50 MiB uncore_imc_{n}/cas_count_{way}/" for n in (0, 1) for way in ("read", "write")]
    metrics = read(report(*rows, title="'system wide'")).metrics
    assert metrics[["flops", "memory_bandwidth", "imbalance"]].tolist() == [3000, 3 * 2**20, 0.5]
    assert metrics.isna()["cpu_utilisation"]  # an idle CPU's clock runs too


def test_appended_reports_stay_apart(read):
    profile = read(report(" 10 cycles") + report(" 30 cycles", elapsed="3.0"))
    assert profile.regions[["time", "cycles"]].to_numpy().tolist() == [[3, 30], [2, 10]]
    assert "2 reports" in profile.notes[0]


def test_callgrind_s_threads_calls_and_short_lines(read):
    def thread(number, work):
        return (
            f"part: 1\nthread: {number}\npositions: instr line\nevents: Ir Dr\n"
            f"fl=(1) a.c\nfn=(1){' (anonymous namespace)::f(int, char)' * (number == 1)}\n0x10 3 5 1\n+2 * 5\n"
            f"cfn=(2){' g' * (number == 1)}\ncalls=2 0x40 9\n* -1 {work} 4\nfn=(2)\n0x40 9 {work} 4\n"
            f"totals: {work + 10} 5\n"
        )

    profile = read("# callgrind format\ncreator: callgrind-3.24.0\npid: 7\n" + thread(1, 290) + thread(2, 90))
    assert profile.regions[["region", "instructions", "Dr", "calls"]].to_numpy().tolist() == [
        ["g", 380, 8, 4],
        ["(anonymous namespace)::f(int, char)", 20, 2, 0],
    ]
    assert profile.metrics["imbalance"] == 0.5
    assert profile.patterns().set_index("pattern")["found"]["load_imbalance"]


GPROF = """Flat profile:

Each sample counts as 0.01 seconds.
  %   cumulative   self              self     total
 time   seconds   seconds    calls   s/call   s/call  name
 60.00      3.00     3.00     1000     0.00     0.00  std::vector<int, std::allocator<int> >::at(unsigned long) const
 30.00      4.50     1.50                             main
 10.00      5.00     0.50 12345678901     0.00     0.00  operator new(unsigned long)
"""


def test_gprof_s_blank_columns_and_names_with_spaces(read):
    regions = read(GPROF).regions
    assert regions["region"][0] == "std::vector<int, std::allocator<int> >::at(unsigned long) const"
    assert regions[["time", "calls"]].fillna(-1).to_numpy().tolist() == [[3, 1000], [1.5, -1], [0.5, 12345678901]]


@pytest.mark.parametrize("separator", [",", ";", ", "])
def test_likwid_s_threads_channels_and_metrics(read, separator):
    metrics = read("the program's output\n" + likwid(**MEM_DP).replace(",", separator)).metrics
    names = ["elapsed", "ipc", "flops", "memory_bandwidth", "arithmetic_intensity", "CAS_COUNT_RD", "imbalance"]
    assert metrics[names].tolist() == pytest.approx([2, 2, 4e9, 20e9, 0.1, 100, 0.5])
    assert metrics[["CAS_COUNT_WR", "branches"]].isna().all()


def test_likwid_s_regions_and_groups_that_take_turns(read):
    flops, memory = {"metrics": MEM_DP["metrics"][:1]}, {"metrics": MEM_DP["metrics"][2:]}
    profile = read(likwid("triad", 1, **flops) + likwid("triad", 2, **memory, seconds=4) + likwid("copy", 1, **flops))
    triad, copy = (row for _, row in profile.regions.iterrows())
    assert triad[["calls", "elapsed", "flop_rate", "memory_bandwidth"]].tolist() == pytest.approx([20, 6, 2e9, 10e9])
    assert copy.isna()["bytes"] and profile.metrics.isna()["bytes"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty. Expected the output of perf stat"),
        ("P,time\n1,2\n", "not a known kind of profile. Expected"),
        (bytes(range(256)), "not a known kind of profile"),
        ("PERFILE2\0\0", "perf record"),
        (PERF[:400], "truncated|expected a count"),
        (PERF[: PERF.index("  2.000")], "expected perf's line 'seconds time elapsed'"),
        (PERF.replace("1,234 ", "1,2x4 "), "line 6: expected a count"),
        ("5,,cycles,9,100.00,,\n12", "truncated: expected line 2"),
        ("5,,cycles,9,100.00,,\nhello6,,branches,9,100.00,,\n", "line 2: expected a count"),
        ('{"counter-value" : "5", "unit" : "", "eve', "truncated"),
        (json.dumps([{"counter-value": "5", "event": "cycles"}] * 2), "one object on each line"),
        (json.dumps({"counter-value": "5", "event": "cycles"}, indent=1), "one object on each line"),
        ('{"interval": null, "counter-value": "5", "event": "cycles"}\n', "line 1: expected a count"),
        ('{"counter-value": "5", "unit": "msec.", "event": "task-clock"}\n', "unit of time for 'task-clock'"),
        ("events: Ir\nfn=(3)\n1 2\n", "line 2: expected a function that an earlier line has named"),
        ("events: Ir\nfn=f\n1 2 3\n", "line 3: expected at most 1 counts"),
        ("events: Ir\nfn=f\n1 2\nsummary: 3\n", "add up to 3"),
        (GPROF[: GPROF.index(" 10.00")], "add up to 100, not 90"),
        (GPROF[:-70], "expected a row of gprof"),
        (GPROF + "\n\t\tCall graph\n", "Index by function name"),
        (likwid(**MEM_DP)[:-40], "expected"),
        (likwid(**MEM_DP).partition("TABLE,Group 1 Metric")[0], "table of metrics"),
        (likwid().replace("1 Raw,", "1 Row,"), "line 5: expected a title"),
        (likwid() + "STRUCT,Info,3\n", "a table after"),
        ('5,,cycles,9,100.00,,\n"1,234",,branches,9,100.00,,\n', "line 2: expected a count"),
        (likwid() * 2, "several runs"),
        (gzip.compress(PERF.encode(), mtime=0)[:-20], "gzip"),
        (marshal.dumps({("a.py", 1, "f"): (1, 1, 0.5, 0.5, {})})[:-5], "truncated: expected the rest of cProfile"),
        (marshal.dumps({("a.py", 1, "f"): (1, 1, float("nan"), 0.5, {})}), "damaged"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_file_says_what_was_expected(read, content, message):
    with pytest.raises(pk.PamelaError, match=message):
        read(content)


@pytest.mark.parametrize("version", [2, 3, 4])
def test_python_3_s_versions_of_marshal_are_read(read, version):
    key = ("/src/é.py", 3, "f")
    data = {key: (1, 2**40, 0.25, 0.5, {key: (1, 1, 0.1, 0.1)}), ("/lib/é.py", 3, "f"): (1, 1, 0.125, 0.25, {key: 1})}
    regions = read(marshal.dumps(data, version)).regions
    assert regions.iloc[:, :3].to_numpy().tolist() == [["/src/é.py:3(f)", 2**40, 0.25], ["/lib/é.py:3(f)", 1, 0.125]]


def test_a_name_that_is_not_ascii_is_read_though_python_interns_it(read):
    data = {("a.py", 1, sys.intern("größe")): (1, 1, 0.25, 0.5, {})}
    assert read(marshal.dumps(data)).regions["region"].tolist() == ["a.py:1(größe)"]


def test_a_profile_with_python_2_s_strings_is_refused(read):
    data = {(b"a.py", 1, b"f"): (1, 1, 0.25, 0.5, {})}
    with pytest.raises(pk.PamelaError, match="not from Python 3"):
        read(marshal.dumps(data, 2))


def test_marshal_data_that_would_hang_or_crash_python_is_refused_quickly(read):
    shared = ((),)
    for _ in range(60):
        shared = (shared, shared, shared)
    start = time.thread_time()
    for tail in (marshal.dumps(shared), b"(\xff\xff\xff\x7f", b")\x01" * 10**5, b"\xa9\x01r\0\0\0\0", b"c" + bytes(99)):
        with pytest.raises(pk.PamelaError, match="expected"):
            read(b"{)\x03" + tail)
    assert time.thread_time() - start < 2


@pytest.mark.slow
def test_random_damage_gives_a_profile_or_our_own_error(read):
    calls = marshal.dumps(
        {(f"{n}.py", n, "f"): (1, 1, 0.5, 0.5, {("b.py", 1, "g"): (1, 1, 0.1, 0.1)}) for n in range(4)}
    )
    chance, refused = random.Random(1), 0
    for sample in [calls, PERF.encode(), GPROF.encode(), likwid("a", **MEM_DP).encode()] * 15:
        data = bytearray(sample)
        for _ in range(3):
            data[chance.randrange(len(data))] = chance.choice(b"09,.\n x-\xff\x00(")
        try:
            assert len(read(bytes(data)).patterns()) == 7
        except pk.PamelaError:
            refused += 1
    assert 0 < refused < 60


def test_a_file_that_unpacks_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("pamelakit.profiles.reading.MOST_BYTES", 10**6)
    with pytest.raises(pk.PamelaError, match="more than 1 MB"):
        read(gzip.compress(bytes(10**7), mtime=0))


def test_a_file_for_each_rank(tmp_path):
    files = [tmp_path / f"perf.{rank}" for rank in range(3)]
    for file, work in zip(files, (1000, 1000, 2000), strict=True):
        file.write_text(report(f" {work}.00 msec task-clock", " 5 cycles" * (work > 1000)))
    profile = pk.read_profile(files)
    assert profile.metrics[["elapsed", "cpu_utilisation", "imbalance"]].tolist() == [2, 2, 0.5]
    assert profile.metrics.isna()["cycles"]
    assert profile.by_location[["location", "place"]].to_numpy().tolist() == [[n, f"perf.{n}"] for n in range(3)]
    files[2].write_text(GPROF)
    with pytest.raises(pk.PamelaError, match="is from gprof"):
        pk.read_profile(files)


def test_hyperfine_2_and_google_benchmark_s_means(read):
    run = {"time_wall_clock": {"value": 0.5, "unit": "second"}, "exit_code": 0}
    results = [{"command": "a 4", "parameters": {"P": {"value": "4"}}, "measurements": [run, run]}]
    runs = read(json.dumps({"schema_version": 2, "results": results}), pk.read_measurements)
    assert runs.to_dict("list") == {"P": [4, 4], "time": [0.5, 0.5]}
    rows = [{"name": f"Fix/sort/8_{kind}", "real_time": 3, "time_unit": "ms"} for kind in ("mean", "stddev")]
    with pytest.warns(UserWarning, match="only the means"):
        runs = read(json.dumps({"context": {}, "benchmarks": rows}), pk.read_measurements)
    assert runs.to_dict("list") == {"arg1": [8], "region": ["Fix/sort"], "time": [0.003]}
    for text, message in (('{"results": [{"command": "a"', "not valid JSON"), ('{"results": [{}]}', "`command`")):
        with pytest.raises(pk.PamelaError, match=message):
            read(text, pk.read_measurements)


def likwid_group(number, event, count, metric, rate):
    raw = f"TABLE,Group {number} Raw,G,1\nEvent,Counter,HWThread 0\n{event},PMC0,{count}\n"
    return f"{raw}TABLE,Group {number} Metric,G,2\nMetric,HWThread 0\nRuntime (RDTSC) [s],1\n{metric},{rate}\n"


def test_likwid_s_precisions_add_up_and_what_it_could_not_count_is_not_zero(read):
    double = likwid_group(1, "FP_ARITH_INST_RETIRED_SCALAR_DOUBLE", 2e9, "DP [MFLOP/s]", 2000)
    single = likwid_group(2, "FP_ARITH_INST_RETIRED_SCALAR_SINGLE", 0, "SP [MFLOP/s]", 0)
    assert read(double + single).regions["flops"].tolist() == [4e9]
    assert read(double.replace("DP [", "SP [")).regions["flops"].tolist() == [2e9]
    assert read(likwid_group(1, "CAS_CMD_ANY", "-", "Memory data volume [GBytes]", 0)).regions["bytes"].isna().all()


def test_perf_s_clock_counts_once_and_its_memory_controllers_add_up(read):
    clocks = [f"  108.62 msec task-clock:{level}  #  0.680 CPUs utilized" for level in "uk"]
    assert read(report(*clocks)).regions["cpu_time"].tolist() == pytest.approx([0.10862])
    units = [f"  1,000,000  UNC_M_CAS_COUNT.{way} [uncore_imc_{unit}]" for way in ("RD", "WR") for unit in (0, 1)]
    assert read(report(*units, title="'system wide'")).regions["bytes"].tolist() == [256e6]
    assert "-a or -C" in repr(read("608.34,msec,task-clock,608339158,100.00,2.000,CPUs utilized\n"))


def test_hyperfine_s_commands_may_coincide_at_one_point(read):
    results = [
        {"command": command, "times": [time], "parameters": {"P": str(size)}}
        for size in (1, 2)
        for command, time in ((f"app {size}", 4 / size), ("app 1", 4), (f"rival {size}", 9))
    ]
    runs = read(json.dumps({"results": results}), pk.read_measurements)
    assert runs.groupby("program")["time"].agg(list).to_dict() == {
        "app {P}": [4, 2],
        "app 1": [4, 4],
        "rival {P}": [9, 9],
    }
