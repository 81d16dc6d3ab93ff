"""Chooses what a study's pictures show."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.plots import studies as plots
from pamelakit.plots.chart import Chart
from pamelakit.plots.scales import spaced
from pamelakit.studies.coverage import free_parameters
from pamelakit.studies.forecast import Forecast
from pamelakit.studies.laws import as_columns
from pamelakit.studies.points import along, checked_points, horizon
from pamelakit.studies.run import RANKS, described

_REGIONS_SHOWN = 6  # More lines cannot be told apart.
_EFFICIENCIES = {
    "global": "global",
    "parallel": "parallel",
    "load_balance": "load balance",
    "serialization": "serialization",
    "transfer": "transfer",
    "communication": "communication",
    "computation_scaling": "computation scaling",
}


def regions(forecast: Forecast, values: Mapping[str, float]) -> Chart:
    """Return a chart of the regions that take most at a point, from the runs to there along one parameter."""
    settings = forecast.settings
    free = free_parameters(settings)
    if not free:
        raise PamelaError("No parameter varies among the runs, so there is no curve to draw.", "See study.regions.")
    name = free[0]
    ahead = along(settings, name, horizon(settings, name), {})
    end = checked_points(settings, {each: ahead[each].iloc[0] for each in free} | dict(values))
    if len(end) > 1:
        raise PamelaError("A plot can extend to only one point.", "Give each parameter one value.")
    fixed = {other: end[other].iloc[0] for other in free[1:]}
    reach = [*settings[name], end[name].iloc[0]]
    x = spaced(min(reach), max(reach), whole=name == RANKS)
    points = as_columns(along(settings, name, x, fixed))
    is_shown = (settings[list(fixed)] == pd.Series(fixed, dtype=float)).all(axis=1)
    measured = forecast.seconds[is_shown]

    forecasts = {region: fit.law.at(points) for region, fit in forecast.regions.items()}
    total = sum(forecasts.values(), np.zeros(len(x)))
    curves = [plots.Curve(f"all {forecast.headline}", total, measured.sum(axis=1).to_numpy())]
    for region in sorted(forecasts, key=lambda region: -forecasts[region][-1])[:_REGIONS_SHOWN]:
        if forecasts[region].any():  # A logarithmic axis cannot show a region that takes no time.
            curves.append(plots.Curve(region, forecasts[region], measured[region].to_numpy()))
    return plots.regions(name, x, settings[name][is_shown].to_numpy(), curves, described(fixed))


def efficiencies(series: pd.DataFrame, scaling: str) -> Chart:
    """Return a chart of the known efficiencies over P. Communication is left out where its two factors are there."""
    known = [name for name in _EFFICIENCIES if series[name].notna().any()]
    if "transfer" in known:
        known.remove("communication")
    if not known:
        raise PamelaError("The runs give no efficiencies.", "See study.notes.")
    lines = {_EFFICIENCIES[name]: series[name].to_numpy() for name in known}
    return plots.efficiencies(series[RANKS].to_numpy(), lines, f"{scaling} scaling")
