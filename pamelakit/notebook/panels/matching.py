"""Decides which panels there are, by matching the machines that were asked for with those in the runs."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import pandas as pd

from pamelakit import library
from pamelakit._util.paths import PathName
from pamelakit.api.model import Model
from pamelakit.errors import PamelaError
from pamelakit.fitting import observations, ranks, series
from pamelakit.language.parameters import Parameter
from pamelakit.language.placement import NO_PLACEMENT
from pamelakit.notebook.notes import ExplorerNote
from pamelakit.notebook.panels.targets import Target, labelled_notes, unbound
from pamelakit.notes import Note
from pamelakit.plots.curves import MOST_PANELS

Machine: TypeAlias = Model | PathName
Machines: TypeAlias = Machine | Iterable[Machine] | Mapping[str, Machine] | None


class _Placed(NamedTuple):
    """The program on one machine, and the name for its panel."""

    name: str
    model: Model
    suffix: str = ""  # which tells it from an earlier machine of that name

    @property
    def title(self) -> str:
        return self.name + self.suffix


class _Measured(NamedTuple):
    """One machine's runs. `label` is its name in the table, which is empty if the table names no machine."""

    label: str
    model: Model
    runs: pd.DataFrame


def targets_of(
    model: Model,
    runs: pd.DataFrame | None,
    machines: Machines,
    added: Sequence[str] = (),
    removed: Collection[str] = (),
) -> tuple[list[Target], list[Note]]:
    """Return the targets, and notes on their runs.

    `added` names more machines, from the library. `removed` names panels to leave out, unless that would leave none.
    """
    groups = {}
    if runs is not None:
        groups = observations.by_machine(observations.aligned(runs, ()))
    labels = {label.casefold(): label for label in groups}

    placed = _requested(model, machines, labels)
    library_lacks_some = False
    if not placed:
        placed, library_lacks_some = _named_in_runs(model, groups)
    if not placed:
        placed = [_sole_panel(model, added)]
    present = {each.name.casefold() for each in placed}
    compared = [name for name in added if name not in present]
    placed += [_Placed(name, _moved(model, name)) for name in compared]
    placed = _told_apart(placed)
    gone = []
    if any(each.title not in removed for each in placed):
        gone = [each for each in placed if each.title in removed]
        placed = [each for each in placed if each.title not in removed]
    if len(placed) > MOST_PANELS:
        message = f"There are {len(placed)} machines, but only {MOST_PANELS} panels fit side by side."
        raise PamelaError(message, "Leave some of the machines out.")

    measured = _runs_by_position(placed, groups, labels, compared)
    apart = _columns_apart(list(measured.values()), len(placed) - len(measured))
    targets, notes = _split_into_series(placed, measured, apart)
    if apart:
        columns = " and ".join(map(str, apart))
        text = f"The runs differ in {columns}, which the model lacks, so each value has its own panel."
        notes.append(Note(ExplorerNote.PANEL_FOR_EACH, text))

    shown = {each.label for each in measured.values()}
    for each in gone:
        text = f"The panel of {each.title} has been removed."
        label = labels.get(each.name.casefold(), "")
        if label in groups and label not in shown:
            text += " Its runs are not drawn or fitted."
            shown.add(label)
        notes.append(Note(ExplorerNote.REMOVED, text, about=[each.title]))
    hidden = ", ".join(label for label in groups if label not in shown)
    if hidden:
        text = f"No panel has the name of these measured machines: {hidden}."
        if library_lacks_some:
            text += " The library lacks them, so describe each as a machine, and name it in the cell."
        notes.append(Note(ExplorerNote.RUNS_NOT_DRAWN, text))
    return targets, notes


def _told_apart(placed: Sequence[_Placed]) -> list[_Placed]:
    """Return the machines with a number after each repeated name, since the tabs tell them apart by name."""
    result: list[_Placed] = []
    for number, each in enumerate(placed, 1):
        if any(other.title == each.name for other in result):
            each = each._replace(suffix=f" ({number})")
        result.append(each)
    return result


def _requested(model: Model, machines: Machines, labels: Mapping[str, str]) -> list[_Placed]:
    """Return the program on each machine that the user has given. `labels` has the runs' machines by folded name."""
    placed = []
    if isinstance(machines, Mapping):
        for name, machine in machines.items():
            if isinstance(machine, Model) and machine.program.text == model.program.text:
                placed.append(_Placed(str(name), machine))  # It is this program, which is placed and bound already.
            else:
                placed.append(_Placed(str(name), _moved(model, machine)))
        return placed
    for machine in _as_list(machines):
        if isinstance(machine, str) and machine.casefold() in labels and not Path(machine).is_file():
            placed.append(_Placed(labels[machine.casefold()], _on_library_machine(model, machine)))
        else:
            joined = _moved(model, machine)
            placed.append(_Placed(_machine_name(joined) or f"machine {len(placed) + 1}", joined))
    return placed


def _as_list(machines: Machine | Iterable[Machine] | None) -> list[Machine]:
    if isinstance(machines, Iterable) and not isinstance(machines, str):
        return list(machines)
    if not machines:
        return []
    return [machines]


def _machine_name(model: Model) -> str | None:
    if model.machine is None:
        return None
    return model.machine.name


