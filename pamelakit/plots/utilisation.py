"""The chart of how busy each resource is."""

from collections.abc import Sequence

import numpy as np

from pamelakit.plots.chart import Axis, Bars, Chart, Plot, rows_axis, rows_height

_ROW_HEIGHT = 19  # CSS pixels


def utilisation(names: Sequence[str], shares: Sequence[float], colour: str, caption: str) -> Chart:
    """Return a bar for each resource, as long as the share of the run for which it is busy."""
    labels = [f"{share:.1%}" for share in shares]
    bars = Bars("busy", np.array(shares), np.arange(len(names)), [colour] * len(names), labels=labels)
    x_axis = Axis("share of the run for which its servers are busy", (0, 1.12), is_percent=True)
    plot = Plot("Utilisation", caption, x_axis, rows_axis(names), [bars], rows_height(len(names), _ROW_HEIGHT))
    return Chart("utilisation", [plot], can_zoom=False)
