"""The Screening, and the calls that design an experiment, run one on a program, or analyse one."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from pamelakit._util import markup
from pamelakit._util.paths import PathName
from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.notes import Notes, as_html, as_lines
from pamelakit.screening import designs
from pamelakit.screening.findings import Findings
from pamelakit.screening.levels import Level
from pamelakit.screening.programs import Request, screen_program
from pamelakit.screening.tables import screen_table

if TYPE_CHECKING:
    from pamelakit.plots.types import Axes

_PLOT_KINDS = ("pareto", "half-normal", "interaction")
_ROWS_SHOWN = 12
_WIDEST_CELL = 200  # characters
_COLUMNS_NOT_SHOWN = ["p", "p_alone", "margin", "worth_margin"]


@dataclass(frozen=True, eq=False, repr=False)
class Screening:
    """The result of a designed experiment: which factors matter, how much, and how surely.

    `pk.screen`, `Model.screen` and `pk.effects` give one. Start with its `summary` and its `effects`.

    Attributes
    ----------
    findings : Findings
        Internal data, whose layout may change between versions.
    """

    findings: Findings

    @property
    def summary(self) -> str:
        """What matters, in a few plain sentences."""
        return self.findings.summary

    @property
    def notes(self) -> Notes:
        """What was left out or assumed, and what may have disturbed the runs. The most serious comes first."""
        return self.findings.notes

    @property
    def conclusive(self) -> bool:
        """Whether the runs were enough to show an effect that matters."""
        return self.findings.runs_needed is None

    @property
    def runs_needed(self) -> int | None:
        """About how many runs in all would make it conclusive, or None if it is conclusive."""
        return self.findings.runs_needed

    @property
    def log(self) -> Path | None:
        """The file that holds a real program's runs, or None for a model or a table."""
        return self.findings.log

    @property
    def effects(self) -> pd.DataFrame:
        """A row for each factor and interaction, with what matters most first.

        The columns are `effect` (the mean at high minus that at low), `stderr`, `significant`, `matters`, `p`,
        `p_alone`, `margin` and `aliases`. An effect `matters` if it is significant and also large enough to act on.
        A model adds `sensitivity`. A program adds `delay`, `per_second`, `time`, `worth` and `worth_margin`.
        """
        return self.findings.estimates.table.copy()

    @property
    def runs(self) -> pd.DataFrame:
        """A row for each run, with its factors and its response."""
        return self.findings.runs.copy()

    @property
    def levels(self) -> dict[str, tuple[Level, Level]]:
        """Each factor's low and high."""
        return dict(zip(self.findings.coded.names, self.findings.coded.values, strict=True))

    @property
    def method(self) -> str:
        """Where the standard errors come from, such as "replicates" or "Lenth's method"."""
        return self.findings.estimates.method

    @property
    def curvature(self) -> float | None:
        """The mean at the centre points minus that of the other runs, or None if there are no centre points."""
        return self.findings.estimates.curvature

    @property
    def causes(self) -> pd.DataFrame:
        """For each main region of a parallel program, the `cause` that holds it back there, and the `evidence`."""
        return self.findings.causes.copy()

    @property
    def scaling(self) -> pd.DataFrame:
        """For each region in a scaling test, its worth at both sizes, and whether it stops the scaling."""
        return self.findings.scaling.copy()

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        kind: Literal["pareto", "half-normal", "interaction"] = "pareto",
        term: str | None = None,
    ) -> Any:
        """Draw the effects, or one interaction.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw. By default a new figure is made.
        kind : {"pareto", "half-normal", "interaction"}, default "pareto"
            Bars of the effects by size, their sizes against those that noise would give, or the mean response at the
            four combinations of two factors. A program's bars show each region's worth.
        term : str, optional
            The interaction to draw, such as "a:b". It implies that kind, whose default is the largest interaction.

        Returns
        -------
        matplotlib.figure.Figure or matplotlib.axes.Axes
            The new figure, or `ax` if that was given.

        Raises
        ------
        PamelaError
            If there is no such kind or interaction.
        """
        from pamelakit.plots import effects as plots  # matplotlib is slow to import
        from pamelakit.plots.drawing import draw

        if kind not in _PLOT_KINDS:
            remedy = did_you_mean(str(kind), _PLOT_KINDS, f"Use one of {_PLOT_KINDS}.")
            raise PamelaError(f"There is no plot {kind!r}.", remedy)
        response = self.findings.response
        if kind == "interaction" or term is not None:
            factors, means = self.findings.interaction(term)
            return plots.interaction(factors, means, response, ax)

        table = self.effects.dropna(subset="effect")
        if kind == "pareto" and "worth" in table:  # A program's raw effects depend on the sizes of the delays.
            table = table.dropna(subset="worth")
            worth = table["worth"].to_numpy()
            margin = table["worth_margin"].to_numpy()
            regions = plots.Effects(list(table.index), worth, margin, np.abs(worth) > margin, margin)
            return draw(plots.pareto(regions, "time", "seconds of the run that it accounts for"), ax)
        table = table.iloc[np.argsort(-table["effect"].abs().to_numpy(), kind="stable")]
        columns = [table[name].to_numpy() for name in ("effect", "margin", "significant", "stderr")]
        by_size = plots.Effects(list(table.index), *columns)
        if kind == "pareto":
            return draw(plots.pareto(by_size, response), ax)
        return plots.half_normal(by_size, response, ax)

    def __repr__(self) -> str:
        return "\n".join([self.summary, *as_lines(self.notes)])

    def _repr_html_(self) -> str:
        lines = self.summary.split("\n")
        return markup.report(lines, as_html(self.notes), self.plot(), "Pareto plot", short_tables(self))


