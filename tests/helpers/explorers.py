"""Finding and working an explorer's widgets, with no browser."""

import threading
from unittest import mock

import ipywidgets as widgets
import numpy as np
import pandas as pd

from pamelakit.notebook.controls.uploads import UploadButton

PATIENCE = 60  # seconds, which pass only if a test fails
AMDAHL = """numeric parameter P   numeric parameter serial   numeric parameter work
process main = delay(serial) ; par (p = 1, P) delay(work / P)"""
P = 2 ** np.arange(6)
# The first machine's name would be markup in HTML and in matplotlib.
RUNS = pd.concat(
    pd.DataFrame({"machine": name, "P": P, "time": serial + 64 / P}) for name, serial in (("<b>$a_1$", 2), ("new", 0.5))
)


def parts(widget, kind, description=None):
    """Return the widgets of this kind inside a widget, in the order in which they show."""
    found = []
    if isinstance(widget, kind) and description in (None, getattr(widget, "description", "")):
        found.append(widget)
    for child in getattr(widget, "children", ()):
        found += parts(child, kind, description)
    return found


def sliders(widget, name):
    return parts(widget, widgets.IntSlider | widgets.FloatSlider | widgets.FloatLogSlider, name)


def box_of(widget, name, position=0):
    """Return the box beside a slider."""
    slider = sliders(widget, name)[position]
    return next(row for row in parts(widget, widgets.HBox) if slider in row.children).children[1]


def text_of(widget):
    return " ".join(part.value for part in parts(widget, widgets.HTML))


def click(explorer, name):
    """Click a button, and do not wait for the work that it starts."""
    parts(explorer, widgets.Button, name)[0].click()


def press(explorer, name):
    """Click a button, and wait for the work that it starts."""
    click(explorer, name)
    explorer._workbench.worker.wait()


def choose(explorer, name, value, within=None):
    parts(within or explorer, widgets.Dropdown | widgets.Checkbox | widgets.Text, name)[0].value = value
    explorer._workbench.worker.wait()


def turn(explorer, page):
    """Open the tab at this position, and return it."""
    (tabs,) = parts(explorer, widgets.Tab)
    tabs.selected_index = page
    explorer._workbench.worker.wait()
    return tabs.children[page]


def send_files(button, files):
    """Do as the browser does with these files, which map names to text or bytes. Return any problem that it shows."""
    contents = [each.encode() if isinstance(each, str) else each for each in files.values()]
    data = b"".join(contents)
    listed = [{"name": name, "size": len(content)} for name, content in zip(files, contents, strict=True)]
    with mock.patch.object(button, "send") as send:
        button.receive({"kind": "begin", "id": "test", "files": listed})
        while (answer := send.call_args.args[0])["kind"] == "next":
            button.receive({"kind": "chunk", "id": "test"}, [data[answer["start"] : answer["end"]]])
    return answer["problem"]


def upload(explorer, button, files):
    """Upload files, which map names to text or bytes. For a folder, the names are paths such as "run/0.csv"."""
    assert not send_files(parts(explorer, UploadButton, button)[0], files)
    explorer._workbench.worker.wait()


def made_by_code(explorer):
    """Return the variables that the explorer's code defines."""
    made = {}
    exec(explorer.code, made)  # noqa: S102
    return made


def threads():
    """Return the background threads of all explorers."""
    return [thread for thread in threading.enumerate() if thread.name == "pamelakit explorer"]


class Gate:
    """Holds each call in the background until it is let through."""

    def __init__(self):
        self._arrived = threading.Semaphore(0)
        self._passes = threading.Semaphore(0)
        self.open = False

    def hold(self):
        if not self.open and threading.current_thread() is not threading.main_thread():
            self._arrived.release()
            assert self._passes.acquire(timeout=PATIENCE)

    def await_call(self):
        assert self._arrived.acquire(timeout=PATIENCE)

    def let_through(self, for_good=False):
        self.open = for_good
        self._passes.release()
