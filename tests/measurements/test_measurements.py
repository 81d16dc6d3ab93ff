"""Tables in text files: each gives the clean table, or a message that names the cause."""

import math
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from pamelakit import read_measurements
from pamelakit.errors import PamelaError
from pamelakit.measurements import as_runs

CLEAN = pd.DataFrame({"P": [1, 2, 2], "time": [12.5, 6.25, 6.5]})


@pytest.fixture
def read(tmp_path):
    def read(content, *args, **options):
        path = tmp_path / "runs.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_measurements(path, *args, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "P,time\n1,12.5\n2,6.25\n2,6.5\n",
        "p;TIME\r\n1;12,5\r\n2;6,25\r\n2;6,5",
        "P\ttime\r1\t12.5\r2\t6.25\r2\t6.5\r",
        "P\t\ttime\n1\t12.5\n2\t6.25\n2\t\t6.5\n",
        "P, time\n1, 12.5\n2, 6.25\n2, 6.5\n",
        '"P","time"\n"1","12,5"\n"2","6,25"\n"2","6,5"\n',
        "\ufeffsep=;\nP;time\n1;12,5\n2;6,25\n2;6,5\n",
        "Run time, by nodes; May 2024\n\nP,time\n\n1,12.5\n,\n2,6.25\n2,6.5\n\n",
        "Scaling;;\nN;4096;\nTime;12:30:00;\n;;\n;P;time\n;1;12,5\n;2;6,25\n;2;6,5\n",
        "Wall time of the solver\n\n  P   Wall time (s)\n---  ---\n  1   12.5\n  2   6.25\n  2   6.5\n",
        "P Run time [ms]\n1 12500\n2 6250\n2 6500\n",
        "P time\n1 12,5\n2 6,25\n2 6,5\n",
        "P time\n1 12.5 s\n2 6250 ms\n2 6.5 s\n",
        '# solver time\n# P time\n1 12.5\n# an "open quote\n2 6.25\n\n# P time\n2 6.5\n',
        '#P,time\n1,12.5\n#,"open\n2,6.25\n2,6.5\n',
        "P,time\n1,12.5\n\ufeffp,Time\n2,6.25\n2,6.5\n",
        "| P | Time (s) |\n|--:|:-:|\n| 1 | 12.5 |\n| 2 | 6.25 |\n| 2 | 6.5 |\n",
        "P;Time\u00a0(ms)\n1\u00a0;12\u00a0500\n2;6\u202f250,0\n2;6'500\n",
        'P,time_ms\n1.0,"12,500.0"\n2.0,"6,250"\n2e0,6.5E3\n',
        "P,time\n-,[ms]\n1,12500\n2,6250\n2,6500\n",
        "# P time\n# - ms\n1 12500\n2 6250\n2 6500\n",
        "```csv\nP,time\n1,12.5\n2,6.25\n2,6.5\n```\n",
        "P,time\n1,12.5,\n2,6.25,\n2,6.5,\n",
        ",P,time\n0,1,12.5\n1,2,6.25\n2,2,6.5\n",
        "P,Run 1,Run 2\n1,12.5,\n2,6.25,6.5\n",
        "P,time,unit\n1,12.5,s\n2,6250,ms\n2,6.5,s\n",
        "P\ttime\n1\t12.5\n2\t6.25\n2\t6.5\n".encode("utf-16"),
        "P;Time (µs)\n1;12500000\n2;6250000\n2;6500000\n".encode("cp1252"),
    ],
)
def test_each_way_of_saving_gives_the_clean_table(read, text):
    assert_frame_equal(read(text), CLEAN, check_exact=True)