def screen(
    command: Sequence[PathName | int | float],
    factors: Iterable[str] | None = None,
    *,
    grid: Mapping[str, Iterable[float]] | None = None,
    environment: Mapping[str, str | int | float] | None = None,
    repeats: int | None = None,
    budget: float = 120,
    log: PathName | None = None,
    delay: float | None = None,
    spin: bool | None = None,
    explain: bool = True,
    timeout: float | None = None,
    seed: int | None = None,
    alpha: float = 0.05,
    progress: bool = True,
) -> Screening:
    """Rank a program's marked regions by how much of its run time they account for, and say why they hold it back.

    The program runs many times, with small delays in its regions switched on and off by a factorial design.

    Parameters
    ----------
    command : list of str
        The program and its arguments. No shell reads them. It marks its regions with `pk.region` or with pamelakit.h.
        In a compiled MPI program that marks none, the regions are the functions that call MPI.
    factors : list of str, optional
        Up to 32 regions to delay. By default they are the longest.
    grid : dict, optional
        Two thread or rank counts for a scaling test, as in {"P": [1, 4]}. Each replaces "{P}" in the command and in
        the environment.
    environment : dict, optional
        Variables to add to the program's environment.
    repeats : int, optional
        How many times to run the whole design. By default it is run until the result is conclusive.
    budget : float, default 120
        With no `repeats`, the seconds after which no further replicate starts, once the fewest have been made.
    log : str or path, optional
        A file that gets each run as it ends. The same call with the same log resumes. By default it is a temporary one.
    delay : float, optional
        The busiest thread's delay in a region, as a share of the run. By default it goes by the program's noise.
    spin : bool, optional
        Whether a delay keeps a core busy, or sleeps. By default it does what the program does.
    explain : bool, default True
        Whether to make further runs that find the causes in a parallel program's chief regions.
    timeout : float, optional
        The seconds that one run may take.
    seed : int, optional
        Fixes the order of the runs.
    alpha : float, default 0.05
        The chance that noise alone makes any effect significant.
    progress : bool, default True
        Whether to show a bar.

    Returns
    -------
    Screening
        Its `effects` have each region's `worth` in seconds. After an interrupt, it has the result so far.

    Raises
    ------
    PamelaError
        If the program fails or marks no regions, or if the log is that of another experiment.

    Examples
    --------
    >>> import sys
    >>> code = "import time, pamelakit as pk; pk.region('solve')(time.sleep)(0.01)"
    >>> screening = pk.screen([sys.executable, "-c", code], repeats=2, log="runs.jsonl", progress=False)
    >>> list(screening.effects.index), len(screening.runs)
    (['solve'], 4)
    """
    request = Request(
        command=command,
        factors=factors,
        grid=grid,
        environment=environment,
        repeats=repeats,
        budget=budget,
        log=log,
        delay=delay,
        spin=spin,
        explain=explain,
        timeout=timeout,
        seed=seed,
        alpha=alpha,
        progress=progress,
    )
    return Screening(screen_program(request))


