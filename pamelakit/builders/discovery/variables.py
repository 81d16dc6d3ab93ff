"""Which columns of the runs are the process count and the problem size."""

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.fitting import column_names, series
from pamelakit.fitting.column_names import Role, role_of
from pamelakit.fitting.lurking import follows, lurking_columns, machine_column
from pamelakit.fitting.observations import aligned, as_list, by_machine
from pamelakit.language.loading import from_text
from pamelakit.prediction.points import Array, Values

# These patterns pick the variables, so they are narrower than those of `column_names`, which only pick what to test.
_PROCESSES = re.compile(
    r"p|np|(?:n|num|number[ _]of|mpi|omp)?[ _]?(?:proc|process|processor|rank|node|core|thread|task|worker|[cg]pu)e?s?",
    re.IGNORECASE,
)
_SIZE = re.compile(r"n[xyz]?|.*size|(?:n|num)?_?(?:cells|elements|atoms|particles|points|rows|bytes)", re.IGNORECASE)
# These slopes of log time against the logarithm of a second variable are judgements. A slight fall counts only if a
# test confirms it.
_STEEP_FALL = -0.3
_SLIGHT_FALL = -0.02
# These are judgements too, for an effect of ranks or threads that their product does not explain.
_SLIGHTEST_EFFECT = 0.005  # in log time
_CHANCE_OF_A_FALSE_HINT = 0.05
# The powers that the terms take of values in this range still fit in a float.
SMALLEST_VALUE = 1e-30
LARGEST_VALUE = 1e30
# These are columns of results, and the names that a discovered model's text uses.
_TAKEN = ("time", "machine", "low", "high", "main", "max", "min", "log2", "sqrt", "ceil", "delay", "use", "fcfs")


@dataclass(frozen=True)
class Variables:
    """At least one of `processes` and `size` is named.

    `threads` multiplies the processes, if only their product matters. Threads that have an effect of their own take
    the place of the `size`.
    """

    processes: str | None
    size: str | None
    threads: str | None = None
    has_threads_apart: bool = False  # whether `size` counts threads

    @property
    def names(self) -> list[str]:
        """The columns, with the process count first if there is one."""
        return [name for name in (self.processes, self.threads, self.size) if name]

    @property
    def workers(self) -> str | None:
        """What the work is divided by, as notes call it."""
        return f"({self.processes} * {self.threads})" if self.threads else self.processes

    @property
    def is_one_axis(self) -> bool:
        """Whether the time depends on one number, which may be the product of processes and threads."""
        return not (self.processes and self.size)

    @property
    def axis(self) -> int:
        """The row of `points` that has the first variable."""
        return 0 if self.processes else 1

    def points(self, values: Values) -> Array:
        """Return a row of process counts and a row of sizes. A row that is no variable is all 1."""

        def column(name: str | None) -> Array:
            if not name:
                return np.ones(1)
            return np.atleast_1d(np.asarray(values[name], float))

        return np.array(np.broadcast_arrays(column(self.processes) * column(self.threads), column(self.size)))

    def describe(self, point: Array) -> str:
        """Return a point in words, as in "P = 8, N = 100"."""
        named = zip((self.workers, self.size), point, strict=True)
        return ", ".join(f"{name} = {value:.10g}" for name, value in named if name)


def choose(
    runs: pd.DataFrame, x: str | Iterable[str] | None, by: Sequence[Hashable] = ()
) -> tuple[Variables, pd.DataFrame]:
    """Return the variables, and the runs with those columns checked and spelt as the variables are."""
    names = _guess(runs, by) if x is None else _given(x)
    for name in names:
        _require_identifier(name, "P" if name == names[0] else "N")
    runs = aligned(runs, names)
    for name in names:
        if name not in runs:
            columns = [str(column) for column in runs if column != "time"]
            remedy = did_you_mean(name, columns, f"Besides the time, they have: {', '.join(columns) or 'none'}.")
            raise PamelaError(f"The runs have no column {name!r}.", remedy)
        _require_scale(runs, name, by, alone=len(names) == 1)
    return _with_roles(names, runs, by), runs


def _with_roles(names: list[str], runs: pd.DataFrame, by: Sequence[Hashable]) -> Variables:
    """Decide which of one or two columns counts the processes, and whether the other is a size or counts threads."""
    if len(names) == 1:
        if _SIZE.fullmatch(names[0]):
            return Variables(None, names[0])
        return Variables(names[0], None)
    processes, second = sorted(names, key=lambda name: (not _PROCESSES.fullmatch(name), bool(_SIZE.fullmatch(name))))
    if not _shortens_the_runs(runs, processes, second, by):
        return Variables(processes, second)
    if all(map(column_names.counts_parallelism, (processes, second))):
        if _divide_the_work_alike(runs, processes, second, by):
            return Variables(processes, None, threads=second)
        if column_names.matches(column_names.THREADS, processes):
            return Variables(second, processes, has_threads_apart=True)
        return Variables(processes, second, has_threads_apart=True)
    raise PamelaError(
        f"The times fall as {second} grows, so it is not a problem size.",
        f"Find a model for each value of it, with x={processes!r} and by={[*by, second]!r}.",
    )


