"""Fits a model to a table of runs: divides the runs into series, chooses the unknowns, and solves for them."""

from collections.abc import Iterable, Mapping

import pandas as pd

from pamelakit._util.workers import Progress, ShowProgress
from pamelakit.errors import PamelaError
from pamelakit.fitting import observations, series
from pamelakit.fitting.fit_set import FitSet
from pamelakit.fitting.machine_fit import MachineFit
from pamelakit.fitting.machines import SharedFit, on_each_machine, require_own_machine
from pamelakit.fitting.regions import fit_with_regions, reading_of, with_regions
from pamelakit.fitting.solving import Dataset
from pamelakit.language.bound import BoundProgram
from pamelakit.language.parameters import Parameter, require_known
from pamelakit.measurements.reading import PlainRuns
from pamelakit.measurements.regions import without_regions
from pamelakit.prediction.settings import AUTO, require_method

# A judgement: the search's starts and its work for each start both grow with the number of unknowns.
MOST_UNKNOWNS = 20


def fit(
    model: BoundProgram,
    measured: PlainRuns,
    free: str | Iterable[str] | None = None,
    *,
    machines: object = None,
    shared: bool | None = None,
    by: str | Iterable[str] | None = None,
    regions: str | bool | None = None,
    method: str = AUTO,
    progress: ShowProgress = False,
) -> FitSet:
    """Return the fits of the model to the measured runs. `Model.fit` describes the arguments."""
    require_method(method)
    free_names = None if free is None else observations.as_list(free)
    runs = observations.aligned(measured, model.parameters, keep_regions=regions is not False)
    reading = reading_of(runs, regions)
    groups = observations.by_machine(runs)
    placed = on_each_machine(model, list(groups), machines)
    if shared is None:
        # With only one machine, the unknowns may be that machine's own figures, which cannot be shared.
        are_the_programs = set(free_names or ()) <= model.own_declarations.keys()
        shared = bool(placed) and not by and (len(groups) > 1 or are_the_programs)
    observations.require_positive_times(runs)

    tables, models = series.to_fit(groups, placed or dict.fromkeys(groups, model), by, shared)
    datasets, unknowns = _datasets_and_unknowns(tables, models, free_names)
    names = list(dict.fromkeys(parameter.name for own in unknowns.values() for parameter in own))
    if not placed:
        require_own_machine(model, groups, names)

    all_series = {label: with_regions(datasets[label], tables[label], unknowns[label], reading) for label in datasets}
    bar = Progress(progress, None, " trials", "Fitting")
    if not shared:
        apart: dict[str, MachineFit] = {}
        with bar:
            for label, one in all_series.items():
                (apart[label],) = fit_with_regions([one], unknowns[label], method, bar)
        return FitSet(apart, method=method, is_by_column=bool(by))

    program = model.without_machine() if placed else model
    _require_shareable(program, names)
    with bar:
        fits = fit_with_regions(list(all_series.values()), next(iter(unknowns.values())), method, bar)
    program = program.unbound([*names, *observations.columns_of(runs, program.parameters)])
    together = SharedFit(program, tuple(fits))
    return FitSet(dict(zip(datasets, together.on_measured_machines(), strict=True)), together, method)


def _datasets_and_unknowns(
    tables: Mapping[str, pd.DataFrame], models: Mapping[str, BoundProgram], free: list[str] | None
) -> tuple[dict[str, Dataset], dict[str, list[Parameter]]]:
    """Return each series' model and observations, and its unknowns, both by label."""
    datasets = {}
    unknowns = {}
    # Series with the same model get the same unbound copy of it, so that it is reduced only once.
    copies: dict[tuple[int, tuple[str, ...]], BoundProgram] = {}
    for label, model in models.items():
        columns = observations.columns_of(tables[label], model.parameters)
        unknowns[label] = _unknowns(model, columns, free)
        varying = (*(parameter.name for parameter in unknowns[label]), *columns)
        unfitted = copies.setdefault((id(model), varying), model.unbound(varying))
        datasets[label] = Dataset(
            unfitted, observations.observe(without_regions(tables[label]), columns, model.is_random)
        )
    return datasets, unknowns


def _unknowns(model: BoundProgram, columns: list[str], free: list[str] | None) -> list[Parameter]:
    """Return the `free` parameters, or else those that have no value, no default and no column."""
    if free is None:
        free = [name for name, each in model.used_parameters.items() if each.setting is None and name not in columns]
    names = list(dict.fromkeys(free))
    require_known(names, model.parameters)
    if not names:
        message = "There is nothing to fit: every parameter has a value or a column."
        raise PamelaError(message, "Name the unknowns, as in model.fit(runs, free=[…]), or remove their defaults.")
    if len(names) > MOST_UNKNOWNS:
        raise PamelaError(f"There are {len(names)} unknowns, and the limit is {MOST_UNKNOWNS}.", "Bind some of them.")
    for name in names:
        if name in columns:
            raise PamelaError(
                f"'{name}' is a column of the runs, so it cannot be free.",
                "Drop the column, or leave it out of `free`.",
            )
    return [model.parameters[name] for name in names]


def _require_shareable(program: BoundProgram, unknowns: list[str]) -> None:
    for name in unknowns:
        if name not in program.parameters:
            message = f"'{name}' belongs to a machine, so several machines cannot share it."
            raise PamelaError(message, "Give it a value there, or fit each machine separately with shared=False.")
