"""Reads traces from CSV, with a file for each table. docs/trace-formats.md lists the columns."""

import re
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path

import numpy as np

from pamelakit.errors import PamelaError
from pamelakit.tables import delimited
from pamelakit.tables.table import Options, quote
from pamelakit.tables.units import SECONDS, fold
from pamelakit.traces.building.builder import CALL_END, ENTER, LEAVE, TraceBuilder
from pamelakit.traces.events.arrays import in_order_of_time
from pamelakit.traces.events.calls import SHARED_LOCK, Operation, mpi_name
from pamelakit.traces.events.table import NONE, Array
from pamelakit.traces.formats.csv.columns import Sheet, trace_header
from pamelakit.traces.formats.csv.missing import notes_on_missing_ranks, notes_on_missing_roots
from pamelakit.traces.formats.csv.places import Places
from pamelakit.traces.formats.files import truncated_note

_HEADER_WITHIN = 2**15  # bytes
_STEPS = {
    **dict.fromkeys(("enter", "entry", "begin", "start", "b"), ENTER),
    **dict.fromkeys(("leave", "exit", "end", "stop", "e"), LEAVE),
    "instant": 0,
}


def recognises(path: Path, head: bytes) -> bool:
    """Return whether a line near the top has the names of one of a trace's tables."""
    return bool(trace_header(delimited.decoded(head[:_HEADER_WITHIN])))


def read(paths: list[Path], unit: str | None = None, decimal: str | None = None) -> TraceBuilder:
    """Return the records in the tables of one run. `pk.read_trace` describes `unit` and `decimal`."""
    if unit is not None and (not isinstance(unit, str) or fold(unit) not in SECONDS):
        raise PamelaError(f"{quote(unit)} is not a known unit of time.", "Use ns, us, ms, s, min or h.")
    if decimal not in (None, ".", ","):
        raise PamelaError(f"{quote(decimal)} is not a decimal mark.", "Use '.' or ','.")
    options = Options(unit=unit and fold(unit), decimal=decimal)
    sheets = [Sheet(path, options) for path in paths]
    builder = TraceBuilder()
    builder.notes += [truncated_note(sheet.path) for sheet in sheets if not sheet.whole]
    units = {unit for sheet in sheets for unit in sheet.units}
    origin = next((sheet.first_second() for sheet in sheets if len(sheet)), Decimal(0))
    places = Places(builder, sheets)
    for sheet in sheets:
        sheet.units = units
        sheet.origin = origin
        _ADD_TABLE[sheet.kind](builder, sheet, *places.locations(sheet))
    builder.notes += notes_on_missing_ranks(sheets, places, calls_mpi=any(map(mpi_name, builder.names)))
    return builder


def _add_regions(builder: TraceBuilder, sheet: Sheet, location: Array) -> None:
    start = sheet.seconds("start")
    end = sheet.seconds("end") if "end" in sheet else start + sheet.seconds("duration")
    sheet.require(start <= end, "the region ends before it starts.")
    builder.intervals(location, _region_names(builder, sheet), start, end)


def _add_events(builder: TraceBuilder, sheet: Sheet, location: Array) -> None:
    """Add the entries and the exits, and pass over the instants."""
    time = sheet.seconds("time")
    steps = np.array(sheet.each("event", _step), int)
    order = in_order_of_time(np.flatnonzero(steps), location, time)
    builder.events(location[order], time[order], steps[order], _region_names(builder, sheet)[order])


def _add_messages(builder: TraceBuilder, sheet: Sheet, sender: Array, receiver: Array) -> None:
    """Add the messages. One that completes as it is sent has one event for both, so that no wait lies between them."""
    sent_at = sheet.seconds("sent")
    received_at = sheet.seconds("received")
    posted_at = sheet.seconds("posted", optional=True)
    completed_at = sheet.seconds("completed", optional=True)
    is_out_of_order = (posted_at > received_at) | (completed_at < sent_at)
    sheet.require(~is_out_of_order, "the message is posted after it is received, or completed before it is sent.")
    completes_at_once = completed_at == sent_at
    completed_at[completes_at_once] = np.nan

    posted = _optional_instants(builder, receiver, posted_at, NONE)
    sent = builder.instants(sender, sent_at)
    received = builder.instants(receiver, received_at, arriving=True)
    completed = _optional_instants(builder, sender, completed_at, CALL_END, arriving=True)
    builder.messages(
        sent,
        received,
        size=sheet.whole_numbers("bytes"),
        tag=sheet.whole_numbers("tag", 0),
        communicator=sheet.whole_numbers("communicator", 0),
        posted=posted,
        completed=np.where(completes_at_once, sent, completed),
    )


