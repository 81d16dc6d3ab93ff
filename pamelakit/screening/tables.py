"""Screens a table of runs."""

import os
from collections.abc import Iterable, Mapping

import pandas as pd

from pamelakit._util.paths import PathName
from pamelakit.errors import PamelaError
from pamelakit.measurements.reading import read_columns
from pamelakit.notes import ranked
from pamelakit.screening.coding import coded, column_named
from pamelakit.screening.estimation import estimate, require_alpha
from pamelakit.screening.experiment_log import ExperimentLog, is_log
from pamelakit.screening.findings import Findings, what_matters, with_verdicts
from pamelakit.screening.report import report
from pamelakit.screening.terms import Array
from pamelakit.traces.events.places import quoted

# These are judgements of the smallest effect that anyone would act on.
_LEAST_SHARE_OF_MEAN = 0.01
_LEAST_SHARE_OF_LARGEST = 0.05

_REMEDY = "Give a DataFrame or a file, with a row for each run."


def screen_table(
    source: pd.DataFrame | PathName,
    response: str,
    factors: Iterable[str] | None,
    block: Iterable[str] | None,
    alpha: float,
    hints: Mapping[str, str | None],
) -> Findings:
    """Return the effects in a DataFrame, a file of runs or a program's log. `pk.effects` describes the arguments."""
    alpha = require_alpha(alpha)
    if isinstance(source, str | os.PathLike):
        if is_log(source):
            if block:
                raise PamelaError("The log of pk.screen has its own blocks.", "Leave out block=.")
            return report(ExperimentLog.read(source), alpha)
        source = read_columns(source, str(response), **hints)
    elif hints:
        raise PamelaError(f"{next(iter(hints))}= is for files.", _REMEDY)
    elif not isinstance(source, pd.DataFrame):
        raise PamelaError(f"The runs cannot be {type(source).__name__}.", _REMEDY)

    table = _tidied(source)
    response = column_named(table, response)
    runs = coded(table, response, factors, block)
    estimates = estimate(runs, alpha)
    least = _least_effect(estimates.table["effect"], runs.response, response)
    is_small = estimates.table["effect"].abs() < least
    estimates = estimates._replace(table=with_verdicts(estimates.table, ~is_small))
    if estimates.table["stderr"].notna().all():
        smallness = f"changes {quoted(response)} by less than {_LEAST_SHARE_OF_MEAN:.0%}"
        summary = what_matters(estimates.table, len(runs.response), alpha, "effects", is_small, smallness)
        runs_needed = None
    else:
        summary = "Inconclusive: nothing shows how large the noise is."
        runs_needed = 2 * len(table)
    return Findings(
        summary=summary,
        notes=ranked(estimates.notes),
        runs=table,
        coded=runs,
        estimates=estimates,
        response=response,
        runs_needed=runs_needed,
    )


def _least_effect(effects: "pd.Series[float]", values: Array, response: str) -> float:
    """Return the size below which an effect does not matter, however certain it is."""
    least = _LEAST_SHARE_OF_MEAN * abs(float(values.mean()))
    if response == "time":
        return least
    # Another response may have an arbitrary zero, as a temperature does. So its mean alone is no measure of size.
    return min(least, _LEAST_SHARE_OF_LARGEST * float(effects.abs().max()))


def _tidied(table: pd.DataFrame) -> pd.DataFrame:
    """Return a copy in which named indexes are columns, names are plain text, and no row is empty."""
    table = table.reset_index([name for name in table.index.names if name is not None and name not in table])
    table = table.set_axis([str(name).strip() for name in table.columns], axis="columns").dropna(how="all")
    if table.columns.duplicated().any():
        raise PamelaError("Two columns of the table have the same name.", "Rename one of them.")
    table.attrs = {}
    return table
