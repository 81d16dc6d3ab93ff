"""How busy each resource is."""

from collections.abc import Sequence
from typing import Any

from matplotlib.ticker import PercentFormatter

from pamelakit.plots.panels import panels, short, titled


def utilisation(names: Sequence[str], shares: Sequence[float], colour: str, caption: str) -> Any:
    result, (axes,) = panels(None, 1, (10, 0.85 + 0.19 * len(names)), False)
    bars = axes.barh(range(len(names)), shares, 0.75, color=colour)
    axes.bar_label(bars, [f"{share:.1%}" for share in shares], padding=3, fontsize=8.5)
    axes.set_yticks(range(len(names)), list(map(short, names)), parse_math=False)
    axes.set(xlim=(0, 1.06), ylim=(len(names) - 0.5, -0.5), xlabel="share of the run for which its servers are busy")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    titled(axes, "Utilisation", caption)
    return result
