"""Compares figures by what they plot, since their pixels change with every font and every version of matplotlib.

While a lesson runs, each PNG file gets a summary of its figure's data as a text chunk. The summary is inside the file,
so it stays with the picture wherever the picture is moved.
"""

import io
import json

import numpy as np
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from matplotlib.text import Text
from PIL import Image

CHUNK = "Plotted data"
_DIGITS = 5
_TOLERANCE = 1e-3  # It is under a pixel, and far above the rounding of another processor or another version of SciPy.
_BLOCKS = (4, 8)  # An image is summarised by its mean value in so many rows and columns.
_IMAGE_TOLERANCE = 0.005  # of the range from black to white


def summarise_every_png():
    """Make every figure that this process saves as a PNG file carry its summary."""
    save = Figure.savefig

    def save_with_summary(figure, target, **options):
        if options.get("format") == "png":
            options["metadata"] = {CHUNK: json.dumps(summary(figure))}
        return save(figure, target, **options)

    Figure.savefig = save_with_summary


def summary_in(png):
    """Return the summary that the bytes of a PNG file carry, or None."""
    return json.loads(Image.open(io.BytesIO(png)).info.get(CHUNK, "null"))


def summary(figure):
    """Return the words, the marks and the images of each panel. Ticks and limits are matplotlib's choice."""
    panels = []
    for axes in figure.axes:
        marks = []
        for artist in [*axes.lines, *axes.collections, *axes.patches]:
            points = _points(artist)
            if artist.get_visible() and len(points):
                marks.append(_mark(artist.get_label(), points))
        images = [_block_means(image.get_array()) for image in axes.images]
        panels.append({"words": _words(axes), "marks": marks, "images": images})
    return panels


def _words(axes):
    texts = [child for child in axes.get_children() if isinstance(child, Text) and child.get_visible()]
    # The strip under a curve shortens its labels to suit the room that the fonts leave, so only its pieces count.
    texts = [text for text in texts if text.get_transform() is not axes.get_xaxis_transform()]
    words = [axes.get_xlabel(), axes.get_ylabel(), *(text.get_text() for text in texts)]
    return sorted(word for word in words if word)


def _points(artist):
    """Return the points of a line, a patch or a collection, shaped (points, 2)."""
    if hasattr(artist, "get_xydata"):
        points = artist.get_xydata()
    elif hasattr(artist, "get_patch_transform"):
        points = artist.get_patch_transform().transform(artist.get_path().vertices)
    elif isinstance(artist, Quiver):
        points = np.concatenate([artist.XY, artist.XY + np.column_stack([artist.U, artist.V])])
    elif artist.get_offset_transform() == artist.axes.transData:
        points = artist.get_offsets()
    else:
        points = np.concatenate([np.empty((0, 2)), *(path.vertices for path in artist.get_paths())])
    points = np.asarray(points, float)
    return points[np.isfinite(points).all(axis=1)]


def _mark(label, points):
    """Return a mark's range, its means, and the range of y at its left and right ends."""
    x, y = points.T
    weights = np.arange(1, len(x) + 1)  # With these, a mean changes if two values change places.
    if label.startswith("_"):  # matplotlib makes such labels up
        label = ""
    return {
        "label": label,
        "x": _rounded([x.min(), x.mean(), np.average(x, weights=weights), x.max()]),
        "y": _rounded([y.min(), y.mean(), np.average(y, weights=weights), y.max()]),
        "left": _rounded(np.quantile(y[x == x.min()], [0, 1])),
        "right": _rounded(np.quantile(y[x == x.max()], [0, 1])),
    }


def _block_means(pixels):
    pixels = np.ma.filled(pixels, 0).astype(float)
    pixels /= max(np.abs(pixels).max(), 1e-300)
    rows, columns = np.minimum(_BLOCKS, pixels.shape[:2])
    bands = np.array_split(pixels, rows)
    return [round(block.mean(), 3) for band in bands for block in np.array_split(band, columns, axis=1)]


def _rounded(numbers):
    return [float(f"{number:.{_DIGITS}g}") for number in numbers]


def differences(saved, drawn):
    """Yield, in words, each way in which the summary of a saved figure is not that of the figure drawn now."""
    if saved is None or drawn is None:
        yield "the picture has no summary of its data"
    elif _shape(saved) != _shape(drawn):
        yield f"the panels' marks and images are counted as {_shape(saved)}, and now as {_shape(drawn)}"
    else:
        for old, new in zip(saved, drawn, strict=True):
            yield from _panel_differences(old, new)


def _shape(panels):
    return [(len(panel["marks"]), *map(len, panel["images"])) for panel in panels]


def _panel_differences(saved, drawn):
    if saved["words"] != drawn["words"]:
        yield f"the words were {saved['words']}, and are now {drawn['words']}"
    for old, new in zip(saved["marks"], drawn["marks"], strict=True):
        if not _is_same_mark(old, new):
            yield f"a mark was {old}, and is now {new}"
    for old, new in zip(saved["images"], drawn["images"], strict=True):
        if not np.allclose(old, new, rtol=0, atol=_IMAGE_TOLERANCE):
            yield "an image has changed"


def _is_same_mark(saved, drawn):
    for key in ("x", "y", "left", "right"):
        noise = 1e-9 * np.abs(saved["x" if key == "x" else "y"]).max()  # A zero may come out as a tiny number.
        if not np.allclose(saved[key], drawn[key], rtol=_TOLERANCE, atol=noise):
            return False
    return saved["label"] == drawn["label"]
