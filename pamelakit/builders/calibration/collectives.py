"""Fits the factors by which a machine's collectives differ from the textbook's.

A factor's name is that of its collective and then its part, as in "allreduce_network_long".
"""

from collections.abc import Mapping, Sequence

from pamelakit._util.wording import listed
from pamelakit.builders.calibration import template
from pamelakit.builders.calibration.notes import NoteCollector, cite
from pamelakit.builders.calibration.regression import Timings, fit
from pamelakit.builders.calibration.results import COLLECTIVES, Collective
from pamelakit.builders.calibration.values import Basis, ParameterValue, ParameterValues, rounded

# The widths of the priors, in natural logarithms, are judgements made with the named machines in view. A narrower one
# extrapolates more safely from few node counts, and a wider one follows an unusual machine better. Networks differ more
# than nodes do, in ways that a ping-pong does not show.
_PRIOR_WIDTHS = {"switch": 2.0, "congestion": 1.0, "node": 0.35, "network": 0.7}
_ROUTE_PRIOR_WIDTH = 3.0
_STARTING_SWITCHES = (
    128,
    2048,
    32768,
)  # bytes. The fit has a local optimum between each two sizes, so it tries several.
_LIKE_ALLREDUCE = ("barrier", "broadcast", "reduce")  # These are trees too.

CurvesByName = Mapping[str, Sequence[Collective]]


def by_name(curves: Sequence[Collective]) -> CurvesByName:
    """Return the curves of each collective that has any."""
    groups = {name: [curve for curve in curves if curve.name == name] for name in COLLECTIVES}
    return {name: group for name, group in groups.items() if group}


def _prior_widths(collective: str, figures: ParameterValues) -> dict[str, float]:
    """Return the collective's factors, each with the width of its prior."""
    return {factor: _PRIOR_WIDTHS[factor.split("_")[1]] for factor in figures if factor.startswith(f"{collective}_")}


def derive_routes(curves: CurvesByName, figures: ParameterValues, fixed: ParameterValues) -> ParameterValues:
    """Return the latencies and the bandwidth that no ping-pong gave, as those which make the collectives typical."""
    every_curve = [curve for group in curves.values() for curve in group]
    exercised = []
    if any((curve.per_node or 1) > 1 for curve in every_curve):
        exercised.append("local_latency")
    if any(curve.spans_nodes for curve in every_curve):
        exercised += ["latency", "bandwidth"]
    unknown = [name for name in exercised if figures[name].is_assumed and name not in fixed]
    if not unknown:
        return {}

    widths: dict[str, float] = {}
    for collective in curves:
        widths |= _prior_widths(collective, figures)
    widths |= dict.fromkeys(unknown, _ROUTE_PRIOR_WIDTH)
    fitted = fit([Timings.of(group) for group in curves.values()], figures, widths)
    origin = f"derived, roughly, from the collectives in {cite(curve.file for curve in every_curve)}"
    return {name: ParameterValue(fitted[name], origin, Basis.DERIVED) for name in unknown if name in fitted}


def factors_of(
    curves: CurvesByName, figures: ParameterValues, fixed: ParameterValues, notes: NoteCollector
) -> ParameterValues:
    """Return the factors of the collectives that were measured, and of those that can follow allreduce."""
    factors: ParameterValues = {}
    for name, group in curves.items():
        free = {factor: width for factor, width in _prior_widths(name, figures).items() if factor not in fixed}
        starts = [{f"{name}_switch": size} for size in _STARTING_SWITCHES]
        origin = f"fitted to {cite(curve.file for curve in group)}"
        for factor, value in fit([Timings.of(group)], figures, free, starts).items():
            factors[factor] = ParameterValue(value, origin)

    followers = []
    if "allreduce" in curves:
        followers = [name for name in _LIKE_ALLREDUCE if name not in curves]
    for name in followers:
        factors |= _following_allreduce(name, factors)
    if followers:
        notes.add(f"The following are derived from allreduce, not measured: {listed(followers)}.")
    if missing := [name for name in COLLECTIVES if name not in (*curves, *followers)]:
        notes.add(
            "The following are assumed to be typical, not measured, and may be wrong by a factor of 2 or more: "
            f"{listed(missing)}."
        )
    return factors


def _following_allreduce(collective: str, fitted: ParameterValues) -> ParameterValues:
    """Return the collective's factors, each as far from its typical value as allreduce's is from its own."""
    typical = template.defaults()
    factors = {}
    for factor in _prior_widths(collective, typical):
        model = "allreduce" + factor.removeprefix(collective)
        if model in fitted:
            value = typical[factor].value * fitted[model].value / typical[model].value
            factors[factor] = ParameterValue(rounded(value), f"derived from {model}", Basis.DERIVED)
    return factors