def _add_collectives(builder: TraceBuilder, sheet: Sheet, location: Array) -> None:
    """Add the members' calls. A member goes by its place among all locations, in order of rank."""
    start = sheet.seconds("start")
    end = sheet.seconds("end")
    sheet.require(start <= end, "the call ends before it starts.")
    is_root = np.zeros(len(sheet), bool)
    if "isroot" in sheet:
        is_root[:] = sheet.each("isroot", _is_true)
    operation = np.array(sheet.each("operation", _operation), int)
    builder.notes += notes_on_missing_roots(sheet, location, operation, is_root)
    by_rank = np.argsort([each.rank for each in builder.locations], kind="stable")
    member = np.argsort(by_rank)[location]
    builder.collectives(
        entered=builder.instants(location, start),
        left=builder.instants(location, end, arriving=True),
        operation=operation,
        communicator=sheet.whole_numbers("communicator", 0),
        member=member,
        root=np.where(is_root, member, NONE),
        size=sheet.whole_numbers("bytes"),
        instance=sheet.whole_numbers("instance"),
    )


def _add_locks(builder: TraceBuilder, sheet: Sheet, location: Array) -> None:
    """Add the locks. Where the table has locations in place of ranks, any of them may share a lock."""
    requested_at = sheet.seconds("requested", optional=True)
    acquired_at = sheet.seconds("acquired")
    released_at = sheet.seconds("released")
    is_out_of_order = (requested_at > acquired_at) | (acquired_at > released_at)
    sheet.require(~is_out_of_order, "the times of the lock are out of order.")
    prefix = SHARED_LOCK if "location" in sheet else ""
    names = np.array(sheet.each("lock", lambda cell: builder.name(prefix + cell.removeprefix(prefix))), int)
    had_no_wait = requested_at == acquired_at
    requested_at[had_no_wait] = np.nan

    requested = _optional_instants(builder, location, requested_at, NONE)
    acquired = builder.instants(location, acquired_at, arriving=~had_no_wait)
    released = builder.instants(location, released_at)
    builder.locks(np.where(had_no_wait, acquired, requested), acquired, released, names)


_ADD_TABLE: dict[str, Callable[..., None]] = {
    "regions": _add_regions,
    "events": _add_events,
    "messages": _add_messages,
    "collectives": _add_collectives,
    "locks": _add_locks,
}


def _region_names(builder: TraceBuilder, sheet: Sheet) -> Array:
    sheet.require(np.array(list(map(bool, sheet.text("region"))), bool), "the region has no name.")
    return np.array(sheet.each("region", builder.name), int)


def _optional_instants(
    builder: TraceBuilder, location: Array, time: Array, otherwise: int, arriving: bool = False
) -> Array:
    """Add an instant for each time that is not NaN. Return their numbers, with `otherwise` in the other rows."""
    events = np.full(len(time), otherwise)
    is_known = ~np.isnan(time)
    events[is_known] = builder.instants(location[is_known], time[is_known], arriving)
    return events


def _step(cell: str) -> int:
    if fold(cell) not in _STEPS:
        raise PamelaError(f"{quote(cell)} is not a kind of event.", "Write Enter or Leave.")
    return _STEPS[fold(cell)]


def _operation(cell: str) -> Operation:
    operation = Operation.named(cell)
    if operation is None:
        raise PamelaError(f"{quote(cell)} is not a collective.", "Use one of MPI's, such as barrier, or else 'other'.")
    return operation


def _is_true(cell: str) -> bool:
    if re.fullmatch(r"true|yes|1([.,]0*)?", fold(cell)):
        return True
    if re.fullmatch(r"false|no|0([.,]0*)?|", fold(cell)):
        return False
    raise PamelaError(f"is_root cannot be {quote(cell)}.", "Write true or false.")
