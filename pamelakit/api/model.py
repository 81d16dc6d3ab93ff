"""The Model that users hold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal

from pamelakit._util import markup
from pamelakit._util.paths import PathName, checked_path, replacing
from pamelakit._util.workers import Pool, ShowProgress
from pamelakit.api.reduction import Formula, Reduction
from pamelakit.api.simulation import Simulation
from pamelakit.language import loading
from pamelakit.language.arithmetic import Exact
from pamelakit.language.bound import BoundProgram
from pamelakit.language.parameters import Parameter
from pamelakit.language.placement import NO_PLACEMENT, checked_placement
from pamelakit.language.standalone import standalone_text
from pamelakit.notes import Notes, as_html, as_lines, ranked
from pamelakit.prediction.engines import formulas_of, job_for
from pamelakit.prediction.outputs import outputs_of
from pamelakit.simulation.runs import simulate

if TYPE_CHECKING:
    from datetime import timedelta

    import pandas as pd
    from numpy.typing import ArrayLike

    from pamelakit.api.fit import Fit
    from pamelakit.api.measurements import Runs
    from pamelakit.api.plan import Plan
    from pamelakit.api.screening import Screening
    from pamelakit.notebook.explorer import Explorer


@dataclass(frozen=True, repr=False)
class Model:
    """A program, a machine, or a program on a machine.

    Make one with `pk.parse`, `pk.load` or a `%%pamela` cell. It never changes: `bind` and `on` give a new Model.
    """

    program: BoundProgram

    @property
    def source(self) -> str:
        """The model's PAMELA text, which `pk.parse` turns back into a model that gives the same times.

        Bound values are written as defaults, and the machine's text follows the program's.
        """
        return self.program.cached(standalone_text)

    @property
    def name(self) -> str | None:
        """The model's name in messages and plots."""
        return self.program.name

    @cached_property
    def machine(self) -> "Model | None":
        """The machine that the program is on, or None."""
        return None if self.program.machine is None else Model(self.program.machine)

    @property
    def parameters(self) -> Mapping[str, Parameter]:
        """The parameters, by name. Each has a `default`, a range from `low` to `high`, and a `value` if it is bound."""
        return MappingProxyType(self.program.parameters)

    @property
    def notes(self) -> Notes:
        """The warnings in the ``% Note:`` lines of the program and its machine, and any mismatch between the two."""
        return self.program.notes

    def bind(self, /, **values: float) -> "Model":
        """Fix some parameters.

        Parameters
        ----------
        **values : float
            The value of each parameter, by name. It may lie outside the parameter's range, but not below 0.

        Returns
        -------
        Model
            A new model, in whose formulas these parameters are numbers.

        Raises
        ------
        PamelaError
            If the model has no such parameter, or a value is not a number.

        Examples
        --------
        >>> model = pk.parse("numeric parameter P  numeric parameter work  process main = delay(work / P)")
        >>> model.bind(work=100).reduce().time
        100/P
        """
        return Model(self.program.bind(values))

    def on(self, machine: "Model | PathName", *, ranks_per_node: int | None = None, threads: int = 1) -> "Model":
        """Put this program on a machine, in place of any earlier one.

        Parameters
        ----------
        machine : Model, str or path
            A model with no `main`, the name of one in `pk.library.machines()`, or the path of a .pam file.
        ranks_per_node : int, optional
            How many ranks each node gets. By default they fill its cores.
        threads : int, default 1
            How many cores each rank computes on. Neither this nor `ranks_per_node` is a parameter of the program.

        Returns
        -------
        Model
            A new model, which has the parameters of both.

        Raises
        ------
        PamelaError
            If the machine cannot be read, both declare a parameter that is not marked as shared, or a node has too few
            cores for the placement.

        Examples
        --------
        >>> message = pk.parse("process main = move(0, 1, 12GB)")
        >>> round(message.on("bus").reduce().time(), 3)
        1.0
        """
        placement = checked_placement(ranks_per_node, threads)
        return Model(self.program.on(loading.machine_from(unwrapped(machine)), placement))

    def write(self, path: PathName) -> None:
        """Save `source`, with the bound values and the machine, as a file that `pk.load` reads.

        Parameters
        ----------
        path : str or path
            The file, whose name should end in .pam. An existing file is replaced only after the write succeeds.

        Raises
        ------
        PamelaError
            If the file cannot be written.

        Examples
        --------
        >>> model = pk.parse("numeric parameter work = 1  process main = delay(work)")
        >>> model.bind(work=200).write("fitted.pam")
        >>> pk.load("fitted.pam").reduce().time()
        200.0
        """
        target = checked_path(path, "A model is written to a path", 'Name one, such as "fitted.pam".')
        # A lone surrogate, which can only be in a comment, has no UTF-8 form.
        content = self.source.encode("utf-8", "replace")
        with replacing(target) as file:
            file.write(content)

    def reduce(self) -> Reduction:
        """Work out formulas for the run time. Bound parameters become numbers, and the others stay symbols.

        Returns
        -------
        Reduction
            Bounds on the time, an estimate of it, and its bottleneck.

        Raises
        ------
        PamelaError
            If the model has a mistake, or cannot be reduced. Simulation may still run it.

        Examples
        --------
        >>> model = pk.parse('''
        ... numeric parameter P
        ... resource disk = fcfs(1)
        ... process main = par (p = 1, P) { delay(10) ; use(disk, 1) }
        ... ''')
        >>> model.reduce().time
        max(11, P)
        """
        return self.program.cached(_reduction)

    def simulate(
        self,
        seed: int = 0,
        replications: int = 1,
        engine: Literal["auto", "simpy", "compiled"] = "auto",
        trace: bool = False,
        *,
        max_steps: int | None = None,
        executor: Pool | None = None,
        progress: ShowProgress = True,
    ) -> Simulation:
        """Run the model event by event.

        Parameters
        ----------
        seed : int, default 0
            The same seed gives the same runs, on either engine and on any executor.
        replications : int, default 1
            How many independent runs to make of a random model.
        engine : {"auto", "simpy", "compiled"}, default "auto"
            "auto" takes the compiled engine for long runs, if Numba is installed.
        trace : bool, default False
            Whether to keep a Trace of the first run.
        max_steps : int, optional
            The most steps that one run may take, in place of the engine's own limit.
        executor : concurrent.futures.Executor or distributed.Client, optional
            Shares the replications out among its workers.
        progress : bool or callable, default True
            Whether a long simulation shows a bar. A function is called now and then instead, and may raise to stop it.

        Returns
        -------
        Simulation
            The mean time with its interval, and the use of each resource.

        Raises
        ------
        PamelaError
            If a parameter has no value, or the run deadlocks, reaches a mistake in the model or exceeds a limit.

        Examples
        --------
        >>> model = pk.parse("resource disk = fcfs(1)  process main = par (p = 1, 4) { delay(10) ; use(disk, 1) }")
        >>> model.simulate()
        Simulated time 14 s
        """
        runs = simulate(job_for(self.program, seed, engine, max_steps, trace), replications, executor, progress)
        return Simulation(runs, ranked([*runs.notes, *self.program.written_notes, *self.program.machine_notes]))

    def sweep(
        self,
        grid: Mapping[str, float | Iterable[float]],
        method: Literal["auto", "bound", "estimate", "simulation"] = "auto",
        executor: Pool | None = None,
        *,
        seed: int = 0,
        replications: int | None = None,
        engine: Literal["auto", "simpy", "compiled"] = "auto",
        max_steps: int | None = None,
        progress: ShowProgress = True,
    ) -> "pd.DataFrame":
        """Predict the run time at every combination of some values.

        Parameters
        ----------
        grid : dict of str to list of float
            The values of each parameter to vary. The last one changes fastest.
        method : {"auto", "bound", "estimate", "simulation"}, default "auto"
            "auto" gives the mean run time, by the cheapest of the other three that is right at each point.
        executor : concurrent.futures.Executor or dask.distributed.Client, optional
            Where the simulations run. The times do not depend on it.
        seed : int, default 0
            The seed of the random values, which is the same at every point.
        replications : int, optional
            How often "simulation" runs a random model, which by default is once. "auto" makes at least this many
            runs, and more if the mean is still uncertain.
        engine : {"auto", "simpy", "compiled"}, default "auto"
            The simulator, as for `simulate`.
        max_steps : int, optional
            The limit on one simulated run. With the method "auto" it is 20,000,000 steps by default.
        progress : bool or callable, default True
            Whether a long sweep shows a bar, or a function to call now and then.

        Returns
        -------
        pandas.DataFrame
            A row for each point, with its `time` in seconds and, for "auto", the `method` that gave it. Each of the
            model's outputs has a column too. If some points fail, their time is NaN, and a column `error` says why.
            The notes are in `attrs["notes"]`.

        Raises
        ------
        PamelaError
            If a name is not a parameter, a parameter has no value, the grid is too large, or every point fails.

        Examples
        --------
        >>> model = pk.parse("numeric parameter P  process main = delay(1) ; par (p = 1, P) delay(12 / P)")
        >>> model.sweep({"P": [1, 2, 4]})
           P  time method
        0  1  13.0  bound
        1  2   7.0  bound
        2  4   4.0  bound
        """
        # pandas is slow to import.
        from pamelakit.api.noted_table import with_notes
        from pamelakit.prediction.settings import Settings
        from pamelakit.prediction.sweeps import sweep

        settings = Settings(seed, replications, engine, max_steps, executor, progress)
        table, notes = sweep(self.program, grid, method, settings)
        return with_notes(table, notes)

    def fit(
        self,
        runs: "Runs",
        free: str | Iterable[str] | None = None,
        *,
        machines: "Mapping[str, Model | PathName] | Iterable[Model | PathName] | Model | PathName | None" = None,
        shared: bool | None = None,
        by: str | Iterable[str] | None = None,
        regions: Literal["inclusive", "exclusive", False] | None = None,
        method: Literal["auto", "bound", "estimate", "simulation"] = "auto",
        progress: ShowProgress = True,
    ) -> "Fit":
        """Find the values of the unknown parameters that match measured runs best.

        Parameters
        ----------
        runs : pandas.DataFrame, path, Trace, or a list of paths or Traces
            A row for each run, with its `time` in seconds and a column for each parameter that was set, or whatever
            `read_measurements` reads.
        free : str or list of str, optional
            The unknowns. By default they are the parameters with no value, no default and no column.
        machines : dict or list of Model, str or path, optional
            The machines that the column `machine` names, by label or by their own names. A program that needs a
            machine is put on each of them. Those that are not given are looked up in the library.
        shared : bool, optional
            Whether all the machines have the same values for the unknowns. By default they do if the program was put
            on each of them, and otherwise each machine's runs are fitted apart.
        by : str or list of str, optional
            Columns, such as a commit, whose values are each fitted apart.
        regions : {"inclusive", "exclusive", False}, optional
            What the columns such as `time: solve` hold. Those that are named like the model's processes are fitted
            too, unless this is False. By default they are as `read_measurements` read them, or else inclusive.
        method : {"auto", "bound", "estimate", "simulation"}, default "auto"
            What is matched with the runs, as for `sweep`. "auto" is the predicted run time.
        progress : bool or callable, default True
            Whether a long fit shows a bar, or a function to call now and then.

        Returns
        -------
        Fit
            The values with their intervals, the fitted model, and its predictions.

        Raises
        ------
        PamelaError
            If there is nothing to fit, the times depend on a column that the model lacks, P seems to count nodes
            where it should count processes, or a declared range keeps the fit far from the runs.

        Examples
        --------
        >>> model = pk.parse("numeric parameter P  numeric parameter work  process main = delay(work / P)")
        >>> model.fit(pd.DataFrame({"P": [1, 2, 4, 8], "time": [98.0, 51.0, 24.6, 12.7]}))
        Fit by the bound, with 90% intervals
        work                rms error
        99.9 (97.5 to 102)  1.8%
        """
        # pandas and SciPy are slow to import.
        from pamelakit.api.fit import Fit
        from pamelakit.api.measurements import plain_runs
        from pamelakit.fitting.fit import fit

        fits = fit(
            self.program,
            plain_runs(runs),
            free,
            machines=_unwrapped_machines(machines),
            shared=shared,
            by=by,
            regions=regions,
            method=method,
            progress=progress,
        )
        return Fit(fits)

    def plan(
        self,
        /,
        *,
        efficiency: float | str | None = None,
        deadline: "float | str | timedelta | None" = None,
        budget: float | str | None = None,
        per_node: float | None = None,
        runs: float = 1,
        scaling: Literal["strong", "weak"] | None = None,
        baseline: float | None = None,
        prefer: Literal["fastest", "cheapest", "largest"] | None = None,
        **values: "ArrayLike",
    ) -> "Plan":
        """Work out from the model alone what each size would take and cost, and choose the best one.

        Use it before any run has been timed on the machine, as with the model of a study. Nothing then shows how wrong
        the times are, so their ranges are NaN. Once there are timed runs, `Fit.plan` gives ranges too.

        Parameters
        ----------
        efficiency, deadline, budget : float or str, optional
            The limits, as for `Fit.plan`.
        per_node, runs, scaling, prefer : optional
            As for `Fit.plan`.
        baseline : float, optional
            The P that speed-up and efficiency are relative to. By default it is the smallest of the sizes.
        **values : float or array_like
            The sizes to choose among, as in `P=[32, 64, 128]`, and any other parameters.

        Returns
        -------
        Plan
            Its `table` has a row for each size, and `best` is the choice.

        Raises
        ------
        PamelaError
            If no sizes are given, a parameter has no value, or a name or a limit is not valid.

        Examples
        --------
        >>> model = pk.parse("numeric parameter P  process main = delay(50 + 1000 / P)")
        >>> plan = model.plan(P=[1, 2, 4, 8], efficiency=0.8)
        >>> plan.best, plan.table["time"].tolist()
        (4, [1050.0, 550.0, 300.0, 175.0])
        """
        # pandas and SciPy are slow to import.
        from pamelakit.api.plan import planned
        from pamelakit.fitting.decisions.model_alone import without_runs
        from pamelakit.fitting.decisions.plan import checked_request

        request = checked_request(
            values,
            efficiency=efficiency,
            deadline=deadline,
            budget=budget,
            per_node=per_node,
            runs=runs,
            scaling=scaling,
            baseline=baseline,
            prefer=prefer,
        )
        fits = without_runs(self.program, values)
        return planned(fits, fits.by_label, request)

    def screen(
        self,
        factors: str | Iterable[str] | Mapping[str, tuple[float, float] | None] | None = None,
        method: Literal["auto", "bound", "estimate", "simulation"] = "auto",
        *,
        change: float = 0.1,
        resolution: Literal[3, 4, 5] | None = None,
        replications: int | None = None,
        seed: int = 0,
        alpha: float = 0.05,
        executor: Pool | None = None,
        progress: ShowProgress = True,
    ) -> "Screening":
        """Find which parameters, named processes and resources the time depends on, by a factorial experiment.

        Parameters
        ----------
        factors : list of str or dict, optional
            Their names, or each one's (low, high). By default all are screened. The level of a process or a resource
            multiplies every time inside it.
        method : {"auto", "bound", "estimate", "simulation"}, default "auto"
            How each run's time is found. "auto" takes the method that predicts the run time.
        change : float, default 0.1
            The share by which a factor goes down and up, unless its levels are given.
        resolution : {3, 4, 5}, optional
            That of the design, as for `pk.design`. By default it is 5 if that is cheap, and otherwise 4.
        replications : int, optional
            How many times a random model is simulated at each run. The default is 5.
        seed : int, default 0
            Fixes the random numbers. Each replication uses the same ones in all its runs.
        alpha : float, default 0.05
            The chance that noise alone makes any effect significant.
        executor : concurrent.futures.Executor or dask.distributed.Client, optional
            Where the simulations run. The result does not depend on it.
        progress : bool or callable, default True
            Whether to show a bar if it takes long, or a function to call now and then.

        Returns
        -------
        Screening
            Its `effects` rank the factors by `sensitivity`: the relative change in time over that in the factor.

        Raises
        ------
        PamelaError
            If the model has no such factor, if a parameter has no value, or if a run fails.

        Examples
        --------
        >>> model = pk.parse("process read = delay(1)  process solve = delay(3)  process main = read ; solve")
        >>> model.screen().effects["sensitivity"].dropna().round(2).to_dict()
        {'solve': 0.75, 'read': 0.25}
        """
        # pandas and SciPy are slow to import.
        from pamelakit.api.screening import Screening
        from pamelakit.prediction.settings import Settings
        from pamelakit.screening.models import screen_model

        settings = Settings(seed=seed, replications=replications, executor=executor, progress=progress)
        return Screening(screen_model(self.program, factors, method, change, resolution, alpha, settings))

    def explore(
        self,
        measured: "Runs | None" = None,
        machines: "Model | PathName | Iterable[Model | PathName] | Mapping[str, Model | PathName] | None" = None,
        x: str | None = None,
    ) -> "Explorer":
        """Show the model in a widget, with its formula, a slider for each parameter, and a plot for each machine.

        Parameters
        ----------
        measured : DataFrame, str, path, Trace or list, optional
            Measured runs to draw beside the prediction, and to fit: a table, a file of one, or traces.
        machines : Model, str, path, list or dict, optional
            The machines to compare, each as for `on`, or named as in the runs. A dict gives them names, and may also
            hold this same program, placed and bound. By default, each machine in the runs gets a panel.
        x : str, optional
            The parameter on the x axis. By default it is one that the runs vary, or else P.

        Returns
        -------
        pamelakit.notebook.Explorer
            The widget. Its `model`, `runs`, `table` and `code` give what it shows.

        Raises
        ------
        PamelaError
            If the runs cannot be read or matched with the model, `x` is no parameter, or there are over 12 panels.

        Examples
        --------
        >>> pk.load("amdahl").explore(machines=["archer2", "cirrus"])
        <Explorer of archer2, cirrus>
        """
        from pamelakit.notebook.explorer import Explorer

        return Explorer(self, measured, machines, x)

    def _title(self) -> str:
        words = ["Model" if self.program.has_main else "Machine"]
        if self.name:
            words.append(self.name)
        if self.machine:
            words.append(f"on {self.machine.name or 'a machine'}")
        if self.program.placement != NO_PLACEMENT:
            words.append(f"({self.program.placement.described()})")
        return " ".join(words)

    def __repr__(self) -> str:
        settings = ", ".join(parameter.described() for parameter in self.parameters.values()) or "no parameters"
        return "\n".join([f"<{self._title()}: {settings}>", *as_lines(self.notes)])

    def _repr_html_(self) -> str:
        def cell(figure: Exact | None) -> str:
            return "" if figure is None else markup.rounded(float(figure), 6)

        rows = [[name, cell(each.setting), cell(each.low), cell(each.high)] for name, each in self.parameters.items()]
        table = markup.table(["parameter", "value", "from", "to"], rows)
        return markup.text(self._title()) + table + as_html(self.notes)


