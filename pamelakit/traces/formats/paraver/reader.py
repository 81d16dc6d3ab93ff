"""Reads Paraver traces, as Extrae writes them."""

from pathlib import Path

import numpy as np

from pamelakit._util.wording import some
from pamelakit.notes import Note
from pamelakit.traces.building import nesting
from pamelakit.traces.building.builder import ENTER, LEAVE, TraceBuilder
from pamelakit.traces.building.ordering import unclosed_note, unopened_note
from pamelakit.traces.events.arrays import combined, paired, translated
from pamelakit.traces.events.calls import FLUSH, Operation, is_call, mpi_name
from pamelakit.traces.events.note_kinds import TraceNote
from pamelakit.traces.events.table import NONE, rows
from pamelakit.traces.formats.files import only_one, truncated_note
from pamelakit.traces.formats.paraver import counters, extrae, openmp
from pamelakit.traces.formats.paraver.labels import STATE, Labels
from pamelakit.traces.formats.paraver.records import Records
from pamelakit.traces.formats.paraver.run import Calls, Run, Spans

# Extrae writes in order of time, so a cut at the end of a line shows only in the duration that the header states. It is
# a judgement that a file is whole if its records reach this share of that.
_LEAST_SHARE_OF_DURATION = 0.99


def recognises(path: Path, head: bytes) -> bool:
    """Return whether a file starts with Paraver's header."""
    return b"#paraver" in head[:32].lower()


def read(paths: list[Path]) -> TraceBuilder:
    """Return the records of a .prv file, with the names from the .pcf file beside it."""
    path = only_one(paths)
    labels = Labels(path)
    records = Records(path, extrae.wanted_types(labels.titles))
    run = Run(records, labels)
    last = max(records.states.end.max(initial=0), run.ticks.max(initial=0))
    is_whole = records.whole and last >= _LEAST_SHARE_OF_DURATION * records.duration
    _add_notes(run, labels, is_whole)

    calls = _calls(run, extrae.call_types(labels.titles), last)
    regions = Spans(calls.location, calls.name, calls.start, calls.end).joined_with(openmp.add_locks_held(run))
    regions = regions.joined_with(_regions_of_states(run, regions))
    run.add_regions(regions)
    if last:
        _mark_ends(run, regions, max(last, records.duration) if is_whole else last)
    openmp.wake_workers(run, regions, calls)
    _add_messages(run)
    _add_collectives(run, calls)
    openmp.add_barriers(run, calls)
    openmp.add_forks_and_joins(run, calls)
    run.builder.useful_counts = counters.useful_counts(run)
    return run.builder


def _add_notes(run: Run, labels: Labels, is_whole: bool) -> None:
    """Note what the files lack, and what is not read."""
    notes = run.builder.notes
    if not is_whole:
        notes.append(truncated_note(run.records.path))
    if not labels.found:
        text = (
            "There is no .pcf file, so calls have numbers for names, and collectives are unknown. "
            "Put the run's .pcf file beside the trace."
        )
        notes.append(Note(TraceNote.NAMES_UNKNOWN, text))
    user_types = sorted(run.records.user_types - run.newer_types)
    if user_types:
        text = f"The program's own events are not read (types {some(map(str, user_types))})."
        notes.append(Note(TraceNote.RECORDS_NOT_READ, text))


def _calls(run: Run, call_types: dict[int, str], last: int) -> Calls:
    """Return the calls. Any value but 0 starts one, and 0 ends the innermost of its type. Open ones end at `last`."""
    builder = run.builder
    marks = np.flatnonzero(np.isin(run.type, [*extrae.FIXED_NAMES, *call_types]))
    step = np.where(run.value[marks] != 0, ENTER, LEAVE).astype(np.int8)
    enter, leave = nesting.pair(run.location[marks], step, run.type[marks])
    is_stray = step == LEAVE
    is_stray[leave] = False
    if is_stray.any():
        titles = call_types | extrae.FIXED_NAMES
        builder.notes.append(unopened_note([titles[kind] for kind in run.type[marks[is_stray]]]))
    end = np.full(len(marks), NONE)
    end[enter] = run.ticks[marks[leave]]
    end = end[step == ENTER]
    entries = marks[step == ENTER]

    keys = combined(run.type[entries], run.value[entries])
    _, examples, key_number = np.unique(keys, return_index=True, return_inverse=True)
    codes = []
    for row in entries[examples]:
        kind = run.type[row]
        value = run.value[row]
        name = extrae.FIXED_NAMES.get(kind) or run.labels.get((kind, value)) or f"{call_types[kind]} {value}"
        codes.append(builder.name(name))
    names = np.array(codes, int)[key_number]
    if (end == NONE).any():
        texts = list(builder.names)
        builder.notes.append(unclosed_note([texts[code] for code in names[end == NONE]]))
        end[end == NONE] = last
    return Calls(run.location[entries], names, run.ticks[entries], end, run.type[entries])


