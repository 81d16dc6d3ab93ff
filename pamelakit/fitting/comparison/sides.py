"""One side of a comparison as a table, whether it was given as runs, traces or profiles."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.fitting.comparison.note_kinds import ComparisonNote
from pamelakit.fitting.observations import require_positive_times
from pamelakit.measurements import as_runs
from pamelakit.measurements.formats.traces import are_traces
from pamelakit.measurements.reading import PlainRuns, checked_options, read_runs
from pamelakit.measurements.regions import EXCLUSIVE, region_times, stated_metric, without_regions
from pamelakit.notes import Note, Notes
from pamelakit.profiles.metrics import ProfileTables

RUN_TIME = "run time"
WORK = "work"
PROFILED_TIME = "profiled time"
REGION_TIME = "time of a region"
COUNTED_BY_A_STUDY = ("work", "messages", "bytes", "collectives")
MEASURES_IN_SECONDS = (RUN_TIME, WORK, PROFILED_TIME, REGION_TIME)


class Side(NamedTuple):
    """A row for each run, in each of three tables."""

    settings: pd.DataFrame  # every column that may say what was run
    totals: "pd.Series[float]"
    regions: pd.DataFrame  # with a column for each region
    measure: str = RUN_TIME  # what the totals are
    region_metric: str | None = None  # whether the regions' times are inclusive or exclusive, if that is known
    notes: Notes = ()
    parameters: tuple[str, ...] | None = None  # the settings, if the source says which columns those are


def of_runs(source: PlainRuns) -> Side:
    """Return the side for a table, a file or traces. A trace's regions are exclusive, so that a change has one home."""
    if not isinstance(source, pd.DataFrame) and are_traces(source):
        runs = read_runs(source, checked_options(None, metric=EXCLUSIVE))
    else:
        runs = as_runs(source, keep_regions=True)
    if "region" in runs and runs["region"].nunique() > 1:
        return _of_regions_alone(runs)
    require_positive_times(runs)
    metric = stated_metric(runs)
    runs = runs.reset_index(drop=True)
    return Side(without_regions(runs).drop(columns="time"), runs["time"], region_times(runs), region_metric=metric)


def _of_regions_alone(runs: pd.DataFrame) -> Side:
    """Return the side for a table with a row for each region, as Extra-P's files are. They may nest, so have no sum."""
    text = "The rows are regions and not whole runs, so the overall change is their unweighted mean."
    if (runs["time"] == 0).any():
        text += " Times of 0 are left out."
    runs = without_regions(runs[runs["time"] > 0]).reset_index(drop=True)
    notes = (Note(ComparisonNote.NOT_RUN_TIME, text),)
    return Side(runs.drop(columns="time"), runs["time"], pd.DataFrame(), REGION_TIME, notes=notes)


def lacks_run_times(runs: pd.DataFrame) -> bool:
    """Tell whether this is the table of a study's runs, and some have only their work."""
    return "work" in runs and "time" in runs and bool(runs["time"].isna().any()) and bool(runs["work"].notna().all())


def of_study(runs: pd.DataFrame, regions: Sequence[pd.DataFrame], measure: str) -> Side:
    """Return the side for the table of a study's runs, in RUN_TIME or in WORK. `regions` has a table for each run."""
    column = "time" if measure == RUN_TIME else "work"
    if column not in runs or not pd.api.types.is_numeric_dtype(runs[column]) or not (runs[column] > 0).all():
        message = "One side has only its work and no run time, and the other does not have the work of every run."
        raise PamelaError(message, "Record both sides in the same way, and give both as studies or as traces.")
    runs = runs.reset_index(drop=True)
    settings = without_regions(runs).drop(columns=["time", *COUNTED_BY_A_STUDY], errors="ignore")
    # Without run times, the time in MPI is not measured.
    times = [each["time"] if measure == RUN_TIME else each["time"][~each["mpi"].astype(bool)] for each in regions]
    by_region = pd.DataFrame(times).fillna(0).reset_index(drop=True)
    parameters = tuple(settings.columns) if regions else None
    return Side(settings, runs[column], by_region, measure, EXCLUSIVE, parameters=parameters)


def note_on_work(lack_times: Sequence[bool]) -> Note:
    """Return the note that says why the work is compared. `lack_times` has an entry for each side."""
    text = "a rank's mean seconds outside MPI. A change in communication or waiting does not show in it."
    if all(lack_times):
        return Note(ComparisonNote.NOT_RUN_TIME, f"These runs have no measured run time, so this compares work: {text}")
    text += " That side's work is CPU time and the other's is wall time, which can differ even for one program."
    return Note(ComparisonNote.NOT_RUN_TIME, f"One side has no measured run time, so this compares work: {text}")


def of_profiles(before: Sequence[ProfileTables], after: Sequence[ProfileTables]) -> tuple[Side, Side]:
    """Return both sides, in the best measure that all the profiles have."""
    everything = [*before, *after]
    tools = sorted({profile.counts.tool for profile in everything})
    if len(tools) > 1:
        message = f"The profiles are from {' and '.join(tools)}, which slow a program by different amounts."
        raise PamelaError(message, "Profile both sides with one tool.")
    measures = {"elapsed": RUN_TIME, "time": PROFILED_TIME, "instructions": "instructions", "cycles": "cycles"}
    measures.setdefault(everything[0].cost, everything[0].cost)
    shared = [column for column in measures if all(profile.run.get(column, 0) > 0 for profile in everything)]
    if not shared:
        raise PamelaError("The profiles share no time or count to compare.", "Collect the same events on both sides.")
    column = shared[0]
    notes = [note for profile in everything for note in profile.counts.notes]
    if column != "elapsed":
        text = f"These profiles have no run time, so this compares their {measures[column]}."
        notes.append(Note(ComparisonNote.NOT_RUN_TIME, text))

    def side(profiles: Sequence[ProfileTables]) -> Side:
        locations = pd.Series([len(profile.locations) for profile in profiles])
        totals = pd.Series([profile.run[column] for profile in profiles])
        if column != "elapsed":
            totals = totals / locations
        costs = [profile.regions["time" if column == "elapsed" else column] for profile in profiles]
        regions = pd.DataFrame([each.dropna() for each in costs]).fillna(0).reset_index(drop=True)
        if len(regions.columns) == 1:  # It is the whole run again.
            regions = regions.iloc[:, :0]
        settings = pd.DataFrame({"P": locations})
        return Side(settings, totals, regions.div(locations, axis=0), measures[column], EXCLUSIVE, tuple(notes))

    return side(before), side(after)
