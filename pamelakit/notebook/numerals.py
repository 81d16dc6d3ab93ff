"""Numbers as a slider's box shows them."""

from pamelakit.markup import rounded


def in_full(value: float) -> str:
    """Return the shortest text that reads back as exactly this value."""
    short = rounded(value, 6)
    if float(short) == value:
        return short
    return repr(float(value)).removesuffix(".0").replace("e+", "e").replace("e-0", "e-")
