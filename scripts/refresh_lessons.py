"""Runs the lessons and saves their outputs. Give numbers, as in `02 07`, to run only those."""

import os
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

os.environ["TQDM_DISABLE"] = "1"  # or a slow machine would save a progress bar among the outputs

for path in sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb")):
    if not path.name.startswith(tuple(sys.argv[1:]) or ""):
        continue
    lesson = nbformat.read(path, as_version=4)
    resources = {"metadata": {"path": path.parent}}
    NotebookClient(lesson, resources=resources, store_widget_state=False, record_timing=False).execute()
    for output in (output for cell in lesson.cells for output in cell.get("outputs", ())):
        # With no kernel behind it, JupyterLab would show an error in place of the widget's picture.
        output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
    nbformat.write(lesson, path)
