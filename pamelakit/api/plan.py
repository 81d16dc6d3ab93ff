"""The Plan that `Fit.plan` and `Model.plan` give."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pandas as pd

from pamelakit._util import markup
from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.fitting.decisions import plan_text
from pamelakit.fitting.decisions.plan import COLUMNS, RANGES, MachinePlan, Request, plan
from pamelakit.fitting.decisions.scaling import SECONDS_IN_AN_HOUR
from pamelakit.fitting.fit_set import FitSet
from pamelakit.fitting.machine_fit import MachineFit
from pamelakit.notes import Notes, as_html, as_lines, ranked

if TYPE_CHECKING:
    from pamelakit.plots.chart import Chart
    from pamelakit.plots.types import Axes, Picture

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """What each size would take and cost, and which is best under some limits.

    `Fit.plan` gives one. So does `Model.plan`, whose ranges are NaN because no run has tested its times.

    For a fit of several machines, the tables start with a column `machine`, and `best`, `next_run`, `scaling` and
    `baseline` are dicts by label. `plan[label]` is one machine's Plan.

    Attributes
    ----------
    by_label, request, fits
        Internal data, whose layout may change between versions.
    """

    by_label: Mapping[str, MachinePlan]
    request: Request
    fits: FitSet

    def __getitem__(self, machine: str) -> "Plan":
        if machine not in self.by_label:
            remedy = did_you_mean(str(machine), self.by_label, "Use plan.table.")
            raise PamelaError(f"The plan has no machine {machine!r}.", remedy)
        fits = self.fits.only(machine) if machine in self.fits.by_label else self.fits
        return Plan({machine: self.by_label[machine]}, self.request, fits)

    @property
    def table(self) -> pd.DataFrame:
        """A row for each size: `P`, `nodes`, `time`, `low`, `high`, `speedup`, `efficiency`, `node_hours`, `measured`.

        Times are in seconds, and `low` to `high` is their 90% range. `measured` is False for a forecast.
        """
        return self._joined(COLUMNS)

    @property
    def ranges(self) -> pd.DataFrame:
        """For the same rows, the 90% ranges, such as `efficiency_low` to `efficiency_high`, and `meets`.

        `meets` says whether a size meets the limits: "yes" or "no" over its whole range, "probably" or "possibly" if
        the range spans a limit, or "unknown".
        """
        return self._joined([*RANGES, "meets"])

    @property
    def best(self) -> float | dict[str, float | None] | None:
        """The size to choose, or None if none meets the limits."""
        return self._one_or_each(lambda each: each.size_in(each.best))

    @property
    def next_run(self) -> float | dict[str, float | None] | None:
        """The most useful size to measure next, or None if the runs already settle the choice.

        It is the one likeliest to change the choice. If none could, it is the choice itself, if that is a forecast.
        """
        return self._one_or_each(lambda each: each.size_in(each.next_run))

    @property
    def scaling(self) -> str | dict[str, str]:
        """How the work grows with the size: "strong" if it is fixed, "weak" if it grows in step, or else "scaled"."""
        return self._one_or_each(lambda each: each.scaling)

    @property
    def baseline(self) -> float | dict[str, float]:
        """The size that speed-up and efficiency are relative to."""
        return self._one_or_each(lambda each: each.baseline)

    @property
    def summary(self) -> str:
        """The choice, how sure it is and the run to make next, in a few sentences."""
        lines = []
        for label, each in self.by_label.items():
            first, *rest = plan_text.sentences(each, self.request)
            lines += [f"{markup.one_line(label, ' ')}: {first}" if label else first, *rest]
        return "\n".join(lines)

    @property
    def notes(self) -> Notes:
        """What the plan and its fit assume, the most serious first."""
        notes = []
        for label, each in self.by_label.items():
            for note in each.notes:
                is_common = all(note in other.notes for other in self.by_label.values())
                notes.append(note if is_common else note.labelled(label))
        return ranked([*notes, *self.fits.notes])

    def _one_or_each(self, read: Callable[[MachinePlan], T]) -> T | dict[str, T]:
        results = {label: read(each) for label, each in self.by_label.items()}
        if len(results) == 1:
            return next(iter(results.values()))
        return results

    def _joined(self, columns: list[str]) -> pd.DataFrame:
        tables = []
        for label, each in self.by_label.items():
            table = each.table[list(dict.fromkeys([each.x, *columns]))].copy()
            for name in reversed(each.moving):
                table.insert(1, f"{name}_" if name in table else name, each.points[name])
            if label and len(self.by_label) > 1:
                table.insert(0, "machine", label)
            tables.append(table)
        return pd.concat(tables, ignore_index=True)

    def plot(self, ax: "Axes | None" = None) -> "Picture | Axes":
        """Draw the time, the efficiency and the cost against the size, with the limits and the choice.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Axes in which to draw one of them: the first that has a limit, or else the time.

        Returns
        -------
        matplotlib.figure.Figure or matplotlib.axes.Axes
            A new figure, or `ax` if that was given.
        """
        from pamelakit.plots.drawing import draw  # matplotlib is slow to import

        return draw(chart(self, has_one_panel=ax is not None), ax)

    def __repr__(self) -> str:
        lines = [self.summary]
        for title, header, rows in short_tables(self):
            lines += [title, *markup.columns([header, *rows])]
        return "\n".join([*lines, *as_lines(self.notes)])

    def _repr_html_(self) -> str:
        description = "time, efficiency and cost against the size"
        return markup.report(
            self.summary.split("\n"), as_html(self.notes), self.plot(), description, short_tables(self)
        )


def planned(fits: FitSet, chosen: Mapping[str, MachineFit], request: Request) -> Plan:
    """Return the plans for the chosen fits of a set."""
    plans = {}
    for label, fit in chosen.items():
        own = request
        if isinstance(request.per_node, Mapping):
            if label not in request.per_node:
                raise PamelaError(f"per_node has no entry for {label!r}.", "Give one number, or one for each label.")
            own = request._replace(per_node=request.per_node[label])
        plans[label] = plan(fits, fit, own)
    if len(plans) == 1 and label in fits.by_label:
        fits = fits.only(label)
    return Plan(plans, request, fits)


def chart(result: Plan, has_one_panel: bool = False) -> "Chart":
    """Return the time, the efficiency and the cost against the size. One panel has the first that has a limit."""
    from pamelakit.plots.plans import Choices, Quantity, plan_chart

    limits = result.request.limits
    time = Quantity("time", ("time", "low", "high"), limits.deadline, "deadline", unit="s")
    if result.table["time"].median() > SECONDS_IN_AN_HOUR:
        time = time._replace(unit="h", size_of_unit=SECONDS_IN_AN_HOUR)
    quantities = [
        time,
        Quantity("efficiency", ("efficiency", *RANGES[2:4]), limits.efficiency, "least efficiency", is_share=True),
        Quantity("node-hours", ("node_hours", *RANGES[4:]), limits.budget, "budget"),
    ]
    plans = list(result.by_label.values())
    if all(np.isnan(each.table["nodes"]).all() for each in plans):
        quantities.pop()
    if has_one_panel:
        quantities = sorted(quantities, key=lambda quantity: quantity.limit is None)[:1]
    series = [Choices(label, each.table, each.best) for label, each in result.by_label.items()]
    return plan_chart(series, plans[0].x, quantities)


def short_tables(result: Plan) -> list[markup.Titled]:
    """Return a table of text for each machine, for a notebook, a terminal or a report."""
    return [plan_text.table(label, each, result.request) for label, each in result.by_label.items()]
