"""What Extra-P's formats share: values of several metrics, each at a point and in a region."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

import pandas as pd

from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.measurements.runs import from_known_columns
from pamelakit.tables import hints
from pamelakit.tables.names import is_time
from pamelakit.tables.table import OptionError, Options, Table, listed, quote
from pamelakit.tables.units import fold

ROOT = "<root>"  # Extra-P's names for a region and a metric that the file leaves out
DEFAULT = "<default>"


@dataclass(frozen=True)
class Measurement:
    """The repeats at one point."""

    place: str
    point: Mapping[str, object]
    region: str
    metric: str
    values: list[object]


def to_runs(source: str, measurements: Iterable[Measurement], options: Options) -> pd.DataFrame:
    """Return a run for each value of the metric that is the time."""
    found = list(measurements)
    if not found:
        raise PamelaError(f"{source} has no measurements.", "Check that the file is complete.")
    metrics = list(dict.fromkeys(each.metric for each in found))
    metric = _chosen_metric(source, metrics, options.metric or options.rate)
    found = [each for each in found if each.metric == metric]
    parameters = list(found[0].point)
    rows = []
    places = []
    for each in found:
        place = f"{source}, {each.place}"
        if set(each.point) != set(parameters):
            message = f"{place}: the parameters are {listed(list(each.point))}, but were {listed(parameters)} before."
            raise PamelaError(message, "Give every measurement the same parameters.")
        if not each.values:
            raise PamelaError(f"{place}: the time is missing.", "Give at least one value for each point.")
        point = [_coordinate(place, name, each.point[name]) for name in parameters]
        for value in each.values:
            rows.append([*point, each.region.strip(), _number(place, value)])
            places.append(each.place)
    header = [*parameters, "region", metric]
    return from_known_columns(Table(source, header, rows, places), options, time=len(header) - 1)


def _chosen_metric(source: str, metrics: list[str], wanted: str | None) -> str:
    """Return the metric that the caller named, or else the only one that could be the time."""
    if wanted in metrics:
        return wanted
    if wanted is not None:
        chosen = [name for name in metrics if fold(name) == fold(wanted)]
        if not chosen:
            message = f"{source} has no metric {quote(wanted)}. It has {listed(metrics)}."
            raise PamelaError(message, did_you_mean(wanted, metrics))
    elif any(map(is_time, metrics)):
        # Values with no metric may well be times, so they are not passed over unasked.
        chosen = [name for name in metrics if is_time(name) or name == DEFAULT]
    else:
        chosen = metrics
    if len(chosen) == 1:
        return chosen[0]
    message = f"{source} has several metrics that could be the time: {listed(chosen)}."
    hint = hints.one_of("metric", "Which metric is the run time?", chosen)
    for name in chosen:
        if "time" in fold(name) and "cpu" not in fold(name):
            raise OptionError(message, f"Choose one, as in metric={name!r}.", hint=hint)
    raise OptionError(
        message, "Name the one that is a time, or that you want to model as one, with metric=.", hint=hint
    )


def _coordinate(place: str, parameter: str, value: object) -> str | float:
    if fold(parameter) == "machine":
        return str(value or "")
    return _number(place, value)


def _number(place: str, value: object) -> float:
    """Return a value of the file as a finite number, or refuse it."""
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        with suppress(ValueError, OverflowError):
            number = float(value)
            if math.isfinite(number):
                return number
    if value is None:
        shown = "null"
    elif isinstance(value, list | dict):
        shown = "a list or an object"
    else:
        shown = quote(value)
    raise PamelaError(f"{place}: {shown} is not a finite number.", "Extra-P's numbers are written like 1234.5.")


def point_of(place: str, parameters: list[str], coordinates: list[object]) -> dict[str, object]:
    """Return each parameter with its coordinate."""
    if len(set(parameters)) < len(parameters):
        raise PamelaError(f"{place}: a parameter is named twice in {listed(parameters)}.", "Name each one once.")
    if len(coordinates) != len(parameters):
        message = f"{place}: a point has {len(coordinates)} coordinates for {len(parameters)} parameters."
        raise PamelaError(message, "Name the parameters first, and give each point one coordinate for each.")
    return dict(zip(parameters, coordinates, strict=True))