def _shortens_the_runs(runs: pd.DataFrame, processes: str, second: str, by: Sequence[Hashable]) -> bool:
    """Tell whether the times fall as the second variable grows, overall or before overheads take over.

    No term falls with a size, so the model would get the wrong trend, or average over it.
    """
    for _, part in series.split_machines(by_machine(runs), by).values():
        whole = part.loc[part["time"] > 0, [processes, second, "time"]]
        is_small = whole[second] <= np.median(whole[second].unique())
        is_few = whole[processes] <= np.median(whole[processes].unique())
        for table in (whole, whole[is_small], whole[is_small & is_few]):
            if table[second].nunique() < 2:
                continue
            logs = np.log(table.to_numpy(float))
            logs -= logs.mean(axis=0)
            (_, slope), _, rank, _ = np.linalg.lstsq(logs[:, :2], logs[:, 2])
            if rank < table[[processes, second]].nunique().gt(1).sum():
                continue  # The two change together, so neither has a slope of its own.
            if table is whole and slope < _STEEP_FALL:
                return True
            if slope < _SLIGHT_FALL and lurking_columns(table, [processes]):
                return True
    return False


def _divide_the_work_alike(runs: pd.DataFrame, processes: str, second: str, by: Sequence[Hashable]) -> bool:
    """Tell whether the product of two counts of workers says all that they do about the time."""
    table = runs[[column for column in runs if column in (processes, second, *by, "machine", "time")]]
    product = table.assign(**{"all workers": table[processes] * table[second]})
    has_equal_products = not follows(product, second, ["all workers"])
    if not has_equal_products or lurking_columns(product, ["all workers"], by):
        return False
    parts = series.split_machines(by_machine(product), by).values()
    return not any(_may_have_an_effect(part, name) for _, part in parts for name in (processes, second))


def _may_have_an_effect(runs: pd.DataFrame, name: str) -> bool:
    """Tell whether runs with equal numbers of workers may differ by this count, or by its largest value.

    A hint is enough, as a model that keeps the two counts apart can still follow their product. These are t-tests.
    If no run with the largest value has such an equal, nothing rules its effect out.
    """
    runs = runs[runs["time"] > 0]
    effects = {"steady": np.log(runs[name]), "last": runs[name] == runs[name].max()}
    table = pd.DataFrame({"time": np.log(runs["time"]), **effects}).astype(float)
    groups = table.groupby(runs["all workers"].to_numpy())
    within = table - groups.transform("mean")
    freedom = len(table) - groups.ngroups - 1
    for effect in effects:
        squares = within[effect] @ within[effect]
        if freedom < 1 or squares < _SLIGHTEST_EFFECT:
            return True
        slope = within[effect] @ within["time"] / squares
        error = np.sqrt(((within["time"] - slope * within[effect]) ** 2).sum() / freedom / squares)
        if abs(slope) > max(_SLIGHTEST_EFFECT, stdtrit(freedom, 1 - _CHANCE_OF_A_FALSE_HINT / 2) * error):
            return True
    return False


def _given(x: object) -> list[str]:
    names = as_list(x)
    if not all(isinstance(name, str) for name in names) or len(names) not in (1, 2) or len(set(names)) < len(names):
        raise PamelaError(f"x must name one column or two, and it is {x!r}.", 'Write x="P" or x=["P", "N"].')
    return names


def _guess(runs: pd.DataFrame, by: Sequence[Hashable]) -> list[str]:
    """Return the columns that the time depends on: a process count if there is one, and at most one more."""
    numeric = [name for name in _numeric(runs) if name not in by]
    named_p = [name for name in ("P", "p") if name in runs and (runs[name].nunique() > 1 or not numeric)]
    counts = named_p or [name for name in numeric if _PROCESSES.fullmatch(name)]
    amounts = [name for name in numeric if _may_be_an_amount(name)] or numeric
    if not counts and not amounts:
        raise PamelaError("Nothing varies from run to run but the time.", "Add a column P, and measure several values.")
    first = (counts or amounts)[0]
    series.require_one_program(runs, [first], by)

    names = [first, *_amounts_beside(runs, first, by)]
    if len(names) > 2:
        raise _ambiguity(names, fit_apart=names[2:])
    if len(amounts) > 1 and not counts and not _SIZE.fullmatch(first):
        raise _ambiguity(amounts, fit_apart=[])
    return names


