"""The Profile that users hold, and `read_profile`."""

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from pamelakit._util import markup
from pamelakit._util.paths import PathName, PathNames
from pamelakit._util.wording import counted
from pamelakit.errors import PamelaError
from pamelakit.notes import Notes, as_html, as_lines, ranked
from pamelakit.profiles import definitions, display, patterns
from pamelakit.profiles.metrics import ProfileTables
from pamelakit.profiles.reading import read_counts
from pamelakit.profiles.verdicts import RunContext

# Models and pictures are slow to import, and reading a profile needs neither. The methods that do import them.
if TYPE_CHECKING:
    from pamelakit.api.model import Model
    from pamelakit.plots.picture import Picture
    from pamelakit.plots.types import Axes

_MOST_CORES = 10**7
_BARS = 12
_LABEL_WIDTH = 40  # characters


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """What another tool measured in one run. `read_profile` gives one. In its tables NaN means "not measured".

    Attributes
    ----------
    name : str
        The name of its file, or of the first of its files.
    tool : str
        The tool that wrote it.
    regions, by_location : pandas.DataFrame
        The times, metrics and counters of each region, over all locations or on each.
    metrics : pandas.Series
        The same for the whole run.
    notes : tuple of Note
        What was estimated, and what the tool could not see.
    """

    name: str
    tables: ProfileTables

    @property
    def tool(self) -> str:
        """The tool that wrote the file, such as "perf stat" or "CUBE"."""
        return self.tables.counts.tool

    @property
    def notes(self) -> Notes:
        """What was estimated, and what the tool could not see, the most serious first."""
        return ranked(self.tables.counts.notes)

    @property
    def regions(self) -> pd.DataFrame:
        """A row for each region, the costliest first, with its times, metrics and counters over all locations."""
        return self.tables.regions.reset_index()

    @property
    def metrics(self) -> "pd.Series[float]":
        """The columns of `regions`, for the whole run."""
        return self.tables.run.copy()

    @property
    def by_location(self) -> pd.DataFrame:
        """A row for each region on each rank, thread or CPU. `location` is its number, and `place` its name."""
        table = self.tables.rows.drop(columns="imbalance").reset_index()
        table.insert(2, "place", table["location"])
        return table.assign(location=pd.factorize(table["place"])[0])

    def define(self, /, **formulas: str | float | Mapping[str, str | float]) -> "Profile":
        """Add metrics of your own, or fill in standard counters that were not measured.

        Parameters
        ----------
        **formulas : str, float or mapping
            For each name, a PAMELA expression over the columns of `regions`. A standard counter, such as `flops` or
            `bytes`, also takes a total for each region, as in `flops={"dgemm": "2 * 4096^3"}`.

        Returns
        -------
        Profile
            A new profile. A metric is NaN wherever it needs something that was not measured.

        Raises
        ------
        PamelaError
            If a name is taken, a formula is faulty, or a count is negative.
        """
        tables = self.tables
        for name, formula in formulas.items():
            tables = definitions.define(tables, name, formula)
        return Profile(self.name, tables)

    def patterns(self, machine: "Model | PathName | None" = None, *, cores: int | None = None) -> pd.DataFrame:
        """Test the profile for each common bottleneck.

        Parameters
        ----------
        machine : Model, str or path, optional
            The machine that it ran on. Without one, saturation of the memory bandwidth cannot be told.
        cores : int, optional
            How many cores the run was given in all.

        Returns
        -------
        pandas.DataFrame
            A row for each `pattern`, with `found`, `evidence`, `remedy` and `threshold`. Where the profile cannot
            tell, `found` is NA and `remedy` says how to collect what is missing.

        Raises
        ------
        PamelaError
            If `cores` is not a positive whole number, or `machine` is not a machine on which work takes time.
        """
        cores = _checked_cores(cores)
        if machine is None:
            return patterns.judge(self.tables, RunContext(cores))

        from pamelakit.api.model import unwrapped
        from pamelakit.builders.from_profile.roofs import Roof

        roof = Roof(unwrapped(machine), cores or self.tables.cores)
        return patterns.judge(self.tables, RunContext(cores, roof.bandwidth, roof.name, roof.caveat))

    def roofline(
        self,
        machine: "Model | PathName | Sequence[Model | PathName]",
        ax: "Axes | None" = None,
        *,
        cores: int | None = None,
    ) -> "Picture | Axes":
        """Draw the costliest regions under a machine's roofline.

        Parameters
        ----------
        machine : Model, str, path or list of those
            The machine, or up to six of them.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default it makes a picture.
        cores : int, optional
            The cores that the roof is for. By default they are the profile's locations, or for perf its busy CPUs.

        Returns
        -------
        Picture or matplotlib.axes.Axes
            A new picture, or `ax` if it was given.

        Raises
        ------
        PamelaError
            If no region has both flops and bytes. `define` can supply them.
        """
        from pamelakit.api.model import unwrapped
        from pamelakit.builders.from_profile.roofs import roofline

        machines = machine if isinstance(machine, list | tuple) else [machine]
        cores = _checked_cores(cores) or self.tables.cores
        return roofline(self.tables, [unwrapped(each) for each in machines], cores, ax)

    def to_model(self) -> "Model":
        """Make a model in which P processes share each region's work evenly, as `compute` calls.

        Returns
        -------
        Model
            A program that is ready for `.on(machine)`. Work that was not measured is a parameter with no value.
            Communication, waiting and imbalance are left out, and its notes say so.

        Raises
        ------
        PamelaError
            If no region computes, or the profile has nothing to scale the work by.
        """
        from pamelakit.api.model import Model
        from pamelakit.builders.from_profile.source import to_program

        return Model(to_program(self.tables, self.name))

    def plot(self, ax: "Axes | None" = None) -> "Picture | Axes":
        """Draw a bar for each of the costliest regions.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default it makes a picture.

        Returns
        -------
        Picture or matplotlib.axes.Axes
            A new picture, or `ax` if it was given.

        Raises
        ------
        PamelaError
            If the profile has no counts.
        """
        from pamelakit.plots.roofline import ranking

        cost = self.tables.cost
        values = self.tables.regions[cost].dropna()
        if values.empty:
            raise PamelaError("The profile has no counts to draw.", "See profile.notes.")
        total = values.sum() or math.inf
        bars = [
            (display.shortened(str(name), _LABEL_WIDTH), value / total, display.formatted(cost, value))
            for name, value in values[:_BARS].items()
        ]
        return ranking(bars, f"share of the {cost}, without callees", ax)

    def _title(self) -> str:
        regions = counted(len(self.tables.regions), "region")
        locations = counted(len(self.tables.locations), "location")
        return f"Profile {display.shortened(self.name)} from {self.tool}: {regions}, {locations}"

    def __repr__(self) -> str:
        return "\n".join([f"<{self._title()}>", *display.summary(self.tables), *as_lines(self.notes)])

    def _repr_html_(self) -> str:
        parts = [markup.text(self._title(), "font-weight: bold"), *map(markup.text, display.summary(self.tables))]
        parts.append(as_html(self.notes))
        for title, header, rows in (display.regions(self.tables), display.patterns(self.patterns())):
            parts += [markup.text(title, "margin-top: 8px"), markup.table(header, rows)]
        return "".join(parts)


