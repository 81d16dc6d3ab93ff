"""Redraws panels side by side, painting again only what has changed. The pixels are those of a full drawing."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from matplotlib.backends.backend_agg import FigureCanvasAgg

from pamelakit.plots.curves import Sheet
from pamelakit.plots.marks import key_of
from pamelakit.plots.picture import DOTS_PER_INCH, missing_glyphs_allowed
from pamelakit.plots.png import Encoder
from pamelakit.plots.scales import Scale, scales_of
from pamelakit.plots.series import Panel

_SHEETS_KEPT = 4
_SCALES_KEPT = 4  # for each sheet; one takes 3 MB for a row of panels


class LivePicture:
    def __init__(self) -> None:
        self._painters: dict[Any, _Painter] = {}

    def draw(self, panels: Sequence[Panel], x_label: str, y_label: str, from_zero: bool = False) -> tuple[bytes, int]:
        """A PNG, and its width on a screen."""
        x_scale, y_scale = scales_of(panels, from_zero, steady=True)
        key = tuple(panel.title for panel in panels), key_of(panels), x_label, y_label, x_scale
        with missing_glyphs_allowed():
            painter = _recalled(
                self._painters, key, lambda: _Painter(Sheet(panels, x_label, y_label, x_scale, y_scale)), _SHEETS_KEPT
            )
            return painter.paint(panels, y_scale), painter.sheet.figure.screen_width


class _Painter:
    """Three layers: what a sheet never changes, its y axes, and its marks."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        sheet.figure.set_dpi(DOTS_PER_INCH)
        self._canvas = cast(Any, FigureCanvasAgg(sheet.figure))
        for marks in sheet.marks:
            for artist in (marks.axes.yaxis, *marks.axes.spines.values(), *marks.shown.values()):
                artist.set_animated(True)  # which leaves it out of the drawing below
        self._canvas.draw()
        self._blank = self._canvas.copy_from_bbox(sheet.figure.bbox)
        self._encoder = Encoder()
        self._ruled: dict[Scale, Any] = {}

    def _with_y_axes(self) -> Any:
        self._canvas.restore_region(self._blank)
        for marks in self.sheet.marks:
            for artist in (marks.axes.yaxis, *marks.axes.spines.values()):
                artist.draw(self._canvas.get_renderer())
        return self._canvas.copy_from_bbox(self.sheet.figure.bbox)

    def paint(self, panels: Sequence[Panel], y_scale: Scale) -> bytes:
        self.sheet.show(panels, y_scale)
        self._canvas.restore_region(_recalled(self._ruled, y_scale, self._with_y_axes, _SCALES_KEPT))
        renderer = self._canvas.get_renderer()
        for marks in self.sheet.marks:
            for artist in sorted(marks.shown.values(), key=lambda a: a.zorder):
                artist.draw(renderer)
        return self._encoder.png(self._canvas.buffer_rgba())


def _recalled(kept: dict[Any, Any], key: Any, make: Callable[[], Any], most: int) -> Any:
    """Forgets what was used least lately."""
    kept[key] = kept.pop(key) if key in kept else make()
    if len(kept) > most:
        del kept[next(iter(kept))]
    return kept[key]