@pytest.mark.parametrize(
    ("name", "cell", "seconds"),
    [
        ("runtime_s", "3", 3),
        ("Time (ms)", "12.3", 0.0123),
        ("TIME (ΜS)", "3", 3e-6),
        ("elapsed[us]", "3", 3e-6),
        ("t / ns", "3", 3e-9),
        ("Wall time in minutes", "3", 180),
        ("walltime h", "3", 10800),
        ("DurationMs", "3", 0.003),
        ("seconds", "3", 3),
        ("milliseconds", "3", 0.003),
        ("time (s)", "12 ms", 0.012),
        ("time", "1e3ms", 1),
        ("time", "1m23.4s", 83.4),
        ("time", "1h 2min 3s", 3723),
        ("time", "1:02:03", 3723),
        ("time", "1-00:00:01", 86401),
        ("time", "1:23.45", 83.45),
        ("time (mm:ss)", "1:23", 83),
        ("time (h:mm)", "1:23", 4980),
    ],
)
def test_units(read, name, cell, seconds):
    assert read(f"P,{name}\n1,{cell}\n").to_dict("list") == {"P": [1], "time": [seconds]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("P,time\n1,2\n\n2,\n", "line 4: the time is missing"),
        ("P,time\n1,failed\nP,time\n2,1\n", "line 2: 'failed' is not a time"),
        ("P,time\n1,nan\n", "line 2: 'nan' is not a time"),
        ("P,time\n1,-2\n", "line 2: .* negative"),
        ("P,time\n1,-1m30s\n", "line 2: .* negative"),
        ("P,time\n1,1e999\n", "line 2: .* not finite"),
        ("P,time (s)\n,ms\n1,2\n", "line 2: 'ms' contradicts"),
        ("P,time\n,ticks\n1,2\n", "line 2"),
        ("a,2\nmachine,time\nb,1\n", "line 1: these numbers have no header"),
        *(
            (f"P|Elapsed|State\n1|01:00:00|COMPLETED\n2|00:03:10|{state}\n", "line 3: this run did not finish")
            for state in ("TIMEOUT", "PREEMPTED", "RUNNING", "OUT_OF_ME+")
        ),
        ("# P time\n# measured as ms\n1 2\n", "title or comment mentions 'ms'"),
        pytest.param("P,time\n" + "1," * 1001, "line 2 has more than 1,000 cells", id="wide"),
        pytest.param("x" * 100_001, "line 1 has more than 100,000 characters", id="long"),
        ("P,time\n1,2\n2,1,5\n", "line 3: the header has 2 columns, but this row has 3"),
        ("P, time\n1, 2,5\n2, 1,5\n", "line 2: the header has 2 columns"),
        ("P,time,notes\n1,2,5,\n2,1,5,\n", "line 2: the header has 3 columns"),
        ("P N time\n1 8 2\n2 1\n", "line 3: the header has 3 columns"),
        ("P,time\n1,2\nExported on Monday\n", "line 3"),
        ("P,time\n1,2\n2,1\nTotal,3\n", "line 4: 'Total' looks like a summary"),
        ("machine,P,time\na,1,2\na,3,1\nMean:,2,1.5\n", "line 4: 'Mean:' looks like a summary"),
        ("P,time\n1,2\n2,1\n,3\n", "line 4: this row has only a time"),
        ("P,time\n1,2\n2,1\n4x,3\n", "line 4: '4x' is not a number"),
        ("P,time\n1,2\n#REF!,1\n", "line 3: '#REF!' is not a number"),
        ("N,P,time\n8,1,2\n,2,1\n", "line 3: 'N' is missing"),
        ("machine,P,time\na,1,2\n,2,1\n", "line 3: the machine is missing"),
        ('P,time,notes\n1,2,"\n2,1,"\n', "line 2: an open quotation mark"),
        ("P,,time\n1,5,2\n", "line 2: '5' is in column 2, which has no name"),
        ("1,2\nP,time\n2,1\n", "line 1: these numbers have no header"),
        ("1,2\n2,1\n", "line 1: there is no header"),
        ("# P time\n1 2\n# P time(ms)\n2 1000\n", "line 3: this header differs"),
        ("P,time\n1,2\ntime,P\n1,2\n", "line 3"),
        ("P,time\n", "no runs"),
        ("P,run1,run2\n1,,\n", "line 2: the time is missing"),
        ("P,time (ticks)\n1,2\n", "'ticks' in 'time \\(ticks\\)' is not a known unit"),
        ("P,time_ticks\n1,2\n", "'ticks' is not a known unit"),
        ("P,time\n1,2 ticks\n", "line 2: 'ticks' .* not a known unit"),
        ("P,time\n1,900 ms\n2,500\n", "line 3: the time '500' has no unit"),
        ("P,time\n1,1:30\n", "line 2: the time '1:30' is ambiguous"),
        ("All times in ms\nP,time\n1,2\n", "title or comment mentions 'ms'"),
        ("P,time_min,time_max\n1,2,3\n", "minutes or minimum"),
        ("P,time (s),unit\n1,2,ms\n", "line 2: the unit 'ms' contradicts"),
        ("P,time,elapsed\n1,2,3\n", "several columns .* 'time', 'elapsed'"),
        ("P,archer,cirrus\n1,2,3\n", "(?s)no time column among 'P', 'archer', 'cirrus'.*'machine' column"),
        ("P,P,time\n1,2,3\n", "more than one column called 'P'"),
        ("P;time\n1;1,234\n", "(?s)line 2: '1,234' is ambiguous.*decimal=','"),
        ("P\ttime\n1\t1.234\n", "line 2: '1.234' is ambiguous"),
        ('P,time\n1,"1,234"\n', "line 2: '1,234' is ambiguous"),
        ("P;time\n1;6,25\n2;3.125\n", "line 3: '3.125' is ambiguous"),
        ("P;gcc;time\n1;12.2;3,125\n", "line 2: '3,125' is ambiguous"),
        ("", "is empty"),
        (" \n\n", "is empty"),
        (b"\xd0\xcf\x11\xe0\0\0", "binary"),
        (b"PK\x03\x04broken", "damaged"),
    ],
)
def test_messages_name_the_cause(read, text, message):
    with pytest.raises(PamelaError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("N,time\n1,1.234\n", {}, [1, 1.234]),
        ("N;time\n1;1,234\n2;0,617\n", {}, [1, 1.234]),
        ("N\treal\n1\t1m23.456s\n", {}, [1, 83.456]),
        ("N;time\n1.024;2,5\n", {}, [1024, 2.5]),
        ("N;time\n1;1,234\n", {"decimal": ","}, [1, 1.234]),
        ("N;time\n1;1,234\n", {"decimal": "."}, [1, 1234]),
        ("N,time\n1,1:30\n", {"unit": "m:ss"}, [1, 90]),
        ("Times in ms\nN,time\n1,5\n", {"unit": "ms"}, [1, 0.005]),
        ("N,time/step\n1,5\n", {"unit": "s"}, [1, 5]),
    ],
)
def test_what_settles_an_ambiguity(read, text, options, expected):
    assert read(text, **options).iloc[0].tolist() == expected


