"""The Study that users hold, with `read_study` and `record_study`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

import pandas as pd

from pamelakit._util import markup
from pamelakit._util.paths import PathName, PathNames
from pamelakit.api.model import Model
from pamelakit.api.noted_table import with_notes
from pamelakit.api.profile import Profile
from pamelakit.api.trace import Trace
from pamelakit.builders.from_study.study_model import StudyModel
from pamelakit.errors import PamelaError
from pamelakit.measurements.formats.traces import is_collection
from pamelakit.measurements.windows import Window
from pamelakit.notes import Notes, as_html, as_lines, not_of_kind, ranked
from pamelakit.studies import checks, display
from pamelakit.studies.coverage import free_parameters
from pamelakit.studies.efficiency import efficiency_table, scaling_of, series_at
from pamelakit.studies.forecast import Forecast
from pamelakit.studies.note_kinds import StudyNote
from pamelakit.studies.points import checked_points, point_ahead
from pamelakit.studies.reading import read_runs
from pamelakit.studies.run import Run, region_table, run_table

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from pamelakit.plots.chart import Chart
    from pamelakit.plots.types import Axes, Picture
    from pamelakit.recording.running import Command


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """One program at several sizes. It comes from `record_study` or `read_study`.

    In its tables NaN means that the runs do not hold a figure. Each use of a table makes a new DataFrame.

    Attributes
    ----------
    data : tuple of Run
        Internal data, whose layout may change between versions.
    scaling : {"strong", "weak"}
        Whether the problem stays the same as ranks are added, or grows with them. Only `efficiency` depends on it.
    """

    data: tuple[Run, ...]
    scaling: Literal["strong", "weak"] = "strong"
    reading_notes: Notes = ()

    @property
    def parameters(self) -> list[str]:
        """The names of the parameters. The first is P, the number of ranks."""
        return list(self.data[0].parameters)

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each run, with its parameters, `time`, `work`, `messages`, `bytes` and `collectives`.

        `work` is a rank's mean seconds outside MPI. `messages` and `bytes` are the point-to-point totals over all
        ranks, and `collectives` counts rank 0's calls. `time` is NaN if the ranks had to share cores.
        """
        return run_table(self.data)

    @property
    def regions(self) -> pd.DataFrame:
        """A row for each `region` in each run, with the run's parameters.

        `time` is a rank's mean exclusive seconds, and `slowest` is the most that any rank spent there. `calls` and the
        `bytes` sent are means over the ranks too. `mpi` says whether the region is a call of MPI.
        """
        return region_table(self.data)

    @property
    def efficiency(self) -> pd.DataFrame:
        """The POP efficiencies, with a row for each P and for each value of any other parameter. 1 is ideal.

        `global` is `parallel` times `computation_scaling`. `parallel` is `load_balance` times `communication`, which
        is `serialization` times `transfer`. `computation_scaling` is the product of `ipc_scaling`,
        `instruction_scaling` and `frequency_scaling`. `speedup`, `ipc` and `ghz` follow.
        """
        return self._efficiency.copy()

    @property
    def laws(self) -> pd.DataFrame:
        """A row for each `region`, with the laws of its `time` and its `calls` as PAMELA, and whether it is `mpi`.

        The region that would take most on eight times the ranks comes first.
        """
        calls = self.forecast.calls
        table = self._ahead[["region", "law", "mpi"]].rename(columns={"law": "time"})
        table.insert(2, "calls", [str(calls[name].law) if name in calls else None for name in table["region"]])
        return table

    @property
    def self_test(self) -> pd.DataFrame:
        """How well the other runs predict the largest, as the columns `quantity`, `measured`, `predicted` and `error`.

        The runs on the most ranks are held out. The table is empty unless some parameter has three values. A
        prediction is NaN if the other runs leave it open.
        """
        return self._self_test.copy()

    @property
    def next_run(self) -> dict[str, float] | None:
        """The smallest further run that would decide between the laws which fit, or None if their forecasts agree."""
        if self._model.doubts:
            return dict(self._model.doubts[0].next_run)
        if self._open_question is None:
            return None
        return dict(self._open_question.run)

    @cached_property
    def notes(self) -> Notes:
        """What the runs lack, and how far the forecasts can be trusted, with the most serious first."""
        on_times = checks.notes_on(self.forecast, self._self_test, self._open_question)
        return ranked([*self.reading_notes, *on_times, *self._model.notes])

    @cached_property
    def forecast(self) -> Forecast:
        """The fitted laws that `predict` and `breakdown` use. Their layout may change between versions."""
        return Forecast(self.data)

    def predict(self, /, **values: "ArrayLike") -> pd.DataFrame:
        """Predict the columns of `runs` at sizes that were not run, on the machine that the runs were on.

        Parameters
        ----------
        **values : float or array_like
            The value of each parameter, by name. Arrays are broadcast together. A parameter that never changed, or
            that only grew along with P, may be left out.

        Returns
        -------
        pandas.DataFrame
            A row for each point. A column that the runs do not hold is NaN. So is a count if two patterns explain the
            runs equally well and differ by more than half there, and so is the time or the work if over a quarter of
            the likely laws are off it by over a factor of two. A note then gives their range and the run that would
            decide.

        Raises
        ------
        PamelaError
            If a name is unknown, a value is missing or not positive, or the runs do not show what a parameter changes.

        Examples
        --------
        >>> model = pk.parse("numeric parameter P  process solve = delay(64 / P)  process main = par (p = 1, P) solve")
        >>> study = pk.read_study([model.bind(P=P).simulate(trace=True).trace for P in (2, 4, 8)])
        >>> study.predict(P=[16, 64])[["P", "time"]].round(3)
            P  time
        0  16   4.0
        1  64   1.0
        """
        points = checked_points(self.forecast.settings, values)
        table, doubts = self._model.totals(points)
        return with_notes(table, ranked([*self._notes_at(points), *doubts]))

    def _notes_at(self, points: pd.DataFrame) -> Notes:
        """Return the study's notes, with the range of the laws at these points in place of its doubts about others."""
        general = not_of_kind(self.notes, StudyNote.UNSETTLED_PATTERN, StudyNote.UNSETTLED)
        spread = checks.note_on(checks.open_question_at(self.forecast, points), self.forecast.headline)
        return ranked([*general, *spread])

    def breakdown(self, /, **values: "ArrayLike") -> pd.DataFrame:
        """Predict the time in each region, to see which will dominate.

        Parameters
        ----------
        **values : float or array_like
            The value of each parameter, as for `predict`.

        Returns
        -------
        pandas.DataFrame
            A row for each `region` at each point, the longest first. It has a rank's mean `time`, its `share` and
            its `calls`, whether it is `mpi`, and the `law` of its time. Where the ranks had to share cores, MPI's
            regions have no times and are left out.

        Raises
        ------
        PamelaError
            As for `predict`.

        Examples
        --------
        >>> model = pk.parse('''numeric parameter P
        ...     process solve = delay(64 / P)  process gather = delay(0.01 * P)
        ...     process main = par (p = 1, P) { solve ; gather }''')
        >>> study = pk.read_study([model.bind(P=P).simulate(trace=True).trace for P in (2, 4, 8)])
        >>> study.breakdown(P=256)[["region", "time", "law"]].head(2).round(2)
           region  time       law
        0  gather  2.56  0.01 * P
        1   solve  0.25    64 / P
        """
        points = checked_points(self.forecast.settings, values)
        return with_notes(self.forecast.by_region(points), self._notes_at(points))

    def to_model(self) -> Model:
        """Write the program as short PAMELA in the study's parameters, to be put on any machine.

        The traces' messages and collectives become patterns on a grid of ranks, with laws for their counts and sizes.
        Work stays in recorded seconds, times a parameter `work_scale` that one run on another machine can set.
        Profiles do not show who sent to whom, so their model keeps the time in MPI as it was measured.

        Returns
        -------
        Model
            A program for `Model.on`. Its `source` can be read and edited, and its `notes` say what the runs leave open.
            If laws that fit about equally well differ far beyond the runs, its sweeps have their range, in the columns
            `work_low` and `work_high`, or `time_low` and `time_high` for profiles.

        Raises
        ------
        PamelaError
            If the runs have neither measured times nor whole records of their messages.

        Examples
        --------
        >>> program = pk.parse('''numeric parameter P
        ...     process main = seq (step = 1, 5) { par (p = 0, P - 1) compute(p, 2e9 / P, 0) ; allreduce(P, 8) }''')
        >>> traces = [program.on("cluster").bind(P=P).simulate(trace=True).trace for P in (2, 4, 8)]
        >>> model = pk.read_study(traces).to_model()
        >>> round(model.on("archer2").reduce().time(P=100), 3)
        0.005
        """
        return Model(self._model.program(display.self_test_sentence(self._self_test, self.parameters), self.notes))

    def plot(
        self, ax: "Axes | None" = None, *, kind: Literal["regions", "efficiency"] = "regions", **values: float
    ) -> "Picture | Axes":
        """Draw the longest regions with their scaling laws, or the efficiencies.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default it makes a picture.
        kind : {"regions", "efficiency"}, default "regions"
            The picture to draw.
        **values : float
            The P up to which the laws are drawn, and the values of the other parameters. By default P is eight times
            that of the largest run, and the others are that run's.

        Returns
        -------
        Picture or matplotlib.axes.Axes
            A new picture, or `ax` if it was given.

        Raises
        ------
        PamelaError
            If there is no such kind, or the runs say nothing about these values.
        """
        from pamelakit.plots.drawing import draw  # matplotlib is slow to import

        return draw(chart(self, kind, values), ax)

    @cached_property
    def _model(self) -> StudyModel:
        return StudyModel(self.data, self.forecast)

    @cached_property
    def _efficiency(self) -> pd.DataFrame:
        return efficiency_table(self.data, self.scaling)

    @cached_property
    def _ahead(self) -> pd.DataFrame:
        return self.forecast.by_region(point_ahead(self.forecast.settings))

    @cached_property
    def _self_test(self) -> pd.DataFrame:
        return checks.self_test(self.data, _predicted_from)

    @cached_property
    def _open_question(self) -> checks.OpenQuestion | None:
        return checks.open_question(self.forecast)

    @property
    def summary(self) -> str:
        """What was run, how well the study predicts its own largest runs, and which region will dominate."""
        return "\n".join([display.title(self.data), *self._sentences()])

    def _sentences(self) -> list[str]:
        return [
            *display.self_test_sentence(self._self_test, self.parameters),
            *display.dominant_sentence(self._ahead, self.parameters, self.forecast.headline),
        ]

    def __repr__(self) -> str:
        return "\n".join([f"<{display.title(self.data)}>", *self._sentences(), *as_lines(self.notes)])

    def _repr_html_(self) -> str:
        lines = [display.title(self.data), *self._sentences()]
        if not free_parameters(self.forecast.settings):
            _, header, rows = display.runs_table(self.data)
            return "".join([*map(markup.text, lines), as_html(self.notes), markup.table(header, rows)])
        return markup.report(lines, as_html(self.notes), self.plot(), "time by region", short_tables(self))


