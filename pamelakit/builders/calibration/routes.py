"""Decides whether a benchmark's two processes shared a node. Its output does not say, and its name often misleads.

docs/calibration.md gives the usual rules. These are the rarer ones:

- A ping-pong that seems to be between nodes is refused if its latency is under 1.5 µs, and it differs from a slower
  one by over 25% in both latency and bandwidth.
- Take two runs of `osu_bw` with no ping-pong to go by. If they differ by a factor of 1.8 and lie on either side of
  26 GB/s or of 3.2 GB/s, the faster was within a node. Any others that differ by over 25% are refused.
- A lone run of `osu_bw` above 26 GB/s is refused, since a node's memory and a fast network can both reach that.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from pamelakit.builders.calibration.file_names import hinted_local
from pamelakit.builders.calibration.notes import cite
from pamelakit.builders.calibration.options import stated_for
from pamelakit.builders.calibration.results import FASTEST_NETWORK, SEVERALFOLD, SLOWEST_NODE, Messages
from pamelakit.errors import PamelaError

_FASTEST_LINK = 26e9  # bytes a second, just above 200 Gb/s
_SLOWEST_COPY = 3.2e9  # just above 25 Gb/s. A node's memory is faster than this.
# These two are judgements.
_DISTINCT = 1.8  # the ratio of two latencies, or of two bandwidths, that one network would not show
_SCATTER = 1.25  # the most by which repeats on one route differ

ADVICE = (
    "Say where each file ran, with within_node='FILE' and between_nodes='FILE', or --within-node and --between-nodes. "
    "If one log holds both kinds of run, save them as two files."
)
_USUAL = "as is usual for this benchmark"


class _Guess(NamedTuple):
    """A route, and the end of a sentence that gives the reason for it."""

    local: bool
    reason: str


def in_words(curve: Messages) -> str:
    return "within a node" if curve.local else "between nodes"


def decide(curves: Sequence[Messages], stated: Mapping[str, bool]) -> list[Messages]:
    """Return the curves with `local` filled in. Those that show a latency come first, and decide the rest."""
    curves = _with_stated_routes(curves, stated)
    ping_pongs = [curve for curve in curves if curve.shows_latency]
    streams = [curve for curve in curves if not curve.shows_latency]

    slowest = max((curve.latency for curve in ping_pongs), default=0)
    for index, curve in enumerate(ping_pongs):
        if curve.local is None:
            ping_pongs[index] = _guessed(curve, _by_latency(curve, slowest))
    peaks = [curve.peak_bandwidth for curve in streams if curve.has_long_messages]
    for index, curve in enumerate(streams):
        if curve.local is None:
            streams[index] = _guessed(curve, _by_bandwidth(curve, ping_pongs, peaks))

    _refuse_unlike_ping_pongs(ping_pongs)
    _refuse_unlike_streams(ping_pongs + streams)
    return ping_pongs + streams


def _guessed(curve: Messages, guess: _Guess) -> Messages:
    return replace(curve, local=guess.local, guess=guess.reason)


def _with_stated_routes(curves: Sequence[Messages], stated: Mapping[str, bool]) -> list[Messages]:
    """Return the curves with the user's routes. What is said of a whole file cannot hold for one that shows both."""
    with_local = {curve.file for curve in curves if curve.local}
    with_both = {curve.file for curve in curves if curve.local is False} & with_local
    routed = []
    for curve in curves:
        local = stated_for(curve.file, stated)
        keeps_own_route = curve.rough or (curve.file in with_both and curve.local is not None)
        if local is not None and not keeps_own_route:
            curve = replace(curve, local=local)
        routed.append(curve)
    return routed


def _is_in_doubt(curve: Messages) -> bool:
    """Return whether its route was guessed, with no help from its file's name."""
    return bool(curve.guess) and hinted_local(curve.file) is None


def _refuse_unlike_ping_pongs(curves: Sequence[Messages]) -> None:
    """Refuse a quick ping-pong that differs from a slower one in both latency and bandwidth.

    Further switches add latency but keep the bandwidth, so such a run may have been within a node.
    """
    remote = [curve for curve in curves if not curve.local and not curve.rough and curve.has_long_messages]
    if not remote:
        return
    slowest = max(remote, key=lambda curve: curve.latency)
    for curve in remote:
        is_quick = curve.latency < SLOWEST_NODE and slowest.latency > _SCATTER * curve.latency
        ratio = curve.peak_bandwidth / slowest.peak_bandwidth
        differs = curve.sizes[-1] == slowest.sizes[-1] and not 1 / _SCATTER < ratio < _SCATTER
        if _is_in_doubt(curve) and is_quick and differs:
            raise PamelaError(
                f"The ping-pong of {curve.latency * 1e6:.2g} µs in {cite([curve.file])} is unlike that of "
                f"{slowest.latency * 1e6:.2g} µs, and does not show whether it ran on one node or two.",
                ADVICE,
            )


