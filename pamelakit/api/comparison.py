"""`compare`, and the Comparison that it gives."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

import numpy as np
import pandas as pd

from pamelakit._util import markup
from pamelakit.api.measurements import Runs, plain_runs
from pamelakit.api.profile import Profile
from pamelakit.api.study import Study, read_study
from pamelakit.api.trace import Trace
from pamelakit.errors import PamelaError
from pamelakit.fitting.comparison import compare as comparing
from pamelakit.fitting.comparison import sides, text
from pamelakit.fitting.comparison.compare import FASTER, SLOWER, WHOLE_RUN, Criteria, Findings
from pamelakit.fitting.comparison.sides import Side
from pamelakit.fitting.decisions.limits import from_percentage
from pamelakit.fitting.observations import as_list
from pamelakit.measurements import as_runs
from pamelakit.measurements.formats.cubes import is_named_like_a_run
from pamelakit.measurements.formats.traces import NoRunTimeError, are_traces, named_traces
from pamelakit.notes import Notes, as_html, as_lines
from pamelakit.profiles.reading import is_region_profile
from pamelakit.studies.manifest import read_manifest

if TYPE_CHECKING:
    from pamelakit.plots.chart import Chart
    from pamelakit.plots.types import Axes, Picture

Measured: TypeAlias = Runs | Profile | Sequence[Profile] | Study | Sequence[float]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """How the time changed from one set of runs to another. `pk.compare` gives one.

    A change is relative, so 0.1 means 10% more time.

    Attributes
    ----------
    findings : Findings
        Internal data, whose layout may change between versions.
    """

    findings: Findings

    @property
    def verdict(self) -> Literal["faster", "slower", "can't tell"]:
        """One of "faster", "slower" and "can't tell".

        The overall change decides it. If that is within the noise, sizes that all changed in one direction decide it.
        """
        return self.findings.verdict

    @property
    def regressed(self) -> bool:
        """Whether it is surely slower, overall or at any one size. This is what fails a CI job."""
        return self.verdict == SLOWER or bool((self.findings.sizes["verdict"] == SLOWER).any())

    @property
    def measure(self) -> str:
        """What was compared: "run time", or else "work", "profiled time" or a count such as "instructions"."""
        return self.findings.measure

    @property
    def change(self) -> float:
        """The relative change in the geometric mean of the times over all the sizes."""
        return self.findings.change

    @property
    def interval(self) -> tuple[float, float]:
        """The interval of the overall change. Its ends are NaN if nothing shows the noise."""
        return self.findings.interval

    @property
    def scaling(self) -> Literal["better", "worse", "can't tell"]:
        """One of "better", "worse" and "can't tell", by whether the change falls or grows with P."""
        verdict = self.findings.scaling and self.findings.scaling.verdict
        if verdict == SLOWER:
            return "worse"
        if verdict == FASTER:
            return "better"
        return "can't tell"

    @property
    def runs_needed(self) -> int | None:
        """About how many runs at each size, on each side, would give a verdict, or None if there is one."""
        return self.findings.runs_needed

    @property
    def table(self) -> pd.DataFrame:
        """A row for each size: its settings, `before`, `after`, `change`, `low`, `high`, `verdict` and its runs.

        If there are regions, a column `region` says "(whole run)" in those rows, and each region's rows follow.
        """
        findings = self.findings
        if findings.regions_by_size.empty:
            return findings.sizes.copy()
        whole = findings.sizes.copy()
        whole.insert(len(findings.keys), "region", WHOLE_RUN)
        return pd.concat([whole, findings.regions_by_size], ignore_index=True)

    @property
    def regions(self) -> pd.DataFrame:
        """A row for each main region over all the sizes, with the most time gained or lost first."""
        return self.findings.regions.copy()

    @property
    def summary(self) -> str:
        """The verdict, what was compared and where the change lies, in a few sentences."""
        return "\n".join(text.sentences(self.findings))

    @property
    def notes(self) -> Notes:
        """What was left out or assumed, the most serious first."""
        return self.findings.notes

    def plot(self, ax: "Axes | None" = None) -> "Picture | Axes":
        """Draw the change with its interval: overall, at each size and in each region.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default a new figure is made.

        Returns
        -------
        matplotlib.figure.Figure or matplotlib.axes.Axes
            The new figure, or `ax` if it was given.
        """
        from pamelakit.plots.drawing import draw  # matplotlib is slow to import

        return draw(chart(self), ax)

    def __repr__(self) -> str:
        return "\n".join([self.summary, *as_lines(self.notes)])

    def _repr_html_(self) -> str:
        lines = text.sentences(self.findings)
        tables = text.tables(self.findings)
        return markup.report(lines, as_html(self.notes), self.plot(), "changes with their intervals", tables)


def chart(result: Comparison) -> "Chart":
    """Return the changes with their intervals."""
    from pamelakit.plots.intervals import Intervals, changes

    findings = result.findings
    columns = ["change", "low", "high"]
    names = ["overall"]
    figures = np.array([[result.change, *result.interval]])
    if len(findings.sizes) > 1:
        names += text.size_names(findings, findings.sizes)
        figures = np.vstack([figures, findings.sizes[columns]])
    groups = {f"Change in {result.measure}": Intervals(names, *figures.T)}
    if len(findings.regions):
        regions = findings.regions
        groups["By region"] = Intervals(list(regions["region"]), *regions[columns].to_numpy(float).T)
    return changes(groups, f"{text.level(findings)} intervals")


def compare(
    before: Measured,
    after: Measured,
    *,
    on: str | Iterable[str] | None = None,
    confidence: float | str = 0.99,
    tolerance: float | str = 0,
    noise: float | str | None = None,
) -> Comparison:
    """Find whether a program got faster or slower, by how much, and where.

    Parameters
    ----------
    before, after : DataFrame, path, Trace, Profile, Study, or a list of times, paths, Traces or Profiles
        The two sets of runs. Repeats may be unequal. A run with no match on the other side is left out.
    on : str or list of str, optional
        The columns in which two runs must agree to be compared. By default they are the settings, such as P, N and
        the machine. A column that only tells the two sides apart, such as a commit, is not a setting.
    confidence : float, default 0.99
        The chance that an interval holds the true change.
    tolerance : float, default 0
        A change that does not matter, such as 0.02 or "2%". A verdict needs the whole interval to lie beyond it.
    noise : float, optional
        The relative standard deviation of one run, such as 0.03, if you know it. One run on each side is
        then enough.

    Returns
    -------
    Comparison
        Its `verdict` is "faster", "slower" or "can't tell", and its `table` has the change at each size.

    Raises
    ------
    PamelaError
        If no runs match, or the two sides hold different kinds of measurement.

    Examples
    --------
    >>> before = pd.DataFrame({"P": [1, 1, 1, 4, 4, 4], "time": [10.02, 9.95, 10.11, 2.61, 2.58, 2.63]})
    >>> after = pd.DataFrame({"P": [1, 1, 1, 4, 4, 4], "time": [11.04, 10.93, 11.12, 2.85, 2.89, 2.86]})
    >>> comparison = pk.compare(before, after)
    >>> comparison.verdict, round(comparison.change, 2)
    ('slower', 0.1)
    """
    criteria = Criteria(
        alpha=1 - _share("confidence", confidence, 0.5, 0.999999, example=0.95),
        tolerance=_share("tolerance", tolerance, 0, 0.9, example=0.02),
        noise=None if noise is None else _share("noise", noise, 0, 0.9, example=0.03),
    )
    columns = None if on is None else [str(name) for name in as_list(on)]
    return Comparison(comparing.compare(*_sides(before, after), columns, criteria))


def _share(name: str, value: object, least: float, most: float, example: float) -> float:
    value = from_percentage(value)
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= value <= most:  # type: ignore[operator]
        remedy = f"Give a share from {least:g} to {most:g}, such as {example:g} for {example:.0%}."
        raise PamelaError(f"{name} cannot be {repr(value)[:40]}.", remedy)
    return float(value)


def _sides(before: Measured, after: Measured) -> tuple[Side, Side]:
    """Return both sides as tables. If either has no run times, both hold the work."""
    before = _tabulated(before)
    after = _tabulated(after)
    old, new = (list(given) if isinstance(given, list | tuple) else [given] for given in (before, after))
    if not old or not new:
        raise PamelaError("One side has no runs.", "Give at least one run before and one after.")
    profiles = [[each.tables for each in side if isinstance(each, Profile)] for side in (old, new)]
    if any(profiles):
        if len(profiles[0]) + len(profiles[1]) < len(old) + len(new):
            raise PamelaError("A profile can be compared only with other profiles.", "Read each with pk.read_profile.")
        return sides.of_profiles(*profiles)

    sources = [read_study(each) if _is_a_study(each) else each for each in (before, after)]  # type: ignore[arg-type]
    first, second = map(_timed_side, sources)
    if first and second:
        return first, second
    note = sides.note_on_work([first is None, second is None])
    first, second = (_side_of_work(each) for each in sources)
    return first._replace(notes=(note, *first.notes)), second


def _tabulated(given: Measured) -> Measured:
    """Return plain times, which are repeats of one run, as a table. Anything else stays as it is."""
    if isinstance(given, list | tuple | pd.Series | np.ndarray) and np.iterable(given):
        times = list(given)
        if times and all(isinstance(time, Real) for time in times):
            return pd.DataFrame({"time": times})
    return given


def _is_a_study(given: object) -> bool:
    """Tell whether this is the folder of a study. Read as mere traces, its runs would lose their parameters."""
    if not isinstance(given, str | os.PathLike) or not os.path.isdir(os.path.expanduser(given)):
        return False
    folder = Path(os.path.expanduser(given))
    entries = list(folder.glob("*"))
    has_profiles = any(entry.is_file() and is_region_profile(entry) for entry in entries)
    return (
        bool(read_manifest(folder))
        or has_profiles
        or any(is_named_like_a_run(entry.name) for entry in entries if entry.is_dir())
    )


def _timed_side(source: Measured) -> Side | None:
    """Return the side with its run times, or None if it has none."""
    if isinstance(source, Study):
        return None if source.runs["time"].isna().any() else _side_of_study(source, sides.RUN_TIME)
    if isinstance(source, pd.DataFrame) and sides.lacks_run_times(source):
        return None
    try:
        return sides.of_runs(plain_runs(source))  # type: ignore[arg-type]
    except NoRunTimeError:
        return None


def _side_of_work(source: Measured) -> Side:
    if isinstance(source, Study):
        return _side_of_study(source, sides.WORK)
    runs = plain_runs(source)  # type: ignore[arg-type]
    if not are_traces(runs):
        return sides.of_study(runs if isinstance(runs, pd.DataFrame) else as_runs(runs), [], sides.WORK)
    return _side_of_study(read_study(Trace(events) for _, events in named_traces(runs)), sides.WORK)


def _side_of_study(study: Study, measure: str) -> Side:
    side = sides.of_study(study.runs, [run.regions for run in study.data], measure)
    return side._replace(notes=study.reading_notes)
