"""The kinds of note that the explorer adds to those of the results that it shows."""

from collections.abc import Iterator
from contextlib import contextmanager

from pamelakit._util import warning_state
from pamelakit.notes import Note, NoteKind, Severity


class ExplorerNote(NoteKind):
    """What the explorer says about its runs, its curves and its tabs."""

    # The runs
    RUNS_READ = "runs read", Severity.INFO
    READER_WARNING = "reader warning", Severity.WARNING
    PANEL_FOR_EACH = "panel for each", Severity.INFO
    RUNS_NOT_DRAWN = "runs not drawn", Severity.CAUTION
    REMOVED = "removed", Severity.INFO
    FOLLOWS_RUNS = "follows runs", Severity.INFO
    OFF_THE_RUNS = "off the runs", Severity.INFO
    TRACE_AS_RUN = "trace as run", Severity.INFO
    TRACE_NOT_DRAWN = "trace not drawn", Severity.CAUTION

    # The curves
    METHOD = "method", Severity.INFO
    GAP = "gap", Severity.CAUTION
    NO_UPPER_BOUND = "no upper bound", Severity.INFO
    NO_BAND = "no band", Severity.INFO
    FORECAST = "forecast", Severity.CAUTION
    NOT_FITTED = "not fitted", Severity.CAUTION
    NOT_SIMULATED = "not simulated", Severity.INFO

    # Speed-up and efficiency
    BASELINE = "baseline", Severity.INFO
    INTERPOLATED_BASELINE = "interpolated baseline", Severity.CAUTION
    SCALED_WORK = "scaled work", Severity.INFO
    METRIC_UNKNOWN = "metric unknown", Severity.CAUTION

    # The other tabs
    ABOUT_THE_VIEW = "about the view", Severity.INFO
    OPEN_SPLIT = "open split", Severity.WARNING
    HIGHLIGHT = "highlight", Severity.INFO


@contextmanager
def warnings_as_notes() -> Iterator[list[Note]]:
    """Give a list that ends up with the readers' warnings, which from a thread would show nowhere."""
    notes: list[Note] = []
    with warning_state.collected() as messages:
        yield notes
    notes += [Note(ExplorerNote.READER_WARNING, message) for message in messages]
