"""Works out a diagnosis from a trace: it runs each analysis, and makes the tables."""

import math
from dataclasses import dataclass, replace
from numbers import Real

import numpy as np
import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.notes import Notes, ranked
from pamelakit.traces.diagnosis import efficiency, sentences
from pamelakit.traces.diagnosis.blind_spots import blind_spots
from pamelakit.traces.diagnosis.causes import Causes
from pamelakit.traces.diagnosis.distortions import distortions, start_up_time
from pamelakit.traces.diagnosis.waits import Property, Waits, wait_states
from pamelakit.traces.events import places
from pamelakit.traces.events.arrays import combined
from pamelakit.traces.events.table import NONE, Array, EventTable, rows
from pamelakit.traces.losses import missing_ranks
from pamelakit.traces.retiming.activity import TeamVisits, names_of
from pamelakit.traces.retiming.dependencies import presumed
from pamelakit.traces.retiming.graph import Graph
from pamelakit.traces.retiming.paths import Paths
from pamelakit.traces.retiming.polling import Polls

_PROPERTY_NAMES = np.array([kind.name.lower() for kind in Property], object)
# The share of a finding's waiting that one location must cause to be named. It is a judgement: well over half, so
# that two locations which take turns are not told apart by chance.
_CLEAR_MAJORITY = 0.6


@dataclass(frozen=True, eq=False)
class Analysis:
    """The diagnosis of the seconds from `start` to `end` of a trace. docs/diagnosis.md describes the tables."""

    events: EventTable
    start: float
    end: float
    summary: str
    complete: bool
    lacks_ranks: bool
    notes: Notes
    findings: pd.DataFrame
    causes: pd.DataFrame
    waits: pd.DataFrame
    efficiency: dict[str, float]
    useful: Array  # the useful seconds of each location that works
    critical_path: pd.DataFrame
    path: Array  # a row for each event on the critical path, with its time and its location


@dataclass(frozen=True)
class _Window:
    start: float
    end: float

    @property
    def length(self) -> float:
        return self.end - self.start

    def clipped(self, times: Array) -> Array:
        """Return the times from the window's start. Those outside it move to its nearer end."""
        inside: Array = np.clip(times, self.start, self.end) - self.start
        return inside

    def clipped_waits(self, waits: Waits) -> Waits:
        """Return the parts of the waits that lie in the window."""
        end = self.clipped(waits.end)
        waits = waits._replace(end=end, time=end - self.clipped(waits.end - waits.time))
        return rows(waits, waits.time > 0)


def diagnose(whole: EventTable, threshold: float, start: float | None, end: float | None) -> Analysis:
    """Diagnose a window of a trace. A property counts if some location loses `threshold` of the window to it."""
    if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise PamelaError(f"The threshold cannot be {threshold!r}.", "Give a share of the run, such as 0.01.")
    window = _checked_window(whole, start, end)

    # Who waits for whom is settled on the whole run, since events outside the window would all tie.
    polls = Polls(whole)
    edges = presumed(polls.events)
    teams = TeamVisits.of(polls.events)
    graph = Graph(polls.events, edges)
    whole_paths = Paths(polls.events, edges, graph.cyclic, teams)

    events = replace(polls.events, time=window.clipped(polls.events.time))
    paths = whole_paths.measured_in(events)
    work = efficiency.work(events, paths)
    useful = efficiency.useful_times(events, work)
    workers = efficiency.workers(events, useful, teams)

    waits = wait_states(polls.events, edges, paths, teams, workers)
    if window.length < whole.duration:
        waits = window.clipped_waits(waits)
        edges = edges._replace(hubs=window.clipped(edges.hubs))
        graph = Graph(events, edges)
    least = float(threshold) * (window.length - start_up_time(events))
    waits = _of_notable_properties(waits, least)
    region, caller = _regions_of_waits(paths, waits)
    causes = Causes(whole_paths, waits)
    findings, finding_of_wait = _findings(events, causes, waits, region, caller)

    def costs(some_findings: pd.DataFrame) -> pd.DataFrame:
        return causes.costs(np.where(np.isin(finding_of_wait, some_findings.index), waits.time, 0))

    spots = list(blind_spots(events, edges, teams, useful, workers, least))
    ideal = math.nan if spots else efficiency.ideal_duration(graph, edges, work)
    efficiencies = efficiency.efficiencies(useful[workers], window.length, ideal)
    if events.cpu_time:  # These depend on the network's time, which was not measured.
        efficiencies |= dict.fromkeys(("parallel", "communication", "transfer"), math.nan)
    if any(spot.hides_work for spot in spots):
        efficiencies = dict.fromkeys(efficiencies, math.nan)

    path = paths.critical()
    return Analysis(
        events=whole,
        start=window.start,
        end=window.end,
        summary=sentences.summary(events, findings, costs, spots, efficiencies, float(threshold)),
        complete=not spots,
        lacks_ranks=bool(missing_ranks(whole)),
        notes=ranked([*distortions(events, window.start), *polls.notes(least), *whole.notes]),
        findings=findings.drop(columns="has_one_cause").reset_index(drop=True),
        causes=_table_of_causes(events, costs(findings[findings["property"] != "wrong_order"])),
        waits=_table_of_waits(events, waits, region, window.start),
        efficiency=efficiencies,
        useful=useful[workers],
        critical_path=_table_of_path(paths, path, workers),
        path=np.column_stack([events.time[path] + window.start, events.location[path]]),
    )


