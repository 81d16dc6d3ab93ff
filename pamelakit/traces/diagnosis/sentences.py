"""Puts a diagnosis into plain words."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pamelakit._util.wording import percent
from pamelakit.traces.diagnosis.blind_spots import BlindSpot
from pamelakit.traces.diagnosis.causes import NOTABLE_REGION
from pamelakit.traces.events import places
from pamelakit.traces.events.calls import is_call
from pamelakit.traces.events.places import SMALL_REGIONS, Places, quoted
from pamelakit.traces.events.table import EventTable

Costs = Callable[[pd.DataFrame], pd.DataFrame]  # from some findings to each culprit's part of their waiting

# These values are judgements of what is worth saying. They change no table.
_MOST_SENTENCES = 3
_MOST_CAUSES = 2  # in a sentence
_COMPARABLE = 0.1  # of the longest wait, for a location or a group to be named beside it
_ALIKE = 0.8  # of the largest figure, for others to be given as one with it
_ALL_OF_IT = 0.95  # of a sentence's waiting, for its cause to be named with no share
_SECOND_CAUSE = 0.15  # of a sentence's waiting, for a second cause to be named
_FEW_CULPRITS = 3  # More locations than this may be taking turns.
_SCATTERED = 0.25  # So may locations of which none causes this share.

_POOR_EFFICIENCY = 0.8  # This is POP's own mark for an efficiency that needs attention.
_LOSSES = {"load_balance": "uneven work", "serialization": "waiting", "transfer": "time in communication"}


class _Cause(NamedTuple):
    share: float
    words: str


def summary(
    events: EventTable,
    findings: pd.DataFrame,
    costs: Costs,
    blind_spots: list[BlindSpot],
    efficiency: dict[str, float],
    threshold: float,
) -> str:
    """Return a line for each large finding and each blind spot. A blind spot leads if it may hide the most."""
    if not len(findings) and not blind_spots:
        return _nothing_found(efficiency, threshold)
    largest = max(findings["time"], default=0)
    first = [str(spot) for spot in blind_spots if spot.seconds > largest]
    last = [str(spot) for spot in blind_spots if spot.seconds <= largest]
    return "\n".join([*first, *_sentences(events, findings, costs, threshold), *last])


def _nothing_found(efficiency: dict[str, float], threshold: float) -> str:
    amount = f"{percent(threshold)} of the run" if threshold else "any time"
    text = f"Nothing found: no wait state takes {amount}."
    if efficiency["parallel"] < _POOR_EFFICIENCY:
        lowest = min(_LOSSES, key=efficiency.__getitem__)
        text += f"\nBut parallel efficiency is {percent(efficiency['parallel'])}, mainly because of {_LOSSES[lowest]}."
    return text


def _sentences(events: EventTable, findings: pd.DataFrame, costs: Costs, threshold: float) -> Iterator[str]:
    """Yield a sentence for each of the largest groups of findings that differ only in their locations."""
    is_wrong_order = findings["property"] == "wrong_order"
    wrong_order = findings[is_wrong_order].groupby(["region", "within"])["time"].sum()
    groups = findings[~is_wrong_order].groupby(["property", "region", "within"])
    totals = groups["time"].sum().nlargest(_MOST_SENTENCES)
    for key in totals.index[totals >= _COMPARABLE * totals.max()]:
        kind, region, caller = key
        group = groups.get_group(key)
        group = group[group["time"] >= _COMPARABLE * group["time"].max()]
        if key != totals.index[0] and group["share"].max() < threshold:
            continue
        who = Places(events).of(group["location"])
        sentence = f"{who[0].upper()}{who[1:]} {_predicate(kind, region, group['share'])}"
        callers = findings["within"][(findings["region"] == region) & (findings["share"] >= threshold)]
        if kind != "idle_threads" and callers.nunique() > 1:
            sentence += f" in {quoted(caller)}"
        sentence += f"{_because(events, group, costs(group))}."
        if kind == "late_sender" and wrong_order.get((region, caller), 0) > totals[key] / 2:
            sentence += " A message that was sent earlier could have been received during that wait."
        yield sentence


def _predicate(kind: str, region: str, shares: "pd.Series[float]") -> str:
    """Return what the locations with these shares of the run do, as in "wait 74% of the run at MPI_Barrier"."""
    amount = percent(shares.mean())
    if shares.min() < _ALIKE * shares.max():
        amount = f"up to {percent(shares.max())}"
    if kind == "idle_threads":
        verb = "are" if len(shares) > 1 else "is"
        return f"{verb} idle {amount} of the run"
    verb = "wait" if len(shares) > 1 else "waits"
    if is_call(region):
        return f"{verb} {amount} of the run at {quoted(region)[1:-1]}"
    return f"{verb} {amount} of the run in {quoted(region)}"


def _because(events: EventTable, group: pd.DataFrame, costs: pd.DataFrame) -> str:
    """Name one or two causes of these findings, with their shares unless one caused it all."""
    shares = costs.assign(time=costs["time"] / group["time"].sum())
    causes = sorted(_chief_causes(events, group, shares), reverse=True)
    if not causes:
        return ""
    first, *others = causes
    if first.share >= _ALL_OF_IT:
        return f", for {first.words}"
    words = f", {percent(first.share)} of it for {first.words}"
    if others and others[0].share >= _SECOND_CAUSE:
        words += f" and {percent(others[0].share)} for {others[0].words}"
    return words


def _chief_causes(events: EventTable, group: pd.DataFrame, shares: pd.DataFrame) -> Iterator[_Cause]:
    """Yield the chief causes, which do not overlap. Locations are named together only if their shares are alike."""
    for _ in range(_MOST_CAUSES):
        by_location = shares.groupby("location")["time"].sum()
        if not len(by_location):
            return
        culprits = by_location.index[by_location >= _ALIKE * by_location.max()]
        where = Places(events).of(culprits)
        if _take_turns(group, by_location, culprits):
            culprits = by_location.index
            where = "one location after another"

        is_named = shares["location"].isin(culprits)
        by_label = shares[is_named].groupby("label")["time"].sum()
        label = SMALL_REGIONS
        if by_label.max() >= NOTABLE_REGION * by_label.sum():
            label = int(by_label.index.to_numpy()[by_label.argmax()])
            is_named &= shares["label"] == label
            if len(culprits) < len(by_location):
                parts = shares[is_named]
                where = Places(events).of(parts["location"][parts["time"] >= _COMPARABLE * parts["time"].max()])
        region = places.regions(events, np.array([label]))[0]
        yield _Cause(shares["time"][is_named].sum(), f"{quoted(region)} on {where}")
        shares = shares[~is_named]


def _take_turns(group: pd.DataFrame, by_location: "pd.Series[float]", culprits: "pd.Index[int]") -> bool:
    """Return whether the waiting locations mostly hold each other up, so that it would mislead to name any."""
    are_many = len(culprits) > min(_FEW_CULPRITS, max(len(group) / 2, 1))
    is_scattered = are_many or by_location.max() < _SCATTERED
    mostly_wait_too = culprits.isin(group["location"]).mean() > 0.5
    mostly_lack_one_cause = group["has_one_cause"].mean() <= 0.5
    return bool(is_scattered and mostly_wait_too and mostly_lack_one_cause and by_location.sum() >= _ALL_OF_IT)
