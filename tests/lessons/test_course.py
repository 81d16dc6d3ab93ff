"""Each lesson, as a student meets it. It runs once, with its solutions typed in, and all its tests look at that run.

One JupyterLab and one browser serve every lesson. Without Chromium, a bare kernel runs each, and its steps are skipped.
"""

from typing import NamedTuple

import nbformat
import pytest
from playwright.sync_api import expect

from tests.helpers.browser import CHROMIUM, opened_page, started_lab
from tests.lessons import notebooks, student
from tests.lessons.steps import STEPS

pytestmark = pytest.mark.slow

LAPTOP = {"width": 1280, "height": 720}
REFRESH = "If the new output is right, run `make lessons`, and check the prose that quotes it."


class Run(NamedTuple):
    number: int
    saved: nbformat.NotebookNode
    executed: nbformat.NotebookNode
    opened: student.OpenLesson | None


@pytest.fixture(scope="module")
def classroom(tmp_path_factory):
    """JupyterLab's page. Each lesson in its folder has the solutions typed in."""
    folder = tmp_path_factory.mktemp("classroom")
    notebooks.prepare_kernels(folder)
    with started_lab(folder, "--LabApp.expose_app_in_browser=True") as address, opened_page() as page:
        for path in notebooks.LESSONS:
            nbformat.write(notebooks.solved(notebooks.read(path)), folder / "lessons" / path.name)
        page.set_viewport_size(LAPTOP)
        page.emulate_media(reduced_motion="reduce")
        page.goto(address)
        page.get_by_text("| Idle").wait_for()  # `pamelakit lab` opens the first lesson.
        yield page


@pytest.fixture(scope="module", params=notebooks.LESSONS, ids=lambda path: path.stem)
def run(request, tmp_path_factory):
    path = request.param
    number = int(path.name[:2])
    saved = notebooks.read(path)
    if not CHROMIUM:
        yield Run(number, saved, notebooks.run_without_browser(saved, tmp_path_factory.mktemp("lesson")), None)
        return
    page = request.getfixturevalue("classroom")
    if number > 1:
        student.close_all(page)
    opened = student.OpenLesson(page, path.name, saved)
    yield Run(number, saved, opened.run_all(), opened)


def test_run_all_reaches_the_end_with_no_error_or_warning(run):
    for cell in run.executed.cells:
        for output in cell.get("outputs", ()):
            assert output.output_type != "error", f"{output.ename}: {output.evalue}"
            assert output.get("name") != "stderr", output.text


@pytest.mark.saved_outputs
def test_the_saved_text_is_what_the_cells_show(run):
    for saved, executed in zip(run.saved.cells, run.executed.cells, strict=True):
        if saved.source != notebooks.YOUR_ANSWER:
            assert notebooks.shown_text(executed) == notebooks.shown_text(saved), REFRESH


@pytest.mark.saved_outputs
def test_the_saved_figures_are_those_that_the_cells_draw(run):
    assert list(notebooks.figure_differences(run.saved, run.executed)) == [], REFRESH


def test_each_solution_prints_the_answer_that_it_shows(run):
    for index, solution in notebooks.solutions(run.saved).items():
        assert notebooks.printed(run.executed.cells[index]) == solution["printed"], REFRESH


def test_the_student_starts_at_the_top_and_sees_what_each_step_promises(run):
    lesson = run.opened
    if lesson is None:
        pytest.skip("Chromium is not on the PATH")
    expect(lesson.cells.first.locator("h1")).to_be_in_viewport()

    covered = [index for index, cell in enumerate(run.saved.cells) if notebooks.is_answer(cell)]
    assert lesson.covered_at_first == lesson.covered() == covered
    while covered:  # A click uncovers one answer, which is a run of neighbouring cells, and leaves the later ones.
        index = covered[0]
        lesson.cells.nth(index).click()
        while index in covered:
            covered.remove(index)
            index += 1
        assert lesson.covered() == covered

    for index in notebooks.solutions(run.saved):
        solution = lesson.cells.nth(index + 1)
        expect(solution.get_by_text("It prints:").last).to_be_hidden()
        solution.locator("summary").click()
        expect(solution.get_by_text("It prints:").last).to_be_visible()

    STEPS[run.number](lesson)
    assert lesson.untaken == []
    assert lesson.page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() == 0
