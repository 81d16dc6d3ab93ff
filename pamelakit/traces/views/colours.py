"""Chooses the regions' colours: cool ones for work, and warm ones for communication."""

from collections.abc import Mapping

from pamelakit.language.operations import COMMUNICATION_REGIONS
from pamelakit.plots import timelines as plots
from pamelakit.traces.events.calls import is_call

_VISIBLE = 0.002  # The least share of the time that earns a colour, which is about two columns of a timeline.


def communicates(name: str) -> bool:
    """Return whether a region of this name is drawn as communication."""
    return is_call(name) or name in COMMUNICATION_REGIONS


def main_colours(totals: Mapping[str, float], in_view: Mapping[str, float] | None = None) -> dict[str, str]:
    """Return colours for the regions that take the most time, in the order of a legend.

    `in_view` has the times in a part of the run. A region keeps its colour there, and a brief one may gain one.
    """
    in_view = in_view or totals
    least = _VISIBLE * sum(in_view.values())
    longest_first = sorted(totals, key=lambda name: -totals[name])
    work = [name for name in longest_first if not communicates(name)]
    calls = [name for name in longest_first if communicates(name)]
    colours = {}
    for names, palette in ((work, plots.WORK), (calls, plots.CALLS)):
        chosen = names[: len(palette)]
        # They go by name, so that a region keeps its colour when a replay or a window changes which take longest.
        by_name = dict(zip(sorted(chosen), palette, strict=False))
        colours.update({name: by_name[name] for name in chosen if in_view[name] > least})
    return colours


def minor_colour(name: str) -> str:
    """Return the colour of a region that has none of its own."""
    return plots.OTHER_CALLS if communicates(name) else plots.OTHER_WORK
