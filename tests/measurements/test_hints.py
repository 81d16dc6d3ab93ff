"""An error about an ambiguous file carries a question, whose answers are arguments that read the file."""

import pickle

import pytest

import pamelakit as pk

COMMAS = "rank;region;start;end\n0;solve;0;1,500\n"


def hint_of(read, path):
    with pytest.raises(pk.PamelaError) as caught:
        read(path)
    assert pickle.loads(pickle.dumps(caught.value)).hint == caught.value.hint
    return caught.value.hint


@pytest.mark.parametrize(
    ("text", "label", "times"),
    [
        ("P;time\n1;1,500\n", "a comma, so 1,500 is 1.500", [1.5]),
        ("P;time\n1;1,500\n", "a point, so 1,500 is 1500", [1500]),
        ("P,time\n1,1:30\n", "hours and minutes", [5400]),
        ("# times in ms\nP,time\n1,250\n", "milliseconds", [0.25]),
        ("P,time\n1,900 ms\n2,500\n", "milliseconds", [0.9, 0.5]),
        ("P,time,status\n1,8,ok\n2,5,failed\n", "leave them out", [8]),
        ("P,time\n1,14:00:00\n2,15:00:00\n", "yes, in hours, minutes and seconds", [50400, 54000]),
        ("P,user,sys\n1,8.5,1.5\n2,4.5,1.25\n", "'user' is the run time", [8.5, 4.5]),
        ("P,speedup\n1,1\n2,1.6\n", "'speedup' is a speed-up: use times relative to the baseline run", [1, 0.625]),
        ("N,P=1,P=2\n10,8.5,4.5\n", "'P=1', 'P=2' each have the times of a number of processes, P", [8.5, 4.5]),
        ("P,a (GB/s),b (GB/s)\n1,2,4\n", "'a (GB/s)', 'b (GB/s)' each have the rates of a machine", [0.5, 0.25]),
        (
            "P,time,requests\n1,60,120\n2,60,240\n",
            "'requests' counts the work done: use the time for one unit of it",
            [0.5, 0.25],
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:.*left out")
def test_an_answer_reads_the_table(tmp_path, text, label, times):
    path = tmp_path / "runs.csv"
    path.write_text(text)
    choices = {choice.label: choice for choice in hint_of(pk.read_measurements, path).choices}
    assert pk.read_measurements(path, **choices[label].arguments)["time"].tolist() == pytest.approx(times)


@pytest.mark.parametrize(
    ("text", "durations"),
    [
        (COMMAS, [1.5, 1500]),
        ("# times in ms\nrank,region,start,end\n0,solve,0,2\n", [2, 2e-3, 2e-6, 2e-9, 120, 7200]),
        ("rank,region,start (ticks),end (ticks)\n0,solve,0,2\n", [2, 2e-3, 2e-6, 2e-9, 120, 7200]),
    ],
)
def test_each_answer_reads_the_trace(tmp_path, text, durations):
    path = tmp_path / "trace.csv"
    path.write_text(text)
    choices = hint_of(pk.read_trace, path).choices
    assert [pk.read_trace(path, **choice.arguments).duration for choice in choices] == pytest.approx(durations)


def test_a_heading_s_unit_holds_whatever_is_given(tmp_path):
    path = tmp_path / "trace.csv"
    path.write_text("rank,region,start (ms),duration\n0,a,0,1\n0,b,500,2\n")
    assert pk.read_trace(path, unit="s").duration == 2.5


@pytest.mark.parametrize(
    ("text", "arguments", "words"),
    [
        (COMMAS, {"unit": "m:ss"}, "not a known unit"),
        (COMMAS, {"decimal": ";"}, "not a decimal mark"),
        ('[{"ph": "X", "name": "a", "pid": 0, "tid": 0, "ts": 0, "dur": 1}]', {"unit": "ms"}, "is not CSV"),
    ],
)
def test_hints_that_a_trace_cannot_use_are_refused(tmp_path, text, arguments, words):
    path = tmp_path / "trace"
    path.write_text(text)
    with pytest.raises(pk.PamelaError, match=words):
        pk.read_trace(path, **arguments)
