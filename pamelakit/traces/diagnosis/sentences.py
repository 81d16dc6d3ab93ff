"""A diagnosis in plain words."""

from collections.abc import Iterator

import pandas as pd

from pamelakit.traces.calls import is_call
from pamelakit.traces.diagnosis.limits import Spot
from pamelakit.traces.log import Log
from pamelakit.traces.places import Places, quoted
from pamelakit.wording import percent

_SENTENCES = 3
_COMPARABLE = 0.1  # of the longest wait, for a location or a group to be named beside it
_POOR = 0.8  # POP's own mark for an efficiency that needs attention
_FACTORS = {"load_balance": "uneven work", "serialization": "waiting", "transfer": "time in communication"}


def summary(
    log: Log, findings: pd.DataFrame, blind_spots: list[Spot], efficiency: dict[str, float], least: float
) -> str:
    places, is_other = Places(log), findings["property"] == "other"
    found = list(_sentences(places, findings[~is_other], least))
    others = findings[is_other & (findings["share"] >= max(least, _COMPARABLE * max(findings["share"], default=0)))]
    unnamed = [f"{sentence} That fits no property." for sentence in _sentences(places, others, least)][:1]
    if found or blind_spots:
        largest = max(findings["time"][~is_other], default=0)
        first, later = ([str(spot) for spot in blind_spots if (spot.seconds > largest) == big] for big in (True, False))
        return "\n".join([*first, *found, *later, *unnamed])
    lines = [f"Nothing found: no wait state takes {percent(least) + ' of the run' if least else 'any time'}.", *unnamed]
    if efficiency["parallel"] < _POOR:
        chief = min(_FACTORS, key=efficiency.__getitem__)
        lines.append(f"But parallel efficiency is {percent(efficiency['parallel'])}, chiefly for {_FACTORS[chief]}.")
    return "\n".join(lines)


def _sentences(places: Places, findings: pd.DataFrame, least: float) -> Iterator[str]:
    disordered = findings[findings["property"] == "wrong_order"].groupby(["region", "within"])["time"].sum()
    groups = findings[findings["property"] != "wrong_order"].groupby(["property", "region", "within", "cause_region"])
    totals = groups["time"].sum().nlargest(_SENTENCES)
    for key in totals.index[totals >= _COMPARABLE * totals.max()]:
        (kind, region, within, cause), rows = key, groups.get_group(key)
        rows = rows[rows["time"] >= _COMPARABLE * rows["time"].max()]
        if key != totals.index[0] and rows["share"].max() < least:
            continue
        who, shares, several = places.of(rows["location"]), rows["share"], len(rows) > 1
        share = f"up to {percent(shares.max())}" if shares.min() < 0.8 * shares.max() else percent(shares.mean())
        culprits = rows["cause_location"][rows["settled"]]
        where = places.of(culprits) if 2 * len(culprits) > len(rows) else "one location after another"
        if kind == "idle_threads":
            does = f"{'are' if several else 'is'} idle {share} of the run"
        else:
            is_shared = len(set(findings["within"][(findings["region"] == region) & (findings["share"] >= least)])) > 1
            at = f"at {quoted(region)[1:-1]}" if is_call(region) else f"in {quoted(region)}"
            does = f"wait{'s' * (not several)} {share} of the run {at}" + f" in {quoted(within)}" * is_shared
        sentence = f"{who[0].upper()}{who[1:]} {does}, for {quoted(cause)} on {where}."
        if kind == "late_sender" and disordered.get((region, within), 0) > totals[key] / 2:
            sentence += " Meanwhile a message that was sent earlier lies ready."
        yield sentence
