"""Runs the lessons, and saves their outputs and what their solutions print.

Give numbers, as in `02 07`, to run only those. It prints the text that has changed, since the prose may quote it.
"""

import difflib
import sys
import tempfile
from pathlib import Path

import nbformat

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.lessons import notebooks

# A saved lesson has no live widgets, so it keeps only what any viewer can show.
LIVE_TYPES = ("application/vnd.jupyter.widget-view+json", "application/vnd.pamelakit.saved-view+json")


def print_changes(old, new):
    for line in difflib.ndiff(old.splitlines(), new.splitlines()):
        if line.startswith(("-", "+")):
            print(f"    {line}")


def refresh(path):
    lesson = notebooks.read(path)
    with tempfile.TemporaryDirectory() as folder:
        run = notebooks.run_without_browser(lesson, Path(folder))
    solutions = notebooks.solutions(lesson)
    for index, (cell, executed) in enumerate(zip(lesson.cells, run.cells, strict=True)):
        if cell.cell_type != "code":
            continue
        cell.execution_count = executed.execution_count
        if index in solutions:
            solution = solutions[index]
            printed = notebooks.printed(executed)
            print_changes(solution["printed"], printed)
            start, end = solution.span("printed")
            lesson.cells[index + 1].source = solution.string[:start] + printed + solution.string[end:]
            continue
        print_changes(notebooks.shown_text(cell), notebooks.shown_text(executed))
        cell.outputs = executed.outputs
        for output in cell.outputs:
            for live_type in LIVE_TYPES:
                output.get("data", {}).pop(live_type, None)
    nbformat.write(lesson, path)


for path in notebooks.LESSONS:
    if path.name.startswith(tuple(sys.argv[1:]) or ""):
        print(path.name, flush=True)
        refresh(path)
