"""What speed-up, efficiency and cost need beyond the times: how the work grows, and how many nodes a run takes."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from pamelakit.errors import PamelaError
from pamelakit.fitting import column_names, ranks
from pamelakit.fitting.decisions.note_kinds import DecisionNote
from pamelakit.fitting.decisions.sizes import (
    Columns,
    followers,
    measured_values,
    positive_number,
    setting_of,
    whole_if_possible,
)
from pamelakit.fitting.decisions.times import comparable_runs
from pamelakit.fitting.lurking import codes
from pamelakit.fitting.machine_fit import MachineFit
from pamelakit.language import syntax as ast
from pamelakit.language import trees
from pamelakit.language.evaluation import Evaluator, NoValueError
from pamelakit.language.faults import UndefinedError
from pamelakit.language.placement import CORES
from pamelakit.notes import Note
from pamelakit.prediction.engines import formulas_if_any
from pamelakit.prediction.points import Array, Points, Values

STRONG = "strong"  # The problem is the same at every size.
WEAK = "weak"  # The work grows in step with the processors.
SCALED = "scaled"  # The work changes in some other way.
SECONDS_IN_AN_HOUR = 3600

# These are judgements.
# Work that grows as x to a power in this range is weak scaling. It allows for N log N and for rounded sizes.
LEAST_WEAK_POWER = 0.85
GREATEST_WEAK_POWER = 1.2
CLEAR_FALL = 0.8  # A measured time below this share of the first is taken to be more than noise.
_FALLING_SLOPE = -0.15  # of log time against log x, which shows a fall over a narrow range of sizes
_FALL_IN_A_MODEL = 0.95  # A model has no noise, so a smaller fall counts. So it does if it is steady.
_ANY_FALL = 0.999
_STEADY_POWER = 0.05  # Work that goes as x to a smaller power than this is fixed, but for rounded sizes.
PROBES = np.array([4.0, 8.0, 16.0])  # times the largest size, where the leading term of the work prevails


class Work(NamedTuple):
    """The kind of scaling, and the work at each point in arbitrary units."""

    scaling: str
    amounts: Array


def require_scaling(scaling: object) -> None:
    """Refuse an argument `scaling` that is not None, "strong" or "weak"."""
    if not isinstance(scaling, str | None) or scaling not in (None, STRONG, WEAK):
        raise PamelaError(f"There is no scaling {scaling!r}.", "Use 'strong' or 'weak', or leave it out.")


def work_at(
    fit: MachineFit, points: Columns, x: str, stated: str | None, of_the_runs: str | None, notes: list[Note]
) -> Work:
    """Return how the work grows along the points.

    The user may have `stated` that for these points, or for the model with its other parameters fixed (`of_the_runs`).
    """
    along = processors_at(points, x)
    if stated == STRONG:
        return Work(STRONG, np.ones(len(along)))
    if stated == WEAK:
        return Work(WEAK, along)

    amounts = np.ones(len(along))
    if (of_the_runs or _scaling_at_fixed_sizes(fit, points, x, notes)) == WEAK:
        amounts = along
    for name, column in points.items():
        is_a_size = fit.unfitted.declares_parameter(name) and not column_names.names_hardware(name)
        if name != x and is_a_size and len(set(column)) > 1:
            amounts = amounts * (column / column.max()) ** _power_in_work(fit, points, x, name)
    if not (amounts > 0).all():
        raise _unknown_scaling(x)
    if along.min() == along.max():
        return Work(STRONG, amounts)

    power = np.polyfit(np.log(along), np.log(amounts), 1)[0]
    if abs(power) < _STEADY_POWER and amounts.min() > CLEAR_FALL * amounts.max():
        return Work(STRONG, np.ones(len(along)))
    shares = amounts / along**power
    if LEAST_WEAK_POWER <= power <= GREATEST_WEAK_POWER and shares.min() > CLEAR_FALL * shares.max():
        return Work(WEAK, along)
    return Work(SCALED, amounts)


def _unknown_scaling(x: str) -> PamelaError:
    message = f"Neither the runs nor the model show whether the problem grows with {x}, and efficiency depends on that."
    return PamelaError(message, "Pass scaling='strong' if it stays the same, or scaling='weak' if it grows in step.")


def _scaling_at_fixed_sizes(fit: MachineFit, points: Columns, x: str, notes: list[Note]) -> str:
    """Return STRONG if the processors share a fixed amount of work, and WEAK if each brings its own."""
    if _measured_times_fall(fit, x) or _trades_ranks_for_threads(fit, x):
        return STRONG
    doublings = math.ceil(math.log2(max(points[x].max(), 2)))
    probe = {name: column[0] for name, column in points.items()} | {x: 2.0 ** np.arange(doublings + 1)}
    if fit.heading:  # A discovered model knows only what the runs show.
        if len(fit.observed.varying) > 1 and _falls(_rough_times(fit, probe), CLEAR_FALL):
            return STRONG
        text = (
            f"The times do not fall with {x}, so weak scaling is assumed. If all the runs solved the same "
            "problem, pass scaling='strong'."
        )
        notes.append(Note(DecisionNote.ASSUMED_WEAK, text))
        return WEAK
    if _falls(_rough_times(fit, probe), _FALL_IN_A_MODEL):
        return STRONG
    # A term that divides the work may have been fitted at 0, in a program that does not scale.
    for values in (fit.values, *fit.rivals):
        if _falls(_rough_times(fit, {**values, **probe}), _ANY_FALL):
            raise _unknown_scaling(x)
    return WEAK


def _trades_ranks_for_threads(fit: MachineFit, x: str) -> bool:
    """Tell whether the runs only split one number of processors in different ways. Their problem is then the same."""
    settings = fit.observed.settings
    return x in fit.observed.varying and len(set(processors_at(settings, x))) == 1


def _measured_times_fall(fit: MachineFit, x: str) -> bool:
    """Tell whether more processors clearly shorten the longest series of runs in which nothing else changes."""
    if not len(fit.observed.time):
        return False
    along = measured_values(fit, x).astype(float)
    runs = pd.DataFrame({**fit.observed.settings, x: along})
    series = codes(runs, [name for name in fit.observed.varying if name != x])
    (rows,) = np.nonzero((series == np.bincount(series).argmax()) & (along > 0))
    if len(rows) < 2:
        return False
    rows = rows[np.argsort(along[rows])]
    times = fit.observed.time[rows]
    slope = np.polyfit(np.log(along[rows]), np.log(times), 1)[0]
    # Noise seldom makes every run faster than the last, and weak scaling never does.
    falls_steadily = len(times) > 2 and (np.diff(times) < 0).all() and _falls(times, _FALL_IN_A_MODEL)
    return _falls(times, CLEAR_FALL) or bool(slope < _FALLING_SLOPE or falls_steadily)


def _falls(times: Array, share: float) -> bool:
    known = times[times > 0]
    return bool(len(known) and known.min() < share * known[0])


def _rough_times(fit: MachineFit, values: Values) -> Array:
    """Return the bound, which is cheap and shows the trend. A model that has none is simulated."""
    formulas = formulas_if_any(fit.unfitted)
    if formulas is None:
        return fit.predict(values, progress=False).time
    return Points.of({**fit.values, **values}).evaluate_or_nan(formulas.time)


def _power_in_work(fit: MachineFit, points: Columns, x: str, name: str) -> float:
    """Return the power of a problem size in the model's time on the fewest processors, to the nearest half."""
    probe = {other: column[0] for other, column in points.items()}
    probe |= {x: points[x].min(), name: points[name].max() * PROBES}
    added = np.diff(_rough_times(fit, probe))
    if np.isnan(added).any():
        raise _unknown_scaling(x)
    return power_of_size(added)


