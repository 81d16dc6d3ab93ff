"""Chooses how a study becomes a model: from the patterns in its traces, or else from the times of its regions."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

import pandas as pd

from pamelakit._util.wording import counted, percent
from pamelakit.builders.from_study import timed_regions, writing
from pamelakit.builders.from_study.declarations import comments
from pamelakit.builders.from_study.doubts import Doubt, totals_of
from pamelakit.builders.from_study.parts import Volume
from pamelakit.builders.from_study.structure import Structure
from pamelakit.builders.from_study.tally import Tally, tally_of
from pamelakit.language import loading
from pamelakit.language.bound import BoundProgram
from pamelakit.language.printer import Comment, Item
from pamelakit.measurements.windows import timing
from pamelakit.notes import Note, Notes, Severity, ranked
from pamelakit.studies.forecast import Forecast
from pamelakit.studies.note_kinds import StudyNote
from pamelakit.studies.run import RANKS, Run, run_table

_NOTABLE_VOLUME = 0.01  # of the messages or the bytes. It is a judgement.
_MOST_DOUBTS = 3  # that get a note. One further run usually settles the others too.

# A study's self-test models some of its runs again, and a trace is slow to read.
_TALLIES: WeakKeyDictionary[Run, Tally] = WeakKeyDictionary()


def _tally(run: Run) -> Tally:
    if run not in _TALLIES:
        events = run.events()
        assert events is not None
        _TALLIES[run] = tally_of(timing(events, run.window))
    return _TALLIES[run]


class StudyModel:
    """The model of some runs, which are in order of their parameters. `forecast` has the laws of their regions."""

    def __init__(self, runs: Sequence[Run], forecast: Forecast) -> None:
        self._runs = runs
        self._forecast = forecast

    @cached_property
    def _structure(self) -> Structure | None:
        """What the traces show. It is None unless every run is a trace that records its communication."""
        table = run_table(self._runs)
        if not all(run.source for run in self._runs) or table[["messages", "collectives"]].isna().any(axis=None):
            return None
        if table[RANKS].iloc[-1] == 1 or not table[["messages", "collectives"]].iloc[-1].any():
            return None
        tallies = [_tally(run) for run in self._runs]
        if any(tally.ranks != run.parameters[RANKS] for tally, run in zip(tallies, self._runs, strict=True)):
            return None  # P counts threads.
        return Structure([run.parameters for run in self._runs], tallies, self._forecast)

    def totals(self, points: pd.DataFrame) -> tuple[pd.DataFrame, Notes]:
        """Return the points with the columns of a study's runs, and notes on what the runs leave open there."""
        if self._structure is None:
            return self._forecast.totals(points), ()
        table = self._forecast.times(points)
        doubts: dict[str, Doubt] = {}
        rows = []
        for setting in points.to_dict("records"):
            row, found = self._structure.totals({str(name): value for name, value in setting.items()})
            rows.append(row)
            doubts.update((doubt.question, doubt) for doubt in found)
        traffic = pd.DataFrame(rows, table.index)
        table[traffic.columns] = traffic
        return table, _notes_on(doubts.values())

    @cached_property
    def doubts(self) -> list[Doubt]:
        """What the runs leave open about the communication on many more ranks, the largest doubt first."""
        if self._structure is None:
            return []
        return self._structure.doubts.far_beyond()

    @cached_property
    def notes(self) -> Notes:
        """The doubts, and how much of the communication fits no pattern."""
        notes = list(_notes_on(self.doubts))
        if self._structure is not None:
            parts = self._structure.communication.parts
            largest = self._runs[-1].parameters
            whole = totals_of(parts, largest)
            volume = totals_of([part for part in parts if isinstance(part, Volume)], largest)
            if (volume > _NOTABLE_VOLUME * whole).any():
                text = (
                    f"In the largest run {percent(volume[0] / whole[0])} of the messages fit no pattern. Their volume "
                    "is fitted, and the model treats them as if they all went to distant ranks."
                )
                notes.append(Note(StudyNote.NO_PATTERN, text))
        return ranked(notes)

    def program(self, remarks: Iterable[str], notes: Notes) -> BoundProgram:
        """Return the model. Its heading has the study's `remarks`, and those of its `notes` that bear on a forecast."""
        fewest, most = (run.parameters[RANKS] for run in (self._runs[0], self._runs[-1]))
        ranks = f"{fewest} to {most} ranks" if fewest < most else counted(int(most), "rank")
        heading: list[Item] = comments(
            " ".join([f"A model of {counted(len(self._runs), 'run')} on {ranks}.", *remarks])
        )
        heading += [Comment(f"Note: {note}") for note in notes if note.severity > Severity.INFO]
        if self._structure is None:
            return loading.from_text(timed_regions.model_of(self._runs, self._forecast, heading), "study")
        return loading.from_text(writing.model_of(self._structure, heading), "study")


def _notes_on(doubts: Iterable[Doubt]) -> Notes:
    """Return a note for each of the largest doubts."""
    largest = sorted(doubts, key=lambda doubt: -doubt.ratios.max())[:_MOST_DOUBTS]
    return tuple(Note(StudyNote.UNSETTLED_PATTERN, str(doubt)) for doubt in largest)
