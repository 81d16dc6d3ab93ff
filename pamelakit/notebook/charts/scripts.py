"""The JavaScript that every chart needs. One hidden widget takes it to the browser, once for each kernel."""

import zlib
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import ipywidgets as widgets
import traitlets

STATIC = Path(__file__).with_name("static")

# Each of our modules comes after those that it imports.
_MODULES = ("adjustments.js", "page.js", "axes.js", "marks.js", "legend.js", "tooltip.js", "panel.js", "chart.js")
_BOKEH_FILES = ("bokeh.min.js", "bokeh-api.min.js")
_COMPRESSION_LEVEL = 3  # Higher levels take twice as long, and save a tenth.


class Scripts(widgets.Widget):  # type: ignore[misc]
    """BokehJS, compressed, and our own modules as pairs of a name and a text."""

    bokeh = traitlets.Bytes().tag(sync=True)
    modules: "traitlets.List[tuple[str, str]]" = traitlets.List().tag(sync=True)


def shared_scripts() -> Scripts:
    """Return the kernel's one widget of scripts. It is made again if the user has closed all widgets."""
    if _scripts().comm is None:
        _scripts.cache_clear()
    return _scripts()


@cache
def _scripts() -> Scripts:
    # Bokeh's Python side is slow to import, and is not needed.
    folder = Path(str(distribution("bokeh").locate_file("bokeh/server/static/js")))
    bokeh = b"\n".join((folder / name).read_bytes() for name in _BOKEH_FILES)
    modules = [(name, (STATIC / name).read_text("utf-8")) for name in _MODULES]
    return Scripts(bokeh=zlib.compress(bokeh, _COMPRESSION_LEVEL), modules=modules)