def effects(
    table: pd.DataFrame | PathName,
    response: str = "time",
    *,
    factors: Iterable[str] | None = None,
    block: str | Iterable[str] | None = None,
    alpha: float = 0.05,
    **hints: str | None,
) -> Screening:
    """Find the main effects and two-factor interactions in a table of runs.

    Parameters
    ----------
    table : pandas.DataFrame, str or path
        A row for each run, or a file of such rows, or the log of `pk.screen`.
        A column `block` is taken out of the noise.
    response : str, default "time"
        The column that was measured.
    factors : list of str, optional
        The columns that were varied. By default they are those with two values, or with two and their centre.
    block : str or list of str, optional
        Columns, such as P, within whose values the runs are compared. A factor is taken to change the response by one
        share in all of them. By default they are the other columns at whose values the experiment was repeated.
    alpha : float, default 0.05
        The chance that noise alone makes any effect significant.
    **hints : str
        For a file, `unit`, `decimal`, `sheet` or `failed`, as for `pk.read_measurements`.

    Returns
    -------
    Screening
        The effects, with their errors and a verdict on each.

    Raises
    ------
    PamelaError
        If the table is not a two-level experiment, or if its runs cannot tell the factors apart.

    Examples
    --------
    >>> runs = pd.DataFrame({"cache": ["off", "on"] * 3, "time": [9.1, 5.0, 8.9, 5.2, 9.0, 4.8]})
    >>> screening = pk.effects(runs)
    >>> screening
    1 of 1 effects matters, in 6 runs: `cache`.
    >>> screening.effects["effect"].round(2).to_dict()
    {'cache': -4.0}
    """
    return Screening(screen_table(table, response, factors, block, alpha, hints))


def design(
    factors: int | Iterable[str],
    resolution: Literal[3, 4, 5, "III", "IV", "V"] = 4,
    *,
    kind: Literal["fractional", "full", "plackett-burman"] = "fractional",
    fold: bool | str = False,
) -> pd.DataFrame:
    """Plan a two-level experiment in the fewest runs that reach a resolution.

    Parameters
    ----------
    factors : int or list of str
        The number of factors, or their names.
    resolution : {3, 4, 5, "III", "IV", "V"}, default 4
        At 3, main effects are told from each other. At 4, they are also told from two-factor interactions. At 5, those
        are also told from each other. Only a fractional design has this choice.
    kind : {"fractional", "full", "plackett-burman"}, default "fractional"
        A regular fraction, every combination, or an orthogonal design in the next multiple of four runs.
    fold : bool or str, default False
        True adds the runs again with all signs changed. A factor's name changes only its signs.

    Returns
    -------
    pandas.DataFrame
        A row for each run, and a column of -1 and +1 for each factor. Its `attrs` have the `resolution` reached and
        the `aliases`.

    Raises
    ------
    PamelaError
        If an argument is not valid, or if there are more factors than such a design can hold.

    Examples
    --------
    >>> pk.design(["cache", "pinning", "threads"], resolution=3)
       cache  pinning  threads
    0     -1       -1        1
    1      1       -1       -1
    2     -1        1       -1
    3      1        1        1
    """
    return designs.design(factors, resolution, kind, fold)


def short_tables(screening: Screening) -> list[markup.Titled]:
    """Return the first rows of the screening's tables as text, for a notebook or a terminal."""
    title = "Effects"
    count = len(screening.effects)
    if count > _ROWS_SHOWN:
        title += f", the first {_ROWS_SHOWN} of {count:,}"
    tables = {title: screening.effects, "Causes": screening.causes, "Scaling": screening.scaling}
    return [_short_table(title, table) for title, table in tables.items() if len(table)]


def _short_table(title: str, table: pd.DataFrame) -> markup.Titled:
    """Return the first rows as text, without the columns that would be empty."""
    table = table.head(_ROWS_SHOWN).reset_index().drop(columns=_COLUMNS_NOT_SHOWN, errors="ignore")
    columns = {str(name): [_cell(value) for value in column] for name, column in table.items()}
    used = {name: cells for name, cells in columns.items() if any(cells)}
    return title, list(used), [list(row) for row in zip(*used.values(), strict=True)]


def _cell(value: object) -> str:
    """Return a value as one line of text, which is empty if the value is missing."""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if value is pd.NA or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, float):
        return markup.rounded(value)
    text = markup.one_line(str(value), " ")
    if len(text) > _WIDEST_CELL:
        return text[: _WIDEST_CELL - 1] + "…"
    return text
