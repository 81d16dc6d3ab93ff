"""Tables whose time is not plain to see. Where one is refused, the test does as the error says."""

import ast
import datetime
import gzip
import io
import re
import shlex

import openpyxl
import pandas as pd
import pytest

from pamelakit import read_measurements
from pamelakit.cli import main
from pamelakit.errors import PamelaError
from pamelakit.measurements import as_runs
from pamelakit.measurements.reading import read_columns


@pytest.fixture
def save(tmp_path):
    def save(text):
        (tmp_path / "runs.txt").write_text(text, encoding="utf-8")
        return tmp_path / "runs.txt"

    return save


def advised(source):
    """The arguments in the first sentence of the remedy."""
    with pytest.raises(PamelaError) as caught:
        read_measurements(source)
    found = re.findall(r"(\w+)=(\{.*?\}|'.*?')", caught.value.remedy.split(". ")[0])
    return {name: ast.literal_eval(value) for name, value in found}


@pytest.mark.parametrize(
    ("text", "times"),
    [
        ("P,ns/day,run time [min]\n1,40,15\n2,80,15\n", [2160, 1080]),
        ("P,time,MB/s\n1,60.02,100\n2,60.4,200\n4,60.1,400\n", [0.01, 0.005, 0.0025]),
        ("P,duration,qps\n1,10,10\n2,10,20\n4,30,40\n8,30,50\n", [0.1, 0.05, 0.025, 0.02]),
        ("P,duration (min),requests\n1,1,600\n2,1,1200\n", [0.1, 0.05]),
        ("P,throughput\n1,100\n2,200\n", [0.01, 0.005]),
        ("P,speedup\n1,1\n2,1.6\n", [1, 0.625]),
        ("Time,Step,ElapsedTime,Ranks\n0.5,1,80,1\n0.5,1,41,2\n", [80, 41]),
        ("time,walltime,P\n0.5,80,1\n0.7,41,2\n", [80, 41]),
        ("time,solve (s),P\n0.5,80,1\n0.5,41,2\n", [80, 41]),
        ("P,walltime,elapsed\n1,02:00:00,00:01:20\n2,02:00:00,00:00:41\n", [80, 41]),
        ("solve,nodes\n8.5,1\n4.5,2\n", [8.5, 4.5]),
        ("Zeit,Knoten\n80,1\n41,2\n", [80, 41]),
        ("P,cpu time,solver time,timestamp\n1,9,8,1700000000\n2,9.5,4,1700000100\n", [8, 4]),
        ("P,ms_per_step,efficiency\n1,8,1\n2,5,0.8\n", [0.008, 0.005]),
        ("P,mean,std,min,max\n1,8.5,0.1,8.1,9\n2,4.5,0.2,4.1,5\n", [8.5, 4.5]),
        ("P,setup_s,overall_s,io_s\n1,1,8,2\n2,1.5,5,1\n", [8, 5]),
        ("P,mean time,run1,run2\n1,8,7,9\n", [7, 9]),
        ("P,time,exit code\n1,8,0\n2,0.1,139\n4,2,0\n", [8, 2]),
    ],
)
@pytest.mark.filterwarnings("ignore:.*are left out")
def test_the_advice_gives_the_right_times(save, text, times):
    runs = read_measurements(save(text), **advised(save(text)))
    assert runs["time"].tolist() == pytest.approx(times)
    pd.testing.assert_frame_equal(as_runs(runs), runs)


@pytest.mark.parametrize("text", ["P,N\n1,100\n2,200\n", "P,cpu time,energy (J)\n1,8,3.5\n2,9,2.5\n", "P,name\n1,a\n"])
def test_no_column_is_named_as_the_time_without_a_reason(save, text):
    assert advised(save(text)) == {}


@pytest.mark.parametrize(
    ("text", "across", "labels"),
    [
        ("P,alpha (s),beta (ms)\n1,8,6000\n2,4,-\n", "machine", ["alpha", "beta", "alpha"]),
        ("P,Cray XC,Cray EX\n1,8,6\n2,4,\n", "machine", ["Cray XC", "Cray EX", "Cray XC"]),
        ("P,time_a,time_b\n1,8,6\n2,4,\n", "machine", ["a", "b", "a"]),
        ("P,a (op/s),b (op/s)\n1,0.125,0.16666667\n2,0.25,\n", "machine", ["a", "b", "a"]),
        ("P,solve_time,io_time\n1,8,6\n2,4,\n", "region", ["solve", "io", "solve"]),
        ("N,1 thread,2 threads\n100,8,6\n50,4,\n", "P", [1, 2, 1]),
        ("size,1,2\n100,8,6\n50,4,\n", "P", [1, 2, 1]),
    ],
)
def test_a_column_of_times_for_each_value(save, text, across, labels):
    assert advised(save(text)) == {"across": across}
    runs = read_measurements(save(text), across=across)
    assert (runs[across].tolist(), runs["time"].tolist()) == (labels, pytest.approx([8, 6, 4]))


