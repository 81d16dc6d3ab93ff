"""The pages' links lead somewhere in a plain repository viewer, which is stricter about them than the built site."""

import re
from functools import cache

import pytest
from markdown_it import MarkdownIt

from tests.helpers.paths import PAGES, ROOT

CONTENTS = ROOT / "docs" / "index.md"


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def links(page):
    """Each local link and picture on a page, as a path and an anchor."""
    for token in tokens(page):
        for child in token.children or []:
            target = child.attrGet("href") or child.attrGet("src")
            if target and not target.startswith(("http://", "https://")):
                path, _, anchor = target.partition("#")
                yield (page.parent / (path or page.name)).resolve(), anchor


def anchors(page):
    """The anchors that GitHub makes of a page's headings."""
    headings = [tokens(page)[i + 1].content for i, token in enumerate(tokens(page)) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_each_link_leads_to_a_file_and_a_heading(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_the_contents_list_every_page():
    listed = {path for path, _ in links(CONTENTS)}
    missing = [page.name for page in PAGES if page != CONTENTS and page.resolve() not in listed]
    assert missing == [], "Add a line for each of these pages to one of the lists in docs/index.md."