def _regions_of_states(run: Run, regions: Spans) -> Spans:
    """Return the regions that the states add to these.

    States and regions need not nest, so the states are cut into pieces wherever either starts or ends. A piece of
    Running or Idle is a region only outside all others. Any other piece is also one wherever the innermost region
    would pass for work, such as a wait for tasks inside a parallel function.
    """
    states = run.records.states
    # Further threads are idle until they are forked, which the links say.
    is_idle_worker = (states.state == extrae.IDLE) & (states.thread[:, -1] > 1)
    states = rows(states, ~is_idle_worker & (states.state != extrae.NOT_CREATED))
    location = run.locations(states.thread)
    # Of the states that start together, those of no length come first, so that the search below finds the other.
    order = np.lexsort((states.start != states.end, states.start, location))
    opens = paired(location, states.start)[order]
    closes = paired(location, states.end)[order]

    edges = [opens, closes, paired(regions.location, regions.start), paired(regions.location, regions.end)]
    cuts = np.unique(np.concatenate(edges))
    row = np.searchsorted(opens, cuts[:-1], "right") - 1  # the last state to start, for the piece after each cut
    pieces = np.flatnonzero(row >= 0)
    pieces = pieces[cuts[pieces] < closes[row[pieces]]]
    state = states.state[order[row[pieces]]]

    around = regions.innermost(cuts[pieces])
    is_work = np.array([*(not is_call(name) and name != FLUSH for name in run.builder.names), False])
    is_kept = (around == NONE) | (is_work[around] & ~np.isin(state, (extrae.RUNNING, extrae.IDLE)))
    pieces = pieces[is_kept]
    state = state[is_kept]
    codes = {}
    for value in np.unique(state).tolist():
        codes[value] = run.builder.name(extrae.state_name(value, run.labels.get((STATE, value))))
    return Spans(
        location=cuts.real[pieces].astype(np.int64),
        name=translated(state, codes),
        start=cuts.imag[pieces].astype(np.int64),
        end=cuts.imag[pieces + 1].astype(np.int64),
    )


def _mark_ends(run: Run, regions: Spans, duration: int) -> None:
    """Mark the trace's start and end on the threads that were active nearest to them, which adds least to any."""
    locations = np.zeros(2, int)
    if len(regions.location):
        locations = regions.location[[regions.start.argmin(), regions.end.argmax()]]
    run.add_instants(locations, np.array([0, duration]))


def _add_messages(run: Run) -> None:
    """Add the messages, which the file has matched already."""
    messages = run.records.messages
    sender = run.locations(messages.sender)
    receiver = run.locations(messages.receiver)
    posted = run.add_instants(receiver, np.minimum(messages.logical_receive, messages.physical_receive))
    sent = run.add_instants(sender, messages.logical_send)
    received = run.add_instants(receiver, messages.physical_receive, arriving=True)
    run.builder.messages(sent, received, messages.bytes, messages.tag, posted=posted)


def _add_collectives(run: Run, calls: Calls) -> None:
    """Add the blocking collectives. Extrae does not tie a non-blocking one to its completion, so those are left out."""
    operations = [Operation.__members__.get(mpi_name(name).upper(), NONE) for name in run.builder.names]
    operation = np.array(operations, int)[calls.name]
    calls = rows(calls, operation != NONE)
    operation = operation[operation != NONE]
    bytes_sent, bytes_received, is_root, communicator = (
        run.value_at(kind, calls.location, calls.start, calls.end)
        for kind in (extrae.BYTES_SENT, extrae.BYTES_RECEIVED, extrae.IS_ROOT, extrae.COMMUNICATOR)
    )
    rank = run.rank[calls.location]
    application = np.searchsorted(run.first_rank, rank, "right")  # counted from 1
    places = _places_in_communicators(run)
    callers = zip(application.tolist(), communicator.tolist(), rank.tolist(), strict=True)
    member = np.array([places.get((owner, key, own_rank), own_rank) for owner, key, own_rank in callers], int)
    run.builder.collectives(
        entered=run.add_instants(calls.location, calls.start),
        left=run.add_instants(calls.location, calls.end, arriving=True),
        operation=operation,
        communicator=np.maximum(communicator, 0) + ((application - 1) << 32),  # Each application numbers its own.
        member=member,
        root=np.where(is_root > 0, member, NONE),
        size=np.maximum(bytes_sent, bytes_received),
    )


def _places_in_communicators(run: Run) -> dict[tuple[int, int, int], int]:
    """Return each member's place, by its application, its communicator's id and its rank."""
    places = {}
    for (application, communicator), tasks in run.records.communicators.items():
        if not 0 < application < len(run.first_rank):
            continue
        first_rank = int(run.first_rank[application - 1])
        for place, task in enumerate(tasks):
            places[application, communicator, first_rank + task - 1] = place
    return places
