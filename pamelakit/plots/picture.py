"""A figure that shows itself in a notebook without pyplot."""

import io
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pamelakit._util import warning_state

CSS_PIXELS_PER_INCH = 96
DOTS_PER_INCH = 144  # This is 1.5 dots to a CSS pixel. More would be sharper on dense screens, and slower to draw.


class Picture(Figure):
    """A matplotlib Figure that a notebook shows as an image."""

    def png(self) -> bytes:
        """Return the contents of a PNG file of the figure."""
        return _png(self)

    @property
    def screen_width(self) -> int:
        """The width at which a browser should show it, in CSS pixels."""
        return round(self.get_figwidth() * CSS_PIXELS_PER_INCH)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.png(), {"width": self.screen_width}


class UsersPicture(NamedTuple):
    """Any matplotlib figure, with what a page needs of a Picture."""

    figure: Figure

    def png(self) -> bytes:
        """Return the contents of a PNG file of the figure."""
        return _png(self.figure)

    @property
    def screen_width(self) -> int:
        """The width at which a browser should show it, in CSS pixels."""
        return round(self.figure.get_figwidth() * CSS_PIXELS_PER_INCH)


def as_picture(given: object) -> UsersPicture | None:
    """Return a figure, or the one that some axes are in, or None for anything else."""
    if isinstance(given, Axes):
        given = given.figure.figure
    if isinstance(given, Figure):
        return UsersPicture(given)
    return None


def _png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    # A label in a script that the font lacks shows as boxes, which needs no warning.
    with warning_state.filtered("ignore", "Glyph .* missing"):
        figure.savefig(buffer, format="png", dpi=DOTS_PER_INCH, pil_kwargs={"compress_level": 2})
    return buffer.getvalue()
