"""Predicted and measured curves."""

import math
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes

from pamelakit.plots.colours import machine_colours
from pamelakit.plots.marks import Marks, key_of
from pamelakit.plots.panels import legend, require_axes
from pamelakit.plots.picture import Picture
from pamelakit.plots.scales import Scale, scales_of
from pamelakit.plots.series import Panel

MOST_PANELS = 12
_COLUMNS = 4


class Sheet:
    """A panel for each machine, on shared axes. Margins are fixed, since a layout engine would slow every redraw."""

    def __init__(self, panels: Sequence[Panel], x_label: str, y_label: str, x_scale: Scale, y_scale: Scale) -> None:
        rows = math.ceil(len(panels) / _COLUMNS)
        columns = math.ceil(len(panels) / rows)
        width, height = min(10.0, 3.4 + 3.2 * columns), 0.5 + 3.2 * rows
        names = key_of(panels)
        across = len(names) if sum(len(name) + 8 for name in names) < 15.5 * width else math.ceil(len(names) / 2)
        below = 0.95 if across < len(names) else 0.78  # room for a second row of the key
        margins = {"left": 0.8 / width, "right": 1 - 0.15 / width, "top": 1 - 0.5 / height, "bottom": below / height}
        self.figure = Picture(figsize=(width, height))
        grid = self.figure.add_gridspec(rows, columns, wspace=0.07, hspace=0.5, **margins)
        self.marks: list[Marks] = []
        for position, (panel, colour) in enumerate(_coloured(panels)):
            axes = self.figure.add_subplot(grid[divmod(position, columns)])
            _frame(axes, x_label, x_scale)
            title = panel.title if len(panel.title) < 30 else panel.title[:28] + "…"
            axes.text(0, 1.095, title, transform=axes.transAxes, fontsize=10.5, fontweight="bold", parse_math=False)
            if position % columns:
                axes.tick_params(labelleft=False)
                axes.yaxis.set_label_coords(0, 0.5)  # or each drawing would look for a place for the empty label
            else:
                axes.set_ylabel(y_label, parse_math=False)
                axes.yaxis.set_label_coords(-0.6 / (axes.get_position().width * width), 0.5)
            self.marks.append(Marks(axes, colour))
        self._y_scale: Scale | None = None
        self.show(panels, y_scale)
        self._add_key(names, across)

    def show(self, panels: Sequence[Panel], y_scale: Scale) -> None:
        """New data, for panels with the same titles, the same key and the same x axis."""
        shades: dict[str, str] = {}
        rescaled, self._y_scale = y_scale != self._y_scale, None  # unknown, should this fail half way
        for marks, panel in zip(self.marks, panels, strict=True):
            if rescaled:
                y_scale.apply(marks.axes.yaxis)
            marks.show(panel)
            marks.annotate(panel, shades)
        self._y_scale = y_scale

    def _add_key(self, names: Sequence[str], across: int) -> None:
        artists = {name: artist for marks in self.marks for name, artist in marks.shown.items()}
        style: dict[str, Any] = {"loc": "lower center", "frameon": False, "fontsize": 8.5, "columnspacing": 1.2}
        key = self.figure.legend([artists[name] for name in names], names, ncols=across, **style)
        for line in key.get_lines():  # colour stands for the machine, so the key has none
            line.set_color("0.3")
            if line.get_linestyle() != "None":
                line.set_marker("")  # the dash that stands for a curve of one point
        for patch in key.get_patches():
            patch.set(color="0.85", alpha=1)


def side_by_side(
    panels: Sequence[Panel], x_label: str, y_label: str, from_zero: bool = False, steady: bool = False
) -> Picture:
    """If `steady`, the y axis ends at round values, as the explorer's does."""
    return Sheet(panels, x_label, y_label, *scales_of(panels, from_zero, steady)).figure


def overlay(panels: Sequence[Panel], x_label: str, axes: Axes) -> None:
    """All in the caller's axes, each with its colour."""
    require_axes(axes)
    x_scale, y_scale = scales_of(panels, from_zero=False)
    _frame(axes, x_label, x_scale)
    y_scale.apply(axes.yaxis)
    axes.set_ylabel("time (s)")
    lines = []
    for panel, colour in _coloured(panels):
        marks = Marks(axes, colour)
        marks.show(panel)
        lines.append(marks.shown["predicted"])
    legend(axes, lines, [panel.title or "model" for panel in panels], title="fit, 90% band and runs", alignment="left")


def _coloured(panels: Sequence[Panel]) -> list[tuple[Panel, str]]:
    return list(zip(panels, machine_colours(panel.title for panel in panels), strict=True))


def _frame(axes: Axes, x_label: str, x_scale: Scale) -> None:
    x_scale.apply(axes.xaxis)
    axes.set_xlabel(x_label, parse_math=False, labelpad=2)
    axes.tick_params(labelsize=8.5)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[:].set_zorder(0.9)  # under every mark, so that a redraw can keep them with the grid
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
