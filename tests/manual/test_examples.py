import doctest
import re

import pytest

import pamelakit as pk
from tests.helpers.paths import OTHER_PAGES, ROOT


@pytest.mark.slow
@pytest.mark.parametrize(
    "page", [page for page in OTHER_PAGES if ">>>" in page.read_text("utf-8")], ids=lambda page: page.name
)
def test_the_examples_print_what_they_show(page):
    result = doctest.testfile(
        str(page), module_relative=False, encoding="utf-8", optionflags=doctest.NORMALIZE_WHITESPACE
    )
    assert (result.failed, result.attempted > 0) == (0, True)


def test_the_language_page_s_models_run():
    program, machine = map(
        pk.parse, re.findall(r"```pamela\n(.*?)```", (ROOT / "docs" / "language.md").read_text("utf-8"), re.S)
    )
    assert program.simulate().time == pytest.approx(40 / 8 + 4 * 0.05)
    assert pk.parse("process main = compute(0, 4e9, 0)").on(machine).reduce().time() == 2