def _refuse_unlike_streams(curves: Sequence[Messages]) -> None:
    """Refuse a stream that would give a route's bandwidth, as its fastest, but may have taken the other route."""
    for local in (True, False):
        route = [curve for curve in curves if curve.local == local and curve.has_long_messages]
        if not route or not all(curve.streamed for curve in route):
            continue
        fastest = max(route, key=lambda curve: curve.peak_bandwidth)
        peers = [run for run in route if run.both_ways == fastest.both_ways and run.sizes[-1] >= fastest.sizes[-1]]
        lowest = min(run.peak_bandwidth for run in peers)
        if _is_in_doubt(fastest) and fastest.peak_bandwidth > _SCATTER * lowest:
            raise _unknown_route(_range_of_rates(lowest, fastest.peak_bandwidth), fastest)


def _by_latency(curve: Messages, slowest: float) -> _Guess:
    """Judge a ping-pong that has short messages. `slowest` is the highest latency of all such runs."""
    job = curve.job or 2
    per_node = curve.per_node or 1
    named_local = hinted_local(curve.file)
    if curve.latency < FASTEST_NETWORK:
        return _Guess(True, f"because their latency is under {FASTEST_NETWORK * 1e6:g} µs")
    # IMB's -map PxQ pairs ranks 0 and P, and is meant for Q nodes of P ranks. A small P cannot have filled a node.
    if curve.members and 2 * max(curve.members) >= per_node and not named_local:
        return _Guess(False, f"because -map paired ranks {curve.members[0]} and {curve.members[1]}")
    if job > 2 and per_node > 1:
        if curve.latency < SLOWEST_NODE or (job <= per_node and named_local is not False):
            return _Guess(True, "because they were between ranks 0 and 1 of a larger job")
        if not named_local:
            return _Guess(False, "judging by their latency, although ranks 0 and 1 usually share a node")
    if named_local:
        return _Guess(True, "judging by the file's name")
    if curve.latency < SLOWEST_NODE and named_local is None:
        if curve.latency * _DISTINCT < slowest:
            return _Guess(True, "because another ping-pong is far slower")
        if curve.peak_bandwidth > _FASTEST_LINK:
            return _Guess(True, "because they are faster than most networks")
    return _Guess(False, "judging by their latency")


def _by_bandwidth(curve: Messages, ping_pongs: Sequence[Messages], peaks: Sequence[float]) -> _Guess:
    """Judge a run that shows no latency. `peaks` has the rates of all such runs that have long messages."""
    named_local = hinted_local(curve.file)
    if named_local is not None:
        return _Guess(named_local, "judging by the file's name")
    if not curve.has_long_messages:
        return _Guess(False, _USUAL)
    peak = curve.peak_bandwidth
    if peers := [peer for peer in ping_pongs if peer.has_long_messages]:
        return _by_nearest_ping_pong(peak, peers)

    lowest = min(peaks)
    highest = max(peaks)
    if highest > _DISTINCT * lowest:
        # A node's memory may be slower than a fast network, so only an extreme rate shows which run is which.
        if lowest <= _FASTEST_LINK < highest or lowest <= _SLOWEST_COPY < highest:
            return _Guess(
                peak > math.sqrt(lowest * highest), "judging by how their bandwidth compares with another run's"
            )
        raise _unknown_route(_range_of_rates(lowest, highest), curve)
    if ping_pongs:
        return _Guess(all(peer.local for peer in ping_pongs), "like the ping-pong that was given with them")
    if peak > _FASTEST_LINK:
        raise _unknown_route(
            f"A rate of {peak / 1e9:.3g} GB/s may be that of a node's memory or of a fast network", curve
        )
    return _Guess(False, _USUAL)


def _by_nearest_ping_pong(peak: float, ping_pongs: Sequence[Messages]) -> _Guess:
    """Give a stream the route of the ping-pong nearest in bandwidth, unless even that is too far away."""
    nearest = min(ping_pongs, key=lambda peer: abs(math.log(peer.peak_bandwidth / peak)))
    # Many messages at once are never much slower than one at a time on the same route.
    if nearest.local and peak * _DISTINCT < nearest.peak_bandwidth:
        return _Guess(False, "because they are far slower than a ping-pong within a node")
    if not nearest.local and peak > SEVERALFOLD * nearest.peak_bandwidth:
        return _Guess(True, "because they are far faster than a ping-pong between nodes")
    return _Guess(bool(nearest.local), "like the ping-pong nearest in bandwidth")


def _range_of_rates(lowest: float, highest: float) -> str:
    return f"The bandwidths between two processes range from {lowest / 1e9:.3g} to {highest / 1e9:.3g} GB/s"


def _unknown_route(problem: str, curve: Messages) -> PamelaError:
    return PamelaError(f"{problem}, and {cite([curve.file])} does not show whether it ran on one node or two.", ADVICE)
