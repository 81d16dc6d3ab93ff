"""The table that `Reduction.breakdown` gives."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pamelakit._util import markup
from pamelakit._util.wording import percent, seconds
from pamelakit.api.own_plot import OwnPlot
from pamelakit.errors import PamelaError
from pamelakit.symbolic.analysis.costs import UNCONTENDED
from pamelakit.symbolic.formulas import Parts

if TYPE_CHECKING:
    from pamelakit.plots.chart import Chart
    from pamelakit.plots.types import Axes, Picture

COLUMNS = ("part", "limit", "time", "share")
_ROWS_SHOWN = 12  # A judgement: the rows after these are too small to matter.


class Breakdown(pd.DataFrame):
    """A DataFrame whose `plot(ax=None)` draws bars for one point, or stacked areas along a parameter."""

    plot = property(lambda table: OwnPlot(table, _picture))


def as_table(parts: Parts) -> Breakdown:
    """Return a row for each part that takes time at each point, with the largest first at each."""
    order = np.argsort(-parts.times, axis=0, kind="stable")
    points, places = np.nonzero(np.take_along_axis(parts.times, order, axis=0).T > 0)
    rows = order[places, points]
    names = np.array(parts.names, dtype=object).reshape(-1, 2)[rows]
    time = parts.times[rows, points]
    settings: Mapping[str, Any] = {
        f"{name}_" if name in COLUMNS else name: _plain(column)[points] for name, column in parts.settings.items()
    }
    columns = (names[:, 0], names[:, 1], time, time / parts.times.sum(axis=0)[points])
    return Breakdown({**settings, **dict(zip(COLUMNS, columns, strict=True))})


def _plain(column: NDArray[Any]) -> NDArray[Any]:
    """Return a parameter's values as numbers that a table can show. Evaluation may have made them exact fractions."""
    if column.dtype == object:
        return column.astype(float)
    return column


def largest_part(point: pd.DataFrame, whole: str) -> str:
    """Return a clause on the part that takes most at one point. `whole` is the total time in words."""
    shares = point.groupby("part", sort=False)["share"].sum()
    part = str(shares.idxmax())
    clause = f"`{part}` takes most: {percent(shares[part])} of {whole}."
    own = point[point["part"] == part]
    limit = own["limit"].iloc[0]
    if limit == UNCONTENDED:
        return clause
    extent = "limited" if len(own) == 1 else "mostly limited"
    return f"{clause} It is {extent} by `{limit}`."


def short_tables(point: pd.DataFrame) -> list[markup.Titled]:
    """Return the largest rows at one point as a table of text, or no table if there are none."""
    rows = []
    for row in point.head(_ROWS_SHOWN).to_dict("records"):
        rows.append([row["part"], row["limit"], seconds(row["time"]), percent(round(row["share"], 6))])
    title = "Time by part"
    if len(point) > _ROWS_SHOWN:
        title += f", in the largest {_ROWS_SHOWN} of {len(point):,} rows"
    if not rows:
        return []
    return [(title, ["part", "limited by", "time", "share"], rows)]


def _picture(table: pd.DataFrame, ax: "Axes | None") -> "Picture | Axes":
    from msgspec.structs import replace

    from pamelakit.plots.drawing import draw  # matplotlib is slow to import.

    whole = chart(table)
    if ax is None:
        return draw(whole)
    return draw(replace(whole, plots=whole.plots[:1]), ax)


def chart(table: pd.DataFrame, cursor: float | None = None) -> "Chart":
    """Return bars for one point, or else areas along a parameter, with an upright line at any `cursor`."""
    from pamelakit.plots.breakdown import areas, bars

    if table.empty:
        raise PamelaError("No part takes any time here, so there is nothing to draw.", "Choose other values.")
    settings = table.columns[: table.columns.get_loc("part")]
    varying = [name for name in settings if table[name].nunique() > 1]
    table = table.drop_duplicates([*varying, "part", "limit"])
    limits = table["limit"].replace(UNCONTENDED, "")
    if not varying:
        return bars(list(zip(table["part"], limits, strict=True)), table["time"].to_numpy())
    x = varying[0]
    if len(table[varying].drop_duplicates()) > table[x].nunique():
        message = f"The breakdown has several points for each {x}, but the plot can show only one varying parameter."
        raise PamelaError(message, f"Give an array for only one of {', '.join(varying)}.")
    times = table["time"].groupby([table["part"], limits, table[x].astype(float)]).sum().unstack(fill_value=0)
    return areas(list(times.index), times.to_numpy(), x, times.columns.to_numpy(), cursor)