@pytest.mark.parametrize(
    ("name", "seconds"),
    [
        *((name, 0.25) for name in ("throughput (req/s)", "GB/s", "items_per_second", "tokensPerSec", "GFLOPS")),
        ("jobs per hour", 900),
        ("ns/day", 21600),
        ("time/s", 4),
    ],
)
def test_a_rate_gives_the_time_for_one_unit(save, name, seconds):
    assert read_measurements(save(f"P,{name}\n1,4\n")).to_dict("list") == {"P": [1], "time": [seconds]}


def test_rates_and_times_are_not_mistaken_for_each_other(save):
    assert read_measurements(save("T,req/s\n1,4\n2,8\n"))["time"].tolist() == [0.25, 0.125]
    assert read_measurements(save("P,time,req/s\n1,8,4\n2,4,8\n"))["time"].tolist() == [8, 4]
    assert read_measurements(save("P,score\n1,4\n"), rate="score", unit="min")["time"].tolist() == [15]
    assert advised(save("P,solve/s\n1,8\n2,4\n")) == {"columns": {"solve/s": "time"}}
    weak = save("P,time,cells/s\n1,8,4\n2,8.1,8\n")
    assert read_measurements(weak, {"time": "time"})["time"].tolist() == [8, 8.1]
    with pytest.raises(PamelaError, match="is a rate"):
        read_measurements(weak, {"cells/s": "time"})
    with pytest.raises(PamelaError, match=r"line 3: '0' .* not a rate above 0"):
        read_measurements(save("P,req/s\n1,4\n2,0\n"))


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("ExitCode", "0:0", "0:9"),
        ("returncode", "0", "-11"),
        ("Exitval", "0", "1"),
        ("rc", "0", "2"),
        ("status", "0", "137"),
        ("status", "200", "503"),
        ("Job State", "CD", "NODE_FAIL"),
        ("result", "PASS", "FAIL"),
        ("Verification", "SUCCESSFUL", "UNSUCCESSFUL"),
        ("success", "True", "False"),
        ("converged", "1", "0"),
        ("timed_out", "no", "yes"),
        ("error", "", "out of memory"),
        ("notes", "running alone", "crashed at step 3"),
    ],
)
def test_a_run_that_failed_is_never_a_timing(save, name, good, bad):
    text = f"P,time,{name}\n1,8,{good}\n2,0.1,{bad}\n4,2,{good}\n"
    for source in (save(text), pd.read_csv(io.StringIO(text))):
        with pytest.raises(PamelaError, match=r"(line 3|row 1): this run did not finish"):
            as_runs(source)
        with pytest.warns(UserWarning, match="left out"):
            assert read_measurements(source, failed="skip")["time"].tolist() == [8, 2]


@pytest.mark.parametrize("column", ["error,1e-3,0.5", "rc,2,3", "timeout,60,120", "state,1,2", "status,1,1"])
def test_columns_that_only_sound_like_failure(save, column):
    name, first, second = column.split(",")
    assert len(read_measurements(save(f"P,time,{name}\n1,8,{first}\n2,4,{second}\n"))) == 2


def test_a_status_of_0_or_1_is_a_question(save):
    path = save("P,time,status\n1,8,1\n2,4,0\n")
    with pytest.raises(PamelaError, match="could mean"):
        read_measurements(path, failed="skip")
    with pytest.warns(UserWarning, match="line 3"):
        assert read_measurements(path, {"status": "success"}, failed="skip")["time"].tolist() == [8]


FRAME = pd.DataFrame({"P": [2, 4], "time": [8.5, 4.5]})


