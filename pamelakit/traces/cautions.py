"""What to know before trusting a compensated trace."""

from collections.abc import Iterator

import numpy as np

from pamelakit.markup import rounded
from pamelakit.traces.calls import is_polling, may_block
from pamelakit.traces.dependencies import Dependencies, Kind
from pamelakit.traces.log import Array, Log
from pamelakit.traces.wording import counted, seconds, some

WORTH_A_NOTE = 0.01  # of the duration


def cautions(raw: Log, log: Log, edges: Dependencies, removed: Array) -> Iterator[str]:
    """`removed` is the overhead that each location lost."""
    before, duration = raw.time.max(initial=0), log.time.max(initial=0)
    low, high = log.interval or (duration, duration)
    yield f"Compensation took the duration from {seconds(before, 4)} to {seconds(duration, 4)}." + (
        f" An error of 1% in the overhead changes that by about {rounded(before / duration - 1, 2)}%."
        if 0 < 2 * duration < before
        else ""
    )
    if high - low > WORTH_A_NOTE * duration:
        yield (
            "The trace does not show how long some messages take, or whether their senders wait, so the duration may "
            f"be from {seconds(low, 4)} to {seconds(high, 4)}."
        )
    row = edges.row[edges.kind == Kind.LOCK]
    earlier, later = log.locks.requested[row - 1], log.locks.requested[row]
    if overtaken := int(((log.time[later] < log.time[earlier]) & (raw.time[later] >= raw.time[earlier])).sum()):
        yield (
            f"Locks keep their measured order, although {counted(overtaken, 'request')} would now come before the "
            "one ahead. The untraced run may have taken them in another order, and so another time."
        )
    yield from _unseen_waits(log, edges, duration, removed)


def _unseen_waits(log: Log, edges: Dependencies, duration: float, removed: Array) -> Iterator[str]:
    """Waiting that no record explains stays as long as it was."""
    if len(np.unique(log.location)) < 2:
        return
    if not np.isin(edges.kind, (Kind.IMPLIED, Kind.GATHERING), invert=True).any():
        yield "The trace records no waiting between locations, so each is compensated alone, and waits count as work."
        return
    threaded = np.isin(log.ranks, [location.rank for location in log.locations if location.thread])
    if not log.simulated and removed[threaded].max(initial=0) > 10 * WORTH_A_NOTE * duration:
        yield (
            "Waiting between threads that is not marked, as at an implicit barrier, a queue or Python's global lock, "
            "counts as work, and keeps the overhead of the thread that it waited for."
        )
    recorded = np.zeros(len(log.time) + 1, int)
    for events in (log.messages.sent, log.messages.received, log.messages.completed, log.collectives.left):
        recorded[events] = 1
    recorded[edges.target[edges.target < len(log.time)]] = recorded[log.locks.acquired] = 1
    regions, so_far = log.regions, np.cumsum(recorded)
    bare = so_far[regions.leave] == so_far[regions.enter]
    blocks = np.array(list(map(may_block, log.names)), bool)
    blind = np.flatnonzero(bare & blocks[regions.name])
    spent = np.bincount(log.location[regions.enter[blind]], (log.time[regions.leave] - log.time[regions.enter])[blind])
    if spent.max(initial=0) > WORTH_A_NOTE * duration:
        names = some(log.names[code] for code in np.unique(regions.name[blind]))
        yield f"No record says what {names} waited for, so up to {seconds(spent.max())} of waiting counts as work."
    polls = bare & np.array(list(map(is_polling, log.names)), bool)[regions.name]
    if polls.sum() > max(10, len(log.messages.sent)):
        yield f"The program polls ({counted(int(polls.sum()), 'call')} found nothing), and that waiting counts as work."
