"""Keeps a widget's last view in its cell's output, for a notebook that is saved, exported or opened with no kernel.

The kernel sends each new view as a message of the widget's, and `labextension/static/saved_view.js` stores it. Other
front ends ignore the message, and keep the first view. Jupyter's own `update_display` would build the widget again.
"""

import base64
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import ipywidgets as widgets
from IPython.core.getipython import get_ipython

from pamelakit._util import markup
from pamelakit.notebook.controls import parts

MARKER = "application/vnd.pamelakit.saved-view+json"  # An output with this type is shown by our extension.
_VERSION = 1

# The seconds without a change before a view is drawn. It is a judgement: drawing would slow the steps of a drag.
_REST = 0.7
_TITLE_STYLE = "font-weight: bold; border-bottom: 1px solid #8888; margin: 6px 0"


class View(NamedTuple):
    """The data of an output and its metadata, both by MIME type."""

    data: dict[str, Any]
    metadata: dict[str, Any]


def first_view(roots: list[widgets.Widget], text: str) -> View:
    """Return a view with only the first chart inside these widgets, which keeps a notebook small."""
    pictures = (chart.picture() for chart in visible_widgets(roots) if hasattr(chart, "picture"))
    return _view(text, next(filter(None, pictures), None))


def whole_view(roots: list[widgets.Widget], last_html: str, text: str) -> View:
    """Return a view with all the text, the settings and the charts inside these widgets, and then `last_html`."""
    blocks = [parts.STYLE]
    pictures = []
    for widget in visible_widgets(roots):
        if _has_class(widget, parts.LIVE_ONLY):
            continue
        if isinstance(widget, widgets.Tab):
            blocks.append(markup.text(widget.titles[widget.selected_index], _TITLE_STYLE))
        elif hasattr(widget, "picture"):
            picture = widget.picture()
            if picture:
                pictures.append(picture)
                blocks.append(markup.image(picture, "chart"))
        elif isinstance(widget, widgets.HTML | widgets.HTMLMath):
            blocks.append(widget.value)
        elif isinstance(widget, widgets.Dropdown | widgets.Text | widgets.Textarea | widgets.Checkbox):
            blocks.append(_setting_html(widget))
    view = _view(text, next(iter(pictures), None))
    view.data["text/html"] = f'<div class="{parts.PROSE}">{"".join(blocks)}{last_html}</div>'
    return view


def _setting_html(control: widgets.Widget) -> str:
    """Return a control's label and value as words, or "" if it lacks either."""
    if not control.description or not control.value:
        return ""
    if isinstance(control, widgets.Checkbox):
        words = f"✓ {control.description}"
    elif isinstance(control, widgets.Dropdown):
        words = f"{control.description}: {control.label}"
    else:
        words = f"{control.description}: {control.value}"
    return markup.text(words, "display: inline-block; margin-right: 2em; font-size: 90%")


def _view(text: str, picture: Any) -> View:
    view = View({"text/plain": text, MARKER: {"version": _VERSION}}, {})
    if picture:  # Some viewers, and an export to PDF, show no HTML.
        view.data["image/png"] = base64.b64encode(picture.png()).decode()
        view.metadata["image/png"] = {"width": picture.screen_width}
    return view


def visible_widgets(roots: list[widgets.Widget]) -> Iterator[widgets.Widget]:
    """Yield the widgets that are on the screen and up to date, from the top down. A chart's own parts are left out."""
    for widget in roots:
        if widget.layout.display == "none" or _has_class(widget, parts.STALE):
            continue
        yield widget
        if isinstance(widget, widgets.Tab | widgets.Accordion | widgets.Stack):
            if widget.selected_index is not None:
                yield from visible_widgets([widget.children[widget.selected_index]])
        elif not hasattr(widget, "picture"):
            yield from visible_widgets(list(getattr(widget, "children", ())))


def _has_class(widget: widgets.Widget, css_class: str) -> bool:
    return css_class in widget.get_state("_dom_classes")["_dom_classes"]


def visible_text(root: widgets.Widget) -> str:
    """Return the HTML of all the text that is on the screen inside a widget."""
    return "".join(widget.value for widget in visible_widgets([root]) if isinstance(widget, widgets.HTML))


class ViewSaver:
    """Sends a widget's view to the notebook whenever it has changed and then come to rest."""

    def __init__(self, widget: widgets.Widget, draw: Callable[[], View]) -> None:
        self._widget = widget
        self._draw = draw
        self._timer: threading.Timer | None = None
        self._sent: View | None = None
        self._is_wanted = hasattr(get_ipython(), "kernel")  # A terminal has no notebook to keep a view.

    def stop(self) -> None:
        """Save no more views."""
        self._is_wanted = False
        self.changed()

    def changed(self) -> None:
        """Start the wait again."""
        if self._timer:
            self._timer.cancel()
        self._timer = None
        if self._is_wanted:
            self._timer = threading.Timer(_REST, self._send)
            self._timer.daemon = False  # Python would crash if it ended while this thread was drawing.
            self._timer.start()

    def _send(self) -> None:
        view = self._draw()
        # If the widget has changed during the drawing, this view may mix two states, and a newer one is on its way.
        if self._timer is threading.current_thread() and view != self._sent:
            self._sent = view
            self._widget.send({MARKER: view._asdict()})