def test_names_lose_their_case_unless_they_would_collide(read):
    runs = read("p,Cores,n,N,T,MACHINE,Time\n1,2,3,4,5,a,6\n")
    assert list(runs) == ["P", "cores", "n", "N", "T", "machine", "time"]


def test_text_stays_text(read):
    runs = read('Machine,P,time,Notes,speedup\nNA,1,2,,\n007,2,1,"a,\nb",1.9\n<b>$x_1,4,1,3,2\n')
    assert runs["machine"].tolist() == ["NA", "007", "<b>$x_1"]
    assert runs["notes"].tolist() == ["", "a,\nb", "3"]
    assert math.isnan(runs["speedup"][0])


def test_aligned_columns_may_have_spaces_in_their_cells(read):
    runs = read("Machine     Problem size  Time (s)\nCray XC30   100           2.5\n")
    assert runs.to_dict("list") == {"machine": ["Cray XC30"], "problem size": [100], "time": [2.5]}
    assert read("P time h\n1 2 0.5\n").to_dict("list") == {"P": [1], "time": [2], "H": [0.5]}


def test_columns_renames(read):
    text = "NODES,System,Solve (ms),Size (MB)\n4,007,250,8\n"
    runs = read(text, {"nodes": "P", "system": "machine", "solve": "time", "size (mb)": "Bytes"})
    assert runs.to_dict("list") == {"P": [4], "machine": ["007"], "time": [0.25], "Bytes": [8]}
    assert read("P,a_ms,b_s\n1,500,2\n", {"a": "time", "b": "time"})["time"].tolist() == [0.5, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": {"node": "P"}}, "Did you mean 'Nodes'"),
        ({"columns": {"nodes": "N"}}, "more than one column called 'N'"),
        ({"columns": {"ms_per_step": "time"}}, "may or may not be in ms"),
        ({"columns": ["nodes"]}, "must map names"),
        ({"unit": "ms"}, "contradicts"),
        ({"unit": "weeks"}, "not a known unit"),
        ({"decimal": ","}, "line 2: '2.5' is not a number"),
        ({"decimal": ";"}, "not a decimal mark"),
        ({"sheet": "a"}, "has no sheets"),
        ({"sheet": 0}, "must be text"),
        ({"metric": "a"}, "has no metrics"),
    ],
)
def test_wrong_options(read, options, message):
    with pytest.raises(PamelaError, match=message):
        read("Nodes,N,Time (s),ms_per_step\n1,2,2.5,4\n", **options)


