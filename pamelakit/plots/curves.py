"""Predicted and measured curves."""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pamelakit.plots.marks import Marks, key_of
from pamelakit.plots.scales import Scale, is_wide, scales_of, spaced
from pamelakit.plots.series import Array, Panel, Spread

__all__ = ["MOST_PANELS", "Array", "Panel", "Picture", "Spread", "is_wide", "overlay", "side_by_side", "spaced"]

# Okabe and Ito's palette, and then five of Tol's, which colour-blind readers can tell apart.
_COLOURS: tuple[str, ...] = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_COLOURS += ("#332288", "#999933", "#882255", "#44aa99", "#777777")
MOST_PANELS = 12
_COLUMNS = 4
DOTS_PER_INCH = 144


def machine_colour(position: int) -> str:
    return _COLOURS[position % len(_COLOURS)]


@contextmanager
def missing_glyphs_allowed() -> Iterator[None]:
    """A label in another script still shows, as boxes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class Picture(Figure):
    """A figure that shows itself in a notebook without pyplot."""

    def png(self) -> bytes:
        buffer = io.BytesIO()
        with missing_glyphs_allowed():
            self.savefig(buffer, format="png", dpi=DOTS_PER_INCH, pil_kwargs={"compress_level": 2})
        return buffer.getvalue()

    @property
    def screen_width(self) -> int:
        return round(self.get_figwidth() * 96)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.png(), {"width": self.screen_width}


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
        for position, panel in enumerate(panels):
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
            self.marks.append(Marks(axes, machine_colour(position)))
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
        legend = self.figure.legend([artists[name] for name in names], names, ncols=across, **style)
        for line in legend.get_lines():  # colour stands for the machine, so the key has none
            line.set_color("0.3")
            if line.get_linestyle() != "None":
                line.set_marker("")  # the dash that stands for a curve of one point
        for patch in legend.get_patches():
            patch.set(color="0.85", alpha=1)


def side_by_side(
    panels: Sequence[Panel], x_label: str, y_label: str, from_zero: bool = False, steady: bool = False
) -> Picture:
    """If `steady`, the y axis ends at round values, as the explorer's does."""
    return Sheet(panels, x_label, y_label, *scales_of(panels, from_zero, steady)).figure


def overlay(panels: Sequence[Panel], x_label: str, axes: Axes) -> None:
    """All in the caller's axes, each with its colour."""
    x_scale, y_scale = scales_of(panels, from_zero=False)
    _frame(axes, x_label, x_scale)
    y_scale.apply(axes.yaxis)
    axes.set_ylabel("time (s)")
    lines = []
    for position, panel in enumerate(panels):
        marks = Marks(axes, machine_colour(position))
        marks.show(panel)
        lines.append(marks.shown["bound"])
    # The labels are set afterwards, because a legend may drop one that starts with '_'.
    legend = axes.legend(lines, ["-"] * len(lines), frameon=False, title="fit, 90% band and runs", alignment="left")
    for label, panel in zip(legend.get_texts(), panels, strict=True):
        label.set_text(panel.title or "model")
        label.set_parse_math(False)


def _frame(axes: Axes, x_label: str, x_scale: Scale) -> None:
    x_scale.apply(axes.xaxis)
    axes.set_xlabel(x_label, parse_math=False, labelpad=2)
    axes.tick_params(labelsize=8.5)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
