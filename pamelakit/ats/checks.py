"""Compares a run's trace, and an analyser's findings, with what is known to be true of the run."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pamelakit._util.wording import counted, seconds, some
from pamelakit.ats.steps import Fact
from pamelakit.ats.tests import Run
from pamelakit.errors import PamelaError

_REQUIRED_COLUMNS = {"property": "str", "location": "int64", "time": "float64"}
_FINDINGS_REMEDY = "Give a DataFrame or a list of dicts with property, location and time, or a list of such triples."


class _Tolerance(NamedTuple):
    """A finding may be out by the larger of a share of the truth and a number of seconds."""

    share: float
    seconds: float


# These are the suite's own pass marks, and are judgements. A simulation is exact but for rounding. A real program's
# stamps and the recorder's are taken at slightly different moments, and a thread may lose its core between the two.
_SIMULATED_TOLERANCE = _Tolerance(0.01, 1e-9)
_REAL_TOLERANCE = _Tolerance(0.2, 3e-3)


class Comparison(NamedTuple):
    """What an analyser missed and what it made up, as remarks, and its worst relative error on a planted problem."""

    missed: list[str]
    invented: list[str]
    worst_error: float


def wrong_data(run: Run) -> Iterator[str]:
    """Yield a remark for each message, collective, lock or region that the trace holds too often or too seldom."""
    trace = run.trace
    regions = trace.regions
    regions = regions[regions["region"].isin([step.name for step in run.test.plan.steps])]
    collectives = trace.collectives
    collectives = collectives[collectives["operation"] != "other"].fillna({"bytes": 0})
    tables = (
        trace.messages.assign(kind="message")[["kind", "sender", "receiver", "bytes"]],
        collectives[["operation", "location", "bytes"]],
        trace.locks.assign(kind="lock")[["kind", "location"]],
        regions.assign(kind="region")[["kind", "region", "location"]],
    )
    recorded: Counter[Fact] = Counter()
    for table in tables:
        recorded.update(table.itertuples(index=False, name=None))
    wanted = run.test.plan.facts()
    for fact in (wanted - recorded) | (recorded - wanted):
        yield f"{fact} is recorded {counted(recorded[fact], 'time')}, not {wanted[fact]}"


def findings_table(answer: object) -> pd.DataFrame:
    """Return an analyser's answer as a table with at least a property, a location and a time in each row."""
    answer = getattr(answer, "findings", answer)
    try:
        given = _as_frame(answer)
        table = given.astype(_REQUIRED_COLUMNS)
        is_whole = table["location"] == given["location"].astype(float)
    except (TypeError, ValueError, KeyError):
        message = f"The analyser's findings cannot be read from {repr(answer)[:80]}."
        raise PamelaError(message, _FINDINGS_REMEDY) from None
    if (given["property"].isna() | ~is_whole | (table["time"] < 0)).any():
        message = "A finding has no property, a location that is not a whole number, or a negative time."
        raise PamelaError(message, _FINDINGS_REMEDY)
    return table


def _as_frame(answer: Any) -> pd.DataFrame:
    """Return a DataFrame, rows that name their fields, or plain triples as a DataFrame. None means no findings."""
    if answer is None:
        answer = []
    if isinstance(answer, pd.DataFrame):
        return answer if len(answer) else answer.reindex(columns=list(_REQUIRED_COLUMNS))
    rows = list(answer)
    if all(isinstance(row, tuple | list) and not hasattr(row, "_fields") for row in rows):
        return pd.DataFrame(rows, columns=list(_REQUIRED_COLUMNS))
    return pd.DataFrame(rows)


def compare(run: Run, findings: pd.DataFrame) -> Comparison:
    """Compare the findings with the true waits, for each property on each location."""
    tolerance = _REAL_TOLERANCE if run.is_real else _SIMULATED_TOLERANCE
    findings = findings[findings["property"] != "other"]  # Waiting that fits no property has no planned length.
    planted = set(run.test.expected["property"])
    true_totals = _totals(run.truth)
    found_totals = _totals(findings.fillna({"time": np.inf}))  # A sum would pass over an unknown time.
    missed = list(_misplaced(run, findings, tolerance.seconds))
    invented = []
    errors = []
    for name, location in true_totals | found_totals:
        true = true_totals.get((name, location), 0)
        found = found_totals.get((name, location), 0)
        margin = max(tolerance.share * true, tolerance.seconds)
        remark = f"{name} on location {location} should be {seconds(true)}, not {seconds(found)}"
        if name in planted and true:
            if margin > tolerance.seconds:  # The relative error of a shorter wait says nothing.
                errors.append(abs(found / true - 1))
            if abs(found - true) > margin:
                missed.append(remark)
        elif found > true + margin:
            invented.append(remark)
    missed += [f"no {name} is found" for name in sorted(planted - set(findings["property"]))]
    return Comparison(missed, invented, max(errors, default=np.nan))


def _totals(waits: pd.DataFrame) -> dict[tuple[str, int], float]:
    totals = waits.groupby(["property", "location"])["time"].sum()
    return dict(zip(totals.index, totals, strict=True))


def _misplaced(run: Run, findings: pd.DataFrame, negligible: float) -> Iterator[str]:
    """Yield a remark for each property that is put in neither the call that waits nor the function around it."""
    if "region" not in findings:
        return
    patterns = {step.name: step.pattern for step in run.test.plan.steps}
    for name, expected in run.test.expected.groupby("property"):
        if name == "idle_threads":  # They are in no region.
            continue
        true = run.truth[run.truth["property"] == name]
        allowed = {*true["region"], *true["within"]}
        for function in expected["within"]:
            allowed.update([function, *patterns[function].regions])
        placed = findings[(findings["property"] == name) & findings["region"].notna()]
        elsewhere = placed[~placed["region"].isin(allowed)]
        if elsewhere["time"].sum() > negligible:
            yield f"{name} is in {some(expected['region'])}, not in {some(map(str, elsewhere['region']))}"