def test_paths_that_cannot_be_read(tmp_path):
    with (tmp_path / "large.csv").open("wb") as file:
        file.truncate(20_000_001)
    for name, message in {"large.csv": "20 MB", "none.csv": "does not exist", "": "folder", "\0": "null"}.items():
        with pytest.raises(PamelaError, match=message):
            read_measurements(tmp_path / name)


PIECES = [*'\n\n\n,,;\t |"#:.-{[', "P", "time", "run1", "machine", "ms", "(s)", "1", "2.5", "1,234", "e9", "²", "sep="]


@pytest.mark.slow
@given(st.sampled_from(["", "P,time\n", "P time\n"]), st.lists(st.sampled_from(PIECES), max_size=20))
def test_any_text_raises_no_error_but_ours(tmp_path, header, pieces):
    (tmp_path / "runs").write_text(header + "".join(pieces), encoding="utf-8")
    with suppress(PamelaError):
        runs = read_measurements(tmp_path / "runs")
        assert (runs["time"] >= 0).all()


@pytest.mark.slow
@given(
    runs=st.lists(st.tuples(st.integers(1, 999), st.integers(1, 99_999)), min_size=1, max_size=5),
    separator=st.sampled_from([",", ";", "\t", "|", " ", "   "]),
    title=st.sampled_from(["", "Scaling, on one node; a|b\n", "# a comment\n\n"]),
    has_decimal_commas=st.booleans(),
)
def test_any_sound_table_is_read_exactly_and_then_accepted(tmp_path, runs, separator, title, has_decimal_commas):
    mark = "," if has_decimal_commas and separator != "," else "."
    lines = [f"{P}{separator}{hundredths // 100}{mark}{hundredths % 100:02}\n" for P, hundredths in runs]
    (tmp_path / "runs").write_text(f"{title}P{separator}time\n{''.join(lines)}")
    expected = pd.DataFrame([(P, hundredths / 100) for P, hundredths in runs], columns=["P", "time"])
    found = read_measurements(tmp_path / "runs")
    assert_frame_equal(found, expected, check_exact=True)
    assert_frame_equal(as_runs(found), expected, check_exact=True)


def test_another_separator_within_a_cell_does_not_split_the_table(read):
    runs = read("P,req/s,flags\n1,4,a;b\n2,8,c|d\n")
    assert runs.to_dict("list") == {"P": [1, 2], "time": [0.25, 0.125], "flags": ["a;b", "c|d"]}


def test_real_runs(reference):
    path = reference / "data/scaling/runs.csv"
    assert_frame_equal(read_measurements(path), pd.read_csv(path), rtol=1e-12, atol=0)


def test_a_program_s_three_decimals_are_decimals(read):
    assert read("P time\n1 12.500\n2 6.250\n")["time"].tolist() == [12.5, 6.25]


def test_a_run_behind_a_comment_sign_is_not_dropped_silently(read):
    with pytest.warns(UserWarning, match="looks like a run was left out, on line 2[.]"):
        assert len(read("machine,P,time\n#1,1,8\n# a remark\nb,2,3\n")) == 1


def test_a_machine_in_another_letter_case_is_the_same_machine(read):
    assert read("machine,P,time\nIrène,1,8\nIRE\u0300NE,2,3\n")["machine"].tolist() == ["Irène", "Irène"]