def _predicted_from(runs: tuple[Run, ...], points: pd.DataFrame) -> pd.DataFrame:
    """Return what a study of only these runs would predict."""
    table, _ = StudyModel(runs, Forecast(runs)).totals(points)
    return table


def chart(study: Study, kind: str, values: Mapping[str, float]) -> "Chart":
    """Return what `Study.plot` draws."""
    from pamelakit.studies import pictures

    if kind == "regions":
        return pictures.regions(study.forecast, values)
    if kind == "efficiency":
        return pictures.efficiencies(series_at(study.efficiency, study.parameters, values), study.scaling)
    raise PamelaError(f"A study has no picture of {kind!r}.", "Use 'regions' or 'efficiency'.")


def short_tables(study: Study, point: "Mapping[str, ArrayLike] | None" = None) -> list[markup.Titled]:
    """Return the tables of a study's displays. The regions are those at `point`, or else some way ahead."""
    names = study.parameters
    regions = study.breakdown(**(point or point_ahead(study.forecast.settings)))
    tables = [
        display.runs_table(study.data),
        display.regions_table(regions, names),
        display.efficiency_table(series_at(study.efficiency, names, {}), names, study.scaling),
    ]
    return [(title, header, rows) for title, header, rows in tables if rows]


def read_study(
    runs: PathName | Iterable[PathNames | Trace | Profile],
    parameters: "Mapping[str, ArrayLike] | None" = None,
    *,
    scaling: Literal["strong", "weak"] | None = None,
    window: Window = None,
) -> Study:
    """Read the runs of one program at several sizes: recordings, other tracers' traces, or profiles.

    Parameters
    ----------
    runs : str, path or list
        The folder that `record_study` wrote, a folder with a file or a folder for each run, a pattern, or a list with
        a Trace, a Profile or a path for each run. Profiles are Score-P's or Caliper's.
    parameters : mapping of str to list, optional
        Each parameter's value in each run, as in `{"N": [20, 30]}`. In place of a list, give one number for all runs,
        or what the files call it, as in `{"N": "size"}`. P is the number of ranks, and need not be given. Names
        such as app.p64.size30.r1 give their parameters by themselves.
    scaling : {"strong", "weak"}, optional
        What the efficiencies expect. By default the scaling is strong if a rank's work falls as ranks are added.
    window : str or (float, float), optional
        The part of each trace to use, as for `read_measurements`. By default it is all but the start-up and shut-down
        of MPI, or all of a Paraver trace.

    Returns
    -------
    Study
        The runs, in order of their parameters. Runs with the same parameters are repetitions.

    Raises
    ------
    PamelaError
        If a run cannot be read or is not whole, or if the parameters do not fit the runs.

    Examples
    --------
    >>> model = pk.parse('''numeric parameter P  numeric parameter N
    ...     process solve = delay(N^2 / P)  process main = par (p = 1, P) solve''')
    >>> traces = [model.bind(P=P, N=N).simulate(trace=True).trace for N in (10, 20, 30) for P in (2, 4)]
    >>> study = pk.read_study(traces, parameters={"N": [10, 10, 20, 20, 30, 30]})
    >>> study.laws.loc[0, ["region", "time"]].tolist()
    ['solve', '1 * N^2 / P']
    """
    _require_scaling(scaling)
    source: object = runs
    if isinstance(runs, Trace | Profile):
        source = [_plain(runs)]
    elif is_collection(runs):
        source = map(_plain, runs)
    data, notes = read_runs(source, parameters, window)
    return Study(data, scaling or scaling_of(data), notes)


