"""The text of gprof's report: its flat profile, its call graph, or both."""

import math
import re
from typing import TypeAlias

from pamelakit.errors import PamelaError
from pamelakit.notes import Note, Notes
from pamelakit.profiles.counts import Counts, add_figures, by_region, parse_decimal, truncation_error
from pamelakit.profiles.note_kinds import ProfileNote
from pamelakit.tables.table import quote

_NUMBER = r"\d{1,15}[.,]\d{1,9}"
_FLAT_HEADER = re.compile(r"^[ \t]*time[ \t]+seconds[ \t]+seconds[ \t]+calls\b.*name.*$", re.M | re.I)
_GRAPH_HEADER = re.compile(r"^[ \t]*index[ \t]+% ?time[ \t]+self[ \t]+(?:children|descendants)\b.*$", re.M | re.I)
_FLAT_ROW = re.compile(
    rf"\s*(?P<percent>{_NUMBER})\s+(?P<so_far>{_NUMBER})\s+(?P<own>{_NUMBER})\s+"
    rf"(?:(?P<calls>\d{{1,20}})\s+(?:{_NUMBER}\s+{_NUMBER}\s+)?)?(?P<name>[^\d\s].*)"
)
_GRAPH_ROW = re.compile(
    rf"^\[\d+\][ \t]+{_NUMBER}[ \t]+(?P<own>{_NUMBER})[ \t]+(?P<children>{_NUMBER})[ \t]+"
    r"(?:(?P<calls>\d{1,20})(?:\+\d+)?[ \t]+)?(?P<name>[^\d\s].*) \[\d+\][ \t]*$",
    re.M,
)
_TAGS = re.compile(r"(?: <cycle \d+>)?(?: \[\d+\])?$")
_SAMPLE = re.compile(rf"Each sample counts as ({_NUMBER}) seconds", re.I)
_USUAL_SAMPLING_PERIOD = 0.01  # seconds
_FEW_SAMPLES = 100  # A count of n samples is uncertain by about its square root, which is 10% here.
_ROUNDING = 0.005  # Gprof prints two decimals.
_MOST_DRIFT = 3.1 * _ROUNDING  # Three rounded figures meet in each step of the cumulative seconds.
_LEAST_TOTAL_PERCENT = 99

_Rows: TypeAlias = dict[str, dict[str, float]]


def recognises(text: str) -> bool:
    """Return whether the text has the heading of a flat profile or of a call graph."""
    return bool(_FLAT_HEADER.search(text) or _GRAPH_HEADER.search(text) or text.lstrip().startswith("Flat profile:"))


def read(source: str, text: str) -> Counts:
    """Return each function's time and calls from the flat profile, and its inclusive time from the call graph."""
    flat = _FLAT_HEADER.search(text)
    graph = _GRAPH_HEADER.search(text)
    if not flat and not graph:
        raise truncation_error(source, "the columns of gprof's flat profile")
    rows: _Rows = {}
    if flat:
        if _FLAT_HEADER.search(text, flat.end()):
            raise PamelaError(
                f"{source} holds several of gprof's reports.",
                "Save each report in its own file, and pass the list of files.",
            )
        rows = _flat_profile(source, text, flat.end())
    if graph or re.search(r"^[ \t]*Call graph\b", text, re.M):
        if not graph or "index by function name" not in text[graph.end() :].lower():
            raise truncation_error(source, "gprof's call graph to end with 'Index by function name'")
        for name, row in _call_graph(text[graph.end() :]).items():
            rows[name] = row | rows.get(name, {})
    if not rows:
        raise PamelaError(f"{source} lists no functions.", "Compile and link with -pg, and let the program exit.")
    return Counts("gprof", by_region(rows), _notes(text, rows))


def _notes(report: str, rows: _Rows) -> Notes:
    """Return what sampling cannot see, and a warning if there are few samples."""
    text = "Gprof samples CPU time outside shared libraries, so it sees no waiting and may miss other threads."
    notes = [Note(ProfileNote.PARTIAL_COVERAGE, text)]
    stated = _SAMPLE.search(report)
    period = parse_decimal(stated[1]) if stated else _USUAL_SAMPLING_PERIOD
    if period:
        samples = sum(row["time"] for row in rows.values()) / period
        if samples < _FEW_SAMPLES:
            text = f"The times are based on only {samples:.0f} samples, so they are rough. Profile a longer run."
            notes.append(Note(ProfileNote.SHORT_RUN, text))
    return tuple(notes)


def _add_function(rows: _Rows, match: re.Match[str], **more: float) -> None:
    """Add a line's figures to its region. Static functions of one name, in different files, become one region."""
    name = _TAGS.sub("", match["name"].strip(), count=1)
    figures = {"time": parse_decimal(match["own"]), "calls": float(match["calls"] or math.nan), **more}
    add_figures(rows.setdefault(name, {}), figures)


def _flat_profile(source: str, text: str, start: int) -> _Rows:
    """Read the rows from `start` on. Their cumulative seconds and their percentages show whether any is missing."""
    rows: _Rows = {}
    percentages = []
    cumulative = 0.0
    for number, line in enumerate(text[start:].split("\n"), text.count("\n", 0, start) + 1):
        if match := _FLAT_ROW.fullmatch(line):
            expected = cumulative + parse_decimal(match["own"])
            cumulative = parse_decimal(match["so_far"])
            if abs(expected - cumulative) > _MOST_DRIFT:
                missing = f"rows are missing above {quote(match['name'])}"
                raise truncation_error(source, f"the cumulative seconds to add up, but {missing}")
            percentages.append(parse_decimal(match["percent"]))
            _add_function(rows, match)
        elif re.match(r"\s*\d", line):
            raise PamelaError(
                f"{source}, line {number}: expected a row of gprof's flat profile, not {quote(line.strip())}.",
                "The file is truncated or was edited. Save gprof's whole output.",
            )
        elif line.strip():
            break
    if cumulative and sum(percentages) < _LEAST_TOTAL_PERCENT - _ROUNDING * len(percentages):
        raise truncation_error(source, f"gprof's percentages to add up to 100, not {sum(percentages):.1f}")
    return rows


def _call_graph(text: str) -> _Rows:
    """Read the primary line of each function's entry."""
    rows: _Rows = {}
    for match in _GRAPH_ROW.finditer(text):
        if match["name"].startswith("<cycle"):
            continue
        inclusive = parse_decimal(match["own"]) + parse_decimal(match["children"])
        if " <cycle " in match["name"]:
            # Gprof knows only what a whole cycle costs, and not what each member does with its callees.
            inclusive = math.nan
        _add_function(rows, match, inclusive=inclusive)
    return rows
