"""The description of a chart, as plain data. `drawing` gives it to matplotlib, and `notebook.charts` to the browser.

Whatever a reader sees is decided here or by the modules that make a `Chart`: the scales, colours, captions and legend.
Colours are written as #rrggbb, for a white page. Widths of lines and markers are in points, and other sizes are in
CSS pixels.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pamelakit.plots.series import Array

INK = "#000000"
PAPER = "#ffffff"
_AXIS_HEIGHT = 52  # of an x axis with its numbers and its label

Range = tuple[float, float]
# The visible range of each axis that the user has zoomed, by `Chart.axis_key`. It is divided by the axis's `factor`.
Zoom = Mapping[str, Range]


class Axis(Struct, frozen=True):
    """An axis from the first of its `limits`, which is at the left or the bottom, to the second."""

    label: str
    limits: Range
    base: int = 0  # of a logarithmic scale, or 0 for a linear one
    unit: str = ""  # It follows a value in a tooltip. The label says it too.
    factor: float = 1  # If the unit may change, as from s to ms, this is how many of it make the basic unit.
    is_percent: bool = False  # If so, 1 is written as 100%.
    is_whole: bool = False  # If so, ticks lie only at whole numbers.
    is_signed: bool = False  # If not, a tick below zero has no label. If so, a percentage above zero has a +.
    names: Mapping[int, str] | None = None  # the name of each row, for a y axis that has no numbers
    has_grid: bool = False

    @property
    def quantity(self) -> str:
        """The label without the unit."""
        return self.label.removesuffix(f" ({self.unit})")


class Style(Struct, frozen=True):
    """How a mark looks."""

    colour: str = INK
    width: float = 1.0
    dashes: tuple[float, ...] = ()  # the lengths of a dash and a gap, as multiples of the width
    opacity: float = 1.0
    marker: Literal["", "dot", "ring", "halo", "cross", "dash"] = ""  # A halo is a ring that hides nothing.
    size: float = 5.0  # of the marker


class _Mark(Struct, frozen=True, eq=False, tag_field="kind", tag=str.lower):
    """Something that is drawn in a panel. A value that is NaN leaves a gap."""


class Line(_Mark, frozen=True):
    """A line through points. Like any mark, it is left out of tooltips and legends if it has no name."""

    name: str
    x: Array
    y: Array
    style: Style


class Band(_Mark, frozen=True):
    """The shading between two curves."""

    name: str
    x: Array
    low: Array
    high: Array
    style: Style


class Points(_Mark, frozen=True):
    """Markers, each of which may have an error bar from `low` to `high` along one axis."""

    name: str
    x: Array
    y: Array
    style: Style
    low: Array | None = None
    high: Array | None = None
    along: Literal["x", "y"] = "y"


class Rule(_Mark, frozen=True):
    """A line across the whole panel, at one value of an axis."""

    name: str
    axis: Literal["x", "y"]
    value: float
    style: Style


class Bars(_Mark, frozen=True):
    """Horizontal bars from zero, each with its own colour, and perhaps a label at its end."""

    name: str
    x: Array
    y: Array
    colours: Sequence[str]
    thickness: float = 0.75  # of a row
    labels: Sequence[str] = ()
    is_hollow: bool = False


class Piece(Struct, frozen=True):
    """A part of a `Strip`. It shows the first of its `labels` that fits."""

    name: str
    left: float
    right: float
    colour: str
    labels: Sequence[str]


class Strip(_Mark, frozen=True):
    """Named ranges of x, along the foot of a panel. Its `height` is a share of the panel's."""

    name: str
    pieces: Sequence[Piece]
    height: float


class Arrows(_Mark, frozen=True):
    """Arrows from one point to another."""

    name: str
    x: Array
    y: Array
    to_x: Array
    to_y: Array
    style: Style


class Image(_Mark, frozen=True):
    """Pixels, each of which is a position in the palette. The first row lies at the first of `y`."""

    name: str
    pixels: Array  # of uint8
    palette: Sequence[str]
    x: Range
    y: Range


class Cells(_Mark, frozen=True):
    """A square matrix in the colours of a scale. Its rows and columns both cover `extent`, and NaN is blank."""

    name: str
    values: Array
    extent: Range
    scale: Axis
    palette: Sequence[str]
    has_colour_bar: bool


Mark = Line | Band | Points | Rule | Bars | Strip | Arrows | Image | Cells


class Key(Struct, frozen=True):
    """An entry of a legend."""

    name: str
    shape: Literal["line", "upright", "marker", "patch"]
    style: Style


class Plot(Struct, frozen=True, eq=False):
    """One panel. Later marks lie over earlier ones."""

    title: str
    caption: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    height: int  # with the axes, and without the title


class Chart(Struct, frozen=True, eq=False):
    """Panels with one legend. They lie side by side in up to `columns` columns, or in fewer where room is short."""

    name: str  # what it shows, in a word or two, for those who cannot see it
    plots: Sequence[Plot]
    legend: Sequence[Key] = ()
    width: int = 960  # of the whole, where there is room
    columns: int = 1
    shared: Literal["", "x", "xy"] = ""  # the axes that are the same in every panel, and zoom together
    can_zoom: bool = True
    # A chart that sums up more data than it has pixels can return itself for a zoom and a width in pixels.
    in_detail: Callable[[Zoom, int], "Chart"] | None = None
    # Such a chart can also return the lines of a tooltip, for the position of a panel and a point in it.
    describe: Callable[[int, float, float], list[str]] | None = None

    def axis_key(self, position: int, axis: str) -> str:
        """Return the key in a `Zoom` of the "x" or "y" axis of the panel at this position."""
        if axis in self.shared:
            return axis
        return f"{axis}{position}"

    def zoomed(self, zoom: Zoom) -> "Chart":
        """Return the chart with its axes ending where the zoom does."""

        def narrowed(axis: Axis, key: str) -> Axis:
            if key not in zoom:
                return axis
            start, end = zoom[key]
            return replace(axis, limits=(start * axis.factor, end * axis.factor))

        plots = []
        for position, plot in enumerate(self.plots):
            x = narrowed(plot.x, self.axis_key(position, "x"))
            y = narrowed(plot.y, self.axis_key(position, "y"))
            plots.append(replace(plot, x=x, y=y))
        return replace(self, plots=plots)


def key_of(mark: Line | Band | Points | Rule, colour: str | None = None) -> Key:
    """Return a mark's entry in a legend, in its own colour or in another."""
    style = replace(mark.style, colour=colour or mark.style.colour)
    if isinstance(mark, Band):
        return Key(mark.name, "patch", style)
    if isinstance(mark, Points):
        return Key(mark.name, "marker", style)
    if isinstance(mark, Rule) and mark.axis == "x":
        return Key(mark.name, "upright", style)
    return Key(mark.name, "line", replace(style, marker=""))


def colour_keys(entries: Iterable[tuple[str, str]]) -> list[Key]:
    """Return a patch for each entry, which is a name and a colour."""
    return [Key(name, "patch", Style(colour)) for name, colour in entries]


def rows_height(rows: int, row_height: int) -> int:
    """Return the height of a panel with so many rows over a labelled x axis."""
    return _AXIS_HEIGHT + row_height * max(rows, 1)


def rows_axis(names: Sequence[str]) -> Axis:
    """Return an axis with a row for each name, from the top down."""
    return Axis("", (max(len(names), 1) - 0.5, -0.5), names=dict(enumerate(names)))
