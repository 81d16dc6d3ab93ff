"""A study's figures as text, for its repr, its HTML and the command."""

import math
from collections.abc import Sequence

import pandas as pd

from pamelakit._util.markup import Titled, rounded
from pamelakit._util.wording import counted, percent, seconds
from pamelakit.profiles.display import shortened
from pamelakit.studies.checks import stated_error, typical_errors
from pamelakit.studies.run import TOTALS, Run, described, run_table, settings_of

_REGIONS_SHOWN = 8
_RUNS_SHOWN = 24
_VALUES_SHOWN = 6
_NAME_WIDTH = 40  # characters
_EFFICIENCIES = {
    "global": "Global efficiency",
    "parallel": "· Parallel efficiency",
    "load_balance": "· · Load balance",
    "communication": "· · Communication",
    "serialization": "· · · Serialization",
    "transfer": "· · · Transfer",
    "computation_scaling": "· Computation scaling",
    "ipc_scaling": "· · IPC",
    "instruction_scaling": "· · Instructions",
    "frequency_scaling": "· · Frequency",
}
_PLAIN_FIGURES = {"speedup": "Speed-up", "ipc": "Instructions per cycle", "ghz": "Frequency in GHz"}


def title(runs: Sequence[Run]) -> str:
    """Return the number of runs, and the values of each parameter."""
    parts = []
    for name, column in settings_of(runs).items():
        values = [rounded(value, 12) for value in sorted(column.unique())]
        if len(values) > _VALUES_SHOWN:
            values[2:-1] = ["…"]
        parts.append(f"{name} = {', '.join(values)}")
    return f"Study of {counted(len(runs), 'run')}: {'; '.join(parts)}"


def self_test_sentence(test: pd.DataFrame, names: list[str]) -> list[str]:
    """Return a line on the self-test's errors, or none if there was no test."""
    errors = typical_errors(test)
    if errors.empty:
        return []
    held_out = test[names].drop_duplicates()
    shared = {name: held_out[name].iloc[0] for name in names if held_out[name].nunique() == 1}
    sizes = ", ".join(f"{name} {stated_error(error)}" for name, error in errors.items())
    if len(held_out) == 1:
        return [f"Predicted from the other runs, the errors at {described(shared)} are: {sizes}."]
    return [f"Predicted from the other runs, the median errors at {described(shared)} are: {sizes}."]


def dominant_sentence(breakdown: pd.DataFrame, names: list[str], total: str) -> list[str]:
    """Return a line on the region that takes most of the `total` at one point, or none if no region takes any."""
    if not breakdown["time"].sum() > 0:
        return []
    top = breakdown.iloc[0]
    region = shortened(top["region"], _NAME_WIDTH)
    point = _first_point(breakdown, names)
    whole = seconds(breakdown["time"].sum())
    return [f"At {point}, `{region}` would take the most: {percent(top['share'])} of {whole} of {total}."]


def totals(table: pd.DataFrame, heading: str) -> Titled:
    """Return a table of runs or of forecasts, without the totals that it never has."""
    table = table.dropna(axis=1, how="all")
    rows = [[stated_figure(str(name), value) for name, value in row.items()] for row in table.to_dict("records")]
    return heading, list(table.columns), rows


def runs_table(runs: Sequence[Run]) -> Titled:
    """Return the table of the runs, with repetitions as their median."""
    table = run_table(runs)
    medians = table.groupby(list(runs[0].parameters), as_index=False).median()
    heading = "Runs" if len(medians) == len(table) else "Runs, as the medians of their repetitions"
    if len(medians) > _RUNS_SHOWN:
        heading += f" (the last {_RUNS_SHOWN} of {len(medians):,})"
    return totals(medians.tail(_RUNS_SHOWN), heading)


def regions_table(breakdown: pd.DataFrame, names: list[str]) -> Titled:
    """Return the table of the regions that take most at one point."""
    rows = []
    for row in breakdown.head(_REGIONS_SHOWN).to_dict("records"):
        share = percent(round(row["share"], 4)) if row["share"] >= 0 else ""
        rows.append([shortened(row["region"], _NAME_WIDTH), seconds(row["time"]), share, row["law"]])
    heading = "Regions"
    if len(breakdown):
        heading = f"Regions at {_first_point(breakdown, names)}"
    return heading, ["region", "time", "share", "law, in seconds"], rows


def efficiency_table(table: pd.DataFrame, names: list[str], scaling: str) -> Titled:
    """Return POP's table as POP prints it, with a column for each P. It shows the runs that `table` has."""
    rows = []
    has_a_root = table["global"].notna().any()
    for column, label in (_EFFICIENCIES | _PLAIN_FIGURES).items():
        if not has_a_root:  # The dots would put a row under a parent that is not shown.
            label = label.lstrip("· ")
        if table[column].notna().any():
            form = "{:.1%}" if column in _EFFICIENCIES else "{:.2f}"
            rows.append([label, *("unknown" if math.isnan(value) else form.format(value) for value in table[column])])
    fixed = {name: table[name].iloc[0] for name in names[1:] if table[name].nunique() == 1}
    heading = f"Efficiencies, for {scaling} scaling"
    if fixed:
        heading += f" at {described(fixed)}"
    return heading, [names[0], *map(str, table[names[0]])], rows


def _first_point(table: pd.DataFrame, names: list[str]) -> str:
    return described({name: table[name].iloc[0] for name in names})


def stated_figure(column: str, value: float) -> str:
    """Return a value of one of the runs' columns for people to read."""
    if math.isnan(value):
        return "unknown"
    if column in ("time", "work"):
        return seconds(value)
    if column in TOTALS:
        return f"{value:,.0f}"
    return rounded(value, 12)