def parse(source: str, *, name: str | None = None) -> Model:
    """Make a model from PAMELA text.

    Parameters
    ----------
    source : str
        The text of a program or of a machine.
    name : str, optional
        The model's name in messages and plots.

    Returns
    -------
    Model

    Raises
    ------
    PamelaError
        If the text has a mistake. The error gives its line and column, and says how to mend it.

    Examples
    --------
    >>> pk.parse("numeric parameter P = 4  process main = delay(1 + 8 / P)", name="amdahl")
    <Model amdahl: P = 4>
    """
    return Model(loading.from_text(source, name))


def load(path: PathName) -> Model:
    """Load a model from the library, or from a file.

    Parameters
    ----------
    path : str or path
        A name in `pk.library.programs()` or `pk.library.machines()`, or the path of a .pam file in UTF-8. A name in
        the library wins over a file, so write "./mesh" for a file called mesh.

    Returns
    -------
    Model

    Raises
    ------
    PamelaError
        If the file cannot be read, or its text has a mistake.

    Examples
    --------
    >>> pk.load("stencil").on("archer2").machine.name
    'archer2'
    """
    return Model(loading.from_name_or_path(path))


def unwrapped(given: object) -> object:
    """Return a Model's program, for the packages beneath this one. Anything else, such as a path, stays as it is."""
    return given.program if isinstance(given, Model) else given


def _unwrapped_machines(machines: object) -> object:
    """Return one machine, several, or a mapping of them, with each Model unwrapped."""
    if isinstance(machines, Mapping):
        return {label: unwrapped(machine) for label, machine in machines.items()}
    if isinstance(machines, Iterable) and not isinstance(machines, str):
        return [unwrapped(machine) for machine in machines]
    return unwrapped(machines)


def _reduction(program: BoundProgram) -> Reduction:
    formulas = formulas_of(program)
    return Reduction(formulas, {name: Formula(function) for name, function in outputs_of(program).items()})
