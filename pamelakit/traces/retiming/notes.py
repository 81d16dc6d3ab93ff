"""The notes that say how far to trust a compensated or replayed trace."""

from collections.abc import Iterator

import numpy as np

from pamelakit._util.markup import rounded
from pamelakit._util.wording import counted, seconds, some
from pamelakit.notes import Note
from pamelakit.traces.events.note_kinds import TraceNote
from pamelakit.traces.events.table import Array, EventTable
from pamelakit.traces.losses import missing_records
from pamelakit.traces.retiming.dependencies import Dependencies, Kind
from pamelakit.traces.retiming.note_kinds import RetimingNote
from pamelakit.traces.retiming.unrecorded import empty_polls, unexplained_calls

# These limits are judgements. Lower ones would put a note on nearly every real trace.
WORTH_A_NOTE = 0.01  # The share of the duration that an effect must reach.
_LARGE_OVERHEAD = 0.1  # The share of the duration from which a thread's overhead may show in the others' waiting.
_FEW_POLLS = 10
_WIDE = 0.05  # The share of the duration from which a replay gives its interval in place of one figure.

UNSEEN_TRANSFERS = "The trace does not show how long some messages take, or whether their senders wait"


def stated_duration(events: EventTable) -> str:
    """Return the duration as every headline gives it. That of a replay is a range, if its interval is wide."""
    low, high = events.interval or (0, 0)
    if events.replayed and high - low > _WIDE * events.duration:
        return f"between {seconds(low, 4)} and {seconds(high, 4)}"
    return seconds(events.duration, 4)


def of_compensation(raw: EventTable, result: EventTable, edges: Dependencies, removed: Array) -> Iterator[Note]:
    """Yield the notes on a compensated trace. `removed` is the seconds of overhead that each location lost."""
    text = f"Compensation changed the duration from {seconds(raw.duration, 4)} to {seconds(result.duration, 4)}."
    if 0 < 2 * result.duration < raw.duration:
        sensitivity = rounded(raw.duration / result.duration - 1, 2)
        text += f" An error of 1% in the overhead would change the result by about {sensitivity}%."
        yield Note(TraceNote.COMPENSATION_SENSITIVE, text)
    else:
        yield Note(TraceNote.COMPENSATED, text)

    reason = UNSEEN_TRANSFERS
    if any(location.overhead_uncertainty > 0 for location in raw.locations):
        reason = "The overhead is known only roughly"
        if len(result.messages.sent):
            reason += ", and the trace may not show how long a message takes"
    yield from of_interval(result, RetimingNote.WIDE_INTERVAL, reason)
    yield from of_retiming(raw, result, edges)

    ranks_with_threads = [location.rank for location in result.locations if location.thread]
    most_removed = removed[np.isin(result.ranks, ranks_with_threads)].max(initial=0)
    if not result.simulated and _records_any_waiting(edges) and most_removed > _LARGE_OVERHEAD * result.duration:
        yield Note(
            RetimingNote.UNSEEN_WAITS,
            "Unmarked waiting between threads counts as work, so some overhead may remain in it. "
            "Examples are implicit barriers, queues and Python's global lock.",
        )


def of_interval(result: EventTable, kind: RetimingNote, reason: str) -> Iterator[Note]:
    """Yield a note that gives the interval and the reason for it, if it is wide enough to matter."""
    low, high = result.interval or (result.duration, result.duration)
    if high - low > WORTH_A_NOTE * result.duration:
        yield Note(kind, f"{reason}, so the duration may be from {seconds(low, 4)} to {seconds(high, 4)}.")


def of_retiming(raw: EventTable, result: EventTable, edges: Dependencies) -> Iterator[Note]:
    """Yield the notes on what compensation and replay both leave as it was measured."""
    handed_over = edges.row[edges.kind == Kind.LOCK]
    earlier = result.locks.requested[handed_over - 1]
    later = result.locks.requested[handed_over]
    overtakes = (result.time[later] < result.time[earlier]) & (raw.time[later] >= raw.time[earlier])
    if overtakes.any():
        count = int(overtakes.sum())
        text = (
            f"Locks keep their measured order, although {counted(count, 'request')} would now come before the "
            "previous one. A real run may take the locks in another order, which would change its time."
        )
        yield Note(RetimingNote.KEPT_ORDER, text, amount=count)
    yield from unseen_waits(result, edges)


def unseen_waits(events: EventTable, edges: Dependencies) -> Iterator[Note]:
    """Yield notes on waiting that no record explains. It keeps its length, whatever else changes."""
    if reason := missing_records(events):
        text = (
            f"The trace is incomplete: {reason}. Any waiting for the missing part counts as work, "
            "so its length does not change."
        )
        yield Note(RetimingNote.INCOMPLETE_TRACE, text)
    if len(np.unique(events.location)) < 2:
        return
    if not _records_any_waiting(edges):
        text = "The trace records no waiting between locations, so each is retimed alone, and waits count as work."
        yield Note(RetimingNote.UNSEEN_WAITS, text)
        return

    regions = events.regions
    unexplained = unexplained_calls(events, edges)
    lengths = events.time[regions.leave[unexplained]] - events.time[regions.enter[unexplained]]
    most = np.bincount(events.location[regions.enter[unexplained]], lengths).max(initial=0)
    if most > WORTH_A_NOTE * events.duration:
        names = some(events.names[code] for code in np.unique(regions.name[unexplained]))
        text = f"No record says what {names} waited for, so up to {seconds(most)} of waiting counts as work."
        yield Note(RetimingNote.UNSEEN_WAITS, text)

    polls = len(empty_polls(events, edges))
    if polls > max(_FEW_POLLS, len(events.messages.sent)):
        text = f"The program polls ({counted(polls, 'call')} found nothing), and that waiting counts as work."
        yield Note(RetimingNote.UNSEEN_WAITS, text, amount=polls)


def _records_any_waiting(edges: Dependencies) -> bool:
    return bool(np.isin(edges.kind, (Kind.IMPLIED, Kind.GATHERING), invert=True).any())
