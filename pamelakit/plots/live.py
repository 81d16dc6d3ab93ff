"""Redraws panels side by side, painting again only what has changed. The pixels are those of a full drawing."""

import struct
import zlib
from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.backends.backend_agg import FigureCanvasAgg
from PIL import Image

from pamelakit.plots.curves import DOTS_PER_INCH, Sheet, missing_glyphs_allowed
from pamelakit.plots.marks import key_of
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
        self._canvas: Any = FigureCanvasAgg(sheet.figure)
        for marks in sheet.marks:
            for artist in (marks.axes.yaxis, *marks.axes.spines.values(), *marks.shown.values()):
                artist.set_animated(True)  # which leaves it out of the drawing below
        self._canvas.draw()
        self._blank = self._canvas.copy_from_bbox(sheet.figure.bbox)
        self._ruled: dict[Scale, Any] = {}

    def _with_y_axes(self) -> Any:
        self._canvas.restore_region(self._blank)
        for marks in self.sheet.marks:
            marks.axes.yaxis.draw(self._canvas.get_renderer())
        return self._canvas.copy_from_bbox(self.sheet.figure.bbox)

    def paint(self, panels: Sequence[Panel], y_scale: Scale) -> bytes:
        self.sheet.show(panels, y_scale)
        self._canvas.restore_region(_recalled(self._ruled, y_scale, self._with_y_axes, _SCALES_KEPT))
        renderer = self._canvas.get_renderer()
        for marks in self.sheet.marks:
            for artist in sorted([*marks.axes.spines.values(), *marks.shown.values()], key=lambda a: a.zorder):
                artist.draw(renderer)
        return _png(self._canvas.buffer_rgba())


def _recalled(kept: dict[Any, Any], key: Any, make: Callable[[], Any], most: int) -> Any:
    """Forgets what was used least lately."""
    kept[key] = kept.pop(key) if key in kept else make()
    if len(kept) > most:
        del kept[next(iter(kept))]
    return kept[key]


def _png(pixels: Any) -> bytes:
    """With no filters. Pillow's encoder tries several on each row, which takes four times as long for no gain."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    height, width, _ = pixels.shape
    # Each row must start with a 0, for "no filter"; the padding at the end of the row before serves as that.
    rows = Image.frombuffer("RGBA", (width, height), pixels, "raw", "RGBA", 0, 1).tobytes("raw", "RGB", 3 * width + 1)
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    data = zlib.compress(b"\0" + memoryview(rows)[:-1], 1)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", data) + chunk(b"IEND", b"")