def record_study(
    command: "Command",
    grid: "Mapping[str, ArrayLike]",
    output: PathName | None = None,
    *,
    repeats: int = 1,
    cpu_time: bool | None = None,
    scaling: Literal["strong", "weak"] | None = None,
    timeout: float | None = None,
    environment: Mapping[str, object] | None = None,
    progress: bool = True,
) -> Study:
    r"""Record a program at every setting of a grid. It may have many more ranks than this computer has cores.

    Parameters
    ----------
    command : list of str, path or number
        The words of the command, such as ``["mpiexec", "-n", "{P}", "./app", "{N}"]``. No shell reads them. A name in
        braces is filled in from the grid.
    grid : mapping of str to list
        The values of each parameter, which are positive numbers. P is the number of ranks. Every combination is run.
    output : str or path, optional
        The folder that gets each run as it ends, and that `read_study` opens. If it has some of the runs already,
        only the others are recorded. Without it, the traces are kept in memory.
    repeats : int, default 1
        How often each setting is run.
    cpu_time : bool, optional
        Whether to take the work from CPU time, and let waiting ranks sleep. The study then has no run times. By
        default it does so for all runs if any has more ranks than there are cores.
    scaling : {"strong", "weak"}, optional
        As for `read_study`.
    timeout : float, optional
        The seconds after which one run is stopped and left out.
    environment : mapping of str to str, optional
        Variables to add to the command's environment. Their values are filled in like its words.
    progress : bool, default True
        Whether to show a progress bar.

    Returns
    -------
    Study
        The runs that finished. Its notes name any that did not.

    Raises
    ------
    PamelaError
        If an argument is wrong or every run fails, or if `output` has runs of another command or grid, or from
        before the program or an input file changed.

    Warns
    -----
    UserWarning
        If some runs fail, or if it is interrupted.

    Examples
    --------
    >>> import sys
    >>> program = "import pamelakit as pk\nfor _ in range({N}):\n  with pk.region('step'): pass"
    >>> study = pk.record_study([sys.executable, "-c", program], {"N": [2, 3]}, "runs", progress=False)
    >>> study.regions.query("region == 'step'")["calls"].tolist()
    [2.0, 3.0]
    """
    from pamelakit.recording.scratch import temporary_folder
    from pamelakit.recording.studies import record_runs

    _require_scaling(scaling)
    record = partial(
        record_runs,
        command,
        grid,
        repeats=repeats,
        cpu_time=cpu_time,
        timeout=timeout,
        environment=environment or {},
        progress=progress,
    )
    if output is not None:
        record(output)
        return read_study(output, scaling=scaling)
    with temporary_folder() as folder:
        record(folder)
        study = read_study(folder, scaling=scaling)
        return replace(study, data=tuple(run.in_memory() for run in study.data))


def _require_scaling(scaling: object) -> None:
    if scaling not in (None, "strong", "weak"):
        raise PamelaError(f"The scaling cannot be {scaling!r}.", "Use 'strong' or 'weak', or leave it out.")


def _plain(run: object) -> object:
    if isinstance(run, Trace):
        return run.events
    if isinstance(run, Profile):
        return run.tables.counts
    return run