@pytest.mark.parametrize(
    ("text", "extra"),
    [
        (FRAME.to_string(), {}),
        (FRAME.set_axis(["a", "b"]).to_csv(), {"label": ["a", "b"]}),
        (FRAME.set_axis([3, 7]).to_csv(), {"row": [3, 7]}),
        (pd.read_csv(io.StringIO(FRAME.to_csv())).to_csv(index=False), {}),
        ('"P" "time"\n"1" 2 8.5\n"2" 4 4.5\n', {}),  # R's write.table
        ('"P";"time"\n"a";2;8,5\n"b";4;4,5\n', {"label": ["a", "b"]}),
        ("  P time\n1 2  8.5\n2 4  4.5\n", {}),  # R's print
        ("P,time,,P,time\n2,8.5,,4,4.5\n", {}),
        ("Scaling,,,\nP,time,P,time\n2,8.5,4,4.5\n", {}),
        ("old,,,new,\nP,time,,P,time\n2,8.5,,,\n,,,4,4.5\n", {"table": ["old", "new"]}),
    ],
)
def test_row_labels_and_tables_side_by_side(save, text, extra):
    assert read_measurements(save(text)).to_dict("list") == FRAME.to_dict("list") | extra


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("P time\n1 8.5 3\n2 4.5 3\n", "the header has 2 columns"),
        ("P,time (s),,P,time (ms)\n1,2,,1,2\n", "in different units"),
        (",time\n1,8\n2,4\n", "has no name"),
    ],
)
def test_layouts_that_stay_ambiguous(save, text, message):
    with pytest.raises(PamelaError, match=message):
        read_measurements(save(text))


def test_advice_on_a_dataframe_can_be_followed():
    frame = pd.DataFrame({"P": [1, 2], "a (s)": [8, 4], "b (s)": [6, 3]})
    with pytest.raises(PamelaError, match=r"across='machine'.*pk\.read_measurements"):
        as_runs(frame)
    assert read_measurements(frame, across="machine")["time"].tolist() == [8, 6, 4, 3]


@pytest.mark.parametrize(
    "text",
    [
        "P,time,steps/s\n1,60,0.125\n2,60,0.25\n4,60,0.5\n",
        "P,it's_ms\n1,8000\n2,4000\n4,2000\n",
        "P,a (s),b (s)\n1,8,8\n2,4,4\n4,2,2\n",
        "P,time,ok\n1,8,yes\n2,4,yes\n4,2,yes\n8,9,no\n",
    ],
)
@pytest.mark.filterwarnings("ignore:.*are left out")
@pytest.mark.slow
def test_the_command_advises_its_own_options(save, tmp_path, capsys, text):
    (tmp_path / "m.pam").write_text("numeric parameter P\nnumeric parameter work\nprocess main = delay(work / P)")
    words = ["fit", str(tmp_path / "m.pam"), str(save(text))]
    assert main(words) == 1
    advice = re.search(r"pass (--\w+ \S+?)[.,]?\s", capsys.readouterr().err)[1]
    assert main([*words, *shlex.split(advice)]) == 0
    assert re.search(r"\b8\b", capsys.readouterr().out)


