"""Replicated runs, and their result as users hold it."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pamelakit import markup
from pamelakit.errors import PamelaError
from pamelakit.language import syntax as ast
from pamelakit.language.arithmetic import Exact
from pamelakit.simulation import stations
from pamelakit.simulation.bytecode import Compiler
from pamelakit.simulation.engine import Run
from pamelakit.simulation.marks import MarkingCompiler
from pamelakit.simulation.streams import child_key

if TYPE_CHECKING:
    import pandas as pd

    from pamelakit.traces.trace import Trace

REPLICATIONS = 1_000_000
_CONFIDENCE = 0.95
_RESOURCES_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """`times` has each replication's run time in seconds, and `time` is their mean. `trace` is of the first."""

    times: NDArray[np.float64]
    notes: tuple[str, ...]
    _random: bool
    _tallies: dict[str, list[float]]  # servers, and for a mean run: visits, busy seconds, waiting seconds
    trace: "Trace | None" = None

    @property
    def time(self) -> float:
        return float(self.times.mean() if self._random else self.times[0])

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the mean. One random run rules nothing out."""
        if not self._random:
            return self.time, self.time
        if len(self.times) == 1:
            return 0.0, math.inf
        from scipy.special import stdtrit

        error = (
            stdtrit(len(self.times) - 1, (1 + _CONFIDENCE) / 2) * self.times.std(ddof=1) / math.sqrt(len(self.times))
        )
        return max(0.0, self.time - float(error)), self.time + float(error)

    @cached_property
    def resources(self) -> "pd.DataFrame":
        """For each resource used, in a mean run: `wait` is the seconds for one visit, and `total_wait` for all."""
        import pandas as pd

        servers, visits, busy, waited = np.array(list(self._tallies.values()), float).reshape(-1, 4).T
        columns = {"servers": servers, "visits": visits, "busy": busy, "utilisation": busy / servers / (self.time or 1)}
        columns |= {"wait": waited / visits, "total_wait": waited}
        return pd.DataFrame(columns, pd.Index(list(self._tallies), name="resource"))

    def _headline(self) -> str:
        if not self._random or len(self.times) == 1:
            return f"Simulated time {self.time:.6g} s"
        low, high = self.interval
        return (
            f"Simulated time {self.time:.6g} s (95% interval {low:.6g} to {high:.6g}, {len(self.times)} replications)"
        )

    def __repr__(self) -> str:
        return "\n".join([self._headline(), *(f"Note: {note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        table = self.resources.sort_values("utilisation", ascending=False, kind="stable")
        remarks = [*self.notes, *[f"The busiest of {len(table):,} resources:"] * (len(table) > _RESOURCES_SHOWN)]
        return (
            f"<p>{self._headline()}</p>"
            + markup.remarks(remarks)
            + (table.head(_RESOURCES_SHOWN).to_html(float_format="{:.4g}".format) if len(table) else "")
        )


def _whole(name: str, value: Any, least: int, most: float) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise PamelaError(f"{name} cannot be {value!r}.", f"Give a whole number from {least} to {most:,}.")
    return int(value)


def simulate(
    program: ast.Program,
    values: Mapping[str, Exact],
    seed: int,
    replications: int,
    max_steps: int,
    traced: Collection[str] | None = None,
) -> Simulation:
    """For a trace, `traced` names the program's own declarations, as against the machine's."""
    seed = _whole("seed", seed, 0, 2**64 - 1)
    replications = _whole("replications", replications, 1, REPLICATIONS)
    max_steps = _whole("max_steps", max_steps, 1, 10**18)
    code = Compiler(program, values).compile()
    times: list[float] = []
    tallies: dict[str, list[float]] = {}
    normal = negative = 0
    trace = None
    for replication in range(replications):
        if traced is None or replication:
            run = Run(code, child_key(seed, replication), max_steps)
        else:
            from pamelakit.simulation.tracer import Tracer  # pandas is slow to import

            tracer = Tracer()
            run = Run(MarkingCompiler(program, values, traced).compile(), child_key(seed, 0), max_steps, tracer)
            trace = tracer.trace(["This is the first replication of a random model."] * bool(run.draws))
        times.append(run.time)
        normal, negative = normal + run.normal_draws, negative + run.negative_normal_draws
        for station in run.stations.values():
            if isinstance(station, stations.Resource):
                tally = tallies.setdefault(station.name, [station.servers, 0, 0, 0])
                for column, amount in enumerate((station.visits, station.busy, station.waited), 1):
                    tally[column] += amount / (replications if run.draws else 1)
        if not run.draws:  # then every replication is the same
            times *= replications
            break
    notes = []
    if run.draws and replications == 1:
        notes.append("This is one run of a random model. Ask for more replications to get an interval.")
    if negative:
        notes.append(
            f"{negative:,} of {normal:,} normal draws were negative and counted as 0, which raises their mean."
        )
    frozen = np.array(times)
    frozen.flags.writeable = False
    return Simulation(frozen, tuple(notes), bool(run.draws), tallies, trace)
