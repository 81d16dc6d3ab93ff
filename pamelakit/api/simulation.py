"""The Simulation that `Model.simulate` gives."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from pamelakit._util import markup
from pamelakit.notes import Notes, as_html, as_lines
from pamelakit.simulation.runs import Runs
from pamelakit.simulation.usage import station_name

if TYPE_CHECKING:
    import pandas as pd

    from pamelakit.api.trace import Trace

_CONFIDENCE = 0.95
_RESOURCES_SHOWN = 10


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """The result of simulating a model once or several times.

    Attributes
    ----------
    notes : tuple of Note
        Warnings about the result.
    """

    _runs: Runs
    notes: Notes

    @property
    def times(self) -> NDArray[np.float64]:
        """Each replication's run time, in seconds."""
        return self._runs.times

    @property
    def is_random(self) -> bool:
        """Whether any random value was drawn. If none was, every replication is the same."""
        return self._runs.is_random

    @property
    def time(self) -> float:
        """The mean run time, in seconds."""
        if self.is_random:
            return float(self.times.mean())
        return float(self.times[0])  # The mean of equal numbers may round to another.

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval of the mean. It is (0, inf) for a single run of a random model."""
        if not self.is_random:
            return self.time, self.time
        count = len(self.times)
        if count == 1:
            return 0.0, math.inf
        from scipy.special import stdtrit  # SciPy is slow to import

        quantile = stdtrit(count - 1, (1 + _CONFIDENCE) / 2)  # of Student's t distribution
        margin = float(quantile * self.times.std(ddof=1) / math.sqrt(count))
        return max(0.0, self.time - margin), self.time + margin

    @cached_property
    def trace(self) -> "Trace | None":
        """The first replication's trace, if `simulate` was called with `trace=True`."""
        if self._runs.events is None:
            return None
        from pamelakit.api.trace import Trace  # pandas is slow to import

        return Trace(self._runs.events)

    @cached_property
    def resources(self) -> "pd.DataFrame":
        """A row for each resource, averaged over the runs. `wait` is per visit, and `total_wait` covers all visits."""
        import pandas as pd

        makers, indices, servers, visits, busy, waited = self._runs.usage
        names = []
        for maker, index in zip(makers.tolist(), indices.tolist(), strict=True):
            resource = self._runs.makers[maker]
            names.append(station_name(resource, index[: len(resource.index)]))
        columns = {
            "servers": servers,
            "visits": visits,
            "busy": busy,
            "utilisation": busy / servers / (self.time or 1),
            "wait": waited / visits,
            "total_wait": waited,
        }
        return pd.DataFrame(columns, pd.Index(names, name="resource"))

    def __repr__(self) -> str:
        return "\n".join([headline(self), *as_lines(self.notes)])

    def _repr_html_(self) -> str:
        table = self.resources.sort_values("utilisation", ascending=False, kind="stable")
        shown = f"<p>{headline(self)}</p>" + as_html(self.notes)
        if len(table) > _RESOURCES_SHOWN:
            shown += markup.remarks([f"The busiest of {len(table):,} resources:"])
        if len(table):
            shown += table.head(_RESOURCES_SHOWN).to_html(float_format="{:.4g}".format)
        return shown


def headline(simulation: Simulation) -> str:
    """Return the first line of a simulation's displays: its time, and any interval."""
    text = f"Simulated time {simulation.time:.6g} s"
    if simulation.is_random and len(simulation.times) > 1:
        low, high = simulation.interval
        text += f" (95% interval {low:.6g} to {high:.6g}, {len(simulation.times)} replications)"
    return text
