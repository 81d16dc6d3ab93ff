"""The fits that one call finds, as the other packages use them. `api.fit` wraps them for users."""

from dataclasses import dataclass, replace

from pamelakit._util.workers import ShowProgress
from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.fitting.machine_fit import Forecast, MachineFit
from pamelakit.fitting.machines import SharedFit
from pamelakit.fitting.note_kinds import FitNote
from pamelakit.language.bound import BoundProgram
from pamelakit.language.loading import machine_from
from pamelakit.notes import Note, Notes, ranked
from pamelakit.prediction.engines import formulas_of
from pamelakit.prediction.points import Values
from pamelakit.prediction.settings import AUTO, BOUND, ESTIMATE


@dataclass(frozen=True, eq=False, repr=False)
class FitSet:
    """A fit for each series of runs. A label names the series' machine, its values in the columns `by`, or both."""

    by_label: dict[str, MachineFit]  # Runs that name no machine have the label "".
    shared: SharedFit | None = None  # None if each series was fitted apart
    method: str = AUTO  # as it was asked for
    is_by_column: bool = False  # whether the labels are values of a column, and not only machines
    scaling: str | None = None  # "strong" or "weak", if the user said which the runs are
    whole: "FitSet | None" = None  # the set of which this is one label's part

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels that a user can choose among."""
        return tuple(label for label in self.by_label if label)

    @property
    def first(self) -> MachineFit:
        """The fit of the first series, which is often the only one."""
        return next(iter(self.by_label.values()))

    @property
    def has_one_set_of_values(self) -> bool:
        """Whether there is only one series, or all the series share their unknowns."""
        return len(self.by_label) == 1 or self.shared is not None

    @property
    def model(self) -> BoundProgram:
        """The model with the unknowns bound. If several machines share them, it is the program on no machine."""
        if len(self.by_label) == 1:
            return self.first.model
        if self.shared:
            return self.shared.model
        raise PamelaError("This fit has a model for each machine.", f"Choose one, as in fit[{self.labels[0]!r}].model.")

    @property
    def notes(self) -> Notes:
        """All that there is to know before trusting the fits, with what their models and machines assume."""
        of_models = self._notes_on_models()
        return ranked([*self._notes_on_series(), *of_models, *self._notes_on_method(), *self._notes_on_placement()])

    @property
    def own_notes(self) -> Notes:
        """The notes on the fitting alone, for a display that shows the machines' notes elsewhere."""
        return ranked([*self._notes_on_series(), *self._notes_on_method()])

    def _notes_on_series(self) -> list[Note]:
        """Return each series' notes with its label in front, unless they hold for the one set of values as a whole."""
        by_label = {label: fit.notes for label, fit in self.by_label.items()}
        notes = []
        for label, own in by_label.items():
            for note in own:
                if self.has_one_set_of_values and all(note in other for other in by_label.values()):
                    notes.append(note)
                else:
                    notes.append(note.labelled(label))
        return notes

    def _notes_on_models(self) -> list[Note]:
        """Return the notes of the models and their machines, but for those that a discovered model has from its fit."""
        notes: list[Note] = []
        for fit in self.by_label.values():
            notes += [note for note in fit.unfitted.written_notes if note not in fit.notes]
            notes += fit.unfitted.machine_notes
        return notes

    def _notes_on_placement(self) -> list[Note]:
        placement = self.first.unfitted.placement
        if not self.shared or len(self.by_label) == 1 or placement == self.shared.program.placement:
            return []
        text = f"Every machine has {placement.described()}. fit.model has no machine, so pass that to `on` too."
        return [Note(FitNote.PLACEMENT, text)]

    def _notes_on_method(self) -> list[Note]:
        if self.method not in (BOUND, ESTIMATE):
            return []
        caveats = formulas_of(self.first.unfitted).caveats
        return [note.reworded(f"The fit used the {self.method}. {note}") for note in caveats]

    def only(self, label: str) -> "FitSet":
        """Return the part for one series, or refuse a label that no series has."""
        if label not in self.by_label:
            remedy = did_you_mean(str(label), self.labels, self._listing())
            raise PamelaError(f"The fit has no machine {label!r}.", remedy)
        return replace(self, by_label={label: self.by_label[label]}, whole=self.whole or self)

    def _listing(self) -> str:
        if not self.labels:
            return "Use fit.values."
        return f"Its machines are {', '.join(self.labels)}."

    def on(self, machine: object) -> tuple[str, MachineFit]:
        """Return the label and the fit for one machine. Pass that fit to `forecast`.

        `machine` is a label. If the machines share a program's unknowns, it may also be any other machine: a
        BoundProgram, a name in the library or a path.
        """
        if machine in self.labels or not self.shared or not self.shared.program.needs_a_machine:
            if isinstance(machine, BoundProgram):
                raise PamelaError("In this fit, a machine must be given by its label.", self._listing())
            return str(machine), self.only(str(machine)).first
        loaded = machine_from(machine)
        model = self.shared.program.on(loaded, self.first.unfitted.placement)
        for label, fit in self.by_label.items():
            if fit.unfitted.machine == loaded:
                return label, fit
        return loaded.name or "machine", self.shared.moved_to(model)

    def forecast(self, fit: MachineFit, given: Values, progress: ShowProgress = True) -> Forecast:
        """Return the forecast of a fit from `by_label` or from `on`. A machine with no runs gets a wider band."""
        forecast = fit.predict(given, progress)
        has_runs = any(fit is own for own in self.by_label.values())
        if self.shared and not has_runs:
            return self.shared.widened(forecast)
        return forecast