def power_of_size(added: Array) -> float:
    """Return a size's power in the time, to the nearest half, from the times that two doublings of it add.

    It is 0 unless both doublings add time.
    """
    if not (added > 0).all():
        return 0
    # The times that two doublings add are in the ratio 2 ** power, whatever constant comes on top.
    return max(0, round(2 * math.log2(added[1] / added[0])) / 2)


def processors_at(points: Columns, x: str) -> Array:
    """Return the processors that share the work. Where ranks and threads are both given, they are the product."""
    counts = points[x].astype(float)
    partner = _partner_of(points, x)
    if partner is None:
        return counts
    return np.asarray(counts * points[partner])


def _partner_of(points: Columns, x: str) -> str | None:
    """Return the threads' parameter if x counts ranks, and the ranks' if x counts threads."""
    processes = [name for name in points if name in ("P", "p") or column_names.matches(column_names.RANKS, name)]
    threads = [name for name in points if column_names.matches(column_names.THREADS, name)]
    if threads and x in processes:
        return threads[0]
    if processes and x in threads:
        return processes[0]
    return None


def nodes_at(fit: MachineFit, points: Columns, x: str, per_node: object, notes: list[Note]) -> Array:
    """Return the nodes that each run fills, with any fraction, or NaN if nothing says how many of x a node holds."""
    partner = _partner_of(points, x)
    if per_node is not None:
        size = positive_number("per_node", per_node, f"Give how many of {x} fit on a node.")
        if column_names.matches(column_names.THREADS, x):
            return processors_at(points, x) / size
        if partner and len(set(points[partner])) > 1:
            message = f"How many of {x} fit on a node depends on {partner}, which has several values."
            raise PamelaError(message, f"Make a plan for each value of {partner}.")
        return points[x] / size
    if column_names.matches(column_names.NODES, x):
        return points[x]
    on_the_machine = _nodes_on_the_machine(fit, points, x)
    if on_the_machine is not None and _runs_agree_with_the_machine(fit, points, x):
        return on_the_machine
    as_in_the_runs = _nodes_as_in_the_runs(fit, points, x)
    if not np.isnan(as_in_the_runs).any():
        return as_in_the_runs
    if on_the_machine is not None:
        return np.where(np.isnan(as_in_the_runs), on_the_machine, as_in_the_runs)

    may_be_nodes = ranks.process_parameter(fit.unfitted) is None and fit.observed.nodes is None and partner is None
    if x in ("P", "p") and may_be_nodes:
        text = f"{x} is assumed to count nodes. If it counts ranks, give per_node to get the right cost."
        notes.append(Note(DecisionNote.ASSUMED_NODES, text))
        return points[x]
    text = f"Nodes and their cost are unknown. To get them, give per_node: how many of {x} fit on a node."
    notes.append(Note(DecisionNote.UNKNOWN_NODES, text))
    return as_in_the_runs


