"""What each kind of result shows in a report. To add a kind, register a function that returns its Section."""

from collections.abc import Sequence
from contextlib import suppress
from enum import IntEnum, auto
from functools import singledispatch
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from pamelakit._util import markup
from pamelakit._util.wording import counted, duration, percent, seconds
from pamelakit.api import breakdown, diagnosis, fit, plan, screening, simulation, study, trace, what_if
from pamelakit.api.comparison import Comparison
from pamelakit.api.model import Model
from pamelakit.api.profile import Profile
from pamelakit.api.reduction import Reduction
from pamelakit.errors import PamelaError
from pamelakit.fitting.comparison import text as comparison_text
from pamelakit.fitting.decisions.sizes import described
from pamelakit.fitting.fit_set import FitSet
from pamelakit.fitting.machine_fit import MachineFit
from pamelakit.notes import Note, Notes
from pamelakit.profiles import display

if TYPE_CHECKING:
    from pamelakit.plots.types import Axes, Picture

# These are judgements of what a reader will look through.
_MOST_ROWS = 200
_MOST_COLUMNS = 16
_MOST_REGIONS = 12
_WIDEST_CELL = 200  # characters


class Place(IntEnum):
    """The order of the sections."""

    OWN_WORDS = auto()
    DECISION = auto()
    EVIDENCE = auto()


class Section(NamedTuple):
    """One result's part in each chapter of the report. All of it is plain text, but for the pictures."""

    name: str
    place: Place = Place.EVIDENCE
    paragraph: str = ""  # the user's own words
    answer: Sequence[str] = ()  # sentences, of which the first leads
    pictures: Sequence[tuple[str, "Picture | Axes"]] = ()  # each with its caption
    tables: Sequence[markup.Titled] = ()
    notes: Notes = ()
    method: Sequence[str] = ()  # what the figures mean, for a reader who has not seen the manual
    models: Sequence[tuple[str, str]] = ()  # the name and the text of each


@singledispatch
def section_of(result: object) -> Section:
    """Return what a result shows."""
    from pamelakit.plots.picture import as_picture  # matplotlib is slow to import

    picture = as_picture(result)
    if picture is None:
        remedy = "Give results such as a Fit, a Plan, a Comparison or a Trace, or a DataFrame, a figure or text."
        raise PamelaError(f"A report cannot show {type(result).__name__}.", f"{remedy} Name the file with path=.")
    return Section("Figure", pictures=[("", picture)])  # type: ignore[list-item]


@section_of.register
def _text(words: str) -> Section:
    return Section("", Place.OWN_WORDS, paragraph=words)


@section_of.register
def _plan(result: plan.Plan) -> Section:
    method = [
        "Where a size was measured, its time is that of the runs. Elsewhere it is the fit's forecast.",
        "A time's range should hold nine of ten new runs.",
    ]
    models = _fitted_models(result.fits)
    if any(each.is_model_alone for each in result.by_label.values()):
        method = ["Every time is the model's. None was measured."]
        models = [("The model", source) for _, source in models]
    method.append("Time in the queue is not counted, and a node that is partly used costs as much as a whole one.")
    return Section(
        "Plan",
        Place.DECISION,
        answer=result.summary.split("\n"),
        pictures=[("the time, the efficiency and the cost of each size", result.plot())],
        tables=plan.short_tables(result),
        notes=result.notes,
        method=method,
        models=models,
    )


@section_of.register
def _what_if(result: what_if.WhatIf) -> Section:
    return Section(
        "What-if",
        Place.DECISION,
        answer=result.summary.split("\n"),
        pictures=[("the speed-up from the change", result.plot())],
        tables=what_if.short_tables(result),
        notes=result.notes,
        method=["A speed-up's interval spans all the fits that the runs allow. It assumes that the model is right."],
    )


