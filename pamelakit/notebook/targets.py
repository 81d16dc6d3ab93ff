"""The machines that the explorer compares, each with its model and its measured runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pamelakit import library
from pamelakit.errors import PamelaError
from pamelakit.fitting import observations
from pamelakit.language.parameters import Parameter
from pamelakit.model import Model
from pamelakit.plots.curves import MOST_PANELS


@dataclass(frozen=True)
class Target:
    """`model` has nothing bound, so that sliders can move; `parameters` remember what was."""

    name: str
    model: Model
    parameters: dict[str, Parameter]
    runs: pd.DataFrame | None

    @cached_property
    def columns(self) -> list[str]:
        return [] if self.runs is None else observations.columns_of(self.runs, self.parameters)

    def measured_values(self, name: str) -> list[float]:
        """Most common first."""
        return self.runs[name].value_counts().index.tolist() if self.runs is not None and name in self.columns else []

    def belongs_to_machine(self, name: str) -> bool:
        return self.parameters[name]._span is not getattr(self.model._declarations.get(name), "span", None)

    @property
    def unknowns(self) -> list[str]:
        """What the Fit button finds: those with no value, or failing that the rates that are least firmly set."""
        loose = {name: p for name, p in self.parameters.items() if name not in self.columns}

        def firmness(name: str) -> tuple[bool, ...]:
            parameter = loose[name]
            if parameter.setting is None:
                return ()
            return parameter.count, parameter.value is not None, self.belongs_to_machine(name)

        least = min(map(firmness, loose), default=())
        return [name for name in loose if firmness(name) == least]


def targets_of(model: Model, measured: Any, machines: Any, added: Sequence[str] = ()) -> tuple[list[Target], list[str]]:
    """The targets, and notes on runs that none of them shows. `added` has more machines, from the library."""
    runs = None if measured is None else observations.aligned(measured, ())
    groups = {} if runs is None else observations.by_machine(runs)
    labels = {label.casefold(): label for label in groups}
    chosen, strangers = _chosen(model, machines, labels), []
    if not chosen:
        chosen = [(label, model if model.machine else _on_measured(model, label)) for label in groups if label]
        if any(joined.machine for _, joined in chosen):
            strangers = [label for label, joined in chosen if not joined.machine]
            chosen = [(label, joined) for label, joined in chosen if joined.machine]
    if not chosen and added and not model.machine:
        chosen = [(added[0], model.on(added[0]))]
    chosen = chosen or [((model.machine and model.machine.name) or model.name or "", model)]
    compared = [name for name in added if name not in (other.casefold() for other, _ in chosen)]
    chosen += [(name, model.on(name)) for name in compared]
    if len(chosen) > MOST_PANELS:
        raise PamelaError(
            f"There are {len(chosen)} machines, and {MOST_PANELS} fit side by side.", "Choose some, with machines=[…]."
        )
    targets: list[Target] = []
    shown = set()
    for name, joined in chosen:
        label = name if name in groups else labels.get(name.casefold(), "")
        shown.add(label)
        is_measured = label in groups and (label or name not in compared)  # unlabelled runs were made elsewhere
        own = observations.aligned(groups[label], joined.parameters) if is_measured else None
        if own is not None:
            observations.require_a_column(own, joined.parameters)
        if any(target.name == name for target in targets):  # the tabs tell machines apart by name
            name = f"{name} ({len(targets) + 1})"
        targets.append(Target(name, joined._unbound(joined.parameters), _in_use(joined), own))
    notes = attributed(targets, [list(target.model._join_notes) for target in targets])
    if hidden := ", ".join(label for label in groups if label not in shown):
        why = " The library lacks them, so give each a Model, with machines={…} or --machine." * bool(strangers)
        notes.append(f"No panel has the name of these measured machines: {hidden}.{why}")
    return targets, notes


def share_unknowns(targets: list[Target]) -> bool:
    """Whether one program runs on several machines, each with runs of its own or none, and the unknowns are its own."""
    measured = [target for target in targets if target.runs is not None]
    return (
        len({target.model.machine for target in targets} - {None}) == len({t.name for t in targets}) == len(targets) > 1
        and len({tuple(target.unknowns) for target in measured}) == 1
        and (len(measured) == 1 or all(target.runs is not None and "machine" in target.runs for target in measured))
        and not any(map(measured[0].belongs_to_machine, measured[0].unknowns))
    )


def attributed(targets: list[Target], lines: list[list[str]]) -> list[str]:
    """Each target's lines, once each, headed by the names of those that have it unless all do."""
    owners: dict[str, list[str]] = {}
    for target, own in zip(targets, lines, strict=True):
        for line in dict.fromkeys(own):
            owners.setdefault(line, []).append(target.name)
    return [line if len(names) == len(targets) else f"{', '.join(names)}: {line}" for line, names in owners.items()]


def _in_use(model: Model) -> dict[str, Parameter]:
    try:
        return model._used_parameters()
    except PamelaError:  # the explorer shows it
        return dict(model.parameters)


def _on_measured(model: Model, label: str) -> Model:
    """A machine in the runs is the library's of that name, if the program has a use for one."""
    return model.on(label) if model._needs_a_machine and library._machine_called(label) else model


def _chosen(model: Model, machines: Any, labels: Mapping[str, str]) -> list[tuple[str, Model]]:
    if isinstance(machines, Mapping):
        return [
            (str(name), each if isinstance(each, Model) and each.source == model.source else model.on(each))
            for name, each in machines.items()
        ]
    chosen = []
    for machine in machines if np.iterable(machines) and not isinstance(machines, str) else filter(None, [machines]):
        if isinstance(machine, str) and machine.casefold() in labels and not Path(machine).is_file():
            chosen.append((labels[machine.casefold()], _on_measured(model, machine)))
        else:
            joined = model.on(machine)
            chosen.append(((joined.machine and joined.machine.name) or f"machine {len(chosen) + 1}", joined))
    return chosen
