"""An error shows once, and only for as long as it is news."""

import ipywidgets as widgets
import pytest

import pamelakit as pk
from pamelakit.notebook.saved_view import visible_text
from tests.helpers.explorers import AMDAHL, box_of, choose, parts, turn, upload

STUCK = """numeric parameter P = 2 in 1..8   numeric parameter load = 1 in 0.1..10
process main = par (p = 0, P - 1) { compute(p, load, 0) ; delay(1 / (load - 2)^2) }"""


def open_tab(explorer, title):
    return turn(explorer, parts(explorer, widgets.Tab)[0].titles.index(title))


@pytest.mark.slow
@pytest.mark.parametrize("machines", [["bus"], ["bus", "mesh"]])
@pytest.mark.parametrize("title", ["Curves", "Simulation", "Breakdown"])
def test_an_error_in_the_model_shows_once_and_goes_when_mended(machines, title):
    explorer = pk.parse(STUCK).explore(machines=machines)
    open_tab(explorer, title)
    for load, count in (("2", 1), ("3", 0)):
        box_of(explorer, "load").value = load
        explorer._workbench.worker.wait()
        assert visible_text(explorer).count("monospace") == count
    explorer.close()


def test_a_failed_upload_or_path_is_forgotten_at_the_next_action():
    explorer = pk.parse(AMDAHL).explore()
    upload(explorer, "Upload timings", {"notes.csv": "only words"})
    assert "notes.csv" in visible_text(explorer)
    box_of(explorer, "serial").value = "2"
    assert "notes.csv" not in visible_text(explorer)

    choose(explorer, "or path", "missing.json", within=open_tab(explorer, "Trace"))
    assert "missing.json" in visible_text(explorer)
    box_of(explorer, "serial").value = "3"
    assert "missing.json" not in visible_text(explorer)
    explorer.close()
