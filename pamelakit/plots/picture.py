"""A figure that shows itself in a notebook without pyplot."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib.figure import Figure

DOTS_PER_INCH = 144


@contextmanager
def missing_glyphs_allowed() -> Iterator[None]:
    """A label in another script still shows, as boxes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class Picture(Figure):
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