def _checked_window(events: EventTable, start: float | None, end: float | None) -> _Window:
    """Return the part of the run from `start` to `end`, or refuse them if it has none."""
    duration = events.duration
    if start is None and end is None:
        return _Window(0.0, duration)
    if start is None:
        start = 0
    if end is None:
        end = duration
    if not all(isinstance(time, Real) for time in (start, end)) or not max(start, 0) < min(end, duration):
        raise PamelaError(f"The trace has no time from {start} to {end}.", f"It lasts from 0 to {duration:.6g} s.")
    return _Window(max(float(start), 0.0), min(float(end), duration))


def _of_notable_properties(waits: Waits, least: float) -> Waits:
    """Return all waits of the properties to which some location loses at least `least` seconds."""
    worst = pd.Series(waits.time).groupby([waits.property, waits.location]).sum().groupby(level=0).max()
    return rows(waits, np.isin(waits.property, worst.index[worst >= least]))


def _regions_of_waits(paths: Paths, waits: Waits) -> tuple[Array, Array]:
    """Return the label of each wait's region, and that of its caller if it is a call or else its own again."""
    events = paths.events
    unmarked = paths.label.take(waits.since + 1, mode="clip")
    region = np.where(waits.region == NONE, unmarked, names_of(events, waits.region))
    around = paths.label[np.append(events.regions.enter, 0)[waits.region]]
    caller = np.where(events.calls[waits.region], around, region)
    labels = np.maximum([region, caller], NONE)  # A late start counts as no region here.
    labels[:, waits.property == Property.IDLE_THREADS] = places.SERIAL
    return labels[0], labels[1]


def _findings(
    events: EventTable, causes: Causes, waits: Waits, region: Array, caller: Array
) -> tuple[pd.DataFrame, Array]:
    """Group the waits into findings. Return those, and each wait's number in their index."""
    key = combined(waits.property, waits.location, region, caller)
    _, first, finding = np.unique(key, return_index=True, return_inverse=True)
    time = np.bincount(finding, waits.time)
    cause_location, cause_label, cause_share = causes.chief(finding, waits.time)
    cause_region = places.regions(events, cause_label)
    has_one_cause = cause_share >= _CLEAR_MAJORITY

    named = places.Places(events)
    phrases = []
    for name, location, is_alone in zip(cause_region, cause_location, has_one_cause, strict=True):
        where = named.of([location]) if is_alone else "several locations"
        phrases.append(f"{name} on {where}")
    table = pd.DataFrame(
        {
            "property": pd.array(_PROPERTY_NAMES[waits.property[first]], "str"),
            "location": waits.location[first].astype(np.int64),
            "region": places.regions(events, region[first]),
            "time": time,
            "cause": pd.array(phrases, "str"),
            "share": time / (events.duration or 1),
            "count": np.bincount(finding),
            "within": places.regions(events, caller[first]),
            "cause_region": cause_region,
            "cause_location": cause_location.astype(np.int64),
            "has_one_cause": has_one_cause,
        }
    )
    return table.sort_values("time", ascending=False, kind="stable"), finding


def _table_of_causes(events: EventTable, costs: pd.DataFrame) -> pd.DataFrame:
    """Return the costs with the names of their regions, and their shares of all waiting."""
    columns = {
        "region": places.regions(events, costs["label"].to_numpy()),
        "location": costs["location"].to_numpy(np.int64),
        "time": costs["time"].to_numpy(),
        "share": (costs["time"] / costs["time"].sum()).to_numpy(),
        "direct": costs["direct"].to_numpy(),
    }
    return pd.DataFrame(columns)


def _table_of_waits(events: EventTable, waits: Waits, region: Array, offset: float) -> pd.DataFrame:
    """Return the waits by location and time. `offset` is where their times start in the trace."""
    order = np.lexsort((waits.end, waits.location))
    waits = rows(waits, order)
    columns = {
        "property": pd.Categorical.from_codes(waits.property, pd.Index(_PROPERTY_NAMES, dtype="str")),
        "location": waits.location.astype(np.int64),
        "region": places.regions(events, region[order]),
        "start": waits.end - waits.time + offset,
        "end": waits.end + offset,
        "waited_for": events.location[waits.until].astype(np.int64),
    }
    return pd.DataFrame(columns)


def _table_of_path(paths: Paths, path: Array, workers: Array) -> pd.DataFrame:
    """Return each region's time on the path.

    Its `imbalance` is the part of that beyond what a location spends there on average, without its waiting.
    """
    events = paths.events
    path = path[paths.own[path] > 0]
    spent = pd.Series(paths.own[path]).groupby([paths.label[path], events.location[path]]).sum()
    time = spent.groupby(level=0).sum().sort_values(ascending=False, kind="stable")
    largest_part = spent.groupby(level=0).idxmax()[time.index]
    average = pd.Series(paths.own).groupby(paths.label).sum()[time.index] / max(1, workers.sum())
    columns = {
        "region": places.regions(events, time.index.to_numpy(int)),
        "time": time.to_numpy(),
        "share": time.to_numpy() / (events.duration or 1),
        "location": np.array([location for _, location in largest_part], np.int64),
        "imbalance": (time - average).clip(lower=0).to_numpy(),
    }
    return pd.DataFrame(columns)