@section_of.register
def _comparison(result: Comparison) -> Section:
    return Section(
        "Comparison",
        Place.DECISION,
        answer=result.summary.split("\n"),
        pictures=[(f"the change in {result.measure}", result.plot())],
        tables=comparison_text.tables(result.findings),
        notes=result.notes,
        method=["The runs are taken to be independent. A machine that changed between the two sides looks the same."],
    )


@section_of.register
def _fit(result: fit.Fit) -> Section:
    fits = result.fits.by_label
    runs = sum(int(each.observed.repeats.sum()) for each in fits.values())
    errors = sorted(each.rms_error for each in fits.values())
    error = " to ".join(dict.fromkeys(percent(round(each, 4)) for each in (errors[0], errors[-1])))
    pictures = []
    # Runs with no parameter or with too many curves have no plot, and only a count of processors has an efficiency.
    with suppress(PamelaError):
        pictures.append(("the runs, and the fitted curve with its 90% band", result.plot()))
        pictures.append(("the efficiency, relative to the smallest run", result.plot(metric="efficiency")))
    header, *rows = fit.value_rows(result)
    return Section(
        "Fit",
        answer=[f"The model matches {counted(runs, 'run')} with an rms error of {error}.", *fit.headings(result)],
        pictures=pictures,
        tables=[(fit.title(result), header, rows), *(_runs_of(label, each) for label, each in fits.items())],
        notes=result.notes,
        models=_fitted_models(result.fits),
    )


def _runs_of(label: str, fitted: MachineFit) -> markup.Titled:
    observed = fitted.observed
    rows = []
    for row, (time, error) in enumerate(zip(observed.time, fitted.errors, strict=True)):
        settings = described({name: column[row] for name, column in observed.settings.items()})
        rows.append(
            [settings, str(observed.repeats[row]), duration(time), duration(time * (1 + error)), f"{error:+z.1%}"]
        )
    title = f"The runs on {label}" if label else "The runs"
    if len(rows) > _MOST_ROWS:
        title += f", the first {_MOST_ROWS} of {len(rows):,} settings"
    return title, ["setting", "runs", "measured", "fitted", "error"], rows[:_MOST_ROWS]


def _fitted_models(fits: FitSet) -> list[tuple[str, str]]:
    if fits.has_one_set_of_values:
        return [("The fitted model", Model(fits.model).source)]
    return [(f"The model for {label}", Model(each.model).source) for label, each in fits.by_label.items()]


@section_of.register
def _study(result: study.Study) -> Section:
    pictures = []
    # A study of one size has no laws to draw, and one of profiles may have no efficiencies.
    with suppress(PamelaError):
        pictures.append(("the time in each region, with its law", result.plot()))
        pictures.append(("the efficiencies", result.plot(kind="efficiency")))
    answer = result.summary.split("\n")
    return Section("Study", answer=answer, pictures=pictures, tables=study.short_tables(result), notes=result.notes)


@section_of.register
def _diagnosis(result: diagnosis.Diagnosis) -> Section:
    return Section(
        "Diagnosis",
        answer=diagnosis.summary_lines(result),
        pictures=[("the timeline, with the waits and the critical path", result.plot())],
        tables=diagnosis.short_tables(result),
        notes=result.notes,
    )


@section_of.register
def _trace(result: trace.Trace) -> Section:
    """A trace's answer is its diagnosis."""
    profile = result.profile().head(_MOST_REGIONS)
    rows = [
        [_cell(name), f"{calls:,}", seconds(inclusive), seconds(exclusive)]
        for name, calls, inclusive, exclusive in profile.itertuples(index=False)
    ]
    section = _diagnosis(result.diagnose())
    return section._replace(
        name="Trace",
        answer=[*section.answer, trace.headline(result)],
        tables=[*section.tables, ("The costliest regions", list(profile.columns), rows)],
    )


