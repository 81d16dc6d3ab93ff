"""Sums a profile up as a run of a study."""

import math
import re

import numpy as np
import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.measurements.windows import WHOLE, Window
from pamelakit.notes import Note, Severity
from pamelakit.profiles.counts import NO_REGION, Counts
from pamelakit.profiles.metrics import ProfileTables, Role
from pamelakit.studies.calls import is_collective, is_send
from pamelakit.studies.note_kinds import StudyNote
from pamelakit.studies.run import RANKS, Run, Useful
from pamelakit.traces.events.calls import is_call, mpi_name, set_up_step

_RANK_AND_THREAD = re.compile(r"\brank (\d+)(?: thread (\d+))?(?: \(\d+\))?$")
_BYTES_SENT = "bytes_sent"  # Score-P's metric


def run_of_profile(name: str, counts: Counts, window: Window) -> Run:
    """Return the run in a profile, with P as its only parameter."""
    if window not in (None, WHOLE):
        raise PamelaError(
            f"{name} is a profile, which has no timeline.", f"Pass window={WHOLE!r}, or leave out `window`."
        )
    if counts.table["time"].isna().all() or not counts.regions_ran_in_turn:
        message = f"{name} is from {counts.tool}, and has no times of regions that add up to a run."
        raise PamelaError(message, "Profile each run with Score-P or Caliper, or record it with pk.record_study.")
    rows = _rows(counts, window)
    present = rows["rank"].nunique()
    ranks = counts.ranks or present
    if present != ranks and not counts.is_mean:
        message = f"{name} is only a part of a run. It holds {present:,} of {ranks:,} ranks."
        raise PamelaError(message, "Give each run as a folder with the files of all its ranks.")

    first_threads = rows[rows["thread"] == 0]
    regions = _regions(first_threads, present, counts.is_mean)
    time = float(rows.groupby("location")["time"].sum().max())
    notes = [note for note in counts.notes if note.severity == Severity.WARNING]
    work = float(regions["time"][~regions["mpi"]].sum())
    useful = _useful(rows, ranks, counts.is_mean)
    if ranks > 1 and not rows["mpi"].any():
        text = "The profiles have no regions for MPI's calls, so work cannot be told from communication."
        notes.append(Note(StudyNote.NO_MPI, text))
        work = math.nan
        useful = Useful()
    messages, sizes = _traffic(regions, ranks)
    return Run(
        name=name,
        parameters={RANKS: ranks},
        time=time,
        work=work,
        messages=messages,
        bytes=sizes,
        collectives=_collectives(rows, ranks),
        regions=regions,
        useful=useful,
        window=window,
        threads=int(rows["thread"].max()) + 1,
        notes=tuple(notes),
    )


def _rows(counts: Counts, window: Window) -> pd.DataFrame:
    """Return a row for each region that ran on each location, with its rank, its thread and its kind."""
    rows = counts.table.reindex(columns=["time", "calls", "instructions", "cycles", _BYTES_SENT]).reset_index()
    rows = rows[(rows["time"] > 0) | (rows["calls"] > 0)]
    if window != WHOLE:
        rows = rows[~rows["region"].isin([name for name in rows["region"].unique() if set_up_step(name)])]

    # A location that names no rank is one of a list of files, with a file for each rank.
    places = {}
    for number, location in enumerate(counts.table.index.unique("location")):
        found = _RANK_AND_THREAD.search(location)
        places[location] = (int(found[1]), int(found[2] or 0)) if found else (number, 0)
    roles = ProfileTables(counts).roles
    in_mpi = [name for name, role in roles.items() if role == Role.COMMUNICATION or mpi_name(name)]
    useful = [name for name, role in roles.items() if role == Role.WORK and not is_call(name)]
    return rows.assign(
        rank=rows["location"].map({location: rank for location, (rank, _) in places.items()}),
        thread=rows["location"].map({location: thread for location, (_, thread) in places.items()}),
        mpi=rows["region"].isin(in_mpi),
        useful=rows["region"].isin(useful),
    )


def _regions(rows: pd.DataFrame, ranks: int, is_mean: bool) -> pd.DataFrame:
    """Return the table that `Run.regions` describes, with the most time first."""
    by_region = rows.groupby("region")
    table = pd.DataFrame(
        {
            "time": by_region["time"].sum() / ranks,
            "slowest": math.nan if is_mean else by_region["time"].max(),
            "calls": by_region["calls"].sum(min_count=1) / ranks,
            "bytes": by_region[_BYTES_SENT].sum(min_count=1) / ranks,
            "mpi": by_region["mpi"].any(),
        }
    )
    table["calls"] = table["calls"].where(table.index != NO_REGION)
    return table.sort_values("time", ascending=False, kind="stable")


def _traffic(regions: pd.DataFrame, ranks: int) -> tuple[float, float]:
    """Return the calls that send a message, and their bytes.

    A filter may have left those calls out, and a persistent request hides them, so a lack of them proves nothing.
    """
    sends = regions[[is_send(name) for name in regions.index]]
    if sends.empty and ranks == 1:
        return 0.0, 0.0
    if sends.empty or any(mpi_name(name).startswith("start") for name in regions.index):
        return math.nan, math.nan
    totals = (sends[["calls", "bytes"]].sum(skipna=False) * ranks).round()
    return float(totals["calls"]), float(totals["bytes"])


def _collectives(rows: pd.DataFrame, ranks: int) -> float:
    """Return the first rank's calls of collectives, or NaN if the profile may have left them out."""
    if rows["calls"].isna().all() or (ranks > 1 and not rows["mpi"].any()):
        return math.nan
    first = rows[rows["rank"] == rows["rank"].min()]
    return float(first["calls"][[is_collective(name) for name in first["region"]]].sum())


def _useful(rows: pd.DataFrame, ranks: int, is_mean: bool) -> Useful:
    """Return the useful times and counts. A profile cannot tell how long an ideal network would take."""
    columns = ["time", "instructions", "cycles"]
    by_location = rows[columns].mul(rows["useful"], axis=0).groupby(rows["location"]).sum(min_count=1)
    totals = by_location.sum(skipna=False) * np.where(is_mean, ranks, 1)
    return Useful(
        total=float(totals["time"]),
        mean=float(by_location["time"].mean()),
        most=math.nan if is_mean else float(by_location["time"].max()),
        instructions=float(totals["instructions"]),
        cycles=float(totals["cycles"]),
    )
