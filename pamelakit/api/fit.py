"""The Fit that `Model.fit` and `discover` give."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pamelakit._util import markup
from pamelakit._util.paths import PathName
from pamelakit.api.model import Model, unwrapped
from pamelakit.api.plan import Plan, planned
from pamelakit.api.what_if import what_if_table
from pamelakit.errors import PamelaError
from pamelakit.fitting.decisions.metrics import checked_metric
from pamelakit.fitting.decisions.moving import moved
from pamelakit.fitting.decisions.plan import checked_request
from pamelakit.fitting.fit_set import FitSet
from pamelakit.fitting.machine_fit import MachineFit
from pamelakit.fitting.uncertainty import LEVEL
from pamelakit.language.parameters import require_known
from pamelakit.notes import Notes, as_html, as_lines
from pamelakit.prediction.points import Array
from pamelakit.prediction.settings import METHODS, in_words

if TYPE_CHECKING:
    from pamelakit.plots.types import Axes, Picture

T = TypeVar("T")
Intervals = dict[str, tuple[float, float]]
Limits = str | NDArray[np.object_]


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """The values of a model's unknowns that match some runs, how sure they are, and what they predict.

    Where several machines or the values of a column are fitted apart, every attribute except `machines`, `notes` and
    `model` is a dict by label. `error`, `method` and `regions` are dicts for a shared fit too. `fit[label]` is one
    label's Fit.

    Attributes
    ----------
    values : dict of str to float
        The value of each unknown.
    intervals : dict of str to (float, float)
        The 90% interval of each unknown.
    undetermined : tuple of str
        The unknowns that the runs leave open.
    error : float
        The root mean square of the relative errors.
    method : str
        How the run times were predicted.
    regions : tuple of str
        The regions whose times were fitted as well as the runs'.
    model : Model
        The model with the unknowns bound.
    machines : tuple of str
        The labels of the machines, or of the values that were fitted separately.
    notes : tuple of Note
        What to know before trusting the fit.
    """

    fits: FitSet

    @property
    def machines(self) -> tuple[str, ...]:
        """The labels of the machines, or of the values that were fitted separately. It may be empty."""
        return self.fits.labels

    def __getitem__(self, machine: str) -> "Fit":
        return Fit(self.fits.only(machine))

    @property
    def values(self) -> dict[str, float] | dict[str, dict[str, float]]:
        """The value of each unknown. If the runs do not need an unknown, it gets the value at which it adds no time."""
        return self._of_unknowns(lambda fit: dict(fit.values))

    @property
    def intervals(self) -> Intervals | dict[str, Intervals]:
        """The 90% interval of each unknown."""
        return self._of_unknowns(lambda fit: fit.intervals)

    @property
    def undetermined(self) -> tuple[str, ...] | dict[str, tuple[str, ...]]:
        """The unknowns whose intervals span more than a factor of 10, or their whole range."""
        return self._of_unknowns(lambda fit: fit.undetermined)

    @property
    def error(self) -> float | dict[str, float]:
        """The root mean square of the relative errors."""
        return _one_or_each(self.fits.by_label, lambda fit: fit.rms_error)

    @property
    def method(self) -> str | dict[str, str]:
        """How the run times were predicted: "bound", "estimate" or "simulation". It is the costliest one used."""
        return _one_or_each(self.fits.by_label, lambda fit: max(fit.methods, key=METHODS.index))

    @property
    def regions(self) -> tuple[str, ...] | dict[str, tuple[str, ...]]:
        """The regions whose times were fitted as well as the runs'. The notes say why any other was left out."""
        return _one_or_each(self.fits.by_label, lambda fit: fit.observed.regions)

    @property
    def notes(self) -> Notes:
        """What to know before trusting the fit, the most serious first."""
        return self.fits.notes

    @property
    def model(self) -> Model:
        """The model with the unknowns bound. If several machines share them, it is the program on no machine."""
        return Model(self.fits.model)

    def _of_unknowns(self, read: Callable[[MachineFit], T]) -> T | dict[str, T]:
        if self.fits.has_one_set_of_values:
            return read(self.fits.first)
        return _one_or_each(self.fits.by_label, read)

    def predict(self, /, **values: "ArrayLike | Model | PathName") -> pd.DataFrame:
        """Predict run times, each with a 90% band for one new run.

        Parameters
        ----------
        **values : float or array_like
            The value of each parameter, by name. Arrays are broadcast together, and defaults fill the rest. A value
            for an unknown replaces the fitted one. `machine=` chooses one machine by its label. If the machines share
            the unknowns, it may also be one that had no runs: a Model, a name in the library or a path.

        Returns
        -------
        pandas.DataFrame
            A row for each machine and point, with the `time` and the band's `low` and `high` ends, in seconds.
            Unless the model's bound is always its run time, a column `method` says how each time was predicted.

        Raises
        ------
        PamelaError
            If a name or a machine is unknown, a parameter has no value, or the time cannot be found at a point.

        Examples
        --------
        >>> model = pk.parse("numeric parameter P  numeric parameter work  process main = delay(work / P)")
        >>> fit = model.fit(pd.DataFrame({"P": [1, 2, 4, 8], "time": [98.0, 51.0, 24.6, 12.7]}))
        >>> fit.predict(P=[16, 64]).round(1)
            P  time  low  high
        0  16   6.2  5.8   6.7
        1  64   1.6  1.4   1.7
        """
        fits, points = self._fits_and_points(values)
        tables = []
        for label, fit in fits.items():
            forecast = self.fits.forecast(fit, points)
            if forecast.fault:
                raise forecast.fault
            columns: dict[str, object] = {"machine": label} if label else {}
            columns.update(points, time=forecast.time, low=forecast.low, high=forecast.high)
            if forecast.method is not None:
                name = "method_" if "method" in points else "method"
                columns[name] = forecast.method
            tables.append(pd.DataFrame(columns))
        return pd.concat(tables, ignore_index=True)

    def bottleneck(self, /, **values: "ArrayLike | Model | PathName") -> Limits | dict[str, Limits]:
        """Name what limits the time, as far as the runs can tell.

        Parameters
        ----------
        **values : float or array_like
            The value of each parameter by name, and perhaps a `machine`, as for `predict`.

        Returns
        -------
        str or numpy.ndarray or dict
            The name of a resource, "critical path", "waiting", or "unknown" where the runs allow several answers.
            It is an array of names if any of the values is an array, and a dict by label for several machines.

        Raises
        ------
        PamelaError
            If a name or a machine is unknown, or a parameter has no value.
        """
        fits, points = self._fits_and_points(values)
        has_arrays = any(np.iterable(value) and not isinstance(value, str) for value in values.values())

        def limits_of(fit: MachineFit) -> Limits:
            limits = fit.bottleneck(points)
            return limits if has_arrays else str(limits[0])

        return _one_or_each(fits, limits_of)

    def _names_the_machine(self, keyword: str) -> bool:
        return keyword == "machine" and keyword not in self.fits.first.unfitted.parameters

    def _chosen_fits(self, values: Mapping[str, object]) -> dict[str, MachineFit]:
        """Return the fit for the machine that `values` names, or else all fits."""
        if not any(map(self._names_the_machine, values)):
            return self.fits.by_label
        label, fit = self.fits.on(unwrapped(values["machine"]))
        return {label: fit}

    def _fits_and_points(self, values: Mapping[str, Any]) -> tuple[dict[str, MachineFit], dict[str, Array]]:
        """Return the chosen fits, and the values other than the machine as flat arrays."""
        fits = self._chosen_fits(values)
        values = {name: value for name, value in values.items() if not self._names_the_machine(name)}
        require_known(values, next(iter(fits.values())).unfitted.parameters)
        try:
            columns = np.broadcast_arrays(*values.values())
        except ValueError:
            message = "The lists of values differ in length."
            raise PamelaError(message, "Give one value, or one for each point.") from None
        return fits, {name: np.ravel(column) for name, column in zip(values, columns, strict=True)}

    def plan(
        self,
        /,
        *,
        efficiency: float | str | None = None,
        deadline: float | str | timedelta | None = None,
        budget: float | str | None = None,
        per_node: float | Mapping[str, float] | None = None,
        runs: float = 1,
        scaling: Literal["strong", "weak"] | None = None,
        baseline: float | None = None,
        prefer: Literal["fastest", "cheapest", "largest"] | None = None,
        **values: "ArrayLike | Model | PathName",
    ) -> Plan:
        """Work out what each size would take and cost, and choose the best one that meets some limits.

        For a size that was measured, the plan uses the measurement and not the fitted curve.

        Parameters
        ----------
        efficiency : float or str, optional
            The minimum parallel efficiency, such as 0.7 or "70%".
        deadline : float, str or datetime.timedelta, optional
            The longest time, in seconds or as in "90min", "12h", "2 days" and "1-12:00:00".
        budget : float or str, optional
            The most node-hours, such as 5000 or "5k". A node that is partly used counts as a whole one.
        per_node : float or dict, optional
            How many of P fit on a node, or that for each machine by its label. By default a column of the runs,
            such as `nodes`, or else the model's machine tells. If neither does, P is taken to count nodes.
        runs : float, default 1
            How many runs a campaign makes, one after another. Times, costs and limits are those of all together. If the
            measured time is that of one step, this is the number of steps.
        scaling : {"strong", "weak"}, optional
            Whether the problem stays the same or grows in step with P. By default the runs and the model tell.
        baseline : float, optional
            The P that speed-up and efficiency are relative to. By default it is the smallest that was measured.
        prefer : {"fastest", "cheapest", "largest"}, optional
            Which of the sizes that meet the limits is best. By default it is the cheapest if there is a deadline, and
            otherwise the fastest. If the problem grows with P, it is the largest.
        **values : float or array_like
            The sizes to choose among, as in `P=[1, 2, 4]`, any other parameters, and perhaps a `machine`, as for
            `predict`. By default the sizes are the measured ones and three doublings beyond them.

        Returns
        -------
        Plan
            Its `table` has a row for each size, `best` is the choice, and `next_run` the run that would tell most.

        Raises
        ------
        PamelaError
            If a name or a limit is not valid, a budget needs `per_node`, or nothing shows whether the scaling is
            strong or weak.

        Examples
        --------
        >>> runs = pd.DataFrame({"P": [1, 2, 4, 8], "time": [1050, 550, 300, 175]})
        >>> plan = pk.discover(runs).plan(P=[1, 2, 4, 8], efficiency=0.8)
        >>> plan.best, plan.table["efficiency"].round(2).tolist()
        (4, [1.0, 0.95, 0.88, 0.75])
        """
        request = checked_request(
            {name: value for name, value in values.items() if not self._names_the_machine(name)},
            efficiency=efficiency,
            deadline=deadline,
            budget=budget,
            per_node=per_node,
            runs=runs,
            scaling=scaling,
            baseline=baseline,
            prefer=prefer,
        )
        if len(self.fits.by_label) == 1 and any(map(self._names_the_machine, values)):
            label, fits, fit = moved(self.fits, next(iter(self.fits.by_label)), unwrapped(values["machine"]))
            return planned(fits, {label: fit}, request)
        return planned(self.fits, self._chosen_fits(values), request)

    def what_if(
        self,
        changes: "Mapping[str, float] | Model | PathName | None" = None,
        /,
        *,
        machine: "Model | PathName | None" = None,
        **values: "ArrayLike",
    ) -> pd.DataFrame:
        """Predict the gain from changed parameters or from another machine, over all the fits that the runs allow.

        Parameters
        ----------
        changes : dict of str to float, optional
            The factor that multiplies each parameter, as in `{"memory_bandwidth": 2}`. A machine is accepted here too.
        machine : Model, str or path, optional
            The machine to move to: one of the fit's labels, a name in the library, a path or a Model. Any changes
            apply there. To choose the machine to start from, use `fit[label]`.
        **values : float or array_like
            The value of each parameter by name, as for `predict`. By default they are those of the runs.

        Returns
        -------
        pandas.DataFrame
            A row for each machine and point, with the `speedup`, its `low` and `high` ends, the `time` as it is and
            the `new_time`. `time_low` to `time_high` is the band of `time`. Its `summary` has the answer in words, with
            the measurement that would narrow a wide range. It also has `notes` and `plot()`.

        Raises
        ------
        PamelaError
            If nothing changes, a name is no parameter, or the fit cannot be carried to another machine.

        Examples
        --------
        >>> model = pk.parse("numeric parameter P  numeric parameter serial  process main = delay(serial + 100 / P)")
        >>> fit = model.fit(pd.DataFrame({"P": [1, 2, 4, 8], "time": [104.5, 53.9, 29.1, 16.4]}))
        >>> fit.what_if({"serial": 0.5}, P=[8, 64])[["P", "speedup", "low", "high"]].round(2)
            P  speedup   low  high
        0   8     1.14  1.13  1.14
        1  64     1.56  1.55  1.57
        """
        if changes is not None and not isinstance(changes, Mapping):
            if machine is not None:
                raise PamelaError("The changes must be a dict.", "Write them like {'memory_bandwidth': 2}.")
            return self.what_if(machine=changes, **values)
        if not changes and machine is None:
            raise PamelaError("Nothing is changed.", "Give factors, as in {'memory_bandwidth': 2}, or a machine.")
        return what_if_table(self.fits, changes or {}, unwrapped(machine), values)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        x: str | None = None,
        metric: Literal["time", "speedup", "efficiency", "cost", "rate"] = "time",
        per_node: float | None = None,
        work: float | str | None = None,
        scaling: Literal["strong", "weak"] | None = None,
    ) -> "Picture | Axes":
        """Draw the runs, the curve and its band, out to 8 times the largest `x`.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Axes in which to draw all the curves. By default each curve gets a panel, which also names its bottleneck.
        x : str, optional
            The column of the runs to plot against. By default it is P, or else the one with the most values.
        metric : {"time", "speedup", "efficiency", "cost", "rate"}, default "time"
            What to show. Speed-up and efficiency are relative to each curve's smallest run.
        per_node : float, optional
            For the cost in node-hours, how many of P fit on a node. By default it is what the model's machine holds.
        work : float or str, optional
            For a rate, the work of one run: a number, or a formula in the parameters such as "2 * N^3". Without it,
            the rate is in runs an hour.
        scaling : {"strong", "weak"}, optional
            For speed-up and efficiency, as for `plan`.

        Returns
        -------
        matplotlib.figure.Figure or matplotlib.axes.Axes
            A new figure, or `ax` if that was given.

        Raises
        ------
        PamelaError
            If the runs have no column `x`, or there are too many curves for a panel each.
        """
        from pamelakit.fitting.picture import draw  # matplotlib is slow to import

        return draw(self.fits, ax, x, checked_metric(metric, per_node, work, scaling))

    def __repr__(self) -> str:
        return "\n".join([title(self), *headings(self), *markup.columns(value_rows(self)), *as_lines(self.notes)])

    def _repr_html_(self) -> str:
        header, *rows = value_rows(self)
        above = "".join(map(markup.text, headings(self)))
        caption = markup.remarks([f"{title(self)} in brackets."])
        return above + markup.table(header, rows) + caption + as_html(self.notes)


