"""The %%pamela magic and the explorer. This is the only package that imports IPython and ipywidgets.

- `magic` and `completion` are what `%load_ext pamelakit` registers.
- `explorer` is the widget. Its `workbench` holds the `tabs`, which share one `state`.
- `code_export` writes that state as Python, `memory` hands it to the next run of the cell, and `saved_view` keeps a
  picture of it in the notebook.
- `charts` draws the live charts.
- `panels` says what each panel stands for: its machine, its runs and its x axis. It has no widgets.
- `curves` works out what a panel shows at the sliders' values. It has no widgets either.
- `controls` has the sliders, the choice of machines and runs, and small shared widgets.
- `background` runs slow work without holding up the sliders.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pamelakit.notebook.explorer import Explorer

__all__ = ["Explorer"]


def __getattr__(name: str) -> object:
    """Import the explorer on first use, so that `%load_ext` does not wait for pandas and matplotlib."""
    if name != "Explorer":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from pamelakit.notebook.explorer import Explorer

    return Explorer
