"""What the Study tab can show of a study. Each view has its answer, its table, and the code for that table."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import pandas as pd

from pamelakit._util.markup import Titled
from pamelakit._util.wording import duration, percent
from pamelakit.api.study import Study, chart
from pamelakit.errors import PamelaError
from pamelakit.notebook import code_export
from pamelakit.notebook.controls.settings import typed_sizes
from pamelakit.notebook.tabs.answers import Answer
from pamelakit.studies import display
from pamelakit.studies.checks import stated_error
from pamelakit.studies.efficiency import series_at
from pamelakit.studies.run import RANKS, described

Typed = Mapping[str, str]  # the text in the box of each parameter that the runs vary

_SHARED_CORES = "The ranks shared cores, so the study has each rank's work and its messages, but no run times."
_TO_A_MACHINE = 'For a run time, choose "model" under "show", and put that on a machine.'
# The factors of the global efficiency that do not overlap, and their names.
_LOSSES = {
    "load_balance": "load balance",
    "communication": "communication",
    "computation_scaling": "computation scaling",
}


class StudyView(NamedTuple):
    """`code` defines `table` from `study`, and ends with the result."""

    answer: Answer
    table: pd.DataFrame
    code: list[str]


def forecast(study: Study, typed: Typed) -> StudyView:
    """Return the totals at the typed sizes, and the regions at the last of them."""
    values = {name: typed_sizes(text, name) for name, text in typed.items()}
    table = study.predict(**values)
    point = {name: sizes[-1] for name, sizes in values.items()}
    regions = study.breakdown(**point)
    last = table.iloc[-1]
    total = study.forecast.headline
    place = described({name: last[name] for name in study.parameters})
    quantity = "the run time" if total == "time" else "a rank's work"
    if math.isnan(last[total]):
        sentences = [f"At {place}, {quantity} is unknown, since the laws that fit the runs disagree too much."]
    else:
        sentences = [f"At {place}, the forecast of {quantity} is {duration(last[total])}."]
        sentences += display.dominant_sentence(regions, study.parameters, total)
    sentences += [*_trust(study), *_next_run(study)]
    if total != "time":
        sentences.append(f"{_SHARED_CORES} {_TO_A_MACHINE}")

    laws = chart(study, "regions", point) if values else None
    tables = [display.totals(table, "Forecast"), display.regions_table(regions, study.parameters)]
    code = [f"table = study.predict({code_export.keyword_arguments(values)})"]
    code.append(f"study.plot({code_export.keyword_arguments(point)})" if values else "table")
    return StudyView(Answer(sentences, laws, tables, table.attrs["notes"]), table, code)


def _trust(study: Study) -> list[str]:
    return display.self_test_sentence(study.self_test, study.parameters) or [
        "The study cannot test its forecasts, since that needs runs at three values of a parameter."
    ]


def _next_run(study: Study) -> list[str]:
    if study.next_run is None:
        return []
    return [f"A run at {described(study.next_run)} would best decide between the laws that fit."]


def runs(study: Study, _typed: Typed) -> StudyView:
    """Return the totals of each run."""
    sentences = [f"{display.title(study.data)}."]
    if study.runs["time"].isna().any():
        sentences.append(_SHARED_CORES)
    answer = Answer(sentences, None, [display.runs_table(study.data)], study.reading_notes)
    return StudyView(answer, study.runs, ["table = study.runs", "table"])


def regions(study: Study, _typed: Typed) -> StudyView:
    """Return each region's time in the largest run, with its law."""
    largest = study.data[-1].parameters
    table = study.regions
    in_largest = table[(table[list(largest)] == pd.Series(largest)).all(axis="columns")]
    measured = in_largest.groupby("region")[["time"]].median().reset_index().dropna()
    measured = measured.sort_values("time", ascending=False)
    laws = study.laws.set_index("region")["time"]
    measured = measured.assign(**largest, share=measured["time"] / measured["time"].sum())
    measured["law"] = measured["region"].map(laws).fillna("")
    sentences = ["The runs have no times of regions."]
    if measured["time"].sum() > 0:
        top = measured.iloc[0]
        share = f"{percent(top['share'])} of the {study.forecast.headline}"
        sentences = [f"In the largest run, at {described(largest)}, `{top['region']}` took most: {share}."]
    answer = Answer(sentences, None, [display.regions_table(measured, study.parameters)], study.reading_notes)
    return StudyView(answer, table, ["table = study.regions", "table"])


def efficiencies(study: Study, _typed: Typed) -> StudyView:
    """Return POP's table."""
    table = study.efficiency
    series = series_at(table, study.parameters, {})
    last = series.iloc[-1]
    place = f"{RANKS} = {last[RANKS]:.0f}"
    sentences = []
    if not math.isnan(last["global"]):
        sentences.append(f"At {place}, the global efficiency is {percent(last['global'])}.")
    else:
        sentences.append(f"At {place}, the global efficiency is unknown, since the runs lack some of its factors.")
    factors = last[list(_LOSSES)].astype(float).dropna()
    if len(factors):
        which = "Its lowest factor" if len(factors) == len(_LOSSES) else "The lowest factor that is known"
        sentences.append(f"{which} is {_LOSSES[str(factors.idxmin())]}, at {percent(factors.min())}.")
    lines = None
    with suppress(PamelaError):  # Profiles may give no efficiencies.
        lines = chart(study, "efficiency", {})
    tables = [display.efficiency_table(series, study.parameters, study.scaling)]
    answer = Answer(sentences, lines, tables, study.reading_notes)
    return StudyView(answer, table, ["table = study.efficiency", "table"])


def self_test(study: Study, _typed: Typed) -> StudyView:
    """Return the largest runs as the others predict them."""
    table = study.self_test
    answer = Answer([*_trust(study), *_next_run(study)], None, _self_test_tables(table, study.parameters), study.notes)
    return StudyView(answer, table, ["table = study.self_test", "table"])


def _self_test_tables(test: pd.DataFrame, names: list[str]) -> list[Titled]:
    rows = []
    for row in test.to_dict("records"):
        figures = [display.stated_figure(row["quantity"], row[column]) for column in ("measured", "predicted")]
        setting = described({name: row[name] for name in names})
        rows.append([setting, row["quantity"], *figures, stated_error(row["error"])])
    if not rows:
        return []
    return [
        ("The largest runs, as the others predict them", ["run", "quantity", "measured", "predicted", "error"], rows)
    ]


def model(study: Study, _typed: Typed) -> StudyView:
    """Return the text of a cell that holds the study's model."""
    found = study.to_model()
    first_line = "%%pamela program"
    advice = "It holds for the machine of the runs."
    if found.program.needs_a_machine:
        first_line += " --machine archer2"
        advice = "Its first line names the machine that prices the messages, which you can change."
    sentences = [
        "This is the study as a model. Click the text to select it, copy it, and paste it in a new cell.",
        f"{advice} The work stays as it was recorded, until a fit to a timed run sets `work_scale`.",
    ]
    answer = Answer(sentences, listing=f"{first_line}\n{found.source}")
    return StudyView(answer, study.laws, ["table = study.laws", "print(study.to_model().source)"])


VIEWS: dict[str, Callable[[Study, Typed], StudyView]] = {
    "forecast": forecast,
    "runs": runs,
    "regions": regions,
    "efficiencies": efficiencies,
    "self-test": self_test,
    "model": model,
}
