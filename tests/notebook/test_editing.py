"""Highlighting and completion in %%pamela cells."""

import re

import pandas as pd
import pytest
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from playwright.sync_api import expect

import pamelakit as pk
from pamelakit.notebook import completion
from tests.helpers.paths import ROOT

MODEL = "numeric parameter speed = 2\nresource server = fcfs(1)  # a secret\nprocess step(size) = "


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (f"%%pamela m\n{MODEL}use(se", {"server", "send", "seq"}),
        (f"%%pamela m\n{MODEL}delay(2*si", {"size", "signal"}),
        (f"%%pamela m\n{MODEL}par (rank = 1, 4) delay(ra", {"rank"}),
        ("%%pamela m\n imp", {"import"}),
        ("%%pamela m\nprocess main = halo(di", {"dims", "div"}),
        ('%%pamela m\nimport "clu', {'"cluster'}),
        ("%%pamela m --machine csd3-cclake-", {"csd3-cclake-ib", "csd3-cclake-roce"}),
        ("%%pamela m --machine my_", {"my_machine"}),
        ("%%pamela m --measured my_", {"my_runs"}),
        ("%%pamela m --m", {"--machine", "--measured"}),
        ("my_r", {"my_runs"}),
    ],
)
def test_completion(cell, expected):
    shell = InteractiveShell.instance()
    shell.run_line_magic("reload_ext", "pamelakit")
    shell.user_ns.update(my_machine=pk.load("bus"), my_runs=pd.DataFrame())
    with provisionalcompleter():
        found = list(shell.Completer.completions(cell, len(cell)))
    assert {re.split(r"[ (*]", cell[: each.start] + each.text)[-1] for each in found} == expected


def test_the_words_that_are_highlighted_are_the_language_s():
    script = (ROOT / "labextension/static/highlighting.js").read_text()
    keywords, built_in = (
        set(re.findall(r"\w+", words)) for words in re.findall(r"const (?:KEYW|BUILT)\w+ =(.*?);", script, re.S)
    )
    grammar = set(re.findall(r'"([a-z]+)"', (ROOT / "pamelakit/language/grammar.lark").read_text())) | {"seq"}
    assert keywords == set(completion.KEYWORDS) == grammar and built_in == set(completion.BUILT_IN)


@pytest.mark.slow
def test_jupyterlab_highlights_and_completes(page, lab, tmp_path):
    page.goto(lab)
    page.get_by_text("| Idle").wait_for()
    editor = page.locator(".jp-CodeCell .cm-content").first

    def write(text):
        editor.click()
        page.keyboard.press("Control+a")
        page.keyboard.insert_text(text)

    def colour(word):
        return editor.locator("span", has_text=re.compile(f"^{word}$")).first.evaluate(
            "span => getComputedStyle(span).color"
        )

    expect(
        page.locator(".cm-content", has_text="%%pamela sbli").locator("span", has_text=re.compile("^process$")).first
    ).to_be_attached()
    write("%load_ext pamelakit\nif 7: print('loaded')  # remark")
    keyword, number, comment = colour("if"), colour("7"), colour("# remark")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".jp-CodeCell .jp-OutputArea").first).to_contain_text("loaded")
    write(f"%%pamela m\n% it's a remark\n{MODEL}seq (i = 1, 4) use(server, 3ms * spe")
    assert [colour(word) for word in ("resource", "3ms", "% it's a remark")] == [keyword, number, comment]
    page.keyboard.press("Tab")
    expect(page.locator(".jp-Completer-item")).to_contain_text(["speed"])
    page.locator(".jp-CodeCell").first.screenshot(path=tmp_path / "cell.png")