def _ambiguity(names: list[str], fit_apart: list[str]) -> PamelaError:
    message = f"The runs vary in {', '.join(names)}, so it is unclear what the time depends on."
    remedy = f"Name the process count and at most one size, as in x={names[:2]}"
    if fit_apart:
        remedy += f", and get a separate model for each value of the rest with by={fit_apart}"
    return PamelaError(message, remedy + ".")


def _numeric(runs: pd.DataFrame) -> list[str]:
    """Return the columns of numbers that vary, sizes first, without those that only number the runs."""
    names = []
    for column in runs:
        if not isinstance(column, str) or column in ("time", "machine") or role_of(column) is Role.COUNTER:
            continue
        texts = runs[column].astype(str)
        if texts.nunique() < 2 or pd.api.types.is_bool_dtype(runs[column]):
            continue
        if pd.to_numeric(texts, errors="coerce").notna().any():
            names.append(column)
    return sorted(names, key=lambda name: not _SIZE.fullmatch(name))


def _may_be_an_amount(name: str) -> bool:
    """Tell whether the time could be a smooth function of the column. That rules out versions, dates and results."""
    return role_of(name) in (Role.SETTING, Role.UNKNOWN) and not column_names.names_a_variant(name)


def _amounts_beside(runs: pd.DataFrame, first: str, by: Sequence[Hashable]) -> list[str]:
    """Return the other amounts that were varied by themselves.

    A column counts if it is named like a size or a count, or if it explains the times.
    """
    runs = aligned(runs, [first])
    apart = [*by, *machine_column(runs)]
    found: list[str] = []
    for column in _numeric(runs):
        if column == first or not _may_be_an_amount(column):
            continue
        if follows(runs, column, [*apart, first, *found]) and (found or not _are_traded(runs, first, column, apart)):
            continue
        is_named = _SIZE.fullmatch(column) or column_names.counts_parallelism(column) or column.lower() == "steps"
        # Two values of something unknown may as well be labels, and no law has a place for 0 or for text.
        numbers = pd.to_numeric(runs[column].astype(str), errors="coerce")
        has_a_scale = numbers.nunique() > 2 and (numbers > 0).all()
        if is_named or (has_a_scale and column in lurking_columns(runs, [first, *found], by)):
            found.append(column)
    return found


def _are_traded(runs: pd.DataFrame, first: str, second: str, apart: Sequence[Hashable]) -> bool:
    """Tell whether two columns are ranks and threads, of which one falls as the other grows, as when they fill a node.

    Neither alone then counts the workers.
    """
    threads = [name for name in (first, second) if column_names.matches(column_names.THREADS, name)]
    if len(threads) != 1 or not all(map(_PROCESSES.fullmatch, (first, second))) or follows(runs, second, list(apart)):
        return False
    counts = runs[[first, second]].apply(pd.to_numeric, errors="coerce")
    return bool(counts[first].corr(counts[second]) < 0)


def sizes_in_step(runs: pd.DataFrame, processes: str) -> list[str]:
    """Return the problem sizes that change only together with the process count."""
    sizes = [name for name in _numeric(runs) if _SIZE.fullmatch(name) and name != processes]
    keys = [processes, *machine_column(runs)]
    return [name for name in sizes if follows(runs, name, keys)]


def _require_identifier(name: str, usual: str) -> None:
    """Refuse a column whose name cannot be a parameter's. The advice is to give it the `usual` name."""
    try:
        usable = (
            name.isidentifier() and name not in _TAKEN and name in from_text(f"numeric parameter {name}").parameters
        )
    except PamelaError:
        usable = False
    if not usable:
        raise PamelaError(
            f"The column {name!r} cannot name a parameter: it must be one word, and not a reserved one.",
            f"Rename it, as in runs.rename(columns={ ({name: usual}) }), or with `columns` in pk.read_measurements.",
        )


def _require_scale(runs: pd.DataFrame, name: str, by: Sequence[Hashable], alone: bool) -> None:
    """Refuse a variable that has no usable logarithm, or that has only one value in some series."""
    outside = runs[~runs[name].between(SMALLEST_VALUE, LARGEST_VALUE)]
    if len(outside):
        message = f"In row {outside.index[0]} of the runs, {name} is {outside[name].iloc[0]:g}."
        raise PamelaError(message, f"A count or a size lies between 1e-30 and 1e30. Correct {name}, or drop the row.")
    for label, (_, part) in series.split_machines(by_machine(runs), by).items():
        if part[name].nunique() > 1:
            continue
        subject = "The runs"
        if label:
            subject += f" of {label}" if by else f" on {label}"
        remedy = f"Measure other values of {name}"
        if runs[name].nunique() > 1:
            remedy += ", or leave those runs out"
        if not alone:
            remedy += ", or name the other column alone as x"
        message = f"{subject} are too few: {name} is {part[name].iloc[0]:g} in all, so its effect cannot be seen."
        raise PamelaError(message, remedy + ".")
