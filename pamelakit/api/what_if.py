"""The table that `Fit.what_if` gives."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pamelakit._util import markup
from pamelakit._util.wording import durations_like, factor_range
from pamelakit.api.noted_table import NotedTable
from pamelakit.api.own_plot import OwnPlot
from pamelakit.fitting.decisions.sizes import described
from pamelakit.fitting.decisions.what_if import WIDE_RANGE, Outcome, checked_factors, what_if
from pamelakit.fitting.fit_set import FitSet
from pamelakit.notes import as_html, as_lines, ranked

if TYPE_CHECKING:
    from pamelakit.plots.types import Axes, Picture

_ROWS_SHOWN = 40
_WIDE_BAND = 1.5  # A judgement: the noise of one run seldom gives a band whose ends are so far apart.


class WhatIf(NotedTable):
    """A DataFrame of gains, which shows its `summary` and its `notes`, and whose `plot(ax=None)` draws the ranges."""

    plot = property(lambda table: OwnPlot(table, _picture))

    @property
    def summary(self) -> str:
        """The gain in words, and the measurement that would narrow it if its range is wide."""
        return str(self.attrs["summary"])

    def __repr__(self) -> str:
        ((_, header, rows),) = short_tables(self)
        return "\n".join([self.summary, *markup.columns([header, *rows]), *as_lines(self.notes)])

    def _repr_html_(self) -> str:
        lines = self.summary.split("\n")
        return markup.report(lines, as_html(self.notes), self.plot(), "speed-up with its range", short_tables(self))


def what_if_table(fits: FitSet, changes: Mapping[str, object], machine: object, values: Mapping[str, object]) -> WhatIf:
    """Return the gains of all the series together. `Fit.what_if` describes the arguments."""
    factors = checked_factors(changes)
    labels = [label for label in fits.by_label if factors or label != machine] or list(fits.by_label)
    tables = []
    lines = []
    notes = list(fits.notes)
    for label in labels:
        outcome = what_if(fits, label, factors, machine, values)
        if label:
            outcome.table.insert(0, "machine", label, allow_duplicates=True)
        tables.append(outcome.table)
        lines += _sentences(outcome, label if len(labels) > 1 else "", factors)
        notes += outcome.notes
    table = WhatIf(pd.concat(tables, ignore_index=True))
    table.attrs = {"summary": "\n".join(lines), "notes": ranked(notes)}
    return table


def _settings(table: pd.DataFrame) -> list[str]:
    """Return the columns that say which point a row is."""
    return [str(name) for name in table.columns[: list(table.columns).index("speedup")] if name != "machine"]


def _sentences(outcome: Outcome, label: str, factors: Mapping[str, float]) -> list[str]:
    """Return the gain at the largest size, and any advice."""
    table = outcome.table
    row = table.iloc[outcome.headline]
    changes = [f"{name} × {factor:g}" for name, factor in factors.items()]
    if outcome.target:
        changes.insert(0, f"a move to {outcome.target}")
    point = described({name: row[name] for name in _settings(table)})
    sentence = f"With {' and '.join(changes)}, the speed-up at {point} is {_gain(row)}."
    if label:
        sentence = f"{markup.one_line(label, ' ')}: {sentence}"
    return [line for line in (sentence, outcome.advice) if line]


def _is_wide(row: "pd.Series[float]") -> bool:
    """Tell whether the range is so wide that the central fit's figure would mislead."""
    return bool(row["high"] > WIDE_RANGE * row["low"])


def _gain(row: "pd.Series[float]") -> str:
    ends = factor_range(row["low"], row["high"])
    if _is_wide(row) or " to " not in ends:
        return ends
    return f"{markup.rounded(row['speedup'])}× ({ends})"


def _times(row: "pd.Series[float]", duration: Callable[[float], str]) -> list[str]:
    """Return the time before and after the change. Each is a range where one figure would mislead."""
    ends = [row["time"]] * 2
    if row["time_high"] > _WIDE_BAND * row["time_low"]:
        ends = [row["time_low"], row["time_high"]]
    gains = [row["high"], row["low"]] if _is_wide(row) else [row["speedup"]] * 2
    with np.errstate(all="ignore"):
        return [_span(ends, duration), _span(np.divide(ends, gains), duration)]


def _span(ends: Iterable[float], duration: Callable[[float], str]) -> str:
    if not all(0 < end < np.inf for end in ends):
        return "unknown"
    return " to ".join(dict.fromkeys(map(duration, ends)))


def short_tables(table: pd.DataFrame) -> list[markup.Titled]:
    """Return the first rows as text, for a notebook, a terminal or a report."""
    labels = [name for name in ("machine",) if name in table]
    duration = durations_like(table["time"].head(_ROWS_SHOWN).median())
    rows = []
    for _, row in table.head(_ROWS_SHOWN).iterrows():
        point = [*(str(row[name]) for name in labels), *(f"{row[name]:.10g}" for name in _settings(table))]
        rows.append([*point, _gain(row), *_times(row, duration)])
    title = "Speed-up, with its 90% interval"
    if len(table) > _ROWS_SHOWN:
        title += f", in the first {_ROWS_SHOWN} of {len(table):,} rows"
    return [(title, [*labels, *_settings(table), "speed-up", "time", "new time"], rows)]


def _picture(table: pd.DataFrame, ax: "Axes | None") -> "Picture | Axes":
    from pamelakit.plots.drawing import draw  # matplotlib is slow to import
    from pamelakit.plots.intervals import Intervals, gains

    names = [described(point) for point in table[_settings(table)].to_dict("records")]  # type: ignore[arg-type]
    if "machine" in table:
        names = [f"{name} on {label}" for label, name in zip(table["machine"], names, strict=True)]
    middle = table["speedup"].mask(table.apply(_is_wide, axis="columns"))
    return draw(gains(Intervals(names, middle.to_numpy(), table["low"].to_numpy(), table["high"].to_numpy())), ax)
