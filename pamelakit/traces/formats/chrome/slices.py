"""Turns the slices of a Chrome trace into regions."""

import numpy as np

from pamelakit._util.wording import counted
from pamelakit.notes import Note
from pamelakit.traces.building import nesting
from pamelakit.traces.building.builder import ENTER, LEAVE, TraceBuilder
from pamelakit.traces.building.ordering import unclosed_note, unopened_note
from pamelakit.traces.events.arrays import in_order_of_time
from pamelakit.traces.events.note_kinds import TraceNote
from pamelakit.traces.events.table import NONE, Array
from pamelakit.traces.formats.chrome.columns import (
    ASYNCHRONOUS_BEGINS,
    BEGIN,
    COMPLETE,
    END,
    MICROSECONDS,
    SLICES,
    Columns,
)
from pamelakit.traces.formats.files import truncated_note

_UNNAMED = "(unnamed)"


def add_slices(builder: TraceBuilder, file: Columns, time: Array, locations: Array) -> None:
    """Add a file's slices. `time` has each event's seconds, and `locations` has each track's location."""
    codes = np.array([builder.name(_UNNAMED if name is None else name) for name in file.names], np.int32)
    has_time = np.isfinite(time)
    slices = file.having(SLICES)
    builder.notes += _notes_on_file(file, malformed=int((~has_time[slices]).sum()) + file.skipped)
    if has_time[slices].any():
        builder.precision = max(builder.precision, _precision(file, slices, time))

    complete = file.having(COMPLETE)
    complete, ends = _with_ends(file, complete[has_time[complete]], time, builder.notes)
    brackets = file.having(BEGIN + END)
    brackets = brackets[has_time[brackets]]
    if len(brackets):
        last_time = np.full(len(file.tracks), -np.inf)  # of each track, where a slice with no end is ended
        np.maximum.at(last_time, file.track[complete], ends)
        np.maximum.at(last_time, file.track[brackets], time[brackets])
        begun, ended, stray = _paired_brackets(file, brackets, time, builder.notes)
        builder.instants(locations[file.track[stray]], time[stray])
        until = np.where(ended == NONE, last_time[file.track[begun]], time[ended])
        builder.intervals(locations[file.track[begun]], codes[file.name[begun]], time[begun], until)
    builder.intervals(locations[file.track[complete]], codes[file.name[complete]], time[complete], ends)


def _notes_on_file(file: Columns, malformed: int) -> list[Note]:
    """Return the notes on what a file lacks, and on the events in it that are not read."""
    notes = []
    if malformed:
        text = f"{counted(malformed, 'malformed event', 'is', 'are')} left out of {file.path.name}."
        notes.append(Note(TraceNote.MALFORMED_RECORDS, text, amount=malformed))
    if not file.whole:
        notes.append(truncated_note(file.path))
    if file.has_bound_flows:
        notes.append(Note(TraceNote.RECORDS_NOT_READ, "Flows that are given by bind_id are not read."))
    asynchronous = len(file.having(ASYNCHRONOUS_BEGINS))
    if asynchronous:
        text = (
            f"{counted(asynchronous, 'asynchronous slice', 'is', 'are')} left out, "
            "because such slices belong to no thread."
        )
        notes.append(Note(TraceNote.RECORDS_NOT_READ, text, amount=asynchronous))
    return notes


def _precision(file: Columns, slices: Array, time: Array) -> float:
    """Return the seconds by which a start and a duration, as floats, may put the end of a slice out."""
    stamps = file.ts[slices]
    if file.remainder is not None:  # The times were read exactly, so only their size since the origin counts.
        stamps = time[slices] * MICROSECONDS
    largest = max(np.fmax.reduce(stamps), -np.fmin.reduce(stamps))
    return float(np.spacing(2 * largest)) / MICROSECONDS


def _with_ends(file: Columns, rows: Array, time: Array, notes: list[Note]) -> tuple[Array, Array]:
    """Return those of these complete slices whose duration is not negative, and the times at which they end."""
    duration = file.dur[rows] / MICROSECONDS
    lacking = int(np.isnan(duration).sum())
    if lacking:
        text = f"{counted(lacking, 'slice', 'has', 'have')} no duration, so a duration of 0 is used."
        notes.append(Note(TraceNote.MALFORMED_RECORDS, text, amount=lacking))
        duration[np.isnan(duration)] = 0
    negative = int((duration < 0).sum())
    if negative:
        text = f"{counted(negative, 'slice', 'is', 'are')} left out because of a negative duration."
        notes.append(Note(TraceNote.MALFORMED_RECORDS, text, amount=negative))
        rows = rows[duration >= 0]
        duration = duration[duration >= 0]
    return rows, time[rows] + duration


def _paired_brackets(file: Columns, rows: Array, time: Array, notes: list[Note]) -> tuple[Array, Array, Array]:
    """Return the rows of the begins, of their ends or NONE, and of the ends that have no begin.

    An end closes the innermost begin, whatever its name, unless the names pair all of them in another way.
    """
    rows = in_order_of_time(rows, file.track, time)
    track = file.track[rows]
    name = file.name[rows]
    step = np.where(file.phase[rows] == ord(BEGIN), np.int8(ENTER), np.int8(LEAVE))
    enter, leave = nesting.pair(track, step, np.zeros(len(rows), np.int8))
    is_named = np.array([bool(each) for each in file.names])
    misnamed = int(((name[enter] != name[leave]) & is_named[name[leave]]).sum())
    if misnamed:
        enter_by_name, leave_by_name = nesting.pair(track, step, name)
        if 2 * len(enter_by_name) == len(rows):
            enter = enter_by_name
            leave = leave_by_name
        else:
            text = (
                f"{counted(misnamed, 'end event')} closed the innermost open slice, although the names did not match."
            )
            notes.append(Note(TraceNote.MALFORMED_RECORDS, text, amount=misnamed))

    partner = np.full(len(rows), NONE)
    partner[enter] = rows[leave]
    partner[leave] = rows[enter]
    is_unclosed = (partner == NONE) & (step == ENTER)
    is_stray = (partner == NONE) & (step == LEAVE)
    if is_unclosed.any():
        notes.append(unclosed_note([file.names[code] or _UNNAMED for code in name[is_unclosed]]))
    if is_stray.any():
        notes.append(unopened_note([file.names[code] or _UNNAMED for code in name[is_stray]]))
    return rows[step == ENTER], partner[step == ENTER], rows[is_stray]
