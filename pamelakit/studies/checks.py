"""How far a study's forecasts can be trusted: the test on its own largest runs, and the run that would settle a law."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from pamelakit._util.wording import percent, seconds
from pamelakit.notes import Note
from pamelakit.studies.coverage import free_parameters
from pamelakit.studies.forecast import Forecast
from pamelakit.studies.note_kinds import StudyNote
from pamelakit.studies.points import along, horizon, larger_rank_counts
from pamelakit.studies.run import RANKS, TOTALS, Run, described, run_table, settings_of

Predictor = Callable[[tuple[Run, ...], pd.DataFrame], pd.DataFrame]  # gives the totals at points, from some runs

# These are judgements.
_POOR_ERROR = 0.15  # A self-test that misses by more gets a warning.
_POOR_FIT = 0.25  # So do laws that miss a run by more.
_UNSETTLED = 1.25  # the ratio between the forecasts of likely laws from which they disagree
_TELLING = 1.1  # the ratio between them that one run can tell from noise


class OpenQuestion(NamedTuple):
    """A point at which likely laws disagree, the range of their forecasts there, and the run that would decide."""

    point: dict[str, float]
    low: float
    high: float
    run: dict[str, float]


def self_test(runs: Sequence[Run], predictor: Predictor) -> pd.DataFrame:
    """Predict the largest runs from the others, and return a row for each total at each of their settings.

    The table is empty if fewer than two values of the parameter would be left. A total that the other runs leave
    open has NaN as its prediction.
    """
    settings = settings_of(runs)
    names = list(settings.columns)
    columns = [*names, "quantity", "measured", "predicted", "error"]
    testable = [name for name in free_parameters(settings) if settings[name].nunique() > 2]
    if not testable:
        return pd.DataFrame(columns=columns)
    is_held_out = settings[testable[0]] == settings[testable[0]].max()
    known = tuple(run for run, is_out in zip(runs, is_held_out, strict=True) if not is_out)
    measured = run_table(runs)[is_held_out].groupby(names, as_index=False).median()
    predicted = predictor(known, measured[names])

    table: pd.DataFrame = measured.melt(names, list(TOTALS), "quantity", "measured")
    table["predicted"] = predicted.melt(names, list(TOTALS))["value"].to_numpy()
    table["error"] = (table["predicted"] / table["measured"] - 1).where(table["predicted"] != table["measured"], 0.0)
    return table.dropna(subset="measured").reset_index(drop=True)[columns]


def typical_errors(test: pd.DataFrame) -> "pd.Series[float]":
    """Return the median size of the self-test's error, for each total that is not always 0."""
    test = test[(test["measured"] > 0) | (test["predicted"] > 0)]
    return test["error"].abs().groupby(test["quantity"], sort=False).median()


def open_question(forecast: Forecast) -> OpenQuestion | None:
    """Return the parameter's horizon at which the likely laws disagree most, or None if they agree at all of them."""
    settings = forecast.settings
    questions = []
    for name in free_parameters(settings):
        candidates = along(settings, name, list(_next_values(settings, name)), {})
        low, high = forecast.headline_range(candidates)
        if high[-1] > _UNSETTLED * low[-1]:
            cheapest = int(np.argmax(high > _TELLING * low))
            point, run = candidates.iloc[[-1, cheapest]].to_dict("records")
            questions.append(OpenQuestion(_by_name(point), float(low[-1]), float(high[-1]), _by_name(run)))
    return min(questions, key=lambda question: question.low / question.high, default=None)


def open_question_at(forecast: Forecast, points: pd.DataFrame) -> OpenQuestion | None:
    """Return the point at which the likely laws disagree most, or None if they agree at all of them.

    The run that it names is the first on the way there, by doublings from the largest run, that tells them apart.
    """
    low, high = forecast.headline_range(points)
    if not (high > _UNSETTLED * low).any():
        return None
    worst = int(np.argmin(low / np.maximum(high, np.finfo(float).tiny)))
    point = _by_name(points.to_dict("records")[worst])
    way = pd.DataFrame([*_way_to(point, forecast.settings), point])
    lows, highs = forecast.headline_range(way)
    run = way.to_dict("records")[int(np.argmax(highs > _TELLING * lows))]
    return OpenQuestion(point, float(low[worst]), float(high[worst]), _by_name(run))


def _way_to(point: dict[str, float], settings: pd.DataFrame) -> Iterator[dict[str, float]]:
    """Yield runs that go beyond the largest in one parameter, but not beyond the point. Larger sizes come first."""
    for name in reversed(free_parameters(settings)):
        values = [value for value in _next_values(settings, name) if value <= point[name]]
        if values:
            yield from map(_by_name, along(settings, name, values, {}).to_dict("records"))


def _by_name(record: dict[object, float]) -> dict[str, float]:
    return {str(name): value for name, value in record.items()}


def _next_values(settings: pd.DataFrame, name: str) -> Iterator[float]:
    """Yield values beyond the runs', up to the first that reaches the horizon."""
    last = horizon(settings, name)
    values: Iterator[float]
    if name == RANKS:
        values = larger_rank_counts(settings[RANKS])
    else:
        values = (settings[name].max() * 2**doublings for doublings in itertools.count(1))
    for value in values:
        yield value
        if value >= last:
            return


def notes_on(forecast: Forecast, test: pd.DataFrame, question: OpenQuestion | None) -> Iterator[Note]:
    """Yield what a reader of the forecasts must know."""
    if test.empty:
        text = "The forecasts cannot be tested, since no parameter has three values. Add a larger run."
        yield Note(StudyNote.UNTESTED, text)
    else:
        errors = typical_errors(test)
        poor = errors[errors > _POOR_ERROR]
        if len(poor):
            missed = " and ".join(f"the {name} by {stated_error(error)}" for name, error in poor.items())
            text = f"The self-test missed {missed}, so forecasts for larger runs may be at least as far off."
            yield Note(StudyNote.POOR_SELF_TEST, text, about=map(str, poor.index))
    misses = forecast.misses().abs()
    if misses.max() > _POOR_FIT:
        worst = described({str(name): column.iloc[misses.argmax()] for name, column in forecast.settings.items()})
        text = f"The laws miss the {forecast.headline} that was measured at {worst} by {stated_error(misses.max())}."
        yield Note(StudyNote.POOR_FIT, text)
    yield from note_on(question, forecast.headline)


def note_on(question: OpenQuestion | None, total: str) -> Iterator[Note]:
    """Yield the note on an open question, if there is one."""
    if question:
        text = (
            f"Laws that fit the runs about equally well put the {total} at {described(question.point)} "
            f"from {seconds(question.low)} to {seconds(question.high)}. "
            f"A run at {described(question.run)} would tell them apart."
        )
        yield Note(StudyNote.UNSETTLED, text)


def stated_error(error: float) -> str:
    """Return the size of a relative error for people to read. One below a thousandth is only rounding or luck."""
    if math.isnan(error):
        return "unknown"
    if math.isinf(error):
        return "all of it"
    return percent(round(abs(error), 3))