def _on_library_machine(model: Model, label: str) -> Model:
    """Return the program on the library's machine of this name, if there is one and the program needs one."""
    if model.program.needs_a_machine and library.machine_called(label):
        return _moved(model, label)
    return model


def _named_in_runs(model: Model, labels: Iterable[str]) -> tuple[list[_Placed], bool]:
    """Return a panel for each machine in the runs, and whether any is left out because the library lacks it."""
    named = [label for label in labels if label]
    if model.machine:
        return [_Placed(label, model) for label in named], False
    placed = [_Placed(label, _on_library_machine(model, label)) for label in named]
    found = [each for each in placed if each.model.machine]
    if not found:
        return placed, False
    return found, len(found) < len(placed)


def _sole_panel(model: Model, added: Sequence[str]) -> _Placed:
    """Return the first panel where neither the call nor the runs name a machine."""
    if added and not model.machine:
        return _Placed(added[0], model.on(added[0]))
    return _Placed(_machine_name(model) or model.name or "", model)


def _runs_by_position(
    placed: Sequence[_Placed], groups: Mapping[str, pd.DataFrame], labels: Mapping[str, str], compared: Collection[str]
) -> dict[int, _Measured]:
    """Return the checked runs of each machine that has any."""
    measured = {}
    for position, (name, model, _) in enumerate(placed):
        label = name if name in groups else labels.get(name.casefold(), "")
        if label not in groups:
            continue
        if not label and name in compared:  # Runs that name no machine were not made on one that is added later.
            continue
        runs = observations.aligned(groups[label], model.parameters)
        observations.require_a_column(runs, model.parameters, model.program)
        ranks.require_ranks(runs, model.program)
        measured[position] = _Measured(label, model, runs)
    return measured


def _split_into_series(
    placed: Sequence[_Placed], measured: Mapping[int, _Measured], apart: list[Hashable]
) -> tuple[list[Target], list[Note]]:
    """Return a target for each machine and each value of the columns in `apart`, and the notes on them."""
    targets: list[Target] = []
    notes: list[Sequence[Note]] = []
    for position, each in enumerate(placed):
        name = each.title
        model = each.model
        target = Target(name, _with_sliders_free(model), _parameters_in_use(model), None)
        if position not in measured:
            targets.append(target)
            notes.append(target.program.join_notes)
            continue
        runs = measured[position].runs
        columns = observations.columns_of(runs, model.parameters)
        for label, part in series.split(runs, apart, named=True).items():
            # The other columns have been judged on the whole table. A fit must not judge them again on a part.
            kept = part[[column for column in part if column in (*columns, "machine", "time")]]
            title = ", ".join(words for words in (name, label) if words)
            targets.append(replace(target, name=title, runs=kept, series=label, table=part))
            notes.append([*target.program.join_notes, *observations.observe(part, columns).notes])
    return targets, labelled_notes(targets, notes)


def _parameters_in_use(model: Model) -> dict[str, Parameter]:
    try:
        return dict(model.program.used_parameters)
    except PamelaError:  # Drawing meets the same error, and shows it.
        return dict(model.parameters)


def _columns_apart(measured: Sequence[_Measured], unmeasured: int) -> list[Hashable]:
    """Return the columns whose values each need a panel. `unmeasured` counts the panels that have no runs."""
    if not measured:
        return []
    try:
        return _checked_columns_apart(measured, unmeasured)
    except series.MixedRunsError as error:
        error.remedy = error.advice(can_fit_apart=False)
        raise


def _checked_columns_apart(measured: Sequence[_Measured], unmeasured: int) -> list[Hashable]:
    """Do as `_columns_apart` does, with errors whose advice is meant for `Model.fit`."""
    programs = [each.model.program for each in measured]
    tables = [each.runs for each in measured]
    distinct_tables = {each.label: each.runs for each in measured}
    runs = pd.concat(distinct_tables.values(), ignore_index=True)
    parameters = series.parameters_in(tables, programs)

    def has_room_for(columns: list[Hashable]) -> bool:
        return unmeasured + sum(len(series.split(table, columns)) for table in tables) <= MOST_PANELS

    apart = series.named_series(runs, parameters)
    if not has_room_for(apart):
        series.require_one_program(runs, parameters)
    try:
        series.require_one_series(runs, parameters, apart, programs[0])
    except series.MixedRunsError as error:
        # A column that stands for a parameter belongs on that slider, and not in panels.
        if error.parameter or not error.apart or not has_room_for(error.apart):
            raise
        apart = error.apart

    fitted_together = tables
    if len({program.machine for program in programs}) > 1:  # Different machines may share one fit.
        fitted_together = [runs]
    for table in fitted_together:
        own = [name for name in parameters if name in table]
        series.require_steady_parameters(table, own, apart, programs[0])
    return apart


def _with_sliders_free(model: Model) -> Model:
    """Free what sliders may move. A placement needs the size of its nodes even where no time depends on that."""
    if model.program.placement == NO_PLACEMENT:
        return unbound(model, model.parameters)
    return unbound(model, _parameters_in_use(model))


def _moved(model: Model, machine: Model | PathName) -> Model:
    """Put the program on another machine, with the placement that it has."""
    ranks_per_node, threads = model.program.placement
    return model.on(machine, ranks_per_node=ranks_per_node, threads=threads)
