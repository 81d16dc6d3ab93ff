"""Gives a model the range of the laws that fit its study about equally well, at whatever point it is asked about."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pamelakit._util.wording import seconds
from pamelakit.builders.from_study.declarations import comments
from pamelakit.builders.from_study.work import combined, fewest_terms
from pamelakit.builders.from_trace.naming import Names
from pamelakit.language import syntax as ast
from pamelakit.language import trees
from pamelakit.language.printer import Comment, Item
from pamelakit.studies.forecast import Forecast
from pamelakit.studies.laws import Law, as_columns
from pamelakit.studies.points import points_beyond
from pamelakit.studies.run import RANKS, described

# These are judgements.
_WIDE = 1.5  # the ratio between the ends of a range from which a model shows it
_TOLERANCE = 0.1  # the share by which the short law of an end may miss it
_MOST_TERMS = 4
_DIGITS = 3


class Range(NamedTuple):
    """The note for a model's heading, and the paragraph with its two outputs. Both are empty if the laws agree."""

    note: list[Item]
    outputs: list[Item]


def range_of(forecast: Forecast, total: str, names: Names, factors: list[ast.Node]) -> Range:
    """Return the range of the `total`, which is the time or the work. The recorded seconds are scaled by `factors`."""
    points = points_beyond(forecast.settings)
    low, high = forecast.range_of(total, points)
    if not (high > _WIDE * low).any():
        return Range([], [])
    least = names.new(f"{total}_low")
    most = names.new(f"{total}_high")
    farthest = described({str(name): column.iloc[-1] for name, column in points.items()})
    note = (
        f"Note: The runs do not settle the {total} far beyond them. At {farthest}, laws that fit about equally well "
        f"put it from {seconds(low[-1])} to {seconds(high[-1])}. The outputs {least} and {most} give that range at "
        "any size. Where they differ widely, the run time is as uncertain."
    )
    sentence = f"The range of a rank's mean {total} in a whole run, by the laws that fit about equally well."
    if not factors:
        sentence += " It is in recorded seconds, which no scale changes."
    lowest, width = _short_laws(forecast, total, points)
    outputs = [
        *comments(sentence),
        trees.output(least, trees.multiply(*factors, lowest.tree(_DIGITS))),
        trees.output(most, trees.add(least, trees.multiply(*factors, width.tree(_DIGITS)))),
    ]
    return Range([Comment(note)], outputs)


def _short_laws(forecast: Forecast, total: str, beyond: pd.DataFrame) -> tuple[Law, Law]:
    """Return short laws for the low end of the range and for its width. Their terms are those of the likely laws."""
    points = pd.concat([forecast.settings.drop_duplicates(), beyond], ignore_index=True)
    on_one_rank = combined([fit.law for fit in forecast.parts_of(total)]).serial
    if on_one_rank:
        points = points[points[RANKS] > 1]
    low, high = forecast.range_of(total, points)
    columns = as_columns(points[low > 0])
    high = high[low > 0]
    low = low[low > 0]
    rivals = [rival for fit in forecast.parts_of(total) for rival in fit.rivals]
    terms = list({frozenset(term.items()): term for rival in rivals for term in rival.terms}.values())
    lowest = fewest_terms(terms, columns, low, low, _TOLERANCE, _MOST_TERMS)
    width = np.maximum(high - lowest.at(columns), 0)
    widening = fewest_terms(terms, columns, width, high, _TOLERANCE, _MOST_TERMS)
    if on_one_rank:  # Such a run has a law of its own, with no rivals.
        return replace(lowest, serial=on_one_rank), replace(widening, serial=Law())
    return lowest, widening
