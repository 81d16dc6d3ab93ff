"""Fits the cost of one message, within a node or between two."""

from collections.abc import Sequence

from pamelakit.builders.calibration.notes import NoteCollector, cite
from pamelakit.builders.calibration.regression import Timings, fit
from pamelakit.builders.calibration.results import LONG_MESSAGE, SHORT_MESSAGE, Messages, route_parameter
from pamelakit.builders.calibration.values import ParameterValue, ParameterValues, rounded

ROUTE_FIGURES = ("latency", "bandwidth", "handshake", "eager_limit")

# The widths of the priors, in natural logarithms, are judgements. A ping-pong shows its latency and its bandwidth
# directly, so their priors are all but flat.
_FLAT_PRIOR_WIDTH = 10.0
_PROTOCOL_PRIOR_WIDTH = 3.0
# The fit has a local optimum between each two sizes, so it starts from several limits.
_STARTING_EAGER_LIMITS = (512, 4096, 32768, 262144)


def best_of(curves: Sequence[Messages], notes: NoteCollector) -> list[Messages]:
    """Return those of one route's curves that are worth fitting.

    They are its ping-pongs, or HPCC's if there are no others. Streams are added if no ping-pong shows the bandwidth.
    """
    ping_pongs = [curve for curve in curves if not curve.streamed]
    least_rough = min((curve.roughness for curve in ping_pongs), default=0)
    chosen = [curve for curve in ping_pongs if curve.roughness == least_rough]
    if not any(curve.has_long_messages for curve in chosen):
        chosen += [curve for curve in curves if curve.streamed and curve.has_long_messages]
    for curve in curves:
        if curve.streamed and curve not in chosen:
            notes.ignore(
                "streaming bandwidths, because ping-pongs give the time of a single message better", curve.file
            )
    for curve in chosen:
        if curve.guess and curve.local:
            notes.add(
                f"Assumed that messages ran within one node, {curve.guess}. If not, give between_nodes.", curve.file
            )
        elif curve.guess:
            notes.add(f"Assumed that messages ran between nodes, {curve.guess}. If not, give within_node.", curve.file)
    return chosen


def figures_of(
    curves: Sequence[Messages], figures: ParameterValues, fixed: ParameterValues, notes: NoteCollector
) -> ParameterValues:
    """Return the figures that one route's curves settle."""
    found: ParameterValues = {}
    if streams := [curve for curve in curves if curve.streamed]:
        peak = rounded(max(curve.peak_bandwidth for curve in streams))
        origin = f"from the peak in {cite(curve.file for curve in streams)}"
        found[route_parameter("bandwidth", streams[0].local)] = ParameterValue(peak, origin)
    if ping_pongs := [curve for curve in curves if not curve.streamed]:
        found |= _fitted_to_ping_pongs(ping_pongs, figures | found | fixed, fixed, notes)
    return found


def _fitted_to_ping_pongs(
    curves: Sequence[Messages], figures: ParameterValues, fixed: ParameterValues, notes: NoteCollector
) -> ParameterValues:
    """Fit as many of the route's figures as the sizes of the messages can show."""
    latency, bandwidth, handshake, eager_limit = (route_parameter(name, curves[0].local) for name in ROUTE_FIGURES)
    files = [curve.file for curve in curves]
    sizes = {size for curve in curves for size in curve.sizes}

    # A latency or a bandwidth that the user gave is fitted too, and replaces the result afterwards. Held fixed, it
    # would leave the handshake to make up any difference from the curves.
    widths = {}
    if min(sizes) <= SHORT_MESSAGE:
        widths[latency] = _FLAT_PRIOR_WIDTH
    else:
        notes.add(f"No message under {min(sizes):,} bytes was timed, so the time of shorter ones is a guess.", *files)
    if max(sizes) >= LONG_MESSAGE:
        widths[bandwidth] = _FLAT_PRIOR_WIDTH
    if len(sizes) > len(ROUTE_FIGURES):
        widths |= {name: _PROTOCOL_PRIOR_WIDTH for name in (handshake, eager_limit) if name not in fixed}
    elif curves[0].rough:
        notes.add(
            f"HPCC times only two sizes, so {handshake} and {eager_limit}, which affect the sizes in between, are "
            "assumed.",
            about=[handshake, eager_limit],
        )

    least_latency = min(curve.latency for curve in curves)
    starts = [{eager_limit: size, latency: least_latency} for size in _STARTING_EAGER_LIMITS]
    fitted = fit([Timings.of(curves)], figures, widths, starts)
    return {name: ParameterValue(value, f"fitted to {cite(files)}") for name, value in fitted.items()}
