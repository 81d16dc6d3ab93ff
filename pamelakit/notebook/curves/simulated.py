"""A panel's simulated points, which are worked out one at a time."""

import numpy as np

from pamelakit._util.markup import rounded
from pamelakit.api.simulation import Simulation
from pamelakit.errors import DeclinedError, PamelaError
from pamelakit.notebook.background.tasks import Check
from pamelakit.notebook.curves.panel_data import PanelData
from pamelakit.notebook.notes import ExplorerNote
from pamelakit.notebook.panels.x_axis import XAxis
from pamelakit.notes import Note
from pamelakit.plots.series import Spread

# These are judgements, which trade the wait for more points and narrower intervals.
REPLICATIONS = 5
STEPS_FOR_A_POINT = 20_000_000
_POINTS = 7
_ENOUGH_MEASURED = 4  # With this many measured points, only the ends of the axis are added to them.


class SimulatedPoints:
    """Simulations at a few points of an axis, for as far along it as is quick. `waiting` has the rows still to run."""

    def __init__(self, data: PanelData, baseline: float | None) -> None:
        self.data = data
        self.waiting = _rows_to_simulate(data.x_axis, baseline)
        self.notes: list[Note] = []
        self.problem: PamelaError | None = None
        self.was_stopped = False
        self._points: list[tuple[float, ...]] = []  # x, time, low and high

    @property
    def spread(self) -> Spread | None:
        """The points so far, or None if there are none and none will come."""
        if not self._points and not self.waiting:
            return None
        return Spread(*np.array(self._points).reshape(-1, 4).T)

    def stop(self) -> None:
        """Give up the points that are still to run."""
        if self.waiting:
            self.was_stopped = True
        self.waiting.clear()

    def run(self, row: int, check: Check) -> Simulation | PamelaError:
        """Simulate one point. This changes nothing, so it needs no lock."""
        try:
            model = self.data.target.model.bind(**self.data.curve.at(row))
            check()
            return model.simulate(replications=REPLICATIONS, max_steps=STEPS_FOR_A_POINT, progress=check)
        except PamelaError as error:
            return error

    def add(self, row: int, outcome: Simulation | PamelaError) -> None:
        """Keep the outcome of `run`. After a point that would take too long, no later one is tried."""
        x = self.data.x_axis.xs[row]
        self.waiting.remove(row)
        if isinstance(outcome, Simulation):
            if not self._points:  # The later points would repeat these notes with other figures.
                program = self.data.target.program
                shown_already = (*program.notes, *program.machine_notes)
                self.notes += [note for note in outcome.notes if note not in shown_already]
            self._points.append((x, outcome.time, *outcome.interval))
        elif isinstance(outcome, DeclinedError):
            where = f" from {self.data.x} = {rounded(x, 6)} on" if self.data.x else ""
            text = f"Not simulated{where}: it would take too long here. Run explorer.model.simulate() in a cell."
            self.notes.append(Note(ExplorerNote.NOT_SIMULATED, text))
            self.waiting.clear()
        elif not self.problem:
            self.problem = outcome


def _rows_to_simulate(axis: XAxis, baseline: float | None) -> list[int]:
    """Return measured points, some that are spread along the axis, and the baseline of speed-up, in rising order."""
    measured = np.zeros(1, int)
    if axis.measured:
        measured = np.searchsorted(axis.xs, axis.measured.x)
    count = _POINTS if len(measured) < _ENOUGH_MEASURED else 2
    spread_out = np.rint(np.linspace(0, len(axis.xs) - 1, count)).astype(int)
    stride = 1 + len(measured) // (2 * _POINTS)
    rows = np.concatenate([measured[::stride], spread_out, np.flatnonzero(axis.xs == baseline)])
    return [int(row) for row in np.unique(rows)]
