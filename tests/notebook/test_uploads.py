"""A file that needs a hint gets a question with a preview, and the answer can be changed."""

import html
import io
import re

import ipywidgets as widgets
import pandas as pd
import pytest

import pamelakit as pk
from tests.helpers.explorers import AMDAHL, choose, made_by_code, parts, press, text_of, upload
from tests.helpers.workbench import turn_to

pytestmark = pytest.mark.slow

PYTHON = re.compile(r"\w=['\"{\[]|\w=[ .,]|pk\.|`[a-z]+`|[Pp]ass ")
TRACE = "rank;region;start;end\n0;solve;0;1,500\n1;solve;0;1,250\n"


def uploaded(contents, name="runs.csv"):
    explorer = pk.parse(AMDAHL).explore()
    upload(explorer, "Upload timings", {name: contents})
    return explorer


def words_of(explorer):
    """Return what the explorer says, which must never be advice to a programmer."""
    pages = parts(explorer, widgets.Tab)[0]
    words = html.unescape(re.sub(r"<[^>]*>", " ", text_of(pages) + explorer._workbench.messages.value))
    assert not PYTHON.search(words)
    return " ".join(words.split())


def answer(explorer, topic, start):
    (dropdown,) = parts(explorer, widgets.Dropdown, topic)
    assert dropdown.layout.display != "none"
    choose(explorer, topic, next(label for label in dropdown.options if label.startswith(start)))


def times(explorer):
    return pytest.approx(explorer.runs["time"].tolist())


def test_the_decimal_mark_is_asked_previewed_and_changed():
    explorer = uploaded("P;time\n1;8,012\n2;4,100\n")
    assert explorer.runs is None
    assert "Which decimal mark does the file use?" in words_of(explorer)
    assert "The top of runs.csv P;time 1;8,012 2;4,100" in words_of(explorer)
    answer(explorer, "decimal mark", "a point")
    assert times(explorer) == [8012, 4100]
    answer(explorer, "decimal mark", "a comma")
    assert times(explorer) == [8.012, 4.1]
    assert "Read as 2 runs P time (s) 1 8.012 2 4.1" in words_of(explorer)


def test_questions_follow_each_other_and_an_earlier_answer_can_be_changed():
    book = io.BytesIO()
    with pd.ExcelWriter(book) as writer:
        pd.DataFrame({"boxes": [1, 2], "solve": [800, 500]}).to_excel(writer, sheet_name="<b>old", index=False)
        pd.DataFrame({"P": [1, 2], "time": [3.5, 2.5]}).to_excel(writer, sheet_name="new", index=False)
    explorer = uploaded(book.getvalue(), "runs.xlsx")
    assert "The top of the sheet 'new' P time 1 3.5" in words_of(explorer)
    answer(explorer, "sheet", "<b>old")
    answer(explorer, "run time", "'solve'")
    answer(explorer, "column for P", "boxes")
    assert times(explorer) == [800, 500]
    answer(explorer, "unit", "milliseconds")  # The column for P is not asked for again.
    assert times(explorer) == [0.8, 0.5]
    assert "<b>" not in text_of(explorer)
    words_of(explorer)
    answer(explorer, "sheet", "new")
    assert times(explorer) == [3.5, 2.5]
    assert not parts(explorer, widgets.Dropdown, "run time")


def test_the_column_for_the_axis_can_be_changed():
    explorer = uploaded("job,boxes,time\n71,1,9\n72,2,5\n")
    for column, values in (("job", [71, 72]), ("boxes", [1, 2])):
        answer(explorer, "column for P", column)
        assert explorer.runs["P"].tolist() == values


def test_an_answer_that_fails_says_so_and_can_be_changed():
    explorer = uploaded("P,user,sys\n1,8.5,\n2,4.5,1.25\n")
    answer(explorer, "run time", "'user'")
    answer(explorer, "run time", "'sys'")
    assert "line 2" in words_of(explorer)
    assert "the plot keeps the runs that it had" in words_of(explorer)
    answer(explorer, "run time", "'user'")
    assert times(explorer) == [8.5, 4.5]
    assert "line 2" not in words_of(explorer)


def test_answers_outlast_a_bad_upload_but_not_a_good_one():
    explorer = uploaded("P,time\n1,1:30\n")
    answer(explorer, "unit", "hours")
    upload(explorer, "Upload timings", {"bad.csv": "P,time\n1,fast\n"})
    answer(explorer, "unit", "minutes")
    assert times(explorer) == [90]
    upload(explorer, "Upload timings", {"runs.csv": "P,time\n1,2:30\n"})
    assert parts(explorer, widgets.Dropdown, "unit")[0].value is None


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("P,name\n1,a\n2,b\n", "Add a column called 'time'"),
        ("P,P,time\n1,1,2\n", "runs.csv"),
        (TRACE, "Upload it in the Trace tab"),
    ],
)
def test_an_error_with_no_question_has_no_advice_for_a_programmer(text, words):
    assert words in words_of(uploaded(text))


def test_the_most_serious_note_comes_first():
    shown = text_of(uploaded("P,time\n1,8\n#2,4\n4,2"))
    assert shown.index("a comment that looks like a run") < shown.index("From runs.csv")


def test_a_trace_is_asked_about_too(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    explorer = pk.parse(AMDAHL).explore()
    turn_to(explorer, "Trace")
    upload(explorer, "Upload trace", {"t.csv": f"# times in ms\n{TRACE}"})
    assert "0;solve;0;1,500" in words_of(explorer)
    answer(explorer, "unit", "milliseconds")
    assert explorer.runs is None
    answer(explorer, "decimal mark", "a point")
    assert times(explorer) == [1.5]
    answer(explorer, "decimal mark", "a comma")
    assert times(explorer) == [0.0015]
    assert "0 solve 0 0.0015" in words_of(explorer)
    (tmp_path / "t.csv").write_text(TRACE)
    assert made_by_code(explorer)["trace"].duration == pytest.approx(0.0015)
    press(explorer, "Remove")
    assert explorer.runs is None
    assert "Preview" not in words_of(explorer)