def read_profile(path: PathNames) -> Profile:
    """Read the output of perf stat, Callgrind, Cachegrind, gprof, cProfile, LIKWID, Score-P or Caliper.

    The format is told from the contents, which may be gzipped.

    Parameters
    ----------
    path : str, path or list of those
        A file, a folder that Score-P wrote, or a list with a file for each rank or thread of one run.

    Returns
    -------
    Profile
        The counts and metrics of each region.

    Raises
    ------
    PamelaError
        If a file is of no known kind, truncated, damaged or too large. The error says what was expected.

    Examples
    --------
    >>> from pathlib import Path
    >>> _ = Path("perf.txt").write_text('''
    ...  Performance counter stats for './solver':
    ...     24,000,000,000      cycles
    ...     12,000,000,000      instructions
    ...        2.000000000 seconds time elapsed
    ... ''')
    >>> profile = pk.read_profile("perf.txt").define(cpi="cycles / instructions")
    >>> profile.metrics[["elapsed", "ipc", "cpi"]].tolist()
    [2.0, 0.5, 2.0]
    """
    name, counts = read_counts(path)
    return Profile(name, ProfileTables(counts))


def _checked_cores(cores: object) -> int | None:
    if cores is None:
        return None
    if isinstance(cores, bool) or not isinstance(cores, numbers.Integral) or not 1 <= int(cores) <= _MOST_CORES:
        message = f"cores must be a whole number from 1 to {_MOST_CORES:,}."
        raise PamelaError(message, "Give the number of cores that the run had.")
    return int(cores)
