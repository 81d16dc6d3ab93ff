"""Traces as measured runs: each is one more row beside its machine's."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from pamelakit._util.markup import rounded
from pamelakit.api.trace import Trace
from pamelakit.measurements import whole_runs
from pamelakit.measurements.windows import Timing, Window
from pamelakit.notebook.notes import ExplorerNote
from pamelakit.notebook.panels.targets import Target
from pamelakit.notebook.panels.tracks import values_after_moving
from pamelakit.notes import Note, not_of_kind
from pamelakit.traces.events.note_kinds import TraceNote


@dataclass(frozen=True)
class TracedRun:
    """A trace that the user has loaded, and what is needed to count it as a run."""

    label: str
    paths: tuple[str, ...]
    uploaded: bool
    trace: Trace
    machine: str  # the one that was chosen when it was loaded
    sliders: Mapping[str, float]  # as they stood then
    timing: Timing
    fingerprint: bytes
    other_files: str = ""  # the names of its run's files that were not read with it
    window: Window = None
    parameter: str | None = None  # the one that counts its ranks, if any does

    @property
    def size(self) -> int:
        """The number of its ranks, or of the threads of its only rank."""
        ranks = self.trace.events.ranks.tolist()
        if len(set(ranks)) > 1:
            return len(set(ranks))
        return len(ranks)

    @property
    def timed(self) -> Trace:
        """The trace that was timed, which is compensated if any overhead was left out."""
        if self.timing.events is self.trace.events:
            return self.trace
        return Trace(self.timing.events, self.trace.raw or self.trace)

    @property
    def known(self) -> dict[str, float]:
        """The values that the trace itself tells."""
        if not self.parameter:
            return {}
        return {self.parameter: self.size}

    @property
    def gap(self) -> str:
        """Why it is only a part of a run, and what to do about that. It is empty for a whole run."""
        if self.other_files:
            return f"Its run also has {self.other_files}. Load the folder of that run."
        gap = whole_runs.gap_in(self.trace.events, self.window)
        if gap is None:
            return ""
        if gap.is_certain:
            return f"{gap.reason} Load every rank's files of a run that ended well."
        return f"{gap.reason} If nothing is missing, type 'whole' as the window in the Trace tab."


def with_traces(targets: list[Target], traced: Sequence[TracedRun]) -> tuple[list[Target], list[Note]]:
    """Return a new list of the targets with the traces among their runs, and notes on what was taken for granted."""
    columns = list(dict.fromkeys(name for target in targets for name in target.columns))
    positions = {target.name: position for position, target in reversed(list(enumerate(targets)))}
    result = list(targets)
    notes = []
    for run in traced:
        position = positions.get(run.machine)
        if position is None or not set(columns) <= run.sliders.keys():
            notes.append(_not_drawn(run, ", since the machines or the columns have changed. Load it again."))
            continue
        target = result[position]
        refusal = _refusal(run, target, columns)
        if refusal:
            notes.append(refusal)
            continue
        values = dict(run.sliders)
        if run.parameter:  # In weak scaling, the size goes with the trace's ranks, and not with the slider's.
            values |= values_after_moving(targets, position, run.sliders, run.parameter, run.size)
        assumed = {name: values[name] for name in columns if name != run.parameter}
        result[position] = replace(target, runs=_with_row(target, run.known | assumed | {"time": run.timing.time}))
        columns += [name for name in run.known if name not in columns]
        notes += [_counts_as_a_run(run, assumed), *_doubts(run)]
    return result, notes


def _refusal(run: TracedRun, target: Target, columns: Sequence[str]) -> Note | None:
    """Return why a trace cannot join runs that have these columns, or None if it can."""
    gap = run.gap
    if gap:
        return _not_drawn(run, f", since it is only a part of a run. {gap}")
    if run.timing.time <= 0:
        if run.timed.raw and not run.timed.duration:
            return _not_drawn(run, ", since compensation leaves it no time. Give a smaller overhead.")
        return _not_drawn(run, ", since it takes no time in its window.")
    if run.parameter is None and target.parameters:
        return _not_drawn(run, ". In the Trace tab, say which parameter counts its ranks.")
    if run.parameter is not None and columns and run.parameter not in columns:
        return _not_drawn(run, f", since the other runs have no column {run.parameter}.")
    return None


def _not_drawn(run: TracedRun, ending: str) -> Note:
    return Note(ExplorerNote.TRACE_NOT_DRAWN, f"The trace {run.label} is not drawn{ending}")


def _with_row(target: Target, row: Mapping[str, float]) -> pd.DataFrame:
    """Return the target's runs and one more, which takes the value of any other column that is constant."""
    if target.runs is None:
        table = pd.DataFrame([row])
        if target.name:
            table.insert(0, "machine", target.name)
        return table
    filled: dict[Hashable, object] = {}
    for name, column in target.runs.items():
        if column.nunique() == 1:
            filled[name] = column.iloc[0]
    filled.update(row.items())
    return pd.concat([target.runs, pd.DataFrame([filled])], ignore_index=True)


def _counts_as_a_run(run: TracedRun, assumed: Mapping[str, float]) -> Note:
    """Return the note that says how a trace was timed, and where its point is put."""
    text = f"The trace {run.label} counts as a run of {rounded(run.timing.time, 4)} s ({_how_timed(run)})"
    if run.machine:
        text += f" on {run.machine}"
    if run.known:
        text += f" at {_listed(run.known)}"
    if assumed:
        text += f", and is taken to have the sliders' {_listed(assumed)}"
    return Note(ExplorerNote.TRACE_AS_RUN, f"{text}.")


def _listed(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name} = {rounded(value, 6)}" for name, value in values.items())


def _how_timed(run: TracedRun) -> str:
    """Return a phrase such as "compensated, 1.2 to 1.3 s, without 5 s of start-up and shut-down"."""
    timed = run.timed
    left_out = timed.duration - run.timing.time
    words = ["compensated" if timed.raw else "as measured"]
    low, high = (rounded(max(0.0, bound - left_out)) for bound in timed.interval)
    if low != high:
        words.append(f"{low} to {high} s")
    if left_out > 0 and run.window is None:
        words.append(f"without {rounded(left_out)} s of start-up and shut-down")
    elif left_out > 0:
        words.append(f"without {rounded(left_out)} s outside the window")
    return ", ".join(words)


def _doubts(run: TracedRun) -> list[Note]:
    """Return the trace's notes that put its time in doubt, from its reading and from its compensation."""
    timed = run.timed
    as_read = timed.raw or timed
    from_compensation = [note for note in timed.notes if note not in as_read.notes]
    # The note that it counts as a run already says that it is compensated.
    doubts = [*whole_runs.doubts_on_time(as_read.events), *not_of_kind(from_compensation, TraceNote.COMPENSATED)]
    return [note.labelled(run.label) for note in doubts]
