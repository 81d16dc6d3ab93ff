"""Uploads, as a user meets them."""

import json

import pytest

from tests.helpers.browser import BrowserExplorer, run_notebook
from tests.helpers.explorers import AMDAHL
from tests.helpers.paths import STORED

pytestmark = pytest.mark.slow


def upload_timings(explorer, folder):
    """A table over the limit, and then a small one twice under one name."""
    file = folder / "runs.csv"
    file.write_bytes(b"0" * 30_000_000)
    explorer.upload("Upload timings", file)
    explorer.shows("That is 30 MB, and an upload can have up to 20 MB", "too-large")
    for count in (4, 5):
        file.write_text("P,time\n" + "".join(f"{P},{8 / P}\n" for P in range(1, count + 1)))
        explorer.upload("Upload timings", file)
        explorer.shows(f"From runs.csv: {count} runs")
    explorer.lacks("30 MB")


def upload_traces(explorer, folder):
    """A trace of 30 MB, whose duration shows that its end arrived, and then a small folder."""
    event = {"ph": "X", "name": "a", "pid": 0, "tid": 0, "dur": 1000, "args": {"padding": "x" * 10_000}}
    file = folder / "large.json"
    file.write_text(json.dumps([event | {"ts": 1000 * step} for step in range(3000)]))
    explorer.turn("Trace")
    explorer.upload("Upload trace", file)
    explorer.shows("large.json (uploaded): Measured trace of 3 s")
    explorer.upload("Upload folder", STORED / "recording-1")
    explorer.shows("recording-1 (uploaded): Measured trace of 82.28 ms", "folder")


def test_large_files_and_folders_are_uploaded(page, lab, tmp_path):
    (folder := tmp_path / "lessons" / "inputs").mkdir()
    run_notebook(page, lab, folder, f"%%pamela amdahl\n{AMDAHL}")
    explorer = BrowserExplorer(page, "amdahl")
    upload_timings(explorer, tmp_path)
    upload_traces(explorer, tmp_path)