def value_rows(result: Fit) -> list[list[str]]:
    """Return the header and the rows of the table of values."""
    names = dict.fromkeys(name for fit in result.fits.by_label.values() for name in fit.values)
    rows = [["runs" if result.fits.is_by_column else "machine", *names, "rms error"]]
    for label, fit in result.fits.by_label.items():
        rows.append([label, *(_value_with_interval(fit, name) for name in names), f"{fit.rms_error:.1%}"])
    if not result.machines:
        return [row[1:] for row in rows]
    return rows


def headings(result: Fit) -> list[str]:
    """Return the lines above the table, such as the formula of each discovered model."""
    if result.fits.shared and len(result.fits.shared.fits) > 1:
        return ["The machines share the unknowns."]
    lines = []
    for label, fit in result.fits.by_label.items():
        if fit.heading:
            lines.append(f"{label}: {fit.heading}" if label else fit.heading)
    return lines


def title(result: Fit) -> str:
    """Return what was fitted, and how wide the intervals are."""
    methods = {method for fit in result.fits.by_label.values() for method in fit.methods}
    return f"Fit by {in_words(methods)}, with {LEVEL:.0%} intervals"


def _one_or_each(fits: Mapping[str, MachineFit], read: Callable[[MachineFit], T]) -> T | dict[str, T]:
    """Return what is read from the only fit, or else a dict of it by label."""
    results = {label: read(fit) for label, fit in fits.items()}
    if len(results) == 1:
        return next(iter(results.values()))
    return results


def _value_with_interval(fit: MachineFit, name: str) -> str:
    if name not in fit.values:  # Discovered models differ from machine to machine.
        return ""
    low, high = fit.intervals[name]
    return f"{markup.rounded(fit.values[name])} ({markup.rounded(low)} to {markup.rounded(high)})"