def test_a_packed_file_of_spaces_is_not_unpacked(tmp_path):
    (tmp_path / "runs.csv.gz").write_bytes(gzip.compress(b" " * 10**6) * 4000)
    with pytest.raises(PamelaError, match="gzip"):
        read_measurements(tmp_path / "runs.csv.gz")


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("status", "Success", "Segmentation fault"),
        ("status", "ok", "hang"),
        ("status", "✅", "❌"),
        ("Result", "P", "F"),
        ("check", "PASSED", "FAILED"),
        ("pass/fail", "pass", "fail"),
        ("job_exit_code", "0", "1"),
        ("Exit status (%x)", "0", "1"),
        ("run_ok", "True", "False"),
        ("run_failed", "False", "True"),
        ("valid", "WAHR", "FALSCH"),
        ("reason", "", "TIMEOUT"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*are left out")
def test_a_failure_in_any_words_is_no_timing(save, name, good, bad):
    path = save(f"P,time,{name}\n1,80,{good}\n2,41,{good}\n4,3,{bad}\n")
    assert read_measurements(path, **advised(path))["time"].tolist() == [80, 41]


@pytest.mark.parametrize(
    "column",
    ["state,CA,TX", "status,ok,OK (cached)", "check,yes,no", "power state,normal,turbo", "allow_failure,no,yes"],
)
def test_a_column_that_marks_no_failure_keeps_its_runs(save, column):
    name, first, second = column.split(",")
    assert len(read_measurements(save(f"P,time,{name}\n1,80,{first}\n2,41,{second}\n"))) == 2


@pytest.mark.parametrize(
    ("name", "period"),
    [("ops/s", 1), ("ops_sec", 1), ("Mop/s total", 1), ("tpmC", 60), ("SYPD", 86400), ("ns/day (mean)", 86400)],
)
def test_a_rate_has_the_period_that_its_name_states(save, name, period):
    assert read_measurements(save(f"P,{name}\n1,4\n2,8\n"))["time"].tolist() == [period / 4, period / 8]


@pytest.mark.parametrize("name", ["tokens/sec/GPU", "GFLOPS per node", "per-thread ops/s", "errors/s", "cost ($/h)"])
def test_a_rate_that_is_not_the_run_s_is_neither_read_nor_advised(save, name):
    assert advised(save(f"P,{name}\n1,100\n2,99\n")) == {}


@pytest.mark.parametrize(
    ("text", "times"),
    [
        ("P,hour/ns\n1,2\n2,1\n", [7200, 3600]),
        ("P,runtime,score\n1,60,120\n2,60,240\n", [0.5, 0.25]),
        ("P,time,latency\n1,1700000000,80\n2,1700000500,41\n", [80, 41]),
        ("P,walltime,resources_used.walltime\n1,01:00:00,00:01:20\n2,00:30:00,00:00:41\n", [80, 41]),
        ("N,1 node,2 nodes,4 nodes\n100,8,4,2\n200,16,8,4\n", [8, 4, 2, 16, 8, 4]),
        ("P,grid,a,b\n1,100,8.5,6.5\n2,200,4.5,3.5\n", [8.5, 6.5, 4.5, 3.5]),
    ],
)
def test_the_advice_passes_over_what_only_looks_like_the_time(save, text, times):
    assert read_measurements(save(text), **advised(save(text)))["time"].tolist() == times


def test_stacking_leaves_no_column_of_times_behind(save):
    runs = read_measurements(save("P,cpu (s),gpu (s),fpga (s)\n1,8,4,2\n"), across="machine")
    assert runs["machine"].tolist() == ["cpu", "gpu", "fpga"]
    with pytest.raises(PamelaError, match="does not show which"):
        read_measurements(save("N,a,b,c\n100,10,12.5,14.5\n200,20,25.5,28.5\n"), across="machine")


SWEEP = [
    "JobID|JobName|NNodes|Elapsed",
    "7|sweep|2|00:15:00",
    "7.batch|batch|1|00:15:00",
    "7.0|app|1|00:10:00",
    "7.1|app|2|00:05:00",
]


def test_a_job_that_ran_several_sizes_is_not_one_run(save):
    with pytest.raises(PamelaError, match="keep only the header and that program's steps"):
        read_measurements(save("\n".join(SWEEP)))
    runs = read_measurements(save("\n".join([SWEEP[0], *SWEEP[3:]])))
    assert runs[["nnodes", "time"]].to_numpy().tolist() == [[1, 600], [2, 300]]


def test_steps_in_a_dataframe_are_not_runs():
    frame = pd.read_csv(io.StringIO("\n".join(SWEEP[:4])), sep="|")
    for runs in (as_runs(frame), read_measurements(frame)):
        assert runs[["NNodes", "time"]].to_numpy().tolist() == [[2, 900]]
    assert as_runs(frame.iloc[2:])["time"].tolist() == [600]


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("success", "true", ""),
        ("ok", "1", "NaN"),
        ("errors", "0", "3"),
        ("num_failures", "", "12"),
        ("terminationreason", "", "cputime"),
        ("stop_reason", "tolerance", "memory"),
    ],
)
def test_blanks_counts_and_limits_mark_failures(save, name, good, bad):
    path = save(f"P,time,{name}\n1,80,{good}\n2,3,{bad}\n")
    with pytest.raises(PamelaError, match="line 3: this run did not finish"):
        read_measurements(path)
    with pytest.warns(UserWarning, match="left out"):
        assert list(read_measurements(path, failed="skip")["time"]) == [80]


def test_a_failing_code_in_every_row(save):
    path = save("P,time,rc\n1,80,1\n2,41,1\n")
    with pytest.raises(PamelaError, match="No run here finished"):
        read_measurements(path)
    assert list(read_measurements(path, {"rc": "cutoff"})["time"]) == [80, 41]


@pytest.mark.parametrize(
    "text",
    [
        "P,time,latency_ms\n1,10:02:03,80000\n2,10:05:03,41000\n",
        "P,time,latency_ms\n1,23:59:03,80000\n2,00:02:03,41000\n",
        "P,Time,solver_wall\n1,0.5,80\n2,0.6,41\n",
        "P,Time,solver_wall\n1,500,80\n2,600,41\n",
    ],
)
def test_a_time_of_day_or_a_simulated_time_is_not_the_run_time(save, text):
    path = save(text)
    assert list(read_measurements(path, **advised(path))["time"]) == [80, 41]


