"""Opening an explorer's tabs by title, reading what they show, and data for them."""

import html
import re

import ipywidgets as widgets
import pandas as pd

import pamelakit as pk
from tests.helpers.explorers import made_by_code, parts, turn

BEFORE = pd.DataFrame({"P": [1, 1, 1, 16, 16, 16], "time": [80.2, 79.1, 80.9, 6.11, 6.02, 6.15]})
AFTER = pd.DataFrame({"P": [1, 1, 1, 16, 16, 16], "time": [80.6, 79.8, 80.1, 7.21, 7.32, 7.15]})
PROGRAM = """numeric parameter P  numeric parameter work
process solve = delay(work / P)  process gather = delay(0.01 * P)
process main = par (p = 1, P) { solve ; gather }"""


def write_study(folder, work=64):
    """Write the traces of four runs, whose time is work / P + 0.01 P."""
    folder.mkdir(parents=True)
    for P in (2, 4, 8, 16):
        pk.parse(PROGRAM).bind(P=P, work=work).simulate(trace=True).trace.write(folder / f"run_p{P}.json")


def assert_code_gives_the_table(explorer):
    pd.testing.assert_frame_equal(pd.DataFrame(made_by_code(explorer)["table"]), explorer.table, check_dtype=False)


def turn_to(explorer, title):
    """Open the tab with this title, and return it."""
    (tabs,) = parts(explorer, widgets.Tab)
    return turn(explorer, tabs.titles.index(title))


def shown(widget):
    """Return the words inside a widget that are not hidden, without their markup."""
    if widget.layout.display == "none":
        return ""
    if isinstance(widget, widgets.HTML):
        words = re.sub("</?code>", "", widget.value)
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", words)).split())
    return " ".join(filter(None, map(shown, getattr(widget, "children", ()))))
