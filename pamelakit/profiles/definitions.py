"""What `Profile.define` does: adds a metric, or fills in a standard counter."""

import re
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.profiles import formulas
from pamelakit.profiles.counts import COUNTERS, RESERVED
from pamelakit.profiles.metrics import Tables
from pamelakit.tables.table import quote


def define(tables: Tables, name: str, definition: object) -> Tables:
    times = tables.counts.table["time"]
    lacks_times = times.isna().all() and times.index.get_level_values("region").is_unique  # on one location
    if name in COUNTERS or (name == "time" and lacks_times):
        return _with_counter(tables, name, definition)
    if name in RESERVED or name in tables.regions or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        problem = "is taken" if name in RESERVED or name in tables.regions else "is not a name"
        raise PamelaError(f"{quote(name)} {problem}.", "Choose a new name of letters, digits and _.")
    return Tables(
        tables.counts, {**tables.formulas, name: formulas.parse(name, definition, list(tables.regions.columns))}
    )


def _with_counter(tables: Tables, name: str, definition: object) -> Tables:
    """A counter is worked out for each region on each location, so that it adds up like the others."""
    known, regions = list(tables.regions.columns), tables.regions.index
    if isinstance(definition, Mapping):
        values = _by_region(tables, name, definition)
    elif (formula := formulas.parse(name, definition, known)).uses or not formula.over(tables.regions).any():
        values = formula.over(tables.rows)
    elif len(regions) == 1:
        values = _by_region(tables, name, {regions[0]: definition})
    else:
        raise PamelaError(
            f"A constant {name} could be of the whole run or of each of its {len(regions):,} regions.",
            f"Give it by region, as in {name}={{{quote(regions[0])}: {definition!r}}}.",
        )
    if (values < 0).any():
        raise PamelaError(f"{name} is negative in {quote(values.index[values < 0][0][0])}.", "A count is 0 or more.")
    counts = replace(tables.counts, table=tables.counts.table.assign(**{name: values}))
    if name == "bytes" and not isinstance(definition, Mapping):
        notes = tuple(note for note in counts.notes if not note.startswith("Bytes are"))
        counts = replace(counts, bytes_from_misses=False, notes=notes)
    return Tables(counts, tables.formulas)


def _by_region(tables: Tables, name: str, totals: Mapping[object, object]) -> "pd.Series[float]":
    """Each total is shared evenly among the region's locations. Other regions keep what they have."""
    values = tables.counts.table[name].copy()
    for region, total in totals.items():
        if not isinstance(region, str) or region not in tables.regions.index:
            remedy = did_you_mean(str(region), tables.regions.index, "See profile.regions.")
            raise PamelaError(f"There is no region {quote(region)}.", remedy)
        formula = formulas.parse(name, total, list(tables.regions.columns))
        rows = values.index.get_level_values("region") == region
        values[rows] = formula.over(tables.regions.loc[[region]]).iloc[0] / rows.sum()
    return values
