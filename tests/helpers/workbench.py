"""Opening an explorer's tabs by title, and reading what they show."""

import html
import re

import ipywidgets as widgets

from tests.helpers.explorers import parts, turn


def turn_to(explorer, title):
    """Open the tab with this title, and return it."""
    (tabs,) = parts(explorer, widgets.Tab)
    return turn(explorer, tabs.titles.index(title))


def shown(widget):
    """Return the words inside a widget that are not hidden, without their markup."""
    if widget.layout.display == "none":
        return ""
    if isinstance(widget, widgets.HTML):
        words = re.sub("</?code>", "", widget.value)
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", words)).split())
    return " ".join(filter(None, map(shown, getattr(widget, "children", ()))))
