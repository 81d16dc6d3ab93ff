"""Reads the lessons, runs them with their solutions, and compares what they show with what was saved.

The tests and scripts/refresh_lessons.py both use it, so a lesson is saved in the way that it is checked.
"""

import base64
import copy
import os
import re
import shutil
from itertools import pairwise

import nbformat
from bs4 import BeautifulSoup
from nbclient import NotebookClient

from tests.helpers.paths import ROOT
from tests.lessons import figures

FOLDER = ROOT / "notebooks"
LESSONS = sorted(FOLDER.glob("*.ipynb"))
ANSWER_TAG = "pamelakit-answer"
YOUR_ANSWER = "# Your answer"
SOLUTION = re.compile(
    r"<details><summary>Solution</summary>\s+.*?```python\n(?P<code>.*?)```\n\n"
    r"\*\*It prints:\*\*\n\n```text\n(?P<printed>.*?)```",
    re.S,
)
_EMBEDDED_PNG = re.compile(r"data:image/png;base64,([A-Za-z0-9+/=]+)")
_PATIENCE = 600  # seconds for a kernel to start or a cell to run, on a machine that may be heavily loaded

# A slow computer must show what a fast one does: no progress bars, and no explorer whose curves are still to come.
_KERNEL_STARTUP = f"""
import atexit, gc, os, sys
from unittest.mock import patch

gc.set_threshold(100_000)  # Collecting garbage takes much of a short-lived kernel's time, in imports and on exit.
atexit.register(gc.freeze)
sys.path.insert(0, {str(ROOT)!r})
from tests.lessons.figures import summarise_every_png

os.environ["TQDM_DISABLE"] = "1"
patch("pamelakit.notebook.tabs.curves._FIRST_PATIENCE", {_PATIENCE}).start()
summarise_every_png()
del atexit, gc, os, sys, patch, summarise_every_png
"""


def read(path):
    return nbformat.read(path, as_version=4)


def prose(lesson):
    return "\n\n".join(cell.source for cell in lesson.cells if cell.cell_type == "markdown")


def is_answer(cell):
    return ANSWER_TAG in cell.metadata.get("tags", ())


def solutions(lesson):
    """Return each exercise's solution, as a match of SOLUTION, by the index of the cell for the student's answer."""
    found = {}
    for index, (cell, following) in enumerate(pairwise(lesson.cells)):
        if cell.source == YOUR_ANSWER:
            found[index] = SOLUTION.search(following.source)
    return found


def solved(lesson):
    """Return a copy that has not been run, in which each solution is typed where the student would type it."""
    lesson = copy.deepcopy(lesson)
    for index, solution in solutions(lesson).items():
        lesson.cells[index].source = solution["code"]
    for cell in lesson.cells:
        if cell.cell_type == "code":
            cell.execution_count = None
            cell.outputs = []
    return lesson


def prepare_kernels(folder):
    """Make an IPython directory in the folder, whose kernels summarise their figures. Return its path."""
    startup = folder / "IPYTHONDIR" / "profile_default" / "startup"
    startup.mkdir(parents=True, exist_ok=True)
    (startup / "lessons.py").write_text(_KERNEL_STARTUP, "utf-8")
    return folder / "IPYTHONDIR"


def run_without_browser(lesson, folder):
    """Return the solved lesson with its outputs. It runs in an empty folder, among copies of the lessons' files."""
    files = shutil.copytree(FOLDER, folder / "lessons")
    client = NotebookClient(
        solved(lesson), timeout=_PATIENCE, startup_timeout=_PATIENCE, store_widget_state=False, record_timing=False
    )
    return client.execute(cwd=str(files), env=os.environ | {"IPYTHONDIR": str(prepare_kernels(folder))})


def printed(cell):
    return "".join(output.get("text", "") for output in cell.outputs)


def shown_text(cell):
    """Return all the words of a cell's outputs. A kernel may cut printed text into any number of outputs."""
    parts = []
    for output in cell.get("outputs", ()):
        if output.output_type == "stream":
            parts.append(output.text)
        elif output.output_type == "error":
            parts.append(f"{output.ename}: {output.evalue}\n")
        else:
            page = BeautifulSoup(output.data.get("text/html", ""), "html.parser")
            parts.append(f"{output.data.get('text/plain', '')}\n{page.get_text(' ', strip=True)}\n")
    return "".join(parts)


def shown_figures(cell):
    """Return the summary of each picture in a cell's outputs, including those inside HTML."""
    pictures = []
    for output in cell.get("outputs", ()):
        data = output.get("data", {})
        if "image/png" in data:
            pictures.append(data["image/png"])
        pictures += _EMBEDDED_PNG.findall(data.get("text/html", ""))
    return [figures.summary_in(base64.b64decode(picture)) for picture in pictures]


def figure_differences(saved, run):
    """Yield, in words, each way in which the pictures of a saved lesson are not those of a run of it."""
    for old_cell, new_cell in zip(saved.cells, run.cells, strict=True):
        if old_cell.cell_type != "code" or old_cell.source == YOUR_ANSWER:
            continue
        place = f"In cell [{old_cell.execution_count}]"
        old_figures = shown_figures(old_cell)
        new_figures = shown_figures(new_cell)
        if len(old_figures) != len(new_figures):
            yield f"{place}, {len(old_figures)} pictures were saved, and {len(new_figures)} are drawn."
            continue
        for old, new in zip(old_figures, new_figures, strict=True):
            for difference in figures.differences(old, new):
                yield f"{place}, {difference}."
