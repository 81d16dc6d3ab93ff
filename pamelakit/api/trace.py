"""The Trace that users hold."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

import pandas as pd

from pamelakit._util import markup
from pamelakit._util.paths import PathName, PathNames
from pamelakit._util.wording import counted, seconds
from pamelakit.api.diagnosis import Diagnosis
from pamelakit.errors import PamelaError
from pamelakit.notes import Notes, as_html, as_lines, ranked
from pamelakit.traces.events.table import EventTable
from pamelakit.traces.reading import read_events
from pamelakit.traces.retiming.compensation import compensated
from pamelakit.traces.retiming.notes import stated_duration
from pamelakit.traces.views import frames, profile

if TYPE_CHECKING:
    from pamelakit.api.model import Model
    from pamelakit.plots.types import Axes, Picture

_REGIONS_SHOWN = 6
_WIDEST_NAME = 80  # characters


# The methods import their analyses when they are called, so that reading a trace loads neither SciPy nor matplotlib.
@dataclass(frozen=True, eq=False, repr=False)
class Trace:
    """One run, measured or simulated, as tables. It comes from `read_trace`, `record` or `Model.simulate`.

    Times are seconds from the first event. A location is a thread, numbered from 0 in order of rank and then of thread.
    Each use of a table makes a new DataFrame.

    Attributes
    ----------
    events : EventTable
        The arrays that the tables are made from. Their layout may change between versions.
    raw : Trace or None
        The trace that this one was compensated or replayed from.
    """

    events: EventTable
    raw: "Trace | None" = None

    @cached_property
    def duration(self) -> float:
        """The time of the last event. After compensation or a replay, it is one value in `interval`."""
        return self.events.duration

    @property
    def interval(self) -> tuple[float, float]:
        """The least and the most that the duration may be, after compensation or a replay."""
        return self.events.interval or (self.duration, self.duration)

    @property
    def notes(self) -> Notes:
        """What was repaired, and what the trace cannot tell, with the most serious first."""
        return ranked(self.events.notes)

    @property
    def locations(self) -> pd.DataFrame:
        """A row for each thread, in order of rank."""
        return frames.locations(self.events)

    @property
    def regions(self) -> pd.DataFrame:
        """A row for each visit to a region, in order of location and of entry."""
        return frames.regions(self.events)

    @property
    def messages(self) -> pd.DataFrame:
        """A row for each message, in order of sender and of sending.

        The receive was `posted`, and the send `completed`, at those times.
        """
        return frames.messages(self.events)

    @property
    def collectives(self) -> pd.DataFrame:
        """A row for each member of each instance of a collective."""
        return frames.collectives(self.events)

    @property
    def locks(self) -> pd.DataFrame:
        """A row for each time that a lock was held."""
        return frames.locks(self.events)

    @property
    def links(self) -> pd.DataFrame:
        """Forks, joins, signals and flows: the `target` could not pass `end` before the `source` reached `start`."""
        return frames.links(self.events)

    def profile(self, by_location: bool = False) -> pd.DataFrame:
        """Sum up the time in each region.

        Parameters
        ----------
        by_location : bool, default False
            Whether to give a row for each location and region, in place of sums over the locations.

        Returns
        -------
        pandas.DataFrame
            Each `region`, its `calls`, and its `inclusive` and `exclusive` seconds. The most exclusive time is first.
        """
        return profile.by_region(self.events, by_location)

    def matrix(self, values: Literal["bytes", "messages"] = "bytes") -> pd.DataFrame:
        """Sum up the traffic between each pair of ranks.

        Parameters
        ----------
        values : {"bytes", "messages"}, default "bytes"
            What to count.

        Returns
        -------
        pandas.DataFrame
            What each row's rank sent to each column's. It is NaN where a size is not known.

        Raises
        ------
        PamelaError
            If `values` is something else, or the trace has more than 8,192 ranks.
        """
        return profile.by_pair(self.events, values)

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        kind: Literal["timeline", "profile", "matrix"] = "timeline",
        beside: "Trace | None" = None,
        start: float | None = None,
        end: float | None = None,
        locations: Iterable[int] | None = None,
    ) -> "Picture | Axes":
        """Draw the run's timeline, its profile or its traffic.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. They get this trace alone, unless `beside` is given.
        kind : {"timeline", "profile", "matrix"}, default "timeline"
            The picture to draw.
        beside : Trace, optional
            Another trace to draw on the same scale. By default a compensated or replayed trace is beside its raw one.
        start, end : float, optional
            The seconds that a timeline shows. By default it shows the whole run.
        locations : iterable of int, optional
            The locations that a timeline shows. By default it shows all.

        Returns
        -------
        matplotlib.figure.Figure or matplotlib.axes.Axes
            The new figure, or `ax` if it was given.

        Raises
        ------
        PamelaError
            If there is no such kind, time or location.
        """
        from pamelakit.plots.drawing import draw  # matplotlib is slow to import
        from pamelakit.traces.views.pictures import chart_of, titled

        if not isinstance(beside, Trace | None):
            message = f"`beside` takes a Trace, not {type(beside).__name__}."
            raise PamelaError(message, "For a simulation, pass its .trace.")
        other = beside
        if other is None and ax is None:
            other = self.raw
        panels = titled(self.events, other.events if other else None)
        return draw(chart_of(panels, kind, start, end, locations), ax)

    def compensate(self, overhead: float | Iterable[float] | Mapping[int, float] | None = None) -> "Trace":
        """Approximate the run as it would have been without tracing.

        Parameters
        ----------
        overhead : float, iterable of float or mapping of int to float, optional
            The seconds that each entry to a region or exit cost: one number, or one for each location. By default it
            is what the recorder measured.

        Returns
        -------
        Trace
            The retimed run. Its `raw` is the measured one, and its `interval` is the range of its duration.

        Raises
        ------
        PamelaError
            If no overhead is given or recorded, or one is not a number of seconds.

        Examples
        --------
        >>> model = pk.parse("process step = delay(1)  process main = seq (i = 1, 10) step")
        >>> trace = model.simulate(trace=True).trace
        >>> trace.duration, trace.compensate(overhead=0).duration
        (10.0, 10.0)
        """
        return Trace(compensated(self.events, overhead), self.raw or self)

    def diagnose(self, threshold: float = 0.01, *, start: float | None = None, end: float | None = None) -> Diagnosis:
        """Find who waits, where and for what, with the critical path and the efficiencies.

        Parameters
        ----------
        threshold : float, default 0.01
            The share of the run that some location must lose to a wait state for it to be reported.
        start, end : float, optional
            The seconds to diagnose. By default the whole run is diagnosed.

        Returns
        -------
        Diagnosis
            It prints as a few sentences, and holds the tables behind them.

        Raises
        ------
        PamelaError
            If `threshold` is not from 0 to 1, or the trace has no time from `start` to `end`.

        Examples
        --------
        >>> trace = pk.ats.imbalance_at_barrier(0.03, "peak").simulate().trace
        >>> trace.diagnose().summary
        'Ranks 0–2 wait 74% of the run at MPI_Barrier, for `work` on rank 3.'
        """
        from pamelakit.traces.diagnosis.analysis import diagnose

        return Diagnosis(diagnose(self.events, threshold, start, end))

    def replay(
        self,
        scale: "Mapping[str | tuple[str, int], float] | Mapping[str, float] | None" = None,
        machine: "Model | PathName | None" = None,
        *,
        ranks_per_node: int | None = None,
    ) -> "Trace":
        """Predict the run with some regions faster or slower, or on another network.

        Parameters
        ----------
        scale : mapping, optional
            The factor for each region's time. A key is a region's name, or a pair of a name and a location.
        machine : Model, str or path, optional
            A machine, or its name in the library, or its file. Messages and collectives then take its times.
        ranks_per_node : int, optional
            How many ranks each of that machine's nodes gets. By default they fill its cores.

        Returns
        -------
        Trace
            The changed run. Its `raw` is this trace, and its `interval` is the range of its duration.

        Raises
        ------
        PamelaError
            If the trace has no such region, a factor is negative or not a number, or the machine cannot be loaded or
            has no room for the ranks.

        Examples
        --------
        >>> model = pk.parse("process solve = delay(10)  process output = delay(7)  process main = solve || output")
        >>> model.simulate(trace=True).trace.replay(scale={"solve": 0.5}).duration
        7.0
        """
        from pamelakit.traces.retiming.replay import replayed

        network = None
        if machine is not None:
            from pamelakit.api.model import unwrapped
            from pamelakit.language.loading import machine_from
            from pamelakit.language.placement import checked_placement
            from pamelakit.prediction.networks import MachineNetwork

            ranks = int(self.events.ranks.max(initial=0)) + 1
            network = MachineNetwork(machine_from(unwrapped(machine)), ranks, checked_placement(ranks_per_node, 1))
        elif ranks_per_node is not None:
            raise PamelaError(
                "ranks_per_node needs a machine to place the ranks on.",
                "Pass machine= too, or leave out ranks_per_node.",
            )
        events = replayed(self.events, scale, network)
        if events is self.events:
            return self
        return Trace(events, self)

    def to_model(self) -> "Model":
        """Write the run as a model, with its repeats folded into loops.

        Returns
        -------
        Model
            It has a parameter `NAME_scale` for each main region. Simulate it, since its messages are channels. If
            work hid how long some transfers take, it also has `hidden_transfer`, which must be bound from 0 to 1.

        Raises
        ------
        PamelaError
            If the run takes no time, or repeats too little to fit in a model's text.

        Examples
        --------
        >>> model = pk.parse("process solve = delay(2)  process main = seq (i = 1, 5) solve")
        >>> written = model.simulate(trace=True).trace.to_model()
        >>> written.bind(solve_scale=0.5).simulate().time
        5.0
        """
        from pamelakit.api.model import Model
        from pamelakit.builders.from_trace.extraction import extract

        return Model(extract(self.events))

    def write(self, path: PathName) -> None:
        """Save the trace as Chrome trace JSON, which `read_trace` and Perfetto read.

        Parameters
        ----------
        path : str or path
            The file to write. It is compressed if its name ends in .gz.

        Raises
        ------
        PamelaError
            If the file cannot be written.
        """
        from pamelakit.traces.formats.chrome.writer import write

        write(self.events, path)

    def __repr__(self) -> str:
        return "\n".join([f"<{headline(self)}>", *as_lines(self.notes)])

    def _repr_html_(self) -> str:
        table = self.profile()
        cells = [
            [name[:_WIDEST_NAME], f"{calls:,}", seconds(inclusive), seconds(exclusive)]
            for name, calls, inclusive, exclusive in table.head(_REGIONS_SHOWN).itertuples(index=False)
        ]
        picture = markup.image(self.plot(), "timeline")
        return markup.text(headline(self)) + as_html(self.notes) + picture + markup.table(list(table.columns), cells)


def read_trace(path: PathNames, *, unit: str | None = None, decimal: str | None = None) -> Trace:
    """Read a tracer's files: OTF2, Chrome trace JSON, Paraver, CSV, or a recording of pamelakit's.

    Parameters
    ----------
    path : str, path, or iterable of these
        A file, a folder, or a list of files with one for each rank.
    unit : str, optional
        For CSV, the unit of the times that state none: "ns", "us", "ms", "s", "min" or "h".
    decimal : {".", ","}, optional
        For CSV, the decimal mark, where a number such as 1,234 could be read either way.

    Returns
    -------
    Trace
        The run, with its clocks repaired. Its `notes` say what was mended, and what it cannot tell.

    Raises
    ------
    PamelaError
        If a file cannot be read, is not a trace, or holds no events.

    Examples
    --------
    >>> pd.DataFrame({"rank": [0, 1], "region": "solve", "start": 0, "end": [2, 3]}).to_csv("run.csv", index=False)
    >>> pk.read_trace("run.csv").duration
    3.0
    """
    return Trace(read_events(path, unit=unit, decimal=decimal))


def headline(trace: Trace) -> str:
    """Return the first line of a trace's displays: its kind, its duration and its counts."""
    events = trace.events
    counts = [
        counted(len(events.locations), "location"),
        counted(len(events.regions.enter), "region"),
        counted(len(events.messages.sent), "message"),
    ]
    return f"{events.title} trace of {stated_duration(events)}: {', '.join(counts)}"
