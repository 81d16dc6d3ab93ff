"""What `Profile.define` does: it adds a metric, or fills in a standard counter."""

import re
from collections.abc import Mapping
from dataclasses import replace

import pandas as pd

from pamelakit.errors import PamelaError, did_you_mean
from pamelakit.notes import not_of_kind
from pamelakit.profiles import formulas
from pamelakit.profiles.counts import COUNTERS, RESERVED
from pamelakit.profiles.metrics import ProfileTables
from pamelakit.profiles.note_kinds import ProfileNote
from pamelakit.tables.table import quote

_NAME_REMEDY = "Choose a new name of letters, digits and _."


def define(tables: ProfileTables, name: str, definition: object) -> ProfileTables:
    """Return the tables with one more metric, or with a standard counter filled in."""
    if name in COUNTERS or (name == "time" and _may_be_given_times(tables)):
        return _with_counter(tables, name, definition)
    if name in RESERVED or name in tables.regions:
        raise PamelaError(f"{quote(name)} is taken.", _NAME_REMEDY)
    if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        raise PamelaError(f"{quote(name)} is not a name.", _NAME_REMEDY)
    formula = formulas.parse(name, definition, list(tables.regions.columns))
    return ProfileTables(tables.counts, {**tables.formulas, name: formula})


def _may_be_given_times(tables: ProfileTables) -> bool:
    """Return whether the profile has no times, and has each region on one location, whose time a total then is."""
    times = tables.counts.table["time"]
    return bool(times.isna().all() and times.index.get_level_values("region").is_unique)


def _with_counter(tables: ProfileTables, name: str, definition: object) -> ProfileTables:
    """Return the tables with a counter set for each region on each location, so that it adds up like the others."""
    if isinstance(definition, Mapping):
        values = _from_totals(tables, name, definition)
    else:
        values = _from_formula(tables, name, definition)
    if (values < 0).any():
        region, _ = values.index[values < 0][0]
        raise PamelaError(
            f"{name} is negative in {quote(region)}.", "Change the formula so that the count is 0 or more."
        )
    counts = replace(tables.counts, table=tables.counts.table.assign(**{name: values}))
    if name == "bytes" and not isinstance(definition, Mapping):
        counts = replace(counts, bytes_from_misses=False, notes=not_of_kind(counts.notes, ProfileNote.ESTIMATED_BYTES))
    return ProfileTables(counts, tables.formulas)


def _from_formula(tables: ProfileTables, name: str, definition: object) -> "pd.Series[float]":
    """Return a counter's values by a formula. A constant other than 0 is clear only in a profile of one region."""
    formula = formulas.parse(name, definition, list(tables.regions.columns))
    if formula.uses or not formula.over(tables.regions).any():
        return formula.over(tables.rows)
    regions = tables.regions.index
    if len(regions) > 1:
        raise PamelaError(
            f"A constant {name} could mean the total for the whole run, or for each of its {len(regions):,} regions.",
            f"Give it by region, as in {name}={{{quote(regions[0])}: {definition!r}}}.",
        )
    return _from_totals(tables, name, {regions[0]: definition})


def _from_totals(tables: ProfileTables, name: str, totals: Mapping[object, object]) -> "pd.Series[float]":
    """Return a counter with each total shared evenly among its region's locations. Other regions keep their values."""
    values = tables.counts.table[name].copy()
    for region, total in totals.items():
        if not isinstance(region, str) or region not in tables.regions.index:
            remedy = did_you_mean(str(region), tables.regions.index, "See profile.regions.")
            raise PamelaError(f"There is no region {quote(region)}.", remedy)
        formula = formulas.parse(name, total, list(tables.regions.columns))
        rows = values.index.get_level_values("region") == region
        values[rows] = formula.over(tables.regions.loc[[region]]).iloc[0] / rows.sum()
    return values
