"""What can be checked of the lessons without running them: their conventions, links and data."""

import gzip
import re
import sys
from itertools import pairwise

import pytest

from tests.helpers.paths import ROOT
from tests.lessons import notebooks
from tests.lessons.notebooks import FOLDER, LESSONS, is_answer, prose, read

each_lesson = pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.stem)


@each_lesson
def test_each_prediction_is_followed_by_a_tagged_answer(path):
    lesson = read(path)
    predictions = 0
    for cell, following in pairwise(lesson.cells):
        is_prediction = cell.source.startswith("**Predict.**")
        assert is_prediction == (is_answer(following) and not is_answer(cell)), cell.source
        predictions += is_prediction
    assert predictions == prose(lesson).count("**Predict.**") > 0


@each_lesson
def test_each_exercise_has_a_solution(path):
    lesson = read(path)
    solutions = notebooks.solutions(lesson).values()
    assert len(solutions) == prose(lesson).count("## Exercise") >= 2
    assert all(solutions)


@each_lesson
def test_a_lesson_has_sliders_whose_picture_needs_no_kernel(path):
    lesson = read(path)
    outputs = [output for cell in lesson.cells for output in cell.get("outputs", ())]
    shown = [output.data for output in outputs if "data" in output]
    with_sliders = [data for data in shown if data["text/plain"].startswith(("<Explorer", "<Sliders"))]
    assert with_sliders
    assert all(set(data) == {"text/plain", "image/png"} for data in with_sliders)
    assert "widgets" not in lesson.metadata


@each_lesson
def test_a_lesson_is_listed_and_its_links_lead_on(path):
    links = re.findall(r"\]\(([^)]+)\)", prose(read(path)))
    assert [link for link in links if not (FOLDER / link).is_file()] == []
    assert all(following.name in links for following in LESSONS[LESSONS.index(path) + 1 :][:1])
    assert f"(../notebooks/{path.name})" in (ROOT / "docs" / "course.md").read_text("utf-8")


def test_the_recordings_are_small_and_hold_no_path_of_the_recording_computer():
    for path in (FOLDER / "studies").rglob("*"):
        if not path.is_file():
            continue
        content = path.read_bytes()
        assert len(content) < 300_000, path.name
        text = gzip.decompress(content) if path.suffix == ".gz" else content
        assert not re.search(rb"""(?:^|[\s"'=])/(?:home|root|tmp|work|Users)/""", text), path.name


def test_a_slider_shows_an_error_in_place_of_a_stale_plot(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    from sliders import Sliders

    shown = Sliders(lambda ax, n=1: ax.plot([0, 1 / n]), n=[0, 1])  # It must start at the default, as 0 would fail.
    shown.sliders["n"].value = 0
    assert (bytes(shown.image.value), shown.error.value) == (b"", "ZeroDivisionError: division by zero")
    shown.sliders["n"].value = 1
    assert shown.image.value
    assert not shown.error.value
