"""Machines and traces come and go, and what was loaded outlasts a new run of the cell."""

from pathlib import Path

import ipywidgets as widgets
import pandas as pd
import pytest

import pamelakit as pk
from tests.helpers.explorers import AMDAHL, choose, made_by_code, parts, press, text_of, upload
from tests.helpers.workbench import turn_to

pytestmark = pytest.mark.slow

WORK = "numeric parameter P  numeric parameter w = 1  process main = par (p = 0, P - 1) compute(p, w / P, 0)"
TRACE = "rank,region,start,end\n" + "".join(f"{rank},solve,0,2\n" for rank in range(3))


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def machine_offers(explorer):
    return [offer for offer in parts(explorer, widgets.Dropdown, "")[0].options if offer.startswith(("remove", "put"))]


def test_a_given_machine_can_be_removed_and_put_back():
    runs = pd.DataFrame({"machine": ["archer2", "cirrus"], "P": 1, "time": [1.0, 2.0]})
    explorer = pk.parse(WORK).explore(runs, ["archer2", "cirrus"])
    choose(explorer, "", "remove archer2")
    assert repr(explorer) == "<Explorer of cirrus>"
    assert "The panel of archer2 has been removed. Its runs are not drawn" in text_of(explorer)
    assert "No panel has the name" not in text_of(explorer)
    made = made_by_code(explorer)
    assert (list(made["models"]), made["runs"]["time"].tolist()) == (["cirrus"], [2])
    assert machine_offers(explorer) == ["put back archer2"]
    choose(explorer, "", "put back archer2")
    assert explorer.runs["time"].tolist() == [1, 2]
    assert "removed" not in text_of(explorer)


def test_a_removed_machine_leaves_its_unnamed_runs_to_no_added_one():
    explorer = pk.parse(WORK).explore(pd.DataFrame({"P": [1, 2], "time": [2.0, 1.0]}), ["archer2"])
    assert machine_offers(explorer) == []
    choose(explorer, "", "cirrus")
    choose(explorer, "", "remove archer2")
    assert explorer.runs is None
    assert "Its runs are not drawn" in text_of(explorer)
    assert machine_offers(explorer) == ["put back archer2"]


def test_a_machine_added_after_an_upload_multiplies_its_nodes_out():
    explorer = pk.parse(WORK).explore()
    upload(explorer, "Upload timings", {"runs.csv": "nodes,time\n1,4\n2,2\n"})
    choose(explorer, "", "archer2")
    choose(explorer, "column for P", "nodes × 128")
    assert explorer.runs[["P", "machine"]].to_numpy().tolist() == [[128, "archer2"], [256, "archer2"]]


def test_loading_a_trace_moves_no_slider():
    explorer = pk.parse(AMDAHL).bind(P=20).explore()
    turn_to(explorer, "Trace")
    upload(explorer, "Upload trace", {"t.csv": TRACE})
    assert explorer.runs["P"].tolist() == [3]
    assert explorer.model.parameters["P"].value == 20


@pytest.mark.parametrize("way", ["Enter", "button", "list"])
def test_a_path_that_failed_can_be_tried_again(way):
    Path("t.csv").write_text(TRACE.replace("0,2", "3,2"))
    explorer = pk.parse(AMDAHL).explore()
    turn_to(explorer, "Trace")
    choose(explorer, "trace" if way == "list" else "or path", "t.csv")
    assert "ends before it starts" in text_of(explorer)
    Path("t.csv").write_text(TRACE)
    if way == "Enter":
        parts(explorer, widgets.Text, "or path")[0]._handle_custom_msg({"event": "submit"}, [])
    elif way == "button":
        press(explorer, "Try again")
    else:
        choose(explorer, "trace", "t.csv")
    assert explorer.runs["time"].tolist() == [2]
    assert "ends before it starts" not in text_of(explorer)


def run_cell(shell, source, options=""):
    return shell.run_cell(f"%%pamela kept {options}\n{source}", cell_id="a").result


def test_an_upload_its_answers_and_the_machines_outlast_a_rerun(shell, monkeypatch):
    options = "--machine archer2 --machine archer"
    explorer = run_cell(shell, WORK, options)
    upload(explorer, "Upload timings", {"runs.csv": "machine;boxes;time\narcher;1;8,012\narcher;2;4,100\n"})
    choose(explorer, "decimal mark", "a comma, so 8,012 is 8.012")
    choose(explorer, "column for P", "boxes")
    choose(explorer, "", "cirrus")
    choose(explorer, "", "remove archer2")
    with monkeypatch.context() as patch:
        patch.setattr("pamelakit.notebook.controls.timings.read_measurements", None)
        explorer = run_cell(shell, WORK.replace("w / P", "2 * w / P"), options)
        assert repr(explorer) == "<Explorer of archer, cirrus>"
        assert explorer.runs["time"].tolist() == [8.012, 4.1]
    choose(explorer, "decimal mark", "a point, so 8,012 is 8012")
    assert explorer.runs["time"].tolist() == [8012, 4100]

    explorer = run_cell(shell, WORK.replace("P", "threads"), options)
    assert "Which one is threads?" in text_of(explorer)
    choose(explorer, "column for threads", "boxes")
    assert explorer.runs["threads"].tolist() == [1, 2]
    explorer.close()


def test_traces_and_their_settings_outlast_a_rerun_with_no_reading(shell, monkeypatch):
    explorer = run_cell(shell, AMDAHL)
    page = turn_to(explorer, "Trace")
    upload(explorer, "Upload trace", {"t.csv": TRACE})
    for name, value in (("show", "profile"), ("window", "0.5:2")):
        choose(explorer, name, value, page)
    monkeypatch.setattr("pamelakit.notebook.tabs.trace_sources.read_trace", None)
    monkeypatch.setattr("pamelakit.notebook.tabs.trace.timing", None)
    explorer = run_cell(shell, AMDAHL.replace("work / P", "2 * work / P"))
    assert explorer.runs[["P", "time"]].to_numpy().tolist() == [[3, 1.5]]
    assert parts(turn_to(explorer, "Trace"), widgets.Dropdown, "show")[0].value == "profile"
    assert "t.csv (uploaded): Measured trace" in text_of(explorer)
    explorer.close()
