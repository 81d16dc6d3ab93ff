"""Small widgets and HTML that the tabs share, and the closing of a tree of widgets."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import ipywidgets as widgets

from pamelakit._util import markup
from pamelakit.notes import Note, as_html

Action = Callable[[], object]
Act = Callable[[Action], None]  # It does what the user asked for, and brings every tab up to date.

# Classes of CSS.
STALE = "pamelakit-stale"
LIVE_ONLY = "pamelakit-live-only"  # for text that a saved view leaves out
PROSE = "pamelakit-text"
SLIDERS = "pamelakit-sliders"
FOLD_BUTTON = "pamelakit-fold"
QUESTIONS = "pamelakit-questions"
MATTERS = "pamelakit-matters"
WIDE = "pamelakit-wide"  # for tables, which scroll sideways in a narrow window
MATTERED = "pamelakit-mattered"
STYLE = f"""<style>
.{STALE} {{ opacity: 0.2; filter: grayscale(1) }}
.{MATTERS} {{ background: #f0e44255; border-radius: 4px }}
.{MATTERS} .widget-label {{ font-weight: bold }}
.{MATTERED} {{ outline: 1px dashed #b0a400; outline-offset: -1px; border-radius: 4px }}
/* The tabs' titles take only the room that they need, and wrap in a narrow window. */
.pamelakit-tabs > .lm-TabBar {{ min-height: 0 !important; flex: none }}
.pamelakit-tabs > .lm-TabBar > .lm-TabBar-content {{ flex-wrap: wrap }}
.pamelakit-tabs > .lm-TabBar .lm-TabBar-tab {{ flex: 0 0 auto !important }}
.{WIDE} .widget-html-content {{ overflow-x: auto }}
.{WIDE} td {{ white-space: nowrap }}
.pamelakit-tabs > .widget-tab-contents {{ padding: 6px 0 2px !important; border-width: 1px 0 !important }}
.pamelakit-tabs .widget-checkbox label {{ display: flex; align-items: center }}
.pamelakit-text .widget-html-content {{ line-height: 1.5; min-width: 0 }}
.pamelakit-text img {{ max-width: 100%; height: auto; display: block }}
.pamelakit-text summary {{ font-size: 90%; cursor: pointer }}
.pamelakit-text table {{ border-collapse: collapse; font-size: 90% }}
.pamelakit-text :is(th, td) {{ padding: 1px 14px 1px 0; text-align: left; border-bottom: 1px solid #8884 }}
.{QUESTIONS} {{ margin: 4px 2px; padding: 2px 8px; border-left: 4px solid #56b4e9; max-width: 960px }}
.pamelakit-preview {{ display: flex; flex-wrap: wrap; gap: 4px 28px }}
.pamelakit-preview > div {{ max-width: 100%; overflow-x: auto }}
.pamelakit-preview pre {{ margin: 2px 0; font-size: 90%; line-height: 1.7; white-space: pre; tab-size: 8 }}
/* Where even one column is too narrow, the label gives way and not the track. */
.{SLIDERS} .widget-slider .widget-label {{ flex-shrink: 1; min-width: 3ch }}
.{SLIDERS} .widget-slider .slider-container {{ flex: 1 0 70px }}
button.{FOLD_BUTTON} {{ background: none; line-height: 24px; font-size: 85% }}
/* JupyterLab's arrow on a dropdown is black in every theme. */
[data-jp-theme-light="false"] .pamelakit-tabs .widget-dropdown > select {{
  appearance: auto; background-image: none; color-scheme: dark; padding-right: 0
}}
</style>"""


def row(children: Sequence[widgets.Widget]) -> widgets.HBox:
    """Return a row of widgets that wraps."""
    return widgets.HBox(children, layout=widgets.Layout(flex_flow="row wrap", max_width="960px"))


def labelled(kind: type[widgets.Widget], description: str, width: int = 170, **traits: Any) -> widgets.Widget:
    """Return a widget with a label in front. `width` is that of both, in pixels."""
    layout = widgets.Layout(width=f"{width}px", max_width="calc(100% - 12px)", margin="2px 10px 2px 2px")
    return kind(description=description, layout=layout, style={"description_width": "initial"}, **traits)


def text_box(description: str, width: int, placeholder: str, tooltip: str | None = None) -> widgets.Text:
    """Return a labelled box whose value changes only on Enter, or when the user leaves it."""
    return labelled(widgets.Text, description, width, continuous_update=False, placeholder=placeholder, tooltip=tooltip)


def button(description: str, tooltip: str) -> widgets.Button:
    """Return a button of the toolbars' size."""
    return widgets.Button(description=description, tooltip=tooltip, layout=widgets.Layout(width="100px"))


def prose() -> widgets.HTML:
    """Return an empty widget for text, tables and pictures."""
    return widgets.HTML().add_class(PROSE)


def set_visible(widget: widgets.Widget, is_visible: bool) -> None:
    """Show a widget, or hide it so that it takes no room."""
    widget.layout.display = None if is_visible else "none"


def set_options(dropdown: widgets.Dropdown, options: Sequence[str], value: str | None) -> None:
    """Set a dropdown's options and value at once. New options select the first, which the browser must not see."""
    with dropdown.hold_sync():
        dropdown.options = tuple(options)
        dropdown.value = value


def folded_notes(title: str, notes: Sequence[Note]) -> str:
    """Return notes in a fold, or "" if there are none."""
    if not notes:
        return ""
    return _fold(title, as_html(notes))


def folded_tables(tables: Iterable[markup.Titled]) -> str:
    """Return each table that has rows in a fold. Open, they would push the sliders out of sight."""
    return "".join(_fold(title, markup.table(header, rows)) for title, header, rows in tables if rows)


def _fold(title: str, html: str) -> str:
    return f"<details><summary>{markup.text(title, 'display: inline')}</summary>{html}</details>"


def close_all(roots: Iterable[widgets.Widget]) -> None:
    """Close widgets with their children, layouts and styles, which a widget's own `close` leaves alive."""
    for widget in roots:
        if widget.comm is not None:
            owned = [getattr(widget, name) for name in ("layout", "style") if widget.has_trait(name)]
            widget.close()
            close_all([*getattr(widget, "children", ()), *owned])


def replace_children(box: widgets.Box, children: Sequence[widgets.Widget]) -> None:
    """Give a box new children, and close the old ones."""
    old = box.children
    box.children = tuple(children)
    close_all(old)
