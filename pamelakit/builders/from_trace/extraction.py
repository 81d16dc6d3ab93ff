"""Chooses the model of a traced run: the first draft that takes about as long. Its heading says how far to trust it."""

from collections.abc import Iterator
from contextlib import suppress

from pamelakit._util.wording import counted, percent, seconds
from pamelakit.builders.from_trace.drafts import READABLE, Draft, Drafter, simulated_time
from pamelakit.builders.from_trace.writing import HIDDEN, SPREAD
from pamelakit.errors import DeclinedError, PamelaError
from pamelakit.language.bound import BoundProgram
from pamelakit.language.limits import SOURCE_CHARACTERS
from pamelakit.language.loading import from_text
from pamelakit.language.printer import Comment, model_text
from pamelakit.notes import of_kind
from pamelakit.traces.events.note_kinds import TraceNote
from pamelakit.traces.events.table import EventTable
from pamelakit.traces.retiming.dependencies import Dependencies, presumed
from pamelakit.traces.retiming.note_kinds import RetimingNote
from pamelakit.traces.retiming.notes import stated_duration, unseen_waits
from pamelakit.traces.retiming.polling import Polls
from pamelakit.traces.retiming.replay import replayed

# These shares of the duration are judgements. Tighter ones would give longer models, and take longer to find them.
_CLOSE = 0.015
_NEAR_ENOUGH = 0.03  # for a draft whose refinements would be slow to try
_DEPARTING = 0.05  # A model that differs from a replay by more gets a note.

# Each check of a scale costs a replay and a simulation.
_SCALES_CHECKED = 4
_MOST_EVENTS_CHECKED = 100_000
_CHECKED_FACTOR = 0.5


def extract(measured: EventTable) -> BoundProgram:
    """Return a model of the run, or refuse if it takes no time or repeats too little."""
    events = Polls(measured).events
    if not events.duration:
        raise PamelaError("The trace takes no time, so there is nothing to model.", "See its notes.")
    edges = presumed(events)
    tried = []
    for draft in Drafter(events, edges).drafts():
        tried.append(draft)
        is_quick_to_refine = len(draft.text) <= READABLE and not draft.is_farm
        if abs(draft.error) <= (_CLOSE if is_quick_to_refine else _NEAR_ENOUGH):
            break
    if not tried:
        message = f"The run repeats too little to fit in a model of {SOURCE_CHARACTERS:,} characters."
        raise DeclinedError(message, "Trace a shorter run, or use trace.replay.")
    best = min(tried, key=lambda draft: abs(draft.error))
    heading = [*_introduction(events, best), *(f"Note: {text}" for text in _caveats(events, edges, best))]
    return from_text(f"{model_text(map(Comment, heading))}\n{best.text}", "trace")


def _introduction(events: EventTable, draft: Draft) -> Iterator[str]:
    """Yield the lines that say how to read the model."""
    locations = counted(len(events.locations), "location")
    yield (
        f"A {events.title.lower()} run of {stated_duration(events)} on {locations}. Process p is location p. "
        f"As written, the model takes {seconds(events.duration * (1 + draft.error), 4)}."
    )
    yield "A step's last argument is its time without any waiting. In a loop, it is the mean over the rounds."
    if draft.is_farm:
        yield "Workers share their master's channels, and each takes a fixed number of tasks."


def _caveats(events: EventTable, edges: Dependencies, draft: Draft) -> Iterator[str]:
    """Yield the text of the model's notes."""
    if events.cpu_time:
        yield "These are not measured run times. The work is CPU time, and the network's time was not measured."
    yield from of_kind(events.notes, TraceNote.SHARED_CORES)
    if HIDDEN in draft.model.parameters:
        yield (
            f"The trace does not show how long some transfers take, so bind `{HIDDEN}`. At 0 they take no time, and at "
            "1 they take as long as the run allows. Try both to get the range of a prediction."
        )
    if draft.spread:
        yield (
            "Uneven rounds cause waiting, which mean times would hide. "
            f"So each step is lengthened by `{SPREAD}` standard "
            "deviations. That number is fitted to the run's duration, and makes the waiting look like work."
        )
    if abs(draft.error) > _NEAR_ENOUGH:
        yield f"The model is {_slower_or_faster(draft.error)} than the run."
    yield from unseen_waits(events, edges)
    if len(events.time) > _MOST_EVENTS_CHECKED:
        yield "The scale parameters act on mean times. Where rounds are uneven, trace.replay is more exact."
    else:
        yield from _departures_from_replay(events, draft)


def _departures_from_replay(events: EventTable, draft: Draft) -> Iterator[str]:
    """Check the first scales against a replay.

    Means over rounds hide which location is late in each, and that changes with a region's time.
    """
    errors = {}
    margins = {}
    for region, name in list(draft.scales.items())[:_SCALES_CHECKED]:
        with suppress(PamelaError):  # The model may deadlock, as any draft may.
            replay = replayed(events, {region: _CHECKED_FACTOR}, None)
            time = simulated_time(draft.model.bind({name: _CHECKED_FACTOR}))
            errors[name] = time / replay.duration - 1 - draft.error
            margins[name] = 0.0
            if replay.interval and not of_kind(replay.notes, RetimingNote.SERVICE_ORDER):
                margins[name] = replay.interval[1] / replay.duration - 1
    if not errors:
        return
    name = max(margins, key=margins.__getitem__)
    if margins[name] > _DEPARTING and HIDDEN not in draft.model.parameters:
        yield (
            f"The trace does not show how long some transfers take. At {name} = {_CHECKED_FACTOR} they may make the "
            f"run up to {percent(margins[name])} longer."
        )
    name = max(errors, key=lambda each: abs(errors[each]))
    if abs(errors[name]) > _DEPARTING:
        kept = "each task on its measured worker" if draft.is_farm else "each round's own times"
        yield (
            f"At {name} = {_CHECKED_FACTOR} the model is {_slower_or_faster(errors[name])} than trace.replay, "
            f"which keeps {kept}."
        )


def _slower_or_faster(error: float) -> str:
    return f"{percent(abs(error))} {'slower' if error > 0 else 'faster'}"