@pytest.mark.parametrize(
    "text",
    [
        "P,time,solver_wall_ms,comm_wall\n1,80,70000,1\n2,41,35000,3\n",
        "P,time,latency_ms\n1,00:01:20,3\n2,00:00:41,4\n",
        "P,time,errors,success\n1,80,0.5,\n2,41,0.25,\n",
    ],
)
def test_columns_that_agree_with_the_time_raise_no_question(save, text):
    assert list(read_measurements(save(text))["time"]) == [80, 41]


@pytest.mark.parametrize(
    ("name", "good"), [("status", "ok"), ("State", "COMPLETED"), ("result", "PASS"), ("exit code", "0"), ("rc", "0")]
)
@pytest.mark.parametrize("blank", ["", "-", "NA"])
def test_a_run_with_no_status_beside_good_ones_is_no_timing(save, name, good, blank):
    text = f"P,time,{name}\n1,80,{good}\n2,3,{blank}\n4,21,{good}\n"
    for source in (save(text), pd.read_csv(io.StringIO(text))):
        with pytest.raises(PamelaError, match=r"(line 3|row 1): this run did not finish"):
            read_measurements(source)
        with pytest.warns(UserWarning, match="left out"):
            assert list(read_measurements(source, **advised(source))["time"]) == [80, 21]


@pytest.mark.parametrize("text", ["P,time,exit code\n1,80,\n2,41,\n", "P,time,signal\n1,80,0\n2,41,\n"])
def test_a_blank_is_no_failure_under_signal_or_where_no_run_has_a_code(text):
    assert list(read_measurements(pd.read_csv(io.StringIO(text)))["time"]) == [80, 41]


def test_an_experiment_s_run_with_no_status_is_refused(save):
    with pytest.raises(PamelaError, match="line 3: this run did not finish: its 'status' is blank"):
        read_columns(save("A,time,status\n-1,80,ok\n1,3,\n"), "time")


def test_a_status_that_is_filled_in_only_for_failures_keeps_its_blank_runs(save):
    assert list(read_measurements(save("P,time,status\n1,80,\n2,41,\n"))["time"]) == [80, 41]
    with pytest.warns(UserWarning, match="line 3"):
        assert list(read_measurements(save("P,time,status\n1,80,\n2,3,FAILED\n"), failed="skip")["time"]) == [80]


@pytest.mark.parametrize(
    ("readings", "seconds"),
    [(["14:03:27", "14:05:10", "14:06:02"], [50607, 50710, 50762]), (["23:58:00", "00:03:00"], [86280, 180])],
)
def test_a_lone_column_of_rising_times_of_day_is_not_read_as_durations(save, tmp_path, readings, seconds):
    frame = pd.DataFrame({"P": range(1, len(readings) + 1), "time": readings})
    book = openpyxl.Workbook()
    book.active.append(["P", "time"])
    for P, reading in frame.itertuples(index=False):
        book.active.append([P, datetime.time.fromisoformat(reading)])
    book.save(tmp_path / "runs.xlsx")
    for source in (save(frame.to_csv(index=False)), frame, tmp_path / "runs.xlsx"):
        with pytest.raises(PamelaError, match="looks like times of day"):
            as_runs(source)
        assert list(read_measurements(source, **advised(source))["time"]) == seconds
        assert list(read_measurements(source, {"time": "time"})["time"]) == seconds


@pytest.mark.parametrize("name", ["start", "End", "timestamp", "StartTime", "finished_at"])
def test_a_column_that_is_named_as_a_moment_is_neither_advised_nor_read(save, name):
    path = save(f"P,{name}\n1,14:03:27\n2,09:15:00\n")
    assert advised(path) == {}
    with pytest.raises(PamelaError, match="looks like times of day"):
        read_measurements(path, {name: "time"})


@pytest.mark.parametrize(
    ("text", "times"),
    [
        ("N,time\n1,00:01:20\n2,01:00:00\n", [80, 3600]),
        ("P,time\n1,20:00:00\n4,05:00:00\n", [72000, 18000]),
        ("N,elapsed\n1,01:00:00\n2,02:00:00\n", [3600, 7200]),
        ("N,time\n1,12:00:00\n2,25:00:00\n", [43200, 90000]),
    ],
)
def test_clock_readings_that_are_durations_are_still_read(save, text, times):
    assert list(read_measurements(save(text))["time"]) == times
