"""The check of the lessons' figures, tried on planted faults."""

import copy
from itertools import combinations

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

from pamelakit.plots.picture import Picture
from tests.lessons import figures, notebooks


@pytest.fixture
def summary_of(monkeypatch):
    """A function that draws on one panel, and returns the summary that the PNG file carries."""
    monkeypatch.setattr(Figure, "savefig", Figure.savefig)  # so that the original comes back afterwards
    figures.summarise_every_png()

    def drawn(draw, y, size=(1, 1)):
        picture = Picture(figsize=size)
        axes = picture.subplots()
        axes.set_axis_off()
        draw(axes, np.array(y, float))
        return figures.summary_in(picture.png())

    return drawn


X = [1, 2, 3, 4]
DRAWINGS = {
    "line": lambda axes, y: axes.plot(X, y),
    "points": lambda axes, y: axes.scatter(X, y),
    "bars": lambda axes, y: axes.bar(X, y),
    "band": lambda axes, y: axes.fill_between(X, y / 2, y),
    "error bars": lambda axes, y: axes.vlines(X, y / 2, y),
    "arrows": lambda axes, y: axes.quiver(X, X, X, y),
    "image": lambda axes, y: axes.imshow([y, y]),
    "title": lambda axes, y: axes.set_title(y.round(1)),
}


@pytest.mark.parametrize("kind", DRAWINGS)
def test_a_figure_differs_by_its_data_and_not_by_its_last_digits_or_its_looks(summary_of, kind):
    draw = DRAWINGS[kind]
    saved = summary_of(draw, [1, 3, 4, 9])
    with matplotlib.rc_context({"font.family": "serif", "axes.xmargin": 0.3, "lines.linewidth": 4}):
        assert not list(figures.differences(saved, summary_of(draw, [1, 3.00001, 4, 8.99999], size=(1.5, 1))))
    assert list(figures.differences(saved, summary_of(draw, [1, 3.3, 4, 9])))
    assert list(figures.differences(saved, summary_of(draw, [1, 4, 3, 9])))


def test_a_picture_with_no_summary_never_passes():
    unsummarised = figures.summary_in(Picture(figsize=(1, 1)).png())
    assert list(figures.differences(unsummarised, unsummarised))


def test_two_pictures_swapped_in_a_lesson_are_both_found():
    lesson = notebooks.read(notebooks.LESSONS[0])
    swapped = copy.deepcopy(lesson)
    cells = [cell for cell in swapped.cells if notebooks.shown_figures(cell)]
    first, second = (cell.outputs[0].data for cell in cells)
    first["image/png"], second["image/png"] = second["image/png"], first["image/png"]

    assert not list(notebooks.figure_differences(lesson, lesson))
    found = " ".join(notebooks.figure_differences(swapped, lesson))
    assert all(f"In cell [{cell.execution_count}]" in found for cell in cells)


@pytest.mark.slow
def test_no_picture_in_the_course_could_pass_for_another():
    cells = [cell for path in notebooks.LESSONS for cell in notebooks.read(path).cells]
    summaries = [summary for cell in cells for summary in notebooks.shown_figures(cell)]
    assert len(summaries) > len(notebooks.LESSONS)
    assert all(summaries)
    assert all(list(figures.differences(one, other)) for one, other in combinations(summaries, 2))
