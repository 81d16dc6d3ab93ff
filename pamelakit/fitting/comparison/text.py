"""A comparison in sentences, and as tables of text."""

import math

import pandas as pd

from pamelakit._util import markup
from pamelakit._util.wording import counted, duration, figure, percent
from pamelakit.fitting.comparison.compare import FASTER, SLOWER, UNDECIDED, Findings, Scaling
from pamelakit.fitting.comparison.sides import MEASURES_IN_SECONDS
from pamelakit.traces.events.places import quoted

_MOST_NAMED = 3  # sizes or regions in one sentence
_ROWS_SHOWN = 24


def signed(change: float) -> str:
    """Return a relative change such as "+4.1%", or as a factor if it is large."""
    if change >= 9:
        return f"×{markup.rounded(1 + change)}"
    return f"{100 * change:+z.1f}%"


def _with_interval(change: float, low: float, high: float) -> str:
    if math.isnan(low):
        return signed(change)
    return f"{signed(change)} ({signed(low)} to {signed(high)})"


def level(findings: Findings) -> str:
    """Return the confidence of the intervals, such as "99%"."""
    return f"{100 * (1 - findings.criteria.alpha):.6g}%"


def size_names(findings: Findings, table: pd.DataFrame) -> list[str]:
    """Return each row's settings in words, without those that all the rows share."""
    varying = [key for key in findings.keys if findings.sizes[key].nunique(dropna=False) > 1] or findings.keys
    records = table[varying].to_dict("records") if varying else [{}] * len(table)
    return [", ".join(f"{key} = {value}" for key, value in record.items()) or "all runs" for record in records]


def sentences(findings: Findings) -> list[str]:
    """Return the verdict, and then where the change lies, whether the scaling changed, and what would settle it."""
    lines = [_headline(findings), _basis(findings)]
    is_uneven = ((findings.sizes["low"] > findings.change) | (findings.sizes["high"] < findings.change)).any()
    for verdict in (SLOWER, FASTER):
        sizes = findings.sizes[findings.sizes["verdict"] == verdict]
        if len(sizes) and (is_uneven or verdict != findings.overall_verdict):
            lines.append(f"It is {verdict} at {_listed(size_names(findings, sizes), sizes, '; ')}.")
    if findings.scaling and findings.scaling.verdict != UNDECIDED:
        lines.append(_on_scaling(findings.scaling))
    lines += _on_regions(findings)
    if findings.runs_needed:
        where = " at each size" if len(findings.sizes) > 1 else ""
        change = percent(findings.change_sought)
        lines.append(f"About {findings.runs_needed:,} runs on each side{where} would detect a change of {change}.")
    return lines


def _headline(findings: Findings) -> str:
    low, high = findings.interval
    change = f"the {findings.measure} changed by {signed(findings.change)}"
    if math.isnan(low):
        return f"Can't tell: {change}, but nothing shows how large the noise is."
    change += f" ({level(findings)} interval {signed(low)} to {signed(high)})"
    found = {findings.overall_verdict, *findings.sizes["verdict"]}
    if {FASTER, SLOWER} <= found:
        return f"Slower at some sizes, and faster at others. Overall, {change}."
    if findings.verdict != findings.overall_verdict:
        return f"{findings.verdict.capitalize()} at some sizes. Overall, {change}."
    headline = f"{findings.verdict.capitalize()}: {change}."
    tolerance = findings.criteria.tolerance
    if -tolerance <= low and high <= tolerance:
        headline += f" That is within the tolerance of {percent(tolerance)}."
    return headline


def _basis(findings: Findings) -> str:
    before, after = findings.runs
    words = f"This compares {counted(before, 'run')} before with {after:,} after"
    if len(findings.sizes) > 1:
        return f"{words}, at {len(findings.sizes):,} settings of {' and '.join(findings.keys)}."
    if findings.keys:
        return f"{words}, at {size_names(findings, findings.sizes)[0]}."
    return f"{words}."


def _listed(names: list[str], rows: pd.DataFrame, separator: str = ", ") -> str:
    phrases = [f"{name} ({signed(change)})" for name, change in zip(names, rows["change"], strict=True)]
    words = separator.join(phrases[:_MOST_NAMED])
    if len(phrases) > _MOST_NAMED:
        words += f" and {len(phrases) - _MOST_NAMED:,} more"
    return words


def _on_scaling(scaling: Scaling) -> str:
    how = "worse" if scaling.verdict == SLOWER else "better"
    trend = _with_interval(scaling.change, scaling.low, scaling.high)
    return (
        f"It scales {how}: with each doubling of {scaling.processors}, the ratio of after to before moves by {trend}."
    )


def _on_regions(findings: Findings) -> list[str]:
    """Name the regions that surely changed. If none did, name the one that seems to account for most."""
    regions = findings.regions
    lines = []
    for verdict in (SLOWER, FASTER):
        rows = regions[regions["verdict"] == verdict]
        if len(rows):
            lines.append(f"{verdict.capitalize()} regions: {_listed([quoted(name) for name in rows['region']], rows)}.")
    if len(regions) and not math.isfinite(regions["low"].iloc[0]) and regions["change"].iloc[0]:
        first = regions.iloc[0]
        amounts = " to ".join(_amount(findings, first[name]) for name in ("before", "after"))
        lines.append(f"The largest difference is in {quoted(first['region'])}, from {amounts}.")
    return lines


def _amount(findings: Findings, value: float) -> str:
    if findings.measure in MEASURES_IN_SECONDS:
        return duration(value)
    return figure(value)


def tables(findings: Findings) -> list[markup.Titled]:
    """Return the changes by size and by region. A long table shows those that have a verdict first."""
    groups = [
        ("size", findings.sizes, size_names(findings, findings.sizes)),
        ("region", findings.regions, [markup.one_line(str(name), " ")[:80] for name in findings.regions["region"]]),
    ]
    result = []
    for noun, table, names in groups:
        title = f"By {noun}, with {level(findings)} simultaneous intervals"
        table = table.assign(name_in_words=names)
        if len(table) > _ROWS_SHOWN:
            title += f", in {_ROWS_SHOWN} of {len(table):,} rows"
            table = table.sort_values("verdict", key=lambda each: each == UNDECIDED, kind="stable").head(_ROWS_SHOWN)
        rows = []
        for row in table.to_dict("records"):
            change = _with_interval(row["change"], row["low"], row["high"])
            if row["before"] == 0:
                change = "only after"
            elif row["after"] == 0:
                change = "only before"
            amounts = [_amount(findings, row[side]) for side in ("before", "after")]
            rows.append([row["name_in_words"], *amounts, change, row["verdict"]])
        if rows:
            result.append((title, [noun, "before", "after", "change", "verdict"], rows))
    return result