def _nodes_on_the_machine(fit: MachineFit, points: Columns, x: str) -> Array | None:
    """Return the nodes by the model's placement or its machine, or None if neither gives a node's size."""
    placement = fit.unfitted.placement
    if placement.ranks_per_node:
        return points[x] / placement.ranks_per_node
    for name, cores_for_each in (("ranks_per_node", 1), (CORES, placement.threads)):
        figures = _figure_of_the_model(fit, name, points, x)
        if figures is not None:
            return np.asarray(points[x] / np.maximum(figures // cores_for_each, 1))
    return None


def _runs_agree_with_the_machine(fit: MachineFit, points: Columns, x: str) -> bool:
    """Tell whether the runs took as many nodes as the model gives them, or do not say."""
    if fit.observed.nodes is None:
        return True
    nodes = _nodes_on_the_machine(fit, {name: measured_values(fit, name) for name in points}, x)
    return nodes is not None and np.array_equal(whole_nodes(nodes), fit.observed.nodes)


def _nodes_as_in_the_runs(fit: MachineFit, points: Columns, x: str) -> Array:
    """Return the nodes, filled as the runs filled theirs, or NaN where no run tells.

    If no one size of node explains all the runs, each point follows the next larger run, or else the largest.
    """
    nodes = np.full(len(points[x]), np.nan)
    used = fit.observed.nodes
    if used is None:
        return nodes
    along = measured_values(fit, x)
    # Only the counts of hardware decide how full a node is. More nodes than processors are those of a mesh.
    irrelevant = [x, *followers(fit, x), *(name for name in points if not column_names.names_hardware(name))]
    is_plausible = used <= processors_at({name: measured_values(fit, name) for name in points}, x)
    for row, size in enumerate(points[x]):
        (runs,) = np.nonzero(comparable_runs(fit, points, row, but=irrelevant) & is_plausible)
        runs = runs[np.argsort(along[runs])]
        # Runs that all fit on one node do not show where it ends.
        if not len(runs) or (used[runs].max() == 1 and size > along[runs].max()):
            continue
        fullest = (along[runs] / used[runs]).max()
        if np.array_equal(whole_nodes(along[runs] / fullest), used[runs]):
            nodes[row] = size / fullest
        else:
            run = runs[min(np.searchsorted(along[runs], size), len(runs) - 1)]
            nodes[row] = size * used[run] / along[run]
    return nodes


def _figure_of_the_model(fit: MachineFit, name: str, points: Columns, x: str) -> Array | None:
    """Return a parameter or a constant at each point, or None if the model has none of that name with a value."""
    tree = fit.unfitted.tree
    declared = tree.get(name)
    if not isinstance(declared, ast.Parameter | ast.Numeric) or (
        isinstance(declared, ast.Numeric) and declared.formals
    ):
        return None
    settings = {other: setting_of(fit, other) for other in fit.unfitted.parameters}
    figures = []
    for row in range(len(points[x])):
        at = settings | {other: float(column[row]) for other, column in points.items()}
        known = {other: value for other, value in at.items() if value is not None}
        try:
            figures.append(float(Evaluator(tree, known).value(trees.call(name))))
        except (NoValueError, UndefinedError):
            return None
    return np.array(figures)


def whole_nodes(nodes: Array) -> Array:
    """Return the nodes that are paid for, since one that is partly used counts in full."""
    return whole_if_possible(np.ceil(np.round(nodes, 9)))