@section_of.register
def _profile(result: Profile) -> Section:
    pictures = []
    with suppress(PamelaError):  # It may have no counts.
        pictures.append(("the costliest regions", result.plot()))
    return Section(
        "Profile",
        answer=[f"{result.name}, from {result.tool}", *display.summary(result.tables)],
        pictures=pictures,
        tables=[display.regions(result.tables), display.patterns(result.patterns())],
        notes=result.notes,
    )


@section_of.register
def _screening(result: screening.Screening) -> Section:
    return Section(
        "Screening",
        Place.DECISION,
        answer=result.summary.split("\n"),
        pictures=[("the effects by size", result.plot())],
        tables=screening.short_tables(result),
        notes=result.notes,
    )


@section_of.register
def _simulation(result: simulation.Simulation) -> Section:
    busiest = result.resources.nlargest(_MOST_REGIONS, "utilisation") if len(result.resources) else result.resources
    tables = [as_text("The busiest resources", busiest)]
    return Section("Simulation", answer=[simulation.headline(result)], tables=tables, notes=result.notes)


@section_of.register
def _reduction(result: Reduction) -> Section:
    answer = [f"The time is at least {result.time}", f"The critical path is {result.critical_path}"]
    method = [f"The formulas hold for {result.assumptions}."] if result.assumptions else []
    return Section("Formulas", answer=answer, notes=result.notes, method=method)


@section_of.register
def _breakdown(result: breakdown.Breakdown) -> Section:
    """The answer is for the last point, which along an axis is the largest."""
    if result.empty or not set(breakdown.COLUMNS) <= set(result.columns):
        return _table(result)
    settings = list(result.columns[: list(result.columns).index("part")])
    last = result.iloc[-1][settings]
    point = result[(result[settings] == last).all(axis="columns")].drop_duplicates(["part", "limit"])
    place = described({str(name): value for name, value in last.items()}) or "these values"
    largest = breakdown.largest_part(point, f"the lower bound of {seconds(point['time'].sum())}")
    pictures = []
    with suppress(PamelaError):  # Several parameters may vary.
        pictures.append(("the lower bound on the time, by part", result.plot()))
    return Section(
        "Breakdown",
        answer=[f"At {place}, {largest}"],
        pictures=pictures,
        tables=[(f"{title} at {place}", header, rows) for title, header, rows in breakdown.short_tables(point)],
        notes=_table(result).notes,
        method=["The parts add up to the lower bound on the time. Any waiting beyond that bound is in no part."],
    )


@section_of.register
def _model(result: Model) -> Section:
    return Section("Model", notes=result.notes, models=[(result.name or "The model", result.source)])


@section_of.register(pd.DataFrame)
@section_of.register(pd.Series)
def _table(result: "pd.DataFrame | pd.Series[float]") -> Section:
    notes = tuple(note for note in result.attrs.get("notes", ()) if isinstance(note, Note))
    return Section("Table", tables=[as_text("", pd.DataFrame(result))], notes=notes)


def as_text(title: str, table: pd.DataFrame) -> markup.Titled:
    """Return the start of any table as text. Its index is shown unless that only numbers the rows."""
    if any(table.index.names) or not pd.api.types.is_integer_dtype(table.index):
        table = table.reset_index(allow_duplicates=True)
    shown = table.iloc[:_MOST_ROWS, :_MOST_COLUMNS]
    if shown.shape != table.shape:
        extent = f"{len(shown):,} of {len(table):,} rows and {shown.shape[1]} of {table.shape[1]:,} columns"
        title = f"{title}, in {extent}" if title else extent
    rows = [[_cell(value) for value in row] for row in shown.itertuples(index=False)]
    return title, [_cell(name) for name in shown.columns], rows


def _cell(value: object) -> str:
    if isinstance(value, float):
        if pd.isna(value):
            return ""
        return f"{value:.0f}" if value.is_integer() and abs(value) < 1e12 else markup.rounded(value, 4)
    words = markup.one_line(str(value), " ")
    if len(words) > _WIDEST_CELL:
        return words[: _WIDEST_CELL - 1] + "…"
    return words
