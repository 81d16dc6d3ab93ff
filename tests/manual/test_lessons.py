"""The course. nbval checks what the lessons print; these tests check their solutions, sliders, links and data."""

import ast
import gzip
import json
import re
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers.paths import ROOT

FOLDER = ROOT / "notebooks"
LESSONS = sorted(FOLDER.glob("*.ipynb"))
SOLUTION = re.compile(
    r"<details><summary>Solution</summary>\n\n```python\n(.*?)```\n\n\*\*It prints:\*\*\n\n```text\n(.*?)```", re.S
)
each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)

# Every slider of a lesson's own has its values in order, and at its far end must change the plot with no error.
DRAG = """
for slider in shown.sliders.values():
    before = shown.image.value
    assert list(slider.options) == sorted(slider.options)
    slider.index = 0 if 2 * slider.index >= len(slider.options) else len(slider.options) - 1
    assert not shown.error.value, shown.error.value
    assert shown.image.value != before
"""


def cells(path, kind=None):
    return [cell for cell in nbformat.read(path, as_version=4).cells if kind in (None, cell.cell_type)]


def prose(path):
    return "\n".join(cell.source for cell in cells(path, "markdown"))


def without_display(source):
    """The cell's definitions. What it only shows is slow, and nbval runs that."""
    if source.startswith("%%pamela"):
        return source.replace("\n", " --quiet\n", 1)
    if "%load_ext" in source:
        return source
    kept = []
    for statement in ast.parse(source).body:
        text = ast.unparse(statement)
        if text.startswith("Sliders("):
            kept.append(f"shown = {text}{DRAG}")
        elif not isinstance(statement, ast.Expr):
            kept.append(text)
    return "\n".join(kept)


@pytest.mark.slow
@each_lesson
def test_each_solution_prints_the_answer_that_it_shows(path, monkeypatch):
    monkeypatch.setenv("TQDM_DISABLE", "1")  # On a slow computer, a progress bar would be part of what is printed.
    solutions = SOLUTION.findall(prose(path))
    assert len(solutions) == prose(path).count("## Exercise") >= 2
    sources = [without_display(cell.source) for cell in cells(path, "code")] + [code for code, _ in solutions]
    lesson = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    NotebookClient(lesson, timeout=300, resources={"metadata": {"path": FOLDER}}).execute()
    printed = ["".join(output.get("text", "") for output in cell.outputs) for cell in lesson.cells[-len(solutions) :]]
    assert printed == [answer for _, answer in solutions]


@each_lesson
def test_a_lesson_has_a_prediction_sliders_and_plots_that_need_no_kernel(path):
    code = cells(path, "code")
    outputs = [output for cell in code for output in cell.outputs]
    assert "**Predict.**" in prose(path)
    with_sliders = [
        out.data for out in outputs if re.match("<Explorer|<Sliders", out.get("data", {}).get("text/plain", ""))
    ]
    assert with_sliders
    assert all(set(data) == {"text/plain", "image/png"} for data in with_sliders)
    assert not [out for out in outputs if out.output_type == "error" or out.get("name") == "stderr"]
    assert "widgets" not in json.loads(path.read_text("utf-8"))["metadata"]


@each_lesson
def test_a_lesson_is_listed_and_its_links_lead_on(path):
    links = re.findall(r"\]\(([^)]+)\)", prose(path))
    assert [link for link in links if not (FOLDER / link).is_file()] == []
    assert all(following.name in links for following in LESSONS[LESSONS.index(path) + 1 :][:1])
    assert f"(../notebooks/{path.name})" in (ROOT / "docs" / "course.md").read_text("utf-8")


def test_the_recordings_are_small_and_hold_no_path_of_the_recording_computer():
    for path in filter(Path.is_file, (FOLDER / "studies").rglob("*")):
        content = path.read_bytes()
        assert len(content) < 300_000, path.name
        text = gzip.decompress(content) if path.suffix == ".gz" else content
        assert not re.search(rb"""(?:^|[\s"'=])/(?:home|root|tmp|work|Users)/""", text), path.name


def test_a_slider_shows_an_error_in_place_of_a_stale_plot(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    from sliders import Sliders

    shown = Sliders(lambda ax, n=1: ax.plot([0, 1 / n]), n=[0, 1])  # it must start at the default, as 0 would fail
    shown.sliders["n"].value = 0
    assert (bytes(shown.image.value), shown.error.value) == (b"", "ZeroDivisionError: division by zero")
    shown.sliders["n"].value = 1
    assert shown.image.value
    assert not shown.error.value
